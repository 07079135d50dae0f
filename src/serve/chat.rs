//! A client's conversation, whichever protocol brought it.

use super::error::ApiError;
use super::fields::Limits;
use super::{Server, first_tool, single};
use crate::chat::{Conversation, LocalConversation};
use crate::config::Aid;
use crate::engine::{bounds_its_lists, modernised};
use crate::protocol::{Message, Reply, ToolSpec};
use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use std::collections::HashMap;

const MOST_TOOLS: usize = 256;
/// Begins a line that Claude Code puts first in its system prompt. It differs each time, and would void the cache.
const BILLING_HEADER: &str = "x-anthropic-billing-header:";

#[derive(Default, PartialEq)]
pub enum ToolChoice {
    #[default]
    Auto,
    None,
    Required,
    Named(String),
}

impl ToolChoice {
    /// From one of OpenAI's keywords, or else from an object, whose tool `name_of` gives.
    pub fn read(choice: &Value, name_of: impl FnOnce(&Value) -> Result<String>) -> Result<Self> {
        Ok(match choice.as_str() {
            Some("auto") => Self::Auto,
            Some("none") => Self::None,
            Some("required") => Self::Required,
            None if choice.is_null() => Self::Auto,
            _ => Self::Named(name_of(choice).context("`tool_choice` must be none, auto, required or a tool")?),
        })
    }
}

#[derive(Default)]
pub struct Chat {
    pub system: String,
    pub messages: Vec<Message>,
    pub tools: Vec<ToolSpec>,
    pub choice: ToolChoice,
    pub allows_one_call: bool,
    pub schema: Option<Value>,
    /// Nothing, if the client does not say whether the model is to reason.
    pub reasoning_tokens: Option<usize>,
    effort: Option<&'static str>,
    /// Whether no reply is wanted, but the number of its tokens.
    pub is_only_counted: bool,
    /// The start of the reply, which the client has written as a last message from the assistant.
    pub prefill: String,
    /// For each tool whose one argument is plain text in a grammar, that grammar in Lark.
    pub grammars: HashMap<String, String>,
    /// The ids of the latest reply's calls.
    awaited: Vec<String>,
    /// Their results so far, each with its call's place.
    results: Vec<(usize, Message)>,
}

impl Chat {
    pub fn declare(&mut self, name: String, description: Option<String>, schema: Option<Value>) -> Result<()> {
        let mut parameters = modernised(schema.unwrap_or_else(|| json!({})));
        let keywords =
            parameters.as_object_mut().with_context(|| format!("the schema of `{name}` must be an object"))?;
        if keywords.is_empty() {
            keywords.insert("properties".into(), json!({}));
        }
        keywords.entry("type").or_insert("object".into());
        let is_plain = (1..=128).contains(&name.len())
            && name.chars().all(|letter| letter.is_alphanumeric() || "_-.:/".contains(letter));
        ensure!(
            is_plain && self.tools.iter().all(|tool| tool.name != name),
            "the tool's name `{name}` is used twice, or has more than letters, digits and _-.:/"
        );
        ensure!(self.tools.len() < MOST_TOOLS, "give at most {MOST_TOOLS} tools");
        self.tools.push(ToolSpec { name, description: description.unwrap_or_default(), parameters });
        Ok(())
    }

    /// A system message that is not at the start is the user's, since few templates take one there.
    pub fn instruct(&mut self, text: String) {
        let is_billing = |line: &&str| line.trim_start().to_lowercase().starts_with(BILLING_HEADER);
        let text: String = text.split_inclusive('\n').filter(|line| !is_billing(line)).collect();
        match self.messages.is_empty() {
            true => self.system = format!("{}\n\n{text}", self.system).trim().into(),
            false => self.push(Message::User(text), Vec::new()),
        }
    }

    /// `ids` are those of a reply's calls.
    pub fn push(&mut self, message: Message, ids: Vec<String>) {
        self.settle();
        self.messages.push(message);
        self.awaited = ids;
    }

    /// Adds to the latest message if that is a reply whose calls have no results yet. `ids` are those of `part`'s calls.
    pub fn extend_reply(&mut self, part: Reply, ids: Vec<String>) {
        match self.messages.last_mut() {
            Some(Message::Assistant(reply)) if self.results.is_empty() => {
                if !reply.text.is_empty() && !part.text.is_empty() {
                    reply.text += "\n\n";
                }
                reply.text += &part.text;
                reply.calls.extend(part.calls);
                self.awaited.extend(ids);
            }
            _ => self.push(Message::Assistant(part), ids),
        }
    }

    /// The model pairs results with calls by their order.
    pub fn give_result(&mut self, id: &str, result: Message) {
        self.results.push((self.awaited.iter().position(|awaited| awaited == id).unwrap_or(usize::MAX), result));
    }

    fn settle(&mut self) {
        self.results.sort_by_key(|(place, _)| *place);
        self.messages.extend(self.results.drain(..).map(|(_, result)| result));
    }

