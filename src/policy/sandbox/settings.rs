use crate::config::{Rule, SandboxName};
use std::path::PathBuf;
use std::time::Duration;

/// What a command may do beyond changing the workspace.
#[derive(Clone, Debug)]
pub struct SandboxSettings {
    pub kind: SandboxName,
    pub network: bool,
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    /// Environment variables to pass on.
    pub variables: Vec<String>,
    pub timeout: Duration,
    /// The most that the model may ask for instead.
    pub longest_timeout: Duration,
    pub output_bytes: usize,
    pub processes: usize,
    /// Of all its processes together.
    pub memory_bytes: u64,
    /// Of its temporary files and its changes that are not yet applied.
    pub disk_bytes: u64,
    /// Whether a command may get mounts of its own, where the system allows that.
    pub mounts: bool,
    /// The user's home folder.
    pub home: Option<PathBuf>,
    /// Where Sconce keeps its own state.
    pub state: Vec<PathBuf>,
    pub rules: Vec<Rule>,
    /// Programs that Sconce itself runs, outside the sandbox.
    pub programs: Vec<PathBuf>,
}

impl Default for SandboxSettings {
    fn default() -> Self {
        Self {
            kind: SandboxName::Auto,
            network: false,
            read: Vec::new(),
            write: Vec::new(),
            variables: Vec::new(),
            timeout: Duration::from_secs(120),
            longest_timeout: Duration::from_secs(3600),
            output_bytes: 16_000_000,
            processes: 512,
            memory_bytes: crate::machine::memory().map_or(u64::MAX, |memory| memory.total_bytes / 2),
            disk_bytes: 10_000_000_000,
            mounts: true,
            home: std::env::home_dir(),
            state: Vec::new(),
            rules: Vec::new(),
            programs: Vec::new(),
        }
    }
}
