//! CSV and its relatives, with the separator and the quoting found from the content.

use super::header::{self, most_common};
use super::{check_line_length, log_time, open_text};
use crate::tables::cells::{Cell, Form, dates, numbers, trimmed};
use crate::tables::store::{Records, Visit};
use anyhow::Result;
use csv_core::{ReadFieldResult, ReaderBuilder};
use std::io::BufRead;
use std::path::Path;

/// Of two separators that fit equally well the later one wins, as commas also occur within numbers and prose.
const SEPARATORS: [u8; 4] = *b",|;\t";
/// The separator of a file with one column. It does not occur in text.
const NO_SEPARATOR: u8 = 0x1f;
const SAMPLE_ROWS: usize = 200;

#[derive(Clone, Copy, PartialEq)]
enum Quoting {
    Doubled,
    Backslash,
    None,
}

pub struct Delimited<'a> {
    path: &'a Path,
    pub separator: u8,
    quoting: Quoting,
    /// Whether the first line is Excel's `sep=;`.
    has_declaration: bool,
}

impl<'a> Delimited<'a> {
    pub fn detect(path: &'a Path, sample: &str) -> Self {
        let dialect =
            |separator, has_declaration| Self { path, separator, quoting: quoting(sample, separator), has_declaration };
        let first_line = sample.lines().next().unwrap_or_default().trim_matches('"');
        if let [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', separator, ..] = first_line.as_bytes()
            && separator.is_ascii()
        {
            return dialect(*separator, true);
        }
        let mut best = dialect(NO_SEPARATOR, false);
        if is_column_of_values(sample) {
            return best;
        }
        let mut best_fit = f64::MIN_POSITIVE;
        for separator in SEPARATORS {
            let candidate = dialect(separator, false);
            let fit = fit(&candidate.sample_rows(sample));
            if fit >= best_fit {
                best = candidate;
                best_fit = fit;
            }
        }
        best
    }

    /// Whether a file whose name says nothing is a table, and not a log or prose with commas in it.
    pub fn is_clearly_a_table(&self, sample: &str) -> bool {
        if self.separator == NO_SEPARATOR {
            return is_column_of_values(sample);
        }
        let rows = self.sample_rows(sample);
        let found = header::find(&rows);
        let rows = &rows[found.skipped.min(rows.len())..];
        let [first, _, ..] = rows else { return false };
        let is_regular = rows.iter().filter(|row| row.len() == first.len()).count() * 10 >= rows.len() * 8;
        let is_short = |cell: &String| cell.split(' ').count() <= 5 && !cell.ends_with(['.', '!']);
        let is_value = |cell: &String| dates::parse(cell).is_some() || log_time::find(cell).is_none();
        let starts_with_time = log_time::find(&first.join(",")).is_some_and(|time| time.start <= 1);
        is_regular && !starts_with_time && first.iter().all(|cell| is_short(cell) && is_value(cell))
    }

    /// Reads field by field, since only that shows which were quoted.
    fn read(&self, mut input: impl BufRead, visit: Visit) -> Result<()> {
        let has_quotes = self.quoting != Quoting::None;
        let escape = (self.quoting == Quoting::Backslash).then_some(b'\\');
        let mut parser = ReaderBuilder::new().delimiter(self.separator).quoting(has_quotes).escape(escape).build();
        let (mut record, mut length, mut fields) = (vec![0; 4096], 0, Vec::new());
        let (mut field_start, mut first_byte, mut is_skipped) = (0, None, self.has_declaration);
        loop {
            let bytes = input.fill_buf()?;
            let (result, read, written) = parser.read_field(bytes, &mut record[length..]);
            first_byte =
                first_byte.or_else(|| bytes[..read].iter().copied().find(|byte| !matches!(byte, b'\r' | b'\n')));
            input.consume(read);
            length += written;
            check_line_length(length + fields.len())?;
            match result {
                ReadFieldResult::InputEmpty => {}
                ReadFieldResult::OutputFull => record.resize(2 * record.len(), 0),
                ReadFieldResult::Field { record_end } => {
                    let is_quoted = first_byte.take() == Some(b'"') && has_quotes;
                    fields.push((field_start..length, if is_quoted { Form::Quoted } else { Form::Bare }));
                    field_start = length;
                    if record_end {
                        let text = std::str::from_utf8(&record[..length])?;
                        let cells =
                            fields.drain(..).map(|(place, form)| cell(text.get(place).unwrap_or_default(), form));
                        let cells = Vec::from_iter(cells);
                        if !std::mem::take(&mut is_skipped) {
                            visit(&cells)?;
                        }
                        (field_start, length) = (0, 0);
                    }
                }
                ReadFieldResult::End => return Ok(()),
            }
        }
    }

    fn sample_rows(&self, sample: &str) -> Vec<Vec<String>> {
        let mut rows = Vec::new();
        // A sample is valid text, and too short to fail.
        let _ = self.read(sample.as_bytes(), &mut |row| {
            if rows.len() < SAMPLE_ROWS && !header::is_blank(row) && !header::is_comment(row) {
                rows.push(row.iter().map(|cell| cell.text.into()).collect());
            }
            Ok(())
        });
        rows
    }
}

impl Records for Delimited<'_> {
    fn each(&self, visit: Visit) -> Result<()> {
        self.read(open_text(self.path)?, visit)
    }
}

