//! Keeps a small model's changes to the files that its goal is about.

use super::action::Action;
use super::goal::Goal;
use super::run::Run;
use crate::protocol::Call;
use anyhow::Result;
use globset::{GlobBuilder, GlobSet};

/// The files that the model takes a goal to change.
#[derive(Clone)]
pub struct Targets {
    wanted: GlobSet,
    spared: GlobSet,
}

impl Targets {
    /// From names and patterns between commas, where "not" marks an exception.
    pub fn parse(list: &str) -> Self {
        let items = || list.split([',', '，']).map(|item| item.trim().trim_end_matches('.'));
        let set = |items: &mut dyn Iterator<Item = &str>| {
            let glob = |item: &str| GlobBuilder::new(&format!("**/{item}")).case_insensitive(true).build().ok();
            GlobSet::new(items.filter_map(glob)).unwrap_or_default()
        };
        Self { wanted: set(&mut items()), spared: set(&mut items().filter_map(|item| item.strip_prefix("not "))) }
    }

    fn include(&self, name: &str) -> bool {
        self.wanted.is_match(name) && !self.spared.is_match(name)
    }
}

impl Run<'_> {
    /// The calls that do what `call` does within the goal's scope, or why none can.
    pub fn confine(&mut self, goal: &mut Goal, call: &Call) -> Result<Result<Vec<Call>, String>> {
        let refusal = |name: &str| Ok(Err(format!("the task does not ask for that change to {name}")));
        if call.name != "replace_all" {
            let workspace = &self.environment().workspace;
            let name =
                call.text("path").and_then(|path| workspace.resolve(path).ok()).map(|path| workspace.relative(&path));
            return match name {
                Some(name) if !self.may_change(goal, &call.name, &name)? => refusal(&name),
                _ => Ok(Ok(vec![call.clone()])),
            };
        }
        let reached = self.agent.toolbox.prepare(call).map_or_else(|_| Vec::new(), |action| action.changes);
        let mut calls = Vec::new();
        for name in &reached {
            if goal.named.files.contains(name) && reached.len() == 1 || self.targets_of(goal)?.include(name) {
                let mut narrow = call.clone();
                narrow.arguments["path"] = name.as_str().into();
                calls.push(narrow);
            }
        }
        match calls.len() {
            0 if !goal.named.files.is_empty() && !reached.is_empty() => refusal(&reached[0]),
            kept if kept == 0 || kept == reached.len() => Ok(Ok(vec![call.clone()])),
            _ => Ok(Ok(calls)),
        }
    }

    fn may_change(&mut self, goal: &mut Goal, tool: &str, name: &str) -> Result<bool> {
        let (entries, action) = (self.entries(goal), goal.kind.action());
        let is_read = entries
            .iter()
            .any(|entry| entry.is_ok() && entry.call.name == "read_file" && entry.call.text("path") == Some(name));
        let is_ours = entries.iter().any(|entry| entry.changed.iter().any(|changed| changed == name));
        let is_named = goal.named.all().chain(&goal.named.folders).any(|named| named == name);
        let (exists, is_one_of_several) =
            (self.environment().workspace.root().join(name).exists(), goal.named.all().count() > 1);
        Ok(match tool {
            "copy_file" => true,
            _ if goal.rewritten.contains(name) => false,
            "edit_file" | "append_file" if is_ours => true,
            _ if is_ours => false,
            _ if !exists => {
                is_named
                    || goal.named.absent.is_empty() && !self.has_changed(goal)
                    || goal.text.contains(name.rsplit('/').next().unwrap_or(name))
            }
            "delete_file" if action.is_some_and(|action| action != Action::Delete) => false,
            "move_file" if action.is_some_and(|action| !action.arranges()) => false,
            "delete_file" | "move_file" if is_named && (tool == "move_file" || !is_one_of_several) => {
                !self.targets_of(goal)?.spared.is_match(name)
            }
            "delete_file" | "move_file" => self.targets_of(goal)?.include(name),
            _ if action.is_some_and(Action::arranges) => is_named && self.targets_of(goal)?.include(name),
            // Of several named files, some may only be sources.
            _ if is_named => !is_one_of_several || self.targets_of(goal)?.include(name),
            _ => goal.named.is_empty() || is_read && self.absent_among_targets(goal)?.is_none(),
        })
    }

    /// A named file that does not exist, and that the goal is to make.
    pub fn absent_among_targets(&mut self, goal: &mut Goal) -> Result<Option<String>> {
        let Some(name) = goal.named.absent.last().cloned() else { return Ok(None) };
        Ok(self.targets_of(goal)?.include(&name).then_some(name))
    }

    fn targets_of<'g>(&mut self, goal: &'g mut Goal) -> Result<&'g Targets> {
        Ok(match &mut goal.targets {
            Some(targets) => targets,
            unknown => unknown.insert(self.targets(&goal.text)?),
        })
    }

    /// A named file that an edit of several files has not reached.
    pub fn forgotten(&mut self, goal: &mut Goal) -> Result<Option<String>> {
        for name in goal.named.files.clone() {
            if !self.entries(goal).iter().any(|entry| entry.changed.contains(&name))
                && self.targets_of(goal)?.include(&name)
            {
                return Ok(Some(name));
            }
        }
        Ok(None)
    }
}
