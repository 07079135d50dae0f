//! JSON documents and JSON lines. Nested objects become columns, and a list inside a row becomes a table of its own.

use super::{check_size, draft, each_line, grid, open_text};
use crate::tables::cells::{Form, trimmed};
use crate::tables::schema::KEY_MARK;
use crate::tables::store::{Draft, MOST_COLUMNS, Records, Row, Store, Visit, visit_row};
use crate::tables::{Source, pattern};
use crate::units;
use anyhow::{Result, anyhow, ensure};
use indexmap::IndexMap;
use regex::{Captures, Regex};
use serde_json::Deserializer;
use serde_json::value::RawValue;
use std::borrow::Cow;
use std::io;
use std::sync::LazyLock;

/// A document is held in memory.
const LARGEST_DOCUMENT: u64 = 40_000_000;
/// What lies deeper in objects stays JSON text. So do further lists, since each takes three readings of the file.
const DEEPEST: usize = 12;
const MOST_TABLES: usize = 24;

static STRING_OR_NAN: LazyLock<Regex> = LazyLock::new(|| pattern(r#""(?:[^"\\]|\\.)*"|NaN"#));

/// Is called with each item of a list, after its key or the row that the list is in.
type VisitItem<'a> = &'a mut dyn FnMut(&str, &RawValue) -> Result<()>;
type List<'a> = &'a dyn Fn(VisitItem) -> Result<()>;

fn object(value: &str) -> Option<IndexMap<String, &RawValue>> {
    value.starts_with('{').then(|| serde_json::from_str(value).ok())?
}

fn array(value: &str) -> Option<Vec<&RawValue>> {
    value.starts_with('[').then(|| serde_json::from_str(value).ok())?
}

/// Whether the text has several lines, and most of them are JSON objects.
pub fn is_lines(sample: &str) -> bool {
    let sample = without_nan(sample);
    let lines: Vec<&str> = sample.lines().map(trimmed).filter(|line| !line.is_empty()).take(100).collect();
    let objects = lines.iter().filter(|line| object(line).is_some()).count();
    objects >= 2 && objects * 2 > lines.len() && !lines[0].starts_with('[')
}

/// Whether the text is a JSON object or array, or the start of one.
pub fn is_document(sample: &str) -> bool {
    let mut values = Deserializer::from_str(sample).into_iter::<&RawValue>();
    sample.trim_start().starts_with(['{', '['])
        && values.all(|value| value.map_or_else(|error| error.is_eof(), |_| true))
}

pub fn load_lines(source: &Source, store: &mut Store) -> Result<()> {
    // How many lines are not JSON, and the first of them.
    let faults = std::cell::Cell::new((0, 0));
    let list = |visit: VisitItem| {
        let mut number = 0;
        faults.take();
        each_line(&source.path, |line| {
            number += 1;
            match (serde_json::from_str(&without_nan(trimmed(line))), faults.get()) {
                (Ok(item), _) => visit("", item)?,
                (Err(_), _) if trimmed(line).is_empty() => {}
                (Err(_), (0, _)) => faults.set((1, number)),
                (Err(_), (count, first)) => faults.set((count + 1, first)),
            }
            Ok(())
        })
    };
    let index = store.tables.len();
    load_list(draft(source), None, &list, store)?;
    if let (count @ 1.., first) = faults.get() {
        let lines = units::count(count, "line");
        store.tables[index].doubts.push(format!("{lines} left out for not being JSON, first at line {first}"));
    }
    Ok(())
}

pub fn load_document(source: &Source, store: &mut Store) -> Result<()> {
    check_size(&source.path, LARGEST_DOCUMENT)?;
    let text = io::read_to_string(open_text(&source.path)?)?;
    let text = without_nan(&text);
    let values: Result<Vec<&RawValue>, _> = Deserializer::from_str(&text).into_iter().collect();
    let values = values.map_err(|error| anyhow!("it is not valid JSON ({error}); correct it there"))?;
    let mut lists = Vec::new();
    if let [document] = values[..] {
        find_lists(document, "", 0, &mut lists);
        let columns =
            object(document.get()).unwrap_or_default().into_iter().map(|(key, list)| Some((key, array(list.get())?)));
        if let Some(columns) =
            columns.collect::<Option<Vec<_>>>().filter(|columns| lists.is_empty() && !columns.is_empty())
        {
            let length = columns.iter().map(|(_, values)| values.len()).max().unwrap_or(0);
            let row = |index| {
                columns.iter().map(|(_, values)| values.get(index).copied().map(cell).unwrap_or_default()).collect()
            };
            let header = columns.iter().map(|(key, _)| (key.clone(), Form::Text)).collect();
            return store.add(Draft { header, ..draft(source) }, &(0..length).map(row).collect::<Vec<Row>>());
        }
    }
    if lists.is_empty() {
        lists.push((String::new(), values.iter().map(|value| (String::new(), *value)).collect()));
    }
    for (path, items) in &lists {
        ensure!(!items.is_empty(), "it holds no rows");
        let mut draft = draft(source);
        if lists.len() > 1 {
            draft.title += path;
        }
        let row = |(_, item): &(String, &RawValue)| Some(array(item.get())?.into_iter().map(cell).collect());
        match items.iter().map(row).collect::<Option<Vec<Row>>>() {
            Some(rows) => grid::load(draft, &rows, store)?,
            None => {
                let list = |visit: VisitItem| items.iter().try_for_each(|(key, item)| visit(key, item));
                load_list(draft, (!items[0].0.is_empty()).then_some("key"), &list, store)?;
            }
        }
    }
    Ok(())
}

/// Python writes a missing number as `NaN`, which JSON lacks.
fn without_nan(text: &str) -> Cow<'_, str> {
    if !text.contains("NaN") {
        return Cow::Borrowed(text);
    }
    STRING_OR_NAN
        .replace_all(text, |found: &Captures| if &found[0] == "NaN" { "null".into() } else { found[0].to_string() })
}

/// Finds the lists that no other list holds: arrays of objects or of rows, and objects of like objects, with their keys.
fn find_lists<'a>(
    value: &'a RawValue,
    path: &str,
    depth: usize,
    lists: &mut Vec<(String, Vec<(String, &'a RawValue)>)>,
) {
    if let Some(items) = array(value.get()) {
        if depth == 0 || items.first().is_some_and(|item| item.get().starts_with(['{', '['])) {
            lists.push((path.into(), items.into_iter().map(|item| (String::new(), item)).collect()));
        }
    } else if let Some(fields) = object(value.get()).filter(|_| depth < DEEPEST) {
        let first_two: Vec<_> = fields.values().take(2).filter_map(|field| object(field.get())).collect();
        let are_alike = matches!(&first_two[..], [one, other] if one.keys().any(|key| other.contains_key(key)));
        if are_alike && fields.values().all(|field| field.get().starts_with('{')) {
            return lists.push((path.into(), fields.into_iter().collect()));
        }
        fields.into_iter().for_each(|(key, field)| find_lists(field, &format!("{path} {key}"), depth + 1, lists));
    }
}

/// Makes a table with a column for each path that occurs in any item. `lead` titles the column of what they come after.
fn load_list(mut draft: Draft, lead: Option<&str>, list: List, store: &mut Store) -> Result<()> {
    // Whether each path ever holds a list.
    let mut paths: IndexMap<String, bool> = IndexMap::new();
    list(&mut |_, item| {
        flatten(item, &mut Vec::new(), &mut |path, value| {
            *paths.entry(path).or_default() |=
                value.get().starts_with('[') && value.get().contains(char::is_alphanumeric);
        });
        ensure!(
            paths.len() <= MOST_COLUMNS,
            "it has more than {MOST_COLUMNS} different keys; keep those that you need"
        );
        store.check_not_stopped()
    })?;
    let titles = lead.into_iter().chain(paths.keys().map(|path| if path.is_empty() { "value" } else { path }));
    draft.header = titles.map(|title| (title.into(), Form::Text)).collect();
    let (file, parent) = (draft.file.clone(), store.tables.len());
    store.add(draft, &Items { list, paths: &paths, has_lead: lead.is_some() })?;

    let name = store.tables[parent].name.clone();
    for (wanted, _) in paths.iter().filter(|(path, has_list)| **has_list && !path.is_empty()) {
        let inner = |visit: VisitItem| {
            let mut row = 0;
            list(&mut |_, item| {
                let mut found = None;
                flatten(item, &mut Vec::new(), &mut |path, value| found = found.or((path == *wanted).then_some(value)));
                row += 1;
                found
                    .and_then(|value| array(value.get()))
                    .into_iter()
                    .flatten()
                    .try_for_each(|own| visit(&row.to_string(), own))
            })
        };
        let child = store.tables.len();
        if child < MOST_TABLES {
            let draft = Draft { title: format!("{name} {wanted}"), file: file.clone(), ..Draft::default() };
            load_list(draft, Some(&format!("{name} row")), &inner, store)?;
            store.tables[child].columns[1].refers_to = Some((name.clone(), "row".into()));
        }
    }
    Ok(())
}

struct Items<'a> {
    list: List<'a>,
    paths: &'a IndexMap<String, bool>,
    has_lead: bool,
}

impl Records for Items<'_> {
    fn each(&self, visit: Visit) -> Result<()> {
        (self.list)(&mut |lead, item| {
            let mut row: Row = vec![Default::default(); self.paths.len()];
            flatten(item, &mut Vec::new(), &mut |path, value| {
                self.paths.get_index_of(&path).into_iter().for_each(|place| row[place] = cell(value));
            });
            row.splice(0..0, self.has_lead.then(|| (lead.into(), Form::Text)));
            visit_row(&row, visit)
        })
    }
}

/// Visits each value that is not an object with fields, with the keys that lead to it.
fn flatten<'a>(value: &'a RawValue, keys: &mut Vec<String>, visit: &mut dyn FnMut(String, &'a RawValue)) {
    let Some(fields) =
        object(value.get()).filter(|fields| keys.is_empty() || !fields.is_empty() && keys.len() < DEEPEST)
    else {
        return visit(keys.join(&KEY_MARK.to_string()), value);
    };
    for (key, field) in fields {
        keys.push(key);
        flatten(field, keys, visit);
        keys.pop();
    }
}

fn cell(value: &RawValue) -> (String, Form) {
    match value.get() {
        "null" => (String::new(), Form::Literal),
        text if text.starts_with('"') => (serde_json::from_str(text).unwrap_or_else(|_| text.into()), Form::Text),
        other => (other.lines().map(str::trim).collect(), Form::Literal),
    }
}
