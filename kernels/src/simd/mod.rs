//! The few vector operations that kernels are written in, and the choice of instruction set.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;

#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
pub(crate) use avx512::Avx512;
pub(crate) use portable::Portable;

use crate::amx::Unit;
use std::fmt;

/// An instruction set. A value exists only once the CPU is known to support it, which is what
/// makes the methods safe. Loads and stores touch the start of their slice, and panic if it is short.
pub(crate) trait Simd: Copy {
    /// 32-bit lanes in a vector.
    const LANES: usize;
    /// The most tokens that one quantized tile holds in registers.
    const TILE_TOKENS: usize;
    /// Vector registers.
    const REGISTERS: usize;
    /// Whether `dot` keeps the sums of narrow codes as two 16-bit halves of a lane.
    const SUMS_IN_HALVES: bool = false;
    /// Whether `dot` itself takes the 128 off wide codes.
    const CENTRES_WIDE_CODES: bool = false;
    /// Whether it is quicker to scale and add up groups as floats, since multiplying whole lanes is slow.
    const SCALES_AS_FLOATS: bool = false;
    /// Whether `paired_dot` is quicker than the four `dot`s that it stands for.
    const PAIRS_TOKENS: bool = false;

    type Ints: Copy;
    type Floats: Copy;

    /// Runs `body`, which must be `#[inline(always)]`, compiled for this instruction set.
    fn enter<R>(self, body: impl FnOnce() -> R) -> R;

    fn splat(self, value: u32) -> Self::Ints;
    fn load(self, bytes: &[u8]) -> Self::Ints;
    fn load_u16(self, bytes: &[u8]) -> Self::Ints;
    fn load_i8(self, bytes: &[u8]) -> Self::Ints;
    fn and(self, a: Self::Ints, b: Self::Ints) -> Self::Ints;
    fn or(self, a: Self::Ints, b: Self::Ints) -> Self::Ints;
    fn xor(self, a: Self::Ints, b: Self::Ints) -> Self::Ints;
    fn add(self, a: Self::Ints, b: Self::Ints) -> Self::Ints;
    fn shl(self, a: Self::Ints, bits: usize) -> Self::Ints;
    fn shr(self, a: Self::Ints, bits: usize) -> Self::Ints;
    fn shr_signed(self, a: Self::Ints, bits: usize) -> Self::Ints;
    /// Replaces each byte, which is below 16, by its entry in `table`.
    fn look_up(self, table: &[u8; 16], indices: Self::Ints) -> Self::Ints;
    /// Replaces each lane by its entry in `table`, whose length is a power of two. Higher bits of a lane are ignored.
    fn gather(self, table: &[u32], indices: Self::Ints) -> Self::Ints;

    /// Adds each lane's four unsigned `codes` times its four signed `inputs` to `sums`.
    /// Wide codes use all eight bits; narrow ones at most six.
    fn dot(self, wide: bool, sums: Self::Ints, codes: Self::Ints, inputs: Self::Ints) -> Self::Ints;
    /// What `dot` has summed, times a signed 8-bit `scale`, as whole lanes. Sums in halves need it in both halves.
    fn scale_sums(self, wide: bool, sums: Self::Ints, scale: Self::Ints) -> Self::Ints;
    /// Adds the products of each lane's two signed 16-bit halves to `sums`.
    fn dot_halves(self, sums: Self::Ints, a: Self::Ints, b: Self::Ints) -> Self::Ints;

