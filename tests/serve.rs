//! `sconce serve`, with SmolLM2-135M.

use crate::common::server::*;
use crate::common::{Place, resident_bytes};
use rand::prelude::*;
use serde_json::{Value, json};

#[test]
fn every_route_gives_the_same_text_streamed_or_not_and_alone_or_in_a_batch() {
    let (server, body) = (Server::start(&[]), asking("What is the capital of France?"));
    let content =
        |body: &Value| server.post(CHAT, body)["choices"][0]["message"]["content"].as_str().unwrap().to_owned();
    let text = content(&body);
    assert!(text.contains("Paris") && joined(&server.stream(CHAT, &body), "/choices/0/delta/content") == text);
    assert!(
        server.post("/v1/messages", &body)["content"][0]["text"] == text
            && joined(&server.stream("/v1/messages", &body), "/delta/text") == text
    );
    let (stopped, before) = (with(&body, json!({"stop": ["of Fr"]})), text.split(" of Fr").next().unwrap());
    assert_eq!([content(&stopped), joined(&server.stream(CHAT, &stopped), "/choices/0/delta/content")], [before; 2]);
    let counting = server.post("/v1/completions", &json!({"prompt": "1, 2, 3,", "stop": "6"}));
    assert_eq!([&counting["choices"][0]["text"], &counting["choices"][0]["finish_reason"]], [" 4, 5, ", "stop"]);

    let bodies: Vec<_> = (0..6)
        .map(|n| {
            with(
                &asking(&format!("{}Name {n} animals.", "Listen. ".repeat(n * 30))),
                json!({"seed": n, "temperature": n % 2}),
            )
        })
        .collect();
    let together: Vec<_> = std::thread::scope(|scope| {
        bodies
            .iter()
            .map(|body| scope.spawn(|| content(body)))
            .collect::<Vec<_>>()
            .into_iter()
            .map(|thread| thread.join().unwrap())
            .collect()
    });
    assert_eq!(together, bodies.iter().map(content).collect::<Vec<_>>());
    let schema = json!({"type": "object", "properties": {"age": {"enum": [3, 4]}}, "required": ["age"]});
    let fitted =
        content(&with(&body, json!({"response_format": {"type": "json_schema", "json_schema": {"schema": schema}}})));
    assert!([r#"{"age": 3}"#, r#"{"age": 4}"#].contains(&&*fitted), "{fitted}");
}

#[test]
fn a_call_that_comes_back_respelled_still_hits_the_cache() {
    let server = Server::start(&[]);
    let schema =
        json!({"type": "object", "properties": {"z": {"const": "é"}, "a": {"enum": [1, 2]}}, "required": ["z", "a"]});
    let tools = json!([{"type": "function", "function": {"name": "other"}}, {"type": "function", "function": {"name": "geo.find", "parameters": schema}}]);
    let mut body = with(
        &asking("Find it."),
        json!({"max_tokens": 400, "tools": tools, "tool_choice": {"type": "function", "function": {"name": "geo.find"}}}),
    );
    let first = server.post(CHAT, &body);
    let (mut message, mut results) = (first["choices"][0]["message"].clone(), Vec::new());
    for call in message["tool_calls"].as_array_mut().unwrap() {
        let arguments: Value = serde_json::from_str(call["function"]["arguments"].as_str().unwrap()).unwrap();
        assert_eq!([&call["function"]["name"], &first["choices"][0]["finish_reason"]], ["geo.find", "tool_calls"]);
        call["function"]["arguments"] = format!("{{ \"a\":{}.0,\n\"z\":\"\\u00e9\"}}", arguments["a"]).into();
        results.push(json!({"role": "tool", "tool_call_id": call["id"], "content": "Bern"}));
    }
    body["messages"].as_array_mut().unwrap().extend([message].into_iter().chain(results));
    let second = server.post(CHAT, &with(&body, json!({"tool_choice": "auto", "max_tokens": 4})));
    let cached = |reply: &Value| reply["usage"]["prompt_tokens_details"]["cached_tokens"].as_u64().unwrap();
    assert!(cached(&second) > first["usage"]["prompt_tokens"].as_u64().unwrap() + 10, "{first} {second}");
    // The forced end of the call was never processed. That the call as it was written adds no token shows them to be the same.
    let mut unchanged = with(&body, json!({"tool_choice": "auto", "max_tokens": 1}));
    unchanged["messages"][1] = first["choices"][0]["message"].clone();
    assert_eq!(cached(&server.post(CHAT, &unchanged)) + 1, second["usage"]["prompt_tokens"].as_u64().unwrap());

    let tools = json!([{"name": "geo.find", "input_schema": schema}]);
    let events = server.stream("/v1/messages", &with(&asking("Find it."), json!({"max_tokens": 400, "tools": tools, "tool_choice": {"type": "any", "disable_parallel_tool_use": true}})));
    assert!(
        serde_json::from_str::<Value>(&joined(&events, "/delta/partial_json")).unwrap()["z"] == "é"
            && joined(&events, "/delta/stop_reason") == "tool_use"
    );
}

#[test]
fn the_agent_runs_against_it() {
    let server = Server::start(&[]);
    server.place.write("note.txt", "The code is 4711.\n");
    let flags = [
        "--json",
        "--max-steps",
        "2",
        "--max-tokens",
        "30",
        "--scaffolding",
        "no-examples",
        "--endpoint",
        &format!("http://{}", server.address),
    ];
    let run = server.place.run(&[&["run", "What is the code in note.txt?"], &flags[..]].concat());
    assert!(
        run.texts("tool_result", "content")[0].contains("4711") && server.wait_until_idle().contains("status=\"200\"")
    );
}

#[test]
fn repetitive_data_is_whole_and_an_untidy_history_goes_on() {
    let server = Server::start(&[]);
    let zeros = json!({"type": "array", "items": {"const": 0}, "minItems": 120, "maxItems": 120});
    let messages = json!([
        {"role": "user", "content": "Weather?"},
        {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "weather", "arguments": "{\"city\": \"Par"}}]},
        {"role": "tool", "tool_call_id": "1", "content": "That is not JSON."},
    ]);
    let format = json!({"type": "json_schema", "json_schema": {"schema": zeros}});
    let reply = server.post(CHAT, &json!({"messages": messages, "max_tokens": -1, "response_format": format}));
    let text = reply["choices"][0]["message"]["content"].as_str().unwrap();
    assert_eq!(serde_json::from_str::<Vec<u8>>(text).unwrap(), [0; 120]);
}

