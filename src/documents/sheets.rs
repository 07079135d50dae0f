//! The cells of a workbook, sheet by sheet.

use super::archive::{Archive, check_not_encrypted};
use super::guard::unreadable;
use super::xml::{Node, attribute, walk};
use super::{COMPOUND_FILE, ENCRYPTED, Line, Place, check_line_count, check_unpacked_size, one_line, table_row};
use crate::units::{count, without_noise};
use anyhow::{Result, bail};
use calamine::{Data, Dimensions, ExcelDateTime, Ods, OdsError, Reader, SheetType, SheetVisible, Xls, XlsError, Xlsx};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::Cursor;

/// What a cell is taken to cost in memory besides its text.
const CELL_OVERHEAD: u64 = 48;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SheetCell {
    pub text: String,
    /// Whether it is a number or a truth value, and not a text or a date.
    pub is_literal: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Sheet {
    pub name: String,
    /// The filled cells of each row, with their columns, from the left.
    pub rows: BTreeMap<u32, Vec<(u32, SheetCell)>>,
    pub is_hidden: bool,
    /// How many formulas have no stored value.
    uncomputed: usize,
}

impl Sheet {
    /// What a reader of its cells has to be told.
    pub fn remarks(&self) -> Vec<String> {
        let mut remarks = Vec::from_iter(self.is_hidden.then(|| "this sheet is hidden".to_owned()));
        if self.uncomputed > 0 {
            let formulas = count(self.uncomputed, "formula");
            remarks.push(format!("it has {formulas} with no stored value; open it in a spreadsheet and save it"));
        }
        remarks
    }

    /// Each row with its number from zero, and without the columns that are empty throughout.
    pub fn grid(&self) -> impl Iterator<Item = (u32, Vec<Option<&SheetCell>>)> {
        let columns = Vec::from_iter(BTreeSet::from_iter(self.rows.values().flatten().map(|(column, _)| *column)));
        self.rows.iter().map(move |(row, filled)| {
            let mut cells = vec![None; columns.len()];
            for (column, cell) in filled {
                cells[columns.partition_point(|earlier| earlier < column)] = Some(cell);
            }
            (*row, cells)
        })
    }

    /// A label that is merged over several rows belongs to each. A figure to the right of a row's own cells is one
    /// amount for all of them, and must not be counted again.
    fn spread(&mut self, mut merged: Vec<Dimensions>) {
        merged.retain(|area| area.end.0 > area.start.0);
        let starts: BTreeSet<(u32, u32)> = merged.iter().map(|area| area.start).collect();
        merged.sort_by_key(|area| std::cmp::Reverse(area.start.1));
        for Dimensions { start: (top, left), end: (bottom, _) } in merged {
            let Some(row) = self.rows.get(&top) else { continue };
            let Some((_, cell)) = row.iter().find(|(column, _)| *column == left).cloned() else { continue };
            if cell.is_literal && row.iter().any(|(column, _)| *column < left && !starts.contains(&(top, *column))) {
                continue;
            }
            for (_, below) in self.rows.range_mut(top + 1..=bottom) {
                if let Err(place) = below.binary_search_by_key(&left, |(column, _)| *column) {
                    below.insert(place, (left, cell.clone()));
                }
            }
        }
    }
}

/// The format is told from the content, as files are often saved under the wrong one of these extensions.
pub fn read(bytes: &[u8]) -> Result<Vec<Sheet>> {
    check_not_encrypted(bytes)?;
    let mut workbook = Workbook::default();
    if bytes.starts_with(COMPOUND_FILE) {
        let mut file = match Xls::new(Cursor::new(bytes)) {
            Err(XlsError::Password) => bail!(ENCRYPTED),
            opened => opened.map_err(unreadable)?,
        };
        workbook.read_ranges(&mut file, |file, name| file.merge_cells_by_sheet_name(name).unwrap_or_default())?;
        return Ok(workbook.sheets);
    }
    let mut archive = Archive::open(bytes)?;
    if archive.text("mimetype")?.is_some() {
        let mut file = match Ods::new(Cursor::new(bytes)) {
            Err(OdsError::Password) => bail!(ENCRYPTED),
            opened => opened.map_err(unreadable)?,
        };
        let merged = merged_in_ods(&archive.text("content.xml")?.unwrap_or_default())?;
        workbook.read_ranges(&mut file, |_, name| merged.get(name).cloned().unwrap_or_default())?;
    } else {
        workbook.read_xlsx(Xlsx::new(Cursor::new(bytes)).map_err(unreadable)?)?;
    }
    Ok(workbook.sheets)
}

/// A sheet's name and its remarks have the place of its first row.
pub fn lines(bytes: &[u8]) -> Result<Vec<Line>> {
    let (mut lines, mut size) = (Vec::new(), 0);
    for sheet in read(bytes)? {
        let place = |row: u32| Place::Row { sheet: sheet.name.clone(), row: row as usize + 1 };
        if let Some(first_row) = sheet.rows.keys().next() {
            let remarks: String = sheet.remarks().iter().map(|remark| format!(" [{remark}]")).collect();
            lines.push(Line { text: sheet.name.clone() + &remarks, place: place(*first_row), is_heading: true });
        }
        for (row, cells) in sheet.grid() {
            let texts: Vec<String> =
                cells.iter().map(|cell| cell.map_or(String::new(), |cell| one_line(&cell.text))).collect();
            let text = table_row(&texts);
            size += (sheet.name.len() + text.len()) as u64;
            lines.push(Line { text, place: place(row), is_heading: false });
            check_unpacked_size(size)?;
            check_line_count(lines.len())?;
        }
    }
    Ok(lines)
}

#[derive(Default)]
struct Workbook {
    sheets: Vec<Sheet>,
    /// Bytes held so far. Many cells can share one long string, so the archive's size doesn't bound this.
    size: u64,
}

impl Workbook {
    /// Reads cell by cell, because a range would allocate the whole rectangle between two distant cells.
    fn read_xlsx(&mut self, mut file: Xlsx<Cursor<&[u8]>>) -> Result<()> {
        for mut sheet in empty_sheets(&file) {
            let merged = file.merge_cells_by_sheet_name(&sheet.name).map_err(unreadable)?;
            let mut cells = file.worksheet_cells_reader(&sheet.name).map_err(unreadable)?;
            while let Some(cell) = cells.next_cell_with_formula().map_err(unreadable)? {
                let value = Data::from(cell.value);
                sheet.uncomputed += usize::from(cell.formula.is_some() && value == Data::Empty);
                self.add_cell(&mut sheet, cell.pos, &value)?;
            }
            sheet.spread(merged);
            self.sheets.push(sheet);
        }
        Ok(())
    }

    fn read_ranges<'a, File: Reader<Cursor<&'a [u8]>>>(
        &mut self,
        file: &mut File,
        merged: impl Fn(&File, &str) -> Vec<Dimensions>,
    ) -> Result<()> {
        for mut sheet in empty_sheets(file) {
            let range = file.worksheet_range(&sheet.name).map_err(|error| unreadable(format!("{error:?}")))?;
            let (top, left) = range.start().unwrap_or_default();
            for (row, column, value) in range.used_cells() {
                self.add_cell(&mut sheet, (top + row as u32, left + column as u32), value)?;
            }
            sheet.spread(merged(file, &sheet.name));
            self.sheets.push(sheet);
        }
        Ok(())
    }

    fn add_cell(&mut self, sheet: &mut Sheet, (row, column): (u32, u32), value: &Data) -> Result<()> {
        let text = match value {
            Data::Float(number) if number.fract() != 0.0 => without_noise(*number).to_string(),
            Data::DateTime(time) => time_text(time),
            other => other.to_string(),
        };
        if !text.trim().is_empty() {
            self.size += text.len() as u64 + CELL_OVERHEAD;
            let is_literal = matches!(value, Data::Float(_) | Data::Int(_) | Data::Bool(_));
            sheet.rows.entry(row).or_default().push((column, SheetCell { text, is_literal }));
        }
        check_unpacked_size(self.size)
    }
}

fn empty_sheets<'a>(file: &impl Reader<Cursor<&'a [u8]>>) -> Vec<Sheet> {
    let listed = file.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
    listed
        .map(|own| Sheet {
            name: own.name.clone(),
            is_hidden: own.visible != SheetVisible::Visible,
            ..Sheet::default()
        })
        .collect()
}

