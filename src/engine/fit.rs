//! Estimates the memory that a model needs, before it is loaded.

use super::{DEFAULT_CHECKPOINTS, DEFAULT_WINDOWS, EngineOptions, LARGEST_DEFAULT_CONTEXT};
use crate::units::bytes;
use anyhow::{Result, bail};
use sconce_models::gguf::Gguf;
use sconce_models::{CacheType, Shape};
use std::path::Path;

/// The program, the tokenizer and one pass's activations.
const OVERHEAD: u64 = 250_000_000;
/// The context that the catalog's estimates are for. The cache has room for that, however small its share.
const ESTIMATED_CONTEXT: u64 = 8192;
const LEAST_CONTEXT: u64 = 1024;
/// Bits a weight, with the scales.
const QUANTIZATIONS: [(&str, f64); 5] = [("Q8_0", 8.5), ("Q6_K", 6.6), ("Q4_K_M", 4.9), ("Q3_K_M", 4.0), ("Q2_K", 3.2)];

impl EngineOptions {
    /// Shortens a default context, and bounds the cache, to what `memory` holds. Refuses what can't fit.
    pub fn fit(&mut self, path: &Path, memory: u64, warn: impl FnOnce(String)) -> Result<()> {
        let file = Gguf::open(path)?;
        self.fit_shape(&Shape::read(&file)?, file.weight_bytes() as u64, file.parameters(), memory, warn)
    }

    fn fit_shape(
        &mut self,
        shape: &Shape,
        weights: u64,
        parameters: usize,
        memory: u64,
        warn: impl FnOnce(String),
    ) -> Result<()> {
        let per_token = shape.cache_bytes_per_token(self.load.cache_type).max(1) as u64;
        let window = shape.window_bytes(self.load.cache_type);
        let fixed = OVERHEAD + (3 * shape.recurrent_bytes() + 2 * window) as u64;
        let wanted = self.context.unwrap_or(shape.context.min(LARGEST_DEFAULT_CONTEXT)) as u64;
        let room = memory.saturating_sub(weights + fixed);
        let fitting = room / per_token / 256 * 256;
        let needs = format!(
            "with {wanted} tokens of context the model needs about {}, and there are {}",
            bytes(weights + fixed + wanted * per_token),
            bytes(memory)
        );
        if fitting < wanted.min(LEAST_CONTEXT) {
            let fits = |(_, bits): &&(&str, f64)| {
                (parameters as f64 * bits / 8.0) as u64 + fixed + LEAST_CONTEXT * per_token < memory
            };
            let advice = QUANTIZATIONS
                .iter()
                .find(fits)
                .map_or("choose a smaller model".into(), |(name, _)| format!("its {name} quantization would fit"));
            bail!("{needs}; {advice}");
        } else if fitting < wanted && self.context.is_some() {
            let halved =
                if self.load.cache_type == CacheType::Q8 { "" } else { ", or nearly twice that with --cache-type q8" };
            bail!("{needs}; --ctx {fitting} would fit{halved}");
        } else if fitting < wanted {
            warn(format!("{needs}, so the context is {fitting}"));
            self.context = Some(fitting as usize);
        }
        let checkpoints = (DEFAULT_CHECKPOINTS * shape.recurrent_bytes() + DEFAULT_WINDOWS * window) as u64;
        let least = (ESTIMATED_CONTEXT * per_token + checkpoints / 2).min(room / 2);
        let most = least.max((room as f64 * self.cache_share) as u64);
        if most < 2 * wanted * per_token + checkpoints {
            self.cache_bytes.get_or_insert(most as usize);
        }
        Ok(())
    }
}

#[test]
fn what_does_not_fit_names_what_would() {
    let fitted = |context: Option<usize>, megabytes: u64| {
        let mut options = EngineOptions { context, ..crate::testing::options() };
        options
            .fit(&crate::testing::SMALL_MODEL, megabytes * 1_000_000, drop)
            .map_or_else(|error| error.to_string(), |()| format!("{:?}", options.context))
    };
    assert_eq!([fitted(None, 1000), fitted(None, 450)], ["None", "Some(2304)"]);
    assert!(
        fitted(Some(8192), 450).contains("--ctx 2304 would fit")
            && fitted(None, 370).contains("Q4_K_M")
            && fitted(None, 99).contains("smaller model")
    );
}

#[test]
fn on_8_gb_the_default_model_and_its_cache_fit_the_catalog_s_estimate() {
    let (entry, shape) = (
        sconce_models::catalog::find("qwen3.5-4b").unwrap(),
        sconce_models::random::RandomModel::named("qwen3.5-4b").unwrap().shape,
    );
    let (mut options, weights) = (crate::testing::options(), entry.download_bytes);
    options.fit_shape(&shape, weights, 4_200_000_000, 8 << 30, drop).unwrap();
    let working = OVERHEAD + 3 * shape.recurrent_bytes() as u64;
    assert!(weights + working + options.cache_bytes.unwrap() as u64 <= entry.memory_bytes && options.context.is_none());
}
