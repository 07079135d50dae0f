//! What a guard sees, and what it can say.

use crate::agent::goal::{Doubt, Goal, Next};
use crate::agent::ledger::Entry;
use crate::agent::run::Run;

pub struct View<'a, 'r> {
    pub run: &'a Run<'r>,
    pub goal: &'a Goal,
    /// Whether the model, asked aside, takes the reply for the report of a change that no call made.
    pub reports_unmade_change: bool,
}

impl View<'_, '_> {
    pub fn entries(&self) -> &[Entry] {
        self.goal.entries(self.run)
    }

    pub fn has_raised(&self, doubt: Doubt) -> bool {
        self.goal.doubts.contains(&doubt)
    }
}

pub enum Verdict {
    Accept,
    /// The reply stands, and the user is told this beside it.
    Remark(String),
    Retry(Objection),
}

pub struct Objection {
    pub doubt: Doubt,
    pub reason: String,
    /// What the next reply has to be. Later ones are free again.
    pub next: Next,
}

impl Objection {
    pub fn new(doubt: Doubt, reason: impl Into<String>, next: Next) -> Self {
        Self { doubt, reason: reason.into(), next }
    }
}
