//! Finds out what a file holds, and loads it.

mod delimited;
mod grid;
mod header;
mod json;
mod log;
mod log_line;
mod log_time;
mod sqlite;
mod totals;

use super::cells::{Cell, Form};
use super::store::{Draft, Records, Store, Visit};
use super::{Kind, Source, extension, kind};
use crate::documents::{self, Sheet};
use crate::{encoding, units};
use anyhow::{Context, Result, bail, ensure};
use delimited::Delimited;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

/// The size in bytes of the largest delimited file, file of JSON lines or log.
const LARGEST_TEXT: u64 = 1_000_000_000;
const LONGEST_LINE: u64 = 8_000_000;
/// How much of a file's start its format is judged by.
const SAMPLE_BYTES: u64 = 256_000;

/// The content decides before the name does, as exports are often saved under the wrong extension.
pub fn load(source: &Source, store: &mut Store) -> Result<()> {
    store.check_not_stopped()?;
    let metadata = fs::metadata(&source.path).context("it can't be opened")?;
    ensure!(metadata.is_file(), "it is not a plain file; name a table or a log");
    let mut start = Vec::new();
    File::open(&source.path).context("it can't be opened")?.take(8000).read_to_end(&mut start)?;
    if start.starts_with(sqlite::SIGNATURE) {
        return sqlite::load(source, store);
    }
    if documents::is_workbook(&start) {
        return load_workbook(source, store);
    }
    ensure!(!start.starts_with(b"\x1f\x8b"), "it is compressed; unpack it with gunzip");
    ensure!(!encoding::is_binary(&start), "it is binary, and not a spreadsheet or an SQLite file; export it as CSV");
    check_size(&source.path, LARGEST_TEXT)?;
    load_text(source, store)
}

/// Each sheet becomes a table. The hidden ones come last, and no other is named after its sheet because of them.
fn load_workbook(source: &Source, store: &mut Store) -> Result<()> {
    check_size(&source.path, documents::LARGEST)?;
    let mut sheets = documents::workbook(&fs::read(&source.path)?)?;
    sheets.retain(|sheet| !sheet.rows.is_empty());
    sheets.sort_by_key(|sheet| sheet.is_hidden);
    ensure!(!sheets.is_empty(), "it is empty");
    let is_alone = sheets.get(1).is_none_or(|second| second.is_hidden);
    for (index, sheet) in sheets.iter().enumerate() {
        let mut draft = Draft { doubts: sheet.remarks(), ..draft(source) };
        if index > 0 || !is_alone {
            draft.title = format!("{} {}", draft.title, sheet.name);
            draft.file = format!("{}, sheet {}", draft.file, sheet.name);
        }
        grid::load(draft, sheet, store).with_context(|| format!("sheet {}", sheet.name))?;
    }
    Ok(())
}

impl Records for Sheet {
    fn each(&self, visit: Visit) -> Result<()> {
        self.grid().try_for_each(|(_, row)| {
            let cells = row.into_iter().map(|cell| match cell {
                Some(cell) => Cell::new(&cell.text, if cell.is_literal { Form::Literal } else { Form::Text }),
                None => Cell::new("", Form::Literal),
            });
            visit(&Vec::from_iter(cells))
        })
    }
}

fn load_text(source: &Source, store: &mut Store) -> Result<()> {
    let sample = sample(&source.path)?;
    let named = [Path::new(&source.name), &source.path].into_iter().find(|path| kind(path).is_some());
    let kind = named.and_then(kind);
    let extension = named.map(extension).unwrap_or_default();
    if sample.trim().is_empty() && kind != Some(Kind::Log) {
        bail!("it is empty");
    }
    if json::is_lines(&sample) {
        return json::load_lines(source, store);
    }
    if ["json", "jsonl", "ndjson"].contains(&extension.as_str()) || json::is_document(&sample) {
        return json::load_document(source, store);
    }
    if kind != Some(Kind::Log) {
        let delimited = Delimited::detect(&source.path, &sample);
        if kind == Some(Kind::Table) {
            let is_markup = sample.trim_start().starts_with('<') && sample.contains("</");
            ensure!(!is_markup, "it holds HTML or XML; open it in a spreadsheet and save it as .xlsx or CSV");
        }
        if kind == Some(Kind::Table) || delimited.is_clearly_a_table(&sample) {
            let draft = Draft { separator: Some(delimited.separator), ..draft(source) };
            return grid::load(draft, &delimited, store);
        }
    }
    log::load(source, &sample, store)
}

/// A table named after the file, with no columns yet.
fn draft(source: &Source) -> Draft {
    Draft {
        title: Path::new(&source.name).file_stem().unwrap_or_default().to_string_lossy().into_owned(),
        file: source.name.clone(),
        ..Draft::default()
    }
}

fn check_size(path: &Path, limit: u64) -> Result<()> {
    let size = fs::metadata(path)?.len();
    ensure!(
        size <= limit,
        "it is {}, and the limit for its format is {}; split it, or import it into an SQLite file",
        units::bytes(size),
        units::bytes(limit)
    );
    Ok(())
}

fn open_text(path: &Path) -> Result<impl BufRead + use<>> {
    Ok(BufReader::with_capacity(1 << 16, encoding::reader(File::open(path)?)?))
}

/// The whole lines at the start of the file, each ended by a line feed alone.
fn sample(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    open_text(path)?.take(SAMPLE_BYTES).read_to_end(&mut bytes)?;
    if bytes.len() as u64 == SAMPLE_BYTES
        && let Some(end) = bytes.iter().rposition(|byte| matches!(byte, b'\n' | b'\r'))
    {
        bytes.truncate(end + 1);
    }
    Ok(String::from_utf8_lossy(&bytes).replace("\r\n", "\n").replace('\r', "\n"))
}

/// Visits each line without its ending. Carriage returns end lines only in a file that has no line feeds.
fn each_line(path: &Path, mut visit: impl FnMut(&str) -> Result<()>) -> Result<()> {
    let mut start = Vec::new();
    open_text(path)?.take(SAMPLE_BYTES).read_to_end(&mut start)?;
    let ending = if start.contains(&b'\r') && !start.contains(&b'\n') { b'\r' } else { b'\n' };
    let mut reader = open_text(path)?;
    let mut line = Vec::new();
    while reader.by_ref().take(LONGEST_LINE).read_until(ending, &mut line)? > 0 {
        check_line_length(line.len())?;
        visit(String::from_utf8_lossy(&line).trim_end_matches(['\r', '\n']))?;
        line.clear();
    }
    Ok(())
}

fn check_line_length(length: usize) -> Result<()> {
    ensure!(
        (length as u64) < LONGEST_LINE,
        "it has a line of more than {}; shorten it, or look for a quotation mark that is never closed",
        units::bytes(LONGEST_LINE)
    );
    Ok(())
}
