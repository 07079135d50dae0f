//! The parts of files that a change is likely to belong in, and the failing tests that lead there.

use super::{BUDGET, Evidence, FURTHER, named, search};
use crate::agent::run::Run;
use crate::code::relevance::{Clues, Ranked, rank};
use crate::code::{self, Part, Source, failing};
use crate::index::Role;
use crate::languages::{self, Project, output};
use crate::protocol::How;
use crate::stage::Stage;
use crate::tables::Kind;
use crate::tools::{Passage, Trial};
use crate::units::tokens;
use crate::workflows::prove::Failure;
use crate::workflows::reading::{self, project, unchanged};
use crate::workflows::request::Request;
use anyhow::Result;
use std::rc::Rc;

/// Of a larger project, the files nearest to those that the task leads to are ranked.
const RANKED_BYTES: usize = 2_000_000;
/// Without a failure to go by, a part needs this share of the best score to be shown.
const LEAST_SHARE: f32 = 0.5;
/// With this many times the score of the second part, the first is tried without asking.
const CLEAR_LEAD: f32 = 1.3;
/// Of a long text, so that lines can be added in their style.
const END_LINES: usize = 4;
/// If the failing tests run no more functions than these, little else is shown.
const FEW_SUSPECTS: usize = 3;
const SHOWN_PARTS: usize = 24;

/// Reads the project's own code, and with `with_text` its other files, beginning with `leads` and their folders.
fn load(project: &Project, leads: &[String], with_text: bool) -> Vec<Rc<Source>> {
    let is_own = |path: &&String| {
        let is_wanted = languages::is_code(path) || with_text && crate::tables::kind(path.as_ref()).is_none();
        leads.contains(path) || is_wanted && Role::of(path.as_ref(), &[]) == Role::Main
    };
    let nearness = |path: &str| {
        leads.iter().map(|lead| lead.bytes().zip(path.bytes()).take_while(|(one, other)| one == other).count()).max()
    };
    let mut paths: Vec<&String> = project.files.iter().filter(is_own).collect();
    paths.sort_by_cached_key(|path| {
        (!leads.contains(path), !languages::is_code(path), std::cmp::Reverse(nearness(path)), *path)
    });
    let mut room = RANKED_BYTES;
    let texts = paths.into_iter().filter_map(|path| Some((path, (project.read)(path)?)));
    let fitting = texts
        .take_while(|(_, text)| room.checked_sub(text.len().min(RANKED_BYTES / 2)).map(|rest| room = rest).is_some());
    fitting.map(|(path, text)| Rc::new(Source::new(path, &text))).collect()
}

fn add_ranked(evidence: &mut Evidence, ranked: &[Ranked], least_share: f32, limit: usize) {
    let least = ranked.first().map_or(0.0, |best| best.score * least_share);
    let (mut shown, known) = (0, evidence.places.len());
    for Ranked { source, part, .. } in ranked.iter().take(3 * SHOWN_PARTS).take_while(|own| own.score >= least) {
        shown += usize::from(shown < SHOWN_PARTS && evidence.add_part(source, part, limit));
    }
    if let ([best, second, ..], Some(place)) = (ranked, evidence.places.get_mut(known)) {
        place.is_sure = place.lines == best.part.lines && best.score > second.score * CLEAR_LEAD;
    }
}

fn ranked_for(run: &Run, request: &Request, keywords: &str, leads: &[String]) -> Vec<Ranked> {
    // The words of a path say which file is meant, and nothing about the place in it.
    let without_paths = |text: &str| request.named.all().fold(text.to_owned(), |text, path| text.replace(path, ""));
    let clues = Clues { task: without_paths(&request.text), keywords: without_paths(keywords), ..Clues::default() };
    rank(&load(&project(run, &unchanged(run)), leads, true), &clues)
}

pub fn likeliest_file(run: &Run, request: &Request) -> Option<String> {
    let paths = ranked_for(run, request, "", &request.named.files).into_iter().map(|ranked| ranked.source.path.clone());
    request.named.files.iter().cloned().chain(paths).find(|path| languages::is_code(path))
}

pub fn add_for_words(run: &Run, request: &Request, evidence: &mut Evidence, words: &str, limit: usize) {
    add_ranked(evidence, &ranked_for(run, request, words, &request.named.files), LEAST_SHARE, limit);
}

/// The likeliest parts of each named file, or with none those of the whole project.
pub fn add_for_task(run: &mut Run, request: &Request, evidence: &mut Evidence) -> Result<()> {
    let named = &request.named.files;
    for path in named.iter().filter(|path| reading::kind(run, path) == Some(Kind::Table)).collect::<Vec<_>>() {
        named::add_if_short(run, evidence, path)?;
    }
    let is_long = |path: &&String| reading::bytes(run, path) > named::SHORT_BYTES && reading::kind(run, path).is_none();
    let long: Vec<&String> = named.iter().filter(is_long).collect();
    // A definition that the task names says better than any search where the change belongs.
    let has_function =
        evidence.places.iter().any(|place| !named.is_empty() || code::is_function(&place.source, &place.lines));
    if long.is_empty() && has_function || evidence.is_all_data() && !named.is_empty() {
        return Ok(());
    }
    evidence.keywords = search::keywords(run, request, "", 0)?.concat();
    let mut leads = named.clone();
    if named.is_empty() {
        leads.extend(
            search::search(run, &request.text, &evidence.keywords, ".")?
                .into_iter()
                .map(|passage| passage.source)
                .take(3),
        );
        leads.retain(|path| Role::of(path.as_ref(), &[]) == Role::Main);
    }
    let mut ranked = ranked_for(run, request, &evidence.keywords, &leads);
    if named.is_empty() {
        add_ranked(evidence, &ranked, LEAST_SHARE, BUDGET * 2 / 3);
    }
    for (number, path) in long.iter().enumerate() {
        let own: Vec<Ranked> = ranked.extract_if(.., |ranked| ranked.source.path == **path).collect();
        if own.is_empty() {
            // It is guarded, or its text has to be extracted.
            search::add_from(run, request, evidence, std::slice::from_ref(path))?;
        }
        let most = if languages::is_code(path) { BUDGET / 3 } else { BUDGET / 6 };
        let share = (BUDGET.saturating_sub(evidence.tokens()) / (long.len() - number)).min(most);
        add_ranked(evidence, &own, LEAST_SHARE / 2.0, evidence.tokens() + share);
        if let Some(Ranked { source, .. }) = own.first().filter(|best| !best.source.is_code()) {
            let end = source.lines().len();
            evidence.add_part(source, &Part::of(end.saturating_sub(END_LINES)..end, "the end".into()), usize::MAX);
        }
    }
    Ok(())
}

