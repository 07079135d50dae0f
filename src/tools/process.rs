//! Runs a program within its limits, and ends all that it starts.

use crate::files::{ScratchFolder, program_name};
use crate::policy::{Access, Family, Launch, Sandbox, SandboxSettings};
use crate::units;
use anyhow::{Context, Result, bail};
use std::collections::{BTreeSet, HashSet};
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::{Command, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;
use tokio::time::{sleep, timeout};

/// A command's processes and memory are measured this often, and not capped outright.
const POLL: Duration = Duration::from_millis(50);
/// How long output is awaited from a process that could not be killed.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(200);

/// What becomes of the jobs that a command leaves in the background, once they have had this long to finish.
#[derive(Clone, Copy)]
pub(super) enum Leftovers {
    Killed(Duration),
    Kept(Duration),
}

/// The processes that a command has left running. Dropping it kills them.
pub(super) struct Background {
    pub family: Family,
    /// Reading it never waits.
    pub output: File,
    pub disk: Disk,
    own_folder: Option<ScratchFolder>,
}

pub struct Exit {
    /// If it was killed, what completes "the command …".
    pub status: Result<ExitStatus, String>,
    pub output: String,
    pub time: Duration,
    /// The programs that were still running in the background when it was cut off.
    pub left_running: BTreeSet<String>,
    /// Those programs, if they were to be kept.
    pub(super) background: Option<Background>,
    /// The paths in the workspace that it could not see.
    pub hidden: Vec<PathBuf>,
    /// Sentences on how it differed from a run in the user's own shell.
    pub remarks: Vec<String>,
}

impl Exit {
    /// Completes "the command …".
    pub fn failure(&self) -> Option<String> {
        match &self.status {
            Ok(status) if status.success() => None,
            Ok(status) => Some(format!("failed ({status})")),
            Err(reason) => Some(reason.clone()),
        }
    }

    /// The output. If it failed, the error holds the reason and the output.
    pub fn into_result(self) -> Result<String> {
        match self.failure() {
            Some(failure) => bail!("the command {failure}\n{}", self.output),
            None => Ok(self.output),
        }
    }
}

/// Runs `script` in the workspace itself, where nothing can take its changes back.
pub fn run_command(script: &str, sandbox: &Sandbox, workspace: Access, stop: &AtomicBool) -> Result<String> {
    run_launch(sandbox.launch(script, workspace, None)?, &sandbox.settings, Leftovers::Killed(Duration::ZERO), stop)?
        .into_result()
}

pub(super) fn run_launch(
    launch: Launch,
    limits: &SandboxSettings,
    leftovers: Leftovers,
    stop: &AtomicBool,
) -> Result<Exit> {
    let Launch { command, scratch, hidden, own_folder } = launch;
    let mut exit = Exit { hidden, ..run_program(command, &scratch, limits, leftovers, stop)? };
    if let Some(background) = &mut exit.background {
        background.own_folder = Some(own_folder);
    }
    Ok(exit)
}

/// `command` is the founder of a family. What is under `scratch` counts as written by it.
pub(super) fn run_program(
    command: Command,
    scratch: &[PathBuf],
    limits: &SandboxSettings,
    leftovers: Leftovers,
    stop: &AtomicBool,
) -> Result<Exit> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(execute(command, scratch, limits, leftovers, stop))
}

