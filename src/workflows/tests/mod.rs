//! The logic of the loop and the workflows, with a scripted model.

mod as_in_a_shell;
mod calls;
mod changes;
mod chores;
mod commands;
mod context;
mod desk;
mod guards;
mod languages;
mod memory;
mod planning;
mod questions;
mod resuming;
mod secrets;
mod warming;

use super::solve;
use crate::agent::{Agent, Limits, LongTerm, Opened, Session, Settings, Task, Workbench, prompt, replay};
use crate::chat::{Answer, Brief, Constraints, Conversation, Room, Show};
use crate::config::{Adjustment, Aid, Allow, MemoryMode};
use crate::journal::{Header, Sessions};
use crate::policy::{Approver, Consent, Policy, SandboxSettings};
use crate::protocol::{
    Aside, Call, Event, Finish, Message, Outcome, Reply, Setting, Status, ToolResult, ToolSpec, Usage,
};
use crate::testing::Scratch;
use crate::tools::Toolbox;
use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering};

/// What a reply was allowed to be.
struct Offer {
    tools: Vec<ToolSpec>,
    answer: Answer,
}

impl Offer {
    fn names(&self) -> Vec<&str> {
        self.tools.iter().map(|tool| tool.name.as_str()).collect()
    }
}

/// A model that gives its replies in order, each costing ten tokens. A token of its context is four bytes.
#[derive(Default)]
struct Script {
    replies: VecDeque<Reply>,
    /// By the name of the brief, or for a shared brief by words of the question. One that has none left is not answered.
    answers: HashMap<&'static str, VecDeque<String>>,
    context: usize,
    messages: Vec<Message>,
    offers: Vec<Offer>,
    questions: Vec<String>,
    /// The brief of each question, with the standing instructions that it was read with.
    briefs: Vec<(String, String)>,
}

impl Conversation for Rc<RefCell<Script>> {
    fn append(&mut self, message: Message) -> Result<()> {
        self.borrow_mut().messages.push(message);
        Ok(())
    }

    fn end_preamble(&mut self, _: Option<&str>) -> Result<()> {
        Ok(())
    }

    fn restart(&mut self) {
        self.borrow_mut().messages.clear();
    }

    fn fork(&self) -> Box<dyn Conversation> {
        Box::new(Rc::new(RefCell::new(Script { context: self.borrow().context, ..Script::default() })))
    }

    fn room(&self) -> Result<Room> {
        let script = self.borrow();
        Ok(Room { preamble: 0, used: serde_json::to_string(&script.messages)?.len() / 4, limit: script.context })
    }

    fn check_room(&self, text: &str) -> Result<()> {
        ensure!(text.len() / 4 < self.borrow().context, "too long");
        Ok(())
    }

    fn reply(&mut self, constraints: &Constraints, _: &mut dyn FnMut(Event) -> Result<()>) -> Result<(Reply, Usage)> {
        ensure!(self.room()?.used < self.borrow().context, "the context overflowed");
        let (mut script, Constraints { tools, answer, .. }) = (self.borrow_mut(), constraints.clone());
        script.offers.push(Offer { tools: tools.into(), answer });
        let usage = Usage { generated_tokens: 10, decode_ms: 1.0, ..Usage::default() };
        Ok((script.replies.pop_front().context("the script is over")?, usage))
    }

    fn ask(&mut self, _: &Brief, question: &Aside, _: &AtomicBool, _: Show) -> Result<(Vec<String>, Usage)> {
        let mut script = self.borrow_mut();
        script.questions.push(question.text.clone());
        script.briefs.push((question.question.clone(), question.instructions.clone()));
        let own_words = match question.question.as_str() {
            "task" => question.text.rsplit("Task: ").next().unwrap().split_once("\n\n").unwrap_or_default().1,
            "details" => question.text.lines().last().unwrap(),
            _ => "",
        };
        let is_for_it = |key: &str| key == question.question || key.contains(' ') && own_words.contains(key);
        let found = script.answers.iter_mut().find(|(key, _)| is_for_it(key));
        let Some((_, answers)) = found else { return Ok(Default::default()) };
        Ok((answers.drain(..answers.len().min(1 + question.samples)).collect(), Usage::default()))
    }
}

