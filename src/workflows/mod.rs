//! How a task is worked on. It takes the one `path`: gather, decide, do, prove, go on. A capable model decides and does
//! in the plain loop (`looped`). `docs/agent.md` describes it.

mod answer;
mod attempt;
mod command;
mod conclude;
mod decide;
mod desk;
mod external;
mod gather;
mod looped;
mod outcome;
mod path;
mod plan;
mod proposal;
mod prove;
mod query;
mod reading;
mod request;
mod results;
mod route;
mod targets;
#[cfg(test)]
mod tests;
mod warm;
mod write;

pub use request::join_instructions;
pub use warm::{Horizon, WarmUp};

use crate::agent::run::{Assignment, Run};
use anyhow::Result;

pub fn solve(run: &mut Run, assignment: Assignment) -> Result<String> {
    let work = |run: &mut Run| {
        request::attach_user_command(run)?;
        let answer = plan::work(run, assignment)?;
        conclude::conclude(run, answer)
    };
    work(run).map_err(|error| conclude::in_the_users_language(run, error))
}

/// Gathers what the model would be shown if the task were to mend code, and does no more. It gives the JSON of the text, and
/// of each place in it as a path and a range of lines. For evaluations.
pub fn gather_only(run: &mut Run, _: Assignment) -> Result<String> {
    let request = request::Request::new(run, run.task)?;
    let mut evidence = gather::pointed_to(run, &request)?;
    gather::for_action(run, &request, &mut evidence, outcome::Action::Fix)?;
    let places: Vec<_> = evidence.places.iter().map(|place| (&place.source.path, &place.lines)).collect();
    Ok(serde_json::to_string(&(evidence.render(), places))?)
}
