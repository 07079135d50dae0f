//! Reasons not to believe a query's result.

use super::tokens::Token;
use super::uses::{Reference, Use};
use crate::tables::schema::{Table, Type};
use crate::tables::{Rows, Value};
use crate::units::brief;
use rusqlite::Connection;

/// Each completes "the query …".
pub fn objections(connection: &Connection, tokens: &[Token], references: &[Reference], rows: &Rows) -> Vec<String> {
    let has = |words: &str| tokens.iter().any(|token| token.is_any(words));
    let mut found = Vec::new();
    if has("group") && has("limit order") && rows.rows.first().is_some_and(|row| row[0] == Value::Null) {
        found.push(format!("puts first the rows that have no {}; leave them out with IS NOT NULL", rows.columns[0]));
    }
    let is_over_100 = |row: &Vec<Value>| row.last().and_then(Value::number).is_some_and(|share| share > 100.001);
    if has("100 100.0") && has("/") && !has("-") && rows.rows.iter().any(is_over_100) {
        found.push("gives a share of over 100%".into());
    }
    let is_typed_in =
        |own: &[Token]| own[0].is_number() && own[1].is_any("+ -") && own[2].is_number() && own[2].text.len() > 1;
    if tokens.windows(3).any(is_typed_in) && references.iter().all(|own| own.usage != Use::Summed) {
        found.push("computes with figures that are typed in; select them from the table".into());
    }
    if (1..tokens.len()).any(|index| hides_rows(connection, tokens, index)) {
        found.push("uses a subquery of several rows as one value; add them up with SUM, or pick one".into());
    }
    // Of several alternatives or tables, some may well have nothing.
    let has_result = !rows.is_empty() && !rows.is_zero();
    let filters = references.iter().filter(|own| own.column.kind.is_text() || own.column.kind == Type::Date);
    for Reference { table, column, usage, .. } in filters.filter(|_| !has_result || !has("or union")) {
        let (test, literals) = match usage {
            Use::Compared { literals, by_size: false } => ("=", literals.clone()),
            Use::Compared { literals, .. } if tokens[literals[0]].string().is_some_and(|text| is_name(&text)) => {
                found.push(format!("compares {} by the alphabet; the order in the file is that of row", column.name));
                continue;
            }
            Use::Like(pattern) => ("LIKE", vec![*pattern]),
            _ => continue,
        };
        for text in literals.into_iter().filter_map(|index| tokens[index].string()).filter(|text| !text.is_empty()) {
            let probe = format!("SELECT 1 FROM {} WHERE {} {test} ?", table.name, column.name);
            if connection.prepare(&probe).and_then(|mut probe| probe.exists([&text])) == Ok(false) {
                let hint = nearest(connection, table, &column.name, text.trim_matches('%')).unwrap_or_default();
                // With nothing like it in the table, "none" may be the answer.
                if has_result || !hint.is_empty() {
                    found.push(format!("looks for {} {test} '{text}', which no row has{hint}", column.name));
                }
            }
        }
    }
    found.dedup();
    found
}

/// Whether a subquery begins at `index` that stands for one value and has several. SQLite would take the first.
fn hides_rows(connection: &Connection, tokens: &[Token], index: usize) -> bool {
    let [.., before, open] = &tokens[..index] else { return false };
    if !tokens[index].is("select") || !open.is("(") || !before.is_any("select ( + - * / = < > <= >= <> !=") {
        return false;
    }
    let inside = tokens[index..].iter().take_while(|token| token.depth > open.depth).count();
    let sql = format!("SELECT DISTINCT * FROM ({}) LIMIT 1 OFFSET 1", super::tokens::join(&tokens[index..][..inside]));
    connection.prepare(&sql).and_then(|mut probe| probe.exists([])) == Ok(true)
}

fn is_name(text: &str) -> bool {
    text.len() > 3 && text != "now" && !text.contains(|letter: char| letter.is_ascii_digit())
}

/// The other groups that have the same figure as the one that a query puts first and alone.
pub fn tie(connection: &Connection, tokens: &[Token], rows: &Rows) -> Option<String> {
    let limit = tokens.iter().rposition(|token| token.is("limit") && token.depth == 0)?;
    let ([first], true) = (&rows.rows[..], tokens.iter().any(|token| token.is("group"))) else { return None };
    first.get(1..)?.last()?.number()?;
    let more = super::run(connection, &super::tokens::join(&tokens[..limit]), 6).ok()?.rows;
    let tied =
        more.iter().filter(|row| row.last() == first.last() && *row != first).map(|row| brief(&row[0].to_string(), 40));
    Some(Vec::from_iter(tied).join(", "))
        .filter(|names| !names.is_empty())
        .map(|names| format!("it is a tie with {names}"))
}

/// A cell that holds `text` or a good part of it, in the column `first` or else in another.
fn nearest(connection: &Connection, table: &Table, first: &str, text: &str) -> Option<String> {
    let others = table.columns.iter().filter(|column| column.kind.is_text()).map(|column| column.name.as_str());
    [first].into_iter().chain(others).find_map(|name| {
        let test = format!("instr(lower({name}), lower(?1)) OR length({name}) > 2 AND instr(lower(?1), lower({name}))");
        let sql = format!("SELECT {name} FROM {} WHERE {test} LIMIT 1", table.name);
        let value: String = connection.query_row(&sql, [text], |row| row.get(0)).ok()?;
        let is_part = value.len() > text.len();
        let filter = if is_part { format!("; {name} LIKE '%{text}%' finds it") } else { String::new() };
        Some(format!("; there is {name} = '{}'{filter}", brief(&value.replace('\n', " "), 80)))
    })
}
