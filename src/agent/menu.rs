//! What the model may do next. The grammar enforces it, so here the grammar is policy.

use super::goal::{Goal, Kind};
use super::run::Run;
use super::{declared_tools, prompt, steering};
use crate::chat::{Answer, Thought};
use crate::config::{Aid, Allow};
use crate::protocol::ToolSpec;
use serde_json::json;
use std::collections::BTreeSet;

/// With more files than this, a path is not held to the list of them.
const LISTED_PATHS: usize = 200;

/// What an objection leaves the next reply.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Next {
    #[default]
    Free,
    Answer,
    Plan,
    Change,
    /// A call of one of these tools.
    OneOf(&'static [&'static str]),
}

pub struct Menu {
    pub tools: Vec<ToolSpec>,
    pub answer: Answer,
    pub thought: Thought,
}

impl Run<'_> {
    pub fn menu(&self, goal: &Goal) -> Menu {
        let (agent, entries) = (&self.agent, self.entries(goal));
        let out_of_steps = goal.kind == Kind::Explore && self.meter.steps_left() <= agent.settings.limits.steps / 2;
        let next = if out_of_steps { &Next::Plan } else { &goal.next };
        let is_offered = |tool: &ToolSpec| {
            let (name, needs) = (tool.name.as_str(), agent.toolbox.needs(&tool.name));
            let by_kind = match goal.kind {
                Kind::Unknown | Kind::Change(_) => true,
                Kind::Chat | Kind::Question | Kind::Command => needs != Some(Allow::Edit),
                Kind::Explore => needs <= Some(Allow::Read),
            };
            let by_next = match next {
                Next::Free => true,
                Next::Answer => false,
                Next::Plan => name == steering::PLAN,
                Next::Change => needs > Some(Allow::Read) || name == steering::ASK,
                Next::OneOf(names) => names.contains(&name),
            };
            by_kind && by_next && !goal.withheld.contains(name)
        };
        let mut tools = declared_tools(agent.toolbox.specs(), &agent.settings.scaffolding);
        tools.retain(is_offered);
        if agent.has(Aid::Narrowing) {
            self.narrow_paths(goal, &mut tools);
        }

        let has_evidence = !self.ledger.entries.is_empty() || self.input.is_some() || agent.calls > 0;
        let answer = match goal.kind {
            _ if !matches!(next, Next::Free | Next::Answer) => Answer::Never,
            Kind::Change(_) if self.has_changed(goal) => Answer::Only(prompt::DONE),
            Kind::Change(_) | Kind::Explore => Answer::Never,
            Kind::Command if entries.iter().all(|entry| entry.needs < Allow::All) => Answer::Never,
            Kind::Question if !has_evidence => Answer::Never,
            _ => Answer::Any,
        };
        let thought = match goal.kind {
            _ if agent.has(Aid::Thought) => Thought::Required,
            // It would write the answer that it may not give as its thought.
            _ if answer != Answer::Any => Thought::Never,
            _ => Thought::Optional,
        };
        Menu { tools, answer, thought }
    }

    /// A path that must exist can only be one that does, or one that the goal names.
    fn narrow_paths(&self, goal: &Goal, tools: &mut [ToolSpec]) {
        let environment = self.environment();
        let files = environment.workspace.files();
        if files.len() > LISTED_PATHS {
            return;
        }
        let in_results = self.entries(goal).iter().flat_map(|entry| self.mentions(&entry.result.content).files);
        let mut paths: BTreeSet<String> =
            goal.named.all().cloned().chain(in_results).chain(environment.shelf.handles()).collect();
        let folders = files.iter().flat_map(|path| path.match_indices('/').map(|(end, _)| path[..end].to_owned()));
        let folders: BTreeSet<String> = folders.chain([".".into()]).collect();
        paths.extend(files);
        for tool in tools {
            let choices: Vec<_> = match tool.name.as_str() {
                "read_file" | "edit_file" | "copy_file" => paths.iter().collect(),
                "grep" | "replace_all" => paths.union(&folders).collect(),
                _ => continue,
            };
            if !choices.is_empty() {
                tool.parameters["properties"]["path"] = json!({"enum": choices});
            }
        }
    }
}
