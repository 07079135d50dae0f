//! Real commits as cases: the tree before, the commit's own tests, and its subject as the task.

use super::material::Material;
use super::task::TaskCase;
use crate::code::{Source, is_function};
use crate::git::hunks;
use anyhow::{Context, Result};
use regex::Regex;
use serde_json::{Map, Value, json};
use std::ops::Range;
use std::sync::LazyLock;

/// The most tokens of evidence that count as holding a commit's lines.
pub const EVIDENCE_TOKENS: usize = 2500;

static TEST_FILE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(^|/)(tests?/|test_[^/]*$)|_test\.go$|\.(spec|test)\.[jt]s$").expect("the pattern is valid")
});

/// From a line `owner/name commit test command`.
pub fn case(line: &str, material: &Material) -> Result<TaskCase> {
    let words: Vec<&str> = line.trim().splitn(3, ' ').collect();
    let [repository, commit, command] =
        words[..].try_into().ok().context("it is neither JSON nor `owner/name commit command`")?;
    let parent = format!("{commit}^");
    let changed = material
        .git_text(repository, &["diff", "--name-only", "--diff-filter=AM", "--end-of-options", &parent, commit])?;
    let tests: Vec<&str> = changed.lines().filter(|path| TEST_FILE.is_match(path)).collect();
    let subject = material.git_text(repository, &["log", "-1", "--format=%s", commit])?;
    let copies: Map<String, Value> =
        tests.iter().map(|path| ((*path).into(), format!("{repository}@{commit}:{path}").into())).collect();
    let mut files = json!({});
    // A project from before Go had modules can't be tested without one.
    if command.starts_with("go ") && material.file(&format!("{repository}@{parent}:go.mod")).is_err() {
        files["go.mod"] = format!("module github.com/{repository}\n\ngo 1.16\n").into();
    }
    let mut case: TaskCase = serde_json::from_value(json!({
        "id": format!("{}-{commit}", repository.rsplit('/').next().unwrap_or_default()),
        "kind": "commit",
        "task": format!("{}\nThe tests for this are already written, and `{command}` fails. Make them pass.", subject.trim()),
        "repository": format!("{repository}@{parent}"),
        "copy": copies,
        "files": files,
        "expect": {"may_change": ["*"], "keep": tests, "command": command},
    }))?;
    case.commit = Some((repository.into(), commit.into()));
    Ok(case)
}

/// The first line of code that the commit changed and that is not among the `shown`, as `path:line`. An insertion needs a
/// line beside it, or outside any function only some part of its file. A new file needs nothing.
pub fn first_missed(case: &TaskCase, material: &Material, shown: &[(String, Range<usize>)]) -> Result<Option<String>> {
    let (repository, commit) = case.commit.as_ref().context("--evidence needs a list of commits")?;
    // Against the commit, so that the lines are counted as they were before it.
    let diff = material
        .git_text(repository, &["diff", "-U0", "--no-renames", "--diff-filter=M", commit, &format!("{commit}^")])?;
    for hunk in
        hunks(&diff).iter().filter(|hunk| crate::languages::is_code(&hunk.path) && !TEST_FILE.is_match(&hunk.path))
    {
        let text = material.file(&format!("{repository}@{commit}^:{}", hunk.path))?;
        let source = Source::new(&hunk.path, &crate::encoding::decode(&text));
        let parts = || shown.iter().filter(|(path, _)| *path == hunk.path);
        let is_shown = |row: usize| parts().any(|(_, lines)| lines.contains(&row));
        let mut rows =
            (hunk.line.saturating_sub(1)..).zip(hunk.added.lines()).filter(|(_, line)| !line.trim().is_empty());
        let is_held = if !hunk.added.trim().is_empty() {
            rows.all(|(row, _)| is_shown(row))
        } else if is_function(&source, &(hunk.line.saturating_sub(1)..hunk.line + 1)) {
            is_shown(hunk.line.saturating_sub(1)) || is_shown(hunk.line)
        } else {
            parts().next().is_some()
        };
        if !is_held {
            return Ok(Some(format!("{}:{}", hunk.path, hunk.line)));
        }
    }
    Ok(None)
}
