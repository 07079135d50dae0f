//! Takes up a session from its journal, so that nothing that it did is done twice.

use super::halt::HandBack;
use super::kit::LOAD_TOOLS;
use super::ledger::are_alike;
use super::run::Run;
use super::{Agent, prompt};
use crate::config::Allow;
use crate::policy::Verdict;
use crate::protocol::{Call, Event, Outcome, Status, ToolResult, ToolSpec};
use anyhow::Result;
use std::collections::VecDeque;

/// After one of these succeeds, the model knows the file as it then is.
const SHOWING: [&str; 3] = ["read_file", "write_file", "edit_file"];

/// A call of an unfinished task.
pub struct Earlier {
    id: String,
    call: Call,
    /// Nothing, if it is not known whether it ran.
    result: Option<ToolResult>,
}

impl Agent {
    /// Nothing is run again.
    pub fn restore(&mut self, events: &[Event]) -> Result<()> {
        let (mut unannounced, mut unanswered) = (VecDeque::new(), Vec::new());
        for event in events {
            match event {
                // A sub-agent's calls are not in the conversation, but they count, and may not be made twice either.
                Event::Nested { event, .. } => self.note_call(event),
                Event::Reply(reply) => unannounced = reply.calls.clone().into(),
                Event::ToolCall { id, .. } => {
                    unannounced.pop_front();
                    unanswered.push(id.clone());
                }
                Event::ToolResult { id, .. } => unanswered.retain(|other| other != id),
                Event::Done { outcome: Outcome::Answered, .. } => self.earlier.clear(),
                Event::Done { outcome: Outcome::Escalated, .. } => {
                    self.earlier.retain(|earlier| earlier.result.is_some())
                }
                _ => {}
            }
            self.note_call(event);
            self.apply(event)?;
        }
        for id in unanswered {
            self.record(&Event::ToolResult { id, result: ToolResult::new(Status::Error, prompt::UNKNOWN_RESULT) })?;
        }
        for call in unannounced {
            self.calls += 1;
            let id = format!("c{}", self.calls);
            self.record(&Event::ToolCall { id: id.clone(), call })?;
            self.record(&Event::ToolResult { id, result: ToolResult::new(Status::Denied, prompt::STOPPED) })?;
        }
        Ok(())
    }

    fn note_call(&mut self, event: &Event) {
        match event {
            Event::ToolCall { id, call } => {
                self.calls += 1;
                self.earlier.push(Earlier { id: id.clone(), call: call.clone(), result: None });
            }
            Event::ToolResult { id, result } if result.content != prompt::UNKNOWN_RESULT => {
                let Some(earlier) = self.earlier.iter_mut().rfind(|earlier| earlier.id == *id) else { return };
                earlier.result = Some(result.clone());
                let has_seen = result.status == Status::Ok && SHOWING.contains(&earlier.call.name.as_str());
                if let Some((path, time)) =
                    earlier.call.text("path").zip(self.journal.result_times.get(id)).filter(|_| has_seen)
                {
                    self.toolbox.environment.note_read_before(path, *time);
                }
                let specs = result
                    .content
                    .lines()
                    .filter(|_| earlier.call.name == LOAD_TOOLS)
                    .filter_map(|line| serde_json::from_str::<ToolSpec>(line).ok());
                self.loaded.extend(specs.map(|tool| tool.name));
            }
            _ => {}
        }
    }

    /// A new task may well ask for what has been done once.
    pub(super) fn forget_finished_calls(&mut self) {
        self.earlier.retain(|earlier| earlier.result.is_none());
    }
}

impl Run<'_> {
    /// The result that a call had before the session was taken up, or a hand-back if it may have run and the user doesn't want it again.
    pub fn repeat_of_earlier(&mut self, call: &Call) -> Option<(ToolResult, Option<HandBack>)> {
        let needs = self.agent.toolbox.needs(&call.name).filter(|needs| *needs > Allow::Read)?;
        let index = self.agent.earlier.iter().rposition(|earlier| {
            if needs == Allow::Edit && earlier.result.is_some() {
                earlier.call == *call
            } else {
                are_alike(&earlier.call, call)
            }
        })?;
        if let Some(result) = &self.agent.earlier[index].result {
            // After a change, a command may well say something new.
            let holds = result.status == Status::Ok && (needs == Allow::Edit || self.tracker.changes().is_empty());
            return holds.then(|| (result.clone(), None));
        }
        let question = format!("{} may have run before the session broke off. Run it again?", call.describe(200));
        if self.agent.policy.ask(&question) == Verdict::Approved {
            self.agent.earlier.remove(index);
            return None;
        }
        let missing = format!("your word on whether {} took effect", call.describe(80));
        let hand_back = HandBack::new(
            "a call may have run before the session broke off",
            missing,
            "look, and then ask for it again if need be",
        );
        Some((
            ToolResult::new(Status::Denied, "this was not done, because it may have been done already"),
            Some(hand_back),
        ))
    }
}