/// The text lacks the quotes that the parser leaves: those after a space, and those of `="007"`, which keeps zeros in Excel.
fn cell(field: &str, form: Form) -> Cell<'_> {
    let cell = Cell::new(field, form);
    if !matches!(field.as_bytes().first(), Some(b' ' | b'=')) {
        return cell;
    }
    let quoted = cell.text.trim_start_matches('=').strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    Cell { text: quoted.map_or(cell.text, trimmed), ..cell }
}

/// How well a separator fits the rows that it gives. It is 0 if most rows don't hold the separator.
fn fit(rows: &[Vec<String>]) -> f64 {
    let split: Vec<&Vec<String>> = rows.iter().filter(|row| row.len() > 1).collect();
    let titles = rows.iter().take(5).take_while(|row| row.len() == 1).count();
    if split.len() * 2 <= rows.len() - titles || (titles > 0 && split.len() < 2) {
        return 0.0;
    }
    let width = most_common(split.iter().map(|row| row.len()));
    let regular = split.iter().filter(|row| row.len() == width).count();
    let first_full_row = split.iter().find(|row| row.len() >= width);
    let has_header = first_full_row.is_some_and(|row| row.iter().all(|cell| numbers::tidy(cell).is_none()));
    let holds_separators = |cell: &String| cell.contains([';', '\t']);
    let is_clean = first_full_row.is_some_and(|row| !row.iter().any(holds_separators));
    let bonus = f64::from(u8::from(has_header)) + f64::from(u8::from(is_clean));
    (split.len() * 2 + regular) as f64 / rows.len() as f64 + bonus
}

/// Whether each line is one number, perhaps under a title. The comma in `1,5` is then no separator.
fn is_column_of_values(sample: &str) -> bool {
    let mut lines = sample.lines().map(trimmed).filter(|line| !line.is_empty()).take(SAMPLE_ROWS).peekable();
    let Some(first) = lines.next() else { return false };
    let is_whole = !first.contains(|letter: char| letter.is_ascii() && SEPARATORS.contains(&(letter as u8)));
    is_whole && lines.peek().is_some() && lines.all(|line| numbers::tidy(line.trim_matches('"')).is_some())
}

fn quoting(sample: &str, separator: u8) -> Quoting {
    let doubled_faults = quoting_faults(sample, separator, Quoting::Doubled);
    if doubled_faults == 0 {
        Quoting::Doubled
    } else if quoting_faults(sample, separator, Quoting::Backslash) < doubled_faults {
        Quoting::Backslash
    } else if separator == b'\t' {
        // Many programs write tab-separated text with no quoting at all.
        Quoting::None
    } else {
        Quoting::Doubled
    }
}

/// Counts the quoted fields that don't end where a field should.
fn quoting_faults(sample: &str, separator: u8, quoting: Quoting) -> usize {
    let mut bytes = sample.bytes().peekable();
    let mut faults = 0;
    let mut is_quoted = false;
    let mut previous = b'\n';
    while let Some(byte) = bytes.next() {
        if !is_quoted {
            is_quoted = byte == b'"' && (previous == separator || previous == b'\n');
        } else if byte == b'\\' && quoting == Quoting::Backslash {
            bytes.next();
        } else if byte == b'"' && bytes.next_if_eq(&b'"').is_none() {
            is_quoted = false;
            while bytes.next_if_eq(&b' ').is_some() {}
            faults += usize::from(bytes.peek().is_some_and(|next| *next != separator && *next != b'\n'));
        }
        previous = byte;
    }
    let is_whole_file = (sample.len() as u64) < super::SAMPLE_BYTES / 2;
    faults + usize::from(is_quoted && is_whole_file)
}
