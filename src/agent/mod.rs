//! The loop: think, call, observe, until there is an answer. `docs/agent.md` describes its mechanisms.

mod action;
mod attach;
mod budget;
mod calls;
mod changes;
mod claims;
mod conclude;
mod delegating;
mod goal;
mod halt;
mod kit;
mod ledger;
mod mentions;
mod menu;
mod planning;
pub mod prompt;
mod questions;
mod recalling;
mod remembering;
pub mod replay;
mod resuming;
mod retyping;
mod review;
mod rewrite;
mod routing;
mod run;
mod scope;
pub mod single;
mod steering;
#[cfg(test)]
mod tests;
mod window;

pub use budget::Limits;
pub use kit::{Kit, LOAD_TOOLS};
pub use recalling::LongTerm;

use crate::chat::{Conversation, Room};
use crate::config::{Aid, MemoryMode, Scaffolding};
use crate::journal::Journal;
use crate::policy::Policy;
use crate::protocol::{Event, Message, Offered, Outcome, Plan, Setting, ToolSpec};
use crate::tools::{RESULT_BYTES, Toolbox};
use anyhow::Result;
use budget::Meter;
use delegating::{Delegation, OpenModel};
use resuming::Earlier;
use run::Run;
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;
use std::sync::atomic::AtomicBool;

/// Shows events to the user.
pub type Observer<'a> = &'a mut dyn FnMut(&Event) -> Result<()>;

#[derive(Clone, Default)]
pub struct Settings {
    pub scaffolding: Scaffolding,
    pub limits: Limits,
    /// A command that must pass before a task counts as finished.
    pub check: Option<String>,
    /// Whether a fresh context must find the answer supported.
    pub verify: bool,
}

#[derive(Default)]
pub struct Task {
    pub text: String,
    /// What was piped in.
    pub input: Option<String>,
    /// Whether a plan must be approved before anything changes.
    pub plan_first: bool,
    /// Whether this is the session's unfinished task again, of which a part may be done.
    pub is_resumed: bool,
}

impl From<&str> for Task {
    fn from(text: &str) -> Self {
        Self { text: text.into(), ..Self::default() }
    }
}

/// A conversation that holds its preamble, and how it was made.
pub type Opened = (Box<dyn Conversation>, Setting);

/// What the tasks so far have left.
#[derive(Default)]
struct State {
    /// The date and the listing of files that the model saw last.
    situation: Vec<String>,
    /// That of the latest task, if it had one.
    plan: Option<Plan>,
    tasks: usize,
    /// The latest answer, for fresh contexts to know what "that" means.
    last_answer: String,
    /// Whether the latest task ended with a question to the user.
    awaits_answer: bool,
}

/// One session.
pub struct Agent {
    conversation: Box<dyn Conversation>,
    /// A stronger model, which writes the answers.
    pub final_model: Option<Box<dyn Conversation>>,
    pub long_term: Option<LongTerm>,
    pub open_model: Option<OpenModel>,
    pub kit: Rc<Kit>,
    toolbox: Toolbox,
    policy: Policy,
    settings: Settings,
    journal: Journal,
    /// Goes into the journal before the next event.
    setting: Option<Setting>,
    /// Each tool as the journal last gave it.
    offered: HashMap<String, ToolSpec>,
    /// The external tools that have been described since the preamble.
    loaded: BTreeSet<String>,
    /// The calls of a task that another process left unfinished.
    earlier: Vec<Earlier>,
    /// Set while it acts as a sub-agent.
    delegation: Option<Delegation>,
    /// What follows the preamble in the conversation.
    history: Vec<Message>,
    /// Calls so far, which numbers them.
    calls: usize,
    state: State,
}

impl Agent {
    pub fn new(
        (conversation, setting): Opened,
        toolbox: Toolbox,
        policy: Policy,
        settings: Settings,
        journal: Journal,
    ) -> Result<Self> {
        let (final_model, long_term, open_model, kit, offered, loaded, earlier, delegation, history, calls, state) =
            Default::default();
        let setting = Some(setting);
        let mut agent = Self {
            conversation,
            final_model,
            long_term,
            open_model,
            kit,
            toolbox,
            policy,
            settings,
            journal,
            setting,
            offered,
            loaded,
            earlier,
            delegation,
            history,
            calls,
            state,
        };
        // Digits can cost a token a byte, and a result must leave room for the steps around it.
        agent.toolbox.environment.result_bytes = RESULT_BYTES.min(agent.room()?.capacity().max(600) * 5 / 6);
        Ok(agent)
    }

