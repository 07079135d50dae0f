//! The columns of the tables and logs that a task is about.

use super::{Evidence, Tables, named};
use crate::agent::run::Run;
use crate::documents;
use crate::index::terms;
use crate::protocol::tool_names::QUERY_TABLES;
use crate::tables::{self, Kind};
use crate::tools::Data;
use crate::workflows::outcome::Action;
use crate::workflows::reading;
use crate::workflows::request::Request;
use anyhow::Result;
use serde_json::json;
use std::path::Path;

const MOST_TABLES: usize = 8;

/// The named tables and long logs, or with no source those that the task can only be about.
pub fn add_named(run: &mut Run, request: &Request, evidence: &mut Evidence) -> Result<()> {
    let is_long = |source: &String| reading::bytes(run, source) > named::SHORT_BYTES;
    let is_data = |source: &&String| match reading::kind(run, source) {
        Some(kind) => kind == Kind::Table || is_long(source),
        None => reading::is_input(run, source),
    };
    let paths = match &evidence.sources[..] {
        [] => unnamed(run, &request.text),
        sources => sources.iter().filter(is_data).cloned().collect(),
    };
    // Piped input has no name to tell its kind by.
    let piped = paths.iter().find(|path| reading::is_input(run, path)).map(is_long);
    let described = describe(run, paths)?;
    let holds_rows = |(tables, has_times): &(Tables, bool)| {
        piped.is_none_or(|is_long| tables.kind == Kind::Table || *has_times && is_long)
    };
    evidence.tables = described.filter(holds_rows).map(|(tables, _)| tables);
    Ok(())
}

/// What a query runs on where there is no table: the lines of the named files, or the list of a folder's files.
pub fn add_for_query(run: &mut Run, request: &Request, evidence: &mut Evidence, action: Action) -> Result<()> {
    if evidence.tables.is_none() && action != Action::ListFiles {
        named::correct(run, request, evidence)?;
    }
    let paths = match (action, &request.named.folders[..]) {
        (Action::ListFiles, []) => vec![".".into()],
        (Action::ListFiles, folders) => folders.into(),
        _ if evidence.tables.is_some() => return Ok(()),
        _ => evidence
            .sources
            .iter()
            .filter(|path| tables::kind(path.as_ref()).is_some() || !documents::is_packaged(path.as_ref()))
            .cloned()
            .collect(),
    };
    evidence.tables = describe(run, paths)?.map(|(tables, _)| tables);
    Ok(())
}

/// The files' columns, and whether they have times. `None` if there are no files, or they can't be queried.
fn describe(run: &mut Run, paths: Vec<String>) -> Result<Option<(Tables, bool)>> {
    if paths.is_empty() {
        return Ok(None);
    }
    let entry = reading::call(run, QUERY_TABLES, json!({"paths": paths}))?;
    let description = entry.result.content.clone();
    Ok(match entry.data.clone() {
        Data::Schema { kind, has_times, query_pattern } => {
            Some((Tables { paths, kind, description, query_pattern }, has_times))
        }
        _ => None,
    })
}

/// The workspace's tables and logs that `text` calls by a word of their name, or all if it holds nothing else.
fn unnamed(run: &Run, text: &str) -> Vec<String> {
    let mut files = run.environment().workspace.files();
    files.retain(|name| !name.starts_with('.'));
    let is_data = |name: &String| {
        tables::kind(name.as_ref()).is_some()
            && !run.environment().guards(QUERY_TABLES, name)
            && reading::kind(run, name).is_some()
    };
    let (mut data, others): (Vec<_>, Vec<_>) = files.into_iter().partition(is_data);
    let words = terms(text);
    let is_called = |name: &String| {
        terms(&Path::new(name).file_stem().unwrap_or_default().to_string_lossy())
            .iter()
            .any(|term| words.contains(term))
    };
    if data.iter().any(is_called) {
        data.retain(is_called);
    } else if others.iter().any(|name| !name.to_lowercase().starts_with("readme")) {
        data.clear();
    }
    // Among code, a table is more often a fixture than the subject.
    let is_among_code = others.iter().filter(|name| crate::languages::is_code(name)).count() > data.len();
    if is_among_code || data.len() > MOST_TABLES { Vec::new() } else { data }
}
