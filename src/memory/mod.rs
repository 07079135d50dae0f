//! Long-term memory: what the user has said that lasts, and the documents that they have given.
//! `docs/memory.md` describes it.

mod database;
mod documents;
mod runs;
mod search;
pub mod secrets;
pub mod statements;
mod supersede;
pub mod terms;
#[cfg(test)]
mod tests;
mod transfer;
mod vectors;

pub use documents::Ingested;
pub use runs::search_runs;
pub use search::Method;

use crate::protocol::Kept;
use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use rusqlite::{Connection, Row, Transaction, TransactionBehavior, params};
use sconce_models::embedding::{Embedder, Role};
use serde::Serialize;
use std::path::{Path, PathBuf};
use std::rc::Rc;

/// A longer text is a document.
pub const MOST_CHARACTERS: usize = 2000;
/// The likest memories, which a new one may supersede.
const RIVALS: usize = 20;
const LATEST_RIVALS: i64 = 1000;
/// How far above the threshold of relevance a memory is on the same subject, by meaning alone.
const SAME_SUBJECT: f32 = 0.12;
const COLUMNS: &str = "id, text, workspace, created, source, superseded, superseded_by, place";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Memory,
    /// A part of a document.
    Passage,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Entry {
    pub id: i64,
    pub text: String,
    /// Nothing, if it holds everywhere.
    pub workspace: Option<String>,
    pub created: Timestamp,
    /// `user`, `session:ID`, `import`, or a document's path.
    pub source: String,
    pub superseded: Option<Timestamp>,
    /// Nothing, once that memory has been forgotten.
    pub superseded_by: Option<i64>,
    /// Where a passage is in its document.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub place: Option<String>,
}

impl Entry {
    pub fn new(text: &str, workspace: Option<&str>, source: &str) -> Self {
        let (text, workspace, source) = (text.trim().into(), workspace.map(Into::into), source.into());
        Self {
            id: 0,
            text,
            workspace,
            created: Timestamp::now(),
            source,
            superseded: None,
            superseded_by: None,
            place: None,
        }
    }

    fn read(row: &Row) -> rusqlite::Result<Self> {
        let time = |text: String| text.parse().unwrap_or(Timestamp::UNIX_EPOCH);
        Ok(Self {
            id: row.get(0)?,
            text: row.get(1)?,
            workspace: row.get(2)?,
            created: time(row.get(3)?),
            source: row.get(4)?,
            superseded: row.get::<_, Option<String>>(5)?.map(time),
            superseded_by: row.get(6)?,
            place: row.get(7)?,
        })
    }

    pub fn kept(&self) -> Kept {
        Kept { id: self.id, text: self.text.clone() }
    }

    /// A passage's file, and its place in that.
    pub fn origin(&self) -> Option<String> {
        let path = Path::new(&self.source);
        // Every folder may have one of these.
        let is_common =
            path.file_stem().is_some_and(|stem| ["readme", "index"].iter().any(|name| stem.eq_ignore_ascii_case(name)));
        let file: PathBuf = path.iter().skip(path.iter().count().saturating_sub(1 + usize::from(is_common))).collect();
        self.place.as_ref().map(|place| format!("{}, {place}", file.display()))
    }

    /// Refuses what can't be a memory.
    pub fn check(&self) -> Result<()> {
        ensure!(!self.text.trim().is_empty(), "there is nothing to remember");
        ensure!(
            self.text.chars().count() <= MOST_CHARACTERS,
            "a memory holds up to {MOST_CHARACTERS} characters; save this as a file, and give it to `sconce memory ingest`"
        );
        ensure!(
            !secrets::holds_one(&self.text),
            "that seems to hold a password or a key, which is never stored; say where it is kept instead"
        );
        Ok(())
    }
}

pub struct Added {
    pub entry: Entry,
    /// Whether the very same was there already.
    pub was_known: bool,
    pub superseded: Vec<Entry>,
    /// The likest that stays, where the new one speaks of a change and yet supersedes none.
    pub maybe_outdated: Option<Entry>,
}

pub struct Memory {
    database: Connection,
    path: PathBuf,
    /// Without one, search is by keyword.
    pub embedder: Option<Rc<Embedder>>,
}

impl Memory {
    pub fn open(path: &Path) -> Result<Self> {
        let database = database::open(path).with_context(|| format!("can't use the memory in {}", path.display()))?;
        Ok(Self { database, path: path.into(), embedder: None })
    }

