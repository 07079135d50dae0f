//! A second reading of English texts. A larger model of one language knows more of what a paraphrase implies.

use super::encoder::{Encoder, Family};
use super::{load_tokenizer, tokenize, with_share};
use crate::Result;
use std::path::Path;
use tokenizers::Tokenizer;

pub struct EnglishEmbedder {
    tokenizer: Tokenizer,
    encoder: Encoder,
}

impl EnglishEmbedder {
    pub fn load(folder: &Path) -> Result<Self> {
        Ok(Self { tokenizer: load_tokenizer(folder)?, encoder: Encoder::load(folder, Family::Mpnet)? })
    }

    /// A vector of unit length for each English text, and an empty one for any other.
    pub fn embed(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>> {
        let is_english = |index: &usize| whichlang::detect_language(texts[*index]) == whichlang::Lang::Eng;
        let english: Vec<usize> = (0..texts.len()).filter(is_english).collect();
        let ids = english.iter().map(|index| tokenize(&self.tokenizer, "", texts[*index]));
        let mut vectors = vec![Vec::new(); texts.len()];
        for (index, sum) in english.iter().zip(self.encoder.sums(&ids.collect::<Result<Vec<_>>>()?)?) {
            vectors[*index] = with_share(sum, 1.0).collect();
        }
        Ok(vectors)
    }
}
