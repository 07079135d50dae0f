//! Text to tokens and back, from a GGUF file's metadata alone.

mod markup;
pub(crate) mod splitting;
mod utf8;

pub use markup::Markup;
pub use utf8::Utf8Stream;

use crate::gguf::Gguf;
use crate::{Error, Result};
use markup::ESCAPE;
use std::collections::HashMap;
use tokenizers::models::bpe::{BPE, Vocab};

/// Token types, as `tokenizer.ggml.token_type` numbers them.
pub(crate) mod token_type {
    pub const NORMAL: u32 = 1;
    pub const CONTROL: u32 = 3;
    pub const USER_DEFINED: u32 = 4;
    pub const UNUSED: u32 = 5;
}

/// Control tokens that end a reply even where the metadata names another.
const END_MARKERS: [&str; 4] = ["<|im_end|>", "<|eot_id|>", "<|end|>", "<|endoftext|>"];

pub struct Tokenizer {
    /// Knows no control tokens, so plain text can never become one.
    plain: tokenizers::Tokenizer,
    pieces: Vec<Vec<u8>>,
    types: Vec<u32>,
    /// Control tokens by their first character, longest first.
    controls: HashMap<char, Vec<u32>>,
    bos: Option<u32>,
    adds_bos: bool,
    ends: Vec<u32>,
    family: String,
    chat_template: Option<String>,
}

impl Tokenizer {
    pub fn from_gguf(file: &Gguf) -> Result<Self> {
        let kind: &str = file.required("tokenizer.ggml.model")?;
        if kind != "gpt2" {
            return Err(file.unsupported(format!("the vocabulary type `{kind}`"), "gpt2 (byte-level BPE)"));
        }
        let family = file.optional("tokenizer.ggml.pre")?.unwrap_or("default");
        let splitter = splitting::by_name(family)
            .ok_or_else(|| file.unsupported(format!("the pre-tokenizer `{family}`"), splitting::NAMES.join(", ")))?;
        let tokens: Vec<&str> = file.required("tokenizer.ggml.tokens")?;
        let types =
            file.optional("tokenizer.ggml.token_type")?.unwrap_or_else(|| vec![token_type::NORMAL; tokens.len()]);
        if types.len() != tokens.len() {
            return Err(file.damaged("its tokens and token types differ in number"));
        }
        let mut plain = tokenizers::Tokenizer::new(merge_model(file, &tokens, &types)?);
        plain.with_pre_tokenizer(Some(splitter));

        let mut controls: HashMap<char, Vec<u32>> = HashMap::new();
        let mut pieces = Vec::with_capacity(tokens.len());
        for (id, (token, kind)) in (0..).zip(tokens.iter().zip(&types)) {
            pieces.push(if *kind == token_type::NORMAL { printable_to_bytes(token) } else { token.as_bytes().into() });
            if let Some(first) =
                token.chars().next().filter(|_| ![token_type::NORMAL, token_type::UNUSED].contains(kind))
            {
                controls.entry(first).or_default().push(id);
            }
        }
        controls.values_mut().for_each(|ids| ids.sort_by_key(|id| std::cmp::Reverse(pieces[*id as usize].len())));

        let named = |role: &str| match file.optional::<u32>(&format!("tokenizer.ggml.{role}_token_id"))? {
            Some(id) if id as usize >= tokens.len() => {
                Err(file.damaged(format!("its {role} token is not in its vocabulary")))
            }
            id => Ok(id),
        };
        let mut tokenizer = Self {
            plain,
            pieces,
            types,
            controls,
            bos: named("bos")?,
            adds_bos: file.optional("tokenizer.ggml.add_bos_token")?.unwrap_or(false),
            ends: [named("eos")?, named("eot")?, named("eom")?].into_iter().flatten().collect(),
            family: family.into(),
            chat_template: file.optional::<&str>("tokenizer.chat_template")?.map(Into::into),
        };
        for marker in END_MARKERS {
            tokenizer.ends.extend(tokenizer.control(marker).filter(|id| !tokenizer.ends.contains(id)));
        }
        if tokenizer.ends.is_empty() {
            return Err(file.damaged("it names no token that ends a reply"));
        }
        Ok(tokenizer)
    }

    pub fn vocab_size(&self) -> usize {
        self.pieces.len()
    }

    /// The pre-tokenizer's name, which tells the model's family.
    pub fn family(&self) -> &str {
        &self.family
    }

    pub fn chat_template(&self) -> Option<&str> {
        self.chat_template.as_deref()
    }

