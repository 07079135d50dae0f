//! Float rows times a float matrix: both halves of attention, and unquantized weights.

use crate::simd::{Simd, prefetch};
use std::array::from_fn;

/// Rows that one product holds in registers.
pub(crate) const TILE_ROWS: usize = 6;

/// How a matrix's values are stored.
pub(crate) trait Element {
    const BYTES: usize;
    fn load<S: Simd>(s: S, bytes: &[u8]) -> S::Floats;
}

macro_rules! element {
    ($name:ident, $size:literal, |$s:ident, $bytes:ident| $load:expr) => {
        pub(crate) struct $name;

        impl Element for $name {
            const BYTES: usize = $size;

            #[inline(always)]
            fn load<S: Simd>($s: S, $bytes: &[u8]) -> S::Floats {
                $load
            }
        }
    };
}

element!(F32, 4, |s, bytes| s.with_bits(s.load(bytes)));
element!(F16, 2, |s, bytes| s.load_f16(bytes));
element!(Bf16, 2, |s, bytes| s.with_bits(s.shl(s.load_u16(bytes), 16)));
element!(I8, 1, |s, bytes| s.to_float(s.load_i8(bytes)));

/// `out[row][column] = Σ left[row][k] * right[k][column]`, summed in the order of `k`.
pub(crate) struct Product<'a> {
    pub rows: usize,
    pub depth: usize,
    /// A multiple of 16.
    pub columns: usize,
    pub left: &'a [f32],
    pub left_stride: usize,
    pub right: &'a [u8],
    pub out: &'a mut [f32],
    pub out_stride: usize,
    /// Whether to go on from the sums in `out`.
    pub accumulate: bool,
    /// Memory to prefetch at the pace at which `right` is read.
    pub ahead: *const u8,
}

impl Product<'_> {
    /// Runs a product of at most `TILE_ROWS` rows.
    #[inline(always)]
    pub fn run<S: Simd, E: Element>(mut self, s: S) {
        match self.rows {
            1 => s.enter(
                #[inline(always)]
                || self.all_columns::<S, E, 1>(s),
            ),
            2 => s.enter(
                #[inline(always)]
                || self.all_columns::<S, E, 2>(s),
            ),
            3 => s.enter(
                #[inline(always)]
                || self.all_columns::<S, E, 3>(s),
            ),
            4 => s.enter(
                #[inline(always)]
                || self.all_columns::<S, E, 4>(s),
            ),
            5 => s.enter(
                #[inline(always)]
                || self.all_columns::<S, E, 5>(s),
            ),
            6 => s.enter(
                #[inline(always)]
                || self.all_columns::<S, E, 6>(s),
            ),
            rows => unreachable!("a product of {rows} rows"),
        }
    }

    /// Covers the columns with the widest tiles that fit the registers.
    #[inline(always)]
    fn all_columns<S: Simd, E: Element, const ROWS: usize>(&mut self, s: S) {
        let mut column = 0;
        if ROWS == 1 && S::LANES < 16 {
            self.tiles::<S, E, ROWS, 8>(s, &mut column);
        }
        if ROWS * 4 <= S::REGISTERS * 3 / 4 {
            self.tiles::<S, E, ROWS, 4>(s, &mut column);
        }
        self.tiles::<S, E, ROWS, 2>(s, &mut column);
        if S::LANES == 16 {
            self.tiles::<S, E, ROWS, 1>(s, &mut column);
        }
    }

    #[inline(always)]
    fn tiles<S: Simd, E: Element, const ROWS: usize, const VECTORS: usize>(&mut self, s: S, column: &mut usize) {
        let (depth, stride) = (self.depth, self.columns * E::BYTES);
        let tile_bytes = VECTORS * S::LANES * E::BYTES;
        let left: [&[f32]; ROWS] = from_fn(|row| &self.left[row * self.left_stride..][..depth]);
        let right = &self.right[..depth * stride];
        while *column + VECTORS * S::LANES <= self.columns {
            let mut sums = [[s.fsplat(0.0); VECTORS]; ROWS];
            if self.accumulate {
                for row in 0..ROWS {
                    let out = &self.out[row * self.out_stride + *column..][..VECTORS * S::LANES];
                    for v in 0..VECTORS {
                        sums[row][v] = s.fload(&out[v * S::LANES..]);
                    }
                }
            }
            for k in 0..depth {
                let start = k * stride + *column * E::BYTES;
                // SAFETY: `k < depth`, and the loop's condition keeps the tile inside a row of `stride` bytes.
                let bytes = unsafe { right.get_unchecked(start..start + tile_bytes) };
                for line in 0..tile_bytes.div_ceil(64) {
                    prefetch(self.ahead.wrapping_add(line * 64));
                }
                self.ahead = self.ahead.wrapping_add(tile_bytes);
                // The shorter side of the tile is the one that waits in registers.
                for outer in 0..const { if ROWS < VECTORS { VECTORS } else { ROWS } } {
                    for inner in 0..const { if ROWS < VECTORS { ROWS } else { VECTORS } } {
                        let (row, v) = if ROWS < VECTORS { (inner, outer) } else { (outer, inner) };
                        let values = E::load(s, &bytes[v * S::LANES * E::BYTES..]);
                        sums[row][v] = s.fma(s.fsplat(left[row][k]), values, sums[row][v]);
                    }
                }
            }
            for row in 0..ROWS {
                let out = &mut self.out[row * self.out_stride + *column..][..VECTORS * S::LANES];
                for v in 0..VECTORS {
                    s.store(sums[row][v], &mut out[v * S::LANES..]);
                }
            }
            *column += VECTORS * S::LANES;
        }
    }
}
