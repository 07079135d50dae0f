//! What a model remembers of a sequence.

use crate::backend::Cache;
use crate::{PAGE_TOKENS, Result};
use std::borrow::Cow;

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

    /// The bytes of the page that holds the token before position `end`, with nothing of later tokens.
    pub fn export_page(&self, end: usize) -> Result<Cow<'_, [u8]>> {
        assert!((1..=self.tokens.len()).contains(&end));
        let page = (end - 1) / PAGE_TOKENS;
        match &self.cache {
            Cache::Paged(pages) => Ok(pages.export(page, end - page * PAGE_TOKENS)),
            Cache::Tensors(tensors) => tensors.export(page * PAGE_TOKENS..end).map(Cow::Owned),
        }
    }

    /// The pages that `states` occupy together, counting shared ones once.
    pub fn pages_in_use<'a>(states: impl Iterator<Item = &'a Self>) -> usize {
        let (mut shared, mut own) = (std::collections::HashSet::new(), 0);
        for state in states {
            match &state.cache {
                Cache::Paged(pages) => shared.extend(pages.page_ids()),
                Cache::Tensors(_) => own += state.tokens.len().div_ceil(PAGE_TOKENS),
            }
        }
        shared.len() + own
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
    /// The last so many.
    Tail(usize),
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
