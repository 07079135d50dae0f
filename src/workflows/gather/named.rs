//! What a task names: files, its input, definitions, and the places in a pasted error.

use super::{BUDGET, Evidence};
use crate::agent::halt::HandBack;
use crate::agent::run::Run;
use crate::code::{self, Part, Source};
use crate::documents::{self, Place};
use crate::languages::output;
use crate::protocol::tool_names::GREP;
use crate::tables::{self, Kind};
use crate::tools::{Data, Passage};
use crate::workflows::reading::{self, project, unchanged};
use crate::workflows::request::Request;
use anyhow::Result;
use serde_json::json;
use std::path::Path;
use std::rc::Rc;

const MOST_SOURCES: usize = 8;
/// A file of up to this size is shown whole.
pub const SHORT_BYTES: usize = 3000;
/// Of a longer one, the model writes only the parts that change.
const RETYPED_BYTES: usize = 1500;
const MOST_NAMES: usize = 6;
const NAMESAKES: usize = 3;
const MOST_FRAMES: usize = 3;

/// The handle of the piped input, and the paths of the files that the task names.
pub fn sources(run: &mut Run, request: &Request) -> Result<Vec<String>> {
    let mut sources = request.named.files.clone();
    if let Some(input) = &mut run.input {
        let handle = match input.handle.clone() {
            Some(handle) => handle,
            None => run.bench.toolbox.environment.shelf.put(&input.whole)?,
        };
        sources.insert(0, input.handle.insert(handle).clone());
    }
    sources.truncate(MOST_SOURCES);
    Ok(sources)
}

/// For a question: the files that its slightly wrong names mean. It is handed back if it is about a document that is not
/// there, and that the files do not speak of either.
pub fn correct(run: &mut Run, request: &Request, evidence: &mut Evidence) -> Result<()> {
    for name in request.named.new_files().filter(|_| run.input.is_none()).collect::<Vec<_>>() {
        let path = Path::new(name);
        let is_document = documents::is_packaged(path)
            || tables::kind(path).is_some()
            || name.ends_with(".md")
            || name.ends_with(".txt");
        match run.environment().locate(name) {
            Ok(found) => evidence.sources.extend((!evidence.sources.contains(&found)).then_some(found)),
            Err(error) if is_document && evidence.sources.is_empty() => {
                let entry = reading::call(run, GREP, json!({"pattern": regex::escape(name)}))?;
                if !matches!(entry.data, Data::Matches(_)) || !entry.result.content.contains(name) {
                    return Err(HandBack { next: "check the name".into(), ..request.stuck(error.to_string()) }.into());
                }
            }
            Err(_) => {}
        }
    }
    Ok(())
}

/// The input and the task, where an error may have been pasted.
pub fn pasted(run: &Run, request: &Request) -> String {
    format!("{}\n{}", run.input.as_ref().map_or("", |input| &input.whole), request.text)
}

pub fn add(run: &mut Run, request: &Request, evidence: &mut Evidence) -> Result<()> {
    for path in evidence.sources.clone() {
        let is_table =
            evidence.tables.as_ref().is_some_and(|tables| tables.kind == Kind::Table && tables.paths.contains(&path));
        if !is_table {
            add_if_short(run, evidence, &path)?;
        }
    }
    let project = project(run, &unchanged(run));
    let mut places = output::places(&pasted(run, request), &project.files);
    places.truncate(MOST_FRAMES);
    let is_in_path = |name: &&str| request.named.all().any(|path| code::words(path).any(|(_, word)| word == *name));
    let has_code = project.files.iter().any(crate::languages::is_code);
    for name in
        code::code_names(&request.text).into_iter().filter(|name| has_code && !is_in_path(name)).take(MOST_NAMES)
    {
        let mut found = reading::definitions(run, name)?;
        if found.iter().any(|(path, _)| request.named.files.contains(path)) {
            found.retain(|(path, _)| request.named.files.contains(path));
        }
        places.extend(found.into_iter().take(NAMESAKES));
    }
    for (path, line) in places {
        let Some(source) = (project.read)(&path).map(|text| Rc::new(Source::new(&path, &text))) else { continue };
        let value = source.enclosing(line).filter(|own| own.is_value() && own.last - own.first < NAMESAKES * 4);
        let own = value.map(|own| Part::of(own.first..own.last + 1, own.full_name()));
        if let Some(part) = own.or_else(|| code::parts(&source).into_iter().find(|part| part.lines.contains(&line))) {
            // What a named definition's comments say is worth their tokens, unless they are very long.
            let is_short = source.slice(part.lines.clone()).len() <= RETYPED_BYTES;
            evidence.add_part(&source, &if is_short { Part::of(part.lines, part.name) } else { part }, BUDGET * 2 / 3);
        }
    }
    Ok(())
}

/// Adds the whole of a file or of the input, if it is short.
pub fn add_if_short(run: &mut Run, evidence: &mut Evidence, path: &str) -> Result<()> {
    if reading::bytes(run, path) > SHORT_BYTES || documents::is_packaged(path.as_ref()) {
        return Ok(());
    }
    // A file that is not text can still be moved or deleted.
    let text = match &reading::call(run, crate::protocol::tool_names::READ_FILE, json!({"path": path}))?.data {
        Data::Document(text) => text.clone(),
        _ => return Ok(()),
    };
    let source = Rc::new(Source::new(path, &text));
    if reading::is_input(run, path) {
        let lines = (1..).zip(text.lines()).map(|(number, line)| (Some(Place::Line(number)), line.into())).collect();
        evidence.add(Passage { source: "input".into(), context: String::new(), lines }, BUDGET);
    } else if text.len() <= RETYPED_BYTES {
        evidence.add_part(&source, &Part::of(0..source.lines().len(), String::new()), BUDGET);
    } else {
        for part in code::parts(&source) {
            evidence.add_part(&source, &Part::of(part.lines, part.name), BUDGET);
        }
    }
    Ok(())
}
