//! Generations, pass by pass. Several can share a pass.
//!
//! A pass feeds what is settled but not yet processed, and then a draft. Each of its rows of logits
//! is sampled just as it would be alone, and the draft counts only as far as it foretold those
//! samples. So forced tokens and drafts change how many passes there are, and never a token.

use super::draft::{Draft, Occasion, Verdict};
use super::output::Output;
use super::{Engine, Generation, Notify, PASS_TOKENS, Request, Sampler, Update};
use crate::protocol::{Finish, Usage};
use crate::units::milliseconds;
use anyhow::{Result, anyhow};
use sconce_models::tokenizer::Tokenizer;
use sconce_models::{Error, Logits, Reading, Sequence, State};
use std::collections::HashSet;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

/// Prompt tokens in a pass that others are waiting for.
const SHARED_PASS_TOKENS: usize = 128;
/// Prompt tokens in a pass that scores them. Each gets a row of logits as long as the vocabulary.
const SCORED_PASS_TOKENS: usize = 64;

#[derive(Clone, Copy, PartialEq)]
enum Pass {
    None,
    Prefill {
        ends_at_boundary: bool,
    },
    /// A prefill that yields the logits of each token.
    Score,
    Decode,
}

/// A generation under way.
pub struct Job {
    pub output: Output,
    state: State,
    /// Where its prompt parts from those in the cache.
    fork: usize,
    /// How the reply ends, where forced tokens have settled that before the prompt is processed.
    ended: Option<Finish>,
    pub outcome: Option<Result<Finish>>,
    /// Whether it is one of several replies to one prompt.
    is_candidate: bool,
    pass: Pass,
    input: Vec<u32>,
    draft: Draft,
    started: Instant,
    prefilled: Option<Instant>,
}

impl Engine {
    pub(super) fn begin(&mut self, output: Output) -> Result<Job> {
        self.drafter.begin_reply();
        let (started, fork) = (Instant::now(), self.cache.fork_point(&output.tokens));
        let state = if output.scores_prompt() {
            self.model.new_state()
        } else {
            self.cache.check_out(&mut self.model, &output.tokens, output.order.transcript.as_ref())?
        };
        Ok(Job::new(output, state, fork, started))
    }

    /// Continues one prompt once for each of `requests`, which differ only in their samplers. The prompt is processed
    /// once, and the replies share their passes. For as long as they are the same, they cost as much as one.
    pub fn generate_all(&mut self, mut requests: Vec<Request>, notify: Notify) -> Result<Vec<Generation>> {
        let Some(Request { prompt, stop, transcript, .. }) = requests.first() else { return Ok(Vec::new()) };
        let (prompt, stop, transcript) = (*prompt, *stop, *transcript);
        self.window().check(prompt.len())?;
        // Each reply needs the logits of the prompt's last token, so that one is left to the shared pass.
        let mut greedy = Sampler::new(Default::default());
        let reading = Request { transcript, ..Request::new(&prompt[..prompt.len() - 1], 0, &mut greedy, stop) };
        let read = self.generate(reading, notify)?;

        let (started, state) = (Instant::now(), self.cache.check_out(&mut self.model, prompt, transcript)?);
        let fork = |request: &mut Request| Job {
            is_candidate: true,
            ..Job::new(Output::new(request, self.context), state.clone(), 0, started)
        };
        let mut jobs: Vec<Job> = requests.iter_mut().map(fork).collect();
        while jobs.iter().any(|job| job.outcome.is_none()) {
            cut_stragglers(&mut jobs);
            let running: HashSet<_> =
                jobs.iter().filter(|job| job.outcome.is_none()).map(|job| &job.output.tokens).collect();
            let branches = running.len();
            self.plan_drafting(&mut jobs, Some(branches), stop);
            self.pass(&mut jobs, stop);
        }
        let mut generations = Vec::new();
        for job in jobs {
            let mut generation = self.finish(job)?.0;
            // The passes were shared, so their time is counted once.
            let Usage { generated_tokens, prefill_ms, decode_ms, .. } = generation.usage;
            generation.usage = if generations.is_empty() {
                Usage { generated_tokens, prefill_ms: read.usage.prefill_ms + prefill_ms, decode_ms, ..read.usage }
            } else {
                Usage { generated_tokens, ..Usage::default() }
            };
            generations.push(generation);
        }
        Ok(generations)
    }

