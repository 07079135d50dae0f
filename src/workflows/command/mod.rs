//! Runs a command for its output, or a script for the files that it makes. What the model writes runs on a stage.

mod outputs;

use super::attempt::{self, Choice, Fault, Job, SAMPLES, Verdict, bare_block_pattern, block};
use super::gather::Evidence;
use super::outcome::{Action, Outcome};
use super::prove::try_out;
use super::reading::{self, project, unchanged};
use super::request::Request;
use super::results;
use super::targets::Targets;
use crate::agent::halt::HandBack;
use crate::agent::prompt::paragraphs;
use crate::agent::run::Run;
use crate::agent::{aside, citation, step};
use crate::languages::{self, SCRIPT_LANGUAGES, output};
use crate::protocol::tool_names::SHELL;
use crate::protocol::{Aside, Form, Status};
use crate::tools::{Ran, Trial};
use crate::units::brief;
use anyhow::Result;
use outputs::Made;
use serde_json::json;

const SCRIPT_TOKENS: usize = 400;
const ROUNDS: usize = 3;
/// An output of up to this size is the answer, as it stands.
const QUOTED_BYTES: usize = 500;

pub fn command(run: &mut Run, request: &Request, evidence: &mut Evidence, action: Action) -> Result<Outcome> {
    let is_for_output = action == Action::Run && !request.named.has_new_file();
    let mut job = Scripts { request, evidence, targets: None, is_for_output };
    let made = match attempt::attempt(run, &mut job)? {
        Choice::Made(made) => made,
        Choice::None(failure, _) => return Ok(Outcome::Failed(failure)),
    };
    let Made { script, printed, proposal, .. } = made;
    let printed = printed.trim_end();
    match proposal {
        Some(proposal) if printed.is_empty() || !is_for_output => return proposal.apply(run),
        Some(proposal) => proposal.make(run)?,
        None => {}
    }
    run.footnotes.push(format!("Ran: {script}"));
    if printed.len() <= QUOTED_BYTES {
        step::answer_for_model(run, printed, false)?;
        return Ok(Outcome::Done(printed.into()));
    }
    let answer = results::answer_from(run, request, &format!("> {}\n{printed}", brief(&script, 200)))?;
    let own = citation::invented(&answer, &format!("{printed} {script} {}", request.text));
    run.footnotes.extend(own.map(|word| format!("{word} is the model's own: the output does not have it.")));
    Ok(Outcome::Done(answer))
}

struct Scripts<'a> {
    request: &'a Request,
    evidence: &'a mut Evidence,
    /// They are asked for once a script has changed a file, or has to.
    targets: Option<Targets>,
    is_for_output: bool,
}

