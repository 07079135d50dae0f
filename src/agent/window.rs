//! Keeps a session inside the context. Compacting costs the cache, so it is done late, and then by half.

use super::halt::HandBack;
use super::run::Run;
use super::{aside, prompt};
use crate::protocol::{Aside, Compaction, Event, Form, Message};
use crate::tools::excerpt;
use crate::units::{brief, count};
use anyhow::Result;

/// A smaller result costs no more than what would replace it.
const BULKY_BYTES: usize = 600;
const LATEST_STEPS: usize = 2;
const SUMMARY: &str = "Earlier in this session:";

/// Makes sure that the next reply has room.
pub fn make_room(run: &mut Run) -> Result<()> {
    let room = run.session.conversation.room()?;
    if room.used + run.session.settings.limits.reply_tokens.min(room.capacity() / 5) < room.limit {
        return Ok(());
    }
    compact(run, false)?;
    if run.session.conversation.room()?.used < room.limit {
        return Ok(());
    }
    Err(HandBack::new("the context is full", "room for another step", "raise --ctx, or shorten the task").into())
}

/// Drops old bulky results, and summarises old steps if that is not enough or it is to be `thorough`.
pub fn compact(run: &mut Run, thorough: bool) -> Result<bool> {
    let (original, room) = (run.session.history.clone(), run.session.conversation.room()?);
    let compacted = compacted(run, original.clone(), thorough);
    run.session.replace_history(original)?;
    let compaction = Compaction { tokens_before: room.used, ..compacted? };
    if compaction.tokens_after >= room.used {
        return Ok(false);
    }
    run.ledger.visible_from = run.ledger.entries.len();
    run.emit(Event::Compaction(compaction)).map(|()| true)
}

/// Measuring leaves the conversation in disorder.
fn compacted(run: &mut Run, mut old: Vec<Message>, thorough: bool) -> Result<Compaction> {
    let room = run.session.conversation.room()?;
    let share = |percent: usize| room.preamble + room.capacity() * percent / 100;
    // A step begins with a reply, so a cut there never parts a call from its result.
    let replies: Vec<usize> = (0..old.len()).filter(|index| matches!(old[*index], Message::Assistant(_))).collect();
    let mut starts = replies[replies.len().saturating_sub(LATEST_STEPS)..].to_vec();
    while starts.len() > 1 && measure(run, &old[starts[0]..])? > share(30) {
        starts.remove(0);
    }
    let (mut latest, mut dropped_results) = (old.split_off(starts.first().copied().unwrap_or(0)), 0);
    if measure(run, &latest)? > share(55) {
        dropped_results += shelve(run, &mut latest)?;
    }
    if measure(run, &latest)? > share(55) {
        old.append(&mut latest);
    }
    dropped_results += shelve(run, &mut old)?;
    let mut summarised_steps = 0;
    if thorough || measure(run, &[old.as_slice(), &latest].concat())? > share(60) {
        summarised_steps = old.iter().filter(|message| matches!(message, Message::Assistant(_))).count();
        old = summarise(run, old, room.capacity())?;
    }
    let messages = [old, latest].concat();
    Ok(Compaction {
        tokens_before: 0,
        tokens_after: measure(run, &messages)?,
        dropped_results,
        summarised_steps,
        messages,
    })
}

fn measure(run: &mut Run, messages: &[Message]) -> Result<usize> {
    run.session.replace_history(messages.to_vec())?;
    Ok(run.session.conversation.room()?.used)
}

/// Replaces each bulky result by its first line, its lines that bear on the task, and a handle.
fn shelve(run: &Run, messages: &mut [Message]) -> Result<usize> {
    let mut dropped = 0;
    for message in messages {
        if let Message::Result(result) = message
            && result.content.len() > BULKY_BYTES
        {
            let (handle, lines) =
                (run.environment().shelf.put(&result.content)?, result.content.lines().collect::<Vec<_>>());
            let mut kept = [vec![0], excerpt::related(&lines, run.task, 3)].concat();
            kept.sort_unstable();
            kept.dedup();
            let kept: String = kept.iter().map(|index| brief(lines[*index], 120) + "\n").collect();
            result.content = format!("{kept}[The rest of its {} is in {handle}.]", count(lines.len(), "line"));
            dropped += 1;
        }
    }
    Ok(dropped)
}

/// The model's summary may leave out or bend a fact, so the log's start, end and related lines are quoted beside it.
fn summarise(run: &mut Run, old: Vec<Message>, capacity: usize) -> Result<Vec<Message>> {
    let task = Message::User(run.prompt.clone());
    let (has_task, reminder) = (old.contains(&task), prompt::reminder(&run.environment().focus));
    let mut log = Vec::new();
    for message in old.into_iter().filter(|message| *message != task) {
        match message {
            Message::User(text) if text == reminder || text.starts_with("Plan:") => {}
            Message::User(text) => {
                log.extend(text.lines().filter(|line| !prompt::is_routine(line) && *line != SUMMARY).map(String::from))
            }
            Message::Result(result) => log.push(result.content),
            Message::Assistant(reply) if reply.calls.is_empty() => log.push(format!("Answer: {}", reply.text)),
            Message::Assistant(reply) => log.extend(reply.calls.iter().map(|call| format!("> {}", call.describe(100)))),
        }
    }
    let (log, mut kept) = (log.join("\n"), Vec::new());
    if !log.is_empty() {
        let handle = run.environment().shelf.put(&log)?;
        let within = |bytes: usize| {
            if log.len() <= bytes {
                log.clone()
            } else {
                excerpt::abridge(&log, &handle, run.task, bytes, excerpt::Stress::Even)
            }
        };
        let (quoted, request) =
            (within(capacity * 2 / 5), format!("{}\n\n{}", within(capacity), prompt::task(run.task)));
        let notes =
            if quoted == log { None } else { aside::ask(run, Aside::new("summary", request, Form::List(4), 240))? };
        let notes = notes
            .filter(|notes| notes.len() < capacity / 3)
            .map_or_else(String::new, |notes| format!("\nNotes:\n{notes}"));
        kept.push(Message::User(format!("{SUMMARY}\n{quoted}{notes}")));
    }
    kept.extend(has_task.then_some(task));
    kept.extend(run.session.state.plan.as_ref().map(|plan| Message::User(plan.to_string())));
    Ok(kept)
}
