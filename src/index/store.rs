//! The index in SQLite: files, their chunks' ranges and names, and which chunks hold each term.

use super::chunks::Chunk;
use super::roles::Role;
use anyhow::{Result, ensure};
use rusqlite::{Connection, OptionalExtension, params};
use std::collections::HashMap;
use std::fs::OpenOptions;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

/// Raise this when the schema, the tokenizer, the chunks or the text of documents change.
const VERSION: i64 = 4;
/// A chunk's id is its file's id, followed by this many bits for its number in the file.
const CHUNK_BITS: u32 = 24;

const SCHEMA: &str = r#"
    CREATE TABLE files (
        id INTEGER PRIMARY KEY AUTOINCREMENT, path BLOB UNIQUE, stamp INTEGER, is_recent INTEGER, role INTEGER,
        chunk_count INTEGER, problem TEXT
    );
    CREATE TABLE chunks (id INTEGER PRIMARY KEY, start INTEGER, end INTEGER, anchor INTEGER, name TEXT, context TEXT);
    CREATE VIRTUAL TABLE terms USING fts5(
        text, content = '', contentless_delete = 1, detail = none, tokenize = "ascii tokenchars '._:=$'"
    );
    INSERT INTO terms (terms, rank) VALUES ('hashsize', 16000000);
"#;

/// Marks a term of a chunk's name.
pub fn name_term(term: &str) -> String {
    format!(":{term}")
}

/// The term of the chunk in which `name` is defined. Values are kept apart from functions and types.
pub fn definition_term(name: &str, is_value: bool) -> String {
    let name: String =
        name.to_lowercase().chars().filter(|letter| letter.is_alphanumeric() || *letter == '_').collect();
    format!("{}{name}", if is_value { '$' } else { '=' })
}

pub fn file_of(chunk: i64) -> i64 {
    chunk >> CHUNK_BITS
}

pub struct Record {
    pub stamp: i64,
    pub is_recent: bool,
    pub role: Role,
    pub chunk_count: u32,
    /// Why the file could not be read.
    pub problem: Option<String>,
}

/// A file as it is written to the index.
pub struct Entry {
    pub key: Vec<u8>,
    pub record: Record,
    /// Each chunk with its terms, which are separated by spaces.
    pub chunks: Vec<(Chunk, String)>,
}

pub struct Store {
    connection: Connection,
}

impl Store {
    pub fn in_memory() -> Result<Self> {
        Self::prepare(Connection::open_in_memory()?)
    }

    /// The caller holds the cache's lock.
    pub fn open(path: &Path) -> Result<Self> {
        // SQLite gives its other files the mode of this one.
        OpenOptions::new().write(true).create(true).truncate(false).mode(0o600).open(path)?;
        let connection = Connection::open(path)?;
        connection
            .execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA cache_size = -32000")?;
        Self::prepare(connection)
    }

    pub fn delete(path: &Path) {
        for ending in ["", "-wal", "-shm"] {
            let mut name = path.as_os_str().to_owned();
            name.push(ending);
            let _ = std::fs::remove_file(name);
        }
    }

    fn prepare(connection: Connection) -> Result<Self> {
        let version = || connection.query_row("PRAGMA user_version", [], |row| row.get::<_, i64>(0));
        if version()? == 0 {
            connection.execute_batch(&format!("BEGIN; {SCHEMA} PRAGMA user_version = {VERSION}; COMMIT;"))?;
        }
        ensure!(version()? == VERSION, "the index is of another version");
        Ok(Self { connection })
    }

    /// Each file's id and record, by its key.
    pub fn files(&self) -> Result<HashMap<Vec<u8>, (i64, Record)>> {
        let mut select =
            self.connection.prepare("SELECT path, id, stamp, is_recent, role, chunk_count, problem FROM files")?;
        let rows = select.query_map([], |row| {
            let role = Role::ALL.get(usize::from(row.get::<_, u8>(4)?)).copied().unwrap_or(Role::Main);
            let record = Record {
                stamp: row.get(2)?,
                is_recent: row.get(3)?,
                role,
                chunk_count: row.get(5)?,
                problem: row.get(6)?,
            };
            Ok((row.get(0)?, (row.get(1)?, record)))
        })?;
        Ok(rows.collect::<Result<Vec<_>, _>>()?.into_iter().collect())
    }

