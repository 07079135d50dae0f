//! The short description from which a model writes its query.

mod joins;
mod question;
mod shapes;
mod summary;

use super::schema::{Column, Table, Type};
use super::{Kind, Value, sql};
use crate::units;
use anyhow::{Result, anyhow};
use question::Question;
use rusqlite::Connection;
use std::cmp::Reverse;
use std::sync::atomic::AtomicBool;
use std::time::Duration;
use summary::{Scan, Summary};

/// Once the description has this many bytes, the remaining tables get one line each.
const DETAIL_BYTES: usize = 1600;
/// Once it has this many, the remaining tables are only counted.
const LISTING_BYTES: usize = 2800;
const MOST_DETAILED_COLUMNS: usize = 16;
const NAME_LIST_LETTERS: usize = 300;
const SMALL_TABLE_ROWS: usize = 100;
const FIRST_ROWS_BYTES: usize = 300;
const ALL_ROWS_BYTES: usize = 1500;
/// The most tables that a question is taken to be about, and the most joins that are listed.
const MOST_SUBJECTS: usize = 3;
const MOST_JOINS: usize = 14;
const MOST_LINKS: usize = 6;
/// How long one table is examined. What was seen by then is described.
const TIME_LIMIT: Duration = Duration::from_secs(5);

pub fn database(connection: &Connection, tables: &[Table], question: &str) -> Result<String> {
    let question = Question::new(question);
    let relevance = |table: &Table| {
        3 * question.overlap(&table.name)
            + table.columns.iter().map(|column| question.overlap(&column.name)).sum::<usize>()
    };
    let mut ranked: Vec<&Table> = tables.iter().collect();
    ranked.sort_by_cached_key(|table| Reverse(relevance(table)));
    let mut joins =
        sql::within_limit(connection, TIME_LIMIT, &AtomicBool::new(false), || joins::find(connection, &ranked));
    let path = joins::path(&joins, ranked.iter().take(MOST_SUBJECTS).filter(|table| relevance(table) > 0).count());
    joins.sort_by_key(|join| join.ends.iter().filter(|end| !path.contains(end)).count());
    let others = (0..ranked.len()).filter(|index| !path.contains(index));
    let tables: Vec<&Table> = path.iter().copied().chain(others).map(|index| ranked[index]).collect();
    let mut text = String::new();
    for (index, table) in tables.iter().enumerate() {
        if text.len() < DETAIL_BYTES || index < path.len() && text.len() < LISTING_BYTES {
            let details = sql::within_limit(connection, TIME_LIMIT, &AtomicBool::new(false), || {
                details(connection, table, &question)
            });
            text +=
                &details.map_err(|error| anyhow!("{}: table {} can't be read ({error})", table.file, table.name))?;
            text += "\n\n";
        } else if text.len() < LISTING_BYTES {
            text += &format!("Table {}: {}\n", table.name, name_list(table.columns.iter().map(|column| &column.name)));
        } else {
            let rest = &tables[index..];
            text += &format!(
                "{}: {}",
                units::count(rest.len(), "more table"),
                name_list(rest.iter().map(|table| &table.name))
            );
            break;
        }
    }
    let conditions = Vec::from_iter(joins.iter().take(MOST_JOINS).map(|join| join.condition.as_str()));
    let joins = if joins.is_empty() { String::new() } else { format!("\nJoins: {}", conditions.join("; ")) };
    Ok(text.trim_end().to_owned() + &joins)
}

/// Only the names of the tables and their columns.
pub fn outline(tables: &[Table]) -> String {
    let line = |table: &Table| {
        format!("Table {} ({}): {}", table.name, table.file, name_list(table.columns.iter().map(|column| &column.name)))
    };
    Vec::from_iter(tables.iter().take(MOST_JOINS).map(line)).join("\n")
}

/// Whether `question` has every word of the table's name.
pub fn names(question: &str, table: &Table) -> bool {
    Question::new(question).overlap(&table.name) == table.name.replace('_', "").len()
}

fn details(connection: &Connection, table: &Table, question: &Question) -> Result<String> {
    let (shown, others) = choose_columns(table, question);
    let scan = Scan::of(connection, table, &shown, question)?;
    let size = match table.row_count {
        Some(count) => units::count(count, "row"),
        None if scan.is_complete => units::count(scan.rows, "row"),
        None => format!("over {} rows", scan.rows),
    };
    let mut lines = vec![format!("Table {} ({}), {size}:", table.name, table.file)];
    for (column, summary) in shown.iter().zip(&scan.summaries) {
        lines.push(column_line(table, column, summary));
    }
    if !others.is_empty() {
        lines.push(format!(
            "{}: {}",
            units::count(others.len(), "more column"),
            name_list(others.iter().map(|column| &column.name))
        ));
    }
    if !scan.is_complete {
        lines.push(format!("These values are from the first {} rows.", scan.rows));
    }
    lines.extend(table.doubts.iter().map(|doubt| format!("Note: {}.", doubt.split(';').next().unwrap_or_default())));
    if table.kind == Kind::Log {
        lines.extend(scan.shapes.lines(question));
    } else if scan.rows <= SMALL_TABLE_ROWS && others.is_empty() {
        lines.extend(first_rows(&scan));
    }
    lines.extend(links(&shown, &scan.summaries));
    Ok(lines.join("\n"))
}

