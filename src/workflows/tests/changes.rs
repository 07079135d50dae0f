//! The workflows that change code and text.

use super::*;

const CODE: &str = "def double(x):\n    \"\"\"Twice x.\"\"\"\n    return abs(x)\n\n\ndef other():\n    return 0\n";
const CHECK: &str = "from m import double\nopen('litter', 'w')\nassert double(3) == 6\n";
const TASK: &str = "python3 check.py fails. Fix double.";

fn repair(bodies: &[&str]) -> Rig {
    let codes: Vec<String> = bodies.iter().map(|body| format!("def double(x):\n    return {body}")).collect();
    let rig = Rig::changing("fix", &[("m.py", CODE), ("check.py", CHECK)]).answering("command", &["python3 check.py"]);
    rig.writing(MEND, "python", &codes.iter().map(String::as_str).collect::<Vec<_>>())
}

fn unittest(bodies: &[&str]) -> String {
    let tests: String = bodies.iter().map(|body| format!("    def test_{body}\n")).collect();
    format!("import unittest, m\nclass T(unittest.TestCase):\n{tests}")
}

#[test]
fn a_candidate_that_passes_is_applied_after_one_diff_and_two_questions() {
    let bodies = ["x", "x - x", "x + x"];
    for rig in [repair(&bodies), repair(&bodies).without_mounts()] {
        let mut rig = rig.attended(&["yes", "yes"]);
        rig.agent.bench.policy.allow = Allow::Read;
        let ending = rig.run(TASK);
        assert!(
            ending.answer.starts_with("Tested: `python3 check.py` failed before, and passes now."),
            "{}",
            ending.answer
        );
        assert!(rig.scratch.read("m.py") == CODE.replace("abs(x)", "x + x") && !rig.scratch.path("litter").exists());
        assert_eq!(
            ending.count(|event| matches!(event, Event::Preview { text, .. } if text.contains("m.py: +1 -1"))),
            1
        );
        rig.undo();
        assert_eq!(rig.scratch.read("m.py"), CODE);
    }
}

#[test]
fn the_evidence_is_the_start_of_the_decision_and_of_the_first_candidate() {
    let mut rig = repair(&["x + x"]);
    rig.run(TASK).assert_says("passes now");
    let questions = &rig.script.borrow().questions;
    let (evidence, _) = questions[1].split_once(ACTION).unwrap();
    assert!(
        evidence.contains("return abs(x)")
            && evidence.contains("assert double(3) == 6")
            && evidence.contains("AssertionError")
    );
    assert!(questions[2..].iter().all(|question| question.starts_with(evidence)));
}

#[test]
fn a_failure_is_fed_back_and_what_never_passes_is_handed_back_on_one_screen() {
    let mut rig = repair(&[&["x"; 7][..], &["2 * x"]].concat());
    rig.run(TASK).assert_says("passes now");
    assert!(rig.was_shown("+    return x\n") && rig.was_shown("an earlier attempt, and `python3 check.py` fails"));

    let mut rig = repair(&["x"]);
    let ending = rig.run(TASK);
    ending.assert_handed_back("with the best, `python3 check.py` fails");
    assert!(
        ending.answer.lines().count() <= 24
            && ending.answer.contains("+    return x")
            && !ending.answer.contains("trial")
    );
    assert!(rig.scratch.read("m.py") == CODE && rig.scratch.read("check.py") == CHECK);
}

#[test]
fn a_short_patch_is_tried_wherever_its_old_line_stands() {
    let code = "def a(x, twice):\n    if twice:\n        return int(x, 10)\n    return int(x, 10)\n";
    let check = "import m\nassert m.a('0xf', 1) == m.a('0xf', 0)\n";
    let rig = Rig::changing("fix", &[("m.py", code), ("check.py", check)]).answering("command", &["python3 check.py"]);
    let mut rig = rig.writing(
        PATCH,
        "diff",
        &["-return int(x, 10)\n+return int(x, 10)", "-return int(x, 10)\n+return int(x, 0)"],
    );
    rig.run("python3 check.py fails.").assert_says("passes now");
    assert_eq!(rig.scratch.read("m.py"), code.replace("10", "0"));
}

