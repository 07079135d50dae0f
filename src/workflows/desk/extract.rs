//! Copies the same fields out of each of many documents into a table. A value that is not in its document is not taken.

use crate::agent::aside;
use crate::agent::halt::HandBack;
use crate::agent::run::Run;
use crate::files::ScratchFolder;
use crate::protocol::tool_names::READ_FILE;
use crate::protocol::{Aside, Form};
use crate::stage::{New, Stage};
use crate::tables;
use crate::tools::Data;
use crate::units::{count, list, parts};
use crate::workflows::outcome::{Action, Outcome};
use crate::workflows::proposal::Proposal;
use crate::workflows::reading::{self, unchanged};
use crate::workflows::request::Request;
use anyhow::Result;
use regex::RegexBuilder;
use serde_json::json;
use std::sync::Arc;

const MOST_DOCUMENTS: usize = 500;
const MOST_FIELDS: usize = 12;
const PART_BYTES: usize = 4000;
const MOST_PARTS: usize = 12;
const NONE: &str = "none";

pub fn extract(run: &mut Run, request: &Request) -> Result<Outcome> {
    let output =
        request.named.new_files().next().cloned().unwrap_or_else(|| reading::unused_name(run, "fields", "csv"));
    let documents = of_the_named_kind(reading::documents(run, request), &request.text);
    if !tables::can_export(output.as_ref()) {
        return Ok(Outcome::NeedsMore(Action::Script));
    } else if documents.len() > MOST_DOCUMENTS {
        let reason = format!("there are {} documents, and at most {MOST_DOCUMENTS} are read", documents.len());
        return Err(HandBack::new(reason, "", "name a smaller folder").into());
    }
    let form = Form::Pattern(format!(r"Fields: [^,:\n]{{1,40}}(?:, [^,:\n]{{1,40}}){{0,{}}}", MOST_FIELDS - 1));
    let reply = request.detail(run, "Which fields does it take from each document?", form)?;
    let Some(fields) = reply.strip_prefix("Fields: ").map(|own| Vec::from_iter(own.split(", "))) else {
        return Ok(Outcome::Failed(request.stuck("the task names no fields")));
    };
    let (mut rows, mut notes) = (Vec::new(), Vec::new());
    for name in &documents {
        let entry = reading::call(run, READ_FILE, json!({"path": name}))?;
        let Data::Document(text) = entry.data.clone() else {
            notes.push(format!(
                "Its row is empty: {}.",
                if entry.is_ok() { format!("{name} is too large") } else { entry.result.content.clone() }
            ));
            rows.push([vec![String::new(); fields.len()], vec![name.clone()]].concat());
            continue;
        };
        let text = squeezed(&text);
        let parts = parts(&text, PART_BYTES);
        let values = values(run, &fields, &parts[..parts.len().min(MOST_PARTS)])?;
        let place = if parts.len() > MOST_PARTS { format!("the start of {name}") } else { name.clone() };
        let missing =
            Vec::from_iter(fields.iter().zip(&values).filter(|(_, value)| value.is_empty()).map(|(field, _)| *field));
        notes.extend((!missing.is_empty()).then(|| format!("Not found in {place}: {}.", list(missing, MOST_FIELDS))));
        rows.push([values, vec![name.clone()]].concat());
    }
    if rows.iter().all(|row| row[..fields.len()].concat().is_empty()) {
        return Ok(Outcome::Failed(HandBack {
            text: notes.join("\n"),
            ..request.stuck("no document has any of the fields")
        }));
    }
    let (folder, target) = (Arc::new(ScratchFolder::new()?), run.environment().workspace.resolve(&output)?);
    let file = folder.path().join("fields").with_extension(target.extension().unwrap_or_default());
    let header = Vec::from_iter(fields.iter().chain(&["source"]).map(ToString::to_string));
    notes.extend(tables::write_texts(&file, &header, &rows)?.map(|note| format!("Note: {note}.")));
    let mut proposal = Proposal::new(Stage { folder: Some(folder), ..unchanged(run) });
    proposal.stage.replace(&target, New::CopyOf(file));
    let summary = format!(
        "{output} has {}. Each value is copied from the document that its row names.",
        count(rows.len(), "row")
    );
    proposal.report = [vec![summary], notes].concat();
    proposal.apply(run)
}