async fn execute(
    command: Command,
    scratch: &[PathBuf],
    limits: &SandboxSettings,
    leftovers: Leftovers,
    stop: &AtomicBool,
) -> Result<Exit> {
    // One pipe for both streams keeps their order.
    let ((reader, writer), program) = (std::io::pipe()?, command.get_program().to_owned());
    let (started, mut disk) = (Instant::now(), Disk::new(scratch));
    let mut child = tokio::process::Command::from(command)
        .stdout(writer.try_clone()?)
        .stderr(writer)
        .spawn()
        .with_context(|| format!("can't start {}", program.display()))?;
    let family = Family::watched(child.id().context("the command has no process id")?)?;
    let (mut reader, mut output) = (Receiver::from_owned_fd(reader.into())?, Vec::new());
    let watch = async {
        loop {
            sleep(POLL).await;
            if stop.load(Ordering::Relaxed) {
                break "was stopped".into();
            } else if let Some(reason) = excess(&family.members(), &mut disk, limits) {
                break reason;
            }
        }
    };
    let flood = async {
        if collect(&mut reader, &mut output, limits.output_bytes).await {
            std::future::pending::<()>().await;
        }
    };
    let (Leftovers::Killed(grace) | Leftovers::Kept(grace)) = leftovers;
    let mut left_running = BTreeSet::new();
    let end = async {
        let (status, ended) = (child.wait().await, Instant::now());
        while !grace.is_zero() && !family.members().is_empty() {
            if ended.elapsed() > grace {
                left_running.extend(family.members().into_iter().map(program_name).filter(|name| name != "bwrap"));
                break;
            }
            sleep((ended.elapsed() / 2).min(POLL)).await;
        }
        status
    };
    let status = tokio::select! {
        status = end => Ok(status?),
        () = sleep(limits.timeout) => Err(format!("was killed after {:?}", limits.timeout)),
        () = flood => Err(format!("was killed for printing over {}", units::bytes(limits.output_bytes as u64))),
        reason = watch => Err(reason),
    };
    let mut background = None;
    if matches!(leftovers, Leftovers::Kept(_)) && status.is_ok() && !left_running.is_empty() {
        background = Some(Background { family, output: reader.into_nonblocking_fd()?.into(), disk, own_folder: None });
    } else {
        drop(family);
        let rest = collect(&mut reader, &mut output, limits.output_bytes);
        let _ = timeout(DRAIN_TIMEOUT, async { tokio::join!(rest, child.wait()) }).await;
    }
    let output = String::from_utf8(output).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into());
    let time = started.elapsed();
    Ok(Exit { status, output, time, left_running, background, hidden: Vec::new(), remarks: Vec::new() })
}

/// The limit that these processes have passed, in words that complete "the command …".
pub(super) fn excess(members: &HashSet<i32>, disk: &mut Disk, limits: &SandboxSettings) -> Option<String> {
    if members.len() > limits.processes {
        Some(format!("was killed for running over {} processes", limits.processes))
    } else if Family::memory_bytes(members) > limits.memory_bytes {
        Some(format!("was killed for taking over {} of memory (shell_memory)", units::bytes(limits.memory_bytes)))
    } else if disk.is_over(limits.disk_bytes) {
        Some(format!("was killed for writing over {} (shell_disk)", units::bytes(limits.disk_bytes)))
    } else {
        None
    }
}

/// Whether the stream ended within `limit`.
async fn collect(reader: &mut Receiver, output: &mut Vec<u8>, limit: usize) -> bool {
    while output.len() <= limit && matches!(reader.read_buf(output).await, Ok(1..)) {}
    output.len() <= limit
}

/// Adding up the files is slow, so it is done only when the disk has filled by enough, whoever filled it.
pub(super) struct Disk {
    folders: Vec<PathBuf>,
    measured: u64,
    /// The most that was free since then.
    free: u64,
}

impl Disk {
    fn new(folders: &[PathBuf]) -> Self {
        let mut disk = Self { folders: folders.into(), measured: 0, free: 0 };
        disk.free = disk.free_now();
        disk
    }

    #[allow(clippy::unnecessary_cast, reason = "the counts are narrower on macOS")]
    fn free_now(&self) -> u64 {
        let status = self.folders.first().and_then(|folder| nix::sys::statvfs::statvfs(folder).ok());
        status.map_or(0, |status| status.blocks_free() as u64 * status.fragment_size() as u64)
    }

    fn is_over(&mut self, limit: u64) -> bool {
        let free = self.free_now();
        self.free = self.free.max(free);
        if self.measured + (self.free - free) > limit {
            let entries =
                self.folders.iter().flat_map(|folder| ignore::WalkBuilder::new(folder).standard_filters(false).build());
            self.measured =
                entries.flatten().filter_map(|entry| entry.metadata().ok()).map(|status| status.blocks() * 512).sum();
            self.free = free;
        }
        self.measured > limit
    }
}
