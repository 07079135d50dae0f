//! The parts of one step of the loop: the model drafts a reply, a verdict settles it, and its calls run.

use super::declarations::PLAN;
use super::goal::{Doubt, Goal, Menu, Next, Reach, known_tools};
use super::guards::{self, Objection, Verdict, View};
use super::halt::HandBack;
use super::run::Run;
use super::{aside, calls, prompt, window};
use crate::chat::{Answer, Constraints, Thought};
use crate::policy::Access;
use crate::protocol::{Attempt, Call, Event, Finish, Reply, Status, Usage};
use anyhow::Result;

/// Replies in a row that may be objected to.
const OBJECTIONS: usize = 4;
const BROKEN_CALLS: usize = 3;

/// A reply that is not yet part of the conversation.
pub struct Draft {
    pub reply: Reply,
    usage: Usage,
}

impl Draft {
    /// Whether it was finished, so that there is something to judge.
    pub fn is_whole(&self) -> bool {
        self.reply.finish == Finish::Stop && !self.reply.broken_call
    }
}

pub fn draft(run: &mut Run, goal: &Goal, menu: Menu) -> Result<Draft> {
    run.meter.check()?;
    window::make_room(run)?;
    let Menu { tools, answer, thought, reasons } = menu;
    if tools.is_empty() && answer == Answer::Never {
        return Err(goal.stuck("no tool is left to try").into());
    }
    let max_tokens = run.meter.allowance(run.session.settings.limits.reply_tokens);
    let constraints =
        Constraints { answer: answer.clone(), thought, reasons, ..Constraints::free(&tools, max_tokens, run.stop) };
    // Dictated words only tell the harness that the model is ready.
    let is_dictated = matches!(answer, Answer::Only(_)) && thought == Thought::Never;
    let is_nested = run.session.delegation.is_some();
    let (reply, usage) = run.session.conversation.reply(&constraints, &mut |event| match event {
        Event::Text { .. } if is_dictated || is_nested => Ok(()),
        Event::Reasoning { .. } if is_nested => Ok(()),
        _ => (run.observer)(&event),
    })?;
    let tools = tools.iter().map(|tool| run.session.offer(tool)).collect();
    let attempt = Attempt {
        tools,
        answer,
        thought,
        is_direct: !reasons,
        max_tokens,
        reply: Reply { sampled: None, ..reply.clone() },
    };
    run.record(&Event::Attempt(attempt.into()))?;
    Ok(Draft { reply, usage })
}

/// The guards' verdict on a draft.
pub fn review(run: &mut Run, goal: &Goal, draft: &Draft) -> Result<Verdict> {
    if !draft.is_whole() {
        return Ok(Verdict::Accept);
    }
    // What a look around finds is only evidence, and no answer for the user.
    let is_answer = draft.reply.calls.is_empty() && goal.most_steps.is_none();
    let reports_unmade_change = is_answer && reports_unmade_change(run, &draft.reply.text)?;
    Ok(guards::check(&View { run, goal, reports_unmade_change }, &draft.reply))
}

