//! Runs one read-only query within limits.

mod aggregates;
mod checks;
mod dialect;
mod functions;
pub mod tokens;
mod uses;
pub mod vocabulary;

pub use dialect::as_written;

use super::schema::Table;
use super::{Rows, Value};
use anyhow::{Result, anyhow, bail, ensure};
use rusqlite::config::DbConfig;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::limits::Limit;
use rusqlite::{Connection, ErrorCode};
use std::collections::{BTreeSet, HashSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};
use tokens::Token;
use uses::Reference;

const TIME_LIMIT: Duration = Duration::from_secs(20);
/// The most bytes of one text in a result.
const LONGEST_SHOWN: usize = 4000;
/// The most bytes of one text within a query.
const LONGEST_VALUE: i32 = 32_000_000;
const LONGEST_QUERY: usize = 20_000;
const LONGEST_COLUMN_LIST: usize = 800;
const FORBIDDEN_FUNCTIONS: [&str; 2] = ["load_extension", "fts3_tokenizer"];
const ONLY_SELECT: &str = "only one SELECT statement can be run, and the files can't be changed";

/// Makes a loaded database ready for queries, and closes it to changes.
pub fn prepare_connection(connection: &mut Connection) -> Result<()> {
    functions::add(connection)?;
    aggregates::add(connection)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DEFENSIVE, true)?;
    connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, LONGEST_VALUE)?;
    connection.execute_batch("PRAGMA query_only = ON")?;
    Ok(())
}

/// A query that has been checked against its tables, and translated.
pub struct Query<'a> {
    pub tokens: Vec<Token<'a>>,
    pub tables: &'a [Table],
    references: Vec<Reference<'a>>,
}

impl<'a> Query<'a> {
    pub fn new(sql: &'a str, tables: &'a [Table]) -> Result<Self> {
        ensure!(sql.len() <= LONGEST_QUERY, "the query is longer than {LONGEST_QUERY} bytes; shorten it");
        let mut tokens = tokens::split(sql);
        ensure!(tokens.first().is_some_and(|first| first.is_any("select with")), ONLY_SELECT);
        ensure!(!tokens.get(1).is_some_and(|second| second.is(".")), "a name is missing before the dot");
        let references = uses::references(&tokens, tables);
        dialect::translate(&mut tokens, &references)?;
        Ok(Self { tokens, tables, references })
    }

    pub fn names(&self, table: &Table) -> bool {
        self.tokens.iter().any(|token| token.is_name(&table.name))
    }
}

pub fn rows(connection: &mut Connection, query: &Query, most_rows: usize, stop: &AtomicBool) -> Result<Rows> {
    let (rows, mut doubts) =
        select(connection, query, stop, TIME_LIMIT, |connection, sql| run(connection, sql, most_rows))?;
    let objections = within_limit(connection, TIME_LIMIT / 4, stop, || {
        doubts.extend(checks::tie(connection, &query.tokens, &rows));
        checks::objections(connection, &query.tokens, &query.references, &rows)
    });
    let unit = |Reference { column, .. }: &Reference| Some(format!("{} is in {}", column.name, column.unit.as_ref()?));
    let units = Vec::from_iter(BTreeSet::from_iter(query.references.iter().filter_map(unit)));
    Ok(Rows { doubts, units, objections, ..rows })
}

/// Has `read` run the query as SQLite spells it. Gives what that gives, and the doubts about the columns that it read.
pub fn select<T>(
    connection: &mut Connection,
    query: &Query,
    stop: &AtomicBool,
    limit: Duration,
    read: impl FnOnce(&Connection, &str) -> Result<T>,
) -> Result<(T, Vec<String>)> {
    ensure!(!stop.load(Ordering::Relaxed), "the query was stopped");
    let (sender, reads) = mpsc::channel();
    connection.authorizer(Some(move |context: AuthContext| {
        if let AuthAction::Read { table_name, column_name } = context.action {
            // The receiver is gone only once the query has ended.
            let _ = sender.send((table_name.to_lowercase(), column_name.to_string()));
        }
        authorize(&context.action)
    }))?;
    let outcome = within_limit(connection, limit, stop, || read(connection, &tokens::join(&query.tokens)));
    let result = outcome.map_err(|error| explain(&error, query, limit, stop))?;
    Ok((result, doubts(query.tables, &reads.try_iter().collect())))
}

