//! Draws the rows of a query.

use super::steps::{Order, Steps};
use crate::agent::run::Run;
use crate::charts::{self, Chart, Mark};
use crate::protocol::Form;
use crate::stage::New;
use crate::tables::{Database, Rows};
use crate::units::{brief, count};
use crate::workflows::attempt::{self, Choice, Fault, Job, Verdict};
use crate::workflows::gather::Evidence;
use crate::workflows::outcome::{Action, Outcome};
use crate::workflows::proposal::Proposal;
use crate::workflows::reading::{self, unchanged};
use crate::workflows::request::Request;
use anyhow::Result;

const MARKS: [(&str, Mark); 3] = [("bars", Mark::Bars), ("lines", Mark::Lines), ("points", Mark::Points)];

pub fn chart(run: &mut Run, request: &Request, evidence: &Evidence) -> Result<Outcome> {
    let Some(tables) = &evidence.tables else { return Ok(Outcome::NeedsMore(Action::Script)) };
    let named = request.named.all().find(|name| charts::is_picture(name.as_ref())).cloned();
    if named.is_none() && request.named.has_new_file() {
        return Ok(Outcome::Failed(request.stuck("a chart can be saved only as .svg or .png")));
    }
    let output = named.unwrap_or_else(|| reading::unused_name(run, "chart", "svg"));
    let form = Form::Pattern(r"Chart: (?:bars|lines|points)\nTitle: [^\n]{3,70}".into());
    let reply = request.detail(run, "Which kind of chart, and under which title?", form)?;
    let (kind, title) = reply.split_once("\nTitle: ").unwrap_or_default();
    let (kind, mark) = MARKS.into_iter().find(|(word, _)| kind.ends_with(word)).unwrap_or(MARKS[0]);
    let purpose = Some(format!("Give the rows for a chart of {kind}."));
    let database = Database::open(&reading::sources(run, &tables.paths), run.stop)?;
    let mut job = Charts { order: Order { request, tables, purpose, may_reason: true }, database, mark, title };
    let Drawn { steps, rows, chart } = match attempt::attempt(run, &mut job)? {
        Choice::Made(drawn) => drawn,
        Choice::None(failure, _) => return Ok(Outcome::Failed(failure)),
    };
    let picture = chart.picture(output.as_ref()).map_err(|error| request.stuck(error.to_string()))?;
    let mut proposal = Proposal::new(unchanged(run));
    proposal.stage.replace(&run.environment().workspace.resolve(&output)?, New::Bytes(picture));
    proposal.report.push(format!("{output} shows {} as {kind}, from: {steps}", count(rows.rows.len(), "row")));
    proposal.report.extend(rows.doubts.iter().map(|doubt| format!("Note: {doubt}.")));
    proposal.apply(run)
}

struct Charts<'a> {
    order: Order<'a>,
    database: Database,
    mark: Mark,
    title: &'a str,
}

struct Drawn {
    steps: Steps,
    rows: Rows,
    chart: Chart,
}

impl Job for Charts<'_> {
    type Candidate = Steps;
    type Made = Drawn;

    fn votes(&self) -> usize {
        1
    }

    fn sample(&mut self, run: &mut Run, round: usize, faults: &[Fault]) -> Result<Option<Vec<Steps>>> {
        self.order.sample(run, round, faults)
    }

    fn run(&mut self, run: &mut Run, steps: &Steps) -> Result<Verdict<Drawn>> {
        let draw = || {
            let rows = self.database.query(&steps.to_string(), "", charts::MOST_POINTS, run.stop)?;
            anyhow::Ok(Drawn { steps: steps.clone(), chart: Chart::new(self.mark, self.title, &rows)?, rows })
        };
        let fault = |error| Fault { attempt: steps.to_string(), cause: format!("the query fails ({error:#})") };
        Ok(draw().map_or_else(|error| Verdict::Failed(fault(error)), Verdict::Sound))
    }

    fn agree(&self, one: &Drawn, other: &Drawn) -> bool {
        one.rows.agree(&other.rows)
    }

    fn show(&self, drawn: &Drawn) -> String {
        format!("{}\n   {}", brief(&drawn.rows.on_one_line(), 100), drawn.steps)
    }
}