#[test]
fn strangers_and_bad_requests_are_refused_in_the_protocol_s_shape() {
    Place::new().run(&["serve", "--host", "0.0.0.0"]).assert_one_error("needs a key");
    let (open, locked) = (Server::start(&["--ctx", "64"]), Server::start(&["--api-key", "k"]));
    let status = |server: &Server, path: &str, (name, value): (&str, &str)| {
        server
            .client
            .get(format!("http://{}{path}", server.address))
            .header(name, value)
            .send()
            .unwrap()
            .status()
            .as_u16()
    };
    let headers = [
        ("host", "localhost:1"),
        ("host", "evil.example"),
        ("host", "localhost.evil.example"),
        ("origin", "https://evil.example"),
        ("origin", "null"),
    ];
    assert_eq!(headers.map(|header| status(&open, "/v1/models", header)), [200, 403, 403, 403, 403]);
    let keys = [("authorization", "Bearer k"), ("x-api-key", "k"), ("authorization", "Bearer kk"), ("x-other", "k")];
    assert_eq!(
        (keys.map(|header| status(&locked, "/v1/models", header)), status(&locked, "/health", keys[3])),
        ([200, 200, 401, 401], 200)
    );
    let broken_tool = json!([{"function": {"name": "zip", "parameters": {"properties": {"a": {"type": "text"}}}}}]);
    for (more, expected) in [
        (json!({"messages": []}), "must end with"),
        (json!({"temperature": "hot"}), "`temperature` is wrong"),
        (json!({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}), "only text"),
        (json!({"tools": broken_tool}), "`zip`"),
        (json!({"functions": []}), "use `tools`"),
        (json!({"tool_choice": "required"}), "`tool_choice`"),
        (with(&asking(&"word ".repeat(99)), json!({"stream": true})), "context_length_exceeded"),
    ] {
        let (status, text) = open.send(CHAT, with(&asking("Hi."), more));
        assert!(status == 400 && text.starts_with("{\"error\":{\"message\":") && text.contains(expected), "{text}");
    }
    assert!(
        open.send("/v1/messages", "[")
            .1
            .starts_with("{\"type\":\"error\",\"error\":{\"type\":\"invalid_request_error\"")
    );
    assert_eq!([open.send("/v1/embeddings", json!({"input": "a"})).0, open.send("/v2", "").0], [503, 404]);
}

#[test]
fn a_full_queue_answers_429_and_a_disconnect_frees_its_place() {
    let (server, endless) =
        (Server::start(&["--parallel", "1", "--queue", "1"]), json!({"prompt": "1, 2, 3, 4,", "max_tokens": 8000}));
    let held = [server.hold(&endless), server.hold(&endless)];
    assert_eq!(server.send(CHAT, asking("Hi.")).0, 429);
    drop(held);
    assert!(server.wait_until_idle().contains("sconce_requests_cancelled_total 2"));
    server.post(CHAT, &asking("Hi."));
}

