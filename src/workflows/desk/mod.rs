//! Jobs on documents and folders. The harness does the going through, and the model sees one small piece at a time.

mod extract;
mod rewrite;
mod tidy;

pub use extract::extract;
pub use rewrite::rewrite;
pub use tidy::tidy;

use super::gather::Evidence;
use super::outcome::{Action, Look, Outcome};
use super::proposal::Proposal;
use super::reading;
use super::request::Request;
use crate::agent::run::Run;
use crate::protocol::tool_names::COMPARE_FILES;
use crate::tools::Data;
use anyhow::Result;
use serde_json::json;

/// The answer is the list of differences itself, since a model that sums it up leaves some out.
pub fn compare(run: &mut Run, request: &Request, evidence: &Evidence) -> Result<Outcome> {
    let [old, new] = &evidence.sources[..] else { return Ok(Outcome::NeedsMore(Action::Answer(Look::Search))) };
    let entry = reading::call(run, COMPARE_FILES, json!({"old": old, "new": new}))?;
    let Data::Passages(passages) = &entry.data else { return Err(reading::unreadable(entry)) };
    let list = passages.iter().flat_map(|passage| &passage.lines).map(|(_, line)| format!("{line}\n")).collect();
    Proposal::deliver(run, request.named.new_files().next(), list, Vec::new())
}
