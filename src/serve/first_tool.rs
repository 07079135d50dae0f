//! Chooses a small model's first tool for it. Under a coding agent's long prompt it forgets that it has any, and
//! invents what they would return. In a short context of its own it chooses well.

use super::Server;
use super::chat::{Chat, ToolChoice};
use crate::agent::{aside, briefs};
use crate::chat::Conversation;
use crate::config::Aid;
use crate::protocol::{Aside, Form, Message, ToolSpec};
use anyhow::Result;
use serde_json::Value;
use std::sync::atomic::AtomicBool;

/// Instructions and tools of more than this, which is about 3,000 tokens, make a long prompt.
const LONG_BYTES: usize = 12_000;
const NAME_TOKENS: usize = 80;
const PLAIN: [&str; 6] = ["type", "properties", "required", "additionalProperties", "description", "$schema"];

/// Whether the model is small, and the prompt long, enough for it to lose sight of its tools.
pub fn is_needed(chat: &Chat, server: &Server) -> bool {
    let bytes = chat.system.len() + serde_json::to_string(&chat.tools).map_or(0, |tools| tools.len());
    let has_aid = server.scaffolding.has(Aid::FirstTool) && server.scaffolding.has(Aid::Triage);
    has_aid && !chat.is_guided(server) && !chat.tools.is_empty() && bytes > LONG_BYTES
}

/// The tool that the reply is to call. `None` if the model needs no such help, or chooses none.
pub fn choose(
    chat: &Chat,
    server: &Server,
    conversation: &mut dyn Conversation,
    stop: &AtomicBool,
) -> Result<Option<ToolSpec>> {
    let mut since_reply = chat.messages.iter().rev().take_while(|message| !matches!(message, Message::Assistant(_)));
    let is_new_request = since_reply.all(|message| matches!(message, Message::User(_)));
    let is_free = chat.choice == ToolChoice::Auto && chat.schema.is_none() && chat.prefill.is_empty();
    if !(is_new_request && is_free && is_needed(chat, server)) {
        return Ok(None);
    }
    let Some(Message::User(request)) = chat.messages.last() else { return Ok(None) };
    let text = chat.tools.iter().map(ToolSpec::signature).collect::<String>() + &aside::request(request);
    let names: Vec<&str> = chat.tools.iter().map(|tool| tool.name.as_str()).chain(["none"]).collect();
    let question = Aside::new("first_tool", text, Form::choice("Tool:", &names), NAME_TOKENS);
    let (answers, _) = conversation.ask(briefs::named("first_tool")?, &question, stop, &mut |_| Ok(()))?;
    Ok(chat.tools.iter().find(|tool| answers.first() == Some(&tool.name)).map(without_options))
}

/// The model would fill optional parameters with guesses. Only a plain list of properties can safely lose some.
fn without_options(tool: &ToolSpec) -> ToolSpec {
    let mut tool = tool.clone();
    let required = tool.parameters["required"].as_array().cloned().unwrap_or_default();
    let is_plain =
        tool.parameters.as_object().is_some_and(|keywords| keywords.keys().all(|keyword| PLAIN.contains(&&**keyword)));
    if let Some(properties) = tool.parameters.get_mut("properties").and_then(Value::as_object_mut)
        && is_plain
        && !required.is_empty()
        && required.iter().all(|name| name.as_str().is_some_and(|name| properties.contains_key(name)))
    {
        properties.retain(|name, _| required.iter().any(|needed| needed == name));
        tool.parameters["additionalProperties"] = false.into();
    }
    tool
}
