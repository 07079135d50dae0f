//! The back end on candle's tensors, for CUDA and Metal.

use super::{Backend, Cache, Device, Fill};
use crate::gguf::{Gguf, TensorInfo};
use crate::{CacheType, DType, Error, Result, Sequence};
use candle_core::quantized::{GgmlDType, QMatMul, QStorage, QTensor};
use candle_core::{D, DType as Float, Module, Tensor};
use half::f16;
use sconce_kernels::{KvShape, PAGE_TOKENS};
use std::ops::Range;

pub(crate) struct CandleBackend {
    device: candle_core::Device,
    logits: Vec<f32>,
}

impl CandleBackend {
    pub fn new(device: Device) -> Result<Self> {
        device.check_built()?;
        let device = match device {
            Device::Cuda => candle_core::Device::new_cuda(0)?,
            Device::Metal => candle_core::Device::new_metal(0)?,
            _ => candle_core::Device::Cpu,
        };
        Ok(Self { device, logits: Vec::new() })
    }
}

/// Candle's name for a type, where it has one.
pub(crate) fn candle_type(dtype: DType) -> Option<GgmlDType> {
    Some(match dtype {
        DType::F32 => GgmlDType::F32,
        DType::F16 => GgmlDType::F16,
        DType::BF16 => GgmlDType::BF16,
        DType::Q4_0 => GgmlDType::Q4_0,
        DType::Q4_1 => GgmlDType::Q4_1,
        DType::Q5_0 => GgmlDType::Q5_0,
        DType::Q5_1 => GgmlDType::Q5_1,
        DType::Q8_0 => GgmlDType::Q8_0,
        DType::Q2_K => GgmlDType::Q2K,
        DType::Q3_K => GgmlDType::Q3K,
        DType::Q4_K => GgmlDType::Q4K,
        DType::Q5_K => GgmlDType::Q5K,
        DType::Q6_K => GgmlDType::Q6K,
        DType::IQ4_NL | DType::IQ4_XS => return None,
    })
}

/// Each layer's keys and values as F16 `[heads, positions, head_dim]`.
/// The tensors are never written to, so forks can share them.
#[derive(Clone)]
pub(crate) struct TensorCache {
    shape: KvShape,
    layers: Vec<[Option<Tensor>; 2]>,
}

impl TensorCache {
    /// A page is each layer's keys and values in turn, padded with zeros to its 64 positions.
    pub fn export(&self, positions: Range<usize>) -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(self.shape.page_bytes());
        for tensor in self.layers.iter().flatten().flatten() {
            let page = tensor.narrow(1, positions.start, positions.len())?.pad_with_zeros(
                1,
                0,
                PAGE_TOKENS - positions.len(),
            )?;
            bytes.extend(bytemuck::cast_slice::<f16, u8>(&page.flatten_all()?.to_vec1()?));
        }
        bytes.resize(self.shape.page_bytes(), 0);
        Ok(bytes)
    }
}

fn tensors(cache: &mut Cache) -> &mut TensorCache {
    let Cache::Tensors(cache) = cache else { unreachable!("the model checks whose state it is") };
    cache
}

#[derive(Default)]
pub(crate) struct Rows(Option<Tensor>);

impl Rows {
    fn get(&self) -> &Tensor {
        self.0.as_ref().expect("an architecture writes rows before it reads them")
    }

    fn set(&mut self, tensor: candle_core::Result<Tensor>) -> Result<()> {
        self.0 = Some(tensor?);
        Ok(())
    }
}

impl Backend for CandleBackend {
    type Matrix = QMatMul;
    type Vector = Tensor;
    type Rows = Rows;

    fn matrix(&mut self, file: &Gguf, tensor: &TensorInfo) -> Result<QMatMul> {
        let shape = tensor.shape.as_slice();
        let Some(dtype) = candle_type(tensor.dtype) else {
            return Ok(QMatMul::Tensor(Tensor::from_vec(file.read_floats(tensor)?, shape, &self.device)?));
        };
        let storage = QStorage::from_data(file.read_bytes(tensor)?.as_slice().into(), &self.device, dtype)?;
        Ok(QMatMul::from_qtensor(QTensor::new(storage, shape)?)?)
    }

    fn vector(&mut self, values: Vec<f32>) -> Result<Tensor> {
        Ok(Tensor::new(values, &self.device)?)
    }

    fn new_cache(&self, shape: KvShape) -> Result<Cache> {
        if shape.cache_type != CacheType::F16 {
            return Err(Error::Device("it has no Q8 cache".into()));
        }
        Ok(Cache::Tensors(TensorCache { shape, layers: vec![[None, None]; shape.layers] }))
    }

    fn import(&mut self, cache: &mut Cache, pages: Range<usize>, fill: Fill) -> Result<usize> {
        let TensorCache { shape, layers } = tensors(cache);
        let read = |page: usize| {
            let mut values = vec![f16::ZERO; shape.page_bytes() / 2];
            fill(page, bytemuck::cast_slice_mut(&mut values)).then_some(values)
        };
        let good: Vec<_> = pages.clone().map_while(read).collect();
        let len = shape.heads * PAGE_TOKENS * shape.head_dim;
        for (index, cached) in layers.iter_mut().flatten().enumerate().filter(|_| !good.is_empty()) {
            let part = |page: &Vec<f16>| {
                Tensor::from_slice(
                    &page[index * len..][..len],
                    (shape.heads, PAGE_TOKENS, shape.head_dim),
                    &self.device,
                )
            };
            let parts = good.iter().map(part).collect::<candle_core::Result<Vec<_>>>()?;
            extend(cached, pages.start * PAGE_TOKENS, &Tensor::cat(&parts, 1)?)?;
        }
        Ok(pages.start + good.len())
    }

