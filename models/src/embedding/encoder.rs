//! The encoders of the BERT family, on our kernels.

use crate::backend::add_to_rows;
use crate::convert::checkpoint::{self, Stored};
use crate::convert::{encode, read_json};
use crate::{DType, Error, Isa, Result};
use sconce_kernels::{Activation, Arena, Cpu, Matrix, default_threads};
use serde::Deserialize;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

/// Texts whose states stay in the processor's cache together.
const BATCH: usize = 16;
/// Distances below this have a bias each, and longer ones share them.
const NEAR: usize = 8;
const BUCKETS: usize = 4 * NEAR;
/// Sums that the compiler keeps side by side in vector registers.
const LANES: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Family {
    Bert,
    /// It adds a bias for each distance to its attention scores. It is large, so its weights are rounded to Q8_0.
    Mpnet,
}

impl Family {
    fn weights(self) -> DType {
        match self {
            Self::Bert => DType::F32,
            Self::Mpnet => DType::Q8_0,
        }
    }

    /// MPNet counts positions from after the padding token's id.
    fn first_position(self) -> usize {
        match self {
            Self::Bert => 0,
            Self::Mpnet => 2,
        }
    }

    /// The names of attention's query, key, value and output, and of what holds its norm.
    fn attention_names(self) -> [&'static str; 5] {
        match self {
            Self::Bert => [".self.query", ".self.key", ".self.value", ".output.dense", ".output"],
            Self::Mpnet => [".attn.q", ".attn.k", ".attn.v", ".attn.o", ""],
        }
    }
}

#[derive(Deserialize)]
struct Config {
    vocab_size: usize,
    hidden_size: usize,
    intermediate_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    max_position_embeddings: usize,
    #[serde(default)]
    type_vocab_size: usize,
    layer_norm_eps: f32,
}

struct Linear {
    matrix: Matrix,
    bias: Vec<f32>,
}

struct Norm {
    scale: Vec<f32>,
    bias: Vec<f32>,
    epsilon: f32,
}

struct Layer {
    qkv: [Linear; 3],
    mixed: (Linear, Norm),
    up: Linear,
    down: (Linear, Norm),
}

pub(super) struct Encoder {
    cpu: Mutex<Cpu>,
    family: Family,
    heads: usize,
    /// Most of the file, and left in it: a text needs only a few rows.
    pub words: Stored,
    positions: Stored,
    /// What BERT adds to each token of a text's first segment. All of our texts are one segment.
    segment: Vec<f32>,
    norm: Norm,
    /// For each bucket of distances, what it adds to each head's score.
    distances: Vec<f32>,
    layers: Vec<Layer>,
}

struct Loader<'a> {
    folder: &'a Path,
    family: Family,
    config: &'a Config,
    tensors: BTreeMap<String, Stored>,
    cpu: Cpu,
    arena: Arena,
}

impl Loader<'_> {
    fn take(&mut self, name: &str, shape: &[usize]) -> Result<Stored> {
        let tensor = self.tensors.remove(name).filter(|tensor| tensor.shape == shape);
        tensor.ok_or_else(|| Error::damaged(self.folder, format!("it has no `{name}` of shape {shape:?}")))
    }

    fn norm(&mut self, name: &str) -> Result<Norm> {
        let config = self.config;
        let mut read = |part: &str| self.take(&format!("{name}.LayerNorm.{part}"), &[config.hidden_size])?.read_all();
        Ok(Norm { scale: read("weight")?, bias: read("bias")?, epsilon: config.layer_norm_eps })
    }

    fn linear(&mut self, name: &str, rows: usize, columns: usize) -> Result<Linear> {
        let (stored, dtype) = (self.take(&format!("{name}.weight"), &[rows, columns])?, self.family.weights());
        let row_bytes = dtype.row_bytes(columns);
        let round = |offset: usize, out: &mut [u8]| {
            let mut values = vec![0.0; out.len() / row_bytes * columns];
            let rounded =
                stored.read_row(offset / row_bytes, &mut values).and_then(|()| encode(&values, columns, dtype));
            rounded.map(|bytes| out.copy_from_slice(&bytes)).map_err(|error| std::io::Error::other(error.to_string()))
        };
        let matrix =
            self.cpu.pack(&mut self.arena, dtype, [rows, columns], round).map_err(Error::io("read", self.folder))?;
        Ok(Linear { matrix, bias: self.take(&format!("{name}.bias"), &[rows])?.read_all()? })
    }

    fn layer(&mut self, name: &str) -> Result<Layer> {
        let (width, inner) = (self.config.hidden_size, self.config.intermediate_size);
        let [query, key, value, output, norm] =
            self.family.attention_names().map(|part| format!("{name}.attention{part}"));
        let [query, key, value, output] = [query, key, value, output].map(|name| self.linear(&name, width, width));
        Ok(Layer {
            qkv: [query?, key?, value?],
            mixed: (output?, self.norm(&norm)?),
            up: self.linear(&format!("{name}.intermediate.dense"), inner, width)?,
            down: (self.linear(&format!("{name}.output.dense"), width, inner)?, self.norm(&format!("{name}.output"))?),
        })
    }
}

