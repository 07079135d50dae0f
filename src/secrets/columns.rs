//! Tables' columns of secrets. Only the header says what such a cell is.

use super::{MASK, PASSWORD};
use regex::Regex;
use std::sync::LazyLock;

const LONGEST_HEADER: usize = 40;
const TITLE_ROWS: usize = 5;

/// Ends in a secret's name, as `DB password` and `apiKey` do, and `password_changed_at` does not.
pub(super) static SECRET_HEADER: LazyLock<Regex> = LazyLock::new(|| {
    let long = "secrets?|token|credentials?|passwords|(?:api|access|private|secret|licen[sc]e|ssh)[ _-]?key|kennwort|密钥|令牌";
    let short = "pass|pwd?|pin|cvv|cvc|t?otp";
    let pattern = format!(
        r"(?i)(?:{PASSWORD}|{long}|(?:^|[ _*`-])(?:{short}))(?:[ _-]?(?:hash|code|value|plain|[0-9]+|\(.*\)))?[ *:`]*$"
    );
    Regex::new(&pattern).expect("the pattern is valid")
});

/// Masks each cell under a header that names a secret, and the value beside such a name in a table of two columns.
/// In a `whole_table` a header holds to the end. Elsewhere it holds until a line that has no `separator`.
pub fn mask_columns(lines: &mut [&mut String], separator: u8, whole_table: bool) {
    let text: String = lines.iter().flat_map(|line| [line.as_str(), "\n"]).collect();
    let mut reader = csv::ReaderBuilder::new();
    reader.has_headers(false).flexible(true).delimiter(separator).terminator(csv::Terminator::Any(b'\n'));
    let mut reader = reader.quoting(whole_table && separator != b'|').from_reader(text.as_bytes());
    let (mut record, mut header) = (csv::StringRecord::new(), Header::default());
    while reader.read_record(&mut record).unwrap_or(false) {
        let mut cells: Vec<&str> = record.iter().collect();
        if cells.len() < 2 && !whole_table {
            header = Header::default();
            continue;
        }
        let masked = header.columns_to_mask(&cells);
        if masked.is_empty() {
            continue;
        }
        let line_count = 1 + record.as_slice().matches('\n').count();
        let end = (reader.position().line() as usize - 1).min(lines.len());
        for column in masked {
            if let Some(cell) = cells.get_mut(column).filter(|cell| !cell.trim_matches([' ', '-', ':']).is_empty()) {
                *cell = MASK;
            }
        }
        let row = &mut lines[end.saturating_sub(line_count)..end];
        row.iter_mut().for_each(|line| line.clear());
        if let Some(first) = row.first_mut() {
            **first = cells.join(&char::from(separator).to_string()).replace('\n', " ");
        }
    }
}

#[derive(Default)]
struct Header {
    secret_columns: Vec<usize>,
    /// How many cells the header has.
    width: usize,
    /// The rows so far, and the most filled cells that one had.
    rows: usize,
    fullest: usize,
}

impl Header {
    fn columns_to_mask(&mut self, cells: &[&str]) -> Vec<usize> {
        // A secret that holds the separator spills into the next cells.
        let spill = cells.len().saturating_sub(self.width);
        let mut masked: Vec<usize> = self.secret_columns.iter().flat_map(|column| *column..=column + spill).collect();
        let is_name = |cell: &str| {
            cell.trim().len() <= LONGEST_HEADER && cell.split_whitespace().count() <= 4 && SECRET_HEADER.is_match(cell)
        };
        let mut named: Vec<usize> = (0..cells.len()).filter(|at| !masked.contains(at) && is_name(cells[*at])).collect();
        let filled: Vec<usize> = (0..cells.len()).filter(|at| !cells[*at].trim().is_empty()).collect();
        if let [name, value] = filled[..]
            && named == [name]
        {
            masked.push(value);
        }
        // A header is fuller than the titles above it. Otherwise a cell such as "Pass" or "Reset password" is data.
        if filled.len() <= self.fullest {
            named.retain(|at| self.rows < TITLE_ROWS && cells[*at].trim().len() > "pass".len());
        }
        if !named.is_empty() {
            self.secret_columns.extend(named);
            self.width = cells.len();
        }
        self.rows += 1;
        self.fullest = self.fullest.max(filled.len());
        if filled.is_empty() {
            // Another table may follow.
            self.rows = 0;
            self.fullest = 0;
        }
        masked
    }
}
