//! The prefix cache: every state that this process has computed, under a memory budget.
//!
//! It is a tree kept as its branches. Branches with a common prefix share its pages, so the pages
//! are the tree's nodes, and evicting a branch frees only what no other branch needs.

mod disk;
mod store;
#[cfg(test)]
mod tests;

pub use store::StateStore;

use anyhow::Result;
use disk::Disk;
use sconce_models::{Model, PAGE_TOKENS, State};
use std::sync::{Arc, Weak};

/// Every prompt is compared with each, and a server would otherwise fill the budget with short ones that never recur.
const MOST_BRANCHES: usize = 64;

/// A line of prompts, each extending the last. While it lives, its latest state is evicted last.
pub struct Transcript {
    /// The session with which its saved state is removed. Without one, only the preamble is saved.
    pub session: Option<String>,
    /// The tokens that all sessions begin with.
    pub preamble: Vec<u32>,
}

struct Branch {
    state: State,
    tip_of: Weak<Transcript>,
}

pub struct PrefixCache {
    /// Least recently used first.
    branches: Vec<Branch>,
    /// `None` switches the cache off.
    budget_bytes: Option<usize>,
    disk: Option<Disk>,
}

impl PrefixCache {
    pub fn new(model: &Model, budget_bytes: Option<usize>, store: Option<StateStore>) -> Self {
        Self {
            branches: Vec::new(),
            budget_bytes,
            disk: budget_bytes.and(store).and_then(|store| Disk::new(store, model.fingerprint())),
        }
    }

    pub fn is_on(&self) -> bool {
        self.budget_bytes.is_some()
    }

    /// A state for the longest known prefix of `prompt`, short of its last token, whose logits are needed.
    pub fn check_out(
        &mut self,
        model: &mut Model,
        prompt: &[u32],
        transcript: Option<&Arc<Transcript>>,
    ) -> Result<State> {
        let wanted = &prompt[..prompt.len() - 1];
        let shared = |(index, branch): (usize, &Branch)| (branch.state.resumable(wanted), index);
        let mut state = match self.branches.iter().enumerate().map(shared).max().filter(|(len, _)| *len > 0) {
            None => model.new_state(),
            Some((len, index)) => {
                let branch = self.branches.remove(index);
                let is_free = branch
                    .tip_of
                    .upgrade()
                    .is_none_or(|owner| transcript.is_some_and(|ours| Arc::ptr_eq(ours, &owner)));
                let mut state = branch.state.clone();
                // A branch that is simply continued is given up, so that its last page need not be copied.
                if !is_free || len + 1 < state.tokens().len() {
                    self.branches.push(branch);
                }
                state.rewind(len);
                state
            }
        };
        if let Some((disk, transcript)) = self.disk.as_ref().zip(transcript) {
            disk.restore(model, &mut state, prompt, transcript)?;
            state.rewind(wanted.len());
        }
        Ok(state)
    }

    /// Where `prompt` parts from the branch that it follows furthest. Later prompts are likely to part there too.
    pub fn fork_point(&self, prompt: &[u32]) -> usize {
        self.branches.iter().map(|branch| branch.state.shared(prompt)).max().unwrap_or(0)
    }

    /// Saves the pages that `state` has filled since it had `before` tokens. A recurrent state's
    /// would be of no use without a checkpoint, so they wait, unless they would slide out of its window meanwhile.
    pub fn note_progress(&self, state: &State, before: usize, transcript: Option<&Arc<Transcript>>) {
        let full = state.tokens().len() / PAGE_TOKENS * PAGE_TOKENS;
        if let Some((disk, transcript)) =
            self.disk.as_ref().zip(transcript).filter(|_| full > before && (!state.is_recurrent() || state.slides()))
        {
            let mut pages = state.clone();
            if !state.is_recurrent() {
                pages.rewind(full);
            }
            disk.save(pages, transcript);
        }
    }

    pub fn check_in(&mut self, model: &Model, state: State, transcript: Option<&Arc<Transcript>>) {
        let Some(budget) = self.budget_bytes else { return };
        if let Some((disk, transcript)) = self.disk.as_ref().zip(transcript) {
            disk.save(state.clone(), transcript);
        }
        let tip_of = transcript.map_or_else(Weak::new, Arc::downgrade);
        self.branches
            .iter_mut()
            .filter(|branch| branch.tip_of.ptr_eq(&tip_of))
            .for_each(|branch| branch.tip_of = Weak::new());
        self.branches
            .retain(|branch| branch.tip_of.strong_count() > 0 || !state.tokens().starts_with(branch.state.tokens()));
        self.branches.push(Branch { state, tip_of });
        while self.branches.len() > MOST_BRANCHES
            || State::bytes_in_use(model, self.branches.iter().map(|branch| &branch.state)) > budget
        {
            let Some(index) = self.next_to_evict() else { break };
            self.branches.remove(index);
        }
    }

    /// The least recently used branch, and one that no transcript ends in if there is any. Whatever the budget, the latest
    /// stays, and so does the longest transcript's: their next steps would have to compute them again.
    fn next_to_evict(&self) -> Option<usize> {
        let (_, earlier) = self.branches.split_last()?;
        let is_tip = |index: &usize| self.branches[*index].tip_of.strong_count() > 0;
        let longest =
            (0..self.branches.len()).filter(is_tip).max_by_key(|index| self.branches[*index].state.tokens().len());
        (0..earlier.len()).filter(|index| Some(*index) != longest).min_by_key(is_tip)
    }
}
