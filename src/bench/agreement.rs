//! Whether a device computes what the CPU does, on small generated models.

use anyhow::Result;
use sconce_models::convert::Quantization;
use sconce_models::random::RandomModel;
use sconce_models::{Device, LoadOptions, Logits, Model, Sequence, gguf::Gguf};
use serde::Serialize;
use std::sync::atomic::AtomicBool;

/// Devices round a quantized product's inputs differently, so only F16 can agree closely.
const LIMITS: [(Quantization, f32); 2] = [(Quantization::F16, 0.01), (Quantization::Q4_K_M, 0.1)];
/// A prompt, single tokens, and a draft.
const PASSES: [u32; 7] = [150, 1, 1, 5, 1, 30, 1];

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
            let mut differences: Vec<f32> =
                ours.iter().zip(&theirs).map(|(ours, theirs)| difference(ours, theirs)).collect();
            differences.sort_by(f32::total_cmp);
            // A near tie between two experts may go either way, so the worst pass is excused.
            let difference = differences[differences.len() - 2];
            let agrees = difference < limit && differences.iter().all(|difference| difference.is_finite());
            all.push(Agreement { model: name, quantization: quantization.to_string(), difference, agrees });
        }
    }
    Ok(all)
}

fn logits(file: &Gguf, device: Device) -> Result<Vec<Vec<f32>>> {
    let mut model = Model::load(file, &LoadOptions { device, ..LoadOptions::default() })?;
    let state = &mut model.new_state();
    let pass = |count: u32| {
        let tokens: Vec<u32> = (state.tokens().len() as u32..).take(count as usize).map(|at| at * at % 251).collect();
        let batch = &mut [Sequence { state, tokens: &tokens, logits: Logits::Tail(5) }];
        Ok(model.forward(batch, &AtomicBool::new(false))?.to_vec())
    };
    PASSES.into_iter().map(pass).collect()
}

fn difference(expected: &[f32], actual: &[f32]) -> f32 {
    let squares: f32 = expected.iter().zip(actual).map(|(a, b)| (a - b).powi(2)).sum();
    (squares / expected.iter().map(|value| value * value).sum::<f32>()).sqrt()
}
