//! Changes files and writes new ones. The model picks a place that it has seen and writes it anew, the change is proved, and
//! a failure leads to the next try.

mod arrange;
mod draft;
mod everywhere;
mod finish;
mod plan;
mod rename;
mod rounds;
mod writer;

pub use arrange::arrange;
pub use everywhere::everywhere;
pub use rename::rename;

use super::attempt::{self, Choice};
use super::gather::Evidence;
use super::outcome::{Action, Outcome};
use super::reading;
use super::request::Request;
use crate::agent::run::Run;
use crate::languages;
use crate::tables::{self, Kind};
use anyhow::Result;
use rounds::Rounds;
use writer::Writer;

/// From a longer table or log a model drops or bends lines.
const RETYPED_DATA_BYTES: usize = 600;

pub fn write(run: &mut Run, request: &Request, evidence: &mut Evidence, action: Action) -> Result<Outcome> {
    let files = plan::files(run, request, evidence, action == Action::Create)?;
    let is_long_data =
        |path: &String| reading::kind(run, path).is_some() && reading::bytes(run, path) > RETYPED_DATA_BYTES;
    let is_table = |path: &String| tables::kind(path.as_ref()) == Some(Kind::Table);
    let from_data = evidence.tables.as_ref().is_some_and(|tables| {
        tables.paths.iter().any(is_long_data) || files.iter().any(|path| is_table(path) && !tables.paths.contains(path))
    });
    // The model sees only a part of a long table, and would change only that.
    let is_long_table = |path: &String| is_table(path) && is_long_data(path) && !path.ends_with(".json");
    let has_only_tables =
        files.is_empty() && evidence.places.first().is_some_and(|place| is_long_table(&place.source.path));
    let from_data = from_data && (evidence.is_all_data() || !files.is_empty())
        || has_only_tables
        || files.iter().any(is_long_table);
    if from_data && evidence.failure.is_none() && !files.iter().any(languages::is_code) {
        return Ok(Outcome::NeedsMore(Action::Query));
    }
    evidence.places.retain(|place| !is_long_table(&place.source.path) || files.contains(&place.source.path));
    let is_new_table = |path: &String| is_table(path) && !reading::path_of(run, path).exists();
    if files.iter().any(is_new_table)
        && reading::documents(run, request).len() > 1
        && request.is(run, "Does it take the table's rows from documents?", ["from documents", "from elsewhere"])?
    {
        return Ok(Outcome::NeedsMore(Action::Extract));
    }
    let is_fault = action == Action::Fix || evidence.failure.is_some();
    let adds = !is_fault && plan::adds(run, request, evidence, &files)?;
    let mut rounds = Rounds::new(Writer::new(request, evidence.clone(), is_fault), files, adds);
    let choice = attempt::attempt(run, &mut rounds)?;
    let has_material = !evidence.sources.is_empty() || !request.named.folders.is_empty();
    let needs_computing = rounds.has_guessed && has_material;
    evidence.proof = rounds.proof;
    match choice {
        Choice::Made(graded) => finish::propose(run, request, &mut evidence.proof, graded)?.apply(run),
        // Only the user knows whether a test that a wanted change breaks is outdated.
        Choice::None(_, Some(graded)) if action != Action::Fix => {
            finish::propose(run, request, &mut evidence.proof, graded)?.apply(run)
        }
        Choice::None(..) if needs_computing => Ok(Outcome::NeedsMore(Action::Query)),
        Choice::None(failure, _) => Ok(Outcome::Failed(failure)),
    }
}
