//! Finding files, by folder, name or content.

use super::output::Lines;
use super::{Action, Builtin, Environment, excerpt, locate};
use crate::policy::{Workspace, is_file, walk};
use anyhow::{Context, Result, ensure};
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, SearcherBuilder, sinks::Lossy};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

/// Characters shown of a matching line.
const MATCH_CHARACTERS: usize = 200;
/// The longest line that is searched.
const LINE_BYTES: usize = 16 << 20;
pub const NO_MATCH: &str = "[No line matches.]";
const NEAREST_LINES: usize = 6;
const OVERVIEW_ENTRIES: usize = 30;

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

/// Search for text inside files. Gives the file, line number and line of each match.
#[derive(serde::Deserialize, schemars::JsonSchema)]
pub struct Grep {
    /// Text or a regular expression
    pattern: String,
    /// A file or folder; all files by default
    path: Option<String>,
}

impl Builtin for ListDir {
    const NAME: &'static str = "list_dir";

    fn prepare(self, environment: &Environment) -> Result<Action> {
        let workspace = environment.workspace.clone();
        let folder = locate::readable(environment, self.path.as_deref().unwrap_or("."))?.path;
        ensure!(folder.is_dir(), "{} is a file; read_file shows what is in it", workspace.relative(&folder));
        Ok(Action::reading(move |_| {
            let mut lines = Lines::default();
            let paths = crate::files::entries(&folder)
                .with_context(|| format!("can't list {}", workspace.relative(&folder)))?;
            paths.iter().all(|path| lines.push(&label(&workspace, path)));
            Ok(lines.finish("name", "[The folder is empty.]"))
        }))
    }
}

impl Builtin for FindFiles {
    const NAME: &'static str = "find_files";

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
            Ok(lines.finish("file", "[No file has such a name.]"))
        }))
    }
}

impl Builtin for Grep {
    const NAME: &'static str = "grep";

    fn prepare(self, environment: &Environment) -> Result<Action> {
        let (workspace, start) =
            (environment.workspace.clone(), locate::readable(environment, self.path.as_deref().unwrap_or("."))?);
        let mut builder = RegexMatcherBuilder::new();
        builder.case_smart(true).multi_line(true).crlf(true);
        // What isn't a regular expression, such as `main(`, or finds nothing as one, was meant as text in any case.
        let strict = builder.build(&self.pattern).ok();
        let loose = builder.fixed_strings(true).case_insensitive(true).build(&self.pattern)?;
        Ok(Action::reading(move |stop| {
            let name = |path: &Path| if path == start.path { start.name.clone() } else { workspace.relative(path) };
            let search = |matcher: &RegexMatcher| search(matcher, &start.path, &name, stop).finish("matching line", "");
            let found = strict.iter().chain([&loose]).map(search).find(|found| !found.is_empty());
            let found = found.or_else(|| nearest(&self.pattern, &search));
            ensure!(!stop.load(Ordering::Relaxed), "it was stopped");
            Ok(start.notice.clone() + found.as_deref().unwrap_or(NO_MATCH))
        }))
    }
}

/// For a phrase that is nowhere: the lines that have the most of its rarer words.
fn nearest(phrase: &str, search: &dyn Fn(&RegexMatcher) -> String) -> Option<String> {
    let words = excerpt::terms(&phrase.replace('_', " "));
    let any_word =
        RegexMatcherBuilder::new().case_insensitive(true).fixed_strings(true).crlf(true).build_many(&words).ok()?;
    let found = Some(search(&any_word)).filter(|found| words.len() > 1 && !found.is_empty())?;
    let mut lines: Vec<_> = found.lines().filter(|line| !line.starts_with('[')).collect();
    if lines.len() > NEAREST_LINES {
        lines =
            excerpt::related(&lines, &words.join(" "), NEAREST_LINES).into_iter().map(|index| lines[index]).collect();
    }
    (!lines.is_empty()).then(|| format!("[No line matches. These have some of its words.]\n{}", lines.join("\n")))
}

fn search(matcher: &RegexMatcher, start: &Path, name: &dyn Fn(&Path) -> String, stop: &AtomicBool) -> Lines {
    let mut searcher = SearcherBuilder::new();
    searcher.line_terminator(grep_matcher::LineTerminator::crlf());
    let mut searcher = searcher.binary_detection(BinaryDetection::quit(0)).heap_limit(Some(LINE_BYTES)).build();
    let (mut lines, mut room) = (Lines::default(), true);
    for path in files_under(start, stop) {
        let name = name(&path);
        let sink = Lossy(|number: u64, line: &str| {
            room = lines.push(&format!("{name}:{number}: {}", crate::units::brief(line, MATCH_CHARACTERS)));
            Ok(room)
        });
        let searched =
            std::fs::File::open(&path).and_then(|file| searcher.search_reader(matcher, Stoppable(file, stop), sink));
        if let Err(error) = searched {
            room = lines.push(&format!("[{name} could not be searched: {error}]"));
        }
        if !room {
            break;
        }
    }
    lines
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

fn label(workspace: &Workspace, path: &Path) -> String {
    workspace.relative(path) + if path.is_dir() { "/" } else { "" }
}

fn files_under(start: &Path, stop: &AtomicBool) -> impl Iterator<Item = PathBuf> {
    walk(start)
        .build()
        .take_while(|_| !stop.load(Ordering::Relaxed))
        .flatten()
        .filter(is_file)
        .map(ignore::DirEntry::into_path)
}

/// Ends early when the user interrupts.
struct Stoppable<'a, R>(R, &'a AtomicBool);

impl<R: Read> Read for Stoppable<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.1.load(Ordering::Relaxed) { Ok(0) } else { self.0.read(buffer) }
    }
}
