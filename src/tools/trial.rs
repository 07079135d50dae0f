//! Runs a command on a stage. The workspace stays as it is, whatever the command does.

use super::process::{Exit, Leftovers, run_launch};
use super::shell::{GRACE, command_action};
use super::{Action, Environment, differences};
use crate::policy::{Access, Sandbox, SandboxSettings};
use crate::stage::{Mirror, Overlay, Stage};
use anyhow::{Context, Result};
use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

/// What commands run on, kept from one to the next.
#[derive(Default)]
pub struct Grounds {
    mirror: Option<Mirror>,
    around_mirror: Option<Sandbox>,
    /// The overlay that the latest test ran on, and the files that were staged on it.
    pub latest_test: Option<(Overlay, Vec<PathBuf>)>,
    /// The commands that an overlay can't serve.
    pub in_place: HashSet<String>,
}

impl Grounds {
    pub fn mirror(&mut self, environment: &Environment) -> Result<&mut Mirror> {
        Ok(match &mut self.mirror {
            Some(mirror) => mirror,
            none => none.insert(Mirror::new(&environment.workspace, &environment.sandbox.rules.state)?),
        })
    }
}

pub struct Trial {
    pub command: String,
    pub stage: Stage,
    /// Less than a command's usual limit, where it is known to be quick.
    pub timeout: Option<Duration>,
    /// Whether what it changes is wanted. A test's changes are not.
    pub keeps_changes: bool,
}

impl Trial {
    pub fn test(command: &str, stage: &Stage) -> Self {
        Self { command: command.into(), stage: stage.clone(), timeout: None, keeps_changes: false }
    }

    pub fn prepare(self, environment: &Environment) -> Action {
        let (command, own) = (self.command.clone(), environment.clone());
        let action =
            command_action(environment, &command, environment.workspace.root(), "(on a private copy)\n", move |stop| {
                self.run(&own, stop)
            });
        Action { is_trial: true, ..action }
    }

    fn run(self, environment: &Environment, stop: &AtomicBool) -> Result<(Exit, Option<Stage>)> {
        let settings = &environment.sandbox.settings;
        let timeout = self.timeout.map_or(settings.timeout, |timeout| timeout.min(settings.timeout));
        let limits = SandboxSettings { timeout, ..settings.clone() };
        let run = |sandbox: &Sandbox, layer| {
            sandbox.forget_bytecode();
            let mut launch = sandbox.launch(&self.command, Access::Write, layer)?;
            // Without it, some test runners wait for changes and never end.
            launch.command.env("CI", "1");
            let grace = if self.keeps_changes { GRACE } else { Duration::ZERO };
            let exit = run_launch(launch, &limits, Leftovers::Killed(grace), stop);
            sandbox.forget_bytecode();
            exit
        };
        let mut grounds = environment.grounds();
        if !environment.sandbox.can_overlay() {
            let mirror = grounds.mirror(environment)?;
            mirror.stage(&self.stage).context("there is no overlay here, and no copy can be made")?;
            let (root, linked) = (mirror.root.clone(), mirror.link_environments()?);
            let sandbox = match &mut grounds.around_mirror {
                Some(sandbox) => sandbox,
                none => none.insert(environment.sandbox.around(&root, &linked)?),
            };
            let exit = run(sandbox, None)?;
            return Ok((exit, if self.keeps_changes { Some(grounds.mirror(environment)?.harvest()?) } else { None }));
        }
        let overlay = Overlay::new(&self.stage)?;
        if self.keeps_changes {
            let mut exit = run(&environment.sandbox, Some(overlay.layer.clone()))?;
            let harvest = overlay.harvest(Stage::new(&environment.workspace))?;
            let difference =
                differences::of_an_overlay(&harvest, &self.command, &exit).filter(|_| exit.failure().is_none());
            exit.remarks
                .extend(difference.map(|cause| format!("This differs from a run in a shell, because {cause}.")));
            return harvest
                .conflict
                .map_or(Ok((exit, Some(harvest.stage))), |conflict| Err(anyhow::Error::msg(conflict)));
        }
        // A build would not notice that a file is back at its older version.
        if let Some((earlier, staged)) = grounds.latest_test.take()
            && staged.iter().all(|path| self.stage.changes.contains_key(path))
        {
            overlay.inherit_caches(&earlier, environment.workspace.root())?;
        }
        let exit = run(&environment.sandbox, Some(overlay.layer.clone()))?;
        grounds.latest_test = Some((overlay, self.stage.changes.keys().cloned().collect()));
        Ok((exit, None))
    }
}
