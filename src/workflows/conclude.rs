//! What stands between the model's answer and the user: the check, the verification, and the final model.

use super::looped::{self, REPAIRS};
use super::{path, prove, results};
use crate::agent::goal::Reach;
use crate::agent::halt::{Halt, HandBack};
use crate::agent::run::Run;
use crate::agent::{aside, briefs, prompt, step};
use crate::config::Aid;
use crate::protocol::{Aside, Event, FileChange, Form};
use crate::stage::Stage;
use crate::tools::excerpt::Stress;
use crate::units::brief;
use anyhow::Result;

pub fn conclude(run: &mut Run, mut answer: String) -> Result<String> {
    let (mut repairs, mut was_doubted) = (0, false);
    loop {
        if let Some(FailedCheck { command, output }) = run_check(run)? {
            // A workflow has tried its candidates against the check already.
            if repairs == REPAIRS || run.session.has(Aid::Triage) && !run.session.has(Aid::Evidence) {
                let last_line = brief(output.lines().last().unwrap_or_default(), 200);
                let missing = format!("a pass of `{command}`, which ends: {last_line}");
                return Err(HandBack::stuck("the check still fails", missing).into());
            }
            repairs += 1;
            let text = format!("{}\nThe check `{command}` fails, so correct the files. It says: {output}", run.task);
            start_over(run, &text)?;
            answer = looped::work(run, &text, Reach::Everything)?;
        } else if !passes_verification(run, &answer)? {
            // A change is never made again on a mere doubt.
            if was_doubted || !run.changes().is_empty() {
                let missing = format!("evidence for the answer \"{}\"", brief(&answer, 200));
                return Err(HandBack::stuck("the answer could not be verified", missing).into());
            }
            was_doubted = true;
            run.note(prompt::UNSUPPORTED)?;
            start_over(run, run.task)?;
            answer = path::perform(run, run.task, false)?;
        } else {
            return rewrite_with_final_model(run, answer);
        }
    }
}

fn start_over(run: &mut Run, text: &str) -> Result<()> {
    run.footnotes.clear();
    run.note(prompt::task(text))
}

struct FailedCheck {
    command: String,
    output: String,
}

fn run_check(run: &mut Run) -> Result<Option<FailedCheck>> {
    let Some(command) = run.session.settings.check.clone() else { return Ok(None) };
    let ran = prove::run_check(run, &command, &Stage::new(&run.environment().workspace))?;
    if ran.passed {
        return Ok(None);
    }
    run.session.address(&mut run.bench.toolbox.environment, false);
    Ok(Some(FailedCheck { command, output: run.environment().shape(ran.output, Stress::End)? }))
}

fn passes_verification(run: &mut Run, answer: &str) -> Result<bool> {
    let evidence = results::since(run, 0);
    if !run.session.settings.verify || evidence.is_empty() {
        return Ok(true);
    }
    let claim = if answer.is_empty() { FileChange::summary(&run.changes()) } else { answer.into() };
    let text = format!("Evidence:\n{evidence}\n\nTask: {}\nAnswer: {}", run.task, aside::quoted(&claim));
    let passed = aside::choose(run, "verify", &text, "The answer is", &["correct", "wrong"])? == Some("correct");
    run.emit(Event::Check { name: "verification".into(), passed, detail: String::new() })?;
    Ok(passed)
}

/// A change has no answer to write. If the final model's does not fit, the first stands.
fn rewrite_with_final_model(run: &mut Run, answer: String) -> Result<String> {
    let text = format!("{}\n\nQuestion: {}", results::since(run, 0), run.task);
    let question =
        Aside::new("results", text, Form::Text, run.meter.allowance(run.session.settings.limits.reply_tokens));
    let Some(model) = run.session.final_model.as_mut().filter(|_| !answer.is_empty()) else { return Ok(answer) };
    let (written, usage) = model.ask(briefs::named("results")?, &question, run.stop, &mut |_| Ok(()))?;
    run.meter.charge_aside(usage);
    run.meter.check_running(&answer)?;
    match written.into_iter().next() {
        Some(written) if !step::reports_unmade_change(run, &written)? => Ok(written),
        _ => Ok(answer),
    }
}

/// Has a guided model say why a task is handed back in the task's language, if that is not English.
pub fn in_the_users_language(run: &mut Run, mut error: anyhow::Error) -> anyhow::Error {
    if let Some(Halt::HandBack(hand_back)) = error.downcast_mut()
        && run.session.has(Aid::Triage)
        && run.meter.check().is_ok()
    {
        let text = format!("{}\n{}", aside::request(run.task), hand_back.sentences().join("\n"));
        let form = Form::Pattern(r"Language: (?:English|[A-DF-Z][a-z]+\n[^\n]+\n[^\n]+)".into());
        let reply = aside::ask(run, Aside::new("translate", text, form, 200)).ok().flatten().unwrap_or_default();
        hand_back.translation = reply.lines().skip(1).map(String::from).collect::<Vec<_>>().try_into().ok();
    }
    error
}