/// The columns to describe and those only to name. The ones that the question mentions are described first.
fn choose_columns<'a>(table: &'a Table, question: &Question) -> (Vec<&'a Column>, Vec<&'a Column>) {
    let mut ranked: Vec<usize> = (0..table.columns.len()).collect();
    ranked.sort_by_cached_key(|index| {
        let name = &table.columns[*index].name;
        let is_essential = *index < 2 || (table.kind == Kind::Log && is_line_text(name));
        (!is_essential, Reverse(question.overlap(name)))
    });
    let others = ranked.split_off(ranked.len().min(MOST_DETAILED_COLUMNS));
    ranked.sort_unstable();
    let columns = |indexes: Vec<usize>| indexes.into_iter().map(|index| &table.columns[index]).collect();
    (columns(ranked), columns(others))
}

/// Whether a log's column of this name holds most or all of the line.
fn is_line_text(name: &str) -> bool {
    name == "message" || name == "text"
}

fn column_line(table: &Table, column: &Column, summary: &Summary) -> String {
    let is_log = table.kind == Kind::Log;
    let mut line = format!("{} {}", column.name, summary.type_name(column.kind));
    line.extend(column.remark.iter().map(|remark| format!(" ({remark})")));
    line.extend(column.unit.iter().map(|unit| format!(" (in {unit})")));
    let values = match column.name.as_str() {
        _ if column.kind == Type::Position => "1, 2, … in file order".into(),
        "message" if is_log => return line + ": the line after its time and level",
        "text" if is_log && table.columns.iter().all(|column| column.name != "time" && column.name != "level") => {
            return line + ": the whole line; SUM(word_count(text)) counts words";
        }
        "text" if is_log => return line + ": the whole line",
        "level" if is_log => summary.counted_values(),
        "time" if is_log && !summary.has_iso_dates() => {
            format!("{}; not ISO, so use hour(time) and day(time), not strftime", summary.range())
        }
        "time" if is_log => summary.range(),
        _ => summary.values(),
    };
    if summary.nulls > 0 {
        line += &format!(", {} NULL", summary.nulls);
    }
    if values.is_empty() { line } else { format!("{line}: {values}") }
}

/// All rows if they are few and short, and otherwise the first two.
fn first_rows(scan: &Scan) -> Vec<String> {
    let line = |row: &Vec<Value>| {
        Vec::from_iter(row.iter().map(|value| units::brief(&value.to_string().replace('\n', " "), 80))).join(" | ")
    };
    let mut lines: Vec<String> = scan.first_rows.iter().map(line).collect();
    let bytes = |lines: &[String]| lines.iter().map(String::len).sum::<usize>();
    let is_whole = lines.len() == scan.rows && bytes(&lines) <= ALL_ROWS_BYTES;
    while !is_whole && (lines.len() > 2 || bytes(&lines) > FIRST_ROWS_BYTES) {
        lines.pop();
    }
    if !lines.is_empty() {
        lines.insert(0, if is_whole { "Rows:" } else { "First rows:" }.into());
    }
    lines
}

/// The values that match the question best, in columns whose values are not all listed.
fn links(columns: &[&Column], summaries: &[Summary]) -> Option<String> {
    let mut links = Vec::new();
    for (column, summary) in columns.iter().zip(summaries).filter(|(_, summary)| !summary.is_listed()) {
        for link in &summary.links {
            let test = if link.value.chars().count() > summary::LONGEST_LINK { "starts with" } else { "=" };
            links.push((
                link.score,
                format!("{} {test} {}", column.name, summary::literal(&link.value, summary::LONGEST_LINK)),
            ));
        }
    }
    links.sort_by_key(|(score, _)| Reverse(*score));
    let best = links.first()?.0;
    let kept: Vec<String> =
        links.into_iter().filter(|(score, _)| score * 6 >= best).take(MOST_LINKS).map(|(_, text)| text).collect();
    Some(format!("Values like the question's words: {}", kept.join("; ")))
}

fn name_list<'a>(names: impl Iterator<Item = &'a String>) -> String {
    let mut list = String::new();
    for name in names {
        if list.len() + name.len() > NAME_LIST_LETTERS {
            return list + "…";
        }
        list += &format!("{name}, ");
    }
    list.trim_end_matches(", ").into()
}
