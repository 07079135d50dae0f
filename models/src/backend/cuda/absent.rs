//! Stands in for the CUDA kernels in a build without them, so that their callers need no conditions.

use super::candle::{Attend, Product, Recur, Recurred};
use candle_core::{Device, Error, Result, Tensor};
use sconce_kernels::Activation;

pub(super) enum Cuda {}

pub(super) fn open() -> Result<(Device, Option<Cuda>)> {
    Err(Error::NotCompiledWithCudaSupport)
}

impl Cuda {
    pub fn multiplies(&self, _: usize, _: crate::DType, _: usize) -> bool {
        match *self {}
    }

    pub fn multiply(&self, _: &Product) -> Result<Tensor> {
        match *self {}
    }

    pub fn gate(&self, _: Activation, _: &Tensor, _: &Tensor) -> Result<Tensor> {
        match *self {}
    }

    pub fn route(&self, _: &Tensor, _: &Tensor, _: usize) -> Result<(Tensor, Tensor)> {
        match *self {}
    }

    pub fn combine(&self, _: &Tensor, _: &Tensor) -> Result<Tensor> {
        match *self {}
    }

    pub fn attend(&self, _: &Attend) -> Result<Tensor> {
        match *self {}
    }

    pub fn recur(&self, _: &Recur) -> Result<Recurred> {
        match *self {}
    }
}
