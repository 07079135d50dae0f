//! Chooses what each round of a change tries, and judges its candidates. With a check to judge them, many short and
//! independent candidates get a small model further than telling it of its mistakes, which it repeats.

use super::draft::Draft;
use super::finish::Graded;
use super::plan;
use super::writer::{self, Candidate, Draw, Writer};
use crate::agent::run::Run;
use crate::code;
use crate::index::Role;
use crate::languages::output;
use crate::workflows::attempt::{Fault, Job, SAMPLES, Verdict};
use crate::workflows::gather::{self, Place};
use crate::workflows::prove::{self, Demand, Failure, Proof};
use anyhow::Result;
use std::time::{Duration, Instant};

const MOST_ROUNDS: usize = 16;
const PATCH_SAMPLES: usize = 11;
/// New code is short, and has no old lines for a patch.
const ADDITION_SAMPLES: usize = 7;
const SLIP_TIME: Duration = Duration::from_secs(10);
const SLIP_PLACES: usize = 5;
const LEADING_LINES: usize = 2;
/// So many are tried even where a slow compiler takes them past their time.
const LEAST_SLIPS: usize = 12;
const MOST_SLIPS: usize = 120;

#[derive(Clone, Copy, PartialEq)]
enum Move {
    /// Writes a place that has not been tried.
    Elsewhere,
    /// Samples the last question again.
    Again,
    /// Writes the same place with the last failure in view.
    Mend,
    /// Changes a few lines, at the likeliest place that has had no patch yet.
    Patch,
    /// Changes one operator or number, which takes no model.
    Slips,
}

use Move::{Again, Elsewhere, Mend, Patch, Slips};
const WITH_A_FAILING_CHECK: &[Move] =
    &[Elsewhere, Slips, Patch, Again, Patch, Elsewhere, Patch, Patch, Elsewhere, Patch, Mend];
const WITHOUT_ONE: &[Move] = &[Elsewhere, Mend, Again, Elsewhere, Mend];
const AFTER_A_STEP_FORWARD: &[Move] = &[Elsewhere, Patch, Patch];

/// The tries that start from one draft.
struct Line<'a> {
    writer: Writer<'a>,
    moves: &'static [Move],
    /// The files to change. With none, the change may be at any place.
    files: Vec<String>,
    /// Whether the task is to add a definition or a section.
    adds: bool,
    places: Vec<Place>,
    /// The titles of the places that have been written, and of those that have been patched.
    tried: Vec<String>,
    patched: Vec<String>,
}

pub struct Rounds<'a> {
    line: Line<'a>,
    /// The lines to go back to, each of which led to the next.
    earlier: Vec<Line<'a>>,
    /// A candidate of this round that failed, but less than its base.
    progress: Option<(Draft, Failure)>,
    /// Set while slips are tried.
    slips_until: Option<Instant>,
    slips_tried: usize,
    pub proof: Proof,
    /// Whether the model made up a figure that would have to be computed.
    pub has_guessed: bool,
}

impl<'a> Line<'a> {
    fn new(writer: Writer<'a>, moves: &'static [Move]) -> Self {
        Self {
            writer,
            moves,
            files: Vec::new(),
            adds: false,
            places: Vec::new(),
            tried: Vec::new(),
            patched: Vec::new(),
        }
    }

    /// Whether a failed candidate is worth building on: it fails less than its base, or is too large to write again.
    fn is_progress(&self, draft: &Draft, failure: &Failure) -> bool {
        let before = self.writer.evidence.failure.as_ref().filter(|before| before.command == failure.command);
        let (before, after) = (before.map_or("", |before| &before.output), &failure.output);
        let (old, new) = (output::faults(before), output::faults(after));
        let changed: Vec<String> = draft.code().map(|(_, now)| now.path.clone()).collect();
        if self.places.len() > 1 {
            true
        } else if output::is_broken(after) {
            // One missing definition may hide the next, but an error in the new code is a step back.
            output::is_broken(before)
                && !old.is_subset(&new)
                && (new.is_subset(&old)
                    || output::places(after, &changed).is_empty() && !output::undefined_names(after).is_empty())
        } else {
            output::is_broken(before) || new.len() < old.len() && new.is_subset(&old)
        }
    }

