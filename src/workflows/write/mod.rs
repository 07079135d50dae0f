//! Changes files and writes new ones. The model picks a place that it has seen and writes it anew, the change is proved, and
//! a failure leads to the next try.

mod arrange;
mod draft;
mod everywhere;
mod finish;
mod plan;
mod rename;

pub use arrange::arrange;
pub use everywhere::everywhere;
pub use rename::rename;

use super::attempt::{self, Choice, Fault, Job, SAMPLES, Verdict, block, block_form};
use super::gather::{self, Evidence, Place};
use super::outcome::{Action, Outcome};
use super::prove::{Demand, Failure};
use super::reading;
use super::request::Request;
use crate::agent::aside;
use crate::agent::citation::Figures;
use crate::agent::prompt::{self, paragraphs};
use crate::agent::run::Run;
use crate::code::{self, Piece, Reply, Unchanged};
use crate::index::Role;
use crate::languages::{self, output};
use crate::protocol::Aside;
use crate::tables::{self, Kind};
use anyhow::{Result, ensure};
use draft::Draft;
use finish::Graded;
use std::time::{Duration, Instant};

/// From a longer table or log a model drops or bends lines.
const RETYPED_DATA_BYTES: usize = 600;
const MOST_ROUNDS: usize = 10;
const SLIP_TIME: Duration = Duration::from_secs(15);
const SLIP_PLACES: usize = 5;

#[derive(Clone, Copy, PartialEq)]
enum Move {
    /// At a place that has not been tried.
    Elsewhere,
    /// At the same place, several times, with the last failure in view.
    Again,
    /// Each change of one operator or number, which tests try faster than a model writes one candidate.
    Slips,
}

const WITH_A_FAILING_CHECK: [Move; 7] = [Move::Elsewhere, Move::Slips, Move::Again, Move::Elsewhere, Move::Again, Move::Elsewhere, Move::Elsewhere];
const WITHOUT_ONE: [Move; 4] = [Move::Elsewhere, Move::Again, Move::Elsewhere, Move::Again];

pub fn write(run: &mut Run, request: &Request, evidence: &mut Evidence, action: Action) -> Result<Outcome> {
    let files = plan::files(run, request, evidence, action == Action::Create)?;
    let is_long_data = |path: &String| reading::kind(run, path).is_some() && reading::bytes(run, path) > RETYPED_DATA_BYTES;
    let is_table = |path: &String| tables::kind(path.as_ref()) == Some(Kind::Table);
    let from_data = evidence.tables.as_ref().is_some_and(|tables| {
        tables.paths.iter().any(is_long_data) || files.iter().any(|path| is_table(path) && !tables.paths.contains(path))
    });
    if from_data && evidence.failure.is_none() && !files.iter().any(languages::is_code) {
        return Ok(Outcome::NeedsMore(Action::Query));
    }
    let moves = if evidence.failure.is_some() { &WITH_A_FAILING_CHECK[..] } else { &WITHOUT_ONE };
    let mut job = Writing {
        request,
        first: evidence.clone(),
        evidence: evidence.clone(),
        files,
        base: Draft::default(),
        moves: moves.iter().rev().copied().collect(),
        places: Vec::new(),
        tried: Vec::new(),
        progress: None,
        slips_until: None,
        wants_figure: false,
    };
    let choice = attempt::attempt(run, &mut job)?;
    evidence.proof = job.evidence.proof;
    match choice {
        Choice::Made(graded) => finish::propose(run, request, &mut evidence.proof, graded)?.apply(run),
        // Only the user knows whether a test that a wanted change breaks is outdated.
        Choice::None(_, Some(graded)) if action != Action::Fix => finish::propose(run, request, &mut evidence.proof, graded)?.apply(run),
        Choice::None(..) if job.wants_figure && !evidence.sources.is_empty() => Ok(Outcome::NeedsMore(Action::Query)),
        Choice::None(failure, _) => Ok(Outcome::Failed(failure)),
    }
}

struct Writing<'a> {
    request: &'a Request,
    /// The evidence as it was gathered, and with the `base` and its failure.
    first: Evidence,
    evidence: Evidence,
    files: Vec<String>,
    /// What candidates build on: an earlier one that was a step forward.
    base: Draft,
    /// What is left to try, the next last.
    moves: Vec<Move>,
    places: Vec<Place>,
    tried: Vec<String>,
    /// A candidate of this round that failed, but less than its base.
    progress: Option<(Draft, Failure)>,
    /// Set while slips are tried.
    slips_until: Option<Instant>,
    /// Whether the model made up a figure that would have to be computed.
    wants_figure: bool,
}

