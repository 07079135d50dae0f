//! What one turn of the loop is for, and what has been objected to so far.

use super::declarations::{DELEGATE, PLAN};
use super::halt::HandBack;
use super::ledger::Entry;
use super::run::Run;
use crate::chat::{Answer, Thought};
use crate::config::{Aid, Allow};
use crate::protocol::tool_names::{SHELL, SHELL_JOB, STAND_INS};
use crate::protocol::{Status, ToolSpec};
use crate::units::brief;
use std::collections::BTreeSet;

/// How far a turn may go.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reach {
    #[default]
    Everything,
    /// No tool that changes files is offered, and commands can't write.
    Reading,
    /// Only looking, until there is a plan.
    Planning,
}

/// How the loop treats the model. The default suits a strong one.
#[derive(Clone, Copy, Debug, Default)]
pub struct Manner {
    /// A reply that is objected to is dropped and sampled again, and no call may be repeated.
    pub rewinds: bool,
    /// The goal is repeated after each step's results.
    pub reminds: bool,
    /// A figure that no result shows is objected to.
    pub doubts_figures: bool,
}

/// What the next reply has to be.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Next {
    #[default]
    Free,
    Answer,
    /// A call of any tool.
    Call,
    /// A call of one of these tools.
    OneOf(&'static [&'static str]),
}

/// The kinds of objection. Most are raised only once in a turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doubt {
    Repeat,
    Claim,
    Plan,
    Figure,
    Operand,
    EmptySearch,
    StrayCall,
}

#[derive(Default)]
pub struct Goal {
    pub text: String,
    /// Its first entry in the ledger.
    pub start: usize,
    pub reach: Reach,
    pub manner: Manner,
    /// What has to happen before there can be an answer.
    pub outstanding: Option<Next>,
    pub next: Next,
    pub doubts: BTreeSet<Doubt>,
    /// After how many steps it is given up, if that is before the task's own limit.
    pub most_steps: Option<usize>,
    /// Replies in a row that were objected to.
    pub objections: usize,
    /// Replies in a row whose call could not be run.
    pub broken_calls: usize,
    /// Steps in a row that brought nothing new.
    pub idle_steps: usize,
}

/// What the model may do next. The grammar enforces it.
pub struct Menu {
    pub tools: Vec<ToolSpec>,
    /// Tools that are not offered, but that are run if a model behind an endpoint knows of them.
    pub unlisted: Vec<String>,
    pub answer: Answer,
    pub thought: Thought,
    pub reasons: bool,
}

impl Goal {
    pub fn new(run: &Run, text: &str, reach: Reach) -> Self {
        let outstanding = (reach == Reach::Planning).then_some(Next::OneOf(&[PLAN]));
        let has = |aid| run.session.has(aid);
        let manner =
            Manner { rewinds: has(Aid::Rewind), reminds: has(Aid::Reminders), doubts_figures: has(Aid::Grounding) };
        Self { text: text.into(), start: run.ledger.entries.len(), reach, manner, outstanding, ..Self::default() }
    }

    pub fn entries<'r>(&self, run: &'r Run) -> &'r [Entry] {
        &run.ledger.entries[self.start..]
    }

    pub fn has_changed(&self, run: &Run) -> bool {
        self.entries(run).iter().any(|entry| !entry.changed.is_empty())
    }

    pub fn menu(&self, run: &Run) -> Menu {
        // A plan is of no use without steps left to carry it out.
        let must_plan =
            self.reach == Reach::Planning && run.meter.steps_left() <= run.session.settings.limits.steps / 2;
        let next = if must_plan { &Next::OneOf(&[PLAN]) } else { &self.next };
        let is_open =
            |ToolSpec { name, .. }: &ToolSpec| self.reaches(run, name) && fits(next, name) && run.may_use(name);
        let mut tools = known_tools(run);
        if self.reach == Reach::Planning && !lacks_shell(run) {
            tools.extend(stand_ins(run));
        }
        tools.retain(is_open);
        let unlisted = stand_ins(run).into_iter().filter(is_open).map(|tool| tool.name).collect();
        // Reasoning takes far longer than the rest of a step, so a guided model keeps it for when something has gone wrong.
        let is_in_doubt = self.objections > 0 || self.entries(run).last().is_some_and(|entry| !entry.is_ok());
        let is_guided = run.session.has(Aid::Triage) && !run.session.has(Aid::Evidence);
        let reasons = is_in_doubt && self.most_steps.is_none() || !is_guided;
        if self.outstanding.is_some() || !matches!(next, Next::Free | Next::Answer) {
            // The model would write the answer that it may not give as its thought.
            return Menu { tools, unlisted, answer: Answer::Never, thought: Thought::Never, reasons };
        }
        Menu { tools, unlisted, answer: Answer::Any, thought: Thought::Optional, reasons }
    }

    fn reaches(&self, run: &Run, tool: &str) -> bool {
        let needs = run.bench.toolbox.needs(tool);
        match self.reach {
            Reach::Everything => true,
            Reach::Reading => needs != Some(Allow::Edit) && run.is_handy(tool),
            Reach::Planning => needs <= Some(Allow::Read) && ![DELEGATE, SHELL_JOB].contains(&tool),
        }
    }

    pub fn stuck(&self, reason: &str) -> HandBack {
        HandBack::stuck(reason, format!("an answer to \"{}\"", brief(&self.text, 120)))
    }
}

/// The tools that the preamble declares, and those that have been loaded since.
pub fn known_tools(run: &Run) -> Vec<ToolSpec> {
    let bench = &run.bench;
    let mut tools = bench.kit.declared(bench.toolbox.specs(), &run.session.settings.scaffolding, bench.memory_mode());
    for tool in &bench.kit.external {
        if run.session.loaded.contains(&tool.spec.name) && !tools.contains(&tool.spec) {
            tools.push(tool.spec.clone());
        }
    }
    if lacks_shell(run) {
        tools.extend(stand_ins(run));
    }
    tools
}

/// The built-in tools that the preamble leaves out because the shell does their work.
pub fn stand_ins(run: &Run) -> Vec<ToolSpec> {
    let mut tools = run.bench.toolbox.specs();
    let are_left_out = run.session.settings.scaffolding.works_in_the_loop();
    tools.retain(|tool| are_left_out && STAND_INS.contains(&tool.name.as_str()) && run.may_use(&tool.name));
    tools
}

/// Whether the model has to do without commands: its role has none, or one has been denied in this task.
pub fn lacks_shell(run: &Run) -> bool {
    let is_denied =
        |entry: &Entry| entry.call.name == SHELL && !entry.is_aside && entry.result.status == Status::Denied;
    !run.may_use(SHELL) || run.ledger.entries.iter().any(is_denied)
}

fn fits(next: &Next, tool: &str) -> bool {
    match next {
        Next::Free | Next::Call => true,
        Next::Answer => false,
        Next::OneOf(names) => names.contains(&tool),
    }
}
