//! Finds how tables join, from their declared keys or from the values that they share.

use super::question::Question;
use crate::tables::schema::{Column, Table, Type};
use rusqlite::Connection;
use std::collections::VecDeque;

/// A table's key is looked for among this many of its first columns.
const KEY_COLUMNS: usize = 4;

pub struct Join {
    /// The indexes of the two tables.
    pub ends: [usize; 2],
    pub condition: String,
}

pub fn find(connection: &Connection, tables: &[&Table]) -> Vec<Join> {
    let is_declared = tables.iter().all(|table| table.file == tables[0].file)
        && tables.iter().flat_map(|table| &table.columns).any(|column| column.refers_to.is_some());
    let mut joins: Vec<Join> = Vec::new();
    for (parent_index, parent) in tables.iter().enumerate().filter(|_| tables.len() > 1) {
        let keys = if is_declared { Vec::new() } else { keys(connection, parent) };
        for (child_index, child) in tables.iter().enumerate() {
            for column in &child.columns {
                let may_refer = column.title.is_some()
                    && !have_same_columns(child, parent)
                    && !joins.iter().any(|join| join.ends == [parent_index, child_index]);
                let key = match &column.refers_to {
                    Some((table, key)) => (*table == parent.name).then_some(key),
                    None if may_refer => keys
                        .iter()
                        .find(|key| refers_to(connection, (child, column), (parent, key)))
                        .map(|key| &key.name),
                    None => None,
                };
                joins.extend(key.map(|key| Join {
                    ends: [child_index, parent_index],
                    condition: format!("{}.{} = {}.{key}", child.name, column.name, parent.name),
                }));
            }
        }
    }
    joins
}

/// Those of a table's first columns that have no value twice.
fn keys<'a>(connection: &Connection, table: &'a Table) -> Vec<&'a Column> {
    let is_key = |Column { name, kind, title, .. }: &&Column| {
        let is_unique =
            format!("SELECT count(DISTINCT v) = count(*) FROM (SELECT {name} v FROM {} LIMIT 5000)", table.name);
        (kind.is_text() || *kind == Type::Integer) && title.is_some() && holds(connection, &is_unique)
    };
    table.columns.iter().take(KEY_COLUMNS).filter(is_key).collect()
}

/// Whether most of a column's values are values of that key.
fn refers_to(connection: &Connection, (child, column): (&Table, &Column), (parent, key): (&Table, &Column)) -> bool {
    if key.kind != column.kind && !(key.kind.is_text() && column.kind.is_text()) {
        return false;
    }
    let sample = format!("SELECT DISTINCT {0} v FROM {1} WHERE {0} NOT NULL LIMIT 50", column.name, child.name);
    // Small whole numbers are in any column of ids, so their names have to agree too.
    let is_named_so =
        column.name == key.name && key.name != "id" || Question::new(&parent.name).overlap(&column.name) > 0;
    let is_telling = if key.kind.is_text() || is_named_so { "1" } else { "min(v) > 100" };
    let values = format!("SELECT {} FROM {}", key.name, parent.name);
    holds(connection, &format!("SELECT avg(v IN ({values})) >= 0.8 AND {is_telling} FROM ({sample})"))
}

/// A query that fails, or runs out of time, counts as false.
fn holds(connection: &Connection, sql: &str) -> bool {
    connection.query_row(sql, [], |row| row.get(0)).unwrap_or(false)
}

fn have_same_columns(one: &Table, other: &Table) -> bool {
    one.columns.iter().map(|column| &column.name).eq(other.columns.iter().map(|column| &column.name))
}

/// The first `count` tables, and those on the shortest ways from the first of them to the others.
pub fn path(joins: &[Join], count: usize) -> Vec<usize> {
    let (mut on_path, mut ways, mut seen) = (Vec::from_iter(0..count), VecDeque::from([vec![0]]), vec![0]);
    while let Some(way) = ways.pop_front() {
        let last = way[way.len() - 1];
        for next in joins.iter().filter(|join| join.ends.contains(&last)).flat_map(|join| join.ends) {
            if !seen.contains(&next) {
                seen.push(next);
                on_path.extend(Vec::from_iter(way.iter().filter(|table| next < count && !on_path.contains(table))));
                ways.push_back([&way[..], &[next]].concat());
            }
        }
    }
    on_path
}
