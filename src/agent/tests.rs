//! The loop's logic, with a scripted model.

use super::*;
use crate::config::Allow;
use crate::journal::{Header, Sessions};
use crate::policy::Approver;
use crate::protocol::{Message, ToolSpec, Usage};
use crate::testing::Scratch;
use crate::tools::{Action, Environment, Tool};
use anyhow::{Context, ensure};
use serde_json::{Value, json};
use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

#[derive(Default)]
struct Script {
    replies: VecDeque<Reply>,
    messages: Vec<Message>,
    /// How many tools each reply was offered.
    offered: Vec<usize>,
}

impl Conversation for Script {
    fn append(&mut self, message: Message) -> Result<()> {
        self.messages.push(message);
        Ok(())
    }

    fn begin_session(&mut self, _: &str) {}

    fn check_room(&self, text: &str) -> Result<()> {
        ensure!(text.len() < 1000, "too long");
        Ok(())
    }

    fn reply(&mut self, constraints: &Constraints, _: &mut dyn FnMut(Event) -> Result<()>) -> Result<(Reply, Usage)> {
        self.offered.push(constraints.tools.len());
        Ok((self.replies.pop_front().context("the script is over")?, Usage::default()))
    }
}

struct Answers(Vec<bool>);

impl Approver for Answers {
    fn approve(&mut self, _: &str) -> bool {
        self.0.remove(0)
    }
}

fn calls(calls: &[(&str, Value)]) -> Reply {
    let calls = calls.iter().map(|(name, arguments)| Call { name: (*name).into(), arguments: arguments.clone() });
    Reply { calls: calls.collect(), ..Reply::default() }
}

fn read(path: &str) -> Reply {
    calls(&[("read_file", json!({"path": path}))])
}

fn answer(text: &str) -> Reply {
    Reply { text: text.into(), ..Reply::default() }
}

fn sessions(scratch: &Scratch) -> Sessions {
    Sessions(scratch.path("../sessions"))
}

fn agent(scratch: &Scratch, replies: impl Into<VecDeque<Reply>>) -> Agent<Script> {
    let journal = sessions(scratch).create(Header::new(&scratch.path(""), "script".into(), Default::default()));
    let (script, policy) =
        (Script { replies: replies.into(), ..Script::default() }, Policy { allow: Allow::Read, approver: None });
    Agent::new(script, scratch.toolbox(), policy, Limits { steps: 4, tokens: 100 }, journal).unwrap()
}

struct Run {
    outcome: Outcome,
    answer: String,
    events: Vec<Event>,
    statuses: Vec<Status>,
}

fn run_until(agent: &mut Agent<Script>, task: &str, interrupts: impl Fn(&Event) -> bool) -> Run {
    let (mut events, stop) = (Vec::new(), AtomicBool::new(false));
    let mut observer = |event: &Event| {
        stop.fetch_or(interrupts(event), Ordering::Relaxed);
        events.push(event.clone());
        Ok(())
    };
    agent.run(task, &stop, &mut observer).unwrap();
    let Some(Event::Done { outcome, answer, .. }) = events.last().cloned() else { panic!("{events:?}") };
    let statuses = events
        .iter()
        .filter_map(|event| if let Event::ToolResult { result, .. } = event { Some(result.status) } else { None });
    Run { outcome, answer, statuses: statuses.collect(), events }
}

fn run(agent: &mut Agent<Script>) -> Run {
    run_until(agent, "Do it.", |_| false)
}

#[test]
fn results_and_errors_reach_the_model_and_the_journal() {
    let scratch = Scratch::with(&[("a.txt", "42")]);
    let mut agent = agent(&scratch, [read("b.txt"), read("a.txt"), answer("It is 42.")]);
    let run = run(&mut agent);
    assert_eq!(
        (run.outcome, run.answer.as_str(), run.statuses),
        (Outcome::Answered, "It is 42.", vec![Status::Error, Status::Ok])
    );
    for message in [
        Message::User("Files: a.txt\nTask: Do it.".into()),
        Message::Result(ToolResult::new(Status::Error, "b.txt does not exist")),
        Message::Result(ToolResult::new(Status::Ok, "42")),
    ] {
        assert!(agent.conversation.messages.contains(&message), "{message:?}");
    }
    assert_eq!(sessions(&scratch).read(agent.session()).unwrap().events, run.events);
}

#[test]
fn changes_and_commands_need_their_level_or_approval() {
    use Status::{Denied, Ok};
    let both =
        calls(&[("write_file", json!({"path": "written", "content": ""})), ("shell", json!({"command": "touch ran"}))]);
    for (allow, answers, expected) in [
        (Allow::Read, None, [Denied, Denied]),
        (Allow::Edit, None, [Ok, Denied]),
        (Allow::All, Some(vec![]), [Ok, Ok]),
        (Allow::Read, Some(vec![false, true]), [Denied, Ok]),
    ] {
        let scratch = Scratch::with(&[]);
        let mut agent = agent(&scratch, [both.clone(), answer("Done.")]);
        agent.policy = Policy { allow, approver: answers.map(|answers| Box::new(Answers(answers)) as _) };
        let run = run(&mut agent);
        assert_eq!(run.statuses, expected);
        assert_eq!(["written", "ran"].map(|name| scratch.path(name).exists()), expected.map(|status| status == Ok));
        assert!(run.events.contains(&Event::Preview { id: "c2".into(), text: "$ touch ran\n".into() }));
    }
}

