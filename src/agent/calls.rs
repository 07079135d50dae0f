//! The one path of every call: validate, ask the policy, run, shape the result, journal.
//! Whatever goes wrong on it becomes a result that the model can read.

use super::kit::{LOAD_TOOLS, USE_SKILL};
use super::ledger::Entry;
use super::prompt;
use super::run::Run;
use crate::config::{Allow, Touch};
use crate::policy::{Decision, Proposal, SHELL};
use crate::protocol::{Call, Event, Status, ToolResult};
use crate::tools::{Action, Work};
use crate::undo::Turn;
use anyhow::Result;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

/// A call that has been announced, with its work, or else the result that it has without any.
struct Cleared {
    id: String,
    entry: Entry,
    changes: Vec<String>,
    work: Option<Work>,
}

pub fn failure(error: anyhow::Error) -> ToolResult {
    ToolResult::new(Status::Error, format!("{error:#}").trim_end())
}

fn denied(reason: String) -> ToolResult {
    ToolResult::new(Status::Denied, format!("this was not done, because {reason}"))
}

pub fn result_of(outcome: Result<String>) -> ToolResult {
    outcome.map_or_else(failure, |content| ToolResult::new(Status::Ok, content))
}

impl Run<'_> {
    /// Runs a step's calls. Reads that follow one another run at the same time; anything else runs
    /// alone, after all before it and before all after it.
    pub fn call_all(&mut self, calls: &[Call]) -> Result<()> {
        let (mut reads, mut open_question) = (Vec::new(), None);
        for call in calls {
            let needs = self.agent.toolbox.needs(&call.name);
            if needs != Some(Allow::Read) {
                self.run_together(std::mem::take(&mut reads))?;
            }
            let mut cleared = self.announce(call)?;
            if open_question.is_some() || self.stop.load(Ordering::Relaxed) {
                cleared.entry.result = ToolResult::new(Status::Denied, prompt::STOPPED);
            } else if !self.agent.may_use(&call.name) {
                cleared.entry.result = ToolResult::new(Status::Denied, "this role does not have that tool");
            } else if needs.is_none()
                && let Some(denial) = self.deny_steering(call)
            {
                cleared.entry.result = denial;
            } else if let Some(steered) = self.steer(call)? {
                (cleared.entry.result, open_question) = steered;
            } else if let Some(repeated) = self.repeat_of_earlier(call) {
                (cleared.entry.result, open_question) = repeated;
                let is_change = cleared.entry.is_ok() && needs == Some(Allow::Edit);
                cleared.entry.changed.extend(is_change.then(|| call.text("path").unwrap_or_default().to_owned()));
            } else {
                match self.agent.toolbox.prepare(call) {
                    Ok(action) => self.clear(&mut cleared, action)?,
                    Err(error) => cleared.entry.result = failure(error),
                }
            }
            if needs == Some(Allow::Read) { reads.push(cleared) } else { self.run_alone(cleared)? }
        }
        self.run_together(reads)?;
        open_question.map_or(Ok(()), |hand_back| Err(hand_back.into()))
    }

    /// Gives each call `reason` as its result, and runs none.
    pub fn refuse_all(&mut self, calls: &[Call], reason: &str) -> Result<()> {
        for call in calls {
            let Cleared { id, .. } = self.announce(call)?;
            self.emit(Event::ToolResult { id, result: ToolResult::new(Status::Error, reason) })?;
        }
        Ok(())
    }

    /// Rules hold for the tools that steer the loop too.
    fn deny_steering(&mut self, call: &Call) -> Option<ToolResult> {
        let (proposal, sandbox) = (
            Proposal { tool: &call.name, needs: Allow::Read, paths: &[], command: None },
            self.environment().sandbox.clone(),
        );
        self.agent.policy.judge(&proposal, &sandbox).denial.map(denied)
    }

    fn announce(&mut self, call: &Call) -> Result<Cleared> {
        self.agent.calls += 1;
        let (id, needs) = (format!("c{}", self.agent.calls), self.agent.toolbox.needs(&call.name).unwrap_or_default());
        self.emit(Event::ToolCall { id: id.clone(), call: call.clone() })?;
        let result = ToolResult::new(Status::Error, "the tool crashed");
        let entry = Entry { call: call.clone(), needs, stamp: None, preview: None, result, changed: Vec::new() };
        Ok(Cleared { id, entry, changes: Vec::new(), work: None })
    }

    /// Shows what a call would do, and gives it its work if it may run and has to.
    fn clear(&mut self, cleared: &mut Cleared, action: Action) -> Result<()> {
        let (id, entry) = (&cleared.id, &mut cleared.entry);
        (entry.stamp, entry.preview, cleared.changes) = (action.stamp, action.preview, action.changes);
        let (sandbox, command) =
            (self.environment().sandbox.clone(), entry.call.text("command").filter(|_| entry.call.name == SHELL));
        let proposal = Proposal { tool: &entry.call.name, needs: action.needs, paths: &action.touches, command };
        // A diff would copy a secret into the journal.
        let shows_secret = |(path, _): &(PathBuf, Touch)| sandbox.rules.guards(&entry.call.name, path, Touch::Read);
        if action.needs == Allow::Edit
            && action.touches.iter().any(shows_secret)
            && self.agent.policy.refuses(&proposal, &sandbox)
        {
            entry.preview = None;
        }
        if let Some(text) = entry.preview.clone() {
            self.emit(Event::Preview { id: id.clone(), text })?;
        }
        let Decision { approved, denial } = self.agent.policy.judge(&proposal, &sandbox);
        if let Some(approved) = approved {
            self.emit(Event::Approval { id: id.clone(), approved })?;
        }
        match (denial, self.ledger.cached(&entry.call, entry.stamp)) {
            (Some(reason), _) => entry.result = denied(reason),
            (_, Some(cached)) => entry.result = cached.clone(),
            (_, None) => cleared.work = Some(action.run),
        }
        Ok(())
    }

    fn run_alone(&mut self, mut cleared: Cleared) -> Result<()> {
        if cleared.work.is_some() {
            let (workspace, paths) = (&self.agent.toolbox.environment.workspace, cleared.changes.clone());
            let log =
                self.undo.get_or_insert_with(|| Turn::new(self.agent.journal.undo_folder(), workspace, self.task));
            if let Err(error) = log.prepare(&paths, cleared.entry.call.name == "move_file") {
                cleared.entry.result =
                    failure(error.context("nothing was changed, because it could not have been undone"));
                return self.report(cleared);
            }
            let ((), changed) =
                self.tracker.watch(workspace, &paths, || run(std::slice::from_mut(&mut cleared), self.stop));
            // Ignored files, and all outside the workspace, are not watched.
            let unseen = [format!("whatever {} did", cleared.entry.call.describe(80))];
            let uncovered = if changed.is_empty() { &unseen[..] } else { &changed };
            // The change is made, and an unconfirmed step is merely one that undo refuses.
            let _ = log.confirm(if paths.is_empty() { uncovered } else { &[] });
            cleared.entry.changed = changed;
        }
        self.report(cleared)
    }

    /// Results are reported in the order of the calls.
    fn run_together(&mut self, mut calls: Vec<Cleared>) -> Result<()> {
        run(&mut calls, self.stop);
        calls.into_iter().try_for_each(|cleared| self.report(cleared))
    }

    fn report(&mut self, Cleared { id, mut entry, .. }: Cleared) -> Result<()> {
        // Instructions and schemas are of no use in part.
        if ![USE_SKILL, LOAD_TOOLS].contains(&entry.call.name.as_str()) {
            entry.result.content = self.environment().shape(entry.result.content)?;
        }
        let result = entry.result.clone();
        self.ledger.entries.push(entry);
        self.emit(Event::ToolResult { id, result })
    }
}

fn run(calls: &mut [Cleared], stop: &AtomicBool) {
    std::thread::scope(|scope| {
        let running: Vec<_> =
            calls.iter_mut().map(|call| call.work.take().map(|work| scope.spawn(move || work(stop)))).collect();
        for (call, thread) in calls.iter_mut().zip(running) {
            if let Some(Ok(outcome)) = thread.map(|thread| thread.join()) {
                call.entry.result = result_of(outcome);
            }
        }
    });
}
