//! The budgets and guards that hold for every model.

use super::*;
use std::time::Duration;

#[test]
fn each_budget_ends_in_a_hand_back() {
    let files = [("a", "1"), ("b", "2"), ("c", "3")];
    let limits = Limits::default();
    for (limits, reason) in
        [(Limits { steps: 2, ..limits }, "2 steps"), (Limits { tokens: Some(20), ..limits }, "20 tokens")]
    {
        let mut rig = Rig::new(&files, ["a", "b", "c"].map(read));
        rig.agent.session.settings.limits = limits;
        let ending = rig.run("Do it.");
        ending.assert_handed_back(reason);
        assert!(ending.statuses().len() == 2 && ending.answer.contains("read_file path=\"b\": [b, 1 line]"));
    }
    let mut rig = Rig::new(&[], [shell("sleep 600"), answer("Again.")]);
    rig.agent.session.settings.limits.time = Some(Duration::from_millis(200));
    rig.run("Do it.").assert_handed_back("--time-budget");
}

#[test]
fn circling_leads_to_a_note_and_then_to_a_hand_back_and_takes_no_tool_away() {
    let alike =
        [read("a"), read("./a"), read("a "), read("a"), read("x"), read("a"), read("y"), answer("Only a is there.")];
    let mut rig = Rig::new(&[("a", "1")], alike);
    let ending = rig.run("Do it.");
    ending.assert_handed_back("brought nothing new");
    assert!(ending.answer.starts_with("Only a is there.") && rig.has_seen("try another way"));
    assert!((1..7).all(|step| rig.offered(step) == rig.offered(0)));
}

#[test]
fn a_model_that_may_goes_on_in_the_loop_where_a_workflow_fails() {
    let replies = [write("half.py", "def half(n):\n    return n // 2\n"), answer("Mended.")];
    let mut rig = Rig::new(&[("half.py", "def half(n):\n    return n // 3\n")], replies)
        .aided(&[Aid::Triage, Aid::Evidence])
        .answering(ACTION, &["modification: fix"]);
    rig.run("Fix half.py.").assert_says("Mended.\n\nNot tested: nothing exercised this change.");
    assert!(rig.has_seen("return n // 3") && rig.has_seen("A first try changed nothing"));
}

#[test]
fn the_same_change_is_never_made_twice() {
    let append = call("append_file", json!({"path": "list", "text": "milk"}));
    let mut rig = Rig::new(&[("list", "eggs\n")], [append.clone(), append, answer("Added.")]);
    rig.run("Add milk.").assert_answered("Added.\n\nChanged list.");
    assert_eq!(rig.scratch.read("list"), "eggs\nmilk\n");
}

#[test]
fn the_summary_is_what_really_changed_whatever_did_it() {
    let files = [("same", "x"), ("gone", "x"), ("edited", "x"), ("mode", "x"), (".gitignore", "hidden")];
    let command = "sed -i s/y/z/ same; rm gone; echo >> edited; chmod +x mode; mkdir -p empty full; touch full/new brief; rm brief";
    let mut rig = Rig::new(&files, [shell(command), write("hidden", ""), answer("Done.")]);
    rig.run("Do it.").assert_answered("Done.\n\nCreated empty/, full/new, hidden. Changed edited, mode. Deleted gone.");
}

#[test]
fn a_claim_of_a_change_that_was_not_made_never_stands() {
    let claim = answer("I updated a.txt.");
    let mut mended = Rig::new(&[], [claim.clone(), write("a.txt", "x"), claim.clone()]).answering("claim", &["change"]);
    mended.run("Do it.").assert_answered("I updated a.txt.\n\nCreated a.txt.");
    assert!(mended.has_seen("no call has made"));

    let mut stubborn =
        Rig::new(&[], [write("b.txt", "")].into_iter().chain(vec![claim; 4])).answering("claim", &["change"; 4]);
    let ending = stubborn.run("Do it.");
    ending.assert_handed_back("reports a change");
    assert!(!ending.answer.contains("I updated") && ending.answer.ends_with("Created b.txt."));
}

#[test]
fn a_failing_check_goes_back_to_the_model_and_in_the_end_to_the_user() {
    let check = Some("echo looking; grep right a".to_owned());
    let mut rig = Rig::new(&[], [write("a", "wrong"), answer("Done."), write("a", "right"), answer("Mended.")]);
    rig.agent.session.settings.check.clone_from(&check);
    rig.run("Do it.").assert_answered("Mended.\n\nCreated a.");
    assert!(rig.has_seen("looking"));

    let mut rig = Rig::new(&[("a", "wrong")], vec![answer("Done."); 4]);
    rig.agent.session.settings.check = check;
    rig.run("Do it.").assert_handed_back("the check still fails");
}

