//! Changes that have been worked out, but not made. Tools and commands both give a `Stage`, and `undo` applies it.

mod diff;
pub mod formulas;
mod git_index;
mod mirror;
mod overlay;
mod products;
mod risks;
mod survey;

pub use diff::{COMPARED_BYTES, compare, joined};
pub use mirror::Mirror;
pub use overlay::{Harvest, Overlay};
pub use risks::{LARGEST_COPY, UNDO_BYTES, in_git};
pub use survey::Survey;

use crate::files::{self, ScratchFolder, Stamp};
use crate::policy::Workspace;
use crate::protocol::{FileChange, How};
use anyhow::{Result, bail};
use nix::sys::stat::{Mode, SFlag, mknod};
use sha2::{Digest, Sha256};
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// What is to be at a path.
#[derive(Clone, Debug, PartialEq)]
pub enum New {
    Absent,
    Folder {
        mode: u32,
    },
    Link(PathBuf),
    /// A file that keeps its permissions.
    Bytes(Vec<u8>),
    /// The file as it is then, and these bytes.
    Appended(Vec<u8>),
    /// A file with the content, permissions and time of this one, whose path is absolute.
    CopyOf(PathBuf),
    /// What is now at this path, which is relative.
    MovedFrom(PathBuf),
}

/// What a change takes to be at its path. If that no longer holds, nothing is applied.
#[derive(Clone, Debug, PartialEq)]
pub enum Basis {
    Anything,
    Stamp(Option<Stamp>),
    /// A file with this SHA-256.
    Content(String),
}

impl Basis {
    /// Nothing stands for no file.
    pub fn of_bytes(bytes: Option<&[u8]>) -> Self {
        bytes.map_or(Self::Stamp(None), |bytes| Self::Content(files::hex(&Sha256::digest(bytes))))
    }
}

#[derive(Clone, Debug)]
pub struct Change {
    pub new: New,
    pub basis: Basis,
}

/// Its cost follows what it changes, and a copy of it is a candidate of its own.
#[derive(Clone, Debug)]
pub struct Stage {
    pub workspace: Workspace,
    /// By relative path, so a folder comes before what is in it.
    pub changes: BTreeMap<PathBuf, Change>,
    /// Whether a command made the changes, so that some may be only to caches.
    pub is_from_command: bool,
    /// Where the old versions are, if a command has changed the workspace itself.
    pub backup: Option<PathBuf>,
    /// The permissions that changed folders had. In the backup all are writable.
    pub folder_modes: BTreeMap<PathBuf, u32>,
    /// Holds the files that the changes copy.
    pub folder: Option<Arc<ScratchFolder>>,
}

impl Stage {
    pub fn new(workspace: &Workspace) -> Self {
        Self {
            workspace: workspace.clone(),
            changes: BTreeMap::new(),
            is_from_command: false,
            backup: None,
            folder_modes: BTreeMap::new(),
            folder: None,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    /// `path` may be absolute or relative.
    pub fn set(&mut self, path: &Path, new: New, basis: Basis) {
        self.changes.insert(path.strip_prefix(self.workspace.root()).unwrap_or(path).into(), Change { new, basis });
    }

    /// For a change to what is at `path` now.
    pub fn replace(&mut self, path: &Path, new: New) {
        let stamp = self.old_status(path.strip_prefix(self.workspace.root()).unwrap_or(path)).as_ref().map(Stamp::from);
        self.set(path, new, Basis::Stamp(stamp));
    }

    /// With all that is in it.
    pub fn delete(&mut self, path: PathBuf) -> Result<()> {
        let mut paths = vec![path];
        while let Some(path) = paths.pop() {
            let Some(status) = self.old_status(&path) else { continue };
            if status.is_dir() {
                for entry in self.old(&path).read_dir()? {
                    paths.push(path.join(entry?.file_name()));
                }
            }
            self.replace(&path, New::Absent);
        }
        Ok(())
    }

    /// Adds the other's changes, which win.
    pub fn merge(&mut self, other: Self) {
        self.changes.extend(other.changes);
    }

    /// Where the version is that the change to `path` replaces.
    pub fn old(&self, path: &Path) -> PathBuf {
        self.backup.as_deref().unwrap_or(self.workspace.root()).join(path)
    }

    /// Nothing is under a link: the change replaces the link, and leaves its target alone.
    pub fn old_status(&self, path: &Path) -> Option<fs::Metadata> {
        let is_linked = path.ancestors().skip(1).any(|folder| self.old(folder).is_symlink());
        if is_linked { None } else { self.old(path).symlink_metadata().ok() }
    }

    /// What the file at `path` is to hold.
    pub fn content(&self, path: &Path) -> Result<Vec<u8>> {
        Ok(match self.changes.get(path).map(|change| &change.new) {
            Some(New::Bytes(bytes)) => bytes.clone(),
            Some(New::Appended(bytes)) => [&fs::read(self.old(path)).unwrap_or_default(), &bytes[..]].concat(),
            Some(New::CopyOf(source)) => fs::read(source)?,
            None => fs::read(self.old(path))?,
            Some(_) => bail!("{} is not to be a file", path.display()),
        })
    }

    /// The files that it changes, without folders, caches and git's own files.
    pub fn files(&self) -> Vec<FileChange> {
        let mut files = Vec::new();
        for (path, change) in self.changes.iter().filter(|(path, _)| !in_git(path) && self.cache_of(path).is_none()) {
            let old = self.old_status(path);
            let how = match (&change.new, &old) {
                (New::Folder { .. }, Some(old)) if !old.is_dir() => How::Deleted,
                (New::Folder { .. }, _) => continue,
                (New::Absent, Some(old)) if old.is_dir() => continue,
                (New::Absent, _) => How::Deleted,
                (_, None) => How::Created,
                _ => How::Changed,
            };
            files.push(FileChange { path: self.workspace.relative(path), how });
        }
        files
    }

    /// The folder above `path`, or `path` itself, that is marked as holding only what can be built again.
    pub fn cache_of<'p>(&self, path: &'p Path) -> Option<&'p Path> {
        let is_cache = |folder: &&Path| {
            let is_new = || self.changes.contains_key(&folder.join(survey::CACHE_TAG)) && !self.old(folder).exists();
            !folder.as_os_str().is_empty() && (survey::is_cache(&self.workspace.root().join(folder)) || is_new())
        };
        if self.is_from_command { path.ancestors().filter(is_cache).last() } else { None }
    }

