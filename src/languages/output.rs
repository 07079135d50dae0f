//! Reads what test runners, compilers and interpreters print. Each language says what its own tools write.

use super::{ALL, Signs};
use crate::units::brief;
use regex::Regex;
use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::LazyLock;

const EXCERPT_BYTES: usize = 800;
const LINE_CHARACTERS: usize = 220;
/// How many lines after a complaint may still belong to it.
const FOLLOWING_LINES: usize = 3;

fn pattern(source: &str) -> Regex {
    crate::patterns::pattern(&format!("(?mR){source}"))
}

/// One pattern for that sign in every language, and for `common`.
fn in_any_language(sign: fn(Signs) -> &'static str, common: &str) -> Regex {
    let all = ALL.iter().map(|language| sign(language.signs())).chain([common]);
    pattern(&all.filter(|source| !source.is_empty()).collect::<Vec<_>>().join("|"))
}

static FAILED_TEST: LazyLock<Regex> = LazyLock::new(|| in_any_language(|signs| signs.failed_test, ""));
static BROKEN: LazyLock<Regex> = LazyLock::new(|| in_any_language(|signs| signs.broken, ""));
static UNDEFINED: LazyLock<Regex> = LazyLock::new(|| in_any_language(|signs| signs.undefined, ""));
static FOREIGN: LazyLock<Regex> = LazyLock::new(|| in_any_language(|signs| signs.foreign, ""));
static PLACE: LazyLock<Regex> = LazyLock::new(|| {
    in_any_language(|signs| signs.place, r#"([^\s:()'"`\[]+\.[A-Za-z]\w*)(?::(?:line )?|,? (?:on )?line )(\d+)"#)
});
static COMPLAINT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i)error|\bfail|panic|assert|exception|expected|actual|\b(?:got|want|left|right)\b|not found|^(?:E|>) ")
});
/// A line about a test that passed, a step of a build or a total.
static ROUTINE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^\s*(?:ok\b|[✓✔] |--- PASS|=== RUN|# |In file included from |Compiling |Running |test result: |error: test failed|note: run with|stack: \|)|\.\.\. (?:ok|ignored)|:PASS$|^FAIL(?:\s|$)|^FAILED \(|^\W*$",
    )
});
static NUMBER: LazyLock<Regex> = LazyLock::new(|| pattern(r"[0-9]+"));

fn plain(output: &str) -> Cow<'_, str> {
    console::strip_ansi_codes(output)
}

fn first_groups(pattern: &Regex, output: &str) -> Vec<String> {
    let output = plain(output);
    let groups = pattern.captures_iter(&output).filter_map(|found| found.iter().skip(1).flatten().next());
    groups.map(|group| group.as_str().trim().to_owned()).collect()
}

/// The names of the tests that failed, in order. A name may be there twice.
pub fn failed_tests(output: &str) -> Vec<String> {
    first_groups(&FAILED_TEST, output)
}

/// The names that the errors say are not defined, each once.
pub fn undefined_names(output: &str) -> Vec<String> {
    let (mut names, mut seen) = (first_groups(&UNDEFINED, output), BTreeSet::new());
    names.retain(|name| seen.insert(name.clone()));
    names
}

/// Whether some code could not be compiled or loaded, so that its tests did not run.
pub fn is_broken(output: &str) -> bool {
    BROKEN.is_match(&plain(output))
}

/// Whether a program failed because it was called wrongly or could not be built, and not in its own code.
pub fn is_misuse(output: &str) -> bool {
    static MISUSE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"bad option|command not found|positional argument|keyword argument|could not compile")
    });
    is_broken(output) || !undefined_names(output).is_empty() || MISUSE.is_match(output)
}

/// Whether a build failed for want of something that is not installed.
pub fn lacks_library(output: &str) -> bool {
    static LACK: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?i)No module named|No such file|not found|does not exist|cannot find (?:module|package)|offline|Could not (?:resolve|create local)|no required module|GOPROXY|dial tcp",
        )
    });
    LACK.is_match(output)
}

/// Whether a part of a script failed, whatever its exit status: a pipeline or a loop goes on after that.
pub fn is_script_fault(output: &str) -> bool {
    static FAULT: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r": (?:command not found|not found|No such file or directory)$|^Traceback \(most recent|^(?:awk|sed|jq|grep): .*error",
        )
    });
    FAULT.is_match(output)
}

