//! GGUF files that other programs have downloaded. They are used where they lie, and never written.

use super::file_names::{is_model, is_quantized_as, stem};
use super::remote::{shared_cache, variable};
use anyhow::{Context, Result, bail};
use sconce_models::gguf::{Gguf, part_names};
use sconce_models::{Error, Model};
use serde_json::Value;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, PartialEq)]
pub enum Program {
    HuggingFace,
    LlamaCpp,
    LmStudio,
    Ollama,
}

pub struct Found {
    pub program: Program,
    /// What `-m` takes: the program's prefix, a colon, and its name for the model.
    pub name: String,
    /// The file, or Ollama's manifest where there is no GGUF file.
    pub path: PathBuf,
    pub bytes: u64,
    /// Whether Ollama applies a LoRA adapter to that file.
    has_adapter: bool,
}

impl Program {
    const ALL: [Self; 4] = [Self::HuggingFace, Self::LlamaCpp, Self::LmStudio, Self::Ollama];

    fn prefix(self) -> &'static str {
        match self {
            Self::HuggingFace => "hf",
            Self::LlamaCpp => "llama.cpp",
            Self::LmStudio => "lmstudio",
            Self::Ollama => "ollama",
        }
    }

    fn folders(self) -> Vec<PathBuf> {
        let home = std::env::home_dir().unwrap_or_default();
        let caches = variable("XDG_CACHE_HOME").map_or_else(|| home.join(".cache"), PathBuf::from);
        let given_or = |name: &str, usual: Vec<PathBuf>| variable(name).map_or(usual, |folder| vec![folder.into()]);
        match self {
            Self::HuggingFace => vec![shared_cache().path().clone()],
            Self::LlamaCpp => {
                given_or("LLAMA_CACHE", vec![caches.join("llama.cpp"), home.join("Library/Caches/llama.cpp")])
            }
            Self::LmStudio => lm_studio_folders(&home),
            Self::Ollama => {
                given_or("OLLAMA_MODELS", vec![home.join(".ollama/models"), "/usr/share/ollama/.ollama/models".into()])
            }
        }
    }

    fn models(self) -> Vec<Found> {
        let mut all = Vec::new();
        for folder in self.folders() {
            if self == Self::Ollama {
                all.extend(
                    files_under(&folder.join("manifests")).filter_map(|manifest| of_manifest(&folder, manifest)),
                );
            } else {
                all.extend(files_under(&folder).filter_map(|path| self.of_file(&folder, path)));
            }
        }
        // The cache may hold several revisions of a file, of which the latest is meant.
        all.sort_by_cached_key(|found| (found.name.clone(), std::cmp::Reverse(modified(&found.path))));
        all.dedup_by(|later, earlier| later.name == earlier.name);
        all
    }

    fn of_file(self, folder: &Path, path: PathBuf) -> Option<Found> {
        let inside = path.strip_prefix(folder).ok()?.to_str().filter(|inside| is_model(inside))?;
        let file_name = path.file_name()?.to_str()?;
        let parts = part_names(file_name).unwrap_or_else(|| vec![file_name.into()]);
        if parts[0] != file_name {
            return None;
        }
        let bytes =
            parts.iter().map(|part| Some(path.with_file_name(part).metadata().ok()?.len())).sum::<Option<_>>()?;
        let repository = match inside.strip_prefix("models--") {
            Some(rest) => format!("{}/", rest.split('/').next()?.replacen("--", "/", 1)),
            None => inside.strip_suffix(file_name)?.into(),
        };
        let name = format!("{}:{repository}{}", self.prefix(), stem(inside));
        Some(Found { program: self, name, path, bytes, has_adapter: false })
    }
}

/// A file may point to LM Studio's own folder, and the settings in that may name another for the models.
fn lm_studio_folders(home: &Path) -> Vec<PathBuf> {
    let read = |path: PathBuf| crate::files::read_text(&path).unwrap_or_default();
    let pointed = PathBuf::from(read(home.join(".lmstudio-home-pointer")).trim().trim_matches('"'));
    let mut folders = Vec::new();
    for own in [pointed, home.join(".lmstudio"), home.join(".cache/lm-studio")].iter().filter(|own| own.is_absolute()) {
        let settings: Value = serde_json::from_str(&read(own.join("settings.json"))).unwrap_or_default();
        folders.extend(settings["downloadsFolder"].as_str().map(PathBuf::from).filter(|folder| folder.is_absolute()));
        folders.push(own.join("models"));
    }
    folders
}

