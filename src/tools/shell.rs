//! Running a shell command.

use super::output::HeadAndTail;
use super::{Action, Builtin, Environment};
use crate::config::Allow;
use anyhow::{Context, Result, bail};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;
use tokio::time::{sleep, timeout};

const STOP_POLL: Duration = Duration::from_millis(25);
/// How long output is awaited from a process that left the command's group.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(200);

/// Run a shell command and get its output. Use it to run programs, and to move, delete or count.
#[derive(serde::Deserialize, schemars::JsonSchema)]
pub struct Shell {
    command: String,
}

impl Builtin for Shell {
    const NAME: &'static str = "shell";

    fn prepare(self, environment: &Environment) -> Result<Action> {
        let (environment, preview) = (environment.clone(), Some(format!("$ {}\n", self.command)));
        let run = move |stop: &AtomicBool| {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            runtime.block_on(execute(&self.command, &environment, stop))
        };
        Ok(Action { needs: Allow::All, preview, run: Box::new(run) })
    }
}

/// Kills a command's whole process group, however the command ends.
struct Group(Pid);

impl Drop for Group {
    fn drop(&mut self) {
        let _ = killpg(self.0, Signal::SIGKILL);
    }
}

async fn execute(command: &str, environment: &Environment, stop: &AtomicBool) -> Result<String> {
    // One pipe for both streams keeps their order.
    let (reader, writer) = std::io::pipe()?;
    let mut child = tokio::process::Command::new("/bin/sh")
        .args(["-c", command])
        .current_dir(environment.workspace.root())
        .stdin(Stdio::null())
        .stdout(writer.try_clone()?)
        .stderr(writer)
        .process_group(0)
        .spawn()
        .context("can't start the shell")?;
    let group = child.id().map(|id| Group(Pid::from_raw(id as i32)));
    let (mut reader, mut output) = (Receiver::from_owned_fd(reader.into())?, HeadAndTail::default());
    let stopped = async {
        while !stop.load(Ordering::Relaxed) {
            sleep(STOP_POLL).await;
        }
    };
    let failure = tokio::select! {
        status = child.wait() => Some(status?).filter(|status| !status.success()).map(|status| format!("the command failed ({status})")),
        () = sleep(environment.shell_timeout) => Some(format!("the command was killed after {:?}", environment.shell_timeout)),
        () = stopped => Some("the command was stopped by the user".into()),
        never = async { collect(&mut reader, &mut output).await; std::future::pending().await } => never,
    };
    drop(group);
    let _ = timeout(DRAIN_TIMEOUT, async { tokio::join!(collect(&mut reader, &mut output), child.wait()) }).await;
    match (failure, output.finish()) {
        (Some(failure), output) => bail!("{failure}\n{output}"),
        (None, output) if output.trim().is_empty() => Ok("[The command succeeded and printed nothing.]".into()),
        (None, output) => Ok(output),
    }
}

async fn collect(reader: &mut Receiver, output: &mut HeadAndTail) {
    let mut buffer = [0; 16 << 10];
    while let Ok(len @ 1..) = reader.read(&mut buffer).await {
        output.push(&buffer[..len]);
    }
}
