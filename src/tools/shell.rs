//! Runs a shell command, so that what it changes can be listed and undone. It does what it would do in the user's own
//! shell, or its result says how it differed.

use super::differences;
use super::process::{Exit, run_launch};
use super::{Action, Builtin, Data, Environment, Output, Ran};
use crate::config::Allow;
use crate::policy::{Access, Layer};
use crate::protocol::tool_names;
use crate::stage::{Overlay, Stage};
use anyhow::{Result, bail};
use std::sync::atomic::AtomicBool;
use std::time::Duration;

/// Of the end of a command's output, for the harness to read.
const KEPT_BYTES: usize = 400_000;
/// How long the jobs that a command has left in the background get to finish.
pub(super) const GRACE: Duration = Duration::from_secs(5);

/// Run a shell command, with no network, and get its output.
#[derive(serde::Deserialize, schemars::JsonSchema)]
pub struct Shell {
    command: String,
}

impl Builtin for Shell {
    const NAME: &'static str = tool_names::SHELL;
    const NEEDS: Allow = Allow::All;

    fn prepare(self, environment: &Environment) -> Result<Action> {
        let (sandbox, own) = (&environment.sandbox, environment.clone());
        let only_reads = environment.shell_access < Access::Write && sandbox.confines();
        let is_in_place = !sandbox.can_overlay() || environment.grounds().in_place.contains(&self.command);
        let refusal =
            if is_in_place && !only_reads { environment.grounds().mirror(environment)?.survey().err() } else { None };
        let risks = Vec::from_iter(refusal.map(|cause| format!("undo can't cover this command, since {cause}")));
        let is_covered = risks.is_empty();
        let remark = if only_reads { "(it can only read the workspace)\n" } else { "" };
        let action = command_action(environment, &self.command.clone(), remark, move |stop| {
            if only_reads {
                Ok((self.run(&own, Access::Read, None, stop)?, Some(Stage::new(&own.workspace))))
            } else if !is_in_place {
                self.on_an_overlay(&own, stop)
            } else if is_covered {
                self.in_place(&own, stop)
            } else {
                Ok((self.run(&own, Access::Write, None, stop)?, None))
            }
        });
        Ok(Action { risks, ..action })
    }
}

impl Shell {
    fn run(&self, environment: &Environment, access: Access, layer: Option<Layer>, stop: &AtomicBool) -> Result<Exit> {
        let sandbox = &environment.sandbox;
        run_launch(sandbox.launch(&self.command, access, layer)?, &sandbox.settings, GRACE, stop)
    }

    /// Where an overlay turns out not to do what the workspace itself would, that run is dropped, and there is another.
    fn on_an_overlay(&self, environment: &Environment, stop: &AtomicBool) -> Result<(Exit, Option<Stage>)> {
        let unchanged = Stage::new(&environment.workspace);
        let overlay = Overlay::new(&unchanged)?;
        let mut exit = self.run(environment, Access::Write, Some(overlay.layer.clone()), stop)?;
        if exit.status.is_err() {
            // A command that was killed has left its work half done.
            exit.remarks.push("None of its changes were kept.".into());
            return Ok((exit, Some(unchanged)));
        }
        let harvest = overlay.harvest(unchanged.clone())?;
        if let Some(cause) = differences::of_an_overlay(&harvest, &self.command, &exit) {
            environment.grounds().in_place.insert(self.command.clone());
            let settings = &environment.sandbox.settings;
            let had_no_effect = !settings.network && settings.write.is_empty();
            if had_no_effect && environment.grounds().mirror(environment)?.survey().is_ok() {
                return self.in_place(environment, stop);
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

    /// A copy of the workspace keeps what it overwrites.
    fn in_place(&self, environment: &Environment, stop: &AtomicBool) -> Result<(Exit, Option<Stage>)> {
        let mut grounds = environment.grounds();
        let mirror = grounds.mirror(environment)?;
        mirror.sync()?;
        Ok((self.run(environment, Access::Write, None, stop)?, Some(mirror.changes_made()?)))
    }
}

/// `run` gives how the command ended, and what it changed.
pub(super) fn command_action(
    environment: &Environment,
    command: &str,
    remark: &str,
    run: impl FnOnce(&AtomicBool) -> Result<(Exit, Option<Stage>)> + Send + 'static,
) -> Action {
    let (sandbox, own, mask) = (&environment.sandbox, environment.clone(), super::mask_in(command).map(String::from));
    let gap = sandbox.gap().map_or(String::new(), |gap| format!("({gap})\n"));
    let preview = Some(format!("$ {command}\n{remark}{gap}"));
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
        if !output.is_empty() {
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
    Action { needs: Allow::All, preview, touches: sandbox.named_by(command), command: Some(command.into()), ..action }
}
