//! The operations that an architecture is written in, and the devices that run them.

mod candle;
mod cpu;

pub(crate) use candle::{CandleBackend, candle_type};
pub(crate) use cpu::CpuBackend;

use crate::gguf::{Gguf, TensorInfo};
use crate::{Error, Result, Sequence};
use sconce_kernels::{KvCache, KvShape};
use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Device {
    /// A GPU if this build has support for one and it answers, else the CPU.
    Auto,
    Cpu,
    Cuda,
    Metal,
    /// The GPU code path on candle's CPU device, for tests.
    CandleCpu,
}

impl Device {
    pub(crate) fn resolve(self) -> Self {
        match self {
            Self::Auto => {
                [Self::Cuda, Self::Metal].into_iter().find(|gpu| CandleBackend::new(*gpu).is_ok()).unwrap_or(Self::Cpu)
            }
            chosen => chosen,
        }
    }

    /// Fails if this build lacks the feature for the device.
    pub fn check_built(self) -> Result<()> {
        let missing = self == Self::Cuda && !cfg!(feature = "cuda") || self == Self::Metal && !cfg!(feature = "metal");
        if missing { Err(Error::DeviceNotBuilt(self.name())) } else { Ok(()) }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Cpu => "cpu",
            Self::Cuda => "cuda",
            Self::Metal => "metal",
            Self::CandleCpu => "candle-cpu",
        }
    }
}

/// Keys and values, in the form of the back end that made them.
#[derive(Clone)]
pub(crate) enum Cache {
    Paged(KvCache),
    Tensors(candle::TensorCache),
}

impl Cache {
    /// Releases memory where that is cheap. A back end ignores positions past a state's tokens.
    pub fn truncate(&mut self, len: usize) {
        if let Self::Paged(pages) = self {
            pages.truncate(len);
        }
    }

    pub fn reserve(&mut self, positions: Range<usize>) -> Result<()> {
        match self {
            Self::Paged(pages) => pages.reserve(positions).map_err(Error::Resources),
            Self::Tensors(_) => Ok(()),
        }
    }
}

/// Writes the bytes of the page with this number, and says whether they are good.
pub(crate) type Fill<'a> = &'a (dyn Fn(usize, &mut [u8]) -> bool + Sync);

/// Whole operations on `Rows`, one row for each token. Results go to `out` arguments, so that a
/// back end can reuse their memory.
pub(crate) trait Backend: Send + 'static {
    type Matrix: Send;
    type Vector: Send;
    type Rows: Default + Send;

    fn matrix(&mut self, file: &Gguf, tensor: &TensorInfo) -> Result<Self::Matrix>;
    fn vector(&mut self, values: Vec<f32>) -> Result<Self::Vector>;
    fn new_cache(&self, shape: KvShape) -> Result<Cache>;
    /// Replaces the cache from `pages.start` on by exported pages, and returns the first that `fill` failed on.
    fn import(&mut self, cache: &mut Cache, pages: Range<usize>, fill: Fill) -> Result<usize>;

    fn upload(&mut self, values: &[f32], width: usize, out: &mut Self::Rows) -> Result<()>;
    fn download<'a>(&'a mut self, rows: &'a Self::Rows) -> Result<&'a [f32]>;
    /// Drops all rows but those at `indices`, which rise.
    fn keep_rows(&mut self, rows: &mut Self::Rows, indices: &[u32]) -> Result<()>;

    fn embed(&mut self, table: &Self::Matrix, tokens: &[u32], out: &mut Self::Rows) -> Result<()>;
    fn norm(&mut self, input: &Self::Rows, weights: &Self::Vector, epsilon: f32, out: &mut Self::Rows) -> Result<()>;
    /// Multiplies one input by several matrices.
    fn linear<const N: usize>(
        &mut self,
        input: &Self::Rows,
        targets: [(&Self::Matrix, &mut Self::Rows); N],
    ) -> Result<()>;
    fn linear_add(&mut self, input: &Self::Rows, matrix: &Self::Matrix, out: &mut Self::Rows) -> Result<()>;
    /// `silu(input × gateᵀ) * (input × upᵀ)`.
    fn gated_linear(
        &mut self,
        input: &Self::Rows,
        gate: &Self::Matrix,
        up: &Self::Matrix,
        out: &mut Self::Rows,
    ) -> Result<()>;
    /// Rotates adjacent pairs in each head. A row of `turns` is one head's (cosine, sine) pairs.
    fn rope(&mut self, rows: &mut Self::Rows, turns: &Self::Rows) -> Result<()>;
    /// Takes queries, keys and values. Adds the latter two to each sequence's cache, and attends causally.
    fn attention(
        &mut self,
        batch: &mut [Sequence],
        layer: usize,
        new: [&Self::Rows; 3],
        out: &mut Self::Rows,
    ) -> Result<()>;
}
