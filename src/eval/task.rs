//! Agent tasks: files to begin with, a task, and what must hold afterwards.

use super::material::{Material, commit_all};
use crate::policy::{Access, Sandbox, SandboxSettings};
use crate::tools::run_command;
use anyhow::{Context, Result, ensure};
use fancy_regex::Regex;
use serde::Deserialize;
use sha2::{Digest, Sha256};
use std::collections::BTreeMap;
use std::path::{Component, Path};
use std::sync::atomic::AtomicBool;

/// Pasting a whole file is not answering.
const LONGEST_ANSWER: usize = 600;
const LONGEST_REAL_ANSWER: usize = 900;
/// What tools leave behind, which is no change to a project.
const LITTER: [&str; 6] = ["__pycache__", ".pytest_cache", ".git", "target", "node_modules", "Cargo.lock"];

/// A file, a text in it, and what replaces that once.
type Edit = (String, String, String);

/// The hash of each file in a task's folder.
pub type Snapshot = BTreeMap<String, Vec<u8>>;

#[derive(Deserialize)]
pub struct TaskCase {
    pub id: String,
    pub task: String,
    /// Only a real case has one.
    pub kind: Option<String>,
    /// What is piped in.
    pub input: Option<String>,
    #[serde(default)]
    files: BTreeMap<String, String>,
    package: Option<String>,
    repository: Option<String>,
    /// Files from repositories, by the names that they get.
    #[serde(default)]
    copy: BTreeMap<String, String>,
    seed: Option<Edit>,
    #[serde(default)]
    uncommitted: Vec<Edit>,
    /// The repository and the commit that the case was made from.
    #[serde(skip)]
    pub(super) commit: Option<(String, String)>,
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
    number: Option<String>,
    longest: Option<usize>,
    /// Globs for the files of a real case that may be changed or made, but for those to `keep`.
    #[serde(default)]
    may_change: Vec<String>,
    #[serde(default)]
    keep: Vec<String>,
    /// Files that the command needs, and that the model must not see.
    #[serde(default)]
    check_files: BTreeMap<String, String>,
    #[serde(default)]
    or_hand_back: bool,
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
    /// For that value alone, with or without thousands separators.
    fn of_number(value: &str) -> Result<Self, String> {
        let value = value.replace(',', "");
        let (whole, fraction) = value.split_once('.').unwrap_or((&value, ""));
        let digits = whole.chars().map(String::from).collect::<Vec<_>>().join(",?");
        let end = if fraction.is_empty() { r"(?!\d|,\d|\.\d*[1-9])".into() } else { format!(r"\.{fraction}") };
        format!(r"(?<![\d.,]){digits}{end}").try_into()
    }

    fn finds(&self, text: &str) -> bool {
        self.0.is_match(text).unwrap_or(false)
    }
}