impl Job for Writing<'_> {
    /// A draft, or why the model's reply makes none.
    type Candidate = Result<Draft, String>;
    type Made = Graded;
    const VOTES: usize = 1;

    fn sample(&mut self, run: &mut Run, round: usize, faults: &[Fault]) -> Result<Option<Vec<Self::Candidate>>> {
        let mut lesson = faults.last().map(Fault::lesson).unwrap_or_default();
        if let Some((draft, failure)) = self.progress.take() {
            let evidence = gather::after_change(run, self.request, &self.first, &draft.stage(run)?, &failure);
            self.evidence = Evidence { proof: std::mem::take(&mut self.evidence.proof), ..evidence };
            (self.base, self.files, self.tried) = (draft, Vec::new(), Vec::new());
            self.moves = vec![Move::Again, Move::Elsewhere, Move::Again, Move::Elsewhere];
        }
        let Some(next) = self.moves.pop().filter(|_| round < MOST_ROUNDS) else { return Ok(None) };
        self.slips_until = (next == Move::Slips).then(|| Instant::now() + SLIP_TIME);
        match next {
            Move::Slips => return Ok(Some(self.slips(run))),
            Move::Elsewhere => {
                self.places = plan::places(run, self.request, &self.evidence, &self.files, &self.tried)?;
                self.tried.extend(self.places.iter().map(|place| place.title.clone()));
                lesson.clear();
            }
            Move::Again => {}
        }
        // Each place sees what was written at the others, and only the last is sampled.
        let Some((last, earlier)) = self.places.clone().split_last().map(|(last, earlier)| (last.clone(), earlier.to_vec())) else { return Ok(None) };
        let mut draft = self.base.clone();
        for place in &earlier {
            match self.rewrite(run, &draft, place, &lesson, 0)?.into_iter().next() {
                Some(Ok(further)) => draft = further,
                refused => return Ok(Some(refused.into_iter().collect())),
            }
        }
        let samples = if self.tried.len() == self.places.len() && next == Move::Elsewhere { 0 } else { SAMPLES };
        self.rewrite(run, &draft, &last, &lesson, samples).map(Some)
    }

    fn run(&mut self, run: &mut Run, candidate: &Self::Candidate) -> Result<Verdict<Graded>> {
        if self.slips_until.is_some_and(|end| Instant::now() > end) {
            return Ok(Verdict::Dropped);
        }
        let staged = candidate.clone().and_then(|draft| Ok((draft.stage(run).map_err(|error| format!("{error:#}"))?, draft)));
        let (stage, draft) = match staged {
            Ok(staged) => staged,
            Err(cause) => return Ok(Verdict::Failed(Fault { attempt: String::new(), cause })),
        };
        let grade = self.evidence.proof.grade(run, self.request, &stage, &draft.symbols())?;
        let Some(failure) = grade.failure.clone() else {
            return Ok(if grade.exercised.is_empty() { Verdict::Sound } else { Verdict::Proved }(Graded { draft, grade }));
        };
        if self.slips_until.is_some() {
            return Ok(Verdict::Dropped);
        } else if self.progress.is_none() && self.is_progress(run, &draft, &failure) {
            self.progress = Some((draft.clone(), failure.clone()));
        }
        let fault = Fault { attempt: stage.diff(), cause: failure.cause() };
        let only_breaks_a_test = failure.demand == Demand::DoNoHarm && !output::is_broken(&failure.output) && !draft.code().any(|(_, now)| now.role() == Role::Test);
        Ok(if only_breaks_a_test { Verdict::Doubtful(Graded { draft, grade }, fault) } else { Verdict::Failed(fault) })
    }

    fn agree(&self, one: &Graded, other: &Graded) -> bool {
        one.draft == other.draft
    }

    fn show(&self, graded: &Graded) -> String {
        graded.draft.changed_lines()
    }
}

