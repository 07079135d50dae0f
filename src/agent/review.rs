//! Judges a reply against what has happened, before it has any effect.

use super::action::Action;
use super::goal::{Goal, Kind};
use super::ledger::are_alike;
use super::menu::Next;
use super::run::Run;
use super::{prompt, single};
use crate::chat::Form;
use crate::config::{Aid, Allow};
use crate::protocol::{Call, Event, Progress, Reply};
use anyhow::Result;

const SHORT_ANSWER_TOKENS: usize = 200;

impl Run<'_> {
    /// Gives the objection, if there is one, having narrowed what the next reply may be. It may mend the reply instead.
    pub fn review(&mut self, goal: &mut Goal, reply: &mut Reply) -> Result<Option<String>> {
        if reply.calls.is_empty() {
            return match self.reading(goal).filter(|_| reply.text == prompt::READY) {
                Some(request) => self.answer_afresh(goal, &request, reply),
                None => self.review_answer(goal, &reply.text),
            };
        }
        let (mut calls, mut objection) = (Vec::<Call>::new(), None);
        for call in &reply.calls {
            if self.agent.has(Aid::Rewind) && calls.iter().any(|earlier| are_alike(earlier, call)) {
                continue;
            }
            match self.review_call(goal, call)? {
                Ok(mended) => calls.extend(mended),
                Err(reason) => objection = Some(reason),
            }
        }
        if calls.is_empty() {
            return Ok(objection);
        }
        goal.next = Next::Free;
        if calls != reply.calls {
            (reply.calls, reply.sampled) = (calls, None);
        }
        Ok(None)
    }

    fn answer_afresh(&mut self, goal: &mut Goal, request: &str, reply: &mut Reply) -> Result<Option<String>> {
        let Some(text) = self.ask("read", request, Form::Text, SHORT_ANSWER_TOKENS)? else {
            goal.doubts.insert("reading");
            return Ok(Some("the answer is not a short one".into()));
        };
        let objection = self.doubt_figures(goal, &text);
        if objection.is_none() {
            self.emit(Event::Text { text: text.clone() })?;
        }
        (reply.text, reply.sampled) = (text, None);
        Ok(objection)
    }

    fn review_call(&mut self, goal: &mut Goal, call: &Call) -> Result<Result<Vec<Call>, String>> {
        let needs = self.agent.toolbox.needs(&call.name);
        if goal.doubts.contains("fit") && !single::shows_arguments(&goal.text, call) {
            goal.next = Next::Answer;
            return Ok(Err("the request does not give those values".into()));
        }
        // Without rewinding, a repeated read is simply answered again, and counts as an idle step.
        if let Some(earlier) =
            self.ledger.repeated(call, goal.start).filter(|_| self.agent.has(Aid::Rewind) || needs == Some(Allow::Edit))
        {
            let (worked, is_first_time) = (earlier.is_ok(), goal.doubts.insert("repeat"));
            goal.next = if worked || !is_first_time { self.way_out(goal) } else { Next::Free };
            goal.withheld.extend((!worked).then(|| call.name.clone()));
            return Ok(Err(format!("{} was already tried", call.describe(80))));
        }
        let is_guarded = self.agent.has(Aid::Triage) && needs == Some(Allow::Edit);
        match if is_guarded { self.confine(goal, call)? } else { Ok(vec![call.clone()]) } {
            Ok(calls) => {
                let calls = self.rewrite(goal, call)?.map_or(calls, |better| vec![better]);
                Ok(calls.iter().find_map(|call| self.doubt_value(goal, call)).map_or(Ok(calls), Err))
            }
            Err(reason) => {
                goal.next = self.way_out(goal);
                goal.withheld.insert(call.name.clone());
                Ok(Err(reason))
            }
        }
    }

    fn review_answer(&mut self, goal: &mut Goal, answer: &str) -> Result<Option<String>> {
        if goal.kind.is_change() {
            let is_wide =
                matches!(goal.kind.action(), Some(Action::Edit | Action::Append | Action::Replace | Action::Delete))
                    && goal.named.files.len() > 1;
            let left = match self.has_changed(goal) {
                true if is_wide && goal.doubts.insert("forgotten") => self.forgotten(goal)?,
                true => None,
                false => Some("anything".into()),
            };
            goal.next = Next::Change;
            return Ok(left.map(|name| format!("no call has changed {name} yet")));
        }
        if self.is_false_claim(answer)? {
            // A small model misjudges claims too, so a claim alone never forces a change. And an answer may
            // truly speak of an earlier task, or of what a command did out of the tracker's sight.
            let may_be_true = self.agent.state.tasks > 1
                || self.entries(goal).iter().any(|entry| entry.is_ok() && entry.needs == Allow::All);
            match goal.kind {
                // What a command printed is easily taken for a claim, so the answer stands, with the harness's word beside it.
                kind if kind.is_command() && may_be_true => {
                    goal.doubts.insert("claim");
                    return Ok(None);
                }
                Kind::Unknown if goal.doubts.contains("claim") => return Ok(None),
                Kind::Unknown if may_be_true => _ = goal.doubts.insert("claim"),
                Kind::Unknown if self.agent.has(Aid::Triage) => goal.kind = Kind::Known(Action::Edit),
                Kind::Unknown => {}
                _ => (goal.kind, _) = (Kind::Unknown, goal.doubts.insert("claim")),
            }
            return Ok(Some("the answer reports a change that no call has made".into()));
        }
        goal.doubts.remove("claim");
        let unfinished =
            self.agent.state.plan.iter().flat_map(|plan| &plan.steps).find(|step| step.status == Progress::Pending);
        if let Some(step) = unfinished.filter(|_| !self.agent.has(Aid::Split))
            && goal.doubts.insert("plan")
        {
            return Ok(Some(format!("the plan's step \"{}\" is not marked as done", step.text)));
        }
        Ok(self.doubt_figures(goal, answer))
    }
}