    /// Sets the budget for reasoning, and what the template tells the model, if the request names an effort.
    pub fn ask_for_effort(&mut self, effort: &Value, server: &Server) {
        let usual = server.model.reasoning_tokens;
        let (told, tokens) = match effort.as_str() {
            None => return,
            Some("none" | "minimal") => ("low", 0),
            Some("low") => ("low", usual / 2),
            Some("high") => ("high", usual.saturating_mul(4)),
            Some("xhigh" | "max") => ("high", usual.saturating_mul(8)),
            Some(_) => ("medium", usual),
        };
        (self.effort, self.reasoning_tokens) = (Some(told), Some(tokens));
    }

    /// Checks the conversation, and reads the limits of the request's `body`.
    pub fn finish(mut self, server: &Server, body: &Value) -> Result<(Self, Limits)> {
        self.settle();
        if self.messages.is_empty() && !self.system.is_empty() {
            self.messages.push(Message::User(std::mem::take(&mut self.system)));
        }
        if self.is_only_counted && matches!(self.messages.last(), Some(Message::Assistant(_))) {
            self.messages.push(Message::User(String::new()));
        }
        let is_begun = |last: &mut Message| matches!(last, Message::Assistant(reply) if reply.calls.is_empty());
        if let Some(Message::Assistant(begun)) = self.messages.pop_if(is_begun) {
            self.prefill = begun.text.trim_start().into();
        }
        ensure!(
            self.messages.last().is_some_and(|last| !matches!(last, Message::Assistant(_))),
            "the messages must end with the user's words or a tool's result, or with the start of a reply to those"
        );
        if !self.prefill.is_empty() {
            ensure!(
                matches!(self.choice, ToolChoice::Auto | ToolChoice::None),
                "a reply that `tool_choice` makes a call can't begin with text; drop that, or the last message"
            );
            // A guided model writes text only where it has no tools.
            if self.is_guided(server) {
                self.choice = ToolChoice::None;
            }
        }
        // There, reasoning takes minutes on a CPU, and talks a small model out of its calls and their results.
        if first_tool::is_needed(&self, server) {
            self.reasoning_tokens.get_or_insert(0);
        }
        let window = server.model.window;
        window.check_bytes(
            self.system.len() + self.prefill.len() + serde_json::to_string(&(&self.messages, &self.tools))?.len(),
        )?;
        // Each message takes a token at least.
        window.check(self.messages.len())?;
        let is_offered = |tool: &ToolSpec| !matches!(&self.choice, ToolChoice::Named(name) if *name != tool.name);
        ensure!(
            matches!(self.choice, ToolChoice::Auto | ToolChoice::None) || self.tools.iter().any(is_offered),
            "`tool_choice` asks for a tool that `tools` does not have"
        );
        let reasons = server.model.reasoning_tokens > 0 && self.reasoning_tokens != Some(0) && self.prefill.is_empty();
        Ok((self, Limits::read(body, server.samplings.of_mode(reasons))?))
    }

    pub(super) fn is_guided(&self, server: &Server) -> bool {
        server.scaffolding.has(Aid::Narrowing) && !self.tools.is_empty() && self.choice != ToolChoice::None
    }

    /// With the tools declared, or without.
    pub(super) fn open(&self, server: &Server, limits: &Limits, declares: bool) -> Result<LocalConversation, ApiError> {
        let model = server.model.reasoning_for(self.reasoning_tokens.unwrap_or(server.model.reasoning_tokens));
        let model = model.with_effort(self.effort);
        let instructions = if declares && self.is_guided(server) {
            format!("{}\n\n{}", self.system, single::INSTRUCTIONS)
        } else {
            self.system.clone()
        };
        let mut unusable = None;
        let note = |warning: String| _ = warning.contains("can't be offered").then(|| unusable.get_or_insert(warning));
        let mut conversation = model
            .converse(limits.sampling, instructions.trim_start(), if declares { &self.tools } else { &[] }, note)
            .map_err(ApiError::invalid)?;
        unusable.map_or(Ok(()), |warning| Err(ApiError::invalid(anyhow::anyhow!(warning))))?;
        // Data may well repeat itself, and a client that sets a limit or the lengths of its lists has bounded the cost.
        conversation.ends_loops = limits.max_tokens.is_none() && !self.schema.as_ref().is_some_and(bounds_its_lists);
        conversation.prefill.clone_from(&self.prefill);
        let messages = if declares { self.messages.clone() } else { super::guided::without_calls(&self.messages) };
        messages
            .into_iter()
            .try_for_each(|message| conversation.append(message))
            .and_then(|()| model.window.check(conversation.room()?.used))
            .map_err(ApiError::invalid)?;
        Ok(conversation)
    }

    pub fn count_tokens(&self, server: &Server, limits: &Limits) -> Result<usize> {
        Ok(self.open(server, limits, true)?.room()?.used)
    }
}
