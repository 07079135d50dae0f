//! A conversation as tokens. They only grow.

use super::Template;
use anyhow::Result;
use sconce_models::tokenizer::{Markup, Tokenizer};
use std::rc::Rc;
use std::sync::Arc;

#[derive(Clone)]
pub struct Turns {
    tokenizer: Arc<Tokenizer>,
    template: Rc<Template>,
    system: Markup,
    /// Everything up to the end of the last reply.
    settled: Vec<u32>,
    /// What has been said to the model since.
    said: Vec<Markup>,
}

impl Turns {
    pub fn new(tokenizer: &Arc<Tokenizer>, template: &Rc<Template>, system: Markup) -> Self {
        Self {
            tokenizer: Arc::clone(tokenizer),
            template: Rc::clone(template),
            system,
            settled: Vec::new(),
            said: Vec::new(),
        }
    }

    pub fn say(&mut self, markup: Markup) {
        self.said.push(markup);
    }

    pub fn settle(&mut self, reply: &[u32]) -> Result<()> {
        self.settled = self.prompt()?;
        self.settled.extend(reply);
        self.said.clear();
        Ok(())
    }

    /// Everything, up to where the next reply begins.
    pub fn prompt(&self) -> Result<Vec<u32>> {
        let turn = Markup::trusted(self.said.iter().map(Markup::as_str).collect::<Vec<_>>().join("\n"));
        if self.settled.is_empty() {
            return Ok(self.tokenizer.encode_start(&self.template.opening(Some(&self.system), &turn)?)?);
        }
        Ok([self.settled.as_slice(), &self.tokenizer.encode(&self.template.continuation(&turn)?)?].concat())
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
