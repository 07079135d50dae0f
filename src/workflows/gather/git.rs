//! What git has: the uncommitted changes, and the history.

use super::{BUDGET, Evidence, search};
use crate::agent::halt::HandBack;
use crate::agent::run::Run;
use crate::documents::Place;
use crate::protocol::tool_names::READ_GIT;
use crate::tools::{Data, Passage};
use crate::workflows::reading;
use crate::workflows::request::Request;
use anyhow::Result;
use serde_json::{Value, json};

/// Of each view of the history.
const SHOWN_BYTES: usize = 2000;

/// The changes that the task is about, and the command that shows them: the input, what is staged, or all that is not
/// committed.
pub fn diff(run: &mut Run, request: &Request) -> Result<(&'static str, String)> {
    if let Some(input) = &run.input {
        return Ok(("input", input.whole.clone()));
    }
    let (all, staged) = (read(run, request, json!({"view": "diff"}))?, read(run, request, json!({"view": "staged"}))?);
    let is_ambiguous = !staged.is_empty() && staged != all;
    if is_ambiguous
        && request.is(run, "Is it about the next commit, or all changes?", ["the next commit", "all changes"])?
    {
        return Ok(("git diff --staged", staged));
    }
    Ok(("git diff HEAD", all))
}

/// The status, the log, the commit that the task names or else the latest, and who wrote the lines that it is about.
pub fn add_history(run: &mut Run, request: &Request, evidence: &mut Evidence) -> Result<()> {
    let is_hash = |word: &&str| word.len() >= 7 && word.bytes().all(|digit| digit.is_ascii_hexdigit());
    let revision = request.text.split(|letter: char| !letter.is_ascii_alphanumeric()).find(is_hash).unwrap_or("HEAD");
    let mut views =
        vec![json!({"view": "status"}), json!({"view": "log"}), json!({"view": "show", "revision": revision})];
    let best = search::search(run, &request.text, "", request.named.files.first().map_or(".", String::as_str))?
        .into_iter()
        .next();
    if let Some(best) = best.filter(|best| search::bears_on(best, &request.text) || !request.named.files.is_empty())
        && let Some((Some(Place::Line(start)), _)) = best.lines.first()
    {
        views.insert(2, json!({"view": "blame", "path": best.source, "start": start}));
    }
    for arguments in views {
        let title = format!("git {}", arguments["view"].as_str().unwrap_or_default());
        // A file that is not committed has no blame, and a new repository no log.
        let text = read(run, request, arguments).or_else(|_| run.meter.check_running("").map(|()| String::new()))?;
        evidence.add(Passage::of_text(title, &text[..text.floor_char_boundary(SHOWN_BYTES)]), BUDGET);
    }
    Ok(())
}

fn read(run: &mut Run, request: &Request, mut arguments: Value) -> Result<String> {
    if let Some(path) = request.named.files.first() {
        arguments["path"] = path.as_str().into();
    }
    let entry = reading::call(run, READ_GIT, arguments)?;
    match &entry.data {
        Data::Document(text) => Ok(text.clone()),
        _ if entry.is_ok() => Ok(String::new()),
        _ => {
            Err(HandBack::new(entry.result.content.clone(), "", "run this in a repository, or pipe the text in").into())
        }
    }
}
