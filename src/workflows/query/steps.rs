//! Computes in small steps. The model says in words what to work out, writes one simple query for each figure, and leaves
//! the arithmetic to the calculator.

use crate::agent::aside;
use crate::agent::halt::HandBack;
use crate::agent::run::Run;
use crate::protocol::tool_names::{CALCULATE, QUERY_TABLES};
use crate::protocol::{Aside, Form};
use crate::tables::{Kind, Rows, Value};
use crate::tools::Data;
use crate::units::brief;
use crate::workflows::attempt::{self, Choice, Fault, Job, SAMPLES, Verdict};
use crate::workflows::gather::Tables;
use crate::workflows::reading;
use crate::workflows::request::Request;
use anyhow::Result;
use serde_json::json;
use std::fmt;

const TOKENS: usize = 320;
const TERM: &str = r"\({0,3}(?:[a-d]|[0-9]{1,10}(?:\.[0-9]{1,6})?)\){0,3}";
/// What the figures of several queries are called.
const LETTERS: [char; 4] = ['a', 'b', 'c', 'd'];

#[derive(Clone, PartialEq)]
pub struct Steps {
    queries: Vec<String>,
    /// Over the letters of the queries. With one query there is none.
    formula: Option<String>,
}

impl Steps {
    fn read(reply: &str) -> Self {
        let rest = reply.strip_prefix("Steps: ").and_then(|rest| rest.split_once('\n')).map_or(reply, |(_, rest)| rest);
        let on_one_line = |query: &str| Vec::from_iter(query.lines().map(str::trim)).join(" ");
        let Some((queries, formula)) = rest.split_once("\nResult = ") else {
            return Self { queries: vec![on_one_line(rest)], formula: None };
        };
        let queries = queries.split_inclusive(";\n").filter_map(|own| Some(on_one_line(own.split_once(" = ")?.1)));
        Self { queries: queries.collect(), formula: Some(formula.into()) }
    }
}

impl fmt::Display for Steps {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Some(formula) = &self.formula else { return formatter.write_str(&self.queries.concat()) };
        LETTERS.iter().zip(&self.queries).try_for_each(|(letter, query)| write!(formatter, "{letter} = {query} "))?;
        write!(formatter, "Result = {formula}")
    }
}

/// What is asked of the model.
pub struct Order<'a> {
    pub request: &'a Request,
    pub tables: &'a Tables,
    /// What the rows are for, if not for an answer. Such an order takes one query.
    pub purpose: Option<String>,
    pub may_reason: bool,
}

impl Order<'_> {
    /// The candidates of one round. Reasoning takes several times as long as a first round, so it is kept for a second, in
    /// which it counts as much as the samples did.
    pub fn sample(&self, run: &mut Run, round: usize, faults: &[Fault]) -> Result<Option<Vec<Steps>>> {
        let reasons = round > 0 && faults.is_empty() && self.may_reason && run.session.can_reason;
        if round > 1 || round > 0 && !reasons && faults.is_empty() {
            return Ok(None);
        }
        let (brief, query) =
            (if self.tables.kind == Kind::Log { "log_query" } else { "table_query" }, &self.tables.query_pattern);
        let several = format!(
            r"|a = {query}\nb = {query}\n(?:c = {query}\n(?:d = {query}\n)?)?Result = (?:abs)?{TERM}(?: [-+*/] {TERM}){{1,6}}"
        );
        let form = Form::Pattern(format!(
            r"Steps: [^\n]{{10,300}}\n(?:{query}{})",
            if self.purpose.is_some() { "" } else { &several }
        ));
        let mut text = self.request.aside(run, brief, &self.tables.description, Form::Text, TOKENS).text;
        text.extend(self.purpose.iter().map(|purpose| format!("\n{purpose}")));
        text.extend(faults.iter().take(2).map(|fault| format!("\nWith {} {}.", fault.attempt, fault.cause)));
        let question =
            Aside { samples: if reasons { 0 } else { SAMPLES }, reasons, ..Aside::new(brief, text, form, TOKENS) };
        let steps = Vec::from_iter(aside::ask_all(run, question)?.iter().map(|reply| Steps::read(reply)));
        Ok(Some(if reasons { vec![steps; SAMPLES].concat() } else { steps }))
    }
}

pub struct Computed {
    pub steps: Steps,
    pub rows: Rows,
}

pub enum Finding {
    Found(Computed),
    /// There were results, and none is to be believed.
    Disputed(HandBack),
    Nothing(HandBack),
}

