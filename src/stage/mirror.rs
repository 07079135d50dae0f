//! A copy of the workspace, for systems that have no overlay. A trial runs in it. Any other command runs in the
//! workspace, where its paths are right, and the copy keeps what it overwrites.

use super::survey::{MOST_ENTRIES, Survey, is_cache};
use super::{LARGEST_COPY, New, Stage, UNDO_BYTES};
use crate::files::ScratchFolder;
use crate::policy::Workspace;
use crate::protocol::How;
use crate::units;
use anyhow::{Context, Result, ensure};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

/// Longer than the tick of the clock that stamps files, so that no later write has the stamp of an earlier one.
const TICK: Duration = Duration::from_millis(12);

pub struct Mirror {
    workspace: Workspace,
    /// Sconce's own state, which may be inside the workspace.
    skipped: Vec<PathBuf>,
    folder: Arc<ScratchFolder>,
    pub root: PathBuf,
    /// The workspace and the copy, as they were when they were last made alike.
    original: Survey,
    copy: Survey,
    synced: SystemTime,
}

impl Mirror {
    pub fn new(workspace: &Workspace, skipped: &[PathBuf]) -> Result<Self> {
        let folder = Arc::new(ScratchFolder::new()?);
        // Programs often take a project's name from its folder.
        let name = workspace.root().file_name().unwrap_or("workspace".as_ref());
        let root = folder.subfolder(&name.to_string_lossy())?;
        let skipped = [skipped, &[folder.path().into()]].concat();
        let (original, copy) = (Survey::default(), Survey::default());
        Ok(Self { workspace: workspace.clone(), skipped, folder, root, original, copy, synced: SystemTime::now() })
    }

    /// Fails if the workspace is too large to copy.
    pub fn survey(&self) -> Result<Survey> {
        let survey = Survey::of(self.workspace.root(), &self.skipped)
            .with_context(|| format!("the workspace has over {MOST_ENTRIES} files"))?;
        let bytes = survey.0.values().map(|stamp| stamp.bytes);
        ensure!(
            bytes.clone().all(|bytes| bytes <= LARGEST_COPY),
            "the workspace has a file of over {}",
            units::bytes(LARGEST_COPY)
        );
        ensure!(bytes.sum::<u64>() <= UNDO_BYTES, "the workspace holds over {}", units::bytes(UNDO_BYTES));
        Ok(survey)
    }

    fn survey_copy(&self) -> Result<Survey> {
        Survey::of(&self.root, &[]).context("the command made too many files")
    }

    /// Makes the copy like the workspace, by copying what has changed in either.
    pub fn sync(&mut self) -> Result<()> {
        self.synced = SystemTime::now();
        let original = self.survey()?;
        let keeps_times = self.original.0.is_empty();
        let outdated = [self.original.differences(&original), self.copy.differences(&self.survey_copy()?)].concat();
        for (path, _) in outdated {
            // A trial may have turned a folder above it into a link to anywhere, or closed it.
            let is_linked = path.ancestors().skip(1).any(|folder| self.root.join(folder).is_symlink());
            let path = self.root.join(path);
            if !is_linked
                && fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)).is_err()
                && path.symlink_metadata().is_ok()
            {
                crate::files::remove_all(&self.root);
                fs::create_dir(&self.root)?;
                break;
            }
        }
        // A file that is copied again gets a new time, so that a build notices.
        for path in original.0.keys().filter(|path| self.root.join(path).symlink_metadata().is_err()) {
            match copy(&self.workspace.root().join(path), &self.root.join(path), keeps_times) {
                // A command could not read it either.
                Err(error)
                    if matches!(error.kind(), std::io::ErrorKind::PermissionDenied | std::io::ErrorKind::NotFound) => {}
                outcome => outcome.with_context(|| format!("can't copy {}", path.display()))?,
            }
        }
        self.original = original;
        self.copy = self.survey_copy()?;
        std::thread::sleep(TICK);
        Ok(())
    }

    /// Makes the copy like the workspace with the changes of `stage`.
    pub fn stage(&mut self, stage: &Stage) -> Result<()> {
        self.sync()?;
        stage.lay_out(&self.root)
    }

    /// Links the copy to the workspace's virtual environments that are marked as caches, and so were not copied. Gives them.
    pub fn link_environments(&mut self) -> Result<Vec<PathBuf>> {
        let mut folders = crate::files::entries(self.workspace.root())?;
        folders.retain(|folder| !folder.is_symlink() && is_cache(folder) && folder.join("pyvenv.cfg").is_file());
        for folder in &folders {
            let link = self.root.join(folder.file_name().unwrap_or_default());
            if link.symlink_metadata().is_err() {
                std::os::unix::fs::symlink(folder, link)?;
                self.copy = self.survey_copy()?;
            }
        }
        Ok(folders)
    }

    /// How a trial has left the copy different from the workspace.
    pub fn harvest(&self) -> Result<Stage> {
        let outputs = Arc::new(ScratchFolder::new()?);
        let mut stage =
            Stage { is_from_command: true, folder: Some(Arc::clone(&outputs)), ..Stage::new(&self.workspace) };
        for (number, (path, how)) in self.copy.differences(&self.survey_copy()?).into_iter().enumerate() {
            let mut source = self.root.join(&path);
            if how == How::Deleted {
                stage.replace(&path, New::Absent);
                continue;
            }
            if source.symlink_metadata()?.is_file() {
                // The next trial may write over it.
                let kept = outputs.path().join(number.to_string());
                fs::rename(&source, &kept)?;
                source = kept;
            }
            stage.take(&path, &source)?;
        }
        stage.settle_indexes(None)?;
        stage.conflict(self.synced).map_or(Ok(stage), |conflict| Err(anyhow::Error::msg(conflict)))
    }

    /// What has happened to the workspace itself since the copy was made like it.
    pub fn changes_made(&self) -> Result<Stage> {
        let (backup, folder) = (Some(self.root.clone()), Some(Arc::clone(&self.folder)));
        let mut stage = Stage { is_from_command: true, backup, folder, ..Stage::new(&self.workspace) };
        let now =
            Survey::of(self.workspace.root(), &self.skipped).context("the command made too many files to undo")?;
        for (path, how) in self.original.differences(&now) {
            if let Some(stamp) = self.original.0.get(&path).filter(|stamp| stamp.is_folder()) {
                stage.folder_modes.insert(path.clone(), stamp.mode);
            }
            if how == How::Deleted {
                stage.replace(&path, New::Absent);
            } else {
                stage.take(&path, &self.workspace.root().join(&path))?;
            }
        }
        stage.settle_indexes(None)?;
        Ok(stage)
    }
}

fn copy(source: &Path, target: &Path, keeps_time: bool) -> std::io::Result<()> {
    let status = source.symlink_metadata()?;
    if status.is_symlink() {
        std::os::unix::fs::symlink(source.read_link()?, target)
    } else if status.is_dir() {
        use std::os::unix::fs::PermissionsExt;
        fs::create_dir(target)?;
        fs::set_permissions(target, fs::Permissions::from_mode(status.permissions().mode() | 0o700))
    } else {
        let (source, file) = (fs::File::open(source)?, fs::File::create_new(target)?);
        crate::files::copy_content(&source, &file)?;
        file.set_permissions(status.permissions())?;
        file.set_modified(if keeps_time { status.modified()? } else { SystemTime::now() })
    }
}
