//! Operations on each token's row by itself: normalization and rotary positions.

use crate::Cpu;
use crate::simd::{Simd, dispatch};

/// Values that are worth handing to another thread.
const TASK_VALUES: usize = 16 << 10;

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

    /// Rotates adjacent pairs in every head. `turns` has a head's worth of (cosine, sine) for each row.
    pub fn rope(&mut self, values: &mut [f32], turns: &[f32], head_dim: usize) {
        let (isa, width) = (self.isa, values.len() / (turns.len() / head_dim));
        let rows = TASK_VALUES.div_ceil(width);
        self.pool.for_chunks(values, rows * width, |index, values, _| {
            let turns = turns[index * rows * head_dim..].chunks_exact(head_dim);
            for (row, turns) in values.chunks_exact_mut(width).zip(turns) {
                dispatch!(isa, _s => rotate(row, turns));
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
fn rotate(row: &mut [f32], turns: &[f32]) {
    for head in row.chunks_exact_mut(turns.len()) {
        for (pair, &[cos, sin]) in head.as_chunks_mut::<2>().0.iter_mut().zip(turns.as_chunks::<2>().0) {
            *pair = [pair[0] * cos - pair[1] * sin, pair[0] * sin + pair[1] * cos];
        }
    }
}