#[test]
fn a_file_that_a_failing_command_only_compiles_is_the_one_to_mend() {
    let files = [("m.h", "int one(void);\n"), ("m.c", "#include \"m.h\"\nlong one(void) { return 1; }\n")];
    let rig = Rig::changing("fix", &files).answering("command", &["cc -fsyntax-only m.c"]);
    let mut rig = rig.writing(MEND, "c", &["int one(void) { return 1; }"]);
    rig.run("`cc -fsyntax-only m.c` fails.").assert_says("Changed m.c.");
}

#[test]
fn a_slip_of_one_operator_is_mended_without_the_model() {
    let mut rig = repair(&[]);
    std::fs::write(rig.scratch.path("m.py"), CODE.replace("abs(x)", "x - x")).unwrap();
    rig.run(TASK).assert_says("passes now");
    assert_eq!(rig.scratch.read("m.py"), CODE.replace("abs(x)", "x + x"));
}

#[test]
fn a_fault_that_no_traceback_or_test_names_is_found_by_what_the_failing_tests_run() {
    let filler: String =
        (0..40).map(|n| format!("    def m{n}(self):\n        return '{n}{}'\n\n", " ".repeat(20))).collect();
    let code = format!("class Box:\n{filler}    def __len__(self):\n        return 3 - 1\n");
    let calls: String = (0..40).map(|n| format!("box.m{n}(); ")).collect();
    let test = unittest(&[
        &format!("a(self): box = m.Box(); {calls}"),
        &format!("b(self): box = m.Box(); {calls}assert len(box) == 4"),
    ]);
    let mut rig =
        Rig::changing("fix", &[("m.py", &code), ("test_m.py", &test)]).answering("command", &["python3 -m unittest"]);
    rig.run("python3 -m unittest fails.").assert_says("passes now");
    assert_eq!(rig.scratch.read("m.py"), code.replace("3 - 1", "3 + 1"));
}

#[test]
fn a_failure_in_a_shared_helper_leads_to_the_test_and_to_what_it_calls() {
    let filler: String = (0..300).map(|n| format!("def f{n}(x):\n    if x:\n        return {n}\n\n\n")).collect();
    let helper = "def same(a, b):\n    assert a == b\n";
    let test = "from helper import same\nimport m\n\ndef test_it():\n    same(m.outer(2), 4)\n";
    let code = format!("{filler}def outer(x):\n    return inner(x)\n\n\ndef inner(x):\n    return x\n");
    let printed = "echo 'FAILED tests/test_m.py::test_it'; echo 'tests/helper.py:2: AssertionError'; false";
    let files = [("m.py", &*code), ("tests/helper.py", helper), ("tests/test_m.py", test), ("run.sh", printed)];
    let mut rig = Rig::changing("fix", &files).answering("command", &["sh run.sh"]);
    rig.run("sh run.sh fails");
    assert!(rig.was_shown("same(m.outer(2), 4)") && rig.was_shown("def inner(x)"));
}

#[test]
fn a_step_forward_is_kept_and_the_next_place_sees_it() {
    let (first, second) = ("def a():\n    return 'x'\n", "def b():\n    return 'y'\n");
    let test = "import unittest, m, n\nclass T(unittest.TestCase):\n    def test_a(self): assert m.a() == 1\n    def test_b(self): assert n.b() == 2\n";
    let rig = Rig::changing("fix", &[("m.py", first), ("n.py", second), ("test_m.py", test)]);
    let rig = rig.answering("command", &["all tests"]).answering(PART, &["Part: m.py:1, in a", "Part: n.py:1, in b"]);
    let mut rig = rig.writing(MEND, "python", &["def a():\n    return 1", "def b():\n    return 2"]);
    let ending = rig.run("The tests fail.");
    ending.assert_says("Changed m.py, n.py.");
    assert!(
        rig.was_shown("+    return 1")
            && ending.count(|event| matches!(event, Event::Preview { text, .. } if text.contains("+++"))) == 1
    );
}

