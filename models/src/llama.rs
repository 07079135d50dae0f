//! The llama architecture, written once for every back end.

use crate::backend::{Backend, Cache, Fill};
use crate::gguf::{Gguf, TensorInfo};
use crate::model::Network;
use crate::{CacheType, Error, Logits, Profile, Result, Sequence};
use sconce_kernels::KvShape;
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

/// A model's sizes and constants.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub layers: usize,
    pub width: usize,
    pub feed_forward: usize,
    pub heads: usize,
    pub kv_heads: usize,
    pub head_dim: usize,
    pub vocab_size: usize,
    /// The context that the model was trained for.
    pub context: usize,
    rope_dim: usize,
    rope_base: f32,
    norm_epsilon: f32,
}

impl Shape {
    pub fn read(file: &Gguf) -> Result<Self> {
        let architecture: &str = file.required("general.architecture")?;
        if architecture != "llama" {
            return Err(file.unsupported(format!("the architecture `{architecture}`"), "llama"));
        }
        let scaling = file.optional("llama.rope.scaling.type")?.unwrap_or("linear");
        let factor = file.optional::<f32>("llama.rope.scaling.factor")?.or(file.optional("llama.rope.scale_linear")?);
        if scaling != "none" && factor.is_some_and(|factor| factor != 0.0 && factor != 1.0) {
            return Err(file.unsupported(format!("`{scaling}` rope scaling"), "llama without rope scaling"));
        }
        let size = |key: &str, default: Option<usize>| {
            let key = format!("llama.{key}");
            let size = match default {
                Some(default) if !file.metadata.contains_key(&key) => default,
                _ => file.required::<u32>(&key)? as usize,
            };
            if size == 0 { Err(file.damaged(format!("`{key}` is zero"))) } else { Ok(size) }
        };
        let (width, heads) = (size("embedding_length", None)?, size("attention.head_count", None)?);
        let head_dim = size("attention.key_length", Some(width / heads))?;
        let shape = Self {
            layers: size("block_count", None)?,
            width,
            feed_forward: size("feed_forward_length", None)?,
            heads,
            kv_heads: size("attention.head_count_kv", Some(heads))?,
            head_dim,
            vocab_size: file.tensor("token_embd.weight")?.shape[0],
            context: size("context_length", None)?,
            rope_dim: size("rope.dimension_count", Some(head_dim))?,
            rope_base: file.optional("llama.rope.freq_base")?.unwrap_or(10_000.0),
            norm_epsilon: file.required("llama.attention.layer_norm_rms_epsilon")?,
        };
        let heads_fit =
            heads.is_multiple_of(shape.kv_heads) && head_dim.is_multiple_of(2) && shape.rope_dim <= head_dim;
        if !(heads_fit && shape.layers <= file.tensors.len() && shape.rope_base > 0.0 && shape.norm_epsilon >= 0.0) {
            return Err(file.damaged("its sizes contradict each other"));
        }
        Ok(shape)
    }

    pub(crate) fn cache_shape(&self, cache_type: CacheType) -> KvShape {
        KvShape { layers: self.layers, heads: self.kv_heads, head_dim: self.head_dim, cache_type }
    }

    /// The angle by which each pair of a head turns from one position to the next.
    fn frequencies(&self) -> Vec<f64> {
        let frequency = |at: usize| f64::from(self.rope_base).powf(-(at as f64) / self.rope_dim as f64);
        (0..self.head_dim).step_by(2).map(|at| if at < self.rope_dim { frequency(at) } else { 0.0 }).collect()
    }
}

struct Layer<B: Backend> {
    attention_norm: B::Vector,
    query: B::Matrix,
    key: B::Matrix,
    value: B::Matrix,
    attention_output: B::Matrix,
    feed_forward_norm: B::Vector,
    gate: B::Matrix,
    up: B::Matrix,
    down: B::Matrix,
}

/// A pass's intermediate values. They are kept so that the next pass allocates nothing.
#[derive(Default)]
struct Activations<Rows> {
    tokens: Vec<u32>,
    angles: Vec<f32>,
    wanted: Vec<u32>,
    turns: Rows,
    stream: Rows,
    normed: Rows,
    queries: Rows,
    keys: Rows,
    values: Rows,
    attended: Rows,
    hidden: Rows,
    logits: Rows,
}

pub(crate) struct Llama<B: Backend> {
    backend: B,
    shape: Shape,
    frequencies: Vec<f64>,
    embedding: B::Matrix,
    layers: Vec<Layer<B>>,
    output_norm: B::Vector,
    /// Absent where the embedding serves as the output too.
    output: Option<B::Matrix>,
    activations: Activations<B::Rows>,
}

struct Loader<'a, B> {
    backend: B,
    file: &'a Gguf,
    unused: BTreeSet<&'a str>,
}

