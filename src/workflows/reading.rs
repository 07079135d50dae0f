//! How a workflow reads the workspace: through tools, or unannounced where no rule guards a file.

use super::request::Request;
use crate::agent::calls;
use crate::agent::halt::HandBack;
use crate::agent::ledger::Entry;
use crate::agent::mentions::Mentions;
use crate::agent::run::Run;
use crate::languages::Project;
use crate::protocol::tool_names::{OUTLINE, READ_FILE};
use crate::protocol::{Call, Status};
use crate::stage::Stage;
use crate::tables::{self, Kind};
use crate::tools::Data;
use anyhow::{Context, Result};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

const DOCUMENTS: [&str; 9] = ["pdf", "docx", "doc", "txt", "md", "rst", "eml", "html", "htm"];

/// Makes one call for a fresh context. If it is not allowed, the task is handed back.
pub fn call<'r>(run: &'r mut Run, tool: &str, arguments: Value) -> Result<&'r Entry> {
    let call = Call { name: tool.into(), arguments };
    let entry = calls::run_aside(run, &[call])?.last().context("the call has no result")?;
    if entry.result.status == Status::Denied {
        return Err(HandBack::denied(&entry.call).into());
    }
    Ok(entry)
}

/// The hand-back for a file that can't be read. The tool's message has the cause and the way out.
pub fn unreadable(entry: &Entry) -> anyhow::Error {
    HandBack::new(entry.result.content.clone(), "", "mend or replace the file").into()
}

/// The whole text of a file, or of the input.
pub fn read(run: &mut Run, source: &str) -> Result<String> {
    let entry = call(run, READ_FILE, json!({"path": source}))?;
    match &entry.data {
        Data::Document(text) => Ok(text.clone()),
        _ if entry.is_ok() => {
            Err(HandBack::new(format!("{source} is too large to read whole"), "", "ask about a part of it").into())
        }
        _ => Err(unreadable(entry)),
    }
}

/// The project as it would be with the changes of `stage`. It is empty for a role that may not read.
pub fn project(run: &Run, stage: &Stage) -> Project<'static> {
    let mut project = run.environment().project(stage);
    if !run.may_use(READ_FILE) {
        project.read = Box::new(|_| None);
    }
    project
}

/// A stage with no change on it.
pub fn unchanged(run: &Run) -> Stage {
    Stage::new(&run.environment().workspace)
}

/// The file and the first line of each definition of `name`.
pub fn definitions(run: &mut Run, name: &str) -> Result<Vec<(String, usize)>> {
    Ok(match &call(run, OUTLINE, json!({"symbol": name}))?.data {
        Data::Definitions(places) => places.clone(),
        _ => Vec::new(),
    })
}

pub fn path_of(run: &Run, source: &str) -> PathBuf {
    let environment = run.environment();
    let in_workspace = || environment.workspace.root().join(environment.workspace.unescape(source));
    environment.shelf.file(source).unwrap_or_else(in_workspace)
}

pub fn bytes(run: &Run, source: &str) -> usize {
    path_of(run, source).metadata().map_or(0, |status| status.len() as usize)
}

pub fn kind(run: &Run, source: &str) -> Option<Kind> {
    tables::kind_by_content(&path_of(run, source))
}

pub fn is_input(run: &Run, source: &str) -> bool {
    run.input.as_ref().is_some_and(|input| input.handle.as_deref() == Some(source))
}

/// How an answer names a source.
pub fn title(run: &Run, source: &str) -> String {
    if is_input(run, source) { "input".into() } else { source.into() }
}

/// The documents that a task is about: those that it names, with those in its folders, or else all there are.
pub fn documents(run: &Run, request: &Request) -> Vec<String> {
    let Mentions { files: named, folders, .. } = &request.named;
    let is_meant = |name: &String| {
        let is_inside = folders.iter().any(|folder| Path::new(name).starts_with(folder));
        named.contains(name) || is_inside || named.is_empty() && folders.is_empty()
    };
    let is_document = |name: &String| {
        let extension = Path::new(name).extension().unwrap_or_default().to_string_lossy().to_lowercase();
        DOCUMENTS.contains(&extension.as_str()) && !name.starts_with('.') && !run.environment().guards(READ_FILE, name)
    };
    run.environment().workspace.files().into_iter().filter(is_meant).filter(is_document).collect()
}

/// Files that a call has been allowed to query, for a query of the workflow's own.
pub fn sources(run: &Run, paths: &[String]) -> Vec<tables::Source> {
    paths.iter().map(|name| tables::Source { name: name.clone(), path: path_of(run, name) }).collect()
}

/// A name for a new file, for a task that gives none.
pub fn unused_name(run: &Run, stem: &str, extension: &str) -> String {
    let name = |number: usize| {
        if number == 1 { format!("{stem}.{extension}") } else { format!("{stem}-{number}.{extension}") }
    };
    (1..).map(name).find(|name| path_of(run, name).symlink_metadata().is_err()).unwrap_or_default()
}
