//! A text's meaning as a vector, from a small BERT model.

mod encoder;
mod english;

pub use english::EnglishEmbedder;

use crate::catalog::EmbedderEntry;
use crate::{Error, Result};
use encoder::{Encoder, Family};
use std::path::Path;
use tokenizers::{Tokenizer, TruncationParams};

/// What a model's folder holds. The weights are last, so that their presence says that it is whole.
pub const FILES: [&str; 3] = ["config.json", "tokenizer.json", "model.safetensors"];
/// The models were trained on no more.
const MOST_TOKENS: usize = 128;
const MOST_BYTES: usize = 16 * MOST_TOKENS;
/// A sentence's vector blurs its rare words, so their own vectors get this share of a similarity.
const WORDS_SHARE: f32 = 0.3;
/// Rows from which the average word is estimated.
const SAMPLED_WORDS: usize = 500;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Query,
    Stored,
}

pub struct Embedder {
    pub entry: &'static EmbedderEntry,
    /// What compares memories too, where both they and the query are English.
    pub english: Option<EnglishEmbedder>,
    tokenizer: Tokenizer,
    average_word: Vec<f32>,
    encoder: Encoder,
}

impl Embedder {
    pub fn load(folder: &Path, entry: &'static EmbedderEntry) -> Result<Self> {
        let encoder = Encoder::load(folder, Family::Bert)?;
        let (vocabulary, width) = (encoder.words.shape[0], encoder.words.columns());
        let (mut average_word, mut row) = (vec![0.0; width], vec![0.0; width]);
        for index in 0..SAMPLED_WORDS {
            encoder.words.read_row(index * vocabulary / SAMPLED_WORDS, &mut row)?;
            average_word.iter_mut().zip(&row).for_each(|(sum, value)| *sum += value / SAMPLED_WORDS as f32);
        }
        Ok(Self { entry, english: None, tokenizer: load_tokenizer(folder)?, average_word, encoder })
    }

    /// The values in a vector.
    pub fn width(&self) -> usize {
        2 * self.average_word.len()
    }

    /// As many as the model reads.
    pub fn tokens(&self, text: &str, role: Role) -> Result<Vec<u32>> {
        let prefix = if role == Role::Query { &self.entry.query_prefix } else { &self.entry.stored_prefix };
        tokenize(&self.tokenizer, prefix, text)
    }

    /// Vectors of unit length, whose dot product is the similarity of their texts.
    pub fn embed(&self, texts: &[&str], role: Role) -> Result<Vec<Vec<f32>>> {
        let ids = texts.iter().map(|text| self.tokens(text, role)).collect::<Result<Vec<_>>>()?;
        self.embed_tokens(&ids)
    }

    /// The same for texts of any length, with the number of their tokens. A long one gets the weighted mean of its parts.
    pub fn embed_whole(&self, texts: &[&str], role: Role) -> Result<(Vec<Vec<f32>>, usize)> {
        let (mut parts, mut owners) = (Vec::new(), Vec::new());
        for (index, text) in texts.iter().enumerate() {
            self.split(text, role, &mut parts)?;
            owners.resize(parts.len(), index);
        }
        let mut sums = vec![vec![0.0; self.width()]; texts.len()];
        for ((vector, part), owner) in self.embed_tokens(&parts)?.iter().zip(&parts).zip(owners) {
            sums[owner].iter_mut().zip(vector).for_each(|(sum, value)| *sum += value * part.len() as f32);
        }
        let vectors = sums.into_iter().map(|sum| with_share(sum, 1.0).collect()).collect();
        Ok((vectors, parts.iter().map(Vec::len).sum()))
    }

    /// Halves `text` until the model reads each part whole, and adds the parts' tokens to `parts`.
    fn split(&self, text: &str, role: Role, parts: &mut Vec<Vec<u32>>) -> Result<()> {
        let ids = self.tokens(text, role)?;
        let middle = text.floor_char_boundary(text.len() / 2);
        if ids.len() < MOST_TOKENS && text.len() <= MOST_BYTES || middle == 0 {
            parts.push(ids);
            return Ok(());
        }
        let space = text[..middle].rfind(' ').filter(|space| *space > middle / 2);
        let (first, second) = text.split_at(space.unwrap_or(middle));
        self.split(first, role, parts)?;
        self.split(second, role, parts)
    }

    fn embed_tokens(&self, ids: &[Vec<u32>]) -> Result<Vec<Vec<f32>>> {
        let mut vectors = Vec::new();
        for (ids, sentence) in ids.iter().zip(self.encoder.sums(ids)?) {
            let words = with_share(self.sum_of_words(ids)?, WORDS_SHARE);
            vectors.push(with_share(sentence, 1.0 - WORDS_SHARE).chain(words).collect());
        }
        Ok(vectors)
    }

    /// How the words' own vectors differ from the average one, without the tokens that open and close the text.
    fn sum_of_words(&self, ids: &[u32]) -> Result<Vec<f32>> {
        let (mut sums, mut row) = (vec![0.0; self.average_word.len()], vec![0.0; self.average_word.len()]);
        for id in ids.iter().take(ids.len().saturating_sub(1)).skip(1) {
            self.encoder.words.read_row(*id as usize, &mut row)?;
            // Vocabularies list their tokens by frequency, so this weighs a token by how rare it is.
            let rarity = ((*id as f32).ln() - 2.4).max(0.0);
            let centred = row.iter().zip(&self.average_word).map(|(value, average)| value - average);
            sums.iter_mut().zip(centred).for_each(|(sum, value)| *sum += rarity * value);
        }
        Ok(sums)
    }
}

fn load_tokenizer(folder: &Path) -> Result<Tokenizer> {
    let damaged = |error: tokenizers::Error| Error::damaged(&folder.join(FILES[1]), error.to_string());
    let mut tokenizer = Tokenizer::from_file(folder.join(FILES[1])).map_err(damaged)?;
    let truncation = TruncationParams { max_length: MOST_TOKENS, ..Default::default() };
    tokenizer.with_padding(None).with_truncation(Some(truncation)).map_err(damaged)?;
    Ok(tokenizer)
}

fn tokenize(tokenizer: &Tokenizer, prefix: &str, text: &str) -> Result<Vec<u32>> {
    let encoding = tokenizer.encode_fast(format!("{prefix}{}", &text[..text.floor_char_boundary(MOST_BYTES)]), true);
    Ok(encoding.map_err(|error| Error::Tokenize(error.to_string()))?.get_ids().to_vec())
}

/// Scales a vector so that its square is `share`.
fn with_share(vector: Vec<f32>, share: f32) -> impl Iterator<Item = f32> {
    let scale = (share / vector.iter().map(|value| value * value).sum::<f32>().max(1e-12)).sqrt();
    vector.into_iter().map(move |value| value * scale)
}
