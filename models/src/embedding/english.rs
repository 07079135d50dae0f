//! A second reading of English texts. A larger model of one language knows more of what a paraphrase implies.

use super::mpnet::Mpnet;
use super::{load_tokenizer, tokenize, with_share};
use crate::Result;
use std::path::Path;
use tokenizers::Tokenizer;

/// Texts whose states stay in the processor's cache together.
const BATCH: usize = 16;

pub struct EnglishEmbedder {
    tokenizer: Tokenizer,
    encoder: Mpnet,
}

impl EnglishEmbedder {
    pub fn load(folder: &Path) -> Result<Self> {
        Ok(Self { tokenizer: load_tokenizer(folder)?, encoder: Mpnet::load(folder)? })
    }

    /// A vector of unit length for each English text, and an empty one for any other.
    pub fn embed(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>> {
        let is_english = |index: &usize| whichlang::detect_language(texts[*index]) == whichlang::Lang::Eng;
        let mut vectors = vec![Vec::new(); texts.len()];
        for batch in (0..texts.len()).filter(is_english).collect::<Vec<_>>().chunks(BATCH) {
            let ids = batch.iter().map(|index| tokenize(&self.tokenizer, "", texts[*index]));
            for (index, sum) in batch.iter().zip(self.encoder.sums(&ids.collect::<Result<Vec<_>>>()?)?) {
                vectors[*index] = with_share(sum, 1.0).collect();
            }
        }
        Ok(vectors)
    }
}