pub fn compute(run: &mut Run, request: &Request, tables: &Tables, may_reason: bool) -> Result<Finding> {
    let mut job =
        Queries { order: Order { request, tables, purpose: None, may_reason }, has_result: false, tried: 0, zeros: 0 };
    let focus = run.environment().focus.clone();
    let choice = attempt::attempt(run, &mut job);
    run.bench.toolbox.environment.focus = focus;
    Ok(match choice? {
        Choice::Made(computed) => Finding::Found(computed),
        Choice::None(_, Some(zero)) if job.zeros * 2 > job.tried => Finding::Found(zero),
        Choice::None(failure, _) if job.has_result => Finding::Disputed(failure),
        Choice::None(failure, _) => Finding::Nothing(failure),
    })
}

struct Queries<'a> {
    order: Order<'a>,
    has_result: bool,
    /// How many candidates have been run, and how many of them counted zero.
    tried: usize,
    zeros: usize,
}

impl Queries<'_> {
    /// The result, or why there is none.
    fn work_out(&self, run: &mut Run, steps: &Steps) -> Result<Result<Rows, String>> {
        // A query must use each table that the question names, unless it is one of several.
        run.bench.toolbox.environment.focus =
            if steps.formula.is_none() { self.order.request.text.clone() } else { String::new() };
        let mut results = Vec::new();
        for query in &steps.queries {
            let entry = reading::call(run, QUERY_TABLES, json!({"paths": self.order.tables.paths, "query": query}))?;
            let Data::Rows(rows) = &entry.data else {
                return Ok(Err(format!("the query fails ({})", brief(&entry.result.content, 300))));
            };
            let objection = rows.objections.first().map(|objection| format!("the query {objection}"));
            if let Some(cause) = objection.or(rows.is_empty().then(|| "the query finds nothing".into())) {
                return Ok(Err(cause));
            }
            results.push(rows.clone());
        }
        let Some(formula) = &steps.formula else { return Ok(results.pop().ok_or("there is no query".into())) };
        let (mut expression, mut whole) = (formula.trim_start_matches("abs").to_owned(), Rows::default());
        for (letter, rows) in LETTERS.into_iter().zip(results) {
            let values = rows.rows.concat();
            let (1, Some(figure)) = (values.len(), values.first().and_then(Value::number)) else {
                return Ok(Err(format!("{letter} is not one number")));
            };
            expression = expression.replace(letter, &format!("({figure})"));
            whole.doubts.extend(Vec::from_iter(rows.doubts.into_iter().filter(|doubt| !whole.doubts.contains(doubt))));
            whole.units = rows.units;
        }
        let entry = reading::call(run, CALCULATE, json!({"expression": expression}))?;
        let Some(value) =
            entry.result.content.rsplit(' ').next().and_then(|own| own.parse::<f64>().ok()).filter(|_| entry.is_ok())
        else {
            return Ok(Err(format!("{expression} can't be worked out")));
        };
        let value = if formula.starts_with("abs") { value.abs() } else { value };
        Ok(Ok(Rows { columns: vec!["result".into()], rows: vec![vec![Value::Real(value)]], ..whole }))
    }
}

impl Job for Queries<'_> {
    type Candidate = Steps;
    type Made = Computed;

    fn votes(&self) -> usize {
        1
    }

    fn sample(&mut self, run: &mut Run, round: usize, faults: &[Fault]) -> Result<Option<Vec<Steps>>> {
        // Beside a result, the others' faults teach less than reasoning does.
        self.order.sample(run, round, if self.has_result && self.settles_dissent(run) { &[] } else { faults })
    }

    fn run(&mut self, run: &mut Run, steps: &Steps) -> Result<Verdict<Computed>> {
        let fault = |cause: String| Fault { attempt: steps.to_string(), cause };
        self.tried += 1;
        Ok(match self.work_out(run, steps)? {
            Err(cause) => Verdict::Failed(fault(cause)),
            // A count of zero is as often a wrong filter as a fact.
            Ok(rows) if rows.is_zero() => {
                self.zeros += 1;
                Verdict::Doubtful(Computed { steps: steps.clone(), rows }, fault("the query finds nothing".into()))
            }
            Ok(rows) => {
                self.has_result = true;
                Verdict::Sound(Computed { steps: steps.clone(), rows })
            }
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
        self.order.may_reason && run.session.can_reason
    }

    fn show(&self, Computed { steps, rows }: &Computed) -> String {
        format!("{}\n   {steps}", brief(&rows.on_one_line(), 100))
    }
}
