//! Quantizes a matmul's input to eight bits, block by block, in the order in which a tile reads it.
//!
//! A tile's input is, for each block and then each token, one record of 32-bit words: the codes,
//! their scale, each group's starting sum (which cancels the weights' offset), and the sums that
//! the weights' mins multiply.

use super::formats::Format;
use crate::simd::{ROUNDER, Simd};
use std::marker::PhantomData;

/// Where a record's parts begin.
pub(crate) struct Record<F>(PhantomData<F>);

impl<F: Format> Record<F> {
    pub const SCALE: usize = F::BLOCK / 4;
    pub const STARTS: usize = Self::SCALE + 1;
    pub const MIN_SUMS: usize = Self::STARTS + if F::OFFSET == 0 { 0 } else { F::GROUPS };
    pub const WORDS: usize = Self::MIN_SUMS + if F::HAS_MIN { F::GROUPS.div_ceil(2) } else { 0 };
}

/// Whether the tile starts a group's sum from the record rather than from zero.
#[inline(always)]
pub(crate) fn needs_start<S: Simd, F: Format>() -> bool {
    F::OFFSET != 0 && !(F::WIDE && S::CENTRES_WIDE_CODES)
}

/// Writes the records of one tile's `rows`.
#[inline(always)]
pub(crate) fn quantize<S: Simd, F: Format>(_: S, rows: &[f32], columns: usize, out: &mut [u32]) {
    let tokens = rows.len() / columns;
    for (token, row) in rows.chunks_exact(columns).enumerate() {
        for (block, values) in row.chunks_exact(F::BLOCK).enumerate() {
            let words = Record::<F>::WORDS;
            write_record::<S, F>(values, &mut out[(block * tokens + token) * words..][..words]);
        }
    }
}

/// The largest magnitude. Comparing bits keeps the loop in vectors, and lets a NaN through.
#[inline(always)]
pub(crate) fn peak(values: &[f32]) -> f32 {
    f32::from_bits(values.iter().fold(0, |peak, value| peak.max(value.abs().to_bits())))
}

/// What to multiply values by so that `peak` becomes 127.
#[inline(always)]
pub(crate) fn byte_gain(peak: f32) -> f32 {
    if peak > 1e-30 { 127.0 / peak } else { 0.0 }
}

#[inline(always)]
pub(crate) fn round(value: f32) -> i32 {
    (value + ROUNDER).to_bits().wrapping_sub(ROUNDER.to_bits()) as i32
}

#[inline(always)]
fn write_record<S: Simd, F: Format>(values: &[f32], record: &mut [u32]) {
    let peak = peak(values);
    let (gain, scale) = (byte_gain(peak), peak * (1.0 / 127.0));
    record[Record::<F>::SCALE] = scale.to_bits();
    let mut sums = [0i32; 16];
    for group in 0..F::GROUPS {
        let values = &values[group * F::GROUP..][..F::GROUP];
        let codes: &mut [u8] = bytemuck::cast_slice_mut(&mut record[group * F::GROUP / 4..][..F::GROUP / 4]);
        let (mut sum, mut upper) = (0i32, 0i32);
        for i in 0..F::GROUP {
            let code = round(values[i] * gain);
            codes[i] = code as u8;
            sum = sum.wrapping_add(code);
            upper = upper.wrapping_add(if i % 4 >= 2 { code } else { 0 });
        }
        sums[group] = sum;
        if needs_start::<S, F>() {
            let start = |sum: i32| sum.wrapping_mul(-F::OFFSET);
            record[Record::<F>::STARTS + group] = if S::SUMS_IN_HALVES {
                halves(start(sum.wrapping_sub(upper)), start(upper))
            } else {
                start(sum) as u32
            };
        }
    }
    if F::HAS_MIN && F::GROUPS == 1 {
        record[Record::<F>::MIN_SUMS] = (scale * sums[0] as f32).to_bits();
    } else if F::HAS_MIN {
        // Masking a word of four mins pairs the first with the third, and the second with the fourth.
        for pair in 0..F::GROUPS / 2 {
            let first = pair / 2 * 4 + pair % 2;
            record[Record::<F>::MIN_SUMS + pair] = halves(sums[first], sums[first + 2]);
        }
    }
}

#[inline(always)]
fn halves(low: i32, high: i32) -> u32 {
    low as u32 & 0xffff | (high as u32) << 16
}
