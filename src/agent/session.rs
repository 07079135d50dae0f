//! What lasts between tasks: the conversation, and what the tasks so far have left.

use super::budget::Limits;
use super::prompt;
use crate::chat::Conversation;
use crate::config::{Aid, Scaffolding};
use crate::journal::Journal;
use crate::protocol::{Event, Message, Offered, Outcome, Plan, Setting, ToolSpec, UserCommand};
use crate::tools::{Audience, Environment, Guide, RESULT_BYTES};
use anyhow::Result;
use std::collections::{BTreeSet, HashMap};

/// How many earlier tasks a fresh context is told of.
const KEPT_EXCHANGES: usize = 3;
/// However fast the model reads and however long its context is.
const LARGEST_RESULT_BYTES: usize = 50_000;
/// How long a model may take to read one result, at about `TOKEN_BYTES` a token.
const RESULT_SECONDS: usize = 45;
const TOKEN_BYTES: usize = 3;

#[derive(Clone, Default)]
pub struct Settings {
    pub scaffolding: Scaffolding,
    pub limits: Limits,
    /// The user's own system prompt, if they gave one.
    pub system: Option<String>,
    /// A command that must pass before a task counts as finished.
    pub check: Option<String>,
    /// Whether a fresh context must find the answer supported.
    pub verify: bool,
    /// About how many tokens the model reads in a second, where that limits what it can be shown.
    pub prefill_speed: Option<usize>,
}

/// A conversation that holds its preamble, and how it was made.
pub struct Opened {
    pub conversation: Box<dyn Conversation>,
    pub setting: Setting,
}

impl Opened {
    fn can_reason(&self) -> bool {
        self.setting.reasoning_tokens > 0 && self.setting.endpoint.is_none()
    }
}

pub struct Exchange {
    pub task: String,
    pub answer: String,
}

#[derive(Default)]
pub struct State {
    /// The date and the listing of files that the model saw last.
    pub situation: Vec<String>,
    /// The latest task's plan.
    pub plan: Option<Plan>,
    pub tasks: usize,
    /// The latest tasks that were answered, oldest first.
    pub exchanges: Vec<Exchange>,
    /// Whether the latest task ended with a question to the user.
    pub awaits_answer: bool,
    /// The latest command that the user ran, until a task turns to something else.
    pub command: Option<UserCommand>,
    latest_task: String,
}

impl State {
    pub fn add_exchange(&mut self, task: &str, answer: &str) {
        self.exchanges.push(Exchange { task: task.into(), answer: answer.into() });
        if self.exchanges.len() > KEPT_EXCHANGES {
            self.exchanges.remove(0);
        }
    }
}

/// What makes a session a sub-agent's.
pub struct Delegation {
    /// The id of the call that started it.
    pub parent: String,
    pub role: Guide,
}

pub struct Session {
    pub conversation: Box<dyn Conversation>,
    pub settings: Settings,
    /// A stronger model, which writes the answers.
    pub final_model: Option<Box<dyn Conversation>>,
    pub delegation: Option<Delegation>,
    /// Whether the model can reason before it answers a side question.
    pub can_reason: bool,
    /// The tokens that the preamble leaves of the context.
    capacity: usize,
    /// What follows the preamble in the conversation.
    pub history: Vec<Message>,
    pub state: State,
    /// The external tools that have been described since the preamble.
    pub loaded: BTreeSet<String>,
    /// Goes into the journal before the next event.
    unrecorded_setting: Option<Setting>,
    /// Each tool as the journal last gave it.
    offered: HashMap<String, ToolSpec>,
}

impl Session {
    pub fn new(opened: Opened, settings: Settings) -> Self {
        let can_reason = opened.can_reason();
        Self { can_reason, unrecorded_setting: Some(opened.setting), ..Self::on(opened.conversation, settings) }
    }

    fn on(conversation: Box<dyn Conversation>, settings: Settings) -> Self {
        Self {
            capacity: conversation.room().map_or(0, |room| room.capacity()),
            conversation,
            settings,
            final_model: None,
            delegation: None,
            can_reason: false,
            history: Vec::new(),
            state: State::default(),
            loaded: BTreeSet::new(),
            unrecorded_setting: None,
            offered: HashMap::new(),
        }
    }