    fn to_float(self, a: Self::Ints) -> Self::Floats;
    fn with_bits(self, a: Self::Ints) -> Self::Floats;
    fn to_bits(self, a: Self::Floats) -> Self::Ints;
    fn load_f16(self, bytes: &[u8]) -> Self::Floats;
    fn store_f16(self, a: Self::Floats, out: &mut [u16]);
    fn store(self, a: Self::Floats, out: &mut [f32]);
    fn fadd(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    fn fsub(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    fn fmul(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    fn fdiv(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    fn fmax(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    fn fmin(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    /// `a * b + c`.
    fn fma(self, a: Self::Floats, b: Self::Floats, c: Self::Floats) -> Self::Floats;
    fn sum_lanes(self, a: Self::Floats) -> f32;
    fn max_lane(self, a: Self::Floats) -> f32;

    /// Turns two tokens' sums into the form that `paired_dot` keeps them in, and back.
    #[inline(always)]
    fn interleave(self, sums: [Self::Ints; 2]) -> [Self::Ints; 2] {
        sums
    }

    /// `dot` for two tokens, with two vectors of codes and the first two words of each token's `inputs`.
    #[inline(always)]
    fn paired_dot(
        self,
        wide: bool,
        mut sums: [Self::Ints; 2],
        codes: [Self::Ints; 2],
        inputs: [&[u32]; 2],
    ) -> [Self::Ints; 2] {
        for token in 0..2 {
            for step in 0..2 {
                sums[token] = self.dot(wide, sums[token], codes[step], self.splat(inputs[token][step]));
            }
        }
        sums
    }

    #[inline(always)]
    fn fsplat(self, value: f32) -> Self::Floats {
        self.with_bits(self.splat(value.to_bits()))
    }

    #[inline(always)]
    fn fload(self, values: &[f32]) -> Self::Floats {
        self.with_bits(self.load(bytemuck::cast_slice(&values[..Self::LANES])))
    }

    /// `2^x` for `x` up to 126, within 4e-6. It never falls below `2^-60`, as subnormals are slow.
    #[inline(always)]
    fn exp2(self, x: Self::Floats) -> Self::Floats {
        let x = self.fmax(self.fsplat(-60.0), x);
        let rounded = self.fadd(x, self.fsplat(ROUNDER));
        let fraction = self.fsub(x, self.fsub(rounded, self.fsplat(ROUNDER)));
        let mut power = self.fsplat(0.009_582_85);
        for coefficient in [0.055_906_42, 0.240_240_99, 0.693_124_2, 1.0] {
            power = self.fma(power, fraction, self.fsplat(coefficient));
        }
        self.with_bits(self.add(self.to_bits(power), self.shl(self.to_bits(rounded), 23)))
    }
}

/// Adding this to a small float rounds it and leaves the integer in the low bits.
pub(crate) const ROUNDER: f32 = 12_582_912.0;

/// Defines `Simd` methods whose bodies are intrinsics.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! intrinsics {
    ($(fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)? $body:block)*) => {$(
        #[inline(always)]
        fn $name(self, $($argument: $type),*) $(-> $result)? {
            // SAFETY: `self` proves that the CPU has these instructions, and each pointer comes
            // from a slice cut to the length that the instruction reads or writes. A gather masks its indices to its table.
            unsafe { $body }
        }
    )*};
}
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
use intrinsics;

/// Asks for a cache line ahead of its use. Any address is allowed.
#[inline(always)]
pub(crate) fn prefetch(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and every x86-64 CPU has the instruction.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults and changes no register.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}

/// As `prefetch`, but only as far as the second-level cache. On ARM that has not been measured, so it does nothing.
#[inline(always)]
pub(crate) fn prefetch_far(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and every x86-64 CPU has the instruction.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T2 }>(address.cast());
    }
    let _ = address;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    #[cfg(target_arch = "x86_64")]
    Avx512Vnni(avx512::Avx512<true>),
    #[cfg(target_arch = "x86_64")]
    Avx512(avx512::Avx512<false>),
    #[cfg(target_arch = "x86_64")]
    AvxVnni(avx2::Avx2<true>),
    #[cfg(target_arch = "x86_64")]
    Avx2(avx2::Avx2<false>),
    #[cfg(target_arch = "aarch64")]
    NeonI8mm(neon::Neon<true>),
    #[cfg(target_arch = "aarch64")]
    Neon(neon::Neon<false>),
    Portable(Portable),
}

/// Evaluates `$body` with `$s` bound to the instruction set in `$isa`, and compiled for it.
macro_rules! dispatch {
    ($isa:expr, $s:ident => $body:expr) => {
        dispatch!(@ $isa, $s => $body;
            "x86_64" Avx512Vnni "x86_64" Avx512 "x86_64" AvxVnni "x86_64" Avx2 "aarch64" NeonI8mm "aarch64" Neon)
    };
    (@ $isa:expr, $s:ident => $body:expr; $($architecture:literal $kind:ident)*) => {
        match $isa.vectors {
            $(
                #[cfg(target_arch = $architecture)]
                $crate::simd::Kind::$kind($s) => $s.enter(#[inline(always)] || $body),
            )*
            $crate::simd::Kind::Portable($s) => $s.enter(#[inline(always)] || $body),
        }
    };
}
pub(crate) use dispatch;

/// An instruction set that this CPU supports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Isa {
    pub(crate) vectors: Kind,
    /// What multiplies whole tiles of tokens, if the vectors don't.
    pub(crate) amx: Option<Unit>,
}

impl Isa {
    /// The vector instruction sets, fastest first. The portable one is always there.
    pub fn available() -> Vec<Self> {
        let detected = [
            #[cfg(target_arch = "x86_64")]
            avx512::Avx512::detect().map(Kind::Avx512Vnni),
            #[cfg(target_arch = "x86_64")]
            avx512::Avx512::detect().map(Kind::Avx512),
            #[cfg(target_arch = "x86_64")]
            avx2::Avx2::detect().map(Kind::AvxVnni),
            #[cfg(target_arch = "x86_64")]
            avx2::Avx2::detect().map(Kind::Avx2),
            #[cfg(target_arch = "aarch64")]
            neon::Neon::detect().map(Kind::NeonI8mm),
            #[cfg(target_arch = "aarch64")]
            neon::Neon::detect().map(Kind::Neon),
            Some(Kind::Portable(Portable)),
        ];
        detected.into_iter().flatten().map(|vectors| Self { vectors, amx: None }).collect()
    }

    pub fn best() -> Self {
        Self::available()[0]
    }

    pub fn name(self) -> &'static str {
        if let Some(unit) = self.amx {
            return if unit == Unit::Model { "modelled-amx" } else { "amx" };
        }
        match self.vectors {
            #[cfg(target_arch = "x86_64")]
            Kind::Avx512Vnni(_) => "avx512-vnni",
            #[cfg(target_arch = "x86_64")]
            Kind::Avx512(_) => "avx512",
            #[cfg(target_arch = "x86_64")]
            Kind::AvxVnni(_) => "avx-vnni",
            #[cfg(target_arch = "x86_64")]
            Kind::Avx2(_) => "avx2",
            #[cfg(target_arch = "aarch64")]
            Kind::NeonI8mm(_) => "neon-i8mm",
            #[cfg(target_arch = "aarch64")]
            Kind::Neon(_) => "neon-dotprod",
            Kind::Portable(_) => "portable",
        }
    }
}

impl fmt::Display for Isa {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
