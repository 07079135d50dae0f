//! SQLite files, which are attached as they are and seen through views with plain names.

use super::check_size;
use crate::tables::cells::Form;
use crate::tables::names::{Names, quoted};
use crate::tables::schema::{CELLS, Column, Table, Type};
use crate::tables::store::Store;
use crate::tables::{Source, sql};
use anyhow::{Context, Result, ensure};
use rusqlite::Connection;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub const SIGNATURE: &[u8] = b"SQLite format 3\0";
/// SQLite's own limit.
const MOST_FILES: i64 = 10;
const LARGEST_COPY: u64 = 1_000_000_000;
/// The endings of the files that hold changes which the main file lacks, or must undo.
const JOURNALS: [&str; 2] = ["-wal", "-journal"];
/// How many rows of a table show what its columns hold, and how long they may take.
const SAMPLE_ROWS: usize = 20_000;
const SAMPLE_TIME: Duration = Duration::from_secs(1);
const DAMAGED: &str = "it can't be read as an SQLite file; restore it, or export its tables as CSV";

pub fn load(source: &Source, store: &mut Store) -> Result<()> {
    let attached = "SELECT count(*) FROM pragma_database_list WHERE seq > 1";
    let attached: i64 = store.connection.query_row(attached, [], |row| row.get(0))?;
    ensure!(attached < MOST_FILES, "only {MOST_FILES} SQLite files can be queried together; name fewer");
    let schema = format!("file_{attached}");
    let address = address(&fs::canonicalize(&source.path)?, store)?;
    store.connection.execute(&format!("ATTACH ? AS {schema}"), [address]).context(DAMAGED)?;

    let count = store.tables.len();
    for original in table_names(&store.connection, &schema).context(DAMAGED)? {
        // A view may need a function or a table that is missing here. The other tables are still of use.
        let Ok(fields) = fields(&store.connection, &schema, &original) else { continue };
        add_view(store, &source.name, &schema, &original, fields)?;
    }
    ensure!(store.tables.len() > count, "it has no tables");
    Ok(())
}

/// A column may hold anything, whatever it declares. One with numbers among texts gets a companion with only the numbers.
fn add_view(store: &mut Store, file: &str, schema: &str, original: &str, fields: Vec<Field>) -> Result<()> {
    let (name, source) = (store.names.table(original), format!("{schema}.{}", quoted(original)));
    let (mut names, mut columns, mut selected, mut cells) = (Names::default(), Vec::new(), Vec::new(), Vec::new());
    let own_names: Vec<String> =
        (1..).zip(&fields).map(|(position, field)| names.column(&field.name, position)).collect();
    let connection = &store.connection;
    let tallies: Vec<_> = sql::within_limit(connection, SAMPLE_TIME, store.stop, || {
        fields.iter().map_while(|field| tally(connection, &source, &quoted(&field.name)).ok()).collect()
    });
    for (index, (field, own_name)) in fields.into_iter().zip(own_names).enumerate() {
        let (value, [count, texts, numbers, dates]) =
            (quoted(&field.name), tallies.get(index).copied().unwrap_or_default());
        let kind = match field.kind {
            _ if count == 0 => field.kind,
            _ if dates == count => Type::Date,
            _ if texts > 0 => Type::Text,
            Type::Integer => Type::Integer,
            _ if numbers == count => Type::Real,
            _ => field.kind,
        };
        let mut column =
            Column { title: Some((field.name, Form::Text)), refers_to: field.parent, ..Column::new(own_name, kind) };
        selected.push(format!("{value}{} AS {}", if kind == Type::Text { " COLLATE NOCASE" } else { "" }, column.name));
        let form = format!("CASE typeof({value}) WHEN 'text' THEN 't' WHEN 'blob' THEN NULL ELSE 'l' END");
        cells.push(format!("coalesce({form} || {value}, '') COLLATE cell AS {}{CELLS}", column.name));
        let companion =
            (kind == Type::Text && numbers * 2 > count).then(|| names.unique(&format!("{}_num", column.name)));
        column.numeric_companion.clone_from(&companion);
        let remark = Some(format!("{} as a number", column.name));
        columns.push(column);
        if let Some(name) = companion {
            selected.push(format!(
                "CASE WHEN CAST({value} AS NUMERIC) = {value} THEN CAST({value} AS NUMERIC) END AS {name}"
            ));
            cells.push(format!("'' COLLATE cell AS {name}{CELLS}"));
            columns.push(Column { remark, ..Column::new(name, Type::Real) });
        }
    }
    selected.extend(if store.keeps_cells { cells } else { Vec::new() });
    connection.execute(&format!("CREATE TEMP VIEW {name} AS SELECT {} FROM {source}", selected.join(", ")), [])?;
    store.tables.push(Table { name, file: file.into(), columns, ..Table::default() });
    Ok(())
}