pub fn reports_unmade_change(run: &mut Run, answer: &str) -> Result<bool> {
    for suspect in guards::claims::suspects(run, answer) {
        let message = format!("Message: {}", aside::quoted(suspect));
        if aside::choose(run, "claim", &message, "Kind:", &["fact", "change"])? == Some("change") {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Applies the verdict. Gives the reply if it stands and is whole, and otherwise tells the model why not.
pub fn settle(run: &mut Run, goal: &mut Goal, draft: Draft, verdict: Verdict) -> Result<Option<Reply>> {
    goal.next = Next::Free;
    match verdict {
        Verdict::Accept => {}
        Verdict::Remark(remark) => run.footnotes.push(remark),
        Verdict::Retry(objection) => return reject(run, goal, &draft, objection).map(|()| None),
        Verdict::Stop(reason) => return Err(goal.stuck(&reason).into()),
    }
    goal.objections = 0;
    commit(run, &draft)?;
    let reply = draft.reply;
    run.meter.check_running(&reply.text)?;
    if reply.finish == Finish::Length {
        run.meter.check_tokens()?;
    }
    if reply.broken_call {
        goal.broken_calls += 1;
        if goal.broken_calls == BROKEN_CALLS {
            return Err(goal.stuck("the model's calls kept being cut off or unreadable").into());
        }
        run.note(if reply.finish == Finish::Stop { prompt::UNREADABLE } else { prompt::CUT_OFF })?;
        return Ok(None);
    }
    goal.broken_calls = 0;
    if reply.finish != Finish::Stop {
        return Err(HandBack { text: reply.text, ..HandBack::cut_short() }.into());
    }
    Ok(Some(reply))
}

fn commit(run: &mut Run, draft: &Draft) -> Result<()> {
    run.emit(Event::Reply(draft.reply.clone()))?;
    let (n, usage) = run.meter.charge_step(draft.usage);
    run.emit(Event::Step { n, usage })
}

fn reject(run: &mut Run, goal: &mut Goal, draft: &Draft, objection: Objection) -> Result<()> {
    let reason = heed(run, goal, objection);
    if goal.manner.rewinds {
        run.meter.charge_dropped(draft.usage);
        run.emit(Event::Rewind { reason: reason.clone() })?;
    } else {
        commit(run, draft)?;
        calls::refuse_all(run, &draft.reply.calls, &reason)?;
        run.note(prompt::objection(&reason))?;
    }
    goal.objections += 1;
    if goal.objections >= OBJECTIONS {
        return Err(goal.stuck(&format!("the model's replies kept failing ({reason})")).into());
    }
    Ok(())
}

/// Narrows what the next reply may be. Gives the objection's reason.
fn heed(run: &Run, goal: &mut Goal, objection: Objection) -> String {
    let can_plan_anew = !goal.doubts.contains(&Doubt::Stall) && known_tools(run).iter().any(|tool| tool.name == PLAN);
    goal.next = match objection.next.or(goal.outstanding.clone()) {
        Some(next) => next,
        None if can_plan_anew && objection.doubt == Doubt::Stall => Next::OneOf(&[PLAN]),
        None => Next::Answer,
    };
    goal.doubts.insert(objection.doubt);
    goal.withheld.extend(objection.withhold);
    objection.reason
}

/// Runs the calls of the latest reply, and then the fallback of each that failed and has one.
pub fn act(run: &mut Run, goal: &Goal, calls: &[Call]) -> Result<()> {
    run.bench.toolbox.environment.shell_access =
        if goal.reach == Reach::Reading { Access::Read } else { Access::Write };
    let first = run.ledger.entries.len();
    calls::run_all(run, calls)?;
    run.meter.check_running("")?;
    let fallbacks = fallbacks(run, first);
    if !fallbacks.is_empty() {
        return act_for_model(run, goal, fallbacks);
    }
    if goal.manner.reminds {
        run.note(prompt::reminder(&goal.text))?;
    }
    Ok(())
}

/// Makes calls as if the model had written them.
pub fn act_for_model(run: &mut Run, goal: &Goal, calls: Vec<Call>) -> Result<()> {
    window::make_room(run)?;
    run.emit(Event::Reply(Reply { calls: calls.clone(), ..Reply::default() }))?;
    act(run, goal, &calls)
}

/// A fallback gets the failed call's arguments, once.
fn fallbacks(run: &Run, first: usize) -> Vec<Call> {
    let failed = run.ledger.entries[first..].iter().filter(|entry| entry.result.status == Status::Error);
    let calls = failed.filter_map(|entry| {
        let name = run.bench.kit.external(&entry.call.name)?.fallback.clone()?;
        Some(Call { name, arguments: entry.call.arguments.clone() })
    });
    calls.filter(|call| run.ledger.entries.iter().all(|entry| entry.call != *call)).collect()
}

/// Looks at what the entries from `first` on brought, and turns the model round if it is getting nowhere.
pub fn update_progress(run: &mut Run, goal: &mut Goal, first: usize) -> Result<()> {
    let ledger = &run.ledger;
    let has_advanced = (first..ledger.entries.len())
        .any(|index| ledger.entries[index].call.name != PLAN && ledger.advanced(index, goal.start));
    goal.idle_steps = if has_advanced { 0 } else { goal.idle_steps + 1 };
    match guards::stalls::check(&View { run, goal, reports_unmade_change: false }) {
        Verdict::Accept | Verdict::Remark(_) => Ok(()),
        Verdict::Retry(objection) => {
            let reason = heed(run, goal, objection);
            run.note(reason)
        }
        Verdict::Stop(reason) => Err(goal.stuck(&reason).into()),
    }
}

/// Puts an answer that fresh contexts wrote into the conversation, as a step. `is_shown` says that it was streamed.
pub fn answer_for_model(run: &mut Run, text: &str, is_shown: bool) -> Result<()> {
    if !is_shown && run.session.delegation.is_none() {
        (run.observer)(&Event::Text { text: text.into() })?;
    }
    run.emit(Event::Reply(Reply { text: text.into(), ..Reply::default() }))?;
    let (n, usage) = run.meter.charge_answer();
    run.emit(Event::Step { n, usage })
}
