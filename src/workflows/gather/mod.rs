//! Gathers the evidence for a task: first whatever it points to, and then what the chosen action needs.

mod code;
mod evidence;
mod failure;
mod git;
mod logs;
mod named;
mod project;
mod search;
mod tables;

pub use code::after_change;
pub use evidence::{Evidence, Place, Tables};
pub use git::diff;
pub use logs::logs;
pub use project::opening_of_a_sibling;
pub use search::bears_on;

use super::outcome::{Action, Look};
use super::request::Request;
use crate::agent::halt::Halt;
use crate::agent::prompt;
use crate::agent::run::Run;
use crate::protocol::tool_names::SHELL;
use crate::tools::{self, Data, Passage};
use anyhow::Result;

/// The most tokens of evidence for a first try, which a laptop's CPU reads in under a minute. The count is an estimate,
/// and a real one is up to a tenth higher.
const BUDGET: usize = 2230;
/// What a failed try, or a further look, may add.
const FURTHER: usize = 800;

/// The named files and definitions, the input, the places in a pasted error, a check that fails, and the tables' columns.
pub fn pointed_to(run: &mut Run, request: &Request) -> Result<Evidence> {
    let mut evidence = Evidence::default();
    if !run.recalled.is_empty() {
        evidence.passages.push(Passage::of_text("memory", &run.recalled));
    }
    if run.bench.kit.has_files {
        evidence.listing = prompt::files(&tools::overview(&run.environment().workspace));
        evidence.sources = named::sources(run, request)?;
        failure::add_named_check(run, request, &mut evidence)?;
        if evidence.failure.is_none() {
            tables::add_named(run, request, &mut evidence)?;
            named::add(run, request, &mut evidence)?;
        }
    }
    Ok(evidence)
}

/// For a model that can look further by itself: what the task points to, and the passages that have its words.
pub fn for_the_loop(run: &mut Run, request: &Request) -> Result<Evidence> {
    let mut gather = || {
        let mut evidence = pointed_to(run, request)?;
        // A later task leans on the conversation, and its own words say little.
        if evidence.failure.is_none() && !evidence.is_all_data() && run.session.state.tasks == 1 {
            search::add_with_its_words(run, request, &mut evidence)?;
        }
        anyhow::Ok(evidence)
    };
    match gather() {
        // What can't be read here may not be needed, and the model will meet the cause if it is.
        Err(error) if matches!(error.downcast_ref(), Some(Halt::HandBack(_))) => Ok(Evidence::default()),
        outcome => outcome,
    }
}

pub fn for_action(run: &mut Run, request: &Request, evidence: &mut Evidence, action: Action) -> Result<()> {
    match action {
        _ if evidence.failure.is_some() => Ok(()),
        Action::Answer(Look::Search | Look::Knowledge) => search::add(run, request, evidence),
        Action::Answer(Look::Further) => search::add_further(run, request, evidence),
        Action::Answer(Look::Logs) => logs::add(run, evidence),
        Action::Answer(Look::Outline) => project::add_outline(run, evidence),
        Action::Answer(Look::History) => git::add_history(run, request, evidence),
        Action::Answer(Look::PastRuns) => search::add_past_runs(run, request, evidence),
        Action::Query | Action::Calculate | Action::CountLines | Action::ListFiles => {
            tables::add_for_query(run, request, evidence, action)
        }
        Action::Fix | Action::Edit | Action::Create | Action::Everywhere => {
            failure::add_reported(run, request, evidence, action == Action::Fix)?;
            if evidence.failure.is_none() {
                code::add_for_task(run, request, evidence)?;
            }
            Ok(())
        }
        Action::Run | Action::Script => project::add_for_script(run, request, evidence),
        _ => Ok(()),
    }
}

/// Adds what the plain loop has read since that entry, and the code that its `finding` speaks of. Says whether any of
/// it is new.
pub fn from_the_loop(
    run: &Run,
    request: &Request,
    evidence: &mut Evidence,
    first_entry: usize,
    finding: &str,
) -> Result<bool> {
    let (known, limit) = (evidence.passages.len(), evidence.tokens() + FURTHER);
    let entries: Vec<_> =
        run.ledger.entries[first_entry..].iter().filter(|entry| entry.is_ok() && entry.call.name != SHELL).collect();
    if !evidence.places.is_empty() && !entries.is_empty() {
        code::add_for_words(run, request, evidence, finding, limit - FURTHER / 2);
    }
    for entry in entries {
        match &entry.data {
            Data::Passages(passages) => passages.iter().for_each(|passage| _ = evidence.add(passage.clone(), limit)),
            Data::Nothing => {}
            _ => {
                _ = evidence
                    .add(Passage::of_text(entry.call.text("path").unwrap_or("search"), &entry.result.content), limit)
            }
        }
    }
    Ok(evidence.passages.len() > known)
}
