//! A task that the model works on in the plain loop: the evidence that it starts from, and the proof of what it changed.

use super::gather::{self, Evidence};
use super::prove::{self, Proof};
use super::request::Request;
use crate::agent::goal::{Goal, Reach};
use crate::agent::halt::HandBack;
use crate::agent::mentions::Mentions;
use crate::agent::prompt::{self, paragraphs};
use crate::agent::run::Run;
use crate::agent::{step, turn};
use crate::protocol::Call;
use crate::protocol::tool_names::READ_FILE;
use anyhow::Result;
use serde_json::json;

/// How often a failed proof or check goes back to the model.
pub const REPAIRS: usize = 3;

/// The loop, with nothing gathered for it.
pub fn work(run: &mut Run, text: &str, reach: Reach) -> Result<String> {
    work_and_prove(run, &Request::plain(run, text), reach, Proof::default())
}

/// The loop, after what the task points to has been gathered.
pub fn work_from_evidence(run: &mut Run, text: &str) -> Result<String> {
    let mut request = Request::plain(run, text);
    // A file that is attached is read whole, and the user is asked about a guarded one only if the model wants it.
    let Mentions { files, attached, .. } = &mut request.named;
    files.retain(|path| !attached.contains(path) && !run.environment().guards(READ_FILE, path));
    let evidence = gather::for_the_loop(run, &request)?;
    take_over(run, &request, evidence, None)
}

/// The loop, from evidence that has been gathered, and maybe from a workflow's `failure` with it.
pub fn take_over(
    run: &mut Run,
    request: &Request,
    mut evidence: Evidence,
    failure: Option<&HandBack>,
) -> Result<String> {
    // The task's own message has these.
    evidence.listing.clear();
    let has_input = run.input.as_ref().is_some_and(|input| input.shown == input.whole);
    evidence.passages.retain(|passage| passage.source != "memory" && !(has_input && passage.source == "input"));
    let found = run.environment().masks.mask(&evidence.render(), "");
    if !found.is_empty() || failure.is_some() {
        run.note(prompt::evidence(&found, failure.map(|failure| failure.reason.as_str())))?;
    }
    work_and_prove(run, request, Reach::Everything, evidence.proof)
}

fn work_and_prove(run: &mut Run, request: &Request, reach: Reach, mut proof: Proof) -> Result<String> {
    let (goal, mut position) = (Goal::new(run, &request.text, reach), run.undo.position());
    for path in &request.named.attached {
        step::act_for_model(run, &goal, vec![Call { name: READ_FILE.into(), arguments: json!({"path": path}) }])?;
    }
    let mut answer = turn::run(run, goal)?;
    if run.undo.position() == position {
        return Ok(answer);
    }
    let mut repairs = 0;
    while let Some(grade) = prove::changes_made(run, request, &mut proof)? {
        let Some(failure) = &grade.failure else {
            run.footnotes.extend(grade.report());
            break;
        };
        position = run.undo.position();
        if repairs < REPAIRS {
            repairs += 1;
            run.note(run.environment().masks.mask(&prompt::mend(&failure.cause()), ""))?;
            answer = turn::run(run, Goal::new(run, &request.text, reach))?;
        }
        if run.undo.position() == position {
            let next = "say whether the test or the change is wrong, or take the change back with `sconce undo`";
            let text = paragraphs([answer, grade.report().join("\n")]);
            return Err(HandBack { text, next: next.into(), ..request.stuck("the change fails its proof") }.into());
        }
    }
    Ok(answer)
}