impl<'a, B: Backend> Loader<'a, B> {
    fn tensor(&mut self, name: &str, shape: &[usize]) -> Result<&'a TensorInfo> {
        let name = format!("{name}.weight");
        let tensor = self.file.tensor(&name)?;
        if tensor.shape != shape {
            return Err(self.file.damaged(format!("the tensor `{name}` is {:?}, not {shape:?}", tensor.shape)));
        }
        self.unused.remove(name.as_str());
        Ok(tensor)
    }

    fn matrix(&mut self, name: &str, rows: usize, columns: usize) -> Result<B::Matrix> {
        let tensor = self.tensor(name, &[rows, columns])?;
        self.backend.matrix(self.file, tensor)
    }

    fn vector(&mut self, name: &str, len: usize) -> Result<B::Vector> {
        let tensor = self.tensor(name, &[len])?;
        self.backend.vector(self.file.read_floats(tensor)?)
    }

    fn layer(&mut self, index: usize, shape: &Shape) -> Result<Layer<B>> {
        let name = |part: &str| format!("blk.{index}.{part}");
        let Shape { width, feed_forward, .. } = *shape;
        let (queries, keys) = (shape.heads * shape.head_dim, shape.kv_heads * shape.head_dim);
        Ok(Layer {
            attention_norm: self.vector(&name("attn_norm"), width)?,
            query: self.matrix(&name("attn_q"), queries, width)?,
            key: self.matrix(&name("attn_k"), keys, width)?,
            value: self.matrix(&name("attn_v"), keys, width)?,
            attention_output: self.matrix(&name("attn_output"), width, queries)?,
            feed_forward_norm: self.vector(&name("ffn_norm"), width)?,
            gate: self.matrix(&name("ffn_gate"), feed_forward, width)?,
            up: self.matrix(&name("ffn_up"), feed_forward, width)?,
            down: self.matrix(&name("ffn_down"), width, feed_forward)?,
        })
    }
}

impl<B: Backend> Llama<B> {
    pub fn load(backend: B, file: &Gguf, shape: Shape) -> Result<Self> {
        let mut loader = Loader { backend, file, unused: file.tensors.keys().map(String::as_str).collect() };
        let embedding = loader.matrix("token_embd", shape.vocab_size, shape.width)?;
        let layers = (0..shape.layers).map(|index| loader.layer(index, &shape)).collect::<Result<_>>()?;
        let output_norm = loader.vector("output_norm", shape.width)?;
        let untied = file.tensors.contains_key("output.weight");
        let output = untied.then(|| loader.matrix("output", shape.vocab_size, shape.width)).transpose()?;
        // Running without a tensor would give plausible but wrong text.
        if let Some(name) = loader.unused.first() {
            return Err(
                file.unsupported(format!("the tensor `{name}`"), "llama without biases, experts or rope scaling")
            );
        }
        let (backend, frequencies, activations) = (loader.backend, shape.frequencies(), Activations::default());
        Ok(Self { backend, shape, frequencies, embedding, layers, output_norm, output, activations })
    }

    /// Lays the batch out as rows: their tokens, their rotations, and which of them need logits.
    fn begin(&mut self, batch: &[Sequence]) -> Result<()> {
        let a = &mut self.activations;
        a.tokens.clear();
        a.angles.clear();
        a.wanted.clear();
        for sequence in batch {
            let first = a.tokens.len() as u32;
            a.tokens.extend(sequence.tokens);
            let end = a.tokens.len() as u32;
            a.wanted.extend(match sequence.logits {
                Logits::None => end..end,
                Logits::Last => end - 1..end,
                Logits::Tail(count) => end - count.min(sequence.tokens.len()) as u32..end,
                Logits::All => first..end,
            });
            for position in sequence.positions() {
                let turns = self.frequencies.iter().map(|frequency| (position as f64 * frequency).sin_cos());
                a.angles.extend(turns.flat_map(|(sin, cos)| [cos as f32, sin as f32]));
            }
        }
        self.backend.upload(&a.angles, self.shape.head_dim, &mut a.turns)?;
        self.backend.embed(&self.embedding, &a.tokens, &mut a.stream)
    }
}

impl<B: Backend> Network for Llama<B> {
    fn import(&mut self, cache: &mut Cache, pages: Range<usize>, fill: Fill) -> Result<usize> {
        self.backend.import(cache, pages, fill)
    }

    fn forward(&mut self, batch: &mut [Sequence], stop: &AtomicBool, profile: &mut Profile) -> Result<&[f32]> {
        self.begin(batch)?;
        profile.lap("embedding");
        let (backend, a, epsilon) = (&mut self.backend, &mut self.activations, self.shape.norm_epsilon);
        for (index, layer) in self.layers.iter().enumerate() {
            if stop.load(Ordering::Relaxed) {
                return Err(Error::Interrupted);
            }
            backend.norm(&a.stream, &layer.attention_norm, epsilon, &mut a.normed)?;
            profile.lap("norm");
            backend.linear(
                &a.normed,
                [(&layer.query, &mut a.queries), (&layer.key, &mut a.keys), (&layer.value, &mut a.values)],
            )?;
            profile.lap("query, key, value");
            backend.rope(&mut a.queries, &a.turns)?;
            backend.rope(&mut a.keys, &a.turns)?;
            profile.lap("rope");
            backend.attention(batch, index, [&a.queries, &a.keys, &a.values], &mut a.attended)?;
            profile.lap("attention");
            // The cache is complete now, so the rest of the pass only serves the logits.
            if index + 1 == self.layers.len() {
                if a.wanted.is_empty() {
                    return Ok(&[]);
                }
                backend.keep_rows(&mut a.stream, &a.wanted)?;
                backend.keep_rows(&mut a.attended, &a.wanted)?;
            }
            backend.linear_add(&a.attended, &layer.attention_output, &mut a.stream)?;
            profile.lap("attention output");
            backend.norm(&a.stream, &layer.feed_forward_norm, epsilon, &mut a.normed)?;
            profile.lap("norm");
            backend.gated_linear(&a.normed, &layer.gate, &layer.up, &mut a.hidden)?;
            profile.lap("gate, up");
            backend.linear_add(&a.hidden, &layer.down, &mut a.stream)?;
            profile.lap("down");
        }
        backend.norm(&a.stream, &self.output_norm, epsilon, &mut a.normed)?;
        backend.linear(&a.normed, [(self.output.as_ref().unwrap_or(&self.embedding), &mut a.logits)])?;
        let logits = backend.download(&a.logits);
        profile.lap("logits");
        logits
    }
}