/// The documents whose extension the task names, as in "the PDFs", or else all of them.
fn of_the_named_kind(documents: Vec<String>, task: &str) -> Vec<String> {
    let task = task.to_lowercase();
    let words = Vec::from_iter(
        task.split(|letter: char| !letter.is_alphanumeric() && letter != '.').map(|word| word.trim_matches('.')),
    );
    let is_named = |name: &&String| {
        let extension = name.rsplit('.').next().unwrap_or_default().to_lowercase();
        words.iter().any(|word| word.strip_suffix('s').unwrap_or(word) == extension)
    };
    let named = Vec::from_iter(documents.iter().filter(is_named).cloned());
    if named.is_empty() { documents } else { named }
}

/// Without empty lines, and with two spaces between cells. More would only cost tokens.
fn squeezed(text: &str) -> String {
    let cells = |line: &str| Vec::from_iter(line.split("  ").map(str::trim).filter(|cell| !cell.is_empty())).join("  ");
    text.lines().map(cells).filter(|line| !line.is_empty()).map(|line| line + "\n").collect()
}

/// Reads a document part by part, until each field has a value. One that has none stays empty.
fn values(run: &mut Run, fields: &[&str], parts: &[&str]) -> Result<Vec<String>> {
    let mut values = vec![String::new(); fields.len()];
    for part in parts {
        let mut lesson = String::new();
        // The second try is a fork of the first.
        for _ in 0..2 {
            let open = Vec::from_iter((0..fields.len()).filter(|index| values[*index].is_empty()));
            if open.is_empty() {
                return Ok(values);
            }
            let names = Vec::from_iter(open.iter().map(|index| fields[*index]));
            let lines = Vec::from_iter(names.iter().map(|name| format!(r"{}: [^\n]{{1,200}}", regex::escape(name))));
            let question = format!("{part}\nFields: {}{lesson}", names.join(", "));
            let reply =
                aside::ask(run, Aside::new("extract", question, Form::Pattern(lines.join(r"\n")), 80 * open.len()))?;
            lesson.clear();
            for (index, line) in open.into_iter().zip(reply.unwrap_or_default().lines()) {
                let value = line.split_once(": ").map_or(NONE, |(_, value)| value.trim());
                match as_written(part, value) {
                    _ if value.eq_ignore_ascii_case(NONE) => {}
                    Some(written) => values[index] = written,
                    None => lesson += &format!("\nThe text does not have \"{value}\". Copy its own words and signs."),
                }
            }
            if lesson.is_empty() {
                break;
            }
        }
    }
    Ok(values)
}

/// `value` as `text` spells it, which may differ in spaces and letter case. It may not be a part of a word or of a figure.
fn as_written(text: &str, value: &str) -> Option<String> {
    let letters = Vec::from_iter(
        value.chars().filter(|letter| !letter.is_whitespace()).map(|letter| regex::escape(&letter.to_string())),
    );
    let pattern =
        RegexBuilder::new(&letters.join(r"\s*")).case_insensitive(true).build().ok().filter(|_| !letters.is_empty())?;
    let found = pattern.find_iter(text).find(|found| {
        let (before, after) = (&text[..found.end()], &text[found.start()..]);
        !goes_on(before.chars().rev().skip(found.as_str().chars().count() - 1))
            && !goes_on(after.chars().skip(found.as_str().chars().count() - 1))
    })?;
    Some(Vec::from_iter(found.as_str().split_whitespace()).join(" "))
}

/// Whether the word or the figure that the first of these characters belongs to goes on after it.
fn goes_on(mut characters: impl Iterator<Item = char>) -> bool {
    match [(); 3].map(|()| characters.next().unwrap_or(' ')) {
        ['0'..='9', '0'..='9', _] | ['0'..='9', '.' | ',', '0'..='9'] => true,
        [edge, next, _] => edge.is_alphabetic() && next.is_ascii_alphabetic(),
    }
}
