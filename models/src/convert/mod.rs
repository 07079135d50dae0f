//! Turns a Hugging Face llama checkpoint into a standard GGUF file.

mod checkpoint;
mod q4_k;
mod quantize;
mod vocabulary;

pub use quantize::Quantization;

use crate::gguf::{self, Metadata, TensorPlan, Value};
use crate::{DType, Error, Result};
use checkpoint::Stored;
use quantize::Role;
use sconce_kernels::Pool;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::OnceLock;

/// Rows that one thread rounds at a time.
const TASK_ROWS: usize = 16;

/// A layer's tensors, by their names in a checkpoint and in GGUF.
const LAYER_PARTS: [(&str, &str); 9] = [
    ("input_layernorm", "attn_norm"),
    ("self_attn.q_proj", "attn_q"),
    ("self_attn.k_proj", "attn_k"),
    ("self_attn.v_proj", "attn_v"),
    ("self_attn.o_proj", "attn_output"),
    ("post_attention_layernorm", "ffn_norm"),
    ("mlp.gate_proj", "ffn_gate"),
    ("mlp.up_proj", "ffn_up"),
    ("mlp.down_proj", "ffn_down"),
];

/// Whether the conversion reads a checkpoint's file of this name.
pub fn needs_file(name: &str) -> bool {
    let settings = [
        "config.json",
        "tokenizer.json",
        "tokenizer_config.json",
        "chat_template.jinja",
        "model.safetensors.index.json",
    ];
    settings.contains(&name) || name.starts_with("model") && name.ends_with(".safetensors") && !name.contains('/')
}

/// Refuses a `config.json` that can't be converted, so that its weights need not be fetched.
pub fn check_config(path: &Path) -> Result<()> {
    Config::read(path).map(drop)
}

pub struct Conversion<'a> {
    pub folder: &'a Path,
    pub name: &'a str,
    pub quantization: Quantization,
    pub threads: usize,
}

impl Conversion<'_> {
    /// Writes `target`, calling `progress(done, total)` with counts of weights.
    pub fn write(&self, target: &Path, mut progress: impl FnMut(u64, u64)) -> Result<()> {
        let (config, raw_config) = Config::read(&self.folder.join("config.json"))?;
        let (plans, sources): (Vec<_>, Vec<_>) =
            self.plan(&config, checkpoint::open(self.folder)?)?.into_iter().unzip();
        let mut metadata = vocabulary::describe(self.folder, config.vocab_size as usize, &raw_config)?;
        metadata.extend(config.describe());
        metadata.insert("general.name".into(), self.name.into());
        metadata.insert("general.file_type".into(), Value::Unsigned(self.quantization.file_type()));

        let mut pool = Pool::new(self.threads).map_err(Error::Resources)?;
        let weights = |plan: &TensorPlan| plan.shape.iter().product::<usize>() as u64;
        let (mut done, total) = (0, plans.iter().map(weights).sum());
        gguf::write(target, &metadata, &plans, |index| {
            progress(done, total);
            done += weights(&plans[index]);
            sources[index].encode(plans[index].dtype, &mut pool)
        })
    }

    fn plan(&self, config: &Config, mut stored: BTreeMap<String, Stored>) -> Result<Vec<(TensorPlan, Source)>> {
        let (width, hidden, head_dim) =
            (config.hidden_size as usize, config.intermediate_size as usize, config.head_dim() as usize);
        let (queries, keys) =
            (config.num_attention_heads.get() as usize * head_dim, config.kv_heads() as usize * head_dim);
        let tied = config.tie_word_embeddings || !stored.contains_key("lm_head.weight");
        let mut planned = Vec::new();
        let mut add = |from: &str, to: &str, shape: &[usize], role: Role| {
            let tensor =
                stored.remove(&format!("{from}.weight")).filter(|tensor| tensor.shape == shape && !shape.contains(&0));
            let tensor = tensor.ok_or_else(|| {
                Error::damaged(self.folder, format!("it has no tensor `{from}.weight` of shape {shape:?}"))
            })?;
            let dtype = if shape.len() == 1 { DType::F32 } else { self.quantization.type_for(role, shape[1]) };
            let rotary_head = (to.ends_with("attn_q") || to.ends_with("attn_k")).then_some(head_dim);
            planned.push((
                TensorPlan { name: format!("{to}.weight"), dtype, shape: shape.into() },
                Source { tensor, rotary_head },
            ));
            Ok::<_, Error>(())
        };
        let table = [config.vocab_size as usize, width];
        add("model.embed_tokens", "token_embd", &table, if tied { Role::Output } else { Role::Other })?;
        let shapes: [&[usize]; 9] = [
            &[width],
            &[queries, width],
            &[keys, width],
            &[keys, width],
            &[width, queries],
            &[width],
            &[hidden, width],
            &[hidden, width],
            &[width, hidden],
        ];
        let layers = config.num_hidden_layers as usize;
        for layer in 0..layers {
            for ((from, to), shape) in LAYER_PARTS.into_iter().zip(shapes) {
                add(
                    &format!("model.layers.{layer}.{from}"),
                    &format!("blk.{layer}.{to}"),
                    shape,
                    Role::in_layer(to, layer, layers),
                )?;
            }
        }
        add("model.norm", "output_norm", &[width], Role::Other)?;
        if !tied {
            add("lm_head", "output", &table, Role::Output)?;
        }
        match stored.keys().find(|name| *name != "lm_head.weight" && !name.ends_with("rotary_emb.inv_freq")) {
            Some(name) => {
                Err(Error::unsupported(self.folder, format!("the tensor `{name}`"), "llama without biases or experts"))
            }
            None => Ok(planned),
        }
    }
}

