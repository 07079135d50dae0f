//! `/v1/messages`.

use super::Server;
use super::chat::{Chat, ToolChoice};
use super::error::{ApiError, Protocol};
use super::fields::{Limits, list, optional, refuse, refuse_new_pictures, required, text};
use super::work::{Completion, Piece, Spelling, named_event, new_id};
use crate::protocol::{Call, Finish, Message, Reply, Status, ToolResult, Usage};
use anyhow::{Context, Result, bail};
use axum::response::Response;
use serde_json::{Value, json};
use std::sync::Arc;

pub async fn messages(server: Arc<Server>, body: Value) -> Result<Response, ApiError> {
    let (chat, limits) = read(&server, &body, false).map_err(ApiError::invalid)?;
    let (is_streamed, spelling) =
        (limits.is_streamed, Blocks { id: new_id("msg_"), model: server.name.clone(), open: None, count: 0 });
    server.start(move |server, sink| chat.complete(server, &limits, sink))?.respond(is_streamed, spelling).await
}

pub fn count_tokens(server: &Server, body: &Value) -> Result<Value> {
    let (chat, limits) = read(server, body, true).map_err(ApiError::invalid)?;
    Ok(json!({"input_tokens": chat.count_tokens(server, &limits)?}))
}

fn read(server: &Server, body: &Value, is_only_counted: bool) -> Result<(Chat, Limits)> {
    let mut chat = Chat::default();
    chat.is_only_counted = is_only_counted;
    refuse(body, &["json_schema", "guided_json", "logprobs", "top_logprobs"])?;
    refuse_new_pictures(list(body, "messages")?)?;
    chat.instruct(text(&body["system"]).context("`system`")?);
    for (index, message) in list(body, "messages")?.iter().enumerate() {
        add(&mut chat, message).with_context(|| format!("messages[{index}]"))?;
    }
    for tool in list(body, "tools")? {
        chat.declare(
            required(tool, "name").context("a tool")?,
            optional(tool, "description")?,
            optional(tool, "input_schema")?,
        )?;
    }
    let choice = &body["tool_choice"];
    chat.choice = match choice["type"].as_str() {
        _ if choice.is_null() => ToolChoice::Auto,
        Some("auto") => ToolChoice::Auto,
        Some("none") => ToolChoice::None,
        Some("any") => ToolChoice::Required,
        Some("tool") => ToolChoice::Named(required(choice, "name")?),
        _ => bail!("the type of `tool_choice` must be auto, any, tool or none"),
    };
    chat.allows_one_call = choice["disable_parallel_tool_use"] == true;
    chat.schema = optional(&body["output_config"]["format"], "schema")?.or(optional(&body["output_format"], "schema")?);
    let thinking = &body["thinking"];
    chat.ask_for_effort(&body["output_config"]["effort"], server);
    chat.reasoning_tokens = if thinking.is_null() || thinking["type"] == "disabled" {
        Some(0)
    } else {
        optional(thinking, "budget_tokens")?.or(chat.reasoning_tokens).or(Some(server.model.reasoning_tokens))
    };
    chat.finish(server, body)
}

fn add(chat: &mut Chat, message: &Value) -> Result<()> {
    let (content, role) = (&message["content"], required::<String>(message, "role")?);
    let (mut texts, mut calls, mut ids) = (Vec::new(), Vec::new(), Vec::new());
    for block in content.as_array().into_iter().flatten() {
        match block["type"].as_str() {
            Some("tool_use") => {
                calls.push(Call { name: required(block, "name")?, arguments: required(block, "input")? });
                ids.push(required(block, "id")?);
            }
            Some("tool_result") => {
                let result = ToolResult::new(
                    if block["is_error"] == true { Status::Error } else { Status::Ok },
                    text(&block["content"])?,
                );
                chat.give_result(&required::<String>(block, "tool_use_id")?, Message::Result(result));
            }
            Some("thinking" | "redacted_thinking") => {}
            _ => texts.push(block.clone()),
        }
    }
    let said = if content.is_array() { text(&texts.into())? } else { text(content)? };
    match role.as_str() {
        "assistant" => chat.push(Message::Assistant(Reply { text: said, calls, ..Reply::default() }), ids),
        "user" if said.is_empty() && content.is_array() => {}
        "user" => chat.push(Message::User(said), Vec::new()),
        "system" => chat.instruct(said),
        _ => bail!("there is no role `{role}`"),
    }
    Ok(())
}