    /// The places where a fault can be. There are none if the failure is for want of a definition.
    fn suspects(&self) -> Vec<&Place> {
        let Writer { request, evidence, .. } = &self.writer;
        if plan::undefined(evidence).is_empty() { plan::changeable(request, evidence) } else { Vec::new() }
    }

    fn patches(&mut self, run: &mut Run, draw: Draw) -> Result<Vec<Candidate>> {
        let suspects = self.suspects();
        let mut places = self.places.iter().chain(suspects.iter().copied());
        let Some(place) = places.find(|place| !self.patched.contains(&place.title)) else { return Ok(Vec::new()) };
        let (candidates, title) = (self.writer.patch(run, place, &suspects, draw), place.title.clone());
        self.patched.push(title);
        candidates
    }

    fn slips(&self, run: &Run) -> Vec<Candidate> {
        let failure = self.writer.evidence.failure.as_ref().filter(|own| !output::is_broken(&own.output));
        let (Some(failure), suspects) = (failure, self.suspects()) else { return Vec::new() };
        let (likeliest, others) = suspects.split_at(suspects.len().min(1));
        let places = likeliest.iter().copied().chain(&self.places).chain(others.iter().copied()).take(SLIP_PLACES);
        // The lines that lead up to a crash come first.
        let before_a_crash = places.clone().filter_map(|place| {
            let frames = output::places(&failure.output, std::slice::from_ref(&place.source.path));
            let (_, line) = frames.into_iter().find(|(_, line)| place.lines.contains(line))?;
            Some((place, line.saturating_sub(LEADING_LINES).max(place.lines.start)..line + 1))
        });
        let spans = before_a_crash.chain(places.map(|place| (place, place.lines.clone())));
        let mutants = |(place, lines): (&'_ Place, _)| {
            Vec::from_iter(code::mutants(&place.source, &lines).map(|text| (place.source.clone(), text)))
        };
        let slips = spans.flat_map(mutants);
        let drafts = slips.take(MOST_SLIPS).map(|(source, text)| Draft::default().with(run, &source, &text));
        drafts.flatten().map(Ok).collect()
    }
}

impl<'a> Rounds<'a> {
    pub fn new(writer: Writer<'a>, files: Vec<String>, adds: bool) -> Self {
        let moves = if writer.evidence.failure.is_some() { WITH_A_FAILING_CHECK } else { WITHOUT_ONE };
        let proof = writer.evidence.proof.clone();
        let line = Line { files, adds, ..Line::new(writer, moves) };
        Self { line, earlier: Vec::new(), progress: None, slips_until: None, slips_tried: 0, proof, has_guessed: false }
    }

    /// Goes on from a step forward if there was one, and back to an earlier line when one is used up.
    fn next_move(&mut self, run: &Run) -> Result<Option<Move>> {
        if let Some((base, failure)) = self.progress.take() {
            let Writer { request, evidence, .. } = &self.earlier.first().unwrap_or(&self.line).writer;
            let evidence = gather::after_change(run, request, evidence, &base.stage(run)?, &failure);
            let further = Line::new(Writer { request, evidence, is_fault: true, base }, AFTER_A_STEP_FORWARD);
            self.earlier.push(std::mem::replace(&mut self.line, further));
        }
        while self.line.moves.is_empty()
            && let Some(line) = self.earlier.pop()
        {
            self.line = line;
        }
        Ok(self.line.moves.split_off_first().copied())
    }

    /// Looks for an example of the task's own that shows its fault at the chosen place. That is then the failing check.
    fn reproduce(&mut self, run: &mut Run) -> Result<()> {
        let Place { source, lines, .. } = &self.line.places[0];
        let inside = source.definitions.iter().filter(|own| own.start < lines.end && lines.start <= own.last);
        let symbols: Vec<String> = inside.map(|own| own.name.clone()).collect();
        if let Some(failure) = prove::reproduce(run, self.line.writer.request, &mut self.proof, source, &symbols)? {
            self.line.writer.evidence.failure = Some(failure);
            self.line.moves = &WITH_A_FAILING_CHECK[1..];
        }
        Ok(())
    }
}

