//! The command line. Scripts depend on these names.

use crate::config::{
    Adjustment, Allow, CacheTypeName, Count, DeviceName, DialectName, Penalty, Positive, Probability, SandboxName,
    Technique, Temperature, Threads,
};
use clap::builder::FalseyValueParser;
use clap::{Args, Parser, Subcommand};
use sconce_models::Isa;
use std::path::PathBuf;
use std::sync::LazyLock;

static VERSION: LazyLock<String> = LazyLock::new(|| {
    let gpus = [(cfg!(feature = "cuda"), ", cuda"), (cfg!(feature = "metal"), ", metal")];
    let gpus: String = gpus.iter().filter(|(built, _)| *built).map(|(_, name)| *name).collect();
    format!("{} (cpu: {}{gpus})", env!("CARGO_PKG_VERSION"), Isa::best())
});

/// A local model that works on your files. With no command, it talks with you in the current folder.
#[derive(Parser)]
#[command(name = "sconce", version = VERSION.as_str(), args_conflicts_with_subcommands = true)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub agent: AgentArgs,
}

#[derive(Subcommand)]
pub enum Command {
    /// Carry out one task with tools, and print the answer
    Run(RunArgs),
    /// Continue a prompt, without tools
    Generate(GenerateArgs),
    /// Measure speed or perplexity
    Bench(BenchArgs),
    /// Score the agent on suites of tasks, or a model on BFCL files
    Eval(EvalArgs),
    /// Install, inspect and remove models
    #[command(subcommand)]
    Model(ModelCommand),
    /// List and remove past sessions
    #[command(subcommand)]
    Session(SessionCommand),
    /// Report on the CPU, memory, GPU and models, and check the GPU's results against the CPU's
    Doctor(DoctorArgs),
}

