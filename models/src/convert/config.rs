//! A checkpoint's `config.json` as GGUF metadata.

use super::read_json;
use crate::gguf::{Header, Metadata, Value};
use crate::{Error, Family, Result, Shape};
use serde_json::{Value as Json, json};
use std::f64::consts::TAU;
use std::path::Path;

const MODEL_TYPES: [(&str, Family); 11] = [
    ("llama", Family::Llama),
    ("mistral", Family::Llama),
    ("qwen2", Family::Qwen2),
    ("qwen3", Family::Qwen3),
    ("qwen3_5", Family::Qwen35),
    ("qwen3_5_text", Family::Qwen35),
    ("qwen3_moe", Family::Qwen3Moe),
    ("granite", Family::Granite),
    ("smollm3", Family::SmolLm3),
    ("gemma4", Family::Gemma4),
    ("gemma4_text", Family::Gemma4),
];

/// Sizes that only change their name, where the checkpoint has them.
const SIZES: [(&str, &str); 18] = [
    ("num_hidden_layers", "block_count"),
    ("max_position_embeddings", "context_length"),
    ("hidden_size", "embedding_length"),
    ("intermediate_size", "feed_forward_length"),
    ("num_attention_heads", "attention.head_count"),
    ("num_key_value_heads", "attention.head_count_kv"),
    ("vocab_size", "vocab_size"),
    ("num_experts", "expert_count"),
    ("num_local_experts", "expert_count"),
    ("num_experts_per_tok", "expert_used_count"),
    ("top_k_experts", "expert_used_count"),
    ("moe_intermediate_size", "expert_feed_forward_length"),
    ("expert_intermediate_size", "expert_feed_forward_length"),
    ("linear_conv_kernel_dim", "ssm.conv_kernel"),
    ("linear_key_head_dim", "ssm.state_size"),
    ("linear_num_key_heads", "ssm.group_count"),
    ("linear_num_value_heads", "ssm.time_step_rank"),
    ("num_kv_shared_layers", "attention.shared_kv_layers"),
];
const NUMBERS: [(&str, &str); 6] = [
    ("rms_norm_eps", "attention.layer_norm_rms_epsilon"),
    ("embedding_multiplier", "embedding_scale"),
    ("residual_multiplier", "residual_scale"),
    ("attention_multiplier", "attention.scale"),
    ("logits_scaling", "logit_scale"),
    ("final_logit_softcapping", "final_logit_softcapping"),
];
/// A divisor that stops a pair from turning.
const NEVER: f32 = 1e30;

pub(super) struct Config {
    /// The text model's settings, over those of the whole checkpoint.
    pub raw: Json,
    pub metadata: Metadata,
    pub shape: Shape,
    /// The contents of `rope_freqs.weight`.
    pub divisors: Option<Vec<f32>>,
}

impl Config {
    pub fn read(path: &Path) -> Result<Self> {
        let mut raw: Json = read_json(path)?;
        let kind = raw["model_type"].as_str().unwrap_or("unnamed");
        let supported = || MODEL_TYPES.map(|(name, _)| name).join(", ");
        let found = MODEL_TYPES.into_iter().find(|(name, _)| *name == kind);
        let (_, family) =
            found.ok_or_else(|| Error::unsupported(path, format!("the architecture `{kind}`"), supported()))?;
        for (key, value) in raw["text_config"].as_object().cloned().unwrap_or_default() {
            raw[key] = value;
        }
        let mut reader = Reader { path, raw: &raw, family, metadata: Metadata::new() };
        reader.refuse_variants()?;
        let divisors = reader.describe()?;
        let vocab_size = reader.size("vocab_size")? as usize;
        let header = Header { path: path.into(), metadata: reader.metadata };
        let shape = Shape::describe(&header, vocab_size)?;
        Ok(Self { raw, metadata: header.metadata, shape, divisors })
    }
}

struct Reader<'a> {
    path: &'a Path,
    raw: &'a Json,
    family: Family,
    metadata: Metadata,
}

impl<'a> Reader<'a> {
    fn set(&mut self, key: &str, value: Value) {
        self.metadata.insert(format!("{}.{key}", self.family.name()), value);
    }

    fn size(&self, key: &str) -> Result<u64> {
        let size = self.raw[key].as_u64().filter(|size| (1..=u64::from(u32::MAX)).contains(size));
        size.ok_or_else(|| Error::damaged(self.path, format!("its `{key}` is not a size")))
    }

    fn layers_of_type(&self, kind: &str) -> Vec<bool> {
        self.raw["layer_types"].as_array().into_iter().flatten().map(|layer| layer == kind).collect()
    }