    /// Decides what each job feeds to the next pass. Only one that is alone gets a draft, since others fill the pass better.
    pub(super) fn plan(&mut self, jobs: &mut [Job], stop: &AtomicBool) {
        self.plan_drafting(jobs, (jobs.len() == 1).then_some(1), stop);
    }

    /// With `branches`, the jobs get drafts, and that many different ones share the pass.
    fn plan_drafting(&mut self, jobs: &mut [Job], branches: Option<usize>, stop: &AtomicBool) {
        let is_shared = jobs.len() > 1 || jobs.iter().any(|job| job.prefilled.is_some());
        let mut room = if is_shared { SHARED_PASS_TOKENS } else { PASS_TOKENS };
        // The shortest prompt goes first, so that none waits for the whole of a long one.
        let mut running: Vec<_> = jobs.iter_mut().filter(|job| job.outcome.is_none()).collect();
        running.sort_by_key(|job| job.output.tokens.len() - job.state.tokens().len());
        for job in running {
            job.pass = self.plan_one(job, &mut room, branches, stop).unwrap_or_else(|error| {
                job.outcome = Some(Err(error));
                Pass::None
            });
        }
    }

    fn plan_one(
        &mut self,
        job: &mut Job,
        room: &mut usize,
        branches: Option<usize>,
        stop: &AtomicBool,
    ) -> Result<Pass> {
        let (output, processed) = (&mut job.output, job.state.tokens().len());
        let is_scored = output.order.scoring.is_some();
        while self.forced_tokens
            && !is_scored
            && job.ended.is_none()
            && output.tokens.len() < output.end
            && let Some(token) = output.forced.pop_front()
        {
            output.usage.forced_tokens += 1;
            job.ended = output.push(token, &self.tokenizer)?;
        }
        // Even for a reply that is all forced the prompt is processed, so that the cache holds what the usage says.
        if let Some(finish) = job.ended.filter(|_| processed >= output.prompt_len) {
            job.outcome = Some(Ok(finish));
            return Ok(Pass::None);
        }
        let (waiting, mut most) = (output.tokens.len() - processed, PASS_TOKENS);
        if job.prefilled.is_none() {
            (most, *room) = (*room, room.saturating_sub(waiting));
            if most == 0 {
                return Ok(Pass::None);
            }
            let reused = output.usage.reused_tokens;
            output.updates.push(Update::Prefill { done: processed - reused, total: output.tokens.len() - reused });
        }
        if output.scores_prompt() && processed + 1 < output.prompt_len {
            let end = (output.prompt_len - 1).min(processed + most.min(SCORED_PASS_TOKENS));
            output.tokens[processed..end].clone_into(&mut job.input);
            return Ok(Pass::Score);
        }
        let boundary = output.next_boundary(processed, job.fork).filter(|_| job.state.needs_checkpoints());
        let end = boundary.unwrap_or(output.tokens.len()).min(processed + most);
        output.tokens[processed..end].clone_into(&mut job.input);
        if end < output.tokens.len() || job.ended.is_some() {
            return Ok(Pass::Prefill { ends_at_boundary: boundary == Some(end) });
        }
        if is_scored {
            return Ok(Pass::Decode);
        }
        let occasion = Occasion {
            hints: &output.order.hints,
            context: &output.tokens,
            grammar: output.grammar(),
            uses_forced: self.forced_tokens,
            room: if self.drafts && branches.is_some() {
                (output.end - output.tokens.len()).saturating_sub(1)
            } else {
                0
            },
            waiting: job.input.len(),
            branches: branches.unwrap_or(1),
            is_candidate: job.is_candidate,
            stop,
        };
        job.draft = self.drafter.propose(&mut self.model, &occasion)?;
        output.in_grammar += job.draft.in_grammar;
        output.guessed_tokens += job.draft.unforced();
        job.input.extend(job.draft.tokens());
        Ok(Pass::Decode)
    }

