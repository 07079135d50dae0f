//! A conversation with the model in this process.

use super::dialect::{Opening, result_text};
use super::reasoning::Block;
use super::reply::{self, CallRules, VisibleText};
use super::turns::{Start, Turns};
use super::{Answer, Brief, Constraints, Conversation, LocalModel, Room, Show};
use crate::engine::{
    Generation, Grammars, Matcher, Request, Sampler, Schema, Score, Scoring, Syntax, Transcript, Update,
};
use crate::protocol::{Aside, Event, Finish, Form, Message, Reply, Sampled, Sampling, Usage};
use anyhow::{Context, Result};
use sconce_models::tokenizer::Markup;
use std::collections::hash_map::{Entry, HashMap};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

const QUOTED_TOKENS: usize = 8192;
/// Tokens that closing a reasoning block may take.
const CLOSING_TOKENS: usize = 48;
/// For the further answers to a side question, where the first is greedy.
const SAMPLE_TEMPERATURE: f32 = 0.8;
/// One token from the far tail spoils a whole sample.
const SAMPLE_MIN_P: f32 = 0.1;

pub struct LocalConversation {
    model: LocalModel,
    sampling: Sampling,
    sampler: Sampler,
    /// For replies without reasoning, where the model has other settings for those.
    direct_sampler: Option<Sampler>,
    declared: Vec<CallRules>,
    preamble: Turns,
    pub(super) turns: Turns,
    /// The latest results as they would stand inside a call's string, which is how an edit retypes them.
    quoted_results: Vec<u32>,
    /// What the cache knows this conversation by.
    identity: Option<Arc<Transcript>>,
    /// By their system prompt, and whether the model reasons after them.
    briefs: HashMap<(String, bool), (Turns, Arc<Transcript>)>,
    /// Whether a reply that only repeats itself is cut short.
    pub ends_loops: bool,
    /// Text with which each reply begins, as if the model had written it. The reply holds it, but it is not shown.
    pub prefill: String,
    pub scoring: Option<Scoring>,
    /// Those of the latest reply's tokens after its reasoning, if `scoring` asks for them.
    pub scores: Vec<Score>,
}

pub struct Rehearsal {
    pub prompt: Vec<u32>,
    pub ids: Vec<u32>,
    pub usage: Usage,
}

impl LocalConversation {
    pub(super) fn new(model: LocalModel, sampling: Sampling, declared: Vec<CallRules>, turns: Turns) -> Self {
        Self {
            direct_sampler: model.direct_sampling.map(Sampler::new),
            model,
            sampling,
            sampler: Sampler::new(sampling),
            declared,
            preamble: turns.clone(),
            turns,
            quoted_results: Vec::new(),
            identity: None,
            briefs: HashMap::new(),
            ends_loops: true,
            prefill: String::new(),
            scoring: None,
            scores: Vec::new(),
        }
    }

    pub fn sample_with(&mut self, sampling: Sampling) {
        self.sampler = Sampler::new(sampling);
    }

    /// Does the work of writing `reply`, as if the model chose each of its tokens. For benchmarks.
    pub fn rehearse(&mut self, reply: Reply, constraints: &Constraints) -> Result<Rehearsal> {
        let (start, script) = self.model.reply_tokens(reply, &self.turns)?;
        let prompt = self.turns.prompt_for(start)?;
        let Generation { ids, usage, .. } = self.write(&prompt, start, constraints, Some(&script), &mut |_| Ok(()))?;
        Ok(Rehearsal { prompt, ids, usage })
    }

    /// Fails if no reply under `constraints` could begin with the prefill.
    pub fn check_prefill(&self, constraints: &Constraints) -> Result<()> {
        self.model.window.check(self.turns.prompt()?.len() + self.prefilled_tokens()?.len())?;
        self.grammar_after_prefill(constraints).map(drop)
    }

    /// The reply to `request` as a sentence of the grammar `lark`, or nothing if it was cut short.
    pub fn write_sentence(
        &mut self,
        request: &str,
        lark: &str,
        constraints: &Constraints,
    ) -> Result<(Option<String>, Usage)> {
        let (model, mut turns) = (&self.model, self.turns.clone());
        turns.say(model.tokenizer.escape(request));
        let mut prompt = turns.prompt_for(Start::Direct)?;
        prompt.extend(model.skip_reasoning(&prompt)?);
        prompt.extend(model.tokenizer.encode(&Markup::trusted(model.dialect.answer_opening()))?);
        let plain = Request::new(&prompt, constraints.max_tokens, &mut self.sampler, constraints.stop);
        let generation =
            model.generate(Request { grammar: Some(model.grammars.compile(lark)?), ends_loops: true, ..plain })?;
        Ok(((generation.finish == Finish::Stop).then(|| model.tokenizer.decode(&generation.ids)), generation.usage))
    }

