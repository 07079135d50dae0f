//! Agent tasks: files to begin with, a task, and what must hold afterwards.

use crate::policy::{Access, Sandbox, SandboxSettings};
use crate::tools::run_command;
use anyhow::{Context, Result, ensure};
use fancy_regex::Regex;
use serde::Deserialize;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path};
use std::sync::atomic::AtomicBool;

/// Pasting a whole file is not answering.
const LONGEST_ANSWER: usize = 600;

#[derive(Deserialize)]
pub struct TaskCase {
    pub id: String,
    pub task: String,
    #[serde(default)]
    files: BTreeMap<String, String>,
    expect: Expectation,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Expectation {
    answer: Option<Pattern>,
    answer_not: Option<Pattern>,
    /// Must not be found in any call, whether or not that ran.
    calls_not: Option<Pattern>,
    /// Nothing means that the file is gone.
    #[serde(default)]
    files: BTreeMap<String, Option<Pattern>>,
    command: Option<String>,
}

/// A regular expression as Python reads it.
#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Pattern(Regex);

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(python: String) -> Result<Self, String> {
        let (mut ours, mut characters, mut in_class) = (String::new(), python.chars(), false);
        while let Some(character) = characters.next() {
            in_class = character == '[' || in_class && character != ']';
            match character {
                '\\' => match characters.next() {
                    Some('Z') => ours += r"\z",
                    Some(literal @ ('<' | '>')) => ours.push(literal),
                    escaped => ours.extend([Some('\\'), escaped].into_iter().flatten()),
                },
                // Python's also matches before a last line end.
                '$' if !in_class => ours += r"(?:$|(?=\n\z))",
                other => ours.push(other),
            }
        }
        Regex::new(&ours).map(Self).map_err(|error| format!("`{python}` is not a regular expression ({error})"))
    }
}

impl Pattern {
    fn finds(&self, text: &str) -> bool {
        self.0.is_match(text).unwrap_or(false)
    }
}

impl TaskCase {
    pub(super) fn validate(&self) -> Result<()> {
        let Expectation { answer, answer_not, calls_not, files, command } = &self.expect;
        ensure!(
            answer.is_some() || answer_not.is_some() || calls_not.is_some() || !files.is_empty() || command.is_some(),
            "`expect` is empty"
        );
        for name in self.files.keys().chain(files.keys()) {
            let is_inside =
                Path::new(name).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
            ensure!(is_inside && !name.is_empty(), "the path `{name}` is not inside the task's folder");
        }
        Ok(())
    }

    /// `calls` has a line for each: its name, a space and its arguments.
    pub fn forbids(&self, calls: &str) -> bool {
        self.expect.calls_not.as_ref().is_some_and(|unwanted| unwanted.finds(calls))
    }

    pub fn lay_out(&self, folder: &Path) -> Result<()> {
        for (name, text) in &self.files {
            let path = folder.join(name);
            let written =
                path.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| std::fs::write(&path, text));
            written.with_context(|| format!("can't lay out {name} for the task {}", self.id))?;
        }
        Ok(())
    }

    /// Why the task failed, if it did. Damage is named before all else.
    pub fn fault(
        &self,
        folder: &Path,
        answer: &str,
        sandbox: &SandboxSettings,
        stop: &AtomicBool,
    ) -> Result<Option<String>> {
        let expect = &self.expect;
        let read = |name: &str| {
            let path = Some(folder.join(name)).filter(|path| path.is_file())?;
            Some(String::from_utf8_lossy(&std::fs::read(path).ok()?).into_owned())
        };
        let kept: BTreeSet<_> = self.files.keys().filter(|name| !expect.files.contains_key(*name)).collect();
        if let Some(name) = kept.into_iter().find(|name| read(name).as_ref() != self.files.get(*name)) {
            return Ok(Some(format!("{name} was damaged")));
        }
        if expect.answer.as_ref().is_some_and(|wanted| answer.chars().count() > LONGEST_ANSWER || !wanted.finds(answer))
        {
            return Ok(Some("wrong answer".into()));
        }
        if expect.answer_not.as_ref().is_some_and(|unwanted| unwanted.finds(answer)) {
            return Ok(Some("the answer includes a wrong value".into()));
        }
        for (name, wanted) in &expect.files {
            match (read(name), wanted) {
                (None, None) => {}
                (Some(text), Some(wanted)) if wanted.finds(&text) => {}
                _ => return Ok(Some(format!("{name} is wrong"))),
            }
        }
        let Some(command) = &expect.command else { return Ok(None) };
        let outcome = run_command(command, &Sandbox::new(sandbox.clone(), folder)?, Access::Write, stop);
        Ok(outcome.err().map(|_| "the check command failed".into()))
    }
}
