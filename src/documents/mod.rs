//! A file's text, line by line, each with its place: plain text, PDF, Word, spreadsheets and notebooks.

mod archive;
mod guard;
mod html;
mod isolation;
mod notebook;
mod pdf;
mod pdf_layout;
mod sheets;
#[cfg(test)]
mod tests;
mod text;
mod word;
mod word_numbering;
mod xml;

pub use guard::is_guarded;
pub use html::rendered_html;
pub use sheets::Sheet;

use crate::{encoding, secrets, units};
use anyhow::{Result, bail, ensure};
use guard::guarded;
use isolation::isolated;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::fmt;
use std::path::Path;
use unicode_normalization::UnicodeNormalization;

/// The size in bytes of the largest file that is read.
pub const LARGEST: u64 = 64_000_000;
/// The most bytes that a compressed file may unpack to.
const LARGEST_UNPACKED: u64 = 256_000_000;
/// The most lines that one file may give. A line costs memory even when it is empty.
const MOST_LINES: usize = 2_000_000;

const PACKAGED: [&str; 7] = ["pdf", "docx", "xlsx", "xlsm", "xls", "ods", "ipynb"];
/// How Office files from before 2007 begin. Newer ones begin so when they are encrypted.
const COMPOUND_FILE: &[u8] = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1";
const ENCRYPTED: &str = "it is protected by a password; save a copy without one";
const OLD_WORD: &str = "it is in Word's old format; save it as .docx or PDF";

/// Where a line stands in its file, counted from 1. It is displayed as what follows `path:`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Place {
    Line(usize),
    Page(usize),
    Paragraph(usize),
    Row { sheet: String, row: usize },
    Cell(usize),
}

impl fmt::Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Line(number) => write!(formatter, "{number}"),
            Self::Page(number) => write!(formatter, "page {number}"),
            Self::Paragraph(number) => write!(formatter, "paragraph {number}"),
            Self::Row { sheet, row } => write!(formatter, "{sheet}!{row}"),
            Self::Cell(number) => write!(formatter, "cell {number}"),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Line {
    pub text: String,
    pub place: Place,
    pub is_heading: bool,
}

/// Whether the file's text must be extracted, so that its bytes are no use to a line-based search or edit.
pub fn is_packaged(path: &Path) -> bool {
    PACKAGED.contains(&extension(path).as_str())
}

/// The text of any file. An error gives the cause and the way out, and leaves naming the file to the caller.
pub fn lines(path: &Path, bytes: &[u8]) -> Result<Vec<Line>> {
    check_size(bytes)?;
    lines_of_any_size(path, bytes)
}

/// The same as `lines`, for a caller that has its own limit in place of `LARGEST`.
pub fn lines_of_any_size(path: &Path, bytes: &[u8]) -> Result<Vec<Line>> {
    if bytes.is_empty() {
        return Ok(Vec::new());
    }
    let extension = extension(path);
    match extension.as_str() {
        "pdf" => isolated(|| pdf::lines(bytes).map(without_ligatures)),
        _ if bytes.starts_with(b"%PDF-") => isolated(|| pdf::lines(bytes).map(without_ligatures)),
        "docx" => isolated(|| word::lines(bytes).map(without_ligatures)),
        "xlsx" | "xlsm" | "xls" | "ods" => isolated(|| sheets::lines(bytes)),
        "ipynb" => notebook::lines(bytes),
        "doc" if bytes.starts_with(COMPOUND_FILE) => bail!(OLD_WORD),
        _ => {
            ensure!(!encoding::is_binary(bytes), "it is binary, and not text, PDF, Word, a spreadsheet or a notebook");
            text::lines(&encoding::decode(bytes), text::Markup::of(path))
        }
    }
}

/// Whether a file that begins so may be a workbook.
pub fn is_workbook(start: &[u8]) -> bool {
    start.starts_with(b"PK\x03\x04") || start.starts_with(COMPOUND_FILE)
}

pub fn workbook(bytes: &[u8]) -> Result<Vec<Sheet>> {
    isolated(|| sheets::read(bytes))
}

/// Spells the forms that only typesetters use, such as "ﬁ", in the letters that people search for.
fn without_ligatures(mut lines: Vec<Line>) -> Vec<Line> {
    let is_typeset =
        |letter: char| matches!(letter, '\u{2e80}'..='\u{2fdf}' | '\u{fb00}'..='\u{fdff}' | '\u{fe70}'..='\u{fefc}');
    for line in lines.iter_mut().filter(|line| line.text.contains(is_typeset)) {
        let plain = |letter: char| if is_typeset(letter) { letter.nfkc().collect() } else { String::from(letter) };
        line.text = line.text.chars().map(plain).collect();
    }
    lines
}

/// Whether a superscript that begins so is written after `^`. It would otherwise join the figure before it.
fn starts_exponent(letter: char) -> bool {
    letter.is_ascii_digit() || matches!(letter, '-' | '−')
}

/// Masks private keys, which run over many lines.
pub fn mask_keys(lines: &mut [Line]) {
    let whole: String = lines.iter().flat_map(|line| [line.text.as_str(), "\n"]).collect();
    if let Cow::Owned(masked) = secrets::without_keys(&whole) {
        let mut texts = masked.split('\n');
        for line in lines {
            line.text = texts.by_ref().take(1 + line.text.matches('\n').count()).collect::<Vec<_>>().join(" ");
        }
    }
}

fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

fn check_size(bytes: &[u8]) -> Result<()> {
    let size = bytes.len() as u64;
    ensure!(size <= LARGEST, "it is {}, and the limit is {}; split it", units::bytes(size), units::bytes(LARGEST));
    Ok(())
}

fn check_unpacked_size(size: u64) -> Result<()> {
    ensure!(size <= LARGEST_UNPACKED, "it unpacks to more than {}; split it", units::bytes(LARGEST_UNPACKED));
    Ok(())
}

fn check_line_count(count: usize) -> Result<()> {
    ensure!(count <= MOST_LINES, "it has more than {MOST_LINES} lines; split it");
    Ok(())
}

/// Joins a table row's cells. Empty cells keep their columns, except at the end.
fn table_row(cells: &[String]) -> String {
    let length = cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1);
    cells[..length].join(" | ")
}

fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
