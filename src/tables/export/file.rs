//! Writes rows in the format that a file's name says. Text never becomes a formula.

use crate::tables::cells::{Cell, Form, truth};
use crate::tables::schema::KEY_MARK;
use crate::tables::{Value, extension};
use anyhow::{Result, ensure};
use indexmap::IndexMap;
use rust_xlsxwriter::{Workbook, Worksheet};
use serde_json::value::RawValue;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

pub const DEFUSED: &str = "text that a spreadsheet would run as a formula has an apostrophe before it";

pub fn can_export(path: &Path) -> bool {
    ["csv", "tsv", "json", "jsonl", "ndjson", "xlsx", "md", "txt"].contains(&extension(path).as_str())
}

pub struct Field {
    pub text: String,
    form: Form,
    /// Whether JSON and workbooks get it without quotes.
    is_literal: bool,
}

impl Field {
    /// A delimited file's cell is a number elsewhere only if its spelling means the same there.
    pub fn copied(Cell { written, form, .. }: Cell, value: &Value) -> Self {
        let is_plain_number = value.number().is_some() && serde_json::from_str::<f64>(written).ok() == value.number();
        let is_literal = form == Form::Literal || form != Form::Text && (written.is_empty() || is_plain_number);
        Self { text: written.into(), form, is_literal }
    }

    pub fn computed(value: &Value, has_decimal_comma: bool) -> Self {
        let text = match value {
            Value::Null => String::new(),
            Value::Real(number) => {
                let exact = crate::units::without_noise(*number).to_string();
                if has_decimal_comma { exact.replace('.', ",") } else { exact }
            }
            other => other.to_string(),
        };
        Self { text, form: Form::Text, is_literal: value.number().map_or(*value == Value::Null, f64::is_finite) }
    }
}

enum Format {
    Delimited(char),
    Workbook(Box<Worksheet>),
    Markdown,
    Text,
    Json,
    JsonLines,
}

pub struct TableFile {
    format: Format,
    file: BufWriter<File>,
    titles: Vec<String>,
    /// How many rows have been written, with the header.
    rows: u32,
    has_defused: bool,
}

impl TableFile {
    /// A CSV file gets the `separator` of its source. If that had no header, it has none either.
    pub fn new(target: &Path, header: Vec<(String, Form)>, separator: Option<u8>) -> Result<Self> {
        let format = match extension(target).as_str() {
            "csv" => Format::Delimited(separator.filter(|mark| b";|".contains(mark)).map_or(',', char::from)),
            "tsv" => Format::Delimited('\t'),
            "xlsx" => Format::Workbook(Box::default()),
            "md" => Format::Markdown,
            "txt" => Format::Text,
            "json" => Format::Json,
            _ => Format::JsonLines,
        };
        let title = |(number, (title, _)): (usize, &(String, Form))| {
            if title.is_empty() { format!("column_{number}") } else { title.clone() }
        };
        let titles = (1..).zip(&header).map(title).collect();
        let mut file =
            Self { format, file: BufWriter::new(File::create(target)?), titles, rows: 0, has_defused: false };
        let fields = Vec::from_iter(header.iter().map(|(title, form)| Field {
            text: shown(title),
            form: *form,
            is_literal: false,
        }));
        match file.format {
            Format::Markdown => {
                file.add(&fields)?;
                writeln!(file.file, "|{}", " --- |".repeat(fields.len()))?;
            }
            Format::Delimited(_) | Format::Workbook(_) if fields.iter().any(|field| !field.text.is_empty()) => {
                file.add(&fields)?
            }
            _ => {}
        }
        Ok(file)
    }

    pub fn add(&mut self, fields: &[Field]) -> Result<()> {
        let joined = |spell: &dyn Fn(&Field) -> String, mark: &str| Vec::from_iter(fields.iter().map(spell)).join(mark);
        match &mut self.format {
            Format::Delimited(separator) => {
                self.has_defused |= fields.iter().any(|field| is_formula(&field.text));
                let length = fields.iter().rposition(|field| field.form != Form::Absent).map_or(0, |last| last + 1);
                let line = Vec::from_iter(fields[..length].iter().map(|field| delimited(field, *separator)))
                    .join(&separator.to_string());
                writeln!(self.file, "{}", if line.is_empty() { "\"\"" } else { &line })?;
            }
            Format::Workbook(sheet) => {
                (0..).zip(fields).try_for_each(|(column, field)| write_cell(sheet, self.rows, column, field))?;
            }
            Format::Markdown => {
                let escaped = |field: &Field| field.text.replace('|', "\\|").replace('<', "&lt;").replace('\n', "<br>");
                writeln!(self.file, "| {} |", joined(&escaped, " | "))?;
            }
            Format::Text => writeln!(self.file, "{}", joined(&|field| field.text.clone(), "\t"))?,
            Format::Json | Format::JsonLines => {
                let present = self.titles.iter().zip(fields).filter(|(_, field)| field.form != Form::Absent);
                let object = json_object(present.map(|(title, field)| (title.as_str(), field)).collect())?;
                match self.format {
                    Format::Json => write!(self.file, "{}\n  {object}", if self.rows == 0 { "[" } else { "," })?,
                    _ => writeln!(self.file, "{object}")?,
                }
            }
        }
        self.rows += 1;
        Ok(())
    }

