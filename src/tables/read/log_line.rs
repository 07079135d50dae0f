//! Takes one line of a log apart.

use super::log_time::{self, Format};
use crate::tables::pattern;
use regex::Regex;
use std::borrow::Cow;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::sync::LazyLock;

const LEVELS: [&str; 18] = [
    "INFO", "ERROR", "WARN", "WARNING", "DEBUG", "TRACE", "NOTICE", "FATAL", "CRITICAL", "CRIT", "SEVERE", "ALERT",
    "EMERG", "PANIC", "ERR", "INF", "WRN", "DBG",
];
/// How many words after the timestamp may hold the level.
const LEVEL_REACH: usize = 6;

static LEVEL_FIELD: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?:^| )(?:level|lvl|severity)="?([A-Za-z]+)"#));
static LOGCAT: LazyLock<Regex> = LazyLock::new(|| pattern(r"^ +[0-9]+ +[0-9]+ [VDIWEF] "));
static SYSLOG: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^ [^ ]+ +([A-Za-z/][^ \[:(]*)(?:\([^ )]*\))?(?:\[([0-9]+)\])?(?: \([^)]*\))?: "));
static REQUEST: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#""([A-Z]{3,7}) ([^ "]+)[^"]*" (?:status: )?([0-9]{3})(?: (?:len: )?([0-9]+))?"#));
static BAD_REQUEST: LazyLock<Regex> = LazyLock::new(|| pattern(r#"^\] "[^"]*" ([0-9]{3}) ([0-9]+)?"#));
static ADDRESS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"[0-9]+(?:\.[0-9]+){3,}|(?:[0-9a-fA-F]{0,4}:){2,7}[0-9a-fA-F]{1,4}(?:[ \],]|$)"));
static FIELD: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?:^|[ \t,;(\[{|])[A-Za-z_][A-Za-z0-9_.]*=(?:"[^"]*"|[^ \t,;)\]}|]*)"#));

/// A figure after a word, as in `port 22` and `took 31 ms`.
static MEASURE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r" [A-Za-z]{2,}:? [0-9]+(?:\.[0-9]+)? ?(?:[mnu]?s|secs?|seconds|bytes|[kKMG]i?B)?(?:[,;)]|\.?$| )")
});

/// A part that the line lacks is empty.
#[derive(Default)]
pub struct Entry<'a> {
    pub time: String,
    pub written_time: &'a str,
    pub level: String,
    pub process: &'a str,
    pub pid: &'a str,
    pub ip: &'a str,
    pub method: &'a str,
    pub path: &'a str,
    pub status: &'a str,
    pub bytes: &'a str,
    pub message: &'a str,
}

impl<'a> Entry<'a> {
    /// `is_timed` tells whether the log's entries begin with a timestamp, so that other lines continue an entry.
    pub fn parse(line: &'a str, is_timed: bool) -> Self {
        let mut entry = Self { message: line.trim(), ip: address(line), ..Self::default() };
        if is_indented(line) {
            return entry;
        }
        match log_time::find(line) {
            Some(time) => {
                (entry.time, entry.written_time) = (time.sortable(line), time.written(line));
                entry.read_header(&line[..time.start], &line[time.end..]);
                if time.format == Format::Glog {
                    entry.level = line[..1].into();
                }
            }
            None if is_timed => {
                let word = line.trim_start_matches('[').split([' ', ':', ']']).next().unwrap_or_default();
                if LEVELS.contains(&word) {
                    entry.read_level(line);
                }
            }
            None => entry.read_level(line),
        }
        if let Some(request) = REQUEST.captures(line) {
            let part = |index| request.get(index).map_or("", |part| part.as_str());
            (entry.method, entry.path) = (part(1), part(2));
            (entry.status, entry.bytes) = (part(3), part(4));
        }
        entry.message =
            entry.message.trim_start_matches([' ', '\t', ']', ':', '|', ',', '"']).trim_start_matches("- ").trim();
        entry
    }

