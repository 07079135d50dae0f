//! Routed experts on a device.

use super::CandleBackend;
use crate::backend::{Backend, split_experts};
use crate::gguf::Slab;
use crate::{DType, Result};
use candle_core::quantized::QMatMul;
use candle_core::{Module, Tensor};
use sconce_kernels::{Activation, Expert, route};

/// The types for which candle can pick each row's matrix on a CUDA device.
const INDEXED_TYPES: [DType; 6] = [DType::Q8_0, DType::Q2_K, DType::Q3_K, DType::Q4_K, DType::Q5_K, DType::Q6_K];

pub(crate) enum Experts {
    /// Routed on the device.
    Stacked { all: Expert<QMatMul>, scales: Tensor, used: usize },
    /// Routed on the host, which must wait for the scores.
    Separate { all: Vec<Expert<QMatMul>>, scales: Vec<f32>, used: usize },
}

impl Experts {
    pub(super) fn load(
        backend: &mut CandleBackend,
        slabs: Expert<Slab>,
        scales: Vec<f32>,
        used: usize,
    ) -> Result<Self> {
        let (count, parts) = (scales.len(), [slabs.gate, slabs.up, slabs.down]);
        if backend.cuda.is_none() || !parts.iter().all(|slab| INDEXED_TYPES.contains(&slab.dtype())) {
            return Ok(Self::Separate {
                all: split_experts(&slabs, count, |slab| backend.matrix(slab))?,
                scales,
                used,
            });
        }
        let [gate, up, down] = parts.map(|slab| backend.load(slab, &[count, slab.rows / count, slab.columns]));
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
                let ((chosen, weights), input) = (cuda.route(scores, scales, *used)?, input.unsqueeze(1)?);
                let [gates, ups] = [&all.gate, &all.up].map(|matrices| matrices.indexed_moe_forward(&input, &chosen));
                let hidden = backend.gated(activation, &gates?, &ups?)?;
                cuda.combine(&all.down.indexed_moe_forward(&hidden, &chosen)?, &weights)
            }
            Self::Separate { all, scales, used } => {
                let (mut routes, mut out) = (Vec::new(), input.zeros_like()?);
                route(&scores.flatten_all()?.to_vec1()?, scales, *used, &mut routes);
                for routes in routes.chunk_by(|a, b| a.expert == b.expert) {
                    let tokens = Tensor::from_iter(routes.iter().map(|route| route.token as u32), input.device())?;
                    let weights = Tensor::from_iter(routes.iter().map(|route| route.weight), input.device())?;
                    let (expert, rows) = (&all[routes[0].expert], input.index_select(&tokens, 0)?);
                    let hidden = backend.gated(activation, &expert.gate.forward(&rows)?, &expert.up.forward(&rows)?)?;
                    out = out.index_add(
                        &tokens,
                        &expert.down.forward(&hidden)?.broadcast_mul(&weights.unsqueeze(1)?)?,
                        0,
                    )?;
                }
                Ok(out)
            }
        }
    }
}