    /// Gives what the user should know of the file.
    pub fn finish(mut self, target: &Path) -> Result<Option<&'static str>> {
        match self.format {
            Format::Workbook(sheet) => {
                let mut workbook = Workbook::new();
                workbook.push_worksheet(*sheet);
                workbook.save(target)?;
            }
            Format::Json => writeln!(self.file, "{}]", if self.rows == 0 { "[" } else { "\n" })?,
            _ => {}
        }
        self.file.flush()?;
        Ok(self.has_defused.then_some(DEFUSED))
    }
}

/// Writes a header and rows of text. Gives what the user should know of the file.
pub fn write_texts(target: &Path, header: &[String], rows: &[Vec<String>]) -> Result<Option<&'static str>> {
    let mut file = TableFile::new(target, header.iter().map(|title| (title.clone(), Form::Text)).collect(), None)?;
    let field = |text: &String| Field { text: text.clone(), form: Form::Text, is_literal: text.is_empty() };
    rows.iter().try_for_each(|row| file.add(&Vec::from_iter(row.iter().map(field))))?;
    file.finish(target)
}

/// A title with points between its keys.
pub fn shown(title: &str) -> String {
    title.replace(KEY_MARK, ".")
}

/// A field keeps its quotes, or their absence where it can.
fn delimited(Field { text, form, .. }: &Field, separator: char) -> String {
    let text = if is_formula(text) { format!("'{text}") } else { text.clone() };
    let has_quote = if *form == Form::Bare { text.starts_with('"') } else { text.contains('"') };
    if *form == Form::Quoted || has_quote || text.contains([separator, '\n', '\r']) {
        format!("\"{}\"", text.replace('"', "\"\""))
    } else {
        text
    }
}

/// A number shows the decimals that it was written with. One with more digits than a spreadsheet keeps stays text.
fn write_cell(sheet: &mut Worksheet, row: u32, column: u16, Field { text, is_literal, .. }: &Field) -> Result<()> {
    let digits = text.trim_start_matches(['-', '0', '.']).bytes().filter(u8::is_ascii_digit).count();
    let decimals =
        text.split_once('.').filter(|_| text.ends_with('0') && !text.contains(['e', 'E'])).map(|(_, own)| own.len());
    let format =
        decimals.map(|count| rust_xlsxwriter::Format::new().set_num_format(format!("0.{}", "0".repeat(count))));
    match (text.parse::<f64>(), truth(text)) {
        _ if text.is_empty() => return Ok(()),
        (Ok(number), _) if *is_literal && digits <= 15 => {
            sheet.write_number_with_format(row, column, number, &format.unwrap_or_default())?
        }
        (_, Some(truth)) if *is_literal => sheet.write_boolean(row, column, truth)?,
        _ => sheet.write_string(row, column, text)?,
    };
    Ok(())
}

/// The fields whose titles begin with the same key make one inner object.
fn json_object(fields: Vec<(&str, &Field)>) -> Result<String> {
    let mut groups: IndexMap<&str, Vec<(Option<&str>, &Field)>> = IndexMap::new();
    for (title, field) in fields {
        let (key, rest) = title.split_once(KEY_MARK).map_or((title, None), |(key, rest)| (key, Some(rest)));
        groups.entry(key).or_default().push((rest, field));
    }
    let mut members = Vec::new();
    for (key, group) in groups {
        let value = match group[..] {
            [(None, Field { text, is_literal: true, .. })] => {
                if text.is_empty() { "null" } else { text.trim() }.to_owned()
            }
            [(None, Field { text, .. })] => serde_json::to_string(text)?,
            _ => {
                ensure!(group.iter().all(|(rest, _)| rest.is_some()), "it has {key} twice; give one another name");
                json_object(group.iter().filter_map(|(rest, field)| Some(((*rest)?, *field))).collect())?
            }
        };
        members.push(format!("{}:{value}", serde_json::to_string(key)?));
    }
    Ok(format!("{{{}}}", members.join(",")))
}

/// A signed number is none, and nor is a dash that stands for no value.
pub fn is_formula(cell: &str) -> bool {
    let is_figure =
        |rest: &str| rest.chars().all(|letter| letter.is_ascii_digit() || " \u{a0}'.,%eE+-$€£".contains(letter));
    let cell = cell.trim_start();
    cell.len() > 1
        && (cell.starts_with(['=', '@']) || cell.strip_prefix(['+', '-']).is_some_and(|rest| !is_figure(rest)))
}

/// A file of JSON rows of two values, as one object whose keys are the first. `None` if a key would be there twice.
pub fn as_one_object(file: &Path) -> Option<String> {
    const MOST_BYTES: u64 = 10_000_000;
    if extension(file) != "json" || file.metadata().ok()?.len() > MOST_BYTES {
        return None;
    }
    let rows: Vec<IndexMap<String, Box<RawValue>>> = serde_json::from_slice(&std::fs::read(file).ok()?).ok()?;
    let (count, mut object) = (rows.len(), IndexMap::new());
    for row in rows {
        let [key, value]: [Box<RawValue>; 2] = Vec::from_iter(row.into_values()).try_into().ok()?;
        object.insert(serde_json::from_str(key.get()).unwrap_or_else(|_| key.get().to_owned()), value);
    }
    serde_json::to_string_pretty(&object).ok().filter(|_| object.len() == count)
}