impl Encoder {
    pub fn load(folder: &Path, family: Family) -> Result<Self> {
        let config: Config = read_json(&folder.join(super::FILES[0]))?;
        let (width, heads) = (config.hidden_size, config.num_attention_heads);
        let is_whole = |size: usize, step: usize| size > 0 && size.is_multiple_of(step);
        let block = DType::Q8_0.block_len();
        if !is_whole(width, block) || !is_whole(config.intermediate_size, block) || !is_whole(width / LANES, heads) {
            return Err(Error::damaged(folder, "its widths don't divide into blocks and heads"));
        }
        if config.max_position_embeddings < family.first_position() + super::MOST_TOKENS {
            return Err(Error::damaged(folder, "it has too few positions"));
        }
        let tensors = checkpoint::open(folder, None)?;
        let values: usize = tensors.values().map(|tensor| tensor.shape.iter().product::<usize>()).sum();
        let cpu = Cpu::new(Isa::best(), default_threads()).map_err(Error::Resources)?;
        let arena = Arena::new(family.weights().row_bytes(values)).map_err(Error::Resources)?;
        let mut loader = Loader { folder, family, config: &config, tensors, cpu, arena };
        let (mut segment, mut distances) = (vec![0.0; width], vec![0.0; BUCKETS * heads]);
        match family {
            Family::Bert => {
                let shape = [config.type_vocab_size.max(1), width];
                loader.take("embeddings.token_type_embeddings.weight", &shape)?.read_row(0, &mut segment)?;
            }
            Family::Mpnet => {
                distances = loader.take("encoder.relative_attention_bias.weight", &[BUCKETS, heads])?.read_all()?;
            }
        }
        let layers = (0..config.num_hidden_layers).map(|index| loader.layer(&format!("encoder.layer.{index}")));
        Ok(Self {
            layers: layers.collect::<Result<_>>()?,
            words: loader.take("embeddings.word_embeddings.weight", &[config.vocab_size, width])?,
            positions: loader
                .take("embeddings.position_embeddings.weight", &[config.max_position_embeddings, width])?,
            norm: loader.norm("embeddings")?,
            cpu: Mutex::new(loader.cpu),
            family,
            heads,
            segment,
            distances,
        })
    }

    /// For each text, the sum of its tokens' last states.
    pub fn sums(&self, texts: &[Vec<u32>]) -> Result<Vec<Vec<f32>>> {
        let batches = texts.chunks(BATCH).map(|batch| self.sum_batch(batch));
        Ok(batches.collect::<Result<Vec<_>>>()?.concat())
    }