    /// One forward pass for all that has been planned. A job that would feed just what an earlier one does is its twin,
    /// and takes that one's state and logits.
    pub(super) fn pass(&mut self, jobs: &mut [Job], stop: &AtomicBool) {
        let (row_len, started) = (self.model.shape().vocab_size, Instant::now());
        let mut jobs: Vec<_> = jobs.iter_mut().filter(|job| job.outcome.is_none() && job.pass != Pass::None).collect();
        if jobs.is_empty() {
            return;
        }
        let leader = |index: usize| (0..index).find(|earlier| jobs[*earlier].is_twin_of(jobs[index])).unwrap_or(index);
        let leaders: Vec<usize> = (0..jobs.len()).map(leader).collect();
        let (mut batch, mut needs) = (Vec::new(), Needs::of(&jobs));
        // Where each job's logits begin.
        let mut starts = vec![0; jobs.len()];
        for (index, job) in jobs.iter_mut().enumerate().filter(|(index, _)| leaders[*index] == *index) {
            starts[index] = needs.rows.len() * row_len;
            needs.add_rows(job);
            batch.push(Sequence { logits: job.logits(), state: &mut job.state, tokens: &job.input });
        }
        let is_alone = batch.len() == 1;
        let logits = match self.model.forward_for(&mut batch, needs.reading(), stop) {
            Ok(logits) => logits,
            Err(Error::Interrupted) => {
                return jobs.into_iter().for_each(|job| job.outcome = Some(Ok(Finish::Interrupted)));
            }
            Err(error) => return jobs.into_iter().for_each(|job| job.outcome = Some(Err(anyhow!("{error}")))),
        };
        let elapsed = started.elapsed();
        for (index, leader) in leaders.iter().enumerate().filter(|(index, leader)| index != *leader) {
            jobs[index].state = jobs[*leader].state.clone();
        }
        let (start, mut sampled) = (jobs[0].output.tokens.len(), Vec::new());
        for (index, job) in jobs.iter_mut().enumerate() {
            let processed = job.state.tokens().len() - job.input.len();
            if job.pass == (Pass::Prefill { ends_at_boundary: true })
                || job.pass == Pass::Decode && processed < job.output.prompt_len
            {
                job.state.checkpoint();
            }
            if job.pass == Pass::Score {
                let rows = logits[starts[index]..].chunks(row_len);
                for (position, row) in (processed + 1..=processed + job.input.len()).zip(rows) {
                    job.output.score(job.output.tokens[position], &row[..self.tokenizer.vocab_size()]);
                }
            }
            if job.pass == Pass::Decode {
                let own = logits[starts[leaders[index]]..].chunks(row_len);
                let mut positions = Vec::new();
                job.outcome = job.sample(own, &self.tokenizer, self.forced_tokens, &mut positions).transpose();
                if job.outcome.is_some() {
                    continue;
                }
                job.state.rewind(job.output.tokens.len() - 1);
                if index == 0 && job.output.order.scoring.is_none() {
                    sampled = positions;
                }
            }
            self.cache.note_progress(&job.state, processed, job.output.order.transcript.as_ref());
        }
        if self.drafts && is_alone && !sampled.is_empty() {
            let Job { draft, output, input, outcome, .. } = &mut *jobs[0];
            let verdict =
                Verdict { draft, context: &output.tokens, start, sampled: &sampled, fed: input.len(), elapsed };
            *outcome = self.drafter.learn(&mut self.model, &verdict).err().map(Err);
        }
    }

    /// Gives its state to the cache. A job that has no outcome was interrupted.
    pub(super) fn finish(
        &mut self,
        Job { mut output, mut state, outcome, started, prefilled, .. }: Job,
    ) -> Result<(Generation, Sampler)> {
        // After an error, the state may end in a draft.
        state.rewind(state.resumable(&output.tokens));
        self.cache.check_in(&self.model, state, output.order.transcript.as_ref());
        let finish = match outcome {
            Some(Err(error)) if matches!(error.downcast_ref(), Some(Error::Interrupted)) => Finish::Interrupted,
            outcome => outcome.unwrap_or(Ok(Finish::Interrupted))?,
        };
        let (ids, prefilled) = (output.tokens.split_off(output.prompt_len), prefilled.unwrap_or_else(Instant::now));
        let usage = Usage {
            generated_tokens: ids.len(),
            prefill_ms: milliseconds(prefilled - started),
            decode_ms: milliseconds(prefilled.elapsed()),
            grammar_ms: milliseconds(output.in_grammar),
            ..output.usage
        };
        let Output { probability, guessed_tokens, scores, order, .. } = output;
        Ok((Generation { ids, finish, usage, probability, guessed_tokens, scores }, order.sampler))
    }
}

/// Once most of the replies to one prompt have ended, ends the samples that have run to twice the longest of those. Such a
/// one has mostly lost its way, and all the others would wait for it.
fn cut_stragglers(jobs: &mut [Job]) {
    let length = |job: &Job| job.output.tokens.len() - job.output.prompt_len;
    let ended: Vec<usize> =
        jobs.iter().filter(|job| matches!(job.outcome, Some(Ok(Finish::Stop)))).map(length).collect();
    if let Some(longest) = ended.iter().max().filter(|_| ended.len() * 2 > jobs.len()) {
        for job in jobs[1..].iter_mut().filter(|job| job.outcome.is_none() && length(job) > 2 * longest) {
            job.outcome = Some(Ok(Finish::Length));
        }
    }
}

