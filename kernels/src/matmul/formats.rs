//! How each quantized type's fields become vectors of codes and scales.
//!
//! All of them are `scale * group_scale * (code - OFFSET) + min * group_min`, with unsigned codes.
//! Field offsets are those of the block in a GGUF file.

use super::matrix::PANEL_ROWS;
use crate::codebooks;
use crate::dtype::{DType, FP4_DOUBLED, IQ4_VALUES};
use crate::simd::Simd;

/// A value's place in its block, split so that all arithmetic on `within` is done at compile time.
#[derive(Clone, Copy)]
pub(crate) struct Index {
    /// The first value of its group.
    pub group: usize,
    pub within: usize,
    /// The values in a group.
    len: usize,
}

/// One vector's worth of rows in one block of a panel.
#[derive(Clone, Copy)]
pub(crate) struct Fields<'a, S> {
    pub s: S,
    pub block: &'a [u8],
    pub first_row: usize,
}

impl<S: Simd> Fields<'_, S> {
    #[inline(always)]
    pub fn word(self, at: usize) -> S::Ints {
        self.s.load(&self.block[at * PANEL_ROWS + self.first_row * 4..])
    }

    #[inline(always)]
    fn half(self, at: usize) -> S::Floats {
        self.s.load_f16(&self.block[at * PANEL_ROWS + self.first_row * 2..])
    }

    /// From each byte of the word at `at`: `count` bits from bit `from`, moved to bit `to`.
    #[inline(always)]
    fn bits(self, at: usize, from: usize, count: usize, to: usize) -> S::Ints {
        let (s, word) = (self.s, self.word(at));
        s.and(s.shl(s.shr(word, from), to), s.splat((((1 << count) - 1) << to) * 0x0101_0101))
    }

    /// Four values of a field that is stored in runs of `width` bytes, lowest bits first, moved to bit `to`.
    #[inline(always)]
    fn run(self, start: usize, width: usize, count: usize, i: Index, to: usize) -> S::Ints {
        let per_run = width * 8 / count;
        // Cutting out the group's words first leaves one bounds check for all of them. With a check for each word, a
        // third of a decode's instructions would be checks.
        let first = (start + i.group / per_run * width + i.group % width) * PANEL_ROWS + self.first_row * 4;
        let len = (i.len.min(width) - 4) * PANEL_ROWS + 4 * S::LANES;
        let words = Self { block: &self.block[first..first + len], first_row: 0, ..self };
        words.bits(i.within % width, (i.group % per_run / width + i.within / width) * count, count, to)
    }

    /// Four of the 6-bit scales (`which` 0) or mins (`which` 1) of Q4_K and Q5_K.
    #[inline(always)]
    fn six_bits(self, quad: usize, which: usize) -> S::Ints {
        if quad == 0 {
            self.bits(4 + 4 * which, 0, 6, 0)
        } else {
            self.s.or(self.bits(12, 4 * which, 4, 0), self.bits(4 + 4 * which, 6, 2, 4))
        }
    }

    /// Takes 32 off each 6-bit byte, without a borrow between bytes.
    #[inline(always)]
    fn centred(self, bytes: S::Ints) -> S::Ints {
        self.s.xor(self.s.add(bytes, self.s.splat(0x6060_6060)), self.s.splat(0x8080_8080))
    }

    #[inline(always)]
    fn iq4(self, indices: S::Ints) -> S::Ints {
        self.s.look_up(&IQ4_VALUES.map(|value| value as u8 ^ 128), indices)
    }
}

pub(crate) trait Format {
    const DTYPE: DType;
    const OFFSET: i32;
    /// Values that share a group scale. A block of 32 is one group, with a scale of one.
    const GROUP: usize = 32;
    const HAS_MIN: bool = false;
    /// Looking codes up costs far more than storing them, so such a type is unpacked for any number of tokens.
    /// That also spares the compiler a copy of the look-up in every size of tile.
    const HAS_CODEBOOK: bool = false;
    /// Whether a whole group's products can overflow sums that are kept in 16 bits.
    const OVERFLOWS_HALVES: bool = false;

    const BLOCK: usize = Self::DTYPE.block_len();
    const GROUPS: usize = Self::BLOCK / Self::GROUP;
    const WIDE: bool = Self::OFFSET == 128;
    /// Whether codes share bytes.
    const IS_PACKED: bool = !matches!(Self::DTYPE, DType::Q8_0);

