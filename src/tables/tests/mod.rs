mod cells;
mod describe;
mod exports;
mod formats;
mod layout;
mod logs;
mod sql;

use super::{Database, Kind, Rows, Source, kind};
use std::path::Path;
use std::sync::atomic::AtomicBool;

/// Opens text files, which are removed before any query runs.
fn try_open(files: &[(&str, &[u8])]) -> anyhow::Result<Database> {
    load(files, false)
}

fn load(files: &[(&str, &[u8])], keeps_cells: bool) -> anyhow::Result<Database> {
    let folder = tempfile::tempdir().unwrap();
    let mut sources = Vec::new();
    for (name, content) in files {
        let path = folder.path().join(name);
        std::fs::write(&path, content).unwrap();
        sources.push(Source { name: name.to_string(), path });
    }
    Database::load(&sources, keeps_cells, &AtomicBool::new(false))
}

fn open(name: &str, content: &str) -> Database {
    try_open(&[(name, content.as_bytes())]).unwrap()
}

/// A CSV file whose table is named `t`.
fn csv(content: &str) -> Database {
    open("t.csv", content)
}

fn rows(database: &Database, sql: &str) -> Rows {
    database.query(sql, "", 200, &AtomicBool::new(false)).unwrap()
}

/// The result's rows on one line, with no header.
fn answer(database: &Database, sql: &str) -> String {
    Vec::from_iter(rows(database, sql).to_string().lines().skip(1)).join("; ")
}

fn doubts(database: &Database, sql: &str) -> String {
    rows(database, sql).doubts.join("\n")
}

fn failure(database: &Database, sql: &str) -> String {
    database.query(sql, "", 200, &AtomicBool::new(false)).unwrap_err().to_string()
}

#[test]
fn a_name_tells_the_kind() {
    for name in ["a.CSV", "logs/a.jsonl", "a.Xlsx", "a.db"] {
        assert_eq!(kind(Path::new(name)), Some(Kind::Table), "{name}");
    }
    for name in ["a.log", "a.LOG.1", "a.log-20240101", "nohup.out", "a.err", "var/syslog.2", "messages", "access_log"] {
        assert_eq!(kind(Path::new(name)), Some(Kind::Log), "{name}");
    }
    for name in ["a.txt", "CHANGELOG", "catalog", "log.rs", "a.log.gz", "messages.py"] {
        assert_eq!(kind(Path::new(name)), None, "{name}");
    }
}