    /// Settings that would change the model in a way that GGUF can't express.
    fn refuse_variants(&self) -> Result<()> {
        let (raw, family) = (self.raw, self.family);
        let (key, expected) =
            if family == Family::Gemma4 { ("hidden_activation", "gelu_pytorch_tanh") } else { ("hidden_act", "silu") };
        if let Some(activation) = raw[key].as_str().filter(|name| *name != expected) {
            return Err(Error::unsupported(self.path, format!("the activation `{activation}`"), expected));
        }
        let turns_as_usual = |(index, flag): (usize, &Json)| *flag == u64::from(index % 4 != 3);
        let variants = [
            ("use_sliding_window", raw["use_sliding_window"] == true),
            ("norm_topk_prob", family == Family::Qwen3Moe && raw["norm_topk_prob"] != true),
            ("no_rope_layers", !raw["no_rope_layers"].as_array().into_iter().flatten().enumerate().all(turns_as_usual)),
            ("use_bidirectional_attention", raw["use_bidirectional_attention"] == "all"),
            ("quantization_config", !raw["quantization_config"].is_null()),
        ];
        match variants.into_iter().find(|(_, differs)| *differs) {
            Some((key, _)) => Err(Error::unsupported(
                self.path,
                format!("an unusual `{key}`"),
                format!("{} as first released", family.name()),
            )),
            None => Ok(()),
        }
    }

    fn describe(&mut self) -> Result<Option<Vec<f32>>> {
        let raw = self.raw;
        self.metadata.insert("general.architecture".into(), self.family.name().into());
        for (from, to) in SIZES.into_iter().filter(|(from, _)| !raw[from].is_null() && raw[from] != 0) {
            self.set(to, Value::Unsigned(self.size(from)?));
        }
        for (from, to) in NUMBERS {
            raw[from].as_f64().into_iter().for_each(|number| self.set(to, Value::Float(number)));
        }
        let head_dim =
            self.size("head_dim").or(Ok::<_, Error>(self.size("hidden_size")? / self.size("num_attention_heads")?))?;
        if self.family == Family::Gemma4 {
            return self.describe_gemma(head_dim).map(Some);
        }
        // GGUF has no window for llama, and within the window none is needed.
        if let Some(window) = raw["sliding_window"].as_u64().filter(|_| self.family == Family::Llama) {
            self.set("context_length", Value::Unsigned(window.min(self.size("max_position_embeddings")?)));
        }
        let rope = [&raw["rope_scaling"], &raw["rope_parameters"]]
            .into_iter()
            .find(|rope| !rope.is_null())
            .unwrap_or(&Json::Null);
        let rope_dim = self.describe_heads("", head_dim, rope)?;
        if self.family == Family::Qwen35 {
            let sections =
                if rope["mrope_section"].is_array() { rope["mrope_section"].clone() } else { json!([11, 11, 10]) };
            self.set(
                "rope.dimension_sections",
                Value::Array((0..4).map(|index| Value::Signed(sections[index].as_i64().unwrap_or(0))).collect()),
            );
            self.set(
                "ssm.inner_size",
                Value::Unsigned(self.size("linear_num_value_heads")? * self.size("linear_value_head_dim")?),
            );
            self.set("full_attention_interval", Value::Unsigned(self.size("full_attention_interval").unwrap_or(4)));
            if raw["layer_types"].is_array() {
                self.set(
                    "attention.recurrent_layers",
                    Value::Array(self.layers_of_type("linear_attention").into_iter().map(Value::Bool).collect()),
                );
            }
        }
        self.describe_stretch(rope, rope_dim)
    }

    fn base(&self, rope: &Json) -> f64 {
        rope["rope_theta"].as_f64().or(self.raw["rope_theta"].as_f64()).unwrap_or(10_000.0)
    }

    /// Returns how much of a head turns.
    fn describe_heads(&mut self, suffix: &str, head_dim: u64, rope: &Json) -> Result<u64> {
        let part = rope["partial_rotary_factor"].as_f64().or(self.raw["partial_rotary_factor"].as_f64());
        let rope_dim = (head_dim as f64 * part.filter(|_| rope["rope_type"] != "proportional").unwrap_or(1.0)) as u64;
        if rope_dim > head_dim || head_dim > 1 << 16 {
            return Err(Error::damaged(self.path, "its head size is impossible"));
        }
        for (key, size) in [
            ("attention.key_length", head_dim),
            ("attention.value_length", head_dim),
            ("rope.dimension_count", rope_dim),
        ] {
            self.set(&format!("{key}{suffix}"), Value::Unsigned(size));
        }
        self.set(&format!("rope.freq_base{suffix}"), Value::Float(self.base(rope)));
        Ok(rope_dim)
    }

