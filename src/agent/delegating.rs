//! Sub-agents. One is the same agent for a while, with a fresh context after the cached preamble, and fewer tools.
//! So it has the same policy, budget, journal and undo record, and can't have more.

use super::kit::{LOAD_TOOLS, names};
use super::remembering::REMEMBER;
use super::run::Run;
use super::{Agent, Opened, Task};
use crate::config::Scaffolding;
use crate::protocol::{Event, Outcome, ToolSpec};
use crate::tools::{Guide, spec_of};
use anyhow::{Context, Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;
use std::mem::{replace, take};

pub const DELEGATE: &str = "delegate";
const REPORT_BYTES: usize = 2000;

/// Opens a conversation with the model that a role names.
pub type OpenModel = Box<dyn Fn(&str) -> Result<(Opened, Scaffolding)>>;

/// Hand a task to a helper who sees nothing of this conversation, and get a short report.
#[derive(Deserialize, JsonSchema)]
pub struct Delegate {
    role: String,
    #[schemars(length(min = 1))]
    task: String,
}

pub fn spec(roles: &[Guide]) -> ToolSpec {
    let mut spec = spec_of::<Delegate>(DELEGATE);
    spec.parameters["properties"]["role"]["enum"] = names(roles).into();
    spec.description.extend(roles.iter().map(|role| format!(" {}: {}", role.name, role.description)));
    spec
}

pub struct Delegation {
    /// The call that started it.
    parent: String,
    pub role: Guide,
}

impl Agent {
    pub(super) fn may_use(&self, tool: &str) -> bool {
        let is_listed = |role: &Guide| {
            role.tools.as_ref().is_none_or(|tools| {
                tools.iter().any(|name| name == tool || tool == LOAD_TOOLS && self.kit.external(name).is_some())
            })
        };
        self.delegation
            .as_ref()
            .is_none_or(|delegation| ![DELEGATE, REMEMBER].contains(&tool) && is_listed(&delegation.role))
    }

    /// The event as the journal and the user get it, if it is a sub-agent's.
    pub(super) fn nested(&self, event: &Event) -> Option<Event> {
        self.delegation.as_ref().map(|Delegation { parent, role }| Event::Nested {
            parent: parent.clone(),
            role: role.name.clone(),
            event: event.clone().into(),
        })
    }
}

impl Run<'_> {
    pub fn delegate(&mut self, Delegate { role, task }: Delegate) -> Result<String> {
        let agent = &mut *self.agent;
        let role =
            agent.kit.guides.roles.iter().find(|known| known.name == role).context("there is no such role")?.clone();
        let opened = role.model.as_deref().zip(agent.open_model.as_ref()).map(|(name, open)| open(name)).transpose()?;
        let (settings, focus) = (agent.settings.clone(), agent.toolbox.environment.focus.clone());
        let conversation = opened.map(|((conversation, setting), scaffolding)| {
            (agent.setting, agent.settings.scaffolding) = (Some(setting), scaffolding);
            replace(&mut agent.conversation, conversation)
        });
        (agent.settings.check, agent.settings.verify) = (None, false);
        let (history, memory) = (
            take(&mut agent.history),
            (take(&mut agent.state), take(&mut agent.loaded), agent.offered.clone(), agent.final_model.take()),
        );
        agent.delegation = Some(Delegation { parent: format!("c{}", agent.calls), role });
        agent.conversation.restart();

        let (mut tracker, workspace) = (take(&mut self.tracker), self.environment().workspace.clone());
        let (report, _) = tracker.watch(&workspace, &[], || self.run_helper(&task));
        self.tracker = tracker;

        let agent = &mut *self.agent;
        (agent.state, agent.loaded, agent.offered, agent.final_model) = memory;
        (agent.settings, agent.toolbox.environment.focus, agent.delegation, agent.setting) =
            (settings, focus, None, None);
        conversation.into_iter().for_each(|conversation| agent.conversation = conversation);
        agent.replace_history(history)?;
        report
    }

    fn run_helper(&mut self, task: &str) -> Result<String> {
        let mut helper = Run::new(self.agent, task, self.stop, self.meter.clone(), self.observer);
        helper.undo = self.undo.take();
        let ending = helper.carry_out(&Task { input: self.input.clone(), ..Task::from(task) });
        self.undo = helper.undo.take();
        self.meter.go_on_from(&helper.meter);
        let (outcome, report) = ending?;
        let report = &report[..report.floor_char_boundary(REPORT_BYTES)];
        ensure!(outcome == Outcome::Answered, "{}", report.split("\nNext: ").next().unwrap_or_default());
        Ok(report.into())
    }
}
