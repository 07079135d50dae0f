//! One generation, pass by pass.
//!
//! A pass feeds what is settled but not yet processed, and then a draft. Each of its rows of logits
//! is sampled just as it would be alone, and the draft counts only as far as it foretold those
//! samples. So forced tokens and drafts change how many passes there are, and never a token.

use super::draft::Draft;
use super::grammar::{allows, grammar_error};
use super::{Engine, Generation, PASS_TOKENS, Request, Update};
use crate::protocol::{Finish, Usage};
use crate::units::milliseconds;
use anyhow::{Context, Result};
use sconce_models::{Error, Logits, Sequence, State};
use std::borrow::Cow;
use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// A reply is stuck when this many tokens repeat a phrase of at most `LOOP_PERIOD`.
const LOOP_TOKENS: usize = 256;
const LOOP_PERIOD: usize = 32;
/// Tokens whose prefill costs more than one extra pass over the weights.
const WORTH_A_PASS: usize = 32;
/// A checkpoint also serves the few positions before it, so this many tokens need no pass of their own.
const LOOSE_FORCED: usize = 4;

pub(super) fn run(
    engine: &mut Engine,
    request: Request,
    notify: &mut dyn FnMut(Update) -> Result<()>,
) -> Result<Generation> {
    let (start, prompt, transcript) = (Instant::now(), request.prompt, request.transcript);
    let fork = engine.cache.fork_point(prompt);
    let mut state = engine.cache.check_out(&mut engine.model, prompt, transcript)?;
    let mut output = Output {
        tokens: prompt.to_vec(),
        end: engine.context.min(prompt.len().saturating_add(request.max_tokens)),
        forced: VecDeque::new(),
        usage: Usage { prompt_tokens: prompt.len(), reused_tokens: state.tokens().len(), ..Usage::default() },
        prefilled: None,
        in_grammar: Duration::ZERO,
        request,
        notify,
    };
    let finish = passes(engine, &mut state, &mut output, fork);
    // After an error, the state may end in a draft.
    state.rewind(state.resumable(&output.tokens));
    engine.cache.check_in(&engine.model, state, transcript);
    let finish = match finish {
        Err(error) if matches!(error.downcast_ref(), Some(Error::Interrupted)) => Finish::Interrupted,
        finish => finish?,
    };
    let (ids, prefilled) = (output.tokens.split_off(prompt.len()), output.prefilled.unwrap_or_else(Instant::now));
    let usage = Usage {
        generated_tokens: ids.len(),
        prefill_ms: milliseconds(prefilled - start),
        decode_ms: milliseconds(prefilled.elapsed()),
        grammar_ms: milliseconds(output.in_grammar),
        ..output.usage
    };
    Ok(Generation { ids, finish, usage })
}

fn passes(engine: &mut Engine, state: &mut State, output: &mut Output, fork: usize) -> Result<Finish> {
    let Engine { model, tokenizer, cache, drafter, .. } = engine;
    let (stop, row_len) = (output.request.stop, model.shape().vocab_size);
    let (mut input, mut draft) = (Vec::new(), Draft::default());
    let mut ended = None;
    output.find_forced();
    loop {
        while engine.forced_tokens
            && ended.is_none()
            && output.tokens.len() < output.end
            && let Some(token) = output.forced.pop_front()
        {
            output.usage.forced_tokens += 1;
            ended = output.push(token)?;
        }
        // Even for a reply that is all forced the prompt is processed, so that the cache holds what the usage says.
        if let Some(finish) = ended.filter(|_| state.tokens().len() >= output.request.prompt.len()) {
            return Ok(finish);
        }
        let processed = state.tokens().len();
        if output.prefilled.is_none() {
            let reused = output.usage.reused_tokens;
            (output.notify)(Update::Prefill { done: processed - reused, total: output.tokens.len() - reused })?;
        }
        let boundary = output.next_boundary(processed, fork).filter(|_| state.is_recurrent());
        if output.tokens.len() - processed > PASS_TOKENS || ended.is_some() || boundary.is_some() {
            let end = boundary.unwrap_or(output.tokens.len()).min(processed + PASS_TOKENS);
            model.forward(
                &mut [Sequence { state, tokens: &output.tokens[processed..end], logits: Logits::None }],
                stop,
            )?;
            if boundary == Some(end) {
                state.checkpoint();
            }
            cache.note_progress(state, processed, output.request.transcript);
            continue;
        }

        if let Some(drafter) = drafter {
            let room = (output.end - output.tokens.len()).saturating_sub(1);
            let grammar = output.request.grammar.as_ref();
            drafter.propose(
                [output.request.hints, &output.tokens],
                grammar,
                engine.forced_tokens,
                room,
                stop,
                &mut draft,
            )?;
            output.in_grammar += draft.in_grammar;
        }
        input.clear();
        input.extend(output.tokens[processed..].iter().copied().chain(draft.tokens()));
        let started = Instant::now();
        let logits =
            model.forward(&mut [Sequence { state, tokens: &input, logits: Logits::Tail(draft.len() + 1) }], stop)?;
        let elapsed = started.elapsed();
        if processed < output.request.prompt.len() {
            state.checkpoint();
        }
        output.prefilled.get_or_insert_with(Instant::now);
        if output.tokens.len() == output.end {
            return Ok(Finish::Length);
        }

        let settled = output.tokens.len();
        for (row, guess) in logits.chunks(row_len).zip(draft.tokens().map(Some).chain([None])) {
            let was_forced = engine.forced_tokens && !output.forced.is_empty();
            let token = output.choose(&row[..tokenizer.vocab_size()], tokenizer.ends()[0])?;
            if tokenizer.ends().contains(&token) {
                return Ok(Finish::Stop);
            }
            output.usage.forced_tokens += usize::from(was_forced);
            output.usage.drafted_tokens += usize::from(!was_forced && guess == Some(token));
            if let Some(finish) = output.push(token)? {
                return Ok(finish);
            }
            if guess != Some(token) {
                break;
            }
        }
        state.rewind(output.tokens.len() - 1);
        cache.note_progress(state, processed, output.request.transcript);
        if let Some(drafter) = drafter {
            drafter.learn(&draft, &output.tokens[settled..], input.len(), elapsed);
        }
    }
}

