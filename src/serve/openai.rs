//! `/v1/chat/completions`.

use super::Server;
use super::chat::{Chat, ToolChoice};
use super::error::{ApiError, Protocol};
use super::fields::{Limits, list, optional, refuse_new_pictures, required, text};
use super::work::{Completion, Piece, Spelling, event, new_id};
use crate::protocol::{Call, Finish, Message, Reply, Status, ToolResult, Usage};
use anyhow::{Context, Result, bail, ensure};
use axum::response::Response;
use serde_json::{Value, json};
use std::sync::Arc;

pub async fn chat(server: Arc<Server>, body: Value) -> Result<Response, ApiError> {
    let (chat, limits) = read(&server, &body).map_err(ApiError::invalid)?;
    let (is_streamed, spelling) = (limits.is_streamed, Chunks::new(&server, &body, true));
    server.start(move |server, sink| chat.complete(server, &limits, sink))?.respond(is_streamed, spelling).await
}

pub(super) fn read(server: &Server, body: &Value) -> Result<(Chat, Limits)> {
    let mut chat = Chat::default();
    refuse_new_pictures(list(body, "messages")?)?;
    for (index, message) in list(body, "messages")?.iter().enumerate() {
        add(&mut chat, message).with_context(|| format!("messages[{index}]"))?;
    }
    ensure!(body["functions"].is_null(), "`functions` is not supported; use `tools`");
    let allowed = &body["tool_choice"]["allowed_tools"];
    let is_allowed = |function: &&Value| {
        allowed["tools"]
            .as_array()
            .is_none_or(|tools| tools.iter().any(|tool| tool["function"]["name"] == function["name"]))
    };
    for function in list(body, "tools")?.iter().map(|tool| &tool["function"]).filter(is_allowed) {
        chat.declare(
            required(function, "name").context("a tool's `function`")?,
            optional(function, "description")?,
            optional(function, "parameters")?,
        )?;
    }
    let choice = allowed.get("mode").unwrap_or(&body["tool_choice"]);
    chat.choice = ToolChoice::read(choice, |choice| required(&choice["function"], "name"))?;
    let format = &body["response_format"];
    chat.schema = match format["type"].as_str() {
        // These are llama.cpp's and vLLM's names for it.
        _ if format.is_null() || format["type"] == "text" => {
            optional(body, "json_schema")?.or(optional(body, "guided_json")?)
        }
        Some("json_object") => Some(optional(format, "schema")?.unwrap_or(json!({"type": "object"}))),
        Some("json_schema") => Some(required(&format["json_schema"], "schema").context("`response_format`")?),
        _ => bail!("the type of `response_format` must be text, json_object or json_schema"),
    };
    chat.allows_one_call = optional(body, "parallel_tool_calls")? == Some(false);
    let template = &body["chat_template_kwargs"];
    chat.reasoning_tokens = (template["enable_thinking"] == true).then_some(server.model.reasoning_tokens);
    for effort in [&template["reasoning_effort"], &body["reasoning"]["effort"], &body["reasoning_effort"]] {
        chat.ask_for_effort(effort, server);
    }
    if template["enable_thinking"] == false {
        chat.reasoning_tokens = Some(0);
    }
    let is_open =
        chat.messages.last().is_some_and(|last| matches!(last, Message::Assistant(reply) if reply.calls.is_empty()));
    ensure!(
        !is_open || body["continue_final_message"] != false,
        "a last message from the assistant is continued; leave `continue_final_message` out, or end with the user's words"
    );
    chat.finish(server, body)
}

fn add(chat: &mut Chat, message: &Value) -> Result<()> {
    let content = text(&message["content"])?;
    match required::<String>(message, "role")?.as_str() {
        "system" | "developer" => chat.instruct(content),
        "user" => chat.push(Message::User(content), Vec::new()),
        "tool" | "function" => chat.give_result(
            message["tool_call_id"].as_str().unwrap_or_default(),
            Message::Result(ToolResult::new(Status::Ok, content)),
        ),
        "assistant" => {
            let call = |call: &Value| {
                let read = read_call(&call["function"])?;
                anyhow::Ok((read, call["id"].as_str().unwrap_or_default().to_owned()))
            };
            let (calls, ids) = list(message, "tool_calls")?.iter().map(call).collect::<Result<_>>()?;
            chat.push(Message::Assistant(Reply { text: content, calls, ..Reply::default() }), ids);
        }
        role => bail!("there is no role `{role}`"),
    }
    Ok(())
}