    /// Whether a trial can run on it, which needs it only to write files.
    pub fn can_be_tried(&self) -> bool {
        self.changes.iter().all(|(path, change)| self.only_writes(path, &change.new))
    }

    fn only_writes(&self, path: &Path, new: &New) -> bool {
        match new {
            New::Folder { .. } => self.old_status(path).is_none(),
            New::Bytes(_) | New::Appended(_) | New::CopyOf(_) => self.old_status(path).is_none_or(|old| old.is_file()),
            New::Absent | New::Link(_) | New::MovedFrom(_) => false,
        }
    }

    /// Writes its files under `folder`, which is a copy of the workspace or an overlay's layer. It can also remove files.
    fn lay_out(&self, folder: &Path) -> Result<()> {
        for (path, Change { new, .. }) in &self.changes {
            let is_removed = *new == New::Absent && self.old_status(path).is_some_and(|old| old.is_file());
            anyhow::ensure!(
                is_removed || self.only_writes(path, new),
                "nothing can be run on a change that moves or links files, or deletes folders"
            );
            if matches!(new, New::Folder { .. }) {
                continue;
            }
            let mut above: Vec<_> = path.ancestors().skip(1).filter(|above| !folder.join(above).exists()).collect();
            while let Some(missing) = above.pop() {
                fs::create_dir(folder.join(missing))?;
                copy_permissions(&self.old(missing), &folder.join(missing))?;
            }
            let target = folder.join(path);
            match new {
                New::Absent if target.exists() => fs::remove_file(target)?,
                // In a layer, such a device stands for no file.
                New::Absent => mknod(&target, SFlag::S_IFCHR, Mode::empty(), 0)?,
                New::CopyOf(source) => _ = fs::copy(source, target)?,
                _ => {
                    fs::write(&target, self.content(path)?)?;
                    copy_permissions(&self.old(path), &target)?;
                }
            }
        }
        Ok(())
    }

    /// Takes in what a command left at `source` for `path`, unless that is what the workspace has.
    fn take(&mut self, path: &Path, source: &Path) -> Result<()> {
        use std::os::unix::fs::PermissionsExt;
        let (status, old) = (source.symlink_metadata()?, self.old_status(path));
        let has_same_mode = old.as_ref().is_some_and(|old| old.permissions() == status.permissions());
        if status.is_dir() && !has_same_mode {
            self.replace(path, New::Folder { mode: status.permissions().mode() & 0o7777 });
        } else if status.is_symlink() && source.read_link().ok() != self.old(path).read_link().ok() {
            self.replace(path, New::Link(source.read_link()?));
        } else if status.is_file() {
            let is_same = old.is_some_and(|old| {
                has_same_mode && old.len() == status.len() && old.modified().ok() == status.modified().ok()
            });
            if !is_same || !files::have_same_content(source, &self.old(path))? {
                self.replace(path, New::CopyOf(source.into()));
            }
        }
        Ok(())
    }

    /// Says which of its paths has been changed in the workspace since `time`.
    fn conflict(&self, time: std::time::SystemTime) -> Option<String> {
        let is_newer = |basis: &Basis| matches!(basis, Basis::Stamp(Some(stamp)) if !stamp.is_folder() && stamp.is_newer_than(time));
        let (path, _) =
            self.changes.iter().find(|(path, change)| is_newer(&change.basis) && self.cache_of(path).is_none())?;
        let name = self.workspace.relative(path);
        Some(format!("{name} was changed by something else meanwhile, so none of the command's changes were made"))
    }
}

fn copy_permissions(source: &Path, target: &Path) -> std::io::Result<()> {
    source.metadata().map_or(Ok(()), |status| fs::set_permissions(target, status.permissions()))
}
