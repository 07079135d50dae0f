//! Proves a change by running things on its stage: what the user wants to pass, the build, the tests that cover it, and the
//! task's examples. A run is judged by its exit status. The names of failed tests only refine that.

mod examples;
mod made;

pub use examples::reproduce;
pub use made::changes_made;

use super::reading::{project, unchanged};
use super::request::Request;
use crate::agent::calls;
use crate::agent::halt::HandBack;
use crate::agent::run::Run;
use crate::config::Allow;
use crate::index::Role;
use crate::languages::{self, output};
use crate::protocol::tool_names::SHELL;
use crate::protocol::{Call, Event, How, Status, ToolResult};
use crate::stage::Stage;
use crate::tools::{Action, Data, Ran, Trial};
use crate::units::{brief, count};
use anyhow::Result;
use serde_json::json;
use std::collections::BTreeMap;
use std::time::Duration;

/// Interpreted code may take this many times as long as it did before, or else it is taken to hang.
const SLOWDOWN: u32 = 10;
const LEAST_PATIENCE: Duration = Duration::from_secs(8);
/// Of a wide change, only so many files are built and tested one by one.
const COVERED_FILES: usize = 6;

/// What a change has to do for a command.
#[derive(Clone, Copy, PartialEq)]
pub enum Demand {
    Pass,
    /// Mend some of what fails, and break nothing.
    Improve,
    DoNoHarm,
}

/// The files without the change.
#[derive(Clone, Default)]
enum Base {
    #[default]
    Workspace,
    /// The change has been made, and this stage takes it back.
    Staged(Stage),
    Unknown,
}

#[derive(Clone, Default)]
pub struct Proof {
    base: Base,
    demanded: Vec<(String, Demand)>,
    /// How each command goes without the change.
    before: BTreeMap<String, Ran>,
    /// Why nothing may be run, once that is known.
    refusal: Option<String>,
    /// They are written when they are first needed.
    examples: Option<Vec<examples::Example>>,
}

/// A run that speaks against a change.
#[derive(Clone)]
pub struct Failure {
    pub command: String,
    pub output: String,
    pub demand: Demand,
}

impl Failure {
    pub fn cause(&self) -> String {
        format!("`{}` fails:\n{}", brief(&self.command, 200), output::excerpt(&self.output))
    }
}

/// How a change did.
#[derive(Clone, Default)]
pub struct Grade {
    pub failure: Option<Failure>,
    /// Each thing that ran the changed code and bears it out.
    pub exercised: Vec<String>,
    /// What else was run, or could not be.
    notes: Vec<String>,
}

impl Grade {
    /// The lines for the answer. The first says whether anything exercised the change.
    pub fn report(&self) -> Vec<String> {
        let verdict = match &self.failure {
            Some(failure) => format!("Failed: {}", failure.cause()),
            None if self.exercised.is_empty() => "Not tested: nothing exercised this change.".into(),
            None => format!("Tested: {}.", self.exercised.join("; ")),
        };
        [verdict].into_iter().chain(self.notes.iter().cloned()).collect()
    }
}

/// Runs a command on a stage, as the policy allows. Gives what came of it, or else the result that says why it did not run.
pub fn try_out(run: &mut Run, trial: Trial) -> Result<Result<Ran, ToolResult>> {
    run_trial(run, &trial.command.clone(), trial.prepare(run.environment()))
}

fn run_trial(run: &mut Run, command: &str, action: Action) -> Result<Result<Ran, ToolResult>> {
    let call = Call { name: SHELL.into(), arguments: json!({"command": command, "trial": true}) };
    let entry = calls::run_action(run, &call, action)?;
    Ok(match std::mem::take(&mut entry.data) {
        Data::Ran(ran) if ran.ended => Ok(*ran),
        Data::Ran(ran) => Ok(Ran { output: entry.result.content.clone(), ..*ran }),
        _ => Err(entry.result.clone()),
    })
}

