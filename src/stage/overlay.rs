//! A layer over the workspace that catches what a command writes. Its cost follows what is written.
//! It can't share a file that a running program is writing to, such as a database.

use super::git_index::INDEX;
use super::survey::is_cache;
use super::{Stage, copy_permissions};
use crate::files::{self, ScratchFolder};
use crate::policy::Layer;
use anyhow::Result;
use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

pub struct Overlay {
    folder: Arc<ScratchFolder>,
    pub layer: Layer,
    started: SystemTime,
    /// Git's index as it was then. Git never writes to an index, but replaces it.
    index: Option<fs::File>,
}

/// What a command has left on an overlay.
pub struct Harvest {
    pub stage: Stage,
    /// The pipes and the files with hard links, which a stage can't hold as they are.
    pub special: Vec<PathBuf>,
    /// Why the stage must not be applied, if one of its files was changed by something else meanwhile.
    pub conflict: Option<String>,
}

impl Overlay {
    /// A command on it sees the workspace with the changes of `stage`.
    pub fn new(stage: &Stage) -> Result<Self> {
        let folder = Arc::new(ScratchFolder::new()?);
        let layer = Layer { upper: folder.subfolder("upper")?, work: folder.subfolder("work")? };
        copy_permissions(stage.workspace.root(), &layer.upper)?;
        stage.lay_out(&layer.upper)?;
        let index = Some(stage.workspace.root().join(INDEX)).filter(|path| path.is_file());
        Ok(Self { folder, layer, started: SystemTime::now(), index: index.and_then(|path| fs::File::open(path).ok()) })
    }

    /// Takes over what an earlier trial has built, so that it need not be built again.
    pub fn inherit_caches(&self, earlier: &Self, workspace: &Path) -> Result<()> {
        for path in files::entries(&earlier.layer.upper)? {
            let Some(name) = path.file_name() else { continue };
            let target = self.layer.upper.join(name);
            if !path.is_symlink() && (is_cache(&path) || is_cache(&workspace.join(name))) && !target.exists() {
                fs::rename(&path, target)?;
            }
        }
        Ok(())
    }

    /// How the overlay differs from the workspace, once the command has ended.
    pub fn harvest(&self, mut stage: Stage) -> Result<Harvest> {
        let mut special = Vec::new();
        stage.is_from_command = true;
        stage.folder = Some(Arc::clone(&self.folder));
        // Each folder, and whether it hides what the workspace has in it.
        let mut folders = vec![(PathBuf::new(), false)];
        while let Some((folder, is_opaque)) = folders.pop() {
            if is_opaque && stage.old_status(&folder).is_some_and(|status| status.is_dir()) {
                for entry in stage.old(&folder).read_dir()? {
                    let path = folder.join(entry?.file_name());
                    if self.layer.upper.join(&path).symlink_metadata().is_err() {
                        stage.delete(path.clone())?;
                    }
                }
            }
            for entry in self.layer.upper.join(&folder).read_dir()? {
                let entry = entry?;
                let (path, kind) = (folder.join(entry.file_name()), entry.file_type()?);
                if kind.is_dir() {
                    let mark = xattr::get(entry.path(), "user.overlay.opaque")?;
                    folders.push((path.clone(), is_opaque || mark.is_some_and(|mark| mark == b"y")));
                } else if kind.is_char_device() || stage.old_status(&path).is_some_and(|status| status.is_dir()) {
                    // A device is the overlay's mark for what was deleted.
                    stage.delete(path.clone())?;
                }
                if kind.is_fifo() || kind.is_file() && entry.metadata()?.nlink() > 1 {
                    special.push(path.clone());
                }
                stage.take(&path, &entry.path())?;
            }
        }
        stage.settle_indexes(self.index.as_ref())?;
        Ok(Harvest { conflict: stage.conflict(self.started), stage, special })
    }
}
