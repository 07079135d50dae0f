//! Finding files, by folder or name.

use super::lines::Lines;
use super::{Action, Builtin, Data, Environment, Output, locate};
use crate::policy::{Workspace, is_file, walk};
use crate::protocol::tool_names;
use anyhow::{Context, Result, ensure};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

const OVERVIEW_ENTRIES: usize = 30;
const COMPARED_ENTRIES: usize = 20_000;
const LISTED_FOLDERS: usize = 12;

/// List the files and folders in a folder.
#[derive(serde::Deserialize, schemars::JsonSchema)]
pub struct ListDir {
    pub path: Option<String>,
}

/// Find files by name in all folders.
#[derive(serde::Deserialize, schemars::JsonSchema)]
pub struct FindFiles {
    /// Part of a name, or a glob like *.py
    pattern: String,
}

impl Builtin for ListDir {
    const NAME: &'static str = tool_names::LIST_DIR;

    fn prepare(self, environment: &Environment) -> Result<Action> {
        let workspace = environment.workspace.clone();
        let locate::Found { path: folder, name, touches, glob, .. } =
            locate::readable(environment, self.path.as_deref().unwrap_or("."))?;
        ensure!(folder.is_dir(), "{} is a file; read_file shows what is in it", workspace.relative(&folder));
        let action = Action::reading(move |_| {
            let mut lines = Lines::default();
            let names = match glob {
                Some(_) => locate::matching(&workspace, &name)?,
                None => {
                    let paths = crate::files::entries(&folder).with_context(|| format!("can't list {name}"))?;
                    paths.iter().map(|path| label(&workspace, path)).collect()
                }
            };
            names.iter().all(|name| lines.push(name));
            Ok(lines.finish("name", "[The folder is empty.]"))
        });
        Ok(Action { touches, ..action })
    }
}

impl Builtin for FindFiles {
    const NAME: &'static str = tool_names::FIND_FILES;

    fn prepare(self, environment: &Environment) -> Result<Action> {
        let (workspace, pattern) = (environment.workspace.clone(), self.pattern.trim_start_matches("./"));
        let glob =
            if pattern.contains(['*', '?', '[', '{']) { format!("**/{pattern}") } else { format!("*{pattern}*") };
        let glob = globset::GlobBuilder::new(&glob).case_insensitive(true).build()?.compile_matcher();
        Ok(Action::reading(move |stop| {
            let mut lines = Lines::default();
            let names = files_under(workspace.root(), stop).map(|path| workspace.relative(&path));
            names.filter(|name| glob.is_match(name)).all(|name| lines.push(&name));
            ensure!(!stop.load(Ordering::Relaxed), "it was stopped");
            let data = if lines.is_empty() { Data::Nothing } else { Data::Plain };
            let unseen = if lines.is_empty() { unseen(&workspace, workspace.root()) } else { String::new() };
            Ok(Output { text: lines.finish("file", &format!("[No file has such a name.]{unseen}")), data })
        }))
    }
}

/// A glance at the workspace for the start of a task: its files, as deep as a short list allows.
pub fn overview(workspace: &Workspace) -> String {
    let listing = |depth: usize| -> Vec<String> {
        let entries = walk(workspace.root()).hidden(true).max_depth(Some(depth)).build().flatten();
        let shown = entries.filter(|entry| entry.depth() == depth || entry.depth() > 0 && is_file(entry));
        shown.take(OVERVIEW_ENTRIES + 1).map(|entry| label(workspace, entry.path())).collect()
    };
    let fitting = (2..=4).map(listing).take_while(|names| names.len() <= OVERVIEW_ENTRIES).last();
    let mut names = fitting.unwrap_or_else(|| listing(1));
    if let Some(excess) = names.get_mut(OVERVIEW_ENTRIES) {
        *excess = "and more".into();
    }
    if names.is_empty() { "none".into() } else { names.join(", ") }
}

/// The largest folders at the top, each with its commonest kind of file.
pub fn layout(files: &[String]) -> Vec<String> {
    let mut folders: BTreeMap<&str, BTreeMap<&str, usize>> = BTreeMap::new();
    for (folder, rest) in files.iter().filter(|name| !name.starts_with('.')).filter_map(|name| name.split_once('/')) {
        let extension = Path::new(rest).extension().and_then(|extension| extension.to_str()).unwrap_or_default();
        *folders.entry(folder).or_default().entry(extension).or_default() += 1;
    }
    let mut folders: Vec<_> = folders.into_iter().collect();
    folders.sort_by_key(|(_, kinds)| std::cmp::Reverse(kinds.values().sum::<usize>()));
    let describe = |(folder, kinds): &(&str, BTreeMap<&str, usize>)| {
        let total: usize = kinds.values().sum();
        let most = kinds.iter().find(|(extension, count)| !extension.is_empty() && **count * 2 > total);
        let kind = most.map_or(String::new(), |(extension, _)| format!(", mostly `.{extension}`"));
        format!("`{folder}/`: {}{kind}", crate::units::count(total, "file"))
    };
    folders.iter().take(LISTED_FOLDERS).map(describe).collect()
}

/// For a search under `start` that found nothing: a note on the ignored paths, where it has not looked. It may be empty.
pub(super) fn unseen(workspace: &Workspace, start: &Path) -> String {
    let entries = walk(start).build().take(COMPARED_ENTRIES).flatten();
    let seen: BTreeSet<PathBuf> = entries.map(ignore::DirEntry::into_path).collect();
    // A walk that was cut short has not reached the paths after its last.
    let end = seen.last().filter(|_| seen.len() == COMPARED_ENTRIES);
    let folders = seen.iter().filter(|path| path.is_dir() && !path.is_symlink());
    let inside = folders.flat_map(|folder| crate::files::entries(folder).unwrap_or_default());
    let ignored =
        inside.filter(|path| !seen.contains(path) && !path.ends_with(".git") && end.is_none_or(|end| path < end));
    let names: Vec<String> = ignored.map(|path| label(workspace, &path)).collect();
    if names.is_empty() {
        return String::new();
    }
    format!(
        " [Ignored, so only searched when path names it: {}.]",
        crate::units::list(names.iter().map(String::as_str), 6)
    )
}

fn label(workspace: &Workspace, path: &Path) -> String {
    workspace.relative(path) + if path.is_dir() { "/" } else { "" }
}

pub(super) fn files_under(start: &Path, stop: &AtomicBool) -> impl Iterator<Item = PathBuf> {
    walk(start)
        .build()
        .take_while(|_| !stop.load(Ordering::Relaxed))
        .flatten()
        .filter(is_file)
        .map(ignore::DirEntry::into_path)
}
