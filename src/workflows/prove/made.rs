//! Proves the changes that a model has made in the loop. They are in the workspace already, so it is the state before them
//! that has to be staged.

use super::{Base, Grade, Proof};
use crate::agent::run::Run;
use crate::code::Source;
use crate::languages;
use crate::protocol::How;
use crate::stage::{Basis, New};
use crate::workflows::reading::{project, unchanged};
use crate::workflows::request::Request;
use anyhow::Result;

/// How the task's changes so far do. `None` if no code has changed, and no command is demanded.
pub fn changes_made(run: &mut Run, request: &Request, proof: &mut Proof) -> Result<Option<Grade>> {
    let (mut stage, before, mut symbols) = (unchanged(run), run.undo.stage_at(run.first_change), Vec::new());
    let now = project(run, &stage);
    for change in run.changes().iter().filter(|change| change.how != How::Deleted && languages::is_code(&change.path)) {
        let (Some(text), path) = ((now.read)(&change.path), stage.workspace.unescape(&change.path)) else { continue };
        let old = before.as_ref().and_then(|before| before.content(&path).ok()).unwrap_or_default();
        let (old, source) = (crate::encoding::decode(&old), Source::new(&change.path, &text));
        let changed =
            source.definitions.iter().filter(|own| !old.contains(source.slice(own.first..own.last + 1).trim()));
        symbols.extend(changed.map(|own| own.name.clone()));
        // Staged as it is, since a proof covers the files on its stage.
        stage.set(&path, New::Bytes(stage.content(&path)?), Basis::Anything);
    }
    if stage.is_empty() && proof.demanded.is_empty() {
        return Ok(None);
    }
    proof.base = before.map_or(Base::Unknown, Base::Staged);
    // What earlier trials built was for other files.
    run.environment().end_trials();
    proof.grade(run, request, &stage, &symbols).map(Some)
}
