//! What one task may spend, and what it has.

use super::halt::{Halt, HandBack};
use crate::protocol::Usage;
use crate::units::{count, rounded};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

#[derive(Clone, Copy)]
pub struct Limits {
    pub steps: usize,
    pub reply_tokens: usize,
    /// All that the model writes, with side questions and dropped replies.
    pub tokens: Option<usize>,
    pub time: Option<Duration>,
}

impl Default for Limits {
    fn default() -> Self {
        Self { steps: crate::config::MAX_STEPS, reply_tokens: crate::config::MAX_TOKENS, tokens: None, time: None }
    }
}

/// Runs `work`. If that takes over `time`, the flag that it is given is set, and `stop` too until it has ended.
pub fn with_alarm<T>(time: Option<Duration>, stop: &AtomicBool, work: impl FnOnce(&AtomicBool) -> T) -> T {
    let expired = &AtomicBool::new(false);
    std::thread::scope(|scope| {
        let (_working, finished) = channel::<()>();
        if let Some(time) = time {
            scope.spawn(move || {
                if finished.recv_timeout(time) == Err(RecvTimeoutError::Timeout) && !stop.load(SeqCst) {
                    [expired, stop].iter().for_each(|flag| flag.store(true, SeqCst));
                    let _ = finished.recv();
                    stop.store(false, SeqCst);
                }
            });
        }
        work(expired)
    })
}

pub struct Spent {
    steps: usize,
    tokens: usize,
    aside: Usage,
}

#[derive(Clone)]
pub struct Meter<'a> {
    limits: Limits,
    pub stop: &'a AtomicBool,
    expired: &'a AtomicBool,
    steps: usize,
    tokens: usize,
    /// Model work that the next step will report.
    aside: Usage,
    /// The prompt tokens of that work, and how many of them were in the cache.
    aside_prompts: Usage,
    /// What the first attempt at the next step found in the cache.
    first_reuse: Option<usize>,
}

impl<'a> Meter<'a> {
    pub fn new(limits: Limits, stop: &'a AtomicBool, expired: &'a AtomicBool) -> Self {
        let (aside, aside_prompts) = (Usage::default(), Usage::default());
        Self { limits, stop, expired, steps: 0, tokens: 0, aside, aside_prompts, first_reuse: None }
    }

    pub fn spent(&self) -> Spent {
        Spent { steps: self.steps, tokens: self.tokens, aside: self.aside }
    }

    /// Goes on from what a sub-agent's copy of this meter has spent.
    pub fn resume(&mut self, spent: Spent) {
        self.steps = spent.steps;
        self.tokens = spent.tokens;
        self.aside = spent.aside;
        self.first_reuse = None;
    }

    pub fn steps_left(&self) -> usize {
        self.limits.steps.saturating_sub(self.steps)
    }

    /// `wanted`, or what is left of the budget.
    pub fn allowance(&self, wanted: usize) -> usize {
        self.limits.tokens.map_or(wanted, |budget| wanted.min(budget.saturating_sub(self.tokens)))
    }

    pub fn charge_aside(&mut self, usage: Usage) {
        self.tokens += usage.generated_tokens;
        self.aside += usage.as_aside();
        self.aside_prompts.prompt_tokens += usage.prompt_tokens;
        self.aside_prompts.reused_tokens += usage.reused_tokens;
    }

    pub fn charge_dropped(&mut self, usage: Usage) {
        self.first_reuse.get_or_insert(usage.reused_tokens);
        self.charge_aside(usage);
    }

    /// As `charge_step`, for an answer that fresh contexts wrote. Their prompts count as the step's.
    pub fn charge_answer(&mut self) -> (usize, Usage) {
        self.charge_step(self.aside_prompts)
    }

    /// The step's number, and its usage with all that was spent since the step before.
    pub fn charge_step(&mut self, mut usage: Usage) -> (usize, Usage) {
        self.steps += 1;
        self.tokens += usage.generated_tokens;
        usage.reused_tokens = self.first_reuse.take().unwrap_or(usage.reused_tokens);
        usage += std::mem::take(&mut self.aside);
        self.aside_prompts = Usage::default();
        [usage.prefill_ms, usage.decode_ms, usage.grammar_ms] =
            [usage.prefill_ms, usage.decode_ms, usage.grammar_ms].map(rounded);
        (self.steps, usage)
    }

    /// Fails if the user interrupted or the time is up. `text` is what had been written of an answer.
    pub fn check_running(&self, text: &str) -> Result<(), Halt> {
        match self.limits.time {
            _ if !self.stop.load(SeqCst) => Ok(()),
            Some(time) if self.expired.load(SeqCst) => {
                Err(Halt::HandBack(HandBack::spent(&format!("{time:?}"), "--time-budget")))
            }
            _ => Err(Halt::Interrupted(text.into())),
        }
    }

    pub fn check_tokens(&self) -> Result<(), Halt> {
        match self.limits.tokens {
            Some(budget) if self.tokens >= budget => {
                Err(Halt::HandBack(HandBack::spent(&count(budget, "token"), "--token-budget")))
            }
            _ => Ok(()),
        }
    }

    /// Fails unless there is enough of everything for another step.
    pub fn check(&self) -> Result<(), Halt> {
        self.check_running("")?;
        self.check_tokens()?;
        if self.steps_left() == 0 { Err(Halt::HandBack(self.out_of_steps())) } else { Ok(()) }
    }

    pub fn out_of_steps(&self) -> HandBack {
        HandBack::spent(&count(self.limits.steps, "step"), "--max-steps")
    }
}
