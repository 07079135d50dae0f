//! Asks the model where a change goes, among the places that it has seen.

use crate::agent::aside;
use crate::agent::halt::HandBack;
use crate::agent::run::Run;
use crate::code::{Source, code_names};
use crate::index::Role;
use crate::languages::output;
use crate::protocol::Form;
use crate::workflows::gather::{Evidence, Place};
use crate::workflows::reading;
use crate::workflows::request::Request;
use crate::workflows::targets::Targets;
use anyhow::Result;
use std::path::Path;
use std::rc::Rc;

const MOST_NEW_FILES: usize = 6;
const MOST_NAMED_PLACES: usize = 4;
/// A failure's ranking is worth more than a choice among many. The other places come up in later tries.
const SUSPECTS_AT_ONCE: usize = 5;

/// The files that the task names and is to change or make. With none, the change may be at any place.
pub fn files(run: &mut Run, request: &Request, evidence: &Evidence, creates: bool) -> Result<Vec<String>> {
    let mut named: Vec<String> = request.named.files.iter().chain(request.named.new_files()).cloned().collect();
    // A file that is named as something to run need not be the one to change.
    named.retain(|name| !request.named.files.contains(name) || creates || !evidence.proof.runs(name));
    if evidence.failure.is_some() {
        return Ok(Vec::new());
    } else if named.len() > 1 {
        let targets = Targets::of(run, request)?;
        if named.iter().any(|name| targets.has(name)) {
            named.retain(|name| targets.has(name));
        }
    }
    let new = named.iter().filter(|name| !request.named.files.contains(name)).count();
    if !creates || new == 1 || new == 0 && named.iter().any(|name| !crate::languages::is_code(name)) {
        return Ok(named);
    }
    let form = Form::Pattern(format!(r"Files: [\w.][\w./-]*(?:, [\w.][\w./-]*){{0,{}}}", MOST_NEW_FILES - 1));
    let reply =
        aside::ask(run, evidence.question(run, request, "List the paths of all the files to write.", form, 120))?;
    let reply = reply.unwrap_or_default();
    let listed = reply.trim_start_matches("Files: ").split(", ").map(|name| name.trim_start_matches("./"));
    let listed = listed.filter(|name| !name.is_empty() && !name.ends_with(['/', '.']));
    named.retain(|name| !request.named.files.contains(name));
    for name in listed.filter(|name| !reading::path_of(run, name).exists()) {
        if !named.iter().any(|known| Path::new(known).ends_with(name) || Path::new(name).ends_with(known)) {
            named.push(name.into());
        }
    }
    // A test needs the code before it, and a manifest or a text speaks of both.
    named.sort_by_key(|name| (!crate::languages::is_code(name), Role::of(name.as_ref(), &[]) == Role::Test));
    Ok(if named.is_empty() { request.named.files.clone() } else { named })
}

/// Whether the task is to add a definition that no place has, or a section of text.
pub fn adds(run: &mut Run, request: &Request, evidence: &Evidence, files: &[String]) -> Result<bool> {
    let places = || evidence.places.iter().filter(|place| files.is_empty() || files.contains(&place.source.path));
    if places().any(|place| place.source.is_code()) {
        let name =
            request.detail(run, "Which new function, method or type does it add?", Form::Line("Name:".into()))?;
        let is_defined = places().any(|place| {
            place.source.definitions.iter().any(|own| own.name == name && place.lines.contains(&own.signature))
        });
        Ok(!name.is_empty() && name != "none" && !is_defined)
    } else if places().all(|place| place.source.slice(place.lines.clone()) == place.source.text) {
        Ok(false)
    } else {
        request.is(run, "Does it add new lines, or change lines that exist?", ["it adds", "it changes"])
    }
}

/// Where new code goes in a file, or new text after that many lines of it.
fn addition(source: &Rc<Source>, after: usize) -> Place {
    Place {
        source: Rc::clone(source),
        lines: after..after,
        title: format!("new lines in {}", source.path),
        is_sure: false,
    }
}

