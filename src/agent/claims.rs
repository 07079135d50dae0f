//! Checks what an answer says against what happened.

use super::action::Action;
use super::goal::Goal;
use super::menu::Next;
use super::run::{Run, paragraphs};
use super::{prompt, steering};
use crate::config::{Aid, Allow};
use crate::protocol::{Call, Message, ToolResult};
use anyhow::Result;
use fancy_regex::Regex;
use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;

/// Sentences of an answer that are checked for claims about files which did not change.
const CHECKED_CLAIMS: usize = 3;
const NO_CHANGE: &str = "No file was seen to change during this task.";

impl Run<'_> {
    /// A file that is to hold nothing but a figure from nowhere: that has to be worked out, or asked for.
    pub fn doubt_value(&self, goal: &mut Goal, call: &Call) -> Option<String> {
        let value = call
            .text("content")
            .filter(|content| !content.contains(char::is_alphabetic) && content.trim().lines().count() == 1)?;
        let figure = self.unshown(goal, value).filter(|figure| figure.len() > 1 && goal.doubts.insert("number"))?;
        goal.next = Next::OneOf(if self.shown_figures().is_empty() {
            &[steering::ASK]
        } else {
            &["calculate", "shell", steering::ASK]
        });
        Some(format!("no result shows the figure {figure}"))
    }

    pub fn doubt_figures(&self, goal: &mut Goal, answer: &str) -> Option<String> {
        let figure = self.ungrounded(goal, answer).filter(|_| goal.doubts.insert("number"))?;
        // What a program does is found by running it, not by a formula.
        let is_about_code = goal.kind.action() == Some(Action::Explain) && self.agent.policy.allow == Allow::All;
        goal.next = Next::OneOf(if is_about_code { &["shell", "grep"] } else { &["calculate", "shell", "grep"] });
        Some(format!("no result shows the figure {figure}"))
    }

    pub fn is_false_claim(&mut self, answer: &str) -> Result<bool> {
        // An external tool may have changed what no survey of the files can see.
        if !self.agent.kit.has_files
            || self
                .ledger
                .entries
                .iter()
                .any(|entry| entry.is_ok() && self.agent.kit.external(&entry.call.name).is_some())
        {
            return Ok(false);
        }
        let changed = self.tracker.changes();
        let is_suspect = |sentence: &&str| {
            let named = self.mentions(sentence);
            !named.is_empty()
                && named.all().all(|name| !changed.iter().any(|change| Path::new(&change.path).ends_with(name)))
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

    /// Where the session holds no figure at all, one in the answer is the model's knowledge.
    fn ungrounded(&self, goal: &Goal, answer: &str) -> Option<String> {
        self.unshown(goal, answer).filter(|_| !self.shown_figures().is_empty())
    }

    /// A figure of `answer` that the model was never shown.
    fn unshown(&self, goal: &Goal, answer: &str) -> Option<String> {
        if !self.agent.has(Aid::Grounding) || goal.kind.action().is_some_and(|action| !action.needs_evidence()) {
            return None;
        }
        let known = self.shown_figures();
        let today: BTreeSet<String> = figures(&prompt::today())
            .into_iter()
            .filter(|_| answer.contains(&jiff::ZonedDateTime::now().year().to_string()))
            .collect();
        // A list's own numbers are no claims.
        let stated = answer.lines().map(|line| {
            line.split_once(". ").filter(|(n, _)| n.trim().parse::<u8>().is_ok()).map_or(line, |(_, item)| item)
        });
        let is_known = |figure: &String| known.contains(figure) || today.contains(figure);
        stated.flat_map(figures).find(|figure| !is_known(figure))
    }

    fn shown_figures(&self) -> BTreeSet<String> {
        let shown = self.agent.history.iter().flat_map(|message| match message {
            Message::Result(ToolResult { content: text, .. }) | Message::User(text) => text.lines(),
            Message::Assistant(_) => "".lines(),
        });
        let shown = shown.filter(|line| !prompt::is_routine(line));
        // In a table, the comma parts two figures instead.
        let both_ways = |text: &str| [figures(text), figures(&text.replace(',', " "))].concat();
        shown.flat_map(both_ways).collect()
    }

    /// The answer as the user gets it: the harness reports a change, and a named file that was not there.
    pub fn qualify(&self, goal: &Goal, answer: String) -> String {
        let entries = self.entries(goal);
        let absent = entries.iter().filter(|entry| self.absent_target(goal, entry).is_some());
        let absent: BTreeSet<_> = absent.map(|entry| format!("{}.", entry.result.content)).collect();
        let doubt = self
            .ungrounded(goal, &answer)
            .map(|figure| format!("The figure {figure} is the model's own: no result shows it."));
        let source = self.source_of(&answer);
        let answer = paragraphs([answer].into_iter().chain(doubt).chain(source));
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
