//! The folder that file tools may not leave.

use anyhow::{Context, Result, bail, ensure};
use ignore::{DirEntry, WalkBuilder};
use std::path::{Component, Path, PathBuf};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// Where a listing of the whole workspace gives up, so that a huge folder costs no more than a moment.
const LISTED_ENTRIES: usize = 20_000;

#[derive(Clone, Debug, PartialEq)]
pub struct Workspace {
    root: PathBuf,
}

impl Workspace {
    pub fn new(folder: &Path) -> Result<Self> {
        let root = folder.canonicalize().with_context(|| format!("can't work in {}", folder.display()))?;
        ensure!(root.is_dir(), "can't work in {}: it is not a folder", folder.display());
        Ok(Self { root })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Where `path` really leads, with every link followed, whether or not anything is there yet.
    pub fn resolve(&self, path: &str) -> Result<PathBuf> {
        let (mut resolved, mut links) = (self.root.clone(), 0);
        follow(&mut resolved, Path::new(path), &mut links).with_context(|| format!("can't follow {path}"))?;
        ensure!(resolved.starts_with(&self.root), "{path} is outside the workspace; use a path inside it");
        Ok(resolved)
    }

    /// A resolved path as the model and the user see it.
    pub fn relative(&self, path: &Path) -> String {
        let inside = path.strip_prefix(&self.root).unwrap_or(path).to_string_lossy();
        if inside.is_empty() { ".".into() } else { inside.into() }
    }

    /// The relative paths of its files.
    pub fn files(&self) -> Vec<String> {
        let entries = walk(&self.root).build().take(LISTED_ENTRIES).flatten();
        entries.filter(is_file).map(|entry| self.relative(entry.path())).collect()
    }
}

/// Honours ignore files, in a repository or not, and follows no link.
pub fn walk(start: &Path) -> WalkBuilder {
    let mut builder = WalkBuilder::new(start);
    builder
        .hidden(false)
        .require_git(false)
        .sort_by_file_name(Ord::cmp)
        .filter_entry(|entry| entry.file_name() != ".git");
    builder
}

pub fn is_file(entry: &DirEntry) -> bool {
    entry.file_type().is_some_and(|kind| kind.is_file())
}

fn follow(resolved: &mut PathBuf, path: &Path, links: &mut usize) -> Result<()> {
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => _ = resolved.pop(),
            other => {
                resolved.push(other);
                if let Ok(target) = resolved.read_link() {
                    *links += 1;
                    if *links > MAX_LINKS {
                        bail!("its links form a loop");
                    }
                    resolved.pop();
                    follow(resolved, &target, links)?;
                }
            }
        }
    }
    Ok(())
}