/// The tokens that are settled, and the grammar and sampler that settle them.
struct Output<'a, 'b> {
    request: Request<'a>,
    notify: &'b mut dyn FnMut(Update) -> Result<()>,
    /// The prompt, and the reply so far.
    tokens: Vec<u32>,
    /// The length at which the reply is cut off.
    end: usize,
    /// What the grammar dictates next, tokenized as the model would write it.
    forced: VecDeque<u32>,
    usage: Usage,
    prefilled: Option<Instant>,
    in_grammar: Duration,
}

impl Output<'_, '_> {
    /// What a benchmark's script has left to say.
    fn script(&self) -> Option<&[u32]> {
        self.request.script.map(|script| &script[self.tokens.len() - self.request.prompt.len()..])
    }

    /// Where a pass should stop so that a recurrent state gets a checkpoint there: at the end of the
    /// preamble, at a fork that spares later prompts enough, and before a long run of forced tokens.
    fn next_boundary(&self, processed: usize, fork: usize) -> Option<usize> {
        let (prompt, all) = (self.request.prompt.len(), self.tokens.len());
        let preamble = self.request.transcript.map(|transcript| transcript.preamble.len());
        let fork = Some(fork).filter(|fork| *fork >= processed + WORTH_A_PASS && fork + LOOSE_FORCED < prompt);
        let boundaries = [preamble, fork, Some(prompt).filter(|_| all > prompt + LOOSE_FORCED)];
        boundaries.into_iter().flatten().filter(|at| (processed + 1..all).contains(at)).min()
    }

    fn find_forced(&mut self) {
        let (started, Some(grammar)) = (Instant::now(), &mut self.request.grammar) else { return };
        if self.forced.is_empty() {
            let mut forced = grammar.compute_ff_tokens();
            if let Some(script) = self.script() {
                forced.truncate(forced.iter().zip(script).take_while(|(forced, scripted)| forced == scripted).count());
            }
            self.forced.extend(forced);
        }
        self.in_grammar += started.elapsed();
    }

    /// A forced token takes no random number, whether or not it had a pass of its own.
    fn choose(&mut self, logits: &[f32], end_token: u32) -> Result<u32> {
        if let Some(token) = self.forced.pop_front() {
            return Ok(token);
        }
        let mut logits = Cow::Borrowed(logits);
        if let Some((token, bias)) =
            self.request.favoured_start.filter(|_| self.tokens.len() == self.request.prompt.len())
        {
            logits.to_mut()[token as usize] += bias;
        }
        let token = self.sample(&logits)?.context("the model's output is not a number; its file may be damaged")?;
        Ok(self.script().map_or(token, |script| script.first().copied().unwrap_or(end_token)))
    }

    fn sample(&mut self, logits: &[f32]) -> Result<Option<u32>> {
        let Request { grammar, sampler, .. } = &mut self.request;
        let Some(grammar) = grammar else { return Ok(sampler.sample(logits, None, &self.tokens)) };
        // Checking one token is far cheaper than a mask, and most draws pass. Drawing again under the
        // mask when one fails gives exactly the masked distribution.
        let drawn = sampler.can_draw_first().then(|| sampler.sample(logits, None, &self.tokens)).flatten();
        let started = Instant::now();
        let passes = drawn.is_some_and(|token| allows(grammar, token));
        let mask = (!passes).then(|| grammar.compute_mask_or_eos()).transpose();
        self.in_grammar += started.elapsed();
        let mask = mask.map_err(grammar_error).context("the grammar failed")?;
        Ok(mask.map_or(drawn, |mask| sampler.sample(logits, Some(&mask), &self.tokens)))
    }

    /// Settles a token, and says whether the reply ends with it.
    fn push(&mut self, token: u32) -> Result<Option<Finish>> {
        self.tokens.push(token);
        (self.notify)(Update::Token(token))?;
        if let Some(grammar) = &mut self.request.grammar {
            let started = Instant::now();
            grammar.consume_token(token).map_err(grammar_error).context("the grammar failed")?;
            self.in_grammar += started.elapsed();
            if grammar.is_stopped() {
                return Ok(Some(Finish::Stop));
            }
        }
        self.find_forced();
        let is_stuck = self.request.ends_loops && is_looping(&self.tokens[self.request.prompt.len()..]);
        Ok((is_stuck || self.tokens.len() == self.end).then_some(Finish::Length))
    }
}

fn is_looping(reply: &[u32]) -> bool {
    let is_periodic =
        |tail: &[u32; LOOP_TOKENS]| (1..=LOOP_PERIOD).any(|period| tail[period..] == tail[..LOOP_TOKENS - period]);
    reply.last_chunk().is_some_and(is_periodic)
}

#[test]
fn only_a_long_repetition_of_a_short_phrase_is_a_loop() {
    let repeating = |period: u32, len: u32| is_looping(&[vec![99], (0..len).map(|n| n % period).collect()].concat());
    assert!(repeating(1, 256) && repeating(32, 300) && !repeating(3, 255) && !repeating(33, 900));
}
