//! Sessions on disk: one JSON line for the header, then one for each event, written as it happens.

#[cfg(test)]
mod tests;

use crate::engine::Sampling;
use crate::files;
use crate::protocol::Event;
use anyhow::{Context, Result, anyhow, bail};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::fs::{File, OpenOptions, TryLockError};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

const VERSION: u64 = 1;
const SHELF: &str = "results";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename = "session")]
pub struct Header {
    version: u64,
    pub id: String,
    pub created: Timestamp,
    pub workspace: String,
    pub model: String,
    pub sampling: Sampling,
}

impl Header {
    pub fn new(workspace: &Path, model: String, sampling: Sampling) -> Self {
        let created = Timestamp::now();
        let id = format!("{}-{}", created.strftime("%Y%m%d-%H%M%S"), files::hex(&rand::random::<[u8; 3]>()));
        Self { version: VERSION, id, created, workspace: workspace.to_string_lossy().into(), model, sampling }
    }
}

#[derive(Serialize)]
struct Stamped<'a> {
    #[serde(flatten)]
    event: &'a Event,
    time: Timestamp,
}

pub struct Session {
    pub header: Header,
    pub events: Vec<Event>,
    /// The length of the file without a last line that a crash cut short.
    whole_bytes: u64,
}

/// A session that is being written. Its file is created with the first event, and locked.
pub struct Journal {
    pub header: Header,
    path: PathBuf,
    file: Option<File>,
}

impl Journal {
    /// Where this session's large results are kept whole.
    pub fn shelf(&self) -> PathBuf {
        self.path.with_extension(SHELF)
    }

    pub fn record(&mut self, event: &Event) -> Result<()> {
        if event.is_fleeting() {
            return Ok(());
        }
        self.append(event).with_context(|| format!("can't write the session to {}", self.path.display()))
    }

    fn append(&mut self, event: &Event) -> Result<()> {
        let mut lines = String::new();
        let file = match &mut self.file {
            Some(file) => file,
            empty => {
                files::create_private_folder(self.path.parent().context("a session's path has a folder")?)?;
                lines = serde_json::to_string(&self.header)? + "\n";
                let file = empty.insert(OpenOptions::new().append(true).create_new(true).mode(0o600).open(&self.path)?);
                lock(file, &self.header.id)?;
                file
            }
        };
        lines += &(serde_json::to_string(&Stamped { event, time: Timestamp::now() })? + "\n");
        let before = file.metadata()?.len();
        // Half a line in the middle of the file would make all after it unreadable.
        file.write_all(lines.as_bytes()).inspect_err(|_| _ = file.set_len(before))?;
        if matches!(event, Event::Done { .. }) {
            file.sync_data()?;
        }
        Ok(())
    }
}

/// The folder of all sessions.
pub struct Sessions(pub PathBuf);

impl Sessions {
    pub fn create(&self, header: Header) -> Journal {
        Journal { path: self.path(&header.id), header, file: None }
    }

    /// Opens a session to go on with it, and returns what has happened so far.
    pub fn reopen(&self, id: &str) -> Result<(Journal, Vec<Event>)> {
        let file = self.open_locked(id)?;
        let session = self.read(id)?;
        file.set_len(session.whole_bytes)?;
        Ok((Journal { header: session.header, path: self.path(id), file: Some(file) }, session.events))
    }

    pub fn remove(&self, id: &str) -> Result<()> {
        let _lock = self.open_locked(id)?;
        let shelf = self.path(id).with_extension(SHELF);
        let removed = if shelf.exists() { std::fs::remove_dir_all(shelf) } else { Ok(()) };
        removed
            .and_then(|()| std::fs::remove_file(self.path(id)))
            .with_context(|| format!("can't remove the session {id}"))
    }

    /// Most recently used first.
    pub fn ids(&self) -> Result<Vec<String>> {
        let mut paths = files::entries(&self.0).with_context(|| format!("can't list {}", self.0.display()))?;
        paths.sort_by_cached_key(|path| path.metadata().and_then(|status| status.modified()).ok());
        Ok(paths
            .iter()
            .rev()
            .filter_map(|path| Some(path.file_name()?.to_str()?.strip_suffix(".jsonl")?.to_owned()))
            .collect())
    }

    /// The session that an id, the start of one, or `last` stands for. `last` prefers `workspace`.
    pub fn resolve(&self, name: &str, workspace: Option<&Path>) -> Result<String> {
        let ids = self.ids()?;
        if name == "last" {
            let here = |id: &&String| {
                self.read(id).is_ok_and(|session| Some(Path::new(&session.header.workspace)) == workspace)
            };
            let found = workspace.and_then(|_| ids.iter().find(here)).or(ids.first());
            return found.cloned().context("there is no session yet");
        }
        match ids.iter().filter(|id| !name.is_empty() && id.starts_with(name)).collect::<Vec<_>>()[..] {
            [id] => Ok(id.clone()),
            [] => bail!("there is no session `{name}`; see `sconce session list`"),
            _ => bail!("several sessions begin with `{name}`; see `sconce session list`"),
        }
    }

    pub fn read(&self, id: &str) -> Result<Session> {
        let path = self.path(id);
        let unreadable = || format!("can't read {}", path.display());
        let mut input = BufReader::new(File::open(&path).with_context(unreadable)?);
        let (mut line, mut number, mut whole_bytes) = (Vec::new(), 0, 0);
        let (mut header, mut events) = (None, Vec::new());
        while input.read_until(b'\n', &mut line).with_context(unreadable)? > 0 && line.ends_with(b"\n") {
            number += 1;
            let damaged = |error: serde_json::Error| {
                anyhow!("{} is damaged at line {number} ({error}); mend or delete that line", path.display())
            };
            if header.is_none() {
                let first: serde_json::Value = serde_json::from_slice(&line).map_err(damaged)?;
                if let Some(version) = first["version"].as_u64().filter(|version| *version > VERSION) {
                    bail!(
                        "the session {id} has version {version}, and this Sconce reads up to {VERSION}; update Sconce"
                    );
                }
                header = Some(Header { id: id.into(), ..serde_json::from_value(first).map_err(damaged)? });
            } else if !line.trim_ascii().is_empty() {
                events.push(serde_json::from_slice(&line).map_err(damaged)?);
            }
            whole_bytes += line.len() as u64;
            line.clear();
        }
        Ok(Session {
            header: header.with_context(|| format!("{} is empty; remove it", path.display()))?,
            events,
            whole_bytes,
        })
    }

    fn path(&self, id: &str) -> PathBuf {
        self.0.join(format!("{id}.jsonl"))
    }

    fn open_locked(&self, id: &str) -> Result<File> {
        let file = OpenOptions::new()
            .append(true)
            .open(self.path(id))
            .with_context(|| format!("can't open the session {id}"))?;
        lock(&file, id).map(|()| file)
    }
}

fn lock(file: &File, id: &str) -> Result<()> {
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => bail!("the session {id} is in use by another Sconce; end that one first"),
        // Some network file systems have no locks, which is no reason to refuse.
        _ => Ok(()),
    }
}
