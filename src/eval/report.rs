//! The result of an evaluation, which is kept as `result.json`.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

const VERSION: u64 = 1;
const FILE: &str = "result.json";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Row {
    pub suite: String,
    pub id: String,
    /// Why it failed. Nothing, if it passed.
    pub fault: Option<String>,
    /// Whether the agent reported the task as done.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub reported_done: bool,
    pub invalid_call: bool,
    pub steps: usize,
    /// All that the model wrote.
    pub tokens: usize,
    pub seconds: f64,
    pub answer: String,
    /// Relative to the result's folder.
    pub trace: PathBuf,
}

#[derive(Debug, Default, PartialEq, Serialize)]
pub struct Totals {
    pub cases: usize,
    pub passed: usize,
    /// Cases that failed, and that the agent reported as done.
    pub wrong_as_done: usize,
    pub damaged: usize,
    pub invalid_calls: usize,
    pub steps: usize,
    pub tokens: usize,
    pub seconds: f64,
}

impl Totals {
    pub fn of<'a>(rows: impl IntoIterator<Item = &'a Row>) -> Self {
        rows.into_iter().fold(Self::default(), |sum, row| Self {
            cases: sum.cases + 1,
            passed: sum.passed + usize::from(row.fault.is_none()),
            wrong_as_done: sum.wrong_as_done + usize::from(row.fault.is_some() && row.reported_done),
            damaged: sum.damaged + usize::from(row.fault.as_ref().is_some_and(|fault| fault.ends_with("damaged"))),
            invalid_calls: sum.invalid_calls + usize::from(row.invalid_call),
            steps: sum.steps + row.steps,
            tokens: sum.tokens + row.tokens,
            seconds: crate::units::rounded(sum.seconds + row.seconds),
        })
    }
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    version: u64,
    pub model: String,
    pub scaffolding: Vec<String>,
    pub rows: Vec<Row>,
}

impl Report {
    pub fn new(model: String, scaffolding: Vec<String>) -> Self {
        Self { version: VERSION, model, scaffolding, rows: Vec::new() }
    }

    pub fn is_in(folder: &Path) -> bool {
        folder.join(FILE).exists()
    }

    pub fn save(&self, folder: &Path) -> Result<()> {
        let path = folder.join(FILE);
        crate::files::write_atomically(&path, &serde_json::to_vec_pretty(self)?)
            .with_context(|| format!("can't write {}", path.display()))
    }

    /// From a result's file or folder.
    pub fn load(path: &Path) -> Result<Self> {
        crate::files::read_versioned(&if path.is_dir() { path.join(FILE) } else { path.into() }, VERSION)
            .context("there is no earlier result to compare with")
    }

    /// The cases that both have run: the earlier row, then this one's.
    pub fn beside<'a>(&'a self, earlier: &'a Self) -> Vec<(&'a Row, &'a Row)> {
        let partner = |row: &Row| {
            let same_id = || earlier.rows.iter().filter(|other| other.id == row.id);
            same_id().find(|other| other.suite == row.suite).or_else(|| same_id().next())
        };
        self.rows.iter().filter_map(|row| Some((partner(row)?, row))).collect()
    }
}
