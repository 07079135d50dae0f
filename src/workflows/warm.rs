//! Has the model read, ahead of any task, what tasks would otherwise have to wait for.

use crate::agent::briefs;
use crate::chat::{Brief, Constraints, Conversation, Show};
use crate::config::{Aid, MemoryMode, Scaffolding};
use crate::protocol::{Aside, Form, Message};
use anyhow::Result;
use std::sync::atomic::{AtomicBool, Ordering};

/// The brief that every task of the workflows needs.
const FOR_EVERY_TASK: &str = "task";
/// The others that are in everyday use.
const FOR_USUAL_TASKS: [&str; 12] = [
    "command",
    "details",
    "chat",
    "keywords",
    "table_query",
    "log_query",
    "results",
    "explain",
    "write",
    "script",
    "split",
    "follow_up",
];
/// The same two kinds for memory, which asks its questions of any model.
const FOR_EVERY_MESSAGE: &str = "purpose";
const FOR_USUAL_MESSAGES: [&str; 2] = ["lasting", "voice"];
/// Those of them that are read together with the user's standing instructions.
const INSTRUCTED: [&str; 4] = ["task", "chat", "results", "write"];
/// What a template adds around one example.
const TURN_TOKENS: usize = 14;

#[derive(Clone, Copy, PartialEq)]
pub enum Horizon {
    /// Only what the next task is sure to need, so that the cache takes no more memory than it would anyway.
    NextTask,
    UsualTasks,
}

pub struct WarmUp {
    briefs: Vec<&'static str>,
    has_preamble: bool,
    standing_instructions: String,
}

impl WarmUp {
    pub fn new(horizon: Horizon, scaffolding: &Scaffolding, memory: MemoryMode, standing_instructions: String) -> Self {
        let (has_workflows, is_usual) = (scaffolding.has(Aid::Triage), horizon == Horizon::UsualTasks);
        let mut briefs = Vec::new();
        if has_workflows {
            briefs.push(FOR_EVERY_TASK);
            if is_usual {
                briefs.extend(FOR_USUAL_TASKS);
            }
        }
        if memory == MemoryMode::On {
            briefs.push(FOR_EVERY_MESSAGE);
            if is_usual {
                briefs.extend(FOR_USUAL_MESSAGES);
            }
        }
        Self { briefs, has_preamble: is_usual || !has_workflows, standing_instructions }
    }

    /// About how many tokens it reads besides the preamble.
    pub fn brief_tokens(&self) -> usize {
        let tokens = |brief: &Brief| {
            let examples =
                brief.examples.iter().map(|(question, answer)| (question.len() + answer.len()) / 4 + TURN_TOKENS);
            brief.instructions.len() / 4 + examples.sum::<usize>()
        };
        self.briefs.iter().copied().flat_map(briefs::named).map(tokens).sum()
    }

    /// `conversation` holds the loop's preamble, and is of no use afterwards.
    pub fn run(&self, conversation: &mut dyn Conversation, stop: &AtomicBool, show: Show) -> Result<()> {
        if self.has_preamble {
            conversation.append(Message::User(".".into()))?;
            conversation.reply(&Constraints::free(&[], 1, stop), show)?;
        }
        for name in self.briefs.iter().take_while(|_| !stop.load(Ordering::Relaxed)) {
            let mut question = Aside::new(name, ".", Form::Text, 1);
            if INSTRUCTED.contains(name) {
                question.instructions.clone_from(&self.standing_instructions);
            }
            conversation.ask(briefs::named(name)?, &question, stop, show)?;
        }
        Ok(())
    }
}
