//! The state of one task while it is worked on.

use super::budget::Meter;
use super::declarations::{DELEGATE, LOAD_TOOLS, REMEMBER};
use super::ledger::Ledger;
use super::mentions::Mentions;
use super::session::Session;
use super::workbench::Workbench;
use crate::protocol::tool_names::{GREP, READ_FILE, READERS, SHELL, SHELL_JOB};
use crate::protocol::{Event, FileChange, Plan};
use crate::tools::Environment;
use crate::undo::Turn;
use anyhow::Result;
use std::sync::atomic::AtomicBool;

/// Shows events to the user.
pub type Observer<'a> = &'a mut dyn FnMut(&Event) -> Result<()>;

/// Does the work of a task, and gives its answer.
pub type Solver = fn(&mut Run, Assignment) -> Result<String>;

/// How a task stands to the session before it.
pub struct Assignment {
    /// Whether a plan must be approved before anything changes.
    pub plan_first: bool,
    /// Whether this is the unfinished task again, of which a part may be done.
    pub is_resumed: bool,
    /// The plan that the unfinished task had.
    pub unfinished_plan: Option<Plan>,
    /// Whether the words answer a question that the model put to the user.
    pub is_answer: bool,
}

/// What was piped in.
pub struct Input {
    pub whole: String,
    /// As the conversation holds it.
    pub shown: String,
    /// What tools call it, if it was too long to show whole.
    pub handle: Option<String>,
}

pub struct Run<'a> {
    pub bench: &'a mut Workbench,
    pub session: &'a mut Session,
    /// As the user wrote it.
    pub task: &'a str,
    /// The task as the model got it.
    pub prompt: String,
    pub input: Option<Input>,
    /// What memory holds on the task, as the model got it.
    pub recalled: String,
    /// What the harness adds below the answer: sources, queries and doubts.
    pub footnotes: Vec<String>,
    /// The task's sentences that were stored as memories. Nothing, until they have been looked for.
    pub kept: Option<Vec<String>>,
    pub stop: &'a AtomicBool,
    pub observer: Observer<'a>,
    pub meter: Meter<'a>,
    pub ledger: Ledger,
    /// A sub-agent has its parent's, in which its own changes begin at `first_change`.
    pub undo: Turn,
    pub first_change: usize,
    pub solve: Solver,
}

impl<'a> Run<'a> {
    pub fn new(
        bench: &'a mut Workbench,
        session: &'a mut Session,
        task: &'a str,
        meter: Meter<'a>,
        observer: Observer<'a>,
        solve: Solver,
    ) -> Self {
        bench.toolbox.environment.focus = task.into();
        Self {
            undo: Turn::new(bench.journal.undo_folder(), &bench.toolbox.environment.workspace, task),
            first_change: 0,
            bench,
            session,
            task,
            prompt: String::new(),
            input: None,
            recalled: String::new(),
            footnotes: Vec::new(),
            kept: None,
            stop: meter.stop,
            observer,
            meter,
            ledger: Ledger::default(),
            solve,
        }
    }

    pub fn environment(&self) -> &Environment {
        &self.bench.toolbox.environment
    }

    /// What the task has changed so far.
    pub fn changes(&self) -> Vec<FileChange> {
        self.undo.changes_since(self.first_change)
    }

    /// Journals an event, and adds what it says to the conversation.
    pub fn record(&mut self, event: &Event) -> Result<()> {
        self.session.record(&mut self.bench.journal, event)
    }

    /// Records an event, and shows it.
    pub fn emit(&mut self, event: Event) -> Result<()> {
        self.record(&event)?;
        (self.observer)(&self.session.label(event))
    }

    pub fn note(&mut self, text: impl Into<String>) -> Result<()> {
        self.emit(Event::Note { text: text.into() })
    }

    pub fn mentions(&self, text: &str) -> Mentions {
        let workspace = &self.environment().workspace;
        Mentions::find(text, workspace.root(), &workspace.files())
    }

    /// Only a sub-agent lacks any tool.
    pub fn may_use(&self, tool: &str) -> bool {
        let Some(delegation) = &self.session.delegation else { return true };
        if [DELEGATE, REMEMBER].contains(&tool) {
            return false;
        }
        let Some(listed) = &delegation.role.tools else { return true };
        listed.iter().any(|name| {
            name == tool
                || tool == LOAD_TOOLS && self.bench.kit.external(name).is_some()
                || tool == SHELL_JOB && name == SHELL
                || READERS.contains(&tool) && [READ_FILE, GREP].contains(&name.as_str())
        })
    }

    /// Whether a call of `tool` could run without anyone being asked.
    pub fn is_handy(&self, tool: &str) -> bool {
        let rules = &self.environment().sandbox.rules;
        self.may_use(tool) && self.bench.policy.may_allow(tool, self.bench.toolbox.needs(tool), rules)
    }
}
