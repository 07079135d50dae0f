//! Our CUDA kernels, for the operations that would each take candle many launches.
#![allow(unsafe_code)]

mod launch;
mod matvec;

use super::Gpu;
use super::candle::{Attend, Recur, Recurred};
use crate::architecture::AttentionShape;
use candle_core::cuda_backend::WrapErr;
use candle_core::cuda_backend::cudarc::driver::{CudaContext, sys};
use candle_core::{CudaDevice, DType, Device, Result, Shape, Tensor, bail};
use launch::Kernel;
use sconce_kernels::{Activation, DeltaShape, Pairing};

const WARP: usize = 32;
const THREADS: usize = 256;
/// As in `attention.cu`: a block's query rows, a tile's positions, and the dimensions that a block outputs.
const BLOCK_ROWS: usize = 64;
const TILE: usize = 64;
const CHUNK: usize = 128;

pub(super) struct Cuda {
    device: Device,
    multiprocessors: usize,
    matvec: [Kernel; matvec::TOKENS.len()],
    gate: Kernel,
    route: Kernel,
    combine: Kernel,
    prepare_heads: Kernel,
    attend: Kernel,
    merge_splits: Kernel,
    delta_prepare: Kernel,
    delta_scan: Kernel,
}

/// The first GPU, and our kernels if it has the matrix instructions that they use.
pub(super) fn open() -> Result<(Device, Option<Cuda>)> {
    // One stream for all threads, since another thread saves the cache.
    let device = Device::new_cuda_with_stream(0)?;
    let gpu = device.as_cuda_device()?;
    // SAFETY: events only order work between streams, and this device's memory is used on one.
    unsafe { gpu.disable_event_tracking() };
    let stream = gpu.cuda_stream();
    keep_freed_memory(stream.context());
    if stream.context().compute_capability().w()?.0 < 8 {
        return Ok((device, None));
    }
    macro_rules! kernel {
        ($file:literal, $name:literal) => {
            Kernel {
                function: gpu
                    .get_or_load_custom_func($name, $file, include_str!(concat!(env!("OUT_DIR"), "/", $file, ".ptx")))?
                    .into_cuda_function(),
                stream: stream.clone(),
            }
        };
    }
    let cuda = Cuda {
        device: device.clone(),
        multiprocessors: stream
            .context()
            .attribute(sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)
            .w()? as usize,
        matvec: [kernel!("matvec", "matvec1"), kernel!("matvec", "matvec2"), kernel!("matvec", "matvec4")],
        gate: kernel!("rows", "gate"),
        route: kernel!("rows", "route"),
        combine: kernel!("rows", "combine"),
        prepare_heads: kernel!("attention", "prepare_heads"),
        attend: kernel!("attention", "attend"),
        merge_splits: kernel!("attention", "merge_splits"),
        delta_prepare: kernel!("delta", "delta_prepare"),
        delta_scan: kernel!("delta", "delta_scan"),
    };
    for Kernel { function, .. } in &cuda.matvec {
        let limit = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        function.set_attribute(limit, matvec::MOST_SHARED_BYTES as i32).w()?;
    }
    Ok((device, Some(cuda)))
}

/// By default the driver takes freed memory back at the end of each pass, and the next must ask for it again.
fn keep_freed_memory(context: &CudaContext) {
    let (mut pool, mut threshold) = (std::ptr::null_mut(), u64::MAX);
    // SAFETY: both pointers are to locals of the types that the driver expects. A refusal only costs time.
    unsafe {
        if sys::cuDeviceGetDefaultMemPool(&mut pool, context.cu_device()) == sys::CUresult::CUDA_SUCCESS {
            let attribute = sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
            let _ = sys::cuMemPoolSetAttribute(pool, attribute, (&raw mut threshold).cast());
        }
    }
}

pub(super) fn describe(device: &CudaDevice) -> Result<Gpu> {
    let stream = device.cuda_stream();
    let (free_bytes, total_bytes) = stream.context().mem_get_info().w()?;
    Ok(Gpu { name: stream.context().name().w()?, free_bytes, total_bytes })
}

impl Cuda {
    fn output(&self, shape: impl Into<Shape>, dtype: DType) -> Result<Tensor> {
        // SAFETY: device memory is only ever read as numbers, for which any bits are valid.
        unsafe { Tensor::empty(shape, dtype, &self.device) }
    }

    pub fn gate(&self, activation: Activation, gates: &Tensor, values: &Tensor) -> Result<Tensor> {
        if gates.shape() != values.shape() {
            bail!("gates and values differ in size");
        }
        let (out, len) = (self.output(values.shape(), DType::F32)?, values.elem_count());
        // SAFETY: all three tensors have `len` values, and `out` is new.
        unsafe {
            self.gate.launch(
                [len.div_ceil(THREADS), 1, 1],
                THREADS,
                &[gates, values, &out, &len, &(activation as usize)],
            )?
        };
        Ok(out)
    }

    /// Each row's experts, and their weights.
    pub fn route(&self, scores: &Tensor, scales: &Tensor, used: usize) -> Result<(Tensor, Tensor)> {
        let (tokens, experts) = scores.dims2()?;
        let (chosen, weights) = (self.output((tokens, used), DType::U32)?, self.output((tokens, used), DType::F32)?);
        // SAFETY: the loader gives a scale for each of the router's rows, and the outputs are new.
        unsafe { self.route.launch([tokens, 1, 1], WARP, &[scores, scales, &chosen, &weights, &experts, &used])? };
        Ok((chosen, weights))
    }

