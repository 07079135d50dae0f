//! Measuring speed, memory and perplexity.

pub mod agent;
pub mod agreement;
pub mod chart;
mod memory;
pub mod perplexity;
pub mod self_check;
mod throughput;

pub use memory::reset_peak_memory;
pub use throughput::{Measurement, Operation, Subject, Workload};
