//! Sconce: a model, a harness and tools in one binary. `docs/architecture.md` explains the layers.

mod agent;
mod bench;
mod bundle;
mod chat;
mod cli;
mod config;
mod encoding;
mod engine;
mod eval;
mod files;
#[cfg(any(test, feature = "fuzz"))]
#[doc(hidden)]
pub mod fuzzing;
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
mod undo;
mod units;

/// What the `sconce` binary runs.
#[doc(hidden)]
pub fn command_line() -> std::process::ExitCode {
    cli::main()
}
