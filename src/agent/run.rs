//! The work on one task, from its prompt to its `Done`.

use super::budget::Meter;
use super::changes::ChangeTracker;
use super::goal::Kind;
use super::halt::Halt;
use super::ledger::Ledger;
use super::{Agent, Observer, Task, prompt};
use crate::config::Aid;
use crate::memory::Entry;
use crate::protocol::{Event, FileChange, Outcome};
use crate::tools::{self, Environment};
use crate::undo::Turn;
use anyhow::Result;
use std::sync::atomic::AtomicBool;

pub struct Run<'a> {
    pub agent: &'a mut Agent,
    /// As the user wrote it.
    pub task: &'a str,
    /// As the model got it.
    pub prompt: String,
    /// What was piped in, as the model got it.
    pub input: Option<String>,
    /// What memory holds on the task, as the model got it.
    pub recalled: String,
    /// The passages of documents that the model has been shown.
    pub passages: Vec<Entry>,
    pub stop: &'a AtomicBool,
    pub observer: Observer<'a>,
    pub meter: Meter<'a>,
    pub ledger: Ledger,
    pub tracker: ChangeTracker,
    pub undo: Option<Turn>,
}

impl<'a> Run<'a> {
    pub fn new(
        agent: &'a mut Agent,
        task: &'a str,
        stop: &'a AtomicBool,
        meter: Meter<'a>,
        observer: Observer<'a>,
    ) -> Self {
        agent.toolbox.environment.focus = task.into();
        let tracker = ChangeTracker::default();
        Self {
            agent,
            task,
            prompt: String::new(),
            input: None,
            recalled: String::new(),
            passages: Vec::new(),
            stop,
            observer,
            meter,
            ledger: Ledger::default(),
            tracker,
            undo: None,
        }
    }

    /// Gives the outcome and the answer.
    pub fn carry_out(&mut self, task: &Task) -> Result<(Outcome, String)> {
        let (unfinished, is_sequel) = (
            self.agent.state.plan.clone().filter(|_| task.is_resumed),
            task.is_resumed || self.agent.state.awaits_answer,
        );
        let is_own = self.agent.delegation.is_none();
        if !task.is_resumed && is_own {
            self.agent.forget_finished_calls();
        }
        let work = self.open(task).and_then(|()| match unfinished {
            _ if let Some(answer) = self.invoke(task.plan_first) => answer,
            _ if is_own && !is_sequel && self.is_only_telling() => self.take_note(),
            Some(plan) if self.agent.has(Aid::Split) => self.take_up(plan, task.plan_first),
            // Triage would judge these words alone, and force again a change that may have been made.
            _ if is_sequel && !task.plan_first => {
                self.route(self.task)?.map_or_else(|| self.pursue(self.goal(self.task, Kind::Unknown)), Ok)
            }
            _ => self.follow_plan(task.plan_first),
        });
        let work = work.and_then(|answer| self.conclude(answer));
        let (outcome, text) = match work.map_err(|error| error.downcast::<Halt>()) {
            Ok(answer) => (Outcome::Answered, answer),
            Err(Ok(Halt::Interrupted(text))) => (Outcome::Interrupted, text),
            Err(Ok(Halt::HandBack(hand_back))) => {
                (Outcome::Escalated, hand_back.write(&self.ledger, self.agent.session()))
            }
            Err(Err(error)) => (Outcome::Failed, format!("{error:#}")),
        };
        let changes = self.tracker.changes();
        let answer = Some(paragraphs([text, FileChange::summary(&changes)]));
        let answer =
            answer.filter(|answer| !answer.is_empty() || outcome != Outcome::Answered).unwrap_or(prompt::DONE.into());
        self.emit(Event::Done { session: self.agent.session().into(), outcome, answer: answer.clone(), changes })?;
        self.agent.earlier.retain(|_| !is_own);
        if matches!(outcome, Outcome::Answered | Outcome::Escalated) && !task.is_resumed && is_own {
            self.keep_what_lasts()?;
        }
        Ok((outcome, answer))
    }

    fn open(&mut self, task: &Task) -> Result<()> {
        let files = self.agent.kit.has_files.then(|| prompt::files(&tools::overview(&self.environment().workspace)));
        let situation: Vec<_> = [prompt::today()].into_iter().chain(files).collect();
        self.input = task.input.clone().map(|input| self.environment().shape(input)).transpose()?;
        let memories = self.memories_on(self.task);
        self.recalled = prompt::memories(&memories);
        let news = situation.iter().filter(|line| !self.agent.state.situation.contains(line)).cloned();
        let news = news.chain((!memories.is_empty()).then(|| self.recalled.clone()));
        let news =
            news.chain(self.agent.delegation.as_ref().map(|delegation| format!("Your role: {}", delegation.role.body)));
        let lines = news.chain(self.input.as_deref().map(prompt::input)).chain([prompt::task(self.task)]);
        self.prompt = lines.collect::<Vec<_>>().join("\n");
        // A task that can't fit must not enter the session, which could then never go on.
        self.agent.conversation.check_room(&self.prompt)?;
        self.agent.state.situation = situation;
        self.emit(Event::Task { text: self.task.into(), prompt: self.prompt.clone() })?;
        if memories.is_empty() { Ok(()) } else { self.emit(Event::Recalled { memories }) }
    }

    pub fn environment(&self) -> &Environment {
        &self.agent.toolbox.environment
    }

    /// Journals an event, adds what it says to the conversation, and shows it.
    pub fn emit(&mut self, event: Event) -> Result<()> {
        self.agent.record(&event)?;
        (self.observer)(&self.agent.nested(&event).unwrap_or(event))
    }

    pub fn note(&mut self, text: impl Into<String>) -> Result<()> {
        self.emit(Event::Note { text: text.into() })
    }
}

pub fn paragraphs(texts: impl IntoIterator<Item = String>) -> String {
    texts.into_iter().filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n\n")
}
