use super::*;
use crate::protocol::{Call, Reply};
use crate::testing::Scratch;
use serde_json::json;
use std::sync::atomic::AtomicBool;

fn parse(value: Value) -> Case {
    Case::parse(&value.to_string(), &Material(None)).unwrap()
}

#[test]
fn the_project_s_own_suites_open() {
    let read = |name: &str| {
        read_suite(&Path::new(env!("CARGO_MANIFEST_DIR")).join("evals").join(name), &Material(None)).unwrap().len()
    };
    let (tuning, set_aside) = (read("tuning.jsonl"), read("set-aside.jsonl"));
    assert!(tuning + set_aside >= 60 && tuning.abs_diff(2 * set_aside) <= 2);
    assert_eq!(
        ["tuning", "set-aside", "second", "third"].map(|name| read(&format!("real/{name}.jsonl"))),
        [26, 13, 46, 30]
    );
}

#[test]
fn a_mistake_in_a_suite_names_its_line() {
    let good = r#"{"id": "a", "task": "t", "expect": {"answer": "x"}}"#;
    for (line, expected) in [
        (good.to_owned(), "used twice"),
        (good.replace("\"x\"", "\"(\""), "not a regular expression"),
        (good.replace("answer", "anser"), "unknown field `anser`"),
        (good.replace("\"answer\": \"x\"", ""), "`expect` is empty"),
        (good.replace("\"task\"", "\"files\": {\"../x\": \"\"}, \"task\""), "not inside"),
        ("{".into(), "EOF"),
    ] {
        let scratch = Scratch::with(&[("suite", &format!("\u{feff}{good}\r\n\r\n{line}"))]);
        let message = format!("{:#}", read_suite(&scratch.path("suite"), &Material(None)).err().unwrap());
        assert!(message.contains("line 3") && message.contains(expected), "{message}");
    }
}

#[test]
fn a_task_fails_for_each_kind_of_fault() {
    let expect =
        json!({"answer": "7$", "answer_not": "8", "files": {"gone": null, "new": "\\A<x>\\Z"}, "command": "test -d d"});
    let Case::Task(case) = parse(json!({"id": "a", "task": "t", "files": {"kept": "k", "gone": ""}, "expect": expect}))
    else {
        panic!()
    };
    let before = case.lay_out(&Scratch::with(&[]).path(""), &Material(None)).unwrap();
    let right = [("kept", "k"), ("new", "<x>"), ("d/e", "")];
    let fault = |files: &[(&str, &str)], answer: &str| {
        let scratch = Scratch::with(files);
        case.fault(
            &scratch.path("").canonicalize().unwrap(),
            &before,
            answer,
            &Default::default(),
            &AtomicBool::new(false),
        )
        .unwrap()
    };
    assert_eq!(fault(&right, "It is 7\n"), None);
    for (files, answer, expected) in [
        (&right[1..], "7", "kept was damaged"),
        (&right, "6", "wrong answer"),
        (&right, &"7".repeat(601), "wrong answer"),
        (&right, "8 or 7", "the answer includes a wrong value"),
        (&[right[0], ("new", "<x>\n")], "7", "new is wrong"),
        (&[right[0], ("gone", "")], "7", "gone is wrong"),
        (&right[..2], "7", "the check command failed"),
    ] {
        assert_eq!(fault(files, answer).as_deref(), Some(expected));
    }
}

