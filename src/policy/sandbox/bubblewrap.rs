//! A sandbox of namespaces. It alone can give a command its own `/tmp` and its own processes.

use super::mounts::Mounts;
use super::view::{Access, View};
use super::{family, interpreter, seccomp};
use anyhow::{Context, Result};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

/// A shell moves the filter from standard input to a descriptor of its own.
const LAUNCH: &str = r#"exec "$0" --seccomp 3 "$@" 3<&0 </dev/null"#;

#[allow(unsafe_code)]
pub fn command(script: &str, view: &View, network: bool) -> Result<Command> {
    let (filter, mut writer) = std::io::pipe()?;
    writer.write_all(&seccomp::bytes(&seccomp::denials(seccomp::Sockets::Internet)?))?;

    let mut command = family::founder("/bin/sh");
    if let Some(loopback) = view.loopback.clone() {
        // SAFETY: the closure runs between fork and exec, and only makes system calls on files that are open.
        unsafe { command.pre_exec(move || loopback.enter()) };
    }
    if view.layer.is_some() {
        let mounts = Mounts::new(view)?;
        // SAFETY: the closure runs between fork and exec, and only makes system calls on data that was prepared.
        unsafe { command.pre_exec(move || mounts.enter()) };
    }
    command.args(["-c", LAUNCH]).arg(program(view)?).stdin(filter);
    // The namespace outlives the shell, so that a job in the background can finish. Its `Family` ends it.
    command.args(["--unshare-all", "--cap-drop", "ALL"]);
    command.args((network || view.loopback.is_some()).then_some("--share-net"));
    command.args(["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--remount-ro", "/proc"]);
    let mut emptied = Vec::new();
    for (path, access) in &view.with_anchors() {
        match access {
            Access::Write => command.arg("--bind").args([path, path]),
            Access::Read => command.arg("--ro-bind").args([path, path]),
            // Many programs write there whatever TMPDIR says.
            Access::Hidden if path == "/tmp" => command.arg("--bind").args([&view.scratch, path]),
            Access::Hidden if view.stand_ins.contains_key(path) => {
                command.arg("--ro-bind").args([&view.stand_ins[path], path])
            }
            Access::Hidden if path.is_dir() => {
                emptied.push(path.clone());
                command.arg("--tmpfs").arg(path)
            }
            Access::Hidden => command.args(["--ro-bind", "/dev/null"]).arg(path),
        };
    }
    for (link, target) in view.links.iter().filter(|(link, _)| view.access(link) == Access::Hidden) {
        command.arg("--symlink").args([target, link]);
    }
    for path in emptied {
        command.arg("--remount-ro").arg(path);
    }
    command.args(["--", interpreter(), "-c", script]);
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
