//! A query's result.

use rusqlite::types::ValueRef;
use std::collections::BTreeSet;
use std::fmt;

const SIGNIFICANT_DIGITS: i32 = 10;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rows {
    pub columns: Vec<String>,
    pub rows: Vec<Vec<Value>>,
    /// Whether rows, or the end of a long text, were left out.
    pub is_cut: bool,
    /// Reasons why the result may not mean what it seems to. `Display` leaves them out.
    pub doubts: Vec<String>,
    /// Reasons to think that the query is wrong. Each completes "the query …".
    pub objections: Vec<String>,
    /// Of the columns that the query uses, each as "price is in $".
    pub units: Vec<String>,
}

impl Rows {
    /// Whether it has no value at all.
    pub fn is_empty(&self) -> bool {
        self.rows.iter().flatten().all(|value| *value == Value::Null)
    }

    pub fn is_zero(&self) -> bool {
        self.rows == [[Value::Integer(0)]]
    }

    pub fn on_one_line(&self) -> String {
        let spelled = |row: &Vec<_>| row.iter().map(ToString::to_string).collect::<Vec<_>>().join(" | ");
        self.rows.iter().map(spelled).collect::<Vec<_>>().join("; ")
    }

    /// Whether every column of the narrower is a column of the other, in any order of rows.
    pub fn agree(&self, other: &Self) -> bool {
        let (narrow, wide) = if self.columns.len() <= other.columns.len() { (self, other) } else { (other, self) };
        let wide_columns: Vec<_> = (0..wide.columns.len()).map(|index| wide.distinct(index)).collect();
        (0..narrow.columns.len()).all(|index| wide_columns.contains(&narrow.distinct(index)))
    }

    /// A column's distinct values. Fractions are rounded, since one query may do so and another not.
    fn distinct(&self, column: usize) -> BTreeSet<String> {
        let spelled = |value: &Value| match value {
            Value::Integer(number) => format!("{number}.00"),
            Value::Real(number) if number.abs() >= 0.1 || *number == 0.0 => format!("{number:.2}"),
            Value::Real(number) => format!("{number:.2e}"),
            other => other.to_string(),
        };
        self.rows.iter().map(|row| spelled(&row[column])).collect()
    }
}

impl fmt::Display for Rows {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}", self.columns.join(" | "))?;
        for row in &self.rows {
            let cells: Vec<String> = row.iter().map(|value| value.to_string().replace('\n', " ")).collect();
            write!(formatter, "\n{}", cells.join(" | "))?;
        }
        if self.rows.is_empty() {
            write!(formatter, "\n(no rows)")?;
        }
        if self.is_cut {
            write!(formatter, "\n(cut short)")?;
        }
        Ok(())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Null,
    Integer(i64),
    Real(f64),
    Text(String),
}

impl Value {
    pub(super) fn from_sql(value: ValueRef) -> Self {
        match value {
            ValueRef::Null => Self::Null,
            ValueRef::Integer(number) => Self::Integer(number),
            ValueRef::Real(number) => Self::Real(number),
            ValueRef::Text(bytes) => Self::Text(String::from_utf8_lossy(bytes).into_owned()),
            ValueRef::Blob(bytes) => {
                Self::Text(format!("({} of binary data)", crate::units::bytes(bytes.len() as u64)))
            }
        }
    }

    pub fn number(&self) -> Option<f64> {
        match self {
            Self::Integer(number) => Some(*number as f64),
            Self::Real(number) => Some(*number),
            Self::Null | Self::Text(_) => None,
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Null => formatter.pad("NULL"),
            Self::Integer(number) => number.fmt(formatter),
            Self::Real(number) => formatter.pad(&real_text(*number)),
            Self::Text(text) => formatter.pad(text),
        }
    }
}

/// Rounds away the noise of binary fractions. A large sum of money keeps its cents.
fn real_text(number: f64) -> String {
    if number == 0.0 {
        return "0".into();
    }
    if !(1e-9..1e18).contains(&number.abs()) {
        let rounded: f64 = format!("{number:.9e}").parse().unwrap_or(number);
        return format!("{rounded:e}");
    }
    let whole_digits = number.abs().log10().floor() as i32 + 1;
    let decimals = (SIGNIFICANT_DIGITS - whole_digits).max(2) as usize;
    format!("{number:.decimals$}").trim_end_matches('0').trim_end_matches('.').into()
}
