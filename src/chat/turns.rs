//! A conversation as tokens. They only grow.

use super::template::{Answered, Template};
use anyhow::Result;
use sconce_models::tokenizer::{Markup, Tokenizer};
use serde_json::Value;
use std::rc::Rc;
use std::sync::Arc;

#[derive(Clone)]
pub struct Turns {
    tokenizer: Arc<Tokenizer>,
    template: Arc<Template>,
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
    pub fn new(tokenizer: &Arc<Tokenizer>, template: &Arc<Template>, system: Markup) -> Self {
        let (tools, end_of_calls, settled, called, said) = Default::default();
        Self {
            tokenizer: Arc::clone(tokenizer),
            template: Arc::clone(template),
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

    pub fn settle(&mut self, reply: &[u32], called: Vec<String>) -> Result<()> {
        self.settled = self.prompt()?;
        self.settled.extend(reply);
        self.called = called;
        self.said.clear();
        Ok(())
    }

    /// Everything, up to where the next reply begins.
    pub fn prompt(&self) -> Result<Vec<u32>> {
        if self.settled.is_empty() {
            let opening = self.template.opening(
                Some(&self.system).filter(|system| !system.as_str().is_empty()),
                &self.tools,
                &user_turn(&self.said),
            )?;
            return Ok(self.tokenizer.encode_start(&opening)?);
        }
        let next = self.with_results_apart().map_or_else(|| self.template.continuation(&user_turn(&self.said)), Ok)?;
        Ok([self.settled.as_slice(), &self.tokenizer.encode(&next)?].concat())
    }

    fn with_results_apart(&self) -> Option<Markup> {
        let count = self.said.iter().take_while(|(_, is_result)| *is_result).count().min(self.called.len());
        let (results, rest) = self.said.split_at(count);
        let results: Vec<_> =
            self.called.iter().zip(results).map(|(tool, (text, _))| Answered { tool, text: text.clone() }).collect();
        self.template.after_calls(self.end_of_calls?, results, (!rest.is_empty()).then(|| user_turn(rest)))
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

/// Any number of messages as one turn, since templates want the roles to alternate.
fn user_turn(said: &[(Markup, bool)]) -> Markup {
    let one = |(text, is_result): &(Markup, bool)| match is_result {
        true => format!("<tool_response>\n{}\n</tool_response>", text.as_str()),
        false => text.as_str().into(),
    };
    Markup::trusted(said.iter().map(one).collect::<Vec<_>>().join("\n"))
}
