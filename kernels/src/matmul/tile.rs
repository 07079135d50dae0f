//! The quantized tile: one panel of weights times a few tokens, for every type and instruction set.
//!
//! A block's products are summed exactly, in integers. Only whole blocks are scaled and added as
//! floats, in order, which is why a token's result can't depend on its tile.

use super::formats::{Fields, Format, Index};
use super::inputs::{Record, needs_start};
use super::matrix::PANEL_ROWS;
use crate::simd::{Simd, prefetch, prefetch_far};

/// Bytes by which the prefetch runs ahead of the block being read.
pub(crate) const PREFETCH_DISTANCE: usize = 3072;
/// With few tokens a core waits for memory, and its second-level cache can await more lines than its first.
/// So weights are fetched into that from this far ahead, and into the first only from the next block.
const FAR_DISTANCE: usize = 12288;
/// From this many tiles, it pays to unpack a panel's codes once rather than in every tile.
const TILES_TO_UNPACK: usize = 6;

/// Two vectors of rows for each of `T` tokens.
type Tile<V, const T: usize> = [[V; 2]; T];

/// The numbers of a block's groups, as a loop that the compiler can't unroll. Unrolled, it keeps
/// words and sums from one group for another, and spills what should stay in registers.
#[inline(always)]
fn groups<F: Format>() -> impl Iterator<Item = usize> {
    (0..if F::GROUPS == 1 { 1 } else { std::hint::black_box(F::GROUPS) }).map(|group| group % F::GROUPS)
}