/// The places to write next: one in each of `files`, or one anywhere, and others that the task names. None of the `tried`
/// is chosen again while there is another. `adds` says that the task is to add a definition or a section.
pub fn places(
    run: &mut Run,
    request: &Request,
    evidence: &Evidence,
    files: &[String],
    tried: &[String],
    adds: bool,
) -> Result<Vec<Place>> {
    let mut chosen = Vec::new();
    for path in files {
        let options: Vec<&Place> = evidence.places.iter().filter(|place| place.source.path == *path).collect();
        if options.is_empty() {
            let text = if reading::path_of(run, path).exists() { reading::read(run, path)? } else { String::new() };
            chosen.push(addition(&Rc::new(Source::new(path, &text)), 0));
        }
        chosen.extend(choose(run, request, evidence, options, tried, adds)?);
    }
    if files.is_empty() {
        let adds = adds || !undefined(evidence).is_empty();
        chosen = choose(run, request, evidence, changeable(request, evidence), tried, adds)?;
    }
    if chosen.is_empty() {
        let next = "name the file or the function".into();
        return Err(HandBack { next, ..request.stuck("no place for the change was found") }.into());
    }
    Ok(chosen)
}

/// The places that may change. A test may not, unless it is new, the task is about tests, or there is nothing else.
pub fn changeable<'e>(request: &Request, evidence: &'e Evidence) -> Vec<&'e Place> {
    let is_about_tests = evidence.failure.is_none() && request.text.to_lowercase().contains("test");
    let is_check = |place: &Place| place.source.role() == Role::Test || evidence.proof.runs(&place.source.path);
    let has_code = !evidence.places.iter().all(is_check);
    evidence
        .places
        .iter()
        .filter(|place| {
            is_about_tests || !has_code || !is_check(place) || evidence.new_files.contains(&place.source.path)
        })
        .collect()
}

/// The names that the failure says are not defined, and that no place has.
pub fn undefined(evidence: &Evidence) -> Vec<String> {
    let is_at = |place: &Place, name: &str| {
        let definitions = place.source.definitions.iter().filter(|own| own.name == name).map(|own| own.signature);
        definitions.chain(place.source.uses(name)).any(|row| place.lines.contains(&row))
    };
    let names = evidence.failure.iter().flat_map(|failure| output::undefined_names(&failure.output));
    names.filter(|name| !evidence.places.iter().any(|place| is_at(place, name))).collect()
}

fn choose(
    run: &mut Run,
    request: &Request,
    evidence: &Evidence,
    mut options: Vec<&Place>,
    tried: &[String],
    adds: bool,
) -> Result<Vec<Place>> {
    let Some(first) = options.first().copied() else { return Ok(Vec::new()) };
    let is_whole = first.source.slice(first.lines.clone()) == first.source.text;
    let adds = adds && !tried.contains(&addition(&first.source, 0).title) && (first.source.is_code() || !is_whole);
    if adds && first.source.is_code() {
        return Ok(vec![addition(&first.source, 0)]);
    } else if options.iter().any(|place| !tried.contains(&place.title)) {
        options.retain(|place| !tried.contains(&place.title));
    }
    if evidence.failure.is_some() {
        options.truncate(SUSPECTS_AT_ONCE);
    }
    let mut chosen = vec![options[0].clone()];
    if options.len() > 1 && !options[0].is_sure {
        let names = code_names(&request.text);
        let is_named =
            |place: &&&Place| place.title.rsplit([' ', '.']).next().is_some_and(|name| names.contains(&name));
        let more = if evidence.failure.is_some() {
            0
        } else {
            options.iter().filter(is_named).count().clamp(1, MOST_NAMED_PLACES) - 1
        };
        let title = options.iter().map(|place| regex::escape(&place.title)).collect::<Vec<_>>().join("|");
        let form = Form::Pattern(format!("Part: (?:{title})(?:\\nPart: (?:{title})){{0,{more}}}"));
        let question = if adds {
            "After which part do the new lines belong?"
        } else {
            "Which part has the lines that must change?"
        };
        let reply =
            aside::ask(run, evidence.question(run, request, &format!("{question} Copy its heading."), form, 200))?
                .unwrap_or_default();
        options.retain(|place| reply.lines().any(|line| line.trim_start_matches("Part: ") == place.title));
        if !options.is_empty() {
            chosen = options.into_iter().cloned().collect();
        }
    }
    Ok(if adds { vec![addition(&chosen[0].source, chosen[0].lines.end)] } else { chosen })
}
