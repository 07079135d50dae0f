//! Writing and editing files.

use super::{Action, Builtin, Environment};
use crate::config::Allow;
use crate::policy::Workspace;
use anyhow::{Context, Result, bail, ensure};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// A change holds the old text, the new text and their diff in memory.
const LARGEST_FILE: u64 = 16 << 20;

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

impl Builtin for WriteFile {
    const NAME: &'static str = "write_file";

    fn prepare(self, environment: &Environment) -> Result<Action> {
        ensure!(!self.path.ends_with('/'), "{} names a folder; give a file's path", self.path);
        let change = Change::to(&environment.workspace, self.path)?;
        Ok(change.into_action(self.content))
    }
}

impl Builtin for EditFile {
    const NAME: &'static str = "edit_file";

    fn prepare(self, environment: &Environment) -> Result<Action> {
        let Self { path, mut old, mut new } = self;
        let change = Change::to(&environment.workspace, path.clone())?;
        let text =
            change.before.as_deref().with_context(|| format!("{path} does not exist; write_file creates a file"))?;
        ensure!(!old.is_empty(), "old is empty; give the text to replace");
        // Models write plain line ends, whatever they were shown.
        if text.contains("\r\n") && text.matches('\n').count() == text.matches("\r\n").count() {
            [old, new] = [old, new].map(|part| part.replace("\r\n", "\n").replace('\n', "\r\n"));
        }
        ensure!(old != new, "old and new are the same, so nothing would change");
        let start = text
            .find(&old)
            .with_context(|| format!("old is not in {path}; read the file and copy the text exactly"))?;
        ensure!(text.rfind(&old) == Some(start), "old is in {path} more than once; include the text around it");
        let after = [&text[..start], &new, &text[start + old.len()..]].concat();
        Ok(change.into_action(after))
    }
}

/// A file as it was when the change was worked out.
struct Change {
    workspace: Workspace,
    given: String,
    path: PathBuf,
    before: Option<String>,
}

impl Change {
    fn to(workspace: &Workspace, given: String) -> Result<Self> {
        let path = workspace.resolve(&given)?;
        Ok(Self { before: current(workspace, &path)?, workspace: workspace.clone(), given, path })
    }

    fn into_action(self, after: String) -> Action {
        let name = self.workspace.relative(&self.path);
        let diff = similar::TextDiff::configure()
            .timeout(Duration::from_millis(500))
            .diff_lines(self.before.as_deref().unwrap_or(""), &after);
        let old_name = if self.before.is_some() { name.as_str() } else { "/dev/null" };
        let preview = format!("--- {old_name}\n+++ {name}\n{}", diff.unified_diff());
        let run = move |_: &_| {
            // The user may have taken a while to approve.
            let unchanged = self.workspace.resolve(&self.given)? == self.path
                && current(&self.workspace, &self.path)? == self.before;
            ensure!(unchanged, "{name} was changed by something else meanwhile; read it again");
            crate::files::write_atomically(&self.path, after.as_bytes())
                .with_context(|| format!("can't write {name}"))?;
            Ok(format!("{} {name}.", if self.before.is_some() { "Changed" } else { "Created" }))
        };
        Action { needs: Allow::Edit, preview: Some(preview), run: Box::new(run) }
    }
}

fn current(workspace: &Workspace, path: &Path) -> Result<Option<String>> {
    if !path.exists() {
        return Ok(None);
    }
    let (mut file, name) = (super::read::open(workspace, path)?, workspace.relative(path));
    let status = file.metadata()?;
    ensure!(!status.permissions().readonly(), "{name} is read-only");
    ensure!(status.len() <= LARGEST_FILE, "{name} is too large to change with this tool");
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).with_context(|| format!("can't read {name}"))?;
    match String::from_utf8(bytes) {
        Ok(text) if !text.contains('\0') => Ok(Some(text)),
        _ => bail!("{name} is not UTF-8 text, so it is left as it is"),
    }
}