/// How many of a column's first values there are, and how many of them are text, spell a number, and are ISO dates.
fn tally(connection: &Connection, table: &str, column: &str) -> rusqlite::Result<[i64; 4]> {
    let sql = format!(
        "SELECT count(v), count(iif(typeof(v) = 'text', 1, NULL)), count(iif(CAST(v AS NUMERIC) = v, 1, NULL)), \
         count(iif(v GLOB '[0-9][0-9][0-9][0-9]-[01][0-9]-[0-3][0-9]*', 1, NULL)) \
         FROM (SELECT {column} AS v FROM {table} LIMIT {SAMPLE_ROWS})"
    );
    connection.query_row(&sql, [], |row| Ok([row.get(0)?, row.get(1)?, row.get(2)?, row.get(3)?]))
}

/// An immutable file is read without locks or side files. That would ignore a journal, so such a file is copied.
fn address(path: &Path, store: &mut Store) -> Result<String> {
    let is_pending = |ending: &&str| fs::metadata(with_ending(path, ending)).is_ok_and(|journal| journal.len() > 0);
    let pending: Vec<&str> = JOURNALS.into_iter().filter(is_pending).collect();
    if pending.is_empty() {
        return Ok(format!("{}?mode=ro&immutable=1", uri(path)));
    }
    check_size(path, LARGEST_COPY)
        .context("it is in use, and must be copied unless you close the program that has it open")?;
    let folder = tempfile::tempdir()?;
    let copy = folder.path().join("copy");
    for ending in pending.into_iter().chain([""]) {
        fs::copy(with_ending(path, ending), with_ending(&copy, ending))?;
    }
    store.copies.push(folder);
    Ok(uri(&copy))
}

fn with_ending(path: &Path, ending: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(ending);
    name.into()
}

fn uri(path: &Path) -> String {
    let mut uri = String::from("file:");
    for byte in path.as_os_str().as_encoded_bytes() {
        if byte.is_ascii_alphanumeric() || *byte == b'/' {
            uri.push(char::from(*byte));
        } else {
            uri.push_str(&format!("%{byte:02X}"));
        }
    }
    uri
}

fn table_names(connection: &Connection, schema: &str) -> rusqlite::Result<Vec<String>> {
    let sql = "SELECT name FROM pragma_table_list \
               WHERE schema = ? AND type IN ('table', 'view') AND name NOT GLOB 'sqlite_*' ORDER BY type, name";
    connection.prepare(sql)?.query_map([schema], |row| row.get(0))?.collect()
}

struct Field {
    name: String,
    kind: Type,
    /// The table and the column that a foreign key refers to, by their names here.
    parent: Option<(String, String)>,
}

fn fields(connection: &Connection, schema: &str, table: &str) -> rusqlite::Result<Vec<Field>> {
    let sql = r#"SELECT own.name, upper(own.type), key."table",
                   coalesce(key."to", (SELECT name FROM pragma_table_info(key."table", ?2) WHERE pk = 1))
                 FROM pragma_table_xinfo(?1, ?2) own LEFT JOIN pragma_foreign_key_list(?1, ?2) key ON key."from" = own.name
                 GROUP BY own.cid"#;
    let field = |row: &rusqlite::Row| {
        let parent = row.get::<_, Option<String>>(2)?.zip(row.get::<_, Option<String>>(3)?);
        let parent = parent.map(|(table, key)| (Names::default().table(&table), Names::default().column(&key, 1)));
        Ok(Field { name: row.get(0)?, kind: declared_type(&row.get::<_, String>(1)?), parent })
    };
    connection.prepare(sql)?.query_map([table, schema], field)?.collect()
}

fn declared_type(declared: &str) -> Type {
    let holds = |parts: &[&str]| parts.iter().any(|part| declared.contains(part));
    if holds(&["INT", "BOOL"]) {
        Type::Integer
    } else if holds(&["REAL", "FLOA", "DOUB", "NUM", "DEC"]) {
        Type::Real
    } else if holds(&["DATE", "TIME"]) {
        Type::Date
    } else {
        Type::Text
    }
}
