//! That prompts have the template's own token ids, and that none of them is processed twice.

use super::*;
use crate::chat::turns::{Start, Turns};
use clap::ValueEnum;
use sconce_models::random::RandomModel;
use sconce_models::tokenizer::Markup;

const TURNS: &str =
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}<|im_start|>assistant\n";
const OPENS_A_BLOCK: &str = "<think>\n{% if not enable_thinking %}{{ '\\n</think>\\n\\n' }}{% endif %}";
const ONLY_CLOSES_ONE: &str = "{% if not enable_thinking %}{{ '<think>\\n\\n</think>\\n\\n' }}{% endif %}";

/// Compares each prompt of a short conversation with what the template gives for all of it, in each mode.
fn compare_ids(tokenizer: &Arc<Tokenizer>, source: &str) {
    let template = |reasons| Template::new(source, String::new(), String::new(), reasons).unwrap();
    for (reasons, start) in [(true, Start::Usual), (true, Start::Direct), (false, Start::Usual)] {
        let mut turns = Turns::new(tokenizer, template(reasons), Markup::trusted("Be brief."));
        let mut messages = vec![json!({"role": "system", "content": "Be brief."})];
        for (question, answer) in [("Why?", "Because."), ("And then?", "No more."), ("Sure?", "Yes.")] {
            turns.say(Markup::trusted(question));
            messages.push(json!({"role": "user", "content": question}));
            let [own, direct] = [reasons, false].map(|mode| template(mode).render(&messages, &[]).unwrap());
            // A template may name the mode in its system turn, which has to stay the same for a whole conversation.
            let [before, after] = [&own, &direct].map(|text| text.rsplit_once(question).unwrap());
            let text = if start == Start::Usual { own.clone() } else { [before.0, question, after.1].concat() };
            let expected = tokenizer.encode_start(&Markup::trusted(&text)).unwrap();
            assert_eq!(turns.prompt_for(start).unwrap(), expected, "{reasons}: {text}");
            turns.settle(Start::EarlierAnswer, &tokenizer.encode_text(answer).unwrap(), Vec::new()).unwrap();
            messages.push(json!({"role": "assistant", "content": answer}));
        }
    }
}

#[test]
fn each_mode_s_prompt_has_the_template_s_ids() {
    let names_the_mode = format!("{{{{ enable_thinking }}}}{TURNS}{ONLY_CLOSES_ONE}");
    for source in [format!("{TURNS}{OPENS_A_BLOCK}"), format!("{TURNS}{ONLY_CLOSES_ONE}"), names_the_mode] {
        compare_ids(engine_with_tag_tokens().tokenizer(), &source);
    }
}

#[test]
#[ignore = "needs the templates and vocabularies in llama.cpp's source, in the folders that TEMPLATES and VOCABULARIES name"]
fn real_templates_give_their_own_ids_in_each_mode() {
    let [templates, vocabularies] = ["TEMPLATES", "VOCABULARIES"].map(|name| std::env::var(name).unwrap());
    for (template, vocabulary) in [
        ("Qwen3.5-4B", "qwen35"),
        ("Qwen-Qwen3-0.6B", "qwen2"),
        ("HuggingFaceTB-SmolLM3-3B", "qwen2"),
        ("google-gemma-4-31B-it", "gemma-4"),
    ] {
        let file = Gguf::open(format!("{vocabularies}/ggml-vocab-{vocabulary}.gguf").as_ref()).unwrap();
        let source = std::fs::read_to_string(format!("{templates}/{template}.jinja")).unwrap();
        compare_ids(&Arc::new(Tokenizer::from_gguf(&file).unwrap()), &source);
    }
}

