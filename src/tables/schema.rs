//! What is known about each loaded table.

use super::Kind;
use super::cells::Form;

/// Ends the name of the hidden column that holds another's cells as they were written.
pub const CELLS: char = '·';
/// Parts the keys in the title of a column from nested JSON.
pub const KEY_MARK: char = '\u{1f}';

#[derive(Default)]
pub struct Table {
    pub name: String,
    /// The file as it is shown to the user.
    pub file: String,
    pub kind: Kind,
    pub columns: Vec<Column>,
    /// Unknown for a table of an attached SQLite file.
    pub row_count: Option<usize>,
    /// What was left out or looks wrong. Every query of the table carries these.
    pub doubts: Vec<String>,
    /// What parts the fields of a delimited file.
    pub separator: Option<u8>,
    pub has_decimal_commas: bool,
}

impl Table {
    /// Whether the two files have the same header, and yet other columns or types.
    pub fn is_read_unlike(&self, other: &Self) -> bool {
        let titles = |table: &Self| {
            Vec::from_iter(table.columns.iter().filter(|own| own.title.is_some()).map(|own| own.name.clone()))
        };
        let kinds = |table: &Self| {
            Vec::from_iter(
                table.columns.iter().map(|own| if own.kind == Type::Real { Type::Integer } else { own.kind }),
            )
        };
        self.row_count.is_some() && titles(self) == titles(other) && kinds(self) != kinds(other)
    }

    pub fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| column.name.eq_ignore_ascii_case(name))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Type {
    /// The number of the row or line.
    Position,
    Integer,
    Real,
    /// 1 for true and 0 for false.
    Truth,
    Date,
    #[default]
    Text,
    /// Text whose letter case counts.
    Code,
}

impl Type {
    pub fn sql(self) -> &'static str {
        match self {
            Self::Position => "INTEGER PRIMARY KEY",
            Self::Integer | Self::Truth => "INTEGER",
            Self::Real => "REAL",
            Self::Date | Self::Text => "TEXT COLLATE NOCASE",
            Self::Code => "TEXT",
        }
    }

    pub fn is_text(self) -> bool {
        matches!(self, Self::Text | Self::Code)
    }
}

#[derive(Default)]
pub struct Column {
    pub name: String,
    pub kind: Type,
    /// A few words for the description.
    pub remark: Option<String>,
    pub unit: Option<String>,
    /// Every query that reads the column carries these.
    pub doubts: Vec<String>,
    /// The column that holds the numbers in this one's text.
    pub numeric_companion: Option<String>,
    /// As the file's header has it. A column that loading has added has none.
    pub title: Option<(String, Form)>,
    /// The table and the column whose values it is declared to hold.
    pub refers_to: Option<(String, String)>,
}

impl Column {
    pub fn new(name: String, kind: Type) -> Self {
        Self { name, kind, ..Self::default() }
    }
}