    fn sum_batch(&self, texts: &[Vec<u32>]) -> Result<Vec<Vec<f32>>> {
        let (cpu, width) = (&mut *self.cpu.lock().unwrap_or_else(PoisonError::into_inner), self.words.columns());
        let (mut states, mut word, mut place) = (Vec::new(), vec![0.0; width], vec![0.0; width]);
        for (position, id) in texts.iter().flat_map(|ids| (self.family.first_position()..).zip(ids)) {
            self.words.read_row(*id as usize, &mut word)?;
            self.positions.read_row(position, &mut place)?;
            states.extend(word.iter().zip(&place).map(|(word, place)| word + place));
        }
        add_to_rows(&self.segment, &mut states);
        let spans = || texts.iter().scan(0, |end, ids| Some(std::mem::replace(end, *end + ids.len() * width)..*end));
        let mut states = self.norm.apply(cpu, states);
        for layer in &self.layers {
            let [queries, keys, values] = layer.qkv.each_ref().map(|linear| linear.apply(cpu, &states));
            let mut mixed = vec![0.0; states.len()];
            for span in spans() {
                self.attend([&queries, &keys, &values].map(|all| &all[span.clone()]), &mut mixed[span]);
            }
            states = add_and_normalize(cpu, &layer.mixed, &mixed, states);
            let gates = layer.up.apply(cpu, &states);
            let mut inner = vec![1.0; gates.len()];
            cpu.gate(Activation::Gelu, &gates, &mut inner);
            states = add_and_normalize(cpu, &layer.down, &inner, states);
        }
        let sum = |rows: &[f32]| (0..width).map(|column| rows.iter().skip(column).step_by(width).sum()).collect();
        Ok(spans().map(|span| sum(&states[span])).collect())
    }

    /// Within one text, where every token sees every other.
    fn attend(&self, qkv: [&[f32]; 3], out: &mut [f32]) {
        let (heads, width) = (self.heads, self.words.columns());
        let head_width = width / heads;
        let [queries, keys, values] = qkv;
        let mut scores = vec![0.0; queries.len() / width];
        for (index, (query, out)) in queries.chunks(head_width).zip(out.chunks_mut(head_width)).enumerate() {
            let (token, head) = (index / heads, index % heads);
            let own = head * head_width..(head + 1) * head_width;
            for (other, (score, key)) in scores.iter_mut().zip(keys.chunks(width)).enumerate() {
                *score = dot(query, &key[own.clone()]) / (head_width as f32).sqrt()
                    + self.distances[bucket(token, other) * heads + head];
            }
            let peak = scores.iter().copied().fold(f32::MIN, f32::max);
            scores.iter_mut().for_each(|score| *score = (*score - peak).exp());
            let total: f32 = scores.iter().sum();
            for (score, value) in scores.iter().zip(values.chunks(width)) {
                out.iter_mut().zip(&value[own.clone()]).for_each(|(out, value)| *out += score / total * value);
            }
        }
    }
}

impl Linear {
    fn apply(&self, cpu: &mut Cpu, input: &[f32]) -> Vec<f32> {
        let mut out = self.bias.repeat(input.len() / self.matrix.columns());
        cpu.linear_add(input, &self.matrix, &mut out);
        out
    }
}

impl Norm {
    fn apply(&self, cpu: &mut Cpu, mut rows: Vec<f32>) -> Vec<f32> {
        let (width, mut out) = (self.scale.len(), vec![0.0; rows.len()]);
        for row in rows.chunks_exact_mut(width) {
            let mean = row.iter().sum::<f32>() / width as f32;
            row.iter_mut().for_each(|value| *value -= mean);
        }
        cpu.rms_norm(&rows, &self.scale, self.epsilon, &mut out);
        add_to_rows(&self.bias, &mut out);
        out
    }
}

fn add_and_normalize(cpu: &mut Cpu, (linear, norm): &(Linear, Norm), input: &[f32], mut states: Vec<f32>) -> Vec<f32> {
    add_to_rows(&linear.bias, &mut states);
    cpu.linear_add(input, &linear.matrix, &mut states);
    norm.apply(cpu, states)
}

fn dot(one: &[f32], other: &[f32]) -> f32 {
    let mut sums = [0.0; LANES];
    for (one, other) in one.as_chunks::<LANES>().0.iter().zip(other.as_chunks::<LANES>().0) {
        sums = std::array::from_fn(|lane| sums[lane] + one[lane] * other[lane]);
    }
    sums.iter().sum()
}

/// Half of the buckets are for each direction. Past the near ones, there are two for each doubling.
fn bucket(token: usize, other: usize) -> usize {
    let distance = token.abs_diff(other);
    let step = if distance < NEAR { distance } else { NEAR + (distance.pow(2) / NEAR.pow(2)).ilog2() as usize };
    step.min(2 * NEAR - 1) + if other > token { 2 * NEAR } else { 0 }
}