#[test]
fn a_call_that_was_cut_off_is_explained_and_a_cut_off_answer_is_handed_back() {
    let scratch = Scratch::with(&[]);
    let cut = Reply { finish: Finish::Length, ..answer("It is") };
    let run = run(&mut agent(&scratch, [Reply { broken_call: true, ..cut.clone() }, cut]));
    assert!(run.statuses.is_empty() && run.events.contains(&Event::Note { text: prompt::CUT_OFF.into() }));
    assert!(run.outcome == Outcome::Escalated && run.answer.starts_with("It is\n\nThis answer is unfinished"));
}

#[test]
fn the_step_limit_ends_in_a_hand_back() {
    let scratch = Scratch::with(&[]);
    let mut agent = agent(&scratch, ["a", "b", "c", "d", "e"].map(read));
    let run = run(&mut agent);
    assert_eq!((run.outcome, run.statuses.len()), (Outcome::Escalated, 4));
    assert!(run.answer.contains("d does not exist") && run.answer.contains(&format!("--resume {}", agent.session())));
}

#[test]
fn a_step_that_repeats_the_last_leaves_only_an_answer() {
    let scratch = Scratch::with(&[("a", "1")]);
    let mut agent = agent(&scratch, [read("a"), read("a"), answer("1")]);
    let run = run(&mut agent);
    assert_eq!((agent.conversation.offered, run.statuses.len(), run.answer.as_str()), (vec![7, 7, 0], 1, "1"));
}

#[test]
fn after_an_interrupt_no_further_call_runs() {
    let scratch = Scratch::with(&[]);
    let write = |path: &str| ("write_file", json!({"path": path, "content": ""}));
    let mut agent = agent(&scratch, [calls(&[write("first"), write("second")])]);
    agent.policy.allow = Allow::Edit;
    let run = run_until(&mut agent, "Do it.", |event| matches!(event, Event::ToolResult { .. }));
    assert_eq!((run.outcome, run.statuses), (Outcome::Interrupted, vec![Status::Ok, Status::Denied]));
    assert!(!scratch.path("second").exists());
}

#[test]
fn a_task_that_does_not_fit_fails_and_leaves_the_session_usable() {
    let scratch = Scratch::with(&[]);
    let mut agent = agent(&scratch, [answer("Fine.")]);
    let refused = run_until(&mut agent, &"long ".repeat(500), |_| false);
    assert_eq!((refused.outcome, refused.answer.as_str(), refused.events.len()), (Outcome::Failed, "too long", 1));
    assert_eq!(run(&mut agent).outcome, Outcome::Answered);
}

#[test]
fn a_resumed_session_has_the_same_messages_and_never_repeats_a_call() {
    let scratch = Scratch::with(&[("a", "1")]);
    let mut first = agent(&scratch, [read("a"), answer("1")]);
    let events = run(&mut first).events;
    let mut whole = agent(&scratch, []);
    whole.restore(&events).unwrap();
    assert_eq!(whole.conversation.messages, first.conversation.messages);

    let crash = events.iter().position(|event| matches!(event, Event::ToolResult { .. })).unwrap();
    let mut resumed = agent(&scratch, [read("a"), answer("1")]);
    resumed.restore(&events[..crash]).unwrap();
    assert_eq!(
        resumed.conversation.messages.last(),
        Some(&Message::Result(ToolResult::new(Status::Error, prompt::UNKNOWN_RESULT)))
    );
    assert!(run(&mut resumed).events.iter().any(|event| matches!(event, Event::ToolCall { id, .. } if id == "c2")));
}

/// A read that succeeds only if another is under way at the same time.
struct Meet(Arc<(Mutex<usize>, Condvar)>);

impl Tool for Meet {
    fn spec(&self) -> ToolSpec {
        ToolSpec { name: "meet".into(), description: String::new(), parameters: json!({}) }
    }

    fn prepare(&self, _: &Value, _: &Environment) -> Result<Action> {
        let place = Arc::clone(&self.0);
        let run = move |_: &_| {
            let mut arrived = place.0.lock().unwrap();
            *arrived += 1;
            place.1.notify_all();
            ensure!(
                !place
                    .1
                    .wait_timeout_while(arrived, Duration::from_secs(20), |arrived| *arrived < 2)
                    .unwrap()
                    .1
                    .timed_out()
            );
            Ok(String::new())
        };
        Ok(Action { needs: Allow::Read, preview: None, run: Box::new(run) })
    }
}

#[test]
fn reads_run_together_but_never_across_a_change() {
    let scratch = Scratch::with(&[("a", "old")]);
    let (meet, read) = (("meet", json!({})), ("read_file", json!({"path": "a"})));
    let step = calls(&[meet.clone(), read.clone(), meet, ("write_file", json!({"path": "a", "content": "new"})), read]);
    let mut agent = agent(&scratch, [step, answer("Done.")]);
    let tools = tools::builtin().into_iter().chain([Box::new(Meet(Arc::default())) as _]);
    (agent.toolbox, agent.policy.allow) =
        (Toolbox::new(tools.collect(), agent.toolbox.environment.clone()), Allow::Edit);
    let content = |event: Event| if let Event::ToolResult { result, .. } = event { Some(result.content) } else { None };
    assert_eq!(
        run(&mut agent).events.into_iter().filter_map(content).collect::<Vec<_>>(),
        ["", "old", "", "Changed a.", "new"]
    );
}
