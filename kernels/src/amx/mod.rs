//! The tile instructions of Intel's AMX, which multiply 16 rows by 16 columns at once.
//!
//! `matmul::planes` is written against `Registers`, so that it runs on a portable model of the instructions as well.

#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
mod hardware;
mod model;
mod trial;

#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
pub(crate) use hardware::Hardware;
pub(crate) use model::Model;

use crate::Isa;
use crate::simd::{Kind, Portable};

/// The rows of a full tile, and the 32-bit words in each.
pub(crate) const SIDE: usize = 16;

/// Where tile instructions run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unit {
    #[cfg(all(target_arch = "x86_64", target_os = "linux"))]
    Hardware(Hardware),
    Model,
}

/// The shapes of the eight registers, laid out as `ldtilecfg` reads them.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub(crate) struct Config {
    palette: u8,
    reserved: [u8; 15],
    row_bytes: [u16; 16],
    rows: [u8; 16],
}

impl Config {
    /// Each register's rows, and the bytes in a row.
    pub const fn new(shapes: [[usize; 2]; 8]) -> Self {
        let mut config = Self { palette: 1, reserved: [0; 15], row_bytes: [0; 16], rows: [0; 16] };
        let mut tile = 0;
        while tile < shapes.len() {
            let [rows, row_bytes] = shapes[tile];
            assert!(rows <= SIDE && row_bytes <= 4 * SIDE && row_bytes.is_multiple_of(4));
            (config.rows[tile], config.row_bytes[tile]) = (rows as u8, row_bytes as u16);
            tile += 1;
        }
        config
    }

    #[inline(always)]
    fn shape(&self, tile: usize) -> [usize; 2] {
        [usize::from(self.rows[tile]), usize::from(self.row_bytes[tile])]
    }

    /// Panics where the CPU would fault on a product of these registers.
    #[inline(always)]
    fn check_product(&self, [sums, left, right]: [usize; 3]) {
        assert!(sums != left && sums != right && left != right);
        let ([rows, depth], [quads, width]) = (self.shape(left), self.shape(right));
        assert!(self.shape(sums) == [rows, width] && depth == 4 * quads);
    }
}

/// What a full tile of sums is stored to.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(crate) struct Sums(pub [[f32; SIDE]; SIDE]);

/// One thread's tile registers, each named by its number.
pub(crate) trait Registers {
    fn zero<const TILE: usize>(&mut self);
    /// Loads rows that lie `stride` bytes apart, and panics if `bytes` is short.
    fn load<const TILE: usize>(&mut self, bytes: &[u8], stride: usize);
    /// Stores the sums, which are integers, as the bits of floats.
    fn store<const TILE: usize>(&mut self, out: &mut Sums);
    /// Adds `LEFT` times `RIGHT` to `SUMS`. A row of `LEFT` is signed bytes. A row of `RIGHT` has the next four bytes
    /// of each column, which are signed if `is_signed`.
    fn dot<const SUMS: usize, const LEFT: usize, const RIGHT: usize>(&mut self, is_signed: bool);
}

impl Isa {
    /// AMX, once the system has allowed it and a trial product has come out right. The error says what is missing.
    ///
    /// It is not among `Isa::available`, and so never the default, because it has not yet run on a real CPU.
    pub fn amx() -> Result<Self, &'static str> {
        #[cfg(all(target_arch = "x86_64", target_os = "linux"))]
        {
            let hardware = Hardware::detect()?;
            // Batches too small for a tile go to the kernels without VNNI, which sum a block in integers as tiles do.
            let isa = Self { vectors: Kind::Avx512(hardware.plain_vectors()), amx: Some(Unit::Hardware(hardware)) };
            if !isa.agrees_with(Self::best()) {
                return Err("AMX gave a wrong product in its trial");
            }
            Ok(isa)
        }
        #[cfg(not(all(target_arch = "x86_64", target_os = "linux")))]
        Err("AMX needs Linux on x86-64")
    }

    /// The AMX kernels on a slow model of the instructions, for tests on any CPU.
    pub fn modelled_amx() -> Self {
        Self { vectors: Kind::Portable(Portable), amx: Some(Unit::Model) }
    }
}
