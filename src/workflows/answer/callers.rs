//! Lists every line that uses a definition. No model is asked, so none is left out.

use crate::agent::run::Run;
use crate::agent::step;
use crate::code::{Source, code_names, words};
use crate::index::is_stop_word;
use crate::languages;
use crate::units::{brief, count};
use crate::workflows::outcome::{Action, Look, Outcome};
use crate::workflows::reading::{self, project, unchanged};
use crate::workflows::request::Request;
use anyhow::Result;

const TRIED_NAMES: usize = 8;

pub fn list(run: &mut Run, request: &Request) -> Result<Outcome> {
    // The name mostly ends the question, and follows its class or module.
    let mut names: Vec<&str> =
        words(&request.text).map(|(_, word)| word).filter(|word| !is_stop_word(&word.to_lowercase())).collect();
    names.extend(code_names(&request.text));
    names.retain(|name| request.named.files.iter().all(|path| words(path).all(|(_, word)| word != *name)));
    for name in names.into_iter().rev().take(TRIED_NAMES) {
        let homes = reading::definitions(run, name)?;
        if homes.is_empty() {
            continue;
        }
        let (project, mut lines) = (project(run, &unchanged(run)), Vec::new());
        for path in project.files.iter().filter(|path| languages::is_code(path)) {
            run.meter.check_running("")?;
            let Some(text) = (project.read)(path).filter(|text| text.contains(name)) else { continue };
            let source = Source::new(path, &text);
            lines.extend(source.uses(name).into_iter().map(|row| {
                let caller = source.enclosing(row).map(|own| format!(", in {}", own.full_name())).unwrap_or_default();
                format!("\n- {path}:{}{caller}: {}", row + 1, brief(&source.slice(row..row + 1), 100))
            }));
        }
        let answer = format!(
            "{name} is used on {}{}{}",
            count(lines.len(), "line"),
            if lines.is_empty() { "." } else { ":" },
            lines.concat()
        );
        let places: Vec<String> = homes.iter().map(|(path, line)| format!("{path}:{}", line + 1)).collect();
        run.footnotes
            .push(format!("Source: every use of the name in the code. It is defined at {}.", places.join(", ")));
        step::answer_for_model(run, &answer, false)?;
        return Ok(Outcome::Done(answer));
    }
    Ok(Outcome::NeedsMore(Action::Answer(Look::Search)))
}
