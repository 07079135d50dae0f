//! Runs a shell command, so that what it changes can be listed and undone. It does what it would do in the user's own
//! shell, or its result says how it differed.

use super::differences;
use super::process::{Exit, Leftovers, run_launch};
use super::{Action, Audience, Builtin, Data, Environment, Output, Ran};
use crate::config::Allow;
use crate::policy::{Access, Layer, SandboxSettings, Script, ShellTurn};
use crate::protocol::tool_names;
use crate::stage::{Overlay, Stage};
use anyhow::{Result, bail};
use std::num::NonZeroU64;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

/// Of the end of a command's output, for the harness to read.
const KEPT_BYTES: usize = 400_000;
/// How long the jobs that a command has left in the background get to finish, where they can't be kept.
pub(super) const GRACE: Duration = Duration::from_secs(5);
/// How long a job that is kept gets to start, so that the result has its first output or its failure.
const START: Duration = Duration::from_secs(2);

/// Run a bash command, and get its output. The folder, variables and /tmp last from one command to the next; only the
/// shell sees them. There is no terminal and, unless the user allows it, no internet.
#[derive(serde::Deserialize, schemars::JsonSchema)]
pub struct Shell {
    command: String,
    /// Seconds; 120 by default
    timeout: Option<NonZeroU64>,
}

/// A command that is about to run.
struct Order {
    command: String,
    environment: Environment,
    limits: SandboxSettings,
    /// `None` for a workflow's command, which is no part of the model's session.
    turn: Option<ShellTurn>,
}

impl Builtin for Shell {
    const NAME: &'static str = tool_names::SHELL;
    const NEEDS: Allow = Allow::All;

    fn prepare(self, environment: &Environment) -> Result<Action> {
        let (Self { command, timeout }, sandbox) = (self, &environment.sandbox);
        let only_reads = environment.shell_access < Access::Write && sandbox.confines();
        // A job has to see later changes, and later commands have to see what it writes.
        let starts_job = environment.audience == Audience::Model && Script::parse(&command).leaves_jobs();
        if starts_job {
            environment.jobs().check_room()?;
        }
        let is_in_place = starts_job || !sandbox.can_overlay() || environment.grounds().in_place.contains(&command);
        let refusal =
            if is_in_place && !only_reads { environment.grounds().mirror(environment)?.survey().err() } else { None };
        let risks = Vec::from_iter(refusal.map(|cause| format!("undo can't cover this command, since {cause}")));
        let is_covered = risks.is_empty();

        let mut limits = sandbox.settings.clone();
        if let Some(seconds) = timeout {
            limits.timeout = Duration::from_secs(seconds.get()).min(limits.longest_timeout);
        }
        let turn =
            (environment.audience != Audience::Workflow).then(|| sandbox.session.turn(environment.shell().clone()));
        let folder = turn.as_ref().map_or(environment.workspace.root(), |turn| &turn.before.folder).to_owned();
        let order = Order { command: command.clone(), environment: environment.clone(), limits, turn };
        let remark = if only_reads { "(it can only read the workspace)\n" } else { "" };
        let action = command_action(environment, &command, &folder, remark, move |stop| {
            let (mut exit, changes) = if only_reads {
                let exit = order.run(Access::Read, None, Leftovers::Killed(GRACE), stop)?;
                (exit, Some(Stage::new(&order.environment.workspace)))
            } else if !is_in_place {
                order.on_an_overlay(stop)?
            } else if is_covered {
                order.in_place(stop)?
            } else {
                (order.in_the_workspace(stop)?, None)
            };
            order.finish(&mut exit);
            Ok((exit, changes))
        });
        Ok(Action { risks, ..action })
    }
}

impl Order {
    fn run(&self, access: Access, layer: Option<Layer>, leftovers: Leftovers, stop: &AtomicBool) -> Result<Exit> {
        let launch = self.environment.sandbox.launch_in(self.turn.as_ref(), &self.command, access, layer)?;
        run_launch(launch, &self.limits, leftovers, stop)
    }

    /// Where an overlay turns out not to do what the workspace itself would, that run is dropped, and there is another.
    fn on_an_overlay(&self, stop: &AtomicBool) -> Result<(Exit, Option<Stage>)> {
        let Self { environment, command, limits, .. } = self;
        let (unchanged, session) = (Stage::new(&environment.workspace), &environment.sandbox.session);
        let (overlay, tmp_before) = (Overlay::new(&unchanged)?, session.tmp_contents());
        let mut exit = self.run(Access::Write, Some(overlay.layer.clone()), Leftovers::Killed(GRACE), stop)?;
        if exit.status.is_err() {
            // A command that was killed has left its work half done.
            exit.remarks.push("None of its changes were kept.".into());
            return Ok((exit, Some(unchanged)));
        } else if !exit.left_running.is_empty() && environment.audience == Audience::Model {
            environment.grounds().in_place.insert(command.clone());
            exit.remarks.push("To keep that running as a job, run the command again.".into());
        }
        let harvest = overlay.harvest(unchanged.clone())?;
        if let Some(cause) = differences::of_an_overlay(&harvest, command, &exit) {
            environment.grounds().in_place.insert(command.clone());
            let reaches_out = limits.network || !limits.write.is_empty() || environment.jobs().are_running();
            let had_no_effect = !reaches_out && session.tmp_contents() == tmp_before;
            if had_no_effect && environment.grounds().mirror(environment)?.survey().is_ok() {
                return self.in_place(stop);
            }
            exit.status =
                Err(format!("changed no file, because {cause}; run it again, and it will run in the workspace itself"));
        } else if let Some(conflict) = harvest.conflict {
            exit.status = Err(format!("ran, but {conflict}"));
        } else {
            return Ok((exit, Some(harvest.stage)));
        }
        Ok((exit, Some(unchanged)))
    }

