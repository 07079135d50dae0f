//! A checkpoint's tokenizer files as GGUF metadata.

use super::read_json;
use crate::gguf::{Metadata, Value};
use crate::tokenizer::{splitting, token_type};
use crate::{Error, Result};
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

/// `size` is the embedding's row count, and `config` the checkpoint's `config.json`.
pub(super) fn describe(folder: &Path, size: usize, config: &Json) -> Result<Metadata> {
    let path = folder.join("tokenizer.json");
    let file: TokenizerFile = read_json(&path)?;
    let family =
        splitting::identify(&file.pre_tokenizer).filter(|_| file.normalizer.is_null() && file.model["type"] == "BPE");
    let family =
        family.ok_or_else(|| Error::unsupported(&path, "an unknown kind of tokenizer", splitting::NAMES.join(", ")))?;
    let bpe: Bpe = serde_json::from_value(file.model).map_err(|error| Error::damaged(&path, error.to_string()))?;

    let mut tokens: Vec<_> = (0..size).map(|id| (format!("[PAD{id}]"), token_type::UNUSED)).collect();
    let added = file.added_tokens.into_iter().map(|token| {
        (token.id, token.content, if token.special { token_type::CONTROL } else { token_type::USER_DEFINED })
    });
    for (id, text, kind) in bpe.vocab.into_iter().map(|(text, id)| (id, text, token_type::NORMAL)).chain(added) {
        *tokens
            .get_mut(id)
            .ok_or_else(|| Error::damaged(&path, format!("the model has no embedding for token {id}")))? = (text, kind);
    }
    let merges = bpe.merges.into_iter().map(|merge| match merge {
        Merge::Joined(text) => Value::String(text),
        Merge::Pair(pair) => Value::String(pair.join(" ")),
    });

    let settings_path = folder.join("tokenizer_config.json");
    let settings: Json = if settings_path.exists() { read_json(&settings_path)? } else { Json::Null };
    let mut entries = vec![
        ("ggml.model", "gpt2".into()),
        ("ggml.pre", family.into()),
        ("ggml.tokens", Value::Array(tokens.iter().map(|(text, _)| text.as_str().into()).collect())),
        ("ggml.token_type", Value::Array(tokens.iter().map(|(_, kind)| Value::Signed((*kind).into())).collect())),
        ("ggml.merges", Value::Array(merges.collect())),
        ("ggml.add_bos_token", Value::Bool(settings["add_bos_token"] == true)),
    ];
    for (key, role) in [("ggml.bos_token_id", "bos_token"), ("ggml.eos_token_id", "eos_token")] {
        let spelling = settings[role].as_str().or(settings[role]["content"].as_str());
        let spelled = tokens.iter().position(|(text, _)| Some(text.as_str()) == spelling).map(|id| id as u64);
        let configured = &config[format!("{role}_id")];
        entries.extend(spelled.or(configured.as_u64()).or(configured[0].as_u64()).map(|id| (key, Value::Unsigned(id))));
    }
    entries.extend(chat_template(folder, &settings)?.map(|template| ("chat_template", Value::String(template))));
    Ok(entries.into_iter().map(|(key, value)| (format!("tokenizer.{key}"), value)).collect())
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
