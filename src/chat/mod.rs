//! Messages to tokens and back.

mod ceiling;
pub mod dialect;
mod endpoint;
pub mod grounding;
mod jinja;
mod local;
mod model;
mod question;
mod reasoning;
mod reply;
mod template;
#[cfg(test)]
mod tests;
mod turns;

pub use crate::protocol::{Answer, Thought};
pub use ceiling::Allocator;
pub use endpoint::{Endpoint, EndpointOptions};
pub use local::LocalConversation;
pub use model::{ChatOptions, LocalModel, SIGNATURES_PLACE, direct_prompt, reasoning_prompt};
pub use question::Brief;
use template::Template;

use crate::engine::Schema;
use crate::protocol::{Aside, Event, Message, Reply, Sampling, Setting, ToolSpec, Usage};
use anyhow::Result;
use std::sync::atomic::AtomicBool;

/// Is told of progress, and of text as it is written.
pub type Show<'a> = &'a mut dyn FnMut(Event) -> Result<()>;

/// What the next reply may be.
#[derive(Clone)]
pub struct Constraints<'a> {
    /// The tools that it may call, whose schemas may be narrower than the declared ones. With none, it answers.
    pub tools: &'a [ToolSpec],
    pub answer: Answer,
    /// An answer is JSON that fits this.
    pub schema: Option<&'a Schema>,
    pub thought: Thought,
    /// Whether a model that can reason does so first.
    pub reasons: bool,
    pub max_tokens: usize,
    pub stop: &'a AtomicBool,
}

impl<'a> Constraints<'a> {
    pub fn free(tools: &'a [ToolSpec], max_tokens: usize, stop: &'a AtomicBool) -> Self {
        Self { tools, answer: Answer::Any, schema: None, thought: Thought::Optional, reasons: true, max_tokens, stop }
    }
}

/// How full the context is, in tokens.
#[derive(Clone, Copy, Debug)]
pub struct Room {
    pub preamble: usize,
    /// With the preamble.
    pub used: usize,
    pub limit: usize,
}

impl Room {
    /// What the preamble leaves for a session.
    pub fn capacity(&self) -> usize {
        self.limit.saturating_sub(self.preamble)
    }
}

/// A model in this process, or behind an endpoint.
pub trait ChatModel: Send + Sync {
    /// The tools are declared after `instructions`, or where those say. `warn` is told of one whose schema is a problem.
    fn open(
        &self,
        sampling: Sampling,
        instructions: &str,
        tools: &[ToolSpec],
        warn: &mut dyn FnMut(String),
    ) -> Result<Box<dyn Conversation>>;

    /// The part of a setting that the model decides.
    fn setting(&self) -> Setting;
}

/// A model as the loop sees it.
pub trait Conversation {
    fn append(&mut self, message: Message) -> Result<()>;

    /// Says that all so far is what every session begins with. What follows is saved for `session`, if one is given.
    fn end_preamble(&mut self, session: Option<&str>) -> Result<()>;

    /// Forgets all after the preamble.
    fn restart(&mut self);

    /// A second conversation that holds only the preamble, whose cache the two share.
    fn fork(&self) -> Box<dyn Conversation>;

    fn room(&self) -> Result<Room>;

    /// Fails if the user's `text` would leave no room for a reply, even with nothing but the preamble before it.
    fn check_room(&self, text: &str) -> Result<()>;

    /// Writes the next reply, passing progress and text to `show`. It joins the conversation only
    /// when it is appended, so dropping it rewinds the step.
    fn reply(&mut self, constraints: &Constraints, show: Show) -> Result<(Reply, Usage)>;

    /// Answers a question in a fresh context that begins with `brief`, and leaves the conversation as it was.
    /// Further samples follow the first answer. One that was interrupted or did not fit is left out.
    fn ask(&mut self, brief: &Brief, question: &Aside, stop: &AtomicBool, show: Show) -> Result<(Vec<String>, Usage)>;
}