    /// One that is gone when it is dropped.
    pub fn temporary() -> Result<Self> {
        Ok(Self { database: database::temporary()?, path: "memory".into(), embedder: None })
    }

    /// Holds the write lock from the start, so that two writers wait for each other instead of failing.
    fn write<T>(&self, change: impl FnOnce() -> Result<T>) -> Result<T> {
        let failed = || format!("can't write to {}", self.path.display());
        let transaction =
            Transaction::new_unchecked(&self.database, TransactionBehavior::Immediate).with_context(failed)?;
        let result = change()?;
        transaction.commit().with_context(failed).map(|()| result)
    }

    /// Stores a memory, which supersedes those on its subject in its scope, and those that it `replaces`.
    pub fn add(&self, mut entry: Entry, replaces: &[i64]) -> Result<Added> {
        entry.check()?;
        let query =
            search::Query::new(&entry.text, self.vectors_of(&[&entry.text], Kind::Memory, Role::Stored)?.remove(0));
        self.write(|| {
            let rivals = self.search(&query, Kind::Memory, entry.workspace.as_deref(), Method::Both, RIVALS)?;
            let likest = rivals.first().filter(|hit| hit.relevant).map(|hit| hit.entry.clone());
            let mut rivals: Vec<_> = rivals.into_iter().map(|hit| hit.entry).collect();
            // Without an embedding model, "I moved to Basel" would not find "I live in Bern".
            rivals.extend(
                self.select("id IN (SELECT id FROM memory_vectors ORDER BY id DESC LIMIT ?)", [LATEST_RIVALS])?,
            );
            rivals.retain(|old| old.workspace == entry.workspace);
            rivals.sort_by_key(|old| old.id);
            rivals.dedup();
            // Said again after its reversal, it is news.
            let is_contested = |known: &Entry| {
                rivals
                    .iter()
                    .any(|other| other.created > known.created && supersede::replaces(&other.text, &known.text))
            };
            if let Some(known) =
                rivals.iter().find(|old| old.text == entry.text && replaces.is_empty() && !is_contested(old))
            {
                return Ok(Added {
                    entry: known.clone(),
                    was_known: true,
                    superseded: Vec::new(),
                    maybe_outdated: None,
                });
            }
            let mut superseded = replaces.iter().map(|id| self.memory(*id)).collect::<Result<Vec<_>>>()?;
            superseded.extend(
                rivals
                    .into_iter()
                    .filter(|old| !replaces.contains(&old.id) && supersede::replaces(&entry.text, &old.text)),
            );
            if superseded.is_empty() {
                let nearest = self.search(&query, Kind::Memory, entry.workspace.as_deref(), Method::Meaning, 1)?.pop();
                let nearest = nearest.filter(|hit| hit.surplus >= SAME_SUBJECT).map(|hit| hit.entry);
                superseded.extend(
                    nearest.filter(|old| {
                        old.workspace == entry.workspace && supersede::may_replace(&entry.text, &old.text)
                    }),
                );
            }
            entry.id = self.insert(&entry, None, query.vector.as_deref())?;
            for old in &superseded {
                self.unindex(old.id)?;
                let mark = "UPDATE entries SET superseded = ?, superseded_by = ? WHERE id = ?";
                self.database.execute(mark, params![entry.created.to_string(), entry.id, old.id])?;
            }
            let maybe_outdated = likest.filter(|_| superseded.is_empty() && supersede::tells_of_a_change(&entry.text));
            Ok(Added { entry, was_known: false, superseded, maybe_outdated })
        })
    }

    /// Stores memories as they are: none supersedes another. Returns their ids.
    pub fn add_all(&self, entries: &[Entry]) -> Result<Vec<i64>> {
        self.write(|| entries.iter().map(|entry| self.insert(entry, None, None)).collect())
    }

