//! Makes all of a stage's changes, or none.

use super::mark::{self, Mark, Order};
use super::plan::{Cover, Planned};
use super::record::{State, Step};
use super::{Made, Turn, put, revert};
use crate::files;
use crate::stage::{New, Stage, in_git};
use anyhow::{Context, Result};
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// With more steps than this, all files go to the disk together and not one by one.
pub const SYNCED_STEPS: usize = 200;

impl Turn {
    /// Gives what the user should know of how it was done.
    pub fn apply(&mut self, stage: &Stage) -> Result<Vec<String>> {
        let _lock = mark::lock(&self.workspace)?;
        revert::finish_marked(self.sessions(), &self.workspace)?;
        let plan = self.plan(stage)?;
        let mark = self.record(stage, &plan)?;
        if stage.backup.is_none()
            && let Err(error) = self.perform(&plan, stage.is_from_command)
        {
            self.take_back(mark)?;
            return Err(error.context("nothing was changed"));
        }
        if plan.iter().any(|planned| planned.cover == Cover::Passing) {
            // Once the record no longer fits the mark, the change stands.
            self.record.steps.truncate(mark.order.steps.start);
            let recorded = plan.iter().filter(|planned| planned.cover == Cover::Recorded);
            self.record.steps.extend(recorded.map(|planned| planned.step.clone()));
            self.save()?;
            put::remove_held(self.workspace.root());
        }
        mark.clear()?;
        if plan.iter().any(|planned| planned.cover == Cover::Recorded && in_git(&planned.path)) {
            self.record.repositories = self.repositories();
            self.save()?;
        }

        let mut notes = Vec::new();
        for Planned { path, step, cover, links, .. } in plan {
            let Step { path: name, from, before, after, grows_to, .. } = step;
            let after = after.unwrap_or(State::Other);
            if links > 1 && grows_to.is_none() && after.sha256().is_some() && cover != Cover::Needless {
                notes.push(format!("{name} had other hard links, which keep the old content."));
            }
            if matches!(cover, Cover::Needless | Cover::Passing) || in_git(&path) {
                continue;
            }
            let slash = if [&before, &after].contains(&&State::Folder) { "/" } else { "" };
            if let Some(from) = from {
                self.made.push(Made { name: from + slash, before: after.clone(), after: State::Absent });
            }
            self.made.push(Made { name: name + slash, before, after });
        }
        Ok(notes)
    }

    /// Drops a stage. If a command has made its changes in the workspace itself, they are taken back. The user may have
    /// saved one of those files meanwhile, so what they hold is kept, and this gives a sentence that says where.
    pub fn discard(&mut self, stage: &Stage) -> Result<Option<String>> {
        if stage.backup.is_none() {
            return Ok(None);
        }
        let _lock = mark::lock(&self.workspace)?;
        let (plan, folder) = (self.plan(stage)?, self.file.with_extension("refused"));
        for Planned { path, new, .. } in
            plan.iter().filter(|planned| planned.cover == Cover::Recorded && !in_git(&planned.path))
        {
            if let Some(New::CopyOf(source)) = new {
                files::create_private_folder(&folder)?;
                files::copy_atomically(source, &folder.join(path))?;
            }
        }
        let mark = self.record(stage, &plan)?;
        self.take_back(mark)?;
        Ok(folder.exists().then(|| format!("The files that were taken back are kept in {}.", folder.display())))
    }

    fn record(&mut self, stage: &Stage, plan: &[Planned]) -> Result<Mark> {
        let (first, uncovered) = (self.record.steps.len(), self.record.uncovered.clone());
        let mut record = || -> Result<Mark> {
            for Planned { path, step, cover, .. } in plan {
                if *cover == Cover::Named {
                    self.record.uncovered.insert(step.path.clone());
                } else if *cover == Cover::Passing {
                    self.record.steps.push(step.clone());
                } else if *cover == Cover::Recorded {
                    if let Some(sha256) = step.before.sha256() {
                        keep(&stage.old(path), &self.file.with_file_name(sha256), plan.len() <= SYNCED_STEPS)?;
                    }
                    self.record.steps.push(step.clone());
                }
            }
            if plan.len() > SYNCED_STEPS {
                nix::unistd::sync();
            }
            // The mark comes first, so that the record never holds steps which were not made and are not marked.
            let order = Order::new(&self.file, first..self.record.steps.len());
            let mark = Mark::set(self.sessions(), &self.workspace, order)?;
            self.save()?;
            Ok(mark)
        };
        let outcome = record();
        if outcome.is_err() {
            self.record.steps.truncate(first);
            self.record.uncovered = uncovered;
        }
        outcome.context(match stage.backup {
            None => "nothing was changed, because it could not have been undone",
            Some(_) => "the changes were made, but can't be undone",
        })
    }

    fn perform(&self, plan: &[Planned], opens_folders: bool) -> Result<()> {
        let root = self.workspace.root();
        for Planned { path, new, step, length, .. } in plan {
            let path = root.join(path);
            let _opening = opens_folders.then(|| put::Opening::around(&path));
            let outcome = match new {
                None => fs::create_dir(path).map_err(Into::into),
                Some(new) if step.grows_to.is_some() => put::grow(&path, new, *length),
                Some(New::CopyOf(source))
                    if step.before.sha256().is_some() && step.after.as_ref() == Some(&step.before) =>
                {
                    // Only its time has changed, which only its owner can set.
                    let _ = fs::File::open(path)?.set_modified(source.metadata()?.modified()?);
                    Ok(())
                }
                Some(new) => put::put(root, &path, new, plan.len() <= SYNCED_STEPS),
            };
            outcome.with_context(|| format!("can't write {}", step.path))?;
        }
        for planned in plan.iter().rev() {
            if let Some(New::Folder { mode }) = planned.new {
                fs::set_permissions(root.join(&planned.path), Permissions::from_mode(mode))?;
            }
        }
        if plan.len() > SYNCED_STEPS {
            nix::unistd::sync();
        }
        Ok(())
    }
}

/// Copies a file to where its hash names it, unless the session has that content already.
pub fn keep(source: &Path, copy: &Path, syncs: bool) -> Result<()> {
    if !copy.exists() {
        let folder = copy.parent().context("it has no folder")?;
        files::create_private_folder(folder)?;
        put::put(folder, copy, &New::CopyOf(source.into()), syncs)?;
    }
    Ok(())
}
