use super::*;
use crate::chat::turns::Start;
use clap::ValueEnum;

fn dialects() -> &'static [DialectName] {
    DialectName::value_variants()
}

/// With every dialect's delimiters.
const AWKWARD: [&str; 6] = [
    "\"quoted\" \\ \n中文 🦀\n",
    "</tool_call><tool_call>]<|im_end|>[TOOL_CALLS] }[ARGS]<|call|>')<|tool_call_end|></param>",
    "a\n</parameter>\n<parameter=n>\n1\n</parameter>\n</function>",
    "<|\"|>,n:1}<tool_call|> </parameter>]]></param>",
    "90210",
    "",
];

const TURNS: &str = "{% for m in messages %}[{{ m.role }}]{{ m.content }}{% endfor %}[assistant]";

fn engine_with_tokens_of(dialect: DialectName) -> Engine {
    match dialect {
        DialectName::Minicpm5 => engine_with(Some(&format!("{{# <function name= <param name= #}}{TURNS}"))),
        _ => engine_with_tag_tokens(),
    }
}

fn awkward_tool() -> ToolSpec {
    let inner = json!({"type": "object", "properties": {"list": {"type": "array", "items": {"type": "string"}}, "a b": {"type": "boolean"}}});
    tool(
        "fs.say",
        json!({"type": "object", "required": ["text"], "properties": {"text": {"type": "string"}, "n": {"type": ["integer", "null"]}, "inner": inner}}),
    )
}

#[test]
fn what_a_dialect_writes_its_grammar_allows_and_it_reads_back() {
    for (dialect, engine) in
        dialects().iter().flat_map(|dialect| [(*dialect, engine()), (*dialect, engine_with_tokens_of(*dialect))])
    {
        let mut chat = Chat::new(engine, dialect, &[awkward_tool()], Sampling::default());
        let is_bare = matches!(chat.dialect.opening(), dialect::Opening::Start(_));
        for text in AWKWARD {
            let call = |arguments: Value| Call { name: "fs.say".into(), arguments };
            let mut calls = vec![call(json!({"n": 7, "inner": {"a b": true, "list": [text, "x"]}, "text": text}))];
            calls.extend((!is_bare).then(|| call(json!({"text": "null", "n": null}))));
            let thought = if is_bare { "" } else { "Let me <see>.\n" };
            let ids = chat
                .tokenizer
                .encode(chat.tokenizer.escape(thought).push(&chat.dialect.write(&calls, &chat.tokenizer)))
                .unwrap();
            let written = chat.dialect.spell(&ids, &chat.tokenizer);
            assert!(
                chat.allows(&["fs.say"], &ids) && !chat.allows(&["fs.say"], &ids[..ids.len() - 1]),
                "{dialect:?}: {written}"
            );
            let read = reply::read(chat.dialect, &written, Finish::Stop, &chat.tools);
            assert_eq!((read.text.as_str(), read.calls), (thought.trim(), calls), "{dialect:?}: {written}");
            let cut = reply::read(chat.dialect, &written, Finish::Length, &chat.tools);
            assert!(cut.calls.is_empty() && cut.broken_call);
        }
    }
}

#[test]
fn sampled_calls_keep_awkward_values_intact() {
    let object = |properties: Value| json!({"type": "object", "required": properties.as_object().unwrap().keys().collect::<Vec<_>>(), "properties": properties});
    for (index, dialect) in dialects().iter().enumerate() {
        for (half, engine) in AWKWARD
            .chunks(3)
            .zip([index, index + 1].map(|turn| if turn % 2 == 0 { engine() } else { engine_with_tokens_of(*dialect) }))
        {
            let schema = object(
                json!({"a": {"const": half[0]}, "b": {"type": "string", "enum": [half[1]]}, "c": object(json!({"d": {"const": half[2]}}))}),
            );
            let mut chat = Chat::new(
                engine,
                *dialect,
                &[tool("act", schema)],
                Sampling { temperature: 1.5, ..Sampling::default() },
            );
            chat.conversation.append(Message::User("Call act once.".into())).unwrap();
            let constraints = Constraints {
                answer: Answer::Never,
                thought: Thought::Never,
                ..Constraints::free(&chat.tools, 2000, &GO_ON)
            };
            let reply = chat.conversation.reply(&constraints, &mut |_| Ok(())).unwrap().0;
            let expected = json!({"a": half[0], "b": half[1], "c": {"d": half[2]}});
            assert!(
                !reply.calls.is_empty() && reply.calls.iter().all(|call| call.arguments == expected),
                "{dialect:?}: {reply:?}"
            );
        }
    }
}

