//! A conversation with the model in this process.

use super::dialect::{Opening, result_text};
use super::reasoning::Block;
use super::reply::{self, CallRules, VisibleText};
use super::turns::Turns;
use super::{Answer, Constraints, Conversation, LocalModel, Question, Room};
use crate::engine::{Generation, Matcher, Request, Sampler, Schema, Syntax, Transcript, Update};
use crate::protocol::{Event, Finish, Message, Reply, Sampled, Sampling, Usage};
use anyhow::Result;
use std::collections::hash_map::{Entry, HashMap};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

const QUOTED_TOKENS: usize = 8192;
/// Tokens that closing a reasoning block may take.
const CLOSING_TOKENS: usize = 16;

type Show<'a> = &'a mut dyn FnMut(Event) -> Result<()>;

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
    /// Whether a reply that only repeats itself is cut short.
    pub ends_loops: bool,
}

pub struct Rehearsal {
    pub prompt: Vec<u32>,
    pub ids: Vec<u32>,
    pub usage: Usage,
}

impl LocalConversation {
    pub(super) fn new(model: LocalModel, sampling: Sampling, declared: Vec<CallRules>, turns: Turns) -> Self {
        let (sampler, (quoted_results, identity, briefs)) = (Sampler::new(sampling), Default::default());
        Self {
            model,
            sampler,
            declared,
            preamble: turns.clone(),
            turns,
            quoted_results,
            identity,
            briefs,
            ends_loops: true,
        }
    }

    /// Does the work of writing `reply`, as if the model chose each of its tokens. For benchmarks.
    pub fn rehearse(&mut self, reply: Reply, constraints: &Constraints) -> Result<Rehearsal> {
        let (script, prompt) = (self.model.reply_tokens(reply, &self.turns)?, self.turns.prompt()?);
        let Generation { ids, usage, .. } = self.write(&prompt, constraints, Some(&script), &mut |_| Ok(()))?;
        Ok(Rehearsal { prompt, ids, usage })
    }

    pub(super) fn grammar(&self, constraints: &Constraints) -> Result<Matcher> {
        let mut offered = Vec::new();
        for (position, tool) in constraints.tools.iter().enumerate() {
            match self.declared.iter().position(|declared| declared.tool.name == tool.name) {
                Some(index) if self.declared[index].tool == *tool => offered.push(self.declared[index].clone()),
                Some(index) => offered.push(self.model.call_rules(tool, index)?),
                // One that a later message described. If its schema is unusable, the others still work.
                None => offered.extend(self.model.call_rules(tool, self.declared.len() + position).ok()),
            }
        }
        let json = |schema: &Schema| self.model.grammars.json_rules(reply::JSON_ANSWER, schema, Syntax::Json);
        let json = constraints.schema.map(json).transpose()?.map(|rules| rules.text);
        self.model.grammars.compile(&reply::grammar(
            self.model.dialect,
            &self.model.tokenizer,
            &offered,
            constraints,
            json,
            !self.declared.is_empty(),
        ))
    }

    /// Writes the reasoning block after `prompt`, if the reply is to have one.
    fn reason(&mut self, prompt: &[u32], constraints: &Constraints, show: Show) -> Result<(Block, Usage)> {
        let (model, is_dictated) = (&self.model, constraints.tools.is_empty() && constraints.answer != Answer::Any);
        // The reply keeps at least half of what the context and the limit leave.
        let room = model.window.context.saturating_sub(prompt.len() + CLOSING_TOKENS).min(constraints.max_tokens);
        let budget = model.reasoning_tokens.min(room / 2);
        let Some(kind) = model.reasoning.filter(|_| budget > 0 && !is_dictated) else {
            return Ok((
                Block { text: String::new(), ids: model.skip_reasoning(prompt)?, began_call: false },
                Usage::default(),
            ));
        };
        let (tokenizer, call) = (&model.tokenizer, model.dialect.opening());
        let opening = if kind.is_open(prompt, tokenizer) { Vec::new() } else { kind.opening(tokenizer)? };
        let (opened, mut visible) =
            ([prompt, &opening].concat(), VisibleText::until(kind.ends(call).into_iter().map(Opening::Mark)));
        let request = Request {
            grammar: Some(model.grammars.compile(&kind.grammar(call, tokenizer))?),
            transcript: self.identity.as_ref(),
            ends_loops: true,
            ..Request::new(&opened, budget, &mut self.sampler, constraints.stop)
        };
        let generation = model.generator.generate(request, &mut |update| match update {
            Update::Prefill { done, total } => show(Event::Progress { done, total }),
            Update::Token(id) => show(Event::Reasoning { text: visible.push(tokenizer.piece(id)) }),
        })?;
        let block = kind.finish(generation.ids, call, tokenizer)?;
        Ok((Block { ids: [opening, block.ids].concat(), ..block }, generation.usage))
    }