/// What the task says of the change. A line on the check that has to pass has other words than the code.
fn subject(request: &Request, failure: &Failure) -> String {
    let others: Vec<&str> = request.text.lines().filter(|line| !line.contains(&failure.command)).collect();
    if others.concat().trim().is_empty() { request.text.replace(&failure.command, "") } else { others.join("\n") }
}

/// The code that a failure leads to, then its failing tests, then what it printed. What matters most stands last.
pub fn add_for_failure(run: &mut Run, request: &Request, evidence: &mut Evidence, failure: Failure) -> Result<()> {
    let project = project(run, &unchanged(run));
    let (mut clues, tests) =
        failing::clues(&project, &subject(request, &failure), &failure.output, |path| evidence.proof.runs(path));
    let mut is_traced = false;
    if let Some(command) =
        languages::traced(&failure.command, &failure.output).filter(|_| !output::is_broken(&failure.output))
    {
        let traced = evidence.proof.trial(run, Trial::test(&command, &unchanged(run)))?;
        let mut suspects: Vec<_> = traced.iter().flat_map(|ran| languages::suspects(&ran.output)).collect();
        suspects.retain(|own| Role::of(own.path.as_ref(), &[]) != Role::Test && !evidence.proof.runs(&own.path));
        let best = suspects.first().map_or(1, |own| own.score.max(1)) as f32;
        is_traced = (1..=FEW_SUSPECTS).contains(&suspects.len());
        // What more of the passing tests run as well says much less.
        clues
            .frames
            .extend(suspects.into_iter().map(|own| (own.path, own.line, 0.7 * (own.score as f32 / best).powi(4))));
    }
    let mut leads: Vec<String> =
        clues.frames.iter().map(|(path, ..)| path).chain(&request.named.files).cloned().collect();
    leads.extend(clues.test_files.iter().map(|file| file.path.clone()));
    let mut sources = load(&project, &leads, false);
    let has_other_code = sources.iter().any(|source| source.role() != Role::Test && !evidence.proof.runs(&source.path));
    // A script that fails by itself is both the test and the thing to mend.
    let is_test =
        |source: &Source| source.role() == Role::Test || clues.test_files.iter().any(|file| file.path == source.path);
    sources.retain(|source| !has_other_code || !is_test(source));
    let mut closing = Evidence::default();
    for (source, part) in &tests {
        closing.add_part(source, part, if closing.passages.is_empty() { BUDGET } else { BUDGET / 8 });
    }
    closing.passages.push(Passage::of_text("what the check prints", &failure.cause()));
    evidence.passages.retain(|passage| passage.source == "memory");
    evidence.places.clear();
    evidence.listing.clear();
    // A compiler names the place of the fault, which a test does not.
    let least_share = if is_traced || output::is_broken(&failure.output) { LEAST_SHARE } else { 0.0 };
    let mut ranked = rank(&sources, &clues);
    // The test says what is wanted, so the room is better spent on more code than on what its comments promise.
    ranked.iter_mut().for_each(|own| own.part.hide_leading_comment(&own.source));
    add_ranked(evidence, &ranked, least_share, BUDGET - closing.tokens());
    evidence.passages.reverse();
    closing.passages.into_iter().for_each(|passage| _ = evidence.add(passage, usize::MAX));
    evidence.failure = Some(failure);
    Ok(())
}

/// The evidence with a change that is kept although it does not pass yet, and with what its failure leads to.
pub fn after_change(run: &Run, request: &Request, first: &Evidence, stage: &Stage, failure: &Failure) -> Evidence {
    let (project, mut evidence) = (project(run, stage), first.clone());
    let (clues, _) =
        failing::clues(&project, &subject(request, failure), &failure.output, |path| first.proof.runs(path));
    let changed: Vec<String> = stage.files().into_iter().map(|file| file.path).collect();
    let leads: Vec<String> = clues.frames.iter().map(|(path, ..)| path).chain(&changed).cloned().collect();
    let mut sources = load(&project, &leads, false);
    sources.retain(|source| source.role() != Role::Test || changed.contains(&source.path));
    let closing = Passage::of_text("the change so far", &format!("{}With it, {}", stage.diff(), failure.cause()));
    let known = evidence.places.len();
    add_ranked(
        &mut evidence,
        &rank(&sources, &clues),
        LEAST_SHARE,
        first.tokens() + FURTHER.saturating_sub(tokens(&closing.render())).max(FURTHER / 2),
    );
    evidence.places.rotate_left(known);
    evidence.passages.push(closing);
    evidence.new_files =
        stage.files().into_iter().filter(|file| file.how == How::Created).map(|file| file.path).collect();
    evidence.failure = Some(failure.clone());
    evidence
}
