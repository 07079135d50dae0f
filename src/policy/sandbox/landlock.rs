//! A sandbox that needs only the kernel: Linux 6.2 or later, which is when Landlock learnt to stop truncation.

use super::mounts::{Mounts, c_path};
use super::seccomp::{self, Sockets};
use super::view::{Access, View};
use anyhow::{Context, Result};
use landlock::{
    ABI, Access as _, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset, RulesetAttr,
    RulesetCreatedAttr, Scope,
};
use nix::fcntl::{OFlag, open};
use nix::sys::stat::Mode;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

const VERSION: ABI = ABI::V3;
const DEVICES: &[&str] = &["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];

#[allow(unsafe_code)]
pub fn command(script: &str, view: &View, network: bool) -> Result<Command> {
    let mounts = if view.has_mounts { Some(Mounts::enforcing(view)?) } else { None };
    let mut view = view.clone();
    if mounts.is_some() {
        let workspace = view.workspace.clone();
        view.rules.retain(|path, _| !path.starts_with(&workspace) || *path == workspace);
    }
    let (view, workspace) = (&view, c_path(&view.workspace)?);
    let has_layer = view.layer.is_some();
    let required = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    let required = required.handle_access(AccessFs::from_all(VERSION)).context("this kernel lacks Landlock 3")?;
    let mut ruleset = required.set_compatibility(CompatLevel::BestEffort).scope(Scope::from_all(ABI::V6))?.create()?;
    let mut grants: Vec<_> =
        DEVICES.iter().map(|path| (path.into(), AccessFs::ReadFile | AccessFs::WriteFile)).collect();
    grant(view, Path::new("/"), Access::Read, &mut grants);
    for (path, access) in &view.rules {
        grant(view, path, *access, &mut grants);
    }
    for (path, rights) in grants {
        // What can't be opened by us can't be by the command either.
        if let Ok(opened) = PathFd::new(&path) {
            let rights = if path.is_dir() { rights } else { rights & AccessFs::from_file(VERSION) };
            ruleset = ruleset.add_rule(PathBeneath::new(opened, rights))?;
        }
    }

    let loopback = view.loopback.clone();
    let sockets = if network || loopback.is_some() { Sockets::Internet } else { Sockets::None };
    let filters = [seccomp::denials(sockets)?, seccomp::one_session()?];
    let mut ruleset = Some(ruleset);
    let confine = move || {
        let refused = || io::Error::from(io::ErrorKind::PermissionDenied);
        let mut ruleset = ruleset.take().ok_or_else(refused)?;
        if let Some(loopback) = &loopback {
            loopback.enter()?;
        }
        if let Some(mounts) = &mounts {
            mounts.enter()?;
        }
        if has_layer {
            // A rule is for an inode, and the overlay's are not the workspace's.
            let overlay = open(&*workspace, OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty())?;
            ruleset =
                ruleset.add_rule(PathBeneath::new(overlay, AccessFs::from_all(VERSION))).map_err(|_| refused())?;
        }
        drop_capabilities()?;
        ruleset.restrict_self().map_err(|_| refused())?;
        filters.iter().try_for_each(|filter| seccompiler::apply_filter(filter).map_err(|_| refused()))
    };
    let mut command = super::shell(script);
    // SAFETY: the closure runs between fork and exec. It only makes system calls on data that was prepared above,
    // and neither allocates nor takes a lock.
    unsafe { command.pre_exec(confine) };
    Ok(command)
}

/// Landlock can only grant a folder with all that is in it, so one that holds something hidden is granted entry by entry.
fn grant(view: &View, path: &Path, access: Access, grants: &mut Vec<(PathBuf, BitFlags<AccessFs>)>) {
    let rights = match access {
        Access::Hidden => return,
        Access::Read => AccessFs::from_read(VERSION),
        Access::Write => AccessFs::from_all(VERSION),
    };
    let hides = |(other, access): (&PathBuf, &Access)| *access == Access::Hidden && other.starts_with(path);
    if path != "/" && !view.rules.iter().any(hides) {
        return grants.push((path.into(), rights));
    }
    if path.starts_with(&view.workspace) {
        grants.push((path.into(), AccessFs::ReadDir.into()));
    }
    for entry in crate::files::entries(path).unwrap_or_default() {
        if !entry.is_symlink() && !view.rules.contains_key(&entry) && entry != Path::new("/dev") {
            grant(view, &entry, access, grants);
        }
    }
}

/// Root keeps its user id, but none of its powers. Landlock's `no_new_privs` stops exec from giving them back.
#[allow(unsafe_code)]
fn drop_capabilities() -> io::Result<()> {
    const VERSION_3: u32 = 0x2008_0522;
    let (mut header, empty_sets) = ([VERSION_3, 0], [0u32; 6]);
    // SAFETY: these arrays have the layouts of capset's header and of its two data structures, and outlive the call.
    let status = unsafe { libc::syscall(libc::SYS_capset, header.as_mut_ptr(), empty_sets.as_ptr()) };
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
