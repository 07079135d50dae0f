//! A loaded model: an architecture on a back end.

use crate::backend::{Backend, Cache, CandleBackend, CpuBackend, Fill};
use crate::gguf::Gguf;
use crate::llama::Llama;
use crate::{CacheType, Device, Error, Isa, Profile, Result, Sequence, Shape, State};
use sconce_kernels::{KvShape, PAGE_FORMAT, PAGE_TOKENS};
use std::ops::Range;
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
    fn import(&mut self, cache: &mut Cache, pages: Range<usize>, fill: Fill) -> Result<usize>;
    fn forward(&mut self, batch: &mut [Sequence], stop: &AtomicBool, profile: &mut Profile) -> Result<&[f32]>;
}

pub struct Model {
    id: u64,
    fingerprint: String,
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
        let empty_cache = backend.new_cache(cache_shape)?;
        file.take_digest();
        let network = Box::new(Llama::load(backend, file, shape)?);
        let fingerprint =
            format!("{PAGE_FORMAT} {:x} {shape:?} {cache_shape:?} {device:?} {}", file.take_digest(), options.isa);
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        Ok(Self { id, fingerprint, shape, device, cache_shape, empty_cache, network, profile: Profile::default() })
    }

    /// Covers all that a saved page depends on besides its tokens: the weights' contents, the cache's form and the kernels.
    pub fn fingerprint(&self) -> &str {
        &self.fingerprint
    }

    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    pub fn device(&self) -> Device {
        self.device
    }

    pub fn cache_bytes_per_token(&self) -> usize {
        self.cache_shape.page_bytes() / PAGE_TOKENS
    }

    pub fn new_state(&self) -> State {
        State { model: self.id, tokens: Vec::new(), cache: self.empty_cache.clone() }
    }

    /// Extends `state`, which holds a prefix of `tokens`, from exported pages instead of computing.
    /// `fill(page, bytes)` says whether it could; the state ends where it first could not.
    pub fn import(
        &mut self,
        state: &mut State,
        tokens: &[u32],
        fill: impl Fn(usize, &mut [u8]) -> bool + Sync,
    ) -> Result<()> {
        if state.model != self.id || !tokens.starts_with(&state.tokens) {
            return Err(Error::BadBatch("these pages belong to another state".into()));
        }
        let pages = state.tokens.len() / PAGE_TOKENS..tokens.len().div_ceil(PAGE_TOKENS);
        let good = self.network.import(&mut state.cache, pages, &fill)?;
        state.tokens = tokens[..tokens.len().min(good * PAGE_TOKENS)].to_vec();
        Ok(())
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
