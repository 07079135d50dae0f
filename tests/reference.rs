//! Real weights: SmolLM2-135M's checkpoint through our conversion and both back ends, against
//! candle-transformers' unquantized llama.

use crate::common::Place;
use candle_core::{DType, Tensor};
use candle_transformers::models::llama::{Cache, Llama, LlamaConfig};
use sconce_models::{Device, LoadOptions, Logits, Model, Sequence, gguf::Gguf, tokenizer::Tokenizer};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;

static CHECKPOINT: std::sync::LazyLock<PathBuf> = std::sync::LazyLock::new(checkpoint);

fn checkpoint() -> PathBuf {
    let folder = crate::common::downloads().join("checkpoint");
    let endpoint = std::env::var("HF_ENDPOINT").unwrap_or("https://huggingface.co".into());
    std::fs::create_dir_all(&folder).unwrap();
    crate::common::install_tls_provider();
    let client = reqwest::blocking::Client::builder().timeout(None).build().unwrap();
    for name in ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"] {
        if !folder.join(name).exists() {
            let response =
                client.get(format!("{endpoint}/HuggingFaceTB/SmolLM2-135M-Instruct/resolve/main/{name}")).send();
            std::fs::write(folder.join("part"), response.unwrap().error_for_status().unwrap().bytes().unwrap())
                .unwrap();
            std::fs::rename(folder.join("part"), folder.join(name)).unwrap();
        }
    }
    folder
}

fn reference(folder: &Path, tokens: &[u32]) -> Vec<f32> {
    let config: LlamaConfig = serde_json::from_slice(&std::fs::read(folder.join("config.json")).unwrap()).unwrap();
    let (config, cpu) = (config.into_config(false), &candle_core::Device::Cpu);
    let weights = candle_nn::VarBuilder::from_buffered_safetensors(
        std::fs::read(folder.join("model.safetensors")).unwrap(),
        DType::F32,
        cpu,
    );
    let (llama, cache) =
        (Llama::load(weights.unwrap(), &config).unwrap(), &mut Cache::new(false, DType::F32, &config, cpu).unwrap());
    let logits = llama.forward(&Tensor::new(tokens, cpu).unwrap().unsqueeze(0).unwrap(), 0, cache).unwrap();
    logits.flatten_all().unwrap().to_vec1().unwrap()
}

fn log_probabilities(logits: &[f32]) -> Vec<f64> {
    let total = logits.iter().map(|logit| f64::from(*logit).exp()).sum::<f64>().ln();
    logits.iter().map(|logit| f64::from(*logit) - total).collect()
}

#[test]
fn a_full_disk_or_a_kill_during_quantizing_installs_nothing_and_the_retry_succeeds() {
    let (place, name) = (Place::new(), format!("{}:Q8_0", CHECKPOINT.display()));
    let (pull, is_installed) =
        (|| place.command(&["model", "pull", &name]), || place.run(&["model", "list"]).success().contains("installed"));
    assert!(crate::common::on_a_full_disk(&pull()).stderr.contains("can't write") && !is_installed());
    let folder = place.path("../home/models/local").read_dir().unwrap().next().unwrap().unwrap().path();
    assert!(
        crate::common::kill_when(&mut pull(), || folder.join("partial/quantized.gguf").exists()) && !is_installed()
    );
    assert!(crate::common::finish(&mut pull()).status == Some(0) && is_installed() && !folder.join("partial").exists());
}

#[test]
fn both_back_ends_predict_what_the_reference_predicts() {
    let (place, folder) = (Place::new(), &*CHECKPOINT);
    let text = "A sconce is a bracket on a wall that holds a candle or a lamp. In 1850, a large house might have had";
    // The bounds are on the Kullback-Leibler divergence, in nats.
    for (quantization, bound) in [("F16", 1e-4), ("Q8_0", 0.02), ("Q4_K_M", 0.15)] {
        let pulled = place.run(&["model", "pull", &format!("{}:{quantization}", folder.display())]);
        let file = Gguf::open(Path::new(pulled.success().trim())).unwrap();
        let tokens = Tokenizer::from_gguf(&file).unwrap().encode_text(text).unwrap();
        let expected = log_probabilities(&reference(folder, &tokens));
        for device in [Device::Cpu, Device::CandleCpu] {
            let mut model = Model::load(&file, &LoadOptions { device, ..LoadOptions::default() }).unwrap();
            let (state, stop) = (&mut model.new_state(), &AtomicBool::new(false));
            let (prompt, last) = tokens.split_at(tokens.len() - 1);
            model.forward(&mut [Sequence { state, tokens: prompt, logits: Logits::None }], stop).unwrap();
            let actual = log_probabilities(
                model.forward(&mut [Sequence { state, tokens: last, logits: Logits::Last }], stop).unwrap(),
            );
            let divergence: f64 = expected.iter().zip(actual).map(|(p, q)| p.exp() * (p - q)).sum();
            assert!(divergence < bound, "{quantization} on {device:?} diverges by {divergence}");
        }
    }
}

/// Vectors that users have stored were made by candle's encoder, and must still be comparable with new ones.
/// Needs the models that the recall suite has fetched.
pub fn the_sentence_encoder_matches_candle_s_bert() {
    use candle_transformers::models::bert::{BertModel, Config};
    use sconce_models::embedding::{Embedder, Role};
    let (entry, cpu) = (&sconce_models::catalog::embedders()[0], &candle_core::Device::Cpu);
    let folder = crate::common::downloads().join("embedders").join(&entry.name);
    let config: Config = serde_json::from_slice(&std::fs::read(folder.join("config.json")).unwrap()).unwrap();
    let bytes = std::fs::read(folder.join("model.safetensors")).unwrap();
    let weights = candle_nn::VarBuilder::from_buffered_safetensors(bytes, DType::F32, cpu).unwrap();
    let (theirs, ours) = (BertModel::load(weights, &config).unwrap(), Embedder::load(&folder, entry).unwrap());
    let texts = ["The staging database is reset on Mondays.", "Ich trinke keinen Kaffee.", "会议在三点。", ""];
    for (text, vector) in texts.iter().zip(ours.embed(&texts, Role::Stored).unwrap()) {
        let ids = Tensor::new(ours.tokens(text, Role::Stored).unwrap(), cpu).unwrap().unsqueeze(0).unwrap();
        let states = theirs.forward(&ids, &ids.zeros_like().unwrap(), None).unwrap();
        let expected: Vec<f32> = states.mean(1).unwrap().flatten_all().unwrap().to_vec1().unwrap();
        let dot = |one: &[f32], other: &[f32]| one.iter().zip(other).map(|(one, other)| one * other).sum::<f32>();
        let sentence = &vector[..expected.len()];
        let cosine = dot(sentence, &expected) / (dot(sentence, sentence) * dot(&expected, &expected)).sqrt();
        assert!(cosine > 0.9999, "{text}: {cosine}");
    }
}
