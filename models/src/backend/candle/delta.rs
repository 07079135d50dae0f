//! Gated DeltaNet in candle's own operations, a token at a time.

use candle_core::{D, Result, Tensor};
use sconce_kernels::{DeltaShape, DeltaWeights};

/// One sequence's part of a recurrent layer.
pub(crate) struct Recur<'a> {
    pub weights: &'a DeltaWeights<Tensor>,
    /// `[heads, value, key]`.
    pub matrices: Tensor,
    /// The inputs of earlier tokens.
    pub earlier: Tensor,
    /// The new tokens' channels, raw decays and raw strengths.
    pub new: [Tensor; 3],
    pub settle: usize,
}

pub(crate) struct Recurred {
    pub matrices: Tensor,
    pub inputs: Tensor,
    pub output: Tensor,
}

impl Recur<'_> {
    pub(super) fn run(&self) -> Result<Recurred> {
        let DeltaShape { key_heads, value_heads, head_dim, taps, epsilon } = self.weights.shape;
        let inputs = Tensor::cat(&[self.earlier.clone(), Tensor::cat(&self.new, 1)?], 0)?;
        let (channels, tokens) = (self.weights.shape.channels(), inputs.dim(0)? + 1 - taps);
        let convolution = self.weights.convolution.reshape((taps, channels))?;
        let tap =
            |tap: usize| inputs.narrow(0, tap, tokens)?.narrow(1, 0, channels)?.broadcast_mul(&convolution.get(tap)?);
        let heads =
            (1..taps).try_fold(tap(0)?, |sum, index| sum + tap(index)?)?.silu()?.reshape((tokens, (), head_dim))?;
        let unit = |first: usize| {
            let part = heads.narrow(1, first, key_heads)?;
            let length = (part.sqr()?.sum_keepdim(D::Minus1)? + f64::from(epsilon))?.sqrt()?;
            part.broadcast_div(&length)?.repeat((1, value_heads / key_heads, 1))?.contiguous()?.unsqueeze(3)
        };
        let (queries, keys) = ((unit(0)? / (head_dim as f64).sqrt())?, unit(key_heads)?);
        let values = heads.narrow(1, 2 * key_heads, value_heads)?.unsqueeze(3)?;
        let raw = |at: usize| inputs.narrow(0, taps - 1, tokens)?.narrow(1, at, value_heads)?.contiguous();
        let biased = raw(channels)?.broadcast_add(&self.weights.decay_bias)?;
        let softplus = (biased.relu()? + (biased.abs()?.neg()?.exp()? + 1.0)?.log()?)?;
        let decays = softplus.broadcast_mul(&self.weights.decay_rate)?.exp()?.reshape((tokens, value_heads, 1, 1))?;
        let strengths = candle_nn::ops::sigmoid(&raw(channels + value_heads)?)?.reshape(decays.shape())?;

        let (mut matrices, mut settled, mut outputs) = (self.matrices.clone(), self.matrices.clone(), Vec::new());
        for token in 0..tokens {
            let (key, decayed) = (keys.get(token)?, matrices.broadcast_mul(&decays.get(token)?)?);
            let correction = (values.get(token)? - decayed.matmul(&key)?)?.broadcast_mul(&strengths.get(token)?)?;
            matrices = (decayed + correction.broadcast_mul(&key.t()?)?)?;
            if token + self.new[0].dim(0)? >= tokens {
                outputs.push(matrices.matmul(&queries.get(token)?)?.flatten_all()?);
            }
            if token + 1 == self.settle {
                settled = matrices.clone();
            }
        }
        let kept = inputs.narrow(0, self.settle, inputs.dim(0)? - self.settle)?.force_contiguous()?;
        Ok(Recurred { matrices: settled, inputs: kept, output: Tensor::stack(&outputs, 0)? })
    }
}
