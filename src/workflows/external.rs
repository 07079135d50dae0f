//! One call of an external tool that the harness has chosen for a very small model.

use super::request::Request;
use super::results;
use crate::agent::goal::{Doubt, Goal, Next, Reach};
use crate::agent::guards::{Objection, Verdict};
use crate::agent::halt::HandBack;
use crate::agent::ledger::{Entry, are_alike};
use crate::agent::run::Run;
use crate::agent::{prompt, step};
use crate::chat::grounding::shows_arguments;
use crate::chat::{Answer, Thought};
use crate::protocol::Status;
use anyhow::Result;

/// Gives the answer. If the choice `is_doubtful`, the model may decline, and then there is none.
pub fn call_once(run: &mut Run, text: &str, tool: &str, is_doubtful: bool) -> Result<Option<String>> {
    let mut goal = Goal::new(run, text, Reach::Everything);
    while !goal.entries(run).iter().any(Entry::is_ok) {
        let is_first = goal.entries(run).is_empty();
        goal.outstanding = (is_first && !is_doubtful).then_some(Next::Call);
        let mut menu = goal.menu(run);
        menu.tools.retain(|offered| offered.name == tool);
        if is_first && menu.answer == Answer::Any {
            menu.answer = Answer::only(prompt::NO_TOOL);
            menu.thought = Thought::Never;
        }
        let mut draft = step::draft(run, &goal, menu)?;
        let written = draft.reply.calls.len();
        draft.reply.calls.dedup_by(|one, other| are_alike(one, other));
        if draft.reply.calls.len() < written {
            draft.reply.sampled = None;
        }
        let verdict = if is_doubtful && draft.reply.calls.iter().any(|call| !shows_arguments(text, call)) {
            Verdict::Retry(Objection::new(Doubt::Operand, "the request does not give those values", Next::Answer))
        } else {
            step::review(run, &goal, &draft)?
        };
        let Some(reply) = step::settle(run, &mut goal, draft, verdict)? else { continue };
        if reply.calls.is_empty() {
            return Ok((!is_first).then_some(reply.text));
        }
        let first = run.ledger.entries.len();
        step::act(run, &goal, &reply.calls)?;
        if let Some(denied) =
            goal.entries(run).iter().find(|entry| entry.result.status == Status::Denied && !entry.has_note)
        {
            return Err(HandBack::denied(&denied.call).into());
        }
        step::update_progress(run, &mut goal, first)?;
    }
    let (request, found) = (Request::plain(run, text), results::since(run, goal.start));
    results::answer_from(run, &request, &found).map(Some)
}
