//! The path that every task of a guided model takes: gather, decide, do, prove, go on.

use super::gather::{self, Evidence};
use super::outcome::{Action, Look, Outcome};
use super::request::Request;
use super::{answer, command, decide, desk, looped, query, write};
use crate::agent::goal::{Goal, Reach};
use crate::agent::halt::{Halt, HandBack};
use crate::agent::run::Run;
use crate::agent::{prompt, turn};
use crate::config::Aid;
use anyhow::Result;

/// How many steps the plain loop gets to find what was missing.
const EXPLORING_STEPS: usize = 4;

/// Gives the answer. `is_resumed` says that a part of the task may be done, so that no change is forced.
pub fn perform(run: &mut Run, text: &str, is_resumed: bool) -> Result<String> {
    let (has_workflows, has_evidence) = (run.session.has(Aid::Triage), run.session.has(Aid::Evidence));
    if !has_workflows && has_evidence && !is_resumed {
        return looped::work_from_evidence(run, text);
    } else if !has_workflows || is_resumed && run.bench.may_have_changed() {
        return looped::work(run, text, Reach::Everything);
    }
    let mut request = Request::new(run, text)?;
    let mut evidence = gather::pointed_to(run, &request)?;
    let Some(mut action) = decide::action(run, &request, &evidence)? else {
        return looped::work(run, text, Reach::Everything);
    };
    request.is_change = action.changes_files();
    request.may_remove = matches!(action, Action::Delete | Action::Move);
    let (mut tried, mut has_explored) = (Vec::new(), false);
    loop {
        if !tried.contains(&action) {
            gather::for_action(run, &request, &mut evidence, action)?;
            tried.push(action);
        }
        let failure = match act(run, &request, &mut evidence, action)? {
            Outcome::Done(answer) => return Ok(answer),
            Outcome::NeedsMore(next) if !tried.contains(&next) => {
                action = next;
                continue;
            }
            Outcome::NeedsMore(_) => request.stuck("no way to do it was found"),
            Outcome::Failed(failure) => failure,
        };
        if has_evidence && failure.is_local {
            return looped::take_over(run, &request, evidence, Some(&failure));
        } else if run.session.has(Aid::Narrowing) || has_explored {
            return Err(failure.into());
        } else if matches!(action, Action::Answer(_)) && !run.bench.kit.external.is_empty() {
            // What no file says, one of the user's own tools may.
            return looped::work(run, &request.text, Reach::Reading);
        }
        has_explored = true;
        let may_lack_evidence = matches!(action, Action::Answer(Look::Further) | Action::Fix | Action::Edit);
        if !may_lack_evidence || !explore(run, &request, &mut evidence, &failure)? {
            return Err(failure.into());
        }
    }
}

/// Each action proves its own result.
fn act(run: &mut Run, request: &Request, evidence: &mut Evidence, action: Action) -> Result<Outcome> {
    match action {
        Action::Answer(look) => answer::answer(run, request, evidence, look),
        Action::Query | Action::Calculate | Action::CountLines | Action::ListFiles => {
            query::query(run, request, evidence)
        }
        Action::Chart => query::chart(run, request, evidence),
        Action::Report => query::report(run, request, evidence),
        Action::Compare => desk::compare(run, request, evidence),
        Action::Extract => desk::extract(run, request),
        Action::Translate | Action::Rewrite => desk::rewrite(run, request, evidence, action),
        Action::Tidy => desk::tidy(run, request),
        Action::Fix | Action::Edit | Action::Create => write::write(run, request, evidence, action),
        Action::Everywhere => write::everywhere(run, request, evidence),
        Action::Rename => write::rename(run, request, evidence),
        Action::Move | Action::Copy | Action::Delete => write::arrange(run, request, action),
        Action::Run | Action::Script => command::command(run, request, evidence, action),
    }
}

/// Lets the model look around in the plain loop. What it reads there joins the evidence. Says whether it read anything.
fn explore(run: &mut Run, request: &Request, evidence: &mut Evidence, failure: &HandBack) -> Result<bool> {
    run.note(prompt::look_further(&evidence.summary(), &failure.reason, &request.text))?;
    let goal = Goal { most_steps: Some(EXPLORING_STEPS), ..Goal::new(run, &request.text, Reach::Reading) };
    let (first_entry, footnotes) = (goal.start, run.footnotes.clone());
    let finding = match turn::run(run, goal).map_err(|error| error.downcast::<Halt>()) {
        Ok(finding) => finding,
        Err(Ok(Halt::HandBack(stopped))) if stopped.is_local => String::new(),
        Err(Ok(Halt::HandBack(_))) => return Ok(false),
        Err(Ok(interrupted)) => return Err(interrupted.into()),
        Err(Err(error)) => return Err(error),
    };
    run.footnotes = footnotes;
    gather::from_the_loop(run, request, evidence, first_entry, &finding)
}
