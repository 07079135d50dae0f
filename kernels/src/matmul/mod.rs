//! Tokens times weight matrices: how the work is cut up, and what becomes of each result.

mod entries;
mod experts;
mod formats;
mod inputs;
mod matrix;
mod panel;
mod planes;
mod tile;
mod unpacked;

pub(crate) use experts::ExpertScratch;
pub use experts::{Expert, Route, Router};
pub(crate) use inputs::{byte_gain, peak, round};
pub use matrix::Matrix;

use crate::activation::{Activation, apply_gate};
use crate::amx;
use crate::dense::{Element, Product};
use crate::memory::{Scratch, Shared};
use crate::simd::{Simd, dispatch};
use crate::{Cpu, DType, Isa, Pool};
use formats::{Format, by_type};
use inputs::Record;
use matrix::PANEL_ROWS;
use panel::SPARE_WORDS;
use std::ops::Range;

/// Enough tokens to repay the unpacking of weights, and few enough for their results to stay in the first-level cache.
const CHUNK_TOKENS: usize = 132;
/// For float weights: input values that stay in a core's second-level cache while the weights stream past.
const CHUNK_FLOATS: usize = 256 << 10;
/// A multiple of every vector tile's token count.
const CHUNK_STEP: usize = 12;

impl Cpu {
    /// For each target, `out = input × matrixᵀ`, with one row for each token.
    pub fn linear<const N: usize>(&mut self, input: &[f32], targets: [(&Matrix, &mut [f32]); N]) {
        self.project(input, targets, false, None);
    }

    /// `out += input × matrixᵀ`.
    pub fn linear_add(&mut self, input: &[f32], matrix: &Matrix, out: &mut [f32]) {
        self.project(input, [(matrix, out)], true, None);
    }

    /// As `linear`, but only the outputs of `rows`, which rise, are sure to be written.
    pub fn linear_rows(&mut self, input: &[f32], matrix: &Matrix, rows: &[u32], out: &mut [f32]) {
        let mut panels: Vec<usize> = rows.iter().map(|row| *row as usize / PANEL_ROWS).collect();
        panels.dedup();
        assert!(panels.is_sorted());
        self.project(input, [(matrix, out)], false, Some(&panels));
    }

    /// `out = activation(input × gateᵀ) * (input × upᵀ)`.
    pub fn gated_linear(&mut self, activation: Activation, input: &[f32], gate: &Matrix, up: &Matrix, out: &mut [f32]) {
        let isa = self.isa;
        let plan = Plan::new(isa, &mut self.pool, &mut self.shared, input, [gate, up]);
        assert!(gate.rows() == up.rows() && out.len() == plan.tokens * up.rows());
        let out = Shared::new(out);
        self.pool.run(plan.chunks() * up.panels(), |piece, worker| {
            let mut scratch = self.private.of(worker);
            for task in piece {
                let (tokens, panel) = (plan.chunk(task / up.panels()), task % up.panels());
                let len = tokens.len() * PANEL_ROWS;
                let (spare, results) = scratch.get(SPARE_WORDS + 2 * len).split_at_mut(SPARE_WORDS);
                let (gates, ups) = results.split_at_mut(len);
                plan.multiply(0, panel, &tokens, spare, gates);
                plan.multiply(1, panel, &tokens, spare, ups);
                dispatch!(isa, s => apply_gate(s, activation, gates, ups));
                // SAFETY: no other task has this panel and these tokens.
                unsafe { scatter(isa, ups, &out, up.rows(), panel, &tokens, false) };
            }
        });
    }

    /// `only` lists different panels, counted through all the targets.
    fn project<const N: usize>(
        &mut self,
        input: &[f32],
        targets: [(&Matrix, &mut [f32]); N],
        add: bool,
        only: Option<&[usize]>,
    ) {
        let isa = self.isa;
        let matrices = targets.each_ref().map(|(matrix, _)| *matrix);
        let plan = Plan::new(isa, &mut self.pool, &mut self.shared, input, matrices);
        let outs = targets.map(|(matrix, out)| {
            assert_eq!(out.len(), plan.tokens * matrix.rows());
            Shared::new(out)
        });
        let panels = only.map_or_else(|| matrices.iter().map(|matrix| matrix.panels()).sum(), <[usize]>::len);
        self.pool.run(plan.chunks() * panels, |piece, worker| {
            let mut scratch = self.private.of(worker);
            for task in piece {
                let (tokens, mut target) = (plan.chunk(task / panels), 0);
                let mut panel = only.map_or(task % panels, |only| only[task % panels]);
                while panel >= matrices[target].panels() {
                    panel -= matrices[target].panels();
                    target += 1;
                }
                let (spare, results) = scratch.get(SPARE_WORDS + tokens.len() * PANEL_ROWS).split_at_mut(SPARE_WORDS);
                plan.multiply(target, panel, &tokens, spare, results);
                // SAFETY: no other task has this target's panel and these tokens.
                unsafe { scatter(isa, results, &outs[target], matrices[target].rows(), panel, &tokens, add) };
            }
        });
    }
}

