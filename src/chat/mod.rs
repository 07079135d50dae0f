//! Messages to tokens and back.

pub mod dialect;
mod local;
mod reply;
mod template;
#[cfg(test)]
mod tests;

pub use local::LocalConversation;
pub use template::Template;

use crate::protocol::{Event, Message, Reply, Usage};
use anyhow::Result;
use std::sync::atomic::AtomicBool;

/// What the next reply may be.
#[derive(Clone, Copy)]
pub struct Constraints<'a> {
    /// The declared tools that it may call.
    pub tools: &'a [&'a str],
    /// Whether it may be free text. With no tools, it always is.
    pub may_answer: bool,
    pub max_tokens: usize,
    pub stop: &'a AtomicBool,
}

/// A model as the loop sees it.
pub trait Conversation {
    fn append(&mut self, message: Message) -> Result<()>;

    /// Says that all so far is what every session begins with, and that what follows belongs to `session`.
    fn begin_session(&mut self, session: &str);

    /// Fails if the user's `text` would leave no room for a reply.
    fn check_room(&self, text: &str) -> Result<()>;

    /// Writes the next reply, passing progress and text to `show`. It joins the conversation only
    /// when it is appended, so dropping it rewinds the step.
    fn reply(&mut self, constraints: &Constraints, show: &mut dyn FnMut(Event) -> Result<()>)
    -> Result<(Reply, Usage)>;
}
