//! Sconce as a library: load a model, give it typed tools, run a task, and read what happens.
//!
//! ```no_run
//! use sconce::{Agent, Model, Tool};
//!
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! struct City {
//!     name: String,
//! }
//!
//! let model = Model::load("smollm2-1.7b")?;
//! let weather = Tool::new("get_weather", "Get the weather in a city.", |city: City| Ok(format!("Rain in {}.", city.name)));
//! let mut agent = Agent::builder(&model).tool(weather).build()?;
//! let answer = agent.run("What is the weather in Bern?", |event| eprintln!("{event:?}"))?;
//! println!("{}", answer.text);
//! # Ok::<(), sconce::Error>(())
//! ```

mod acp;
mod agent;
mod api;
mod bench;
mod bundle;
mod charts;
mod chat;
mod cli;
mod code;
mod comparison;
mod config;
mod documents;
mod encoding;
mod engine;
mod eval;
mod files;
#[cfg(any(test, feature = "fuzz"))]
#[doc(hidden)]
pub mod fuzzing;
mod git;
mod hub;
mod index;
mod journal;
mod json;
mod languages;
mod machine;
mod markdown;
mod memory;
mod patterns;
mod policy;
mod protocol;
mod python_json;
mod schedule;
mod secrets;
mod serve;
mod setup;
mod stage;
mod tables;
#[cfg(test)]
mod testing;
mod tools;
mod undo;
mod units;
mod words;
mod workflows;

pub use api::{Agent, AgentBuilder, Answer, Error, Event, Model, Tool};
/// What the `sconce` binary allocates with.
#[doc(hidden)]
pub use chat::Allocator;

/// What the `sconce` binary runs.
#[doc(hidden)]
pub fn command_line() -> std::process::ExitCode {
    cli::main()
}
