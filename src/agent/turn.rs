//! The plain loop: the model replies, the guards judge, the calls run, until there is an answer.

use super::goal::{Goal, Reach};
use super::run::Run;
use super::{citation, prompt, step};
use crate::tools::Data;
use anyhow::Result;

/// Gives the model's answer. A turn that is only to plan ends with its plan, and has none.
pub fn run(run: &mut Run, mut goal: Goal) -> Result<String> {
    run.bench.toolbox.environment.focus.clone_from(&goal.text);
    let steps_left = run.meter.steps_left();
    loop {
        if goal.most_steps.is_some_and(|most| steps_left - run.meter.steps_left() >= most) {
            return Err(goal.stuck("its steps are spent").into());
        }
        mind_the_steps(run, &goal)?;
        let draft = step::draft(run, &goal, goal.menu(run))?;
        let verdict = step::review(run, &goal, &draft)?;
        let Some(reply) = step::settle(run, &mut goal, draft, verdict)? else { continue };
        if reply.calls.is_empty() {
            cite(run, &goal, &reply.text);
            return Ok(reply.text);
        }
        let first = run.ledger.entries.len();
        step::act(run, &goal, &reply.calls)?;
        if goal.reach == Reach::Planning && run.session.state.plan.is_some() {
            return Ok(String::new());
        }
        step::update_progress(run, &mut goal, first)?;
    }
}

/// Warns the model when a tenth of the task's steps is left. When none is, it sums up, and the task is handed back.
fn mind_the_steps(run: &mut Run, goal: &Goal) -> Result<()> {
    let (left, all) = (run.meter.steps_left(), run.session.settings.limits.steps);
    if left == 0 {
        run.meter.check_running("")?;
        run.meter.check_tokens()?;
        return Err(step::with_summary(run, goal, run.meter.out_of_steps())?.into());
    } else if left == all / 10 && goal.objections == 0 {
        run.note(prompt::steps_left(left))?;
    }
    Ok(())
}

/// Names the retrieved line on which `answer` seems to rest, unless the answer does so itself.
pub fn cite(run: &mut Run, goal: &Goal, answer: &str) {
    let mut passages = Vec::new();
    for entry in goal.entries(run) {
        if let Data::Passages(found) = &entry.data {
            passages.extend(found.iter().cloned());
        }
    }
    if let Some(citation) = citation::best_support(&passages, &goal.text, answer)
        && !answer.contains(&citation.place())
        && !goal.has_changed(run)
    {
        run.footnotes.push(format!("Source: {}", citation.place()));
    }
}
