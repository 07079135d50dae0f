//! `sconce session`.

use super::args::SessionCommand;
use super::print::{self, row};
use super::setup::Setup;
use crate::journal::{Session, Sessions};
use crate::protocol::Event;
use anyhow::Result;
use serde_json::{Value, json};

pub fn run(setup: &Setup, command: SessionCommand) -> Result<()> {
    let sessions = setup.sessions();
    match command {
        SessionCommand::List { json } => list(&sessions, json),
        SessionCommand::Rm { ids } => ids.iter().try_for_each(|name| {
            let id = sessions.resolve(name, None)?;
            sessions.remove(&id)?;
            setup
                .state_store(None)
                .remove_session(&id)
                .map(|()| print::aside_line(print::DIM, &format!("Removed {id}")))
        }),
    }
}

fn list(sessions: &Sessions, as_json: bool) -> Result<()> {
    let readable = |id: &String| sessions.read(id).inspect_err(|error| print::warning(&format!("{error:#}"))).ok();
    let summaries: Vec<Value> = sessions.ids()?.iter().filter_map(readable).map(summarize).collect();
    if as_json {
        return print::json(&summaries);
    }
    if summaries.is_empty() {
        print::aside_line(print::DIM, "There is no session yet.");
        return Ok(());
    }
    let mut rows = vec![row!["SESSION", "OUTCOME", "STEPS", "FOLDER", "TASK"]];
    for summary in &summaries {
        let text = |key: &str| crate::units::brief(summary[key].as_str().unwrap_or_default(), 60);
        rows.push(row![text("id"), text("outcome"), summary["steps"], text("workspace"), text("task")]);
    }
    print::out(&print::table(&rows))
}

fn summarize(Session { header, events, .. }: Session) -> Value {
    let task = events.iter().find_map(|event| if let Event::Task { text, .. } = event { Some(text) } else { None });
    let outcome =
        if let Some(Event::Done { outcome, .. }) = events.last() { json!(outcome) } else { json!("unfinished") };
    let steps = events.iter().filter(|event| matches!(event, Event::Step { .. })).count();
    json!({
        "id": header.id, "created": header.created, "workspace": header.workspace, "model": header.model,
        "task": task, "steps": steps, "outcome": outcome,
    })
}
