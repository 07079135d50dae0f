//! What a stage does that needs the user's word, whatever is allowed.

use super::{New, Stage};
use crate::config::Touch;
use crate::policy::Rules;
use crate::protocol::tool_names::SHELL;
use crate::units;
use anyhow::{Result, ensure};
use std::path::{Path, PathBuf};

/// The largest file that undo keeps.
pub const LARGEST_COPY: u64 = 256_000_000;
/// The most that it keeps for one change.
pub const UNDO_BYTES: u64 = 1_000_000_000;
const JUDGED_ENTRIES: usize = 100_000;

pub fn in_git(path: &Path) -> bool {
    path.iter().any(|part| part == ".git")
}

impl Stage {
    /// Each completes "Note that …". The policy has judged the `judged` paths already.
    pub fn risks(&self, rules: &Rules, judged: &[(PathBuf, Touch)]) -> Vec<String> {
        let (mut risks, mut replaced) = (Vec::new(), 0);
        let (mut guarded, mut destroys_history) = (None, false);
        for (path, change) in self.changes.iter().filter(|(path, _)| self.cache_of(path).is_none()) {
            let old = self.old_status(path);
            let bytes = old.as_ref().filter(|old| old.is_file()).map_or(0, |old| old.len());
            if bytes > LARGEST_COPY && risks.is_empty() {
                let name = self.workspace.relative(path);
                risks.push(format!("undo can't bring back {name}, which is over {}", units::bytes(LARGEST_COPY)));
            }
            replaced += bytes;
            destroys_history |= bytes > 0 && is_history(path, &change.new, &self.old(path));
            let real = self.workspace.root().join(path);
            let is_judged = || {
                let mut written =
                    judged.iter().filter(|(other, touch)| *touch == Touch::Write && rules.protects(SHELL, other));
                written.any(|(other, _)| real.starts_with(other))
            };
            if self.is_from_command && rules.protects(SHELL, &real) && !self.is_in_new_repository(path) && !is_judged()
            {
                guarded.get_or_insert(path);
            }
        }
        if replaced > UNDO_BYTES {
            risks
                .push(format!("it overwrites or deletes over {}, which undo can't all keep", units::bytes(UNDO_BYTES)));
        }
        if destroys_history {
            risks.push("it destroys a part of git's history".into());
        }
        if let Some(path) = guarded {
            risks.push(format!("it changes {}, which is protected", self.workspace.relative(path)));
        }
        risks
    }

    /// The paths that the policy judges it by. A move reads and changes all that is in what it moves.
    pub fn touches(&self) -> Result<Vec<(PathBuf, Touch)>> {
        let (root, mut touches) = (self.workspace.root(), Vec::new());
        for (path, change) in self.changes.iter().filter(|(path, _)| self.cache_of(path).is_none()) {
            // A command may write most of git's files, and `risks` names those that it may not.
            if self.is_from_command && in_git(path) {
                continue;
            }
            let target = root.join(path);
            touches.push((target.clone(), Touch::Write));
            match &change.new {
                New::MovedFrom(source) => {
                    let source = root.join(source);
                    let inside = ignore::WalkBuilder::new(&source).standard_filters(false).build().flatten();
                    for (count, entry) in inside.enumerate() {
                        ensure!(
                            count < JUDGED_ENTRIES,
                            "{} holds too many files to move",
                            self.workspace.relative(&source)
                        );
                        let moved = target.iter().chain(entry.path().strip_prefix(&source)?).collect();
                        touches.extend([
                            (entry.path().into(), Touch::Read),
                            (entry.path().into(), Touch::Write),
                            (moved, Touch::Write),
                        ]);
                    }
                }
                New::CopyOf(source) if self.folder.is_none() => touches.push((source.clone(), Touch::Read)),
                // The diff shows a part of the file.
                New::Bytes(_) | New::Appended(_) | New::CopyOf(_) if target.exists() => {
                    touches.push((target, Touch::Read))
                }
                _ => {}
            }
        }
        Ok(touches)
    }

    pub fn is_in_new_repository(&self, path: &Path) -> bool {
        path.ancestors().any(|folder| folder.ends_with(".git") && !self.old(folder).exists())
    }
}

/// Whether the change loses one of git's objects, or the file by which git knows a repository.
fn is_history(path: &Path, new: &New, old: &Path) -> bool {
    let inside: Vec<_> = path.iter().skip_while(|part| *part != ".git").skip(1).collect();
    let is_object = inside.iter().any(|part| *part == "objects") && !inside.iter().any(|part| *part == "info");
    match new {
        // Git touches an object that it would write again.
        New::CopyOf(source) => is_object && !crate::files::have_same_content(source, old).unwrap_or(false),
        _ => is_object || inside == ["HEAD"] || inside == ["packed-refs"],
    }
}
