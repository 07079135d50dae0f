//! Launches `matvec.cu`.

use super::Cuda;
use super::launch::Argument;
use crate::backend::candle::{Matrix, Product};
use candle_core::{DType, Result, Tensor, bail};

const THREADS: usize = 1024;
const NOT_GATED: usize = 3;
const MOST_MATRICES: usize = 4;
/// The tokens of each of the kernels.
pub(super) const TOKENS: [usize; 3] = [1, 2, 4];
/// Every GPU that runs our kernels can give a block this much.
pub(super) const MOST_SHARED_BYTES: usize = 96 << 10;

fn shared_bytes(tokens: usize, columns: usize) -> usize {
    tokens * columns.next_multiple_of(512) * 5 / 4
}

impl Cuda {
    /// Whether `multiply` takes so many tokens through a matrix of this type and width.
    pub fn multiplies(&self, tokens: usize, dtype: crate::DType, columns: usize) -> bool {
        use crate::DType::*;
        let fits = TOKENS
            .iter()
            .find(|most| **most >= tokens)
            .is_some_and(|most| shared_bytes(*most, columns) <= MOST_SHARED_BYTES);
        fits && columns.is_multiple_of(64) && [Q4_0, Q5_0, Q8_0, Q4_K, Q5_K, Q6_K].contains(&dtype)
    }

    /// Each matrix's result in turn, in one flat tensor.
    pub fn multiply(&self, product: &Product) -> Result<Tensor> {
        let Product { input, norm, matrices, activation, residual, chosen } = *product;
        let ((inputs, columns), rows) = (input.dims2()?, matrices.iter().map(|matrix| matrix.rows));
        let (tokens, routes) = chosen.map_or((inputs, 1), |chosen| (1, chosen.elem_count()));
        let all_rows: usize = rows.take(if activation.is_some() { 1 } else { MOST_MATRICES }).sum();
        let is_taken = |matrix: &&Matrix| matrix.columns == columns && self.multiplies(tokens, matrix.dtype, columns);
        if matrices.len() > MOST_MATRICES
            || !matrices.iter().all(is_taken)
            || residual.is_some_and(|sum| sum.elem_count() != tokens * all_rows)
        {
            bail!("these matrices don't fit their input");
        }
        let out = self.output(tokens * routes * all_rows, DType::F32)?;
        let ((weights, epsilon), repeats) =
            (norm.map_or((None, 0.0), |(weights, epsilon)| (Some(weights), epsilon)), routes.div_ceil(inputs));
        let activation = activation.map_or(NOT_GATED, |activation| activation as usize);
        let described: [_; MOST_MATRICES] = std::array::from_fn(|index| {
            matrices.get(index).map_or((None, [0; 3]), |matrix| {
                (Some(&matrix.weights), [matrix.dtype as usize, matrix.rows, matrix.dtype.row_bytes(columns)])
            })
        });
        let grid = [(self.multiprocessors / routes).max(1), routes, 1];
        // Small teams waste fewer instructions, but few rows need large ones to fill the GPU.
        let team = [32usize, 16].into_iter().find(|team| all_rows * team <= grid[0] * THREADS).unwrap_or(8);
        let mut arguments: Vec<&dyn Argument> =
            vec![input, &weights, &residual, &chosen, &out, &tokens, &columns, &repeats, &team, &activation, &epsilon];
        arguments.extend(
            described
                .iter()
                .flat_map(|(data, [dtype, rows, row_bytes])| [data as &dyn Argument, dtype, rows, row_bytes]),
        );
        let (kernel, most) =
            self.matvec.iter().zip(TOKENS).find(|(_, most)| *most >= tokens).expect("`multiplies` has checked");
        // SAFETY: the sizes were just checked, the norm is as wide as the input, `route` only chooses experts that
        // the stack has, and `out` is new. The input is aligned, as its rows are whole blocks.
        unsafe { kernel.launch_sharing(shared_bytes(most, columns), grid, THREADS, &arguments)? };
        Ok(out)
    }
}