#[test]
fn a_bug_report_is_checked_against_the_tests_and_a_module_that_stops_loading_mends_nothing() {
    let test = unittest(&["double(self): assert m.double(3) == 6", "old(self): assert False"]);
    let fix = |code: &str| {
        let mut rig = Rig::changing("fix", &[("m.py", CODE), ("test_m.py", &test)]).writing(MEND, "python", &[code]);
        (rig.run("double() is off."), rig.was_shown("assert m.double(3) == 6"))
    };
    let (ending, saw_the_test) = fix("def double(x):\n    return x + x");
    ending.assert_says("had 2 failures, and now has 1");
    assert!(saw_the_test);
    fix("def double(x=1 // 0):\n    return x + x").0.assert_handed_back("no attempt worked");
    fix("def double(x):\n    return abs(x) + 0 * x").0.assert_handed_back("no attempt worked");
}

#[test]
fn an_example_of_the_task_s_own_must_be_met_and_one_that_expects_the_fault_is_dropped() {
    let fix = |body: &str| {
        let rig = Rig::changing("fix", &[("m.py", CODE)]).answering("example", &["double(3) -> 3\ndouble(3) -> 6"]);
        rig.writing(MEND, "python", &[&format!("def double(x):\n    return {body}")])
            .run("double(3) gives 3 instead of 6.")
    };
    fix("x + x").assert_says("Tested: `double(3)` gives 6, as the task says.");
    fix("x").assert_handed_back("expected 6, but got 3");
}

#[test]
fn a_fix_that_meets_the_task_s_example_by_breaking_what_worked_is_not_done() {
    let fix = |body: &str| {
        let rig = Rig::changing("fix", &[("m.py", CODE)]).answering("example", &["double(3) -> 6", "double(0) -> 0"]);
        rig.writing(MEND, "python", &[&format!("def double(x):\n    return {body}")]).run("double(3) has to give 6.")
    };
    fix("x + x").assert_says("Tested: `double(3)` gives 6, as the task says.\n");
    fix("6").assert_handed_back("expected 0, but got 6");
}

#[test]
fn a_crash_on_the_task_s_input_has_to_go() {
    let code = "def last(text):\n    return text[len(text)]\n";
    let fix = |body: &str| {
        let rig = Rig::changing("fix", &[("m.py", code)]).answering("example", &["last('abc') -> 'z'"]);
        let input =
            Some("Traceback (most recent call last):\n  File \"/srv/m.py\", line 2, in last\nIndexError".into());
        rig.writing(MEND, "python", &[&format!("def last(text):\n    return {body}")])
            .run(Task { input, ..Task::from("abc crashes") })
    };
    fix("text[-1]").assert_says("`last('abc')` failed before, and gives 'c' now");
    fix("text[3]").assert_handed_back("IndexError");
}

fn adding(files: &[(&str, &str)], examples: &str, codes: &[&str]) -> Rig {
    let rig = Rig::changing("edit", files).answering(NEW_NAME, &["a_new_name"]).answering("example", &[examples]);
    rig.writing(ADD, "python", codes)
}

#[test]
fn a_new_function_gets_its_import_and_its_export() {
    let files = [("p/m.py", CODE), ("p/__init__.py", "from .m import double\n")];
    let mut rig = adding(
        &files,
        "root(9) -> 3\nroot(4) -> 2",
        &["def root(x):\n    return x", "def root(x):\n    return math.sqrt(x)"],
    );
    rig.run("Add root(x) to p/m.py.").assert_says("Tested: `root(9)` gives 3, as the model's own example expects");
    assert_eq!(rig.scratch.read("p/m.py"), format!("import math\n\n{CODE}\n\ndef root(x):\n    return math.sqrt(x)\n"));
    assert_eq!(rig.scratch.read("p/__init__.py"), "from .m import double, root\n");
}