#[test]
fn a_direct_step_has_the_direct_prompt_and_the_direct_sampling() {
    let source = format!("{TURNS}{OPENS_A_BLOCK}");
    let options = ChatOptions { reasoning_tokens: 4, ..ChatOptions::default() };
    let mut model = LocalModel::new(engine_with(Some(&source)), options).unwrap();
    let wild = Sampling { temperature: 100.0, ..Sampling::default() };
    let written = |model: &LocalModel, sampling: Sampling| {
        let mut conversation = model.converse(sampling, "", &[], drop).unwrap();
        conversation.append(Message::User("Why?".into())).unwrap();
        let direct = Constraints { reasons: false, ..Constraints::free(&[], 6, &GO_ON) };
        let (reply, prompt) = (
            conversation.reply(&direct, &mut |_| Ok(())).unwrap().0,
            conversation.turns.prompt_for(Start::Direct).unwrap(),
        );
        conversation.append(Message::Assistant(reply.clone())).unwrap();
        assert!(conversation.turns.prompt().unwrap().starts_with(&[prompt, reply.sampled.unwrap().ids].concat()));
        let brief = Brief { activity: String::new(), instructions: String::new(), examples: Vec::new() };
        let question = Aside::new("", "Why?", Form::Text, 6);
        let mut aside = String::new();
        let mut show = |event| {
            if let Event::Text { text } = event {
                aside += &text;
            }
            Ok(())
        };
        conversation.ask(&brief, &question, &GO_ON, &mut show).unwrap();
        [reply.text, aside]
    };
    let (greedy, sampled) = (written(&model, Sampling::default()), written(&model, wild));
    model.direct_sampling = Some(Sampling::default());
    assert!(written(&model, wild) == greedy && greedy[0] != sampled[0] && greedy[1] != sampled[1]);
}

#[test]
fn a_session_of_forty_steps_processes_no_token_twice() {
    let folder = tempfile::tempdir().unwrap();
    let tools = [tool("say", json!({"type": "object", "properties": {"n": {"enum": [1, 2]}}, "required": ["n"]}))];
    let brief = Brief { activity: String::new(), instructions: "Choose.".into(), examples: Vec::new() };
    let every = DialectName::value_variants();
    for (shape, dialects) in [
        ("tiny-qwen3", every),
        ("tiny-qwen35", every),
        ("tiny-lfm2", &[DialectName::Lfm2]),
        ("tiny-gpt-oss", &[DialectName::Harmony]),
    ] {
        let path = folder.path().join(shape);
        RandomModel::named(shape).unwrap().write(&path, sconce_models::convert::Quantization::F16).unwrap();
        let file = Gguf::open(&path).unwrap();
        let mut metadata = file.metadata.clone();
        metadata.insert("tokenizer.chat_template".into(), format!("{TURNS}{OPENS_A_BLOCK}").as_str().into());
        // With no room in the cache, side questions compete with the session.
        let options = EngineOptions { context: Some(30_000), cache_bytes: Some(0), ..options() };
        for dialect in dialects {
            let mut chat = Chat::new(engine_of(&file, &metadata, &options), *dialect, &tools, Sampling::default());
            chat.conversation.end_preamble(None).unwrap();
            chat.conversation.append(Message::User("Go.".into())).unwrap();
            let mut processed = 0;
            for step in 0..40 {
                let free = Constraints::free(&tools, 160, &GO_ON);
                let constraints =
                    Constraints { answer: Answer::Never, thought: Thought::Never, reasons: step % 3 == 1, ..free };
                let (reply, usage) = chat.conversation.reply(&constraints, &mut |_| Ok(())).unwrap();
                assert!(usage.reused_tokens >= processed, "{shape} {dialect:?} {step}: {processed} {usage:?}");
                // The last token, and the forced ones before it, wait for the next pass.
                processed = usage.prompt_tokens + reply.sampled.as_ref().unwrap().ids.len() - usage.forced_tokens - 1;
                chat.conversation.append(Message::Assistant(reply)).unwrap();
                chat.conversation.append(Message::Result(ToolResult::new(Status::Ok, format!("{step}")))).unwrap();
                if step % 8 == 0 {
                    let question = Aside::new("", format!("{step}"), Form::choice("It is", &["a", "b"]), 20);
                    chat.conversation.ask(&brief, &question, &GO_ON, &mut |_| Ok(())).unwrap();
                }
            }
        }
    }
}
