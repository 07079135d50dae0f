//! Answers from what tools have given, in a fresh context: amid examples and calls a small model goes on about its tools.

use super::request::Request;
use crate::agent::run::Run;
use crate::agent::{aside, prompt, step};
use crate::protocol::Form;
use anyhow::Result;

pub fn answer_from(run: &mut Run, request: &Request, results: &str) -> Result<String> {
    let question = request.aside(run, "results", results, Form::Text, run.session.settings.limits.reply_tokens);
    let answer = aside::ask_aloud(run, question)?;
    step::answer_for_model(run, &answer, true)?;
    Ok(answer)
}

/// The input, and the calls from `start` on with their results: the latest, as far as a fresh context holds them.
pub fn since(run: &Run, start: usize) -> String {
    let mut parts: Vec<String> = run.input.iter().map(|input| prompt::input(&input.shown)).collect();
    for entry in &run.ledger.entries[start..] {
        let diff = if entry.changed.is_empty() { None } else { entry.preview.as_deref() };
        parts.push(format!(
            "> {}\n{}{}",
            entry.call.describe(200),
            diff.unwrap_or_default(),
            entry.result.content.trim_end()
        ));
    }
    let mut room = run.environment().result_bytes + 400;
    let mut kept = Vec::new();
    for part in parts.iter().rev() {
        let fitting = &part[..part.floor_char_boundary(room)];
        if fitting.is_empty() {
            break;
        }
        room -= fitting.len();
        kept.insert(0, fitting);
    }
    kept.join("\n")
}
