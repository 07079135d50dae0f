//! Applies stages, all or none, and keeps what each task changed beside its session so that it can be put back.
//!
//! The steps and the old contents are recorded before the first step is made, and a mark says that they are under way.
//! Whoever finds the mark takes them back. An undo sets the same mark, so one that was killed is finished in the same way.

mod apply;
mod mark;
mod plan;
mod put;
mod record;
mod repositories;
mod reversal;
mod revert;
mod so_far;
#[cfg(test)]
mod tests;

pub use revert::{Undone, Way, recover, undo};
pub use so_far::changes_so_far;

use crate::files;
use crate::policy::Workspace;
use crate::protocol::{FileChange, How};
use anyhow::{Context, Result};
use jiff::Timestamp;
use record::{Record, State, VERSION};
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// One task's changes.
pub struct Turn {
    file: PathBuf,
    record: Record,
    workspace: Workspace,
    /// In order, whether or not undo covers them.
    made: Vec<Made>,
}

struct Made {
    /// A folder's ends in a slash.
    name: String,
    before: State,
    after: State,
}

impl Turn {
    /// `folder` is the session's, and is in the folder of all sessions.
    pub fn new(folder: PathBuf, workspace: &Workspace, task: &str) -> Self {
        let record = Record {
            version: VERSION,
            workspace: workspace.root().to_string_lossy().into(),
            task: task.into(),
            steps: Vec::new(),
            uncovered: BTreeSet::new(),
            repositories: BTreeMap::new(),
            escaped: BTreeMap::new(),
        };
        let file = folder.join(format!("{}.json", Timestamp::now().strftime("%Y%m%d-%H%M%S%.9f")));
        Self { file, record, workspace: workspace.clone(), made: Vec::new() }
    }

    fn open(file: PathBuf, workspace: &Workspace) -> Result<Self> {
        Ok(Self {
            record: files::read_versioned(&file, VERSION)?,
            file,
            workspace: workspace.clone(),
            made: Vec::new(),
        })
    }

    /// For `changes_since`.
    pub fn position(&self) -> usize {
        self.made.len()
    }

    /// How the files differ from what they were at `position`, sorted by path.
    pub fn changes_since(&self, position: usize) -> Vec<FileChange> {
        let mut ends: BTreeMap<&str, (&State, &State)> = BTreeMap::new();
        for Made { name, before, after } in &self.made[position..] {
            ends.entry(name).or_insert((before, after)).1 = after;
        }
        let mut changes: Vec<FileChange> = Vec::new();
        for (name, ends) in ends {
            let how = match ends {
                (State::Absent, State::Absent) => continue,
                (State::Absent, _) => How::Created,
                (_, State::Absent) => How::Deleted,
                (State::Other | State::Folder, _) => How::Changed,
                (before, after) if before == after => continue,
                _ => How::Changed,
            };
            // A folder is worth naming only when nothing in it is.
            changes.pop_if(|last| last.path.ends_with('/') && name.starts_with(&last.path));
            changes.push(FileChange { path: name.into(), how });
        }
        changes
    }

    /// Takes note of what `cause` changed without a stage, which undo then names but can't take back.
    pub fn note_uncovered(&mut self, cause: &str, changes: Vec<FileChange>) -> Result<()> {
        if changes.is_empty() {
            self.record.uncovered.insert(format!("whatever {cause} did"));
        }
        for FileChange { path, how } in changes {
            let state = |is_absent: bool| if is_absent { State::Absent } else { State::Other };
            self.record.uncovered.insert(path.clone());
            self.made.push(Made { name: path, before: state(how == How::Created), after: state(how == How::Deleted) });
        }
        self.save()
    }

    /// Takes note that a command whose changes are on record could also write outside the workspace.
    pub fn note_beyond(&mut self) -> Result<()> {
        let is_new = !self.record.steps.is_empty()
            && self.record.uncovered.insert("whatever commands wrote outside the workspace".into());
        if is_new { self.save() } else { Ok(()) }
    }

    /// The name under which `path` is recorded.
    fn name(&mut self, path: &Path) -> String {
        let name = self.workspace.relative(path);
        if name.contains('%') {
            self.record.escaped.insert(name.clone(), path.as_os_str().as_bytes().into());
        }
        name
    }

    fn place(&self, name: &str) -> PathBuf {
        let known = self.record.escaped.get(name).map(|bytes| OsStr::from_bytes(bytes).into());
        self.workspace.root().join(known.unwrap_or_else(|| self.workspace.unescape(name)))
    }

    fn sessions(&self) -> &Path {
        self.file.ancestors().nth(2).unwrap_or(&self.file)
    }

    fn save(&self) -> Result<()> {
        if self.record.steps.is_empty() && self.record.uncovered.is_empty() {
            return if self.file.exists() { Ok(std::fs::remove_file(&self.file)?) } else { Ok(()) };
        }
        files::create_private_folder(self.file.parent().context("it has no folder")?)?;
        files::write_privately(&self.file, &serde_json::to_vec(&self.record)?)
            .with_context(|| format!("can't write {}", self.file.display()))
    }
}
