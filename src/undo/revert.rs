//! Takes steps back: for an undo, and after a change that failed or was killed.

use super::apply::SYNCED_STEPS;
use super::mark::{self, Mark, Order};
use super::record::{State, Step};
use super::repositories::{is_free, is_index, shown};
use super::reversal::{DONE, UNDONE, records};
use super::{Turn, put};
use crate::files::{self, Writers};
use crate::journal::{Sessions, UNDO};
use crate::policy::Workspace;
use crate::stage::{New, in_git};
use anyhow::{Context, Result, ensure};
use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

#[derive(Default)]
pub struct Undone {
    pub session: String,
    pub task: String,
    pub restored: BTreeSet<String>,
    /// Changed since or held open by a program, and left as they are.
    pub refused: BTreeSet<String>,
    /// Whether all else was left too, because the task changed git's state.
    pub is_blocked: bool,
    pub uncovered: BTreeSet<String>,
}

#[derive(Clone, Copy, Default)]
pub struct Way {
    /// Whether what can't be taken back leaves the record, so that the next undo goes further.
    pub skips: bool,
    /// Whether it is the latest undo that is taken back, and not the latest task.
    pub redoes: bool,
}

/// Finishes taking back what a killed process left half done in the workspace, if there is any.
pub fn recover(sessions: &Path, workspace: &Workspace) -> Result<Option<Undone>> {
    if !Mark::exists(sessions, workspace) {
        return Ok(None);
    }
    let _lock = mark::lock(workspace)?;
    finish_marked(sessions, workspace)
}

/// Needs the workspace's lock.
pub(super) fn finish_marked(sessions: &Path, workspace: &Workspace) -> Result<Option<Undone>> {
    let Some(mark) = Mark::find(sessions, workspace)? else { return Ok(None) };
    let file = sessions.join(&mark.order.record);
    if file.exists() {
        let mut turn = Turn::open(file, workspace)?;
        // Otherwise the process died before it recorded the steps, or after it had struck them out.
        if turn.record.steps.len() == mark.order.steps.end {
            return turn.take_back(mark).map(Some);
        }
    }
    put::remove_held(workspace.root());
    mark.clear().map(|()| None)
}

/// Puts back what the latest task changed, in one session or in any, but for files that have changed since. Those stay
/// on record, unless they are to be skipped. A task that a kill left half done, or half undone, counts as the latest.
pub fn undo(sessions: &Sessions, session: Option<&str>, workspace: &Workspace, way: Way) -> Result<Option<Undone>> {
    let _lock = mark::lock(workspace)?;
    let marked = Mark::find(&sessions.0, workspace)?;
    let finished = finish_marked(&sessions.0, workspace)?;
    let turn = match marked {
        Some(Mark { order, .. }) if order.is_undo || !sessions.0.join(&order.record).exists() => {
            return Ok(Some(finished.unwrap_or_default()));
        }
        Some(Mark { order, .. }) => Some(Turn::open(sessions.0.join(order.record), workspace)?),
        None => latest(sessions, session, workspace, if way.redoes { UNDONE } else { DONE })?,
    };
    let Some(mut turn) = turn else { return Ok(None) };
    turn.note_indexes()?;
    let order = Order::new(&turn.file, 0..turn.record.steps.len());
    let mut undone = turn.take_back(Mark::set(&sessions.0, workspace, order.for_undo(way.skips))?)?;
    undone.restored.extend(finished.into_iter().flat_map(|finished| finished.restored));
    Ok(Some(undone))
}

fn latest(sessions: &Sessions, session: Option<&str>, workspace: &Workspace, kind: &str) -> Result<Option<Turn>> {
    let is_wanted = |folder: &PathBuf| {
        folder.extension().is_some_and(|kind| kind == UNDO)
            && session.is_none_or(|id| folder.file_stem().is_some_and(|stem| stem == id))
    };
    for file in records(files::entries(&sessions.0)?.into_iter().filter(is_wanted), kind) {
        let turn = Turn::open(file, workspace)?;
        if turn.record.workspace == workspace.root().to_string_lossy() {
            return Ok(Some(turn));
        }
    }
    Ok(None)
}

