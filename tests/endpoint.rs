//! `--endpoint`, against engines on loopback that misbehave.

use crate::common::script::*;
use crate::common::{Place, finish, http, through};
use serde_json::{Value, json};
use std::sync::mpsc::{Receiver, channel};

#[test]
fn a_passing_failure_is_retried_and_a_lasting_one_or_a_silence_is_named() {
    let (place, mut statuses) = (Place::new(), ["503 Busy", "429 Full\r\nRetry-After: 0", "200 OK"].into_iter());
    let flaky = http::serve(move |request| match request.header("authorization") {
        Some("bearer k") if request.head.starts_with("post /v1/chat/completions") => {
            request.answer(statuses.next().unwrap_or("404 No"), completion(answer("Hi.")))
        }
        _ => request.answer("401 No", json!({"error": {"message": "who?"}})),
    });
    let run = |address: &str, more: &[&str]| place.command(&[&["run", "Go.", "--endpoint", address], more].concat());
    assert_eq!(finish(run(&flaky, &[]).env("SCONCE_ENDPOINT_KEY", "k")).success(), "Hi.\n");
    finish(&mut run(&flaky, &[])).assert_one_error("who?; set SCONCE_ENDPOINT_KEY");
    finish(&mut run(&flaky, &["--offline"])).assert_one_error("Sconce is offline");
    let silent = http::serve(|request| {
        if request.head.starts_with("post /v1") {
            std::mem::forget(request)
        }
    });
    finish(&mut run(&silent, &["--endpoint-timeout", "1"])).assert_one_error("timed out");
}

#[test]
fn with_hf_hub_offline_nothing_leaves_the_machine_unless_the_user_says_so() {
    let (place, (requests, received)) = (Place::new(), channel());
    let proxy = http::serve(move |request| {
        requests.send(request.head.clone()).unwrap();
        request.answer("200 OK", completion(answer("Hi.")));
    });
    let mut distant = place.command(&["run", "Go.", "--endpoint", "http://engine.invalid"]);
    finish(through(&proxy, &mut distant)).assert_one_error("HF_HUB_OFFLINE is set");
    place.write("servers.json", json!({"mcpServers": {"web": {"url": "http://tools.invalid"}}}).to_string());
    let near = finish(through(&proxy, &mut place.following(&Script::new([]), &["--mcp", "servers.json"])));
    assert!(near.status == Some(0) && near.stderr.contains("HF_HUB_OFFLINE is set"), "{}", near.stderr);
    assert_eq!(received.try_recv().ok(), None);
    assert_eq!(finish(distant.env("SCONCE_OFFLINE", "0")).success(), "Hi.\n");
}

#[test]
fn a_call_that_breaks_its_schema_never_runs() {
    let (place, script) =
        (Place::new(), Script::new([call("write_file", json!({"path": "a", "content": 4})), call("fly", json!({}))]));
    let results = finish(&mut place.following(&script, &["--allow", "edit"])).results();
    assert!(results.len() == 1 && results[0].starts_with("error: wrong arguments") && !place.path("a").exists());
    let request = script.request(2);
    assert!(
        request["messages"].to_string().matches("nothing ran").count() == 1
            && request["tools"][0]["function"]["strict"] == true
    );
}

#[test]
fn where_the_template_has_no_tools_they_go_in_the_prompt_and_the_response_format() {
    let (place, mut replies) = (
        Place::new(),
        [json!({"tool": "read_file", "arguments": {"path": "a"}}), json!({"answer": "Seven."})].into_iter(),
    );
    place.write("a", "7");
    let address = http::serve(move |request| match serde_json::from_slice::<Value>(&request.body) {
        _ if request.head.starts_with("get /props") => {
            request.answer("200 OK", json!({"chat_template": "{{ messages }}"}))
        }
        Ok(body)
            if body["tools"].is_null()
                && body["response_format"].to_string().contains("read_file")
                && body["messages"][0].to_string().contains("read_file") =>
        {
            request.answer("200 OK", completion(answer(&replies.next().unwrap().to_string())))
        }
        _ => request.answer("404 No", ""),
    });
    let run = place.run(&["run", "Go.", "--json", "--endpoint", &address]);
    assert!(run.results() == ["ok: [a, 1 line]\n1\t7"] && run.json_lines().last().unwrap()["answer"] == "Seven.");
}

