//! The quantized tile: some blocks of a panel times a few tokens, for every type and instruction set.
//!
//! A group's products are summed exactly, in integers. Groups and blocks are then scaled and added
//! in order, which is why a token's result can't depend on its tile.

use super::formats::{Fields, Format, Index, group_scale, groups, min_pair, sum_scale};
use super::inputs::{Record, needs_start};
use super::matrix::PANEL_ROWS;
use super::unpacked::Unpacked;
use crate::simd::{Simd, prefetch, prefetch_far};
use std::hint::black_box;
use std::ops::Range;

/// With few tokens a core waits for memory, and its second-level cache can await more lines than its first.
/// So weights are fetched into that from this far ahead, and into the first only from the next block.
const FAR_DISTANCE: usize = 24 << 10;
/// A core reads two streams a fifth faster than one, so each aligned window of this size is fetched as two halves at once.
const FAR_WINDOW: usize = 32 << 10;

/// Two vectors of rows for each of `T` tokens.
type Tile<V, const T: usize> = [[V; 2]; T];

pub(crate) struct Work<'a> {
    pub blocks: &'a [u8],
    /// The tile's records, from those of the first block.
    pub inputs: &'a [u32],
    /// Where to prefetch from, and how many bytes for each block.
    pub ahead: *const u8,
    pub pace: usize,
}

/// The tokens of a full tile. With 16 registers and sums in halves, the narrow types of 32 values would spill with more.
pub(crate) const fn full_tokens<S: Simd, F: Format>() -> usize {
    if S::REGISTERS == 16 && S::SUMS_IN_HALVES && F::GROUPS == 1 && !F::WIDE { 4 } else { S::TILE_TOKENS }
}

/// Whether a tile of so many tokens is compiled. Unpacked blocks need a full one, unless the type has a codebook.
const fn has_tile<S: Simd, F: Format>(tokens: usize, is_unpacked: bool) -> bool {
    if is_unpacked && !F::HAS_CODEBOOK { tokens == full_tokens::<S, F>() } else { tokens <= full_tokens::<S, F>() }
}

