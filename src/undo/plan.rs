//! Turns a stage into steps, in an order in which they can be made and taken back.

use super::record::{State, Step};
use super::{Turn, put};
use crate::files::{self, Stamp, Writers};
use crate::stage::{Basis, Change, LARGEST_COPY, New, Stage, UNDO_BYTES, in_git};
use anyhow::{Result, bail, ensure};
use sha2::{Digest, Sha256};
use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

pub struct Planned {
    pub path: PathBuf,
    /// Nothing, for a folder that is only made on the way.
    pub new: Option<New>,
    pub step: Step,
    pub cover: Cover,
    /// Of the file that is there.
    pub length: u64,
    pub links: u64,
}

/// What undo does about a step.
#[derive(Clone, Copy, PartialEq)]
pub enum Cover {
    Recorded,
    /// It is too large to keep.
    Named,
    /// It is recorded only until the whole change is made.
    Passing,
    /// Nothing is lost by it: a cache, a new object of git's, or a file that is only touched.
    Needless,
}

impl Turn {
    /// Fails if the workspace is no longer as the stage takes it to be.
    pub(super) fn plan(&mut self, stage: &Stage) -> Result<Vec<Planned>> {
        let is_deletion = |(_, change): &(&PathBuf, &Change)| change.new == New::Absent;
        let deletions = stage.changes.iter().rev().filter(is_deletion);
        let (mut plan, mut made_folders, mut room) = (Vec::new(), BTreeSet::new(), UNDO_BYTES);
        for (path, change) in deletions.chain(stage.changes.iter().filter(|entry| !is_deletion(entry))) {
            let is_missing = |folder: &&Path| !stage.changes.contains_key(*folder) && !stage.old(folder).exists();
            let mut missing: Vec<_> = path.ancestors().skip(1).take_while(is_missing).collect();
            while let Some(folder) = missing.pop().filter(|_| change.new != New::Absent) {
                if made_folders.insert(folder) {
                    let step = self.step(folder, State::Absent, State::Folder);
                    plan.push(Planned {
                        path: folder.into(),
                        new: None,
                        step,
                        cover: Cover::Recorded,
                        length: 0,
                        links: 0,
                    });
                }
            }
            let mut planned = self.plan_one(stage, path, change)?;
            if planned.cover == Cover::Recorded {
                match room.checked_sub(planned.length) {
                    Some(rest) => room = rest,
                    None => planned.cover = Cover::Named,
                }
            }
            if planned.cover == Cover::Named
                && planned.length > 0
                && planned.step.grows_to.is_none()
                && stage.backup.is_none()
            {
                plan.extend(self.hold(&planned, plan.len()));
            }
            plan.push(planned);
        }
        let is_replaced = |planned: &&Planned| {
            let writes = matches!(planned.new, Some(New::Bytes(_) | New::CopyOf(_))) && planned.step.grows_to.is_none();
            writes && planned.links > 0 && planned.cover != Cover::Needless && stage.backup.is_none()
        };
        let writers = LazyCell::new(Writers::now);
        for Planned { path, step, .. } in plan.iter().filter(is_replaced) {
            if let Some(program) = writers.of(&stage.old(path)) {
                bail!(
                    "{program} has {} open, and would go on writing to the old file, so nothing was changed; stop it first",
                    step.path
                );
            }
        }
        Ok(plan)
    }

    /// Steps that move a file aside which is too large to copy, so that it is not lost if the change breaks off.
    fn hold(&mut self, Planned { path, step, .. }: &Planned, number: usize) -> [Planned; 2] {
        let passing = |path: PathBuf, new, step| Planned {
            path,
            new: Some(new),
            step,
            cover: Cover::Passing,
            length: 0,
            links: 0,
        };
        let held = put::held(number);
        let moved = Step { from: Some(step.path.clone()), ..self.step(&held, State::Absent, step.before.clone()) };
        // This one does nothing, but taking it back frees the name.
        let replaced = Step { before: State::Absent, ..step.clone() };
        [passing(held, New::MovedFrom(path.clone()), moved), passing(path.clone(), New::Absent, replaced)]
    }

