//! What a session or a task has changed so far, from the copies that undo keeps.

use super::Turn;
use super::record::State;
use super::reversal::{DONE, records};
use crate::policy::Workspace;
use crate::protocol::FileDiff;
use crate::stage::{self, Basis, COMPARED_BYTES, New, Stage, in_git};
use anyhow::Result;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// How each file that the session's tasks changed differs now from what it was before the first of them.
/// `folder` has the session's undo records.
pub fn changes_so_far(folder: &Path, workspace: &Workspace) -> Result<Vec<FileDiff>> {
    let mut diffs = Vec::new();
    let mut originals: BTreeMap<String, (PathBuf, State)> = BTreeMap::new();
    for file in records([folder.into()].into_iter(), DONE).into_iter().rev() {
        let turn = Turn::open(file, workspace)?;
        for step in turn.record.steps.iter().filter(|step| !in_git(Path::new(&step.path))) {
            if let Some(from) = &step.from {
                diffs.push(FileDiff { is_new: true, ..remark(&step.path, format!("moved {from} to {}", step.path)) });
                let moved: Vec<_> = originals.extract_if(.., |name, _| Path::new(name).starts_with(from)).collect();
                for (name, (_, state)) in moved {
                    let name = format!("{}{}", step.path, &name[from.len().min(name.len())..]);
                    originals.insert(name.clone(), (turn.place(&name), state));
                }
            } else {
                originals.entry(step.path.clone()).or_insert_with(|| (turn.place(&step.path), step.before.clone()));
            }
        }
        diffs.extend(turn.record.uncovered.iter().map(|what| remark(what, format!("{what}: no copy was kept"))));
    }
    for (name, (path, before)) in originals {
        let now = State::of(&path)?;
        let is_folder = [&before, &now].iter().all(|state| matches!(state, State::Folder | State::Absent));
        if now != before && !is_folder {
            let copy = folder.join(before.sha256().unwrap_or_default());
            let compared = compare(&name, (&before, &copy), (&now, &path));
            let is_new = before == State::Absent;
            let how = match (before, now) {
                (State::Absent, _) => "created",
                (_, State::Absent) => "deleted",
                _ => "changed",
            };
            diffs.push(FileDiff { is_new, ..compared.unwrap_or_else(|| remark(&name, format!("{how} {name}"))) });
        }
    }
    Ok(diffs)
}

impl Turn {
    /// The workspace's files as they were at `position`, to run something on. `None` if the copies don't tell that.
    pub fn stage_at(&self, position: usize) -> Option<Stage> {
        let (mut stage, made) = (Stage::new(&self.workspace), &self.made[position..]);
        for change in self.changes_since(position) {
            let (first, path) = (made.iter().find(|made| made.name == change.path)?, self.place(&change.path));
            let was_moved =
                self.record.steps.iter().any(|step| step.from.as_deref() == Some(change.path.trim_end_matches('/')));
            match &first.before {
                State::File { sha256, .. } if !path.is_dir() && !path.is_symlink() => {
                    let bytes = std::fs::read(self.file.with_file_name(sha256)).ok()?;
                    stage.set(&path, New::Bytes(bytes), Basis::Anything);
                }
                State::Absent if path.is_file() && !path.is_symlink() => stage.set(&path, New::Absent, Basis::Anything),
                // An empty folder or a link more does not matter.
                State::Absent => {}
                State::Folder if !was_moved => {}
                _ => return None,
            }
        }
        Some(stage)
    }
}

fn remark(name: &str, title: String) -> FileDiff {
    FileDiff { name: name.into(), title, ..FileDiff::default() }
}

/// Only files of a modest size are compared, with each other or with nothing.
fn compare(name: &str, old: (&State, &Path), new: (&State, &Path)) -> Option<FileDiff> {
    let mut contents = [None, None];
    for (content, (state, path)) in contents.iter_mut().zip([old, new]) {
        match state {
            State::Absent => {}
            State::File { .. } if path.metadata().ok()?.len() <= COMPARED_BYTES => {
                *content = Some(std::fs::read(path).ok()?);
            }
            _ => return None,
        }
    }
    let [old, new] = contents;
    if old == new { None } else { stage::compare(name, old.as_deref(), new.as_deref()) }
}
