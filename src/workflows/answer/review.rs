//! Reviews a diff, one hunk at a time. Shown all of it at once, a small model half sees one bug and invents another.

use crate::agent::prompt::paragraphs;
use crate::agent::run::Run;
use crate::agent::{aside, step};
use crate::git::{Hunk, hunks};
use crate::languages::block_name;
use crate::markdown::fenced;
use crate::protocol::Form;
use crate::units::{brief, count};
use crate::workflows::gather;
use crate::workflows::outcome::{Action, Look, Outcome};
use crate::workflows::request::Request;
use anyhow::Result;

const MOST_HUNKS: usize = 40;
const HUNK_BYTES: usize = 6000;
const REMARK_TOKENS: usize = 200;

pub fn review(run: &mut Run, request: &Request) -> Result<Outcome> {
    let (command, diff) = gather::diff(run, request)?;
    let hunks = hunks(&diff);
    if hunks.is_empty() {
        return Ok(Outcome::NeedsMore(Action::Answer(Look::Diff)));
    }
    let mut remarks = Vec::new();
    for hunk in hunks.iter().take(MOST_HUNKS) {
        let Hunk { path, line, after, .. } = hunk;
        let (change, mut remark) = (hunk.in_words(), None);
        if change.len() + after.len() <= HUNK_BYTES {
            let material = format!("[{path}]\n{}\nThe change: {change}.", fenced(block_name(path), after));
            remark =
                aside::ask(run, request.aside(run, "review", &material, Form::Line("Problem:".into()), REMARK_TOKENS))?;
        }
        remarks.push(format!(
            "{path}:{line}: {}\nProblem: {}",
            brief(&change, 200),
            remark.unwrap_or("It is too long to be reviewed.".into())
        ));
    }
    remarks.extend(
        (hunks.len() > MOST_HUNKS)
            .then(|| format!("{} were not reviewed.", count(hunks.len() - MOST_HUNKS, "more hunk"))),
    );
    let answer = paragraphs(remarks);
    run.footnotes.push(format!("Source: {command}"));
    step::answer_for_model(run, &answer, false)?;
    Ok(Outcome::Done(answer))
}
