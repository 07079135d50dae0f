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
use super::prove::{self, Demand, Failure};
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
const CHANGE: &str = "Write it again with the change that the task asks for.";
const MEND: &str =
    "Say in one sentence what is wrong in that code, and what it has to be. Then write the corrected code.";
const MOST_ROUNDS: usize = 10;
const SLIP_TIME: Duration = Duration::from_secs(15);
const SLIP_PLACES: usize = 5;

#[derive(Clone, Copy, PartialEq)]
enum Move {
    /// At a place that has not been tried.
    Elsewhere,
    /// At the same place, several times, with the last failure in view.
    Again,
    /// At the first place again, once, after reasoning about it. That takes as long as several other moves.
    Reason,
    /// Each change of one operator or number, which tests try faster than a model writes one candidate.
    Slips,
    /// Gives up the candidate that was built on.
    StartOver,
}

const WITH_A_FAILING_CHECK: [Move; 7] =
    [Move::Elsewhere, Move::Slips, Move::Again, Move::Elsewhere, Move::Elsewhere, Move::Reason, Move::Elsewhere];
const WITHOUT_ONE: [Move; 4] = [Move::Elsewhere, Move::Again, Move::Elsewhere, Move::Again];

pub fn write(run: &mut Run, request: &Request, evidence: &mut Evidence, action: Action) -> Result<Outcome> {
    let files = plan::files(run, request, evidence, action == Action::Create)?;
    let is_long_data =
        |path: &String| reading::kind(run, path).is_some() && reading::bytes(run, path) > RETYPED_DATA_BYTES;
    let is_table = |path: &String| tables::kind(path.as_ref()) == Some(Kind::Table);
    let from_data = evidence.tables.as_ref().is_some_and(|tables| {
        tables.paths.iter().any(is_long_data) || files.iter().any(|path| is_table(path) && !tables.paths.contains(path))
    });
    if from_data && evidence.failure.is_none() && !files.iter().any(languages::is_code) {
        return Ok(Outcome::NeedsMore(Action::Query));
    }
    let moves = if evidence.failure.is_some() { &WITH_A_FAILING_CHECK[..] } else { &WITHOUT_ONE };
    let is_fault = action == Action::Fix || evidence.failure.is_some();
    let adds = !is_fault && plan::adds(run, request, evidence, &files)?;
    let state = State { evidence: evidence.clone(), files, adds, ..State::default() };
    let moves = moves.iter().rev().copied().collect();
    let mut job = Writing {
        request,
        is_fault,
        state,
        start: None,
        moves,
        progress: None,
        reasons: false,
        slips_until: None,
        wants_figure: false,
    };
    let choice = attempt::attempt(run, &mut job)?;
    evidence.proof = job.state.evidence.proof;
    match choice {
        Choice::Made(graded) => finish::propose(run, request, &mut evidence.proof, graded)?.apply(run),
        // Only the user knows whether a test that a wanted change breaks is outdated.
        Choice::None(_, Some(graded)) if action != Action::Fix => {
            finish::propose(run, request, &mut evidence.proof, graded)?.apply(run)
        }
        Choice::None(..) if job.wants_figure && !evidence.sources.is_empty() => Ok(Outcome::NeedsMore(Action::Query)),
        Choice::None(failure, _) => Ok(Outcome::Failed(failure)),
    }
}

/// What candidates are written from.
#[derive(Default)]
struct State {
    evidence: Evidence,
    /// An earlier candidate that was a step forward. It may be empty.
    base: Draft,
    files: Vec<String>,
    /// Whether the task is to add a definition or a section.
    adds: bool,
    places: Vec<Place>,
    tried: Vec<String>,
}

struct Writing<'a> {
    request: &'a Request,
    /// Whether the task is to mend something.
    is_fault: bool,
    state: State,
    /// The state to start over from, while an earlier candidate is built on.
    start: Option<State>,
    /// What is left to try, the next last.
    moves: Vec<Move>,
    /// A candidate of this round that failed, but less than its base.
    progress: Option<(Draft, Failure)>,
    reasons: bool,
    /// Set while slips are tried.
    slips_until: Option<Instant>,
    /// Whether the model made up a figure that would have to be computed.
    wants_figure: bool,
}