    fn describe_stretch(&mut self, rope: &Json, rope_dim: u64) -> Result<Option<Vec<f32>>> {
        let path = self.path;
        let number = |key: &str| {
            rope[key].as_f64().ok_or_else(|| Error::damaged(path, format!("its rope scaling has no `{key}`")))
        };
        let is_tuned = ["attention_factor", "mscale", "mscale_all_dim"].iter().any(|key| !rope[key].is_null())
            || number("beta_fast").is_ok_and(|beta| beta != 32.0)
            || number("beta_slow").is_ok_and(|beta| beta != 1.0)
            || rope["truncate"] == false;
        match rope["rope_type"].as_str().or(rope["type"].as_str()).unwrap_or("default") {
            "default" => Ok(None),
            kind @ ("linear" | "yarn") if !is_tuned => {
                self.set("rope.scaling.type", kind.into());
                self.set("rope.scaling.factor", Value::Float(number("factor")?));
                if let Ok(original) = number("original_max_position_embeddings") {
                    self.set("rope.scaling.original_context_length", Value::Unsigned(original as u64));
                }
                Ok(None)
            }
            "llama3" if self.family == Family::Llama => {
                let [factor, low, high, original] =
                    ["factor", "low_freq_factor", "high_freq_factor", "original_max_position_embeddings"].map(number);
                let (factor, low, high, original, base) = (factor?, low?, high?, original?, self.base(rope));
                let divisor = |pair: u64| {
                    let turns = original * base.powf(-2.0 * pair as f64 / rope_dim as f64) / TAU;
                    let unstretched = ((turns - low) / (high - low)).clamp(0.0, 1.0);
                    (unstretched + (1.0 - unstretched) / factor).recip() as f32
                };
                Ok(Some((0..rope_dim / 2).map(divisor).collect()))
            }
            kind => Err(Error::unsupported(
                path,
                format!("this `{kind}` rope scaling"),
                "linear, llama3, and yarn with its usual constants",
            )),
        }
    }

    fn describe_gemma(&mut self, sliding_dim: u64) -> Result<Vec<f32>> {
        let (raw, slides) = (self.raw, self.layers_of_type("sliding_attention"));
        let full_layer = &raw["per_layer_config"][slides.iter().position(|slides| !slides).unwrap_or(0).to_string()];
        let full_dim = raw["global_head_dim"].as_u64().or(full_layer["head_dim"].as_u64()).unwrap_or(sliding_dim);
        let full_rope = &raw["rope_parameters"]["full_attention"];
        if full_rope["rope_type"] != "proportional" {
            return Err(Error::unsupported(self.path, format!("the rope {}", full_rope["rope_type"]), "proportional"));
        }
        self.describe_heads("_swa", sliding_dim, &raw["rope_parameters"]["sliding_attention"])?;
        self.describe_heads("", full_dim, full_rope)?;
        self.set("attention.sliding_window", Value::Unsigned(self.size("sliding_window")?));
        self.set(
            "embedding_length_per_layer_input",
            Value::Unsigned(self.size("hidden_size_per_layer_input").unwrap_or(0)),
        );

        let (kv_heads, hidden) = (self.size("num_key_value_heads")?, self.size("intermediate_size")?);
        let global_heads = raw["num_global_key_value_heads"].as_u64().filter(|_| raw["attention_k_eq_v"] == true);
        let full_heads = global_heads.or(full_layer["num_key_value_heads"].as_u64()).unwrap_or(kv_heads);
        let doubled =
            self.size("num_kv_shared_layers").ok().filter(|_| raw["use_double_wide_mlp"] == true).unwrap_or(0);
        let each = |value: &dyn Fn(usize) -> Value| Value::Array((0..slides.len()).map(value).collect());
        self.set("attention.sliding_window_pattern", each(&|layer| Value::Bool(slides[layer])));
        self.set(
            "attention.head_count_kv",
            each(&|layer| Value::Unsigned(if slides[layer] { kv_heads } else { full_heads })),
        );
        self.set(
            "feed_forward_length",
            each(&|layer| Value::Unsigned(hidden << u32::from(layer + doubled as usize >= slides.len()))),
        );
        let turning = (full_dim as f64 * full_rope["partial_rotary_factor"].as_f64().unwrap_or(1.0) / 2.0) as u64;
        Ok((0..full_dim / 2).map(|pair| if pair < turning { 1.0 } else { NEVER }).collect())
    }
}
