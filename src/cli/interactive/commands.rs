//! The slash commands.

use super::{Shell, commit};
use crate::chat::Room;
use crate::cli::ask::TerminalApprover;
use crate::cli::screen::{self, pager, preview};
use crate::cli::terminal::Terminal;
use crate::cli::{interrupt, print, undo};
use crate::setup::session::Session;
use crate::units::{brief, count};
use anyhow::{Result, bail};

const HELP: [(&str, &str); 17] = [
    ("/diff", "show what this session has changed"),
    ("/commit [TEXT]", "draft a commit message, and commit if you approve"),
    ("/undo", "restore what the latest task changed"),
    ("/plan TASK", "look around, show a plan, and wait for your approval"),
    ("/plan", "show the latest plan"),
    ("/reasoning", "show the model's reasoning in the latest task"),
    ("/context", "show how full the context is"),
    ("/compact", "summarise all but the latest steps"),
    ("/model NAME", "go on with another model"),
    ("/model", "show the model, and the help that it gets"),
    ("/clear", "begin a new session"),
    ("/help", "show this list"),
    ("/exit", "leave, as Ctrl-D does"),
    ("!COMMAND", "run your own command, and keep its output as context"),
    ("@PATH", "attach that file to a task"),
    ("Tab, Alt-Enter", "complete a command or a path; begin a new line"),
    ("Ctrl-C", "stop a task"),
];

/// Without their slash.
pub fn names() -> impl Iterator<Item = &'static str> {
    HELP.iter().filter_map(|(usage, _)| usage.strip_prefix('/')?.split(' ').next())
}

impl Shell<'_> {
    pub(super) fn command(&mut self, name: &str, rest: &str) -> Result<()> {
        let Session { agent, loaded, workspace, setup } = &mut self.session;
        match name {
            "help" => help(&self.session),
            "diff" => diff(&self.session),
            "commit" => commit::run(&mut self.session, rest),
            "plan" => match &agent.session.state.plan {
                Some(plan) => print::line(&plan.to_string()),
                None => print::line("There is no plan. /plan TASK makes one."),
            },
            "reasoning" if self.reasoning.trim().is_empty() => print::line("The latest task had no reasoning."),
            "reasoning" => {
                pager::show(&(screen::wrap_text(&print::harmless(self.reasoning.trim())) + "\n"));
                Ok(())
            }
            "compact" => {
                let mut terminal = Terminal::start();
                let shrank = interrupt::during(|stop| agent.compact(stop, &mut |event| terminal.show(event)))?;
                if shrank { Ok(()) } else { print::line("There is nothing to compact.") }
            }
            "context" => {
                let Room { preamble, used, limit } = agent.session.conversation.room()?;
                let (share, own) = (used * 100 / limit, used.saturating_sub(preamble));
                print::line(&format!(
                    "{used} of {limit} tokens ({share}%): {preamble} of instructions and tools, {own} of this session"
                ))
            }
            "model" => {
                if !rest.is_empty() {
                    let other = loaded.with_model(setup, &self.args.harness, rest)?;
                    agent.switch(other.conversation(Some(agent.id()))?, other.scaffolding.clone())?;
                    *loaded = other;
                }
                let aids = Some(loaded.scaffolding.names().join(", ")).filter(|names| !names.is_empty());
                print::line(&format!("{}, with scaffolding: {}", loaded.name, aids.as_deref().unwrap_or("none")))
            }
            "undo" => {
                let id = agent.id().to_owned();
                let way = crate::undo::Way { skips: rest.contains("skip"), redoes: rest.contains("redo") };
                undo::undo(&setup.sessions(), Some(&id), workspace, way, |_, text| agent.inform(text))
            }
            "clear" => {
                self.session.clear(self.args, TerminalApprover::if_attended())?;
                self.reasoning.clear();
                print::line("This is a new session.")
            }
            _ => bail!("there is no command /{name}; /help lists them"),
        }
    }
}

fn help(session: &Session) -> Result<()> {
    let guides = &session.agent.bench.kit.guides;
    let guides = guides
        .skills
        .iter()
        .chain(&guides.roles)
        .map(|guide| (format!("/{}", guide.name), brief(&guide.description, 80)));
    for (usage, meaning) in HELP.iter().map(|(usage, meaning)| (usage.to_string(), meaning.to_string())).chain(guides) {
        print::line(&screen::wrap(&format!("{usage:15} {meaning}"), screen::size().columns, "", "    ").join("\n"))?;
    }
    Ok(())
}

fn diff(session: &Session) -> Result<()> {
    let files = crate::undo::changes_so_far(&session.agent.bench.journal.undo_folder(), &session.workspace)?;
    if files.is_empty() {
        return print::line("This session has changed nothing.");
    }
    pager::show(&preview::coloured(files.iter().flat_map(|file| file.body.lines()), ""));
    print::line(&format!("{}:", count(files.len(), "file")))?;
    files.iter().try_for_each(|file| print::line(&format!("  {}", file.title)))
}
