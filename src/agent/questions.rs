//! What the harness decides by asking the model aside, each question after a cached brief of its own.

use super::action::{Action, LABELS};
use super::goal::Kind;
use super::run::Run;
use super::scope::Targets;
use crate::chat::{Brief, Form, Question};
use crate::config::Aid;
use crate::protocol::{Aside, Event};
use crate::units::brief;
use anyhow::Result;
use std::collections::HashMap;
use std::sync::LazyLock;

static BRIEFS: LazyLock<HashMap<String, Brief>> =
    LazyLock::new(|| toml::from_str(include_str!("questions.toml")).expect("the built-in briefs are valid"));

/// How much of a task or an answer is quoted in a question about it.
const QUOTED_CHARACTERS: usize = 600;
const CUT_PIECES: usize = 150;
const PLAN_STEPS: usize = 5;

pub fn question<'a>(name: &str, text: &'a str, form: Form, max_tokens: usize) -> Question<'a> {
    Question { brief: &BRIEFS[name], text, form, max_tokens }
}

/// Nothing, if this release has no such question.
pub fn again(aside: &Aside) -> Option<Question<'_>> {
    BRIEFS
        .contains_key(&aside.question)
        .then(|| question(&aside.question, &aside.text, aside.form.clone(), aside.max_tokens))
}

/// On one line, and without the middle if it is long.
fn quoted(text: &str) -> String {
    let characters: Vec<char> = text.split_whitespace().collect::<Vec<_>>().join(" ").chars().collect();
    if characters.len() <= QUOTED_CHARACTERS {
        return String::from_iter(characters);
    }
    let [head, tail] = [0, characters.len() - QUOTED_CHARACTERS / 2]
        .map(|start| String::from_iter(&characters[start..][..QUOTED_CHARACTERS / 2]));
    format!("{head} … {tail}")
}

impl Run<'_> {
    /// Nothing, if the answer did not fit.
    pub fn ask(&mut self, name: &str, text: &str, form: Form, max_tokens: usize) -> Result<Option<String>> {
        let question = question(name, text, form, self.meter.allowance(max_tokens));
        let (answer, usage) = self.agent.conversation.ask(&question, self.stop)?;
        self.meter.charge_aside(usage);
        self.meter.check_running("")?;
        let Question { form, max_tokens, .. } = question;
        let aside = Aside { question: name.into(), text: text.into(), form, max_tokens, answer: answer.clone() };
        self.agent.record(&Event::Aside(aside.into()))?;
        match &answer {
            Some(answer) => {
                self.emit(Event::Decision { question: name.into(), answer: brief(&answer.replace('\n', " "), 300) })?
            }
            None => self.meter.check_tokens()?,
        }
        Ok(answer)
    }

    /// The word of `options` with which the model completes `lead`.
    fn choose<'o>(&mut self, name: &str, text: &str, lead: &str, options: &[&'o str]) -> Result<Option<&'o str>> {
        let answer = self.ask(name, text, Form::choice(lead, options), 16)?;
        Ok(options.iter().copied().find(|option| answer.as_deref() == Some(option)))
    }

    /// Two differently put questions must agree, since a wrong kind either blocks a change or forces one.
    pub fn triage(&mut self, text: &str) -> Result<Kind> {
        if !self.agent.has(Aid::Triage) {
            return Ok(Kind::Unknown);
        }
        let request = format!("Request: {}", quoted(text));
        let label = self.choose("action", &request, "Action:", &LABELS.map(|(label, _)| label))?;
        let Some((_, action)) = LABELS.into_iter().find(|(word, _)| Some(*word) == label) else {
            return Ok(Kind::Unknown);
        };
        let action =
            if action.needs_evidence() || self.mentions(text).files.is_empty() { action } else { Action::Explain };
        let has_nothing = action == Action::Find
            && self.input.is_none()
            && self.mentions(text).is_empty()
            && self.environment().workspace.files().is_empty();
        let action = if has_nothing { Action::Recall } else { action };
        let agrees = action == Action::Run
            || action.is_change()
                == (self.choose("intent", &request, "It asks for", &["information", "modification"])?
                    == Some("modification"));
        Ok(if agrees { Kind::Known(action) } else { Kind::Unknown })
    }

    pub fn keyword(&mut self, goal: &str) -> Result<Option<String>> {
        self.ask("keyword", &format!("Request: {}", quoted(goal)), Form::Line("Search:".into()), 30)
    }

    pub fn claims_change(&mut self, text: &str) -> Result<bool> {
        Ok(self.choose("claim", &format!("Message: {}", quoted(text)), "Kind:", &["fact", "change"])? == Some("change"))
    }

    /// The files that `goal` changes, as names or patterns.
    pub fn targets(&mut self, goal: &str) -> Result<Targets> {
        let list = self.ask("targets", &format!("Request: {}", quoted(goal)), Form::Line("Changes:".into()), 100)?;
        Ok(Targets::parse(&list.unwrap_or_default()))
    }

    pub fn is_supported(&mut self, evidence: &str, answer: &str) -> Result<bool> {
        let text = format!("Evidence:\n{evidence}\n\nTask: {}\nAnswer: {}", quoted(self.task), quoted(answer));
        Ok(self.choose("verify", &text, "The answer is", &["correct", "wrong"])? == Some("correct"))
    }

    /// `text` in the parts that the model takes for separate actions. It can't reword them.
    pub fn cut(&mut self, text: &str) -> Result<Vec<String>> {
        let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
        let starts = line
            .char_indices()
            .filter(|(at, character)| *character == ' ' || line[..*at].ends_with(['，', '。', '；']));
        let bounds: Vec<usize> = [0].into_iter().chain(starts.map(|(at, _)| at)).chain([line.len()]).collect();
        let pieces: Vec<String> = bounds.windows(2).map(|pair| line[pair[0]..pair[1]].into()).collect();
        // Line breaks may belong to a text that the task gives, and must not be lost.
        let is_list = text
            .lines()
            .skip(1)
            .all(|line| line.trim_start().starts_with(|first: char| first.is_ascii_digit() || "-*".contains(first)));
        if !(2..=CUT_PIECES).contains(&pieces.len()) || !is_list {
            return Ok(Vec::new());
        }
        Ok(self.ask("split", &line, Form::Cuts(pieces), line.len() * 3)?.map_or_else(Vec::new, |list| items(&list)))
    }

    pub fn draft_plan(&mut self) -> Result<Option<Vec<String>>> {
        let text = format!("{}\n\nRequest: {}", self.evidence(0), quoted(self.task));
        Ok(self.ask("plan", text.trim(), Form::List(PLAN_STEPS), 300)?.map(|list| items(&list)))
    }
}

fn items(list: &str) -> Vec<String> {
    list.lines().map(|line| line.trim_start_matches("- ").to_owned()).collect()
}
