//! Reads a table once, and sums up the values of each column.

use super::is_line_text;
use super::question::Question;
use super::shapes::Shapes;
use crate::tables::schema::{Column, Table, Type};
use crate::tables::{Kind, Value};
use crate::units;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, ErrorCode, Row};
use std::cmp::Reverse;
use std::collections::HashMap;

/// Enough for a small table to be shown whole.
const FIRST_ROWS: usize = 40;
/// How many different texts of a column are counted.
const MOST_COUNTED: usize = 2000;
/// A column's texts are all listed if they are this few and this short together.
const MOST_LISTED: usize = 12;
const LISTED_BYTES: usize = 130;
const MOST_LISTED_NUMBERS: usize = 5;
const EXAMPLES: usize = 3;
const EXAMPLE_BYTES: usize = 60;
const LONGEST_EXAMPLE: usize = 40;
const LINKS_PER_COLUMN: usize = 3;
pub const LONGEST_LINK: usize = 70;

pub struct Scan {
    pub summaries: Vec<Summary>,
    pub first_rows: Vec<Vec<Value>>,
    pub shapes: Shapes,
    pub rows: usize,
    /// Whether the last row was reached in time.
    pub is_complete: bool,
}

impl Scan {
    pub fn of(
        connection: &Connection,
        table: &Table,
        columns: &[&Column],
        question: &Question,
    ) -> rusqlite::Result<Self> {
        let summaries = columns.iter().map(|_| Summary::default()).collect();
        let mut scan =
            Self { summaries, first_rows: Vec::new(), shapes: Shapes::default(), rows: 0, is_complete: true };
        let names: Vec<&str> = columns.iter().map(|column| column.name.as_str()).collect();
        let mut statement = connection.prepare(&format!("SELECT {} FROM {}", names.join(", "), table.name))?;
        let mut rows = statement.query([])?;
        loop {
            match rows.next() {
                Ok(Some(row)) => scan.add(row, table.kind, columns, question)?,
                Ok(None) => return Ok(scan),
                Err(error) if error.sqlite_error_code() == Some(ErrorCode::OperationInterrupted) => {
                    return Ok(Self { is_complete: false, ..scan });
                }
                Err(error) => return Err(error),
            }
        }
    }

    fn add(&mut self, row: &Row, kind: Kind, columns: &[&Column], question: &Question) -> rusqlite::Result<()> {
        self.rows += 1;
        if self.rows <= FIRST_ROWS {
            self.first_rows.push((0..columns.len()).map(|index| Value::from_sql(row.get_ref_unwrap(index))).collect());
        }
        for (index, (summary, column)) in self.summaries.iter_mut().zip(columns).enumerate() {
            let is_time = column.kind == Type::Date || (kind == Kind::Log && column.name == "time");
            match row.get_ref(index)? {
                ValueRef::Null => summary.nulls += 1,
                ValueRef::Integer(number) => summary.add_number(number as f64),
                ValueRef::Real(number) => summary.add_number(number),
                ValueRef::Text(_) if kind == Kind::Log && is_line_text(&column.name) => {}
                ValueRef::Text(bytes) if is_time => summary.add_time(&String::from_utf8_lossy(bytes)),
                ValueRef::Text(bytes) => summary.add_text(&String::from_utf8_lossy(bytes), question),
                ValueRef::Blob(_) => summary.has_binary = true,
            }
        }
        if kind == Kind::Log {
            let text = |name: &str| {
                let index = columns.iter().position(|column| column.name == name)?;
                row.get_ref(index).ok()?.as_str().ok()
            };
            self.shapes.add(text("level").unwrap_or(""), text("message").unwrap_or(""), text("text").unwrap_or(""));
        }
        Ok(())
    }
}

/// A value that matches words of the question.
pub struct Link {
    pub value: String,
    pub score: usize,
}

struct Tally {
    count: usize,
    /// How many different values came before this one.
    arrival: usize,
}

#[derive(Default)]
pub struct Summary {
    pub nulls: usize,
    pub links: Vec<Link>,
    numbers: Option<(f64, f64)>,
    /// The first few different numbers.
    few_numbers: Vec<f64>,
    times: Option<(String, String)>,
    texts: HashMap<String, Tally>,
    has_binary: bool,
}

impl Summary {
    fn add_number(&mut self, number: f64) {
        let (least, greatest) = self.numbers.unwrap_or((number, number));
        self.numbers = Some((least.min(number), greatest.max(number)));
        if self.few_numbers.len() <= MOST_LISTED_NUMBERS && !self.few_numbers.contains(&number) {
            self.few_numbers.push(number);
        }
    }

