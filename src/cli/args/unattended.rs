//! The flags of what runs with nobody at the terminal: the server, and schedules.

use super::{ChatArgs, ModelArgs, parse_task};
use crate::config::{Allow, Count, Positive};
use clap::{Args, Subcommand};
use std::path::PathBuf;

#[derive(Args)]
pub struct ServeArgs {
    /// The address to listen on; any but loopback needs a key
    #[arg(long, env = "SCONCE_HOST", default_value = "127.0.0.1")]
    pub host: String,
    /// 0 takes any that is free
    #[arg(long, env = "SCONCE_PORT", value_name = "N", default_value = "8080")]
    pub port: u16,
    /// The key that clients must send; other users can see a flag, so prefer the variable
    #[arg(long = "api-key", env = "SCONCE_API_KEY", hide_env_values = true)]
    pub key: Option<String>,
    /// More names that a Host or Origin header may give (a list)
    #[arg(long, env = "SCONCE_ALLOW_HOST", value_name = "NAME", value_delimiter = ',')]
    pub allow_host: Vec<String>,
    /// Requests that are decoded in one batch
    #[arg(long, env = "SCONCE_PARALLEL", value_name = "N", default_value = "8")]
    pub parallel: Positive,
    /// Requests that may wait; any more get 429
    #[arg(long, env = "SCONCE_QUEUE", value_name = "N", default_value = "32")]
    pub queue: Count,
    #[command(flatten)]
    pub chat: ChatArgs,
    #[command(flatten)]
    pub model: ModelArgs,
}

#[derive(Subcommand)]
pub enum ScheduleCommand {
    /// Have cron run a task, and print the schedule's id
    Add {
        /// Cron's five fields, such as "0 9 * * 1-5", or @hourly, @daily, @weekly, @monthly or @reboot
        when: String,
        #[arg(value_parser = parse_task)]
        task: String,
        /// The folder to work in [default: the current one]
        #[arg(short = 'C', long, value_name = "DIR")]
        directory: Option<PathBuf>,
        /// What runs; all else is denied, since nobody is there to ask
        #[arg(long, default_value = "read")]
        allow: Allow,
        #[arg(short, long, env = "SCONCE_MODEL")]
        model: Option<String>,
        /// Hand the task back after this long
        #[arg(long, value_name = "SECONDS", default_value = "3600")]
        time_budget: Positive,
    },
    /// List the schedules, each with its latest run
    List {
        #[arg(long)]
        json: bool,
    },
    /// Remove schedules
    Rm {
        #[arg(required = true)]
        ids: Vec<String>,
    },
    /// Run one now, as cron does
    Run { id: String },
}