/// Interrupts the statements of `work` once `limit` has passed or `stop` is set.
pub fn within_limit<T>(connection: &Connection, limit: Duration, stop: &AtomicBool, work: impl FnOnce() -> T) -> T {
    let handle = connection.get_interrupt_handle();
    let started = Instant::now();
    thread::scope(|scope| {
        let (_working, ended) = mpsc::channel::<()>();
        scope.spawn(move || {
            while ended.recv_timeout(Duration::from_millis(20)) == Err(RecvTimeoutError::Timeout) {
                if stop.load(Ordering::Relaxed) || started.elapsed() > limit {
                    handle.interrupt();
                }
            }
        });
        work()
    })
}

fn authorize(action: &AuthAction) -> Authorization {
    match action {
        AuthAction::Select | AuthAction::Recursive | AuthAction::Read { .. } => Authorization::Allow,
        AuthAction::Function { function_name } if !FORBIDDEN_FUNCTIONS.contains(function_name) => Authorization::Allow,
        _ => Authorization::Deny,
    }
}

fn run(connection: &Connection, sql: &str, most_rows: usize) -> Result<Rows> {
    let mut statement = connection.prepare(sql)?;
    if !statement.readonly() {
        bail!(ONLY_SELECT);
    }
    let columns: Vec<String> = statement.column_names().map(as_written).collect();
    let mut result = Rows { columns, ..Rows::default() };
    let mut rows = statement.query([])?;
    while let Some(row) = rows.next()? {
        if result.rows.len() == most_rows {
            result.is_cut = true;
            break;
        }
        let mut values = Vec::new();
        for index in 0..result.columns.len() {
            let mut value = Value::from_sql(row.get_ref(index)?);
            if let Value::Text(text) = &mut value
                && text.len() > LONGEST_SHOWN
            {
                *text = format!("{}…", &text[..text.floor_char_boundary(LONGEST_SHOWN)]);
                result.is_cut = true;
            }
            values.push(value);
        }
        result.rows.push(values);
    }
    Ok(result)
}

/// `reads` holds the tables and columns that SQLite read for the query.
fn doubts(tables: &[Table], reads: &HashSet<(String, String)>) -> Vec<String> {
    let mut doubts = Vec::new();
    for table in tables.iter().filter(|table| reads.iter().any(|(name, _)| *name == table.name)) {
        let columns = table.columns.iter().filter(|column| reads.contains(&(table.name.clone(), column.name.clone())));
        let found = table.doubts.iter().chain(columns.flat_map(|column| &column.doubts));
        doubts.extend(found.map(|doubt| format!("{}: {doubt}", table.file)));
    }
    doubts
}

fn explain(error: &anyhow::Error, query: &Query, limit: Duration, stop: &AtomicBool) -> anyhow::Error {
    let (code, message) = match error.downcast_ref() {
        Some(rusqlite::Error::SqlInputError { error, msg, .. }) => (error.code, msg.clone()),
        Some(rusqlite::Error::SqliteFailure(failure, _)) => (failure.code, error.to_string()),
        Some(rusqlite::Error::MultipleStatement) => return anyhow!(ONLY_SELECT),
        _ => return anyhow!("{error}"),
    };
    match code {
        ErrorCode::OperationInterrupted if stop.load(Ordering::Relaxed) => anyhow!("the query was stopped"),
        ErrorCode::OperationInterrupted => {
            anyhow!("the query ran for more than {} seconds; simplify it, or check its joins", limit.as_secs())
        }
        ErrorCode::AuthorizationForStatementDenied => anyhow!(ONLY_SELECT),
        ErrorCode::Unknown => anyhow!("{message}. {}", column_list(query)),
        _ => anyhow!(message),
    }
}

/// Lists the columns of the tables that the query names, or of all tables if it names none.
fn column_list(query: &Query) -> String {
    let names_any = query.tables.iter().any(|table| query.names(table));
    let mut lists = Vec::new();
    for table in query.tables.iter().filter(|table| !names_any || query.names(table)) {
        let columns: Vec<&str> = table.columns.iter().map(|column| column.name.as_str()).collect();
        lists.push(format!("Table {} has the columns {}.", table.name, columns.join(", ")));
    }
    crate::units::brief(&lists.join(" "), LONGEST_COLUMN_LIST)
}
