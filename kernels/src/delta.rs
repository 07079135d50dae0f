//! Gated DeltaNet: a short convolution, then a matrix for each head that every token decays and corrects.
//!
//! A matrix's columns never meet, so a task takes a strip of them through all tokens while it stays
//! in the first-level cache. One walk down the strip applies a token, reads its output, and reads
//! what the next token's key recalls.

use crate::Cpu;
use crate::activation::{Activation, gated};
use crate::memory::Shared;
use crate::simd::{Simd, dispatch, prefetch};

/// Columns in a strip. A head's size must be a multiple of it.
pub const DELTA_STRIP: usize = 32;
/// Vectors across a strip, for the narrowest instruction set.
const MOST_VECTORS: usize = 8;
/// Floats after a token's last channel, so that the rows of a long pass don't all fall in the same cache sets.
const PADDING: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DeltaShape {
    pub key_heads: usize,
    /// Value head `h` uses key head `h % key_heads`.
    pub value_heads: usize,
    pub head_dim: usize,
    /// Tokens that the convolution sees.
    pub taps: usize,
    pub epsilon: f32,
}

impl DeltaShape {
    /// A token's queries, keys and values.
    pub fn channels(&self) -> usize {
        (2 * self.key_heads + self.value_heads) * self.head_dim
    }

    /// A token's input: its channels, then each head's raw decay, then each head's raw strength.
    pub fn input_width(&self) -> usize {
        self.channels() + 2 * self.value_heads
    }

    pub fn matrix_values(&self) -> usize {
        self.value_heads * self.head_dim * self.head_dim
    }
}

pub struct DeltaWeights<V> {
    pub shape: DeltaShape,
    /// For each tap, oldest first, a weight for each channel.
    pub convolution: V,
    pub decay_bias: V,
    /// Negative.
    pub decay_rate: V,
}

/// One sequence's part of a pass.
pub struct DeltaStep<'a> {
    /// `taps - 1` earlier tokens for the convolution, then the tokens to apply.
    pub inputs: &'a [f32],
    pub before: &'a [f32],
    /// Gets the matrices as they are after `settle` tokens.
    pub after: &'a mut [f32],
    pub settle: usize,
    /// Gets the outputs of the last tokens, as many as it holds.
    pub out: &'a mut [f32],
}

impl Cpu {
    pub fn delta(&mut self, weights: &DeltaWeights<Vec<f32>>, step: DeltaStep) {
        let (isa, shape) = (self.isa, weights.shape);
        let (dim, width) = (shape.head_dim, shape.value_heads * shape.head_dim);
        let tokens = step.inputs.len() / shape.input_width() + 1 - shape.taps;
        let silent = tokens - step.out.len() / width;
        assert!(dim.is_multiple_of(DELTA_STRIP) && step.settle <= tokens);
        assert!(step.before.len() == shape.matrix_values() && step.after.len() == step.before.len());

        let stride = shape.input_width().next_multiple_of(PADDING) + PADDING;
        let prepared = self.shared.get::<f32>(tokens * stride);
        self.pool.for_chunks(prepared, stride, |token, out, _| {
            dispatch!(isa, s => prepare(s, weights, &step.inputs[token * shape.input_width()..], out));
        });
        let (prepared, out, len) = (&*prepared, Shared::new(step.out), dim * DELTA_STRIP);
        self.pool.for_chunks(step.after, len, |task, after, worker| {
            let mut scratch = self.private.of(worker);
            let strip = scratch.get::<f32>(len);
            let (head, before) = (task * DELTA_STRIP / dim, &step.before[task * len..][..len]);
            let row = |token: usize| &prepared[token.min(tokens - 1) * stride..];
            let key = |token: usize| &row(token)[(shape.key_heads + head % shape.key_heads) * dim..][..dim];
            dispatch!(isa, s => {
                let mut recalled = load(s, before, key(0), strip);
                for token in 0..tokens {
                    if token == step.settle {
                        after.copy_from_slice(strip);
                    }
                    let update = Update {
                        query: &row(token)[head % shape.key_heads * dim..][..dim],
                        key: key(token),
                        next_key: key(token + 1),
                        value: &row(token)[2 * shape.key_heads * dim + task * DELTA_STRIP..][..DELTA_STRIP],
                        decay: row(token)[shape.channels() + head],
                        strength: row(token)[shape.channels() + shape.value_heads + head],
                        ahead: if token + 1 == tokens { before.as_ptr_range().end } else { row(token + 2).as_ptr() },
                    };
                    let output = update.apply(s, strip, &mut recalled);
                    if let Some(shown) = token.checked_sub(silent) {
                        // SAFETY: no other task has these columns.
                        unsafe { out.part(shown * width + task * DELTA_STRIP, DELTA_STRIP) }.copy_from_slice(&output);
                    }
                }
                if step.settle == tokens {
                    after.copy_from_slice(strip);
                }
            });
        });
    }
}

