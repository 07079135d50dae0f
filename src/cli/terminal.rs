//! Shows the loop's events to a person: the answer on standard output, all else on standard error.

use super::print::{self, CYAN, DIM, GREEN, RED, YELLOW};
use super::progress::Gauge;
use super::screen::markdown::Stream;
use super::screen::{self, live, preview};
use crate::protocol::{Call, Compaction, Event, FileChange, Outcome, Reply, Status, ToolResult, Usage};
use crate::units::{brief, count, duration};
use anyhow::Result;
use std::io::{IsTerminal, stderr, stdout};
use std::mem::take;
use std::time::{Duration, Instant};

const LINE_CHARACTERS: usize = 100;
/// Fewer new tokens than this are read before a note about them could be.
const NOTEWORTHY_TOKENS: usize = 200;
const RENDER_INTERVAL: Duration = Duration::from_millis(30);
const WORKING: &str = "Working";

/// The display of one task.
#[derive(Default)]
pub struct Terminal {
    /// What the model is doing, apart from reading and reasoning.
    activity: Option<String>,
    reading: Option<Gauge>,
    /// When the current reasoning began, and its pieces so far.
    thinking: Option<(Instant, usize)>,
    /// All of the task's reasoning, which is folded away.
    pub reasoning: String,
    reply: Stream,
    rendered: Option<Instant>,
    /// The text of the last reply, unless it was a thought. `Done` need not show it again.
    last_reply: String,
    steps: usize,
    usage: Usage,
}

impl Drop for Terminal {
    fn drop(&mut self) {
        live::clear();
        preview::forget();
    }
}

impl Terminal {
    /// The live line begins at once, since the first event can take a while.
    pub fn start() -> Self {
        live::doing(WORKING);
        Self::default()
    }

    pub fn show(&mut self, event: &Event) -> Result<()> {
        if !matches!(event, Event::Reasoning { .. })
            && let Some((since, _)) = self.thinking.take()
        {
            self.reasoning += "\n\n";
            if live::is_shown() {
                print::remark(DIM.italic(), &format!("Thought for {}.", duration(since.elapsed().as_secs_f64())));
            }
        }
        match event {
            Event::Progress { done, total } => self.read(*done, *total),
            Event::Working { activity, tokens } => {
                live::doing(self.activity.insert(activity.clone()));
                if *tokens > 0 {
                    live::detail(&count(*tokens, "token"));
                }
            }
            Event::Reasoning { text } => self.think(text),
            Event::Text { text } => self.stream(text)?,
            Event::Reply(reply) => self.end_reply(reply)?,
            Event::Decision { .. } => self.go_on(),
            Event::Recalled { memories } => memories.iter().for_each(|memory| {
                print::remark(DIM, &short(&format!("Recalled: {}", brief(&memory.text, LINE_CHARACTERS))))
            }),
            // Even a quiet run says what it has stored.
            Event::Remembered { memory, superseded } => {
                let (text, id) = (&memory.text, memory.id);
                print::aside_line(GREEN, &format!("Remembered: {text} (`sconce memory forget {id}` erases it)"));
                superseded.iter().for_each(|old| print::aside_line(DIM, &format!("  in place of: {}", old.text)));
            }
            Event::Step { usage, .. } => {
                self.steps += 1;
                self.usage += *usage;
            }
            Event::ToolCall { call, .. } => show_call("", call),
            Event::Preview { text, files, .. } => preview::announce(text, files),
            Event::Approval { .. } => live::doing(WORKING),
            Event::ToolResult { result, .. } => {
                preview::forget();
                show_result(result);
                self.go_on();
            }
            // Only text that the user has seen needs taking back.
            Event::Rewind { reason } if !self.reply.is_empty() => {
                self.flush()?;
                print::remark(YELLOW, &format!("Dropped that reply: {reason}."));
            }
            Event::Nested { role, event, .. } => match &**event {
                Event::ToolCall { call, .. } => show_call(&format!("  {role} "), call),
                Event::Preview { .. }
                | Event::Approval { .. }
                | Event::ToolResult { .. }
                | Event::Step { .. }
                | Event::Progress { .. } => self.show(event)?,
                _ => {}
            },
            Event::Plan(plan) => preview::announce(&plan.to_string(), &[]),
            Event::Site { place, number, total, changed } => print::remark(
                DIM,
                &format!("[{number}/{total}] {place}: {}", if *changed { "changed" } else { "left" }),
            ),
            Event::Compaction(compaction) => show_compaction(compaction),
            Event::Check { name, passed: true, .. } => print::remark(GREEN, &format!("Passed: {name}")),
            Event::Check { name, detail, .. } => print::remark(RED, format!("Failed: {name}\n{detail}").trim_end()),
            Event::Done { session, outcome, answer, changes } => self.conclude(session, *outcome, answer, changes)?,
            _ => {}
        }
        Ok(())
    }

    fn go_on(&mut self) {
        self.activity = None;
        live::doing(WORKING);
    }

    fn read(&mut self, done: usize, total: usize) {
        if done == 0 {
            self.reading = None;
            if total >= NOTEWORTHY_TOKENS && !live::is_shown() {
                print::remark(DIM, "Reading ...");
            }
        }
        let reading = self.reading.get_or_insert_with(|| Gauge::new(total as u64, false)).reading(done as u64);
        live::doing(self.activity.as_deref().unwrap_or(WORKING));
        if total >= NOTEWORTHY_TOKENS {
            live::detail(&format!("reading, {reading}"));
        }
    }

