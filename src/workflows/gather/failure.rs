//! A check that fails: the one that the task names, the one whose output was pasted, or the project's tests.

use super::{Evidence, code, named};
use crate::agent::aside;
use crate::agent::kit::stems;
use crate::agent::run::Run;
use crate::code::code_names;
use crate::index::Role;
use crate::languages::{self, output};
use crate::protocol::{Aside, Form};
use crate::workflows::prove::{Demand, Failure};
use crate::workflows::reading::{project, unchanged};
use crate::workflows::request::Request;
use anyhow::Result;

/// As the brief spells it.
const ALL_TESTS: &str = "all tests";

/// Runs the command that the task says fails, or must pass.
pub fn add_named_check(run: &mut Run, request: &Request, evidence: &mut Evidence) -> Result<()> {
    let project = project(run, &unchanged(run));
    if !project.files.iter().any(languages::is_code) {
        return Ok(());
    }
    let question = Aside::new("command", aside::request(&request.text), Form::Line("Command:".into()), 200);
    let said = aside::ask(run, question)?.unwrap_or_default();
    let mut quoted = request.text.split('`').skip(1).step_by(2);
    // The model may copy only a part of a command that the task sets apart.
    let said = quoted.find(|quoted| quoted.contains(said.trim_matches('`'))).unwrap_or(said.trim_matches('`'));
    let program = said.split_whitespace().find(|word| {
        word.starts_with(['.', '/']) || word.chars().all(|own| own.is_alphanumeric() || "+-._/".contains(own))
    });
    let is_program = |name: &str| {
        name == "cd" || languages::is_on_path(name) || name.contains('/') && project.root.join(name).is_file()
    };
    let command =
        match request.named.files.iter().find(|path| said.trim_start_matches("./") == *path || said == ALL_TESTS) {
            Some(path) if Role::of(path.as_ref(), &[]) == Role::Test => languages::test_command(&project, path, &[]),
            Some(path) if said != ALL_TESTS => Some(languages::run_command(&project, path)),
            _ if said == ALL_TESTS => languages::all_tests(&project),
            _ => (request.text.contains(said) && (said.contains('=') || program.is_some_and(is_program)))
                .then(|| said.into()),
        };
    command.map_or(Ok(()), |command| demand(run, request, evidence, &command))
}

/// Has a change make `command` pass. If it fails now, that is the evidence.
fn demand(run: &mut Run, request: &Request, evidence: &mut Evidence, command: &str) -> Result<()> {
    evidence.proof.demand(command, Demand::Pass);
    if let Some(ran) = evidence.proof.before(run, command)?.filter(|ran| !ran.passed && evidence.failure.is_none()) {
        code::add_for_failure(
            run,
            request,
            evidence,
            Failure { command: command.into(), output: ran.output, demand: Demand::Pass },
        )?;
    }
    Ok(())
}

/// Runs `--check` and the command whose failure came with the task. For the report of a fault, it also runs the build and
/// the tests of the likeliest place, since a test that fails there leads to the cause.
pub fn add_reported(run: &mut Run, request: &Request, evidence: &mut Evidence, is_fault: bool) -> Result<()> {
    let ran_by_user =
        run.session.state.command.as_ref().filter(|command| is_fault && command.text.contains("\n[exit status"));
    let ran_by_user = ran_by_user.and_then(|command| Some(command.text.lines().next()?.strip_prefix("$ ")?.to_owned()));
    for command in run.session.settings.check.clone().into_iter().chain(ran_by_user) {
        demand(run, request, evidence, &command)?;
    }
    let (project, pasted) = (project(run, &unchanged(run)), named::pasted(run, request));
    let pasted_faults = !output::failed_tests(&pasted).is_empty() || output::is_broken(&pasted);
    if evidence.failure.is_some() || !is_fault && !pasted_faults {
        return Ok(());
    }
    let frame = output::places(&pasted, &project.files).into_iter().next().map(|(path, _)| path);
    let symbols: Vec<String> = code_names(&request.text).into_iter().map(Into::into).collect();
    let commands = match frame.or_else(|| code::likeliest_file(run, request).filter(|_| !pasted_faults)) {
        Some(path) => [languages::build_command(&project, &path), languages::test_command(&project, &path, &symbols)],
        None => [None, languages::all_tests(&project)],
    };
    for command in commands.into_iter().flatten() {
        let Some(ran) = evidence.proof.before(run, &command)?.filter(|ran| !ran.passed) else { continue };
        let words = stems(&request.text);
        let is_meant = |test: &String| {
            pasted.contains(test) || !stems(&test.replace("test", " ").replace("Test", " ")).is_disjoint(&words)
        };
        let failed = output::failed_tests(&ran.output);
        let is_in_project = !output::places(&ran.output, &project.files).is_empty();
        // A build may fail for want of a library, and an old test for reasons of its own.
        let start = match failed.iter().find(|test| is_meant(test)) {
            Some(test) => {
                ran.output.find(test.as_str()).map(|at| ran.output[..at].rfind('\n').map_or(0, |end| end + 1))
            }
            None if failed.is_empty() => (is_in_project
                && (pasted_faults || run.input.is_none() && !output::lacks_library(&ran.output)))
            .then_some(0),
            None => symbols.iter().any(|symbol| output::excerpt(&ran.output).contains(symbol)).then_some(0),
        };
        if let Some(start) = start {
            let demand = if failed.is_empty() { Demand::Pass } else { Demand::Improve };
            evidence.proof.demand(&command, demand);
            return code::add_for_failure(
                run,
                request,
                evidence,
                Failure { command, output: ran.output[start..].into(), demand },
            );
        }
    }
    Ok(())
}
