//! A network with nothing in it but a loopback address, which the commands of one session share.

use super::mounts::Identity;
use anyhow::Result;
use nix::sched::{CloneFlags, setns};
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

/// The namespaces last as long as these files are open.
pub struct Loopback {
    /// `None` if we may make a network without a user namespace.
    user: Option<File>,
    network: File,
}

impl Loopback {
    #[allow(unsafe_code)]
    pub fn new() -> Result<Self> {
        let (mut command, identity) = (Command::new("/bin/sh"), Identity::ours());
        command.args(["-c", "read line"]).env_clear().stdin(Stdio::piped());
        // SAFETY: the closure runs between fork and exec, and only makes system calls on data that was prepared.
        unsafe { command.pre_exec(move || identity.unshare(CloneFlags::CLONE_NEWNET).and_then(|()| bring_up())) };
        let mut holder = command.spawn()?;
        let [user, network] = ["user", "net"].map(|kind| File::open(format!("/proc/{}/ns/{kind}", holder.id())));
        holder.wait()?;
        let user = user?;
        let is_own = user.metadata()?.ino() == std::fs::metadata("/proc/self/ns/user")?.ino();
        Ok(Self { user: if is_own { None } else { Some(user) }, network: network? })
    }

    /// Runs in a command's process, between fork and exec.
    pub fn enter(&self) -> io::Result<()> {
        if let Some(user) = &self.user {
            setns(user, CloneFlags::CLONE_NEWUSER)?;
        }
        Ok(setns(&self.network, CloneFlags::CLONE_NEWNET)?)
    }
}

/// A new network's loopback interface is down.
#[allow(unsafe_code)]
fn bring_up() -> io::Result<()> {
    let checked = |status: i32| if status < 0 { Err(io::Error::last_os_error()) } else { Ok(status) };
    // SAFETY: the call takes no pointer, and nothing else owns the descriptor that it gives.
    let socket = unsafe { OwnedFd::from_raw_fd(checked(libc::socket(libc::AF_INET, libc::SOCK_DGRAM, 0))?) };
    // SAFETY: all zeros is a valid `ifreq`.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
    request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
    // SAFETY: this request reads one `ifreq`, which outlives the call.
    checked(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request) }).map(drop)
}