    pub fn combine(&self, outputs: &Tensor, weights: &Tensor) -> Result<Tensor> {
        let (tokens, used, width) = outputs.dims3()?;
        let out = self.output((tokens, width), DType::F32)?;
        // SAFETY: `route` made a weight for each of these outputs, and `out` is new.
        unsafe {
            self.combine.launch(
                [tokens, width.div_ceil(THREADS), 1],
                THREADS,
                &[outputs, weights, &out, &used, &width],
            )?
        };
        Ok(out)
    }

    pub fn attend(&self, call: &Attend) -> Result<Tensor> {
        let AttentionShape { heads, kv_heads, head_dim: dim, scale, window, .. } = call.heads.shape;
        let (start, end, tokens) = (call.positions.start, call.positions.end, call.positions.len());
        let ([cached_keys, cached_values], [query_norm, key_norm, value_norm]) = (call.cache, &call.heads.norms);
        let (capacity, window) = (cached_keys.dim(1)?, window.min(end));
        if end > capacity || cached_keys.dims() != [kv_heads, capacity, dim] {
            bail!("the cache doesn't fit its layer");
        }
        let queries = self.output(call.queries.shape(), DType::F16)?;
        let [keys, values] = [0, 1].map(|kind| call.keys_and_values.as_ref().map(|new| new[kind].clone()));
        let all_heads = heads + if keys.is_some() { 2 * kv_heads } else { 0 };
        let pairs = call.turns.as_ref().map_or(Ok(0), |turns| turns.dim(1))? / 2;
        let by_halves = usize::from(call.heads.pairing == Pairing::Halves);
        // SAFETY: the loader checked the matrices and norms against this shape, so each tensor has a row of its
        // heads for each token. The cache has reserved these positions for this state.
        unsafe {
            self.prepare_heads.launch(
                [tokens, all_heads, 1],
                if tokens < BLOCK_ROWS { dim.next_multiple_of(WARP).min(THREADS) } else { WARP },
                &[
                    &call.queries,
                    &keys,
                    &values,
                    query_norm,
                    key_norm,
                    value_norm,
                    &call.turns,
                    &queries,
                    cached_keys,
                    cached_values,
                    &heads,
                    &kv_heads,
                    &dim,
                    &pairs,
                    &by_halves,
                    &start,
                    &capacity,
                    &call.heads.epsilon,
                ],
            )?
        };

        // With few blocks, the positions are split among more, until there are two for each multiprocessor.
        let [row_blocks, columns] = [(tokens * heads / kv_heads).div_ceil(BLOCK_ROWS), kv_heads * dim.div_ceil(CHUNK)];
        let first = (start + 1).saturating_sub(window);
        let tiles = (end - first).div_ceil(TILE);
        let split_len = TILE * tiles.div_ceil((2 * self.multiprocessors).div_ceil(row_blocks * columns)).max(2);
        let splits = (end - first).div_ceil(split_len);
        let out = self.output((tokens, heads * dim), DType::F32)?;
        let target = if splits > 1 { self.output((splits, tokens * heads, dim + 2), DType::F32)? } else { out.clone() };
        // SAFETY: only positions before `end` are read, and `target` is new and sized for this grid.
        unsafe {
            self.attend.launch(
                [row_blocks, columns, splits],
                4 * WARP,
                &[
                    &queries,
                    cached_keys,
                    cached_values,
                    &target,
                    &tokens,
                    &heads,
                    &kv_heads,
                    &dim,
                    &capacity,
                    &start,
                    &window,
                    &first,
                    &split_len,
                    &scale,
                ],
            )?
        };
        if splits > 1 {
            // SAFETY: the last launch wrote all of `target`, and `out` is new.
            unsafe { self.merge_splits.launch([tokens * heads, 1, 1], CHUNK, &[&target, &out, &splits, &dim])? };
        }
        Ok(out)
    }

    pub fn recur(&self, call: &Recur) -> Result<Recurred> {
        let (weights, [channels, decays, strengths]) = (call.weights, &call.new);
        let shape @ DeltaShape { key_heads, value_heads, head_dim: dim, taps, epsilon } = weights.shape;
        let (earlier, new) = (call.earlier.dim(0)?, channels.dim(0)?);
        let (rows, tokens) = (earlier + new, earlier + new + 1 - taps);
        let prepared = self.output((tokens, shape.input_width()), DType::F32)?;
        let inputs = self.output((rows - call.settle, shape.input_width()), DType::F32)?;
        // SAFETY: the loader checked the matrices and vectors against this shape, and the outputs are new.
        unsafe {
            self.delta_prepare.launch(
                [rows, 2 * key_heads + value_heads + 1, 1],
                dim,
                &[
                    &call.earlier,
                    channels,
                    decays,
                    strengths,
                    &weights.convolution,
                    &weights.decay_bias,
                    &weights.decay_rate,
                    &prepared,
                    &inputs,
                    &earlier,
                    &call.settle,
                    &key_heads,
                    &value_heads,
                    &dim,
                    &taps,
                    &epsilon,
                ],
            )?
        };
        let matrices = self.output(call.matrices.shape(), DType::F32)?;
        let output = self.output((new, value_heads * dim), DType::F32)?;
        // SAFETY: there is a warp for each column of each head, `dim` is a multiple of 32 up to 256, and the outputs are new.
        unsafe {
            self.delta_scan.launch(
                [value_heads * dim / 4, 1, 1],
                4 * WARP,
                &[
                    &prepared,
                    &call.matrices,
                    &matrices,
                    &output,
                    &tokens,
                    &(tokens - new),
                    &call.settle,
                    &key_heads,
                    &value_heads,
                    &dim,
                ],
            )?
        };
        Ok(Recurred { matrices, inputs, output })
    }
}
