//! A project's files, as far as the commands that build and test it depend on them.

use super::is_on_path;
use std::path::{Path, PathBuf};

/// Gives a file's text, if it is there and may be read.
pub type Reader<'a> = Box<dyn Fn(&str) -> Option<String> + 'a>;

pub struct Project<'a> {
    pub root: PathBuf,
    /// Relative paths, without ignored files.
    pub files: Vec<String>,
    pub read: Reader<'a>,
}

impl Project<'_> {
    /// Whether a file is there, even if it is ignored.
    pub(super) fn has(&self, path: &str) -> bool {
        self.files.iter().any(|file| file == path) || self.root.join(path).exists()
    }

    /// Whether the file is there and holds `sign`.
    pub(super) fn says(&self, path: &str, sign: &str) -> bool {
        (self.read)(path).is_some_and(|text| text.contains(sign))
    }

    /// The nearest folder above `path` whose `manifest` holds `sign`. The top one is empty.
    pub(super) fn folder_with<'p>(&self, path: &'p str, manifest: &str, sign: &str) -> Option<&'p str> {
        let folders = Path::new(path).ancestors().skip(1).filter_map(Path::to_str);
        folders.chain([""]).find(|folder| self.says(&beside(folder, manifest), sign))
    }

    /// The target for tests in the Makefile that is nearest above `path`.
    pub(super) fn make_tests(&self, path: &str) -> Option<String> {
        ["test", "check"].into_iter().filter(|_| is_on_path("make")).find_map(|target| {
            let has_target = |folder: &&str| {
                let text = (self.read)(&beside(folder, "Makefile")).unwrap_or_default();
                text.lines().any(|line| line.strip_prefix(target).is_some_and(|rest| rest.trim().starts_with(':')))
            };
            let folder = Path::new(path).ancestors().skip(1).filter_map(Path::to_str).chain([""]).find(has_target)?;
            Some(within(folder, &format!("make {target}")))
        })
    }
}

pub(super) fn folder_of(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

pub(super) fn stem_of(path: &str) -> &str {
    Path::new(path).file_stem().and_then(|stem| stem.to_str()).unwrap_or_default()
}

/// The path of `name` in `folder`, which may be empty.
pub(super) fn beside(folder: &str, name: &str) -> String {
    if folder.is_empty() { name.into() } else { format!("{folder}/{name}") }
}

/// `command`, run in `folder`, which may be empty.
pub(super) fn within(folder: &str, command: &str) -> String {
    if folder.is_empty() { command.into() } else { format!("cd {} && {command}", quoted(folder)) }
}

/// A path as one word of a command.
pub(super) fn quoted(path: &str) -> String {
    // Otherwise it would be taken for a flag.
    let path = if path.starts_with('-') { format!("./{path}") } else { path.into() };
    shlex::try_quote(&path).unwrap_or_default().into()
}

/// The command that gives `program` this text as its input, whatever the text holds.
pub fn with_input(program: &str, text: &str) -> String {
    let end = (0..)
        .map(|extra| format!("END{}", "_".repeat(extra)))
        .find(|end| !text.contains(end.as_str()))
        .unwrap_or_default();
    format!("{program} <<'{end}'\n{}\n{end}", text.trim_end())
}
