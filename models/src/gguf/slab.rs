//! Some of a tensor's rows, as one matrix.

use super::{Gguf, TensorInfo};
use crate::{DType, Error, Result};
use sconce_kernels::reference;
use std::io;

/// Runs of `run` rows, `stride` rows apart.
#[derive(Clone, Copy)]
pub(crate) struct Slab<'a> {
    pub file: &'a Gguf,
    tensor: &'a TensorInfo,
    pub rows: usize,
    pub columns: usize,
    first: usize,
    run: usize,
    stride: usize,
}

impl<'a> Slab<'a> {
    pub fn whole(file: &'a Gguf, tensor: &'a TensorInfo) -> Self {
        let columns = tensor.shape[tensor.shape.len() - 1];
        let rows = tensor.shape.iter().product::<usize>() / columns;
        Self { file, tensor, rows, columns, first: 0, run: rows, stride: rows }
    }

    pub fn dtype(&self) -> DType {
        self.tensor.dtype
    }

    /// Of each `stride` rows, the `run` that begin at `first`. The slab must be in one piece.
    pub fn every(self, first: usize, run: usize, stride: usize) -> Self {
        assert!(self.run == self.rows && first + run <= stride && self.rows.is_multiple_of(stride));
        Self { rows: self.rows / stride * run, first: self.first + first, run, stride, ..self }
    }

    /// One of `count` equal parts, each of which lies in one run.
    pub fn part(self, index: usize, count: usize) -> Self {
        let rows = self.rows / count;
        assert!(index < count && self.run.is_multiple_of(rows));
        Self { rows, first: self.row_in_tensor(index * rows), run: rows, stride: rows, ..self }
    }

    fn row_in_tensor(&self, row: usize) -> usize {
        self.first + row / self.run * self.stride + row % self.run
    }

    /// Fills `out` with whole rows, from the one at byte `offset` of the slab.
    pub fn read(&self, offset: usize, mut out: &mut [u8]) -> io::Result<()> {
        let row_bytes = self.dtype().row_bytes(self.columns);
        let mut row = offset / row_bytes;
        while !out.is_empty() {
            let rows = (self.run - row % self.run).min(out.len() / row_bytes);
            let (run, rest) = out.split_at_mut(rows * row_bytes);
            self.file.read_part(self.tensor, self.row_in_tensor(row) * row_bytes, run)?;
            (row, out) = (row + rows, rest);
        }
        Ok(())
    }

    pub fn bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = vec![0; self.rows * self.dtype().row_bytes(self.columns)];
        self.read(0, &mut bytes).map_err(Error::io("read", self.file.path()))?;
        Ok(bytes)
    }

    pub fn floats(&self) -> Result<Vec<f32>> {
        let mut floats = vec![0.0; self.rows * self.columns];
        reference::dequantize(self.dtype(), &self.bytes()?, &mut floats);
        Ok(floats)
    }
}
