//! A loaded model: an architecture on a back end.

use crate::backend::{Backend, Cache, CandleBackend, CpuBackend};
use crate::gguf::Gguf;
use crate::llama::Llama;
use crate::{CacheType, Device, Error, Isa, Profile, Result, Sequence, Shape, State};
use sconce_kernels::KvShape;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

#[derive(Clone, Copy, Debug)]
pub struct LoadOptions {
    pub device: Device,
    pub threads: usize,
    pub isa: Isa,
    pub cache_type: CacheType,
}

impl Default for LoadOptions {
    fn default() -> Self {
        Self {
            device: Device::Auto,
            threads: sconce_kernels::default_threads(),
            isa: Isa::best(),
            cache_type: CacheType::F16,
        }
    }
}

/// An architecture with its weights, whatever the back end.
pub(crate) trait Network: Send {
    fn forward(&mut self, batch: &mut [Sequence], stop: &AtomicBool, profile: &mut Profile) -> Result<&[f32]>;
}

pub struct Model {
    id: u64,
    shape: Shape,
    device: Device,
    cache_shape: KvShape,
    empty_cache: Cache,
    network: Box<dyn Network>,
    pub profile: Profile,
}

impl Model {
    pub fn load(file: &Gguf, options: &LoadOptions) -> Result<Self> {
        let shape = Shape::read(file)?;
        match options.device.resolve() {
            Device::Cpu => Self::on(CpuBackend::new(options, file.weight_bytes())?, Device::Cpu, file, shape, options),
            device => Self::on(CandleBackend::new(device)?, device, file, shape, options),
        }
    }

    fn on(backend: impl Backend, device: Device, file: &Gguf, shape: Shape, options: &LoadOptions) -> Result<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let cache_shape = shape.cache_shape(options.cache_type);
        Ok(Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            shape,
            device,
            cache_shape,
            empty_cache: backend.new_cache(cache_shape)?,
            network: Box::new(Llama::load(backend, file, shape)?),
            profile: Profile::default(),
        })
    }

    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    pub fn device(&self) -> Device {
        self.device
    }

    pub fn cache_bytes_per_token(&self) -> usize {
        self.cache_shape.page_bytes() / sconce_kernels::PAGE_TOKENS
    }

    pub fn new_state(&self) -> State {
        State { model: self.id, tokens: Vec::new(), cache: self.empty_cache.clone() }
    }

    /// Extends each state by its tokens, and returns the requested rows of logits, in order.
    /// `stop` is checked at every layer. After any error the states hold what they held before.
    pub fn forward(&mut self, batch: &mut [Sequence], stop: &AtomicBool) -> Result<&[f32]> {
        if batch.is_empty() || batch.iter().any(|sequence| sequence.tokens.is_empty()) {
            return Err(Error::BadBatch("a forward pass needs at least one token in each sequence".into()));
        }
        if batch.iter().any(|sequence| sequence.state.model != self.id) {
            return Err(Error::BadBatch("this state belongs to another model".into()));
        }
        let vocabulary = self.shape.vocab_size;
        if let Some(token) =
            batch.iter().flat_map(|sequence| sequence.tokens).find(|token| **token as usize >= vocabulary)
        {
            return Err(Error::BadBatch(format!("token {token} is outside the model's vocabulary of {vocabulary}")));
        }
        for sequence in batch.iter_mut() {
            let positions = sequence.positions();
            sequence.state.cache.reserve(positions)?;
        }
        let logits = self.network.forward(batch, stop, &mut self.profile)?;
        for sequence in batch {
            sequence.state.tokens.extend(sequence.tokens);
        }
        Ok(logits)
    }
}