impl Writing<'_> {
    /// Has the model write one place, and gives `draft` with each reply in it.
    fn rewrite(&mut self, run: &mut Run, draft: &Draft, place: &Place, lesson: &str, samples: usize) -> Result<Vec<Result<Draft, String>>> {
        let source = draft.current(&place.source);
        let here = |other: &Place| code::moved(&other.source.text, &source.text, &other.lines);
        let (lines, path, undefined) = (here(place), &source.path, plan::undefined(&self.evidence).join(", "));
        let old = Piece::at(&source, &lines, false).code;
        let request = if source.text.trim().is_empty() {
            format!("{}Write all that the new file {path} holds.", gather::opening_of_a_sibling(run, path))
        } else if !lines.is_empty() {
            format!("This is {}:\n{}\nWrite it again, whole, with the change. Change nothing else.", place.title, source.fenced(&old))
        } else if !source.is_code() {
            format!("Write only the new lines for the end of {path}.")
        } else if undefined.is_empty() {
            format!("Write only the new code for {path}.")
        } else {
            format!("Write only the new code for {path}. It has to define {undefined}, as the tests use it.")
        };
        let so_far = if *draft == self.base { String::new() } else { format!("Written so far:\n{}", draft.stage(run)?.diff()) };
        let lead = if self.evidence.failure.is_some() && !lines.is_empty() { "Cause:" } else { "" };
        let limit = if source.text.trim().is_empty() { usize::MAX } else { 500 + old.len() / 2 };
        let question = self.evidence.question(run, self.request, &paragraphs([so_far, lesson.into(), request]), block_form(lead, "[a-z+]*", &old), limit);
        let given = Figures::of(&format!("{0} {1} {2}", question.text, question.text.replace(',', " "), prompt::today()));
        let seen: Vec<_> = self.evidence.places.iter().filter(|other| other.source.path == *path).map(here).collect();
        let asked = format!("{} {undefined}", self.request.text);
        let mut drafts = Vec::new();
        for reply in aside::ask_all(run, Aside { samples, ..question })? {
            let mut reply = Reply { code: block(&reply).1, lines: lines.clone(), seen: &seen, asked: &asked, with_comments: false };
            let mut text = reply.merged(&source);
            if text.as_ref().is_err_and(|error| error.is::<Unchanged>()) && self.evidence.failure.is_none() && self.request.is_about_comments(run)? {
                reply.with_comments = true;
                text = reply.merged(&source);
            }
            // In a table, or by itself, a figure from nowhere is a guess.
            let is_data = tables::is_delimited(path.as_ref()) || !reply.code.contains(char::is_alphabetic);
            let figure = given.missing_from(&reply.code.replace(',', " ")).filter(|_| is_data && !source.is_code());
            self.wants_figure |= figure.is_some();
            let made = text.and_then(|text| {
                ensure!(figure.is_none(), "nothing gives the figure {}", figure.unwrap_or_default());
                Ok(draft.with(run, &place.source, &text)?.with_exports(run, &asked))
            });
            drafts.push(made.map_err(|error| format!("{error:#}")));
        }
        Ok(drafts)
    }

    fn slips(&self, run: &Run) -> Vec<Result<Draft, String>> {
        let is_running = self.evidence.failure.as_ref().is_some_and(|failure| !output::is_broken(&failure.output));
        let places = self.places.iter().chain(&self.evidence.places).take(if is_running { SLIP_PLACES } else { 0 });
        let slips = places.flat_map(|place| code::mutants(&place.source, &place.lines).map(move |text| (place, text)));
        slips.take(120).filter_map(|(place, text)| Draft::default().with(run, &place.source, &text).ok()).map(Ok).collect()
    }

    /// Whether a failed candidate is worth building on: it fails less than its base, or only at places that it has not
    /// reached yet, or it is too large to write again.
    fn is_progress(&self, run: &Run, draft: &Draft, failure: &Failure) -> bool {
        let places = output::places(&failure.output, &reading::project(run, &reading::unchanged(run)).files);
        let is_elsewhere = !places.is_empty() && places.iter().all(|(path, line)| !draft.has_written(path, *line));
        let is_in_test = places.iter().any(|(path, _)| Role::of(path.as_ref(), &[]) == Role::Test);
        let before = self.evidence.failure.as_ref().filter(|before| before.command == failure.command);
        let (old, new) = (before.map(|before| output::faults(&before.output)).unwrap_or_default(), output::faults(&failure.output));
        match (before.is_some_and(|before| output::is_broken(&before.output)), output::is_broken(&failure.output)) {
            _ if self.places.len() > 1 => true,
            (true, false) => true,
            (true, true) => is_elsewhere && !old.is_subset(&new),
            (false, true) => is_elsewhere && !is_in_test,
            (false, false) => new.len() < old.len() && new.is_subset(&old),
        }
    }
}
