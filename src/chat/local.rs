//! A conversation with the model in this process.

use super::dialect::{self, Dialect};
use super::reply::{self, CallRules, VisibleText};
use super::turns::Turns;
use super::{Answer, Brief, Constraints, Conversation, Question, Room, Template};
use crate::config::DialectName;
use crate::engine::{Engine, Generation, Matcher, Request, Sampler, Sampling, Transcript, Update};
use crate::protocol::{Event, Finish, Message, Reply, Sampled, ToolSpec, Usage};
use anyhow::Result;
use sconce_models::tokenizer::{Markup, Tokenizer};
use sha2::{Digest, Sha256};
use std::cell::RefCell;
use std::collections::hash_map::{Entry, HashMap};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

pub const SIGNATURES_PLACE: &str = "{{ signatures }}";
const TOOLS_PLACE: &str = "{{ tools }}";
const QUOTED_TOKENS: usize = 8192;

/// A loaded model. Its conversations share its cache.
#[derive(Clone)]
pub struct LocalModel {
    engine: Rc<RefCell<Engine>>,
    tokenizer: Arc<Tokenizer>,
    template: Rc<Template>,
    dialect: &'static dyn Dialect,
    encoding: String,
}

impl LocalModel {
    pub fn new(engine: Engine, dialect: Option<DialectName>) -> Result<Self> {
        let tokenizer = Arc::clone(engine.tokenizer());
        let (template, dialect) = (Rc::new(Template::of(&tokenizer)?), dialect::select(dialect, &tokenizer));
        let encoding = encoding_name(&tokenizer, dialect);
        Ok(Self { engine: Rc::new(RefCell::new(engine)), tokenizer, template, dialect, encoding })
    }

    /// The tools are declared after `instructions`, or where they say `{{ tools }}`, or in brief at `{{ signatures }}`.
    /// A tool whose schema is unusable is left out, and `warn` is told.
    pub fn converse(
        &self,
        sampling: Sampling,
        instructions: &str,
        tools: &[ToolSpec],
        mut warn: impl FnMut(String),
    ) -> Result<LocalConversation> {
        let mut declared = Vec::new();
        for tool in tools {
            match CallRules::new(self.engine.borrow_mut().grammars()?, tool, declared.len()) {
                Ok(rules) => {
                    if let Some(reason) = &rules.relaxed {
                        let name = &tool.name;
                        warn(format!(
                            "the tool `{name}` is only partly constrained ({reason}); its calls are checked afterwards"
                        ));
                    }
                    declared.push(rules);
                }
                Err(error) => warn(format!("{error:#}")),
            }
        }
        let is_brief = instructions.contains(SIGNATURES_PLACE);
        let (before, after) = instructions
            .split_once(if is_brief { SIGNATURES_PLACE } else { TOOLS_PLACE })
            .unwrap_or((instructions, ""));
        let mut system = self.tokenizer.escape(before.trim_end());
        if !declared.is_empty() {
            let specs: Vec<_> = declared.iter().map(|rules| rules.tool.clone()).collect();
            let signatures =
                || self.tokenizer.escape(specs.iter().map(ToolSpec::signature).collect::<String>().trim_end());
            system.push_trusted("\n\n").push(&if is_brief {
                signatures()
            } else {
                self.dialect.declare(&specs, &self.tokenizer)
            });
        }
        system.push(&self.tokenizer.escape(after));
        let turns = self.turns(system);
        Ok(LocalConversation {
            model: self.clone(),
            sampler: Sampler::new(sampling),
            declared,
            preamble: turns.clone(),
            turns,
            quoted_results: Vec::new(),
            identity: None,
            briefs: HashMap::new(),
        })
    }

    /// One reply under the caller's own system prompt, with no grammar: what a client of a plain server gets.
    /// The tools go where it says `{{ tools }}`.
    pub fn reply_unconstrained(
        &self,
        system: &str,
        user: &str,
        sampling: Sampling,
        constraints: &Constraints,
    ) -> Result<(Reply, Usage)> {
        let system =
            system.trim_end().replace(TOOLS_PLACE, dialect::tool_list(constraints.tools, &self.tokenizer).as_str());
        let prompt = self.turns(Markup::trusted(system)).prompt_with(user)?;
        let sampler = &mut Sampler::new(sampling);
        let generation = self.generate(Request::new(&prompt, constraints.max_tokens, sampler, constraints.stop))?;
        Ok((
            reply::read(self.dialect, self.tokenizer.decode(&generation.ids).trim_end(), generation.finish),
            generation.usage,
        ))
    }

    fn turns(&self, system: Markup) -> Turns {
        Turns::new(&self.tokenizer, &self.template, system)
    }

    fn generate(&self, request: Request) -> Result<Generation> {
        self.engine.borrow_mut().generate(request, &mut |_| Ok(()))
    }

    fn compile(&self, lark: &str) -> Result<Matcher> {
        self.engine.borrow_mut().grammars()?.compile(lark)
    }

    fn context(&self) -> usize {
        self.engine.borrow().context()
    }

