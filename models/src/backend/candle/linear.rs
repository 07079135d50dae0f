//! Rows times weight matrices: through candle's matmul, or for a few tokens on CUDA through one launch of ours.

use super::{CandleBackend, Rows};
use crate::DType;
use candle_core::quantized::QMatMul;
use candle_core::{Module, Result, Tensor};
use sconce_kernels::Activation;

/// One matrix, or a stack of experts' matrices of this size.
pub(crate) struct Matrix {
    pub weights: QMatMul,
    pub dtype: DType,
    pub rows: usize,
    pub columns: usize,
}

#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "cuda"), expect(dead_code))]
pub(crate) struct Product<'a> {
    pub input: &'a Tensor,
    /// Weights and epsilon with which to normalize the input first.
    pub norm: Option<(&'a Tensor, f32)>,
    pub matrices: &'a [&'a Matrix],
    /// With it, the first matrix's result gates the second's.
    pub activation: Option<Activation>,
    /// What is added to the result.
    pub residual: Option<&'a Tensor>,
    /// For stacks: each route's expert.
    pub chosen: Option<&'a Tensor>,
}

impl CandleBackend {
    /// One result for each matrix, or with an `activation` one in all.
    pub(super) fn multiply(
        &self,
        input: &Rows,
        matrices: &[&Matrix],
        activation: Option<Activation>,
        residual: Option<&Tensor>,
    ) -> Result<Vec<Tensor>> {
        let ((raw, norm), mut start) = (input.with_pending_norm()?, 0);
        let tokens = raw.dim(0)?;
        if let Some(cuda) = &self.cuda
            && matrices.iter().all(|matrix| cuda.multiplies(tokens, matrix.dtype, matrix.columns))
        {
            let all = cuda.multiply(&Product { input: raw, norm, matrices, activation, residual, chosen: None })?;
            let own = |matrix: &&Matrix| {
                start += tokens * matrix.rows;
                all.narrow(0, start - tokens * matrix.rows, tokens * matrix.rows)?.reshape((tokens, matrix.rows))
            };
            return matrices[usize::from(activation.is_some())..].iter().map(own).collect();
        }
        let results = matrices.iter().map(|matrix| matrix.weights.forward(input.get()?)).collect::<Result<Vec<_>>>()?;
        Ok(match (activation, residual) {
            (Some(activation), _) => vec![self.gated(activation, &results[0], &results[1])?],
            (_, Some(residual)) => vec![(residual + &results[0])?],
            _ => results,
        })
    }
}
