//! A conversation with the model in this process. Its transcript is tokens, and only grows.

use super::dialect::Dialect;
use super::reply::{self, CallRules, VisibleText};
use super::{Constraints, Conversation, Template};
use crate::engine::{Engine, Matcher, Request, Sampler, Transcript, Update};
use crate::protocol::{Event, Message, Reply, Sampled, ToolSpec, Usage};
use anyhow::Result;
use sconce_models::tokenizer::{Markup, Tokenizer};
use sha2::{Digest, Sha256};
use std::collections::HashMap;
use std::sync::Arc;

const QUOTED_TOKENS: usize = 8192;

pub struct LocalConversation {
    engine: Engine,
    sampler: Sampler,
    tokenizer: Arc<Tokenizer>,
    template: Template,
    dialect: &'static dyn Dialect,
    encoding: String,
    system: Markup,
    tools: Vec<CallRules>,
    grammars: HashMap<String, Matcher>,
    /// Everything up to the end of the last reply.
    transcript: Vec<u32>,
    /// What has been said to the model since.
    turn: Vec<Markup>,
    /// The latest results as they would stand inside a call's string, which is how an edit retypes them.
    quoted_results: Vec<u32>,
    /// What the cache knows this conversation by.
    identity: Option<Arc<Transcript>>,
}

pub struct Rehearsal {
    pub prompt: Vec<u32>,
    pub ids: Vec<u32>,
    pub usage: Usage,
}

impl LocalConversation {
    /// A tool whose schema is unusable is left out, and `warn` is told.
    pub fn new(
        mut engine: Engine,
        sampler: Sampler,
        dialect: &'static dyn Dialect,
        instructions: &str,
        specs: &[ToolSpec],
        mut warn: impl FnMut(String),
    ) -> Result<Self> {
        let tokenizer = Arc::clone(engine.tokenizer());
        let template = Template::of(&tokenizer)?;
        let (mut tools, mut declared) = (Vec::new(), Vec::new());
        for (index, spec) in specs.iter().enumerate() {
            match CallRules::new(engine.grammars()?, spec, index) {
                Ok(rules) => {
                    if let Some(reason) = &rules.relaxed {
                        warn(format!(
                            "the tool `{}` is only partly constrained ({reason}); its calls are checked afterwards",
                            spec.name
                        ));
                    }
                    tools.push(rules);
                    declared.push(spec.clone());
                }
                Err(error) => warn(format!("{error:#}")),
            }
        }
        let mut system = tokenizer.escape(instructions);
        system.push_trusted("\n\n").push(&dialect.declare(&declared, &tokenizer));
        let encoding = encoding_name(&tokenizer, dialect);
        let (grammars, transcript, turn, quoted_results, identity) = Default::default();
        Ok(Self {
            engine,
            sampler,
            tokenizer,
            template,
            dialect,
            encoding,
            system,
            tools,
            grammars,
            transcript,
            turn,
            quoted_results,
            identity,
        })
    }

    /// The transcript, then `turn`, up to where the next reply begins.
    pub(super) fn prompt(&self, extra: Option<Markup>) -> Result<Vec<u32>> {
        let parts: Vec<&str> = self.turn.iter().chain(&extra).map(Markup::as_str).collect();
        let turn = Markup::trusted(parts.join("\n"));
        if self.transcript.is_empty() {
            return Ok(self.tokenizer.encode_start(&self.template.opening(Some(&self.system), &turn)?)?);
        }
        Ok([self.transcript.as_slice(), &self.tokenizer.encode(&self.template.continuation(&turn)?)?].concat())
    }

    fn reply_tokens(&self, reply: Reply) -> Result<Vec<u32>> {
        let known = |id: &u32| (*id as usize) < self.tokenizer.vocab_size();
        if let Some(sampled) =
            reply.sampled.filter(|sampled| sampled.encoding == self.encoding && sampled.ids.iter().all(known))
        {
            return Ok(sampled.ids);
        }
        let mut markup = self.tokenizer.escape(&reply.text);
        if !reply.calls.is_empty() {
            markup.push_trusted(if reply.text.is_empty() { "" } else { "\n" });
            markup.push(&self.dialect.write(&reply.calls, &self.tokenizer));
        }
        Ok(self.tokenizer.encode(&markup)?)
    }

