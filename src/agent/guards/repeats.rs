//! Objects to a call that has been made already.

use super::view::{Objection, View};
use crate::agent::goal::{Doubt, Next};
use crate::config::Allow;
use crate::protocol::Call;

pub fn check(view: &View, call: &Call) -> Option<Objection> {
    let earlier = view.run.ledger.repeated(call, view.goal.start)?;
    // Without rewinding, only a change that was made must not be made twice. Any other repeat counts as an idle step.
    if !view.goal.manner.rewinds && (earlier.needs != Allow::Edit || !earlier.is_ok()) {
        return None;
    }
    // What a look around ends with is only evidence, so it can be forced.
    let next = if view.goal.most_steps.is_some() && earlier.is_ok() { Next::Answer } else { Next::Free };
    Some(Objection::new(Doubt::Repeat, format!("{} was already tried", call.describe(80)), next))
}
