//! The quantized tile: one panel of weights times a few tokens, for every type and instruction set.
//!
//! A block's products are summed exactly, in integers. Only whole blocks are scaled and added as
//! floats, in order, which is why a token's result can't depend on its tile.

use super::formats::{Fields, Format};
use super::inputs::{Record, needs_start};
use super::matrix::PANEL_ROWS;
use crate::simd::{Simd, prefetch};

/// Bytes by which the prefetch runs ahead of the weights being read.
pub(crate) const PREFETCH_DISTANCE: usize = 4096;

/// Two vectors of rows for each of `T` tokens.
type Tile<V, const T: usize> = [[V; 2]; T];

/// Repeats `$body` with `$index` as a constant, where the compiler would not unroll a loop.
macro_rules! unroll {
    ($index:ident in [$($value:literal)*] $body:block) => {$({ let $index: usize = $value; $body })*};
}

/// Writes `panel` times each of the tokens in `inputs` to that token's 32 values in `out`.
#[inline(always)]
pub(crate) fn multiply<S: Simd, F: Format>(s: S, panel: &[u8], inputs: &[u32], out: &mut [f32]) {
    let words = panel.len() / (F::DTYPE.block_bytes() * PANEL_ROWS) * Record::<F>::WORDS;
    for (inputs, out) in inputs.chunks(S::TILE_TOKENS * words).zip(out.chunks_mut(S::TILE_TOKENS * PANEL_ROWS)) {
        macro_rules! by_tokens {
            ($($tokens:literal)*) => {
                match out.len() / PANEL_ROWS {
                    $($tokens if const { $tokens <= S::TILE_TOKENS } => {
                        s.enter(#[inline(always)] || tile::<S, F, $tokens>(s, panel, inputs, out))
                    })*
                    tokens => unreachable!("a tile of {tokens} tokens"),
                }
            };
        }
        by_tokens!(1 2 3 4 5 6);
    }
}

#[inline(always)]
fn tile<S: Simd, F: Format, const T: usize>(s: S, panel: &[u8], inputs: &[u32], out: &mut [f32]) {
    let parts = PANEL_ROWS / (2 * S::LANES);
    let mut results = [[[s.fsplat(0.0); 2]; T]; 4];
    let blocks = panel.chunks_exact(F::DTYPE.block_bytes() * PANEL_ROWS);
    for (block, records) in blocks.zip(inputs.chunks_exact(T * Record::<F>::WORDS)) {
        for part in 0..parts {
            let rows = [0, 1].map(|v| Fields { s, block, first_row: (2 * part + v) * S::LANES });
            let block = Block::<S, F, T> { s, rows, records, part, format: std::marker::PhantomData };
            if F::GROUPS == 1 {
                block.add_plain(&mut results[part]);
            } else {
                block.add_grouped(&mut results[part]);
            }
        }
    }
    for token in 0..T {
        for v in 0..2 * parts {
            s.store(results[v / 2][token][v % 2], &mut out[token * PANEL_ROWS + v * S::LANES..]);
        }
    }
}

/// Two vectors of rows in one block, and the matching record of each token.
struct Block<'a, S, F, const T: usize> {
    s: S,
    rows: [Fields<'a, S>; 2],
    records: &'a [u32],
    part: usize,
    format: std::marker::PhantomData<F>,
}

impl<S: Simd, F: Format, const T: usize> Block<'_, S, F, T> {
    #[inline(always)]
    fn input(&self, token: usize, word: usize) -> S::Ints {
        self.s.splat(self.records[token * Record::<F>::WORDS + word])
    }

    /// Prefetches the share of a later block that belongs to `group` and this part of the rows.
    #[inline(always)]
    fn prefetch(&self, group: usize) {
        let lines = F::DTYPE.block_bytes() * PANEL_ROWS / 64;
        let share = lines.div_ceil(F::GROUPS * PANEL_ROWS / (2 * S::LANES));
        let first = (self.part * F::GROUPS + group) * share;
        for line in 0..share {
            prefetch(self.rows[0].block.as_ptr().wrapping_add(PREFETCH_DISTANCE + (first + line) * 64));
        }
    }

    /// The products of `len` values from value `first`, in the form that `Simd::dot` keeps them.
    #[inline(always)]
    fn dots(&self, first: usize, len: usize) -> Tile<S::Ints, T> {
        let s = self.s;
        let mut sums = [[s.splat(0); 2]; T];
        if needs_start::<S, F>() {
            for token in 0..T {
                sums[token] = [self.input(token, Record::<F>::STARTS + first / F::GROUP); 2];
            }
        }
        for step in 0..len / 4 {
            let codes = [F::codes(self.rows[0], first + 4 * step), F::codes(self.rows[1], first + 4 * step)];
            for token in 0..T {
                let inputs = self.input(token, first / 4 + step);
                for v in 0..2 {
                    sums[token][v] = s.dot(F::WIDE, sums[token][v], codes[v], inputs);
                }
            }
        }
        sums
    }

    /// A block of 32 values.
    #[inline(always)]
    fn add_plain(&self, results: &mut Tile<S::Floats, T>) {
        let s = self.s;
        self.prefetch(0);
        let mut sums = self.dots(0, 32);
        for v in 0..2 {
            for token in 0..T {
                sums[token][v] = s.scale_sums(F::WIDE, sums[token][v], s.splat(1));
            }
        }
        self.add_scaled(&sums, results);
        if F::HAS_MIN {
            for v in 0..2 {
                for token in 0..T {
                    let total = s.from_bits(self.input(token, Record::<F>::MIN_SUMS));
                    results[token][v] = s.fma(F::min(self.rows[v]), total, results[token][v]);
                }
            }
        }
    }

    /// A block of 256 values, in groups with integer scales.
    #[inline(always)]
    fn add_grouped(&self, results: &mut Tile<S::Floats, T>) {
        let s = self.s;
        let run = if S::SUMS_IN_HALVES && F::OVERFLOWS_HALVES { F::GROUP / 2 } else { F::GROUP };
        let mut totals = [[s.splat(0); 2]; T];
        for quad in 0..F::GROUPS / 4 {
            let scales = [F::group_scales(self.rows[0], quad), F::group_scales(self.rows[1], quad)];
            unroll!(byte in [0 1 2 3] {
                let group = 4 * quad + byte;
                self.prefetch(group);
                for piece in 0..F::GROUP / run {
                    let sums = self.dots(group * F::GROUP + piece * run, run);
                    for v in 0..2 {
                        let scale = s.shr_signed(s.shl(scales[v], 24 - 8 * byte), 24);
                        for token in 0..T {
                            totals[token][v] = s.add(totals[token][v], s.scale_sums(F::WIDE, sums[token][v], scale));
                        }
                    }
                }
            });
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
            let input_scale = s.from_bits(self.input(token, Record::<F>::SCALE));
            for v in 0..2 {
                results[token][v] =
                    s.fma(s.to_float(sums[token][v]), s.fmul(factors[v], input_scale), results[token][v]);
            }
        }
    }
}
