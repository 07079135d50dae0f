//! What every kernel needs: an instruction set, the threads, and scratch memory.

use crate::matmul::ExpertScratch;
use crate::memory::Scratch;
use crate::{Isa, Pool};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// The entry to the kernels. Scratch memory is kept between calls, so a repeated shape allocates nothing.
pub struct Cpu {
    pub(crate) isa: Isa,
    pub(crate) pool: Pool,
    pub(crate) shared: Scratch,
    pub(crate) private: PerWorker,
    pub(crate) experts: ExpertScratch,
}

impl Cpu {
    pub fn new(isa: Isa, threads: usize) -> std::io::Result<Self> {
        let pool = Pool::new(threads)?;
        let private = PerWorker((0..pool.threads()).map(|_| Slot::default()).collect());
        Ok(Self { isa, pool, shared: Scratch::default(), private, experts: ExpertScratch::default() })
    }
}

/// Aligned so that two workers' locks never share a cache line.
#[derive(Default)]
#[repr(align(128))]
struct Slot(Mutex<Scratch>);

pub(crate) struct PerWorker(Vec<Slot>);

impl PerWorker {
    pub fn of(&self, worker: usize) -> MutexGuard<'_, Scratch> {
        self.0[worker].0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
