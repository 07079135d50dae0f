//! The columns of the tables and logs that a task is about.

use super::{Evidence, Tables, named};
use crate::agent::kit::stems;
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

/// Any table's description may have these.
const DESCRIBING_WORDS: &str = "table row column file order value first text date like question word";
const MOST_TABLES: usize = 8;
/// A larger table is not loaded on the chance that the task is about it.
const OPTIONAL_BYTES: usize = 20_000_000;

/// The named tables and long logs, or with no source those that the task can only be about.
pub fn add_named(run: &mut Run, request: &Request, evidence: &mut Evidence) -> Result<()> {
    let is_long = |source: &String| reading::bytes(run, source) > named::SHORT_BYTES;
    let is_data = |source: &&String| match reading::kind(run, source) {
        Some(kind) => kind == Kind::Table || is_long(source),
        None => reading::is_input(run, source),
    };
    let (paths, are_optional) = match &evidence.sources[..] {
        [] => unnamed(run, request),
        sources => (sources.iter().filter(is_data).cloned().collect(), false),
    };
    // Piped input has no name to tell its kind by.
    let piped = paths.iter().find(|path| reading::is_input(run, path)).map(is_long);
    let described = describe(run, paths)?;
    let holds_rows = |(tables, has_times): &(Tables, bool)| {
        piped.is_none_or(|is_long| tables.kind == Kind::Table || *has_times && is_long)
    };
    let words = &stems(&request.text) - &stems(DESCRIBING_WORDS);
    let bears_on_it = |tables: &Tables| !are_optional || !stems(&tables.description).is_disjoint(&words);
    evidence.tables =
        described.filter(holds_rows).map(|(tables, _)| Tables { are_optional, ..tables }).filter(bears_on_it);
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
        Data::Schema { kind, has_times, outline, query_pattern } => {
            Some((Tables { paths, kind, description, outline, are_optional: false, query_pattern }, has_times))
        }
        _ => None,
    })
}

/// The tables and logs that the task calls by a word of their name, or else all in its folder, and whether it may as well be
/// about other files.
fn unnamed(run: &Run, request: &Request) -> (Vec<String>, bool) {
    let (mut files, folders) = (run.environment().workspace.files(), &request.named.folders);
    files.retain(|name| {
        !name.starts_with('.') && (folders.is_empty() || folders.iter().any(|own| Path::new(name).starts_with(own)))
    });
    let is_data = |name: &String| {
        tables::kind(name.as_ref()).is_some()
            && !run.environment().guards(QUERY_TABLES, name)
            && reading::kind(run, name).is_some()
    };
    let (mut data, others): (Vec<_>, Vec<_>) = files.into_iter().partition(is_data);
    let words = terms(&request.text);
    let is_called = |name: &String| {
        terms(&Path::new(name).file_stem().unwrap_or_default().to_string_lossy())
            .iter()
            .any(|term| words.contains(term))
    };
    let are_optional =
        !data.iter().any(is_called) && others.iter().any(|name| !name.to_lowercase().starts_with("readme"));
    // Among code, a table is more often a fixture than the subject.
    let code = others.iter().filter(|name| crate::languages::is_code(name)).count();
    if are_optional {
        data.retain(|name| is_small_table(run, name));
    } else if !may_join(run, &data) && data.iter().any(is_called) {
        data.retain(is_called);
    }
    (if code > data.len() || data.len() > MOST_TABLES { Vec::new() } else { data }, are_optional)
}

/// Whether the files are few and small tables, of which one that the task does not name may be needed to join the others.
fn may_join(run: &Run, paths: &[String]) -> bool {
    paths.len() <= MOST_TABLES && paths.iter().all(|path| is_small_table(run, path))
}

fn is_small_table(run: &Run, path: &str) -> bool {
    reading::kind(run, path) == Some(Kind::Table) && reading::bytes(run, path) <= OPTIONAL_BYTES
}