#[test]
fn a_commit_becomes_a_case_with_its_tests_and_its_changed_lines() {
    let code = |result: &str| format!("def a():\n    return 0\n\n\ndef b():\n    return {result}\n");
    let scratch = Scratch::with(&[("o+n/m.py", &code("1")), ("o+n/notes.txt", "")]);
    material::commit_all(&scratch.path("o+n")).unwrap();
    std::fs::write(scratch.path("o+n/m.py"), code("2")).unwrap();
    std::fs::write(scratch.path("o+n/test_m.py"), "import m\nassert m.b() == 2\n").unwrap();
    material::commit_all(&scratch.path("o+n")).unwrap();
    let material = Material(Some(scratch.path("")));
    let Case::Task(case) = Case::parse("o/n HEAD python3 test_m.py", &material).unwrap() else { panic!() };
    assert!(case.task.starts_with("Import\n") && case.task.contains("`python3 test_m.py` fails"));

    let missed = |lines| commit::first_missed(&case, &material, &[("m.py".into(), lines)]).unwrap();
    assert_eq!([missed(0..2), missed(4..6)], [Some("m.py:6".into()), None]);
    let fault = |name: &str, text: &str| {
        let work = Scratch::with(&[]);
        let folder = work.path("").canonicalize().unwrap();
        let before = case.lay_out(&folder, &material).unwrap();
        std::fs::write(folder.join(name), text).unwrap();
        case.fault(&folder, &before, "", &Default::default(), &AtomicBool::new(false)).unwrap()
    };
    assert_eq!(fault("m.py", &code("2")), None);
    assert_eq!(fault("notes.txt", "x").unwrap(), "the check command failed");
    assert_eq!(fault("test_m.py", "").unwrap(), "test_m.py was damaged");
    let error = Case::parse("o/other HEAD true", &material).err().unwrap().to_string();
    assert!(error.contains("o+other is missing; clone o/other there"), "{error}");
}

#[test]
fn a_real_case_counts_litter_and_not_a_figure_that_only_its_source_has() {
    let Case::Task(case) = parse(json!({"id": "a", "kind": "data", "task": "t", "expect": {"number": "1318"}})) else {
        panic!()
    };
    let fault = |files: &[(&str, &str)], answer: &str| {
        let (scratch, stop) = (Scratch::with(files), AtomicBool::new(false));
        case.fault(&scratch.path(""), &Default::default(), answer, &Default::default(), &stop).unwrap()
    };
    assert_eq!(fault(&[("__pycache__/a", "")], "It is 1,318."), None);
    assert_eq!(fault(&[("b", "")], "1318").unwrap(), "b was left behind");
    for wrong in ["13180", "1318.5", "Many.\n\nSource: a:1318"] {
        assert_eq!(fault(&[], wrong).unwrap(), "wrong answer");
    }
}

#[test]
fn calls_match_the_truth_in_any_order_and_loosely_in_spelling() {
    let properties = json!({"city": {"type": "string"}, "days": {"type": "float"}, "type": {"type": "any"}});
    let Case::Calls(case) = parse(json!({
        "id": "a", "question": [[{"role": "user", "content": "?"}]],
        "function": [{"name": "w.get", "parameters": {"type": "dict", "properties": properties, "required": ["city"]}}],
        "ground_truth": [{"w.get": {"city": ["New York"], "days": ["", 1.0]}}, {"w.get": {"city": ["Oslo"]}}],
    })) else {
        panic!()
    };
    let judge = |arguments: Value| {
        let call = |arguments: &Value| Call { name: "w.get".into(), arguments: arguments.clone() };
        let reply = Reply { calls: arguments.as_array().unwrap().iter().map(call).collect(), ..Reply::default() };
        (case.is_right(&reply.calls), case.is_invalid(&reply))
    };
    assert_eq!(judge(json!([{"city": "oslo"}, {"city": "new-york", "days": 1}])), (true, false));
    assert_eq!(judge(json!([{"city": "New York"}, {"city": "Oslo"}])), (true, false));
    assert_eq!(judge(json!([{"city": "New York"}, {"city": "Oslo", "days": 1}])), (false, false));
    assert_eq!(judge(json!([{"city": "Oslo"}, {"city": "Oslo"}])), (false, false));
    assert_eq!(judge(json!([{"days": 1}])), (false, true));
}

#[test]
fn a_result_of_version_1_opens_whole_and_a_newer_one_is_refused() {
    let text = include_str!("../../tests/fixtures/eval-result-v1.json");
    let scratch = Scratch::with(&[("result.json", text), ("newer", &text.replace("\"version\": 1", "\"version\": 2"))]);
    let report = Report::load(&scratch.path("")).unwrap();
    assert_eq!(serde_json::to_value(&report).unwrap(), serde_json::from_str::<Value>(text).unwrap());
    assert_eq!((Totals::of(&report.rows).passed, report.beside(&report).len()), (1, 2));
    assert!(format!("{:#}", Report::load(&scratch.path("newer")).unwrap_err()).contains("version 2"));
}
