//! Renames a symbol, or replaces a word, in all the files that the task means. The model writes no code for it.

use super::draft::Draft;
use super::everywhere::{files_with, summary};
use crate::agent::run::Run;
use crate::code::rename::Renaming;
use crate::protocol::Form;
use crate::protocol::tool_names::REPLACE_ALL;
use crate::stage::{Basis, New};
use crate::units::count;
use crate::workflows::gather::Evidence;
use crate::workflows::outcome::{Action, Outcome};
use crate::workflows::proposal::Proposal;
use crate::workflows::reading;
use crate::workflows::request::Request;
use crate::workflows::targets::Targets;
use anyhow::Result;
use regex::Regex;

pub fn rename(run: &mut Run, request: &Request, evidence: &mut Evidence) -> Result<Outcome> {
    let answer =
        request.detail(run, "Copy the old and the new name.", Form::Pattern(r"Old: [^\n]+\nNew: [^\n]+".into()))?;
    let (old, new) = answer.trim_start_matches("Old: ").split_once("\nNew: ").unwrap_or_default();
    let [mut old, mut new] = [old, new].map(|name| name.trim().trim_matches('`').trim_end_matches("()"));
    // Only the user's own words are put into their files, and a number stands in many places for many reasons.
    if old == new
        || new.is_empty()
        || !old.contains(char::is_alphabetic)
        || ![old, new].iter().all(|name| request.text.contains(name))
    {
        return Ok(Outcome::NeedsMore(Action::Edit));
    } else if request.named.files.iter().any(|path| path.ends_with(old)) {
        return Ok(Outcome::NeedsMore(Action::Move));
    }
    // Of `Cart.total`, only the last part is the name.
    if let Some((_, member)) = old.rsplit_once('.')
        && !reading::definitions(run, old)?.is_empty()
    {
        (old, new) = (member, new.rsplit('.').next().unwrap_or(new));
    }
    let targets = Targets::of(run, request)?;
    let (files, mut left) = files_with(run, request, &targets, &Regex::new(&regex::escape(old))?)?;
    let renaming = Renaming::new(old, new, &files, &run.environment().workspace.files());
    if let Some(file) = files.iter().find(|file| renaming.clashes_in(file)) {
        return Ok(Outcome::Failed(request.stuck(format!("{} defines {new} already", file.path))));
    }
    let (mut draft, mut replaced) = (Draft::default(), 0);
    for file in &files {
        let renamed = renaming.apply(file);
        left.extend(renamed.left.iter().map(|line| format!("{}:{line}", file.path)));
        match Draft::default().with(run, file, &renamed.text).and_then(|alone| alone.stage(run)) {
            _ if renamed.count == 0 => {}
            Ok(_) => (draft, replaced) = (draft.with(run, file, &renamed.text)?, replaced + renamed.count),
            Err(error) => left.push(format!("{} ({error})", file.path)),
        }
    }
    if draft.is_empty() {
        return Ok(Outcome::Failed(request.stuck(format!("no file that the task means has {old}"))));
    }
    let mut stage = draft.stage(run)?;
    let done =
        format!("Replaced {old} by {new} in {} of {}.", count(replaced, "place"), count(stage.changes.len(), "file"));
    let mut trial = stage.clone();
    for (file, new_path) in files.iter().filter_map(|file| Some((file, renaming.new_path(file)?))) {
        if reading::path_of(run, &new_path).exists() {
            return Ok(Outcome::Failed(request.stuck(format!("{new_path} exists already"))));
        }
        let content = New::Bytes(stage.content(file.path.as_ref())?);
        stage.replace(new_path.as_ref(), content.clone());
        stage.changes.entry(file.path.clone().into()).and_modify(|change| change.new = New::Absent);
        // Nothing can be run on a deletion, and an empty file defines nothing either.
        trial.replace(new_path.as_ref(), content);
        trial.set(file.path.as_ref(), New::Bytes(Vec::new()), Basis::Anything);
    }
    let mut proposal = Proposal::graded(stage, &evidence.proof.grade(run, request, &trial, &[])?);
    proposal.report.extend(summary(done, &left));
    Proposal { editor: REPLACE_ALL, ..proposal }.apply(run)
}