    /// Does the work of writing `reply`, as if the model chose each of its tokens. For benchmarks.
    pub fn rehearse(&mut self, reply: Reply, constraints: &Constraints) -> Result<Rehearsal> {
        let (prompt, ids, grammar) = (self.prompt(None)?, self.reply_tokens(reply)?, Some(self.grammar(constraints)?));
        let (Constraints { max_tokens, stop, .. }, transcript) = (*constraints, self.identity.as_ref());
        let request = Request {
            prompt: &prompt,
            max_tokens,
            grammar,
            sampler: &mut self.sampler,
            stop,
            transcript,
            hints: &self.quoted_results,
            script: Some(&ids),
        };
        let generation = self.engine.generate(request, &mut |_| Ok(()))?;
        Ok(Rehearsal { prompt, ids: generation.ids, usage: generation.usage })
    }

    pub(super) fn grammar(&mut self, constraints: &Constraints) -> Result<Matcher> {
        let tools: Vec<_> =
            self.tools.iter().filter(|rules| constraints.tools.contains(&rules.tool.as_str())).collect();
        let lark = reply::grammar(self.dialect, &self.tokenizer, &tools, constraints.may_answer);
        if !self.grammars.contains_key(&lark) {
            self.grammars.insert(lark.clone(), self.engine.grammars()?.compile(&lark)?);
        }
        Ok(self.grammars[&lark].clone())
    }
}

impl Conversation for LocalConversation {
    fn append(&mut self, message: Message) -> Result<()> {
        match message {
            Message::User(text) => self.turn.push(self.tokenizer.escape(&text)),
            Message::Result(result) => {
                self.turn.push(self.dialect.write_result(&result, &self.tokenizer));
                self.quoted_results.extend(self.tokenizer.encode_text(&serde_json::to_string(&result.content)?)?);
                self.quoted_results.drain(..self.quoted_results.len().saturating_sub(QUOTED_TOKENS));
            }
            Message::Assistant(reply) => {
                self.transcript = [self.prompt(None)?, self.reply_tokens(reply)?].concat();
                self.turn.clear();
            }
        }
        Ok(())
    }

    fn begin_session(&mut self, session: &str) {
        self.identity = Some(Arc::new(Transcript { session: session.into(), preamble: self.transcript.clone() }));
    }

    fn check_room(&self, text: &str) -> Result<()> {
        self.engine.check_room(self.prompt(Some(self.tokenizer.escape(text)))?.len())
    }

    fn reply(
        &mut self,
        constraints: &Constraints,
        show: &mut dyn FnMut(Event) -> Result<()>,
    ) -> Result<(Reply, Usage)> {
        let (prompt, grammar) = (self.prompt(None)?, Some(self.grammar(constraints)?));
        let Constraints { max_tokens, stop, .. } = *constraints;
        let transcript = self.identity.as_ref();
        let request = Request {
            prompt: &prompt,
            max_tokens,
            grammar,
            sampler: &mut self.sampler,
            stop,
            transcript,
            hints: &self.quoted_results,
            script: None,
        };
        let mut visible = VisibleText::default();
        let mut show = |event: Event| match &event {
            Event::Text { text } if text.is_empty() => Ok(()),
            _ => show(event),
        };
        let generation = self.engine.generate(request, &mut |update| match update {
            Update::Prefill { done, total } => show(Event::Progress { done, total }),
            Update::Token(id) => show(Event::Text { text: visible.push(self.tokenizer.piece(id)) }),
        })?;
        show(Event::Text { text: visible.finish() })?;
        let reply = reply::read(self.dialect, &self.tokenizer.decode(&generation.ids), generation.finish);
        let sampled = Some(Sampled { encoding: self.encoding.clone(), ids: generation.ids });
        Ok((Reply { sampled, ..reply }, generation.usage))
    }
}

fn encoding_name(tokenizer: &Tokenizer, dialect: &dyn Dialect) -> String {
    let mut hash = Sha256::new();
    for piece in (0..tokenizer.vocab_size() as u32).map(|id| tokenizer.piece(id)) {
        hash.update((piece.len() as u32).to_le_bytes());
        hash.update(piece);
    }
    format!("{}-{}", dialect.name(), crate::files::hex(&hash.finalize()[..6]))
}
