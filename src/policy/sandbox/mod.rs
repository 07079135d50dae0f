//! Has the operating system confine shell commands.

#[cfg(target_os = "linux")]
mod bubblewrap;
mod family;
mod git_settings;
#[cfg(target_os = "linux")]
mod landlock;
#[cfg(target_os = "linux")]
mod loopback;
#[cfg(target_os = "linux")]
mod mounts;
#[cfg(any(target_os = "macos", test))]
mod seatbelt;
#[cfg(target_os = "linux")]
mod seccomp;
mod session;
mod settings;
mod stand_ins;
#[cfg(all(test, target_os = "linux"))]
mod tests;
mod toolchains;
mod variables;
mod view;

pub use family::{Family, founder};
pub use session::{ShellState, ShellTurn};
pub use settings::SandboxSettings;
pub use stand_ins::stand_in_for;
pub use view::{Access, Layer};

use super::rules::Ground;
use super::{Rules, Script, Workspace};
use crate::config::{SandboxName, Touch};
use crate::files::ScratchFolder;
use anyhow::{Context, Result, bail};
use git_settings::GitSettings;
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use view::View;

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
    pub git: GitSettings,
    pub session: session::Session,
    temporary: ScratchFolder,
    jail: Option<(SandboxName, Jail)>,
    can_overlay: OnceLock<bool>,
}

/// A command that is ready to start, as the first of a `Family`.
pub struct Launch {
    pub command: Command,
    /// The folders whose size counts against its limit.
    pub scratch: Vec<PathBuf>,
    /// The paths in the workspace that it can't see, relative to that.
    pub hidden: Vec<PathBuf>,
    /// Must outlive the command.
    pub own_folder: ScratchFolder,
}

impl Sandbox {
    /// Takes the first kind that can really run a command here. Only one that was asked for by name has to.
    pub fn new(settings: SandboxSettings, workspace: &Path) -> Result<Self> {
        for path in settings.read.iter().chain(&settings.write) {
            path.metadata().with_context(|| format!("can't open {} to the sandbox", path.display()))?;
        }
        let temporary = ScratchFolder::new().context("can't make a temporary folder")?;
        // What is not there can't be hidden, and a command could make it.
        for folder in settings.state.iter().filter(|path| path.starts_with(workspace) && path.extension().is_none()) {
            let _ = crate::files::create_private_folder(folder);
        }
        let (wanted, git) = (settings.kind, GitSettings::of_user(workspace, settings.home.as_deref()));
        std::fs::write(temporary.path().join(".gitconfig"), &git.text)?;
        let mut view = View::new(&settings, workspace, temporary.path());
        view.open(git.readable.iter().filter(|path| !path.starts_with(workspace)));
        let mut sandbox = Self {
            rules: Rules::new(&settings.rules, workspace, &settings.state, &settings.programs),
            view,
            variables: variables::scrubbed(&settings, temporary.path()),
            git,
            settings,
            session: session::Session::new(temporary.path())?,
            temporary,
            jail: None,
            can_overlay: OnceLock::new(),
        };
        // Landlock's mounts can't open a folder inside one that they hide.
        let view = &sandbox.view;
        let is_reopened = |path: &PathBuf| {
            view.is_inside(path) && path.parent().is_some_and(|folder| view.access(folder) == Access::Hidden)
        };
        let may_mount = sandbox.settings.mounts && !view.rules.keys().any(is_reopened);
        let mut failure = anyhow::anyhow!("this system has no such sandbox");
        for (name, jail) in JAILS.iter().filter(|(name, _)| [SandboxName::Auto, *name].contains(&wanted)) {
            sandbox.view.has_mounts = may_mount && *name == SandboxName::Landlock;
            let mut outcome = sandbox.probe(*jail, sandbox.view.now(Access::Write));
            if outcome.is_err() && std::mem::take(&mut sandbox.view.has_mounts) {
                outcome = sandbox.probe(*jail, sandbox.view.now(Access::Write));
            }
            match outcome {
                Ok(()) => return Ok(Self { jail: Some((*name, *jail)), ..sandbox }),
                Err(error) => failure = error,
            }
        }
        match wanted {
            SandboxName::Auto | SandboxName::Off => Ok(sandbox),
            _ => bail!("the chosen sandbox can't be used ({failure:#}); try --sandbox auto"),
        }
    }

    fn probe(&self, jail: Jail, view: View) -> Result<()> {
        let scratch = ScratchFolder::new()?;
        let view = View { scratch: scratch.path().into(), ..view };
        let output = jail("exit 0", &view, self.settings.network)?.current_dir(&view.workspace).output()?;
        anyhow::ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
        Ok(())
    }

