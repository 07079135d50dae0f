//! The parts of one step of the loop: the model drafts a reply, a verdict settles it, and its calls run.

use super::declarations::PLAN;
use super::goal::{Doubt, Goal, Menu, Next, Reach};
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
/// Steps in a row that bring nothing new, after which the model is told so, and after which the task is handed back.
const IDLE_STEPS: [usize; 2] = [3, 6];
const SUMMARY_TOKENS: usize = 600;

/// A reply that is not yet part of the conversation.
pub struct Draft {
    pub reply: Reply,
    usage: Usage,
    /// What the model is told if it called a tool that it can't have.
    correction: Option<String>,
}

impl Draft {
    /// Whether it was finished, so that there is something to judge.
    pub fn is_whole(&self) -> bool {
        self.reply.finish == Finish::Stop && !self.reply.broken_call
    }
}

pub fn draft(run: &mut Run, goal: &Goal, menu: Menu) -> Result<Draft> {
    run.meter.check()?;
    if menu.tools.is_empty() && menu.answer == Answer::Never {
        return Err(goal.stuck("no tool is left to try").into());
    }
    write(run, menu, run.session.settings.limits.reply_tokens)
}

fn write(run: &mut Run, menu: Menu, max_tokens: usize) -> Result<Draft> {
    window::make_room(run)?;
    let (Menu { tools, unlisted, answer, thought, reasons }, max_tokens) = (menu, run.meter.allowance(max_tokens));
    let constraints =
        Constraints { answer: answer.clone(), thought, reasons, ..Constraints::free(&tools, max_tokens, run.stop) };
    // Dictated words only tell the harness that the model is ready.
    let is_dictated = matches!(answer, Answer::Only(_)) && thought == Thought::Never;
    let is_nested = run.session.delegation.is_some();
    let (mut reply, usage) = run.session.conversation.reply(&constraints, &mut |event| match event {
        Event::Text { .. } if is_dictated || is_nested => Ok(()),
        Event::Reasoning { .. } if is_nested => Ok(()),
        _ => (run.observer)(&event),
    })?;
    let attempt = Attempt {
        tools: tools.iter().map(|tool| run.session.offer(tool)).collect(),
        answer,
        thought,
        is_direct: !reasons,
        max_tokens,
        reply: Reply { sampled: None, ..reply.clone() },
    };
    run.record(&Event::Attempt(attempt.into()))?;
    // Only a grammar keeps a model to the tools and their spelling, and an endpoint may have none.
    let is_unknown = |call: &&Call| tools.iter().all(|tool| tool.name != call.name) && !unlisted.contains(&call.name);
    let correction = reply.calls.iter().find(is_unknown).map(|call| prompt::no_such_tool(&call.name, &tools));
    if correction.is_some() {
        reply = Reply { calls: Vec::new(), broken_call: true, ..reply };
    }
    reply.calls.iter_mut().for_each(|call| run.bench.toolbox.respell(call));
    Ok(Draft { reply, usage, correction })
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
        let cause = if reply.finish == Finish::Stop { prompt::UNREADABLE } else { prompt::CUT_OFF };
        run.note(draft.correction.unwrap_or(cause.into()))?;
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

fn reject(run: &mut Run, goal: &mut Goal, draft: &Draft, Objection { doubt, reason, next }: Objection) -> Result<()> {
    let advice = match doubt {
        Doubt::Plan => "Do that step now. If it is done or not needed, give your answer again.",
        Doubt::Claim => "Make the change, or say that it was not made.",
        Doubt::Repeat => "Use the result that you have, or try something else.",
        _ => "Use a tool.",
    };
    if goal.manner.rewinds {
        run.meter.charge_dropped(draft.usage);
        run.emit(Event::Rewind { reason: reason.clone() })?;
    } else {
        commit(run, draft)?;
        calls::refuse_all(run, &draft.reply.calls, &reason)?;
    }
    // Unless the grammar rules it out, the same reply would come again.
    if !goal.manner.rewinds || next == Next::Free {
        run.note(prompt::objection(&reason, advice))?;
    }
    goal.next = next;
    goal.doubts.insert(doubt);
    goal.objections += 1;
    if goal.objections < OBJECTIONS {
        return Ok(());
    }
    let stuck = goal.stuck(&format!("the model's replies kept failing ({reason})"));
    Err(if doubt == Doubt::Repeat { with_summary(run, goal, stuck)? } else { stuck }.into())
}

/// Has the model say how far it got. That is a forced reply and no answer, so it goes with the hand-back.
pub fn with_summary(run: &mut Run, goal: &Goal, hand_back: HandBack) -> Result<HandBack> {
    if goal.most_steps.is_some() || goal.entries(run).iter().all(|entry| entry.result.status == Status::Denied) {
        return Ok(hand_back);
    }
    run.note(prompt::SUM_UP)?;
    let menu = Menu {
        tools: Vec::new(),
        unlisted: Vec::new(),
        answer: Answer::Any,
        thought: Thought::Optional,
        reasons: false,
    };
    // The hand-back is worth more than its summary.
    let Some(draft) = write(run, menu, SUMMARY_TOKENS).ok().filter(Draft::is_whole) else { return Ok(hand_back) };
    commit(run, &draft)?;
    let is_false = reports_unmade_change(run, &draft.reply.text)?;
    Ok(if is_false { hand_back } else { HandBack { text: draft.reply.text, ..hand_back } })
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
    if goal.idle_steps == IDLE_STEPS[0] {
        run.note(prompt::IDLE)?;
    } else if goal.idle_steps == IDLE_STEPS[1] {
        return Err(with_summary(run, goal, goal.stuck("the last steps brought nothing new"))?.into());
    }
    Ok(())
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
