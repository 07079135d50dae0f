//! Finds the table in a grid of cells, and leaves out the titles, repeated headers, totals and notes around it.

use super::header::{self, extent, filled, first_cell, is_blank, is_comment};
use super::totals::{self, Totals};
use crate::tables::cells::{Cell, Form};
use crate::tables::store::{Draft, Records, Row, Store, Visit};
use crate::units;
use anyhow::{Result, bail, ensure};
use std::collections::BTreeSet;

const HEAD_ROWS: usize = 100;
/// The most notes that may end a table.
const MOST_NOTES: usize = 12;

pub fn load(mut draft: Draft, records: &dyn Records, store: &mut Store) -> Result<()> {
    let (texts, written) = head(records)?;
    ensure!(!texts.is_empty(), "it is empty");
    let header = header::find(&texts);
    let titles = &header.titles[..extent(&header.titles)];
    let is_wide = texts[header.skipped..].iter().any(|row| filled(row) > 1);
    let mut body = Body { records, start: header.skipped + header.height, left_out: BTreeSet::new() };

    let (mut totals, mut asides, mut notes) = (Totals::default(), Vec::new(), Vec::new());
    let (mut width, mut has_open_quote) = (titles.len(), false);
    body.each_numbered(&mut |index, row| {
        let is_header_again = header.height == 1 && row[..extent(row)].iter().map(|cell| cell.text).eq(titles);
        if is_header_again || is_wide && is_comment(row) && filled(row) == 1 {
            asides.push(index);
        } else if is_wide && (is_note(row) || totals.is_closed() && (filled(row) == 1 || totals::is_statistic(row))) {
            notes.push((index, units::brief(first_cell(row), 40)));
        } else if !is_wide || !totals.add(index, row) {
            notes.clear();
        }
        width = width.max(extent(row));
        let last = row.last().map_or("", |cell| cell.text);
        has_open_quote = last.contains('\n')
            && (row.len() < titles.len() || last.lines().skip(1).all(|line| line.contains([',', ';'])));
        store.check_not_stopped()
    })?;
    // Where nothing else would remain, they are the data.
    if notes.len() > MOST_NOTES || notes.first().is_some_and(|(index, _)| *index == body.start) {
        notes.clear();
    }
    let totals = totals.finish(&mut draft.doubts);
    for (rows, kind) in [(&totals, "a total of other rows"), (&notes, "a note")] {
        let more = if rows.len() > 1 { format!(", like {} more", rows.len() - 1) } else { String::new() };
        draft.doubts.extend(rows.first().map(|(_, label)| format!("the row '{label}' is left out as {kind}{more}")));
    }
    body.left_out = totals.iter().chain(&notes).map(|(index, _)| *index).chain(asides).collect();
    if header.height > 0 && width > header.titles.len() {
        draft.doubts.push(format!(
            "some rows have {width} fields and the header has {}, so values may be in the wrong columns; \
             put quotes around values that hold the separator",
            header.titles.len()
        ));
    }
    if has_open_quote {
        draft.doubts.push("its last field runs over many lines; look for a quotation mark that is never closed".into());
    }

    draft.header = match header.height {
        1 => written[header.skipped].clone(),
        _ => header.titles.into_iter().map(|title| (title, Form::Text)).collect(),
    };
    draft.header.resize(width, Default::default());
    store.add(draft, &body)
}

/// The first rows that are not blank: their texts, and as they are written.
fn head(records: &dyn Records) -> Result<(Vec<Vec<String>>, Vec<Row>)> {
    let (mut texts, mut written): (Vec<Vec<String>>, Vec<Row>) = Default::default();
    let outcome = records.each(&mut |row| {
        if texts.len() == HEAD_ROWS {
            bail!("that is enough");
        } else if !is_blank(row) {
            texts.push(row.iter().map(|cell| cell.text.into()).collect());
            written.push(row.iter().map(|cell| (cell.written.into(), cell.form)).collect());
        }
        Ok(())
    });
    if texts.len() < HEAD_ROWS {
        outcome?;
    }
    Ok((texts, written))
}

/// Whether the row is one remark, such as `Source: census` or `(12 rows)`.
fn is_note(row: &[Cell]) -> bool {
    let text = first_cell(row);
    filled(row) == 1
        && !text.contains('\n')
        && (text.starts_with(['*', '#', '(', '©'])
            || text.contains(": ")
            || text.contains('：')
            || text.split(' ').count() >= 4)
}

/// The rows of data. Rows are counted among those that are not blank.
struct Body<'a> {
    records: &'a dyn Records,
    start: usize,
    left_out: BTreeSet<usize>,
}

impl Body<'_> {
    fn each_numbered(&self, visit: &mut dyn FnMut(usize, &[Cell]) -> Result<()>) -> Result<()> {
        let mut count = 0;
        self.records.each(&mut |row| {
            if is_blank(row) {
                return Ok(());
            }
            count += 1;
            if count > self.start && !self.left_out.contains(&(count - 1)) { visit(count - 1, row) } else { Ok(()) }
        })
    }
}

impl Records for Body<'_> {
    fn each(&self, visit: Visit) -> Result<()> {
        self.each_numbered(&mut |_, row| visit(row))
    }
}