/// Writes `panel` times each of the tokens in `inputs` to that token's 32 values in `out`.
/// `spare` has room for a byte for each weight of the panel.
#[inline(always)]
pub(crate) fn multiply<S: Simd, F: Format>(s: S, panel: &[u8], inputs: &[u32], spare: &mut [f32], out: &mut [f32]) {
    let block_bytes = F::DTYPE.block_bytes() * PANEL_ROWS;
    let words = panel.len() / block_bytes * Record::<F>::WORDS;
    let tiles = out.len().div_ceil(S::TILE_TOKENS * PANEL_ROWS);
    let unpacks = F::IS_PACKED && tiles >= TILES_TO_UNPACK;
    if unpacks {
        s.enter(
            #[inline(always)]
            || unpack::<S, F>(s, panel, spare),
        );
    }
    let codes: &[u8] = bytemuck::cast_slice(spare);
    let chunks = inputs.chunks(S::TILE_TOKENS * words).zip(out.chunks_mut(S::TILE_TOKENS * PANEL_ROWS));
    for (index, (inputs, out)) in chunks.enumerate() {
        let tokens = out.len() / PANEL_ROWS;
        let distance = match tiles {
            1 if tokens < S::TILE_TOKENS => block_bytes.max(PREFETCH_DISTANCE),
            1 => PREFETCH_DISTANCE + block_bytes,
            // Several tiles share the fetching of the next panel, so that memory is never idle.
            _ => panel.len() + index * panel.len() / tiles,
        };
        let work =
            Work { panel, codes, inputs, ahead: panel.as_ptr().wrapping_add(distance), pace: block_bytes / tiles };

        macro_rules! by_tokens {
            ($($tokens:literal)*) => {$(
                if const { $tokens == S::TILE_TOKENS && F::IS_PACKED } && tokens == $tokens && unpacks {
                    s.enter(#[inline(always)] || tile::<S, F, $tokens, true>(s, &work, out));
                } else if const { $tokens <= S::TILE_TOKENS } && tokens == $tokens {
                    s.enter(#[inline(always)] || tile::<S, F, $tokens, false>(s, &work, out));
                }
            )*};
        }
        by_tokens!(1 2 3 4 5 6);
    }
}

/// Writes each code as a byte of its own, laid out like a panel of Q8_0 without the scales.
#[inline(always)]
fn unpack<S: Simd, F: Format>(s: S, panel: &[u8], out: &mut [f32]) {
    let blocks = panel.chunks_exact(F::DTYPE.block_bytes() * PANEL_ROWS);
    for (block, out) in blocks.zip(out.chunks_exact_mut(F::BLOCK / 4 * PANEL_ROWS)) {
        for group in groups::<F>().map(|group| group * F::GROUP) {
            let out = &mut out[group / 4 * PANEL_ROWS..][..F::GROUP / 4 * PANEL_ROWS];
            for part in 0..PANEL_ROWS / S::LANES {
                let rows = Fields { s, block, first_row: part * S::LANES };
                for step in 0..F::GROUP / 4 {
                    let codes = F::codes(rows, Index { group, within: 4 * step });
                    s.store(s.with_bits(codes), &mut out[step * PANEL_ROWS + rows.first_row..]);
                }
            }
        }
    }
}

struct Work<'a> {
    panel: &'a [u8],
    /// What `unpack` wrote, if it ran.
    codes: &'a [u8],
    inputs: &'a [u32],
    /// Where to prefetch from, and how many bytes for each block.
    ahead: *const u8,
    pace: usize,
}

#[inline(always)]
fn tile<S: Simd, F: Format, const T: usize, const UNPACKED: bool>(s: S, work: &Work, out: &mut [f32]) {
    let parts = PANEL_ROWS / (2 * S::LANES);
    let mut results = [[[s.fsplat(0.0); 2]; T]; 4];
    let (block_bytes, words) = (F::DTYPE.block_bytes() * PANEL_ROWS, T * Record::<F>::WORDS);
    let stride = work.pace.div_ceil(Block::<S, F, T, UNPACKED>::PREFETCHES * F::GROUPS * parts);
    // One loop over blocks and parts, because nested ones get all of a block's inputs hoisted to the stack.
    for turn in 0..work.panel.len() / block_bytes * parts {
        let (index, part) = (turn / parts, turn % parts);
        let block = &work.panel[index * block_bytes..][..block_bytes];
        let mut block = Block::<S, F, T, UNPACKED> {
            s,
            rows: [0, 1].map(|v| Fields { s, block, first_row: (2 * part + v) * S::LANES }),
            codes: if UNPACKED { &work.codes[index * F::BLOCK * PANEL_ROWS..][..F::BLOCK * PANEL_ROWS] } else { &[] },
            records: &work.inputs[index * words..][..words],
            ahead: work.ahead.wrapping_add(turn * work.pace / parts),
            stride,
            format: std::marker::PhantomData,
        };
        if const { F::GROUPS == 1 } {
            block.add_plain(&mut results[part]);
        } else {
            block.add_grouped(&mut results[part]);
        }
    }
    for token in 0..T {
        for v in 0..2 * parts {
            s.store(results[v / 2][token][v % 2], &mut out[token * PANEL_ROWS + v * S::LANES..]);
        }
    }
}

/// Two vectors of rows in one block, and the matching record of each token.
struct Block<'a, S, F, const T: usize, const UNPACKED: bool> {
    s: S,
    rows: [Fields<'a, S>; 2],
    codes: &'a [u8],
    records: &'a [u32],
    ahead: *const u8,
    stride: usize,
    format: std::marker::PhantomData<F>,
}

impl<S: Simd, F: Format, const T: usize, const UNPACKED: bool> Block<'_, S, F, T, UNPACKED> {
    /// For each group: enough to touch every line of a block, alone or with the other tiles.
    const PREFETCHES: usize = {
        let sharers = F::GROUPS * PANEL_ROWS / (2 * S::LANES) * if UNPACKED { TILES_TO_UNPACK } else { 1 };
        (F::DTYPE.block_bytes() * PANEL_ROWS / 64).div_ceil(sharers)
    };

    #[inline(always)]
    fn input(&self, token: usize, word: usize) -> S::Ints {
        self.s.splat(self.records[token * Record::<F>::WORDS + word])
    }

    #[inline(always)]
    fn codes(&self, v: usize, i: Index) -> S::Ints {
        if const { UNPACKED } {
            self.s.load(&self.codes[(i.group + i.within) * PANEL_ROWS + self.rows[v].first_row * 4..])
        } else {
            F::codes(self.rows[v], i)
        }
    }

    #[inline(always)]
    fn prefetch(&mut self) {
        for _ in 0..Self::PREFETCHES {
            prefetch(self.ahead);
            if const { T < S::TILE_TOKENS } {
                prefetch_far(self.ahead.wrapping_add(FAR_DISTANCE));
            }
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
        for step in first / 4..(first + len) / 4 {
            let i = Index { group: group * F::GROUP, within: 4 * step };
            let codes = [self.codes(0, i), self.codes(1, i)];
            for token in 0..T {
                let inputs = self.input(token, group * F::GROUP / 4 + step);
                for v in 0..2 {
                    sums[token][v] = s.dot(F::WIDE, sums[token][v], codes[v], inputs);
                }
            }
        }
        sums
    }

    /// A block of 32 values.
    #[inline(always)]
    fn add_plain(&mut self, results: &mut Tile<S::Floats, T>) {
        let s = self.s;
        self.prefetch();
        let mut sums = self.dots(0, 0, 32);
        for v in 0..2 {
            for token in 0..T {
                sums[token][v] = s.scale_sums(F::WIDE, sums[token][v], s.splat(1));
            }
        }
        self.add_scaled(&sums, results);
        if F::HAS_MIN {
            for v in 0..2 {
                for token in 0..T {
                    let total = s.with_bits(self.input(token, Record::<F>::MIN_SUMS));
                    results[token][v] = s.fma(F::min(self.rows[v]), total, results[token][v]);
                }
            }
        }
    }

    /// A block of 256 values, in groups with integer scales.
    #[inline(always)]
    fn add_grouped(&mut self, results: &mut Tile<S::Floats, T>) {
        let s = self.s;
        let run = if S::SUMS_IN_HALVES && F::OVERFLOWS_HALVES { F::GROUP / 2 } else { F::GROUP };
        let mut totals = [[s.splat(0); 2]; T];
        let mut scales = [[s.splat(0); 2]; 4];
        for quad in 0..F::GROUPS / 4 {
            scales[quad] = [F::group_scales(self.rows[0], quad), F::group_scales(self.rows[1], quad)];
        }
        for group in groups::<F>() {
            self.prefetch();
            for piece in 0..F::GROUP / run {
                let sums = self.dots(group, piece * run, run);
                for v in 0..2 {
                    let scale = s.shr_signed(s.shl(scales[group / 4][v], 24 - group % 4 * 8), 24);
                    for token in 0..T {
                        totals[token][v] = s.add(totals[token][v], s.scale_sums(F::WIDE, sums[token][v], scale));
                    }
                }
            }
        }
        self.add_scaled(&totals, results);
        if F::HAS_MIN {
            self.add_group_mins(results);
        }
    }

    #[inline(always)]
    fn add_scaled(&self, sums: &Tile<S::Ints, T>, results: &mut Tile<S::Floats, T>) {
        self.add_times(sums, [F::scale(self.rows[0]), F::scale(self.rows[1])], results);
    }

    #[inline(always)]
    fn add_group_mins(&self, results: &mut Tile<S::Floats, T>) {
        let s = self.s;
        let mut sums = [[s.splat(0); 2]; T];
        for pair in 0..F::GROUPS / 2 {
            for v in 0..2 {
                let mins = s.and(s.shr(F::group_mins(self.rows[v], pair / 2), pair % 2 * 8), s.splat(0x00ff_00ff));
                for token in 0..T {
                    sums[token][v] =
                        s.dot_halves(sums[token][v], mins, self.input(token, Record::<F>::MIN_SUMS + pair));
                }
            }
        }
        self.add_times(&sums, [F::min(self.rows[0]), F::min(self.rows[1])], results);
    }

    /// Adds `sums` times each row's factor and each token's scale.
    #[inline(always)]
    fn add_times(&self, sums: &Tile<S::Ints, T>, factors: [S::Floats; 2], results: &mut Tile<S::Floats, T>) {
        let s = self.s;
        for token in 0..T {
            let input_scale = s.with_bits(self.input(token, Record::<F>::SCALE));
            for v in 0..2 {
                results[token][v] =
                    s.fma(s.to_float(sums[token][v]), s.fmul(factors[v], input_scale), results[token][v]);
            }
        }
    }
}
