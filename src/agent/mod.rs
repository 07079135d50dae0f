//! The loop: think, call, observe, until there is an answer.

mod calls;
pub mod prompt;
#[cfg(test)]
mod tests;

use crate::chat::{Constraints, Conversation};

use crate::journal::Journal;
use crate::policy::Policy;
use crate::protocol::{Call, Event, Finish, Outcome, Reply, Status, ToolResult};
use crate::tools::{self, Toolbox};
use crate::units;
use anyhow::Result;
use std::sync::atomic::{AtomicBool, Ordering};

/// Shows events to the user.
pub type Observer<'a> = &'a mut dyn FnMut(&Event) -> Result<()>;

#[derive(Clone, Copy)]
pub struct Limits {
    /// For one task.
    pub steps: usize,
    /// For one reply.
    pub tokens: usize,
}

pub struct Agent<C> {
    conversation: C,
    toolbox: Toolbox,
    policy: Policy,
    limits: Limits,
    journal: Journal,
    /// Calls so far in this session, which numbers them.
    calls: usize,
    /// The listing of files that the model saw last.
    overview: Option<String>,
}

impl<C: Conversation> Agent<C> {
    pub fn new(
        mut conversation: C,
        toolbox: Toolbox,
        policy: Policy,
        limits: Limits,
        journal: Journal,
    ) -> Result<Self> {
        prompt::open(&mut conversation, &journal.header.id)?;
        Ok(Self { conversation, toolbox, policy, limits, journal, calls: 0, overview: None })
    }

    pub fn session(&self) -> &str {
        &self.journal.header.id
    }

    /// Takes up a session from its journal. Nothing is run again.
    pub fn restore(&mut self, events: &[Event]) -> Result<()> {
        let mut unanswered = Vec::new();
        for event in events {
            match event {
                Event::ToolCall { id, .. } => {
                    self.calls += 1;
                    unanswered.push(id.clone());
                }
                Event::ToolResult { id, .. } => unanswered.retain(|other| other != id),
                _ => {}
            }
            event.message().map_or(Ok(()), |message| self.conversation.append(message))?;
        }
        for id in unanswered {
            let result = ToolResult::new(Status::Error, prompt::UNKNOWN_RESULT);
            self.emit(Event::ToolResult { id, result }, &mut |_| Ok(()))?;
        }
        Ok(())
    }

    /// Works on one task. Its last event is always `Done`, which also reports a failure.
    pub fn run(&mut self, task: &str, stop: &AtomicBool, observer: Observer) -> Result<Outcome> {
        let (outcome, answer) =
            self.work(task, stop, observer).unwrap_or_else(|error| (Outcome::Failed, format!("{error:#}")));
        self.emit(Event::Done { session: self.session().into(), outcome, answer }, observer)?;
        Ok(outcome)
    }

    fn work(&mut self, task: &str, stop: &AtomicBool, observer: Observer) -> Result<(Outcome, String)> {
        let overview = tools::overview(&self.toolbox.environment.workspace);
        let prompt = prompt::task(task, Some(overview.as_str()).filter(|new| self.overview.as_deref() != Some(new)));
        // A task that can't fit must not enter the session, which could then never go on.
        self.conversation.check_room(&prompt)?;
        self.overview = Some(overview);
        self.emit(Event::Task { text: task.into(), prompt }, observer)?;

        let (mut history, mut last_calls) = (Vec::new(), Vec::new());
        for n in 1..=self.limits.steps {
            let reply = self.step(n, &last_calls, stop, observer)?;
            last_calls.clone_from(&reply.calls);
            let note = match reply.finish {
                Finish::Interrupted => return Ok((Outcome::Interrupted, reply.text)),
                Finish::Length if reply.broken_call => prompt::CUT_OFF.into(),
                Finish::Length => return Ok((Outcome::Escalated, self.cut_short(&reply.text))),
                Finish::Stop if reply.broken_call => prompt::UNREADABLE.into(),
                Finish::Stop if reply.calls.is_empty() => return Ok((Outcome::Answered, reply.text)),
                Finish::Stop => {
                    let results = self.call_all(&reply.calls, stop, observer)?;
                    history.extend(reply.calls.into_iter().zip(results));
                    prompt::reminder(task)
                }
            };
            if stop.load(Ordering::Relaxed) {
                return Ok((Outcome::Interrupted, String::new()));
            }
            self.emit(Event::Note { text: note }, observer)?;
        }
        Ok((Outcome::Escalated, self.out_of_steps(&history)))
    }

    fn step(&mut self, n: usize, last_calls: &[Call], stop: &AtomicBool, observer: Observer) -> Result<Reply> {
        let tools: Vec<&str> = self.toolbox.specs().iter().map(|spec| spec.name.as_str()).collect();
        let constraints = Constraints { tools: &tools, may_answer: true, max_tokens: self.limits.tokens, stop };
        let (mut reply, mut usage) = self.conversation.reply(&constraints, &mut |event| observer(&event))?;
        // Doing again what was just done leads nowhere, so that reply is dropped for an answer.
        if !reply.calls.is_empty() && reply.calls == last_calls {
            if !reply.text.is_empty() {
                observer(&Event::Text { text: "\n".into() })?;
            }
            let first = usage;
            (reply, usage) =
                self.conversation.reply(&Constraints { tools: &[], ..constraints }, &mut |event| observer(&event))?;
            usage.add_attempt(first);
        }
        self.emit(Event::Reply(reply.clone()), observer)?;
        self.emit(Event::Step { n, usage }, observer)?;
        Ok(reply)
    }

    /// Journals an event, adds what it says to the conversation, and shows it.
    fn emit(&mut self, event: Event, observer: Observer) -> Result<()> {
        self.journal.record(&event)?;
        event.message().map_or(Ok(()), |message| self.conversation.append(message))?;
        observer(&event)
    }

    fn cut_short(&self, text: &str) -> String {
        format!(
            "{text}\n\nThis answer is unfinished: it reached the limit of {} tokens (--max-tokens) or the end of the context.",
            self.limits.tokens
        )
    }

    fn out_of_steps(&self, history: &[(Call, ToolResult)]) -> String {
        let mut text = format!("I stopped after {} without finishing.\n", units::count(self.limits.steps, "step"));
        for (call, result) in history {
            let (arguments, result) =
                (units::brief(&call.arguments.to_string(), 80), units::brief(&result.content, 80));
            text += &format!("- {} {arguments}: {result}\n", call.name);
        }
        text + &format!("To go on, run `sconce run --resume {}`, or raise --max-steps.", self.session())
    }
}
