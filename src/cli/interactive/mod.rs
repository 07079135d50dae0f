//! `sconce` by itself: a task, a slash command or a shell command a line.

mod commands;
mod commit;
mod completion;
mod shell;

use super::args::AgentArgs;
use super::ask::TerminalApprover;
use super::terminal::Terminal;
use super::{interrupt, print};
use crate::agent::Task;
use crate::protocol::Outcome;
use crate::setup::Setup;
use crate::setup::assembly::Loaded;
use crate::setup::session::{Models, Session};
use anyhow::Result;
use completion::Completion;
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{Cmd, CompletionType, Config, Editor, KeyCode, KeyEvent, Modifiers};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

const HISTORY_LINES: usize = 1000;

struct Shell<'a> {
    args: &'a AgentArgs,
    session: Session,
    /// The latest task's.
    reasoning: String,
}

pub fn run(setup: &Setup, args: &AgentArgs) -> Result<Outcome> {
    let (session, _) = Session::start(setup, args, TerminalApprover::if_attended(), &mut Models::default())?;
    print::remark(print::BOLD, &format!("{} in {}", session.loaded.name, session.workspace.root().display()));
    print::remark(print::DIM, "Ask about your files, or give a task. /help lists the commands, and Ctrl-D leaves.");
    let config = Config::builder().max_history_size(HISTORY_LINES)?.completion_type(CompletionType::List).build();
    let mut editor = Editor::<Completion, FileHistory>::with_config(config)?;
    editor.set_helper(Some(Completion::of(&session)));
    editor.bind_sequence(KeyEvent(KeyCode::Enter, Modifiers::ALT), Cmd::Newline);
    let history = setup.home.history_file();
    // There is none on the first run.
    let _ = editor.load_history(&history);
    let mut shell = Shell { args, session, reasoning: String::new() };
    loop {
        print::remark(print::DIM, "");
        let line = match while_preparing(&shell.session.loaded, || editor.readline("sconce> ")) {
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(Outcome::Answered),
            line => line?,
        };
        match line.trim() {
            "" => {}
            "exit" | "quit" | "/exit" | "/quit" => return Ok(Outcome::Answered),
            line => {
                editor.add_history_entry(line)?;
                if let Err(error) = save_history(&mut editor, &history) {
                    print::warning(&format!("can't save the history to {}: {error}", history.display()));
                }
                shell.take(line)?;
            }
        }
    }
}

/// Runs `wait`, and meanwhile has the model read what the next task will need.
fn while_preparing<T>(loaded: &Loaded, wait: impl FnOnce() -> T) -> T {
    let stop = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| loaded.prepare_next_task(&stop));
        let outcome = wait();
        stop.store(true, Ordering::Relaxed);
        outcome
    })
}

fn save_history(editor: &mut Editor<Completion, FileHistory>, file: &Path) -> Result<()> {
    file.parent().map_or(Ok(()), crate::files::create_private_folder)?;
    Ok(editor.append_history(file)?)
}

impl Shell<'_> {
    /// A mistake in a command ends nothing.
    fn take(&mut self, line: &str) -> Result<()> {
        let (word, rest) = line.split_once(char::is_whitespace).map_or((line, ""), |(word, rest)| (word, rest.trim()));
        let is_command = |name: &&str| {
            name.chars().all(|letter| letter.is_alphabetic() || letter == '-')
                && (commands::names().any(|own| own == *name) || !self.session.agent.bench.kit.has_guide(name))
        };
        let outcome = match (line.strip_prefix('!'), word.strip_prefix('/').filter(is_command)) {
            (Some(command), _) => shell::run(&mut self.session, command.trim()),
            (_, Some("plan")) if !rest.is_empty() => return self.work(rest, true),
            (_, Some(name)) => self.command(name, rest),
            (None, None) => return self.work(line, self.args.plan),
        };
        if let Err(error) = outcome {
            print::error(&format!("{error:#}"));
        }
        Ok(())
    }

    fn work(&mut self, text: &str, plan_first: bool) -> Result<()> {
        let (task, mut terminal) = (Task { plan_first, ..Task::from(text) }, Terminal::start());
        interrupt::during(|stop| self.session.agent.run(&task, stop, &mut |event| terminal.show(event)))?;
        self.reasoning = std::mem::take(&mut terminal.reasoning);
        Ok(())
    }
}
