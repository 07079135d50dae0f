//! The files that git tracks although an ignore file matches them. Git does not ignore those, so neither may a search.

use crate::files::Stamp;
use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{LazyLock, Mutex, PoisonError};

/// For each repository: the stamps of its index and its ignore file, and the files that it had then.
type Known = HashMap<PathBuf, ([Option<Stamp>; 2], Vec<PathBuf>)>;
static KNOWN: LazyLock<Mutex<Known>> = LazyLock::new(Mutex::default);

/// Those under the folder `start` that a walk from there leaves out.
pub fn tracked_but_ignored(start: &Path) -> Vec<PathBuf> {
    let Some(root) = start.ancestors().find(|folder| folder.join(".git").exists()) else { return Vec::new() };
    let stamps = [".git/index", ".gitignore"].map(|name| Stamp::of(&root.join(name)));
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    if known.get(root).is_none_or(|(then, _)| *then != stamps) {
        let names = ls_files(root, &["--cached", "--ignored", "--exclude-standard"]);
        known.insert(root.into(), (stamps, names.iter().map(|name| root.join(name)).collect()));
    }
    let inside = known[root].1.iter().filter(|path| path.starts_with(start) && *path != start);
    // A walk follows a link that it is given as a start.
    let mut files: Vec<_> =
        inside.filter(|path| path.is_file() && path.canonicalize().is_ok_and(|real| real == **path)).cloned().collect();
    if start != root && !files.is_empty() {
        // A walk that starts inside an ignored folder finds its files by itself.
        let found: Vec<_> =
            ignore::WalkBuilder::new(start).hidden(false).build().flatten().map(|entry| entry.into_path()).collect();
        files.retain(|path| !found.contains(path));
    }
    files
}

/// The names that `git ls-files` gives in `folder` for these arguments. It runs no hook and no filter.
pub fn ls_files(folder: &Path, arguments: &[impl AsRef<OsStr>]) -> Vec<PathBuf> {
    let mut git = Command::new("git");
    git.args(["--literal-pathspecs", "-c", "core.fsmonitor=false", "ls-files", "-z"]).args(arguments);
    let listing = git.current_dir(folder).stdin(Stdio::null()).output().map_or(Vec::new(), |output| output.stdout);
    let names = listing.split(|byte| *byte == 0).filter(|name| !name.is_empty());
    let mut paths: Vec<PathBuf> = names.map(|name| OsStr::from_bytes(name).into()).collect();
    paths.dedup();
    paths
}
