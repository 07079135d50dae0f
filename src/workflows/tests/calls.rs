//! The path of a call, and sessions.

use super::*;
use crate::tools::{self, Action, Environment, Tool};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

#[test]
fn results_and_errors_reach_the_model_and_the_journal() {
    let mut rig = Rig::new(&[("a.txt", "42")], [read("other.txt"), read("a.txt"), answer("It is 42.")]);
    let ending = rig.run(Task { input: Some("piped words".into()), ..Task::from("Do it.") });
    ending.assert_answered("It is 42.");
    assert_eq!(ending.statuses(), [Status::Error, Status::Ok]);
    let place = prompt::place(rig.agent.bench.toolbox.environment.workspace.root(), None);
    let prompt = format!("{}\n{place}\nFiles: a.txt\nInput:\npiped words\nTask: Do it.", prompt::today());
    for message in [
        Message::User(prompt),
        Message::Result(ToolResult::new(Status::Error, "other.txt does not exist")),
        Message::Result(ToolResult::new(Status::Ok, "[a.txt, 1 line]\n1\t42")),
    ] {
        assert!(rig.script.borrow().messages.contains(&message), "{message:?}");
    }
    let mut journal = rig.journal();
    journal.retain(|event| !matches!(event, Event::Setting(_) | Event::Attempt(_) | Event::Aside(_)));
    assert_eq!(journal, Vec::from_iter(ending.events.into_iter().filter(|event| !event.is_fleeting())));
}

#[test]
fn always_covers_the_like_of_a_call_and_a_refusal_carries_its_note() {
    let replies = [
        write("a", "1"),
        write("b", "2"),
        shell("true"),
        read(".env"),
        shell("cat .env"),
        write(".mcp.json", "3"),
        answer("Fine."),
    ];
    let mut rig = Rig::new(&[(".env", "kiwi")], replies).attended(&["always", "use make", "always", "yes", "no"]);
    rig.agent.bench.policy.allow = Allow::Read;
    let ending = rig.run("Go.");
    assert_eq!(ending.statuses(), [Status::Ok, Status::Ok, Status::Denied, Status::Ok, Status::Ok, Status::Denied]);
    assert!(rig.has_seen("the user said no: use make") && ending.results().nth(4).unwrap().content == "kiwi");
}

#[test]
fn changes_and_commands_need_their_level_or_approval() {
    use Status::{Denied, Ok};
    let both =
        calls(&[("write_file", json!({"path": "written", "content": ""})), ("shell", json!({"command": "touch ran"}))]);
    for (allow, words, expected) in [
        (Allow::Read, None, [Denied, Denied]),
        (Allow::Edit, None, [Ok, Denied]),
        (Allow::All, Some(vec![]), [Ok, Ok]),
        (Allow::Read, Some(vec!["no", "yes"]), [Denied, Ok]),
    ] {
        let mut rig = Rig::new(&[], [both.clone(), answer("Done.")]);
        rig.agent.bench.policy = Policy::new(allow, words.map(|words| Box::new(User(words)) as _));
        let ending = rig.run("Do it.");
        assert_eq!(ending.statuses(), expected);
        assert_eq!(["written", "ran"].map(|name| rig.scratch.path(name).exists()), expected.map(|status| status == Ok));
        assert!(ending.events.contains(&Event::Preview {
            id: "c2".into(),
            text: "$ touch ran\n".into(),
            files: Vec::new()
        }));
    }
}

#[test]
fn with_no_sandbox_every_command_is_asked_about_whatever_is_allowed() {
    for (words, expected) in [(None, Status::Denied), (Some(["no"]), Status::Denied), (Some(["yes"]), Status::Ok)] {
        let mut rig = Rig::new(&[], [shell("true"), answer("Done.")]);
        let environment = &mut rig.agent.bench.toolbox.environment;
        let sandbox = crate::policy::Sandbox::new(Default::default(), environment.workspace.root()).unwrap();
        environment.sandbox = Arc::new(sandbox.unavailable());
        rig.agent.bench.policy.approver = words.map(|words| Box::new(User(words.into())) as _);
        assert_eq!(rig.run("Do it.").statuses(), [expected]);
    }
}

#[test]
fn a_call_that_was_cut_off_is_explained_and_a_cut_off_answer_is_handed_back() {
    let cut = Reply { finish: Finish::Length, ..answer("It is") };
    let ending = Rig::new(&[], [Reply { broken_call: true, ..cut.clone() }, cut]).run("Do it.");
    assert!(ending.statuses().is_empty() && ending.events.contains(&Event::Note { text: prompt::CUT_OFF.into() }));
    ending.assert_handed_back("It is\n\nI did not finish: the answer reached the limit");
}

