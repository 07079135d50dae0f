//! AMX on a real CPU. Stable Rust has no intrinsics for it, so the instructions are inline assembly.

use super::{Config, Registers, SIDE, Sums};
use crate::simd::Avx512;
use std::arch::asm;
use std::arch::x86_64::__cpuid_count;
use std::marker::PhantomData;

/// The bits for AMX-TILE and AMX-INT8, in EDX of CPUID's leaf 7.
const FEATURES: u32 = 0b11 << 24;
const ARCH_REQ_XCOMP_PERM: libc::c_long = 0x1023;
const XFEATURE_XTILEDATA: libc::c_long = 18;

/// A value exists only once the CPU is known to have AMX, and Linux has allowed this process to use it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Hardware(Avx512<true>, Avx512<false>);

impl Hardware {
    pub fn detect() -> Result<Self, &'static str> {
        let vectors = Avx512::detect().zip(Avx512::detect());
        // A CPU that has AVX-512 has leaf 7.
        let Some((vnni, plain)) = vectors.filter(|_| __cpuid_count(7, 0).edx & FEATURES == FEATURES) else {
            return Err("this CPU has no AMX");
        };
        // SAFETY: the call takes no pointer. It only lets this process's threads keep more state.
        if unsafe { libc::syscall(libc::SYS_arch_prctl, ARCH_REQ_XCOMP_PERM, XFEATURE_XTILEDATA) } != 0 {
            return Err("the system does not allow AMX, which needs Linux 5.16 or later");
        }
        Ok(Self(vnni, plain))
    }

    pub fn vectors(self) -> Avx512<true> {
        self.0
    }

    pub fn plain_vectors(self) -> Avx512<false> {
        self.1
    }

    /// # Safety
    /// This thread may have no other `Configured`, since they would share the registers but not their shapes.
    #[inline(always)]
    pub unsafe fn configure(self, config: Config) -> Configured {
        // SAFETY: `self` proves the instruction and the permission. It reads the 64 bytes of `config`, whose shapes
        // `Config::new` has checked.
        unsafe { asm!("ldtilecfg [{}]", in(reg) &config, options(nostack, readonly, preserves_flags)) };
        Configured { config, thread: PhantomData }
    }
}

/// This thread's registers, in the shapes of `config`. The compiler never uses them, so no block declares them.
pub(crate) struct Configured {
    config: Config,
    thread: PhantomData<*const ()>,
}

impl Registers for Configured {
    #[inline(always)]
    fn zero<const TILE: usize>(&mut self) {
        // SAFETY: the registers are configured, and the instruction touches nothing else.
        unsafe { asm!("tilezero tmm{}", const TILE, options(nostack, nomem, preserves_flags)) };
    }

    #[inline(always)]
    fn load<const TILE: usize>(&mut self, bytes: &[u8], stride: usize) {
        let [rows, row_bytes] = self.config.shape(TILE);
        assert!(stride <= bytes.len() && (rows - 1) * stride + row_bytes <= bytes.len());
        // SAFETY: the registers are configured, and the last row ends inside `bytes`, as just checked.
        unsafe {
            asm!("tileloadd tmm{}, [{} + {}*1]", const TILE, in(reg) bytes.as_ptr(), in(reg) stride,
                options(nostack, readonly, preserves_flags));
        }
    }

    #[inline(always)]
    fn store<const TILE: usize>(&mut self, out: &mut Sums) {
        // SAFETY: the registers are configured, and `out` has room for the largest shape.
        unsafe {
            asm!("tilestored [{} + {}*1], tmm{}", in(reg) out.0.as_mut_ptr(), in(reg) 4 * SIDE, const TILE,
                options(nostack, preserves_flags));
        }
    }

    #[inline(always)]
    fn dot<const SUMS: usize, const LEFT: usize, const RIGHT: usize>(&mut self, is_signed: bool) {
        self.config.check_product([SUMS, LEFT, RIGHT]);
        // SAFETY: the registers are configured in shapes that fit, as just checked, and nothing else is touched.
        unsafe {
            if is_signed {
                asm!("tdpbssd tmm{}, tmm{}, tmm{}", const SUMS, const LEFT, const RIGHT,
                    options(nostack, nomem, preserves_flags));
            } else {
                asm!("tdpbsud tmm{}, tmm{}, tmm{}", const SUMS, const LEFT, const RIGHT,
                    options(nostack, nomem, preserves_flags));
            }
        }
    }
}

impl Drop for Configured {
    /// Until they are released, the system saves 8 kB of registers whenever it sets this thread aside.
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: the CPU has the instruction, and no one uses the registers after this.
        unsafe { asm!("tilerelease", options(nostack, nomem, preserves_flags)) };
    }
}
