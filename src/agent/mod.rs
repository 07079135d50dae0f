//! A session, the path of a tool call, and the plain loop. `docs/agent.md` describes what they do, and
//! `docs/architecture.md` how the files depend on each other.

pub mod aside;
pub mod briefs;
mod budget;
pub mod calls;
pub mod citation;
pub mod declarations;
mod earlier;
mod effects;
pub mod goal;
pub mod guards;
pub mod halt;
pub mod kit;
pub mod ledger;
mod long_term;
pub mod mentions;
pub mod preamble;
pub mod prompt;
pub mod replay;
mod resuming;
pub mod run;
pub mod session;
pub mod steering;
pub mod step;
mod task;
pub mod turn;
mod window;
mod workbench;

pub use budget::Limits;
pub use kit::Kit;
pub use long_term::LongTerm;
pub use session::{Opened, Session, Settings};
pub use task::Task;
pub use workbench::Workbench;

use crate::config::{Aid, Scaffolding};
use crate::protocol::{Aside, Event, Outcome, UserCommand};
use anyhow::Result;
use budget::Meter;
use run::{Input, Observer, Run, Solver};
use std::sync::atomic::AtomicBool;

/// A session with all that it works with.
pub struct Agent {
    pub bench: Workbench,
    pub session: Session,
    pub solve: Solver,
}

impl Agent {
    /// `solve` does the work of each task.
    pub fn new(mut bench: Workbench, session: Session, solve: Solver) -> Self {
        session.address(&mut bench.toolbox.environment, session.has(Aid::Triage));
        Self { bench, session, solve }
    }

    pub fn id(&self) -> &str {
        &self.bench.journal.header.id
    }

    /// Takes up the session that `events` record. Nothing is run again.
    pub fn restore(&mut self, events: &[Event]) -> Result<()> {
        resuming::restore(&mut self.bench, &mut self.session, events)
    }

    /// Goes on with another model.
    pub fn switch(&mut self, opened: Opened, scaffolding: Scaffolding) -> Result<()> {
        self.session.settings.scaffolding = scaffolding;
        self.session.switch(opened)
    }

    /// Works on one task. It always gets to `Done`, which also reports a failure. Only what is remembered follows that.
    /// `stop` interrupts it, and is also set for as long as its time is up.
    pub fn run(&mut self, task: &Task, stop: &AtomicBool, observer: Observer) -> Result<Outcome> {
        let limits = self.session.settings.limits;
        if !task.is_resumed {
            // A new task may well ask for what has been done once.
            self.bench.earlier.retain(|earlier| earlier.result.is_none());
        }
        budget::with_alarm(limits.time, stop, |expired| {
            let meter = Meter::new(limits, stop, expired);
            let mut run = Run::new(&mut self.bench, &mut self.session, &task.text, meter, observer, self.solve);
            run.bench.policy.allows_trials = false;
            let outcome = task::run(&mut run, task)?.outcome;
            run.environment().end_trials();
            run.bench.earlier.clear();
            if matches!(outcome, Outcome::Answered | Outcome::Escalated) && !task.is_resumed {
                steering::keep_what_lasts(&mut run);
            }
            Ok(outcome)
        })
    }

    /// Summarises all but the latest steps. Says whether that made the context any smaller.
    pub fn compact(&mut self, stop: &AtomicBool, observer: Observer) -> Result<bool> {
        self.between_tasks(stop, observer, |run| window::compact(run, true))
    }

    /// Asks a side question between two tasks.
    pub fn ask(&mut self, question: Aside, stop: &AtomicBool, observer: Observer) -> Result<Option<String>> {
        self.between_tasks(stop, observer, |run| aside::ask(run, question))
    }

    /// Does `work` in a run that has no task and no time limit.
    fn between_tasks<T>(&mut self, stop: &AtomicBool, observer: Observer, work: impl FnOnce(&mut Run) -> T) -> T {
        let expired = AtomicBool::new(false);
        let meter = Meter::new(self.session.settings.limits, stop, &expired);
        work(&mut Run::new(&mut self.bench, &mut self.session, "", meter, observer, self.solve))
    }

    /// Keeps a command that the user ran, with its output, as context for the next tasks.
    pub fn note_command(&mut self, transcript: &str) -> Result<()> {
        let command = transcript.lines().next().unwrap_or_default();
        let transcript = self.bench.toolbox.environment.masks.mask(transcript, command);
        let Input { shown: text, handle, .. } = task::take_input(&self.bench.toolbox.environment, &transcript)?;
        self.session.record(&mut self.bench.journal, &Event::UserCommand(UserCommand { text, handle }))
    }

    /// Tells the model what has happened outside the conversation.
    pub fn inform(&mut self, text: String) -> Result<()> {
        self.session.record(&mut self.bench.journal, &Event::Note { text })
    }
}
