//! Starts a kernel on candle's tensors.

use candle_core::cuda_backend::WrapErr;
use candle_core::cuda_backend::cudarc::driver::{CudaFunction, CudaStream, DevicePtr, LaunchConfig, PushKernelArg};
use candle_core::quantized::QMatMul;
use candle_core::{DType, Result, Storage, Tensor, bail};
use std::sync::Arc;

/// A kernel's argument: a pointer, a 32-bit integer or a float.
pub(super) trait Argument {
    fn bits(&self, stream: &CudaStream) -> Result<u64>;
}

impl Argument for Tensor {
    fn bits(&self, stream: &CudaStream) -> Result<u64> {
        let (storage, layout) = self.storage_and_layout();
        let (Storage::Cuda(storage), true) = (&*storage, layout.is_contiguous()) else {
            bail!("a kernel needs contiguous tensors on its device")
        };
        let start = match self.dtype() {
            DType::F16 => storage.as_cuda_slice::<half::f16>()?.device_ptr(stream).0,
            DType::U32 => storage.as_cuda_slice::<u32>()?.device_ptr(stream).0,
            _ => storage.as_cuda_slice::<f32>()?.device_ptr(stream).0,
        };
        Ok(start + (layout.start_offset() * self.dtype().size_in_bytes()) as u64)
    }
}

impl Argument for QMatMul {
    fn bits(&self, stream: &CudaStream) -> Result<u64> {
        match self {
            Self::QTensor(tensor) => Ok(tensor.device_ptr()? as u64),
            Self::Tensor(tensor) | Self::TensorF16(tensor) => tensor.bits(stream),
        }
    }
}

impl<T: Argument> Argument for &T {
    fn bits(&self, stream: &CudaStream) -> Result<u64> {
        (*self).bits(stream)
    }
}

impl<T: Argument> Argument for Option<T> {
    fn bits(&self, stream: &CudaStream) -> Result<u64> {
        self.as_ref().map_or(Ok(0), |tensor| tensor.bits(stream))
    }
}

impl Argument for usize {
    fn bits(&self, _: &CudaStream) -> Result<u64> {
        if *self > i32::MAX as usize { bail!("{self} is too large for a kernel") } else { Ok(*self as u64) }
    }
}

impl Argument for f32 {
    fn bits(&self, _: &CudaStream) -> Result<u64> {
        Ok(self.to_bits().into())
    }
}

pub(super) struct Kernel {
    pub function: CudaFunction,
    pub stream: Arc<CudaStream>,
}

impl Kernel {
    /// # Safety
    /// The arguments must be the kernel's, the tensors as large as it takes them to be for this grid,
    /// and nothing else may be using what it writes.
    pub unsafe fn launch(&self, grid: [usize; 3], threads: usize, arguments: &[&dyn Argument]) -> Result<()> {
        // SAFETY: our caller keeps the same contract.
        unsafe { self.launch_sharing(0, grid, threads, arguments) }
    }

    /// # Safety
    /// As for `launch`, and each block must need no more shared memory than `bytes`.
    pub unsafe fn launch_sharing(
        &self,
        bytes: usize,
        grid: [usize; 3],
        threads: usize,
        arguments: &[&dyn Argument],
    ) -> Result<()> {
        let values = arguments.iter().map(|argument| argument.bits(&self.stream)).collect::<Result<Vec<u64>>>()?;
        let mut builder = self.stream.launch_builder(&self.function);
        // The driver reads as many bytes as the kernel declares, and the low ones come first.
        values.iter().for_each(|value| _ = builder.arg(value));
        let [x, y, z] = grid.map(|blocks| blocks as u32);
        let config =
            LaunchConfig { grid_dim: (x, y, z), block_dim: (threads as u32, 1, 1), shared_mem_bytes: bytes as u32 };
        // SAFETY: the caller vouches for the arguments. A tensor is freed on the same stream, so after the kernel.
        unsafe { builder.launch(config) }.w().map(drop)
    }
}
