//! Writes a query's rows to a file. What is only copied is the cell as it was written, and only what was computed is spelled anew.

mod file;
mod widen;

pub use file::{DEFUSED, as_one_object, can_export, is_formula, write_texts};

use super::cells::{Cell, Form};
use super::schema::{CELLS, Table};
use super::sql::{self, Query};
use super::{Value, is_delimited};
use anyhow::{Result, ensure};
use file::{Field, TableFile};
use rusqlite::Connection;
use rusqlite::types::ValueRef;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::time::Duration;
use twox_hash::XxHash3_64;
use widen::Listed;

const TIME_LIMIT: Duration = Duration::from_secs(120);
const MOST_ROWS: usize = 20_000_000;

#[derive(Default)]
pub struct Exported {
    pub rows: usize,
    pub header: Vec<String>,
    /// The same for the same rows, in any order and under any header.
    pub fingerprint: u64,
    /// Each is the same for a column with the same cells in the same order.
    pub columns: Vec<u64>,
    /// How many of the fields were not copied.
    pub computed: usize,
    pub doubts: Vec<String>,
}

pub fn export(connection: &mut Connection, mut query: Query, target: &Path, stop: &AtomicBool) -> Result<Exported> {
    let listed = widen::widen(&mut query);
    let mut sources = Vec::new();
    for token in &query.tokens {
        sources.extend(query.tables.iter().filter(|table| token.is_name(&table.name)));
    }
    let write = |connection: &Connection, sql: &str| write(connection, sql, &sources, &listed, target);
    let (mut exported, doubts) = sql::select(connection, &query, stop, TIME_LIMIT, write)?;
    exported.doubts.extend(doubts);
    Ok(exported)
}

/// A column of the file, by the indexes of the query's columns.
struct Output {
    title: (String, Form),
    value: usize,
    cell: Option<usize>,
    /// A later column of the same name, which stands for this one where it has another value.
    replacement: Option<usize>,
}

/// A star also gives the columns that loading has added, and those are left out.
fn outputs(names: &[String], sources: &[&Table], listed: &Listed) -> Result<Vec<Output>> {
    let mut cells: Vec<usize> = (0..names.len()).filter(|index| names[*index].contains(CELLS)).collect();
    let first_cell = cells.first().copied().unwrap_or(names.len());
    ensure!(listed.highest_position <= first_cell, "it refers to a column by its position; use its name");
    let mut outputs: Vec<Output> = Vec::new();
    for (value, name) in names.iter().enumerate().filter(|(_, name)| !name.contains(CELLS)) {
        let place = cells.iter().position(|index| names[*index].replace(CELLS, "").eq_ignore_ascii_case(name));
        let cell = place.map(|place| cells.remove(place));
        let column = sources.iter().find_map(|table| table.column(name));
        let is_listed = listed.names.contains(&name.to_lowercase());
        let earlier = outputs.iter_mut().find(|output| names[output.value].eq_ignore_ascii_case(name));
        if let Some(earlier) = earlier.filter(|_| listed.has_star && is_listed) {
            earlier.replacement = Some(value);
        } else if is_listed || column.is_none_or(|column| column.title.is_some()) {
            let title = column.and_then(|column| column.title.clone()).unwrap_or((name.clone(), Form::Text));
            outputs.push(Output { title, value, cell, replacement: None });
        }
    }
    Ok(outputs)
}

fn write(connection: &Connection, sql: &str, sources: &[&Table], listed: &Listed, target: &Path) -> Result<Exported> {
    let mut statement = connection.prepare(sql)?;
    let names: Vec<String> = statement.column_names().map(sql::as_written).collect();
    let outputs = outputs(&names, sources, listed)?;
    let separator = sources.first().and_then(|table| table.separator);
    let mut file = TableFile::new(target, outputs.iter().map(|output| output.title.clone()).collect(), separator)?;
    let has_commas = is_delimited(target) && sources.first().is_some_and(|table| table.has_decimal_commas);
    let header = outputs.iter().map(|output| output.title.0.clone()).collect();
    let mut exported = Exported { header, columns: vec![0; outputs.len()], ..Exported::default() };
    let mut rows = statement.query([])?;
    while let Some(row) = rows.next()? {
        let (mut fields, mut fingerprint) = (Vec::new(), 0);
        for (output, column) in outputs.iter().zip(&mut exported.columns) {
            let (own, value) = (row.get_ref(output.value)?, row.get_ref(output.replacement.unwrap_or(output.value))?);
            ensure!(!matches!(value, ValueRef::Blob(_)), "{} holds binary data; leave it out", names[output.value]);
            let (own, value) = (Value::from_sql(own), Value::from_sql(value));
            let is_kept = own == value || own.number().is_some() && own.number() == value.number();
            let stored = output.cell.filter(|_| is_kept).and_then(|index| row.get_ref(index).ok()?.as_str().ok());
            let cell = stored.and_then(Cell::from_stored);
            exported.computed += usize::from(cell.is_none());
            let field = cell.map_or_else(|| Field::computed(&value, has_commas), |cell| Field::copied(cell, &value));
            for hash in [&mut fingerprint, column] {
                *hash = XxHash3_64::oneshot_with_seed(*hash, field.text.as_bytes());
            }
            fields.push(field);
        }
        exported.rows += 1;
        exported.fingerprint = exported.fingerprint.wrapping_add(fingerprint);
        ensure!(
            exported.rows > 1 || fields.len() > 1 || exported.computed == 0 || !fields[0].text.is_empty(),
            "it finds nothing"
        );
        ensure!(exported.rows <= MOST_ROWS, "it gives over {MOST_ROWS} rows");
        file.add(&fields)?;
    }
    exported.doubts.extend(file.finish(target)?.map(String::from));
    Ok(exported)
}

/// A table's header and then its rows, each cell as it is written but for the spaces around it.
pub fn texts(connection: &Connection, table: &Table) -> Result<Vec<Vec<String>>> {
    let own = Vec::from_iter(table.columns.iter().filter(|column| column.title.is_some()));
    let cells = Vec::from_iter(own.iter().map(|column| format!("{}{CELLS}", column.name)));
    let mut rows =
        vec![own.iter().flat_map(|column| &column.title).map(|(title, _)| file::shown(title).trim().into()).collect()];
    let mut statement = connection.prepare(&format!("SELECT {} FROM {}", cells.join(", "), table.name))?;
    let text = |stored: String| Cell::from_stored(&stored).map_or(String::new(), |cell| cell.text.into());
    for row in statement.query_map([], |row| (0..cells.len()).map(|index| row.get(index).map(text)).collect())? {
        rows.push(row?);
    }
    Ok(rows)
}