    /// The place of value `within` of the group with this number.
    #[inline(always)]
    fn index(group: usize, within: usize) -> Index {
        Index { group: group * Self::GROUP, within, len: Self::GROUP }
    }

    /// The codes of four values from `i`.
    fn codes<S: Simd>(f: Fields<S>, i: Index) -> S::Ints;

    #[inline(always)]
    fn scale<S: Simd>(f: Fields<S>) -> S::Floats {
        f.half(Self::DTYPE.halves().start)
    }

    #[inline(always)]
    fn min<S: Simd>(f: Fields<S>) -> S::Floats {
        f.s.fsub(f.s.fsplat(0.0), f.half(Self::DTYPE.halves().start + 2))
    }

    /// The scales of groups `4 * quad..4 * quad + 4`, as signed bytes.
    #[inline(always)]
    fn group_scales<S: Simd>(f: Fields<S>, _quad: usize) -> S::Ints {
        f.s.splat(0x0101_0101)
    }

    /// The mins of the same groups, as unsigned bytes.
    #[inline(always)]
    fn group_mins<S: Simd>(f: Fields<S>, _quad: usize) -> S::Ints {
        f.s.splat(0)
    }
}

/// The numbers of a block's groups, as a loop that the compiler can't unroll. Unrolled, it keeps
/// words and sums from one group for another, and spills what should stay in registers.
#[inline(always)]
pub(crate) fn groups<F: Format>() -> impl Iterator<Item = usize> {
    0..if F::GROUPS == 1 { 1 } else { std::hint::black_box(F::GROUPS).min(F::GROUPS) }
}

/// One group's scale as whole lanes, from the four that `Format::group_scales` gave.
#[inline(always)]
pub(crate) fn whole_scale<S: Simd>(s: S, quad: S::Ints, group: usize) -> S::Ints {
    s.shr_signed(s.shl(quad, 24 - group % 4 * 8), 24)
}

/// The same in the form that a vector tile multiplies by.
#[inline(always)]
pub(crate) fn group_scale<S: Simd, F: Format>(s: S, quad: S::Ints, group: usize) -> S::Ints {
    let scale = whole_scale(s, quad, group);
    if S::SCALES_AS_FLOATS { s.to_bits(s.to_float(scale)) } else { sum_scale::<S, F>(s, scale) }
}

/// Where sums are kept in halves, each half needs the scale.
#[inline(always)]
pub(crate) fn sum_scale<S: Simd, F: Format>(s: S, scale: S::Ints) -> S::Ints {
    if S::SUMS_IN_HALVES && !F::WIDE { s.or(s.and(scale, s.splat(0xffff)), s.shl(scale, 16)) } else { scale }
}

/// The mins of two groups, as the halves of a lane.
#[inline(always)]
pub(crate) fn min_pair<S: Simd, F: Format>(f: Fields<S>, pair: usize) -> S::Ints {
    f.s.and(f.s.shr(F::group_mins(f, pair / 2), pair % 2 * 8), f.s.splat(0x00ff_00ff))
}

