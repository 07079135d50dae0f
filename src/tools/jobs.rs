//! The jobs that the model's commands have left running, such as servers. They end with the session.

use super::process::{Background, excess};
use super::{Action, Builtin, Environment};
use crate::policy::SandboxSettings;
use crate::protocol::tool_names;
use crate::units::brief;
use anyhow::{Result, ensure};
use std::io::Read;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

const POLL: Duration = Duration::from_millis(100);
/// Of the end of what a job has printed since it was last asked.
const KEPT_BYTES: usize = 400_000;
/// Of that, what is added to the result of another command.
const GLANCE_BYTES: usize = 1000;
const MOST_JOBS: usize = 8;

/// A shell command that ends in & goes on as a job, and later commands reach it on localhost. Their ps and kill don't see
/// it. This gives its new output, or stops it.
#[derive(serde::Deserialize, schemars::JsonSchema)]
pub struct ShellJob {
    job: usize,
    #[serde(default)]
    stop: bool,
    /// Seconds to wait for it to end
    wait: Option<u32>,
}

#[derive(Default)]
pub struct Jobs {
    /// Those whose end has not been reported.
    open: Vec<Arc<Mutex<Job>>>,
    begun: usize,
    /// Whether the workspace may hold changes of a job that are not on record yet.
    pub may_have_written: bool,
}

struct Job {
    number: usize,
    command: String,
    /// Once it has ended, words that complete "the job …".
    state: Result<Background, String>,
    unread: Vec<u8>,
}

fn locked(job: &Mutex<Job>) -> MutexGuard<'_, Job> {
    job.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Job {
    fn read(&mut self) {
        if let Ok(background) = &mut self.state {
            // The pipe is empty once that fails.
            let _ = (&background.output).take(16 * KEPT_BYTES as u64).read_to_end(&mut self.unread);
            self.unread.drain(..self.unread.len().saturating_sub(KEPT_BYTES));
        }
    }

    /// Ends it if its processes have, or if they have passed a limit.
    fn watch(&mut self, limits: &SandboxSettings) {
        self.read();
        let Ok(Background { family, disk, .. }) = &mut self.state else { return };
        let members = family.members();
        if members.is_empty() {
            self.end("has ended");
        } else if let Some(reason) = excess(&members, disk, limits) {
            self.end(&reason);
        }
    }

    fn end(&mut self, how: &str) {
        self.read();
        if self.state.is_ok() {
            self.state = Err(how.into());
        }
    }

    /// How it stands, and up to `most` bytes of the end of its new output.
    fn report(&mut self, most: usize) -> String {
        self.read();
        let state = self.state.as_ref().map_or_else(String::as_str, |_| "is running; shell_job stops it");
        let heading = format!("Job {} (`{}`) {state}.", self.number, brief(&self.command, 60));
        let unread = String::from_utf8_lossy(&self.unread).into_owned();
        let start = unread.ceil_char_boundary(unread.len().saturating_sub(most));
        if start > 0 {
            return format!(
                "{heading} Its new output, which shell_job gives whole, ends:\n{}",
                unread[start..].trim_end()
            );
        }
        self.unread.clear();
        if unread.trim().is_empty() { heading } else { format!("{heading} Its new output:\n{}", unread.trim_end()) }
    }

    fn is_over(&self) -> bool {
        self.state.is_err() && self.unread.is_empty()
    }
}

impl Jobs {
    pub fn are_running(&self) -> bool {
        self.open.iter().any(|job| locked(job).state.is_ok())
    }

    pub(super) fn check_room(&self) -> Result<()> {
        let running = self.open.iter().filter(|job| locked(job).state.is_ok()).count();
        ensure!(running < MOST_JOBS, "{MOST_JOBS} jobs are running already; stop one with shell_job");
        Ok(())
    }

    /// Keeps `background` within `limits`, but for that on time.
    pub(super) fn adopt(&mut self, command: &str, background: Background, limits: SandboxSettings) -> Result<()> {
        self.begun += 1;
        let job = Job { number: self.begun, command: command.into(), state: Ok(background), unread: Vec::new() };
        let job = Arc::new(Mutex::new(job));
        let watched = Arc::downgrade(&job);
        std::thread::Builder::new().name("sconce-job".into()).spawn(move || {
            while watched.upgrade().map(|job| locked(&job).watch(&limits)).is_some() {
                std::thread::sleep(POLL);
            }
        })?;
        self.open.push(job);
        Ok(())
    }

    /// A few lines on each job, for the result of a command.
    pub(super) fn news(&mut self) -> Vec<String> {
        let news = self.open.iter().map(|job| locked(job).report(GLANCE_BYTES)).collect();
        self.open.retain(|job| !locked(job).is_over());
        news
    }

    pub fn set_paused(&self, is_paused: bool) {
        for job in &self.open {
            if let Ok(background) = &locked(job).state {
                background.family.set_paused(is_paused);
            }
        }
    }

    /// `how` completes "the job …".
    pub fn end_all(&self, how: &str) {
        self.open.iter().for_each(|job| locked(job).end(how));
    }
}

impl Drop for Jobs {
    fn drop(&mut self) {
        self.end_all("has ended with the session");
    }
}

impl Builtin for ShellJob {
    const NAME: &'static str = tool_names::SHELL_JOB;

    fn prepare(self, environment: &Environment) -> Result<Action> {
        let Some(job) = environment.jobs().open.iter().find(|job| locked(job).number == self.job).cloned() else {
            let has_ended = (1..=environment.jobs().begun).contains(&self.job);
            ensure!(has_ended, "there is no job {}; a shell command that ends in & starts one", self.job);
            return Ok(Action::reading(move |_| Ok(format!("Job {} has ended.", self.job))));
        };
        let patience =
            Duration::from_secs(self.wait.unwrap_or(0).into()).min(environment.sandbox.settings.longest_timeout);
        let environment = environment.clone();
        Ok(Action::reading(move |stop| {
            let start = Instant::now();
            while start.elapsed() < patience && locked(&job).state.is_ok() && !stop.load(Ordering::Relaxed) {
                std::thread::sleep(POLL);
            }
            if self.stop {
                locked(&job).end("was stopped");
            }
            environment.masks.survey();
            let report = locked(&job).report(usize::MAX);
            environment.jobs().open.retain(|other| !Arc::ptr_eq(other, &job) || !locked(other).is_over());
            Ok(report)
        }))
    }
}