/// An engine that answers `pages` by the start of the request's line, and each chat by `reply`. Gives the chats' bodies too.
fn engine(pages: Vec<(&'static str, Value)>, reply: fn(&Value) -> Option<Value>) -> (String, Receiver<Value>) {
    let (sender, chats) = channel();
    let address = http::serve(move |request| {
        if let Some((_, page)) = pages.iter().find(|(start, _)| request.head.starts_with(start)) {
            return request.answer("200 OK", page);
        }
        if !request.head.starts_with("post /v1/chat") {
            return request.answer("404 Not Found", "");
        }
        let body: Value = serde_json::from_slice(&request.body).unwrap();
        let reply = reply(&body);
        let _ = sender.send(body);
        match reply {
            Some(reply) => request.answer("200 OK", completion(reply)),
            None => request.answer("400 Bad Request", json!({"error": {"message": "not valid"}})),
        }
    });
    (address, chats)
}

#[test]
fn a_reply_in_parts_is_read() {
    let (address, _) = engine(Vec::new(), |_| {
        let thinking = json!({"type": "thinking", "thinking": [{"type": "text", "text": "Hmm."}]});
        Some(json!({"content": [thinking, {"type": "text", "text": "Se"}, {"type": "text", "text": "ven."}]}))
    });
    assert_eq!(Place::new().run(&["run", "Go.", "--endpoint", &address]).success(), "Seven.\n");
}

#[test]
fn the_context_is_the_one_that_the_model_runs_with() {
    let props = |tokens: u32| json!({"default_generation_settings": {"n_ctx": tokens}});
    let loaded =
        json!({"models": [{"name": "other", "context_length": 99}, {"name": "m:latest", "context_length": 6000}]});
    for (pages, context) in [
        (vec![("get /props?model=m ", props(9000)), ("get /props", props(0))], 9000),
        (vec![("get /props", props(0))], 32_768),
        (vec![("get /api/ps", loaded)], 6000),
        (vec![("get /api/ps", json!({"models": []}))], 4096),
    ] {
        let (place, (address, _)) = (Place::new(), engine(pages, |_| Some(answer("Hi."))));
        place.run(&["run", "Go.", "--endpoint", &address, "-m", "m"]).success();
        let journal = place.run(&["session", "show", "--json"]).json_lines();
        assert_eq!(journal.iter().find(|event| event["type"] == "setting").unwrap()["context"], context);
    }
}

#[test]
fn reasoning_is_off_for_side_questions_and_on_request_in_a_way_that_the_engine_accepts() {
    let (place, (address, chats)) = (Place::new(), engine(Vec::new(), |_| Some(answer("Hi."))));
    let is_off =
        |body: &Value| body["reasoning_effort"] == "none" && body["chat_template_kwargs"]["enable_thinking"] == false;
    place.run(&["run", "Go.", "--endpoint", &address, "--reasoning", "on"]).success();
    let (replies, questions): (Vec<_>, Vec<_>) = chats.try_iter().partition(|body| body["seed"].is_number());
    assert!(replies[0]["reasoning_effort"].is_null() && !questions.is_empty() && questions.iter().all(is_off));
    place.run(&["run", "Go.", "--endpoint", &address, "--reasoning", "off"]).success();
    assert!(chats.try_iter().all(|body| is_off(&body)));

    let (picky, _) = engine(Vec::new(), |body| body["chat_template_kwargs"].is_null().then(|| answer("Hi.")));
    assert_eq!(place.run(&["run", "Go.", "--endpoint", &picky, "--reasoning", "off"]).success(), "Hi.\n");
}

#[test]
fn every_strict_schema_is_valid_as_such_and_a_null_stands_for_a_missing_argument() {
    fn is_strict(schema: &Value) -> bool {
        let properties = schema["properties"].as_object().cloned().unwrap_or_default();
        let is_closed =
            schema["additionalProperties"] == false && schema["required"] == json!(Vec::from_iter(properties.keys()));
        (schema["properties"].is_null() || is_closed) && properties.values().all(is_strict)
    }
    let (place, script) =
        (Place::new(), Script::new([call("read_file", json!({"path": "a", "start": null, "count": null}))]));
    place.write("a", "7");
    assert_eq!(finish(&mut place.following(&script, &["--allow", "all"])).results(), ["ok: [a, 1 line]\n1\t7"]);
    for tool in script.request(0)["tools"].as_array().unwrap() {
        assert!(tool["function"]["strict"] == true && is_strict(&tool["function"]["parameters"]), "{tool}");
    }
}
