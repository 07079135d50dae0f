//! Turns a proved draft into the change that the user is shown.

use super::draft::Draft;
use crate::agent::run::Run;
use crate::encoding;
use crate::languages;
use crate::stage::Stage;
use crate::tools::Trial;
use crate::workflows::proposal::Proposal;
use crate::workflows::prove::{Grade, Proof};
use crate::workflows::reading::{project, unchanged};
use crate::workflows::request::Request;
use anyhow::Result;

/// Of a wider change, no file is formatted.
const FORMATTED_FILES: usize = 6;

pub struct Graded {
    pub draft: Draft,
    pub grade: Grade,
}

pub fn propose(
    run: &mut Run,
    request: &Request,
    proof: &mut Proof,
    Graded { draft, grade }: Graded,
) -> Result<Proposal> {
    let draft = formatted(run, proof, draft)?;
    let mut proposal = Proposal::graded(draft.stage(run)?, &grade);
    if let Some(path) = draft.emptied().next().filter(|_| grade.exercised.is_empty())
        && !(request.named.files.contains(path)
            && request.is(run, "Does the old content go, or stay?", ["it goes", "it stays"])?)
    {
        proposal.risks.push(format!("it rewrites most of {path}, which the task does not ask for"));
    }
    Ok(proposal)
}

/// The draft as the project's formatters would have it. A file that they would have changed before is left alone, since
/// its diff would be about other things.
fn formatted(run: &mut Run, proof: &mut Proof, mut draft: Draft) -> Result<Draft> {
    let files: Vec<_> = draft.code().map(|(before, now)| (before.clone(), now.path.clone())).collect();
    for (before, path) in files.iter().filter(|_| files.len() <= FORMATTED_FILES) {
        let stage = draft.stage(run)?;
        let Some(command) = languages::of(path).and_then(|language| language.format(&project(run, &stage), path))
        else {
            continue;
        };
        let mut format = |run: &mut Run, stage: &Stage| -> Result<Option<String>> {
            let ran = proof.trial(run, Trial { keeps_changes: true, ..Trial::test(&command, stage) })?;
            let changes = ran.filter(|ran| ran.passed).and_then(|ran| ran.changes);
            Ok(changes.and_then(|changes| changes.content(path.as_ref()).ok()).map(|bytes| encoding::decode(&bytes)))
        };
        if let Some(text) =
            format(run, &stage)?.filter(|text| *text != draft.current(before).text && *text != before.text)
            && (before.text.is_empty() || format(run, &unchanged(run))?.as_ref() == Some(&before.text))
        {
            draft = draft.with(run, before, &text)?;
        }
    }
    Ok(draft)
}
