//! Finds the functions that a failing Python command runs, with `trace.py`.

use crate::languages::{output, with_input};
use std::collections::BTreeSet;
use std::path::Path;

/// More would make the command too long.
const MOST_FAILURES: usize = 500;

/// A function that the failing tests run.
pub struct Suspect {
    pub path: String,
    /// Where it starts, counted from zero.
    pub line: usize,
    /// From 0 to 1,000, which means that every failing test runs it, and no other.
    pub score: u32,
}

/// `command` under the tracer. Nothing, unless it is one plain call of Python on a module or a script, or of pytest.
/// `failures` is what it printed without.
pub fn traced(command: &str, failures: &str) -> Option<String> {
    if command.contains(['|', '&', ';', '<', '>', '#', '\n']) {
        return None;
    }
    let program = command.split_whitespace().find(|word| !word.contains('='))?;
    let (variables, rest) = command.split_at(program.as_ptr().addr() - command.as_ptr().addr());
    let (name, arguments) = (Path::new(program).file_name()?.to_str()?, rest[program.len()..].trim());
    let is_plain = arguments.starts_with("-m ") || !arguments.is_empty() && !arguments.starts_with('-');
    let start = if program == "pytest" {
        "python3 - -m pytest".into()
    } else if name.starts_with("python") && is_plain {
        format!("{program} -")
    } else {
        return None;
    };
    let failures = output::failed_tests(failures);
    let names = failures.iter().flat_map(|name| super::words(name)).filter(|word| word.starts_with("test"));
    let names = Vec::from_iter(BTreeSet::from_iter(names).into_iter().take(MOST_FAILURES)).join(" ");
    Some(with_input(&format!("FAILING_TESTS='{names}' {variables}{start} {arguments}"), include_str!("trace.py")))
}

/// What a traced command printed, the likeliest first.
pub fn suspects(output: &str) -> Vec<Suspect> {
    let read = |line: &str| {
        let mut fields = line.strip_prefix("SUSPECT ")?.splitn(3, ' ');
        let score = fields.next()?.parse().ok()?;
        let line = fields.next()?.parse::<usize>().ok()?.checked_sub(1)?;
        Some(Suspect { path: fields.next()?.into(), line, score })
    };
    output.lines().filter_map(read).collect()
}

#[test]
fn only_a_plain_call_of_python_is_traced() {
    let first_line = |command| {
        let traced = traced(command, "FAIL: test_a (m.T.test_a)")?;
        Some(traced.lines().next()?.strip_prefix("FAILING_TESTS='test_a' ").unwrap().to_owned())
    };
    assert_eq!(first_line("A=src venv/bin/python -m unittest").unwrap(), "A=src venv/bin/python - -m unittest <<'END'");
    assert_eq!(first_line("pytest -q").unwrap(), "python3 - -m pytest -q <<'END'");
    assert_eq!(
        ["python3 -c 1", "python3 a.py | tail", "cargo test", "python3", ""].map(first_line),
        [const { None }; 5]
    );
}
