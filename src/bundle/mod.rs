//! One tar file with all that a machine without a network needs. `docs/air-gap.md` has its layout.

mod export;
mod import;
pub mod manifest;
mod redact;

pub use export::{Contents, export};
pub use import::import;

const VERSION: u64 = 1;
/// The first entry, so that a newer bundle is refused before anything else is read.
const ABOUT: &str = "bundle.json";
/// The last, in the form that `sha256sum -c` checks.
const SUMS: &str = "SHA256SUMS";
/// What is carried of the config folder.
const CONFIG: [&str; 5] = ["config.toml", "mcp.json", "AGENTS.md", "skills", "roles"];
