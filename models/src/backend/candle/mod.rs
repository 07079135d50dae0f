//! The back end on candle's tensors, for CUDA and Metal.
//!
//! Every operation is written in candle's own, which the tests run on its CPU device. On CUDA, those
//! that would take many launches have a kernel of ours as well.

mod attention;
mod cache;
mod delta;
mod experts;
mod linear;
mod rows;

pub(super) use attention::Attend;
pub(crate) use cache::TensorCache;
pub(super) use delta::{Recur, Recurred};
pub(super) use linear::{Matrix, Product};

use super::cuda::{self, Cuda};
use super::{Backend, Cache, Device, Fill, Gpu, Heads, NewHeads};
use crate::gguf::{Gguf, Slab, TensorInfo};
use crate::recurrent::LayerMemory;
use crate::{CacheType, DType, Error, Result, Sequence, Shape};
use candle_core::quantized::{GgmlDType, QMatMul, QStorage, QTensor};
use candle_core::{DType as Float, Tensor};
use experts::Experts;
use rows::Rows;
use sconce_kernels::{Activation, DeltaWeights, Expert, KvShape};
use std::ops::Range;

/// A model fits if there is room for its weights, this many positions, and the work space.
const LEAST_POSITIONS: usize = 4096;
const WORK_SPACE_BYTES: usize = 512 << 20;

pub(crate) struct CandleBackend {
    device: candle_core::Device,
    cuda: Option<Cuda>,
    masks: attention::Masks,
    logits: Vec<f32>,
}

impl CandleBackend {
    pub fn new(device: Device) -> Result<Self> {
        device.check_built()?;
        let (device, cuda) = match device {
            Device::Cuda => cuda::open()?,
            Device::Metal => (candle_core::Device::new_metal(0)?, None),
            _ => (candle_core::Device::Cpu, None),
        };
        Ok(Self { device, cuda, masks: Default::default(), logits: Vec::new() })
    }

    /// Opens the device, and checks that it can run the model.
    pub fn for_model(device: Device, file: &Gguf, shape: &Shape, cache_type: CacheType) -> Result<Self> {
        let backend = Self::new(device)?;
        if cache_type != CacheType::F16 {
            return Err(Error::Device("it has no Q8 cache".into()));
        }
        let stays_quantized = |tensor: &TensorInfo| tensor.dtype.block_len() > 1 && candle_type(tensor.dtype).is_some();
        let resident = |tensor: &TensorInfo| {
            if stays_quantized(tensor) { tensor.bytes } else { 4 * tensor.shape.iter().product::<usize>() }
        };
        let state = LEAST_POSITIONS * shape.cache_bytes_per_token(cache_type) + 4 * shape.recurrent_bytes();
        let needed = file.tensors.values().map(resident).sum::<usize>() + state + WORK_SPACE_BYTES;
        match backend.describe()? {
            Some(gpu) if gpu.free_bytes < needed => {
                Err(Error::TooLarge { device: device.name(), needed, free: gpu.free_bytes })
            }
            _ => Ok(backend),
        }
    }

    pub fn describe(&self) -> Result<Option<Gpu>> {
        Ok(match &self.device {
            #[cfg(feature = "cuda")]
            candle_core::Device::Cuda(device) => Some(cuda::describe(device)?),
            #[cfg(feature = "metal")]
            candle_core::Device::Metal(device) => {
                let total_bytes = device.recommended_max_working_set_size();
                let free_bytes = total_bytes.saturating_sub(device.current_allocated_size());
                Some(Gpu { name: "Metal GPU".into(), free_bytes, total_bytes })
            }
            _ => None,
        })
    }

    /// Loads a stack of `count` matrices. Types that candle lacks are expanded to floats.
    fn load(&self, slab: Slab, count: usize) -> Result<Matrix> {
        let shape = (slab.rows, slab.columns);
        let weights = match candle_type(slab.dtype()) {
            None => QMatMul::Tensor(Tensor::from_vec(slab.floats()?, shape, &self.device)?),
            Some(dtype) => {
                let storage = QStorage::from_data(slab.bytes()?.as_slice().into(), &self.device, dtype)?;
                QMatMul::from_qtensor(QTensor::new(storage, shape)?)?
            }
        };
        Ok(Matrix { weights, dtype: slab.dtype(), rows: slab.rows / count, columns: slab.columns })
    }

