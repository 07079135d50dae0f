//! The installed embedding models: a folder each, with the files that its makers published.

use super::Reporter;
use super::install::{lock, settle};
use super::remote::Remote;
use crate::units;
use anyhow::{Context, Result, ensure};
use sconce_models::catalog::EmbedderEntry;
use sconce_models::embedding::{Embedder, FILES};
use std::path::PathBuf;

pub struct Embedders(pub PathBuf);

impl Embedders {
    /// Its folder, if it is installed.
    pub fn find(&self, entry: &EmbedderEntry) -> Option<PathBuf> {
        Some(self.0.join(&entry.name)).filter(|folder| FILES.iter().all(|name| folder.join(name).exists()))
    }

    /// Installed first if need be.
    pub fn obtain(&self, entry: &'static EmbedderEntry, offline: bool, reporter: &dyn Reporter) -> Result<Embedder> {
        let folder = self.0.join(&entry.name);
        if self.find(entry).is_none() {
            let remote = Remote::new(&entry.repo, offline)?;
            let mut files = remote.files()?;
            ensure!(!offline || !files.is_empty(), "it is not installed, and Sconce is offline");
            files.retain(|file| FILES.contains(&file.path.as_str()));
            ensure!(files.len() == FILES.len(), "`{}` lacks one of {}", entry.repo, FILES.join(", "));
            let staging = folder.join("partial");
            let _lock = std::fs::create_dir_all(&folder)
                .and_then(|()| lock(&folder, reporter))
                .with_context(|| format!("can't write to {}", folder.display()))?;
            if self.find(entry).is_none() {
                std::fs::create_dir_all(&staging)?;
                let size = units::bytes(files.iter().map(|file| file.size).sum());
                reporter.note(&format!("Fetching {} ({size}, {}), to search by meaning", entry.repo, entry.licence));
                files.iter().try_for_each(|file| remote.fetch(file, &staging, reporter).map(drop))?;
                FILES.iter().try_for_each(|name| settle(&staging.join(name), &folder.join(name)))?;
                let _ = std::fs::remove_dir_all(staging);
            }
        }
        Embedder::load(&folder, entry)
            .with_context(|| format!("can't load it; remove {} to fetch it again", folder.display()))
    }
}