impl Turn {
    /// Carries out the mark's order, from where it stands.
    pub(super) fn take_back(&mut self, mut mark: Mark) -> Result<Undone> {
        let session = self.file.parent().and_then(Path::file_stem).unwrap_or_default().to_string_lossy().into();
        let mut undone = Undone { session, task: self.record.task.clone(), ..Undone::default() };
        let steps = self.record.steps.get(mark.order.steps.clone()).context("the undo record is damaged")?.to_vec();
        let (is_undo, writers) = (mark.order.is_undo, Writers::now());
        // If an earlier try has begun, its decision stands.
        let obstacles =
            if is_undo && !mark.outcomes.contains(&true) { self.obstacles(&steps, &writers)? } else { BTreeSet::new() };
        let (mut failure, mut left, mut reverted) = (None, Vec::new(), Vec::new());
        for (position, step) in steps.iter().rev().enumerate() {
            let names: Vec<_> = [&step.path].into_iter().chain(&step.from).map(|name| shown(name)).collect();
            let path = self.place(&step.path);
            let folder_mode =
                path.symlink_metadata().ok().filter(|now| now.is_dir()).map(|now| now.permissions().mode() & 0o7777);
            if position == mark.outcomes.len() {
                let is_refused = !in_git(&path) && names.iter().any(|name| undone.refused.contains(name));
                let outcome = if obstacles.is_empty() && !is_refused && is_free(step, &path, &writers) {
                    self.revert(step, !is_undo, steps.len() <= SYNCED_STEPS)
                } else {
                    Ok(false)
                };
                // A step that fails stays on record, and must not keep the mark set for ever.
                mark.note(outcome.unwrap_or_else(|error| {
                    failure.get_or_insert(error.context(format!("can't restore {}", step.path)));
                    false
                }))?;
            }
            if !mark.outcomes[position] {
                undone.refused.extend(names);
                left.push(step.clone());
                continue;
            } else if step.from.is_some() || step.after != Some(State::Folder) {
                undone.restored.extend(names);
            }
            reverted.push((step.clone(), folder_mode));
        }
        if steps.len() > SYNCED_STEPS {
            nix::unistd::sync();
        }
        self.record.steps.truncate(mark.order.steps.start);
        if !mark.order.skips {
            self.record.steps.extend(left.into_iter().rev());
        }
        undone.is_blocked = !obstacles.is_empty();
        if undone.is_blocked {
            undone.refused = obstacles;
        }
        if is_undo && (!undone.is_blocked || mark.order.skips) {
            undone.uncovered = std::mem::take(&mut self.record.uncovered);
            self.record_reversal(reverted)?;
        }
        undone.restored.retain(|name| !undone.refused.contains(name));
        self.save()?;
        mark.clear()?;
        failure.map_or(Ok(undone), Err)
    }

    /// Whether it could. With `may_be_torn`, the step may have been made only in part.
    fn revert(&self, step: &Step, may_be_torn: bool, syncs: bool) -> Result<bool> {
        let (path, origin) = (self.place(&step.path), step.from.as_deref().map(|from| self.place(from)));
        // A folder on the way may have become a link to elsewhere.
        let is_inside = |path: &PathBuf| {
            !path.ancestors().skip(1).any(Path::is_symlink)
                && path.starts_with(self.workspace.root())
                && !path.iter().any(|part| part == "..")
        };
        if !is_inside(&path) || !origin.iter().all(is_inside) {
            return Ok(may_be_torn && step.before == State::Absent);
        }
        let _openings = [Some(&path), origin.as_ref()].map(|path| path.map(|path| put::Opening::around(path)));
        let _ = fs::remove_file(put::unfinished(&path));
        let now = State::of(&path)?;
        let has_origin = origin.as_ref().map(|origin| origin.symlink_metadata().is_ok());
        if now != step.before || has_origin == Some(false) {
            if has_origin == Some(true) || !self.is_as_left(step, &path, &now, may_be_torn)? {
                return Ok(false);
            }
            origin.as_ref().unwrap_or(&path).parent().map_or(Ok(()), fs::create_dir_all)?;
            match origin {
                Some(origin) => fs::rename(&path, origin)?,
                None => {
                    if !may_be_torn {
                        self.keep_replaced(step, &path, &now, syncs)?;
                    }
                    if !self.restore(step, &path, &now, syncs)? {
                        return Ok(false);
                    }
                }
            }
        }
        if let Some(mode) = step.folder_mode.filter(|_| step.before == State::Folder) {
            fs::set_permissions(path, Permissions::from_mode(mode))?;
        }
        Ok(true)
    }

    /// Whether nobody has changed `path` since the step.
    pub(super) fn is_as_left(&self, step: &Step, path: &Path, now: &State, may_be_torn: bool) -> Result<bool> {
        let Some(after) = &step.after else { return Ok(false) };
        // The permissions of a new file are not known before it is made.
        let is_created = step.before == State::Absent && now.sha256().is_some() && now.sha256() == after.sha256();
        // One kind of thing is removed before another takes its place.
        let is_between = *now == State::Absent && step.from.is_none() && !step.before.is_same_kind(after);
        let is_torn = match (step.grows_to, step.before.sha256()) {
            (Some(end), Some(sha256)) if may_be_torn && now.sha256().is_some() => {
                path.metadata()?.len() < end && files::starts_with(path, &self.file.with_file_name(sha256))?
            }
            _ => false,
        };
        Ok(now == after || is_created || is_between || is_torn || is_index(step))
    }

    fn restore(&self, step: &Step, path: &Path, now: &State, syncs: bool) -> Result<bool> {
        let new = match &step.before {
            State::Other => return Ok(false),
            State::Large { .. } => match self.copy_of(step, &step.before).filter(|copy| copy.exists()) {
                Some(copy) => New::CopyOf(copy),
                None => return Ok(false),
            },
            // A folder stays if something else has been put in it.
            _ if *now == State::Folder && path.read_dir()?.next().is_some() => return Ok(step.before == State::Absent),
            State::Absent => New::Absent,
            State::Folder => New::Folder { mode: step.folder_mode.unwrap_or(0o755) },
            State::Link(target) => New::Link(target.clone()),
            State::File { sha256, mode } => {
                let copy = self.file.with_file_name(sha256);
                ensure!(State::of(&copy)?.sha256() == Some(sha256), "its copy in {} is damaged", copy.display());
                if step.grows_to.is_some() {
                    File::options().write(true).open(path)?.set_len(copy.metadata()?.len())?;
                    return Ok(true);
                }
                // The file takes these from its copy. With an old time, a build would not notice the change.
                fs::set_permissions(&copy, Permissions::from_mode(*mode))?;
                File::open(&copy)?.set_modified(std::time::SystemTime::now())?;
                New::CopyOf(copy)
            }
        };
        put::put(self.workspace.root(), path, &new, syncs).map(|()| true)
    }
}
