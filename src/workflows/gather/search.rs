//! Passages that a ranked search finds: in the files, in the input, in ingested documents and in past runs.

use super::{BUDGET, Evidence, FURTHER, named};
use crate::agent::aside;
use crate::agent::declarations::RECALL;
use crate::agent::kit::stems;
use crate::agent::run::Run;
use crate::documents::Place;
use crate::protocol::tool_names::{READ_FILE, SEARCH};
use crate::protocol::{Aside, Form};
use crate::tables::Kind;
use crate::tools::{Data, Passage};
use crate::workflows::reading;
use crate::workflows::request::Request;
use crate::{index, memory};
use anyhow::Result;
use serde_json::json;

/// What a first search may add to the evidence.
const FOUND: usize = 1300;
/// The end of a long input, where a build or a test run says how it went.
const TAIL_LINES: usize = 8;
/// A file that names more others than this is not just a pointer to them.
const POINTED_FILES: usize = 2;

pub fn add(run: &mut Run, request: &Request, evidence: &mut Evidence) -> Result<()> {
    named::correct(run, request, evidence)?;
    let mut sources = evidence.sources.clone();
    if let [source] = &sources[..]
        && reading::bytes(run, source) <= named::SHORT_BYTES
    {
        named::add_if_short(run, evidence, source)?;
        let mut pointed = run
            .mentions(
                &evidence
                    .passages
                    .iter()
                    .flat_map(|own| &own.lines)
                    .map(|(_, line)| format!("{line}\n"))
                    .collect::<String>(),
            )
            .files;
        // A file must not be able to make us ask for a secret.
        pointed.retain(|path| path != source && !run.environment().guards(READ_FILE, path));
        sources.extend(if pointed.len() <= POINTED_FILES { pointed } else { Vec::new() });
    }
    let is_short = |source: &String| reading::bytes(run, source) <= named::SHORT_BYTES;
    if sources.is_empty() || !sources.iter().all(is_short) {
        let guesses = keywords(run, request, "", 2)?;
        evidence.keywords = guesses.first().cloned().unwrap_or_default();
        add_from(run, request, evidence, &sources)?;
        // The question's own words can crowd out what only other words find.
        let limit = evidence.tokens() + FURTHER / 2;
        let others = search_each(run, &guesses.get(1..).unwrap_or_default().join(", "), "", &sources)?;
        others.into_iter().for_each(|passage| _ = evidence.add(passage, limit));
    } else {
        add_from(run, request, evidence, &sources)?;
    }
    let documents = run
        .bench
        .long_term
        .as_ref()
        .map(|own| own.relevant(memory::Kind::Passage, &request.text, &run.bench.scope(), 1));
    if sources.is_empty() && documents.is_some_and(|found| !found.is_empty()) {
        evidence.passages.extend(recall(run, request, "documents")?);
    }
    Ok(())
}

/// The best passages of the `sources`, and the end of the input.
pub fn add_from(run: &mut Run, request: &Request, evidence: &mut Evidence, sources: &[String]) -> Result<()> {
    let limit = (evidence.tokens() + FOUND).min(BUDGET);
    for passage in search_each(run, &request.text, &evidence.keywords, sources)? {
        evidence.add(passage, limit);
    }
    if let Some(input) = &run.input {
        let lines = (1..).zip(input.whole.lines()).skip(input.whole.lines().count().saturating_sub(TAIL_LINES));
        let lines = lines.map(|(number, line)| (Some(Place::Line(number)), crate::units::brief(line, 200))).collect();
        evidence.add(Passage { source: "input".into(), context: String::new(), lines }, usize::MAX);
    }
    Ok(())
}

/// The passages that have several of the task's own words, from its long files or else from the workspace.
pub fn add_with_its_words(run: &mut Run, request: &Request, evidence: &mut Evidence) -> Result<()> {
    let mut long = evidence.sources.clone();
    long.retain(|source| reading::bytes(run, source) > named::SHORT_BYTES);
    if stems(&request.text).len() > 1
        && (evidence.sources.is_empty() && request.named.attached.is_empty() || !long.is_empty())
    {
        let (limit, words) = ((evidence.tokens() + FOUND).min(BUDGET), stems(&request.text));
        let mut found = search_each(run, &request.text, "", &long)?;
        found.retain(|passage| stems(&passage.render()).intersection(&words).count() > 1);
        found.into_iter().for_each(|passage| _ = evidence.add(passage, limit));
    }
    Ok(())
}

