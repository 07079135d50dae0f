//! What the model may do next. The grammar enforces it, so here the grammar is policy.

use super::action::Action;
use super::delegating::DELEGATE;
use super::goal::{Goal, Kind};
use super::ledger::Entry;
use super::mentions::Mentions;
use super::recalling::RECALL;
use super::run::Run;
use super::{prompt, steering};
use crate::chat::{Answer, Thought};
use crate::config::{Aid, Allow};
use crate::protocol::ToolSpec;
use crate::tools::excerpt::is_abridged;
use serde_json::{Value, json};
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
    /// What a goal's first reply has to be.
    pub fn opening(&self, goal: &Goal) -> Next {
        let (named, has_looked) = (&goal.named, !self.entries(goal).is_empty());
        let is_all_given = named.files.is_empty() && self.input.as_deref().is_some_and(|input| !is_abridged(input));
        let is_remembered =
            self.entries(goal).iter().any(|entry| entry.call.name == RECALL) || !self.recalled.is_empty();
        let is_ready = match goal.kind.action() {
            Some(Action::Use) => false,
            Some(Action::Find | Action::Explain | Action::Recall | Action::Chat)
                if is_remembered && named.is_empty() =>
            {
                true
            }
            Some(Action::Find | Action::Explain | Action::List) if is_all_given => true,
            Some(Action::Recall | Action::Chat) => !has_looked,
            _ => !named.files.is_empty() && named.absent.is_empty() && self.reading(goal).is_some(),
        };
        if is_ready && self.agent.has(Aid::Narrowing) {
            return Next::Answer;
        }
        let is_plain = self.agent.has(Aid::Narrowing) && self.input.is_none();
        let tools = goal
            .kind
            .action()
            .filter(|action| is_plain && (goal.named.absent.is_empty() || action.arranges()))
            .and_then(|action| action.opening(!goal.named.files.is_empty()));
        let can_call = |tools: &&[&str]| goal.kind.is_command() || self.is_handy(tools[0]);
        tools.filter(can_call).map_or(Next::Free, Next::OneOf)
    }

    fn is_handy(&self, tool: &str) -> bool {
        self.agent.may_use(tool)
            && self.agent.policy.may_allow(tool, self.agent.toolbox.needs(tool), &self.environment().sandbox.rules)
    }

    pub fn menu(&self, goal: &Goal) -> Menu {
        let (agent, entries) = (&self.agent, self.entries(goal));
        let out_of_steps = goal.kind == Kind::Explore && self.meter.steps_left() <= agent.settings.limits.steps / 2;
        let next = if out_of_steps { &Next::Plan } else { &goal.next };
        let is_on_track = agent.has(Aid::Narrowing)
            && goal.withheld.is_empty()
            && entries.iter().all(Entry::is_ok)
            && !goal.doubts.contains("number");
        let is_offered = |tool: &ToolSpec| {
            let (name, needs) = (tool.name.as_str(), agent.toolbox.needs(&tool.name));
            let by_kind = match goal.kind {
                Kind::Unknown => true,
                Kind::Explore => needs <= Some(Allow::Read) && name != DELEGATE,
                Kind::Known(action) if is_on_track => action.tools().contains(&name) || needs.is_none(),
                Kind::Known(action) => action.is_change() || needs != Some(Allow::Edit),
            };
            // A question is not worth asking the user's leave for, and a small model gives up after a denial.
            let is_detour = goal.kind.is_question()
                || agent.has(Aid::Narrowing)
                    && needs == Some(Allow::All)
                    && !goal.kind.is_command()
                    && agent.policy.approver.is_none();
            let is_handy = !is_detour || self.is_handy(name);
            let by_next = match next {
                Next::Free => true,
                Next::Answer => false,
                Next::Plan => name == steering::PLAN,
                Next::Change => needs > Some(Allow::Read) || name == steering::ASK,
                Next::OneOf(names) => names.contains(&name),
            };
            // The harness chooses these for a small model, which would otherwise call them at random.
            let is_its_own =
                !agent.has(Aid::Narrowing) || !(agent.kit.external(name).is_some() || name == RECALL && is_on_track);
            by_kind && is_its_own && is_handy && by_next && !goal.withheld.contains(name)
        };
        let mut tools = agent.kit.declared(agent.toolbox.specs(), &agent.settings.scaffolding, agent.memory_mode());
        let described = agent
            .kit
            .external
            .iter()
            .map(|tool| &tool.spec)
            .filter(|tool| agent.loaded.contains(&tool.name) && !tools.contains(tool));
        tools.extend(described.cloned().collect::<Vec<_>>());
        let is_used = entries.iter().any(|entry| entry.is_ok() && agent.toolbox.needs(&entry.call.name).is_some());
        match &goal.tool {
            Some(chosen) => tools.retain(|tool| {
                tool.name == *chosen && !is_used && *next != Next::Answer && !goal.withheld.contains(chosen)
            }),
            None => tools.retain(|tool| is_offered(tool) && agent.may_use(&tool.name)),
        }
        if agent.has(Aid::Narrowing) {
            self.narrow_paths(goal, &mut tools);
        }

        let has_evidence = self.input.is_some() || agent.calls > 0 || !self.recalled.is_empty();
        let answer = match goal.kind {
            Kind::Known(Action::Use) if entries.is_empty() && goal.doubts.contains("fit") => {
                Answer::only(prompt::NO_TOOL)
            }
            Kind::Known(Action::Use) if entries.is_empty() => Answer::Never,
            _ if !matches!(next, Next::Free | Next::Answer) => Answer::Never,
            kind if kind.is_change() && self.has_changed(goal) => Answer::only(prompt::DONE),
            kind if kind.is_change() || kind == Kind::Explore => Answer::Never,
            kind if kind.is_command() && entries.iter().all(|entry| entry.needs < Allow::All) => Answer::Never,
            Kind::Known(action) if action.needs_evidence() && !has_evidence => Answer::Never,
            _ if self.reading(goal).is_some() => Answer::only(prompt::READY),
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
        let is_first = self.entries(goal).is_empty();
        for tool in tools {
            let choices: Vec<_> = match tool.name.as_str() {
                "read_file" if is_first && !goal.named.is_empty() => goal.named.all().collect(),
                // Left to itself, a small model searches the first file and concludes that there is nothing.
                "grep" if is_first && goal.named.files.is_empty() && self.input.is_none() => {
                    tool.parameters["properties"].as_object_mut().map(|properties| properties.shift_remove("path"));
                    continue;
                }
                "read_file" | "edit_file" => paths.iter().collect(),
                "list_dir" => folders.iter().collect(),
                "move_file" | "copy_file" if goal.kind.action().is_some_and(Action::arranges) => {
                    if let Some(schema) = destination(goal).filter(|_| self.entries(goal).iter().all(Entry::is_ok)) {
                        tool.parameters["properties"]["to"] = schema;
                    }
                    paths.union(&folders).collect()
                }
                "grep" | "replace_all" => paths.union(&folders).collect(),
                _ => continue,
            };
            if !choices.is_empty() {
                tool.parameters["properties"]["path"] = json!({"enum": choices});
            }
        }
    }
}

/// The schema of where a file goes: to a new name that the goal gives, or into a folder.
fn destination(goal: &Goal) -> Option<Value> {
    let Mentions { files, folders, absent, .. } = &goal.named;
    // A name in quotes or joined to another script may be longer than the part of it that was recognised.
    let is_whole = |name: &String| goal.text.contains(&format!(" {name}")) && !goal.text.contains(['"', '\'', '“']);
    let is_move = goal.kind.action() == Some(Action::Move);
    if files.is_empty() && !is_move || !absent.iter().all(is_whole) {
        return None;
    }
    let folders = folders.iter().map(|folder| format!("{folder}/"));
    let inside = folders.clone().flat_map(|folder| absent.iter().map(move |name| format!("{folder}{name}")));
    let places: BTreeSet<_> =
        inside.chain(folders.filter(|_| !files.is_empty())).chain(absent.iter().cloned()).collect();
    if places.is_empty() {
        is_move.then(|| json!({"type": "string", "pattern": "^[^\"\n]*/$"}))
    } else {
        Some(json!({"enum": places}))
    }
}
