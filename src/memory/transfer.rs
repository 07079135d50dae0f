//! Memories as JSON lines, to keep or to carry elsewhere.

use super::{Entry, Memory};
use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use std::collections::HashMap;

const FORMAT: &str = "sconce-memory";
const VERSION: u64 = 1;

/// Only the text is needed, so that a list is easy to write by hand.
#[derive(Deserialize)]
struct Line {
    id: Option<i64>,
    text: String,
    workspace: Option<String>,
    created: Option<Timestamp>,
    source: Option<String>,
    superseded: Option<Timestamp>,
    superseded_by: Option<i64>,
}

impl Memory {
    pub fn export(&self) -> Result<String> {
        let lines =
            self.list()?.iter().map(|entry| Ok(serde_json::to_string(entry)? + "\n")).collect::<Result<String>>()?;
        Ok(format!("{}\n{lines}", json!({"format": FORMAT, "version": VERSION})))
    }

    /// Adds all that is not there yet, or on any fault nothing. Returns how many were new, and how many it read.
    pub fn import(&self, text: &str) -> Result<[usize; 2]> {
        let mut lines = Vec::new();
        for (number, line) in (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()) {
            lines.extend(parse(line).with_context(|| format!("line {number}"))?);
        }
        self.write(|| {
            let mut known: HashMap<_, Vec<Entry>> = HashMap::new();
            self.list()?
                .into_iter()
                .for_each(|entry| known.entry((entry.text.clone(), entry.workspace.clone())).or_default().push(entry));
            let (mut ids, mut new, mut outdated) = (HashMap::new(), Vec::new(), Vec::new());
            for entry in &lines {
                let twins = known.entry((entry.text.clone(), entry.workspace.clone())).or_default();
                let is_same =
                    |twin: &&Entry| twin.created == entry.created || twin.superseded.or(entry.superseded).is_none();
                let id = match twins.iter().find(is_same) {
                    Some(twin) => {
                        if let (None, Some(time)) = (twin.superseded, entry.superseded) {
                            self.unindex(twin.id)?;
                            let mark = "UPDATE entries SET superseded = ? WHERE id = ?";
                            self.database.execute(mark, rusqlite::params![time.to_string(), twin.id])?;
                            outdated.push((twin.id, entry.superseded_by));
                        }
                        twin.id
                    }
                    None => {
                        twins.push(Entry { id: self.insert(entry, None, None)?, ..entry.clone() });
                        new.push((twins[twins.len() - 1].id, entry.superseded_by));
                        twins[twins.len() - 1].id
                    }
                };
                ids.insert(entry.id, id);
            }
            for (id, successor) in
                new.iter().chain(&outdated).filter_map(|(id, successor)| Some((id, ids.get(successor.as_ref()?)?)))
            {
                self.database.execute("UPDATE entries SET superseded_by = ? WHERE id = ?", [successor, id])?;
            }
            Ok([new.len(), lines.len()])
        })
    }
}

/// Nothing, for the header.
fn parse(line: &str) -> Result<Option<Entry>> {
    let value: Value =
        serde_json::from_str(line).context("it is not a JSON object; each line needs at least a \"text\"")?;
    if !value["format"].is_null() {
        ensure!(value["format"] == FORMAT, "it is not an export of memories");
        let version = value["version"].as_u64().unwrap_or(VERSION);
        crate::files::check_version(version, VERSION)?;
        return Ok(None);
    }
    let Line { id, text, workspace, created, source, superseded, superseded_by } = serde_json::from_value(value)?;
    let new = Entry::new(&text, workspace.as_deref(), source.as_deref().unwrap_or("import"));
    new.check()?;
    Ok(Some(Entry { id: id.unwrap_or(-1), created: created.unwrap_or(new.created), superseded, superseded_by, ..new }))
}
