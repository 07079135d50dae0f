//! Fills the KV cache on disk with what a model's first tasks would otherwise have to read.

use crate::agent::briefs;
use crate::chat::{Brief, Constraints, Conversation, Show};
use crate::config::{Aid, Scaffolding};
use crate::protocol::{Aside, Form, Message};
use anyhow::Result;
use std::sync::atomic::AtomicBool;

/// The briefs that most tasks need.
const USUAL: [&str; 9] =
    ["task", "command", "details", "chat", "keywords", "table_query", "log_query", "results", "explain"];
/// What a template adds around one example.
const TURN_TOKENS: usize = 14;

/// About how many tokens `warm_up` reads besides the preamble.
pub fn brief_tokens(scaffolding: &Scaffolding) -> usize {
    let tokens = |brief: &Brief| {
        let examples =
            brief.examples.iter().map(|(question, answer)| (question.len() + answer.len()) / 4 + TURN_TOKENS);
        brief.instructions.len() / 4 + examples.sum::<usize>()
    };
    if scaffolding.has(Aid::Triage) { USUAL.into_iter().flat_map(briefs::named).map(tokens).sum() } else { 0 }
}

/// `conversation` holds the loop's preamble.
pub fn warm_up(
    conversation: &mut dyn Conversation,
    scaffolding: &Scaffolding,
    stop: &AtomicBool,
    show: Show,
) -> Result<()> {
    if scaffolding.has(Aid::Triage) {
        for name in USUAL {
            conversation.ask(briefs::named(name)?, &Aside::new(name, ".", Form::Text, 1), stop, show)?;
        }
    }
    conversation.append(Message::User(".".into()))?;
    conversation.reply(&Constraints::free(&[], 1, stop), show).map(drop)
}