struct Source {
    tensor: Stored,
    /// The head size, where rows must be reordered: a checkpoint rotates the two halves of a head
    /// against each other, and GGUF rotates adjacent pairs.
    rotary_head: Option<usize>,
}

impl Source {
    fn encode(&self, dtype: DType, pool: &mut Pool) -> Result<Vec<u8>> {
        let columns = self.tensor.columns();
        let mut bytes = vec![0; dtype.row_bytes(self.tensor.shape.iter().product())];
        let failure = OnceLock::new();
        pool.for_chunks(&mut bytes, TASK_ROWS * dtype.row_bytes(columns), |task, out, _| {
            let mut values = vec![0.0; out.len() / dtype.row_bytes(columns) * columns];
            let read = (task * TASK_ROWS..).zip(values.chunks_mut(columns)).try_for_each(|(row, out)| {
                let row = self.rotary_head.map_or(row, |head| row / head * head + row % 2 * head / 2 + row % head / 2);
                self.tensor.read_row(row, out)
            });
            match read.and_then(|()| quantize::encode(&values, columns, dtype)) {
                Ok(encoded) => out.copy_from_slice(&encoded),
                Err(error) => _ = failure.set(error),
            }
        });
        failure.into_inner().map_or(Ok(bytes), Err)
    }
}

#[derive(Deserialize)]
struct Config {
    hidden_size: u32,
    intermediate_size: u32,
    num_hidden_layers: u32,
    num_attention_heads: std::num::NonZeroU32,
    num_key_value_heads: Option<u32>,
    head_dim: Option<u32>,
    max_position_embeddings: u32,
    vocab_size: u32,
    rms_norm_eps: f64,
    rope_theta: Option<f64>,
    #[serde(default)]
    tie_word_embeddings: bool,
}

impl Config {
    fn read(path: &Path) -> Result<(Self, Json)> {
        let raw: Json = read_json(path)?;
        let architecture = raw["model_type"].as_str().unwrap_or("unnamed");
        if architecture != "llama" {
            return Err(Error::unsupported(path, format!("the architecture `{architecture}`"), "llama"));
        }
        let rope = [&raw["rope_scaling"], &raw["rope_parameters"]]
            .into_iter()
            .find(|rope| !rope.is_null())
            .unwrap_or(&Json::Null);
        if let Some(kind) = rope["rope_type"].as_str().or(rope["type"].as_str()).filter(|kind| *kind != "default") {
            return Err(Error::unsupported(path, format!("`{kind}` rope scaling"), "llama without rope scaling"));
        }
        if let Some(activation) = raw["hidden_act"].as_str().filter(|name| *name != "silu") {
            return Err(Error::unsupported(path, format!("the activation `{activation}`"), "silu"));
        }
        let mut config = Self::deserialize(&raw).map_err(|error| Error::damaged(path, error.to_string()))?;
        config.rope_theta = config.rope_theta.or(rope["rope_theta"].as_f64());
        Ok((config, raw))
    }

    fn head_dim(&self) -> u32 {
        self.head_dim.unwrap_or(self.hidden_size / self.num_attention_heads)
    }

    fn kv_heads(&self) -> u32 {
        self.num_key_value_heads.unwrap_or(self.num_attention_heads.get())
    }

    fn describe(&self) -> Metadata {
        let sizes = [
            ("general.quantization_version", 2),
            ("llama.block_count", self.num_hidden_layers),
            ("llama.context_length", self.max_position_embeddings),
            ("llama.embedding_length", self.hidden_size),
            ("llama.feed_forward_length", self.intermediate_size),
            ("llama.attention.head_count", self.num_attention_heads.get()),
            ("llama.attention.head_count_kv", self.kv_heads()),
            ("llama.attention.key_length", self.head_dim()),
            ("llama.attention.value_length", self.head_dim()),
            ("llama.rope.dimension_count", self.head_dim()),
            ("llama.vocab_size", self.vocab_size),
        ];
        let others = [
            ("general.architecture", "llama".into()),
            ("llama.rope.freq_base", Value::Float(self.rope_theta.unwrap_or(10_000.0))),
            ("llama.attention.layer_norm_rms_epsilon", Value::Float(self.rms_norm_eps)),
        ];
        let sizes = sizes.map(|(key, size)| (key, Value::Unsigned(size.into())));
        sizes.into_iter().chain(others).map(|(key, value)| (key.into(), value)).collect()
    }
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let bytes = std::fs::read(path).map_err(Error::io("read", path))?;
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    serde_json::from_slice(text).map_err(|error| Error::damaged(path, error.to_string()))
}