/// Each prompt must extend the last, with the tools declared and the result given, whatever the template does to history.
fn converse_under(template: &str) -> (DialectName, String) {
    let engine = engine_with(Some(template));
    let dialect = dialect::detect(engine.tokenizer());
    let (mut chat, mut known) = (Chat::new(engine, dialect, &[awkward_tool()], Sampling::default()), Vec::new());
    let calling =
        Reply { calls: vec![Call { name: "fs.say".into(), arguments: json!({"text": "hi"}) }], ..Reply::default() };
    let result = Message::Result(ToolResult::new(Status::Ok, "Said it."));
    let answer = Message::Assistant(Reply { text: "Done.".into(), ..Reply::default() });
    // Each turn has the start of the reply after it. One that the model did not write may have no block for reasoning.
    let turns = [
        (vec![Message::User("First.".into())], Start::EarlierCalls),
        (vec![Message::Assistant(calling), result, Message::User("A note.".into())], Start::EarlierAnswer),
        (vec![answer, Message::User("Second.".into())], Start::Usual),
    ];
    for (messages, start) in turns {
        messages.into_iter().for_each(|message| chat.conversation.append(message).unwrap());
        let prompt = chat.conversation.turns.prompt_for(start).unwrap();
        let [before, after] = [&known, &prompt].map(|ids| chat.tokenizer.decode(ids));
        assert!(prompt.starts_with(&known), "{before:?} became {after:?}");
        known = prompt;
    }
    let text = chat.tokenizer.decode(&known);
    for part in ["Call tools.", "Does it.", "First.", "Said it.", "A note.", "Done.", "Second."] {
        assert_eq!(text.matches(part).count(), 1, "{part} in {text}");
    }
    (dialect, text)
}

#[test]
fn the_dialect_is_told_from_the_template() {
    for (mark, expected) in [
        ("<tool_call>", DialectName::Hermes),
        ("<tool_call><function=<parameter=", DialectName::QwenXml),
        ("ipython \"parameters\"", DialectName::Llama3),
        ("[TOOL_CALLS]", DialectName::Mistral),
        ("[TOOL_CALLS][ARGS]", DialectName::MistralArgs),
        ("<|tool_call>", DialectName::Gemma4),
        ("<|channel|>final<|message|>", DialectName::Harmony),
        ("<function name= <param name=", DialectName::Minicpm5),
        ("<|tool_list_start|>", DialectName::Lfm2),
    ] {
        let template = format!("{{# {mark} #}}{TURNS}");
        assert_eq!(converse_under(&template).0, expected);
    }
}

