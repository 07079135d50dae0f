//! Ranked search, outlines and symbols, as tools.

use super::locate::{self, Found};
use super::{Action, Builtin, Data, Environment, Output, Passage};
use crate::index::{self, Scope};
use crate::protocol::tool_names::{OUTLINE, SEARCH};
use anyhow::{Result, bail, ensure};
use std::fmt::Write;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

/// About 1,000 tokens, which a laptop's CPU reads in 5 to 30 seconds.
const PASSAGE_BYTES: usize = 3500;
const LISTED_SKIPS: usize = 3;
const LISTED_SYMBOLS: usize = 20;

/// Find the passages of code and documents that best answer a question.
#[derive(serde::Deserialize, schemars::JsonSchema)]
pub struct Search {
    question: String,
    /// Likely names and synonyms
    keywords: Option<String>,
    path: Option<String>,
}

/// List the definitions or headings of a file or folder, or find where a symbol is defined.
#[derive(serde::Deserialize, schemars::JsonSchema)]
pub struct Outline {
    path: Option<String>,
    symbol: Option<String>,
}

impl Builtin for Search {
    const NAME: &'static str = SEARCH;

    fn prepare(self, environment: &Environment) -> Result<Action> {
        scoped(environment, SEARCH, self.path.clone().as_deref(), move |environment, start, scope| {
            let bytes = PASSAGE_BYTES.min(environment.result_bytes * 3 / 4);
            let found = index::search(scope, &self.question, self.keywords.as_deref().unwrap_or_default(), bytes)?;
            ensure!(!scope.stop.load(Ordering::Relaxed), "it was stopped");
            if let Some((_, cause)) = found.skipped.iter().find(|(path, _)| *path == start.path) {
                bail!("can't search {}: {cause}", start.name);
            }
            let passages: Vec<_> =
                found.passages.into_iter().map(|passage| cited(environment, start, passage)).collect();
            let mut text = start.notice.clone() + &Passage::render_all(&passages);
            if passages.is_empty() {
                text +=
                    &format!("[No passage matches.]{}", super::listing::unseen(&environment.workspace, &start.path));
            }
            for (path, cause) in found.skipped.iter().take(LISTED_SKIPS) {
                write!(text, "\n[{} was not searched: {cause}]", start.name_of(&environment.workspace, path))?;
            }
            if found.is_partial {
                text += "\n[There are too many files to search them all. Give a narrower path.]";
            }
            let data = if passages.is_empty() { Data::Nothing } else { Data::Passages(passages) };
            Ok(Output { text, data })
        })
    }
}

fn cited(environment: &Environment, start: &Found, passage: index::Passage) -> Passage {
    Passage {
        source: start.name_of(&environment.workspace, &passage.path),
        context: passage.context,
        lines: passage.lines.into_iter().map(|line| (Some(line.place), line.text)).collect(),
    }
}

impl Builtin for Outline {
    const NAME: &'static str = OUTLINE;

    fn prepare(self, environment: &Environment) -> Result<Action> {
        scoped(environment, OUTLINE, self.path.as_deref(), move |environment, start, scope| {
            let Some(name) = self.symbol.filter(|name| !name.trim().is_empty()) else {
                return Ok(index::outline(scope, environment.result_bytes / 2)?.into());
            };
            let (mut text, mut places) = (String::new(), Vec::new());
            for symbol in index::symbols(scope, &name)?.iter().take(LISTED_SYMBOLS) {
                let path = start.name_of(&environment.workspace, &symbol.path);
                let owner = if symbol.parent.is_empty() { String::new() } else { format!(" in {}", symbol.parent) };
                let (first, last) = (symbol.first_line, symbol.last_line);
                writeln!(text, "{path}:{first}-{last}: {}{owner}: {}", symbol.kind, symbol.signature)?;
                places.push((path, first - 1));
            }
            if text.is_empty() {
                return Ok(Output { text: "[Nothing of that name is defined.]".into(), data: Data::Nothing });
            }
            Ok(Output { text, data: Data::Definitions(places) })
        })
    }
}

/// An action that reads the index of what is under `given`.
fn scoped(
    environment: &Environment,
    tool: &'static str,
    given: Option<&str>,
    read: impl FnOnce(&Environment, &Found, &Scope) -> Result<Output> + Send + 'static,
) -> Result<Action> {
    let start = locate::readable(environment, given.unwrap_or("."))?;
    let touches = start.touches.clone();
    let environment = environment.clone();
    let run = move |stop: &AtomicBool| {
        // A secret that the user let this call read must not stay in the index.
        let is_secret = environment.withholds(tool, &start.path);
        let scope = Scope {
            root: environment.workspace.root(),
            under: &start.path,
            // Nor may a glob make the index forget the other files.
            cache: if is_secret || start.glob.is_some() { None } else { environment.indexes.as_deref() },
            is_withheld: &|path: &Path| {
                !start.covers(path) || !start.is_cleared(path) && environment.withholds_by_name(tool, path)
            },
            stop,
        };
        read(&environment, &start, &scope)
    };
    Ok(Action { touches, ..Action::reading(run) })
}
