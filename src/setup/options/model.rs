//! The flags of every command that runs a model.

use crate::config::{
    CacheTypeName, Count, DeviceName, LogitPenalty, Penalty, Positive, Probability, Technique, Temperature, Threads,
};
use clap::Args;
use clap::builder::FalseyValueParser;
use sconce_models::Isa;

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Model")]
pub struct ModelArgs {
    /// A catalog name, owner/repo[:QUANT], a GGUF file or a safetensors folder [default: the best that is installed or fits]
    #[arg(short, long, env = "SCONCE_MODEL")]
    pub model: Option<String>,
    /// CPU threads [default: the physical cores that we may use]
    #[arg(short, long, env = "SCONCE_THREADS", value_name = "N")]
    pub threads: Option<Threads>,
    #[command(flatten)]
    pub runtime: RuntimeArgs,
    #[command(flatten)]
    pub sampling: SamplingArgs,
}

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Model")]
pub struct RuntimeArgs {
    /// Where the model runs [default: auto]
    #[arg(long, env = "SCONCE_DEVICE")]
    pub device: Option<DeviceName>,
    /// Megabytes of the GPU's memory to use; what does not fit runs on the CPU [default: all that is free]
    #[arg(long, env = "SCONCE_GPU_MEMORY", value_name = "MB")]
    pub gpu_memory: Option<Count>,
    /// The context, in tokens [default: the model's own, up to 32768]
    #[arg(long, env = "SCONCE_CTX", value_name = "N")]
    pub ctx: Option<Positive>,
    /// How keys and values are stored [default: f16]
    #[arg(long, env = "SCONCE_CACHE_TYPE", value_name = "TYPE")]
    pub cache_type: Option<CacheTypeName>,
    /// Megabytes of memory for cached prefixes [default: two full contexts, if there is room]
    #[arg(long, env = "SCONCE_CACHE_MEMORY", value_name = "MB")]
    pub cache_memory: Option<Count>,
    /// Megabytes of disk for cached prefixes [default: 4000]
    #[arg(long, env = "SCONCE_CACHE_DISK", value_name = "MB")]
    pub cache_disk: Option<Count>,
    /// A smaller model with the same vocabulary, to guess ahead
    #[arg(long, env = "SCONCE_DRAFT_MODEL", value_name = "MODEL")]
    pub draft_model: Option<String>,
    /// Ways of saving work to switch off (a list)
    #[arg(long, env = "SCONCE_WITHOUT", value_name = "TECHNIQUE", value_delimiter = ',')]
    pub without: Option<Vec<Technique>>,
    /// The CPU instruction set [default: the fastest that this CPU has, other than amx]
    #[arg(long, env = "SCONCE_ISA", value_name = "NAME", value_parser = parse_isa)]
    pub isa: Option<Isa>,
    #[command(flatten)]
    pub network: NetworkArgs,
}

#[derive(Args, Clone, Default)]
pub struct NetworkArgs {
    /// Never open a network connection
    #[arg(long, env = "SCONCE_OFFLINE", value_parser = FalseyValueParser::new(), num_args = 0, default_missing_value = "true")]
    pub offline: Option<bool>,
}

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Sampling")]
pub struct SamplingArgs {
    /// 0 always takes the likeliest token [default: what the model's makers recommend, or else 0]
    #[arg(long, env = "SCONCE_TEMPERATURE", value_name = "T")]
    pub temperature: Option<Temperature>,
    /// Keep the K likeliest tokens; 0 keeps all [default: 0]
    #[arg(long, env = "SCONCE_TOP_K", value_name = "K")]
    pub top_k: Option<Count>,
    /// Keep the likeliest tokens that together reach P [default: 1]
    #[arg(long, env = "SCONCE_TOP_P", value_name = "P")]
    pub top_p: Option<Probability>,
    /// Keep tokens at least P times as likely as the likeliest [default: 0]
    #[arg(long, env = "SCONCE_MIN_P", value_name = "P")]
    pub min_p: Option<Probability>,
    /// Above 1, makes the latest 64 tokens less likely [default: 1]
    #[arg(long, env = "SCONCE_REPEAT_PENALTY", value_name = "X")]
    pub repeat_penalty: Option<Penalty>,
    /// Makes each token that the reply holds already less likely, from 0 to 2 [default: what the model's makers recommend, or else 0]
    #[arg(long, env = "SCONCE_PRESENCE_PENALTY", value_name = "X")]
    pub presence_penalty: Option<LogitPenalty>,
    /// Makes sampling repeatable [default: random]
    #[arg(long, env = "SCONCE_SEED", value_name = "N")]
    pub seed: Option<u64>,
}

fn parse_isa(name: &str) -> Result<Isa, String> {
    if name == "amx" {
        return Isa::amx().map_err(|cause| format!("{cause}; without this option Sconce uses {}", Isa::best()));
    }
    let available = Isa::available();
    let names = || available.iter().map(|isa| isa.name()).collect::<Vec<_>>().join(", ");
    available.iter().copied().find(|isa| isa.name() == name).ok_or_else(|| format!("this CPU has {}", names()))
}