/// One input, prepared for each of the matrices that it meets.
struct Plan<'a, const N: usize> {
    isa: Isa,
    matrices: [&'a Matrix; N],
    input: &'a [f32],
    quantized: [&'a [u32]; N],
    tokens: usize,
    chunk_tokens: usize,
}

impl<'a, const N: usize> Plan<'a, N> {
    fn new(isa: Isa, pool: &mut Pool, scratch: &'a mut Scratch, input: &'a [f32], matrices: [&'a Matrix; N]) -> Self {
        let columns = matrices[0].columns();
        assert!(input.len().is_multiple_of(columns) && matrices.iter().all(|matrix| matrix.columns() == columns));
        let tokens = input.len() / columns;
        let quantized = quantize_once_each(scratch, matrices, tokens, |dtype, records| {
            let (tile, words) = (tile_tokens(isa, dtype), token_words(dtype, columns));
            pool.for_chunks(records, tile * words, |index, out, _| {
                quantize_tile(
                    isa,
                    dtype,
                    &input[index * tile * columns..][..out.len() / words * columns],
                    columns,
                    out,
                );
            });
        });
        let are_floats = matrices.iter().any(|matrix| token_words(matrix.dtype(), columns) == 0);
        let chunks = if are_floats { input.len().div_ceil(CHUNK_FLOATS) } else { tokens.div_ceil(CHUNK_TOKENS) }.max(1);
        let step = if isa.amx.is_some() { amx::SIDE } else { CHUNK_STEP };
        let chunk_tokens = tokens.div_ceil(chunks).max(1).next_multiple_of(step);
        Self { isa, matrices, input, quantized, tokens, chunk_tokens }
    }

    fn chunks(&self) -> usize {
        self.tokens.div_ceil(self.chunk_tokens)
    }

    fn chunk(&self, index: usize) -> Range<usize> {
        index * self.chunk_tokens..self.tokens.min((index + 1) * self.chunk_tokens)
    }

    /// Writes 32 results for each of `tokens`.
    fn multiply(&self, target: usize, panel: usize, tokens: &Range<usize>, spare: &mut [f32], out: &mut [f32]) {
        let matrix = self.matrices[target];
        let (columns, words) = (matrix.columns(), token_words(matrix.dtype(), matrix.columns()));
        let records = &self.quantized[target][tokens.start * words..tokens.end * words];
        let floats = &self.input[tokens.start * columns..tokens.end * columns];
        multiply_panel(self.isa, matrix, panel, records, floats, spare, out);
    }
}

/// It has no type parameter, so that the kernels are compiled here and not again in each crate that uses a `Plan`.
fn multiply_panel(
    isa: Isa,
    matrix: &Matrix,
    panel: usize,
    records: &[u32],
    floats: &[f32],
    spare: &mut [f32],
    out: &mut [f32],
) {
    let weights = matrix.panel(panel);
    by_type!(matrix.dtype(),
        F => multiply_quantized::<F>(isa, weights, records, spare, out),
        E => dispatch!(isa, s => multiply_floats::<_, E>(s, weights, floats, matrix.columns(), out)))
}

/// The size of one token's quantized input, which float weights do without.
fn token_words(dtype: DType, columns: usize) -> usize {
    by_type!(dtype, F => columns / dtype.block_len() * Record::<F>::WORDS, E => 0)
}

/// Has `quantize` write the records of `tokens` once for each type among `matrices`, and gives each matrix its own.
fn quantize_once_each<'a, const N: usize>(
    scratch: &'a mut Scratch,
    matrices: [&Matrix; N],
    tokens: usize,
    mut quantize: impl FnMut(DType, &mut [u32]),
) -> [&'a [u32]; N] {
    let lens = matrices.map(|matrix| tokens * token_words(matrix.dtype(), matrix.columns()));
    let mut free = scratch.get::<u32>(lens.iter().sum());
    let mut quantized: [&[u32]; N] = [&[]; N];
    for (index, matrix) in matrices.iter().enumerate() {
        if let Some(twin) = matrices[..index].iter().position(|other| other.dtype() == matrix.dtype()) {
            quantized[index] = quantized[twin];
        } else if lens[index] > 0 {
            let records;
            (records, free) = free.split_at_mut(lens[index]);
            quantize(matrix.dtype(), records);
            quantized[index] = records;
        }
    }
    quantized
}

/// The tokens whose records are kept together.
fn tile_tokens(isa: Isa, dtype: DType) -> usize {
    if isa.amx.is_some() { amx::SIDE } else { vector_tile_tokens(isa, dtype) }
}

fn vector_tile_tokens(isa: Isa, dtype: DType) -> usize {
    fn of<S: Simd>(_: S, dtype: DType) -> usize {
        by_type!(dtype, F => tile::full_tokens::<S, F>(), E => 1)
    }
    dispatch!(isa, s => of(s, dtype))
}

/// Quantizes up to `tile_tokens` rows. Those that are too few for an AMX tile are laid out for the vector tiles.
fn quantize_tile(isa: Isa, dtype: DType, rows: &[f32], columns: usize, out: &mut [u32]) {
    let full = tile_tokens(isa, dtype);
    let tokens = if rows.len() == full * columns { full } else { vector_tile_tokens(isa, dtype) };
    for (rows, out) in rows.chunks(tokens * columns).zip(out.chunks_mut(tokens * token_words(dtype, columns))) {
        by_type!(dtype, F => dispatch!(isa, s => inputs::quantize::<_, F>(s, rows, columns, out)), E => ());
    }
}

/// AMX takes the tokens that fill its tiles, and the vector tiles take the rest.
fn multiply_quantized<F: Format>(isa: Isa, panel: &[u8], mut records: &[u32], spare: &mut [f32], mut out: &mut [f32]) {
    let tokens = out.len() / PANEL_ROWS;
    if let Some(unit) = isa.amx
        && tokens >= amx::SIDE
    {
        let tiled = tokens - tokens % amx::SIDE;
        let (tiled_records, tiled_out);
        (tiled_records, records) = records.split_at(records.len() / tokens * tiled);
        (tiled_out, out) = out.split_at_mut(tiled * PANEL_ROWS);
        planes::multiply::<F>(unit, panel, tiled_records, spare, tiled_out);
    }
    if !out.is_empty() {
        dispatch!(isa, s => panel::multiply::<_, F>(s, panel, records, spare, out));
    }
}

#[inline(always)]
fn multiply_floats<S: Simd, E: Element>(s: S, panel: &[u8], input: &[f32], depth: usize, out: &mut [f32]) {
    Product {
        rows: input.len() / depth,
        depth,
        columns: PANEL_ROWS,
        left: input,
        left_stride: depth,
        right: panel,
        out,
        out_stride: PANEL_ROWS,
        accumulate: false,
        ahead: panel.as_ptr().wrapping_add(panel::PREFETCH_DISTANCE),
    }
    .run::<S, E>(s);
}

/// Moves a panel's results to their place in `out`, whose rows are `width` long.
///
/// # Safety
/// No other thread may be using this panel's part of these tokens' rows.
unsafe fn scatter(
    isa: Isa,
    results: &[f32],
    out: &Shared<f32>,
    width: usize,
    panel: usize,
    tokens: &Range<usize>,
    add: bool,
) {
    let first = panel * PANEL_ROWS;
    dispatch!(isa, _s => for (token, results) in tokens.clone().zip(results.as_chunks::<PANEL_ROWS>().0) {
        // SAFETY: the caller has this part to itself.
        let out = unsafe { out.part(token * width + first, PANEL_ROWS.min(width - first)) };
        match <&mut [f32; PANEL_ROWS]>::try_from(&mut *out) {
            Ok(out) if add => *out = std::array::from_fn(|row| out[row] + results[row]),
            Ok(out) => *out = *results,
            Err(_) => {
                out.iter_mut().zip(results).for_each(|(out, result)| *out = if add { *out + result } else { *result })
            }
        }
    });
}