/// Runs the user's `--check`, which needs no approval unless a rule asks for it. It runs what the model wrote, so it is confined.
pub fn run_check(run: &mut Run, command: &str, stage: &Stage) -> Result<Ran> {
    let action = Action { needs: Allow::Read, ..Trial::test(command, stage).prepare(run.environment()) };
    let ran = match run_trial(run, command, action)? {
        Ok(ran) => ran,
        Err(result) => {
            let next = if run.environment().sandbox.is_missing() {
                "install bubblewrap, or pass --sandbox off"
            } else {
                "change the check, or the rule"
            };
            return Err(HandBack::new(format!("the check could not be run: {}", result.content), "", next).into());
        }
    };
    let detail = if ran.passed { String::new() } else { output::excerpt(&ran.output) };
    run.emit(Event::Check { name: command.into(), passed: ran.passed, detail })?;
    Ok(ran)
}

impl Proof {
    pub fn demand(&mut self, command: &str, demand: Demand) {
        if self.demanded.iter().all(|(known, _)| known != command) {
            self.demanded.push((command.into(), demand));
        }
    }

    /// Whether a demanded command runs the file, which must then not be changed to make it pass.
    pub fn runs(&self, path: &str) -> bool {
        let is_compiled = languages::of(path).is_some_and(|language| language.is_compiled());
        self.demanded.iter().any(|(command, _)| {
            let (own, others): (Vec<_>, Vec<_>) =
                command.split_whitespace().partition(|word| word.trim_start_matches("./") == path);
            // With flags or with other files, it is only compiled.
            !own.is_empty() && (!is_compiled || others.iter().all(|word| word.chars().all(char::is_alphabetic)))
        })
    }

    /// `None` if it may not be run.
    pub fn trial(&mut self, run: &mut Run, trial: Trial) -> Result<Option<Ran>> {
        if run.session.settings.check.as_ref() == Some(&trial.command) {
            return run_check(run, &trial.command, &trial.stage).map(Some);
        } else if self.refusal.is_some() {
            return Ok(None);
        }
        match try_out(run, trial)? {
            Ok(ran) => Ok(Some(ran)),
            Err(result) if result.status == Status::Denied || self.before.is_empty() => {
                self.refusal = Some(result.content.replace("this was not done, because ", ""));
                Ok(None)
            }
            Err(result) => Err(HandBack::new(result.content, "", "run the task again").into()),
        }
    }

    fn base(&self, run: &Run) -> Option<Stage> {
        match &self.base {
            Base::Workspace => Some(unchanged(run)),
            Base::Staged(stage) => Some(stage.clone()),
            Base::Unknown => None,
        }
    }

    /// How a command goes without the change. It is run only once.
    pub fn before(&mut self, run: &mut Run, command: &str) -> Result<Option<Ran>> {
        if !self.before.contains_key(command)
            && let Some(base) = self.base(run)
            && let Some(ran) = self.trial(run, Trial::test(command, &base))?
        {
            self.before.insert(command.into(), ran);
        }
        Ok(self.before.get(command).cloned())
    }

