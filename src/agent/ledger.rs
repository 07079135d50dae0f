//! The calls of one task and what came of them, against which the model's next reply is judged.

use crate::config::Allow;
use crate::files::Stamp;
use crate::protocol::{Call, Status, ToolResult};
use crate::tools::Data;
use regex::Regex;
use serde_json::Value;
use std::collections::BTreeMap;
use std::sync::LazyLock;

/// Two runs of a test differ in how long they say that they took.
static DURATION: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\d+\.\d+|\d+ ?m?s\b").expect("the pattern is valid"));

pub struct Entry {
    pub call: Call,
    pub needs: Allow,
    pub stamp: Option<Stamp>,
    pub preview: Option<String>,
    pub result: ToolResult,
    pub data: Data,
    /// Whether the user refused the call with a note that says what to do instead.
    pub has_note: bool,
    /// Whether a workflow made the call, and not the model.
    pub is_aside: bool,
    /// The files that really changed.
    pub changed: Vec<String>,
}

impl Entry {
    /// A call that has no result yet. It keeps this one only if its thread dies.
    pub fn new(call: Call, needs: Allow) -> Self {
        let result = ToolResult::new(Status::Error, "the tool crashed");
        Self {
            call,
            needs,
            stamp: None,
            preview: None,
            result,
            data: Data::Plain,
            has_note: false,
            is_aside: false,
            changed: Vec::new(),
        }
    }

    pub fn is_ok(&self) -> bool {
        self.result.status == Status::Ok
    }
}

#[derive(Default)]
pub struct Ledger {
    pub entries: Vec<Entry>,
    /// The first entry whose result the model can still see.
    pub visible_from: usize,
}

impl Ledger {
    /// The entry from `start` on that `call` would only repeat: the same change, or the same look at an unchanged workspace.
    pub fn repeated(&self, call: &Call, start: usize) -> Option<&Entry> {
        repeated_in(&self.entries, call, start.max(self.visible_from))
    }

    /// The entry of the same read of the same data, for the same reader.
    pub fn cached(&self, wanted: &Entry) -> Option<&Entry> {
        let is_same = |entry: &&Entry| {
            (entry.stamp, entry.is_aside) == (wanted.stamp, wanted.is_aside) && are_alike(&entry.call, &wanted.call)
        };
        self.entries.iter().rev().filter(|entry| entry.is_ok() && entry.stamp.is_some()).find(is_same)
    }

    /// Whether the entry changed something, or told the model something new. A command does that by failing, too.
    pub fn advanced(&self, index: usize, start: usize) -> bool {
        let (entry, earlier) = (&self.entries[index], &self.entries[start.max(self.visible_from).min(index)..index]);
        let mut since_change = earlier.iter().rev().take_while(|entry| entry.changed.is_empty());
        if !entry.changed.is_empty() {
            true
        } else if entry.needs == Allow::All && (entry.is_ok() || matches!(entry.data, Data::Ran(_))) {
            let timeless = |entry: &Entry| DURATION.replace_all(&entry.result.content, "").into_owned();
            !since_change.any(|other| are_alike(&other.call, &entry.call) && timeless(other) == timeless(entry))
        } else {
            entry.is_ok() && since_change.all(|other| other.result != entry.result)
        }
    }
}

fn repeated_in<'a>(entries: &'a [Entry], call: &Call, start: usize) -> Option<&'a Entry> {
    let entries = &entries[start.min(entries.len())..];
    let last_change = entries.iter().rposition(|entry| !entry.changed.is_empty()).unwrap_or(0);
    let repeats = |(index, entry): &(usize, &Entry)| match entry.needs {
        // Spacing can be the whole point of an edit.
        Allow::Edit => {
            // Once its file has been changed again, the same call does something new.
            let is_overtaken = |later: &Entry| later.changed.iter().any(|path| entry.changed.contains(path));
            entry.call == *call
                && (entry.is_ok() && !entries[index + 1..].iter().any(is_overtaken) || *index >= last_change)
        }
        _ => *index >= last_change && are_alike(&entry.call, call),
    };
    entries.iter().enumerate().rev().find(repeats).map(|(_, entry)| entry)
}

/// The same but for spacing, quotes, `./`, the order of arguments, and arguments that say what the default does.
pub fn are_alike(one: &Call, other: &Call) -> bool {
    fn essence(call: &Call) -> BTreeMap<&str, String> {
        let plain = |value: &Value| {
            let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned).replace(['"', '\''], "");
            text.split_whitespace()
                .map(|word| word.trim_start_matches("./").trim_end_matches('/'))
                .collect::<Vec<_>>()
                .join(" ")
        };
        let arguments =
            call.arguments.as_object().into_iter().flatten().map(|(name, value)| (name.as_str(), plain(value)));
        arguments.filter(|(name, value)| !matches!((*name, value.as_str()), ("path", "" | "."))).collect()
    }
    one.name == other.name && essence(one) == essence(other)
}
