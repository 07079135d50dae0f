//! A log as a table with one row for each line.

use super::log_line::{Entry, fields, is_indented};
use super::log_time;
use super::{draft, each_line};
use crate::tables::cells::{Cell, Form, dates};
use crate::tables::store::{Draft, Records, Store, Visit};
use crate::tables::{Kind, Source, pattern};
use anyhow::Result;
use regex::Regex;
use std::cmp::Reverse;
use std::collections::HashMap;
use std::path::Path;
use std::sync::LazyLock;

const LEADING_COLUMNS: [&str; 9] = ["time", "level", "process", "pid", "ip", "method", "path", "status", "bytes"];
const TRAILING_COLUMNS: [&str; 2] = ["message", "text"];
const TEXT_COLUMNS: [&str; 7] = ["level", "process", "ip", "method", "path", "message", "text"];
/// The keys whose values are already in the time, the level or the message.
const PARSED_KEYS: [&str; 9] = ["time", "ts", "timestamp", "level", "lvl", "severity", "msg", "message", "text"];
const MOST_FIELDS: usize = 8;
/// A key gets a column if at least one line in this many has a value for it.
const FIELD_RARITY: usize = 10;
const MOST_KEYS_COUNTED: usize = 10_000;

static COLOR: LazyLock<Regex> = LazyLock::new(|| pattern(r"\x1b\[[0-9;]*[mK]"));

pub fn load(source: &Source, sample: &str, store: &mut Store) -> Result<()> {
    let sample = COLOR.replace_all(sample, "");
    let starts: Vec<&str> = sample.lines().filter(|line| !line.is_empty() && !is_indented(line)).collect();
    let times: Vec<String> = starts.iter().filter_map(|line| Some(log_time::find(line)?.sortable(line))).collect();
    let (is_timed, is_year_first) = (times.len() * 5 > starts.len(), has_short_year_first(&times));
    let doubts =
        Vec::from_iter(is_year_first.then(|| format!("times such as {} were read with the year first", times[0])));
    let keys = frequent_keys(&source.path, store)?;

    let mut header = Vec::from(LEADING_COLUMNS.map(String::from));
    let mut places = Vec::new();
    for key in keys {
        // A key such as `status` fills the column that has its name anyway.
        let place = header.iter().position(|name| name.eq_ignore_ascii_case(&key)).unwrap_or(header.len());
        if place == header.len() {
            header.push(key.clone());
        }
        places.push((key, place));
    }
    let log = Log { path: &source.path, is_timed, is_year_first, width: header.len(), places };
    header.extend(TRAILING_COLUMNS.map(String::from));
    let text_columns = (0..header.len()).filter(|index| TEXT_COLUMNS.contains(&header[*index].as_str())).collect();
    let header = header.into_iter().map(|title| (title, Form::Text)).collect();
    store.add(Draft { kind: Kind::Log, header, text_columns, doubts, ..draft(source) }, &log)?;

    // A column such as `user` would otherwise seem to cover every line that mentions a user.
    for column in store.tables.last_mut().into_iter().flat_map(|table| &mut table.columns) {
        let is_own =
            |(key, place): &&(String, usize)| *place >= LEADING_COLUMNS.len() && key.eq_ignore_ascii_case(&column.name);
        if let Some((key, _)) = log.places.iter().find(is_own) {
            column.remark.get_or_insert(format!("only from lines with {key}"));
        }
    }
    Ok(())
}

/// Whether dates such as `24/03/28` begin with their year. The day changes before the year does, and no log is from the future.
fn has_short_year_first(times: &[String]) -> bool {
    let ends = |time: Option<&String>| -> Option<(i16, i16)> {
        let parts: Vec<&str> = time?.split(' ').next()?.split(['/', '-', '.']).collect();
        let [first, month, last] = parts[..] else { return None };
        (first.len() == 2 && last.len() == 2 && month <= "12").then_some((first.parse().ok()?, last.parse().ok()?))
    };
    let (Some(earliest), Some(latest)) = (ends(times.first()), ends(times.last())) else { return false };
    let is_past = |year: i16| 2000 + year <= *dates::THIS_YEAR;
    is_past(latest.0) && earliest.0 == latest.0 && (earliest.1 != latest.1 || !is_past(latest.1) || latest.0 > latest.1)
}

/// The keys that deserve a column, the most frequent first.
fn frequent_keys(path: &Path, store: &Store) -> Result<Vec<String>> {
    let mut counts: HashMap<String, usize> = HashMap::new();
    let mut lines = 0;
    each_line(path, |line| {
        lines += 1;
        for (key, _) in fields(line).filter(|(_, value)| !value.is_empty()) {
            if let Some(count) = counts.get_mut(&*key) {
                *count += 1;
            } else if counts.len() < MOST_KEYS_COUNTED {
                counts.insert(key.into(), 1);
            }
        }
        store.check_not_stopped()
    })?;
    let is_built_in = |key: &str| PARSED_KEYS.iter().any(|name| name.eq_ignore_ascii_case(key));
    let mut keys = Vec::from_iter(counts);
    keys.retain(|(key, count)| *count >= 2 && count * FIELD_RARITY >= lines && !is_built_in(key));
    keys.sort_by_key(|(key, count)| (Reverse(*count), key.clone()));
    Ok(keys.into_iter().take(MOST_FIELDS).map(|(key, _)| key).collect())
}

struct Log<'a> {
    path: &'a Path,
    is_timed: bool,
    is_year_first: bool,
    /// How many columns come before the message.
    width: usize,
    /// The column of each frequent key.
    places: Vec<(String, usize)>,
}

impl Records for Log<'_> {
    fn each(&self, visit: Visit) -> Result<()> {
        each_line(self.path, |line| {
            let line = COLOR.replace_all(line, "");
            let mut entry = Entry::parse(&line, self.is_timed);
            if self.is_year_first && !entry.time.is_empty() {
                entry.time.insert_str(0, "20");
            }
            let Entry { process, pid, ip, method, path, status, bytes, mut message, .. } = entry;
            let mut cells = vec![entry.time.as_str(), &entry.level, process, pid, ip, method, path, status, bytes];
            cells.resize(self.width, "");
            let is_all_fields = line.split(' ').next().is_some_and(|word| word.contains('='));
            for (key, value) in fields(&line) {
                if is_all_fields && (key == "msg" || key == "message") {
                    message = value;
                } else if let Some((_, place)) = self.places.iter().find(|(frequent, _)| *frequent == key) {
                    cells[*place] = value;
                }
            }
            cells.extend([message, &line]);
            let mut cells = Vec::from_iter(cells.into_iter().map(|text| Cell::new(text, Form::Bare)));
            cells[0].written = entry.written_time;
            // A line's indentation tells that it continues an entry.
            cells[self.width + 1].text = line.trim_end();
            visit(&cells)
        })
    }
}
