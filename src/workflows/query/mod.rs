//! Computes with SQL over tables and logs, or with a formula, so that no figure is the model's own.

mod chart;
mod export;
mod report;
mod steps;

pub use chart::chart;
pub use report::report;

use super::gather::Evidence;
use super::outcome::{Action, Look, Outcome};
use super::reading;
use super::request::Request;
use crate::agent::citation::{self, Figures, figures};
use crate::agent::guards::evidence::invented_figure;
use crate::agent::halt::HandBack;
use crate::agent::run::Run;
use crate::agent::{aside, step};
use crate::protocol::tool_names::CALCULATE;
use crate::protocol::{Aside, Form};
use crate::tables::Kind;
use crate::tools::Passage;
use anyhow::Result;
use serde_json::json;
use steps::{Computed, Finding};

/// A longer result is shown as it is, since putting it into words would drop rows.
const WORDED_ROWS: usize = 8;
const WORDED_BYTES: usize = 1500;
/// A longer result is not repeated under its wording.
const REPEATED_BYTES: usize = 240;
/// From a longer text a model drops or repeats operands, so SQL does the work.
const FORMULA_BYTES: usize = 400;

pub fn query(run: &mut Run, request: &Request, evidence: &Evidence) -> Result<Outcome> {
    if evidence.tables.is_some() && request.wants_picture() {
        return Ok(Outcome::NeedsMore(Action::Chart));
    } else if let Some(outcome) = export::to_files(run, request, evidence)? {
        return Ok(outcome);
    }
    let is_short_text =
        |source: &String| reading::kind(run, source).is_none() && reading::bytes(run, source) <= FORMULA_BYTES;
    let is_table = evidence.tables.as_ref().is_some_and(|tables| tables.kind == Kind::Table);
    if !is_table
        && evidence.sources.iter().all(is_short_text)
        && let Some(answer) = by_formula(run, request, evidence)?
    {
        return Ok(Outcome::Done(answer));
    }
    let Some(tables) = &evidence.tables else { return Ok(Outcome::NeedsMore(Action::Answer(Look::Search))) };
    match steps::compute(run, request, tables, true)? {
        Finding::Found(computed) => tell(run, request, &computed).map(Outcome::Done),
        Finding::Nothing(_) if tables.kind == Kind::Log || tables.are_optional => {
            Ok(Outcome::NeedsMore(Action::Answer(Look::Search)))
        }
        Finding::Nothing(failure) | Finding::Disputed(failure) => Ok(Outcome::Failed(HandBack {
            next: "name the columns and the conditions that you mean".into(),
            ..failure
        })),
    }
}

/// Puts the result into words, if the model can do so without a figure of its own.
fn tell(run: &mut Run, request: &Request, Computed { steps, rows, .. }: &Computed) -> Result<String> {
    let (table, mut wording) = (rows.to_string(), None);
    let units: String = rows.units.iter().map(|unit| format!(" ({unit})")).collect();
    if rows.rows.len() <= WORDED_ROWS && table.len() <= WORDED_BYTES && !rows.is_cut {
        let question =
            request.aside(run, "results", &format!("Query: {steps}\nResult{units}:\n{table}"), Form::Text, 120);
        let shown = question.text.clone();
        wording = aside::ask(run, question)?.filter(|text| citation::invented(text, &shown).is_none());
    }
    run.footnotes.push(format!("Query: {steps}"));
    // Without the question in view, the model says what the query does, and not what it was meant to do.
    let words = aside::ask(run, Aside::new("explain", steps.to_string(), Form::Line("It gives".into()), 90))?;
    run.footnotes.extend(words.map(|words| format!("In words: {}{units}.", words.trim_end_matches('.'))));
    if wording.is_some() && table.len() <= REPEATED_BYTES {
        run.footnotes.push(format!("Result: {}", rows.on_one_line()));
    }
    run.footnotes.extend(rows.doubts.iter().map(|doubt| format!("Note: {doubt}.")));
    let answer = wording.unwrap_or(table);
    step::answer_for_model(run, &answer, false)?;
    Ok(answer)
}

/// `None` if the model's formula has a figure that it was not given.
fn by_formula(run: &mut Run, request: &Request, evidence: &Evidence) -> Result<Option<String>> {
    let lines = evidence.passages.iter().flat_map(|passage| &passage.lines);
    let given = lines.map(|(_, line)| format!("{line}\n")).collect::<String>() + &request.text;
    if figures(&given).len() < 2 {
        return Ok(None);
    }
    let text = format!(
        "{}\n{}\nWrite its arithmetic.",
        Passage::render_all(&evidence.passages),
        aside::request(&request.text)
    );
    let form = Form::Pattern(r"Formula: [-+*/^(). 0-9]+".into());
    let reply = aside::ask(run, Aside::new("details", text.trim_start(), form, given.len() + 20))?.unwrap_or_default();
    let formula = reply.trim_start_matches("Formula:").trim();
    if invented_figure(&Figures::of(&given), formula).is_some() || figures(formula).len() < 2 {
        return Ok(None);
    }
    let entry = reading::call(run, CALCULATE, json!({"expression": formula}))?;
    let Some(answer) = entry.is_ok().then(|| entry.result.content.clone()) else { return Ok(None) };
    let titles: Vec<_> = evidence.sources.iter().map(|source| reading::title(run, source)).collect();
    run.footnotes.extend((!titles.is_empty()).then(|| format!("Source: {}", titles.join(", "))));
    step::answer_for_model(run, &answer, false)?;
    Ok(Some(answer))
}