    pub fn bos(&self) -> Option<u32> {
        self.bos
    }

    /// The tokens that end a reply, the usual one first.
    pub fn ends(&self) -> &[u32] {
        &self.ends
    }

    pub fn piece(&self, id: u32) -> &[u8] {
        self.pieces.get(id as usize).map_or(&[], Vec::as_slice)
    }

    /// Whether plain text can be encoded as this token.
    pub fn is_text(&self, id: u32) -> bool {
        self.types.get(id as usize) == Some(&token_type::NORMAL)
    }

    /// The control token spelled `text`.
    pub fn control(&self, text: &str) -> Option<u32> {
        self.control_at(text).filter(|id| self.piece(*id).len() == text.len())
    }

    fn control_at(&self, text: &str) -> Option<u32> {
        let candidates = self.controls.get(&text.chars().next()?)?;
        candidates.iter().copied().find(|id| text.as_bytes().starts_with(self.piece(*id)))
    }

    /// Makes `text` plain wherever it ends up, even beside text that would complete a control token.
    pub fn escape(&self, text: &str) -> Markup {
        let mut escaped = String::with_capacity(text.len());
        for character in text.chars() {
            if character == ESCAPE || self.controls.contains_key(&character) {
                escaped.push(ESCAPE);
            }
            escaped.push(character);
        }
        Markup::trusted(escaped)
    }

    pub fn encode_text(&self, text: &str) -> Result<Vec<u32>> {
        let encoding = self.plain.encode_fast(text, false).map_err(|error| Error::Tokenize(error.to_string()))?;
        Ok(encoding.get_ids().to_vec())
    }

    pub fn encode(&self, markup: &Markup) -> Result<Vec<u32>> {
        let (mut ids, mut plain, mut rest) = (Vec::new(), String::new(), markup.as_str());
        while !rest.is_empty() {
            if let Some(id) = self.control_at(rest) {
                ids.extend(self.encode_text(&std::mem::take(&mut plain))?);
                ids.push(id);
                rest = &rest[self.piece(id).len()..];
            } else {
                let mut characters = rest.strip_prefix(ESCAPE).unwrap_or(rest).chars();
                plain.extend(characters.next());
                rest = characters.as_str();
            }
        }
        ids.extend(self.encode_text(&plain)?);
        Ok(ids)
    }

    /// Encodes the start of a context, with one opening token if the model expects it.
    pub fn encode_start(&self, markup: &Markup) -> Result<Vec<u32>> {
        let mut ids = self.encode(markup)?;
        if let Some(bos) = self.bos.filter(|bos| self.adds_bos && ids.first() != Some(bos)) {
            ids.insert(0, bos);
        }
        Ok(ids)
    }

    pub fn decode(&self, ids: &[u32]) -> String {
        String::from_utf8_lossy(&ids.iter().flat_map(|id| self.piece(*id)).copied().collect::<Vec<_>>()).into_owned()
    }
}

fn merge_model(file: &Gguf, tokens: &[&str], types: &[u32]) -> Result<BPE> {
    let is_text = |id: u32| types[id as usize] == token_type::NORMAL;
    let vocabulary: Vocab =
        (0..).zip(tokens).filter(|(id, _)| is_text(*id)).map(|(id, token)| ((*token).into(), id)).collect();
    let mut merges = Vec::new();
    let mut joined = String::new();
    for merge in file.required::<Vec<&str>>("tokenizer.ggml.merges")? {
        let (left, right) =
            merge.split_once(' ').ok_or_else(|| file.damaged(format!("the merge {merge:?} is not a pair")))?;
        joined.clear();
        joined.extend([left, right]);
        // A merge that yields a control token would let plain text spell one.
        if [left, right, &joined].iter().all(|token| vocabulary.contains_key(*token)) {
            merges.push((left.to_owned(), right.to_owned()));
        }
    }
    BPE::builder().vocab_and_merges(vocabulary, merges).build().map_err(|error| file.damaged(error.to_string()))
}

/// Undoes byte-level BPE's spelling, which gives the 68 unprintable bytes the characters from U+0100.
fn printable_to_bytes(token: &str) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(token.len());
    for character in token.chars() {
        match u32::from(character) {
            code @ 0..0x100 => bytes.push(code as u8),
            code @ 0x100..=0x120 => bytes.push((code - 0x100) as u8),
            code @ 0x121..=0x142 => bytes.push((code - 0x121 + 0x7f) as u8),
            0x143 => bytes.push(0xad),
            _ => bytes.extend(character.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
    bytes
}
