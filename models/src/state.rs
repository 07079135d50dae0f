//! What a model remembers of a sequence.

use crate::backend::Cache;

/// The tokens that a model has processed, with their keys and values.
/// A clone is a fork: it shares the memory of what the two have in common.
#[derive(Clone)]
pub struct State {
    pub(crate) model: u64,
    pub(crate) tokens: Vec<u32>,
    pub(crate) cache: Cache,
}

impl State {
    pub fn tokens(&self) -> &[u32] {
        &self.tokens
    }

    /// Forgets all but the first `len` tokens.
    pub fn rewind(&mut self, len: usize) {
        self.tokens.truncate(len);
        self.cache.truncate(self.tokens.len());
    }

    /// The length of the longest prefix of `tokens` that this state can resume from.
    pub fn resumable(&self, tokens: &[u32]) -> usize {
        self.tokens.iter().zip(tokens).take_while(|(ours, theirs)| ours == theirs).count()
    }
}

/// Which of a sequence's new tokens get a row of logits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Logits {
    None,
    Last,
    All,
}

/// One sequence's part of a forward pass.
pub struct Sequence<'a> {
    pub state: &'a mut State,
    pub tokens: &'a [u32],
    pub logits: Logits,
}

impl Sequence<'_> {
    pub(crate) fn positions(&self) -> std::ops::Range<usize> {
        self.state.tokens.len()..self.state.tokens.len() + self.tokens.len()
    }
}