    /// Whether the sandbox can put something else in the place of a path.
    fn has_mounts(&self) -> bool {
        self.view.has_mounts || self.jail.is_some_and(|(kind, _)| kind == SandboxName::Bubblewrap)
    }

    /// Whether nothing keeps a command from what is protected inside the workspace, or from other files' permissions.
    fn is_porous(&self) -> bool {
        self.jail.is_none_or(|(kind, _)| kind == SandboxName::Landlock && !self.view.has_mounts)
    }

    /// Whether a command can be given a `Layer`.
    pub fn can_overlay(&self) -> bool {
        *self.can_overlay.get_or_init(|| self.settings.mounts && self.has_mounts() && self.try_overlay().is_ok())
    }

    fn try_overlay(&self) -> Result<()> {
        let (root, user) = (&self.view.workspace, nix::unistd::geteuid());
        // In a user namespace, a file of another user or group can't be copied to the layer.
        let status = root.metadata()?;
        anyhow::ensure!(user.is_root() || (status.uid(), status.gid()) == (user.into(), nix::unistd::getegid().into()));
        // An overlay would hide what is mounted inside the workspace.
        let inside = format!("{}/", root.display()).replace(' ', "\\040");
        let table = String::from_utf8_lossy(&std::fs::read("/proc/self/mountinfo")?).into_owned();
        anyhow::ensure!(!table.lines().filter_map(|line| line.split(' ').nth(4)).any(|at| at.starts_with(&inside)));

        let scratch = ScratchFolder::new()?;
        let layer = Layer { upper: scratch.subfolder("upper")?, work: scratch.subfolder("work")? };
        xattr::set(scratch.path(), "user.probe", b"")?;
        self.probe(
            self.jail.context("there is no sandbox")?.1,
            View { layer: Some(layer), ..self.view.now(Access::Write) },
        )
    }

    /// Gives a command the session's `/tmp`, and its network if the system allows one.
    fn join_session(&self, view: &mut View) -> Result<()> {
        self.session.clear_ways_to(view.rules.keys().chain(view.links.keys()))?;
        view.scratch = self.session.tmp.path().into();
        #[cfg(target_os = "linux")]
        if !self.settings.network && self.has_mounts() {
            let make = || {
                let loopback = Some(std::sync::Arc::new(loopback::Loopback::new().ok()?));
                let view = View { loopback: loopback.clone(), ..self.view.now(Access::Write) };
                self.probe(self.jail?.1, view).ok().and(loopback)
            };
            view.loopback = self.session.loopback.get_or_init(make).clone();
        }
        Ok(())
    }

    /// Whether the session's commands can reach a server that one of them has started.
    pub fn shares_localhost(&self) -> bool {
        #[cfg(target_os = "linux")]
        if self.session.loopback.get().is_some_and(Option::is_some) {
            return true;
        }
        self.settings.network || !self.confines()
    }

    /// The same sandbox around a copy of the workspace. The workspace itself is hidden, but for its `linked` folders.
    pub fn around(&self, copy: &Path, linked: &[PathBuf]) -> Result<Self> {
        let mut settings = self.settings.clone();
        settings.state.push(self.view.workspace.clone());
        settings.read.extend(linked.iter().cloned());
        let sandbox = Self::new(settings, copy)?;
        anyhow::ensure!(sandbox.confines() == self.confines(), "the sandbox does not work around a copy");
        Ok(sandbox)
    }

    /// Python tells a changed file by its size and its second, which two versions of it may share.
    pub fn forget_bytecode(&self) {
        let relative = self.view.workspace.strip_prefix("/").unwrap_or(&self.view.workspace);
        // A command could have made this a link to anywhere.
        let folder = self.temporary.path().join(variables::BYTECODE).join(relative);
        if folder.canonicalize().is_ok_and(|real| real == folder) {
            let _ = std::fs::remove_dir_all(folder);
        }
    }

