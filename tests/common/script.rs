//! A scripted model behind `--endpoint`, with which a test has the real binary make any call.

use super::{Output, Place, http};
use serde_json::{Value, json};
use std::sync::{Arc, Mutex};

pub fn call(name: &str, arguments: Value) -> Value {
    json!({"tool_calls": [{"id": "1", "type": "function", "function": {"name": name, "arguments": arguments.to_string()}}]})
}

pub fn shell(command: &str) -> Value {
    call("shell", json!({"command": command}))
}

pub fn read(path: &str) -> Value {
    call("read_file", json!({"path": path}))
}

pub fn write(path: &str, content: &str) -> Value {
    call("write_file", json!({"path": path, "content": content}))
}

pub fn edit(path: &str, old: &str, new: &str) -> Value {
    call("edit_file", json!({"path": path, "old": old, "new": new}))
}

pub fn answer(text: &str) -> Value {
    json!({"content": text})
}

pub fn completion(message: Value) -> Value {
    json!({"choices": [{"message": message, "finish_reason": "stop"}], "usage": {"completion_tokens": 10}})
}

pub struct Script {
    pub address: String,
    /// The bodies of the requests for replies.
    pub requests: Arc<Mutex<Vec<Value>>>,
}

impl Script {
    /// Each reply is asked for only when it is due. After the last, it answers. It has no answer to questions asked aside.
    pub fn new(replies: impl IntoIterator<Item = Value, IntoIter: Send + 'static>) -> Self {
        let (mut replies, requests) = (replies.into_iter(), Arc::<Mutex<Vec<Value>>>::default());
        let seen = Arc::clone(&requests);
        let address = http::serve(move |request| match serde_json::from_slice::<Value>(&request.body) {
            Ok(body) if body["seed"].is_number() => {
                seen.lock().unwrap().push(body);
                request.answer("200 OK", completion(replies.next().unwrap_or(answer("Done."))));
            }
            _ => request.answer("404 Not Found", ""),
        });
        Self { address, requests }
    }

    pub fn request(&self, index: usize) -> Value {
        self.requests.lock().unwrap()[index].clone()
    }
}

impl Place {
    pub fn following(&self, script: &Script, flags: &[&str]) -> std::process::Command {
        self.command(&[&["run", "Go.", "--json", "--endpoint", &script.address], flags].concat())
    }

    /// One run in which everything is allowed, and the model gives these replies.
    pub fn play(&self, flags: &[&str], replies: Vec<Value>) -> Output {
        super::finish(&mut self.following(&Script::new(replies), &[&["--allow", "all"], flags].concat()))
    }

    /// Has each call made in a run of its own, and gives each result as `status: content`.
    pub fn results(&self, flags: &[&str], calls: impl IntoIterator<Item = Value>) -> Vec<String> {
        calls
            .into_iter()
            .flat_map(|call| super::finish(&mut self.following(&Script::new([call]), flags)).results())
            .collect()
    }

    /// Only the statuses.
    pub fn statuses(&self, flags: &[&str], calls: impl IntoIterator<Item = Value>) -> String {
        self.results(flags, calls).iter().map(|result| result.split(':').next().unwrap()).collect::<Vec<_>>().join(" ")
    }
}

impl Output {
    /// The `field` of each event of that type.
    pub fn texts(&self, kind: &str, field: &str) -> Vec<String> {
        let events = self.json_lines().into_iter().filter(|event| event["type"] == kind);
        events.map(|event| event[field].as_str().unwrap().into()).collect()
    }

    pub fn answer(&self) -> String {
        self.texts("done", "answer").concat()
    }

    /// Of the model's own calls.
    pub fn results(&self) -> Vec<String> {
        assert_ne!(self.status, Some(1), "{}", self.stderr);
        let results =
            self.json_lines().into_iter().filter(|event| event["type"] == "tool_result" && event["aside"] != true);
        results
            .map(|result| format!("{}: {}", result["status"].as_str().unwrap(), result["content"].as_str().unwrap()))
            .collect()
    }
}