    /// Reads what stands before and after the timestamp.
    fn read_header(&mut self, before: &'a str, after: &'a str) {
        self.message = after;
        if let Some(header) = LOGCAT.find(after) {
            self.level = after[header.end() - 2..header.end() - 1].into();
            self.message = &after[header.end()..];
            return;
        }
        if let Some(request) = BAD_REQUEST.captures(after) {
            self.status = request.get(1).map_or("", |part| part.as_str());
            self.bytes = request.get(2).map_or("", |part| part.as_str());
            return;
        }
        if let Some(word) = before.split_whitespace().find_map(|word| level(word, false)) {
            self.level = word;
            return;
        }
        let host = after.split_whitespace().next().unwrap_or_default();
        if !host.starts_with('[')
            && level(host, true).is_none()
            && let Some(header) = SYSLOG.captures(after)
            && level(&header[1], true).is_none()
        {
            self.process = header.get(1).map_or("", |part| part.as_str());
            self.pid = header.get(2).map_or("", |part| part.as_str());
            self.message = &after[header[0].len()..];
            let word = self.message.split_whitespace().next().unwrap_or_default();
            self.level = level(word, word.ends_with(':')).or_else(|| level_field(after)).unwrap_or_default();
            return;
        }
        self.read_level(after);
    }

    /// Finds the level among the first words. The message is what follows it.
    fn read_level(&mut self, text: &'a str) {
        if let Some(word) = level_field(text) {
            self.level = word;
            return;
        }
        let mut end = 0;
        let (mut words, mut follows_label) = (0, true);
        for piece in text.split_inclusive([' ', '\t', '|', ':', ']']) {
            end += piece.len();
            if !piece.contains(char::is_alphabetic) {
                continue;
            }
            let is_set_apart = (words == 0 && !self.time.is_empty())
                || (words <= 1 && follows_label && piece.ends_with(':'))
                || piece.ends_with([']', '|']);
            if let Some(word) = level(piece, is_set_apart) {
                self.level = word;
                self.message = &text[end..];
                return;
            }
            (words, follows_label) = (words + 1, piece.ends_with([':', ']', '|']));
            if words == LEVEL_REACH {
                return;
            }
        }
    }
}

/// A number that is padded on the left, as in a time such as ` 9:05:00`, is not an indentation.
pub fn is_indented(line: &str) -> bool {
    line.starts_with([' ', '\t'])
        && !line.trim_start().starts_with(|letter: char| letter.is_ascii_digit() || letter == '[')
}

/// The level that the word names. In lower case it is an ordinary word, unless its place or brackets set it apart.
fn level(word: &str, is_set_apart: bool) -> Option<String> {
    let is_bracketed = word.starts_with(['[', '<']);
    let word = word.trim_matches([' ', '\t', '[', ']', '<', '>', '(', ')', ':', '|', ',', '*']);
    // Monolog writes the channel before the level, as in `app.ERROR`.
    let name = word.rsplit('.').next()?;
    let is_any_case = (is_set_apart || is_bracketed) && name == word;
    let found = LEVELS.iter().find(|level| **level == name || (is_any_case && level.eq_ignore_ascii_case(name)))?;
    Some(found.to_string())
}

fn level_field(text: &str) -> Option<String> {
    level(&LEVEL_FIELD.captures(text)?[1], true)
}

fn address(line: &str) -> &str {
    for found in ADDRESS.find_iter(line) {
        let text = found.as_str().trim_end_matches([' ', ']', ',']);
        let before = &line[..found.start()];
        let is_part_of_name =
            before.ends_with(|letter: char| letter.is_ascii_alphanumeric() || letter == '_' || letter == '~');
        let is_browser_version =
            before.strip_suffix('/').is_some_and(|rest| rest.ends_with("Chrome") || rest.ends_with("Edg"));
        let is_address = text.parse::<Ipv4Addr>().is_ok() || text.parse::<Ipv6Addr>().is_ok();
        if is_address && !is_part_of_name && !is_browser_version {
            return text;
        }
    }
    ""
}

/// The line's `key=value` pairs and its measures. A measure's key has its unit.
pub fn fields(line: &str) -> impl Iterator<Item = (Cow<'_, str>, &str)> {
    let pairs = FIELD.find_iter(line).filter_map(|found| {
        let (key, value) = found.as_str().split_once('=')?;
        Some((
            key.trim_start_matches([' ', '\t', ',', ';', '(', '[', '{', '|']).into(),
            value.trim_matches(['"', '\'']).trim(),
        ))
    });
    pairs.chain(MEASURE.find_iter(line).filter_map(|found| {
        let (word, rest) = found.as_str().trim_matches([' ', ',', ';', ')', '.']).split_once(' ')?;
        let (word, figure) =
            (word.trim_end_matches(':'), rest.trim_end_matches(|letter: char| !letter.is_ascii_digit()));
        match rest[figure.len()..].trim() {
            // A word with a capital is a month or a level.
            "" => (word.len() > 3 && word.starts_with(char::is_lowercase)).then_some((word.into(), figure)),
            unit => Some((format!("{word}_{unit}").to_lowercase().into(), figure)),
        }
    }))
}
