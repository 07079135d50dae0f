//! A conversation as tokens. They only grow.

use super::template::{Answered, Headers, Template};
use anyhow::Result;
use sconce_models::tokenizer::{Markup, Tokenizer};
use serde_json::Value;
use std::cell::OnceCell;
use std::rc::Rc;
use std::sync::Arc;

/// The kinds of reply, which a template begins in different ways.
#[derive(Clone, Copy, PartialEq)]
pub enum Start {
    /// In the conversation's own mode.
    Usual,
    /// Without reasoning.
    Direct,
    /// One that the model did not write here. Many templates give it no block for reasoning, not even an empty one.
    EarlierAnswer,
    EarlierCalls,
}

#[derive(Clone)]
pub struct Turns {
    tokenizer: Arc<Tokenizer>,
    template: Template,
    headers: Rc<OnceCell<Headers>>,
    system: Markup,
    /// For the template to declare.
    pub tools: Rc<[Value]>,
    /// The dialect's `end_of_calls`, where the template gives results a turn of their own.
    pub end_of_calls: Option<&'static str>,
    /// Everything up to the end of the last reply.
    settled: Vec<u32>,
    /// The tools that it called.
    called: Vec<String>,
    /// What the model has been told since, each with whether it is a result.
    said: Vec<(Markup, bool)>,
}

impl Turns {
    pub fn new(tokenizer: &Arc<Tokenizer>, template: Template, system: Markup) -> Self {
        let (tools, end_of_calls, settled, called, said) = Default::default();
        Self {
            tokenizer: Arc::clone(tokenizer),
            template,
            headers: Rc::default(),
            system,
            tools,
            end_of_calls,
            settled,
            called,
            said,
        }
    }

    pub fn say(&mut self, markup: Markup) {
        self.said.push((markup, false));
    }

    pub fn give_result(&mut self, markup: Markup) {
        self.said.push((markup, true));
    }

    pub fn settle(&mut self, start: Start, reply: &[u32], called: Vec<String>) -> Result<()> {
        self.settled = self.prompt_for(start)?;
        self.settled.extend(reply);
        self.called = called;
        self.said.clear();
        Ok(())
    }

    /// Everything, up to where the next reply begins.
    pub fn prompt(&self) -> Result<Vec<u32>> {
        self.prompt_for(Start::Usual)
    }

    /// The header is chosen before the text is encoded, since its line ends may join into one token.
    pub fn prompt_for(&self, start: Start) -> Result<Vec<u32>> {
        let headers = || self.headers.get_or_init(|| self.template.headers());
        let mut text = if self.settled.is_empty() {
            let system = Some(&self.system).filter(|system| !system.as_str().is_empty());
            let opening = self.template.opening(system, &self.tools, &user_turn(&self.said))?;
            match start {
                Start::Usual => opening,
                // The system turn stays as it is, so that all replies share the preamble.
                _ => with_ending(opening, &headers().usual, &headers().direct),
            }
        } else {
            let template = if start == Start::Usual { &self.template } else { &self.template.with_reasoning(false) };
            self.with_results_apart(template).map_or_else(|| template.continuation(&user_turn(&self.said)), Ok)?
        };
        let earlier = match start {
            Start::EarlierAnswer => &headers().earlier_answer,
            Start::EarlierCalls => &headers().earlier_calls,
            Start::Usual | Start::Direct => "",
        };
        if !earlier.is_empty()
            && let Some(empty_block) = headers().direct.strip_prefix(earlier)
        {
            text = with_ending(text, empty_block, "");
        }
        if self.settled.is_empty() {
            return Ok(self.tokenizer.encode_start(&text)?);
        }
        Ok([self.settled.as_slice(), &self.tokenizer.encode(&text)?].concat())
    }

    fn with_results_apart(&self, template: &Template) -> Option<Markup> {
        let count = self.said.iter().take_while(|(_, is_result)| *is_result).count().min(self.called.len());
        let (results, rest) = self.said.split_at(count);
        let results: Vec<_> =
            self.called.iter().zip(results).map(|(tool, (text, _))| Answered { tool, text: text.clone() }).collect();
        template.after_calls(self.end_of_calls?, results, (!rest.is_empty()).then(|| user_turn(rest)))
    }

    /// The prompt, had the user also said `text`.
    pub fn prompt_with(&self, text: &str) -> Result<Vec<u32>> {
        let mut fork = self.clone();
        fork.say(self.tokenizer.escape(text));
        fork.prompt()
    }

    /// The tokens that every later prompt begins with.
    pub fn prefix(&self) -> Result<Vec<u32>> {
        let (mut one, other) = (self.prompt_with("a")?, self.prompt_with("1")?);
        one.truncate(one.iter().zip(&other).take_while(|(one, other)| one == other).count());
        Ok(one)
    }
}

/// `text` with `new` in the place of `old`, if it ends with that.
fn with_ending(text: Markup, old: &str, new: &str) -> Markup {
    match text.as_str().strip_suffix(old) {
        Some(start) => Markup::trusted(format!("{start}{new}")),
        None => text,
    }
}

/// Any number of messages as one turn, since templates want the roles to alternate.
fn user_turn(said: &[(Markup, bool)]) -> Markup {
    let one = |(text, is_result): &(Markup, bool)| match is_result {
        true => format!("<tool_response>\n{}\n</tool_response>", text.as_str()),
        false => text.as_str().into(),
    };
    Markup::trusted(said.iter().map(one).collect::<Vec<_>>().join("\n"))
}
