//! Runs examples of the changed functions, in any language: those that the task gives, or else some of the model's own.

use super::{Demand, Failure, Grade, Proof};
use crate::agent::aside;
use crate::agent::run::Run;
use crate::code::{Source, values};
use crate::index::Role;
use crate::languages::{self, PROBED, output};
use crate::protocol::{Aside, Form};
use crate::stage::{Basis, New, Stage};
use crate::tools::Trial;
use crate::workflows::reading::project;
use crate::workflows::request::Request;
use anyhow::Result;

/// What the model writes for the value of a call that is to fail.
const AN_ERROR: &str = "error";
/// One example of the model's own is as likely to be wrong as the change.
const VOTES_TO_REJECT: usize = 2;
const ORDINARY: &str = "Show with three typical calls what it is for.";

#[derive(Clone)]
pub struct Example {
    /// The file among whose names the call is made.
    path: String,
    call: String,
    expected: String,
    /// Whether both its input and its value stand in the task.
    is_stated: bool,
    has_stated_input: bool,
    before: Seen,
}

#[derive(Clone, PartialEq)]
enum Seen {
    Value(String),
    Crash(String),
    /// The call could not be made, which says nothing about the code.
    Nothing,
}

impl Example {
    /// Whether it shows by itself that the task is not done, if it is not met.
    fn is_decisive(&self, seen: &Seen) -> bool {
        let still_crashes = matches!((&self.before, seen), (Seen::Crash(_), Seen::Crash(_)));
        *seen != Seen::Nothing && (self.is_stated || self.was_met() || self.has_stated_input && still_crashes)
    }

    fn was_met(&self) -> bool {
        self.is_met_by(&self.before)
    }

    fn failure(&self, seen: &Seen) -> Failure {
        let output = match seen {
            Seen::Value(value) => format!("expected {}, but got {value}", self.expected),
            Seen::Crash(output) => output.clone(),
            Seen::Nothing => String::new(),
        };
        Failure { command: self.call.clone(), output, demand: Demand::Pass }
    }

    fn is_met_by(&self, seen: &Seen) -> bool {
        match seen {
            Seen::Value(value) if self.expected == AN_ERROR => values::is_error(value),
            Seen::Value(value) => values::are_equal(value, &self.expected),
            Seen::Crash(_) => self.expected == AN_ERROR,
            Seen::Nothing => false,
        }
    }
}

/// Adds to `grade` how the examples go on `stage`.
pub fn grade(
    run: &mut Run,
    request: &Request,
    proof: &mut Proof,
    stage: &Stage,
    symbols: &[String],
    grade: &mut Grade,
) -> Result<()> {
    if proof.examples.is_none()
        && let Some((path, signatures)) = subject(run, stage, symbols)
    {
        let mut examples = write(run, &request.text, proof, &path, &signatures, r"None\.|")?;
        // One that is met already has taken a bug report's wrong value, or shows nothing.
        examples.retain(|example| !example.was_met());
        proof.examples = Some(examples);
    }
    let examples = proof.examples.clone().unwrap_or_default();
    let mut doubts = Vec::new();
    for example in &examples {
        let Example { path, call, expected, is_stated, before, .. } = example;
        let seen = probe(run, proof, stage, path, call)?;
        let origin = if *is_stated { "as the task says" } else { "as the model's own example expects" };
        let fault = match &seen {
            _ if example.is_met_by(&seen) && example.was_met() => continue,
            _ if example.is_met_by(&seen) => {
                grade.exercised.push(format!("`{call}` gives {expected}, {origin}"));
                continue;
            }
            Seen::Value(value) if !is_stated && matches!(before, Seen::Crash(_)) => {
                grade.exercised.push(format!("`{call}` failed before, and gives {value} now"));
                continue;
            }
            Seen::Nothing => continue,
            _ => example.failure(&seen),
        };
        if example.is_decisive(&seen) {
            grade.failure = Some(fault);
            return Ok(());
        }
        doubts.push(fault);
    }
    if grade.exercised.is_empty() && doubts.len() >= VOTES_TO_REJECT {
        grade.failure = doubts.into_iter().next();
    } else {
        let doubt = |doubt: &Failure| format!("The model's own example {}", doubt.cause().replacen('\n', " ", 1));
        grade.notes.extend(doubts.first().map(doubt));
    }
    Ok(())
}