#[derive(Args)]
pub struct DoctorArgs {
    /// The device to check [default: auto]
    #[arg(long, env = "SCONCE_DEVICE")]
    pub device: Option<DeviceName>,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct RunArgs {
    /// What to do or answer
    #[arg(required_unless_present = "resume", value_parser = parse_task)]
    pub task: Option<String>,
    /// Print one event a line, as JSON
    #[arg(long)]
    pub json: bool,
    /// Wait for piped input however long it takes to begin
    #[arg(long)]
    pub stdin: bool,
    #[command(flatten)]
    pub agent: AgentArgs,
}

#[derive(Args)]
pub struct AgentArgs {
    /// The folder to work in [default: the current one]
    #[arg(short = 'C', long, value_name = "DIR")]
    pub directory: Option<PathBuf>,
    /// What runs without asking [default: read]
    #[arg(long, env = "SCONCE_ALLOW")]
    pub allow: Option<Allow>,
    /// Only look around at first, show a plan, and wait for approval
    #[arg(long)]
    pub plan: bool,
    /// Go on with a session
    #[arg(long, value_name = "ID|last")]
    pub resume: Option<String>,
    #[command(flatten)]
    pub harness: HarnessArgs,
}

#[derive(Args)]
pub struct EvalArgs {
    /// Files of one case a line, or folders of them
    #[arg(required = true, value_name = "SUITE")]
    pub suites: Vec<PathBuf>,
    /// Run only these cases (a list)
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    pub only: Vec<String>,
    /// Pass over the first N cases of each file
    #[arg(long, value_name = "N", default_value = "0")]
    pub skip: Count,
    /// Run at most N cases of each file
    #[arg(long, value_name = "N")]
    pub limit: Option<Positive>,
    /// Where the result and the traces go [default: a new folder under evals in Sconce's home]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Compare with an earlier result: its folder, or its JSON
    #[arg(long, value_name = "RESULT")]
    pub compare: Option<PathBuf>,
    /// For BFCL: use no grammar, and this system prompt, with {{ tools }} where the tools go
    #[arg(long, value_name = "FILE")]
    pub baseline: Option<PathBuf>,
    /// Print the result as one JSON object
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub harness: HarnessArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Harness")]
pub struct HarnessArgs {
    /// A command that must pass before a task is finished; its failure goes back to the model
    #[arg(long, value_name = "COMMAND", value_parser = parse_task)]
    pub check: Option<String>,
    /// Have a fresh context check the answer against the evidence
    #[arg(long, env = "SCONCE_VERIFY", value_parser = FalseyValueParser::new())]
    pub verify: bool,
    /// A stronger model that writes the answer from the evidence
    #[arg(long, env = "SCONCE_FINAL_MODEL", value_name = "MODEL")]
    pub final_model: Option<String>,
    /// Change the help that the model gets (a list): none, AID or no-AID [default: by model]
    #[arg(long, env = "SCONCE_SCAFFOLDING", value_name = "AID", value_delimiter = ',')]
    pub scaffolding: Option<Vec<Adjustment>>,
    /// Hand a task back once the model has written this many tokens for it
    #[arg(long, env = "SCONCE_TOKEN_BUDGET", value_name = "N")]
    pub token_budget: Option<Positive>,
    /// Hand a task back after this long
    #[arg(long, env = "SCONCE_TIME_BUDGET", value_name = "SECONDS")]
    pub time_budget: Option<Positive>,
    /// Hand a task back after this many replies [default: 24]
    #[arg(long, env = "SCONCE_MAX_STEPS", value_name = "N")]
    pub max_steps: Option<Positive>,
    /// The most tokens in one reply [default: 2048]
    #[arg(long, env = "SCONCE_MAX_TOKENS", value_name = "N")]
    pub max_tokens: Option<Positive>,
    /// The syntax of tool calls [default: the model's own]
    #[arg(long, env = "SCONCE_DIALECT")]
    pub dialect: Option<DialectName>,
    #[command(flatten)]
    pub sandbox: SandboxArgs,
    #[command(flatten)]
    pub model: ModelArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Sandbox")]
pub struct SandboxArgs {
    /// What confines shell commands [default: auto]
    #[arg(long, env = "SCONCE_SANDBOX", value_name = "KIND")]
    pub sandbox: Option<SandboxName>,
    /// Let commands use the network
    #[arg(long, env = "SCONCE_SANDBOX_NETWORK", value_parser = FalseyValueParser::new(), num_args = 0, default_missing_value = "true")]
    pub sandbox_network: Option<bool>,
    /// Let commands read these paths too (a list)
    #[arg(long, env = "SCONCE_SANDBOX_READ", value_name = "PATH", value_delimiter = ',')]
    pub sandbox_read: Option<Vec<PathBuf>>,
    /// Let commands write these paths too (a list)
    #[arg(long, env = "SCONCE_SANDBOX_WRITE", value_name = "PATH", value_delimiter = ',')]
    pub sandbox_write: Option<Vec<PathBuf>>,
    /// Pass these environment variables on to commands (a list)
    #[arg(long, env = "SCONCE_SANDBOX_ENV", value_name = "NAME", value_delimiter = ',')]
    pub sandbox_env: Option<Vec<String>>,
    /// Kill a command after this long [default: 120]
    #[arg(long, env = "SCONCE_SHELL_TIMEOUT", value_name = "SECONDS")]
    pub shell_timeout: Option<Positive>,
    /// Kill a command that prints more than this [default: 16]
    #[arg(long, env = "SCONCE_SHELL_OUTPUT", value_name = "MB")]
    pub shell_output: Option<Positive>,
    /// Kill a command that runs more processes than this [default: 512]
    #[arg(long, env = "SCONCE_SHELL_PROCESSES", value_name = "N")]
    pub shell_processes: Option<Positive>,
}

#[derive(Args)]
pub struct GenerateArgs {
    /// The prompt, or - to read it from standard input
    pub prompt: String,
    /// Skip the chat template, and read control tokens in the prompt as such
    #[arg(long)]
    pub raw: bool,
    /// Write JSON that fits this JSON Schema
    #[arg(long, value_name = "FILE")]
    pub schema: Option<PathBuf>,
    /// The most tokens to write
    #[arg(short = 'n', long, value_name = "TOKENS", default_value = "512")]
    pub max_tokens: Count,
    /// Print one JSON object with the text, token ids and times
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub model: ModelArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Model")]
pub struct ModelArgs {
    /// A catalog name, owner/repo[:QUANT], a GGUF file or a safetensors folder [default: smollm2-1.7b]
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

#[derive(Args)]
#[command(next_help_heading = "Model")]
pub struct RuntimeArgs {
    /// Where the model runs [default: auto]
    #[arg(long, env = "SCONCE_DEVICE")]
    pub device: Option<DeviceName>,
    /// The context, in tokens [default: the model's own, up to 32768]
    #[arg(long, env = "SCONCE_CTX", value_name = "N")]
    pub ctx: Option<Positive>,
    /// How keys and values are stored [default: f16]
    #[arg(long, env = "SCONCE_CACHE_TYPE", value_name = "TYPE")]
    pub cache_type: Option<CacheTypeName>,
    /// Megabytes of memory for cached prefixes [default: two full contexts]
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
    /// The CPU instruction set [default: the fastest that this CPU has]
    #[arg(long, env = "SCONCE_ISA", value_name = "NAME", value_parser = parse_isa)]
    pub isa: Option<Isa>,
    #[command(flatten)]
    pub network: NetworkArgs,
}

#[derive(Args)]
pub struct NetworkArgs {
    /// Never open a network connection
    #[arg(long, env = "SCONCE_OFFLINE", value_parser = FalseyValueParser::new(), num_args = 0, default_missing_value = "true")]
    pub offline: Option<bool>,
}

#[derive(Args)]
#[command(next_help_heading = "Sampling")]
pub struct SamplingArgs {
    /// 0 always takes the likeliest token [default: 0]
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
    /// Makes sampling repeatable [default: random]
    #[arg(long, env = "SCONCE_SEED", value_name = "N")]
    pub seed: Option<u64>,
}

/// Options marked as lists take values separated by commas, and every combination is measured.
#[derive(Args)]
pub struct BenchArgs {
    /// Models (a list)
    #[arg(short, long, env = "SCONCE_MODEL", value_delimiter = ',')]
    pub model: Vec<String>,
    /// Measure random weights in the shape of catalog models (a list), with no download
    #[arg(long, value_name = "NAME[:QUANT]", value_delimiter = ',', conflicts_with_all = ["perplexity", "agent"])]
    pub shape: Vec<String>,
    /// Prompt sizes (a list); 0 skips prefill
    #[arg(short, long, value_name = "TOKENS", value_delimiter = ',', default_value = "512")]
    pub prompt: Vec<Count>,
    /// Tokens to decode; 0 skips decoding
    #[arg(short = 'n', long, value_name = "TOKENS", default_value = "128")]
    pub decode: Count,
    /// Tokens already in the context (a list)
    #[arg(short, long, value_name = "TOKENS", value_delimiter = ',', default_value = "0")]
    pub depth: Vec<Count>,
    /// Thread counts (a list)
    #[arg(short, long, env = "SCONCE_THREADS", value_name = "N", value_delimiter = ',')]
    pub threads: Vec<Threads>,
    /// Runs of each measurement, of which the median counts
    #[arg(short, long, value_name = "N", default_value = "3")]
    pub runs: Positive,
    /// Print one JSON object for each combination
    #[arg(long, conflicts_with = "csv")]
    pub json: bool,
    /// Print CSV
    #[arg(long)]
    pub csv: bool,
    /// Also draw throughput against depth
    #[arg(long, value_name = "FILE")]
    pub svg: Option<PathBuf>,
    /// Also give time by operation
    #[arg(long)]
    pub profile: bool,
    /// Measure perplexity on this text instead, in chunks of --ctx tokens (512 by default)
    #[arg(long, value_name = "FILE", conflicts_with_all = ["svg", "profile"])]
    pub perplexity: Option<PathBuf>,
    /// Stop measuring perplexity after this many chunks
    #[arg(long, value_name = "N", requires = "perplexity")]
    pub chunks: Option<Positive>,
    /// Replay fixed agent transcripts instead
    #[arg(long, conflicts_with_all = ["svg", "profile", "perplexity", "csv"])]
    pub agent: bool,
    #[command(flatten)]
    pub runtime: RuntimeArgs,
}

#[derive(Subcommand)]
pub enum ModelCommand {
    /// Install a model, and print the path of its file
    Pull {
        /// A catalog name, owner/repo or a safetensors folder, with an optional :QUANT
        model: Option<String>,
        /// Threads for quantizing
        #[arg(short, long, env = "SCONCE_THREADS", value_name = "N")]
        threads: Option<Threads>,
        #[command(flatten)]
        network: NetworkArgs,
    },
    /// List the installed models and the catalog
    List {
        #[arg(long)]
        json: bool,
    },
    /// Describe a model
    Show {
        model: Option<String>,
        #[arg(long)]
        json: bool,
    },
    /// Remove one quantization of a model, or all of them
    Rm {
        #[arg(required = true)]
        models: Vec<String>,
    },
}

#[derive(Subcommand)]
pub enum SessionCommand {
    /// List sessions, the most recently used first
    List {
        #[arg(long)]
        json: bool,
    },
    /// Remove sessions
    Rm {
        /// An id, the start of one, or `last`
        #[arg(required = true)]
        ids: Vec<String>,
    },
}

fn parse_task(text: &str) -> Result<String, &'static str> {
    Some(text.to_owned()).filter(|text| !text.trim().is_empty()).ok_or("say what to do")
}

fn parse_isa(name: &str) -> Result<Isa, String> {
    let available = Isa::available();
    let names = || available.iter().map(|isa| isa.name()).collect::<Vec<_>>().join(", ");
    available.iter().copied().find(|isa| isa.name() == name).ok_or_else(|| format!("this CPU has {}", names()))
}
