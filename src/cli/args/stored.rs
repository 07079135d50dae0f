//! The commands for what Sconce stores: models, sessions and memories.

use super::{EndpointArgs, ModelArgs, NetworkArgs};
use crate::config::{Positive, Threads};
use clap::{Args, Subcommand};
use std::path::PathBuf;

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
    /// Find past tasks by their words, calls and answers
    Search {
        #[arg(allow_hyphen_values = true)]
        query: String,
        #[arg(short = 'n', long, value_name = "N", default_value = "10")]
        limit: Positive,
        #[arg(long)]
        json: bool,
    },
    /// Show all that happened in a session
    Show {
        /// An id, the start of one, `last`, or a journal's file
        #[arg(default_value = "last")]
        id: String,
        /// Write one self-contained page, to this file or else to standard output
        #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = "-", conflicts_with = "json")]
        html: Option<PathBuf>,
        /// Print the journal's lines
        #[arg(long)]
        json: bool,
    },
    /// Run the model again against the recorded results, and show the first step that differs
    Replay(Box<ReplayArgs>),
    /// Sum up the finished tasks
    Stats {
        /// How many of the latest tasks to list; --json lists all
        #[arg(short = 'n', long, value_name = "N", default_value = "20")]
        limit: Positive,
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

#[derive(Args)]
pub struct ReplayArgs {
    /// An id, the start of one, `last`, or a journal's file
    #[arg(default_value = "last")]
    pub id: String,
    /// A system prompt in place of the recorded one
    #[arg(long, value_name = "FILE")]
    pub system: Option<PathBuf>,
    /// Go on after a difference, and show every one
    #[arg(long)]
    pub all: bool,
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub endpoint: EndpointArgs,
    #[command(flatten)]
    pub model: ModelArgs,
}

#[derive(Args)]
pub struct ScopeArgs {
    /// Only for work in the current folder [default: everywhere]
    #[arg(long)]
    pub here: bool,
    /// Only for work in this folder
    #[arg(long, value_name = "DIR", conflicts_with = "here")]
    pub workspace: Option<PathBuf>,
}

#[derive(Subcommand)]
pub enum MemoryCommand {
    /// Remember something, and print its id
    Add {
        #[arg(allow_hyphen_values = true)]
        text: String,
        /// Memories that it supersedes (a list)
        #[arg(long, value_name = "ID", value_delimiter = ',')]
        replaces: Vec<i64>,
        #[command(flatten)]
        scope: ScopeArgs,
        #[command(flatten)]
        network: NetworkArgs,
    },
    /// Show the best matches among the memories and documents that hold here, with their scores
    Search {
        #[arg(allow_hyphen_values = true)]
        query: String,
        #[arg(short = 'n', long, value_name = "N", default_value = "5")]
        limit: Positive,
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        network: NetworkArgs,
    },
    /// List every memory, with the superseded ones
    List {
        /// List the ingested documents instead
        #[arg(long)]
        documents: bool,
        #[arg(long)]
        json: bool,
    },
    /// Bring back memories that were wrongly superseded
    Restore {
        #[arg(required = true, value_name = "ID")]
        ids: Vec<i64>,
    },
    /// Erase memories, or ingested documents
    Forget {
        #[arg(required = true, value_name = "ID|PATH")]
        what: Vec<String>,
    },
    /// Write every memory as JSON lines, to a file or else to standard output
    Export { file: Option<PathBuf> },
    /// Add the memories of an export that are not there yet; - reads standard input
    Import {
        file: PathBuf,
        #[command(flatten)]
        network: NetworkArgs,
    },
    /// Index text, Markdown, HTML and PDF files, or the folders that hold them
    Ingest {
        #[arg(required = true, value_name = "PATH")]
        paths: Vec<PathBuf>,
        #[command(flatten)]
        scope: ScopeArgs,
        #[command(flatten)]
        network: NetworkArgs,
    },
}

#[derive(Subcommand)]
pub enum BundleCommand {
    /// Write one tar file with models, the embedding model, instructions, settings without secrets, and licences
    Export {
        file: PathBuf,
        /// The models to carry (a list) [default: the one that a run would use]
        #[arg(short, long, env = "SCONCE_MODEL", value_delimiter = ',')]
        model: Vec<String>,
        /// Also carry this program, as bin/sconce
        #[arg(long)]
        binary: bool,
        #[command(flatten)]
        network: NetworkArgs,
    },
    /// Verify all of a bundle, and then install it
    Import {
        file: PathBuf,
        /// Overwrite files of yours that differ from the bundle's
        #[arg(long)]
        replace: bool,
    },
}

#[derive(Args)]
pub struct UndoArgs {
    /// Only this session's changes [default: the latest in the folder]
    #[arg(value_name = "SESSION")]
    pub session: Option<String>,
    /// The folder [default: the current one]
    #[arg(short = 'C', long, value_name = "DIR")]
    pub directory: Option<PathBuf>,
    /// Give up on files that have changed since, so that the next undo goes further back
    #[arg(long)]
    pub skip: bool,
    /// Take the latest undo back, and with it all that it replaced
    #[arg(long)]
    pub redo: bool,
}

#[derive(Args)]
pub struct TrustArgs {
    #[arg(value_name = "DIR", default_value = ".")]
    pub directory: PathBuf,
    /// Trust it no longer
    #[arg(long)]
    pub revoke: bool,
}
