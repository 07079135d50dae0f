//! Computes with SQL over tables and logs, or with a formula, so that no figure is the model's own.

mod export;

use super::attempt::{self, Choice, Fault, Job, SAMPLES, Verdict};
use super::gather::{Evidence, Tables};
use super::outcome::{Action, Look, Outcome};
use super::reading;
use super::request::Request;
use crate::agent::citation::{self, Figures, figures};
use crate::agent::guards::evidence::invented_figure;
use crate::agent::halt::HandBack;
use crate::agent::run::Run;
use crate::agent::{aside, step};
use crate::protocol::tool_names::{CALCULATE, QUERY_TABLES};
use crate::protocol::{Aside, Form};
use crate::tables::{Kind, Rows};
use crate::tools::{Data, Passage};
use crate::units::brief;
use anyhow::Result;
use serde_json::json;

const QUERY_TOKENS: usize = 250;
/// A longer result is shown as it is, since putting it into words would drop rows.
const WORDED_ROWS: usize = 8;
const WORDED_BYTES: usize = 1500;
/// A longer result is not repeated under its wording.
const REPEATED_BYTES: usize = 240;
/// From a longer text a model drops or repeats operands, so SQL does the work.
const FORMULA_BYTES: usize = 400;

pub fn query(run: &mut Run, request: &Request, evidence: &Evidence) -> Result<Outcome> {
    if let Some(outcome) = export::to_files(run, request, evidence)? {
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
    let mut queries = Queries { request, tables, has_result: false };
    match attempt::attempt(run, &mut queries)? {
        Choice::Made(computed) | Choice::None(_, Some(computed)) => report(run, request, &computed).map(Outcome::Done),
        Choice::None(..) if tables.kind == Kind::Log && !queries.has_result => {
            Ok(Outcome::NeedsMore(Action::Answer(Look::Search)))
        }
        Choice::None(failure, None) => Ok(Outcome::Failed(HandBack {
            next: "name the columns and the conditions that you mean".into(),
            ..failure
        })),
    }
}

/// The queries of one round. Reasoning takes several times as long as a first round, so it is kept for a second, in which
/// it counts as much as the samples did. `output` is the file that the rows are for.
fn sample(
    run: &mut Run,
    request: &Request,
    tables: &Tables,
    output: Option<&str>,
    round: usize,
    faults: &[Fault],
) -> Result<Option<Vec<String>>> {
    let reasons = round > 0 && run.session.can_reason;
    if round > 1 || round > 0 && !reasons && faults.is_empty() {
        return Ok(None);
    }
    let brief = if tables.kind == Kind::Log { "log_query" } else { "table_query" };
    let form = Form::Pattern(tables.query_pattern.clone());
    let mut text = request.aside(run, brief, &tables.description, form.clone(), QUERY_TOKENS).text;
    text.extend(output.map(|output| format!("\nGive the rows of {output}.")));
    text.extend(faults.iter().take(2).map(|fault| format!("\nWith {} {}.", fault.attempt, fault.cause)));
    let question =
        Aside { samples: if reasons { 0 } else { SAMPLES }, reasons, ..Aside::new(brief, text, form, QUERY_TOKENS) };
    let on_one_line = |query: &String| query.lines().map(str::trim).collect::<Vec<_>>().join(" ");
    let queries: Vec<String> = aside::ask_all(run, question)?.iter().map(on_one_line).collect();
    Ok(Some(if reasons { vec![queries; SAMPLES].concat() } else { queries }))
}

struct Queries<'a> {
    request: &'a Request,
    tables: &'a Tables,
    has_result: bool,
}

struct Computed {
    query: String,
    rows: Rows,
}

impl Job for Queries<'_> {
    type Candidate = String;
    type Made = Computed;

    fn votes(&self) -> usize {
        1
    }

    fn sample(&mut self, run: &mut Run, round: usize, faults: &[Fault]) -> Result<Option<Vec<String>>> {
        sample(run, self.request, self.tables, None, round, faults)
    }

    fn run(&mut self, run: &mut Run, query: &String) -> Result<Verdict<Computed>> {
        let entry = reading::call(run, QUERY_TABLES, json!({"paths": self.tables.paths, "query": query}))?;
        let fault = |cause: String| Fault { attempt: query.clone(), cause };
        let Data::Rows(rows) = entry.data.clone() else {
            return Ok(Verdict::Failed(fault(format!("the query fails ({})", brief(&entry.result.content, 200)))));
        };
        let nothing = fault("the query finds nothing".into());
        Ok(if rows.is_empty() {
            Verdict::Failed(nothing)
        } else if rows.is_zero() {
            // A count of zero is as often a wrong filter as a fact.
            Verdict::Doubtful(Computed { query: query.clone(), rows }, nothing)
        } else {
            self.has_result = true;
            Verdict::Sound(Computed { query: query.clone(), rows })
        })
    }

    fn agree(&self, one: &Computed, other: &Computed) -> bool {
        one.rows.agree(&other.rows)
    }

    /// A figure with its row answers both "how much" and "which".
    fn says_more(&self, one: &Computed, other: &Computed) -> bool {
        let is_one_figure = |rows: &Rows| rows.rows.len() == 1 && rows.rows[0].len() == 1;
        is_one_figure(&other.rows) && !is_one_figure(&one.rows)
    }

    fn settles_dissent(&self, run: &Run) -> bool {
        run.session.can_reason
    }

    fn show(&self, computed: &Computed) -> String {
        format!("{}\n   {}", brief(&computed.rows.on_one_line(), 100), computed.query)
    }
}

/// Puts the result into words, if the model can do so without a figure of its own.
fn report(run: &mut Run, request: &Request, Computed { query, rows }: &Computed) -> Result<String> {
    let (table, mut wording) = (rows.to_string(), None);
    if rows.rows.len() <= WORDED_ROWS && table.len() <= WORDED_BYTES && !rows.is_cut {
        let question = request.aside(run, "results", &format!("Query: {query}\nResult:\n{table}"), Form::Text, 120);
        let shown = question.text.clone();
        wording = aside::ask(run, question)?.filter(|text| citation::invented(text, &shown).is_none());
    }
    run.footnotes.push(format!("Query: {query}"));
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