    fn gated(&self, activation: Activation, gates: &Tensor, values: &Tensor) -> candle_core::Result<Tensor> {
        match (&self.cuda, activation) {
            (Some(cuda), _) => cuda.gate(activation, gates, values),
            (None, Activation::Silu) => gates.silu()? * values,
            (None, Activation::Gelu) => gates.gelu()? * values,
            (None, Activation::Sigmoid) => candle_nn::ops::sigmoid(gates)? * values,
        }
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

fn tensors(cache: &mut Cache) -> &mut TensorCache {
    let Cache::Tensors(cache) = cache else { unreachable!("the model checks whose state it is") };
    cache
}

impl Backend for CandleBackend {
    type Matrix = Matrix;
    type Vector = Tensor;
    type Experts = Experts;
    type Rows = Rows;

    fn matrix(&mut self, slab: Slab) -> Result<Matrix> {
        self.load(slab, 1)
    }

    fn vector(&mut self, values: Vec<f32>) -> Result<Tensor> {
        Ok(Tensor::new(values, &self.device)?)
    }

    fn load_experts(&mut self, slabs: Expert<Slab>, scales: Vec<f32>, used: usize) -> Result<Experts> {
        Experts::load(self, slabs, scales, used)
    }

    fn new_cache(&self, layers: &[KvShape]) -> Cache {
        Cache::Tensors(TensorCache::new(&self.device, layers))
    }

    fn import(&mut self, cache: &mut Cache, pages: Range<usize>, fill: Fill) -> Result<usize> {
        tensors(cache).import(pages, fill)
    }

    fn import_memory(&self, matrices: Vec<f32>, inputs: Vec<f32>) -> Result<LayerMemory> {
        Ok(LayerMemory::Device {
            matrices: Tensor::new(matrices, &self.device)?,
            inputs: Tensor::new(inputs, &self.device)?,
        })
    }

    fn upload(&mut self, values: &[f32], width: usize, out: &mut Rows) -> Result<()> {
        out.set(Tensor::from_slice(values, (values.len() / width, width), &self.device))
    }

    fn download<'a>(&'a mut self, rows: &'a Rows) -> Result<&'a [f32]> {
        self.logits = rows.get()?.flatten_all()?.to_vec1()?;
        Ok(&self.logits)
    }

    fn finish(&mut self) -> Result<()> {
        Ok(self.device.synchronize()?)
    }

    fn keep_rows(&mut self, rows: &mut Rows, indices: &[u32]) -> Result<()> {
        rows.set(rows.get()?.index_select(&Tensor::new(indices, &self.device)?, 0))
    }

    fn columns(&mut self, input: &Rows, range: Range<usize>, out: &mut Rows) -> Result<()> {
        out.set(input.get()?.narrow(1, range.start, range.len())?.contiguous())
    }

    fn embed(&mut self, table: &Matrix, tokens: &[u32], out: &mut Rows) -> Result<()> {
        self.masks.clear();
        out.set(table.weights.embedding(&Tensor::new(tokens, &self.device)?)?.to_dtype(Float::F32))
    }

    fn norm(&mut self, input: &Rows, weights: &Tensor, epsilon: f32, out: &mut Rows) -> Result<()> {
        *out = Rows::normed(input.get()?, weights, epsilon);
        Ok(())
    }

    fn scale(&mut self, rows: &mut Rows, factor: f32) -> Result<()> {
        rows.set(rows.get()? * f64::from(factor))
    }

    fn add(&mut self, input: &Rows, out: &mut Rows) -> Result<()> {
        out.set(out.get()? + input.get()?)
    }

    fn add_bias(&mut self, bias: &Tensor, out: &mut Rows) -> Result<()> {
        out.set(out.get()?.broadcast_add(bias))
    }

    fn gate(&mut self, activation: Activation, gates: &Rows, out: &mut Rows) -> Result<()> {
        out.set(self.gated(activation, gates.get()?, out.get()?))
    }

    fn soft_cap(&mut self, rows: &mut Rows, cap: f32) -> Result<()> {
        rows.set((rows.get()? / f64::from(cap))?.tanh()? * f64::from(cap))
    }

    fn linear<const N: usize>(&mut self, input: &Rows, targets: [(&Matrix, &mut Rows); N]) -> Result<()> {
        let results = self.multiply(input, &targets.each_ref().map(|(matrix, _)| *matrix), None, None)?;
        targets.into_iter().zip(results).try_for_each(|((_, out), result)| out.set(Ok(result)))
    }

    fn linear_add(&mut self, input: &Rows, matrix: &Matrix, out: &mut Rows) -> Result<()> {
        out.set(Ok(self.multiply(input, &[matrix], None, Some(out.get()?))?.remove(0)))
    }

    fn gated_linear(
        &mut self,
        activation: Activation,
        input: &Rows,
        matrices: [&Matrix; 2],
        out: &mut Rows,
    ) -> Result<()> {
        out.set(Ok(self.multiply(input, &matrices, Some(activation), None)?.remove(0)))
    }

    fn experts(
        &mut self,
        activation: Activation,
        experts: &Experts,
        scores: &Rows,
        input: &Rows,
        out: &mut Rows,
    ) -> Result<()> {
        out.set(experts.run(self, activation, scores.get()?, input.get()?))
    }

    fn attention(
        &mut self,
        batch: &mut [Sequence],
        heads: &Heads<Tensor>,
        new: NewHeads<Rows>,
        out: &mut Rows,
    ) -> Result<()> {
        let (mut results, mut first) = (Vec::new(), 0);
        for sequence in batch.iter_mut().filter(|sequence| !sequence.rows(new.is_pruned).is_empty()) {
            let positions = sequence.rows(new.is_pruned);
            let own = |rows: &Rows| rows.get()?.narrow(0, first, positions.len());
            let attend = Attend {
                heads,
                queries: own(new.rows[0])?,
                keys_and_values: if heads.shape.writes { Some([own(new.rows[1])?, own(new.rows[2])?]) } else { None },
                turns: new.turns.map(own).transpose()?,
                cache: tensors(&mut sequence.state.cache).layer(heads.shape.slot),
                positions: positions.clone(),
            };
            results.push(match self.cuda.as_ref().filter(|_| heads.shape.head_dim.is_multiple_of(16)) {
                Some(cuda) => cuda.attend(&attend)?,
                None => attend.run(&mut self.masks)?,
            });
            first += positions.len();
        }
        out.set(Tensor::cat(&results, 0))
    }

    fn delta(
        &mut self,
        batch: &mut [Sequence],
        slot: usize,
        weights: &DeltaWeights<Tensor>,
        new: [&Rows; 3],
        out: &mut Rows,
    ) -> Result<()> {
        let (shape, mut results, mut first) = (weights.shape, Vec::new(), 0);
        for sequence in batch {
            let (count, step) = (sequence.tokens.len(), sequence.step(slot));
            let LayerMemory::Device { matrices, inputs } = step.before else {
                unreachable!("the model checks whose state it is")
            };
            let [channels, decays, strengths] = new.map(|rows| rows.get()?.narrow(0, first, count));
            let recur = Recur {
                weights,
                matrices: matrices.reshape((shape.value_heads, shape.head_dim, shape.head_dim))?,
                earlier: inputs.reshape(((), shape.input_width()))?.narrow(0, 0, step.earlier_rows)?,
                new: [channels?, decays?, strengths?],
                settle: step.settle,
            };
            let Recurred { matrices, inputs, output } =
                self.cuda.as_ref().map_or_else(|| recur.run(), |cuda| cuda.recur(&recur))?;
            *step.after = LayerMemory::Device { matrices, inputs };
            results.push(output);
            first += count;
        }
        out.set(Tensor::cat(&results, 0))
    }
}
