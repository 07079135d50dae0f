//! Writes prose whose every figure comes from a query.

use super::steps::{self, Computed, Finding};
use crate::agent::prompt::paragraphs;
use crate::agent::run::Run;
use crate::agent::{aside, citation};
use crate::markdown::fenced;
use crate::protocol::{Aside, Form};
use crate::units::first_lines;
use crate::workflows::gather::Evidence;
use crate::workflows::outcome::{Action, Outcome};
use crate::workflows::proposal::Proposal;
use crate::workflows::request::Request;
use anyhow::Result;
use unicode_segmentation::UnicodeSegmentation;

const MOST_QUESTIONS: usize = 4;
const SHOWN_ROWS: usize = 25;
/// A title and up to two paragraphs. Left to itself, a small model goes through every row and does not end.
const SHAPE: &str = r"# [^\n]{3,80}(?:\n\n[^\n]{20,600}){1,2}";
const TOKENS: usize = 1400;

pub fn report(run: &mut Run, request: &Request, evidence: &Evidence) -> Result<Outcome> {
    let Some(tables) = &evidence.tables else { return Ok(Outcome::NeedsMore(Action::Create)) };
    let text = format!("{}\n\n{}", tables.outline, aside::request(&request.text));
    let list =
        aside::ask(run, Aside::new("report_questions", text, Form::List(MOST_QUESTIONS), 250))?.unwrap_or_default();
    let (mut findings, mut sources, mut notes) = (Vec::new(), Vec::new(), Vec::new());
    for question in list.lines().map(|line| line.trim_start_matches("- ")) {
        let Finding::Found(Computed { steps, rows }) =
            steps::compute(run, &Request::plain(run, question), tables, false)?
        else {
            notes.push(format!("No query answered this, so it is left out: {question}"));
            continue;
        };
        let table = first_lines(&rows.to_string(), SHOWN_ROWS + 1);
        findings.push(format!(
            "{question}{}\n{table}",
            rows.units.iter().map(|unit| format!(" ({unit})")).collect::<String>()
        ));
        sources.push(format!("{question}\n\n{}", fenced("text", &format!("{steps}\n\n{table}"))));
        notes.extend(Vec::from_iter(
            rows.doubts.iter().map(|doubt| format!("Note: {doubt}.")).filter(|note| !notes.contains(note)),
        ));
    }
    if findings.is_empty() {
        return Ok(Outcome::Failed(request.stuck("no query for the report gave a figure")));
    }
    let question = request.aside(run, "report", &paragraphs(findings), Form::Pattern(SHAPE.into()), TOKENS);
    let shown = question.text.clone();
    let draft = aside::ask(run, question)?.unwrap_or_default();
    let is_sound = |sentence: &&str| {
        let is_whole = sentence.starts_with('#')
            || !sentence.trim_end().ends_with(|last: char| last.is_alphanumeric() || last == ',');
        is_whole && citation::invented(sentence, &shown).is_none()
    };
    let prose: String = draft.split_sentence_bounds().filter(is_sound).collect();
    if citation::figures(&prose).is_empty() {
        return Ok(Outcome::Failed(request.stuck("the model's text had no figure that a query gave")));
    }
    let text = format!("{}\n\n## Queries\n\n{}\n", prose.trim(), paragraphs(sources));
    Proposal::deliver(run, request.named.new_files().next(), text, notes)
}