    /// Only its latest words are seen.
    fn think(&mut self, text: &str) {
        let (_, tokens) = self.thinking.get_or_insert((Instant::now(), 0));
        *tokens += 1;
        self.reasoning += text;
        let room = screen::size().columns.saturating_sub(36);
        let latest = &self.reasoning[self.reasoning.ceil_char_boundary(self.reasoning.len().saturating_sub(room))..];
        live::doing("Thinking");
        live::detail(&format!("{}: {latest}", count(*tokens, "token")));
    }

    /// Text may turn out to be a thought, so it streams only where a person sees it, never into a pipe.
    fn stream(&mut self, text: &str) -> Result<()> {
        if print::is_quiet() || !is_watched() {
            return Ok(());
        }
        let settled = self.reply.push(text, screen::size().columns);
        live::doing("Writing");
        // Rendering costs in proportion to the reply, so a fast model's tokens are taken several at a time.
        if !settled.is_empty() || self.rendered.is_none_or(|time| time.elapsed() >= RENDER_INTERVAL) {
            live::set_text(self.reply.rest());
            self.rendered = Some(Instant::now());
        }
        print_rows(&settled)
    }

    fn flush(&mut self) -> Result<()> {
        live::set_text(Vec::new());
        print_rows(&take(&mut self.reply).finish())
    }

    fn end_reply(&mut self, reply: &Reply) -> Result<()> {
        let was_shown = !self.reply.is_empty() && stdout().is_terminal();
        self.flush()?;
        if !reply.calls.is_empty() && !reply.text.is_empty() && !was_shown {
            print::remark(DIM, &reply.text);
        }
        if reply.broken_call {
            print::remark(YELLOW, "The call was not finished, so nothing ran.");
        }
        self.last_reply = if was_shown && reply.calls.is_empty() { reply.text.clone() } else { String::new() };
        self.go_on();
        Ok(())
    }

    fn conclude(&mut self, session: &str, outcome: Outcome, answer: &str, changes: &[FileChange]) -> Result<()> {
        self.flush()?;
        live::clear();
        match (outcome, answer.strip_prefix(&self.last_reply).unwrap_or(answer).trim_start()) {
            (Outcome::Failed, _) => print::error(answer),
            (Outcome::Interrupted, _) => {
                print::aside_line(YELLOW, format!("Interrupted. {}", FileChange::summary(changes)).trim_end())
            }
            (_, "") => {}
            // What the harness adds quotes files and queries, and is not Markdown.
            (_, unseen) if stdout().is_terminal() => print::line(&screen::wrap_text(&print::harmless(unseen)))?,
            (_, unseen) => print::line(unseen)?,
        }
        if self.steps > 0 {
            let Usage { prompt_tokens, reused_tokens, generated_tokens, side_tokens, decode_ms, .. } = self.usage;
            let speed = if decode_ms > 0.0 { (generated_tokens + side_tokens) as f64 * 1e3 / decode_ms } else { 0.0 };
            let steps = count(self.steps, "step");
            print::remark(
                DIM,
                &format!(
                    "{steps}, {reused_tokens} of {prompt_tokens} tokens reused, {speed:.1} tokens/s, session {session}"
                ),
            );
        }
        Ok(())
    }
}

fn is_watched() -> bool {
    stdout().is_terminal() || stderr().is_terminal()
}

/// A pipe gets the answer once it is final.
fn print_rows(rows: &[String]) -> Result<()> {
    if stdout().is_terminal() {
        print::out_styled(&rows.iter().map(|row| format!("{row}\n")).collect::<String>())
    } else {
        Ok(())
    }
}

/// One row.
fn short(text: &str) -> String {
    if stderr().is_terminal() {
        console::truncate_str(&print::harmless(text), screen::size().columns, "…").into()
    } else {
        text.into()
    }
}

fn show_call(prefix: &str, call: &Call) {
    print::remark(CYAN, &short(&format!("{prefix}> {}", call.describe(LINE_CHARACTERS))));
    live::doing(&format!("Running {}", call.name));
}

fn show_compaction(Compaction { tokens_before, tokens_after, dropped_results, summarised_steps, .. }: &Compaction) {
    let (results, steps) = (count(*dropped_results, "long result"), count(*summarised_steps, "step"));
    print::remark(
        YELLOW,
        &format!(
            "Compacted the context from {tokens_before} to {tokens_after} tokens: {results} shortened, {steps} summarised."
        ),
    );
}

fn show_result(result: &ToolResult) {
    let (style, label) = match result.status {
        Status::Ok => (DIM, ""),
        Status::Error => (RED, "error: "),
        Status::Denied => (YELLOW, "denied: "),
    };
    let lines = result.content.lines().count();
    let size = if lines > 1 && !result.content.starts_with('[') { format!(" ({lines} lines)") } else { String::new() };
    let line = format!("  {label}{}{size}", brief(&result.content, LINE_CHARACTERS));
    print::remark(style, &if result.status == Status::Ok { short(&line) } else { line });
}