impl Job for Rounds<'_> {
    type Candidate = Candidate;
    type Made = Graded;

    /// A fix that nothing exercises has only the model's word, so two of its replies must agree.
    fn votes(&self) -> usize {
        if self.earlier.first().unwrap_or(&self.line).writer.is_fault { 2 } else { 0 }
    }

    fn sample(&mut self, run: &mut Run, round: usize, faults: &[Fault]) -> Result<Option<Vec<Candidate>>> {
        let Some(next) = self.next_move(run)?.filter(|_| round < MOST_ROUNDS) else { return Ok(None) };
        self.slips_until = (next == Slips).then(|| Instant::now() + SLIP_TIME);
        if next == Elsewhere {
            let Line { writer, files, tried, adds, places, .. } = &mut self.line;
            *places = plan::places(run, writer.request, &writer.evidence, files, tried, *adds)?;
            tried.extend(places.iter().map(|place| place.title.clone()));
            if round == 0 && writer.is_fault && writer.evidence.failure.is_none() {
                self.reproduce(run)?;
            }
        }
        let Line { writer, places, tried, .. } = &self.line;
        let has_judge = writer.evidence.failure.is_some();
        let draw = |samples: usize| Draw { samples, seed: round as u64 * 101 };
        let is_addition = has_judge && places.iter().all(|place| place.lines.is_empty());
        let candidates = match (next, faults.last()) {
            (Slips, _) => self.line.slips(run),
            (Patch, _) if !is_addition => self.line.patches(run, draw(PATCH_SAMPLES))?,
            (Patch | Again, _) if is_addition => writer.write(run, places, "", draw(ADDITION_SAMPLES))?,
            // Drafts make one greedy reply cheap, and it is often right.
            (Elsewhere, _) if has_judge || tried.len() == places.len() && !writer.is_fault => {
                writer.write(run, places, "", Draw::default())?
            }
            (Mend, Some(fault)) => writer.write(run, places, &fault.lesson(), draw(SAMPLES))?,
            _ => writer.write(run, places, "", draw(SAMPLES))?,
        };
        self.has_guessed |= candidates.iter().any(writer::is_guess);
        Ok(Some(candidates))
    }

    fn run(&mut self, run: &mut Run, candidate: &Candidate) -> Result<Verdict<Graded>> {
        self.slips_tried += usize::from(self.slips_until.is_some());
        if self.slips_tried > LEAST_SLIPS && self.slips_until.is_some_and(|end| Instant::now() > end) {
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
        let grade = self.proof.grade(run, self.line.writer.request, &stage, &draft.symbols())?;
        let Some(failure) = grade.failure.clone() else {
            let verdict = if grade.exercised.is_empty() { Verdict::Sound } else { Verdict::Proved };
            return Ok(verdict(Graded { draft, grade }));
        };
        let fault = Fault { attempt: stage.diff(), cause: failure.cause() };
        let only_breaks_a_test = failure.demand == Demand::DoNoHarm
            && !output::is_broken(&failure.output)
            && !draft.code().any(|(_, now)| now.role() == Role::Test);
        if self.slips_until.is_some() {
            return Ok(Verdict::Dropped);
        } else if self.progress.is_none() && self.line.is_progress(&draft, &failure) {
            self.progress = Some((draft.clone(), failure));
            if !only_breaks_a_test {
                return Ok(Verdict::Closer(fault));
            }
        }
        Ok(if only_breaks_a_test { Verdict::Doubtful(Graded { draft, grade }, fault) } else { Verdict::Failed(fault) })
    }

    fn agree(&self, one: &Graded, other: &Graded) -> bool {
        one.draft == other.draft
    }

    fn show(&self, graded: &Graded) -> String {
        graded.draft.changed_lines()
    }
}
