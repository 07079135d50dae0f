//! Replies that change no file. The model answers plainly from the evidence, and the harness finds the line that bears the
//! answer out.

mod callers;
mod digest;
mod review;

use super::gather::{self, Evidence};
use super::outcome::{Action, Look, Outcome};
use super::reading;
use super::request::{Request, standing_instructions};
use crate::agent::citation;
use crate::agent::declarations::REMEMBER;
use crate::agent::halt::HandBack;
use crate::agent::kit::stems;
use crate::agent::prompt::{self, paragraphs};
use crate::agent::run::Run;
use crate::agent::{aside, steering, step};
use crate::protocol::{Aside, Form};
use crate::tables::Kind;
use crate::tools;
use anyhow::Result;

const ANSWER_TOKENS: usize = 400;
const QUESTION: &str =
    "Answer briefly from the text above, in the task's language. If the text does not say, reply: Not found.";
const DIAGNOSIS: &str = "Answer briefly from the text above, in the task's language. Give the error in the log's own words, with its file or value, and then say what would mend it.";
const OWN_KNOWLEDGE: &str = "This is from the model's own knowledge, not from a file.";
/// A message with more words than this that is taken for small talk may still be about the files.
const GREETING_WORDS: usize = 3;
const LISTED_PLACES: usize = 4;

pub fn answer(run: &mut Run, request: &Request, evidence: &Evidence, look: Look) -> Result<Outcome> {
    let bears_on_it =
        |passage| gather::bears_on(passage, &request.text) || gather::bears_on(passage, &evidence.keywords);
    let text = match look {
        Look::Statement if run.may_use(REMEMBER) && !steering::keep_statements(run)?.is_empty() => {
            step::answer_for_model(run, prompt::NOTED, false)?;
            prompt::NOTED.into()
        }
        Look::Whole
            if evidence.is_all_data() && evidence.tables.as_ref().is_some_and(|own| own.kind == Kind::Table) =>
        {
            return Ok(Outcome::NeedsMore(Action::Report));
        }
        Look::Nowhere if stems(&request.text).len() > GREETING_WORDS && evidence.is_all_data() => {
            return Ok(Outcome::NeedsMore(Action::Query));
        }
        Look::Nowhere if stems(&request.text).len() > GREETING_WORDS => {
            return Ok(Outcome::NeedsMore(Action::Answer(Look::Knowledge)));
        }
        Look::Nowhere | Look::Statement => reply(run, request)?,
        Look::Knowledge if !evidence.passages.iter().any(bears_on_it) => from_knowledge(run, request)?,
        Look::Callers => return callers::list(run, request),
        Look::Hunks => return review::review(run, request),
        Look::Whole => digest::summarise(run, request, &evidence.sources)?,
        Look::Diff => digest::from_diff(run, request)?,
        Look::Outline => overview(run, request, evidence)?,
        Look::Search | Look::Further | Look::Knowledge | Look::History | Look::PastRuns | Look::Logs => {
            return from_evidence(run, request, evidence, look);
        }
    };
    Ok(Outcome::Done(text))
}

/// A reply that needs no file.
pub fn reply(run: &mut Run, request: &Request) -> Result<String> {
    let text = paragraphs([prompt::today(), run.recalled.clone(), request.text.clone()]);
    let limit = run.session.settings.limits.reply_tokens;
    let question = Aside { instructions: standing_instructions(run), ..Aside::new("chat", text, Form::Text, limit) };
    let answer = aside::ask_aloud(run, question)?;
    step::answer_for_model(run, &answer, true)?;
    Ok(answer)
}

fn from_knowledge(run: &mut Run, request: &Request) -> Result<String> {
    run.footnotes.push(OWN_KNOWLEDGE.into());
    reply(run, request)
}

fn from_evidence(run: &mut Run, request: &Request, evidence: &Evidence, look: Look) -> Result<Outcome> {
    let form = Form::Pattern(r"Answer: (?s:.+)|Not found\.".into());
    let asked = if look == Look::Logs { DIAGNOSIS } else { QUESTION };
    let (mut question, mut unproved) = (asked.to_owned(), String::new());
    // The second try is a fork of the first, and so costs little more than its answer.
    for _ in 0..if evidence.passages.is_empty() { 0 } else { 2 } {
        let reply = aside::ask(run, evidence.question(run, request, &question, form.clone(), ANSWER_TOKENS))?;
        let Some(answer) = reply.as_deref().and_then(|reply| reply.strip_prefix("Answer: ")) else { break };
        match citation::support(&evidence.passages, &format!("{}{}", request.earlier, request.text), answer) {
            Ok(citation) => {
                run.footnotes.push(citation.footnote(answer));
                step::answer_for_model(run, answer, false)?;
                return Ok(Outcome::Done(answer.into()));
            }
            Err(fault) => {
                question = format!("{asked} {fault}");
                unproved = format!("The model's answer, which no line bears out: {}", aside::quoted(answer));
            }
        }
    }
    let is_all_shown = !evidence.sources.is_empty() && evidence.keywords.is_empty();
    let has_no_files = evidence.passages.is_empty() && run.environment().workspace.files().is_empty();
    Ok(match look {
        Look::Search if has_no_files => Outcome::Done(from_knowledge(run, request)?),
        Look::History | Look::PastRuns | Look::Logs => Outcome::NeedsMore(Action::Answer(Look::Search)),
        Look::Search | Look::Knowledge if !is_all_shown && evidence.failure.is_none() => {
            Outcome::NeedsMore(Action::Answer(Look::Further))
        }
        Look::Further if evidence.tables.is_some() => Outcome::NeedsMore(Action::Query),
        _ => {
            let places: String = evidence
                .passages
                .iter()
                .take(LISTED_PLACES)
                .map(|passage| format!("\n- {}", passage.place(0)))
                .collect();
            let closest = if places.is_empty() { places } else { format!("The closest passages are at:{places}") };
            let absent = request.named.new_files().map(|name| format!("No file is named {name}."));
            Outcome::Failed(HandBack {
                text: paragraphs(absent.chain([unproved, closest])),
                next: "name the file or the symbol, or ask in the words that the files use".into(),
                ..request.stuck("no passage that was found answers it")
            })
        }
    })
}

/// What the project is, in the model's words, and its folders as they are.
fn overview(run: &mut Run, request: &Request, evidence: &Evidence) -> Result<String> {
    let question = "Answer in a few sentences from the text above, in the task's language. Name the main files, and say what they hold.";
    let answer = aside::ask_aloud(run, evidence.question(run, request, question, Form::Text, usize::MAX))?;
    let files = reading::project(run, &reading::unchanged(run)).files;
    digest::flag_inventions(run, &answer, &format!("{} {}", evidence.render(), files.join(" ")));
    step::answer_for_model(run, &answer, true)?;
    let folders: String = tools::layout(&files).iter().map(|folder| format!("\n- {folder}")).collect();
    Ok(paragraphs([answer, if folders.is_empty() { folders } else { format!("Folders:{folders}") }]))
}