    /// Removes the files with the keys in `gone`, and adds or replaces `entries`, in one transaction.
    pub fn write(&self, gone: &[Vec<u8>], entries: &[Entry]) -> Result<()> {
        if gone.is_empty() && entries.is_empty() {
            return Ok(());
        }
        let transaction = self.connection.unchecked_transaction()?;
        for key in gone.iter().chain(entries.iter().map(|entry| &entry.key)) {
            self.remove(key)?;
        }
        for entry in entries {
            self.insert(entry)?;
        }
        Ok(transaction.commit()?)
    }

    fn remove(&self, key: &[u8]) -> Result<()> {
        let mut select = self.connection.prepare_cached("SELECT id, chunk_count FROM files WHERE path = ?")?;
        let known = select.query_row([key], |row| Ok((row.get::<_, i64>(0)?, row.get::<_, u32>(1)?))).optional()?;
        let Some((file, count)) = known else { return Ok(()) };
        for number in 0..count.min(1 << CHUNK_BITS) {
            let id = file << CHUNK_BITS | i64::from(number);
            self.connection.prepare_cached("DELETE FROM terms WHERE rowid = ?")?.execute([id])?;
            self.connection.prepare_cached("DELETE FROM chunks WHERE id = ?")?.execute([id])?;
        }
        self.connection.prepare_cached("DELETE FROM files WHERE id = ?")?.execute([file])?;
        Ok(())
    }

    fn insert(&self, Entry { key, record, chunks }: &Entry) -> Result<()> {
        let values =
            params![key, record.stamp, record.is_recent, record.role as u8, record.chunk_count, record.problem];
        let file =
            self.connection.prepare_cached("INSERT INTO files VALUES (NULL, ?, ?, ?, ?, ?, ?)")?.insert(values)?;
        let mut insert_chunk = self.connection.prepare_cached("INSERT INTO chunks VALUES (?, ?, ?, ?, ?, ?)")?;
        let mut insert_terms = self.connection.prepare_cached("INSERT INTO terms (rowid, text) VALUES (?, ?)")?;
        for (number, (chunk, terms)) in (0..1 << CHUNK_BITS).zip(chunks) {
            let id = file << CHUNK_BITS | number;
            let (start, end, anchor) =
                (chunk.lines.start as u32, chunk.lines.end as u32, chunk.anchor.map(|line| line as u32));
            insert_chunk.execute(params![id, start, end, anchor, chunk.name, chunk.context])?;
            insert_terms.execute(params![id, terms])?;
        }
        Ok(())
    }

    pub fn chunk(&self, id: i64) -> Result<Chunk> {
        let mut select =
            self.connection.prepare_cached("SELECT start, end, anchor, name, context FROM chunks WHERE id = ?")?;
        Ok(select.query_row([id], |row| {
            let lines = row.get::<_, u32>(0)? as usize..row.get::<_, u32>(1)? as usize;
            let anchor = row.get::<_, Option<u32>>(2)?.map(|line| line as usize);
            Ok(Chunk { lines, anchor, name: row.get(3)?, context: row.get(4)? })
        })?)
    }

    /// The ids of up to `limit` chunks that hold `term` and whose file is wanted, in rising order.
    pub fn chunks_with(&self, term: &str, limit: usize, is_wanted: impl Fn(i64) -> bool) -> Result<Vec<i64>> {
        let mut select = self.connection.prepare_cached("SELECT rowid FROM terms WHERE terms MATCH ?")?;
        let mut rows = select.query([format!("\"{term}\"")])?;
        let mut ids = Vec::new();
        while ids.len() < limit
            && let Some(row) = rows.next()?
        {
            let id = row.get(0)?;
            if is_wanted(file_of(id)) {
                ids.push(id);
            }
        }
        Ok(ids)
    }
}