    /// A copy of the workspace keeps what it overwrites. The jobs are left paused, until their changes are on record.
    fn in_place(&self, stop: &AtomicBool) -> Result<(Exit, Option<Stage>)> {
        let environment = &self.environment;
        if !environment.jobs().may_have_written {
            environment.sync_mirror()?;
        }
        let exit = self.in_the_workspace(stop)?;
        let mut jobs = environment.jobs();
        jobs.may_have_written |= jobs.are_running();
        jobs.set_paused(true);
        Ok((exit, Some(environment.changes_in_place()?)))
    }

    fn in_the_workspace(&self, stop: &AtomicBool) -> Result<Exit> {
        let environment = &self.environment;
        let leftovers =
            if environment.audience == Audience::Model { Leftovers::Kept(START) } else { Leftovers::Killed(GRACE) };
        let mut exit = self.run(Access::Write, None, leftovers, stop)?;
        if let Some(background) = exit.background.take() {
            exit.left_running.clear();
            environment.jobs().adopt(&self.command, background, self.limits.clone())?;
            if !environment.sandbox.shares_localhost() {
                let remark = "On this system no later command can reach a job's ports, so use a server in the command that starts it.";
                exit.remarks.push(remark.into());
            }
        }
        Ok(exit)
    }

    /// Takes the session on, and tells the model how it stands.
    fn finish(self, exit: &mut Exit) {
        let Self { environment, limits, turn: Some(turn), .. } = self else { return };
        if exit.status.is_err() && exit.time >= limits.timeout && environment.audience == Audience::Model {
            let longer = if limits.timeout < limits.longest_timeout { "Give a longer timeout, or end" } else { "End" };
            exit.remarks.push(format!("{longer} the command with & to leave it running."));
        }
        let mut shell = environment.shell();
        match exit.status.is_ok().then(|| turn.finish()).flatten() {
            Some(state) => *shell = state,
            None => exit.remarks.push("Any cd or variable of this command is forgotten.".into()),
        }
        if shell.folder != environment.workspace.root() {
            exit.remarks.push(format!("The shell is in {}.", environment.workspace.relative(&shell.folder)));
        }
        exit.remarks.extend(environment.jobs().news());
    }
}

/// The command begins in `folder`. `run` gives how it ended, and what it changed.
pub(super) fn command_action(
    environment: &Environment,
    command: &str,
    folder: &Path,
    remark: &str,
    run: impl FnOnce(&AtomicBool) -> Result<(Exit, Option<Stage>)> + Send + 'static,
) -> Action {
    let (sandbox, own, mask) = (&environment.sandbox, environment.clone(), super::mask_in(command).map(String::from));
    let gap = sandbox.gap().map_or(String::new(), |gap| format!("({gap})\n"));
    let workspace = &environment.workspace;
    let place =
        if folder == workspace.root() { String::new() } else { format!("(in {})\n", workspace.relative(folder)) };
    let preview = Some(format!("$ {command}\n{place}{remark}{gap}"));
    let action = Action::reading(move |stop| {
        if let Some(mask) = mask {
            bail!(
                "{mask} is a mask, and a command would take it for the value; have the command read the value from its file"
            );
        }
        let (mut exit, changes) = run(stop)?;
        let is_void = differences::describe(&mut exit, changes.as_ref(), &own.sandbox)?;
        let failure = exit.failure();
        let Exit { status, output: mut text, time, remarks, .. } = exit;
        let output = text[text.ceil_char_boundary(text.len().saturating_sub(KEPT_BYTES))..].to_owned();
        if !output.is_empty() || !remarks.is_empty() {
            own.masks.survey();
        }
        if let Some(failure) = &failure {
            text.insert_str(0, &format!("the command {failure}\n"));
            text += &differences::refusal(&output, &gap).filter(|_| own.sandbox.confines()).unwrap_or_default();
        } else if text.trim().is_empty() {
            text = "[The command succeeded and printed nothing.]".into();
        }
        for remark in &remarks {
            text = format!("{}\n[{remark}]", text.trim_end());
        }
        let ran = Ran { passed: failure.is_none(), ended: status.is_ok(), output, time, changes, is_void, remarks };
        Ok(Output { text, data: Data::Ran(ran.into()) })
    });
    Action {
        needs: Allow::All,
        preview,
        touches: sandbox.named_by(command, folder),
        command: Some(command.into()),
        ..action
    }
}