/// A user who says these things in order.
struct User(Vec<&'static str>);

impl Approver for User {
    fn approve(&mut self, _: &str, _: Option<&str>) -> Consent {
        match self.0.remove(0) {
            "yes" => Consent::Yes,
            "always" => Consent::Always,
            note => Consent::No(note.trim_start_matches("no").into()),
        }
    }

    fn answer(&mut self, _: &str) -> Option<String> {
        Some(self.0.remove(0).into())
    }
}

fn calls(calls: &[(&str, Value)]) -> Reply {
    let calls = calls.iter().map(|(name, arguments)| Call { name: (*name).into(), arguments: arguments.clone() });
    Reply { calls: calls.collect(), ..Reply::default() }
}

fn call(name: &str, arguments: Value) -> Reply {
    calls(&[(name, arguments)])
}

fn read(path: &str) -> Reply {
    call("read_file", json!({"path": path}))
}

fn write(path: &str, content: &str) -> Reply {
    call("write_file", json!({"path": path, "content": content}))
}

fn shell(command: &str) -> Reply {
    call("shell", json!({"command": command}))
}

fn answer(text: &str) -> Reply {
    Reply { text: text.into(), ..Reply::default() }
}

/// Words of the questions that share a brief.
const ACTION: &str = "Which action";
const PART: &str = "Copy its heading";
const ANSWER: &str = "Answer briefly";
const MEND: &str = "what is wrong in that code";
const PATCH: &str = "a short diff";
const CHANGE: &str = "Write it again";
const ADD: &str = "Write only";
const COMPOSE: &str = "Write all that";
const NEW_NAME: &str = "Which new function";
const TARGETS: &str = "Which files does it change";
const JOBS: &str = "Is it one job";

struct Rig {
    scratch: Scratch,
    script: Rc<RefCell<Script>>,
    agent: Agent,
}

impl Rig {
    /// Everything is allowed, and there is no scaffolding.
    fn new(files: &[(&str, &str)], replies: impl IntoIterator<Item = Reply>) -> Self {
        Self::with_context(8192, files, replies)
    }

    fn with_context(context: usize, files: &[(&str, &str)], replies: impl IntoIterator<Item = Reply>) -> Self {
        let scratch = Scratch::with(files);
        let script =
            Rc::new(RefCell::new(Script { replies: replies.into_iter().collect(), context, ..Script::default() }));
        let journal = Sessions(scratch.path("../sessions")).create(Header::new(
            &scratch.path(""),
            "script".into(),
            Default::default(),
        ));
        let bench = Workbench::new(scratch.toolbox(), Policy::new(Allow::All, None), journal, Default::default());
        let opened = Opened { conversation: Box::new(script.clone()), setting: Setting::default() };
        let agent = Agent::new(bench, Session::new(opened, Settings::default()), solve);
        Self { scratch, script, agent }
    }

    fn aided(mut self, aids: &[Aid]) -> Self {
        self.agent.session.settings.scaffolding = aids.iter().copied().map(Adjustment::With).collect();
        self
    }

    /// With the workflows, and a model that chooses that action for each task. In the loop it finds nothing more.
    fn on(action: &str, files: &[(&str, &str)]) -> Self {
        Self::new(files, vec![answer("Nothing more."); 3]).aided(&[Aid::Triage]).answering(ACTION, &[action; 4])
    }

    fn changing(action: &str, files: &[(&str, &str)]) -> Self {
        Self::on(&format!("modification: {action}"), files)
    }

    fn asked(action: &str, files: &[(&str, &str)]) -> Self {
        Self::on(&format!("information: {action}"), files)
    }

    /// Answers that are blocks of code.
    fn writing(self, question: &'static str, language: &str, codes: &[&str]) -> Self {
        let blocks: Vec<String> = codes.iter().map(|code| format!("```{language}\n{code}\n```")).collect();
        self.answering(question, &blocks.iter().map(String::as_str).collect::<Vec<_>>())
    }

    /// As on a system where commands get no overlay.
    fn without_mounts(self) -> Self {
        self.sandboxed(SandboxSettings { mounts: false, ..Default::default() })
    }

    fn sandboxed(mut self, settings: SandboxSettings) -> Self {
        self.agent.bench.toolbox = self.scratch.toolbox_with(settings);
        self
    }

    fn undo(&self) -> crate::undo::Undone {
        let workspace = &self.agent.bench.toolbox.environment.workspace;
        crate::undo::undo(&Sessions(self.scratch.path("../sessions")), None, workspace, Default::default())
            .unwrap()
            .unwrap()
    }

    fn answering(self, question: &'static str, answers: &[&str]) -> Self {
        self.script.borrow_mut().answers.insert(question, answers.iter().map(|answer| (*answer).into()).collect());
        self
    }

    fn attended(mut self, words: &[&'static str]) -> Self {
        self.agent.bench.policy.approver = Some(Box::new(User(words.into())));
        self
    }

    fn run(&mut self, task: impl Into<Task>) -> Ending {
        self.run_until(task, |_| false)
    }

    fn run_until(&mut self, task: impl Into<Task>, interrupts: impl Fn(&Event) -> bool) -> Ending {
        let (mut events, stop) = (Vec::new(), AtomicBool::new(false));
        let mut observer = |event: &Event| {
            stop.fetch_or(interrupts(event), Ordering::Relaxed);
            events.push(event.clone());
            Ok(())
        };
        self.agent.run(&task.into(), &stop, &mut observer).unwrap();
        let Some(Event::Done { outcome, answer, .. }) = crate::journal::ending(&events).cloned() else {
            panic!("{events:?}")
        };
        Ending { outcome, answer, events }
    }

    /// The tools that the model's `n`th reply, from 0, was offered.
    fn offered(&self, n: usize) -> String {
        self.script.borrow().offers[n].names().join(" ")
    }

    fn journal(&self) -> Vec<Event> {
        Sessions(self.scratch.path("../sessions")).read(self.agent.id()).unwrap().events
    }

    /// Whether a side question held `text`.
    fn was_shown(&self, text: &str) -> bool {
        self.script.borrow().questions.iter().any(|question| question.contains(text))
    }

    fn has_seen(&self, text: &str) -> bool {
        format!("{:?}", self.script.borrow().messages).contains(text)
    }
}

#[derive(Debug)]
struct Ending {
    outcome: Outcome,
    answer: String,
    events: Vec<Event>,
}

impl Ending {
    fn results(&self) -> impl Iterator<Item = &ToolResult> {
        self.events
            .iter()
            .filter_map(|event| if let Event::ToolResult { result, .. } = event { Some(result) } else { None })
    }

    fn statuses(&self) -> Vec<Status> {
        self.results().map(|result| result.status).collect()
    }

    fn count(&self, is_counted: impl Fn(&Event) -> bool) -> usize {
        self.events.iter().filter(|event| is_counted(event)).count()
    }

    #[track_caller]
    fn assert_answered(&self, answer: &str) {
        assert_eq!((self.outcome, self.answer.as_str()), (Outcome::Answered, answer), "{:#?}", self.events);
    }

    #[track_caller]
    fn assert_says(&self, part: &str) {
        assert!(self.outcome == Outcome::Answered && self.answer.contains(part), "{}", self.answer);
    }

    #[track_caller]
    fn assert_handed_back(&self, reason: &str) {
        let is_whole =
            [reason, "I did not finish: ", "\nNext: ", "--resume"].iter().all(|part| self.answer.contains(part));
        assert!(self.outcome == Outcome::Escalated && is_whole, "{:?}: {}", self.outcome, self.answer);
    }
}
