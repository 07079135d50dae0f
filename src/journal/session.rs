//! A journal, read back.

use super::forgetting::Forgotten;
use super::{Header, Stamped, VERSION};
use crate::protocol::Event;
use anyhow::{Context, Result, anyhow, bail};
use jiff::Timestamp;
use std::collections::HashMap;
use std::path::Path;

pub struct Session {
    pub header: Header,
    pub events: Vec<Event>,
    /// When each event happened.
    pub times: Vec<Timestamp>,
    /// The length of the file without a last line that a crash cut short.
    pub(super) whole_bytes: u64,
}

/// How the latest task ended, if it did.
pub fn ending(events: &[Event]) -> Option<&Event> {
    let latest = events.iter().rfind(|event| matches!(event, Event::Task { .. } | Event::Done { .. }));
    latest.filter(|event| matches!(event, Event::Done { .. }))
}

impl Session {
    /// With `types`, only the events of those.
    pub fn read(path: &Path, types: Option<&[&str]>) -> Result<Self> {
        let bytes = std::fs::read(path).with_context(|| format!("can't read {}", path.display()))?;
        let damaged = |number: usize, error: serde_json::Error| {
            anyhow!("{} is damaged at line {number} ({error}); mend or delete that line", path.display())
        };
        let mut start = 0;
        let mut lines = (1..)
            .zip(memchr::memchr_iter(b'\n', &bytes).map(|end| &bytes[std::mem::replace(&mut start, end + 1)..end]));
        let (_, first) = lines.next().with_context(|| format!("{} is empty; remove it", path.display()))?;
        let first = first.strip_prefix("\u{feff}".as_bytes()).unwrap_or(first);
        let first: serde_json::Value = serde_json::from_slice(first).map_err(|error| damaged(1, error))?;
        let id = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        if let Some(version) = first["version"].as_u64().filter(|version| *version > VERSION) {
            bail!("the session {id} has version {version}, and this Sconce reads up to {VERSION}; update Sconce");
        }
        let header = Header { id, ..serde_json::from_value(first).map_err(|error| damaged(1, error))? };
        let lines: Vec<(usize, &[u8])> = lines.collect();
        let forgetting = |(number, line): &(usize, &[u8])| match serde_json::from_slice(line) {
            Ok(Event::Forgot { text }) => Some((*number, Forgotten::new(&text))),
            _ => None,
        };
        let forgotten: Vec<_> =
            lines.iter().filter(|(_, line)| may_be_of(&["forgot"], line)).filter_map(forgetting).collect();
        let (mut events, mut times) = (Vec::new(), Vec::new());
        for (number, line) in lines
            .into_iter()
            .filter(|(_, line)| !line.trim_ascii().is_empty() && types.is_none_or(|types| may_be_of(types, line)))
        {
            let Stamped { mut event, time } = serde_json::from_slice(line).map_err(|error| damaged(number, error))?;
            for (_, memory) in forgotten.iter().filter(|(at, _)| *at >= number) {
                let mut value = serde_json::to_value(&event)?;
                if memory.blank(&mut value) {
                    // One of our own names was taken for a part of the memory, so the event is of no more use.
                    event = serde_json::from_value(value).unwrap_or(Event::Unknown);
                }
            }
            events.push(event);
            times.push(time.or(times.last().copied()).unwrap_or(header.created));
        }
        Ok(Self { header, events, times, whole_bytes: start as u64 })
    }

    /// By the call's id.
    pub(super) fn result_times(&self) -> HashMap<String, Timestamp> {
        fn id(event: &Event) -> Option<String> {
            match event {
                Event::Nested { event, .. } => id(event),
                Event::ToolResult { id, .. } => Some(id.clone()),
                _ => None,
            }
        }
        self.events.iter().zip(&self.times).filter_map(|(event, time)| Some((id(event)?, *time))).collect()
    }
}

/// We write the type first. A line that something else wrote has to be parsed to tell.
fn may_be_of(types: &[&str], line: &[u8]) -> bool {
    let is_of =
        |rest: &[u8], name: &&str| rest.strip_prefix(name.as_bytes()).is_some_and(|rest| rest.starts_with(b"\""));
    line.strip_prefix(b"{\"type\":\"").is_none_or(|rest| types.iter().any(|name| is_of(rest, name)))
}
