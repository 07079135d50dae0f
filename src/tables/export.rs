//! Writes a query's rows to a file. Whole rows keep the spelling that their file has, and text never becomes a formula.

use super::schema::{Table, Type};
use super::store::{CELL_MARK, cells_of};
use super::{Value, extension, sql};
use anyhow::{Result, ensure};
use rusqlite::Connection;
use std::fs::File;
use std::io::{BufWriter, Read, Write};
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

const TIME_LIMIT: Duration = Duration::from_secs(120);
const MOST_ROWS: usize = 20_000_000;

pub struct Exported {
    pub rows: usize,
    /// The same for the same rows, in any order and under any header.
    pub fingerprint: u64,
    /// The same for the same rows in the same order.
    pub ordered_fingerprint: u64,
    pub doubts: Vec<String>,
    /// If each row has the cells of a table's row as they were written, how many more cells it has.
    pub added_columns: Option<usize>,
}

pub fn can_export(path: &Path) -> bool {
    ["csv", "tsv", "json", "jsonl", "ndjson", "xlsx", "md", "txt"].contains(&extension(path).as_str())
}

pub fn export(
    connection: &mut Connection,
    tables: &[Table],
    query: &str,
    target: &Path,
    stop: &AtomicBool,
) -> Result<Exported> {
    let (mut exported, doubts) = sql::select(connection, tables, query, stop, TIME_LIMIT, |connection, query| {
        write(connection, tables, query, target)
    })?;
    exported.doubts.extend(doubts);
    Ok(exported)
}

fn write(connection: &Connection, tables: &[Table], query: &str, target: &Path) -> Result<Exported> {
    let mut statement = connection.prepare(query)?;
    let names: Vec<String> = statement.column_names().map(sql::as_written).collect();
    let column = |name: &String| tables.iter().flat_map(|table| &table.columns).find(|column| column.name == *name);
    // A table's own columns may be followed by new ones, unless its numbers may have decimal commas.
    let is_whole = |table: &&Table| {
        let own = table.columns.len();
        let fits = names.len() == own || names.len() > own && !table.has_semicolons;
        fits && table.columns.iter().map(|column| &column.name).eq(&names[..own]) && !table.header.is_empty()
    };
    let whole = tables.iter().find(is_whole);
    // The columns that loading has added come with a star, and are not wanted.
    let has_star =
        names.iter().any(|name| column(name).is_some_and(|column| column.kind == Type::Position)) && names.len() > 1;
    let is_kept = |index: &usize| !has_star || column(&names[*index]).is_none_or(|column| column.title.is_some());
    let kept: Vec<usize> = (0..names.len()).filter(is_kept).collect();
    let title =
        |index: &usize| column(&names[*index]).and_then(|column| column.title.clone()).unwrap_or(names[*index].clone());

    let verbatim = whole.filter(|_| matches!(extension(target).as_str(), "csv" | "tsv" | "md" | "txt"));
    let copied = verbatim.map_or(0, |table| table.columns.len());
    let computed: Vec<usize> = kept.into_iter().filter(|index| *index >= copied).collect();
    let mut header = verbatim.map(|table| table.header.clone()).unwrap_or_default();
    let width = header.len();
    for name in computed.iter().map(title) {
        ensure!(!header[..width].iter().any(|own| own.eq_ignore_ascii_case(&name)), "it has {name} twice");
        header.push(name);
    }
    let mut cells = verbatim
        .map(|table| connection.prepare(&format!("SELECT cells FROM {} WHERE rowid = ?", cells_of(&table.name))))
        .transpose()?;
    let mut sheet = Sheet::new(target, header, verbatim.is_some_and(|table| table.has_semicolons))?;
    let (mut rows, mut fingerprint, mut ordered_fingerprint) = (statement.query([])?, 0u64, 0);
    while let Some(row) = rows.next()? {
        let mut values = Vec::new();
        if let Some(cells) = &mut cells {
            let text: String = cells.query_row([row.get::<_, i64>(0)?], |row| row.get(0))?;
            values.extend(text.split(CELL_MARK).map(|cell| Value::Text(cell.into())));
        }
        if !computed.is_empty() {
            ensure!(values.len() <= width, "a row has more cells than the header");
            values.resize(width, Value::Null);
        }
        for index in &computed {
            values.push(Value::from_sql(row.get_ref(*index)?));
        }
        let spelled = values.iter().map(Value::to_string).collect::<Vec<_>>().join(CELL_MARK);
        fingerprint = fingerprint.wrapping_add(twox_hash::XxHash3_64::oneshot(spelled.as_bytes()));
        ordered_fingerprint = twox_hash::XxHash3_64::oneshot_with_seed(ordered_fingerprint, spelled.as_bytes());
        ensure!(
            values.iter().any(|value| *value != Value::Null) || sheet.rows > 0 || values.len() > 1,
            "it finds nothing"
        );
        sheet.add(values)?;
        ensure!(sheet.rows <= MOST_ROWS, "it gives over {MOST_ROWS} rows");
    }
    let doubts = if sheet.has_defused { vec![DEFUSED.into()] } else { Vec::new() };
    let added_columns = verbatim.map(|_| computed.len());
    Ok(Exported { rows: sheet.finish(target)?, fingerprint, ordered_fingerprint, doubts, added_columns })
}

const DEFUSED: &str = "text that a spreadsheet would run as a formula has an apostrophe before it";

enum Format {
    Delimited(Box<csv::Writer<File>>),
    Workbook(Box<rust_xlsxwriter::Worksheet>),
    /// With the file's extension.
    Lines(BufWriter<File>, String),
}

struct Sheet {
    format: Format,
    header: Vec<String>,
    rows: usize,
    has_defused: bool,
}

