//! Measures how much a model and the harness get done. `docs/evaluation.md` has the formats.

pub mod bfcl;
pub mod commit;
mod material;
pub mod recall;
mod report;
pub mod task;
#[cfg(test)]
mod tests;

pub use material::Material;
pub use report::{Report, Row, Totals};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use std::collections::HashSet;
use std::path::Path;

pub enum Case {
    Task(Box<task::TaskCase>),
    Calls(bfcl::CallCase),
}

impl Case {
    pub fn id(&self) -> &str {
        match self {
            Self::Task(case) => &case.id,
            Self::Calls(case) => &case.id,
        }
    }

    /// The kind that a real case says it is of.
    pub fn kind(&self) -> Option<&str> {
        if let Self::Task(case) = self { case.kind.as_deref() } else { None }
    }

    fn parse(line: &str, material: &Material) -> Result<Self> {
        if line.split(' ').next().is_some_and(|first| first.contains('/') && !first.starts_with('{')) {
            return Ok(Self::Task(commit::case(line, material)?.into()));
        }
        let value: Value = serde_json::from_str(line)?;
        if value.get("question").is_some() {
            return Ok(Self::Calls(serde_json::from_value(value)?));
        }
        let case: task::TaskCase = serde_json::from_value(value)?;
        case.validate().map(|()| Self::Task(case.into()))
    }
}

/// One case a line. Every line is checked before any is run.
pub fn read_suite(path: &Path, material: &Material) -> Result<Vec<Case>> {
    let text = crate::files::read_text(path).with_context(|| format!("can't read {}", path.display()))?;
    let (mut cases, mut ids) = (Vec::new(), HashSet::new());
    for (number, line) in (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()) {
        let place = || format!("{}, line {number}", path.display());
        let case = Case::parse(line, material).with_context(place)?;
        ensure!(ids.insert(case.id().to_owned()), "{}: the id `{}` is used twice", place(), case.id());
        cases.push(case);
    }
    ensure!(!cases.is_empty(), "{} holds no case", path.display());
    Ok(cases)
}
