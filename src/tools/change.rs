//! Writing and editing files.

use super::original::{Original, action};
use super::{Action, Builtin, Environment, locate};
use crate::code::replace;
use crate::config::{Allow, Touch};
use crate::policy::{is_file, walk};
use crate::protocol::tool_names;
use crate::stage::Stage;
use anyhow::{Result, ensure};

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
    const NAME: &'static str = tool_names::WRITE_FILE;
    const SHOWS_FILE: bool = true;
    const NEEDS: Allow = Allow::Edit;

    fn prepare(self, environment: &Environment) -> Result<Action> {
        ensure!(!self.path.ends_with('/'), "{} names a folder; give a file's path", self.path);
        let original = Original::of(environment, &self.path)?.unless_changed()?;
        action(environment, vec![(original, self.content)], "")
    }
}

impl Builtin for EditFile {
    const NAME: &'static str = tool_names::EDIT_FILE;
    const SHOWS_FILE: bool = true;
    const NEEDS: Allow = Allow::Edit;

    fn prepare(self, environment: &Environment) -> Result<Action> {
        let original = Original::of(environment, &self.path)?.unless_changed()?;
        let [old, new] = [&self.old, &self.new].map(|part| original.unmasked(part.replace("\r\n", "\n")));
        let (text, old, new) = (original.existing()?, old?, new?);
        ensure!(!old.is_empty(), "old is empty; give the text to replace");
        ensure!(old != new, "old and new are the same, so nothing would change");
        let after = replace::edit(&self.path, text, &old, &new)?;
        action(environment, vec![(original, after)], "")
    }
}

impl Builtin for AppendFile {
    const NAME: &'static str = tool_names::APPEND_FILE;
    const NEEDS: Allow = Allow::Edit;

    fn prepare(self, environment: &Environment) -> Result<Action> {
        let original = Original::of(environment, &self.path)?;
        let mut stage = Stage::new(&environment.workspace);
        original.append(&mut stage, &self.text)?;
        let touches = [original.touches(), stage.touches()?].concat();
        Ok(Action::staged(environment, stage, touches, original.sentence()))
    }
}

impl Builtin for ReplaceAll {
    const NAME: &'static str = tool_names::REPLACE_ALL;
    const NEEDS: Allow = Allow::Edit;

    fn prepare(self, environment: &Environment) -> Result<Action> {
        let (workspace, given) = (&environment.workspace, self.path.as_deref().unwrap_or("."));
        ensure!(!self.old.trim().is_empty(), "old is empty; give the text to replace");
        let mut starts = Vec::new();
        for name in locate::matching(workspace, given)? {
            starts.push(workspace.resolve(&name)?);
            ensure!(starts.last().is_some_and(|start| start.exists()), locate::missing(workspace, given));
        }
        let named = workspace.resolve(given)?;
        let (mut changes, mut skipped) = (Vec::new(), String::new());
        let is_guarded = |path: &std::path::Path| {
            [Touch::Read, Touch::Write].iter().any(|touch| environment.sandbox.rules.guards(Self::NAME, path, *touch))
        };
        let files = starts.iter().flat_map(|start| walk(start).build().flatten());
        for file in files.filter(|file| is_file(file) && (file.path() == named || !is_guarded(file.path()))) {
            let original = Original::of(environment, &workspace.relative(file.path()));
            let original = match original {
                Ok(original) if original.text.is_some() => original,
                Err(error) if skipped.len() < 1000 && holds(file.path(), &self.old) => {
                    skipped += &format!("\nNot changed: {error}.");
                    continue;
                }
                _ => continue,
            };
            let text = original.existing()?;
            let after = replace::replace_at(text, replace::places(text, &self.old), &self.new);
            if after != original.existing()? {
                changes.push((original, after));
                ensure!(changes.len() <= MOST_FILES, "over {MOST_FILES} files would change; give a narrower path");
            }
        }
        ensure!(!changes.is_empty(), "no file has {} as a whole word{skipped}", self.old);
        action(environment, changes, &skipped)
    }
}

/// Whether a text file that can't be changed seems to have `word`.
fn holds(path: &std::path::Path, word: &str) -> bool {
    let start = std::fs::File::open(path).and_then(|file| super::read::part(&file, 0, 1 << 20));
    start.is_ok_and(|bytes| !bytes.contains(&0) && memchr::memmem::find(&bytes, word.as_bytes()).is_some())
}
