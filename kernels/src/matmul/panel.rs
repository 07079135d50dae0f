//! One panel of quantized weights times any number of tokens: the order of the tiles, and what is fetched ahead.

use super::formats::Format;
use super::inputs::Record;
use super::matrix::PANEL_ROWS;
use super::tile::{self, Work};
use super::unpacked::{Unpacked, unpack};
use crate::simd::{Simd, prefetch_far};

/// Bytes by which the prefetch runs ahead of the block being read.
pub(crate) const PREFETCH_DISTANCE: usize = 3072;
/// Several tiles take turns on a slab of so many columns, which stays in the first-level cache.
const SLAB_COLUMNS: usize = 256;
/// Words that hold any type's unpacked slab.
pub(crate) const SPARE_WORDS: usize = SLAB_COLUMNS * PANEL_ROWS / 2;
/// From this many tokens, it pays to unpack a slab once rather than in every tile.
const TOKENS_TO_UNPACK: usize = 12;

/// Writes `panel` times each of the tokens in `inputs` to that token's 32 values in `out`.
#[inline(always)]
pub(crate) fn multiply<S: Simd, F: Format>(s: S, panel: &[u8], inputs: &[u32], spare: &mut [f32], out: &mut [f32]) {
    let (block_bytes, full_tokens) = (F::DTYPE.block_bytes() * PANEL_ROWS, tile::full_tokens::<S, F>());
    let (blocks, tiles) = (panel.len() / block_bytes, out.len().div_ceil(full_tokens * PANEL_ROWS));
    let tile_words = full_tokens * blocks * Record::<F>::WORDS;
    let unpacks = F::HAS_CODEBOOK || F::IS_PACKED && out.len() >= TOKENS_TO_UNPACK * PANEL_ROWS;
    let slab_blocks = if tiles == 1 && !unpacks { blocks } else { SLAB_COLUMNS / F::BLOCK };
    out.fill(0.0);
    for (number, slab) in panel.chunks(slab_blocks * block_bytes).enumerate() {
        if unpacks {
            s.enter(
                #[inline(always)]
                || unpack::<S, F>(s, slab, spare),
            );
        }
        let unpacked: &[u8] = bytemuck::cast_slice(spare);
        // The tiles share the fetching of the next slab, so that memory is never idle.
        let distance = if tiles == 1 { block_bytes.max(PREFETCH_DISTANCE) } else { slab.len() };
        let share = slab.len() / tiles;
        let chunks = inputs.chunks(tile_words).zip(out.chunks_mut(full_tokens * PANEL_ROWS));
        for (index, (inputs, out)) in chunks.enumerate() {
            let tokens = out.len() / PANEL_ROWS;
            let inputs = &inputs[number * slab_blocks * tokens * Record::<F>::WORDS..];
            let ahead = slab.as_ptr().wrapping_add(distance + index * share);
            if const { F::IS_PACKED } && unpacks && (tokens == full_tokens || F::HAS_CODEBOOK) {
                (0..share).step_by(64).for_each(|at| prefetch_far(ahead.wrapping_add(at)));
                let work = Work {
                    blocks: &unpacked[..slab.len() / block_bytes * Unpacked::<S, F>::BYTES],
                    inputs,
                    ahead: inputs.as_ptr().wrapping_add(tile_words).cast(),
                    pace: 4 * tokens * Record::<F>::WORDS,
                };
                tile::run::<S, F, true>(s, &work, out);
            } else if const { !F::HAS_CODEBOOK } {
                tile::run::<S, F, false>(s, &Work { blocks: slab, inputs, ahead, pace: block_bytes / tiles }, out);
            }
        }
    }
}