/// Adds the products to each token's 32 values in `out`, for a number of tokens that `has_tile` allows.
#[inline(always)]
pub(crate) fn run<S: Simd, F: Format, const UNPACKED: bool>(s: S, work: &Work, out: &mut [f32]) {
    macro_rules! by_tokens {
        ($($tokens:literal)*) => {$(
            if const { has_tile::<S, F>($tokens, UNPACKED) } && out.len() == $tokens * PANEL_ROWS {
                s.enter(#[inline(always)] || tile::<S, F, $tokens, UNPACKED>(s, work, out));
            }
        )*};
    }
    by_tokens!(1 2 3 4 5 6);
}

#[inline(always)]
fn tile<S: Simd, F: Format, const T: usize, const UNPACKED: bool>(s: S, work: &Work, out: &mut [f32]) {
    let parts = PANEL_ROWS / (2 * S::LANES);
    let (block_bytes, words) = (Block::<S, F, T, UNPACKED>::BYTES, T * Record::<F>::WORDS);
    let stride = work.pace.div_ceil(Block::<S, F, T, UNPACKED>::PREFETCHES * F::GROUPS * parts);
    let out = &mut out[..T * PANEL_ROWS];
    // One loop over blocks and parts, because nested ones get all of a block's inputs hoisted to the stack.
    for turn in 0..work.blocks.len() / block_bytes * parts {
        let (index, part) = (turn / parts, turn % parts);
        let block = &work.blocks[index * block_bytes..][..block_bytes];
        let rows = Fields { s, block, first_row: 2 * part * S::LANES };
        let mut block = Block::<S, F, T, UNPACKED> {
            s,
            rows: [rows, Fields { first_row: rows.first_row + S::LANES, ..rows }],
            records: &work.inputs[index * words..][..words],
            ahead: work.ahead.wrapping_add(turn * work.pace / parts),
            stride,
            format: std::marker::PhantomData,
        };
        if const { F::GROUPS == 1 } {
            block.add_plain(out);
        } else {
            block.add_grouped(out);
        }
    }
}

/// Two vectors of rows in one block, and the matching record of each token.
struct Block<'a, S, F, const T: usize, const UNPACKED: bool> {
    s: S,
    rows: [Fields<'a, S>; 2],
    records: &'a [u32],
    ahead: *const u8,
    stride: usize,
    format: std::marker::PhantomData<F>,
}

impl<S: Simd, F: Format, const T: usize, const UNPACKED: bool> Block<'_, S, F, T, UNPACKED> {
    const BYTES: usize = if UNPACKED { Unpacked::<S, F>::BYTES } else { F::DTYPE.block_bytes() * PANEL_ROWS };
    /// For each group: enough to touch every line of the next weights or, where those are unpacked, of the next inputs.
    const PREFETCHES: usize = {
        let bytes = if UNPACKED { 4 * T * Record::<F>::WORDS } else { Self::BYTES };
        bytes.div_ceil(64).div_ceil(F::GROUPS * PANEL_ROWS / (2 * S::LANES))
    };

    #[inline(always)]
    fn input(&self, token: usize, word: usize) -> S::Ints {
        self.s.splat(self.records[token * Record::<F>::WORDS + word])
    }

    /// Of an unpacked block.
    #[inline(always)]
    fn line(&self, v: usize, line: usize) -> S::Ints {
        self.rows[v].word(4 * line)
    }

    #[inline(always)]
    fn codes(&self, v: usize, i: Index) -> S::Ints {
        if UNPACKED { self.rows[v].word(i.group + i.within) } else { F::codes(self.rows[v], i) }
    }

    #[inline(always)]
    fn scale(&self, v: usize) -> S::Floats {
        if UNPACKED { self.s.with_bits(self.line(v, Unpacked::<S, F>::SCALE)) } else { F::scale(self.rows[v]) }
    }

    #[inline(always)]
    fn min(&self, v: usize) -> S::Floats {
        if UNPACKED { self.s.with_bits(self.line(v, Unpacked::<S, F>::MIN)) } else { F::min(self.rows[v]) }
    }

    #[inline(always)]
    fn prefetch(&mut self) {
        if !UNPACKED {
            let far = self.ahead.wrapping_add(FAR_DISTANCE);
            let in_first_half = far.wrapping_sub(far.addr() % FAR_WINDOW / 2);
            for line in 0..Self::PREFETCHES.div_ceil(2) {
                prefetch_far(in_first_half.wrapping_add(64 * line));
                prefetch_far(in_first_half.wrapping_add(64 * line + FAR_WINDOW / 2));
            }
        }
        for _ in 0..Self::PREFETCHES {
            prefetch(self.ahead);
            self.ahead = self.ahead.wrapping_add(self.stride);
        }
    }

    /// The products of `len` of a group's values from its value `first`, as `Simd::dot` keeps them.
    #[inline(always)]
    fn dots(&self, group: usize, first: usize, len: usize) -> Tile<S::Ints, T> {
        let s = self.s;
        let mut sums = [[s.splat(0); 2]; T];
        if needs_start::<S, F>() {
            for token in 0..T {
                sums[token] = [self.input(token, Record::<F>::STARTS + group); 2];
            }
        }
        if const { S::PAIRS_TOKENS && T.is_multiple_of(2) } {
            self.add_paired_dots(group, first..first + len, &mut sums);
            return sums;
        }
        // The compiler does not unroll a loop that has assembly in it.
        macro_rules! steps {
            ($($step:literal)*) => {$(
                if (first..first + len).contains(&(4 * $step)) {
                    self.add_dots(group, $step, &mut sums);
                }
            )*};
        }
        steps!(0 1 2 3 4 5 6 7);
        sums
    }

    #[inline(always)]
    fn add_dots(&self, group: usize, step: usize, sums: &mut Tile<S::Ints, T>) {
        let i = F::index(group, 4 * step);
        let codes = [self.codes(0, i), self.codes(1, i)];
        for token in 0..T {
            let inputs = self.input(token, group * F::GROUP / 4 + step);
            for v in 0..2 {
                sums[token][v] = self.s.dot(F::WIDE, sums[token][v], codes[v], inputs);
            }
        }
    }

    /// The same sums, two tokens and eight values at a time.
    #[inline(always)]
    fn add_paired_dots(&self, group: usize, values: Range<usize>, sums: &mut Tile<S::Ints, T>) {
        let s = self.s;
        self.interleave_tokens(sums);
        for step in values.start / 8..values.end / 8 {
            for v in 0..2 {
                let codes = [self.codes(v, F::index(group, 8 * step)), self.codes(v, F::index(group, 8 * step + 4))];
                for token in (0..T).step_by(2) {
                    let at = token * Record::<F>::WORDS + group * F::GROUP / 4 + 2 * step;
                    let inputs = [&self.records[at..], &self.records[at + Record::<F>::WORDS..]];
                    [sums[token][v], sums[token + 1][v]] =
                        s.paired_dot(F::WIDE, [sums[token][v], sums[token + 1][v]], codes, inputs);
                }
            }
        }
        self.interleave_tokens(sums);
    }

    #[inline(always)]
    fn interleave_tokens(&self, sums: &mut Tile<S::Ints, T>) {
        for token in (0..T).step_by(2) {
            for v in 0..2 {
                [sums[token][v], sums[token + 1][v]] = self.s.interleave([sums[token][v], sums[token + 1][v]]);
            }
        }
    }

    /// A block of 32 values.
    #[inline(always)]
    fn add_plain(&mut self, out: &mut [f32]) {
        let s = self.s;
        self.prefetch();
        let mut sums = self.dots(0, 0, 32);
        for v in 0..2 {
            for token in 0..T {
                sums[token][v] = s.scale_sums(F::WIDE, sums[token][v], sum_scale::<S, F>(s, s.splat(1)));
            }
        }
        for token in 0..T {
            let input_scale = s.with_bits(self.input(token, Record::<F>::SCALE));
            for v in 0..2 {
                self.add(token, v, s.to_float(sums[token][v]), s.fmul(self.scale(v), input_scale), out);
            }
        }
        if F::HAS_MIN {
            for v in 0..2 {
                for token in 0..T {
                    self.add(token, v, self.min(v), s.with_bits(self.input(token, Record::<F>::MIN_SUMS)), out);
                }
            }
        }
    }

    /// A block of 256 values, in groups with integer scales.
    #[inline(always)]
    fn add_grouped(&mut self, out: &mut [f32]) {
        let s = self.s;
        let run = if S::SUMS_IN_HALVES && F::OVERFLOWS_HALVES { F::GROUP / 2 } else { F::GROUP };
        let mut totals = [[s.splat(0); 2]; T];
        let mut scales = [[s.splat(0); 2]; 4];
        for quad in 0..if UNPACKED { 0 } else { F::GROUPS / 4 } {
            scales[quad] = [F::group_scales(self.rows[0], quad), F::group_scales(self.rows[1], quad)];
        }
        for group in groups::<F>() {
            self.prefetch();
            self.add_group(&self.dots(group, 0, run), group, &scales, &mut totals);
            if run < F::GROUP {
                self.add_group(&self.dots(group, run, run), group, &scales, &mut totals);
            }
            if const { 4 * T + 4 > S::REGISTERS } {
                // Left to choose, the compiler spills some sums as well, and in the inner loop.
                black_box(&mut totals);
            }
        }
        self.add_totals(0, &totals, out);
        // Loading the inputs again is cheaper than keeping them, which the compiler would do on the stack.
        self.records = &black_box(self.records)[..T * Record::<F>::WORDS];
        self.add_totals(1, &totals, out);
    }

    /// With `SCALES_AS_FLOATS`, the totals are the bits of floats.
    #[inline(always)]
    fn add_group(
        &self,
        sums: &Tile<S::Ints, T>,
        group: usize,
        scales: &Tile<S::Ints, 4>,
        totals: &mut Tile<S::Ints, T>,
    ) {
        let s = self.s;
        for v in 0..2 {
            let scale = if UNPACKED {
                self.line(v, Unpacked::<S, F>::GROUP_SCALES + group)
            } else {
                group_scale::<S, F>(s, scales[group / 4][v], group)
            };
            for token in 0..T {
                let (sums, total) = (sums[token][v], &mut totals[token][v]);
                *total = if S::SCALES_AS_FLOATS {
                    s.to_bits(s.fma(s.to_float(sums), s.with_bits(scale), s.with_bits(*total)))
                } else {
                    s.add(*total, s.scale_sums(F::WIDE, sums, scale))
                };
            }
        }
    }

    /// Takes the groups' mins off one vector's totals, and scales them by row and by token.
    #[inline(always)]
    fn add_totals(&self, v: usize, totals: &Tile<S::Ints, T>, out: &mut [f32]) {
        let s = self.s;
        let mut min_sums = [s.splat(0); T];
        for pair in 0..if F::HAS_MIN { F::GROUPS / 2 } else { 0 } {
            let mins = if UNPACKED {
                self.line(v, Unpacked::<S, F>::MIN_PAIRS + pair)
            } else {
                min_pair::<S, F>(self.rows[v], pair)
            };
            for token in 0..T {
                min_sums[token] = s.dot_halves(min_sums[token], mins, self.input(token, Record::<F>::MIN_SUMS + pair));
            }
        }
        let (scale, min) = (self.scale(v), if F::HAS_MIN { self.min(v) } else { s.fsplat(0.0) });
        for token in 0..T {
            let total = if S::SCALES_AS_FLOATS { s.with_bits(totals[token][v]) } else { s.to_float(totals[token][v]) };
            let mut sum = s.fmul(total, scale);
            if F::HAS_MIN {
                sum = s.fma(s.to_float(min_sums[token]), min, sum);
            }
            self.add(token, v, sum, s.with_bits(self.input(token, Record::<F>::SCALE)), out);
        }
    }

    #[inline(always)]
    fn add(&self, token: usize, v: usize, a: S::Floats, b: S::Floats, out: &mut [f32]) {
        let (s, out) = (self.s, &mut out[token * PANEL_ROWS + self.rows[v].first_row..]);
        s.store(s.fma(a, b, s.fload(out)), out);
    }
}
