//! Writing and editing files.

use super::{Action, Builtin, Environment, locate};
use crate::config::Allow;
use crate::policy::{Workspace, is_file, walk};
use anyhow::{Context, Result, bail, ensure};
use std::io::Read;
use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

/// A change holds the old text, the new text and their diff in memory.
const LARGEST_FILE: u64 = 16 << 20;
const MOST_FILES: usize = 200;

/// Create a file, or replace all that is in it.
#[derive(serde::Deserialize, schemars::JsonSchema)]
pub struct WriteFile {
    path: String,
    content: String,
}

/// Change part of a file by replacing old with new. Fails unless old is in the file exactly once.
#[derive(serde::Deserialize, schemars::JsonSchema)]
pub struct EditFile {
    path: String,
    old: String,
    new: String,
}

/// Add lines at the end of a file.
#[derive(serde::Deserialize, schemars::JsonSchema)]
pub struct AppendFile {
    path: String,
    text: String,
}

/// Replace a name or word wherever it stands, in all files or under path.
#[derive(serde::Deserialize, schemars::JsonSchema)]
pub struct ReplaceAll {
    old: String,
    new: String,
    path: Option<String>,
}

impl Builtin for WriteFile {
    const NAME: &'static str = "write_file";
    const NEEDS: Allow = Allow::Edit;

    fn prepare(self, environment: &Environment) -> Result<Action> {
        ensure!(!self.path.ends_with('/'), "{} names a folder; give a file's path", self.path);
        action(vec![(Original::of(&environment.workspace, &self.path)?, self.content)])
    }
}

impl Builtin for EditFile {
    const NAME: &'static str = "edit_file";
    const NEEDS: Allow = Allow::Edit;

    fn prepare(self, environment: &Environment) -> Result<Action> {
        let (path, original) = (&self.path, Original::of(&environment.workspace, &self.path)?);
        let text = original.existing()?;
        ensure!(!self.old.is_empty(), "old is empty; give the text to replace");
        let [old, mut new] = [&self.old, &self.new].map(|part| original.in_its_form(part));
        ensure!(old != new, "old and new are the same, so nothing would change");
        let place = match (text.find(&old), text.rfind(&old)) {
            (Some(first), Some(last)) if first == last => first..first + old.len(),
            (Some(_), _) => bail!("old is in {path} more than once; include the text around it"),
            _ => {
                new = new.trim().into();
                respaced(text, &old)
                    .with_context(|| format!("old is not in {path}; read the file and copy the text exactly"))?
            }
        };
        let after = [&text[..place.start], &new, &text[place.end..]].concat();
        action(vec![(original, after)])
    }
}

/// The one place where a single line stands with other spacing. Several lines could come out wrongly indented.
fn respaced(text: &str, old: &str) -> Option<Range<usize>> {
    let words: Vec<_> = old.split_whitespace().map(fancy_regex::escape).collect();
    let pattern = fancy_regex::Regex::new(&words.join("[ \\t]*")).ok().filter(|_| old.trim().lines().count() == 1)?;
    let mut places = pattern.find_iter(text).flatten().map(|found| found.range());
    places.next().filter(|_| places.next().is_none())
}

impl Builtin for AppendFile {
    const NAME: &'static str = "append_file";
    const NEEDS: Allow = Allow::Edit;

    fn prepare(self, environment: &Environment) -> Result<Action> {
        let original = Original::of(&environment.workspace, &self.path)?;
        let (text, lines) = (original.text.as_deref().unwrap_or_default(), self.text.trim_end_matches(['\r', '\n']));
        ensure!(!lines.trim().is_empty(), "text is empty");
        // One line end before the text is the model making sure of a new line, not a blank one.
        let lines = lines.strip_prefix('\n').unwrap_or(lines);
        let added = if text.is_empty() || text.ends_with('\n') { format!("{lines}\n") } else { format!("\n{lines}") };
        let after = text.to_owned() + &original.in_its_form(&added);
        action(vec![(original, after)])
    }
}

impl Builtin for ReplaceAll {
    const NAME: &'static str = "replace_all";
    const NEEDS: Allow = Allow::Edit;