    fn open_brief(&self, brief: &Brief) -> Result<(Turns, Arc<Transcript>)> {
        let mut turns = self.turns(self.tokenizer.escape(&brief.instructions));
        for (question, answer) in &brief.examples {
            turns.say(self.tokenizer.escape(question));
            turns.settle(&self.tokenizer.encode_text(answer)?)?;
        }
        let identity = Arc::new(Transcript { session: None, preamble: turns.prefix()? });
        Ok((turns, identity))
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
}

pub struct LocalConversation {
    model: LocalModel,
    sampler: Sampler,
    declared: Vec<CallRules>,
    preamble: Turns,
    pub(super) turns: Turns,
    /// The latest results as they would stand inside a call's string, which is how an edit retypes them.
    quoted_results: Vec<u32>,
    /// What the cache knows this conversation by.
    identity: Option<Arc<Transcript>>,
    /// By their instructions.
    briefs: HashMap<String, (Turns, Arc<Transcript>)>,
}

pub struct Rehearsal {
    pub prompt: Vec<u32>,
    pub ids: Vec<u32>,
    pub usage: Usage,
}

impl LocalConversation {
    /// Does the work of writing `reply`, as if the model chose each of its tokens. For benchmarks.
    pub fn rehearse(&mut self, reply: Reply, constraints: &Constraints) -> Result<Rehearsal> {
        let script = self.model.reply_tokens(reply)?;
        let Generation { ids, usage, .. } = self.write(constraints, Some(&script), &mut |_| Ok(()))?;
        Ok(Rehearsal { prompt: self.turns.prompt()?, ids, usage })
    }

    pub(super) fn grammar(&self, constraints: &Constraints) -> Result<Matcher> {
        let mut offered = Vec::new();
        for (index, declared) in self.declared.iter().enumerate() {
            offered.push(match constraints.tools.iter().find(|tool| tool.name == declared.tool.name) {
                None => continue,
                Some(tool) if *tool == declared.tool => declared.clone(),
                Some(narrowed) => CallRules::new(self.model.engine.borrow_mut().grammars()?, narrowed, index)?,
            });
        }
        self.model.compile(&reply::grammar(self.model.dialect, &self.model.tokenizer, &offered, constraints))
    }

    fn write(
        &mut self,
        constraints: &Constraints,
        script: Option<&[u32]>,
        notify: &mut dyn FnMut(Update) -> Result<()>,
    ) -> Result<Generation> {
        let (prompt, grammar) = (self.turns.prompt()?, Some(self.grammar(constraints)?));
        let favoured_start = match constraints.answer {
            Answer::Only(text) => {
                self.model.tokenizer.encode_text(text)?.first().map(|token| (*token, constraints.answer_bias))
            }
            _ => None,
        };
        let plain = Request::new(&prompt, constraints.max_tokens, &mut self.sampler, constraints.stop);
        let request = Request {
            grammar,
            transcript: self.identity.as_ref(),
            hints: &self.quoted_results,
            script,
            ends_loops: true,
            favoured_start,
            ..plain
        };
        self.model.engine.borrow_mut().generate(request, notify)
    }
}

impl Conversation for LocalConversation {
    fn append(&mut self, message: Message) -> Result<()> {
        let LocalModel { tokenizer, dialect, .. } = &self.model;
        match message {
            Message::User(text) => self.turns.say(tokenizer.escape(&text)),
            Message::Result(result) => {
                self.turns.say(dialect.write_result(&result, tokenizer));
                self.quoted_results.extend(tokenizer.encode_text(&serde_json::to_string(&result.content)?)?);
                self.quoted_results.drain(..self.quoted_results.len().saturating_sub(QUOTED_TOKENS));
            }
            Message::Assistant(reply) => self.turns.settle(&self.model.reply_tokens(reply)?)?,
        }
        Ok(())
    }

    fn end_preamble(&mut self, session: Option<&str>) -> Result<()> {
        self.preamble = self.turns.clone();
        self.identity = Some(Arc::new(Transcript { session: session.map(Into::into), preamble: self.turns.prefix()? }));
        Ok(())
    }

    fn restart(&mut self) {
        self.turns = self.preamble.clone();
    }

    fn room(&self) -> Result<Room> {
        let preamble = self.identity.as_ref().map_or(0, |identity| identity.preamble.len());
        Ok(Room { preamble, used: self.turns.prompt()?.len(), limit: self.model.context() })
    }

    fn check_room(&self, text: &str) -> Result<()> {
        self.model.engine.borrow().check_room(self.preamble.prompt_with(text)?.len())
    }

    fn reply(
        &mut self,
        constraints: &Constraints,
        show: &mut dyn FnMut(Event) -> Result<()>,
    ) -> Result<(Reply, Usage)> {
        let (tokenizer, mut visible) = (Arc::clone(&self.model.tokenizer), VisibleText::default());
        let mut show = |event: Event| match &event {
            Event::Text { text } if text.is_empty() => Ok(()),
            _ => show(event),
        };
        let generation = self.write(constraints, None, &mut |update| match update {
            Update::Prefill { done, total } => show(Event::Progress { done, total }),
            Update::Token(id) => show(Event::Text { text: visible.push(tokenizer.piece(id)) }),
        })?;
        show(Event::Text { text: visible.finish() })?;
        let reply = reply::read(self.model.dialect, &tokenizer.decode(&generation.ids), generation.finish);
        let sampled = Some(Sampled { encoding: self.model.encoding.clone(), ids: generation.ids });
        Ok((Reply { sampled, ..reply }, generation.usage))
    }

    fn ask(&mut self, question: &Question, stop: &AtomicBool) -> Result<(Option<String>, Usage)> {
        let (turns, identity) = match self.briefs.entry(question.brief.instructions.clone()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(self.model.open_brief(question.brief)?),
        };
        let transcript = Some(&*identity);
        let prompt = turns.prompt_with(question.text)?;
        if prompt.len() >= self.model.context() {
            return Ok((None, Usage::default()));
        }
        let (grammar, greedy) =
            (Some(self.model.compile(&question.form.grammar())?), &mut Sampler::new(Sampling::default()));
        let generation = self.model.generate(Request {
            grammar,
            transcript,
            ..Request::new(&prompt, question.max_tokens, greedy, stop)
        })?;
        let text = self.model.tokenizer.decode(&generation.ids);
        Ok((question.form.read(&text).filter(|_| generation.finish == Finish::Stop), generation.usage))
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
