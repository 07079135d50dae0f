//! Time by operation.

use std::time::{Duration, Instant};

/// Costs nothing until it is started. A GPU runs ahead of the host, so its figures are not reliable.
#[derive(Clone, Debug, Default)]
pub struct Profile {
    last: Option<Instant>,
    totals: Vec<(&'static str, Duration)>,
}

impl Profile {
    /// Starts timing from nothing.
    pub fn start(&mut self) {
        *self = Self { last: Some(Instant::now()), totals: Vec::new() };
    }

    /// Stops timing, and returns each operation's total in the order of first use.
    pub fn stop(&mut self) -> Vec<(&'static str, Duration)> {
        std::mem::take(self).totals
    }

    /// Charges the time since the last call to `operation`.
    pub(crate) fn lap(&mut self, operation: &'static str) {
        let Some(last) = &mut self.last else { return };
        let now = Instant::now();
        let elapsed = now - std::mem::replace(last, now);
        match self.totals.iter_mut().find(|(name, _)| *name == operation) {
            Some((_, total)) => *total += elapsed,
            None => self.totals.push((operation, elapsed)),
        }
    }
}
