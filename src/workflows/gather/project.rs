//! The project as a whole, and what a script's author has to know of it.

use super::{BUDGET, Evidence, named};
use crate::agent::run::Run;
use crate::code::Source;
use crate::protocol::tool_names::{OUTLINE, READ_FILE};
use crate::tools::{Passage, excerpt};
use crate::units::{brief, first_lines, list};
use crate::workflows::reading::{self, project, unchanged};
use crate::workflows::request::Request;
use crate::{index, languages};
use anyhow::Result;
use serde_json::json;
use std::path::Path;

/// Of the README and of a manifest.
const OPENING_BYTES: usize = 1200;
const OPENING_LINES: usize = 14;
const SAMPLE_LINES: usize = 4;

/// How the README and the manifest begin, and the main files with their main definitions.
pub fn add_outline(run: &mut Run, evidence: &mut Evidence) -> Result<()> {
    let project = project(run, &unchanged(run));
    let at_the_top = || project.files.iter().filter(|path| !path.contains('/'));
    let readme = at_the_top().find(|path| path.to_lowercase().starts_with("readme"));
    let manifest = at_the_top().find(|path| index::is_manifest(path.as_ref()));
    for (path, bytes) in [(readme, OPENING_BYTES), (manifest, OPENING_BYTES / 3)] {
        let Some((path, text)) = path.and_then(|path| Some((path, (project.read)(path)?))) else { continue };
        let prose: String = text
            .split_inclusive('\n')
            .filter(|line| !line.starts_with(['<', '!']) && !line.starts_with("[!"))
            .collect();
        evidence.add(Passage::of_text(path, &prose[..prose.floor_char_boundary(bytes)]), BUDGET);
    }
    let outline = reading::call(run, OUTLINE, json!({}))?.result.content.clone();
    evidence.add(Passage::of_text("the files, with their main definitions", &outline), BUDGET);
    Ok(())
}

/// What is installed, what is in the named folders, and some lines of each long file.
pub fn add_for_script(run: &mut Run, request: &Request, evidence: &mut Evidence) -> Result<()> {
    for folder in &request.named.folders {
        let names = run.environment().matching(&format!("{folder}/*")).unwrap_or_default();
        evidence.add(Passage::of_text(format!("in {folder}"), &list(names.iter().map(String::as_str), 8)), BUDGET);
    }
    let tables = evidence.tables.take().map(|tables| tables.paths).unwrap_or_default();
    for path in evidence.sources.clone().iter().chain(&tables) {
        if reading::bytes(run, path) > named::SHORT_BYTES || tables.contains(path) {
            let page = reading::call(run, READ_FILE, json!({"path": path, "start": 1}))?.result.content.clone();
            let lines: Vec<&str> = page.lines().collect();
            let rows = (0..SAMPLE_LINES.min(lines.len())).chain(excerpt::related(&lines, &request.text, SAMPLE_LINES));
            let sample: Vec<String> =
                std::collections::BTreeSet::from_iter(rows).iter().map(|row| brief(lines[*row], 200)).collect();
            evidence.add(Passage::of_text(format!("some lines of {path}"), &sample.join("\n")), BUDGET);
        }
    }
    evidence.add(Passage::of_text("this computer", &languages::installed()), usize::MAX);
    Ok(())
}

/// How the file begins that is most like a new file of code, which shows the package and the imports that are usual.
pub fn opening_of_a_sibling(run: &Run, path: &str) -> String {
    let (project, new) = (project(run, &unchanged(run)), Path::new(path));
    let is_test = |path: &str| index::Role::of(path.as_ref(), &[]) == index::Role::Test;
    let usual = languages::of(path).map_or("", |language| language.test_opening());
    if is_test(path) && !usual.is_empty() && !project.files.iter().any(|other| is_test(other)) {
        return format!(
            "The project has no test library, so its tests begin like this:\n{}\n",
            Source::new(path, "").fenced(usual)
        );
    }
    let is_like = |other: &&String| languages::is_code(path) && Path::new(other).extension() == new.extension();
    let likeness = |other: &&String| {
        (
            *other == path,
            index::Role::of(other.as_ref(), &[]) == index::Role::of(new, &[]),
            Path::new(other).parent() == new.parent(),
        )
    };
    let Some((other, text)) = project
        .files
        .iter()
        .filter(is_like)
        .max_by_key(likeness)
        .and_then(|other| Some((other, (project.read)(other)?)))
    else {
        return String::new();
    };
    let source = Source::new(other, &text);
    let prose = source.prose();
    let start = prose.iter().fold(0, |start, comment| {
        if source.text[start.min(comment.start)..comment.start].trim().is_empty() { comment.end } else { start }
    });
    format!(
        "{other} begins like this:\n{}\n",
        source.fenced(&first_lines(source.text[start..].trim_start(), OPENING_LINES))
    )
}