    fn write(
        &mut self,
        prompt: &[u32],
        constraints: &Constraints,
        script: Option<&[u32]>,
        notify: &mut dyn FnMut(Update) -> Result<()>,
    ) -> Result<Generation> {
        let grammar = Some(self.grammar(constraints)?);
        let favoured_start = match &constraints.answer {
            Answer::Only(text) => {
                self.model.tokenizer.encode_text(text)?.first().map(|token| (*token, constraints.answer_bias))
            }
            _ => None,
        };
        let plain = Request::new(prompt, constraints.max_tokens, &mut self.sampler, constraints.stop);
        let request = Request {
            grammar,
            transcript: self.identity.as_ref(),
            hints: &self.quoted_results,
            script,
            ends_loops: self.ends_loops,
            favoured_start,
            ..plain
        };
        self.model.generator.generate(request, notify)
    }
}

impl Conversation for LocalConversation {
    fn append(&mut self, message: Message) -> Result<()> {
        let tokenizer = &self.model.tokenizer;
        match message {
            Message::User(text) => self.turns.say(tokenizer.escape(&text)),
            Message::Result(result) => {
                self.turns.give_result(result_text(&result, tokenizer));
                self.quoted_results.extend(tokenizer.encode_text(&serde_json::to_string(&result.content)?)?);
                self.quoted_results.drain(..self.quoted_results.len().saturating_sub(QUOTED_TOKENS));
            }
            Message::Assistant(reply) => {
                let called = reply.calls.iter().map(|call| call.name.clone()).collect();
                self.turns.settle(&self.model.reply_tokens(reply, &self.turns)?, called)?;
            }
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
        Ok(Room { preamble, used: self.turns.prompt()?.len(), limit: self.model.window.context })
    }

    fn check_room(&self, text: &str) -> Result<()> {
        self.model.window.check(self.preamble.prompt_with(text)?.len())
    }

    fn reply(
        &mut self,
        constraints: &Constraints,
        show: &mut dyn FnMut(Event) -> Result<()>,
    ) -> Result<(Reply, Usage)> {
        let (tokenizer, dialect, prompt) =
            (Arc::clone(&self.model.tokenizer), self.model.dialect, self.turns.prompt()?);
        let mut show = |event: Event| match &event {
            Event::Text { text } | Event::Reasoning { text } if text.is_empty() => Ok(()),
            _ => show(event),
        };
        let (block, reasoned) = self.reason(&prompt, constraints, &mut show)?;
        let mut constraints =
            Constraints { max_tokens: constraints.max_tokens - reasoned.generated_tokens, ..constraints.clone() };
        if block.began_call && !constraints.tools.is_empty() {
            constraints.answer = Answer::Never;
        }
        let mut visible = VisibleText::until((!constraints.tools.is_empty()).then(|| dialect.opening()));
        let generation =
            self.write(&[prompt, block.ids.clone()].concat(), &constraints, None, &mut |update| match update {
                Update::Prefill { done, total } => show(Event::Progress { done, total }),
                Update::Token(id) => show(Event::Text { text: visible.push(tokenizer.piece(id)) }),
            })?;
        show(Event::Text { text: visible.finish() })?;
        let reply =
            reply::read(dialect, &dialect.spell(&generation.ids, &tokenizer), generation.finish, constraints.tools);
        let sampled =
            Some(Sampled { encoding: self.model.encoding.clone(), ids: [block.ids, generation.ids].concat() });
        let mut usage = generation.usage;
        if reasoned.prompt_tokens > 0 {
            // The step's prompt is the one that the reasoning followed.
            (usage.prompt_tokens, usage.reused_tokens) = (0, 0);
            usage += reasoned;
        }
        Ok((Reply { sampled, reasoning: block.text, ..reply }, usage))
    }

    fn ask(&mut self, question: &Question, stop: &AtomicBool) -> Result<(Option<String>, Usage)> {
        let (turns, identity) = match self.briefs.entry(question.brief.instructions.clone()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(self.model.open_brief(question.brief)?),
        };
        let transcript = Some(&*identity);
        let mut prompt = turns.prompt_with(question.text)?;
        prompt.extend(self.model.skip_reasoning(&prompt)?);
        if prompt.len() >= self.model.window.context {
            return Ok((None, Usage::default()));
        }
        let (grammar, greedy) =
            (Some(self.model.grammars.compile(&question.form.grammar())?), &mut Sampler::new(Sampling::default()));
        let generation = self.model.generate(Request {
            grammar,
            transcript,
            ..Request::new(&prompt, question.max_tokens, greedy, stop)
        })?;
        let text = self.model.tokenizer.decode(&generation.ids);
        Ok((question.form.read(&text).filter(|_| generation.finish == Finish::Stop), generation.usage))
    }
}
