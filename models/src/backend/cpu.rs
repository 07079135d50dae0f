//! The back end on our own kernels.

use super::{Backend, Cache, Fill};
use crate::gguf::{Gguf, TensorInfo};
use crate::{Error, LoadOptions, Result, Sequence};
use sconce_kernels::{Arena, Cpu, Heads, KvCache, KvShape, Matrix};
use std::ops::Range;

pub(crate) struct CpuBackend {
    cpu: Cpu,
    weights: Arena,
}

impl CpuBackend {
    pub fn new(options: &LoadOptions, weight_bytes: usize) -> Result<Self> {
        let cpu = Cpu::new(options.isa, options.threads).map_err(Error::Resources)?;
        Ok(Self { cpu, weights: Arena::new(weight_bytes).map_err(Error::Resources)? })
    }
}

/// A buffer that only grows, and starts on a cache line so that threads don't write to the same one.
#[derive(Default)]
pub(crate) struct Rows {
    buffer: Vec<f32>,
    start: usize,
    count: usize,
    width: usize,
}

impl Rows {
    const LINE: usize = 64;

    fn get(&self) -> &[f32] {
        &self.buffer[self.start..][..self.count * self.width]
    }

    fn get_mut(&mut self) -> &mut [f32] {
        &mut self.buffer[self.start..][..self.count * self.width]
    }

    /// The rows at a new size, with unspecified contents.
    fn reshape(&mut self, count: usize, width: usize) -> &mut [f32] {
        let needed = count * width + Self::LINE / 4;
        if self.buffer.len() < needed {
            self.buffer = vec![0.0; needed];
            self.start = self.buffer.as_ptr().align_offset(Self::LINE);
        }
        (self.count, self.width) = (count, width);
        self.get_mut()
    }
}

fn paged(cache: &mut Cache) -> &mut KvCache {
    let Cache::Paged(cache) = cache else { unreachable!("the model checks whose state it is") };
    cache
}

impl Backend for CpuBackend {
    type Matrix = Matrix;
    type Vector = Vec<f32>;
    type Rows = Rows;

    fn matrix(&mut self, file: &Gguf, tensor: &TensorInfo) -> Result<Matrix> {
        let read = |offset: usize, out: &mut [u8]| file.read_part(tensor, offset, out);
        let shape = [tensor.shape[0], tensor.shape[1]];
        self.cpu.pack(&mut self.weights, tensor.dtype, shape, read).map_err(Error::io("load", file.path()))
    }

    fn vector(&mut self, values: Vec<f32>) -> Result<Vec<f32>> {
        Ok(values)
    }

    fn new_cache(&self, shape: KvShape) -> Result<Cache> {
        Ok(Cache::Paged(KvCache::new(shape)))
    }

    fn import(&mut self, cache: &mut Cache, pages: Range<usize>, fill: Fill) -> Result<usize> {
        self.cpu.import_pages(paged(cache), pages, fill).map_err(Error::Resources)
    }

    fn upload(&mut self, values: &[f32], width: usize, out: &mut Rows) -> Result<()> {
        out.reshape(values.len() / width, width).copy_from_slice(values);
        Ok(())
    }

    fn download<'a>(&'a mut self, rows: &'a Rows) -> Result<&'a [f32]> {
        Ok(rows.get())
    }

    fn keep_rows(&mut self, rows: &mut Rows, indices: &[u32]) -> Result<()> {
        let width = rows.width;
        for (to, from) in indices.iter().map(|index| *index as usize * width).enumerate() {
            rows.get_mut().copy_within(from..from + width, to * width);
        }
        rows.count = indices.len();
        Ok(())
    }

    fn embed(&mut self, table: &Matrix, tokens: &[u32], out: &mut Rows) -> Result<()> {
        for (token, row) in
            tokens.iter().zip(out.reshape(tokens.len(), table.columns()).chunks_exact_mut(table.columns()))
        {
            table.read_row(*token as usize, row);
        }
        Ok(())
    }

    fn norm(&mut self, input: &Rows, weights: &Vec<f32>, epsilon: f32, out: &mut Rows) -> Result<()> {
        self.cpu.rms_norm(input.get(), weights, epsilon, out.reshape(input.count, input.width));
        Ok(())
    }

    fn linear<const N: usize>(&mut self, input: &Rows, targets: [(&Matrix, &mut Rows); N]) -> Result<()> {
        self.cpu.linear(input.get(), targets.map(|(matrix, out)| (matrix, out.reshape(input.count, matrix.rows()))));
        Ok(())
    }

    fn linear_add(&mut self, input: &Rows, matrix: &Matrix, out: &mut Rows) -> Result<()> {
        self.cpu.linear_add(input.get(), matrix, out.get_mut());
        Ok(())
    }

    fn gated_linear(&mut self, input: &Rows, gate: &Matrix, up: &Matrix, out: &mut Rows) -> Result<()> {
        self.cpu.gated_linear(input.get(), gate, up, out.reshape(input.count, up.rows()));
        Ok(())
    }

    fn rope(&mut self, rows: &mut Rows, turns: &Rows) -> Result<()> {
        self.cpu.rope(rows.get_mut(), turns.get(), turns.width);
        Ok(())
    }

    fn attention(&mut self, batch: &mut [Sequence], layer: usize, new: [&Rows; 3], out: &mut Rows) -> Result<()> {
        let out = out.reshape(new[0].count, new[0].width);
        let mut first = 0;
        for sequence in batch {
            let positions = sequence.positions();
            let cache = paged(&mut sequence.state.cache);
            let [queries, keys, values] =
                new.map(|rows| &rows.get()[first * rows.width..][..positions.len() * rows.width]);
            let out = &mut out[first * new[0].width..][..queries.len()];
            self.cpu.attention(cache, layer, positions.start, Heads { queries, keys, values }, out);
            first += positions.len();
        }
        Ok(())
    }
}
