//! SQL over tables, logs and the listing of a folder, as a tool.

use super::listing::files_under;
use super::locate::{self, Found};
use super::{Action, Audience, Builtin, Data, Environment, Output};
use crate::files::Stamp;
use crate::protocol::tool_names::QUERY_TABLES;
use crate::tables::{Database, SHOWN_ROWS, Source};
use anyhow::{Result, ensure};
use std::path::{Path, PathBuf};
use std::sync::PoisonError;
use std::sync::atomic::AtomicBool;

/// In a folder that holds more than this, reading every file to count its lines would take too long.
const COUNTED_BYTES: u64 = 200_000_000;
const MOST_FILES: usize = 32;
const MOST_LISTED_FILES: usize = 500_000;

/// Run one SQLite query over tables (CSV, JSON, Excel, SQLite), logs, or a folder's list of files. Without a query, get their columns.
#[derive(serde::Deserialize, schemars::JsonSchema)]
pub struct QueryTables {
    #[schemars(length(min = 1, max = 8))]
    paths: Vec<String>,
    query: Option<String>,
}

/// The latest call's database, which serves the next for as long as its files stay as they are.
pub struct Loaded {
    files: Vec<(PathBuf, Option<Stamp>)>,
    database: Database,
}

impl Builtin for QueryTables {
    const NAME: &'static str = QUERY_TABLES;

    fn prepare(self, environment: &Environment) -> Result<Action> {
        let mut found = Vec::new();
        for given in &self.paths {
            for path in locate::matching(&environment.workspace, given)? {
                found.push(locate::readable(environment, &path)?);
            }
        }
        ensure!(found.len() <= MOST_FILES, "that is over {MOST_FILES} files; give a narrower glob");
        let touches = found.iter().flat_map(|found| found.touches.clone()).collect();
        let environment = environment.clone();
        let run = move |stop: &AtomicBool| {
            let mut latest = environment.tables.lock().unwrap_or_else(PoisonError::into_inner);
            let files = stamps(&found, stop);
            let loaded = match latest.take() {
                Some(loaded) if loaded.files == files => loaded,
                _ => Loaded { files, database: open(&environment, &found, stop)? },
            };
            let database = &latest.insert(loaded).database;
            let Some(query) = self.query.filter(|query| !query.trim().is_empty()) else {
                let notices: String = found.iter().map(|found| found.notice.as_str()).collect();
                // Among a folder's files, names that are like the question's words only mislead.
                let is_listing = found.iter().all(|found| found.path.is_dir());
                let text = notices + &database.describe(if is_listing { "" } else { &environment.focus })?;
                return Ok(Output {
                    text,
                    data: Data::Schema {
                        kind: database.kind(),
                        has_times: database.has_column("time"),
                        outline: database.outline(),
                        query_pattern: database.query_pattern(),
                    },
                });
            };
            // In the loop, one query seldom has to answer the whole task.
            let question = if environment.audience == Audience::Workflow { environment.focus.as_str() } else { "" };
            let rows = database.query(&query, question, SHOWN_ROWS, stop)?;
            let objections = rows.objections.iter().map(|objection| format!("the query {objection}"));
            let notes: String =
                rows.doubts.iter().cloned().chain(objections).map(|note| format!("\n[Note: {note}.]")).collect();
            Ok(Output { text: format!("{rows}{notes}"), data: Data::Rows(rows) })
        };
        Ok(Action { touches, ..Action::reading(run) })
    }
}

fn stamps(found: &[Found], stop: &AtomicBool) -> Vec<(PathBuf, Option<Stamp>)> {
    let mut paths = Vec::new();
    for Found { path, .. } in found {
        paths.push(path.clone());
        if path.is_dir() {
            paths.extend(files_under(path, stop).take(MOST_LISTED_FILES));
        }
    }
    paths.into_iter().map(|path| (path.clone(), Stamp::of(&path))).collect()
}

fn open(environment: &Environment, found: &[Found], stop: &AtomicBool) -> Result<Database> {
    let (folders, files): (Vec<_>, Vec<_>) = found.iter().partition(|found| found.path.is_dir());
    let mut sources = Vec::new();
    for Found { name, path, .. } in files {
        super::read::open(path, name)?;
        sources.push(Source { name: name.clone(), path: path.clone() });
    }
    let scratch = crate::files::private_temporary_folder()?;
    if !folders.is_empty() {
        let path = scratch.path().join("files.csv");
        write_listing(environment, &folders, &path, stop)?;
        sources.push(Source { name: "files".into(), path });
    }
    Database::open(&sources, stop)
}

/// Writes a table with a row for each file under `folders`.
fn write_listing(environment: &Environment, folders: &[&Found], target: &Path, stop: &AtomicBool) -> Result<()> {
    let listed = folders.iter().flat_map(|folder| files_under(&folder.path, stop)).take(MOST_LISTED_FILES + 1);
    let files: Vec<_> = listed.filter_map(|path| Some((path.metadata().ok()?, path))).collect();
    ensure!(files.len() <= MOST_LISTED_FILES, "there are over {MOST_LISTED_FILES} files; give a narrower path");
    ensure!(!files.is_empty(), "there is no file in {}", folders[0].name);
    let counts_lines = files.iter().map(|(status, _)| status.len()).sum::<u64>() <= COUNTED_BYTES;

    let mut table = csv::Writer::from_path(target)?;
    let columns = ["path", "folder", "name", "extension", "bytes", "modified", "lines"];
    let width = columns.len() - usize::from(!counts_lines);
    table.write_record(&columns[..width])?;
    for (status, path) in files {
        let relative = environment.workspace.relative(&path);
        let (folder, name) = relative.rsplit_once('/').unwrap_or((".", &relative));
        let extension = path.extension().unwrap_or_default().to_string_lossy();
        let modified = jiff::ZonedDateTime::try_from(status.modified()?)?.strftime("%F %T").to_string();
        let is_counted = counts_lines && !environment.withholds(QUERY_TABLES, &path);
        let lines = if is_counted { count_lines(&path) } else { None };
        let lines = lines.map_or(String::new(), |lines| lines.to_string());
        let row = [&relative, folder, name, &extension, &status.len().to_string(), &modified, &lines];
        table.write_record(&row[..width])?;
    }
    Ok(table.flush()?)
}

/// Nothing, for a file that is not text.
fn count_lines(path: &Path) -> Option<usize> {
    let bytes = std::fs::read(path).ok().filter(|bytes| !crate::encoding::is_binary(bytes))?;
    Some(bytes.split_inclusive(|byte| *byte == b'\n').count())
}
