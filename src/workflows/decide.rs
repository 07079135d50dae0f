//! The one question about what to do, which the model answers with the evidence in view.

use super::gather::{self, Evidence};
use super::outcome::{Action, Look};
use super::reading;
use super::request::Request;
use crate::agent::aside;
use crate::agent::citation::figures;
use crate::agent::run::Run;
use crate::protocol::Form;
use crate::{git, languages};
use anyhow::Result;

/// As the brief spells them.
const ACTIONS: [(&str, Action); 33] = [
    ("answer", Action::Answer(Look::Search)),
    ("summarise", Action::Answer(Look::Whole)),
    ("describe the project", Action::Answer(Look::Outline)),
    ("diagnose", Action::Answer(Look::Logs)),
    ("compare versions", Action::Compare),
    ("translate a text", Action::Translate),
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
    ("rewrite a text", Action::Rewrite),
    ("extract fields", Action::Extract),
    ("draw a chart", Action::Chart),
    ("write a report", Action::Report),
    ("tidy a folder", Action::Tidy),
    ("edit many lines", Action::Everywhere),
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
    let is_prose = |source: &String| !languages::is_code(source) && reading::kind(run, source).is_none();
    let wants_picture = evidence.is_all_data() && request.wants_picture();
    let is_possible = |action: Action| match action {
        Action::Answer(Look::Search) | Action::Fix if evidence.failure.is_some() => true,
        _ if evidence.failure.is_some() => false,
        // An answer from some of a table's rows could be wrong for the whole.
        Action::Answer(Look::Search) => !evidence.is_all_data(),
        Action::Answer(Look::Whole) => has_sources,
        Action::Answer(Look::Hunks) => in_repository || run.input.is_some(),
        Action::Answer(Look::Diff | Look::History) => in_repository && run.input.is_none(),
        Action::Script | Action::Run | Action::Create if wants_picture => false,
        Action::Answer(Look::Knowledge) if evidence.is_all_data() => false,
        Action::Answer(Look::Logs) => !gather::logs(run, evidence).is_empty(),
        Action::Compare => evidence.sources.len() == 2,
        Action::Translate | Action::Rewrite => matches!(&evidence.sources[..], [source] if is_prose(source)),
        Action::Extract => !evidence.is_all_data() && reading::documents(run, request).len() > 1,
        Action::Tidy => run.bench.kit.has_files,
        Action::Answer(Look::Outline | Look::Knowledge | Look::Nowhere | Look::Statement) | Action::ListFiles => {
            !has_sources
        }
        Action::Query | Action::Chart | Action::Report => evidence.tables.is_some(),
        Action::CountLines => has_sources && evidence.tables.is_none(),
        Action::Calculate => evidence.tables.is_none() && (has_sources || figures(&request.text).len() > 1),
        _ => true,
    };
    // Whether files change matters most, so the reply begins with that.
    let mut choices = Vec::new();
    for (label, action) in ACTIONS.into_iter().filter(|(_, action)| is_possible(*action)) {
        let is_either = matches!(action, Action::Chart | Action::Report | Action::Translate);
        if is_either || !action.changes_files() {
            choices.push((format!("information: {label}"), action));
        }
        if is_either || action.changes_files() {
            choices.push((format!("modification: {label}"), action));
        }
    }
    let labels = choices.iter().map(|(label, _)| label.clone()).collect();
    // Where no later question is a fork of this one, the tables' names are enough for it.
    let mut evidence = evidence.clone();
    if evidence.is_all_data() {
        evidence.tables.iter_mut().for_each(|tables| tables.description.clone_from(&tables.outline));
    }
    let question = evidence.question(
        run,
        request,
        "Which action does this task need?",
        Form::Choice("It asks for".into(), labels),
        30,
    );
    let label = aside::ask(run, question)?;
    Ok(choices.into_iter().find(|(own, _)| Some(own) == label.as_ref()).map(|(_, action)| action))
}
