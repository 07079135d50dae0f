//! Routed experts on a device.

use super::{CandleBackend, Matrix, Product};
use crate::Result;
use crate::backend::{Backend, split_experts};
use crate::gguf::Slab;
use candle_core::{Module, Tensor};
use sconce_kernels::{Activation, Expert, route};

pub(crate) enum Experts {
    /// Routed on the device.
    Stacked { all: Expert<Matrix>, scales: Tensor, used: usize },
    /// Routed on the host, which must wait for the scores.
    Separate { all: Vec<Expert<Matrix>>, scales: Vec<f32>, used: usize },
}

impl Experts {
    pub(super) fn load(
        backend: &mut CandleBackend,
        slabs: Expert<Slab>,
        scales: Vec<f32>,
        used: usize,
    ) -> Result<Self> {
        let (count, parts) = (scales.len(), [slabs.gate, slabs.up, slabs.down]);
        let is_taken =
            |slab: &Slab| backend.cuda.as_ref().is_some_and(|cuda| cuda.multiplies(1, slab.dtype(), slab.columns));
        if !parts.iter().all(is_taken) {
            return Ok(Self::Separate {
                all: split_experts(&slabs, count, |slab| backend.matrix(slab))?,
                scales,
                used,
            });
        }
        let [gate, up, down] = parts.map(|slab| backend.load(slab, count));
        Ok(Self::Stacked { all: Expert { gate: gate?, up: up?, down: down? }, scales: backend.vector(scales)?, used })
    }

    pub(super) fn run(
        &self,
        backend: &CandleBackend,
        activation: Activation,
        scores: &Tensor,
        input: &Tensor,
    ) -> candle_core::Result<Tensor> {
        match self {
            Self::Stacked { all, scales, used } => {
                let cuda = backend.cuda.as_ref().expect("experts are stacked only for CUDA");
                let (chosen, weights) = cuda.route(scores, scales, *used)?;
                let (matrices, activation, chosen) = (&[&all.gate, &all.up], Some(activation), Some(&chosen));
                let expand = Product { input, norm: None, matrices, activation, residual: None, chosen };
                let hidden = &cuda.multiply(&expand)?.reshape(((), all.up.rows))?;
                let outputs =
                    cuda.multiply(&Product { input: hidden, matrices: &[&all.down], activation: None, ..expand })?;
                cuda.combine(&outputs.reshape(((), *used, all.down.rows))?, &weights)
            }
            Self::Separate { all, scales, used } => {
                let (mut routes, mut out) = (Vec::new(), input.zeros_like()?);
                route(&scores.flatten_all()?.to_vec1()?, scales, *used, &mut routes);
                for routes in routes.chunk_by(|a, b| a.expert == b.expert) {
                    let tokens = Tensor::from_iter(routes.iter().map(|route| route.token as u32), input.device())?;
                    let weights = Tensor::from_iter(routes.iter().map(|route| route.weight), input.device())?;
                    let (expert, rows) = (&all[routes[0].expert], input.index_select(&tokens, 0)?);
                    let hidden = backend.gated(
                        activation,
                        &expert.gate.weights.forward(&rows)?,
                        &expert.up.weights.forward(&rows)?,
                    )?;
                    out = out.index_add(
                        &tokens,
                        &expert.down.weights.forward(&hidden)?.broadcast_mul(&weights.unsqueeze(1)?)?,
                        0,
                    )?;
                }
                Ok(out)
            }
        }
    }
}
