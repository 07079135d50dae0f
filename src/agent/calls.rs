//! The one path of every call: validate, ask the policy, run, mask and shape the result, journal.
//! Whatever goes wrong on it becomes a result that the model can read.

use super::earlier::{self, Repeat};
use super::halt::HandBack;
use super::ledger::Entry;
use super::run::Run;
use super::{effects, goal, prompt, steering};
use crate::config::{Allow, Touch};
use crate::policy::Proposal;
use crate::protocol::tool_names::{SHELL, SHELL_JOB};
use crate::protocol::{Call, Event, Status, ToolResult};
use crate::stage::{Stage, Survey};
use crate::tools::excerpt::Stress;
use crate::tools::{Action, Data, Output, Work, mask_in};
use anyhow::{Context, Result};
use std::mem::take;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

const NOT_IN_ROLE: &str = "this role does not have that tool";

/// A call that has been announced. It has its work if it may run, and otherwise its result.
struct Pending {
    id: String,
    entry: Entry,
    /// The paths that the policy has judged.
    touches: Vec<(PathBuf, Touch)>,
    is_trial: bool,
    work: Option<Work>,
}

/// Runs the calls of the latest reply. Their results join the conversation.
pub fn run_all(run: &mut Run, calls: &[Call]) -> Result<()> {
    run_step(run, calls, false)
}

/// Runs a workflow's calls, whose results are for fresh contexts. Gives their entries, in order.
pub fn run_aside<'r>(run: &'r mut Run, calls: &[Call]) -> Result<&'r [Entry]> {
    let first = run.ledger.entries.len();
    run_step(run, calls, true)?;
    run.meter.check_running("")?;
    Ok(&run.ledger.entries[first..])
}

/// Runs what a workflow has worked out itself, as `call`.
pub fn run_action<'r>(run: &'r mut Run, call: &Call, action: Action) -> Result<&'r mut Entry> {
    let mut pending = announce(run, call, true)?;
    pending.entry.needs = action.needs;
    if action.acts_as.iter().all(|tool| run.may_use(tool)) && (!action.acts_as.is_empty() || run.may_use(&call.name)) {
        authorize(run, &mut pending, action)?;
    } else {
        pending.entry.result = ToolResult::new(Status::Denied, NOT_IN_ROLE);
    }
    run_alone(run, pending)?;
    run.meter.check_running("")?;
    run.ledger.entries.last_mut().context("the call has no result")
}

/// Gives each call `reason` as its result, and runs none.
pub fn refuse_all(run: &mut Run, calls: &[Call], reason: &str) -> Result<()> {
    for call in calls {
        let id = announce(run, call, false)?.id;
        run.emit(Event::ToolResult { id, result: ToolResult::new(Status::Error, reason), aside: false })?;
    }
    Ok(())
}

/// Reads that follow one another run at the same time. Anything else runs alone, in its turn.
fn run_step(run: &mut Run, calls: &[Call], is_aside: bool) -> Result<()> {
    let mut reads = Vec::new();
    let mut open_question = None;
    for call in calls {
        let is_read = run.bench.toolbox.needs(&call.name) == Some(Allow::Read);
        if !is_read {
            run_together(run, take(&mut reads))?;
        }
        let mut pending = announce(run, call, is_aside)?;
        prepare(run, &mut pending, &mut open_question)?;
        if is_read {
            reads.push(pending);
        } else {
            run_alone(run, pending)?;
        }
    }
    run_together(run, reads)?;
    match open_question {
        Some(hand_back) => Err(hand_back.into()),
        None => Ok(()),
    }
}

fn announce(run: &mut Run, call: &Call, is_aside: bool) -> Result<Pending> {
    run.session.address(&mut run.bench.toolbox.environment, is_aside);
    let id = run.bench.next_call_id();
    run.emit(Event::ToolCall { id: id.clone(), call: call.clone(), aside: is_aside })?;
    let entry = Entry { is_aside, ..Entry::new(call.clone(), run.bench.toolbox.needs(&call.name).unwrap_or_default()) };
    Ok(Pending { id, entry, touches: Vec::new(), is_trial: false, work: None })
}