    /// A second session on the same model, which has seen only the preamble.
    pub fn fork(&self, settings: Settings) -> Self {
        Self {
            can_reason: self.can_reason,
            offered: self.offered.clone(),
            ..Self::on(self.conversation.fork(), settings)
        }
    }

    pub fn switch(&mut self, opened: Opened) -> Result<()> {
        self.can_reason = opened.can_reason();
        self.capacity = opened.conversation.room()?.capacity();
        self.conversation = opened.conversation;
        self.unrecorded_setting = Some(opened.setting);
        self.replace_history(self.history.clone())
    }

    pub fn has(&self, aid: Aid) -> bool {
        self.settings.scaffolding.has(aid)
    }

    /// Has the tools shape their results for a workflow, or else for this session's model.
    pub fn address(&self, environment: &mut Environment, is_for_workflow: bool) {
        environment.audience = if is_for_workflow {
            Audience::Workflow
        } else if self.settings.scaffolding.works_in_the_loop() {
            Audience::Model
        } else {
            Audience::GuidedModel
        };
        let wanted = match (environment.audience, self.settings.prefill_speed) {
            (Audience::Model, Some(speed)) => {
                (speed * RESULT_SECONDS * TOKEN_BYTES).clamp(RESULT_BYTES, LARGEST_RESULT_BYTES)
            }
            (Audience::Model, None) => LARGEST_RESULT_BYTES,
            _ => RESULT_BYTES,
        };
        // Digits can cost a token a byte, and a result must leave room for the steps around it.
        environment.result_bytes = wanted.min(self.capacity.max(600) * 5 / 6);
    }

    /// A tool as the journal is to name it.
    pub fn offer(&mut self, tool: &ToolSpec) -> Offered {
        match self.offered.insert(tool.name.clone(), tool.clone()) {
            Some(before) if before == *tool => Offered::Unchanged(before.name),
            _ => Offered::Changed(tool.clone()),
        }
    }

    /// The event as the journal and the user get it.
    pub fn label(&self, event: Event) -> Event {
        match &self.delegation {
            Some(Delegation { parent, role }) => {
                Event::Nested { parent: parent.clone(), role: role.name.clone(), event: event.into() }
            }
            None => event,
        }
    }

    pub fn record(&mut self, journal: &mut Journal, event: &Event) -> Result<()> {
        if let Some(setting) = self.unrecorded_setting.take() {
            self.offered = setting.tools.iter().map(|tool| (tool.name.clone(), tool.clone())).collect();
            journal.record(&self.label(Event::Setting(setting.into())))?;
        }
        journal.record(&self.label(event.clone()))?;
        self.apply(event)
    }

    /// What an event does to the session, whether it happens now or is read from a journal.
    pub fn apply(&mut self, event: &Event) -> Result<()> {
        let state = &mut self.state;
        match event {
            Event::Task { text, .. } => {
                state.plan = None;
                state.tasks += 1;
                state.awaits_answer = false;
                state.latest_task.clone_from(text);
            }
            Event::ToolResult { result, .. } if result.content == prompt::UNANSWERED => state.awaits_answer = true,
            Event::UserCommand(command) => state.command = Some(command.clone()),
            Event::Plan(plan) => state.plan = Some(plan.clone()),
            Event::Done { outcome: Outcome::Answered, answer, .. } => {
                state.add_exchange(&state.latest_task.clone(), answer);
            }
            Event::Compaction(compaction) => {
                state.situation.clear();
                self.replace_history(compaction.messages.clone())?;
            }
            _ => {}
        }
        if let Some(message) = event.message() {
            self.history.push(message.clone());
            self.conversation.append(message)?;
        }
        Ok(())
    }

    pub fn replace_history(&mut self, messages: Vec<Message>) -> Result<()> {
        self.conversation.restart();
        self.history = messages;
        self.history.iter().try_for_each(|message| self.conversation.append(message.clone()))
    }
}