impl Job for Scripts<'_> {
    type Candidate = String;
    type Made = Made;

    fn votes(&self) -> usize {
        2
    }

    fn sample(&mut self, run: &mut Run, round: usize, faults: &[Fault]) -> Result<Option<Vec<String>>> {
        if round == ROUNDS {
            return Ok(None);
        }
        let lesson = faults.last().map(Fault::lesson).unwrap_or_default();
        let reasons = run.session.can_reason && round > 0 && (lesson.is_empty() || round == ROUNDS - 1);
        let text = paragraphs([
            self.evidence.render(),
            lesson,
            format!("{}{}", self.request.earlier, aside::request(&self.request.text)),
        ]);
        let form = Form::Pattern(bare_block_pattern(&format!("(?:{})", SCRIPT_LANGUAGES.join("|")), "#", 0));
        let samples = if self.is_for_output && round == 0 { 0 } else { SAMPLES };
        let replies =
            aside::ask_all(run, Aside { reasons, samples, ..Aside::new("script", text, form, SCRIPT_TOKENS) })?;
        let scripts = replies.iter().map(|reply| languages::script_command(block(reply).0, block(reply).1));
        Ok(Some(scripts.filter(|script| !script.is_empty()).collect()))
    }

    fn run(&mut self, run: &mut Run, script: &String) -> Result<Verdict<Made>> {
        let printing = |script: &str, printed: String| Made {
            script: script.into(),
            printed,
            proposal: None,
            fingerprint: Vec::new(),
        };
        if let Some(asked) = self.as_asked(run, script) {
            // All that it does is what the user asked for.
            let printed = reading::call(run, SHELL, json!({"command": asked}))?.result.content.clone();
            return Ok(Verdict::Proved(printing(&asked, printed)));
        }
        let Ran { passed, output: printed, changes, is_void, remarks, .. } = try_script(run, script)?;
        let failed = |cause: String| Ok(Verdict::Failed(Fault { attempt: script.clone(), cause }));
        // A command that reports a fault of the project has done its job.
        let is_report = self.is_for_output && !output::failed_tests(&printed).is_empty();
        let stage = changes.filter(|stage| passed && !stage.is_empty());
        if is_void {
            return failed("the script leaves a job running in the background".into());
        } else if (!passed || output::is_script_fault(&printed)) && !is_report {
            return failed(format!("the script fails:\n{}", output::excerpt(&printed)));
        } else if stage.is_none() && (self.is_for_output || !self.request.is_change && !printed.trim().is_empty()) {
            let shown = run.ledger.entries.last().map(|entry| entry.result.content.clone()).unwrap_or_default();
            return Ok(Verdict::Proved(printing(script, shown)));
        }
        let targets = match &mut self.targets {
            Some(targets) => targets,
            none => none.insert(Targets::of(run, self.request)?),
        };
        let (mut proposal, fingerprint) =
            match outputs::examine(run, self.request, targets, stage.unwrap_or_else(|| unchanged(run))) {
                Ok(examined) => examined,
                Err(fault) => return failed(format!("{fault:#}")),
            };
        let mut report = [vec![format!("Ran: {script}")], remarks].concat();
        if proposal.stage.can_be_tried() && proposal.stage.files().iter().any(|file| languages::is_code(&file.path)) {
            let grade = self.evidence.proof.grade(run, self.request, &proposal.stage, &[])?;
            if let Some(failure) = &grade.failure {
                return failed(failure.cause());
            }
            report.splice(0..0, grade.report());
        }
        proposal.report.splice(0..0, report);
        let made = Made { proposal: Some(proposal), fingerprint, ..printing(script, printed) };
        Ok(if self.is_for_output { Verdict::Proved(made) } else { Verdict::Sound(made) })
    }

    fn agree(&self, one: &Made, other: &Made) -> bool {
        one.fingerprint == other.fingerprint
    }

    fn show(&self, made: &Made) -> String {
        let diff = made.proposal.as_ref().map(|proposal| proposal.stage.diff()).unwrap_or_default();
        let changed = diff.lines().filter(|line| !line.starts_with(['@', ' ']) && !line.starts_with("---"));
        format!("{}\n{}", brief(&made.script, 200), changed.collect::<Vec<_>>().join("\n"))
    }
}

impl Scripts<'_> {
    /// The command, if the task spells it out, or if it only runs a program that the task names.
    fn as_asked(&self, run: &Run, script: &str) -> Option<String> {
        let project = project(run, &unchanged(run));
        let mut words = script.split_whitespace().map(|word| word.trim_start_matches("./"));
        let (first, is_plain) = (words.next()?, !script.contains([';', '&', '|', '\n', '>', '`', '$']));
        let program = self
            .request
            .named
            .files
            .iter()
            .find(|path| self.is_for_output && is_plain && (**path == first || words.clone().next() == Some(path)));
        match program.map(|path| (path, languages::run_command(&project, path))) {
            // A script is often not marked as executable.
            Some((path, usual)) if path == first => Some(
                [usual]
                    .into_iter()
                    .chain(script.split_whitespace().skip(1).map(Into::into))
                    .collect::<Vec<_>>()
                    .join(" "),
            ),
            Some((_, usual)) if usual.split(' ').next().is_some_and(|runner| runner.contains(first)) => {
                Some(script.into())
            }
            _ => self.request.text.contains(script).then(|| script.into()),
        }
    }
}

fn try_script(run: &mut Run, script: &str) -> Result<Ran> {
    let trial = Trial { keeps_changes: true, ..Trial::test(script, &unchanged(run)) };
    try_out(run, trial)?.map_err(|result| {
        let next = if result.status == Status::Denied {
            "approve it at a terminal, or pass --allow all"
        } else {
            "run the task again"
        };
        HandBack::new(result.content, format!("a run of {}", brief(script, 80)), next).into()
    })
}