/// Gives the call its work, or else its result.
fn prepare(run: &mut Run, pending: &mut Pending, open_question: &mut Option<HandBack>) -> Result<()> {
    let entry = &mut pending.entry;
    let call = entry.call.clone();
    if open_question.is_some() || run.stop.load(Ordering::Relaxed) {
        entry.result = ToolResult::new(Status::Denied, prompt::STOPPED);
    } else if !run.may_use(&call.name) {
        entry.result = ToolResult::new(Status::Denied, NOT_IN_ROLE);
    } else if run.bench.toolbox.needs(&call.name).is_none() {
        // Rules hold for the tools that steer the loop too.
        let proposal = Proposal { tools: &[&call.name], ..Proposal::default() };
        match run.bench.policy.judge(&proposal, &run.bench.toolbox.environment.sandbox).denial {
            Some(reason) => entry.result = denied(&reason),
            None => finish(entry, steering::steer(run, &call, open_question)),
        }
    } else {
        match earlier::repeat_of(run, &call) {
            Repeat::Done(result) => {
                entry.result = result;
                if entry.needs == Allow::Edit {
                    entry.changed.push(call.text("path").unwrap_or_default().into());
                }
            }
            Repeat::Doubtful(hand_back) => {
                entry.result = denied("it may have been done already");
                *open_question = Some(hand_back);
            }
            Repeat::No => match run.bench.toolbox.prepare(&call) {
                Ok(action) => authorize(run, pending, action)?,
                Err(error) => finish(entry, Err(error)),
            },
        }
    }
    Ok(())
}

/// Shows what a call would do, and asks the policy.
fn authorize(run: &mut Run, pending: &mut Pending, action: Action) -> Result<()> {
    let sandbox = run.environment().sandbox.clone();
    let Pending { id, entry, .. } = pending;
    let tools = if action.acts_as.is_empty() { vec![entry.call.name.as_str()] } else { action.acts_as };
    let proposal = Proposal {
        tools: &tools,
        needs: action.needs,
        paths: &action.touches,
        command: action.command.as_deref(),
        is_trial: action.is_trial,
        risks: &action.risks,
    };
    let shows_secret = action.needs == Allow::Edit
        && action
            .touches
            .iter()
            .any(|(path, _)| tools.iter().any(|tool| sandbox.rules.guards(tool, path, Touch::Read)));
    let files = action.files;
    match action.preview {
        // Only the user who is to approve it sees such a diff, and the journal does not.
        Some(_) if shows_secret && run.bench.policy.refuses(&proposal, &sandbox) => {}
        Some(text) if shows_secret => {
            (run.observer)(&run.session.label(Event::Preview { id: id.clone(), text, files }))?
        }
        Some(text) => {
            entry.preview = Some(text.clone());
            run.emit(Event::Preview { id: id.clone(), text, files })?;
        }
        None => {}
    }
    let decision = run.bench.policy.judge(&proposal, &sandbox);
    if let Some(approved) = decision.approved {
        run.emit(Event::Approval { id: id.clone(), approved })?;
    }
    entry.stamp = action.stamp;
    entry.has_note = decision.has_note;
    if let Some(reason) = decision.denial {
        entry.result = denied(&reason);
        if entry.call.name == SHELL && !entry.is_aside && !goal::lacks_shell(run) {
            entry.result.content += &prompt::stand_ins(&goal::stand_ins(run));
        }
    } else if let Some(cached) = run.ledger.cached(entry) {
        entry.result = cached.result.clone();
        entry.data = cached.data.clone();
    } else {
        let is_opened = |path: &PathBuf| tools.iter().any(|tool| sandbox.rules.is_opened(tool, path));
        for (path, _) in action
            .touches
            .iter()
            .filter(|(path, touch)| action.needs != Allow::Edit && *touch == Touch::Read && is_opened(path))
        {
            let text = crate::files::read_text(path).unwrap_or_default();
            run.environment().masks.show_those_in(&text, &run.environment().workspace.relative(path));
        }
        pending.touches = action.touches;
        pending.is_trial = action.is_trial;
        pending.work = Some(action.run);
    }
    Ok(())
}

