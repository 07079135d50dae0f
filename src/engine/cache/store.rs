//! The folder of saved states: one folder in it for each preamble and each session, under a size cap.

use crate::files;
use anyhow::{Context, Result};
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

#[derive(Clone)]
pub struct StateStore {
    pub root: PathBuf,
    /// In bytes.
    pub cap: u64,
}

impl StateStore {
    pub(super) fn session_folder(&self, session: &str) -> PathBuf {
        self.root.join(format!("session-{session}"))
    }

    pub(super) fn preamble_folder(&self, key: &str) -> PathBuf {
        self.root.join(format!("preamble-{key}"))
    }

    pub fn remove_session(&self, session: &str) -> Result<()> {
        let folder = self.session_folder(session);
        match fs::remove_dir_all(&folder) {
            Err(error) if [ErrorKind::NotFound, ErrorKind::NotADirectory].contains(&error.kind()) => Ok(()),
            removed => removed.with_context(|| format!("can't remove {}", folder.display())),
        }
    }

    /// Removes the least recently used folders, other than those `in_use`, until `bytes` more fit.
    /// Says whether they do. Another process may be changing the store, so what vanishes is passed over.
    pub(super) fn make_room(&self, bytes: u64, in_use: &[PathBuf]) -> bool {
        let ours = |path: &PathBuf| ["session-", "preamble-"].iter().any(|kind| name_of(path).starts_with(kind));
        let describe = |path: PathBuf| Some((path.metadata().ok()?.modified().ok()?, size(&path), path));
        let mut folders: Vec<_> =
            files::entries(&self.root).unwrap_or_default().into_iter().filter(ours).filter_map(describe).collect();
        folders.sort();
        let kept: u64 = folders.iter().filter(|(_, _, path)| in_use.contains(path)).map(|(_, size, _)| size).sum();
        let mut total: u64 = folders.iter().map(|(_, size, _)| size).sum();
        // If these bytes can never fit, only what is over the cap has to go.
        let limit = if kept + bytes <= self.cap { self.cap - bytes } else { self.cap };
        for (_, size, path) in folders.iter().filter(|(_, _, path)| !in_use.contains(path)) {
            if total > limit && fs::remove_dir_all(path).is_ok() {
                total -= size;
            }
        }
        total + bytes <= self.cap
    }
}

pub(super) fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// Marks a folder as just used.
pub(super) fn touch(folder: &Path) {
    let _ = File::open(folder).and_then(|folder| folder.set_modified(SystemTime::now()));
}

fn size(folder: &Path) -> u64 {
    files::entries(folder)
        .unwrap_or_default()
        .iter()
        .filter_map(|path| path.metadata().ok())
        .map(|status| status.len())
        .sum()
}
