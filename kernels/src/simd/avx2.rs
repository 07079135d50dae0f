//! 256-bit x86: AVX2, with or without AVX-VNNI's byte dot product.

use super::{Simd, intrinsics};
use std::arch::{asm, x86_64::*};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Avx2<const VNNI: bool>(());

impl<const VNNI: bool> Avx2<VNNI> {
    pub fn detect() -> Option<Self> {
        let supported = is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("fma")
            && is_x86_feature_detected!("f16c")
            && (!VNNI || is_x86_feature_detected!("avxvnni"));
        supported.then_some(Self(()))
    }
}

#[inline(never)]
#[target_feature(enable = "avx2,fma,f16c")]
fn enter_plain<R>(body: impl FnOnce() -> R) -> R {
    body()
}

#[inline(never)]
#[target_feature(enable = "avx2,fma,f16c,avxvnni")]
fn enter_vnni<R>(body: impl FnOnce() -> R) -> R {
    body()
}

/// Hides a running sum from the compiler, which would otherwise reorder its additions and spill the products.
#[inline]
#[target_feature(enable = "avx2")]
fn pinned(mut sums: __m256i) -> __m256i {
    // SAFETY: there is no instruction.
    unsafe { asm!("/* {} */", inout(ymm_reg) sums, options(pure, nomem, nostack, preserves_flags)) };
    sums
}

impl<const VNNI: bool> Simd for Avx2<VNNI> {
    const LANES: usize = 8;
    const TILE_TOKENS: usize = 6;
    const REGISTERS: usize = 16;
    const SUMS_IN_HALVES: bool = !VNNI;
    const CENTRES_WIDE_CODES: bool = !VNNI;
    const SCALES_AS_FLOATS: bool = VNNI;

    type Ints = __m256i;
    type Floats = __m256;

    #[inline(always)]
    fn enter<R>(self, body: impl FnOnce() -> R) -> R {
        // SAFETY: `detect` saw each of the features.
        unsafe { if VNNI { enter_vnni(body) } else { enter_plain(body) } }
    }

    intrinsics! {
        fn splat(value: u32) -> __m256i { _mm256_set1_epi32(value as i32) }
        fn load(bytes: &[u8]) -> __m256i { _mm256_loadu_si256(bytes[..32].as_ptr().cast()) }
        fn load_u16(bytes: &[u8]) -> __m256i { _mm256_cvtepu16_epi32(_mm_loadu_si128(bytes[..16].as_ptr().cast())) }
        fn load_i8(bytes: &[u8]) -> __m256i { _mm256_cvtepi8_epi32(_mm_loadl_epi64(bytes[..8].as_ptr().cast())) }
        fn and(a: __m256i, b: __m256i) -> __m256i { _mm256_and_si256(a, b) }
        fn or(a: __m256i, b: __m256i) -> __m256i { _mm256_or_si256(a, b) }
        fn xor(a: __m256i, b: __m256i) -> __m256i { _mm256_xor_si256(a, b) }
        fn add(a: __m256i, b: __m256i) -> __m256i { _mm256_add_epi32(a, b) }
        fn shl(a: __m256i, bits: usize) -> __m256i { _mm256_sllv_epi32(a, _mm256_set1_epi32(bits as i32)) }
        fn shr(a: __m256i, bits: usize) -> __m256i { _mm256_srlv_epi32(a, _mm256_set1_epi32(bits as i32)) }
        fn shr_signed(a: __m256i, bits: usize) -> __m256i { _mm256_srav_epi32(a, _mm256_set1_epi32(bits as i32)) }
        fn look_up(table: &[u8; 16], indices: __m256i) -> __m256i {
            _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(_mm_loadu_si128(table.as_ptr().cast())), indices)
        }
        fn gather(table: &[u32], indices: __m256i) -> __m256i {
            assert!((1..1 << 31).contains(&table.len()));
            let inside = _mm256_and_si256(indices, _mm256_set1_epi32(table.len() as i32 - 1));
            _mm256_i32gather_epi32::<4>(table.as_ptr().cast(), inside)
        }

        fn dot(wide: bool, sums: __m256i, codes: __m256i, inputs: __m256i) -> __m256i {
            if VNNI {
                _mm256_dpbusd_avx_epi32(sums, codes, inputs)
            } else if wide {
                // Two products of unsigned bytes would saturate 16 bits, so the sign moves to the input.
                let signed = _mm256_xor_si256(codes, _mm256_set1_epi8(-128));
                let pairs = _mm256_maddubs_epi16(_mm256_abs_epi8(signed), _mm256_sign_epi8(inputs, signed));
                pinned(_mm256_add_epi32(sums, _mm256_madd_epi16(pairs, _mm256_set1_epi16(1))))
            } else {
                pinned(_mm256_add_epi16(sums, _mm256_maddubs_epi16(codes, inputs)))
            }
        }
        fn scale_sums(wide: bool, sums: __m256i, scale: __m256i) -> __m256i {
            if VNNI || wide { _mm256_mullo_epi32(sums, scale) } else { _mm256_madd_epi16(sums, scale) }
        }
        fn dot_halves(sums: __m256i, a: __m256i, b: __m256i) -> __m256i {
            if VNNI { _mm256_dpwssd_avx_epi32(sums, a, b) } else { _mm256_add_epi32(sums, _mm256_madd_epi16(a, b)) }
        }

        fn to_float(a: __m256i) -> __m256 { _mm256_cvtepi32_ps(a) }
        fn with_bits(a: __m256i) -> __m256 { _mm256_castsi256_ps(a) }
        fn to_bits(a: __m256) -> __m256i { _mm256_castps_si256(a) }
        fn load_f16(bytes: &[u8]) -> __m256 { _mm256_cvtph_ps(_mm_loadu_si128(bytes[..16].as_ptr().cast())) }
        fn store_f16(a: __m256, out: &mut [u16]) {
            _mm_storeu_si128(out[..8].as_mut_ptr().cast(), _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(a))
        }
        fn store(a: __m256, out: &mut [f32]) { _mm256_storeu_ps(out[..8].as_mut_ptr(), a) }
        fn fadd(a: __m256, b: __m256) -> __m256 { _mm256_add_ps(a, b) }
        fn fsub(a: __m256, b: __m256) -> __m256 { _mm256_sub_ps(a, b) }
        fn fmul(a: __m256, b: __m256) -> __m256 { _mm256_mul_ps(a, b) }
        fn fdiv(a: __m256, b: __m256) -> __m256 { _mm256_div_ps(a, b) }
        fn fmax(a: __m256, b: __m256) -> __m256 { _mm256_max_ps(a, b) }
        fn fmin(a: __m256, b: __m256) -> __m256 { _mm256_min_ps(a, b) }
        fn fma(a: __m256, b: __m256, c: __m256) -> __m256 { _mm256_fmadd_ps(a, b, c) }
        fn sum_lanes(a: __m256) -> f32 {
            let four = _mm_add_ps(_mm256_castps256_ps128(a), _mm256_extractf128_ps::<1>(a));
            let two = _mm_add_ps(four, _mm_movehl_ps(four, four));
            _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)))
        }
        fn max_lane(a: __m256) -> f32 {
            let four = _mm_max_ps(_mm256_castps256_ps128(a), _mm256_extractf128_ps::<1>(a));
            let two = _mm_max_ps(four, _mm_movehl_ps(four, four));
            _mm_cvtss_f32(_mm_max_ss(two, _mm_movehdup_ps(two)))
        }
    }
}
