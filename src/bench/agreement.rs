//! Whether a device computes what the CPU does, on small generated models.

use anyhow::Result;
use sconce_models::convert::Quantization;
use sconce_models::random::RandomModel;
use sconce_models::{Device, LoadOptions, Logits, Model, Sequence, gguf::Gguf};
use serde::Serialize;
use std::sync::atomic::AtomicBool;

/// Devices round a quantized product's inputs differently, so only F16 can agree closely. A wrong
/// product is off by about its own size.
const LIMITS: [(Quantization, f32); 2] = [(Quantization::F16, 0.01), (Quantization::Q4_K_M, 0.25)];
/// A prompt, single tokens and drafts: a GPU has different kernels for each.
const PASSES: [u32; 10] = [150, 1, 2, 5, 1, 2, 1, 4, 1, 30];

#[derive(Serialize)]
pub struct Agreement {
    pub model: &'static str,
    pub quantization: String,
    /// The size of the difference in the logits, over the size of the CPU's.
    pub difference: f32,
    pub agrees: bool,
}

pub fn compare(device: Device) -> Result<Vec<Agreement>> {
    let (folder, mut all) = (crate::files::private_temporary_folder()?, Vec::new());
    let path = folder.path().join("random.gguf");
    for (name, model) in sconce_models::random::tiny_names().filter_map(|name| Some((name, RandomModel::named(name)?)))
    {
        for (quantization, limit) in LIMITS {
            model.write(&path, quantization)?;
            let file = Gguf::open(&path)?;
            let (ours, theirs) = (logits(&file, Device::Cpu)?, logits(&file, device)?);
            let rows = ours.iter().zip(&theirs).map(|((count, ours), (_, theirs))| (*count, difference(ours, theirs)));
            let rows: Vec<_> = rows.collect();
            // A wrong kernel spoils every row of its passes, while a near tie between two experts spoils one.
            let best_of =
                |size: u32| rows.iter().filter(|(count, _)| *count == size).map(|row| row.1).fold(f32::MAX, f32::min);
            let difference = PASSES.into_iter().map(best_of).fold(0.0, f32::max);
            let agrees = difference < limit && rows.iter().all(|(_, difference)| difference.is_finite());
            all.push(Agreement { model: name, quantization: quantization.to_string(), difference, agrees });
        }
    }
    Ok(all)
}

/// Rows of logits, each with the size of its pass.
fn logits(file: &Gguf, device: Device) -> Result<Vec<(u32, Vec<f32>)>> {
    let mut model = Model::load(file, &LoadOptions { device, ..LoadOptions::default() })?;
    let (state, row_len, mut rows) = (&mut model.new_state(), model.shape().vocab_size, Vec::new());
    for count in PASSES {
        let tokens: Vec<u32> = (state.tokens().len() as u32..).take(count as usize).map(|at| at * at % 251).collect();
        let logits =
            model.forward(&mut [Sequence { state, tokens: &tokens, logits: Logits::All }], &AtomicBool::new(false))?;
        rows.extend(logits.chunks(row_len).skip(tokens.len().saturating_sub(5)).map(|row| (count, row.to_vec())));
    }
    Ok(rows)
}

fn difference(expected: &[f32], actual: &[f32]) -> f32 {
    let squares: f32 = expected.iter().zip(actual).map(|(a, b)| (a - b).powi(2)).sum();
    (squares / expected.iter().map(|value| value * value).sum::<f32>()).sqrt()
}
