//! Sessions on disk: one JSON line for the header, then one for each event, written as it happens.

mod episode;
mod forgetting;
mod session;
mod stats;
#[cfg(test)]
mod tests;

pub use episode::{Episode, Tried};
pub use session::{Session, ending};
pub use stats::Stats;

use crate::files;
use crate::protocol::{Event, Sampling};
use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::fs::{File, OpenOptions, TryLockError};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

const VERSION: u64 = 1;
const SHELF: &str = "results";
pub const UNDO: &str = "undo";
/// `latest_replies` reads so many journals of up to this size, and gives this much text.
const REPLY_SESSIONS: usize = 100;
const REPLY_JOURNAL_BYTES: u64 = 1_000_000;
const REPLY_BYTES: usize = 120_000;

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

#[derive(Serialize, Deserialize)]
struct Stamped<E> {
    #[serde(flatten)]
    event: E,
    time: Option<Timestamp>,
}

/// A session that is being written. Its file is created with the first event, and locked.
pub struct Journal {
    pub header: Header,
    /// When each call before this process got its result.
    pub result_times: HashMap<String, Timestamp>,
    path: PathBuf,
    file: Option<File>,
}

impl Journal {
    /// Where this session's large results are kept whole.
    pub fn shelf(&self) -> PathBuf {
        self.path.with_extension(SHELF)
    }

    pub fn undo_folder(&self) -> PathBuf {
        self.path.with_extension(UNDO)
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
        lines += &(serde_json::to_string(&Stamped { event, time: Some(Timestamp::now()) })? + "\n");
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
#[derive(Clone)]
pub struct Sessions(pub PathBuf);

impl Sessions {
    pub fn create(&self, header: Header) -> Journal {
        Journal { path: self.path(&header.id), result_times: HashMap::new(), header, file: None }
    }

    /// Opens a session to go on with it, and returns what has happened so far.
    pub fn reopen(&self, id: &str) -> Result<(Journal, Vec<Event>)> {
        let file = self.open_locked(id)?;
        let session = self.read(id)?;
        file.set_len(session.whole_bytes)?;
        Ok((
            Journal {
                result_times: session.result_times(),
                header: session.header,
                path: self.path(id),
                file: Some(file),
            },
            session.events,
        ))
    }

    pub fn remove(&self, id: &str) -> Result<()> {
        let _lock = self.open_locked(id)?;
        // A later release may keep more beside it.
        let text = std::fs::read(self.path(id))?;
        let header = serde_json::Deserializer::from_slice(&text).into_iter::<serde_json::Value>().next();
        if let Some(version) = header.and_then(|header| header.ok()?["version"].as_u64()) {
            files::check_version(version, VERSION).with_context(|| format!("can't remove the session {id}"))?;
        }
        let folders = [SHELF, UNDO].map(|kind| self.path(id).with_extension(kind));
        let removed = folders.iter().filter(|folder| folder.exists()).try_for_each(std::fs::remove_dir_all);
        removed
            .and_then(|()| std::fs::remove_file(self.path(id)))
            .with_context(|| format!("can't remove the session {id}"))
    }

    /// Most recently used first.
    pub fn ids(&self) -> Result<Vec<String>> {
        let paths = files::entries(&self.0).with_context(|| format!("can't list {}", self.0.display()))?;
        // A crash can leave a file that was created but never written.
        let used = |path: &PathBuf| {
            path.metadata().ok().filter(|status| status.is_file() && status.len() > 0)?.modified().ok()
        };
        let mut paths: Vec<_> = paths.into_iter().filter_map(|path| Some((used(&path)?, path))).collect();
        paths.sort();
        Ok(paths
            .iter()
            .rev()
            .filter_map(|(_, path)| Some(path.file_name()?.to_str()?.strip_suffix(".jsonl")?.to_owned()))
            .collect())
    }

    /// The session that an id, the start of one, or `last` stands for. `last` prefers `workspace`.
    pub fn resolve(&self, name: &str, workspace: Option<&Path>) -> Result<String> {
        let ids = self.ids()?;
        if name == "last" {
            let here = workspace.map(|workspace| self.latest_in(workspace)).transpose()?.flatten();
            return here.or(ids.first().cloned()).context("there is no session yet");
        }
        match ids.iter().filter(|id| !name.is_empty() && id.starts_with(name)).collect::<Vec<_>>()[..] {
            [id] => Ok(id.clone()),
            _ if ids.iter().any(|id| id == name) => Ok(name.into()),
            [] => bail!("there is no session `{name}`; see `sconce session list`"),
            _ => bail!("several sessions begin with `{name}`; see `sconce session list`"),
        }
    }

    pub fn latest_in(&self, workspace: &Path) -> Result<Option<String>> {
        let is_here =
            |id: &String| self.skim(id, &[]).is_ok_and(|session| Path::new(&session.header.workspace) == workspace);
        Ok(self.ids()?.into_iter().find(is_here))
    }

    pub fn read(&self, id: &str) -> Result<Session> {
        Session::read(&self.path(id), None)
    }

    /// Reads only the events of these types, which is much faster.
    pub fn skim(&self, id: &str, types: &[&str]) -> Result<Session> {
        Session::read(&self.path(id), Some(types))
    }

    /// What models wrote in the latest sessions, newest first, up to a size that is quick to read.
    pub fn latest_replies(&self) -> impl Iterator<Item = String> {
        let texts = |event: Event| match event {
            Event::Reply(reply) => vec![reply.reasoning, reply.text],
            Event::Aside(aside) => Vec::from_iter(aside.answer),
            _ => Vec::new(),
        };
        let ids = self.ids().unwrap_or_default().into_iter().take(REPLY_SESSIONS);
        let is_short = |id: &String| self.path(id).metadata().is_ok_and(|status| status.len() <= REPLY_JOURNAL_BYTES);
        let sessions = ids.filter(is_short).filter_map(|id| self.skim(&id, &["reply", "aside"]).ok());
        sessions
            .flat_map(|session| session.events.into_iter().rev())
            .flat_map(texts)
            .filter(|text| text.len() <= REPLY_BYTES / 4)
            .scan(0, |bytes, text| {
                *bytes += text.len();
                (*bytes <= REPLY_BYTES).then_some(text)
            })
    }

    /// Has `text` blanked wherever the session has told of it so far.
    pub fn forget(&self, id: &str, text: &str) -> Result<()> {
        let mut journal = match self.reopen(id) {
            Ok((journal, _)) => journal,
            // A session that is running appends whole lines, so one more can go between them.
            Err(_) => {
                let file = Some(OpenOptions::new().append(true).open(self.path(id))?);
                Journal { file, ..self.create(self.skim(id, &[])?.header) }
            }
        };
        let used = self.path(id).metadata()?.modified()?;
        journal.record(&Event::Forgot { text: text.into() })?;
        // It must not become the latest session by this.
        Ok(File::open(self.path(id))?.set_modified(used)?)
    }

    /// The sessions in which `text` stands.
    pub fn mentioning(&self, text: &str) -> Result<Vec<String>> {
        let quoted = serde_json::to_vec(text)?;
        let holds = |bytes: Vec<u8>| memchr::memmem::find(&bytes, &quoted[1..quoted.len() - 1]).is_some();
        Ok(self.ids()?.into_iter().filter(|id| std::fs::read(self.path(id)).is_ok_and(holds)).collect())
    }

    pub fn path(&self, id: &str) -> PathBuf {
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
