//! Shows a stage as one diff, asks once, and applies it.

use super::outcome::Outcome;
use super::prove::Grade;
use crate::agent::halt::HandBack;
use crate::agent::run::Run;
use crate::agent::{calls, prompt, step};
use crate::protocol::tool_names::{
    APPEND_FILE, APPLY_CHANGES, COPY_FILE, DELETE_FILE, EDIT_FILE, MOVE_FILE, WRITE_FILE,
};
use crate::protocol::{Call, Status};
use crate::stage::{New, Stage};
use crate::tools::{Action, Original};
use anyhow::Result;
use serde_json::json;

pub struct Proposal {
    pub stage: Stage,
    /// For the answer: what was run, with what result, and what was left.
    pub report: Vec<String>,
    /// Why it needs the user's word, whatever is allowed. Each completes "Note that …".
    pub risks: Vec<String>,
    /// The tool whose rules hold for the files that it edits.
    pub editor: &'static str,
}

impl Proposal {
    pub fn new(stage: Stage) -> Self {
        Self { stage, report: Vec::new(), risks: Vec::new(), editor: EDIT_FILE }
    }

    /// A change that breaks a test needs the user's word, since only they know whether the test is outdated.
    pub fn graded(stage: Stage, grade: &Grade) -> Self {
        let risks = grade.failure.iter().map(|_| "the tests fail with this change".into()).collect();
        Self { report: grade.report(), risks, ..Self::new(stage) }
    }

    /// Gives `text` as the answer, or if there is an `output` as that file's content, with the `notes` under either.
    pub fn deliver(run: &mut Run, output: Option<&String>, text: String, notes: Vec<String>) -> Result<Outcome> {
        let Some(output) = output else {
            run.footnotes.extend(notes);
            step::answer_for_model(run, text.trim_end(), false)?;
            return Ok(Outcome::Done(text.trim_end().into()));
        };
        if crate::documents::is_packaged(output.as_ref()) {
            let reason = format!("{output} is in a format that can only be read");
            return Err(HandBack::new(reason, "", "name a .md or .txt file for the text").into());
        }
        let mut proposal = Self { report: notes, ..Self::new(Stage::new(&run.environment().workspace)) };
        Original::of(run.environment(), output)?.write(&mut proposal.stage, text)?;
        proposal.apply(run)
    }

    pub fn apply(self, run: &mut Run) -> Result<Outcome> {
        let report = self.report.join("\n");
        self.make(run)?;
        step::answer_for_model(run, if report.is_empty() { prompt::DONE } else { &report }, report.is_empty())?;
        Ok(Outcome::Done(report))
    }

    pub fn make(self, run: &mut Run) -> Result<()> {
        let Self { stage, report, risks, editor } = self;
        let tool = |(path, change): (&std::path::PathBuf, &crate::stage::Change)| match change.new {
            New::Absent => DELETE_FILE,
            New::MovedFrom(_) => MOVE_FILE,
            New::Appended(_) => APPEND_FILE,
            New::CopyOf(_) if stage.folder.is_none() => COPY_FILE,
            _ if stage.old_status(path).is_some() => editor,
            _ => WRITE_FILE,
        };
        let mut acts_as: Vec<_> = stage.changes.iter().map(tool).collect();
        acts_as.sort_unstable();
        acts_as.dedup();
        let files = stage.files();
        let names = crate::units::list(files.iter().map(|file| file.path.as_str()), 12);
        let call = Call { name: APPLY_CHANGES.into(), arguments: json!({"files": names}) };
        let (review, touches) = (stage.review(), stage.touches()?);
        let mut action = Action::staged(run.environment(), stage, touches, "Applied.".into());
        action.risks.extend(risks);
        let preview = Some(review + &report.iter().map(|line| format!("{line}\n")).collect::<String>());
        let entry = calls::run_action(run, &call, Action { preview, acts_as, ..action })?;
        let next = match entry.result.status {
            Status::Ok => return Ok(()),
            Status::Denied => "approve it at a terminal, raise --allow, or say more exactly what to change",
            Status::Error => "run the task again",
        };
        let hand_back = HandBack::new(entry.result.content.clone(), format!("the change to {names}"), next);
        Err(HandBack { text: entry.preview.clone().unwrap_or_default().trim_end().into(), ..hand_back }.into())
    }
}