    /// A path outside the workspace whose permissions or times a command would change, where nothing stops that.
    pub fn retouched_outside(&self, command: &str) -> Option<PathBuf> {
        let (script, workspace) = (Script::parse(command), Workspace::at(self.view.workspace.clone()));
        let mut paths = script.retouched().flat_map(|word| workspace.touched_anywhere(word, Touch::Write));
        let outside = paths.find(|(path, _)| path.exists() && self.view.access(path) < Access::Write);
        outside.map(|(path, _)| path).filter(|_| self.confines() && self.is_porous())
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

    /// The paths in the workspace that a command's words name. Whether it writes them is seldom known. It begins in
    /// `folder`, and may go back to the top.
    pub fn named_by(&self, command: &str, folder: &Path) -> Vec<(PathBuf, Touch)> {
        let (script, workspace) = (Script::parse(command), Workspace::at(self.view.workspace.clone()));
        let touched = |word: &str, touch: Touch| {
            let mut paths = workspace.touched(word, touch);
            if folder != workspace.root() && !word.starts_with('/') {
                paths.extend(workspace.touched(&folder.join(word).to_string_lossy(), touch));
            }
            paths
        };
        let written = script.written.iter().flat_map(|word| touched(word, Touch::Write));
        let named = script.words().flat_map(|word| touched(word, Touch::Read)).filter_map(|(path, touch)| {
            let is_protected = self.rules.is_protected(super::SHELL, &path, path.strip_prefix(workspace.root()).ok()?);
            // Where the sandbox can't keep it from being written, any mention counts as a write.
            let is_open = is_protected && (!path.exists() || self.is_porous());
            (is_open || path.exists()).then_some((path, if is_open { Touch::Write } else { touch }))
        });
        // No sandbox can guard a path that is not there yet.
        let is_ruled =
            |path: &Path| matches!(self.rules.ground(super::SHELL, path, Touch::Write), Some(Ground::Rule(_)));
        let made = script.made().flat_map(|word| touched(word, Touch::Write));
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
            Some(_) if self.is_porous() => ("under Landlock", "changing", Access::Read),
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

    /// With a `layer`, what `script` writes to the workspace goes there instead.
    pub fn launch(&self, script: &str, workspace: Access, layer: Option<Layer>) -> Result<Launch> {
        self.launch_in(None, script, workspace, layer)
    }

    /// As `launch`. With a `turn`, the command is one of the session's.
    pub fn launch_in(
        &self,
        turn: Option<&ShellTurn>,
        script: &str,
        workspace: Access,
        layer: Option<Layer>,
    ) -> Result<Launch> {
        let own_folder = ScratchFolder::new()?;
        let named = self.named_by(script, turn.map_or(&self.view.workspace, |turn| &turn.before.folder));
        let script = &turn.map_or(script.into(), |turn| turn.script(script));
        let mut scratch = vec![self.temporary.path().into(), own_folder.path().into(), self.session.tmp.path().into()];
        scratch.extend(layer.as_ref().map(|layer| layer.upper.clone()));
        let (mut git_settings, mut hidden) = (Vec::new(), Vec::new());
        let mut command = match self.jail {
            Some((_, jail)) => {
                let mut view =
                    View { layer, scratch: own_folder.subfolder("tmp")?, ..self.view_for(&named, workspace) };
                if self.has_mounts() {
                    git_settings = stand_ins::add(&mut view, own_folder.path(), &self.git.attributes)?;
                }
                if turn.is_some() {
                    self.join_session(&mut view)?;
                }
                let is_ours = |path: &&PathBuf| self.rules.state.contains(path);
                let paths = view.hidden_inside().filter(|path| !is_ours(path));
                hidden.extend(paths.filter_map(|path| path.strip_prefix(&view.workspace).ok()).map(PathBuf::from));
                jail(script, &view, self.settings.network)?
            }
            None => shell(script),
        };
        if self.settings.kind != SandboxName::Off {
            command.env_clear().envs(variables::of_git_settings(&git_settings)).envs(self.variables.clone());
        }
        command.envs(turn.into_iter().flat_map(ShellTurn::variables)).current_dir(&self.view.workspace);
        Ok(Launch { command, scratch, hidden, own_folder })
    }

    fn view_for(&self, named: &[(PathBuf, Touch)], workspace: Access) -> View {
        let mut view = self.view.now(workspace);
        for (path, access) in self.rules.guarded().0 {
            // The policy has asked about a file that a command names.
            let is_revealed = access == Access::Hidden && named.iter().any(|(name, _)| *name == path);
            let is_written =
                named.contains(&(path.clone(), Touch::Write)) && !self.rules.is_protected(super::SHELL, &path, &path);
            let access = if is_revealed { Access::Read } else { access };
            if access < view.access(&path) && !is_written && !path.is_symlink() {
                view.loose.extend(self.rules.is_secret_anywhere(&path).then(|| path.clone()));
                view.rules.insert(path, access);
            }
        }
        view
    }
}

/// Models write for bash.
fn interpreter() -> &'static str {
    ["/bin/bash", "/usr/bin/bash"].into_iter().find(|path| Path::new(path).exists()).unwrap_or("/bin/sh")
}

fn shell(script: &str) -> Command {
    let mut command = family::founder(interpreter());
    command.args(["-c", script]).stdin(Stdio::null());
    command
}
