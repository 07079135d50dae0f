//! `sconce undo` and `/undo`.

use super::args::UndoArgs;
use super::print;
use crate::journal::Sessions;
use crate::policy::Workspace;
use crate::protocol::Event;
use crate::setup::Setup;
use crate::undo::{Undone, Way};
use crate::units::brief;
use anyhow::{Context, Result, ensure};
use std::collections::BTreeSet;
use std::path::Path;

const LISTED_FILES: usize = 100;

pub fn run(setup: &Setup, args: &UndoArgs) -> Result<()> {
    let (sessions, mut workspace) =
        (setup.sessions(), Workspace::new(args.directory.as_deref().unwrap_or(Path::new(".")))?);
    let session = args.session.as_ref().map(|name| sessions.resolve(name, Some(workspace.root()))).transpose()?;
    if let Some(id) = session.as_ref().filter(|_| args.directory.is_none()) {
        workspace = Workspace::new(Path::new(&sessions.skim(id, &[])?.header.workspace))?;
    }
    // A session that is running, or damaged, is simply not told.
    let inform = |id: &str, text: String| {
        sessions.reopen(id).and_then(|(mut journal, _)| journal.record(&Event::Note { text })).or(Ok(()))
    };
    undo(&sessions, session.as_deref(), &workspace, Way { skips: args.skip, redoes: args.redo }, inform)
}

/// `inform` tells the session's model.
pub fn undo(
    sessions: &Sessions,
    session: Option<&str>,
    workspace: &Workspace,
    way: Way,
    inform: impl FnOnce(&str, String) -> Result<()>,
) -> Result<()> {
    let (verb, flag) = if way.redoes { ("redo", " --redo") } else { ("undo", "") };
    let Undone { session, task, restored, refused, is_blocked, uncovered } =
        crate::undo::undo(sessions, session, workspace, way)?
            .with_context(|| format!("there is nothing to {verb} in {}", workspace.root().display()))?;
    let list = |names: &BTreeSet<String>| crate::units::list(names.iter().map(String::as_str), LISTED_FILES);
    print::aside_line(
        print::BOLD,
        &format!("{} \"{}\"", if way.redoes { "Redoing" } else { "Undoing" }, brief(&task, 80)),
    );
    if !restored.is_empty() {
        inform(
            &session,
            format!(
                "The user {} the changes to {}.",
                if way.redoes { "brought back" } else { "undid" },
                list(&restored)
            ),
        )?;
        print::line(&format!("Restored {}.", list(&restored)))?;
        if !way.redoes {
            print::aside_line(print::DIM, "`sconce undo --redo` brings back what this replaced.");
        }
    }
    if !uncovered.is_empty() {
        print::warning(&format!(
            "undo covers neither external tools, nor caches, nor very large files, so this stays: {}",
            list(&uncovered)
        ));
    }
    let left = if is_blocked {
        "nothing was restored, because the task's files and git's state go together, and this has changed since"
    } else {
        "left as they are, being open in a program or having changed since"
    };
    ensure!(
        way.skips || refused.is_empty(),
        "{left}: {}; take that change back and {verb} again, or pass over it with `sconce undo{flag} --skip`",
        list(&refused)
    );
    if is_blocked {
        print::aside_line(print::DIM, "The task was passed over, and nothing was restored.");
    }
    Ok(())
}
