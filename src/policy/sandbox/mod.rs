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

pub use family::{Family, founder};
pub use view::Access;

use super::rules::Ground;
use super::{Rules, Script, Workspace};
use crate::config::{Rule, SandboxName, Touch};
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
            output_bytes: 16_000_000,
            processes: 512,
            home: std::env::home_dir(),
            state: Vec::new(),
            rules: Vec::new(),
            programs: Vec::new(),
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
    pub rules: Rules,
    view: View,
    variables: Vec<(OsString, OsString)>,
    _temporary: tempfile::TempDir,
    jail: Option<(SandboxName, Jail)>,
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
        let rules = Rules::new(&settings.rules, workspace, &settings.state, &settings.programs);
        let (wanted, mut sandbox) =
            (settings.kind, Self { settings, rules, view, variables, _temporary: temporary, jail: None });
        let mut failure = anyhow::anyhow!("this system has no such sandbox");
        for (name, jail) in JAILS.iter().filter(|(name, _)| [SandboxName::Auto, *name].contains(&wanted)) {
            match sandbox.probe(*jail) {
                Ok(()) => {
                    sandbox.jail = Some((*name, *jail));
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

    /// The paths in the workspace that a command's words name. Whether it writes them is seldom known.
    pub fn named_by(&self, command: &str) -> Vec<(PathBuf, Touch)> {
        let (script, workspace) = (Script::parse(command), Workspace::at(self.view.workspace.clone()));
        let written = script.written.iter().flat_map(|word| workspace.touched(word, Touch::Write));
        let named = script.words().flat_map(|word| workspace.touched(word, Touch::Read)).filter_map(|(path, touch)| {
            let is_protected = self.rules.is_protected(super::SHELL, &path, path.strip_prefix(workspace.root()).ok()?);
            // Where the sandbox can't keep it from being written, any mention counts as a write.
            let is_open =
                is_protected && (!path.exists() || self.jail.is_none_or(|(kind, _)| kind == SandboxName::Landlock));
            (is_open || path.exists()).then_some((path, if is_open { Touch::Write } else { touch }))
        });
        // No sandbox can guard a path that is not there yet.
        let is_ruled =
            |path: &Path| matches!(self.rules.ground(super::SHELL, path, Touch::Write), Some(Ground::Rule(_)));
        let made = script.made().flat_map(|word| workspace.touched(word, Touch::Write));
        let made = made.filter(|(path, _)| !path.exists() && is_ruled(path));
        // What is opened for writing can be read too.
        named
            .chain(made)
            .chain(written.flat_map(|(path, touch)| {
                path.exists().then(|| (path.clone(), Touch::Read)).into_iter().chain([(path, touch)])
            }))
            .collect()
    }

    /// What the rules keep from commands, and this sandbox can't.
    pub fn gap(&self) -> Option<String> {
        let (guarded, is_whole) = self.rules.guarded();
        let (cause, verb, least) = match self.jail {
            None => ("with no sandbox", "reading or changing", Access::Hidden),
            Some((SandboxName::Landlock, _)) => ("under Landlock", "changing", Access::Read),
            Some(_) => ("", "", Access::Write),
        };
        let open: Vec<_> = guarded
            .iter()
            .filter(|(_, access)| *access >= least)
            .filter_map(|(path, _)| path.strip_prefix(&self.rules.root).ok()?.to_str())
            .take(5)
            .collect();
        let hidden = guarded.iter().find(|(_, access)| *access == Access::Hidden && least == Access::Read);
        let cramped = hidden.and_then(|(path, _)| path.file_name()).map(|name| {
            format!(
                "Landlock hides {}, so no file can be made beside that; bubblewrap has no such limit",
                name.display()
            )
        });
        match open.is_empty() {
            _ if cramped.is_some() && open.is_empty() => cramped,
            false => Some(
                format!("{cause}, nothing keeps it from {verb} {}", open.join(", "))
                    + &cramped.map_or(String::new(), |text| format!("; {text}")),
            ),
            true => (!is_whole).then(|| "the workspace is too large to find and hide every secret file in it".into()),
        }
    }

    /// The command that runs `script`, as the first of a `Family`.
    pub fn command(&self, script: &str, workspace: Access) -> Result<Command> {
        let mut command = match self.jail {
            Some((_, jail)) => {
                let (mut view, named) = (self.view.now(workspace), self.named_by(script));
                let (guarded, _) = self.rules.guarded();
                for (path, access) in guarded {
                    // The policy has asked about a file that a command names.
                    let is_revealed = access == Access::Hidden && named.iter().any(|(name, _)| *name == path);
                    let is_written = named.contains(&(path.clone(), Touch::Write))
                        && !self.rules.is_protected(super::SHELL, &path, &path);
                    let access = if is_revealed { Access::Read } else { access };
                    if access < view.access(&path) && !is_written && !path.is_symlink() {
                        view.rules.insert(path, access);
                    }
                }
                jail(script, &view, self.settings.network)?
            }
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