#[test]
fn an_answer_that_fails_verification_is_tried_again_and_then_handed_back() {
    let run = |verdicts: &[&str]| {
        let mut rig = Rig::new(&[("a", "the fact")], [read("a"), answer("First."), answer("Second.")])
            .answering("verify", verdicts);
        rig.agent.session.settings.verify = true;
        let ending = rig.run("Do it.");
        assert!(rig.script.borrow().questions.iter().any(|text| text.contains("the fact") && text.ends_with("First.")));
        ending
    };
    run(&["correct"]).assert_answered("First.");
    run(&["wrong", "correct"]).assert_answered("Second.");
    run(&["wrong", "wrong"]).assert_handed_back("could not be verified");
}

#[test]
fn the_final_model_writes_the_answer_from_the_evidence() {
    let mut rig = Rig::new(&[("a", "the fact")], [read("a"), answer("Clumsy.")]);
    let stronger = Rig::new(&[], []).answering("results", &["Polished."]).script;
    rig.agent.session.final_model = Some(Box::new(stronger.clone()));
    rig.run("Do it.").assert_answered("Polished.");
    assert!(stronger.borrow().questions[0].contains("the fact"));
}

#[test]
fn a_missing_fact_is_asked_of_the_user_or_handed_back() {
    let replies = [
        calls(&[("ask_user", json!({"question": "Which city?"})), ("shell", json!({"command": "true"}))]),
        answer("Booked."),
    ];
    let mut attended = Rig::new(&[], replies.clone()).attended(&["Oslo"]);
    attended.run("Book it.").assert_answered("Booked.");
    assert!(attended.has_seen("Oslo"));
    let unattended = Rig::new(&[], replies).run("Book it.");
    unattended.assert_handed_back("Missing: Which city?");
    assert_eq!(unattended.statuses(), [Status::Error, Status::Denied]);
}

#[test]
fn a_file_that_only_comes_into_or_goes_out_of_sight_has_not_changed() {
    let mut rig = Rig::new(&[(".gitignore", "a"), ("a", ""), ("b", "")], [write(".gitignore", "b"), answer("Done.")]);
    std::thread::sleep(Duration::from_millis(100));
    rig.run("Do it.").assert_answered("Done.\n\nChanged .gitignore.");
}

#[test]
fn one_empty_search_is_no_answer() {
    let search = |pattern: &str| call("grep", json!({"pattern": pattern}));
    let replies = [search("zebra"), answer("There is none."), search("SEPARATOR"), answer("A dash.")];
    let mut rig = Rig::new(&[("a.py", "DEFAULT_SEPARATOR = '-'")], replies);
    rig.run("What parts the words?").assert_answered("A dash.");
    assert_eq!(rig.script.borrow().offers[2].answer, Answer::Never);
}

#[test]
fn a_call_that_is_written_as_text_is_no_answer() {
    let stray = answer(r#"{"name": "read_file", "arguments": {"path": "a"}}"#);
    Rig::new(&[("a", "blue")], [stray, read("a"), answer("Blue.")]).run("Which colour?").assert_answered("Blue.");
}

#[test]
fn a_change_that_was_taken_back_can_be_made_again() {
    let set = |old: &str, new: &str| call("edit_file", json!({"path": "a", "old": old, "new": new}));
    let mut rig =
        Rig::new(&[("a", "false")], [set("false", "true"), set("true", "false"), set("false", "true"), answer("Set.")]);
    assert_eq!((rig.run("Do it.").statuses(), rig.scratch.read("a")), (vec![Status::Ok; 3], "true".into()));
}

#[test]
fn a_repeated_call_is_rewound_and_no_answer_is_forced() {
    let mut rig = Rig::new(&[("a", "1")], [read("a"), read("./a"), answer("1")]).aided(&[Aid::Rewind, Aid::Split]);
    let ending = rig.run("Do it.");
    assert!(rig.offered(2) == rig.offered(0) && ending.statuses().len() == 1 && rig.has_seen("already tried"));
    assert_eq!(ending.count(|event| matches!(event, Event::Step { n: 2, usage } if usage.side_tokens == 10)), 1);

    let mut rig = Rig::new(&[], [vec![read("x"); 5], vec![answer("There is no x.")]].concat()).aided(&[Aid::Rewind]);
    let ending = rig.run("Do it.");
    ending.assert_handed_back("already tried");
    assert!(ending.answer.starts_with("There is no x.") && rig.offered(4).contains("read_file"));
}

#[test]
fn a_figure_that_no_result_shows_is_doubted_once_and_a_sum_of_invented_operands_is_no_evidence() {
    let sum = || call("calculate", json!({"expression": "5000 + 1000 + 2000"}));
    let replies = [read("a"), sum(), sum(), answer("8000"), read("b"), answer("8000")];
    let mut rig = Rig::new(&[("a", "rent"), ("b", "food")], replies).aided(&[Aid::Grounding, Aid::Rewind]);
    let ending = rig.run("Add up.");
    ending.assert_answered("8000\n\nThe figure 8000 is the model's own: no result shows it.");
    assert_eq!(ending.count(|event| matches!(event, Event::Rewind { .. })), 2);
}