    fn prefilled_tokens(&self) -> Result<Vec<u32>> {
        if self.prefill.is_empty() {
            return Ok(Vec::new());
        }
        let (tokenizer, opening) = (&self.model.tokenizer, Markup::trusted(self.model.dialect.answer_opening()));
        Ok([tokenizer.encode(&opening)?, tokenizer.encode_text(&self.prefill)?].concat())
    }

    fn grammar_after_prefill(&self, constraints: &Constraints) -> Result<Matcher> {
        let mut grammar = self.grammar(constraints)?;
        Grammars::advance(&mut grammar, &self.prefilled_tokens()?)
            .ok()
            .context("no reply can begin with the last message, since that breaks the schema or spells a tool call")?;
        Ok(grammar)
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

    fn write(
        &mut self,
        prompt: &[u32],
        start: Start,
        constraints: &Constraints,
        script: Option<&[u32]>,
        notify: &mut dyn FnMut(Update) -> Result<()>,
    ) -> Result<Generation> {
        let grammar = Some(self.grammar_after_prefill(constraints)?);
        let sampler = match &mut self.direct_sampler {
            Some(direct) if start != Start::Usual => direct,
            _ => &mut self.sampler,
        };
        let plain = Request::new(prompt, constraints.max_tokens, sampler, constraints.stop);
        let request = Request {
            grammar,
            transcript: self.identity.as_ref(),
            hints: &self.quoted_results,
            script,
            ends_loops: self.ends_loops,
            scoring: self.scoring,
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
                let (start, ids) = self.model.reply_tokens(reply, &self.turns)?;
                self.turns.settle(start, &ids, called)?;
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

    fn fork(&self) -> Box<dyn Conversation> {
        let mut fork = Self::new(self.model.clone(), self.sampling, self.declared.clone(), self.preamble.clone());
        let unsaved = |identity: &Arc<Transcript>| Transcript { session: None, preamble: identity.preamble.clone() };
        fork.identity = self.identity.as_ref().map(unsaved).map(Arc::new);
        Box::new(fork)
    }

    fn room(&self) -> Result<Room> {
        let preamble = self.identity.as_ref().map_or(0, |identity| identity.preamble.len());
        Ok(Room { preamble, used: self.turns.prompt()?.len(), limit: self.model.window.context })
    }

    fn check_room(&self, text: &str) -> Result<()> {
        self.model.window.check(self.preamble.prompt_with(text)?.len())
    }

    fn reply(&mut self, constraints: &Constraints, show: Show) -> Result<(Reply, Usage)> {
        let (tokenizer, dialect) = (Arc::clone(&self.model.tokenizer), self.model.dialect);
        let mut show = |event: Event| match &event {
            Event::Text { text } | Event::Reasoning { text } if text.is_empty() => Ok(()),
            _ => show(event),
        };
        let prefilled = self.prefilled_tokens()?;
        let is_dictated = constraints.tools.is_empty() && constraints.answer != Answer::Any || !prefilled.is_empty();
        // The reply keeps at least half of the limit.
        let budget = if is_dictated || !constraints.reasons { 0 } else { constraints.max_tokens / 2 };
        let start = if budget == 0 && self.model.reasoning_tokens > 0 { Start::Direct } else { Start::Usual };
        let prompt = self.turns.prompt_for(start)?;
        let request = Request {
            transcript: self.identity.as_ref(),
            ..Request::new(&prompt, budget, &mut self.sampler, constraints.stop)
        };
        let (block, reasoned) = reason(&self.model, request, &mut show)?;
        let mut constraints =
            Constraints { max_tokens: constraints.max_tokens - reasoned.generated_tokens, ..constraints.clone() };
        if block.began_call && !constraints.tools.is_empty() {
            constraints.answer = Answer::Never;
        }
        let mut visible = VisibleText::until((!constraints.tools.is_empty()).then(|| dialect.opening()))
            .without(if prefilled.is_empty() { dialect.answer_opening() } else { "" });
        let generation =
            self.write(&[&prompt[..], &block.ids, &prefilled].concat(), start, &constraints, None, &mut |update| {
                match update {
                    Update::Prefill { done, total } => show(Event::Progress { done, total }),
                    Update::Token(id) => show(Event::Text { text: visible.push(tokenizer.piece(id)) }),
                }
            })?;
        show(Event::Text { text: visible.finish() })?;
        let written = [prefilled, generation.ids].concat();
        let reply = reply::read(dialect, &dialect.spell(&written, &tokenizer), generation.finish, constraints.tools);
        let (encoding, ids) = (self.model.encoding.clone(), [block.ids, written].concat());
        let sampled = Some(Sampled { is_direct: start == Start::Direct, encoding, ids });
        self.scores = generation.scores;
        let mut usage = generation.usage;
        if reasoned.prompt_tokens > 0 {
            // The step's prompt is the one that the reasoning followed.
            (usage.prompt_tokens, usage.reused_tokens) = (0, 0);
            usage += reasoned;
        }
        Ok((Reply { sampled, reasoning: block.text, ..reply }, usage))
    }

    fn ask(&mut self, brief: &Brief, question: &Aside, stop: &AtomicBool, show: Show) -> Result<(Vec<String>, Usage)> {
        let model = &self.model;
        let (system, reasons) = (brief.system(&question.instructions), question.reasons && model.reasoning_tokens > 0);
        let (turns, identity) = match self.briefs.entry((system.clone(), reasons)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(model.open_brief(brief, &system, reasons)?),
        };
        let (mut prompt, transcript) = (turns.prompt_with(&question.text)?, Some(&*identity));
        // Fixed seeds keep a side question repeatable.
        let of_mode = if reasons { self.sampling } else { model.direct_sampling.unwrap_or(self.sampling) };
        let mut samplers = vec![Sampler::new(Sampling { seed: question.seed, ..of_mode })];
        let budget = if reasons { model.reasoning_tokens } else { 0 };
        let request = Request { transcript, ..Request::new(&prompt, budget, &mut samplers[0], stop) };
        let (block, mut usage) = reason(model, request, show)?;
        prompt.extend(block.ids);
        prompt.extend(model.tokenizer.encode(&Markup::trusted(model.dialect.answer_opening()))?);
        if prompt.len() >= model.window.context {
            return Ok((Vec::new(), usage));
        }

        if !question.form.is_free() {
            samplers[0] = Sampler::new(Sampling::default());
        }
        let temperature = if of_mode.temperature > 0.0 { of_mode.temperature } else { SAMPLE_TEMPERATURE };
        let warm = |seed| Sampling { temperature, min_p: of_mode.min_p.max(SAMPLE_MIN_P), seed, ..of_mode };
        samplers.extend((1..=question.samples as u64).map(|number| Sampler::new(warm(question.seed + number))));
        let grammar = model.grammars.compile(&question.form.grammar())?;
        let mut requests = Vec::new();
        for sampler in &mut samplers {
            let plain = Request::new(&prompt, question.max_tokens, sampler, stop);
            let (ends_loops, weighs) = (question.form == Form::Text, question.certainty > 0.0);
            requests.push(Request { grammar: Some(grammar.deep_clone()), transcript, ends_loops, weighs, ..plain });
        }
        let mut visible = VisibleText::until([]);
        let mut notify = |update| match update {
            Update::Prefill { done, total } => show(Event::Progress { done, total }),
            Update::Token(id) => show(Event::Text { text: visible.push(model.tokenizer.piece(id)) }),
        };
        let generations = if question.samples == 0 {
            vec![model.generator.generate(requests.remove(0), &mut notify)?]
        } else {
            model.generator.generate_all(requests, &mut notify)?
        };
        let mut answers = Vec::new();
        for generation in generations {
            usage += generation.usage;
            let is_sure = generation.probability.is_none_or(|probability| probability >= question.certainty);
            if generation.finish == Finish::Stop && is_sure {
                answers.extend(question.form.read(&model.tokenizer.decode(&generation.ids)));
            }
        }
        Ok((answers, usage))
    }
}

/// Writes the reasoning block after the request's prompt, if the model is to have one. The request's limit bounds it.
fn reason(model: &LocalModel, request: Request, show: Show) -> Result<(Block, Usage)> {
    let (prompt, tokenizer, call) = (request.prompt, &model.tokenizer, model.dialect.opening());
    // The reply keeps at least half of what the context leaves.
    let room = model.window.context.saturating_sub(prompt.len() + CLOSING_TOKENS) / 2;
    let max_tokens = model.reasoning_tokens.min(room).min(request.max_tokens);
    let Some(kind) = model.reasoning.filter(|_| max_tokens > 0) else {
        let block = Block { text: String::new(), ids: model.skip_reasoning(prompt)?, began_call: false };
        return Ok((block, Usage::default()));
    };
    let opening = if kind.is_open(prompt, tokenizer) { Vec::new() } else { kind.opening(tokenizer)? };
    let opened = [prompt, &opening].concat();
    let grammar = Some(model.grammars.compile(&kind.grammar(call, tokenizer))?);
    let request = Request { prompt: &opened, max_tokens, grammar, ends_loops: true, ..request };
    let mut visible = VisibleText::until(kind.ends(call).into_iter().map(Opening::Mark));
    let generation = model.generator.generate(request, &mut |update| match update {
        Update::Prefill { done, total } => show(Event::Progress { done, total }),
        Update::Token(id) => show(Event::Reasoning { text: visible.push(tokenizer.piece(id)) }),
    })?;
    let block = kind.finish(generation.ids, call, tokenizer)?;
    Ok((Block { ids: [opening, block.ids].concat(), ..block }, generation.usage))
}
