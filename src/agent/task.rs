//! One task, from its prompt to its `Done`.

use super::halt::Halt;
use super::prompt::{self, paragraphs};
use super::run::{Assignment, Input, Run};
use super::{effects, goal};
use crate::config::Aid;
use crate::languages;
use crate::protocol::{Event, FileChange, Outcome};
use crate::stage::Stage;
use crate::tools::excerpt::Stress;
use crate::tools::{self, Environment};
use anyhow::Result;

#[derive(Default)]
pub struct Task {
    pub text: String,
    /// What was piped in.
    pub input: Option<String>,
    /// Whether a plan must be approved before anything changes.
    pub plan_first: bool,
    /// Whether this is the session's unfinished task again, of which a part may be done.
    pub is_resumed: bool,
}

impl From<&str> for Task {
    fn from(text: &str) -> Self {
        Self { text: text.into(), ..Self::default() }
    }
}

pub struct Ending {
    pub outcome: Outcome,
    pub answer: String,
}

pub fn run(run: &mut Run, task: &Task) -> Result<Ending> {
    let state = &run.session.state;
    let assignment = Assignment {
        plan_first: task.plan_first,
        is_resumed: task.is_resumed,
        unfinished_plan: if task.is_resumed { state.plan.clone() } else { None },
        is_answer: state.awaits_answer,
    };
    let work = open(run, task).and_then(|()| (run.solve)(run, assignment));
    let work = rest_jobs(run).and(work);
    let session = run.bench.journal.header.id.clone();
    let (outcome, text) = match work.map_err(|error| error.downcast::<Halt>()) {
        Ok(answer) => (Outcome::Answered, paragraphs([answer, run.footnotes.join("\n")])),
        Err(Ok(Halt::Interrupted(text))) => (Outcome::Interrupted, text),
        Err(Ok(Halt::HandBack(hand_back))) => (Outcome::Escalated, hand_back.write(&run.ledger, &session)),
        Err(Err(error)) => (Outcome::Failed, format!("{error:#}")),
    };
    let changes = run.changes();
    let mut answer = paragraphs([text, FileChange::summary(&changes)]);
    if answer.is_empty() && outcome == Outcome::Answered {
        answer = prompt::DONE.into();
    }
    run.emit(Event::Done { session, outcome, answer: answer.clone(), changes })?;
    Ok(Ending { outcome, answer })
}

/// Until the next task the workspace is the user's, so the jobs wait. A server that the user can reach goes on.
fn rest_jobs(run: &mut Run) -> Result<()> {
    effects::pause_jobs(run)?;
    let sandbox = &run.environment().sandbox;
    if sandbox.settings.network || !sandbox.confines() {
        effects::resume_jobs(run)?;
    }
    Ok(())
}

/// Puts the task into the conversation, after whatever is new to the model.
fn open(run: &mut Run, task: &Task) -> Result<()> {
    let sessions = run.bench.journal.undo_folder().with_file_name("");
    if let Some(undone) = crate::undo::recover(&sessions, &run.environment().workspace)? {
        let task = crate::units::brief(&undone.task, 80);
        run.footnotes.push(format!(
            "An earlier run was killed amid the changes for \"{task}\", which have now been taken back."
        ));
    }
    run.environment().masks.show_those_in(run.task, "");
    effects::resume_jobs(run)?;
    run.session.address(&mut run.bench.toolbox.environment, run.session.has(Aid::Triage));
    let mut situation = vec![prompt::today()];
    if run.bench.kit.has_files && run.session.settings.scaffolding.works_in_the_loop() {
        let project = run.environment().project(&Stage::new(&run.environment().workspace));
        situation.push(prompt::place(&project.root, languages::all_tests(&project)));
    }
    if run.bench.kit.has_files {
        situation.push(prompt::files(&tools::overview(&run.environment().workspace)));
    }
    run.input = task.input.as_deref().map(|text| take_input(run.environment(), text)).transpose()?;
    let memories = match &run.bench.long_term {
        Some(long_term) => long_term.memories_on(run.task, &run.bench.scope()),
        None => Vec::new(),
    };
    run.recalled = prompt::memories(&memories);

    let mut lines = situation.clone();
    lines.retain(|line| !run.session.state.situation.contains(line));
    if !memories.is_empty() {
        lines.push(run.recalled.clone());
    }
    lines.extend(run.session.delegation.as_ref().map(|delegation| prompt::role(&delegation.role.body)));
    if goal::lacks_shell(run) {
        lines.extend(prompt::stand_ins(&goal::stand_ins(run)).lines().skip(1).map(String::from));
    }
    lines.extend(run.input.as_ref().map(|input| prompt::input(&input.shown)));
    lines.push(prompt::task(run.task));
    run.prompt = lines.join("\n");
    // A task that can't fit must not enter the session, which could then never go on.
    run.session.conversation.check_room(&run.prompt)?;
    run.session.state.situation = situation;
    run.emit(Event::Task { text: run.task.into(), prompt: run.prompt.clone() })?;
    if !memories.is_empty() {
        run.emit(Event::Recalled { memories })?;
    }
    Ok(())
}

pub fn take_input(environment: &Environment, text: &str) -> Result<Input> {
    let masked = environment.masks.mask(text, "");
    if masked.len() <= environment.result_bytes {
        return Ok(Input { whole: text.into(), shown: masked, handle: None });
    }
    let handle = environment.shelf.put(text)?;
    Ok(Input { whole: text.into(), shown: environment.abridge(&masked, &handle, Stress::End), handle: Some(handle) })
}
