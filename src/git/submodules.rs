//! What has changed inside submodules. Git would look there under each one's own configuration, so each is read as a
//! repository of its own.

use super::process::{fields, path_of};
use super::repository::Repository;
use super::{Request, View};
use anyhow::Result;
use std::path::Path;
use std::sync::atomic::AtomicBool;

/// The status or the diff of each submodule in the request's scope that has changes, under its name.
pub fn changes(
    repository: &Repository,
    request: &Request,
    is_withheld: &(dyn Fn(&Path) -> bool + Sync),
    stop: &AtomicBool,
) -> Result<String> {
    let (git, mut text) = (&repository.git, String::new());
    if !matches!(request.view, View::Status | View::Diff)
        || request.revision.as_ref().is_some_and(|own| !own.trim().is_empty())
    {
        return Ok(text);
    }
    let listing = git.output(git.command(&["ls-files", "--stage", "-z"]))?.bytes;
    let entries =
        fields(&listing).filter_map(|entry| entry.strip_prefix(b"160000 ")?.splitn(2, |byte| *byte == b'\t').nth(1));
    for path in entries.map(path_of).filter(|path| repository.is_in_workspace(path)) {
        let (folder, is_whole) = (repository.root.join(&path), repository.is_in_scope(&path));
        let is_checked_out = folder.join(".git").exists() && folder.canonicalize().is_ok_and(|real| real == folder);
        if is_checked_out && (is_whole || repository.scope.starts_with(&path)) {
            let own = Request { path: if is_whole { None } else { request.path.clone() }, ..request.clone() };
            let name = repository.name(&path);
            match super::read(&folder, &own, is_withheld, stop) {
                Ok(view) if view.is_empty() => {}
                Ok(view) => text += &format!("{HEADING}{name}]\n{view}"),
                Err(error) => text += &format!("{HEADING}{name}: it was not looked at, since {error:#}]\n"),
            }
        }
    }
    Ok(text)
}

/// Begins what is said of a submodule. The paths after it are that submodule's.
pub const HEADING: &str = "[In the submodule ";
