//! Keeps the text in a table that a script has written from running as a formula.

use crate::tables::{DEFUSED, is_delimited, is_formula};
use anyhow::Result;
use std::fs::File;
use std::io::Read;
use std::path::Path;

/// Rewrites the CSV or TSV that a script has written at `path`, if a cell would be a formula. `name` tells its kind.
pub fn defuse(name: &Path, path: &Path) -> Result<Option<&'static str>> {
    if !is_delimited(name) {
        return Ok(None);
    }
    let mut start = Vec::new();
    File::open(path)?.take(4096).read_to_end(&mut start)?;
    let header = start.split(|byte| *byte == b'\n').next().unwrap_or_default();
    let separator =
        b";\t,".iter().copied().max_by_key(|mark| header.iter().filter(|byte| *byte == mark).count()).unwrap_or(b',');
    let records = || csv::ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_path(path);
    let is_bad = |cell: &[u8]| is_formula(&String::from_utf8_lossy(cell));
    if !records()?.byte_records().flatten().any(|record| record.iter().any(is_bad)) {
        return Ok(None);
    }
    crate::files::replace(path, 0o666, |file| {
        let mut writer = csv::WriterBuilder::new().delimiter(separator).flexible(true).from_writer(file);
        for record in records()?.byte_records() {
            writer
                .write_record(record?.iter().map(|cell| [if is_bad(cell) { &b"'"[..] } else { b"" }, cell].concat()))?;
        }
        writer.flush()
    })?;
    Ok(Some(DEFUSED))
}

/// Whether the workbook at `path` has a formula.
pub fn has_formulas(path: &Path) -> bool {
    use calamine::Reader;
    let Ok(mut workbook) = calamine::open_workbook::<calamine::Xlsx<_>, _>(path) else { return false };
    let names = workbook.sheet_names();
    names.iter().any(|name| workbook.worksheet_formula(name).is_ok_and(|cells| cells.used_cells().next().is_some()))
}
