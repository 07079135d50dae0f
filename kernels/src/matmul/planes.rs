//! One panel of quantized weights times whole sixteens of tokens, on AMX's tiles.
//!
//! Moving sums out of the tiles costs as much as the products do, so it must be rare. A weight times its group's scale
//! fits in 16 bits, and is split into a plane of high bytes and a plane of low ones. All 256 values of a block can then
//! be summed exactly, plane by plane, before any sum leaves a tile. A block of 32 has no group scales, and one plane.
//!
//! The sums are the integers that `tile` finds, and they are scaled in the same steps, so the results have the same bits.

use super::formats::{Fields, Format, groups, min_pair, whole_scale};
use super::inputs::Record;
use super::matrix::PANEL_ROWS;
use crate::amx::{Config, Model, Registers, SIDE, Sums, Unit};
use crate::simd::{Portable, Simd, prefetch_far};

/// A plane is a list of lines, each with four codes for each of the panel's rows.
const LINE_BYTES: usize = 4 * PANEL_ROWS;
const EVEN_BYTES: u32 = 0x00ff_00ff;

/// The sums of 16 tokens, by plane and then by half of the panel. They have the first four registers, in that order.
type PanelSums = [[Sums; 2]; 2];
const INPUTS: usize = 4;
const WEIGHTS: [usize; 2] = [6, 7];

/// Writes `panel` times each of the tokens in `inputs` to that token's 32 values in `out`.
pub(crate) fn multiply<F: Format>(unit: Unit, panel: &[u8], inputs: &[u32], spare: &mut [f32], out: &mut [f32]) {
    let config = const {
        let (sums, inputs, weights) = ([SIDE, 4 * SIDE], [SIDE, depth::<F>()], [depth::<F>() / 4, 4 * SIDE]);
        Config::new([sums, sums, sums, sums, inputs, inputs, weights, weights])
    };
    match unit {
        #[cfg(all(target_arch = "x86_64", target_os = "linux"))]
        Unit::Hardware(hardware) => hardware.vectors().enter(
            #[inline(always)]
            || {
                // SAFETY: only this function configures the registers, and it does not call itself.
                let mut registers = unsafe { hardware.configure(config) };
                all_blocks::<_, F>(hardware.vectors(), &mut registers, panel, inputs, spare, out);
            },
        ),
        Unit::Model => all_blocks::<_, F>(Portable, &mut Model::new(config), panel, inputs, spare, out),
    }
}

/// The values that one tile instruction sums over.
const fn depth<F: Format>() -> usize {
    if F::GROUPS == 1 { F::BLOCK } else { 4 * SIDE }
}

#[inline(always)]
fn all_blocks<S: Simd, F: Format>(
    s: S,
    registers: &mut impl Registers,
    panel: &[u8],
    inputs: &[u32],
    planes: &mut [f32],
    out: &mut [f32],
) {
    let block_bytes = F::DTYPE.block_bytes() * PANEL_ROWS;
    let (blocks, tiles) = (panel.len() / block_bytes, out.len() / (SIDE * PANEL_ROWS));
    let words = SIDE * Record::<F>::WORDS;
    let mut sums: PanelSums = [[Sums([[0.0; SIDE]; SIDE]); 2]; 2];
    out.fill(0.0);
    for (number, block) in panel.chunks_exact(block_bytes).enumerate() {
        let records = |tile: usize| &inputs[(tile * blocks + number) * words..][..words];
        write_planes::<S, F>(s, block, planes);
        start_products::<F>(registers, records(0), planes);
        for (tile, out) in out.chunks_exact_mut(SIDE * PANEL_ROWS).enumerate() {
            store_sums::<F>(registers, &mut sums);
            // The tile unit works on the next tokens while the vector units scale these.
            if tile + 1 < tiles {
                start_products::<F>(registers, records(tile + 1), planes);
            }
            for at in (64 * tile..block_bytes).step_by(64 * tiles) {
                prefetch_far(block.as_ptr().wrapping_add(block_bytes + at));
            }
            for part in 0..PANEL_ROWS / S::LANES {
                add_scaled::<S, F>(Fields { s, block, first_row: part * S::LANES }, &sums, records(tile), out);
            }
        }
    }
}

/// Writes the block's plane of signed bytes and, if it has groups, the plane of unsigned low bytes after that.
#[inline(always)]
fn write_planes<S: Simd, F: Format>(s: S, block: &[u8], planes: &mut [f32]) {
    let (signed, low) = planes.split_at_mut(F::BLOCK * PANEL_ROWS / 4);
    for part in 0..PANEL_ROWS / S::LANES {
        let rows = Fields { s, block, first_row: part * S::LANES };
        for group in groups::<F>() {
            let scale = whole_scale(s, F::group_scales(rows, group / 4), group);
            for step in 0..F::GROUP / 4 {
                let codes = F::codes(rows, F::index(group, 4 * step));
                let at = (group * F::GROUP / 4 + step) * PANEL_ROWS + rows.first_row;
                if F::GROUPS == 1 {
                    let centred = s.add(codes, s.splat((128 - F::OFFSET) as u32 * 0x0101_0101));
                    s.store(s.with_bits(s.xor(centred, s.splat(0x8080_8080))), &mut signed[at..]);
                } else {
                    let (even, odd) = (scaled::<S, F>(s, codes, scale), scaled::<S, F>(s, s.shr(codes, 8), scale));
                    s.store(s.with_bits(weave(s, s.shr(even, 8), odd)), &mut signed[at..]);
                    s.store(s.with_bits(weave(s, even, s.shl(odd, 8))), &mut low[at..]);
                }
            }
        }
    }
}

