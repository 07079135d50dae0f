//! The plain loop as a capable model meets it, under default settings.

use crate::common::script::*;
use crate::common::{Place, finish};
use serde_json::{Value, json};

fn numbered(lines: usize) -> String {
    (1..=lines).map(|number| format!("this is the line that has the number {number}\n")).collect()
}

#[test]
fn failing_commands_with_new_output_are_progress_and_a_loop_is_handed_back_with_a_summary() {
    let place = Place::new();
    let debugging = place.play(&[], (0..8).map(|number| shell(&format!("echo fault {number}; exit 1"))).collect());
    assert_eq!((debugging.status, debugging.texts("note", "text")), (Some(0), Vec::new()));

    let same = shell("echo failed in 0.$RANDOM s; exit 1");
    let circling = place.play(&[], [vec![same; 7], vec![answer("It does not compile yet.")]].concat());
    assert_eq!(circling.status, Some(3));
    assert!(circling.answer().starts_with("It does not compile yet.\n\nI did not finish"), "{}", circling.answer());
}

#[test]
fn a_long_file_comes_a_full_page_at_a_time_with_line_numbers() {
    let place = Place::new();
    place.write("long.txt", numbered(1600));
    let [first] = &place.results(&[], [read("long.txt")])[..] else { panic!() };
    assert!(first.len() > 20_000 && first.starts_with("ok: [long.txt, 1600 lines]\n1\tthis is the line"));
    let next: usize = first.trim_end_matches(".]").rsplit(' ').next().unwrap().parse().unwrap();
    assert!(first.contains(&format!("\n{0}\tthis is the line that has the number {0}\n[", next - 1)));
    let small = &place.results(&["--ctx", "4096"], [read("long.txt")])[0];
    assert!(small.len() < 4000 && small.contains("The rest begins at start"), "{small}");
}

#[test]
fn line_numbers_do_not_hide_a_secret_from_its_mask() {
    let place = Place::new();
    place.write("users.csv", "password,name\nplainword,Ada\n");
    place.write("app.ini", "password = otherword\n");
    let results = place.results(&[], [read("users.csv"), read("app.ini")]).concat();
    assert!(
        results.contains("2\t[secret:") && !results.contains("plainword") && !results.contains("otherword"),
        "{results}"
    );
}

#[test]
fn a_command_s_output_keeps_its_end() {
    let command = "seq -f 'test number %g of the suite ... ok' 5000; echo first panic; seq -f 'frame %g' 150; echo second panic; exit 101";
    let result = &Place::new().results(&["--allow", "all"], [shell(command)])[0];
    assert!(["exit status: 101", "first panic", "second panic", "left out]"].iter().all(|part| result.contains(part)));
    assert!((15_000..30_000).contains(&result.len()));
}

#[test]
fn a_failed_edit_that_is_repeated_leaves_the_tool() {
    let place = Place::new();
    place.write("a.txt", "one\n");
    let wrong = edit("a.txt", "seven", "two");
    let output = place.play(&[], vec![wrong.clone(), wrong.clone(), wrong, edit("a.txt", "one", "two")]);
    assert_eq!((output.status, &*place.read("a.txt")), (Some(0), "two\n"));
}

#[test]
fn an_answer_with_a_step_unticked_is_told_what_to_do_and_then_accepted() {
    let plan = call("plan", json!({"steps": [{"text": "Count"}]}));
    let output = Place::new().play(&[], vec![plan, answer("Four."), answer("Four.")]);
    assert!(output.texts("note", "text")[0].ends_with("If it is done or not needed, give your answer again."));
    assert_eq!((output.status, &*output.answer()), (Some(0), "Four."));
}

#[test]
fn a_reply_can_hold_a_file_and_a_task_a_hundred_steps_with_a_warning_and_a_summary() {
    let place = Place::new();
    let steps = (0..100).map(|number| write(&format!("{number}.txt"), "x"));
    let script = Script::new(steps.chain([answer("Half of them are written.")]).collect::<Vec<_>>());
    let output = finish(&mut place.following(&script, &["--allow", "edit"]));
    assert!(script.request(0)["max_tokens"].as_u64().unwrap() > 8000);
    assert!(
        !script.request(89).to_string().contains("steps left")
            && script.request(90).to_string().contains("10 steps left")
    );
    assert!(output.status == Some(3) && place.path("99.txt").exists());
    assert!(output.answer().starts_with("Half of them are written.\n\nI did not finish: the budget of 100 steps"));
}

