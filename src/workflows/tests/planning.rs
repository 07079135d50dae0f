//! Plans, kept by the model or walked by the harness.

use super::*;
use crate::protocol::Progress;

fn plan(done: bool) -> Reply {
    call("plan", json!({"steps": [{"text": "Read", "done": true}, {"text": "Write", "after": [1], "done": done}]}))
}

fn plan_first(text: &str) -> Task {
    Task { plan_first: true, ..Task::from(text) }
}

#[test]
fn a_plan_is_shown_and_revised_and_must_not_be_left_unfinished() {
    let backwards = call("plan", json!({"steps": [{"text": "Read", "after": [2]}, {"text": "Write"}]}));
    let mut rig = Rig::new(&[], [backwards, plan(false), answer("Early."), plan(true), answer("Finished.")]);
    let ending = rig.run("Do it.");
    ending.assert_answered("Finished.");
    assert_eq!((ending.statuses()[0], ending.count(|event| matches!(event, Event::Plan(_)))), (Status::Error, 2));
    assert_eq!(
        rig.agent.session.state.plan.as_ref().unwrap().to_string(),
        "Plan:\n1. [done] Read\n2. [done] Write (after 1)"
    );
}

#[test]
fn with_plan_first_nothing_can_change_before_approval() {
    let replies = [read("a"), plan(false), write("a", "new"), plan(true), answer("Done.")];
    let mut approved = Rig::new(&[("a", "old")], replies.clone()).attended(&["yes"]);
    approved.run(plan_first("Do it.")).assert_answered("Done.\n\nChanged a.");
    assert_eq!(
        approved.offered(0),
        "read_file find_files grep search_passages query_tables compare_files ask_user plan list_dir show_outline read_git calculate"
    );
    for mut rig in [Rig::new(&[("a", "old")], replies.clone()).attended(&["no"]), Rig::new(&[("a", "old")], replies)] {
        rig.run(plan_first("Do it.")).assert_handed_back("2. Write (after 1)");
        assert_eq!(rig.scratch.read("a"), "old");
    }
}

#[test]
fn a_small_model_s_plan_is_drafted_aside_and_then_walked() {
    let rig = Rig::new(&[("a.txt", "old")], [write("b.txt", "x"), answer("Done.")]).aided(&[Aid::Split]);
    let mut rig = rig.answering("List the changes", &["- Create b.txt."]).attended(&["yes"]);
    rig.run(plan_first("Improve a.txt.")).assert_answered("Done.\n\nCreated b.txt.");
    assert!(rig.script.borrow().questions[0].contains("old") && rig.has_seen("Task: Create b.txt."));
}

#[test]
fn a_failed_step_takes_only_the_steps_that_need_it_with_it() {
    let parts = ["Open it.", "Rename gone.txt to b.txt,", "copy b.txt to c.txt", "and create d.txt.", "Keep it empty."];
    let actions =
        ["move files", "copy files", "create", "move files", "create"].map(|own| format!("modification: {own}"));
    let rig =
        Rig::new(&[], []).aided(&[Aid::Split, Aid::Triage]).answering(ACTION, &actions.each_ref().map(String::as_str));
    let rig = rig
        .answering("and where to", &["Files: gone.txt\nTo: b.txt"])
        .writing(COMPOSE, "", &[""])
        .answering("new file empty", &["empty"]);
    let mut rig = rig.answering("split", &[&format!("- {}", parts.join("\n- "))]);
    let ending = rig.run(parts.join(" ").as_str());
    ending.assert_handed_back("gone.txt does not exist");
    let steps =
        rig.agent.session.state.plan.as_ref().unwrap().steps.iter().map(|step| (step.status, step.after.clone()));
    assert_eq!(
        steps.collect::<Vec<_>>(),
        [(Progress::Failed, vec![]), (Progress::Skipped, vec![1]), (Progress::Done, vec![])]
    );
    assert!(ending.answer.ends_with("Created d.txt."));
}

#[test]
fn a_resumed_plan_skips_what_is_done() {
    let append = |path: &str| [call("append_file", json!({"path": path, "text": "x"})), answer("Done.")];
    let rig = Rig::new(&[], ["a.txt", "b.txt"].map(append).concat()).aided(&[Aid::Split]);
    let (mut rig, task) =
        (rig.answering("split", &["- Add x to a.txt,\n- and to b.txt."]), "Add x to a.txt, and to b.txt.");
    rig.agent.session.settings.limits.steps = 2;
    rig.run(task).assert_handed_back("2 steps");
    rig.run(Task { is_resumed: true, ..Task::from(task) }).assert_answered("Done.\n\nCreated b.txt.");
}

#[test]
fn steps_that_write_see_each_other_and_make_one_diff() {
    let rig = Rig::changing("create", &[]).aided(&[Aid::Split, Aid::Triage]).answering(JOBS, &["one job"]);
    let rig = rig.answering("split", &["- 1. Put one in a.txt.\n- 2. Put two in b.txt."]);
    let mut rig = rig.writing(COMPOSE, "", &["one", "two"]);
    let ending = rig.run("1. Put one in a.txt.\n2. Put two in b.txt.");
    ending.assert_says("Created a.txt, b.txt.");
    assert!(rig.scratch.read("b.txt") == "two\n" && rig.was_shown("a.txt:\n```\none"));
    assert_eq!(ending.count(|event| matches!(event, Event::Preview { .. })), 1);
}

#[test]
fn a_step_sees_what_an_earlier_one_found() {
    let actions = ["information: answer", "modification: edit"].repeat(2);
    let rig = Rig::new(&[("a.h", "#define DEPTH 500\n"), ("b.md", "Hello.\n")], []).aided(&[Aid::Split, Aid::Triage]);
    let rig =
        rig.answering(ACTION, &actions).answering("split", &["- Find the depth in a.h,\n- then mention it in b.md."]);
    let mut rig = rig.answering(ANSWER, &["Answer: It is 500."]).writing(CHANGE, "", &["Hello.\nThe depth is 500."]);
    rig.run("Find the depth in a.h, then mention it in b.md.").assert_says("Changed b.md.");
    assert!(rig.was_shown("Answer: It is 500.\nTask: then mention it"));
}