#[test]
fn a_new_function_that_fails_all_of_the_model_s_examples_is_not_done_and_an_unexercised_one_says_so() {
    let mut rig = adding(&[("m.py", CODE)], "head([4]) -> 4\nhead([5, 6]) -> 5", &["def head(x):\n    return 7"; 12]);
    rig.run("Add head(x) to m.py.").assert_handed_back("expected 4, but got 7");
    assert_eq!(rig.scratch.read("m.py"), CODE);
    let test = unittest(&["other(self): assert m.other() == 0"]);
    let ending = adding(&[("m.py", CODE), ("test_m.py", &test)], "None.", &["def head(x):\n    return 7"])
        .run("Add head(x) to m.py.");
    assert!(
        ending.answer.starts_with("Not tested: nothing exercised this change.\n")
            && ending.answer.contains("test_m.py` passes.")
    );
}

#[test]
fn new_code_that_can_be_written_in_many_ways_needs_no_majority() {
    let bodies = ["x +", "x / 2", "x * 0.5", "x - x / 2"].map(|body| format!("def half(x):\n    return {body}"));
    let mut rig = adding(&[("m.py", CODE)], "None.", &bodies.each_ref().map(String::as_str));
    rig.run("Add half(x) to m.py.").assert_says("Changed m.py.");
    assert!(rig.scratch.read("m.py").ends_with("return x / 2\n"));
}

#[test]
fn code_and_its_documentation_change_together() {
    let readme: String =
        (0..80).map(|n| format!("## Part {n}\n\nIt has nothing to do with the rest of the text.\n\n")).collect();
    let readme = readme.replace("Part 7\n", "double\n");
    let rig = adding(
        &[("m.py", CODE), ("README.md", &readme)],
        "None.",
        &["def half(x):\n    return x / 2", "## half\n\nHalves."],
    );
    let mut rig = rig.answering(TARGETS, &["m.py, README.md"]);
    rig.run("Add half(x) to m.py, and document it in README.md like double.").assert_says("Changed README.md, m.py.");
    assert!(
        rig.was_shown("in m.py:\n```python\n\n\ndef half(x)")
            && rig.scratch.read("README.md").replace("\n## half\n\nHalves.\n", "") == readme
    );
}

#[test]
fn a_new_project_is_written_file_by_file_and_its_new_test_is_run() {
    let test = "import unittest, wc\nclass T(unittest.TestCase):\n    def test(self): assert wc.count('a b') == 2";
    let start = |body: &str| {
        let rig = Rig::changing("create", &[]).answering("List the paths", &["Files: wc.py, test_wc.py"]);
        let mut rig = rig.writing(COMPOSE, "python", &[&format!("def count(text):\n    return {body}"), test]);
        (rig.run("Start a project that counts words, with a test."), rig.scratch.path("wc.py").exists())
    };
    start("len(text.split())").0.assert_says("passes, with the new tests");
    let (ending, was_written) = start("0");
    assert!(ending.outcome == Outcome::Escalated && !was_written, "{}", ending.answer);
}

#[test]
fn a_file_that_the_user_changes_meanwhile_is_not_overwritten() {
    let mut rig = repair(&["x + x"]);
    let path = rig.scratch.path("m.py");
    let meddle = |event: &Event| {
        matches!(event, Event::Preview { text, .. } if text.contains("+++")) && std::fs::write(&path, "mine").is_err()
    };
    rig.run_until(TASK, meddle).assert_handed_back("m.py was changed by something else");
    assert_eq!(rig.scratch.read("m.py"), "mine");
}