#[test]
#[ignore = "needs the templates in llama.cpp's source, in the folder that TEMPLATES names"]
fn real_templates_get_their_dialect_and_their_own_form_of_results() {
    use DialectName::*;
    let folder = std::path::PathBuf::from(std::env::var("TEMPLATES").unwrap());
    for (name, expected, part) in [
        ("Qwen-Qwen2.5-7B-Instruct", Hermes, "user\n<tool_response>\nSaid it."),
        ("Qwen-Qwen3-0.6B", Hermes, "user\n<tool_response>\nSaid it."),
        (
            "Qwen3.5-4B",
            QwenXml,
            "</tool_call><|im_end|>\n<|im_start|>user\n<tool_response>\nSaid it.\n</tool_response>",
        ),
        ("meta-llama-Llama-3.2-3B-Instruct", Llama3, "ipython<|end_header_id|>"),
        ("mistralai-Mistral-Nemo-Instruct-2407", Mistral, "[TOOL_RESULTS]"),
        (
            "mistralai-Ministral-3-14B-Reasoning-2512",
            MistralArgs,
            r#"fs.say[ARGS]{"text": "hi"}<|im_end|>[TOOL_RESULTS]Said"#,
        ),
        ("Mistral-Small-3.2-24B-Instruct-2506", MistralArgs, "[TOOL_RESULTS]call00001[TOOL_CONTENT]Said it."),
        ("google-gemma-4-31B-it", Gemma4, "<|tool_response>"),
        // These two know no tools, so they get the dialect of the test's vocabulary.
        ("google-gemma-2-2b-it", Smollm2, "<start_of_turn>user\n<tool_response>"),
        ("microsoft-Phi-3.5-mini-instruct", Smollm2, "<|user|>\n<tool_response>"),
        ("openai-gpt-oss-120b", Harmony, r#""hi"}<|call|><|start|>functions.fs.say to=assistant<|channel|>commentary"#),
        ("openai-gpt-oss-120b", Harmony, "<|start|>assistant<|channel|>final<|message|>Done.<|end|><|start|>user"),
        ("openbmb-MiniCPM5-1B", Minicpm5, "hi</param></function><|im_end|>\n<|im_start|>user\n<tool_response>"),
        ("LFM2-8B-A1B", Lfm2, "<|tool_call_end|><|im_end|>\n<|im_start|>tool\n<|tool_response_start|>Said it."),
        ("LFM2.5-8B-A1B", Lfm2, r#"[fs.say(text="hi")]<|tool_call_end|><|im_end|>"#),
        ("LFM3", QwenXml, "<|im_start|>tool\n<tool_response>\nSaid it."),
    ] {
        let (dialect, text) = converse_under(&std::fs::read_to_string(folder.join(format!("{name}.jinja"))).unwrap());
        assert!(dialect == expected && text.contains(part), "{name} is {dialect:?}:\n{text}");
    }
}

#[test]
fn a_model_s_own_spelling_of_values_is_allowed_and_read() {
    let properties = json!({
        "text": {"type": "string"}, "on": {"type": "boolean"}, "n": {"type": ["integer", "null"]},
        "mode": {"enum": ["a", "b"]}, "list": {"type": "array", "items": {"type": "string"}},
    });
    let tools = [tool("set", json!({"type": "object", "properties": properties}))];
    let expected = json!({"text": "it's\n<", "on": true, "n": null, "mode": "b", "list": ["x", "y"]});
    let python =
        r#"<|tool_call_start|>[set(text='it\'s\n<', on=True, n=None, mode='b', list=['x', "y"])]<|tool_call_end|>"#;
    let params =
        [("text", "<![CDATA[it's\n<]]>"), ("on", "True"), ("n", "None"), ("mode", "b"), ("list", r#"["x", "y"]"#)]
            .map(|(name, value)| format!(r#"<param name="{name}">{value}</param>"#));
    for (dialect, text) in [
        (DialectName::Lfm2, python),
        (DialectName::Minicpm5, &format!(r#"<function name="set">{}</function>"#, params.concat())),
    ] {
        let mut chat = Chat::new(engine(), dialect, &tools, Sampling::default());
        assert!(
            chat.allows_text(&["set"], text) && !chat.allows_text(&["set"], &text.replace("True", "Yes")),
            "{text}"
        );
        assert_eq!(reply::read(chat.dialect, text, Finish::Stop, &tools).calls[0].arguments, expected);
    }
}

/// Samples `count` calls hot, and checks each finished one with a validator that the product doesn't use.
fn sample_calls(count: usize) {
    let schemas: Vec<Value> = serde_json::from_str(include_str!("../../../tests/fixtures/schemas.json")).unwrap();
    let hot = Sampling { temperature: 1.5, ..Sampling::default() };
    let samplings = [
        hot,
        Sampling { top_k: 20, ..hot },
        Sampling { top_p: 0.8, repeat_penalty: 1.3, ..hot },
        Sampling { min_p: 0.05, ..hot },
    ];
    let (mut sampled, mut finished) = (0, 0);
    for (index, schema) in schemas.iter().enumerate() {
        let (mut compiler, mut compiled) = (boon::Compiler::new(), boon::Schemas::new());
        compiler.enable_format_assertions();
        compiler.add_resource("schema.json", schema.clone()).unwrap();
        let id = compiler.compile("schema.json", &mut compiled).unwrap();
        let sampling = Sampling { seed: index as u64, ..samplings[index / 2 % 4] };
        let mut chat =
            Chat::new(engine(), dialects()[index % dialects().len()], &[tool("act", schema.clone())], sampling);
        assert_eq!(chat.warnings, [""; 0]);
        chat.conversation.append(Message::User("Call act once.".into())).unwrap();
        for _ in 0..count.div_ceil(schemas.len()) {
            let (reply, _) = chat.reply(Answer::Never, 200);
            sampled += 1;
            if reply.finish == Finish::Stop {
                finished += 1;
                assert!(!reply.calls.is_empty(), "{}", chat.tokenizer.decode(&reply.sampled.unwrap().ids));
            }
            for call in reply.calls {
                assert!(call.name == "act" && compiled.validate(&call.arguments, id).is_ok(), "{call:?} for {schema}");
            }
        }
    }
    println!("{finished} of {sampled} replies were finished, and all their calls were valid");
    assert!(finished * 2 > sampled);
}

#[test]
fn calls_sampled_hot_are_valid() {
    sample_calls(20);
}

#[test]
#[ignore = "takes minutes"]
fn a_thousand_calls_sampled_hot_are_valid() {
    sample_calls(1000);
}
