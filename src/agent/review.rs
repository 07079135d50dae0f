//! Judges a reply against what has happened, before it has any effect.

use super::action::Action;
use super::goal::{Goal, Kind};
use super::ledger::are_alike;
use super::menu::Next;
use super::prompt;
use super::run::{Run, paragraphs};
use crate::chat::Form;
use crate::config::{Aid, Allow};
use crate::protocol::{Call, Event, Message, Progress, Reply};
use anyhow::Result;
use fancy_regex::Regex;
use std::collections::BTreeSet;
use std::sync::LazyLock;

/// Sentences of an answer that are checked for claims about files which did not change.
const CHECKED_CLAIMS: usize = 3;
const SHORT_ANSWER_TOKENS: usize = 200;
const NO_CHANGE: &str = "No file was changed.";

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
                Ok(call) => calls.extend(self.confine(goal, call)?),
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

    /// A replacement in all files becomes one in each that the goal means, where it means only some.
    fn confine(&mut self, goal: &mut Goal, call: Call) -> Result<Vec<Call>> {
        let is_wide = self.agent.has(Aid::Triage) && call.name == "replace_all";
        let reached = is_wide
            .then(|| self.agent.toolbox.prepare(&call).ok())
            .flatten()
            .map_or_else(Vec::new, |action| action.changes);
        let mut calls = Vec::new();
        for path in reached.iter().filter(|_| reached.len() > 1) {
            if self.is_target(goal, path)? {
                let mut narrow = call.clone();
                narrow.arguments["path"] = path.as_str().into();
                calls.push(narrow);
            }
        }
        Ok(if calls.is_empty() || calls.len() == reached.len() { vec![call] } else { calls })
    }

    fn review_call(&mut self, goal: &mut Goal, call: &Call) -> Result<Result<Call, String>> {
        let needs = self.agent.toolbox.needs(&call.name);
        // Without rewinding, a repeated read is simply answered again, and counts as an idle step.
        if let Some(earlier) =
            self.ledger.repeated(call, goal.start).filter(|_| self.agent.has(Aid::Rewind) || needs == Some(Allow::Edit))
        {
            let (worked, is_first_time) = (earlier.is_ok(), goal.doubts.insert("repeat"));
            goal.next = if worked || !is_first_time { self.way_out(goal) } else { Next::Free };
            goal.withheld.extend((!worked).then(|| call.name.clone()));
            return Ok(Err(format!("{} was already tried", call.describe(80))));
        }
        if self.agent.has(Aid::Triage)
            && needs == Some(Allow::Edit)
            && let Some(reason) = self.out_of_scope(goal, call)?
        {
            goal.next = self.way_out(goal);
            goal.withheld.insert(call.name.clone());
            return Ok(Err(reason));
        }
        Ok(Ok(self.rewrite(goal, call)?.unwrap_or_else(|| call.clone())))
    }

    /// Why the call touches a file that the goal gives it no reason to.
    fn out_of_scope(&mut self, goal: &mut Goal, call: &Call) -> Result<Option<String>> {
        let workspace = self.environment().workspace.clone();
        let Some(path) = call.text("path").and_then(|path| workspace.resolve(path).ok()) else { return Ok(None) };
        let (name, entries) = (workspace.relative(&path), self.entries(goal));
        let is_read = entries
            .iter()
            .any(|entry| entry.is_ok() && entry.call.name == "read_file" && entry.call.text("path") == Some(&name));
        let is_ours = entries.iter().any(|entry| entry.changed.contains(&name));
        let alters_text = !["move_file", "copy_file", "delete_file"].contains(&call.name.as_str());
        if goal.rewritten.contains(&name) && alters_text || is_ours && (!alters_text || call.name == "write_file") {
            return Ok(Some(format!("{name} has been dealt with already")));
        }
        if is_ours || path.is_dir() || call.name == "copy_file" {
            return Ok(None);
        }
        let is_named = goal.named.all().any(|named| *named == name);
        let is_wanted = match (is_named, path.exists()) {
            // Of several named files, some may only be sources.
            (true, true) if alters_text && goal.named.all().count() > 1 => self.is_target(goal, &name)?,
            (true, _) => true,
            (false, true) if alters_text => goal.named.is_empty() || is_read && !self.is_about_absent(goal)?,
            (false, true) => self.is_target(goal, &name)?,
            (false, false) => {
                goal.named.absent.is_empty() && !self.has_changed(goal)
                    || goal.text.contains(name.rsplit('/').next().unwrap_or_default())
            }
        };
        Ok((!is_wanted).then(|| format!("the task does not ask to change {name}")))
    }

    fn is_about_absent(&mut self, goal: &mut Goal) -> Result<bool> {
        goal.named.absent.first().cloned().map_or(Ok(false), |name| self.is_target(goal, &name))
    }

    fn is_target(&mut self, goal: &mut Goal, name: &str) -> Result<bool> {
        Ok(match &mut goal.targets {
            Some(targets) => targets.is_match(name),
            unknown => unknown.insert(self.targets(&goal.text)?).is_match(name),
        })
    }

    /// A named file that an edit of several files has not reached.
    fn forgotten(&mut self, goal: &mut Goal) -> Result<Option<String>> {
        for name in goal.named.files.clone() {
            if !self.entries(goal).iter().any(|entry| entry.changed.contains(&name)) && self.is_target(goal, &name)? {
                return Ok(Some(name));
            }
        }
        Ok(None)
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
            // A small model misjudges claims too, so a claim alone never forces a change.
            match goal.kind {
                Kind::Unknown if goal.doubts.contains("claim") => return Ok(None),
                Kind::Unknown if self.agent.has(Aid::Triage) => goal.kind = Kind::Known(Action::Edit),
                Kind::Unknown => {}
                _ => (goal.kind, _) = (Kind::Unknown, goal.doubts.insert("claim")),
            }
            return Ok(Some("the answer reports a change that no call has made".into()));
        }
        goal.doubts.remove("claim");
        let unfinished =
            self.agent.plan.iter().flat_map(|plan| &plan.steps).find(|step| step.status == Progress::Pending);
        if let Some(step) = unfinished.filter(|_| !self.agent.has(Aid::Split))
            && goal.doubts.insert("plan")
        {
            return Ok(Some(format!("the plan's step \"{}\" is not marked as done", step.text)));
        }
        Ok(self.doubt_figures(goal, answer))
    }

    fn doubt_figures(&self, goal: &mut Goal, answer: &str) -> Option<String> {
        let figure = self.ungrounded(goal, answer).filter(|_| goal.doubts.insert("number"))?;
        goal.next = Next::OneOf(&["calculate", "shell", "grep"]);
        Some(format!("no result shows the figure {figure}"))
    }

    /// An answer may speak of what an earlier task changed, so this looks at the whole session.
    pub fn is_false_claim(&mut self, answer: &str) -> Result<bool> {
        let changed = &self.agent.changed_files;
        let is_suspect = |sentence: &&str| {
            let named = self.mentions(sentence);
            !named.is_empty() && named.all().all(|name| !changed.iter().any(|path| path.ends_with(name)))
        };
        let sentences = answer.lines().flat_map(|line| line.split(". "));
        let suspects: Vec<_> =
            if changed.is_empty() { vec![answer] } else { sentences.filter(is_suspect).take(CHECKED_CLAIMS).collect() };
        for suspect in suspects {
            if self.claims_change(suspect)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// A figure of the answer that the model was never shown, where it was shown any.
    fn ungrounded(&self, goal: &Goal, answer: &str) -> Option<String> {
        if !self.agent.has(Aid::Grounding) || goal.kind.action() == Some(Action::Chat) {
            return None;
        }
        let shown = self.agent.history.iter().filter_map(|message| match message {
            Message::Result(result) => Some(result.content.as_str()),
            _ => None,
        });
        // In a table, the comma parts two figures instead.
        let both_ways = |text: &str| [figures(text), figures(&text.replace(',', " "))].concat();
        let known: BTreeSet<String> =
            shown.chain([self.task]).chain(self.input.as_deref()).flat_map(both_ways).collect();
        let today: BTreeSet<String> = figures(&super::prompt::today())
            .into_iter()
            .filter(|_| answer.contains(&jiff::ZonedDateTime::now().year().to_string()))
            .collect();
        // A list's own numbers are no claims.
        let stated = answer.lines().map(|line| {
            line.split_once(". ").filter(|(n, _)| n.trim().parse::<u8>().is_ok()).map_or(line, |(_, item)| item)
        });
        let is_known = |figure: &String| known.contains(figure) || today.contains(figure);
        stated.flat_map(figures).find(|figure| !is_known(figure)).filter(|_| !known.is_empty())
    }

    /// The answer as the user gets it: the harness reports a change, and a named file that was not there.
    pub fn qualify(&self, goal: &Goal, answer: String) -> String {
        let entries = self.entries(goal);
        let absent = entries.iter().filter(|entry| self.absent_target(goal, entry).is_some());
        let absent: BTreeSet<_> = absent.map(|entry| format!("{}.", entry.result.content)).collect();
        let doubt = self
            .ungrounded(goal, &answer)
            .map(|figure| format!("The figure {figure} is the model's own: no result shows it."));
        let answer = paragraphs([answer].into_iter().chain(doubt));
        match goal.kind {
            kind if kind.is_change() => String::new(),
            kind if kind.is_question() && !absent.is_empty() && !entries.iter().any(|entry| entry.is_ok()) => {
                paragraphs(absent)
            }
            kind if kind.is_question() => paragraphs(absent.into_iter().chain([answer])),
            _ if goal.doubts.contains("claim") && self.tracker.changes().is_empty() => {
                paragraphs([answer, NO_CHANGE.into()])
            }
            _ => answer,
        }
    }
}

/// Each run of digits, without leading zeros. A comma before exactly three digits parts thousands.
fn figures(text: &str) -> Vec<String> {
    static FIGURE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"[0-9]+(,[0-9]{3}\b)*").expect("the pattern is valid"));
    let plain = FIGURE
        .find_iter(text)
        .flatten()
        .map(|found| found.as_str().replace(',', "").trim_start_matches('0').to_owned());
    plain.filter(|figure| !figure.is_empty()).collect()
}
