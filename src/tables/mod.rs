//! Read-only SQL over a user's tables and logs.
//!
//! A small model writes the queries from the description alone, so files are cleaned and typed until the obvious
//! query is the right one. Where a file leaves its meaning open, the result carries a doubt.

mod cells;
mod describe;
mod export;
mod names;
mod read;
mod schema;
mod sql;
mod store;
#[cfg(test)]
mod tests;
mod value;

pub use export::{DEFUSED, Exported, as_one_object, can_export, is_formula, write_texts};
pub use value::{Rows, Value};

use crate::patterns::pattern;
use anyhow::{Result, anyhow, ensure};
use regex::Regex;
use rusqlite::Connection;
use schema::Table;
use sql::Query;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use store::{Pool, Store};
use tempfile::TempDir;

const TABLE_EXTENSIONS: [&str; 14] =
    ["csv", "tsv", "tab", "psv", "json", "jsonl", "ndjson", "xlsx", "xlsm", "xls", "ods", "sqlite", "sqlite3", "db"];

/// A log's usual names, each with the number or date that rotation may add.
static LOG_NAME: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"([._-]log|\.out|\.err|^(log|syslog|messages|maillog|secure|dmesg))([._-][0-9]+)*$"));

/// What stands between two objects of a list.
static NEXT_OBJECT: LazyLock<Regex> = LazyLock::new(|| pattern(r"\}\s*,\s*\{"));
/// The most rows that a model is shown.
pub const SHOWN_ROWS: usize = 200;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Kind {
    #[default]
    Table,
    Log,
}

/// What a file holds, judged by its name alone.
pub fn kind(path: &Path) -> Option<Kind> {
    if TABLE_EXTENSIONS.contains(&extension(path).as_str()) {
        return Some(Kind::Table);
    }
    let name = path.file_name()?.to_string_lossy().to_lowercase();
    LOG_NAME.is_match(&name).then_some(Kind::Log)
}

/// As `kind`, but most JSON files hold settings, so one counts only if it is a list, or is long and full of records.
pub fn kind_by_content(path: &Path) -> Option<Kind> {
    if extension(path) != "json" {
        return kind(path);
    }
    let mut start = Vec::new();
    std::fs::File::open(path).ok()?.take(32_000).read_to_end(&mut start).ok()?;
    let text = String::from_utf8_lossy(&start).replace('\0', "");
    let has_records = text.len() > 3000 && NEXT_OBJECT.find_iter(&text).count() >= 10;
    (has_records || crate::encoding::decode(&start).trim_start().starts_with('[')).then_some(Kind::Table)
}

/// Whether a table's file has a row on each line.
pub fn is_delimited(path: &Path) -> bool {
    ["csv", "tsv"].contains(&extension(path).as_str())
}

#[derive(Clone, Debug)]
pub struct Source {
    /// The path as it is shown to the user. Tables are named after it.
    pub name: String,
    pub path: PathBuf,
}

pub struct Database {
    connection: Mutex<Connection>,
    tables: Vec<Table>,
    /// Copies of SQLite files that were in use. They are removed after the connection has closed.
    _copies: Vec<TempDir>,
}

impl Database {
    /// Loads the sources into a temporary database. The files themselves are only read.
    pub fn open(sources: &[Source], stop: &AtomicBool) -> Result<Self> {
        Self::load(sources, false, stop)
    }

    /// As `open`, for `export` and `texts`.
    pub fn open_to_export(sources: &[Source], stop: &AtomicBool) -> Result<Self> {
        Self::load(sources, true, stop)
    }

    fn load(sources: &[Source], keeps_cells: bool, stop: &AtomicBool) -> Result<Self> {
        ensure!(!sources.is_empty(), "there is no file to query; name a table or a log");
        let load = |pool: Option<Pool>| {
            let mut store = Store::new(keeps_cells, stop)?;
            store.pool = pool;
            for source in sources {
                read::load(source, &mut store).map_err(|error| anyhow!("{}: {error:#}", source.name))?;
            }
            anyhow::Ok(store)
        };
        let mut store = load(None)?;
        // Tables with one header are parts of one table, whose columns have to have one reading.
        if store.tables.iter().any(|one| store.tables.iter().any(|other| one.is_read_unlike(other))) {
            let mut pool = load(Some(Pool::default()))?.pool;
            pool.iter_mut().for_each(|pool| pool.is_full = true);
            store = load(pool)?;
        }
        sql::prepare_connection(&mut store.connection)?;
        Ok(Self { connection: Mutex::new(store.connection), tables: store.tables, _copies: store.copies })
    }

    /// `Log` if every source loaded as a log.
    pub fn kind(&self) -> Kind {
        if self.tables.iter().all(|table| table.kind == Kind::Log) { Kind::Log } else { Kind::Table }
    }

    pub fn table_of(&self, file: &str) -> Option<&str> {
        self.tables.iter().find(|table| table.file == file).map(|table| table.name.as_str())
    }

    pub fn has_column(&self, name: &str) -> bool {
        self.tables.iter().flat_map(|table| &table.columns).any(|column| column.name == name)
    }

    /// What a model must know to write a query that answers `question`.
    pub fn describe(&self, question: &str) -> Result<String> {
        describe::database(&self.connection(), &self.tables, question)
    }

    /// A regular expression for the queries that use only its tables and columns.
    pub fn query_pattern(&self) -> String {
        sql::vocabulary::pattern(&self.tables)
    }

    pub fn outline(&self) -> String {
        describe::outline(&self.tables)
    }

    /// Runs one `SELECT`, and gives its first rows. It gets an objection for each table that it ignores and `question` names.
    pub fn query(&self, sql: &str, question: &str, most_rows: usize, stop: &AtomicBool) -> Result<Rows> {
        let query = Query::new(sql, &self.tables)?;
        let mut rows = sql::rows(&mut self.connection(), &query, most_rows, stop)?;
        // The table of a JSON file's records is named like the file, and those of its lists after that.
        let is_read =
            |table: &Table| self.tables.iter().any(|other| other.name.starts_with(&table.name) && query.names(other));
        let ignored = self
            .tables
            .iter()
            .filter(|table| self.tables.len() > 1 && !is_read(table) && describe::names(question, table));
        rows.objections
            .extend(ignored.map(|table| format!("ignores the table {}, which the question names", table.name)));
        Ok(rows)
    }

    /// Writes all the rows of one `SELECT` to `target`, in the format that its name says.
    pub fn export(&self, sql: &str, target: &Path, stop: &AtomicBool) -> Result<Exported> {
        export::export(&mut self.connection(), Query::new(sql, &self.tables)?, target, stop)
    }

    /// Each table's file, with its header and then its rows as they are written.
    pub fn texts(&self) -> Result<Vec<(String, Vec<Vec<String>>)>> {
        self.tables.iter().map(|table| Ok((table.file.clone(), export::texts(&self.connection(), table)?))).collect()
    }

    fn connection(&self) -> MutexGuard<'_, Connection> {
        self.connection.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}