    /// `symbols` are the definitions that have changed.
    pub fn grade(&mut self, run: &mut Run, request: &Request, stage: &Stage, symbols: &[String]) -> Result<Grade> {
        let (project, mut grade) = (project(run, stage), Grade::default());
        // An example that has shown the fault is the quickest way to reject a candidate.
        let has_examples = self.examples.is_some();
        if has_examples {
            examples::grade(run, request, self, stage, symbols, &mut grade)?;
        }
        let mut changed = stage.files();
        changed.retain(|file| file.how != How::Deleted && languages::is_code(&file.path));
        let (mut checks, mut own_tests) = (self.demanded.clone(), Vec::new());
        for path in changed.iter().take(COVERED_FILES).map(|file| &file.path) {
            let tests = languages::test_command(&project, path, symbols);
            own_tests.extend(tests.clone().filter(|_| Role::of(path.as_ref(), &[]) == Role::Test));
            for command in languages::build_command(&project, path).into_iter().chain(tests) {
                if checks.iter().all(|(known, _)| !command.starts_with(known.as_str())) {
                    checks.push((command, Demand::DoNoHarm));
                }
            }
        }
        let is_interpreted = changed.iter().all(|file| languages::of(&file.path).is_some_and(|own| !own.is_compiled()));
        for (command, demand) in checks {
            if grade.failure.is_some() {
                return Ok(grade);
            }
            let is_unusable = |before: &Ran| {
                !before.passed
                    && output::failed_tests(&before.output).is_empty()
                    && !output::is_broken(&before.output)
                    && output::lacks_library(&before.output)
            };
            if demand == Demand::DoNoHarm
                && self.before.get(&command).is_some_and(is_unusable)
                && !own_tests.contains(&command)
            {
                grade
                    .notes
                    .push(format!("`{}` can't be run here, since something is not installed.", brief(&command, 200)));
                continue;
            }
            let patience =
                |before: &Ran| if before.ended { LEAST_PATIENCE.max(before.time * SLOWDOWN) } else { LEAST_PATIENCE };
            // A run that broke off before its tests says nothing of how long they take.
            let timeout = self
                .before
                .get(&command)
                .filter(|before| is_interpreted && !output::is_broken(&before.output))
                .map(patience);
            let Some(after) = self.trial(run, Trial { timeout, ..Trial::test(&command, stage) })? else { continue };
            // A workflow has run what its task complains of. Of a change from the loop, nothing is known yet.
            let is_known = matches!(self.base, Base::Workspace) || own_tests.contains(&command);
            let before =
                if after.passed && is_known { self.before.get(&command).cloned() } else { self.before(run, &command)? };
            judge(&mut grade, (&command, demand), before.as_ref(), &after, own_tests.contains(&command));
        }
        if !has_examples && grade.failure.is_none() && grade.exercised.is_empty() && self.refusal.is_none() {
            examples::grade(run, request, self, stage, symbols, &mut grade)?;
        }
        grade.notes.extend(self.refusal.iter().map(|why| format!("No command could be run: {why}.")));
        Ok(grade)
    }
}

/// Adds to `grade` what one command shows. `is_own_test` says that the change wrote some of its tests.
fn judge(grade: &mut Grade, (command, demand): (&str, Demand), before: Option<&Ran>, after: &Ran, is_own_test: bool) {
    let shown = brief(command, 200);
    let old = before.filter(|before| !before.passed).map(|before| output::faults(&before.output));
    if after.passed {
        match (output::ran_no_test(&after.output), old) {
            (false, Some(_)) => grade.exercised.push(format!("`{shown}` failed before, and passes now")),
            (false, None) if is_own_test => grade.exercised.push(format!("`{shown}` passes, with the new tests")),
            _ => grade.notes.push(format!("`{shown}` passes.")),
        }
        return;
    }
    let (new, was_broken) =
        (output::faults(&after.output), before.is_some_and(|before| output::is_broken(&before.output)));
    let is_no_worse = |old: &&std::collections::BTreeSet<String>| {
        new.is_subset(old) && before.is_some_and(|before| before.ended == after.ended)
    };
    match old.as_ref().filter(is_no_worse) {
        Some(old)
            if demand != Demand::Pass && (1..old.len()).contains(&new.len()) && !output::is_broken(&after.output) =>
        {
            grade.exercised.push(format!("`{shown}` had {}, and now has {}", count(old.len(), "failure"), new.len()));
        }
        Some(_) if demand == Demand::DoNoHarm => {
            grade.notes.push(format!("`{shown}` fails, as it does without the change."))
        }
        // What fails now could not even be run before.
        None if demand == Demand::DoNoHarm && was_broken && !output::is_broken(&after.output) && !is_own_test => {
            grade.notes.push(format!("`{shown}` fails, as it does without the change."))
        }
        _ => {
            let output = if after.ended { after.output.clone() } else { "error: it does not end".into() };
            grade.failure = Some(Failure { command: command.into(), output, demand });
        }
    }
}