/// The merged areas of each sheet of an OpenDocument file, which the library does not report.
fn merged_in_ods(content: &str) -> Result<HashMap<String, Vec<Dimensions>>> {
    let mut merged: HashMap<String, Vec<Dimensions>> = HashMap::new();
    let (mut sheet, mut row, mut next_row, mut column) = (String::new(), 0u32, 0u32, 0u32);
    walk(content, |node| {
        let Node::Open(name, element) = node else { return Ok(()) };
        let number = |name: &str| attribute(element, name).parse::<u32>().unwrap_or(1).max(1);
        match name {
            "table" => (sheet, next_row) = (attribute(element, "name"), 0),
            "table-row" => {
                (row, column) = (next_row, 0);
                next_row = row.saturating_add(number("number-rows-repeated"));
            }
            "table-cell" | "covered-table-cell" => {
                let bottom = row.saturating_add(number("number-rows-spanned") - 1);
                if bottom > row {
                    merged.entry(sheet.clone()).or_default().push(Dimensions::new((row, column), (bottom, column)));
                }
                column = column.saturating_add(number("number-columns-repeated"));
            }
            _ => {}
        }
        Ok(())
    })?;
    Ok(merged)
}

fn time_text(time: &ExcelDateTime) -> String {
    let days = time.as_f64();
    if time.is_duration() || days < 1.0 {
        let seconds = (days.abs() * 86_400.0).round() as u64;
        let sign = if days < 0.0 { "-" } else { "" };
        return format!("{sign}{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    }
    let (year, month, day, hour, minute, second, _) = time.to_ymd_hms_milli();
    let date = format!("{year:04}-{month:02}-{day:02}");
    if (hour, minute, second) == (0, 0, 0) { date } else { format!("{date} {hour:02}:{minute:02}:{second:02}") }
}