#[test]
fn where_nothing_may_be_run_the_answer_says_so_and_where_nothing_may_be_changed_the_diff_is_handed_back() {
    let mut rig = repair(&["x + x"; 2]);
    rig.agent.bench.policy.allow = Allow::Edit;
    rig.run("python3 check.py fails. Fix double().").assert_says("Not tested: nothing exercised this change.\nNo command could be run: it needs the user's approval or --allow all.");
    assert_eq!(rig.scratch.read("check.py"), CHECK);
    let mut rig = repair(&["x + x"; 2]);
    rig.agent.bench.policy.allow = Allow::Read;
    rig.run("Fix double().").assert_handed_back("+    return x + x");
    assert_eq!(rig.scratch.read("m.py"), CODE);
}

#[test]
fn a_change_that_breaks_the_tests_which_cover_it_is_not_applied_unasked() {
    let test = unittest(&["it(self): assert m.double(-1) == 1"]);
    let mut rig = Rig::changing("edit", &[("m.py", CODE), ("test_m.py", &test)]).writing(
        CHANGE,
        "python",
        &["def double(x):\n    return x"],
    );
    rig.run("Make double() keep the sign.").assert_handed_back("the tests fail with this change");
    assert!(rig.scratch.read("m.py") == CODE && rig.scratch.read("test_m.py") == test);
}

#[test]
fn tests_run_under_ci_and_in_an_environment_that_a_copy_leaves_out() {
    let python = "#!/bin/sh\n[ \"$CI\" = 1 ] && exec python3 \"$@\"\n";
    let test = unittest(&["double(self): assert m.double(3) == 6"]);
    let files = [
        ("m.py", CODE),
        ("test_m.py", &*test),
        (".venv/CACHEDIR.TAG", ""),
        (".venv/pyvenv.cfg", ""),
        (".venv/bin/python", python),
    ];
    let mut rig =
        Rig::changing("fix", &files).without_mounts().writing(MEND, "python", &["def double(x):\n    return x + x"]);
    std::fs::set_permissions(rig.scratch.path(".venv/bin/python"), std::os::unix::fs::PermissionsExt::from_mode(0o755))
        .unwrap();
    rig.run("double() is off.").assert_says("Tested: `.venv/bin/python -m unittest test_m.py` failed before");
}

#[test]
fn an_edit_keeps_the_file_s_form_and_a_follow_up_knows_what_it_is() {
    let files = [("a.py", "SEPARATOR = '-'\r\nMINUS = '-'\r\n"), ("b.py", "x = 1 - 2\n")];
    let rig = Rig::changing("edit", &files)
        .answering("follow_up", &["It is a follow-up\nIn full: Change SEPARATOR to an underscore."]);
    let mut rig = rig.writing(CHANGE, "python", &["SEPARATOR = '_'"]);
    rig.agent.session.state.add_exchange("What is the separator?", "SEPARATOR is '-'.");
    rig.run("now change it to an underscore").assert_says("Changed a.py.");
    assert_eq!(rig.scratch.read("a.py"), "SEPARATOR = '_'\r\nMINUS = '-'\r\n");
}

#[test]
fn a_rename_reaches_the_code_and_names_what_it_leaves() {
    let files = [
        ("m.py", CODE),
        ("use.py", "import m\n# A double door.\nm.double(doubled)\n"),
        ("CHANGES.md", "Added double()"),
    ];
    let mut rig = Rig::changing("rename a symbol", &files)
        .answering("new name", &["Old: double\nNew: twice", "Old: twice\nNew: other"]);
    let ending = rig.run("Rename double to twice.");
    ending.assert_says("in 2 places of 2 files.");
    ending.assert_says("Left as it was: CHANGES.md, use.py:2.");
    assert_eq!(rig.scratch.read("use.py"), "import m\n# A double door.\nm.twice(doubled)\n");
    rig.run("Rename twice to other.").assert_handed_back("m.py defines other already");
}

