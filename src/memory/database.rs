//! Opens the SQLite file.

use crate::files;
use anyhow::{Context, Result, ensure};
use rusqlite::{Connection, TransactionBehavior};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

const VERSION: i64 = 1;
/// "Scnc".
const APPLICATION_ID: i64 = 0x5363_6e63;
const WAIT_FOR_A_WRITER: Duration = Duration::from_secs(60);

pub fn open(path: &Path) -> Result<Connection> {
    if !path.exists() {
        files::create_private_folder(path.parent().context("it has no folder")?)?;
        std::fs::File::options().append(true).create(true).mode(0o600).open(path)?;
    }
    ensure!(path.is_file(), "it is not a file; move it away");
    prepare(Connection::open(path)?).map_err(|error| {
        match error.downcast_ref().and_then(rusqlite::Error::sqlite_error_code) {
            Some(rusqlite::ErrorCode::NotADatabase | rusqlite::ErrorCode::DatabaseCorrupt) => {
                anyhow::anyhow!("it is damaged; restore it, or move it away to begin anew")
            }
            _ => error,
        }
    })
}

pub fn temporary() -> Result<Connection> {
    prepare(Connection::open_in_memory()?)
}

fn prepare(mut database: Connection) -> Result<Connection> {
    database.busy_timeout(WAIT_FOR_A_WRITER)?;
    database.set_prepared_statement_cache_capacity(32);
    // The default rollback journal is gone after each write, so unlike a write-ahead log it keeps nothing that was erased.
    database.execute_batch("PRAGMA secure_delete = ON; PRAGMA page_size = 16384; PRAGMA mmap_size = 1073741824")?;
    if is_new(&database)? {
        let transaction = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
        // Another process may have been first.
        if is_new(&transaction)? {
            transaction.execute_batch(include_str!("schema.sql"))?;
            transaction
                .execute_batch(&format!("PRAGMA user_version = {VERSION}; PRAGMA application_id = {APPLICATION_ID}"))?;
        }
        transaction.commit()?;
    }
    Ok(database)
}

/// Fails for a file that is not ours to change.
fn is_new(database: &Connection) -> Result<bool> {
    let facts = "SELECT user_version, application_id, (SELECT count(*) FROM sqlite_schema) FROM pragma_user_version, pragma_application_id";
    let (version, application, tables): (i64, i64, i64) = database.query_row(facts, [], |row| row.try_into())?;
    ensure!(version <= VERSION, "it has version {version}, and this Sconce reads up to {VERSION}; update Sconce");
    ensure!(tables == 0 || application == APPLICATION_ID, "it is another program's database; move it away");
    Ok(tables == 0)
}
