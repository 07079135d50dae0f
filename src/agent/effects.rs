//! Puts on record what has already happened to the workspace: the changes of a command, and those of the jobs that commands
//! have left running.

use super::run::Run;
use crate::config::Touch;
use crate::policy::Proposal;
use crate::protocol::Event;
use crate::stage::Stage;
use anyhow::Result;
use std::path::PathBuf;

/// What a command changes is known only once it has run, so only then can the user be asked about it. `judged` are the paths
/// that the policy has allowed already. If the changes are refused, they are dropped or taken back, and this gives the reason.
pub fn review(run: &mut Run, id: &str, judged: &[(PathBuf, Touch)], stage: &Stage) -> Result<Option<String>> {
    let sandbox = run.environment().sandbox.clone();
    let risks = stage.risks(&sandbox.rules, judged);
    let decision = run.bench.policy.judge(&Proposal { risks: &risks, ..Proposal::default() }, &sandbox);
    if let Some(approved) = decision.approved {
        run.emit(Event::Approval { id: id.into(), approved })?;
    }
    if decision.denial.is_some() {
        if stage.backup.is_some() {
            run.environment().jobs().end_all("was stopped, since changes to the workspace were refused");
        }
        run.footnotes.extend(run.undo.discard(stage)?);
    }
    Ok(decision.denial)
}

/// Pauses the jobs, and records what they have changed since that was last done.
pub fn pause_jobs(run: &mut Run) -> Result<()> {
    let environment = run.environment().clone();
    environment.jobs().set_paused(true);
    if !environment.jobs().may_have_written {
        return Ok(());
    }
    let mut record = || {
        let stage = environment.changes_in_place()?;
        match review(run, &run.bench.latest_call_id(), &[], &stage)? {
            Some(reason) => {
                run.footnotes.push(format!("The jobs were stopped and their changes taken back, because {reason}."))
            }
            None if stage.is_empty() => {}
            None => run.footnotes.extend(environment.apply(&mut run.undo, &stage)?),
        }
        environment.sync_mirror()
    };
    let outcome = record();
    end_jobs_if_failed(run, outcome)
}

/// Lets the jobs go on. Whatever else has changed the workspace since they were paused does not count as theirs.
pub fn resume_jobs(run: &mut Run) -> Result<()> {
    let environment = run.environment().clone();
    let mut jobs = environment.jobs();
    jobs.may_have_written &= jobs.are_running();
    let outcome = if jobs.may_have_written { environment.sync_mirror() } else { Ok(()) };
    jobs.set_paused(false);
    drop(jobs);
    end_jobs_if_failed(run, outcome)
}

/// A job may go on only as long as undo covers it.
fn end_jobs_if_failed(run: &mut Run, outcome: Result<()>) -> Result<()> {
    let Err(error) = outcome else { return Ok(()) };
    let mut jobs = run.bench.toolbox.environment.jobs();
    jobs.end_all(&format!("was stopped, since undo can't cover it: {error:#}"));
    jobs.may_have_written = false;
    run.undo.note_uncovered("a job", Vec::new())
}