    fn prepare(self, environment: &Environment) -> Result<Action> {
        let (workspace, given) = (&environment.workspace, self.path.as_deref().unwrap_or("."));
        ensure!(!self.old.trim().is_empty(), "old is empty; give the text to replace");
        let start = workspace.resolve(given)?;
        ensure!(start.exists(), locate::missing(workspace, given));
        let mut changes = Vec::new();
        for file in walk(&start).build().flatten().filter(is_file) {
            let original = Original::of(workspace, &workspace.relative(file.path()));
            let Ok(original @ Original { text: Some(_), .. }) = original else { continue };
            let [old, new] = [&self.old, &self.new].map(|part| original.in_its_form(part));
            let after = replace_words(original.existing()?, &old, &new);
            if after != original.existing()? {
                changes.push((original, after));
                ensure!(changes.len() <= MOST_FILES, "over {MOST_FILES} files would change; give a narrower path");
            }
        }
        ensure!(!changes.is_empty(), "no file has {} as a whole word", self.old);
        action(changes)
    }
}

/// Leaves `old` alone where it is part of a longer name.
fn replace_words(text: &str, old: &str, new: &str) -> String {
    let is_word = |character: char| character.is_ascii_alphanumeric() || character == '_';
    let (mut replaced, mut copied) = (String::new(), 0);
    for (start, _) in text.match_indices(old) {
        let end = start + old.len();
        if !(old.starts_with(is_word) && text[..start].ends_with(is_word)
            || old.ends_with(is_word) && text[end..].starts_with(is_word))
        {
            replaced.extend([&text[copied..start], new]);
            copied = end;
        }
    }
    replaced + &text[copied..]
}

/// A file as it was when a change was worked out.
#[derive(PartialEq)]
pub struct Original {
    workspace: Workspace,
    given: String,
    path: PathBuf,
    /// Nothing, if there is no such file.
    pub text: Option<String>,
}

impl Original {
    pub fn of(workspace: &Workspace, given: &str) -> Result<Self> {
        let mut original =
            Self { workspace: workspace.clone(), given: given.into(), path: workspace.resolve(given)?, text: None };
        if original.path.exists() {
            let mut file = super::read::open(&original.path, given)?;
            let (status, mut bytes) = (file.metadata()?, Vec::new());
            ensure!(!status.permissions().readonly(), "{given} is read-only");
            ensure!(status.len() <= LARGEST_FILE, "{given} is too large to change with this tool");
            file.read_to_end(&mut bytes).with_context(|| format!("can't read {given}"))?;
            let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
            original.text = Some(text.with_context(|| format!("{given} is not UTF-8 text, so it is left as it is"))?);
        }
        Ok(original)
    }

    fn existing(&self) -> Result<&str> {
        self.text.as_deref().ok_or_else(|| locate::missing(&self.workspace, &self.given))
    }

    /// Models write plain line ends, whatever they were shown.
    fn in_its_form(&self, part: &str) -> String {
        let text = self.text.as_deref().unwrap_or_default();
        let crlf = text.contains("\r\n") && text.matches('\n').count() == text.matches("\r\n").count();
        if crlf { part.replace("\r\n", "\n").replace('\n', "\r\n") } else { part.into() }
    }

    fn name(&self) -> String {
        self.workspace.relative(&self.path)
    }

    fn diff(&self, after: &str) -> String {
        let (name, before) = (self.name(), self.text.as_deref());
        let diff =
            similar::TextDiff::configure().timeout(Duration::from_millis(500)).diff_lines(before.unwrap_or(""), after);
        format!("--- {}\n+++ {name}\n{}", before.map_or("/dev/null", |_| &name), diff.unified_diff())
    }
}

fn action(changes: Vec<(Original, String)>) -> Result<Action> {
    for (original, after) in &changes {
        ensure!(
            original.text.as_ref() != Some(after),
            "{} holds that already, so nothing would change",
            original.name()
        );
    }
    let preview = changes.iter().map(|(original, after)| original.diff(after)).collect();
    let names = changes.iter().map(|(original, _)| original.name()).collect();
    Ok(Action::changing(preview, names, move |_| {
        // The user may have taken a while to approve.
        for (original, _) in &changes {
            let unchanged = Original::of(&original.workspace, &original.given)? == *original;
            ensure!(unchanged, "{} was changed by something else meanwhile; read it again", original.name());
        }
        let mut done = String::new();
        for (original, after) in changes {
            let name = original.name();
            crate::files::write_atomically(&original.path, after.as_bytes())
                .with_context(|| format!("{done}can't write {name}"))?;
            done += &format!("{} {name}. ", if original.text.is_some() { "Changed" } else { "Created" });
        }
        Ok(done.trim_end().into())
    }))
}
