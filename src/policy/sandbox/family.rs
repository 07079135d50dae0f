//! A command with all the processes that it starts.

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::{Pid, setsid};
use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

/// A family that forks as fast as it is killed is left to the next round.
const KILL_ROUNDS: usize = 100;
/// Waits for its input to end, which it does when we die, and then kills a process group and a session.
const WATCHDOG: &str = r#"read line; kill -s KILL -- "-$0"; pkill -KILL -s "$0""#;

/// A command that will lead a session of its own, which also parts it from our terminal.
#[allow(unsafe_code)]
pub fn founder(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    // SAFETY: the closure runs between fork and exec, and makes one system call without allocating.
    unsafe { command.pre_exec(|| Ok(setsid().map(drop)?)) };
    command
}

/// Dropping it kills every member, however the command ended.
pub struct Family {
    session: i32,
    watchdog: Option<Child>,
}

struct Process {
    id: i32,
    parent: i32,
    session: i32,
}

impl Family {
    pub fn of(founder: u32) -> Self {
        Self { session: founder as i32, watchdog: None }
    }

    /// Its members are killed even if we are killed first.
    pub fn watched(first: u32) -> std::io::Result<Self> {
        let mut family = Self::of(first);
        let mut watchdog = founder("/bin/sh");
        watchdog.args(["-c", WATCHDOG, &first.to_string()]).env_clear().env("PATH", "/usr/bin:/bin").current_dir("/");
        family.watchdog = Some(watchdog.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?);
        Ok(family)
    }

    /// The living processes of its session, and their descendants. Without `/proc`, none is known.
    pub fn members(&self) -> HashSet<i32> {
        let all: Vec<_> = std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(process).collect();
        let mut members = HashSet::new();
        loop {
            let known = members.len();
            for Process { id, parent, session } in &all {
                if *session == self.session || members.contains(parent) {
                    members.insert(*id);
                }
            }
            if members.len() == known {
                return members;
            }
        }
    }

    /// Stops its members where they are, or lets them go on.
    pub fn set_paused(&self, is_paused: bool) {
        let signal = if is_paused { Signal::SIGSTOP } else { Signal::SIGCONT };
        self.members().into_iter().for_each(|id| _ = kill(Pid::from_raw(id), signal));
    }

    /// The memory of those processes that no file backs.
    pub fn memory_bytes(members: &HashSet<i32>) -> u64 {
        let kilobytes = |id: &i32| {
            let status = std::fs::read_to_string(format!("/proc/{id}/status")).ok()?;
            let fields: HashMap<_, _> = status.lines().filter_map(|line| line.split_once(':')).collect();
            let size = |name: &str| fields.get(name)?.trim().trim_end_matches(" kB").parse::<u64>().ok();
            Some(size("RssAnon")? + size("RssShmem")? + size("VmSwap").unwrap_or(0))
        };
        members.iter().filter_map(kilobytes).sum::<u64>() * 1024
    }
}

impl Drop for Family {
    fn drop(&mut self) {
        let _ = killpg(Pid::from_raw(self.session), Signal::SIGKILL);
        let mut killed = HashSet::new();
        for _ in 0..KILL_ROUNDS {
            let new: Vec<_> = self.members().into_iter().filter(|id| killed.insert(*id)).collect();
            if new.is_empty() {
                break;
            }
            new.into_iter().for_each(|id| _ = kill(Pid::from_raw(id), Signal::SIGKILL));
        }
        if let Some(watchdog) = &mut self.watchdog {
            let _ = watchdog.kill().and_then(|()| watchdog.wait());
        }
    }
}

/// Nothing, unless it is a living one.
fn process(entry: std::fs::DirEntry) -> Option<Process> {
    let id = entry.file_name().to_str()?.parse().ok()?;
    let status = std::fs::read(entry.path().join("stat")).ok()?;
    // The fields follow the program's name, which may hold anything.
    let after_name = str::from_utf8(status.rsplit(|byte| *byte == b')').next()?).ok()?;
    match after_name.split_whitespace().take(4).collect::<Vec<_>>()[..] {
        [state, parent, _group, session] if state != "Z" => {
            Some(Process { id, parent: parent.parse().ok()?, session: session.parse().ok()? })
        }
        _ => None,
    }
}
