//! Makes the first calls for the model: it reads what the goal names, or else searches for what it is about.

use super::action::Action;
use super::goal::Goal;
use super::run::Run;
use crate::config::{Aid, Ruling};
use crate::protocol::{Call, Event, Reply};
use crate::tools::NO_MATCH;
use anyhow::Result;
use serde_json::json;
use std::collections::BTreeSet;

const ATTACHED_FILES: usize = 16;
const ATTACHED_TOGETHER: usize = 3;
/// A longer file that names others, or one that names more, is not just a pointer to them.
const POINTER_BYTES: usize = 500;
const POINTED_FILES: usize = 2;

impl Run<'_> {
    pub fn attach(&mut self, goal: &mut Goal) -> Result<()> {
        if goal.tool.is_some() {
            return Ok(());
        }
        let recall = if self.agent.has(Aid::Attach) { self.recall_for(goal) } else { None };
        self.attach_files(goal)?;
        recall.map_or(Ok(()), |call| self.step_for(goal, vec![call]))
    }

    fn attach_files(&mut self, goal: &Goal) -> Result<()> {
        let (action, named) = (goal.kind.action(), &goal.named);
        if !self.agent.has(Aid::Attach) || goal.kind.is_command() || action.is_some_and(Action::arranges) {
            return self.call_for(goal, "read_file", &named.attached);
        }
        self.call_for(goal, "read_file", &named.files[..named.files.len().min(ATTACHED_FILES)])?;
        match self.entries(goal) {
            [pointer] if !goal.kind.is_change() && pointer.result.content.len() <= POINTER_BYTES => {
                let mut further = self.mentions(&pointer.result.content).files;
                // A file must not be able to make us ask for a secret.
                further.retain(|path| !named.files.contains(path) && !self.environment().guards("read_file", path));
                self.call_for(goal, "read_file", if further.len() <= POINTED_FILES { &further } else { &[] })
            }
            [] if named.is_empty() && self.input.is_none() => match action {
                Some(Action::Find | Action::Explain | Action::List) if !named.folders.is_empty() => {
                    self.call_for(goal, "list_dir", &named.folders)
                }
                Some(Action::Find | Action::Explain | Action::Recall | Action::Edit) => self.search_for(goal),
                _ => Ok(()),
            },
            _ => Ok(()),
        }
    }

    /// A search that finds nothing is left out, since a small model would take that for the answer.
    fn search_for(&mut self, goal: &Goal) -> Result<()> {
        let Some(word) = self.keyword(&goal.text)? else { return Ok(()) };
        let call = Call { name: "grep".into(), arguments: json!({"pattern": word}) };
        let rules = &self.environment().sandbox.rules.given;
        if !self.agent.may_use(&call.name)
            || rules.iter().any(|rule| {
                rule.action != Ruling::Allow && rule.is_for(&call.name) && rule.path.is_none() && rule.command.is_none()
            })
        {
            return Ok(());
        }
        let found = self.agent.toolbox.prepare(&call).and_then(|action| (action.run)(self.stop));
        let Some(found) = found.ok().filter(|found| !found.starts_with(NO_MATCH)) else { return Ok(()) };
        self.step_for(goal, vec![call])?;
        // An edit needs its file read, and the model would rather search again.
        let holders: BTreeSet<_> = found.lines().filter_map(|line| Some(line.split_once(':')?.0.to_owned())).collect();
        self.call_for(
            goal,
            "read_file",
            &Vec::from_iter(holders.iter().filter(|_| goal.kind.is_change() && holders.len() == 1).cloned()),
        )
    }

    fn call_for(&mut self, goal: &Goal, tool: &str, paths: &[String]) -> Result<()> {
        let call = |path: &String| Call { name: tool.into(), arguments: json!({"path": path}) };
        paths.chunks(ATTACHED_TOGETHER).try_for_each(|paths| self.step_for(goal, paths.iter().map(call).collect()))
    }

    pub fn step_for(&mut self, goal: &Goal, calls: Vec<Call>) -> Result<()> {
        self.make_room()?;
        self.emit(Event::Reply(Reply { calls: calls.clone(), ..Reply::default() }))?;
        self.act(goal, &calls)
    }
}
