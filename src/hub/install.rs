//! Downloads or quantizes a model, and moves it into the store only when it is whole.

use super::Reporter;
use super::remote::{Remote, RemoteFile};
use crate::units;
use anyhow::{Context, Result, anyhow, bail};
use sconce_models::convert::{self, Conversion, Quantization};
use sconce_models::{Shape, catalog, gguf::Gguf};
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(super) enum Source<'a> {
    Repo(&'a str),
    Folder(&'a Path),
}

pub(super) struct Installation<'a> {
    pub threads: usize,
    pub target: &'a Path,
    pub quantization: &'a str,
    pub reporter: &'a Arc<dyn Reporter>,
}

impl Installation<'_> {
    pub fn run(&self, source: Source) -> Result<()> {
        let folder = self.target.parent().context("a model's path has a folder")?;
        let cannot_write = || format!("can't write to {}", folder.display());
        fs::create_dir_all(folder).with_context(cannot_write)?;
        let _lock = self.lock(folder).with_context(cannot_write)?;
        if self.target.exists() {
            return Ok(());
        }
        // What a failed attempt fetched stays here for the next one.
        let staging = folder.join("partial");
        fs::create_dir_all(&staging).with_context(cannot_write)?;
        let made = match source {
            Source::Repo(id) => self.pull(id, &staging),
            Source::Folder(checkpoint) => {
                self.quantize(checkpoint, &checkpoint.file_name().unwrap_or_default().to_string_lossy(), &staging)
            }
        };
        let made = made.inspect_err(|_| _ = fs::remove_dir(&staging))?;
        if let Err(error) = Gguf::open(&made).and_then(|file| Shape::read(&file)) {
            let _ = fs::remove_dir_all(&staging);
            return Err(error.into());
        }
        // A link into the shared cache would break when that is cleaned.
        let made = if made.is_symlink() { own_copy(&made, &staging).with_context(cannot_write)? } else { made };
        File::open(&made)?.sync_all()?;
        fs::rename(made, self.target).with_context(cannot_write)?;
        let _ = fs::remove_dir_all(staging);
        self.reporter.note(&format!(
            "Installed {} ({})",
            self.target.display(),
            units::bytes(self.target.metadata()?.len())
        ));
        Ok(())
    }

    fn lock(&self, folder: &Path) -> std::io::Result<File> {
        let lock = File::open(folder)?;
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            self.reporter.note("Waiting for another Sconce that is installing this model");
            lock.lock()?;
        }
        Ok(lock)
    }

    fn pull(&self, id: &str, staging: &Path) -> Result<PathBuf> {
        let remote = Remote::new(id)?;
        let files = remote.files()?;
        let announce = |size: u64, afterwards: &str| {
            let licence = catalog::find(id).map_or_else(String::new, |entry| format!(", {}", entry.licence));
            self.reporter.note(&format!("Fetching {id} ({}{licence}){afterwards}", units::bytes(size)));
        };
        let ggufs: Vec<_> = files.iter().filter(|file| file.path.to_lowercase().ends_with(".gguf")).collect();
        if let Some(file) = ggufs.iter().find(|file| is_quantized_as(&file.path, self.quantization)) {
            announce(file.size, "");
            return remote.fetch(file, staging, self.reporter);
        }
        let parts: Vec<&RemoteFile> = files.iter().filter(|file| convert::needs_file(&file.path)).collect();
        let has_weights = parts.iter().any(|file| file.path.ends_with(".safetensors"));
        let Some(config) = parts.iter().find(|file| has_weights && file.path == "config.json") else {
            let offered: Vec<_> = ggufs.iter().map(|file| file.path.as_str()).collect();
            if offered.is_empty() {
                bail!("`{id}` has neither a GGUF file nor a safetensors checkpoint");
            }
            bail!(
                "`{id}` has no {} file; name the end of one of these as `{id}:QUANT`: {}",
                self.quantization,
                offered.join(", ")
            );
        };
        let quantization = self.mix()?;
        convert::check_config(&remote.fetch(config, staging, self.reporter)?)?;
        announce(parts.iter().map(|file| file.size).sum(), &format!(", to quantize it once to {quantization}"));
        for part in parts {
            remote.fetch(part, staging, self.reporter)?;
        }
        self.quantize(staging, hf_hub::split_id(id).1, staging)
    }

    fn mix(&self) -> Result<Quantization> {
        self.quantization.parse().map_err(|message: String| anyhow!(message))
    }

    fn quantize(&self, folder: &Path, name: &str, staging: &Path) -> Result<PathBuf> {
        let (quantization, made) = (self.mix()?, staging.join("quantized.gguf"));
        let written = Conversion { folder, name, quantization, threads: self.threads }.write(&made, |done, total| {
            if done == 0 {
                self.reporter.begin(&format!("Quantizing {name} to {quantization}"), total, false);
            }
            self.reporter.advance(done);
        });
        self.reporter.end();
        written.inspect_err(|_| _ = fs::remove_file(&made))?;
        Ok(made)
    }
}

fn own_copy(link: &Path, staging: &Path) -> std::io::Result<PathBuf> {
    let (original, copy) = (link.canonicalize()?, staging.join("copy"));
    let _ = fs::remove_file(&copy);
    fs::hard_link(&original, &copy).or_else(|_| fs::copy(&original, &copy).map(drop))?;
    Ok(copy)
}

/// Whether a GGUF file's name ends in this quantization, as a whole word.
fn is_quantized_as(path: &str, quantization: &str) -> bool {
    let path = path.to_uppercase();
    let start = path.strip_suffix(&format!("{quantization}.GGUF"));
    !path.contains("MMPROJ") && start.is_some_and(|start| !start.ends_with(|last: char| last.is_ascii_alphanumeric()))
}
