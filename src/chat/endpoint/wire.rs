//! A conversation as chat messages, and a completion as a reply.
//!
//! Where an engine would ignore `tools`, they are described in the prompt, and every reply is one JSON object that `response_format` constrains.

use super::strict::{drop_absent, inlined, strict};
use crate::chat::dialect::{as_function, call_id};
use crate::chat::{Answer, Constraints};
use crate::protocol::{Call, Finish, Message, Reply, Status, ToolResult, ToolSpec};
use crate::python_json::spaced;
use serde_json::{Value, json};

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Native,
    Prompted,
}

fn result_text(result: &ToolResult) -> String {
    let label = match result.status {
        Status::Ok => "",
        Status::Error => "Error: ",
        Status::Denied => "Denied: ",
    };
    format!("{label}{}", result.content)
}

fn object(properties: Value) -> Value {
    let required: Vec<_> = properties.as_object().into_iter().flatten().map(|(name, _)| name.clone()).collect();
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

/// With no properties but those that it lists. A reference would dangle inside a larger schema.
fn closed(tool: &ToolSpec) -> Value {
    let mut schema = inlined(&tool.parameters);
    if let Some(keywords) = schema.as_object_mut().filter(|keywords| keywords.contains_key("properties")) {
        keywords.entry("additionalProperties").or_insert(false.into());
    }
    schema
}

/// Strict where its schema can be.
fn declaration(tool: &ToolSpec) -> Value {
    let mut function = as_function(tool);
    if let Some(schema) = strict(&inlined(&tool.parameters)) {
        function["function"]["parameters"] = schema;
        function["function"]["strict"] = true.into();
    }
    function
}

/// The text of a string or of a list of parts. Thinking is a kind of part, which can hold parts in turn.
fn joined(content: &Value, wanted: &str) -> String {
    let Some(parts) = content.as_array() else {
        return content.as_str().filter(|_| wanted == "text").unwrap_or_default().into();
    };
    let text = |part: &Value| match part["type"].as_str() {
        Some("thinking" | "reasoning") if wanted == "thinking" => {
            ["thinking", "reasoning", "text"].map(|key| joined(&part[key], "text")).concat()
        }
        Some("text" | "output_text") | None => joined(part.get("text").unwrap_or(part), wanted),
        _ => String::new(),
    };
    parts.iter().map(text).collect()
}

impl Mode {
    /// What the system prompt says of the tools.
    pub fn declare(self, tools: &[ToolSpec], in_brief: bool) -> String {
        if self == Self::Native || tools.is_empty() {
            return String::new();
        }
        let lines: String =
            tools.iter().map(|tool| if in_brief { tool.signature() } else { spaced(tool) + "\n" }).collect();
        format!(
            "\n\n{lines}\nReply with one JSON object: {{\"tool\": NAME, \"arguments\": {{...}}}} to call a tool, or {{\"answer\": TEXT}} to answer."
        )
    }

    pub fn messages(self, system: &str, history: &[Message]) -> Vec<Value> {
        let mut messages: Vec<Value> =
            (!system.is_empty()).then(|| json!({"role": "system", "content": system})).into_iter().collect();
        let (mut called, mut answered) = (0, 0);
        for message in history {
            let said = match message {
                Message::Assistant(reply) => {
                    answered = called;
                    messages.push(self.assistant(reply, &mut called));
                    continue;
                }
                Message::Result(result) if self == Self::Native && answered < called => {
                    messages.push(
                        json!({"role": "tool", "tool_call_id": call_id(answered), "content": result_text(result)}),
                    );
                    answered += 1;
                    continue;
                }
                Message::Result(result) => {
                    format!("<tool_response>\n{}\n</tool_response>", result_text(result).trim_end())
                }
                Message::User(text) => text.clone(),
            };
            // Many templates want the roles to alternate.
            match messages.last_mut().filter(|last| last["role"] == "user") {
                Some(last) => {
                    last["content"] = format!("{}\n{said}", last["content"].as_str().unwrap_or_default()).into()
                }
                None => messages.push(json!({"role": "user", "content": said})),
            }
        }
        messages
    }

    fn assistant(self, reply: &Reply, called: &mut usize) -> Value {
        let mut message = json!({"role": "assistant", "content": reply.text});
        let native = |(call, index): (&Call, usize)| json!({"id": call_id(index), "type": "function", "function": {"name": call.name, "arguments": call.arguments.to_string()}});
        match (self, &reply.calls[..]) {
            (Self::Native, []) => {}
            (Self::Native, calls) => message["tool_calls"] = calls.iter().zip(*called..).map(native).collect(),
            (Self::Prompted, []) => message["content"] = spaced(&json!({"answer": reply.text})).into(),
            (Self::Prompted, calls) => {
                message["content"] = calls
                    .iter()
                    .map(|call| spaced(&json!({"tool": call.name, "arguments": call.arguments})))
                    .collect::<Vec<_>>()
                    .join("\n")
                    .into()
            }
        }
        *called += reply.calls.len();
        message
    }

    pub fn constrain(self, body: &mut Value, Constraints { tools, answer, .. }: &Constraints) {
        if self == Self::Prompted {
            let text =
                if let Answer::Only(text) = answer { json!({"enum": [text]}) } else { json!({"type": "string"}) };
            let calls =
                tools.iter().map(|tool| object(json!({"tool": {"enum": [tool.name]}, "arguments": closed(tool)})));
            let options: Vec<_> =
                calls.chain((*answer != Answer::Never).then(|| object(json!({"answer": text})))).collect();
            body["response_format"] =
                json!({"type": "json_schema", "json_schema": {"name": "reply", "schema": {"anyOf": options}}});
        } else if !tools.is_empty() {
            body["tools"] = tools.iter().map(declaration).collect();
            body["tool_choice"] = if *answer == Answer::Never { "required" } else { "auto" }.into();
        }
    }

    /// Whatever the engine promised, only whole calls get through. The loop checks their names and their arguments.
    pub fn read(self, choice: &Value, constraints: &Constraints) -> Reply {
        let (message, finish) =
            (&choice["message"], if choice["finish_reason"] == "length" { Finish::Length } else { Finish::Stop });
        let [content, thinking] = ["text", "thinking"].map(|wanted| joined(&message["content"], wanted));
        // An engine that does not part the reasoning leaves it in front, often without its opening tag.
        let is_reasoning = |(thought, rest): &(&str, &str)| {
            (thought.trim_start().starts_with("<think>") || thought.ends_with('\n') && rest.starts_with('\n'))
                && ["reasoning_content", "reasoning"].iter().all(|key| !message[key].is_string())
        };
        let (thought, content) = content
            .split_once("</think>")
            .filter(is_reasoning)
            .map_or((thinking.as_str(), content.as_str()), |(thought, rest)| {
                (thought.trim().trim_start_matches("<think>"), rest)
            });
        let call = |name: &Value, arguments: &Value| {
            let mut arguments = arguments.as_str().map_or(Some(arguments.clone()), |text| {
                crate::json::from_message(if text.is_empty() { b"{}" } else { text.as_bytes() }).ok()
            })?;
            let name = name.as_str().filter(|_| finish == Finish::Stop)?;
            if let Some(tool) = constraints.tools.iter().find(|tool| tool.name == name) {
                drop_absent(&mut arguments, &inlined(&tool.parameters));
            }
            Some(Call { name: name.into(), arguments })
        };
        let (mut text, calls) = match (self, serde_json::from_str::<Value>(content).unwrap_or_default()) {
            (Self::Native, _) => {
                let calls = message["tool_calls"].as_array().into_iter().flatten();
                (
                    content.trim().to_owned(),
                    calls.map(|given| call(&given["function"]["name"], &given["function"]["arguments"])).collect(),
                )
            }
            (_, object) if object["answer"].is_string() => {
                (object["answer"].as_str().unwrap_or_default().into(), Some(Vec::new()))
            }
            (_, object) => (String::new(), call(&object["tool"], &object["arguments"]).map(|call| vec![call])),
        };
        let is_answer = calls.as_ref().is_some_and(Vec::is_empty);
        let broken_call = calls.is_none()
            || is_answer && (constraints.answer == Answer::Never || text.is_empty() && finish == Finish::Stop);
        if let (Answer::Only(dictated), true) = (&constraints.answer, is_answer) {
            text = dictated.to_string();
        }
        let reasoning =
            message["reasoning_content"].as_str().or(message["reasoning"].as_str()).unwrap_or(thought).trim().into();
        Reply { text, reasoning, calls: calls.unwrap_or_default(), finish, broken_call, sampled: None }
    }
}
