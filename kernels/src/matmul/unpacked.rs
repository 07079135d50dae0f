//! A block with every field in the form that a tile multiplies by, so that many tiles share the unpacking.
//!
//! It is a list of lines, each with one word for each of the panel's rows: the codes, four to a word; the groups'
//! scales; their mins, two to a word; and the block's scale and min as floats.

use super::formats::{Fields, Format, group_scale, groups, min_pair};
use super::matrix::PANEL_ROWS;
use crate::simd::Simd;
use std::marker::PhantomData;

/// Where a block's parts begin, in lines.
pub(crate) struct Unpacked<S, F>(PhantomData<(S, F)>);

impl<S: Simd, F: Format> Unpacked<S, F> {
    pub const GROUP_SCALES: usize = F::BLOCK / 4;
    pub const MIN_PAIRS: usize = Self::GROUP_SCALES + if F::GROUPS > 1 { F::GROUPS } else { 0 };
    pub const SCALE: usize = Self::MIN_PAIRS + if F::HAS_MIN { F::GROUPS / 2 } else { 0 };
    pub const MIN: usize = Self::SCALE + 1;
    pub const BYTES: usize = (Self::MIN + F::HAS_MIN as usize) * PANEL_ROWS * 4;
}

#[inline(always)]
pub(crate) fn unpack<S: Simd, F: Format>(s: S, slab: &[u8], out: &mut [f32]) {
    let blocks = slab.chunks_exact(F::DTYPE.block_bytes() * PANEL_ROWS);
    for (block, out) in blocks.zip(out.chunks_exact_mut(Unpacked::<S, F>::BYTES / 4)) {
        for part in 0..PANEL_ROWS / S::LANES {
            let rows = Fields { s, block, first_row: part * S::LANES };
            let place = |line: usize| line * PANEL_ROWS + rows.first_row;
            for group in groups::<F>() {
                // All of a group's codes come before any store, so that neighbours share their look-up in a codebook.
                let mut codes = [s.splat(0); 8];
                macro_rules! steps {
                    ($($step:literal)*) => {$(
                        if const { $step < F::GROUP / 4 } {
                            codes[$step] = F::codes(rows, F::index(group, 4 * $step));
                        }
                    )*};
                }
                steps!(0 1 2 3 4 5 6 7);
                for step in 0..F::GROUP / 4 {
                    s.store(s.with_bits(codes[step]), &mut out[place(group * F::GROUP / 4 + step)..]);
                }
            }
            for group in 0..Unpacked::<S, F>::MIN_PAIRS - Unpacked::<S, F>::GROUP_SCALES {
                let scale = group_scale::<S, F>(s, F::group_scales(rows, group / 4), group);
                s.store(s.with_bits(scale), &mut out[place(Unpacked::<S, F>::GROUP_SCALES + group)..]);
            }
            for pair in 0..Unpacked::<S, F>::SCALE - Unpacked::<S, F>::MIN_PAIRS {
                let mins = min_pair::<S, F>(rows, pair);
                s.store(s.with_bits(mins), &mut out[place(Unpacked::<S, F>::MIN_PAIRS + pair)..]);
            }
            s.store(F::scale(rows), &mut out[place(Unpacked::<S, F>::SCALE)..]);
            if F::HAS_MIN {
                s.store(F::min(rows), &mut out[place(Unpacked::<S, F>::MIN)..]);
            }
        }
    }
}