/// Convolves one token's channels, gives its queries and keys unit length, and works out its decays and strengths.
#[inline(always)]
fn prepare<S: Simd>(s: S, weights: &DeltaWeights<Vec<f32>>, inputs: &[f32], out: &mut [f32]) {
    let (shape, channels) = (weights.shape, weights.shape.channels());
    for (head, out) in out[..channels].chunks_exact_mut(shape.head_dim).enumerate() {
        let mut squares = s.fsplat(0.0);
        for (index, out) in out.chunks_exact_mut(S::LANES).enumerate() {
            let (at, mut sum) = (head * shape.head_dim + index * S::LANES, s.fsplat(0.0));
            for tap in 0..shape.taps {
                let weight = s.fload(&weights.convolution[tap * channels + at..]);
                sum = s.fma(weight, s.fload(&inputs[tap * shape.input_width() + at..]), sum);
            }
            let value = gated(s, Activation::Silu, sum, s.fsplat(1.0));
            squares = s.fma(value, value, squares);
            s.store(value, out);
        }
        if head < 2 * shape.key_heads {
            let length = if head < shape.key_heads { 1.0 / (shape.head_dim as f32).sqrt() } else { 1.0 };
            let scale = length / (s.sum_lanes(squares) + shape.epsilon).sqrt();
            out.iter_mut().for_each(|value| *value *= scale);
        }
    }
    let raw = &inputs[(shape.taps - 1) * shape.input_width() + channels..];
    for head in 0..shape.value_heads {
        let biased = raw[head] + weights.decay_bias[head];
        let softplus = if biased > 20.0 { biased } else { biased.exp().ln_1p() };
        // The floor keeps the matrices clear of subnormal numbers, which are slow.
        out[channels + head] = (softplus * weights.decay_rate[head]).max(-40.0).exp();
        out[channels + shape.value_heads + head] = 1.0 / (1.0 + (-raw[shape.value_heads + head]).exp());
    }
}

type Across<S> = [<S as Simd>::Floats; MOST_VECTORS];

/// Copies a strip, and returns what `key` recalls from it.
#[inline(always)]
fn load<S: Simd>(s: S, from: &[f32], key: &[f32], strip: &mut [f32]) -> Across<S> {
    let mut recalled = [s.fsplat(0.0); MOST_VECTORS];
    for ((from, row), key) in from.chunks_exact(DELTA_STRIP).zip(strip.chunks_exact_mut(DELTA_STRIP)).zip(key) {
        for v in 0..DELTA_STRIP / S::LANES {
            let values = s.fload(&from[v * S::LANES..]);
            recalled[v] = s.fma(s.fsplat(*key), values, recalled[v]);
            s.store(values, &mut row[v * S::LANES..]);
        }
    }
    recalled
}

struct Update<'a> {
    query: &'a [f32],
    key: &'a [f32],
    next_key: &'a [f32],
    value: &'a [f32],
    decay: f32,
    strength: f32,
    /// Memory to prefetch at the pace at which the strip is read.
    ahead: *const f32,
}

impl Update<'_> {
    /// Takes what this token's key recalled, and leaves what the next one's does.
    #[inline(always)]
    fn apply<S: Simd>(&self, s: S, strip: &mut [f32], recalled: &mut Across<S>) -> [f32; DELTA_STRIP] {
        let (vectors, decay, zeros) = (DELTA_STRIP / S::LANES, s.fsplat(self.decay), [s.fsplat(0.0); MOST_VECTORS]);
        let (mut correction, mut output, mut next) = (zeros, zeros, zeros);
        for v in 0..vectors {
            let error = s.fsub(s.fload(&self.value[v * S::LANES..]), s.fmul(decay, recalled[v]));
            correction[v] = s.fmul(s.fsplat(self.strength), error);
        }
        let factors = self.query.iter().zip(self.key).zip(self.next_key);
        for (index, (row, ((query, key), next_key))) in strip.chunks_exact_mut(DELTA_STRIP).zip(factors).enumerate() {
            prefetch(self.ahead.wrapping_add(index * DELTA_STRIP).cast());
            prefetch(self.ahead.wrapping_add(index * DELTA_STRIP + 16).cast());
            for v in 0..vectors {
                let values = s.fma(s.fsplat(*key), correction[v], s.fmul(decay, s.fload(&row[v * S::LANES..])));
                output[v] = s.fma(s.fsplat(*query), values, output[v]);
                next[v] = s.fma(s.fsplat(*next_key), values, next[v]);
                s.store(values, &mut row[v * S::LANES..]);
            }
        }
        *recalled = next;
        let mut out = [0.0; DELTA_STRIP];
        for v in 0..vectors {
            s.store(output[v], &mut out[v * S::LANES..]);
        }
        out
    }
}