#[test]
fn a_thousand_mixed_requests_leave_it_up_with_flat_memory() {
    let (models, rng) = (Place::new(), &mut rand_chacha::ChaCha8Rng::seed_from_u64(0));
    let (server, mut early) = (Server::start(&["-m", &models.tiny_model(), "--ctx", "1024"]), 0);
    for round in 0..1000 {
        let body = with(
            &asking(&rng.random::<u64>().to_string()),
            json!({"prompt": round.to_string(), "max_tokens": 3, "temperature": 1}),
        );
        let path = [CHAT, "/v1/messages", "/v1/completions"].choose(rng).unwrap();
        let key = [
            "messages",
            "tools",
            "stop",
            "seed",
            "prompt",
            "max_tokens",
            "system",
            "response_format",
            "tool_choice",
            "top_k",
        ]
        .choose(rng)
        .unwrap();
        let junk = [
            json!(null),
            json!(-1),
            json!(1e300),
            json!(""),
            json!([[]]),
            json!([{}]),
            json!({"type": 1}),
            json!([u32::MAX]),
        ];
        match rng.random_range(0..4) {
            0 => drop(server.hold(&with(&body, json!({"max_tokens": 900})))),
            1 => assert_eq!(server.send(path, &body.to_string()[..rng.random_range(0..40)]).0, 400),
            2 => assert!(
                [200, 400].contains(&server.send(path, with(&body, json!({*key: junk.choose(rng)}))).0),
                "{key}"
            ),
            _ => _ = server.post(path, &body),
        }
        early = if round == 300 { resident_bytes(server.process.id()) } else { early };
    }
    server.wait_until_idle();
    let late = resident_bytes(server.process.id());
    println!("{early} bytes after 300 requests, and {late} after 1,000");
    assert!(late < early + 15_000_000);
}

#[test]
fn a_capable_model_gets_what_the_client_asked_for_under_a_long_prompt() {
    let place = Place::new();
    let template = "{{ 'hard ' * 50 if reasoning_effort == 'high' }}{% for m in messages %}{{ m.content }}<|im_end|>{% endfor %}\
        <think>\n{% if not enable_thinking %}\n</think>\n\n{% endif %}";
    let model = place.model_with_template(template);
    let server =
        Server::start(&["-m", &model, "--scaffolding", "none,triage,split,evidence", "--reasoning-tokens", "4"]);
    let tool = json!({"type": "function", "function": {"name": "shell", "description": "=".repeat(12_000)}});
    let reply = |more: Value| {
        server.post(CHAT, &with(&with(&asking("Why?"), json!({"max_tokens": 40, "tools": [tool]})), more))
    };
    let [usual, high, none] =
        [json!({}), json!({"reasoning_effort": "high"}), json!({"reasoning_effort": "none"})].map(reply);
    let reasoning = |reply: &Value| reply["choices"][0]["message"]["reasoning_content"].as_str().map_or(0, str::len);
    assert!(reasoning(&none) == 0 && reasoning(&usual) > 0 && reasoning(&high) > reasoning(&usual), "{usual} {high}");
    let prompt = |reply: &Value| reply["usage"]["prompt_tokens"].as_u64().unwrap();
    assert!(prompt(&high) >= prompt(&usual) + 50);
}

#[test]
fn an_open_list_that_loops_is_cut_off_and_a_bounded_one_is_not() {
    let server = Server::start(&[]);
    let ending = |schema: Value| {
        let format = json!({"type": "json_schema", "json_schema": {"schema": schema}});
        let reply =
            server.post(CHAT, &json!({"messages": [{"role": "user", "content": "List."}], "response_format": format}));
        (reply["choices"][0]["finish_reason"].clone(), reply["usage"]["completion_tokens"].as_u64().unwrap() < 2500)
    };
    let list = json!({"type": "array", "items": {"const": 0}});
    assert_eq!(ending(with(&list, json!({"minItems": 2000}))), (json!("length"), true));
    assert_eq!(ending(with(&list, json!({"minItems": 150, "maxItems": 150}))), (json!("stop"), true));
}

#[test]
fn an_optional_property_that_no_value_fits_is_left_out() {
    let server = Server::start(&[]);
    let send = |required: Value| {
        let inner = json!({"type": "object", "properties": {"none": {"enum": []}}});
        let properties =
            json!({"size": {"type": "integer", "minimum": 5, "maximum": 1}, "name": {"const": "a"}, "inner": inner});
        let parameters = json!({"type": "object", "properties": properties, "required": required});
        let tools = json!([{"type": "function", "function": {"name": "make", "parameters": parameters}}]);
        server.send(
            CHAT,
            with(&asking("Make it."), json!({"tools": tools, "tool_choice": "required", "max_tokens": 200})),
        )
    };
    let (status, text) = send(json!(["name"]));
    assert!(status == 200 && text.contains("make") && !text.contains("size"), "{text}");
    assert_eq!(send(json!(["size"])).0, 400);
}
