//! Reads the arguments, and shows what happens.

mod args;
mod ask;
mod assembly;
mod bench;
mod bench_agent;
mod default_model;
mod doctor;
mod eval;
mod eval_recall;
mod generate;
mod input;
mod interactive;
mod interrupt;
mod memory;
mod model;
mod print;
mod progress;
mod run;
mod session;
mod setup;
mod terminal;

use crate::protocol::Outcome;
use anyhow::Result;
use args::{Cli, Command};
use clap::Parser;
use setup::Setup;
use std::io::{self, ErrorKind};
use std::process::ExitCode;

pub fn main() -> ExitCode {
    let outcome = match dispatch(Cli::parse()) {
        Ok(outcome) => outcome,
        // The reader has all that it wanted, as with `| head`.
        Err(error) if error.downcast_ref().is_some_and(|error: &io::Error| error.kind() == ErrorKind::BrokenPipe) => {
            Outcome::Answered
        }
        Err(error) => {
            print::error(&format!("{error:#}"));
            Outcome::Failed
        }
    };
    ExitCode::from(match outcome {
        Outcome::Answered => 0,
        Outcome::Failed => 1,
        Outcome::Escalated => 3,
        Outcome::Interrupted => interrupt::EXIT_STATUS,
    })
}

fn dispatch(cli: Cli) -> Result<Outcome> {
    interrupt::install()?;
    let setup = Setup::load()?;
    match cli.command {
        None => interactive::run(&setup, &cli.agent),
        Some(Command::Run(args)) => run::once(&setup, &args),
        Some(Command::Generate(args)) => generate::run(&setup, &args),
        Some(Command::Bench(args)) => bench::run(&setup, &args).map(|()| Outcome::Answered),
        Some(Command::Doctor(args)) => doctor::run(&setup, &args).map(|()| Outcome::Answered),
        Some(Command::Eval(args)) => eval::run(&setup, &args),
        Some(Command::Model(command)) => model::run(&setup, command).map(|()| Outcome::Answered),
        Some(Command::Session(command)) => session::run(&setup, command),
        Some(Command::Memory(command)) => memory::run(&setup, command).map(|()| Outcome::Answered),
    }
}