/// Whether a run that passed ran no test.
pub fn ran_no_test(output: &str) -> bool {
    static NONE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^Ran 0 tests|\[no test|\b0 pass(?:ed|ing)|^. pass 0"));
    static SOME: LazyLock<Regex> = LazyLock::new(|| pattern(r"^ok\s[^\[\n]*$|\b[1-9]\d* pass(?:ed|ing)"));
    NONE.is_match(&plain(output)) && !SOME.is_match(&plain(output))
}

/// What is wrong in a failed run, in a form that stays the same when code is moved: its failed tests and the errors that
/// kept others from running. If it has neither, all of its complaints.
pub fn faults(output: &str) -> BTreeSet<String> {
    let output = plain(output);
    let lines_like = |kind: &Regex| -> Vec<String> {
        let lines = output.lines().filter(|line| kind.is_match(line));
        lines.map(|line| NUMBER.replace_all(line.trim(), "").into_owned()).collect()
    };
    let mut faults = failed_tests(&output);
    faults.extend(lines_like(&BROKEN));
    if faults.is_empty() {
        faults = lines_like(&COMPLAINT);
    }
    // The second of two equal faults is a fault of its own.
    faults.sort_unstable();
    let numbered = |same: &[String]| (0..same.len()).map(|count| format!("{} {count}", same[0])).collect::<Vec<_>>();
    faults.chunk_by(String::eq).flat_map(numbered).collect()
}

/// The lines without the blocks in which a compiler only warns.
fn without_warnings(output: &str) -> Vec<&str> {
    let mut is_warning = false;
    let is_kept = |line: &&str| {
        if line.starts_with("warning") || line.contains(": warning") {
            is_warning = true;
        } else if COMPLAINT.is_match(line) && !line.starts_with([' ', '\t']) && !line.contains('|') || line.is_empty() {
            is_warning = false;
        }
        !is_warning
    };
    output.lines().filter(is_kept).collect()
}

/// The places in `files` that it names, with lines counted from zero. The nearest to the fault come first.
pub fn places(output: &str, files: &[String]) -> Vec<(String, usize)> {
    let (output, mut places) = (plain(output), Vec::new());
    let mut lines = without_warnings(&output);
    lines.retain(|line| !ROUTINE.is_match(line));
    // A traceback ends with the place of the fault.
    let starts_traceback = |line: &&str| line.contains("most recent call last");
    for (number, block) in lines.split_mut(starts_traceback).enumerate() {
        if number > 0 {
            block.reverse();
        }
        for (line, found) in block.iter().flat_map(|line| PLACE.captures_iter(line).map(move |found| (line, found))) {
            let mut parts = found.iter().skip(1).flatten().map(|part| part.as_str());
            if let (Some(path), Some(Ok(number @ 1..))) = (parts.next(), parts.next().map(str::parse::<usize>))
                && let Some(file) = same_file(path, line, files)
                && !places.contains(&(file.clone(), number - 1))
            {
                places.push((file.clone(), number - 1));
            }
        }
    }
    places
}

/// The one of `files` that `path` means, although it may be another machine's. `line` is where it was printed.
fn same_file<'f>(path: &str, line: &str, files: &'f [String]) -> Option<&'f String> {
    let parts: Vec<&str> = path.split(['/', '\\']).rev().collect();
    let shared = |file: &str| file.rsplit('/').zip(&parts).take_while(|(one, other)| one == *other).count();
    // A stack trace may give only the file's name, and its folders as a package.
    let named_folders = |file: &str| file.rsplit('/').skip(1).take_while(|folder| line.contains(folder)).count();
    let namesakes = files.iter().filter(|file| shared(file) > 0);
    let best = namesakes.max_by_key(|file| (shared(file), named_folders(file), std::cmp::Reverse(file.len())))?;
    // A library's file is the project's own only if it has been installed from here, folders and all.
    (!FOREIGN.is_match(line) || shared(best) > 1).then_some(best)
}

/// The part that tells most of a failure: its first complaints, each with the lines that explain it.
pub fn excerpt(output: &str) -> String {
    let output = plain(output);
    let (mut kept, mut since_complaint): (Vec<String>, _) = (Vec::new(), FOLLOWING_LINES);
    let mut is_foreign_frame = false;
    for line in without_warnings(&output).into_iter().filter(|line| !ROUTINE.is_match(line)) {
        // A traceback shows a frame's code under it.
        let was_foreign = std::mem::replace(&mut is_foreign_frame, FOREIGN.is_match(line));
        if is_foreign_frame || was_foreign && line.starts_with("    ") && !PLACE.is_match(line) {
            continue;
        }
        let is_complaint = COMPLAINT.is_match(line) || FAILED_TEST.is_match(line) || PLACE.is_match(line);
        since_complaint = if is_complaint { 0 } else { since_complaint + 1 };
        let line = brief(&without_folders(line), LINE_CHARACTERS);
        if since_complaint < FOLLOWING_LINES && !kept.contains(&line) {
            kept.push(line);
        }
        if kept.len() > EXCERPT_BYTES {
            break;
        }
    }
    if kept.is_empty() {
        kept = output.lines().rev().take(FOLLOWING_LINES).map(|line| brief(line, LINE_CHARACTERS)).collect();
        kept.reverse();
    }
    // A traceback's message comes last, so its outer frames make way.
    let is_frame = |line: &String| line.starts_with("File \"");
    if let Some(first) = kept.iter().position(is_frame) {
        let frames: Vec<usize> = (first..kept.len()).step_by(2).take_while(|row| is_frame(&kept[*row])).collect();
        kept.drain(first..frames[frames.len().saturating_sub(FOLLOWING_LINES)]);
    }
    let mut room = EXCERPT_BYTES;
    let fits = |line: &String| room.checked_sub(line.len() + 1).map(|rest| room = rest).is_some();
    kept.into_iter().take_while(fits).collect::<Vec<_>>().join("\n")
}

/// The line with each absolute path cut to its last two parts.
fn without_folders(line: &str) -> Cow<'_, str> {
    static FOLDERS: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"(^|[\s("])/(?:[\w.@+-]+/)+([\w.@+-]+/[\w.-]+\.\w+)"#));
    FOLDERS.replace_all(line, "$1$2")
}