fn modified(path: &Path) -> Option<std::time::SystemTime> {
    path.symlink_metadata().ok()?.modified().ok()
}

fn files_under(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let walk = ignore::WalkBuilder::new(folder).standard_filters(false).follow_links(true).max_depth(Some(6)).build();
    walk.flatten().map(ignore::DirEntry::into_path).filter(|path| path.is_file())
}

/// Ollama keeps `manifests/HOST/OWNER/NAME/TAG`, which names the model's file in `blobs` by its checksum.
fn of_manifest(folder: &Path, manifest: PathBuf) -> Option<Found> {
    let (place, tag) = manifest.strip_prefix(folder.join("manifests")).ok()?.to_str()?.rsplit_once('/')?;
    let place = place.trim_start_matches("registry.ollama.ai/").trim_start_matches("library/");
    let name = format!("ollama:{place}:{tag}");
    let contents: Value =
        serde_json::from_reader(std::io::BufReader::new(std::fs::File::open(&manifest).ok()?)).ok()?;
    let layers = contents["layers"].as_array().filter(|layers| !layers.is_empty())?;
    let path = match layers.iter().find(|layer| layer["mediaType"] == "application/vnd.ollama.image.model") {
        Some(layer) => folder.join("blobs").join(layer["digest"].as_str()?.replace([':', '/'], "-")),
        None => manifest,
    };
    let has_adapter = layers.iter().any(|layer| layer["mediaType"] == "application/vnd.ollama.image.adapter");
    Some(Found { program: Program::Ollama, name, bytes: path.metadata().ok()?.len(), path, has_adapter })
}

impl Found {
    /// Reads its header, and fails if it can't be run.
    pub fn check(&self) -> Result<()> {
        let (name, is_ollama) = (&self.name, self.program == Program::Ollama);
        if self.has_adapter {
            bail!("{name} has a LoRA adapter, which Sconce can't apply; merge it into its base model, or run that");
        }
        let file = Gguf::open(&self.path);
        let is_whole = file.is_ok();
        match file.and_then(|file| Model::check(&file)) {
            Ok(()) => Ok(()),
            Err(Error::NotGguf { .. }) if is_ollama => {
                bail!("{name} is in Ollama's own layout, and not a GGUF file; pull a GGUF of it from the hub")
            }
            Err(Error::Unsupported { what, .. }) if is_ollama => bail!(
                "{name} uses {what}, which is Ollama's own layout or one that Sconce can't run; a GGUF of it from the hub may work"
            ),
            // Ollama converts some families itself, and gives their keys and tensors other names or shapes.
            Err(Error::Damaged { problem, .. }) if is_ollama && is_whole => {
                bail!("{name} is in Ollama's own layout ({problem}); pull a GGUF of it from the hub")
            }
            Err(error) => Err(error).context(format!("{name} can't be run")),
        }
    }
}

pub fn all() -> Vec<Found> {
    Program::ALL.into_iter().flat_map(Program::models).collect()
}

/// The file of a name that `all` gives. Nothing, if the name has no program's prefix.
pub fn named(name: &str) -> Result<Option<PathBuf>> {
    let prefix = name.split_once(':').map(|(prefix, _)| prefix);
    let Some(program) = Program::ALL.into_iter().find(|program| Some(program.prefix()) == prefix) else {
        return Ok(None);
    };
    let is_meant =
        |found: &Found| [name, &format!("{name}:latest")].iter().any(|name| found.name.eq_ignore_ascii_case(name));
    let found = program.models().into_iter().find(is_meant);
    let found =
        found.with_context(|| format!("there is no model `{name}` on this machine; see `sconce model list`"))?;
    found.check()?;
    Ok(Some(found.path))
}

/// A whole copy of this repository's file, from a program that keeps them by repository.
pub fn of_repository(id: &str, quantization: &str) -> Option<PathBuf> {
    let is_meant = |found: &Found| {
        found.name.to_lowercase().starts_with(&format!("{}:{}/", found.program.prefix(), id.to_lowercase()))
            && is_quantized_as(&found.path.to_string_lossy(), quantization)
            && Gguf::open(&found.path).is_ok()
    };
    [Program::HuggingFace, Program::LmStudio]
        .into_iter()
        .flat_map(Program::models)
        .find(is_meant)
        .map(|found| found.path)
}
