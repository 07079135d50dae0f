//! A command with all the processes that it starts.

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::{Pid, setsid};
use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::process::Command;

/// A family that forks as fast as it is killed is left to the next round.
const KILL_ROUNDS: usize = 100;

/// A command that will lead a session of its own, which also parts it from our terminal.
#[allow(unsafe_code)]
pub fn founder(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    // SAFETY: the closure runs between fork and exec, and makes one system call without allocating.
    unsafe { command.pre_exec(|| Ok(setsid().map(drop)?)) };
    command
}

/// Dropping it kills every member, however the command ended.
pub struct Family(i32);

impl Family {
    pub fn of(founder: u32) -> Self {
        Self(founder as i32)
    }

    /// The living processes of its session, and their descendants. Without `/proc`, none is known.
    pub fn members(&self) -> HashSet<i32> {
        let all: Vec<_> = std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(process).collect();
        let mut members = HashSet::new();
        loop {
            let known = members.len();
            for [id, parent, session] in &all {
                if *session == self.0 || members.contains(parent) {
                    members.insert(*id);
                }
            }
            if members.len() == known {
                return members;
            }
        }
    }
}

impl Drop for Family {
    fn drop(&mut self) {
        let _ = killpg(Pid::from_raw(self.0), Signal::SIGKILL);
        let mut killed = HashSet::new();
        for _ in 0..KILL_ROUNDS {
            let new: Vec<_> = self.members().into_iter().filter(|id| killed.insert(*id)).collect();
            if new.is_empty() {
                break;
            }
            new.into_iter().for_each(|id| _ = kill(Pid::from_raw(id), Signal::SIGKILL));
        }
    }
}

/// A living process's id, parent and session.
fn process(entry: std::fs::DirEntry) -> Option<[i32; 3]> {
    let id = entry.file_name().to_str()?.parse().ok()?;
    let status = std::fs::read(entry.path().join("stat")).ok()?;
    // The fields follow the program's name, which may hold anything.
    let after_name = str::from_utf8(status.rsplit(|byte| *byte == b')').next()?).ok()?;
    match after_name.split_whitespace().take(4).collect::<Vec<_>>()[..] {
        [state, parent, _group, session] if state != "Z" => Some([id, parent.parse().ok()?, session.parse().ok()?]),
        _ => None,
    }
}