impl Sheet {
    fn new(target: &Path, header: Vec<String>, has_semicolons: bool) -> Result<Self> {
        let delimited = |separator: u8| -> Result<Format> {
            Ok(Format::Delimited(
                csv::WriterBuilder::new().delimiter(separator).flexible(true).from_path(target)?.into(),
            ))
        };
        let format = match extension(target).as_str() {
            "csv" => delimited(if has_semicolons { b';' } else { b',' })?,
            "tsv" => delimited(b'\t')?,
            "xlsx" => Format::Workbook(Box::default()),
            other => Format::Lines(BufWriter::new(File::create(target)?), other.into()),
        };
        let mut sheet = Self { format, header, rows: 0, has_defused: false };
        let titles: Vec<Value> = sheet.header.iter().cloned().map(Value::Text).collect();
        match &sheet.format {
            Format::Lines(_, kind) if kind == "md" => {
                sheet.write(titles.clone(), 0)?;
                sheet.write(vec![Value::Text("---".into()); titles.len()], 0)?;
            }
            Format::Lines(..) => {}
            _ => sheet.write(titles, 0)?,
        }
        Ok(sheet)
    }

    fn add(&mut self, values: Vec<Value>) -> Result<()> {
        self.rows += 1;
        self.write(values, self.rows)
    }

    fn write(&mut self, values: Vec<Value>, row: usize) -> Result<()> {
        let texts = || values.iter().map(text_of);
        match &mut self.format {
            Format::Delimited(writer) => {
                self.has_defused |= texts().any(|text| is_formula(&text));
                writer.write_record(texts().map(defused))?;
            }
            Format::Workbook(sheet) => {
                for (column, value) in (0..).zip(&values) {
                    match (value, value.number()) {
                        (Value::Null, _) => continue,
                        // A spreadsheet keeps fifteen digits.
                        (_, Some(number)) if number.abs() < 1e15 => {
                            sheet.write_number(row.try_into()?, column, number)?
                        }
                        _ => sheet.write_string(row.try_into()?, column, text_of(value))?,
                    };
                }
            }
            Format::Lines(file, kind) => match kind.as_str() {
                "md" => writeln!(
                    file,
                    "| {} |",
                    texts()
                        .map(|text| text.replace('|', "\\|").replace('<', "&lt;").replace('\n', "<br>"))
                        .collect::<Vec<_>>()
                        .join(" | ")
                )?,
                "txt" => writeln!(file, "{}", texts().collect::<Vec<_>>().join("\t"))?,
                kind => {
                    let object: serde_json::Map<_, _> =
                        self.header.iter().cloned().zip(values.iter().map(json_of)).collect();
                    let start = if row == 1 { "[\n  " } else { ",\n  " };
                    let object = serde_json::Value::from(object);
                    if kind == "json" { write!(file, "{start}{object}")? } else { writeln!(file, "{object}")? }
                }
            },
        }
        Ok(())
    }

    /// Gives the number of rows.
    fn finish(self, target: &Path) -> Result<usize> {
        match self.format {
            Format::Delimited(mut writer) => writer.flush()?,
            Format::Workbook(sheet) => {
                let mut workbook = rust_xlsxwriter::Workbook::new();
                workbook.push_worksheet(*sheet);
                workbook.save(target)?;
            }
            Format::Lines(mut file, kind) => {
                if kind == "json" {
                    writeln!(file, "{}]", if self.rows == 0 { "[" } else { "\n" })?;
                }
                file.flush()?;
            }
        }
        Ok(self.rows)
    }
}

/// With all the digits that a file can have given, but without the noise of binary fractions.
fn exact(number: f64) -> f64 {
    format!("{number:.14e}").parse().unwrap_or(number)
}

fn text_of(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::Real(number) => exact(*number).to_string(),
        other => other.to_string(),
    }
}

fn json_of(value: &Value) -> serde_json::Value {
    match value {
        Value::Null => serde_json::Value::Null,
        Value::Integer(number) => (*number).into(),
        Value::Real(number) => exact(*number).into(),
        Value::Text(text) => text.as_str().into(),
    }
}

/// A signed number is none, and nor is a dash that stands for no value.
fn is_formula(cell: &str) -> bool {
    let is_figure = |rest: &str| rest.chars().all(|letter| letter.is_ascii_digit() || " .,%eE+-$€£".contains(letter));
    let cell = cell.trim_start();
    cell.len() > 1
        && (cell.starts_with(['=', '@']) || cell.strip_prefix(['+', '-']).is_some_and(|rest| !is_figure(rest)))
}

fn defused(cell: String) -> String {
    if is_formula(&cell) { format!("'{cell}") } else { cell }
}

/// Rewrites the CSV or TSV that a script has written at `path`, if a cell would be a formula. `name` tells its kind.
pub fn defuse(name: &Path, path: &Path) -> Result<Option<&'static str>> {
    if !["csv", "tsv"].contains(&extension(name).as_str()) {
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

/// A file of JSON rows of two values, as one object whose keys are the first. `None` if a key would be there twice.
pub fn as_one_object(file: &Path) -> Option<serde_json::Value> {
    const MOST_BYTES: u64 = 10_000_000;
    if super::extension(file) != "json" || file.metadata().ok()?.len() > MOST_BYTES {
        return None;
    }
    let rows: Vec<serde_json::Map<_, _>> = serde_json::from_slice(&std::fs::read(file).ok()?).ok()?;
    let mut object = serde_json::Map::new();
    for row in rows {
        let [key, value]: [serde_json::Value; 2] = row.into_values().collect::<Vec<_>>().try_into().ok()?;
        let key = key.as_str().map_or_else(|| key.to_string(), String::from);
        if object.insert(key, value).is_some() {
            return None;
        }
    }
    Some(object.into())
}
