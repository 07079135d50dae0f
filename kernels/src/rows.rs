//! Operations on each token's row by itself: normalization and rotary positions.

use crate::Cpu;
use crate::simd::{Simd, dispatch};

/// Values that are worth handing to another thread.
pub(crate) const TASK_VALUES: usize = 16 << 10;

/// Which two values of a head turn together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pairing {
    Adjacent,
    /// The first half of the turning part with the second.
    Halves,
}

impl Cpu {
    /// Scales each row to a root mean square of one, then by `weights`.
    pub fn rms_norm(&mut self, input: &[f32], weights: &[f32], epsilon: f32, out: &mut [f32]) {
        assert_eq!(input.len(), out.len());
        let (isa, width) = (self.isa, weights.len());
        let rows = TASK_VALUES.div_ceil(width);
        self.pool.for_chunks(out, rows * width, |index, out, _| {
            let input = input[index * rows * width..].chunks_exact(width);
            for (row, out) in input.zip(out.chunks_exact_mut(width)) {
                dispatch!(isa, s => normalize(s, row, weights, epsilon, out));
            }
        });
    }

    /// Rotates the start of every head. For each row, `turns` has a (cosine, sine) for each of `pairs`.
    pub fn rope(&mut self, values: &mut [f32], head_dim: usize, turns: &[f32], pairs: usize, pairing: Pairing) {
        let (isa, width) = (self.isa, values.len() / (turns.len() / (2 * pairs)));
        let rows = TASK_VALUES.div_ceil(width);
        self.pool.for_chunks(values, rows * width, |index, values, _| {
            let turns = turns.as_chunks().0[index * rows * pairs..].chunks_exact(pairs);
            for (row, turns) in values.chunks_exact_mut(width).zip(turns) {
                dispatch!(isa, _s => for head in row.chunks_exact_mut(head_dim) {
                    rotate(head, turns, pairing);
                });
            }
        });
    }
}

#[inline(always)]
fn normalize<S: Simd>(s: S, row: &[f32], weights: &[f32], epsilon: f32, out: &mut [f32]) {
    let mut squares = s.fsplat(0.0);
    let mut vectors = row.chunks_exact(S::LANES);
    for values in &mut vectors {
        squares = s.fma(s.fload(values), s.fload(values), squares);
    }
    let total = s.sum_lanes(squares) + vectors.remainder().iter().map(|x| x * x).sum::<f32>();
    let scale = 1.0 / (total / row.len() as f32 + epsilon).sqrt();
    for ((out, value), weight) in out.iter_mut().zip(row).zip(weights) {
        *out = value * scale * weight;
    }
}

#[inline(always)]
fn rotate(head: &mut [f32], turns: &[[f32; 2]], pairing: Pairing) {
    let turn = |x: f32, y: f32, [cos, sin]: [f32; 2]| [x * cos - y * sin, x * sin + y * cos];
    match pairing {
        Pairing::Adjacent => {
            for (pair, angle) in head.as_chunks_mut::<2>().0.iter_mut().zip(turns) {
                *pair = turn(pair[0], pair[1], *angle);
            }
        }
        Pairing::Halves => {
            let (first, second) = head.split_at_mut(turns.len());
            for ((x, y), angle) in first.iter_mut().zip(second).zip(turns) {
                [*x, *y] = turn(*x, *y, *angle);
            }
        }
    }
}
