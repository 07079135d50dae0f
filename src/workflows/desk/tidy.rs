//! Sorts the loose files of a folder into folders, as one list of moves. The model only names the folders.

use crate::agent::aside;
use crate::agent::run::Run;
use crate::index;
use crate::protocol::tool_names::READ_FILE;
use crate::protocol::{Aside, Form};
use crate::tools::Arrangement;
use crate::units::{count, list};
use crate::workflows::outcome::Outcome;
use crate::workflows::proposal::Proposal;
use crate::workflows::reading;
use crate::workflows::request::Request;
use crate::workflows::targets::Targets;
use anyhow::Result;
use indexmap::IndexMap;
use std::collections::BTreeSet;
use std::path::Path;

const SCHEMES: [&str; 5] = ["type", "extension", "subject", "year", "month"];
/// How many kinds or names get their folders in one question.
const BATCH: usize = 20;
const MOST_NAMED: usize = 400;

pub fn tidy(run: &mut Run, request: &Request) -> Result<Outcome> {
    let folder = Path::new(request.named.folders.first().map_or("", String::as_str));
    let mut files = run.environment().workspace.files();
    let is_project =
        files.iter().any(|name| Path::new(name).parent() == Some(folder) && index::is_manifest(name.as_ref()));
    let spared =
        Targets::parse(&request.detail(run, "Which files have to stay where they are?", Form::Line("Stay:".into()))?);
    files.retain(|name| {
        let is_hidden = Path::new(name).file_name().is_none_or(|own| own.as_encoded_bytes().starts_with(b"."));
        let stays = spared.are_spelt_out(run, name)
            || request.named.files.contains(name)
            || run.environment().guards(READ_FILE, name);
        Path::new(name).parent() == Some(folder) && !is_hidden && !stays
    });
    let scheme = request.detail(run, "By what does it sort the files?", Form::choice("By", &SCHEMES))?;
    let key = |name: &String| {
        let modified =
            || jiff::ZonedDateTime::try_from(reading::path_of(run, name).metadata().ok()?.modified().ok()?).ok();
        let key = match scheme.as_str() {
            "subject" => Path::new(name).file_name().map(|own| own.to_string_lossy().into_owned()),
            "year" => modified().map(|time| time.strftime("%Y").to_string()),
            "month" => modified().map(|time| time.strftime("%Y-%m").to_string()),
            _ => Path::new(name).extension().map(|own| own.to_string_lossy().to_lowercase()),
        };
        key.unwrap_or("other".into())
    };
    let keys = Vec::from_iter(files.iter().map(key));
    // Each key is its own folder, until the model names one.
    let mut folders: IndexMap<String, String> = keys.iter().map(|key| (key.clone(), key.clone())).collect();
    if files.is_empty() || folders.len() > MOST_NAMED {
        return Ok(Outcome::Failed(
            request.stuck(format!("it takes a folder with 1 to {MOST_NAMED} loose files or kinds of file")),
        ));
    } else if ["type", "subject"].contains(&scheme.as_str()) && !name_folders(run, request, &mut folders)? {
        return Ok(Outcome::Failed(request.stuck("the model named no folders")));
    }
    let mut arrangement = Arrangement::new(&run.environment().workspace);
    for (name, key) in files.iter().zip(&keys) {
        let to = format!("{}/", folder.join(&folders[key]).display());
        arrangement.move_to(name, &to).map_err(|error| request.stuck(format!("{error:#}")))?;
    }
    let risks =
        Vec::from_iter(is_project.then(|| "this is a project, which may not build once its files have moved".into()));
    let names = BTreeSet::from_iter(folders.values().map(String::as_str));
    let report = vec![format!("Moved {} into {}.", count(files.len(), "file"), list(names, BATCH))];
    Proposal { risks, report, ..Proposal::new(arrangement.stage) }.apply(run)
}

/// Says whether each key has got a folder.
fn name_folders(run: &mut Run, request: &Request, folders: &mut IndexMap<String, String>) -> Result<bool> {
    let mut used: Vec<String> = Vec::new();
    for batch in Vec::from_iter(folders.keys().cloned()).chunks(BATCH) {
        let lines = Vec::from_iter(batch.iter().map(|key| format!(r"{} -> \w[\w -]{{0,28}}", regex::escape(key))));
        let known = if used.is_empty() { String::new() } else { format!("\nFolders so far: {}", used.join(", ")) };
        let text = format!("{}{known}\n{}", aside::request(&request.text), batch.join("\n"));
        let reply = aside::ask(run, Aside::new("folders", text, Form::Pattern(lines.join(r"\n")), 60 * batch.len()))?
            .unwrap_or_default();
        let names = Vec::from_iter(reply.lines().filter_map(|line| Some(line.rsplit_once(" -> ")?.1.trim())));
        if names.len() != batch.len() || names.iter().any(|name| name.is_empty() || name.contains(['/', '.'])) {
            return Ok(false);
        }
        for (key, name) in batch.iter().zip(names) {
            let known = used.iter().find(|own| own.to_lowercase() == name.to_lowercase()).cloned();
            used.extend(known.is_none().then(|| name.into()));
            folders[key] = known.unwrap_or(name.into());
        }
    }
    Ok(true)
}
