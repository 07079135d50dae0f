//! JavaScript, with Node, the package's own test script (Jest, Vitest, Mocha, tape or Node's runner) and Prettier.

use super::project::{beside, folder_of, quoted, within};
use super::{Language, PROBED, Probe, Project, Signs, extension};
use crate::index::Role;

pub struct JavaScript;

impl Language for JavaScript {
    fn name(&self) -> &'static str {
        "javascript"
    }

    fn extensions(&self) -> &'static [&'static str] {
        &["js", "mjs", "cjs", "jsx"]
    }

    fn grammar(&self, _: &str) -> tree_sitter::Language {
        tree_sitter_javascript::LANGUAGE.into()
    }

    fn signs(&self) -> Signs {
        Signs {
            failed_test: r"^\s*not ok \d+ (?:- )?(.*)|^\s*[●✖×✘] (.*?)(?: \(?[\d.]+ ?ms\)?)?$|^ FAIL +\S+ > (.*)|^  \d+\) (.+)",
            broken: r"Test suite failed to run|Failed Suites|^SyntaxError|Cannot find (?:module|package)",
            undefined: r"(\w+) is not (?:a function|a constructor|defined)|does not provide an export named '(\w+)'",
            foreign: r"node_modules|\bnode:",
            ..Signs::default()
        }
    }

    fn programs(&self) -> &'static [&'static str] {
        &["node", "npm"]
    }

    fn build(&self, _: &Project, path: &str) -> Option<String> {
        (!path.ends_with(".jsx")).then(|| format!("node --check {}", quoted(path)))
    }

    fn tests(&self, project: &Project, path: &str, _: &[String]) -> Option<String> {
        let is_test = |path: &&String| path.contains("test") && self.extensions().contains(&extension(path.as_ref()));
        let has_own_tests = || project.files.iter().filter(is_test).any(|path| project.says(path, "node:test"));
        let by_node = || match Role::of(path.as_ref(), &[]) {
            Role::Test => Some(format!("node --test {}", quoted(path))),
            _ => has_own_tests().then(|| "node --test".into()),
        };
        test_script(project, path).or_else(by_node)
    }

    fn test_opening(&self) -> &'static str {
        "const test = require('node:test');\nconst assert = require('node:assert');"
    }

    fn format(&self, project: &Project, path: &str) -> Option<String> {
        prettier(project, path)
    }

    fn probe(&self, project: &Project, path: &str, expression: &str) -> Option<Probe> {
        probe("node", project, path, expression)
    }

    fn run(&self, _: &Project, path: &str) -> Option<String> {
        Some(format!("node {}", quoted(path)))
    }

    fn is_compiled(&self) -> bool {
        false
    }

    fn has_two_quotes(&self) -> bool {
        true
    }

    fn entry_files(&self) -> &'static [&'static str] {
        &["index.js", "index.mjs"]
    }
}

pub(super) fn test_script(project: &Project, path: &str) -> Option<String> {
    let folder = project.folder_with(path, "package.json", "\"test\"")?;
    let package = crate::json::from_settings(&(project.read)(&beside(folder, "package.json"))?).ok()?;
    let script = package["scripts"]["test"].as_str().filter(|script| !script.contains("no test specified"))?;
    // Jest obeys this flag even under `CI`, and would wait for a key.
    let flags = if script.contains("--watchAll") { " -- --watchAll=false" } else { "" };
    Some(within(folder, &format!("npm test{flags}")))
}

pub(super) fn prettier(project: &Project, path: &str) -> Option<String> {
    let program = "node_modules/.bin/prettier";
    project.has(program).then(|| format!("{program} --write {}", quoted(path)))
}

/// The expression goes at the end of a copy of the file, where it sees the names that are not exported too.
pub(super) fn probe(runner: &str, project: &Project, path: &str, expression: &str) -> Option<Probe> {
    let copy = beside(folder_of(path), &format!("sconce_probe.{}", extension(path.as_ref())));
    let print = format!("console.log('{PROBED}' + (Number.isNaN(value) ? value : JSON.stringify(value)))");
    let text = format!("{}\n;Promise.resolve({expression}).then(value => {print});\n", (project.read)(path)?);
    Some(Probe { command: format!("{runner} {}", quoted(&copy)), file: Some((copy, text)) })
}
