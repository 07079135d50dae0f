//! Asks the model where a change goes, among the places that it has seen.

use crate::agent::aside;
use crate::agent::halt::HandBack;
use crate::agent::run::Run;
use crate::code::{Source, words};
use crate::index::Role;
use crate::languages::output;
use crate::protocol::Form;
use crate::workflows::gather::{Evidence, Place};
use crate::workflows::reading;
use crate::workflows::request::Request;
use crate::workflows::targets::Targets;
use anyhow::Result;
use std::rc::Rc;

const MOST_NEW_FILES: usize = 6;
const MOST_NAMED_PLACES: usize = 4;

/// The files that the task names and is to change or make. With none, the change may be at any place.
pub fn files(run: &mut Run, request: &Request, evidence: &Evidence, creates: bool) -> Result<Vec<String>> {
    let mut named: Vec<String> = request.named.files.iter().chain(request.named.new_files()).cloned().collect();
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
    let reply = aside::ask(run, evidence.question(run, request, "List the paths of all the files to write.", form, 120))?;
    named.retain(|name| !request.named.files.contains(name));
    for name in reply.unwrap_or_default().trim_start_matches("Files: ").split(", ").map(|name| name.trim_start_matches("./")) {
        let is_known = named.iter().any(|known| known.ends_with(name) || name.ends_with(known.as_str()));
        named.extend((!is_known && !name.is_empty() && !name.ends_with('/') && !request.named.files.iter().any(|own| own == name)).then(|| name.into()));
    }
    Ok(if named.is_empty() { request.named.files.clone() } else { named })
}

/// Where new code or text goes in a file.
fn end_of(source: &Rc<Source>) -> Place {
    let kind = if source.is_code() { "a new definition" } else { "new lines at the end" };
    Place { source: Rc::clone(source), lines: 0..0, title: format!("{kind} in {}", source.path) }
}

/// The places to write next: one in each of `files`, or one anywhere, and others if the task names them. `None` of the
/// `tried` is chosen again.
pub fn places(run: &mut Run, request: &Request, evidence: &Evidence, files: &[String], tried: &[String]) -> Result<Vec<Place>> {
    let mut chosen = Vec::new();
    for path in files {
        let mut options: Vec<Place> = evidence.places.iter().filter(|place| place.source.path == *path).cloned().collect();
        if options.is_empty() {
            let is_there = reading::path_of(run, path).exists();
            let text = if is_there { reading::read(run, path)? } else { String::new() };
            chosen.push(end_of(&Rc::new(Source::new(path, &text))));
        } else {
            // A file of which only one place is known may be written again.
            options = with_ends(options);
            let fresh: Vec<Place> = options.iter().filter(|place| !tried.contains(&place.title)).cloned().collect();
            chosen.extend(choose(run, request, evidence, if fresh.is_empty() { options } else { fresh }, &format!(" of {path}"))?);
        }
    }
    if files.is_empty() {
        let is_about_tests = words(&request.text).any(|(_, word)| word.to_lowercase().starts_with("test")) && evidence.failure.is_none();
        let may_change = |place: &&Place| is_about_tests || place.source.role() != Role::Test || evidence.places.iter().all(|other| other.source.role() == Role::Test);
        let mut options = with_ends(evidence.places.iter().filter(may_change).cloned().collect());
        if !undefined(evidence).is_empty() && tried.is_empty() {
            // What nothing defines has to be added somewhere: as a definition, or as a member of a type.
            options.retain(|place| place.lines.is_empty() || !crate::code::is_function(&place.source, &place.lines));
        }
        options.retain(|place| !tried.contains(&place.title));
        chosen = choose(run, request, evidence, options, "")?;
    }
    if chosen.is_empty() && tried.is_empty() {
        return Err(HandBack { next: "name the file or the function".into(), ..request.stuck("no place for the change was found") }.into());
    }
    Ok(chosen)
}

/// The names that the failure says are not defined, and that no file shown defines.
pub fn undefined(evidence: &Evidence) -> Vec<String> {
    let names = evidence.failure.iter().flat_map(|failure| output::undefined_names(&failure.output));
    names.filter(|name| evidence.places.iter().all(|place| !words(&place.source.slice(place.lines.clone())).any(|(_, word)| word == name))).collect()
}

/// The places, and the end of each file that is not among them whole.
fn with_ends(mut places: Vec<Place>) -> Vec<Place> {
    for Place { source, lines, .. } in places.clone() {
        let end = end_of(&source);
        if source.slice(lines) != source.text && places.iter().all(|place| place.title != end.title) {
            places.push(end);
        }
    }
    places
}

fn choose(run: &mut Run, request: &Request, evidence: &Evidence, options: Vec<Place>, scope: &str) -> Result<Vec<Place>> {
    if options.len() < 2 {
        return Ok(options);
    }
    let is_named = |place: &&Place| place.title.rsplit([' ', '.']).next().is_some_and(|name| crate::code::code_names(&request.text).contains(&name));
    let most = options.iter().filter(|place| !place.lines.is_empty()).filter(is_named).count().clamp(1, MOST_NAMED_PLACES);
    let title = options.iter().map(|place| regex::escape(&place.title)).collect::<Vec<_>>().join("|");
    let more = if evidence.failure.is_some() { 0 } else { most - 1 };
    let form = Form::Pattern(format!("Part: (?:{title})(?:\\nPart: (?:{title})){{0,{more}}}"));
    let addition = options.iter().find(|place| place.lines.is_empty()).map(|place| format!(", or say: {}", place.title));
    let question = format!("Which part{scope} has to change? Copy its heading{}.", addition.unwrap_or_default());
    let reply = aside::ask(run, evidence.question(run, request, &question, form, 200))?.unwrap_or_default();
    let mut chosen = options.clone();
    chosen.retain(|place| reply.lines().any(|line| line.trim_start_matches("Part: ") == place.title));
    Ok(if chosen.is_empty() { options[..1].into() } else { chosen })
}
