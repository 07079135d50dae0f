//! Sconce's CPU kernels: safe functions over slices.
//!
//! Every output value is summed in one fixed order, so it is the same to the bit whatever the
//! batch size and thread count. This crate is internal to Sconce and has no stable API.

#![allow(unsafe_code)]
// Tiles index several arrays by one counter, and must unroll to constants to stay in registers.
#![allow(clippy::needless_range_loop)]

mod activation;
mod amx;
mod attention;
mod bandwidth;
mod codebooks;
mod cpu;
mod delta;
mod dense;
mod dtype;
mod matmul;
mod memory;
mod pool;
pub mod reference;
mod rounding;
mod rows;
mod simd;

pub use activation::Activation;
pub use attention::{Attend, CacheType, KvCache, KvShape, PAGE_FORMAT, PAGE_TOKENS, SPAN};
pub use cpu::Cpu;
pub use delta::{DELTA_STRIP, DeltaShape, DeltaStep, DeltaWeights};
pub use dtype::DType;
pub use matmul::{Expert, Matrix, Route, Router};
pub use memory::Arena;
pub use pool::{Pool, default_threads};
pub use rounding::round_weights;
pub use rows::Pairing;
pub use simd::Isa;