/// Applies what the call has staged. Of an external tool, it can only see afterwards what it changed.
fn run_alone(run: &mut Run, mut pending: Pending) -> Result<()> {
    let workspace = run.environment().workspace.clone();
    let state = run.environment().sandbox.rules.state.clone();
    let is_external = pending.work.is_some() && run.bench.kit.external(&pending.entry.call.name).is_some();
    let before = if is_external { Survey::of(workspace.root(), &state) } else { None };
    // A trial may use the copy by which the jobs' changes are told.
    if pending.is_trial {
        effects::pause_jobs(run)?;
    }
    execute(std::slice::from_mut(&mut pending), run.stop);
    let is_in_place = matches!(&pending.entry.data, Data::Ran(ran) if ran.changes.as_ref().is_some_and(|stage| stage.backup.is_some()));
    if !pending.is_trial && !is_in_place {
        effects::pause_jobs(run)?;
    }
    let position = run.undo.position();
    let mut is_uncovered = is_external;
    match take(&mut pending.entry.data) {
        Data::Staged(stage) => apply(run, &mut pending, &stage),
        Data::Ran(mut ran) if !pending.is_trial => {
            match ran.changes.take() {
                Some(stage) if ran.is_void => run.footnotes.extend(run.undo.discard(&stage)?),
                Some(stage) => review_command(run, &mut pending, &stage)?,
                None => is_uncovered = true,
            }
            pending.entry.data = Data::Ran(ran);
        }
        data => pending.entry.data = data,
    }
    if is_uncovered {
        let changes =
            before.and_then(|before| Some(before.changes(&Survey::of(workspace.root(), &state)?, &workspace)));
        // The call has run, and its result matters more than the note.
        let _ = run.undo.note_uncovered(&pending.entry.call.describe(80), changes.unwrap_or_default());
    }
    if run.undo.position() > position {
        pending.entry.changed = run.undo.changes_since(position).into_iter().map(|change| change.path).collect();
    }
    effects::resume_jobs(run)?;
    report(run, pending)
}

fn review_command(run: &mut Run, pending: &mut Pending, stage: &Stage) -> Result<()> {
    if let Some(reason) = effects::review(run, &pending.id, &pending.touches, stage)? {
        pending.entry.result = denied(&reason);
    } else if !stage.is_empty() {
        apply(run, pending, stage);
        let sandbox = &run.environment().sandbox;
        if !sandbox.confines() || !sandbox.settings.write.is_empty() {
            run.undo.note_beyond()?;
        }
    }
    Ok(())
}

fn apply(run: &mut Run, pending: &mut Pending, stage: &Stage) {
    match run.bench.toolbox.environment.apply(&mut run.undo, stage) {
        Ok(notes) => {
            pending.entry.result.content.extend(notes.iter().map(|note| format!("\n{note}")));
            run.footnotes.extend(notes);
        }
        Err(error) => finish(&mut pending.entry, Err(error)),
    }
}

/// Runs the calls concurrently. Results are reported in the order of the calls.
fn run_together(run: &mut Run, mut calls: Vec<Pending>) -> Result<()> {
    execute(&mut calls, run.stop);
    calls.into_iter().try_for_each(|pending| report(run, pending))
}

fn execute(calls: &mut [Pending], stop: &AtomicBool) {
    std::thread::scope(|scope| {
        let running: Vec<_> =
            calls.iter_mut().map(|call| call.work.take().map(|work| scope.spawn(move || work(stop)))).collect();
        for (call, thread) in calls.iter_mut().zip(running) {
            if let Some(Ok(outcome)) = thread.map(|thread| thread.join()) {
                finish(&mut call.entry, outcome);
            }
        }
    });
}

fn finish(entry: &mut Entry, outcome: Result<Output>) {
    match outcome {
        Ok(Output { text, data }) => {
            let has_failed = matches!(&data, Data::Ran(ran) if !ran.passed);
            entry.result = if has_failed {
                ToolResult::new(Status::Error, text.trim_end())
            } else {
                ToolResult::new(Status::Ok, text)
            };
            entry.data = data;
        }
        Err(error) => entry.result = ToolResult::new(Status::Error, format!("{error:#}").trim_end()),
    }
}

fn denied(reason: &str) -> ToolResult {
    ToolResult::new(Status::Denied, format!("this was not done, because {reason}"))
}

fn report(run: &mut Run, Pending { id, mut entry, .. }: Pending) -> Result<()> {
    let (masks, about) = (&run.environment().masks, entry.call.arguments.to_string());
    let masker = masks.masker(&entry.result.content, &about);
    entry.data.mask(&masker);
    entry.preview = entry.preview.map(|preview| masks.mask(&preview, &about));
    let mut content = masker.mask(&entry.result.content);
    if !steering::gives_whole(&entry.call.name) {
        let is_output = [SHELL, SHELL_JOB].contains(&entry.call.name.as_str());
        content = run.environment().shape(content, if is_output { Stress::End } else { Stress::Start })?;
    }
    if mask_in(&content).is_some() && !content.ends_with(prompt::MASKED) {
        content = format!("{}\n{}", content.trim_end(), prompt::MASKED);
    }
    entry.result.content = content;
    let (result, aside) = (entry.result.clone(), entry.is_aside);
    run.ledger.entries.push(entry);
    run.emit(Event::ToolResult { id, result, aside })
}