/// The weights whose codes are each lane's first and third byte, times `scale`, as the signed halves of the lane.
#[inline(always)]
fn scaled<S: Simd, F: Format>(s: S, codes: S::Ints, scale: S::Ints) -> S::Ints {
    let centred = s.add(s.and(codes, s.splat(EVEN_BYTES)), s.splat((-F::OFFSET * 0x0001_0001) as u32));
    // Made positive, the lower half takes no borrow from the upper one.
    let signs = s.splat(0x8000_8000);
    s.xor(s.add(s.scale_sums(true, centred, scale), signs), signs)
}

/// The first and third byte of each lane of `even`, with the second and fourth of `odd`.
#[inline(always)]
fn weave<S: Simd>(s: S, even: S::Ints, odd: S::Ints) -> S::Ints {
    s.or(s.and(even, s.splat(EVEN_BYTES)), s.and(odd, s.splat(!EVEN_BYTES)))
}

#[inline(always)]
fn start_products<F: Format>(registers: &mut impl Registers, records: &[u32], planes: &[f32]) {
    let (records, planes): (&[u8], &[u8]) = (bytemuck::cast_slice(records), bytemuck::cast_slice(planes));
    registers.zero::<0>();
    registers.zero::<1>();
    if F::GROUPS > 1 {
        registers.zero::<2>();
        registers.zero::<3>();
    }
    for first in (0..F::BLOCK).step_by(depth::<F>()) {
        registers.load::<INPUTS>(&records[first..], 4 * Record::<F>::WORDS);
        add_plane::<0, 1>(registers, &planes[first / 4 * LINE_BYTES..], true);
        if F::GROUPS > 1 {
            add_plane::<2, 3>(registers, &planes[(F::BLOCK + first) / 4 * LINE_BYTES..], false);
        }
    }
}

/// Multiplies the loaded inputs by both halves of `lines`, into the two registers that are named.
#[inline(always)]
fn add_plane<const FIRST: usize, const SECOND: usize>(registers: &mut impl Registers, lines: &[u8], is_signed: bool) {
    registers.load::<{ WEIGHTS[0] }>(lines, LINE_BYTES);
    registers.dot::<FIRST, INPUTS, { WEIGHTS[0] }>(is_signed);
    registers.load::<{ WEIGHTS[1] }>(&lines[LINE_BYTES / 2..], LINE_BYTES);
    registers.dot::<SECOND, INPUTS, { WEIGHTS[1] }>(is_signed);
}

#[inline(always)]
fn store_sums<F: Format>(registers: &mut impl Registers, [signed, low]: &mut PanelSums) {
    registers.store::<0>(&mut signed[0]);
    registers.store::<1>(&mut signed[1]);
    if F::GROUPS > 1 {
        registers.store::<2>(&mut low[0]);
        registers.store::<3>(&mut low[1]);
    }
}

/// Scales one vector of rows of the sums by row and by token, and adds it to `out`.
#[inline(always)]
fn add_scaled<S: Simd, F: Format>(rows: Fields<S>, sums: &PanelSums, records: &[u32], out: &mut [f32]) {
    let s = rows.s;
    let (scale, min) = (F::scale(rows), if F::HAS_MIN { F::min(rows) } else { s.fsplat(0.0) });
    let mut mins = [s.splat(0); 8];
    let pairs = if F::HAS_MIN { F::GROUPS / 2 } else { 0 };
    for pair in 0..pairs {
        mins[pair] = min_pair::<S, F>(rows, pair);
    }
    let (signed, low) = (&sums[0][rows.first_row / SIDE].0, &sums[1][rows.first_row / SIDE].0);
    for token in 0..SIDE {
        let record = &records[token * Record::<F>::WORDS..][..Record::<F>::WORDS];
        let input_scale = s.with_bits(s.splat(record[Record::<F>::SCALE]));
        let out = &mut out[token * PANEL_ROWS + rows.first_row..];
        let (signed, mut result) = (s.to_bits(s.fload(&signed[token][rows.first_row % SIDE..])), s.fload(out));
        if F::GROUPS == 1 {
            result = s.fma(s.to_float(signed), s.fmul(scale, input_scale), result);
            if F::HAS_MIN {
                result = s.fma(min, s.with_bits(s.splat(record[Record::<F>::MIN_SUMS])), result);
            }
        } else {
            let total = s.add(s.shl(signed, 8), s.to_bits(s.fload(&low[token][rows.first_row % SIDE..])));
            let (mut sum, mut min_sum) = (s.fmul(s.to_float(total), scale), s.splat(0));
            for pair in 0..pairs {
                min_sum = s.dot_halves(min_sum, mins[pair], s.splat(record[Record::<F>::MIN_SUMS + pair]));
            }
            if F::HAS_MIN {
                sum = s.fma(s.to_float(min_sum), min, sum);
            }
            result = s.fma(sum, input_scale, result);
        }
        s.store(result, out);
    }
}