#[test]
fn a_public_java_class_takes_its_file_with_it() {
    let mut rig = Rig::changing("rename a symbol", &[("p/Cart.java", "package p;\npublic class Cart {}\n")]);
    rig = rig.answering("new name", &["Old: Cart\nNew: Basket"]);
    rig.agent.bench.policy.allow = Allow::Edit;
    rig.run("Rename the class Cart to Basket.").assert_says("Created p/Basket.java. Deleted p/Cart.java.");
    assert_eq!(rig.scratch.read("p/Basket.java"), "package p;\npublic class Basket {}\n");
}

#[test]
fn a_change_in_many_places_shows_progress_and_leaves_what_breaks_the_tests() {
    let test = "import unittest, a, b\nclass T(unittest.TestCase):\n    def test(self):\n        assert a.x and b.x\n";
    let files = [("a.py", "x = 1 != None\ny = 2 != None\n"), ("b.py", "x = 3 != None\n"), ("test_a.py", test)];
    let replies = [&["y = 2 != None"; 5][..], &["x = True is not None", "x = None"]].concat();
    let mut rig = Rig::changing("edit many lines", &files)
        .answering("regular expression", &["!= None"])
        .writing(CHANGE, "python", &replies);
    let ending = rig.run("Compare with None by is, everywhere.");
    ending.assert_says("Changed 1 of the 3 lines");
    ending.assert_says("Left as it was: a.py:2, b.py (the tests fail with its change).\n\nChanged a.py.");
    assert_eq!(ending.count(|event| matches!(event, Event::Site { total: 3, .. })), 3);
}

#[test]
fn a_change_in_many_places_reaches_every_language_and_lists_the_other_files() {
    let files = [
        ("a.cpp", "int a = old(1);\n"),
        ("b.go", "package b\n\nvar b = old(2)\n"),
        ("c.vue", "old(3)\n"),
        ("d.md", "old(4)\n"),
    ];
    let rig = Rig::changing("edit many lines", &files).answering("regular expression", &[r"old\("]);
    let mut rig = rig.writing(CHANGE, "", &["int a = fresh(1);", "var b = fresh(2)", "fresh(3)"]);
    rig.agent.bench.policy.allow = Allow::Edit;
    rig.run("Call fresh for old everywhere.").assert_says("Left as it was: d.md.\n\nChanged a.cpp, b.go, c.vue.");
}

#[test]
fn text_is_added_or_written_but_a_figure_from_nowhere_is_not() {
    let mut rig = Rig::changing("edit", &[("a.txt", "eggs\n")]).writing(CHANGE, "", &["eggs\nmilk"]);
    rig.run("Add milk to a.txt.").assert_answered("Not tested: nothing exercised this change.\n\nChanged a.txt.");
    assert_eq!(rig.scratch.read("a.txt"), "eggs\nmilk\n");
    let mut rig = Rig::changing("create", &[]).writing(COMPOSE, "", &["555-1234"]);
    rig.run("Save my number in a.txt.").assert_handed_back("nothing gives the figure 555");
}

#[test]
fn a_file_is_emptied_only_if_that_was_asked_for() {
    let rewrite = |verdict| {
        let rig = Rig::changing("edit", &[("a.txt", "one two\nthree four\n")]).writing(CHANGE, "", &["closed"]);
        rig.answering("old content", &[verdict]).run("Put closed into a.txt.")
    };
    rewrite("it goes").assert_says("Changed a.txt.");
    rewrite("it stays").assert_handed_back("it rewrites most of a.txt");
}

#[test]
fn a_change_in_many_places_that_finds_none_may_be_a_plain_replacement() {
    let rig = Rig::changing("edit many lines", &[("a.txt", "Acme sells.\n")])
        .answering("regular expression", &["Acme -> Zed"]);
    let mut rig = rig.answering("new name", &["Old: Acme\nNew: Zed"]);
    rig.run("Replace Acme with Zed everywhere.").assert_says("Replaced Acme by Zed");
    assert_eq!(rig.scratch.read("a.txt"), "Zed sells.\n");
}
