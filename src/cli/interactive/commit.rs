//! `/commit`. Until the user approves, git is only read. Then their own git runs, with their hooks and their signing.

use crate::agent::halt::Halt;
use crate::cli::ask::TerminalApprover;
use crate::cli::screen::live;
use crate::cli::terminal::Terminal;
use crate::cli::{interrupt, print};
use crate::git::View;
use crate::policy::walk;
use crate::protocol::tool_names::READ_GIT;
use crate::protocol::{Aside, Call, FileDiff, Form};
use crate::setup::session::Session;
use crate::tools::Data;
use anyhow::{Context, Result, bail, ensure};
use serde_json::json;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::AtomicBool;

/// Of the diff that the model reads.
const DIFF_BYTES: usize = 5000;
const LEAST_FILE_BYTES: usize = 200;
const MESSAGE_TOKENS: usize = 40;

struct Draft {
    /// Lines of git's short status.
    files: Vec<String>,
    is_staged: bool,
    /// The untracked files that this session made.
    created: Vec<FileDiff>,
}

/// Commits what is staged. If nothing is, it commits all changes to tracked files, and the session's new files.
pub fn run(session: &mut Session, given: &str) -> Result<()> {
    let mut user = TerminalApprover::if_attended().context("/commit needs a terminal, to ask for your approval")?;
    let draft = gather(session)?;
    if draft.files.is_empty() {
        return print::line("There is nothing to commit.");
    }
    print::line(if draft.is_staged { "Staged:" } else { "Nothing is staged, so this commits:" })?;
    draft.files.iter().try_for_each(|file| print::line(&format!("  {file}")))?;
    if draft.is_staged && !session.workspace.root().join(".git").exists() {
        print::line("  and whatever is staged outside this folder")?;
    }
    let message = if given.is_empty() { write_message(session, &draft)? } else { given.into() };
    print::aside_line(print::BOLD, &format!("Message: {message}"));
    let answer = interrupt::during(|_| user.answer("Commit? [y]es, [e]dit the message first, [N]o:"));
    let edits = match answer.unwrap_or_default().to_lowercase().as_str() {
        "y" | "yes" => false,
        "e" | "edit" => true,
        _ => return print::line("Nothing was committed."),
    };
    interrupt::during(|_| commit(session, &draft, &message, edits))
}

fn gather(session: &Session) -> Result<Draft> {
    let status = read(session, View::Status)?;
    let status = status.split(crate::git::SUBMODULE_HEADING).next().unwrap_or_default();
    let is_cut = status.lines().last().is_some_and(|last| last.starts_with('['));
    let entries = status.lines().skip(1).filter(|line| !line.starts_with('['));
    let (untracked, mut files): (Vec<_>, Vec<_>) = entries.map(String::from).partition(|line| line.starts_with("??"));
    // Git lists the untracked files last.
    ensure!(!is_cut || !untracked.is_empty(), "too many files have changed to list them; commit with git itself");
    if files.iter().any(|line| !line.starts_with(' ')) {
        files.retain(|line| !line.starts_with(' '));
        return Ok(Draft { files, is_staged: true, created: Vec::new() });
    }
    let mut changes = crate::undo::changes_so_far(&session.agent.bench.journal.undo_folder(), &session.workspace)?;
    changes.retain(|change| change.is_new);
    // A folder stands for its files, in git's status and in a move. A walk finds no ignored file.
    let mut created = Vec::new();
    let entries = walk(session.workspace.root()).build().flatten().take_while(|_| !changes.is_empty());
    for entry in entries.filter(|entry| entry.file_type().is_some_and(|kind| !kind.is_dir())) {
        let name = session.workspace.relative(entry.path());
        let holds_it = |path: &str| Path::new(&name).starts_with(path);
        if let Some(change) = changes.iter().rfind(|change| holds_it(&change.name))
            && untracked.iter().any(|line| line.get(3..).is_some_and(holds_it))
            && !session.agent.bench.toolbox.environment.guards(READ_GIT, &name)
        {
            files.push(format!(" A {name}"));
            let body = if change.body.is_empty() { change.title.clone() } else { change.body.clone() };
            created.push(FileDiff { name, body, ..FileDiff::default() });
        }
    }
    Ok(Draft { files, is_staged: false, created })
}

/// As the model's own tool reads it, so that no secret file is shown.
fn read(session: &Session, view: View) -> Result<String> {
    let action =
        session.agent.bench.toolbox.prepare(&Call { name: READ_GIT.into(), arguments: json!({"view": view}) })?;
    Ok(if let Data::Document(text) = (action.run)(&AtomicBool::new(false))?.data { text } else { String::new() })
}

fn write_message(session: &mut Session, draft: &Draft) -> Result<String> {
    let diff = read(session, if draft.is_staged { View::Staged } else { View::Diff })?;
    let parts: Vec<&str> = diff.split("\ndiff --git ").chain(draft.created.iter().map(|file| &*file.body)).collect();
    let share = (DIFF_BYTES / parts.len()).max(LEAST_FILE_BYTES);
    let starts = parts.iter().take(DIFF_BYTES / share).map(|part| part[..part.floor_char_boundary(share)].trim());
    let question = Aside::new(
        "commit",
        starts.collect::<Vec<_>>().join("\n").trim(),
        Form::Line("Message:".into()),
        MESSAGE_TOKENS,
    );
    let mut terminal = Terminal::start();
    match interrupt::during(|stop| session.agent.ask(question, stop, &mut |event| terminal.show(event))) {
        Ok(Some(message)) => Ok(message.trim_end_matches('.').into()),
        Err(error) if !error.is::<Halt>() => Err(error),
        _ => bail!("no message was drafted; give your own as /commit TEXT"),
    }
}

fn commit(session: &Session, draft: &Draft, message: &str, edits: bool) -> Result<()> {
    live::clear();
    let git = |arguments: &[&str]| {
        let status = Command::new("git").args(arguments).current_dir(session.workspace.root()).status();
        ensure!(status.context("can't run git")?.success(), "git failed, so nothing was committed");
        Ok(())
    };
    let created: Vec<String> = draft.created.iter().map(|file| format!(":(literal){}", file.name)).collect();
    let created: Vec<&str> = created.iter().map(String::as_str).collect();
    if !created.is_empty() {
        git(&[&["add", "--intent-to-add", "--"], &created[..]].concat())?;
    }
    let mut arguments = vec!["commit", if edits { "--edit" } else { "--no-edit" }, "--message", message];
    if !draft.is_staged {
        arguments.extend(["--", "."]);
    }
    git(&arguments)
}
