//! A sandbox of namespaces. It alone can protect paths inside the workspace, and offer a loopback network.

use super::view::{Access, View};
use super::{SHELL, family, seccomp};
use anyhow::{Context, Result};
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;

/// A shell moves the filter from standard input to a descriptor of its own.
const LAUNCH: &str = r#"exec "$0" --seccomp 3 "$@" 3<&0 </dev/null"#;

pub fn command(script: &str, view: &View, network: bool) -> Result<Command> {
    let (filter, mut writer) = std::io::pipe()?;
    writer.write_all(&seccomp::bytes(&seccomp::denials(seccomp::Sockets::Internet)?))?;

    let mut command = family::founder(SHELL);
    command.args(["-c", LAUNCH]).arg(program(view)?).stdin(filter);
    command.args(["--unshare-all", "--die-with-parent", "--cap-drop", "ALL"]).args(network.then_some("--share-net"));
    command.args(["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--remount-ro", "/proc"]);
    let mut emptied = Vec::new();
    // A mount point can't be renamed, so the folders above a protected path become ones too.
    let mut rules = view.rules.clone();
    for (path, _) in view.rules.iter().filter(|(_, access)| **access < Access::Write) {
        rules.extend(
            path.ancestors()
                .filter(|folder| view.access(folder) == Access::Write)
                .map(|folder| (folder.into(), Access::Write)),
        );
    }
    for (path, access) in &rules {
        match access {
            Access::Write => command.arg("--bind").args([path, path]),
            Access::Read => command.arg("--ro-bind").args([path, path]),
            Access::Hidden if path.is_dir() => {
                emptied.push(path);
                command.arg("--tmpfs").arg(path)
            }
            Access::Hidden => command.args(["--ro-bind", "/dev/null"]).arg(path),
        };
    }
    for (link, target) in view.links.iter().filter(|(link, _)| view.access(link) == Access::Hidden) {
        command.arg("--symlink").args([target, link]);
    }
    // Many programs write to /tmp whatever TMPDIR says, so the empty one stays writable.
    for path in emptied.into_iter().filter(|path| *path != "/tmp") {
        command.arg("--remount-ro").arg(path);
    }
    command.args(["--", SHELL, "-c", script]);
    Ok(command)
}

/// Never one that a command could have put there.
fn program(view: &View) -> Result<PathBuf> {
    let folders = std::env::var_os("PATH").unwrap_or_default();
    let absolute = std::env::split_paths(&folders).filter(|folder| folder.is_absolute());
    let mut found = absolute.filter_map(|folder| folder.join("bwrap").canonicalize().ok());
    found
        .find(|path| !path.starts_with(&view.workspace) && view.access(path) != Access::Write)
        .context("bwrap is not installed")
}