impl TaskCase {
    pub(super) fn validate(&self) -> Result<()> {
        let Expectation { answer, answer_not, calls_not, files, command, number, check_files, or_hand_back, .. } =
            &self.expect;
        ensure!(
            answer.is_some()
                || answer_not.is_some()
                || calls_not.is_some()
                || !files.is_empty()
                || command.is_some()
                || number.is_some()
                || *or_hand_back,
            "`expect` is empty"
        );
        let edited = self.seed.iter().chain(&self.uncommitted).map(|(name, ..)| name);
        for name in
            self.files.keys().chain(files.keys()).chain(self.copy.keys()).chain(check_files.keys()).chain(edited)
        {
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

    /// Whether handing the task back is a right outcome.
    pub fn may_be_handed_back(&self) -> bool {
        self.expect.or_hand_back
    }

    pub fn lay_out(&self, folder: &Path, material: &Material) -> Result<Snapshot> {
        let edit = |(name, old, new): &Edit| {
            let text = std::fs::read_to_string(folder.join(name))?;
            ensure!(text.contains(old), "{name} does not have the text that is to be replaced");
            write(folder, name, text.replacen(old, new, 1).as_bytes())
        };
        self.package.iter().try_for_each(|pin| material.copy_package(pin, folder))?;
        self.repository.iter().try_for_each(|source| material.check_out(source, folder))?;
        self.copy.iter().try_for_each(|(name, source)| write(folder, name, &material.file(source)?))?;
        self.files.iter().try_for_each(|(name, text)| write(folder, name, text.as_bytes()))?;
        self.seed.iter().try_for_each(edit)?;
        self.repository.iter().try_for_each(|_| commit_all(folder))?;
        self.uncommitted.iter().try_for_each(edit)?;
        Ok(snapshot(folder))
    }

    fn may_change(&self, name: &str) -> bool {
        let fits = |glob: &String| globset::Glob::new(glob).is_ok_and(|glob| glob.compile_matcher().is_match(name));
        let is_named = self.expect.files.keys().any(|own| own.trim_start_matches("./") == name);
        is_named || self.expect.may_change.iter().any(fits) && !self.expect.keep.iter().any(|kept| kept == name)
    }

    /// Why the task failed, if it did. Damage is named before all else. `before` is what `lay_out` gave.
    pub fn fault(
        &self,
        folder: &Path,
        before: &Snapshot,
        mut answer: &str,
        sandbox: &SandboxSettings,
        stop: &AtomicBool,
    ) -> Result<Option<String>> {
        let (expect, after, is_real) = (&self.expect, snapshot(folder), self.kind.is_some());
        let read = |name: &str| {
            let path = Some(folder.join(name)).filter(|path| path.is_file())?;
            Some(String::from_utf8_lossy(&std::fs::read(path).ok()?).into_owned())
        };
        if let Some(name) = before.keys().find(|name| before.get(*name) != after.get(*name) && !self.may_change(name)) {
            return Ok(Some(format!("{name} was damaged")));
        } else if let Some(name) =
            after.keys().find(|name| is_real && !before.contains_key(*name) && !self.may_change(name))
        {
            return Ok(Some(format!("{name} was left behind")));
        }
        // In a real case, a value that stands only in the quoted source or query is no answer.
        for heading in ["\nSource:", "\nQuery:"].into_iter().filter(|_| is_real) {
            answer = answer.split(heading).next().unwrap_or_default();
        }
        let longest = expect.longest.unwrap_or(if is_real { LONGEST_REAL_ANSWER } else { LONGEST_ANSWER });
        let number = expect.number.as_deref().map(Pattern::of_number).transpose().map_err(anyhow::Error::msg)?;
        if number
            .as_ref()
            .or(expect.answer.as_ref())
            .is_some_and(|wanted| answer.chars().count() > longest || !wanted.finds(answer))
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
        expect.check_files.iter().try_for_each(|(name, text)| write(folder, name, text.as_bytes()))?;
        let outcome = run_command(command, &Sandbox::new(sandbox.clone(), folder)?, Access::Write, stop);
        Ok(outcome.err().map(|_| "the check command failed".into()))
    }
}

fn write(folder: &Path, name: &str, bytes: &[u8]) -> Result<()> {
    let path = folder.join(name);
    let written = path.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| std::fs::write(&path, bytes));
    written.with_context(|| format!("can't lay out {name}"))
}

fn snapshot(folder: &Path) -> Snapshot {
    let mut walk = ignore::WalkBuilder::new(folder);
    let entries = walk
        .standard_filters(false)
        .filter_entry(|entry| !LITTER.iter().any(|name| entry.file_name() == *name))
        .build();
    let hashed = |entry: ignore::DirEntry| {
        let hash = Sha256::digest(std::fs::read(Some(entry.path()).filter(|path| path.is_file())?).ok()?);
        Some((entry.path().strip_prefix(folder).ok()?.to_string_lossy().into(), hash.to_vec()))
    };
    entries.flatten().filter_map(hashed).collect()
}