    fn upload(&mut self, values: &[f32], width: usize, out: &mut Rows) -> Result<()> {
        out.set(Tensor::from_slice(values, (values.len() / width, width), &self.device))
    }

    fn download<'a>(&'a mut self, rows: &'a Rows) -> Result<&'a [f32]> {
        self.logits = rows.get().flatten_all()?.to_vec1()?;
        Ok(&self.logits)
    }

    fn keep_rows(&mut self, rows: &mut Rows, indices: &[u32]) -> Result<()> {
        rows.set(rows.get().index_select(&Tensor::new(indices, &self.device)?, 0))
    }

    fn embed(&mut self, table: &QMatMul, tokens: &[u32], out: &mut Rows) -> Result<()> {
        out.set(table.embedding(&Tensor::new(tokens, &self.device)?)?.to_dtype(Float::F32))
    }

    fn norm(&mut self, input: &Rows, weights: &Tensor, epsilon: f32, out: &mut Rows) -> Result<()> {
        out.set(candle_nn::ops::rms_norm(input.get(), weights, epsilon))
    }

    fn linear<const N: usize>(&mut self, input: &Rows, targets: [(&QMatMul, &mut Rows); N]) -> Result<()> {
        targets.into_iter().try_for_each(|(matrix, out)| out.set(matrix.forward(input.get())))
    }

    fn linear_add(&mut self, input: &Rows, matrix: &QMatMul, out: &mut Rows) -> Result<()> {
        out.set(out.get() + matrix.forward(input.get())?)
    }

    fn gated_linear(&mut self, input: &Rows, gate: &QMatMul, up: &QMatMul, out: &mut Rows) -> Result<()> {
        out.set(gate.forward(input.get())?.silu()? * up.forward(input.get())?)
    }

    fn rope(&mut self, rows: &mut Rows, turns: &Rows) -> Result<()> {
        let (count, head_dim) = turns.get().dims2()?;
        let pairs = turns.get().reshape((count, head_dim / 2, 2))?;
        let part = |index: usize| pairs.get_on_dim(D::Minus1, index)?.contiguous();
        let heads = by_head(rows.get(), head_dim)?.unsqueeze(0)?;
        rows.set(by_token(&candle_nn::rotary_emb::rope_i(&heads, &part(0)?, &part(1)?)?.squeeze(0)?))
    }

    fn attention(&mut self, batch: &mut [Sequence], layer: usize, new: [&Rows; 3], out: &mut Rows) -> Result<()> {
        let (mut results, mut first) = (Vec::new(), 0);
        for sequence in batch {
            let positions = sequence.positions();
            let cache = tensors(&mut sequence.state.cache);
            let [queries, keys, values] =
                new.map(|rows| by_head(&rows.get().narrow(0, first, positions.len())?, cache.shape.head_dim));
            let [cached_keys, cached_values] = &mut cache.layers[layer];
            let keys = extend(cached_keys, positions.start, &keys?)?;
            let values = extend(cached_values, positions.start, &values?)?;
            first += positions.len();
            results.push(by_token(&attend(&queries?, &keys, &values, positions)?)?);
        }
        out.set(Tensor::cat(&results, 0))
    }
}

/// `[tokens, heads * head_dim]` to `[heads, tokens, head_dim]`.
fn by_head(rows: &Tensor, head_dim: usize) -> candle_core::Result<Tensor> {
    rows.reshape((rows.dim(0)?, (), head_dim))?.transpose(0, 1)?.contiguous()
}

fn by_token(heads: &Tensor) -> candle_core::Result<Tensor> {
    heads.transpose(0, 1)?.contiguous()?.flatten_from(1)
}

/// Puts `new` after the first `start` cached positions, and returns them all as F32.
fn extend(cached: &mut Option<Tensor>, start: usize, new: &Tensor) -> candle_core::Result<Tensor> {
    let new = new.to_dtype(Float::F16)?;
    let all = match cached {
        Some(old) if start > 0 => Tensor::cat(&[old.narrow(1, 0, start)?.contiguous()?, new], 1)?,
        _ => new,
    };
    cached.insert(all).to_dtype(Float::F32)
}

fn attend(queries: &Tensor, keys: &Tensor, values: &Tensor, positions: Range<usize>) -> candle_core::Result<Tensor> {
    let (heads, count, head_dim) = queries.dims3()?;
    let kv_heads = keys.dim(0)?;
    // The query heads that share a KV head become more rows for it, so keys are not repeated.
    let grouped = (queries.reshape((kv_heads, (), head_dim))? / (head_dim as f64).sqrt())?;
    let mut scores = grouped.matmul(&keys.t()?)?.reshape((heads, count, positions.end))?;
    if count > 1 {
        let row = |own: usize| (0..positions.end).map(move |other| if other > own { f32::NEG_INFINITY } else { 0.0 });
        let mask = Tensor::from_iter(positions.clone().flat_map(row), queries.device())?;
        scores = scores.broadcast_add(&mask.reshape((count, positions.end))?)?;
    }
    let weights = candle_nn::ops::softmax_last_dim(&scores)?.reshape((kv_heads, (), positions.end))?;
    weights.matmul(values)?.reshape((heads, count, head_dim))
}