/// A call from an object with its `name`, and its `arguments` as JSON text.
pub(super) fn read_call(function: &Value) -> Result<Call> {
    let given = &function["arguments"];
    // Another model may have broken a call earlier on, and the conversation must still go on.
    let parse = |text: &str| crate::json::from_message(text.as_bytes()).unwrap_or(json!({}));
    Ok(Call { name: required(function, "name")?, arguments: given.as_str().map_or(given.clone(), parse) })
}

/// Spells a chat's reply, or a plain completion.
pub struct Chunks {
    envelope: Value,
    is_chat: bool,
    /// Whether the usage gets a chunk of its own.
    parts_usage: bool,
}

fn usage(usage: &Usage) -> Value {
    json!({
        "prompt_tokens": usage.prompt_tokens, "completion_tokens": usage.generated_tokens, "total_tokens": usage.prompt_tokens + usage.generated_tokens,
        "prompt_tokens_details": {"cached_tokens": usage.reused_tokens},
    })
}

fn finish_reason(reply: &Reply) -> &'static str {
    match reply.finish {
        _ if !reply.calls.is_empty() => "tool_calls",
        Finish::Stop => "stop",
        _ => "length",
    }
}

fn tool_call(call: &Call) -> Value {
    json!({"id": new_id("call_"), "type": "function", "function": {"name": call.name, "arguments": call.arguments.to_string()}})
}

impl Chunks {
    pub fn new(server: &Server, body: &Value, is_chat: bool) -> Self {
        let envelope = json!({"id": new_id(if is_chat { "chatcmpl-" } else { "cmpl-" }), "created": jiff::Timestamp::now().as_second(), "model": server.name});
        Self { envelope, is_chat, parts_usage: body["stream_options"]["include_usage"] == true }
    }

    /// `part` is `message` or `delta`.
    fn wrap(&self, part: &str, message: Value, finish: Option<&str>) -> Value {
        let (mut whole, mut choice) =
            (self.envelope.clone(), json!({"index": 0, "finish_reason": finish, "logprobs": null}));
        let object = match (self.is_chat, part) {
            (false, _) => "text_completion",
            (_, "delta") => "chat.completion.chunk",
            _ => "chat.completion",
        };
        if self.is_chat {
            choice[part] = message
        } else {
            choice["text"] = message["content"].as_str().unwrap_or_default().into()
        }
        (whole["object"], whole["choices"]) = (object.into(), json!([choice]));
        whole
    }

    fn add_logprobs(&self, whole: &mut Value, completion: &Completion) {
        if let Some(logprobs) = &completion.logprobs {
            whole["choices"][0]["logprobs"] =
                if self.is_chat { json!({"content": logprobs, "refusal": null}) } else { logprobs.clone() };
        }
    }
}

impl Spelling for Chunks {
    fn whole(&mut self, completion: &Completion) -> Value {
        let Completion { reply, usage: used, .. } = completion;
        let mut message = json!({"role": "assistant", "content": Some(&reply.text).filter(|text| !text.is_empty() || reply.calls.is_empty())});
        if !reply.calls.is_empty() {
            message["tool_calls"] = reply.calls.iter().map(tool_call).collect();
        }
        if !reply.reasoning.is_empty() {
            message["reasoning_content"] = reply.reasoning.as_str().into();
        }
        let mut whole = self.wrap("message", message, Some(finish_reason(reply)));
        whole["usage"] = usage(used);
        self.add_logprobs(&mut whole, completion);
        whole
    }

    fn piece(&mut self, piece: &Piece) -> String {
        let delta = |message: Value| event(&self.wrap("delta", message, None));
        match piece {
            Piece::Begun => delta(json!({"role": "assistant", "content": ""})),
            // Some clients take only data for a sign of life, and no comment.
            Piece::Ping => delta(json!({"content": ""})),
            Piece::Text(text) => delta(json!({"content": text})),
            Piece::Reasoning(text) => delta(json!({"reasoning_content": text})),
            Piece::Failed(error) => event(&error.body(Protocol::OpenAi)),
            Piece::Done(completion) => {
                let mut text = String::new();
                for (index, mut call) in completion.reply.calls.iter().map(tool_call).enumerate() {
                    call["index"] = index.into();
                    text += &delta(json!({"tool_calls": [call]}));
                }
                let mut last = self.wrap("delta", json!({}), Some(finish_reason(&completion.reply)));
                self.add_logprobs(&mut last, completion);
                if self.parts_usage {
                    text += &event(&last);
                    last["choices"] = json!([]);
                }
                last["usage"] = usage(&completion.usage);
                text + &event(&last) + "data: [DONE]\n\n"
            }
        }
    }
}
