//! How a confined command can differ from the same command in the user's own shell.

use super::process::Exit;
use super::shell::GRACE;
use crate::config::Touch;
use crate::files::Writers;
use crate::policy::{Sandbox, Script, stand_in_for};
use crate::protocol::How;
use crate::protocol::tool_names::SHELL;
use crate::stage::{Harvest, New, Stage, in_git};
use crate::units::list;
use anyhow::Result;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// How programs say that a rename would cross file systems, as that of a folder on an overlay does.
const CROSSING: [&str; 4] = ["cross-device link", "EXDEV", "[Errno 18]", "os error 18"];

/// How programs say that a name can't be looked up, or an address reached.
const UNREACHABLE: [&str; 9] = [
    "network is unreachable",
    "name resolution",
    "not resolve host",
    "n't resolve host",
    "name or service not known",
    "eai_again",
    "enotfound",
    "unknownhostexception",
    "dial tcp: lookup",
];

/// Why a command's run on an overlay was not what a run in the workspace would have been. Completes "because …".
pub fn of_an_overlay(Harvest { stage, special, .. }: &Harvest, command: &str, exit: &Exit) -> Option<String> {
    let moves = || Script::parse(command).words().any(|word| word == "mv");
    let is_crossing = |signs: &[&str]| signs.iter().any(|sign| exit.output.contains(sign));
    if is_crossing(&CROSSING[..1]) || exit.failure().is_some() && (is_crossing(&CROSSING) || moves()) {
        return Some("a folder can't be renamed on an overlay".into());
    } else if let Some(path) = special.iter().find(|path| stage.cache_of(path).is_none()) {
        return Some(format!(
            "{} is a pipe or has hard links, which an overlay does not keep",
            stage.workspace.relative(path)
        ));
    }
    let is_file =
        |path: &&PathBuf| stage.cache_of(path).is_none() && stage.old_status(path).is_some_and(|old| old.is_file());
    let replaced: Vec<&PathBuf> = stage.changes.keys().filter(is_file).collect();
    let writers = (!replaced.is_empty()).then(Writers::now)?;
    replaced.into_iter().find_map(|path| {
        let name = stage.workspace.relative(path);
        let is_linked = stage.old_status(path)?.nlink() > 1 && stage.changes[path].new != New::Absent && !in_git(path);
        match writers.of(&stage.old(path)) {
            Some(program) => Some(format!("{program} has {name} open")),
            None => is_linked.then(|| format!("{name} has hard links, which an overlay does not keep")),
        }
    })
}

/// Adds to `exit` what the model and the user have to know of the run. Says whether its changes must not be kept.
pub fn describe(exit: &mut Exit, changes: Option<&Stage>, sandbox: &Sandbox) -> Result<bool> {
    let files = changes.map(Stage::files).unwrap_or_default();
    let is_void =
        !exit.left_running.is_empty() && changes.is_some_and(|stage| !stage.is_empty()) && exit.status.is_ok();
    if !exit.left_running.is_empty() {
        let jobs = list(exit.left_running.iter().map(String::as_str), 3);
        let stopped = format!("left {jobs} running, which was stopped after {GRACE:?}");
        if is_void {
            exit.status = Err(format!(
                "{stopped}, so none of its changes were kept; run the job in the foreground, or end the command with `wait` or `kill`"
            ));
            return Ok(true);
        }
        exit.remarks.push(format!("The command {stopped}."));
    }
    let end = exit.output[exit.output.ceil_char_boundary(exit.output.len().saturating_sub(20_000))..].to_lowercase();
    let seems_offline = exit.failure().is_some() && UNREACHABLE.iter().any(|sign| end.contains(sign));
    if seems_offline && sandbox.confines() && !sandbox.settings.network {
        let remark =
            "Commands have no network, so this can't work unless the user sets sandbox_network. Use what is installed.";
        exit.remarks.push(remark.into());
    }
    let is_named = |path: &PathBuf| path.file_name().is_some_and(|name| exit.output.contains(&*name.to_string_lossy()));
    let may_have_missed = exit.failure().is_some() && (exit.output.is_empty() || exit.hidden.iter().any(is_named));
    if !exit.hidden.is_empty() && (may_have_missed || files.iter().any(|file| file.how == How::Created)) {
        let names: Vec<String> = exit.hidden.iter().map(|path| path.to_string_lossy().into()).collect();
        let names = list(names.iter().map(String::as_str), 5);
        exit.remarks
            .push(format!("Hidden from commands, so whatever read, searched or packed them got nothing: {names}."));
    }
    let Some(stage) = changes else { return Ok(false) };
    for (path, change) in &stage.changes {
        if let New::CopyOf(copy) = &change.new
            && let Some(original) = copied_secret(stage, path, copy, &exit.hidden, sandbox)
        {
            std::fs::copy(stage.old(original), copy)?;
            exit.remarks.push(format!("{} is a whole copy all the same.", stage.workspace.relative(path)));
        }
    }
    if sandbox.git.signs && stage.changes.keys().any(|path| path.ends_with(".git/COMMIT_EDITMSG")) {
        exit.remarks.push("The commit is not signed, since commands can't use the user's keys.".into());
    }
    Ok(false)
}

/// The hidden file whose blank stand-in a command has copied to `path`, if the copy will be hidden too.
fn copied_secret<'h>(
    stage: &Stage,
    path: &Path,
    copy: &Path,
    hidden: &'h [PathBuf],
    sandbox: &Sandbox,
) -> Option<&'h PathBuf> {
    let bytes = |path: &Path| Some(path.metadata().ok()?.len()).filter(|bytes| *bytes > 0);
    let is_of = |own: &&PathBuf| {
        let same_size = bytes(copy).filter(|size| bytes(&stage.old(own)) == Some(*size));
        same_size
            .is_some_and(|size| std::fs::read(copy).is_ok_and(|content| content.starts_with(&stand_in_for(own, size))))
    };
    hidden.iter().find(is_of).filter(|_| sandbox.rules.guards(SHELL, &stage.workspace.root().join(path), Touch::Read))
}

/// A sandbox's own limit would otherwise look like a fault of the command.
pub fn refusal(output: &str, gap: &str) -> Option<String> {
    if CROSSING.iter().any(|sign| output.contains(sign)) {
        return Some("(in the sandbox that can't be renamed in one step, but `mv` moves it)".into());
    }
    let refusals = ["Permission denied", "Operation not permitted", "Read-only file system", "Device or resource busy"];
    refusals.iter().any(|refusal| output.contains(refusal)).then(|| {
        format!("(the sandbox may be the cause: it refuses named sockets, git's settings, and writing outside the workspace and $TMPDIR)\n{gap}")
    })
}
