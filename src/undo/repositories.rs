//! A task that changed git's state is taken back whole or not at all, since its files and that state only make sense together.

use super::Turn;
use super::record::{State, Step};
use crate::files::{self, Writers};
use crate::stage::in_git;
use anyhow::Result;
use sha2::{Digest, Sha256};
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::Path;
use std::process::{Command, Stdio};

/// Git rewrites this file when it only looks at the others, so its bytes tell nothing.
pub fn is_index(step: &Step) -> bool {
    Path::new(&step.path).ends_with(".git/index")
}

/// Git's own files go by the name of their folder.
pub fn shown(name: &str) -> String {
    let repository = Path::new(name).ancestors().filter(|folder| folder.ends_with(".git")).last();
    repository.map_or(name.into(), |folder| folder.to_string_lossy().into())
}

/// Of the references and of what is staged. None of these commands runs a hook or a filter.
fn fingerprint(folder: &Path) -> String {
    let mut hash = Sha256::new();
    for words in [&["for-each-ref"][..], &["rev-parse", "HEAD"], &["ls-files", "--stage"]] {
        let mut git = Command::new("git");
        git.args(["-c", "core.fsmonitor=false", "--git-dir"])
            .arg(folder)
            .args(words)
            .current_dir(folder.with_file_name(""));
        hash.update(git.stdin(Stdio::null()).output().map_or(Vec::new(), |output| output.stdout));
    }
    files::hex(&hash.finalize())
}

impl Turn {
    /// The fingerprint of each repository that the record's steps change.
    pub(super) fn repositories(&self) -> BTreeMap<String, String> {
        let paths = self.record.steps.iter().map(|step| &step.path).filter(|path| in_git(Path::new(path)));
        let folders: BTreeSet<String> = paths.map(|path| shown(path)).collect();
        folders.into_iter().map(|folder| (folder.clone(), fingerprint(&self.place(&folder)))).collect()
    }

    /// What keeps steps that changed a repository from being taken back whole: each path that has changed since.
    pub(super) fn obstacles(&self, steps: &[Step], writers: &Writers) -> Result<BTreeSet<String>> {
        let (in_repository, others): (Vec<_>, Vec<_>) =
            steps.iter().rev().partition(|step| in_git(Path::new(&step.path)));
        let (mut obstacles, mut seen) = (BTreeSet::new(), HashSet::new());
        let Some(first) = in_repository.first() else { return Ok(obstacles) };
        let mut latest = in_repository.iter().filter(|step| seen.insert(&step.path));
        let has_changed = |step: &&Step| !is_index(step) && State::of(&self.place(&step.path)).ok() != step.after;
        if latest.any(has_changed) || self.repositories() != self.record.repositories {
            obstacles.insert(shown(&first.path));
        }
        // What each path will hold once the later steps have been taken back, and the paths that those move.
        let (mut then, mut moved): (HashMap<&str, State>, Vec<&str>) = Default::default();
        for step in others {
            if moved.iter().any(|folder| Path::new(&step.path).starts_with(folder)) {
                continue;
            }
            let path = self.place(&step.path);
            let now = match then.insert(&step.path, step.before.clone()) {
                Some(state) => state,
                None if path.ancestors().skip(1).any(Path::is_symlink) => State::Absent,
                None => State::of(&path)?,
            };
            if now != step.before && !(self.is_as_left(step, &path, &now, false)? && is_free(step, &path, writers)) {
                obstacles.insert(step.path.clone());
            }
            moved.extend(step.from.iter().flat_map(|origin| [origin.as_str(), &step.path]));
        }
        Ok(obstacles)
    }
}

/// Whether taking the step back would cut no running program off from the file.
pub fn is_free(step: &Step, path: &Path, writers: &Writers) -> bool {
    step.grows_to.is_some() || step.from.is_some() || !writers.still_hold(path)
}