macro_rules! formats {
    ($($name:ident {
        $(const $constant:ident: $type:ty = $value:expr;)*
        $(fn $method:ident($f:ident $(, $index:ident: $kind:ty)?) -> $result:ident $body:block)*
    })*) => {$(
        #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
        pub(crate) struct $name;

        impl Format for $name {
            const DTYPE: DType = DType::$name;
            $(const $constant: $type = $value;)*
            $(#[inline(always)] fn $method<S: Simd>($f: Fields<S> $(, $index: $kind)?) -> S::$result $body)*
        }
    )*};
}

formats! {
    Q4_0 {
        const OFFSET: i32 = 8;
        fn codes(f, i: Index) -> Ints { f.run(2, 16, 4, i, 0) }
    }
    Q4_1 {
        const OFFSET: i32 = 0;
        const HAS_MIN: bool = true;
        fn codes(f, i: Index) -> Ints { f.run(4, 16, 4, i, 0) }
        fn min(f) -> Floats { f.half(2) }
    }
    Q5_0 {
        const OFFSET: i32 = 16;
        fn codes(f, i: Index) -> Ints { f.s.or(f.run(6, 16, 4, i, 0), f.bits(2, i.within / 4, 1, 4)) }
    }
    // The type has no offset. Giving it one, and the min its opposite, keeps sums within 16 bits.
    Q5_1 {
        const OFFSET: i32 = 16;
        const HAS_MIN: bool = true;
        fn codes(f, i: Index) -> Ints { f.s.or(f.run(8, 16, 4, i, 0), f.bits(4, i.within / 4, 1, 4)) }
        fn min(f) -> Floats { f.s.fma(f.half(0), f.s.fsplat(16.0), f.half(2)) }
    }
    Q8_0 {
        const OFFSET: i32 = 128;
        fn codes(f, i: Index) -> Ints { f.word(2 + i.within) }
    }
    IQ4_NL {
        const OFFSET: i32 = 128;
        fn codes(f, i: Index) -> Ints { f.iq4(f.run(2, 16, 4, i, 0)) }
    }
    Q2_K {
        const OFFSET: i32 = 0;
        const GROUP: usize = 16;
        const HAS_MIN: bool = true;
        fn codes(f, i: Index) -> Ints { f.run(16, 32, 2, i, 0) }
        fn group_scales(f, quad: usize) -> Ints { f.bits(4 * quad, 0, 4, 0) }
        fn group_mins(f, quad: usize) -> Ints { f.bits(4 * quad, 4, 4, 0) }
    }
    Q3_K {
        const OFFSET: i32 = 4;
        const GROUP: usize = 16;
        fn codes(f, i: Index) -> Ints { f.s.or(f.run(32, 32, 2, i, 0), f.run(0, 32, 1, i, 2)) }
        fn group_scales(f, quad: usize) -> Ints { f.centred(f.s.or(f.bits(96 + quad % 2 * 4, quad / 2 * 4, 4, 0), f.bits(104, 2 * quad, 2, 4))) }
    }
    Q4_K {
        const OFFSET: i32 = 0;
        const HAS_MIN: bool = true;
        fn codes(f, i: Index) -> Ints { f.run(16, 32, 4, i, 0) }
        fn group_scales(f, quad: usize) -> Ints { f.six_bits(quad, 0) }
        fn group_mins(f, quad: usize) -> Ints { f.six_bits(quad, 1) }
    }
    Q5_K {
        const OFFSET: i32 = 0;
        const HAS_MIN: bool = true;
        const OVERFLOWS_HALVES: bool = true;
        fn codes(f, i: Index) -> Ints { f.s.or(f.run(48, 32, 4, i, 0), f.run(16, 32, 1, i, 4)) }
        fn group_scales(f, quad: usize) -> Ints { f.six_bits(quad, 0) }
        fn group_mins(f, quad: usize) -> Ints { f.six_bits(quad, 1) }
    }
    Q6_K {
        const OFFSET: i32 = 32;
        const GROUP: usize = 16;
        fn codes(f, i: Index) -> Ints { f.s.or(f.run(0, 64, 4, i, 0), f.run(128, 32, 2, i, 4)) }
        fn group_scales(f, quad: usize) -> Ints { f.word(192 + 4 * quad) }
    }
    IQ4_XS {
        const OFFSET: i32 = 128;
        fn codes(f, i: Index) -> Ints { f.iq4(f.run(8, 16, 4, i, 0)) }
        fn group_scales(f, quad: usize) -> Ints {
            let s = f.s;
            let low = s.shr(f.word(4), 16 * quad);
            let high = s.shr(s.load_u16(&f.block[2 * PANEL_ROWS + f.first_row * 2..]), 8 * quad);
            let mut scales = s.splat(0);
            for group in 0..4 {
                let low = s.and(s.shl(low, 4 * group), s.splat(0x0f << (8 * group)));
                let high = s.and(s.shl(high, 6 * group + 4), s.splat(0x30 << (8 * group)));
                scales = s.or(scales, s.or(low, high));
            }
            f.centred(scales)
        }
    }
    MXFP4 {
        const OFFSET: i32 = 12;
        fn codes(f, i: Index) -> Ints { f.s.look_up(&FP4_DOUBLED.map(|value| (value + 12) as u8), f.run(1, 16, 4, i, 0)) }
        fn scale(f) -> Floats {
            let exponent = f.s.and(f.s.shl(f.s.load_i8(&f.block[f.first_row..]), 23), f.s.splat(0xff << 23));
            f.s.fmul(f.s.with_bits(exponent), f.s.fsplat(0.5))
        }
    }
    IQ2_XXS {
        const HAS_CODEBOOK: bool = true;
        const OFFSET: i32 = 128;
        fn codes(f, i: Index) -> Ints {
            let (start, run) = (2 + i.group / 4, i.within / 8);
            f.of_eight(&codebooks::IQ2_XXS, f.stream(start, 8 * run), f.eight_signs(f.stream(start + 4, 7 * run)), i)
        }
        fn scale(f) -> Floats { f.s.fmul(f.half(0), f.s.fsplat(0.125)) }
        fn group_scales(f, quad: usize) -> Ints { f.top_scales(6 + 32 * quad, 8) }
    }
    IQ2_XS {
        const HAS_CODEBOOK: bool = true;
        const OFFSET: i32 = 128;
        const GROUP: usize = 16;
        fn codes(f, i: Index) -> Ints {
            let run = f.stream(2 + i.group / 4, i.within / 8 * 16);
            f.of_eight(&codebooks::IQ2_XS, run, f.eight_signs(f.s.shr(run, 9)), i)
        }
        fn scale(f) -> Floats { f.s.fmul(f.half(0), f.s.fsplat(0.125)) }
        fn group_scales(f, quad: usize) -> Ints { f.listed_scales(66, quad) }
    }
    IQ2_S {
        const HAS_CODEBOOK: bool = true;
        const OFFSET: i32 = 128;
        const GROUP: usize = 16;
        fn codes(f, i: Index) -> Ints {
            let first = i.group + i.within / 8 * 8;
            let entry = f.long_entry(f.stream(2, first), f.stream(66, first / 4));
            f.of_eight(&codebooks::IQ2_S, entry, f.stream(34, first), i)
        }
        fn scale(f) -> Floats { f.s.fmul(f.half(0), f.s.fsplat(0.125)) }
        fn group_scales(f, quad: usize) -> Ints { f.listed_scales(74, quad) }
    }
    IQ3_XXS {
        const HAS_CODEBOOK: bool = true;
        const OFFSET: i32 = 128;
        fn codes(f, i: Index) -> Ints {
            let signs = f.eight_signs(f.stream(66 + i.group / 8, i.within / 8 * 7));
            f.of_four(&codebooks::IQ3_XXS, Self::OFFSET, f.stream(2 + i.group / 4, 2 * i.within), signs, i)
        }
        fn scale(f) -> Floats { f.s.fmul(f.half(0), f.s.fsplat(0.25)) }
        fn group_scales(f, quad: usize) -> Ints { f.top_scales(66 + 16 * quad, 4) }
    }
    IQ3_S {
        const HAS_CODEBOOK: bool = true;
        const OFFSET: i32 = 16;
        fn codes(f, i: Index) -> Ints {
            let high = f.s.shr(f.stream(66, i.group / 4), i.within / 4);
            let entry = f.long_entry(f.stream(2 + i.group / 4, 2 * i.within), high);
            f.of_four(&codebooks::IQ3_S, Self::OFFSET, entry, f.stream(74 + i.group / 8, i.within / 8 * 8), i)
        }
        fn group_scales(f, quad: usize) -> Ints { f.listed_scales(106, quad) }
    }
}

/// Evaluates `$quantized` with `$format` naming the type's `Format`, or `$float` with `$element`
/// naming its `Element`.
macro_rules! by_type {
    ($dtype:expr, $format:ident => $quantized:expr, $element:ident => $float:expr) => {
        by_type!(@ $dtype, $format => $quantized, $element => $float;
            Q4_0 Q4_1 Q5_0 Q5_1 Q8_0 IQ4_NL Q2_K Q3_K Q4_K Q5_K Q6_K IQ4_XS MXFP4 IQ2_XXS IQ2_XS IQ2_S IQ3_XXS IQ3_S;
            F32=F32 F16=F16 BF16=Bf16)
    };
    (@ $dtype:expr, $format:ident => $quantized:expr, $element:ident => $float:expr; $($name:ident)*; $($plain:ident=$type:ident)*) => {
        match $dtype {
            $($crate::DType::$name => { type $format = $crate::matmul::formats::$name; $quantized })*
            $($crate::DType::$plain => { #[allow(dead_code)] type $element = $crate::dense::$type; $float })*
        }
    };
}
pub(crate) use by_type;
