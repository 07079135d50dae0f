//! `sconce run`, and `sconce` by itself.

use super::args::{AgentArgs, RunArgs};
use super::ask::TerminalApprover;
use super::setup::Setup;
use super::terminal::Terminal;
use super::{interrupt, print};
use crate::agent::{Agent, Limits, prompt::INSTRUCTIONS};
use crate::chat::{LocalConversation, dialect};
use crate::engine::Sampler;
use crate::journal::Header;
use crate::policy::{Policy, Workspace};
use crate::protocol::{Event, Outcome};
use crate::tools::{self, Environment, Toolbox};
use anyhow::Result;
use rustyline::error::ReadlineError;
use std::path::Path;
use std::time::Duration;

const DEFAULT_STEPS: usize = 16;
const DEFAULT_REPLY_TOKENS: usize = 2048;
const DEFAULT_SHELL_SECONDS: usize = 120;
const HISTORY_LINES: usize = 1000;

pub fn once(setup: &Setup, args: &RunArgs) -> Result<Outcome> {
    let (mut agent, earlier) = start(setup, &args.agent)?;
    let last_task =
        earlier.iter().rev().find_map(|event| if let Event::Task { text, .. } = event { Some(text) } else { None });
    let task = args.task.as_ref().or(last_task).map_or("Go on.", String::as_str);
    let mut terminal = Terminal::default();
    let mut show = |event: &Event| match event {
        _ if !args.json => terminal.show(event),
        Event::Progress { .. } => Ok(()),
        Event::Done { outcome: Outcome::Failed, answer, .. } => print::json(event).map(|()| print::error(answer)),
        _ => print::json(event),
    };
    interrupt::during(|stop| agent.run(task, stop, &mut show))
}

pub fn interactive(setup: &Setup, args: &AgentArgs) -> Result<Outcome> {
    let (mut agent, _) = start(setup, args)?;
    print::aside_line(print::DIM, "Ask about your files, or give a task. Ctrl-C stops a task, and Ctrl-D leaves.");
    let mut editor =
        rustyline::DefaultEditor::with_config(rustyline::Config::builder().max_history_size(HISTORY_LINES)?.build())?;
    let history = setup.home.history_file();
    // There is none on the first run.
    let _ = editor.load_history(&history);
    loop {
        let line = match editor.readline("sconce> ") {
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(Outcome::Answered),
            line => line?,
        };
        match line.trim() {
            "" => {}
            "exit" | "quit" | "/exit" | "/quit" => return Ok(Outcome::Answered),
            task => {
                editor.add_history_entry(task)?;
                let mut terminal = Terminal::default();
                interrupt::during(|stop| agent.run(task, stop, &mut |event| terminal.show(event)))?;
                if let Err(error) = editor.append_history(&history) {
                    print::warning(&format!("can't save the history to {}: {error}", history.display()));
                }
            }
        }
    }
}

/// The agent, and the events of the session that it resumes. That session's folder and model are the defaults.
fn start(setup: &Setup, args: &AgentArgs) -> Result<(Agent<LocalConversation>, Vec<Event>)> {
    let (config, sessions) = (&setup.config, setup.sessions());
    let mut workspace = Workspace::new(args.directory.as_deref().unwrap_or(Path::new(".")))?;
    let resumed = args
        .resume
        .as_ref()
        .map(|name| sessions.reopen(&sessions.resolve(name, Some(workspace.root()))?))
        .transpose()?;
    let header = resumed.as_ref().map(|(journal, _)| &journal.header);
    if let Some(header) = header {
        if args.directory.is_none() {
            workspace = Workspace::new(Path::new(&header.workspace))?;
        }
        print::aside_line(print::DIM, &format!("Resuming {} in {}", header.id, workspace.root().display()));
    }
    let name = setup.model_name(args.model.model.as_deref().or(header.map(|header| header.model.as_str())))?;
    let (engine, sampling) = (setup.engine(&name, &args.model)?, setup.sampling(&args.model.sampling));
    let (journal, events) = resumed
        .unwrap_or_else(|| (sessions.create(Header::new(workspace.root(), name.to_string(), sampling)), Vec::new()));

    let seconds = args.shell_timeout.or(config.shell_timeout).map_or(DEFAULT_SHELL_SECONDS, |seconds| seconds.0);
    let toolbox =
        Toolbox::new(tools::builtin(), Environment { workspace, shell_timeout: Duration::from_secs(seconds as u64) });
    let dialect = dialect::select(args.dialect.or(config.dialect), engine.tokenizer());
    let conversation =
        LocalConversation::new(engine, Sampler::new(sampling), dialect, INSTRUCTIONS, toolbox.specs(), |text| {
            print::warning(&text)
        })?;
    let policy =
        Policy { allow: args.allow.or(config.allow).unwrap_or_default(), approver: TerminalApprover::if_attended() };
    let limits = Limits {
        steps: args.max_steps.or(config.max_steps).map_or(DEFAULT_STEPS, |steps| steps.0),
        tokens: args.max_tokens.or(config.max_tokens).map_or(DEFAULT_REPLY_TOKENS, |tokens| tokens.0),
    };
    let mut agent = Agent::new(conversation, toolbox, policy, limits, journal)?;
    agent.restore(&events)?;
    Ok((agent, events))
}
