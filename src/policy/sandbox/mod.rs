//! Has the operating system confine shell commands.

#[cfg(target_os = "linux")]
mod bubblewrap;
mod family;
#[cfg(target_os = "linux")]
mod landlock;
#[cfg(any(target_os = "macos", test))]
mod seatbelt;
#[cfg(target_os = "linux")]
mod seccomp;
#[cfg(all(test, target_os = "linux"))]
mod tests;
mod toolchains;
mod variables;
mod view;

pub use family::Family;
pub use view::Access;

use crate::config::SandboxName;
use anyhow::{Context, Result, bail};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;
use view::View;

const SHELL: &str = "/bin/sh";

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
    pub output_bytes: usize,
    pub processes: usize,
    /// The user's home folder.
    pub home: Option<PathBuf>,
    /// Where Sconce keeps its own state.
    pub state: Vec<PathBuf>,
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
            output_bytes: 16_000_000,
            processes: 512,
            home: std::env::home_dir(),
            state: Vec::new(),
        }
    }
}

/// Builds a confined command that runs a script.
type Jail = fn(script: &str, view: &View, network: bool) -> Result<Command>;

/// In order of preference.
const JAILS: &[(SandboxName, Jail)] = &[
    #[cfg(target_os = "linux")]
    (SandboxName::Bubblewrap, bubblewrap::command),
    #[cfg(target_os = "linux")]
    (SandboxName::Landlock, landlock::command),
    #[cfg(target_os = "macos")]
    (SandboxName::Seatbelt, seatbelt::command),
];

pub struct Sandbox {
    pub settings: SandboxSettings,
    view: View,
    variables: Vec<(OsString, OsString)>,
    _temporary: tempfile::TempDir,
    jail: Option<Jail>,
}

impl Sandbox {
    /// Takes the first kind that can really run a command here. Only one that was asked for by name has to.
    pub fn new(settings: SandboxSettings, workspace: &Path) -> Result<Self> {
        for path in settings.read.iter().chain(&settings.write) {
            path.metadata().with_context(|| format!("can't open {} to the sandbox", path.display()))?;
        }
        let temporary = crate::files::private_temporary_folder().context("can't make a temporary folder")?;
        let inside = temporary.path().canonicalize()?;
        // What is not there can't be hidden, and a command could make it.
        for folder in settings.state.iter().filter(|path| path.starts_with(workspace) && path.extension().is_none()) {
            let _ = crate::files::create_private_folder(folder);
        }
        let (view, variables) =
            (View::new(&settings, workspace, &inside), variables::scrubbed(&settings, workspace, &inside));
        let (wanted, mut sandbox) =
            (settings.kind, Self { settings, view, variables, _temporary: temporary, jail: None });
        let mut failure = anyhow::anyhow!("this system has no such sandbox");
        for (_, jail) in JAILS.iter().filter(|(name, _)| [SandboxName::Auto, *name].contains(&wanted)) {
            match sandbox.probe(*jail) {
                Ok(()) => {
                    sandbox.jail = Some(*jail);
                    return Ok(sandbox);
                }
                Err(error) => failure = error,
            }
        }
        match wanted {
            SandboxName::Auto | SandboxName::Off => Ok(sandbox),
            _ => bail!("the chosen sandbox can't be used ({failure:#}); try --sandbox auto"),
        }
    }

    fn probe(&self, jail: Jail) -> Result<()> {
        let output = jail("exit 0", &self.view.now(Access::Write), self.settings.network)?.output()?;
        anyhow::ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
        Ok(())
    }

    /// As on a system that has no sandbox.
    #[cfg(test)]
    pub fn unavailable(self) -> Self {
        Self { jail: None, ..self }
    }

    pub fn confines(&self) -> bool {
        self.jail.is_some()
    }

    /// Whether commands run unconfined although the user did not choose that.
    pub fn is_missing(&self) -> bool {
        !self.confines() && self.settings.kind != SandboxName::Off
    }

    /// The command that runs `script`, as the first of a `Family`.
    pub fn command(&self, script: &str, workspace: Access) -> Result<Command> {
        let mut command = match self.jail {
            Some(jail) => jail(script, &self.view.now(workspace), self.settings.network)?,
            None => shell(script),
        };
        if self.settings.kind != SandboxName::Off {
            command.env_clear().envs(self.variables.clone());
        }
        command.current_dir(&self.view.workspace);
        Ok(command)
    }
}

fn shell(script: &str) -> Command {
    let mut command = family::founder(SHELL);
    command.args(["-c", script]).stdin(Stdio::null());
    command
}
