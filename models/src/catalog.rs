//! The models that have short names.

use crate::convert::Quantization;
use serde::Deserialize;
use std::sync::LazyLock;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    pub name: String,
    pub repo: String,
    pub quantization: Quantization,
    pub licence: String,
    pub download_bytes: u64,
    /// For its weights and a context of 8,192 tokens.
    pub memory_bytes: u64,
    /// Whether we have run it with its real weights.
    pub real_weights_run: bool,
    /// Whether it may be pulled as the default.
    #[serde(default)]
    pub is_default: bool,
    pub sampling: Option<Recommended>,
    help: Help,
    pub summary: String,
}

/// The sampling that a model's makers recommend, with reasoning and without.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Recommended {
    pub temperature: [f32; 2],
    pub top_p: [f32; 2],
    pub top_k: usize,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EmbedderEntry {
    pub name: String,
    pub repo: String,
    pub licence: String,
    #[serde(default)]
    pub query_prefix: String,
    #[serde(default)]
    pub stored_prefix: String,
    /// The similarity that it gives unrelated texts.
    #[serde(default)]
    pub floor: f32,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Help {
    Guided,
    Free,
}

#[derive(Deserialize)]
struct Scaffolding {
    guided: Vec<String>,
    free: Vec<String>,
    guided_below: usize,
}

#[derive(Deserialize)]
struct Catalog {
    scaffolding: Scaffolding,
    model: Vec<Entry>,
    embedder: Vec<EmbedderEntry>,
    english_embedder: EmbedderEntry,
}

static CATALOG: LazyLock<Catalog> =
    LazyLock::new(|| toml::from_str(include_str!("../catalog.toml")).expect("the built-in catalog is valid"));

pub fn entries() -> &'static [Entry] {
    &CATALOG.model
}

/// The first is the one that memory uses.
pub fn embedders() -> &'static [EmbedderEntry] {
    &CATALOG.embedder
}

pub fn english_embedder() -> &'static EmbedderEntry {
    &CATALOG.english_embedder
}

/// The entry with this name or repository, in any letter case.
pub fn find(name: &str) -> Option<&'static Entry> {
    entries().iter().find(|entry| entry.name.eq_ignore_ascii_case(name) || entry.repo.eq_ignore_ascii_case(name))
}

/// The names of the aids that a model gets: by its entry, or else by its size.
pub fn scaffolding(entry: Option<&Entry>, parameters: usize) -> &'static [String] {
    let Scaffolding { guided, free, guided_below } = &CATALOG.scaffolding;
    if entry.map_or(parameters < *guided_below, |entry| entry.help == Help::Guided) { guided } else { free }
}
