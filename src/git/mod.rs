//! Git's status, diff, log and blame as pure reading, fit for a repository that is not trusted.
//!
//! The installed git does the work. It runs no other program, writes nothing, and shows neither a withheld file's
//! content nor anything outside the workspace.

mod blame;
mod history;
mod hunks;
mod patch;
mod process;
mod repository;
mod revision;
mod status;
mod submodules;
#[cfg(test)]
mod tests;

pub use hunks::{Hunk, hunks};
pub use submodules::HEADING as SUBMODULE_HEADING;

use anyhow::Result;
use repository::Repository;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::time::Duration;

/// How long one request may take, over all the git processes that it needs.
const TIME_LIMIT: Duration = Duration::from_secs(30);
/// The most bytes of a view that are returned, besides the notes on what was left out.
const MOST_BYTES: usize = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum View {
    Status,
    Diff,
    Staged,
    Log,
    Show,
    Blame,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub view: View,
    /// The file or folder that the view is limited to, absolute and with its links resolved.
    pub path: Option<PathBuf>,
    /// A commit, branch or tag. `Diff` and `Log` also take a range, `A..B` or `A...B`.
    pub revision: Option<String>,
    /// The first and last line for `Blame`, counted from 1.
    pub lines: Option<(usize, usize)>,
}

/// Whether the workspace is in a repository, judged without starting a process.
pub fn is_repository(workspace: &Path) -> bool {
    workspace.canonicalize().is_ok_and(|workspace| repository::find_root(&workspace).is_some())
}

/// The view as text, with paths relative to the workspace. It is empty where there is nothing to show.
pub fn read(
    workspace: &Path,
    request: &Request,
    is_withheld: &(dyn Fn(&Path) -> bool + Sync),
    stop: &AtomicBool,
) -> Result<String> {
    let repository = Repository::open(workspace, request.path.as_deref(), is_withheld, stop, TIME_LIMIT)?;
    let revision = request.revision.as_deref().map(str::trim).filter(|revision| !revision.is_empty());
    let view = match request.view {
        View::Status => status::status(&repository),
        View::Diff => patch::diff(&repository, revision),
        View::Staged => patch::staged(&repository, revision),
        View::Log => history::log(&repository, revision),
        View::Show => history::show(&repository, revision),
        View::Blame => blame::blame(&repository, revision, request.lines),
    };
    Ok(view? + &bounded(submodules::changes(&repository, request, is_withheld, stop)?))
}

/// Cuts a long text at the end of a line, and says so.
fn bounded(mut text: String) -> String {
    if text.len() <= MOST_BYTES {
        return text;
    }
    let limit = text.floor_char_boundary(MOST_BYTES);
    text.truncate(text[..limit].rfind('\n').unwrap_or(limit));
    text + "\n[The rest is cut off. Ask for one path, or for fewer lines.]\n"
}
