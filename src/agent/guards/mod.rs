//! Guards judge a reply by what has happened, before it has any effect. They only read.

pub mod claims;
pub mod evidence;
mod plan;
mod repeats;
mod stray;
mod view;

pub use view::{Objection, Verdict, View};

use crate::protocol::{Call, Reply};

/// The first objection wins. If there is none, the remarks are joined.
pub fn check(view: &View, reply: &Reply) -> Verdict {
    if !reply.calls.is_empty() {
        let objections: Vec<_> = reply.calls.iter().map_while(|call| check_call(view, call)).collect();
        // A step that also does something new is worth taking.
        let is_all_refused = objections.len() == reply.calls.len();
        return match objections.into_iter().next() {
            Some(objection) if is_all_refused => Verdict::Retry(objection),
            _ => Verdict::Accept,
        };
    }
    let mut remarks = Vec::new();
    for guard in [stray::check, claims::check, plan::check, evidence::check_search, evidence::check_figures] {
        match guard(view, &reply.text) {
            Verdict::Accept => {}
            Verdict::Remark(remark) => remarks.push(remark),
            objection => return objection,
        }
    }
    if remarks.is_empty() { Verdict::Accept } else { Verdict::Remark(remarks.join("\n")) }
}

fn check_call(view: &View, call: &Call) -> Option<Objection> {
    repeats::check(view, call).or_else(|| evidence::check_operands(view, call))
}