#[test]
fn names_from_elsewhere_are_obeyed_or_the_right_ones_are_given() {
    let place = Place::new();
    place.write("a.txt", numbered(9));
    let output = place.play(
        &[],
        vec![
            call("read_file", json!({"file_path": "a.txt", "offset": 3, "limit": 1})),
            call("read_file", json!({"path": "a.txt", "line_start": 8, "line_end": 8})),
            call(
                "edit_file",
                json!({"filePath": "a.txt", "old_string": "number 9", "newString": "end", "replace_all": false}),
            ),
            call("shell", json!({"cmd": ["bash", "-lc", "tail -n 1 a.txt"], "description": "See it."})),
            call("shell", json!({"command": "pwd", "workdir": "sub"})),
            call("bash", json!({"command": "ls"})),
        ],
    );
    let expected = [
        "ok: 3\tthis is the line that has the number 3\n",
        "ok: 8\tthis is the line that has the number 8\n",
        "ok: Changed a.txt.",
        "ok: this is the line that has the end\n",
        "error: wrong arguments: shell has no `workdir`; it takes command, timeout",
    ];
    assert_eq!(output.results(), expected);
    let note = &output.texts("note", "text")[0];
    assert!(note.starts_with("There is no tool bash") && note.contains("write_file, edit_file"), "{note}");
}

#[test]
fn the_model_is_told_where_it_is_and_gets_few_tools_until_it_has_to_do_without_the_shell() {
    let place = Place::new();
    place.write("Makefile", "test:\n\ttrue\n");
    let script = Script::new([shell("mv Makefile GNUmakefile")]);
    let output = finish(&mut place.following(&script, &["--allow", "edit"]));
    let names = |request: &Value| -> Vec<String> {
        request["tools"].as_array().unwrap().iter().map(|tool| tool["function"]["name"].to_string()).collect()
    };
    let (first, second) = (script.request(0), script.request(1));
    let task = first["messages"][1]["content"].as_str().unwrap();
    assert!(
        task.contains(place.path("").to_str().unwrap().trim_end_matches('/')) && task.contains("`make test`"),
        "{task}"
    );
    assert!(names(&first).len() <= 16 && !names(&first).concat().contains("move_file"), "{:?}", names(&first));
    assert!(output.results()[0].contains("move_file(") && names(&second).concat().contains("move_file"));
}

#[test]
fn the_loop_starts_from_the_evidence() {
    let (place, script) = (Place::new(), Script::new([]));
    place.write("tax.py", "def round_price(cents):\n    return cents // 5 * 5\n");
    let run = |flags: &[&str]| {
        place.run(&[&["run", "What does round_price do?", "--endpoint", &script.address], flags].concat())
    };
    [run(&[]), run(&["--scaffolding", "none"])].iter().for_each(|output| _ = output.success());
    assert_eq!([0, 1].map(|index| script.request(index).to_string().contains("cents // 5 * 5")), [true, false]);
}

const CHECKED: &str = "import unittest\nfrom half import half\n\nclass Half(unittest.TestCase):\n    def test_half(self):\n        self.assertEqual(half(8), 4)\n";

#[test]
fn a_change_is_proved_before_it_is_called_done() {
    let play = |code: &str, replies: Vec<Value>| {
        let place = Place::new();
        place.write("half.py", format!("def half(number):\n    return {code}\n"));
        place.write("test_half.py", CHECKED);
        place.play(&[], replies)
    };
    let mended = play("number // 3", vec![shell("sed -i s/3/2/ half.py"), answer("Mended.")]);
    assert!(
        mended.answer().starts_with("Mended.\n\nTested: `") && mended.answer().contains("failed before"),
        "{}",
        mended.answer()
    );

    let breaking = vec![edit("half.py", "// 2", ">> 2"), answer("Faster.")];
    let left = play("number // 2", breaking.clone());
    assert!(left.status == Some(3) && left.answer().contains("Failed: `"), "{}", left.answer());
    let repaired =
        play("number // 2", [breaking, vec![edit("half.py", ">> 2", ">> 1"), answer("Now right.")]].concat());
    assert!(
        repaired.status == Some(0) && repaired.answer().starts_with("Now right.\n\nNot tested"),
        "{}",
        repaired.answer()
    );

    let new_test = play("number // 2", vec![write("test_odd.py", &CHECKED.replace("half(8)", "half(7)"))]);
    assert_eq!(new_test.status, Some(3), "{}", new_test.answer());
    let old_fault = play("number // 3", vec![edit("half.py", "def half", "# Halves.\ndef half")]);
    assert!(
        old_fault.status == Some(0) && old_fault.answer().contains("as it does without the change"),
        "{}",
        old_fault.answer()
    );
}

#[test]
fn config_shows_how_the_model_is_driven() {
    let scaffolding = |flags: &[&str]| {
        let settings = Place::new().run(&[&["config", "--json"], flags].concat()).json_lines();
        let setting = settings.into_iter().find(|setting| setting["key"] == "scaffolding").unwrap();
        format!("{} {}", setting["value"], setting["source"])
    };
    assert_eq!(scaffolding(&["-m", "gpt-oss-20b"]), r#""evidence" "default for gpt-oss-20b: the loop""#);
    assert_eq!(scaffolding(&["-m", "gpt-oss-20b", "--scaffolding", "triage"]), r#""triage" "--scaffolding""#);
    assert!(scaffolding(&[]).contains("narrow workflows"));
}
