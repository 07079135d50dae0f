//! The models that have short names.

use serde::Deserialize;
use std::sync::LazyLock;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    pub name: String,
    /// The name of a `Drive`.
    drive: String,
    pub repo: String,
    /// Where its makers publish it as GGUF, if `repo` has only a checkpoint.
    pub gguf_repo: Option<String>,
    /// What the name of its file ends in.
    pub quantization: String,
    pub licence: String,
    pub active_parameters: usize,
    pub download_bytes: u64,
    /// For its weights and a context of 8,192 tokens.
    pub memory_bytes: u64,
    /// Whether we have run it with its real weights.
    pub real_weights_run: bool,
    /// Whether it may be pulled as the default.
    #[serde(default)]
    pub is_default: bool,
    pub sampling: Option<Recommended>,
    pub summary: String,
}

/// The sampling that a model's makers recommend, with reasoning and without.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Recommended {
    pub temperature: [f32; 2],
    pub top_p: [f32; 2],
    pub top_k: usize,
    pub presence_penalty: [f32; 2],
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

/// A way in which a model is driven.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Drive {
    pub name: String,
    /// It is for models with fewer parameters than this. The last has no bound.
    below: Option<usize>,
    pub aids: Vec<String>,
    /// The budget for reasoning before one reply.
    pub reasoning_tokens: usize,
}

#[derive(Deserialize)]
struct Catalog {
    drive: Vec<Drive>,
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

/// How a model is driven: as its entry says, or else by the number of all its parameters.
pub fn drive(entry: Option<&Entry>, parameters: usize) -> &'static Drive {
    let fits = |drive: &&Drive| match entry {
        Some(entry) => drive.name == entry.drive,
        None => drive.below.is_none_or(|below| parameters < below),
    };
    CATALOG.drive.iter().find(fits).expect("each entry names a drive, and the last drive has no bound")
}