    fn insert(&self, entry: &Entry, document: Option<i64>, vector: Option<&[u8]>) -> Result<i64> {
        let Entry { text, workspace, source, place, .. } = entry;
        let times = [Some(entry.created), entry.superseded].map(|time| time.map(|time| time.to_string()));
        let insert = "INSERT INTO entries (text, workspace, created, source, superseded, document, place) VALUES (?, ?, ?, ?, ?, ?, ?)";
        let id = self
            .database
            .prepare_cached(insert)?
            .insert(params![text, workspace, times[0], source, times[1], document, place])?;
        if entry.superseded.is_none() {
            let kind = if document.is_some() { Kind::Passage } else { Kind::Memory };
            let index = format!("INSERT INTO {} (rowid, terms) VALUES (?, ?)", kind.terms_table());
            self.database.prepare_cached(&index)?.execute(params![id, terms::Terms::of(text).all.join(" ")])?;
            let index = format!("INSERT INTO {} (id, workspace, vector) VALUES (?, ?, ?)", kind.vectors_table());
            self.database.prepare_cached(&index)?.execute(params![id, workspace, vector])?;
        }
        Ok(id)
    }

    /// Makes an entry impossible to find.
    fn unindex(&self, id: i64) -> Result<()> {
        for table in
            [Kind::Memory, Kind::Passage].into_iter().flat_map(|kind| [kind.terms_table(), kind.vectors_table()])
        {
            self.database.prepare_cached(&format!("DELETE FROM {table} WHERE rowid = ?"))?.execute([id])?;
        }
        Ok(())
    }

    fn select(&self, condition: &str, values: impl rusqlite::Params) -> Result<Vec<Entry>> {
        let mut statement =
            self.database.prepare_cached(&format!("SELECT {COLUMNS} FROM entries WHERE {condition}"))?;
        Ok(statement.query_map(values, Entry::read)?.collect::<Result<_, _>>()?)
    }

    fn memory(&self, id: i64) -> Result<Entry> {
        let found = self.select("id = ? AND document IS NULL", [id])?.pop();
        found.with_context(|| format!("there is no memory {id}; see `sconce memory list`"))
    }

    /// Every memory of every scope, with the superseded ones, oldest first.
    pub fn list(&self) -> Result<Vec<Entry>> {
        self.select("document IS NULL ORDER BY id", [])
    }

    pub fn has_any(&self, kind: Kind) -> Result<bool> {
        let exists = format!("SELECT EXISTS (SELECT 1 FROM {})", kind.vectors_table());
        Ok(self.database.query_row(&exists, [], |row| row.get(0))?)
    }

    /// Erases memories from the file. What they superseded stays superseded.
    pub fn forget(&self, ids: &[i64]) -> Result<Vec<Entry>> {
        self.write(|| {
            let forgotten = ids.iter().map(|id| self.memory(*id)).collect::<Result<Vec<_>>>()?;
            for id in ids {
                self.erase(*id)?;
                self.database.execute("UPDATE entries SET superseded_by = NULL WHERE superseded_by = ?", [id])?;
            }
            Ok(forgotten)
        })
    }

    fn erase(&self, id: i64) -> Result<()> {
        self.unindex(id)?;
        Ok(self.database.prepare_cached("DELETE FROM entries WHERE id = ?")?.execute([id]).map(drop)?)
    }

    /// Whether this is the first time that `notice` is given.
    pub fn is_news(&self, notice: &str) -> bool {
        let is_known = self.database.query_row("SELECT 1 FROM settings WHERE name = ?", [notice], |_| Ok(())).is_ok();
        !is_known && self.database.execute("INSERT OR IGNORE INTO settings VALUES (?, '')", [notice]) == Ok(1)
    }

    /// Notes an evaluation's Recall@5.
    pub fn note_recall(&self, suite: &str, recall: f64) -> Result<()> {
        let insert = "INSERT INTO recall_runs (time, suite, recall) VALUES (?, ?, ?)";
        self.write(|| {
            Ok(self.database.execute(insert, params![Timestamp::now().to_string(), suite, recall]).map(drop)?)
        })
    }

    /// For each suite, its latest Recall@5 and its best.
    pub fn recall_history(&self) -> Result<Vec<(String, f64, f64)>> {
        let select = "SELECT suite, recall, (SELECT max(recall) FROM recall_runs WHERE suite = run.suite) FROM recall_runs run \
                      WHERE rowid IN (SELECT max(rowid) FROM recall_runs GROUP BY suite)";
        Ok(self.database.prepare(select)?.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?)
    }
}

impl Kind {
    fn terms_table(self) -> &'static str {
        if self == Self::Memory { "memory_terms" } else { "passage_terms" }
    }

    fn vectors_table(self) -> &'static str {
        if self == Self::Memory { "memory_vectors" } else { "passage_vectors" }
    }
}
