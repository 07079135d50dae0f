//! Writes text from material: a summary, or a message. Long material is read whole, in parts.

use crate::agent::citation;
use crate::agent::halt::HandBack;
use crate::agent::prompt::paragraphs;
use crate::agent::run::Run;
use crate::agent::{aside, step};
use crate::protocol::{Aside, Form};
use crate::units;
use crate::workflows::request::Request;
use crate::workflows::{gather, reading};
use anyhow::Result;

/// About 75,000 tokens, which take a CPU some twenty minutes to read.
const MOST_BYTES: usize = 300_000;
const NOTING: &str = "Question: List the main points of this part, with their names and figures.";
const NOTES: usize = 4;
/// Enough for that many notes in any script.
const NOTE_TOKENS: usize = 900;

pub fn summarise(run: &mut Run, request: &Request, sources: &[String]) -> Result<String> {
    let (titles, mut texts): (Vec<_>, _) =
        (sources.iter().map(|source| reading::title(run, source)).collect(), Vec::new());
    for (source, title) in sources.iter().zip(&titles) {
        texts.push(format!("[{title}]\n{}", reading::read(run, source)?.trim_end()));
    }
    run.footnotes.push(format!("Source: {}", titles.join(", ")));
    write(run, request, &paragraphs(texts))
}

pub fn from_diff(run: &mut Run, request: &Request) -> Result<String> {
    let (command, diff) = gather::diff(run, request)?;
    if diff.is_empty() {
        return Err(HandBack::new("git shows no change", "", "make or stage one").into());
    }
    write(run, request, &format!("[{command}]\n{diff}"))
}

pub fn flag_inventions(run: &mut Run, answer: &str, shown: &str) {
    let own = citation::invented(answer, shown);
    run.footnotes.extend(own.map(|word| format!("{word} is the model's own: the source does not have it.")));
}

fn write(run: &mut Run, request: &Request, material: &str) -> Result<String> {
    if material.len() > MOST_BYTES {
        let [size, limit] = [material.len(), MOST_BYTES].map(|bytes| units::bytes(bytes as u64));
        let reason = format!("the text is {size}, and at most {limit} are read whole");
        return Err(HandBack::new(reason, "a shorter text", "give a part of it, or ask a question about it").into());
    }
    let condensed = paragraphs([run.recalled.clone(), condense(run, request, material)?]);
    let question = request.aside(run, "write", &condensed, Form::Text, run.session.settings.limits.reply_tokens);
    let shown = format!("{material}\n{}", question.text);
    let answer = aside::ask_aloud(run, question)?;
    flag_inventions(run, &answer, &shown);
    step::answer_for_model(run, &answer, true)?;
    Ok(answer)
}

/// Replaces each part of a text by notes on it, until the whole fits in one fresh context.
fn condense(run: &mut Run, request: &Request, material: &str) -> Result<String> {
    let part_bytes = run.environment().result_bytes;
    let mut text = material.to_owned();
    while text.len() > part_bytes {
        let parts = units::parts(&text, part_bytes);
        let mut notes = Vec::new();
        for (number, part) in (1..).zip(&parts) {
            let text =
                format!("Part {number} of {}:\n{part}\n\n{}\n{NOTING}", parts.len(), aside::request(&request.text));
            let note = aside::ask(run, Aside::new("write", text, Form::List(NOTES), NOTE_TOKENS))?;
            notes.push(
                note.ok_or_else(|| HandBack::stuck("the model could not sum up a part", format!("part {number}")))?,
            );
        }
        let shorter = notes.join("\n");
        if shorter.len() >= text.len() {
            return Err(HandBack::new("the context is too small for the notes", "room for them", "raise --ctx").into());
        }
        text = shorter;
    }
    Ok(text)
}
