//! The one path of every call: validate, ask the policy, run, journal.
//! Whatever goes wrong on it becomes a result that the model can read.

use super::{Agent, Observer};
use crate::chat::Conversation;
use crate::config::Allow;
use crate::policy::Verdict;
use crate::protocol::{Call, Event, Status, ToolResult};
use crate::tools::Work;
use anyhow::Result;
use std::sync::atomic::{AtomicBool, Ordering};

/// A call's id, and its work or the reason why it has none.
type Cleared = (String, Result<Work, ToolResult>);

fn failure(error: anyhow::Error) -> ToolResult {
    ToolResult::new(Status::Error, format!("{error:#}").trim_end())
}

impl<C: Conversation> Agent<C> {
    /// Runs a step's calls. Reads that follow one another run at the same time; anything else runs
    /// alone, after all before it and before all after it.
    pub(super) fn call_all(
        &mut self,
        calls: &[Call],
        stop: &AtomicBool,
        observer: Observer,
    ) -> Result<Vec<ToolResult>> {
        let (mut results, mut together) = (Vec::new(), Vec::new());
        for call in calls {
            let action = self.toolbox.prepare(call);
            let alone = action.as_ref().is_ok_and(|action| action.needs > Allow::Read);
            if alone {
                results.extend(self.run_together(std::mem::take(&mut together), stop, observer)?);
            }
            self.calls += 1;
            let id = format!("c{}", self.calls);
            self.emit(Event::ToolCall { id: id.clone(), call: call.clone() }, observer)?;
            let work = match action {
                _ if stop.load(Ordering::Relaxed) => {
                    Err(ToolResult::new(Status::Denied, "the user stopped the run before this call"))
                }
                Err(error) => Err(failure(error)),
                Ok(action) => match self.permit(&id, action.needs, action.preview, observer)? {
                    Some(refusal) => Err(ToolResult::new(Status::Denied, refusal)),
                    None => Ok(action.run),
                },
            };
            together.push((id, work));
            if alone {
                results.extend(self.run_together(std::mem::take(&mut together), stop, observer)?);
            }
        }
        results.extend(self.run_together(together, stop, observer)?);
        Ok(results)
    }

    /// Results are reported in the order of the calls.
    fn run_together(&mut self, calls: Vec<Cleared>, stop: &AtomicBool, observer: Observer) -> Result<Vec<ToolResult>> {
        std::thread::scope(|scope| {
            let running: Vec<_> =
                calls.into_iter().map(|(id, work)| (id, work.map(|work| scope.spawn(move || work(stop))))).collect();
            let mut results = Vec::new();
            for (id, thread) in running {
                let result = match thread.map(|thread| thread.join()) {
                    Err(refusal) => refusal,
                    Ok(Ok(outcome)) => outcome.map_or_else(failure, |content| ToolResult::new(Status::Ok, content)),
                    Ok(Err(_panic)) => ToolResult::new(Status::Error, "the tool crashed"),
                };
                results.push(result.clone());
                self.emit(Event::ToolResult { id, result }, observer)?;
            }
            Ok(results)
        })
    }

    /// Shows what a call would do, and gives the reason if it may not.
    fn permit(
        &mut self,
        id: &str,
        needs: Allow,
        preview: Option<String>,
        observer: Observer,
    ) -> Result<Option<String>> {
        if let Some(text) = preview {
            self.emit(Event::Preview { id: id.into(), text }, observer)?;
        }
        let verdict = self.policy.judge(needs);
        if matches!(verdict, Verdict::Approved | Verdict::Refused) {
            self.emit(Event::Approval { id: id.into(), approved: verdict == Verdict::Approved }, observer)?;
        }
        let level = if needs == Allow::All { "all" } else { "edit" };
        Ok(match verdict {
            Verdict::Allowed | Verdict::Approved => None,
            Verdict::Refused => Some("the user said no, so this was not done".into()),
            Verdict::Unattended => {
                Some(format!("this was not done, because it needs the user's approval or --allow {level}"))
            }
        })
    }
}
