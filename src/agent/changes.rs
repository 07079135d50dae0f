//! Sees for itself which files a task changes, by tool or by command.

use crate::files::Stamp;
use crate::policy::{Workspace, walk};
use crate::protocol::{FileChange, How};
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};
use twox_hash::XxHash3_64;

const WATCHED_ENTRIES: usize = 100_000;
/// Bytes that one survey reads, to tell a changed file from one that was only touched.
const HASHED_BYTES: u64 = 32 << 20;
/// How far file times can be behind the clock.
const CLOCK_LAG: Duration = Duration::from_millis(50);
const HASHED_FILE_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy)]
struct Print {
    stamp: Stamp,
    hash: Option<u64>,
}

/// By relative path. A folder's ends in a slash.
type Survey = BTreeMap<String, Print>;

#[derive(Default)]
pub struct ChangeTracker {
    /// Taken just before the first call that could change anything.
    first: Option<Survey>,
    latest: Survey,
    /// Paths that tools named, which are watched even where the walk ignores them.
    named: BTreeSet<String>,
}

impl ChangeTracker {
    /// Runs `work`, which is known to change `paths`, and gives the paths that changed meanwhile.
    pub fn watch<T>(&mut self, workspace: &Workspace, paths: &[String], work: impl FnOnce() -> T) -> (T, Vec<String>) {
        let new: Vec<_> = paths.iter().filter(|path| self.named.insert((*path).clone())).collect();
        let mut before = self.survey(workspace);
        let first = self.first.get_or_insert_with(|| before.clone());
        // What the user changed between two calls is not the task's doing, and nor is a file that is newly watched.
        let outside = differences(&self.latest, &before).into_iter().map(|change| change.path);
        let ours: BTreeSet<_> = differences(first, &self.latest).into_iter().map(|change| change.path).collect();
        for path in outside.chain(new.into_iter().cloned()).filter(|path| !ours.contains(path)) {
            match before.get(&path) {
                Some(print) => first.insert(path, *print),
                None => first.remove(&path),
            };
        }
        self.latest = before.clone();
        let (started, result) = (SystemTime::now() - CLOCK_LAG, work());
        self.latest = self.survey(workspace);
        // An old file that appears was only ignored until now.
        for (path, print) in &self.latest {
            if print.stamp.is_older_than(started) && !before.contains_key(path) {
                before.insert(path.clone(), *print);
                self.first.get_or_insert_default().insert(path.clone(), *print);
            }
        }
        (result, differences(&before, &self.latest).into_iter().map(|change| change.path).collect())
    }

    /// Since the task began.
    pub fn changes(&self) -> Vec<FileChange> {
        let all = self.first.as_ref().map_or_else(Vec::new, |first| differences(first, &self.latest));
        // A folder is worth naming only when nothing in it is.
        let is_implied = |(change, next): (&FileChange, Option<&FileChange>)| {
            change.path.ends_with('/') && next.is_some_and(|next| next.path.starts_with(&change.path))
        };
        (0..all.len())
            .filter(|index| !is_implied((&all[*index], all.get(index + 1))))
            .map(|index| all[index].clone())
            .collect()
    }

    fn survey(&self, workspace: &Workspace) -> Survey {
        let walked =
            walk(workspace.root()).build().skip(1).take(WATCHED_ENTRIES).flatten().map(ignore::DirEntry::into_path);
        let (mut survey, mut budget) = (Survey::new(), HASHED_BYTES);
        for path in self.named.iter().chain(self.latest.keys()).map(|name| workspace.root().join(name)).chain(walked) {
            let (Some(stamp), Ok(status)) = (Stamp::of(&path), path.symlink_metadata()) else { continue };
            let name = workspace.relative(&path) + if status.is_dir() { "/" } else { "" };
            if survey.contains_key(&name) {
                continue;
            }
            let hash = match self.latest.get(&name).filter(|known| known.stamp == stamp) {
                _ if status.is_dir() => Some(0),
                Some(known) => known.hash,
                None if status.is_file() && stamp.bytes <= HASHED_FILE_BYTES.min(budget) => {
                    budget -= stamp.bytes;
                    std::fs::read(&path).ok().map(|bytes| XxHash3_64::oneshot(&bytes))
                }
                None => None,
            };
            survey.insert(name, Print { stamp, hash });
        }
        survey
    }
}

/// Sorted by path.
fn differences(before: &Survey, after: &Survey) -> Vec<FileChange> {
    let change = |path: &String| {
        let how = match (before.get(path), after.get(path)) {
            (None, _) => How::Created,
            (_, None) => How::Deleted,
            (Some(old), Some(new)) if old.stamp == new.stamp => return None,
            (Some(old), Some(new))
                if old.hash.is_some() && (old.hash, old.stamp.mode) == (new.hash, new.stamp.mode) =>
            {
                return None;
            }
            _ => How::Changed,
        };
        Some(FileChange { path: path.clone(), how })
    };
    before.keys().chain(after.keys()).collect::<BTreeSet<_>>().into_iter().filter_map(change).collect()
}
