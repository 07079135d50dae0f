//! Finds the tests that a run says have failed, and what they tell of the cause.

use super::parts::{Part, block_around};
use super::relevance::Clues;
use super::source::{Source, words};
use crate::index::Role;
use crate::languages::{self, Project, output};
use std::rc::Rc;

const MOST_TESTS: usize = 3;
const MOST_FRAMES: usize = 8;
const SEARCHED_FILES: usize = 2000;
/// How much of a test is shown, and how much is read for the names that it uses.
const SHOWN_BYTES: usize = 1000;
const READ_BYTES: usize = 5000;

/// The clues in a failed run's `printed` output, and the tests to show, the most telling first. `is_check` says which
/// files serve as tests although their names do not say so.
pub fn clues(
    project: &Project,
    task: &str,
    printed: &str,
    is_check: impl Fn(&str) -> bool,
) -> (Clues, Vec<(Rc<Source>, Part)>) {
    let open = |path: &str| Some(Rc::new(Source::new(path, &(project.read)(path)?)));
    let mut clues = Clues {
        task: task.into(),
        is_fault: output::undefined_names(printed).is_empty() && !output::is_broken(printed),
        complaint: output::excerpt(printed),
        ..Clues::default()
    };
    let mut lines: Vec<(Rc<Source>, usize)> = Vec::new();
    for (path, line) in output::places(printed, &project.files).into_iter().take(4 * MOST_FRAMES) {
        let known = lines.iter().map(|(source, _)| source).find(|source| source.path == path).cloned();
        let Some(source) = known.or_else(|| open(&path)).filter(|source| line < source.lines().len()) else { continue };
        let is_assertion = is_check(&path) && source.text.contains("assert");
        if source.role() == Role::Test || is_assertion || source.enclosing(line).is_some_and(|own| source.is_test(own))
        {
            lines.push((source, line));
        } else if clues.frames.len() < MOST_FRAMES {
            // A compiler's first error is the cause, and what follows it is mostly notes.
            let decay: f32 = if output::is_broken(printed) { 0.5 } else { 0.8 };
            clues.frames.push((path, line, decay.powi(clues.frames.len() as i32)));
        }
    }
    // A failure may be reported from a helper that many tests share, so a test that is named comes first.
    let named = named_tests(project, &output::failed_tests(printed));
    let holds = |(source, start): &(Rc<Source>, usize), (other, line): &(Rc<Source>, usize)| {
        source.path == other.path && block_around(source, *start, usize::MAX).contains(line)
    };
    let unplaced: Vec<_> = named.iter().filter(|test| !lines.iter().any(|line| holds(test, line))).cloned().collect();
    lines.sort_by_cached_key(|line| !named.iter().any(|test| holds(test, line)));
    let mut tests: Vec<(Rc<Source>, Part)> = Vec::new();
    for (source, line) in unplaced.into_iter().chain(lines) {
        let is_shown = |(other, part): &(Rc<Source>, Part)| {
            other.path == source.path && part.lines.start == block_around(&source, line, SHOWN_BYTES).start
        };
        if tests.len() == MOST_TESTS || tests.iter().any(is_shown) {
            continue;
        }
        clues.failing_code += &source.slice(block_around(&source, line, READ_BYTES));
        // A file that holds code too is no test file.
        if clues.test_files.iter().all(|known| known.path != source.path)
            && (source.role() == Role::Test || is_check(&source.path))
        {
            clues.test_files.push(Rc::clone(&source));
        }
        let name = source.enclosing(line).map(|own| own.full_name()).unwrap_or_default();
        tests.push((Rc::clone(&source), Part::of(block_around(&source, line, SHOWN_BYTES), name)));
    }
    (clues, tests)
}

/// The file and the line at which each of the first failed tests is defined.
fn named_tests(project: &Project, names: &[String]) -> Vec<(Rc<Source>, usize)> {
    let identifier = |name: &'_ String| -> Option<String> {
        let path =
            name.split([' ', '/', '[']).next().filter(|_| !name.contains("::")).unwrap_or(name.split('[').next()?);
        let is_sentence = name.contains(' ') && !name.contains(" (");
        words(path).last().filter(|_| !is_sentence).map(|(_, word)| word.into())
    };
    let mut wanted: Vec<(&String, Option<String>)> =
        names.iter().take(MOST_TESTS).map(|name| (name, identifier(name))).collect();
    let mut paths: Vec<&String> = project.files.iter().filter(|path| languages::is_code(path)).collect();
    paths.sort_by_cached_key(|path| {
        (!names.iter().any(|name| name.contains(*path)), Role::of(path.as_ref(), &[]) != Role::Test)
    });
    let mut found = Vec::new();
    for path in paths.into_iter().take(SEARCHED_FILES) {
        if wanted.is_empty() {
            break;
        }
        let Some(text) = (project.read)(path) else { continue };
        wanted.retain(|(name, identifier)| {
            // A title is made of those of the groups that the test is in, and its own.
            let title = name.rsplit(['›', '>']).next().unwrap_or(name).trim();
            let line = match identifier {
                Some(identifier) if text.contains(identifier) => {
                    let source = Source::new(path, &text);
                    let is_it = |own: &&crate::index::Definition| {
                        own.name == *identifier && (source.role() == Role::Test || source.is_test(own))
                    };
                    let own = source.definitions.iter().filter(is_it).max_by_key(|own| name.contains(&own.parent));
                    own.map(|own| own.signature)
                }
                Some(_) => None,
                None => text.lines().position(|line| {
                    ['\'', '"', '`'].iter().any(|quote| line.contains(&format!("({quote}{title}{quote}")))
                }),
            };
            found.extend(line.map(|line| (Rc::new(Source::new(path, &text)), line)));
            line.is_none()
        });
    }
    found
}
