//! A checkpoint's tokenizer files as GGUF metadata.

use super::config::Config;
use super::read_json;
use crate::gguf::{Metadata, Value};
use crate::tokenizer::{spelled_byte, splitting::Splitter, token_type};
use crate::{Error, Family, Result};
use serde::Deserialize;
use serde_json::Value as Json;
use std::collections::HashMap;
use std::path::Path;

#[derive(Deserialize)]
struct TokenizerFile {
    #[serde(default)]
    added_tokens: Vec<AddedToken>,
    #[serde(default)]
    normalizer: Json,
    #[serde(default)]
    pre_tokenizer: Json,
    #[serde(default)]
    post_processor: Json,
    model: Json,
}

#[derive(Deserialize)]
struct AddedToken {
    id: usize,
    content: String,
    special: bool,
}

#[derive(Deserialize)]
struct Bpe {
    vocab: HashMap<String, usize>,
    merges: Vec<Merge>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Merge {
    Joined(String),
    Pair([String; 2]),
}

pub(super) fn describe(folder: &Path, config: &Config) -> Result<Metadata> {
    let path = folder.join("tokenizer.json");
    let (file, size): (TokenizerFile, _) = (read_json(&path)?, config.shape.vocab_size);
    let unknown = || Error::unsupported(&path, "an unknown kind of tokenizer", Splitter::names() + ", SentencePiece");
    let mut entries =
        identify(&file, config.shape.family).filter(|_| file.model["type"] == "BPE").ok_or_else(unknown)?;
    let (spells_bytes, opens) = (file.model["byte_fallback"] == true, opens_with_token(&file.post_processor));
    let bpe: Bpe = serde_json::from_value(file.model).map_err(|error| Error::damaged(&path, error.to_string()))?;

    let mut tokens: Vec<_> = (0..size).map(|id| (format!("[PAD{id}]"), token_type::UNUSED)).collect();
    let added = file.added_tokens.into_iter().map(|token| {
        (token.id, token.content, if token.special { token_type::CONTROL } else { token_type::USER_DEFINED })
    });
    let kind_of =
        |text: &str| if spells_bytes && spelled_byte(text).is_some() { token_type::BYTE } else { token_type::NORMAL };
    for (id, text, kind) in bpe.vocab.iter().map(|(text, id)| (*id, text.clone(), kind_of(text))).chain(added) {
        *tokens
            .get_mut(id)
            .ok_or_else(|| Error::damaged(&path, format!("the model has no embedding for token {id}")))? = (text, kind);
    }
    let merges = bpe.merges.into_iter().map(|merge| match merge {
        Merge::Joined(text) => text,
        Merge::Pair(pair) => pair.join(" "),
    });
    entries.push(if entries[0].1 == "llama".into() {
        // A token scores by how early it is first merged, which orders the merges as they are listed.
        let mut scores = vec![Value::Float(0.0); size];
        for (rank, merge) in merges.enumerate().rev() {
            bpe.vocab
                .get(&merge.replacen(' ', "", 1))
                .into_iter()
                .for_each(|id| scores[*id] = Value::Float(-1.0 - rank as f64));
        }
        ("ggml.scores", Value::Array(scores))
    } else {
        ("ggml.merges", Value::Array(merges.map(Value::String).collect()))
    });

    let settings_path = folder.join("tokenizer_config.json");
    let settings: Json = if settings_path.exists() { read_json(&settings_path)? } else { Json::Null };
    entries.extend([
        ("ggml.tokens", Value::Array(tokens.iter().map(|(text, _)| text.as_str().into()).collect())),
        ("ggml.token_type", Value::Array(tokens.iter().map(|(_, kind)| Value::Signed((*kind).into())).collect())),
        ("ggml.add_bos_token", Value::Bool(settings["add_bos_token"].as_bool().unwrap_or(opens))),
    ]);
    for (key, role) in [("ggml.bos_token_id", "bos_token"), ("ggml.eos_token_id", "eos_token")] {
        let spelling = settings[role].as_str().or(settings[role]["content"].as_str());
        let spelled = tokens.iter().position(|(text, _)| Some(text.as_str()) == spelling).map(|id| id as u64);
        let configured = &config.raw[format!("{role}_id")];
        entries.extend(spelled.or(configured.as_u64()).or(configured[0].as_u64()).map(|id| (key, Value::Unsigned(id))));
    }
    entries.extend(chat_template(folder, &settings)?.map(|template| ("chat_template", Value::String(template))));
    Ok(entries.into_iter().map(|(key, value)| (format!("tokenizer.{key}"), value)).collect())
}

/// The entries that name the kind of vocabulary, the first of them `ggml.model`.
fn identify(file: &TokenizerFile, family: Family) -> Option<Vec<(&'static str, Value)>> {
    if file.model["byte_fallback"] == true {
        let prepends = file.normalizer["normalizers"][0]["type"] == "Prepend"
            || file.pre_tokenizer["type"] == "Metaspace" && file.pre_tokenizer["prepend_scheme"] != "never";
        let kind = if family == Family::Gemma4 { "gemma4" } else { "llama" };
        return Some(vec![("ggml.model", kind.into()), ("ggml.add_space_prefix", Value::Bool(prepends))]);
    }
    // Like llama.cpp we skip NFC, so that a file's bytes reach the model and come back unchanged.
    let is_plain = file.normalizer.is_null() || file.normalizer["type"] == "NFC";
    let splitter = Splitter::identify(&file.pre_tokenizer, file.model["ignore_merges"] == true).filter(|_| is_plain)?;
    Some(vec![("ggml.model", "gpt2".into()), ("ggml.pre", splitter.name.into())])
}

fn opens_with_token(processor: &Json) -> bool {
    processor["single"][0]["SpecialToken"].is_object()
        || processor["processors"].as_array().is_some_and(|all| all.iter().any(opens_with_token))
}

fn chat_template(folder: &Path, settings: &Json) -> Result<Option<String>> {
    let path = folder.join("chat_template.jinja");
    if path.exists() {
        return std::fs::read_to_string(&path).map(Some).map_err(Error::io("read", &path));
    }
    let template = &settings["chat_template"];
    let named = template.as_array().and_then(|all| all.iter().find(|entry| entry["name"] == "default"));
    Ok(named.map_or(template, |entry| &entry["template"]).as_str().map(Into::into))
}
