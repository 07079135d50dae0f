//! The one question about what to do, which the model answers with the evidence in view.

use super::gather::Evidence;
use super::outcome::{Action, Look};
use super::request::Request;
use crate::agent::aside;
use crate::agent::citation::figures;
use crate::agent::run::Run;
use crate::git;
use crate::protocol::Form;
use anyhow::Result;

/// As the brief spells them.
const ACTIONS: [(&str, Action); 25] = [
    ("answer", Action::Answer(Look::Search)),
    ("summarise", Action::Answer(Look::Whole)),
    ("describe the project", Action::Answer(Look::Outline)),
    ("find callers", Action::Answer(Look::Callers)),
    ("read the diff", Action::Answer(Look::Diff)),
    ("review the diff", Action::Answer(Look::Hunks)),
    ("read the history", Action::Answer(Look::History)),
    ("recall past sessions", Action::Answer(Look::PastRuns)),
    ("general knowledge", Action::Answer(Look::Knowledge)),
    ("chat", Action::Answer(Look::Nowhere)),
    ("take note", Action::Answer(Look::Statement)),
    ("query", Action::Query),
    ("calculate", Action::Calculate),
    ("count lines", Action::CountLines),
    ("list files", Action::ListFiles),
    ("fix", Action::Fix),
    ("edit", Action::Edit),
    ("create", Action::Create),
    ("sweep", Action::Everywhere),
    ("rename a symbol", Action::Rename),
    ("move files", Action::Move),
    ("copy files", Action::Copy),
    ("delete files", Action::Delete),
    ("run", Action::Run),
    ("script", Action::Script),
];

/// The model's choice among the actions that the evidence leaves possible. `None` if it makes none.
pub fn action(run: &mut Run, request: &Request, evidence: &Evidence) -> Result<Option<Action>> {
    let in_repository = git::is_repository(run.environment().workspace.root());
    let has_sources = !evidence.sources.is_empty();
    let is_possible = |action: Action| match action {
        Action::Answer(Look::Search) | Action::Fix if evidence.failure.is_some() => true,
        _ if evidence.failure.is_some() => false,
        // An answer from some of a table's rows could be wrong for the whole.
        Action::Answer(Look::Search) => !evidence.is_all_data(),
        Action::Answer(Look::Whole) => has_sources,
        Action::Answer(Look::Hunks) => in_repository || run.input.is_some(),
        Action::Answer(Look::Diff | Look::History) => in_repository && run.input.is_none(),
        Action::Answer(Look::Outline | Look::Knowledge | Look::Nowhere | Look::Statement) | Action::ListFiles => {
            !has_sources
        }
        Action::Query => evidence.tables.is_some(),
        Action::CountLines => has_sources && evidence.tables.is_none(),
        Action::Calculate => evidence.tables.is_none() && (has_sources || figures(&request.text).len() > 1),
        _ => true,
    };
    // Whether files change matters most, so the reply begins with that.
    let spelled = |(label, action): &(&str, Action)| {
        format!("{}: {label}", if action.changes_files() { "modification" } else { "information" })
    };
    let labels: Vec<String> = ACTIONS.iter().filter(|(_, action)| is_possible(*action)).map(spelled).collect();
    let question = evidence.question(
        run,
        request,
        "Which action does this task need?",
        Form::Choice("It asks for".into(), labels),
        30,
    );
    let label = aside::ask(run, question)?;
    Ok(ACTIONS.iter().find(|own| Some(spelled(own)) == label).map(|(_, action)| *action))
}