#[test]
fn after_an_interrupt_no_further_call_runs_and_what_changed_is_reported() {
    let write = |path: &str| ("write_file", json!({"path": path, "content": ""}));
    let mut rig = Rig::new(&[], [calls(&[write("first"), write("second")])]);
    let ending = rig.run_until("Do it.", |event| matches!(event, Event::ToolResult { .. }));
    assert_eq!((ending.outcome, ending.statuses()), (Outcome::Interrupted, vec![Status::Ok, Status::Denied]));
    assert!(!rig.scratch.path("second").exists() && ending.answer == "Created first.");
}

#[test]
fn a_task_that_does_not_fit_fails_and_leaves_the_session_usable() {
    let mut rig = Rig::with_context(500, &[], [answer("Fine.")]);
    let refused = rig.run("long ".repeat(500).as_str());
    assert_eq!((refused.outcome, refused.answer.as_str(), refused.events.len()), (Outcome::Failed, "too long", 1));
    rig.run("Do it.").assert_answered("Fine.");
}

#[test]
fn a_resumed_session_has_the_same_messages_and_never_repeats_a_call() {
    let mut first = Rig::new(&[("a", "1")], [read("a"), answer("1")]);
    let (events, mut whole) = (first.run("Do it.").events, Rig::new(&[], []));
    whole.agent.restore(&events).unwrap();
    assert_eq!(whole.script.borrow().messages, first.script.borrow().messages);

    let crash = events.iter().position(|event| matches!(event, Event::ToolResult { .. })).unwrap();
    let mut resumed = Rig::new(&[("a", "1")], [read("a"), answer("1")]);
    resumed.agent.restore(&events[..crash]).unwrap();
    let unknown = Message::Result(ToolResult::new(Status::Error, prompt::UNKNOWN_RESULT));
    assert_eq!(resumed.script.borrow().messages.last(), Some(&unknown));
    assert_eq!(resumed.run("Do it.").count(|event| matches!(event, Event::ToolCall { id, .. } if id == "c2")), 1);
}

#[test]
fn a_file_marked_with_an_at_sign_is_read_for_any_model() {
    let mut rig = Rig::new(&[("a.txt", "attached"), ("b.txt", "merely named")], [answer("Fine.")]);
    rig.run("Compare @a.txt with b.txt.").assert_answered("Fine.");
    assert!(rig.has_seen("attached") && !rig.has_seen("merely named"));
}

/// A read that counts its runs, and succeeds only once `needed` have begun.
struct Meet {
    place: Arc<(Mutex<usize>, Condvar)>,
    needed: usize,
}

impl Tool for Meet {
    fn spec(&self) -> ToolSpec {
        ToolSpec { name: "meet".into(), description: String::new(), parameters: json!({}) }
    }

    fn needs(&self) -> Allow {
        Allow::Read
    }

    fn prepare(&self, arguments: &Value, environment: &Environment) -> Result<Action> {
        let (place, needed) = (Arc::clone(&self.place), self.needed);
        let stamp = arguments["path"]
            .as_str()
            .and_then(|path| crate::files::Stamp::of(&environment.workspace.root().join(path)));
        let run = move |_: &_| {
            let mut arrived = place.0.lock().unwrap();
            *arrived += 1;
            place.1.notify_all();
            let (arrived, _) =
                place.1.wait_timeout_while(arrived, Duration::from_secs(20), |arrived| *arrived < needed).unwrap();
            Ok(arrived.to_string())
        };
        Ok(Action { stamp, ..Action::reading(run) })
    }
}

fn contents_with_meet(needed: usize, replies: impl IntoIterator<Item = Reply>) -> Vec<String> {
    let mut rig = Rig::new(&[("a", "old")], replies.into_iter().chain([answer("Done.")]));
    let tools = tools::builtin().into_iter().chain([Box::new(Meet { place: Arc::default(), needed }) as _]);
    rig.agent.bench.toolbox = Toolbox::new(tools.collect(), rig.agent.bench.toolbox.environment.clone());
    rig.run("Do it.").results().map(|result| result.content.clone()).collect()
}

#[test]
fn reads_run_together_but_never_across_a_change() {
    let (meet, read) = (("meet", json!({})), ("read_file", json!({"path": "a"})));
    let step = calls(&[meet.clone(), read.clone(), meet, ("write_file", json!({"path": "a", "content": "new"})), read]);
    assert_eq!(contents_with_meet(2, [step]), ["2", "[a, 1 line]\n1\told", "2", "Changed a.", "[a, 1 line]\n1\tnew"]);
}

#[test]
fn a_repeated_read_of_unchanged_data_is_answered_from_the_cache() {
    let look = |path: &str| call("meet", json!({"path": path}));
    assert_eq!(
        contents_with_meet(1, [look("a"), look("./a"), write("a", "new"), look("a")]),
        ["1", "1", "Changed a.", "2"]
    );
}