/// A search with other words. It also looks in the project's manifests, whose terse keys seldom rank beside prose.
pub fn add_further(run: &mut Run, request: &Request, evidence: &mut Evidence) -> Result<()> {
    let (words, limit) = (keywords(run, request, &evidence.keywords, 0)?.concat(), evidence.tokens() + FURTHER);
    let mut manifests = run.environment().workspace.files();
    manifests.retain(|name| {
        !name.contains('/') && index::is_manifest(name.as_ref()) && !run.environment().guards(READ_FILE, name)
    });
    let mut found = Vec::new();
    if evidence.sources.is_empty() && !manifests.is_empty() {
        found = search_each(run, &request.text, &format!("{}, {words}", evidence.keywords), &manifests)?;
        found.truncate(2);
    }
    found.extend(search_each(run, &words, "", &evidence.sources)?);
    found.into_iter().for_each(|passage| _ = evidence.add(passage, limit));
    Ok(())
}

/// This session's earlier tasks, and the journals of others.
pub fn add_past_runs(run: &mut Run, request: &Request, evidence: &mut Evidence) -> Result<()> {
    for exchange in &run.session.state.exchanges {
        let text = format!("Task: {}\nEnded: {}", aside::quoted(&exchange.task), aside::quoted(&exchange.answer));
        evidence.passages.push(Passage::of_text("this session", &text));
    }
    evidence.passages.extend(recall(run, request, "runs")?);
    Ok(())
}

fn recall(run: &mut Run, request: &Request, store: &str) -> Result<Vec<Passage>> {
    if run.bench.long_term.is_none() || !run.may_use(RECALL) {
        return Ok(Vec::new());
    }
    let query: String = request.text.chars().take(300).collect();
    Ok(match &reading::call(run, RECALL, json!({"query": query, "only": store}))?.data {
        Data::Passages(passages) => passages.clone(),
        _ => Vec::new(),
    })
}

/// Whether the passage has at least two of the words of `text`, and a third of them.
pub fn bears_on(passage: &Passage, text: &str) -> bool {
    let words = stems(text);
    let shared = stems(&passage.render()).intersection(&words).count();
    shared >= 2 && shared * 3 >= words.len()
}

/// Lists of words that the files are likely to have where the task has others. The greedy one comes first.
pub fn keywords(run: &mut Run, request: &Request, tried: &str, samples: usize) -> Result<Vec<String>> {
    let tried = if tried.is_empty() { String::new() } else { format!("\nFound nothing with: {tried}") };
    let (text, form) = (aside::request(&request.text) + &tried, Form::Pattern(r"Search:( [^\s,]+,?){1,8}".into()));
    let answers = aside::ask_all(run, Aside { samples, ..Aside::new("keywords", text, form, 60) })?;
    Ok(answers.iter().map(|answer| answer.trim_start_matches("Search:").trim().into()).collect())
}

/// The best passages of each source in turn, or with no source those of the whole workspace but for its tables.
fn search_each(run: &mut Run, words: &str, keywords: &str, sources: &[String]) -> Result<Vec<Passage>> {
    if words.is_empty() || !run.bench.kit.has_files {
        return Ok(Vec::new());
    } else if sources.is_empty() {
        let mut found = search(run, words, keywords, ".")?;
        found.retain(|passage| reading::kind(run, &passage.source) != Some(Kind::Table));
        return Ok(found);
    }
    let mut ranked = Vec::new();
    for source in sources {
        ranked.extend(search(run, words, keywords, source)?.into_iter().enumerate());
    }
    ranked.sort_by_key(|(rank, _)| *rank);
    Ok(ranked.into_iter().map(|(_, passage)| passage).collect())
}

pub fn search(run: &mut Run, words: &str, keywords: &str, path: &str) -> Result<Vec<Passage>> {
    let mut arguments = json!({"question": words});
    if !keywords.is_empty() {
        arguments["keywords"] = keywords.into();
    }
    if path != "." {
        arguments["path"] = path.into();
    }
    let entry = reading::call(run, SEARCH, arguments)?;
    let passages = match &entry.data {
        Data::Passages(passages) => passages.clone(),
        _ if entry.is_ok() => Vec::new(),
        _ => return Err(reading::unreadable(entry)),
    };
    Ok(passages
        .into_iter()
        .map(|passage| Passage { source: reading::title(run, &passage.source), ..passage })
        .collect())
}