/// The logits that a pass's jobs will read.
struct Needs {
    /// Of all the rows so far, and their number.
    rows: Vec<u32>,
    asked: u32,
    tokens: Option<Vec<u32>>,
}

impl Needs {
    fn of(jobs: &[&mut Job]) -> Self {
        let decoding = jobs.iter().filter(|job| matches!(job.pass, Pass::Decode | Pass::Score));
        let allowed: Option<Vec<&[u32]>> = decoding.map(|job| job.draft.allowed.as_deref()).collect();
        let mut tokens = allowed.map(|allowed| allowed.concat());
        tokens.iter_mut().for_each(|tokens| tokens.sort_unstable());
        Self { rows: Vec::new(), asked: 0, tokens }
    }

    fn add_rows(&mut self, job: &Job) {
        if job.pass == Pass::Decode {
            for is_needed in job.draft.needs_logits() {
                self.rows.extend(is_needed.then_some(self.asked));
                self.asked += 1;
            }
        } else if job.pass == Pass::Score {
            let first = self.asked;
            self.asked += job.input.len() as u32;
            self.rows.extend(first..self.asked);
        }
    }

    fn reading(&self) -> Reading<'_> {
        let skips_rows = self.rows.len() < self.asked as usize;
        Reading { rows: skips_rows.then_some(&self.rows), tokens: self.tokens.as_deref() }
    }
}

impl Job {
    fn new(mut output: Output, state: State, fork: usize, started: Instant) -> Self {
        output.usage.reused_tokens = state.tokens().len();
        output.find_forced();
        Self {
            output,
            state,
            fork,
            ended: None,
            outcome: None,
            is_candidate: false,
            pass: Pass::None,
            input: Vec::new(),
            draft: Draft::default(),
            started,
            prefilled: None,
        }
    }

    fn is_twin_of(&self, other: &Self) -> bool {
        self.is_candidate
            && other.is_candidate
            && (self.pass, self.draft.len(), &self.input) == (other.pass, other.draft.len(), &other.input)
            && self.draft.needs_logits().eq(other.draft.needs_logits())
            && self.state.tokens() == other.state.tokens()
    }

    fn logits(&self) -> Logits {
        match self.pass {
            Pass::Decode => Logits::Tail(self.draft.len() + 1),
            Pass::Score => Logits::All,
            Pass::None | Pass::Prefill { .. } => Logits::None,
        }
    }

    /// Samples row after row, for as long as the draft foretold the samples. Says whether the reply has ended.
    /// `positions` gets the place in the context of the token that each row gave.
    fn sample<'a>(
        &mut self,
        mut rows: impl Iterator<Item = &'a [f32]>,
        tokenizer: &Tokenizer,
        feeds_forced: bool,
        positions: &mut Vec<usize>,
    ) -> Result<Option<Finish>> {
        let output = &mut self.output;
        self.prefilled.get_or_insert_with(Instant::now);
        if output.tokens.len() == output.end {
            return Ok(Some(Finish::Length));
        }
        for (has_row, guess) in self.draft.needs_logits().zip(self.draft.tokens().map(Some).chain([None])) {
            let was_forced = feeds_forced && !output.forced.is_empty();
            let token = if has_row && let Some(row) = rows.next() {
                positions.push(output.tokens.len());
                let row = &row[..tokenizer.vocab_size()];
                let token = output.choose(row, tokenizer.ends()[0])?;
                if !tokenizer.ends().contains(&token) {
                    output.score(token, row);
                }
                token
            } else if let Some(token) = output.forced.pop_front() {
                token
            } else {
                // The draft took for forced what is not, so the next pass gives its logits.
                return Ok(None);
            };
            if tokenizer.ends().contains(&token) {
                return Ok(Some(Finish::Stop));
            }
            output.usage.forced_tokens += usize::from(was_forced);
            output.usage.drafted_tokens += usize::from(!was_forced && guess == Some(token));
            let finish = output.push(token, tokenizer)?;
            if finish.is_some() || guess != Some(token) {
                return Ok(finish);
            }
        }
        Ok(None)
    }
}
