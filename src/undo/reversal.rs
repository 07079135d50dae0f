//! An undo keeps what it replaces, and records its own steps, so that it can be undone in its turn.

use super::Turn;
use super::record::{State, Step};
use super::repositories::is_index;
use crate::files;
use anyhow::Result;
use std::path::{Path, PathBuf};
use twox_hash::XxHash3_64;

/// The extensions of the record of a task, and of the record of an undo.
pub const DONE: &str = "json";
pub const UNDONE: &str = "undone";

impl Turn {
    /// Where the content is kept that `step`'s path has in that state. `None` if it is no file.
    pub(super) fn copy_of(&self, step: &Step, state: &State) -> Option<PathBuf> {
        let name = match state {
            State::File { sha256, .. } => sha256.clone(),
            State::Large { bytes, modified } => {
                format!("{:016x}-{bytes}-{modified}", XxHash3_64::oneshot(step.path.as_bytes()))
            }
            _ => return None,
        };
        Some(self.file.with_file_name(name))
    }

    /// Keeps the file at `path`, which is in the state `now` and is about to be replaced.
    pub(super) fn keep_replaced(&self, step: &Step, path: &Path, now: &State, syncs: bool) -> Result<()> {
        let Some(copy) = self.copy_of(step, now) else { return Ok(()) };
        // A large file is only ever removed, so its old name can't change it.
        if matches!(now, State::Large { .. }) && std::fs::hard_link(path, &copy).is_ok() {
            return Ok(());
        }
        super::apply::keep(path, &copy, syncs)
    }

    /// Git may have refreshed an index since the task. The record has to know the one that the undo will replace.
    pub(super) fn note_indexes(&mut self) -> Result<()> {
        for number in 0..self.record.steps.len() {
            if is_index(&self.record.steps[number]) {
                self.record.steps[number].after = Some(State::of(&self.place(&self.record.steps[number].path))?);
            }
        }
        self.save()
    }

    /// Records that these steps were taken back, in this order. Each comes with the permissions that its folder had then.
    pub(super) fn record_reversal(&self, steps: Vec<(Step, Option<u32>)>) -> Result<()> {
        let folder = self.file.parent().unwrap_or(&self.file);
        let mut reversal = Self::new(folder.into(), &self.workspace, &self.record.task);
        reversal.file.set_extension(if self.file.extension().is_some_and(|kind| kind == DONE) { UNDONE } else { DONE });
        reversal.record.escaped.clone_from(&self.record.escaped);
        for (Step { path, from, before, after, .. }, folder_mode) in steps {
            // A new folder stays if something else has been put in it.
            if from.is_none() && before == State::Absent && folder_mode.is_some() && self.place(&path).is_dir() {
                continue;
            }
            let (path, from, before, after) = match from {
                Some(origin) => (origin, Some(path), State::Absent, after),
                None => (path, None, after.unwrap_or(State::Other), Some(before)),
            };
            reversal.record.steps.push(Step { path, from, before, after, folder_mode, grows_to: None });
        }
        reversal.record.repositories = reversal.repositories();
        reversal.save()
    }
}

/// The records with that extension in the sessions' folders, the latest first.
pub fn records(folders: impl Iterator<Item = PathBuf>, extension: &str) -> Vec<PathBuf> {
    let mut records: Vec<_> = folders.flat_map(|folder| files::entries(&folder).unwrap_or_default()).collect();
    records.retain(|file| file.extension().is_some_and(|kind| kind == extension));
    records.sort_by(|one, other| other.file_name().cmp(&one.file_name()));
    records
}
