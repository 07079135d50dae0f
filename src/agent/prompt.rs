//! The words in which the harness speaks to the model.
//!
//! A small model follows worked examples far better than rules, so the instructions are short.

use crate::chat::Conversation;
use crate::protocol::{Call, Message, Reply, Status, ToolResult};
use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

pub const INSTRUCTIONS: &str = "You are an agent that works on the user's files. You cannot see inside a file until you \
    read it, so call tools to get the facts and to make changes. When the results are enough, answer briefly.";

pub const CUT_OFF: &str = "Your call was too long and was cut off, so nothing ran. Make a shorter call.";
pub const UNREADABLE: &str = "Your call could not be read, so nothing ran.";
pub const UNKNOWN_RESULT: &str =
    "the run ended before this call's result was recorded, so it may or may not have taken effect";

/// How much of a task is repeated after each step's results.
const RESTATED_CHARACTERS: usize = 400;

/// `files` is given when the model has not seen this listing yet.
pub fn task(text: &str, files: Option<&str>) -> String {
    files.map_or_else(|| format!("Task: {text}"), |files| format!("Files: {files}\nTask: {text}"))
}

/// Follows the results, which would otherwise push the task out of a small model's mind.
pub fn reminder(text: &str) -> String {
    let kept: String = text.chars().take(RESTATED_CHARACTERS).collect();
    task(&if kept.len() < text.len() { kept + "…" } else { kept }, None)
}

/// A task with all that was done about it.
#[derive(Deserialize)]
pub struct WorkedTask {
    pub name: String,
    files: String,
    task: String,
    steps: Vec<WorkedStep>,
    answer: String,
}

#[derive(Deserialize)]
struct WorkedStep {
    call: String,
    arguments: Value,
    result: String,
}

impl WorkedTask {
    /// Reads a TOML list named `task`.
    pub fn parse(text: &'static str) -> Vec<Self> {
        #[derive(Deserialize)]
        struct File {
            task: Vec<WorkedTask>,
        }
        toml::from_str::<File>(text).expect("the built-in tasks are valid").task
    }

    /// As the loop would have put it in the conversation.
    pub fn messages(&self) -> Vec<Message> {
        let mut messages = vec![Message::User(task(&self.task, Some(&self.files)))];
        for step in &self.steps {
            let call = Call { name: step.call.clone(), arguments: step.arguments.clone() };
            messages.push(Message::Assistant(Reply { calls: vec![call], ..Reply::default() }));
            messages.push(Message::Result(ToolResult::new(Status::Ok, &step.result)));
            messages.push(Message::User(reminder(&self.task)));
        }
        messages.push(Message::Assistant(Reply { text: self.answer.clone(), ..Reply::default() }));
        messages
    }
}

/// Gives a new conversation the worked examples, as earlier turns, and then starts `session` in it.
pub fn open(conversation: &mut impl Conversation, session: &str) -> Result<()> {
    let examples = WorkedTask::parse(include_str!("examples.toml"));
    examples.iter().flat_map(WorkedTask::messages).try_for_each(|message| conversation.append(message))?;
    conversation.begin_session(session);
    Ok(())
}
