//! Gives a command mounts of its own: an overlay that catches what it writes to the workspace, and for Landlock the
//! limits that only mounts can set.

use super::view::{Access, Layer, View};
use anyhow::Result;
use nix::fcntl::{OFlag, open};
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use nix::sys::stat::Mode;
use nix::unistd::{chdir, getegid, geteuid, write};
use std::ffi::{CStr, CString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

const NONE: Option<&CStr> = None;

enum Operation {
    Overlay { options: CString },
    Bind { source: CString, target: CString },
    Empty { target: CString },
    SetReadOnly { target: CString, is_read_only: bool },
}

/// All is worked out beforehand, since nothing may be allocated between fork and exec.
pub struct Mounts {
    workspace: CString,
    identity: Identity,
    operations: Vec<Operation>,
}

/// What a process has to write to stay the same user in a new user namespace.
pub struct Identity([(&'static CStr, String); 3]);

impl Identity {
    pub fn ours() -> Self {
        let (user, group) = (geteuid(), getegid());
        Self([
            (c"/proc/self/setgroups", "deny".into()),
            (c"/proc/self/uid_map", format!("{user} {user} 1")),
            (c"/proc/self/gid_map", format!("{group} {group} 1")),
        ])
    }

    /// Moves this process to a new namespace of that kind, inside a new user namespace if it has no right to otherwise.
    pub fn unshare(&self, kind: CloneFlags) -> io::Result<()> {
        if unshare(kind).is_err() {
            unshare(CloneFlags::CLONE_NEWUSER | kind)?;
            for (file, text) in &self.0 {
                write(open(*file, OFlag::O_WRONLY | OFlag::O_CLOEXEC, Mode::empty())?, text.as_bytes())?;
            }
        }
        Ok(())
    }
}

pub fn c_path(path: &Path) -> Result<CString> {
    Ok(CString::new(path.as_os_str().as_bytes())?)
}

impl Mounts {
    /// Only the overlay, if the view has one.
    pub fn new(view: &View) -> Result<Self> {
        let mut operations = Vec::new();
        if let Some(Layer { upper, work }) = &view.layer {
            // The workspace is the working folder, so its name needs no escapes.
            let options = format!("lowerdir=.,upperdir={},workdir={}", upper.display(), work.display());
            operations.push(Operation::Overlay { options: CString::new(options + ",userxattr,index=off,volatile")? });
        }
        Ok(Self { workspace: c_path(&view.workspace)?, identity: Identity::ours(), operations })
    }

    /// Also makes all read-only that the view does not let be written, and enforces its rules inside the workspace.
    pub fn enforcing(view: &View) -> Result<Self> {
        let mut mounts = Self::new(view)?;
        let operations = &mut mounts.operations;
        operations.push(Operation::SetReadOnly { target: c"/".into(), is_read_only: true });
        for (path, access) in &view.with_anchors() {
            let target = c_path(path)?;
            let source = match (access, view.stand_ins.get(path)) {
                (Access::Write, _) => target.clone(),
                _ if !view.is_inside(path) => continue,
                (Access::Read, _) => target.clone(),
                (Access::Hidden, Some(stand_in)) => c_path(stand_in)?,
                (Access::Hidden, None) if path.is_dir() => {
                    operations.push(Operation::Empty { target });
                    continue;
                }
                (Access::Hidden, None) => c"/dev/null".into(),
            };
            operations.push(Operation::Bind { source, target: target.clone() });
            operations.push(Operation::SetReadOnly { target, is_read_only: *access < Access::Write });
        }
        Ok(mounts)
    }

    /// Runs in the command's process, whose working folder is the workspace.
    pub fn enter(&self) -> io::Result<()> {
        self.identity.unshare(CloneFlags::CLONE_NEWNS)?;
        mount(NONE, c"/", NONE, MsFlags::MS_REC | MsFlags::MS_PRIVATE, NONE)?;
        for operation in &self.operations {
            match operation {
                Operation::Overlay { options } => {
                    mount(Some(c"overlay"), &*self.workspace, Some(c"overlay"), MsFlags::empty(), Some(&**options))?
                }
                Operation::Bind { source, target } => {
                    mount(Some(&**source), &**target, NONE, MsFlags::MS_BIND | MsFlags::MS_REC, NONE)?
                }
                Operation::Empty { target } => {
                    mount(Some(c"tmpfs"), &**target, Some(c"tmpfs"), MsFlags::MS_RDONLY, NONE)?
                }
                Operation::SetReadOnly { target, is_read_only: true } => set_read_only(target, true)?,
                // What was read-only for us stays so.
                Operation::SetReadOnly { target, is_read_only: false } => _ = set_read_only(target, false),
            }
        }
        Ok(chdir(&*self.workspace)?)
    }
}

/// For the mount at `target` and all below it.
#[allow(unsafe_code)]
fn set_read_only(target: &CStr, is_read_only: bool) -> io::Result<()> {
    const READ_ONLY: u64 = 1;
    let attributes: [u64; 4] = if is_read_only { [READ_ONLY, 0, 0, 0] } else { [0, READ_ONLY, 0, 0] };
    let (path, size) = (target.as_ptr(), size_of_val(&attributes));
    // SAFETY: the path ends in a NUL, the array has the layout of `struct mount_attr`, and both outlive the call.
    let status = unsafe {
        libc::syscall(libc::SYS_mount_setattr, libc::AT_FDCWD, path, libc::AT_RECURSIVE, attributes.as_ptr(), size)
    };
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