impl Job for Writing<'_> {
    /// A draft, or why the model's reply makes none.
    type Candidate = Result<Draft, Fault>;
    type Made = Graded;

    /// A fix that nothing exercises has only the model's word, so two of its replies must agree.
    fn votes(&self) -> usize {
        1 + usize::from(self.is_fault)
    }

    fn sample(&mut self, run: &mut Run, round: usize, faults: &[Fault]) -> Result<Option<Vec<Self::Candidate>>> {
        let mut lesson = faults.last().map(Fault::lesson).unwrap_or_default();
        if let Some((draft, failure)) = self.progress.take() {
            let mut evidence = gather::after_change(
                run,
                self.request,
                &self.start.as_ref().unwrap_or(&self.state).evidence,
                &draft.stage(run)?,
                &failure,
            );
            evidence.proof = self.state.evidence.proof.clone();
            let further = State { evidence, base: draft, ..State::default() };
            let state = std::mem::replace(&mut self.state, further);
            if self.start.is_none() {
                self.start = Some(state);
                self.moves.push(Move::StartOver);
            }
            self.moves
                .truncate(self.moves.iter().rposition(|own| *own == Move::StartOver).map_or(0, |index| index + 1));
            self.moves.extend([Move::Again, Move::Elsewhere]);
        }
        let Some(next) = self.moves.pop().filter(|_| round < MOST_ROUNDS) else { return Ok(None) };
        self.reasons = next == Move::Reason && run.session.can_reason;
        self.slips_until = (next == Move::Slips).then(|| Instant::now() + SLIP_TIME);
        let state = &mut self.state;
        match next {
            Move::Slips => return Ok(Some(self.slips(run))),
            Move::StartOver => {
                self.state = self.start.take().unwrap_or_default();
                return Ok(Some(Vec::new()));
            }
            Move::Elsewhere => {
                state.places =
                    plan::places(run, self.request, &state.evidence, &state.files, &state.tried, state.adds)?;
                state.tried.extend(state.places.iter().map(|place| place.title.clone()));
                lesson.clear();
                if round == 0 && self.is_fault && state.evidence.failure.is_none() {
                    self.reproduce(run)?;
                }
            }
            // The same question would only get the same replies, and count them twice.
            Move::Again if lesson.is_empty() && state.evidence.failure.is_none() => return Ok(Some(Vec::new())),
            Move::Again => {}
            Move::Reason => {
                state.places = plan::places(run, self.request, &state.evidence, &state.files, &[], state.adds)?;
                lesson = faults.first().map(Fault::lesson).unwrap_or_default();
            }
        }
        // Each place sees what was written at the others, and only the last is sampled.
        let Some((last, earlier)) =
            self.state.places.clone().split_last().map(|(last, earlier)| (last.clone(), earlier.to_vec()))
        else {
            return Ok(None);
        };
        let mut draft = self.state.base.clone();
        for place in &earlier {
            match self.rewrite(run, &draft, place, &lesson, 0)?.into_iter().next() {
                Some(Ok(further)) => draft = further,
                refused => return Ok(Some(refused.into_iter().collect())),
            }
        }
        let is_first = self.state.tried.len() == self.state.places.len() && next == Move::Elsewhere;
        let needs_votes = self.is_fault && self.state.evidence.failure.is_none();
        let samples = if is_first && !needs_votes || self.reasons { 0 } else { SAMPLES };
        self.rewrite(run, &draft, &last, &lesson, samples).map(Some)
    }

    fn run(&mut self, run: &mut Run, candidate: &Self::Candidate) -> Result<Verdict<Graded>> {
        if self.slips_until.is_some_and(|end| Instant::now() > end) {
            return Ok(Verdict::Dropped);
        }
        let draft = match candidate {
            Ok(draft) => draft.clone(),
            Err(fault) => return Ok(Verdict::Failed(fault.clone())),
        };
        let stage = match draft.stage(run) {
            Ok(stage) => stage,
            Err(error) => return Ok(Verdict::Failed(Fault { attempt: String::new(), cause: format!("{error:#}") })),
        };
        let grade = self.state.evidence.proof.grade(run, self.request, &stage, &draft.symbols())?;
        let Some(failure) = grade.failure.clone() else {
            return Ok(if grade.exercised.is_empty() { Verdict::Sound } else { Verdict::Proved }(Graded {
                draft,
                grade,
            }));
        };
        if self.slips_until.is_some() {
            return Ok(Verdict::Dropped);
        } else if self.progress.is_none() && self.is_progress(run, &failure) {
            self.progress = Some((draft.clone(), failure.clone()));
        }
        let fault = Fault { attempt: stage.diff(), cause: failure.cause() };
        let only_breaks_a_test = failure.demand == Demand::DoNoHarm
            && !output::is_broken(&failure.output)
            && !draft.code().any(|(_, now)| now.role() == Role::Test);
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
    /// Looks for an example of the task's own that shows its fault at the chosen place. That is then the failing check.
    fn reproduce(&mut self, run: &mut Run) -> Result<()> {
        let Place { source, lines, .. } = self.state.places[0].clone();
        let inside = source.definitions.iter().filter(|own| own.start < lines.end && lines.start <= own.last);
        let symbols: Vec<String> = inside.map(|own| own.name.clone()).collect();
        if let Some(failure) = prove::reproduce(run, self.request, &mut self.state.evidence.proof, &source, &symbols)? {
            self.state.evidence.failure = Some(failure);
            self.moves = WITH_A_FAILING_CHECK[1..].iter().rev().copied().collect();
        }
        Ok(())
    }

    /// Has the model write one place, and gives `draft` with each reply in it.
    fn rewrite(
        &mut self,
        run: &mut Run,
        draft: &Draft,
        place: &Place,
        lesson: &str,
        samples: usize,
    ) -> Result<Vec<Result<Draft, Fault>>> {
        let source = draft.current(&place.source);
        let here = |other: &Place| code::moved(&other.source.text, &source.text, &other.lines);
        let (lines, path, undefined) = (here(place), &source.path, plan::undefined(&self.state.evidence).join(", "));
        let old = Piece::at(&source, &lines, false).code;
        let is_known = self.state.evidence.places.iter().any(|other| other.source.path == *path);
        let opening = if is_known { String::new() } else { gather::opening_of_a_sibling(run, path) };
        let request = if source.text.trim().is_empty() {
            format!("{opening}Write all that the new file {path} holds.")
        } else if !lines.is_empty() {
            // A small model heeds what it has read last, so the failure follows the code once more.
            let failure =
                self.state.evidence.failure.as_ref().map(|failure| failure.cause() + "\n").unwrap_or_default();
            format!(
                "This is {}:\n{}\n{failure}{}",
                place.title,
                source.fenced(&old),
                if self.is_fault { MEND } else { CHANGE }
            )
        } else if let Some(class) = code::class_named_in(&source, &self.request.text).filter(|_| undefined.is_empty()) {
            format!("Write only the new member that the task adds inside `{class}` in {path}, like its other members.")
        } else if undefined.is_empty() {
            format!("{opening}Write only the new lines that the task adds to {path}.")
        } else {
            format!(
                "{undefined} is not defined yet. Write only its definition for {path}, so that the code that uses it works."
            )
        };
        let so_far = if *draft == self.state.base {
            String::new()
        } else {
            format!("Written so far:\n{}", draft.stage(run)?.diff())
        };
        let lead = if self.is_fault && !lines.is_empty() { "Cause:" } else { "" };
        let is_second_try = !lesson.is_empty() && !lines.is_empty() && self.state.evidence.failure.is_some();
        let evidence = if is_second_try { &self.state.evidence.without_places() } else { &self.state.evidence };
        let limit = if source.text.trim().is_empty() { usize::MAX } else { 500 + old.len() / 2 };
        let question = evidence.question(
            run,
            self.request,
            &paragraphs([so_far, lesson.into(), request]),
            block_form(lead, "[a-z+]*", &old),
            limit,
        );
        let given =
            Figures::of(&format!("{0} {1} {2}", question.text, question.text.replace(',', " "), prompt::today()));
        let seen: Vec<_> =
            self.state.evidence.places.iter().filter(|other| other.source.path == *path).map(here).collect();
        let asked = format!("{} {undefined}", self.request.text);
        let mut drafts = Vec::new();
        for reply in aside::ask_all(run, Aside { samples, reasons: self.reasons, ..question })? {
            let mut reply =
                Reply { code: block(&reply).1, lines: lines.clone(), seen: &seen, asked: &asked, with_comments: false };
            let mut text = reply.merged(&source);
            if source.text.is_empty()
                && reply.code.trim().is_empty()
                && (self.state.places.len() > 1
                    || self.request.is(run, "Is the new file empty?", ["empty", "not empty"])?)
            {
                text = Ok(String::new());
            }
            if text.as_ref().is_err_and(|error| error.is::<Unchanged>())
                && !self.is_fault
                && self.request.is_about_comments(run)?
            {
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
            drafts.push(made.map_err(|error| {
                let attempt = if error.is::<Unchanged>() { "" } else { reply.code };
                Fault { attempt: attempt.into(), cause: format!("{error:#}") }
            }));
        }
        Ok(drafts)
    }

    fn slips(&self, run: &Run) -> Vec<Result<Draft, Fault>> {
        let is_running =
            self.state.evidence.failure.as_ref().is_some_and(|failure| !output::is_broken(&failure.output));
        let (likeliest, others) = self.state.evidence.places.split_at(self.state.evidence.places.len().min(1));
        let places = likeliest.iter().chain(&self.state.places).chain(others);
        let places = places.take(if is_running { SLIP_PLACES } else { 0 });
        let slips = places.flat_map(|place| code::mutants(&place.source, &place.lines).map(move |text| (place, text)));
        slips
            .take(120)
            .filter_map(|(place, text)| Draft::default().with(run, &place.source, &text).ok())
            .map(Ok)
            .collect()
    }

    /// Whether a failed candidate is worth building on: it fails less than its base, or it only does not
    /// compile yet, or it is too large to write again.
    fn is_progress(&self, run: &Run, failure: &Failure) -> bool {
        let places = output::places(&failure.output, &reading::project(run, &reading::unchanged(run)).files);
        let is_in_test = places.iter().any(|(path, _)| Role::of(path.as_ref(), &[]) == Role::Test);
        let before = self.state.evidence.failure.as_ref().filter(|before| before.command == failure.command);
        let (old, new) =
            (before.map(|before| output::faults(&before.output)).unwrap_or_default(), output::faults(&failure.output));
        let was_broken = before.is_some_and(|before| output::is_broken(&before.output));
        match (was_broken, output::is_broken(&failure.output)) {
            _ if self.state.places.len() > 1 => true,
            (true, false) => true,
            // A compiler says exactly what is wrong, so that is cheaper to mend than to write anew.
            (true, true) => !new.is_subset(&old) && !old.is_subset(&new),
            (false, true) => !is_in_test,
            (false, false) => new.len() < old.len() && new.is_subset(&old),
        }
    }
}
