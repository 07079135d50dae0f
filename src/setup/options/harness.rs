//! The flags of the loop and of the sandbox.

use super::{ModelArgs, parse_task};
use crate::config::{Adjustment, DialectName, EndpointTools, Positive, SandboxName, Switch};
use clap::Args;
use clap::builder::FalseyValueParser;
use std::path::PathBuf;

#[derive(Args, Clone, Default)]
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
    /// Hand a task back once the model has written this many tokens for it
    #[arg(long, env = "SCONCE_TOKEN_BUDGET", value_name = "N")]
    pub token_budget: Option<Positive>,
    /// Hand a task back after this long
    #[arg(long, env = "SCONCE_TIME_BUDGET", value_name = "SECONDS")]
    pub time_budget: Option<Positive>,
    /// Hand a task back after this many replies [default: 100]
    #[arg(long, env = "SCONCE_MAX_STEPS", value_name = "N")]
    pub max_steps: Option<Positive>,
    /// The most tokens in one reply [default: 16384]
    #[arg(long, env = "SCONCE_MAX_TOKENS", value_name = "N")]
    pub max_tokens: Option<Positive>,
    /// A system prompt in place of the built-in one
    #[arg(long, env = "SCONCE_SYSTEM", value_name = "FILE")]
    pub system: Option<PathBuf>,
    #[command(flatten)]
    pub chat: ChatArgs,
    #[command(flatten)]
    pub endpoint: EndpointArgs,
    #[command(flatten)]
    pub sandbox: SandboxArgs,
    #[command(flatten)]
    pub model: ModelArgs,
}

#[derive(Args, Clone, Default)]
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
    /// Kill a command after this long; unless this is set, the model may ask for up to an hour [default: 120]
    #[arg(long, env = "SCONCE_SHELL_TIMEOUT", value_name = "SECONDS")]
    pub shell_timeout: Option<Positive>,
    /// Kill a command that prints more than this [default: 16]
    #[arg(long, env = "SCONCE_SHELL_OUTPUT", value_name = "MB")]
    pub shell_output: Option<Positive>,
    /// Kill a command that runs more processes than this [default: 512]
    #[arg(long, env = "SCONCE_SHELL_PROCESSES", value_name = "N")]
    pub shell_processes: Option<Positive>,
    /// Kill a command that takes more memory than this [default: half of it]
    #[arg(long, env = "SCONCE_SHELL_MEMORY", value_name = "MB")]
    pub shell_memory: Option<Positive>,
    /// Kill a command that writes more than this [default: 10000]
    #[arg(long, env = "SCONCE_SHELL_DISK", value_name = "MB")]
    pub shell_disk: Option<Positive>,
}

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Chat")]
pub struct ChatArgs {
    /// Change the help that the model gets (a list): none, AID or no-AID [default: by model]
    #[arg(long, env = "SCONCE_SCAFFOLDING", value_name = "AID", value_delimiter = ',')]
    pub scaffolding: Option<Vec<Adjustment>>,
    /// The syntax of tool calls [default: the model's own]
    #[arg(long, env = "SCONCE_DIALECT")]
    pub dialect: Option<DialectName>,
    /// Whether a model that can reason may do so [default: on]
    #[arg(long, env = "SCONCE_REASONING")]
    pub reasoning: Option<Switch>,
    /// The most tokens of reasoning before one reply [default: by model]
    #[arg(long, env = "SCONCE_REASONING_TOKENS", value_name = "N")]
    pub reasoning_tokens: Option<Positive>,
}

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Endpoint")]
pub struct EndpointArgs {
    /// Use this OpenAI-compatible engine instead of a local model; -m names its model, and SCONCE_ENDPOINT_KEY holds its key
    #[arg(long, env = "SCONCE_ENDPOINT", value_name = "URL")]
    pub endpoint: Option<String>,
    /// Give up on one of its replies after this long [default: 300]
    #[arg(long, env = "SCONCE_ENDPOINT_TIMEOUT", value_name = "SECONDS")]
    pub endpoint_timeout: Option<Positive>,
    /// How it is told of tools [default: auto]
    #[arg(long, env = "SCONCE_ENDPOINT_TOOLS", value_name = "HOW")]
    pub endpoint_tools: Option<EndpointTools>,
}
