//! The cells of a table that stand under a secret's name.

use super::columns::SECRET_HEADER;
use super::values::{is_odd, span_of};
use regex::Regex;
use std::ops::Range;
use std::sync::LazyLock;

const LONGEST_HEADER: usize = 40;

/// Other things go by these names too: a test that passes, a chip's pin, a word of a text.
static LOOSE_HEADER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)^(?:pass|pin|token|credentials?)$|[ _-](?:pass|pin)$").expect("the pattern is valid")
});

/// Whether `cell` is a secret, given the name of its column.
pub fn is_secret_cell(column: &str, cell: &str) -> bool {
    let is_filled = cell.contains(char::is_alphanumeric)
        && !["null", "true", "false", "yes", "no"].iter().any(|word| word.eq_ignore_ascii_case(cell));
    if !is_secret_column(column) || !is_filled {
        false
    } else if cell.parse::<f64>().is_ok() {
        // Under a name such as `failed_passwords` or `input_token`, a number is a count.
        cell.len() >= 3
            && !column.contains([' ', '_'])
            && !column.to_lowercase().ends_with('s')
            && !column.eq_ignore_ascii_case("token")
    } else {
        !LOOSE_HEADER.is_match(column) || is_odd(cell)
    }
}

pub fn is_secret_column(name: &str) -> bool {
    name.len() <= LONGEST_HEADER && name.split_whitespace().count() <= 4 && SECRET_HEADER.is_match(name)
}

/// The header of a table that has a column of secrets.
#[derive(Clone)]
pub struct Header {
    separator: char,
    names: Vec<String>,
}

impl Header {
    pub fn of(line: &str) -> Option<Self> {
        let is_name = |name: &&str| name.chars().all(|own| own.is_alphanumeric() || " _-./#()+\u{feff}".contains(own));
        let header = |separator: char| {
            let names = cells(line, separator);
            let is_header =
                names.len() > 1 && names.iter().all(is_name) && names.iter().any(|name| is_secret_column(name));
            is_header.then(|| Self { separator, names: names.into_iter().map(Into::into).collect() })
        };
        [',', ';', '\t', '|'].into_iter().filter(|separator| line.contains(*separator)).find_map(header)
    }

    /// Whether the line has just as many cells as the header.
    pub fn is_row(&self, line: &str) -> bool {
        cells(line, self.separator).len() == self.names.len() && (self.separator != ',' || !line.contains(", "))
    }

    /// The secrets in a line, as slices of it. `None` if it is no row of this table.
    pub fn secrets_in<'l>(&self, line: &'l str) -> Option<Vec<&'l str>> {
        let cells = cells(line, self.separator);
        // A secret that holds the separator spills into the next cells.
        let spill = cells.len().checked_sub(self.names.len())?;
        let is_secret =
            |(column, name): &(usize, &String)| is_secret_cell(name, cells[*column]) && cells[*column] != *name;
        let whole = |(column, _): (usize, &String)| {
            &line[span_of(line, cells[column]).start..span_of(line, cells[column + spill]).end]
        };
        Some(self.names.iter().enumerate().filter(is_secret).map(whole).collect())
    }
}

/// Without their quotes, and the spaces around them.
fn cells(line: &str, separator: char) -> Vec<&str> {
    let mut is_quoted = false;
    let is_end = |letter: char| {
        is_quoted ^= letter == '"';
        letter == separator && !is_quoted
    };
    line.split(is_end).map(|cell| cell.trim().trim_matches('"')).collect()
}

/// The secret cells of the tables that stand in a text with their headers.
pub fn in_tables(text: &str) -> Vec<Range<usize>> {
    let (mut spans, mut header, mut previous) = (Vec::new(), None::<Header>, "");
    for line in text.lines() {
        match header.as_ref().and_then(|header| header.secrets_in(line)) {
            Some(secrets) => spans.extend(secrets.into_iter().map(|secret| span_of(text, secret))),
            None => {
                // A list of arguments in code is indented, has spaces after its commas, or is left open.
                let is_code = line.starts_with([' ', '\t'])
                    || line.contains(", ")
                    || line.trim_end().ends_with([',', ';', '(', ')']);
                let is_first = |header: &Header| {
                    previous.trim_end_matches(header.separator).matches(header.separator).count() + 1
                        < header.names.len()
                };
                header = if is_code { None } else { Header::of(line).filter(is_first) };
            }
        }
        previous = line;
    }
    spans
}