    fn step(&mut self, path: &Path, before: State, after: State) -> Step {
        Step { path: self.name(path), from: None, before, after: Some(after), folder_mode: None, grows_to: None }
    }

    fn plan_one(&mut self, stage: &Stage, path: &Path, Change { new, basis }: &Change) -> Result<Planned> {
        let (old, status) = (stage.old(path), stage.old_status(path));
        let length = status.as_ref().filter(|status| status.is_file()).map_or(0, |status| status.len());
        let mut planned = Planned {
            path: path.into(),
            new: Some(new.clone()),
            step: self.step(path, State::Other, State::Other),
            cover: Cover::Needless,
            length,
            links: status.as_ref().filter(|status| status.is_file()).map_or(0, |status| status.nlink()),
        };
        // A link on the way could lead out of the workspace.
        let is_replaced_or_real = |folder: &Path| stage.changes.contains_key(folder) || !stage.old(folder).is_symlink();
        let mut holds = path.ancestors().skip(1).all(is_replaced_or_real);
        if let Some(cache) = stage.cache_of(path).filter(|_| holds) {
            if cache == path && *new == New::Absent {
                planned.step = self.step(path, State::Folder, State::Absent);
                planned.cover = Cover::Named;
            }
            return Ok(planned);
        }
        let before = if status.is_some() { State::of(&old)? } else { State::Absent };
        holds &= match basis {
            Basis::Anything => before == State::Absent || before.sha256().is_some(),
            Basis::Content(sha256) => before.sha256() == Some(sha256),
            Basis::Stamp(Some(stamp)) if stamp.is_folder() => before == State::Folder,
            Basis::Stamp(stamp) => *stamp == status.as_ref().map(Stamp::from),
        };
        ensure!(
            holds,
            "{} was changed by something else meanwhile, so nothing was changed; read it again",
            planned.step.path
        );

        let mode = if let State::File { mode, .. } = before { mode } else { 0o644 };
        let (after, grows_to) = match new {
            New::Absent => (State::Absent, None),
            New::Folder { .. } => (State::Folder, None),
            New::Link(target) => (State::Link(target.clone()), None),
            New::MovedFrom(source) => (State::of(&stage.old(source))?, None),
            New::Bytes(_) | New::Appended(_) => {
                let bytes = stage.content(path)?;
                let start = bytes.get(..length as usize).map(|start| files::hex(&Sha256::digest(start)));
                let grows = matches!(new, New::Appended(_)) || start.as_deref() == before.sha256();
                (State::File { sha256: files::hex(&Sha256::digest(&bytes)), mode }, grows.then_some(bytes.len() as u64))
            }
            New::CopyOf(source) => {
                let after = State::of(source)?;
                let keeps_mode = matches!(after, State::File { mode: new_mode, .. } if new_mode == mode);
                let grows = keeps_mode && before.sha256().is_some() && files::starts_with(source, &old)?;
                (after, grows.then_some(source.metadata()?.len()))
            }
        };
        let is_new_object = before == State::Absent
            && in_git(path)
            && path.iter().any(|part| part == "objects")
            && !stage.is_in_new_repository(path);
        planned.cover = if length > LARGEST_COPY || before == State::Other {
            Cover::Named
        } else if before == after && after != State::Folder || is_new_object {
            Cover::Needless
        } else {
            Cover::Recorded
        };
        let grows_to = grows_to
            .filter(|_| stage.backup.is_none())
            .filter(|end| before.sha256().is_some() && mode & 0o200 != 0 && planned.links == 1 && *end > length);
        if matches!(new, New::Appended(_)) && grows_to.is_none() {
            planned.new = Some(New::Bytes(stage.content(path)?));
        }
        let folder_mode = status.filter(|status| status.is_dir()).map(|status| status.mode());
        planned.step = Step {
            from: if let New::MovedFrom(source) = new { Some(self.name(source)) } else { None },
            folder_mode: stage.folder_modes.get(path).copied().or(folder_mode).map(|mode| mode & 0o7777),
            grows_to,
            ..self.step(path, before, after)
        };
        Ok(planned)
    }
}
