//! Sconce: a model, a harness and tools in one binary. `docs/architecture.md` explains the layers.

mod agent;
mod bench;
mod chat;
mod cli;
mod config;
mod engine;
mod eval;
mod files;
mod hub;
mod journal;
mod machine;
mod memory;
mod policy;
mod protocol;
mod python_json;
#[cfg(test)]
mod testing;
mod tools;
mod units;

fn main() -> std::process::ExitCode {
    cli::main()
}