struct Blocks {
    id: String,
    model: String,
    /// The type of the block that is being streamed.
    open: Option<&'static str>,
    count: usize,
}

/// Here `input_tokens` leaves out those that came from the cache.
fn usage(usage: &Usage) -> Value {
    json!({
        "input_tokens": usage.prompt_tokens - usage.reused_tokens, "cache_read_input_tokens": usage.reused_tokens,
        "cache_creation_input_tokens": 0, "output_tokens": usage.generated_tokens,
    })
}

fn ending(Completion { reply, stopped_at, .. }: &Completion) -> Value {
    let reason = match reply.finish {
        _ if !reply.calls.is_empty() => "tool_use",
        _ if stopped_at.is_some() => "stop_sequence",
        Finish::Stop => "end_turn",
        _ => "max_tokens",
    };
    json!({"stop_reason": reason, "stop_sequence": stopped_at})
}

fn prose(kind: &str, text: &str) -> Value {
    if kind == "thinking" {
        json!({"type": kind, kind: text, "signature": ""})
    } else {
        json!({"type": kind, kind: text})
    }
}

fn tool_use(call: &Call, input: &Value) -> Value {
    json!({"type": "tool_use", "id": new_id("toolu_"), "name": call.name, "input": input})
}

impl Blocks {
    fn message(&self, content: Vec<Value>, ending: &Value, used: &Usage) -> Value {
        json!({
            "id": self.id, "type": "message", "role": "assistant", "model": self.model, "content": content,
            "stop_reason": ending["stop_reason"], "stop_sequence": ending["stop_sequence"], "usage": usage(used),
        })
    }

    fn close(&mut self) -> Option<Value> {
        self.open.take().map(|_| json!({"type": "content_block_stop", "index": self.count - 1}))
    }

    /// Adds to the open block if it is of this kind, and otherwise begins one.
    fn extend(&mut self, kind: &'static str, start: Value, delta: Value) -> Vec<Value> {
        let mut events = Vec::new();
        if self.open != Some(kind) || kind == "tool_use" {
            events.extend(
                self.close()
                    .into_iter()
                    .chain([json!({"type": "content_block_start", "index": self.count, "content_block": start})]),
            );
            (self.open, self.count) = (Some(kind), self.count + 1);
        }
        events.push(json!({"type": "content_block_delta", "index": self.count - 1, "delta": delta}));
        events
    }
}

impl Spelling for Blocks {
    fn whole(&mut self, completion: &Completion) -> Value {
        let reply = &completion.reply;
        let texts = [("thinking", &reply.reasoning), ("text", &reply.text)]
            .into_iter()
            .filter(|(_, text)| !text.is_empty())
            .map(|(kind, text)| prose(kind, text));
        self.message(
            texts.chain(reply.calls.iter().map(|call| tool_use(call, &call.arguments))).collect(),
            &ending(completion),
            &completion.usage,
        )
    }

    fn piece(&mut self, piece: &Piece) -> String {
        let events = match piece {
            Piece::Begun => vec![
                json!({"type": "message_start", "message": self.message(Vec::new(), &Value::Null, &Usage::default())}),
            ],
            Piece::Ping => vec![json!({"type": "ping"})],
            Piece::Text(text) => self.extend("text", prose("text", ""), json!({"type": "text_delta", "text": text})),
            Piece::Reasoning(text) => {
                self.extend("thinking", prose("thinking", ""), json!({"type": "thinking_delta", "thinking": text}))
            }
            Piece::Failed(error) => vec![error.body(Protocol::Anthropic)],
            Piece::Done(completion) => {
                let mut events = Vec::new();
                for call in &completion.reply.calls {
                    events.extend(self.extend(
                        "tool_use",
                        tool_use(call, &json!({})),
                        json!({"type": "input_json_delta", "partial_json": call.arguments.to_string()}),
                    ));
                }
                events.extend(self.close());
                events.extend([
                    json!({"type": "message_delta", "delta": ending(completion), "usage": usage(&completion.usage)}),
                    json!({"type": "message_stop"}),
                ]);
                events
            }
        };
        events.iter().map(named_event).collect()
    }
}
