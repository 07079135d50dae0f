//! Checks what a script has made against its task.

use crate::agent::run::Run;
use crate::protocol::How;
use crate::stage::{New, Stage, in_git};
use crate::units::list;
use crate::workflows::proposal::Proposal;
use crate::workflows::request::Request;
use crate::workflows::targets::Targets;
use anyhow::{Result, bail, ensure};
use std::path::{Path, PathBuf};

/// What a script did.
pub struct Made {
    pub script: String,
    pub printed: String,
    /// `None` if it changed nothing.
    pub proposal: Option<Proposal>,
    /// The same for the same outputs.
    pub fingerprint: Vec<u8>,
}

/// Gives the change and its fingerprint. Fails with what is wrong with the files that the task names, or with any other.
pub fn examine(run: &Run, request: &Request, targets: &Targets, mut stage: Stage) -> Result<(Proposal, Vec<u8>)> {
    let mut outputs = targets.new_files(request);
    // A name without an extension does not look like a file.
    let is_spelt = |name: &&String| {
        name.starts_with(char::is_uppercase) && request.text.split([' ', ',', '.', '`']).any(|word| word == *name)
    };
    outputs.extend(
        targets.wanted.iter().filter(is_spelt).filter(|name| stage.old_status(name.as_ref()).is_none()).cloned(),
    );
    let writes_all = !outputs.is_empty() && outputs.iter().all(|output| stage.changes.contains_key(Path::new(output)));
    // Where nothing is moved, what it leaves beside the files that were asked for is litter.
    let only_writes = stage.changes.iter().all(|(path, change)| change.new != New::Absent && !in_git(path));
    if writes_all && only_writes && !targets.wanted.iter().any(|item| item.contains('*')) {
        let is_litter = |path: &&PathBuf| {
            stage.old_status(path).is_none() && !outputs.iter().any(|output| Path::new(output).starts_with(path))
        };
        for path in stage.changes.keys().filter(is_litter).cloned().collect::<Vec<_>>() {
            stage.changes.remove(&path);
        }
    }
    let files = stage.files();
    if let Some(missing) =
        outputs.iter().find(|output| files.iter().all(|file| !Path::new(&file.path).ends_with(output)))
    {
        bail!("it does not write {missing}");
    }
    ensure!(!stage.is_empty(), "it changes no file");
    let (fingerprint, notes) = stage.check_products(&outputs, &request.named.files)?;
    let is_asked = |how: How, path: &str| {
        how == How::Created || targets.are_spelt_out(run, path) && (how == How::Changed || request.may_remove)
    };
    let unasked: Vec<&str> =
        files.iter().filter(|file| !is_asked(file.how, &file.path)).map(|file| file.path.as_str()).collect();
    let risks =
        (!unasked.is_empty()).then(|| format!("the task does not ask to delete or rewrite {}", list(unasked, 8)));
    let report = notes.iter().map(|note| format!("Note: {note}.")).collect();
    Ok((Proposal { report, risks: risks.into_iter().collect(), ..Proposal::new(stage) }, fingerprint))
}