/// Writes the examples for functions that are said to be wrong, and gives the first that shows the fault.
pub fn reproduce(
    run: &mut Run,
    request: &Request,
    proof: &mut Proof,
    source: &Source,
    symbols: &[String],
) -> Result<Option<Failure>> {
    let Some(signatures) = signatures(source, symbols).filter(|_| proof.examples.is_none()) else { return Ok(None) };
    let mut examples = write(run, &request.text, proof, &source.path, &signatures, "")?;
    // What the model expects for an input of its own says nothing about the reported fault.
    examples.retain(|example| example.has_stated_input && !example.was_met());
    let failure = examples.iter().find(|own| own.is_decisive(&own.before)).map(|own| own.failure(&own.before));
    if failure.is_some() {
        // Among many candidates, one will meet a single example by breaking all else. So what works has to go on working.
        let ordinary = write(run, ORDINARY, proof, &source.path, &signatures, "")?;
        examples
            .extend(ordinary.into_iter().filter(|own| own.was_met() && !values::has_input(&own.call, &request.text)));
    }
    proof.examples = Some(examples);
    Ok(failure)
}

/// The first changed file in which one of `symbols` is a function, and those functions' signatures.
fn subject(run: &Run, stage: &Stage, symbols: &[String]) -> Option<(String, String)> {
    let project = project(run, stage);
    stage.files().into_iter().filter(|file| Role::of(file.path.as_ref(), &[]) != Role::Test).find_map(|file| {
        let signatures = signatures(&Source::new(&file.path, &(project.read)(&file.path)?), symbols)?;
        Some((file.path, signatures))
    })
}

fn signatures(source: &Source, symbols: &[String]) -> Option<String> {
    let functions = source.definitions.iter().filter(|own| matches!(own.kind, "function" | "method"));
    let wanted = functions.filter(|own| symbols.contains(&own.name) && own.name != "main" && !source.is_test(own));
    let signature = |own: &crate::index::Definition| {
        format!("[{} in {}]\n{}\n", own.full_name(), source.path, source.fenced(source.lines()[own.signature].trim()))
    };
    Some(wanted.take(2).map(signature).collect::<String>()).filter(|signatures| !signatures.is_empty())
}

/// The model's examples for `task`, each with what it gives before the change.
/// `way_out` is the start of a pattern for what the model may say instead.
fn write(
    run: &mut Run,
    task: &str,
    proof: &mut Proof,
    path: &str,
    signatures: &str,
    way_out: &str,
) -> Result<Vec<Example>> {
    // Where the model may not say "None.", it must not begin a call with that and go on in prose.
    let callee = r"(?:[A-MO-Za-z_(]|N[a-np-zA-Z]|No[a-mo-z])[A-Za-z0-9_.:&<>]{0,40}";
    let value =
        r#""(?:[^"\n\\]|\\.){0,60}"|'(?:[^'\n\\]|\\.){0,60}'|[^\s"']{1,40}|[\w:!]{0,20}[(\[{][^\n]{0,60}[)\]}]"#;
    let example = format!(r"(?:new |await )?{callee}[({{](?:[^\n-]|-[^>\n]){{0,100}} -> (?:{value})");
    let form = Form::Pattern(format!(r"{way_out}{example}(?:\n{example}){{0,2}}"));
    let text = format!("{signatures}\n{}", aside::request(task));
    let reply = aside::ask(run, Aside::new("example", text, form, 250))?.unwrap_or_default();
    let mut examples: Vec<Example> = Vec::new();
    for (call, expected) in reply.lines().filter_map(|line| line.rsplit_once(" -> ")) {
        let (call, expected) = (call.trim_matches(['`', ' ', ';']), expected.trim_matches(['`', ' ']));
        if examples.iter().all(|known| known.call != call || known.was_met())
            && (expected == AN_ERROR || values::is_literal(expected))
        {
            let has_stated_input = values::has_input(call, task);
            let is_stated = has_stated_input && values::has_value(expected, task);
            let before = proof.base(run).map_or(Ok(Seen::Nothing), |base| probe(run, proof, &base, path, call))?;
            let example = Example {
                path: path.into(),
                call: call.into(),
                expected: expected.into(),
                is_stated,
                has_stated_input,
                before,
            };
            examples.push(example);
        }
    }
    Ok(examples)
}

fn probe(run: &mut Run, proof: &mut Proof, stage: &Stage, path: &str, call: &str) -> Result<Seen> {
    let project = project(run, stage);
    let probe = languages::of(path).filter(|_| project.files.iter().any(|file| file == path));
    let Some(probe) = probe.and_then(|language| language.probe(&project, path, call)) else { return Ok(Seen::Nothing) };
    let mut stage = stage.clone();
    if let Some((name, text)) = probe.file {
        stage.set(name.as_ref(), New::Bytes(text.into()), Basis::Anything);
    }
    let Some(ran) = proof.trial(run, Trial::test(&probe.command, &stage))? else { return Ok(Seen::Nothing) };
    Ok(match ran.output.lines().find_map(|line| line.strip_prefix(PROBED)) {
        Some(value) => Seen::Value(value.into()),
        None if ran.passed || output::is_misuse(&ran.output) => Seen::Nothing,
        None => Seen::Crash(ran.output),
    })
}