    fn add_time(&mut self, time: &str) {
        let (earliest, latest) = self.times.get_or_insert_with(|| (time.into(), time.into()));
        if time < earliest.as_str() {
            time.clone_into(earliest);
        } else if time > latest.as_str() {
            time.clone_into(latest);
        }
    }

    fn add_text(&mut self, text: &str, question: &Question) {
        let text = &text[..text.floor_char_boundary(1000)];
        if let Some(tally) = self.texts.get_mut(text) {
            tally.count += 1;
            return;
        }
        if self.texts.len() < MOST_COUNTED {
            self.texts.insert(text.into(), Tally { count: 1, arrival: self.texts.len() });
        }
        let score = question.score(text);
        let to_beat = self.links.get(LINKS_PER_COLUMN - 1).map_or(0, |link| link.score);
        if score > to_beat && self.links.iter().all(|link| !link.value.eq_ignore_ascii_case(text)) {
            self.links.push(Link { value: text.into(), score });
            self.links.sort_by_key(|link| Reverse(link.score));
            self.links.truncate(LINKS_PER_COLUMN);
        }
    }

    pub fn type_name(&self, declared: Type) -> &'static str {
        match declared {
            _ if self.has_binary => "BLOB",
            Type::Position | Type::Integer => "INTEGER",
            Type::Real => "REAL",
            Type::Date => "DATE",
            Type::Truth => "BOOLEAN",
            Type::Text | Type::Code => "TEXT",
        }
    }

    pub fn has_iso_dates(&self) -> bool {
        self.times.as_ref().is_some_and(|(_, latest)| latest.find('-') == Some(4))
    }

    /// Whether `values` shows every text.
    pub fn is_listed(&self) -> bool {
        self.texts.len() <= MOST_LISTED && self.texts.keys().map(String::len).sum::<usize>() <= LISTED_BYTES
    }

    pub fn range(&self) -> String {
        let (first, last) = match (&self.times, self.numbers) {
            (Some((earliest, latest)), _) => (literal(earliest, LONGEST_EXAMPLE), literal(latest, LONGEST_EXAMPLE)),
            (None, Some((least, greatest))) => (Value::Real(least).to_string(), Value::Real(greatest).to_string()),
            (None, None) => return String::new(),
        };
        if first == last { first } else { format!("{first} to {last}") }
    }

    /// The range of numbers or dates, or all texts, or the most common ones.
    pub fn values(&self) -> String {
        if self.texts.is_empty() && (2..=MOST_LISTED_NUMBERS).contains(&self.few_numbers.len()) {
            let mut numbers = self.few_numbers.clone();
            numbers.sort_by(f64::total_cmp);
            return Vec::from_iter(numbers.into_iter().map(|number| Value::Real(number).to_string())).join(", ");
        }
        if self.texts.is_empty() {
            return self.range();
        }
        let common = self.common_texts();
        if self.is_listed() {
            let mut all: Vec<String> = common.iter().map(|(text, _)| literal(text, LISTED_BYTES)).collect();
            all.extend(self.numbers.map(|_| self.range()));
            return all.join(", ");
        }
        let mut examples = String::new();
        for (text, _) in common.iter().take(EXAMPLES) {
            if examples.is_empty() || examples.len() + text.len() <= EXAMPLE_BYTES {
                examples += &format!("{}, ", literal(text, LONGEST_EXAMPLE));
            }
        }
        format!("{examples}… ({}{} values)", common.len(), if common.len() == MOST_COUNTED { "+" } else { "" })
    }

    pub fn counted_values(&self) -> String {
        let counted =
            self.common_texts().into_iter().map(|(text, count)| format!("{} {count}×", literal(text, LONGEST_EXAMPLE)));
        Vec::from_iter(counted).join(", ")
    }

    fn common_texts(&self) -> Vec<(&str, usize)> {
        let mut texts = Vec::from_iter(&self.texts);
        texts.sort_by_key(|(_, tally)| (Reverse(tally.count), tally.arrival));
        texts.into_iter().map(|(text, tally)| (text.as_str(), tally.count)).collect()
    }
}

/// The text as SQL spells it, cut to `limit` characters.
pub fn literal(text: &str, limit: usize) -> String {
    format!("'{}'", units::brief(&text.replace('\n', " "), limit).replace('\'', "''"))
}