    pub fn session(&self) -> &str {
        &self.journal.header.id
    }

    pub fn room(&self) -> Result<Room> {
        self.conversation.room()
    }

    pub fn plan(&self) -> Option<&Plan> {
        self.state.plan.as_ref()
    }

    /// Goes on with another model.
    pub fn switch(&mut self, (conversation, setting): Opened, scaffolding: Scaffolding) -> Result<()> {
        (self.conversation, self.settings.scaffolding) = (conversation, scaffolding);
        self.setting = Some(setting);
        self.replace_history(self.history.clone())
    }

    /// Works on one task. It always gets to `Done`, which also reports a failure. Only what is remembered follows that.
    /// `stop` interrupts it, and is also set for as long as its time is up.
    pub fn run(&mut self, task: &Task, stop: &AtomicBool, observer: Observer) -> Result<Outcome> {
        budget::with_alarm(self.settings.limits.time, stop, |expired| {
            let meter = Meter::new(self.settings.limits, stop, expired);
            Ok(Run::new(self, &task.text, stop, meter, observer).carry_out(task)?.0)
        })
    }

    /// Summarises all but the latest steps. Says whether that made the context any smaller.
    pub fn compact(&mut self, stop: &AtomicBool, observer: Observer) -> Result<bool> {
        let expired = AtomicBool::new(false);
        let meter = Meter::new(self.settings.limits, stop, &expired);
        Run::new(self, "", stop, meter, observer).compact(true)
    }

    /// Tells the model what has happened outside the conversation.
    pub fn inform(&mut self, text: String) -> Result<()> {
        self.record(&Event::Note { text })
    }

    fn has(&self, aid: Aid) -> bool {
        self.settings.scaffolding.has(aid)
    }

    fn memory_mode(&self) -> MemoryMode {
        self.long_term.as_ref().map_or(MemoryMode::Off, |long_term| long_term.mode)
    }

    /// A tool as the journal is to name it.
    fn offer(&mut self, tool: &ToolSpec) -> Offered {
        match self.offered.insert(tool.name.clone(), tool.clone()) {
            Some(before) if before == *tool => Offered::Unchanged(before.name),
            _ => Offered::Changed(tool.clone()),
        }
    }

    fn record(&mut self, event: &Event) -> Result<()> {
        if let Some(setting) = self.setting.take() {
            self.offered = setting.tools.iter().map(|tool| (tool.name.clone(), tool.clone())).collect();
            let event = Event::Setting(setting.into());
            self.journal.record(self.nested(&event).as_ref().unwrap_or(&event))?;
        }
        self.journal.record(self.nested(event).as_ref().unwrap_or(event))?;
        self.apply(event)
    }

    /// What an event does to the session, whether it happens now or is read from a journal.
    fn apply(&mut self, event: &Event) -> Result<()> {
        match event {
            Event::Task { .. } => {
                (self.state.plan, self.state.tasks, self.state.awaits_answer) = (None, self.state.tasks + 1, false)
            }
            Event::ToolResult { result, .. } if result.content == prompt::UNANSWERED => self.state.awaits_answer = true,
            Event::Plan(plan) => self.state.plan = Some(plan.clone()),
            Event::Done { outcome: Outcome::Answered, answer, .. } => self.state.last_answer = prompt::earlier(answer),
            Event::Compaction(compaction) => {
                self.state.situation.clear();
                self.replace_history(compaction.messages.clone())?;
            }
            _ => {}
        }
        self.history.extend(event.message());
        event.message().map_or(Ok(()), |message| self.conversation.append(message))
    }

    fn replace_history(&mut self, messages: Vec<Message>) -> Result<()> {
        self.conversation.restart();
        self.history = messages;
        self.history.iter().try_for_each(|message| self.conversation.append(message.clone()))
    }
}
