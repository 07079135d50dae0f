//! The flags of `eval` and `bench`.

use super::{HarnessArgs, RuntimeArgs};
use crate::config::{Allow, Count, Positive, Threads};
use clap::Args;
use std::path::PathBuf;

#[derive(Args)]
pub struct EvalArgs {
    /// Files of one case a line, folders of them, or `recall` for the built-in suite of that name
    #[arg(required = true, value_name = "SUITE")]
    pub suites: Vec<PathBuf>,
    /// The folder with the packages and repositories that real cases name
    #[arg(long, value_name = "DIR")]
    pub material: Option<PathBuf>,
    /// For commits: only gather, and see if that holds the changed lines
    #[arg(long, hide_short_help = true)]
    pub evidence: bool,
    /// Run only these cases or kinds (a list)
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
    /// What runs in tasks; all else is denied
    #[arg(long, default_value = "all")]
    pub allow: Allow,
    /// For recall suites: one embedding model from the catalog by itself, or `none`
    #[arg(long, value_name = "NAME")]
    pub embedder: Option<String>,
    /// Print the result as one JSON object
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub harness: HarnessArgs,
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
    /// Sequences that are decoded together, as for a server's clients (a list); the rate is their sum
    #[arg(long, value_name = "N", value_delimiter = ',', default_value = "1", conflicts_with_all = ["svg", "perplexity", "agent", "drafts"])]
    pub concurrency: Vec<Positive>,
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
    /// Decode real prompts instead, with drafts and without, and give the share of guesses that were right
    #[arg(long, conflicts_with_all = ["svg", "profile", "perplexity", "agent", "shape"])]
    pub drafts: bool,
    #[command(flatten)]
    pub runtime: RuntimeArgs,
}
