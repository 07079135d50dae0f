//! Moves, copies and deletes whole files.

use crate::agent::halt::HandBack;
use crate::agent::run::Run;
use crate::protocol::Form;
use crate::tools::Arrangement;
use crate::units::list;
use crate::workflows::outcome::{Action, Outcome};
use crate::workflows::proposal::Proposal;
use crate::workflows::request::Request;
use crate::workflows::targets::Targets;
use anyhow::Result;
use std::path::Path;

pub fn arrange(run: &mut Run, request: &Request, action: Action) -> Result<Outcome> {
    let (question, form) = match action {
        Action::Delete => ("Which files go?", r"Files: [^\n]+"),
        _ => ("Which files, and where to?", r"Files: [^\n]+\nTo: [^\n]+"),
    };
    let answer = request.detail(run, question, Form::Pattern(form.into()))?;
    let answer = answer.trim_start_matches("Files:");
    let (files, to) = answer
        .split_once("\nTo:")
        .map_or((answer, ""), |(files, to)| (files, to.trim().trim_matches(['"', '\'', '`'])));
    // Which files are meant may depend on their size, age or content, and a name may have to be worked out.
    let is_plain = |text: &str| {
        text.split(|letter: char| !letter.is_alphanumeric())
            .all(|word| request.text.to_lowercase().contains(&word.to_lowercase()))
    };
    // A file that the task names for another job must not be deleted with the rest.
    let is_shared = action == Action::Delete && request.named.all().count() > 1 && !request.is_one_job(run)?;
    if files.trim() == "a part" {
        return Ok(Outcome::NeedsMore(Action::Edit));
    } else if files.trim() == "by condition" || !is_plain(to) || is_shared {
        return Ok(Outcome::NeedsMore(Action::Script));
    }
    let (targets, workspace) = (Targets::parse(files), run.environment().workspace.clone());
    let mut names = Vec::new();
    for item in &targets.wanted {
        let known =
            request.named.files.iter().find(|name| name.eq_ignore_ascii_case(item) || Path::new(name).ends_with(item));
        let found = run.environment().matching(known.unwrap_or(item)).unwrap_or_default();
        if !item.contains('*') && found.iter().any(|name| workspace.root().join(name).symlink_metadata().is_err()) {
            return Err(HandBack::no_such_file(item).into());
        }
        names.extend(found.into_iter().filter(|name| targets.has(name) && !names.contains(name)).collect::<Vec<_>>());
    }
    if names.is_empty() {
        return Err(request.stuck(format!("no file fits {}", files.trim())).into());
    }

    let mut arrangement = Arrangement::new(&workspace);
    for name in &names {
        let is_folder = names.len() > 1 && !to.contains('*') && !to.ends_with('/');
        let stem = Path::new(name).with_extension("");
        let to = match to.strip_prefix('*') {
            Some(ending) => format!("{}{ending}", stem.display()),
            None if is_folder => format!("{to}/"),
            // A new name alone leaves a file in its folder.
            None if !to.contains('/') && !workspace.root().join(to).is_dir() => {
                Path::new(name).with_file_name(to).to_string_lossy().into()
            }
            None => to.into(),
        };
        let outcome = match action {
            Action::Delete => arrangement.delete_all(name),
            Action::Copy => arrangement.copy_to(name, &to),
            _ => arrangement.move_to(name, &to),
        };
        outcome.map_err(|error| request.stuck(format!("{error:#}")))?;
    }
    let mut proposal = Proposal::new(arrangement.stage);
    names.retain(|name| action != Action::Copy && !targets.are_spelt_out(run, name));
    if !names.is_empty() {
        proposal.risks.push(format!("the task does not name {}", list(names.iter().map(String::as_str), 8)));
    }
    proposal.apply(run)
}
