//! Commands and outputs, without running anything. `workflows/tests/languages.rs` runs each language's tools.

use super::*;
use std::collections::BTreeMap;

fn project(files: &[(&str, &str)]) -> Project<'static> {
    let texts: BTreeMap<String, String> = files.iter().map(|(name, text)| ((*name).into(), (*text).into())).collect();
    let files = texts.keys().cloned().collect();
    Project { root: "/nowhere".into(), files, read: Box::new(move |name| texts.get(name).cloned()) }
}

#[test]
fn failed_tests_are_named_for_each_runner() {
    for (printed, name) in [
        ("FAIL: test_a (t.A.test_a)", "test_a (t.A.test_a)"),
        ("\x1b[31mFAILED\x1b[0m t.py::\x1b[1mtest_b\x1b[0m - assert 1", "t.py::test_b"),
        ("    --- FAIL: TestC/empty (0.00s)", "TestC/empty"),
        ("test m::d ... FAILED", "m::d"),
        ("test src/lib.rs - add (line 12) ... FAILED", "src/lib.rs - add"),
        ("not ok 3 - e f\r\nok 4 i", "e f"),
        ("✖ g h (1.2ms)", "g h"),
        (" FAIL  a.test.ts > sums > adds", "sums > adds"),
        ("  1 failing\n\n  1) adds up", "adds up"),
        ("[ERROR] adds(a.SumTest)  Time elapsed: 0.01 s  <<< FAILURE!", "adds(a.SumTest)"),
        ("SumTest > adds() FAILED", "SumTest > adds()"),
        ("[  FAILED  ] Sum.Adds (0 ms)", "Sum.Adds"),
        ("sum_test.c:9:adds:FAIL: Expected 2 Was 3", "adds"),
    ] {
        assert_eq!(output::failed_tests(printed), [name]);
    }
}

#[test]
fn code_that_no_longer_loads_is_a_new_fault_however_few_tests_fail() {
    for (before, after) in [
        ("FAIL: a (t.A.a)\nFAIL: b (t.A.b)", "ERROR: t (unittest.loader._FailedTest.t)"),
        ("● adds\n● sums", "● adds\n● Test suite failed to run"),
        ("--- FAIL: TestA\n--- FAIL: TestB", "--- FAIL: TestA\nFAIL m/b [build failed]"),
        ("a.c:1:2: error: no", "a.c:1:2: error: no\na.c:7:2: error: no"),
        ("Error: one", "Error: another"),
    ] {
        assert!(!output::faults(after).is_subset(&output::faults(before)), "{after}");
    }
    assert_eq!(output::faults("a.c:1:2: error: no"), output::faults("a.c:5:2: error: no"));
}

#[test]
fn one_package_without_tests_does_not_hide_the_others() {
    assert!(!output::ran_no_test("?   \tm/cmd\t[no test files]\nok  \tm\t0.002s\n"));
    assert!(!output::ran_no_test("test result: ok. 3 passed\ntest result: ok. 0 passed"));
    assert!(output::ran_no_test("?   \tm\t[no test files]\n") && output::ran_no_test("Ran 0 tests in 0.0s"));
}

#[test]
fn a_place_is_found_under_another_machine_s_path_and_a_library_s_is_not() {
    let files =
        ["app/m.py", "t.py", "src/org/a/Sum.java", "src/org/b/Sum.java", "src/String.java", "lib/a.ts", "a.rb", "x.rs"];
    let places = |printed: &str| {
        let places = output::places(printed, &files.map(String::from));
        places.iter().map(|(path, line)| format!("{path}:{}", line + 1)).collect::<Vec<_>>().join(" ")
    };
    let traceback = "Traceback (most recent call last):\n  File \"t.py\", line 3, in a\n  File \"/srv/v2/app/m.py\", line 9, in b\n  \
        File \"/usr/lib/python3/site-packages/x/t.py\", line 4, in c\nKeyError";
    assert_eq!(places(traceback), "app/m.py:9 t.py:3");
    assert_eq!(
        places("\tat java.base/java.lang.String.charAt(String.java:15)\n\tat org.b.Sum.add(Sum.java:7)"),
        "src/org/b/Sum.java:7"
    );
    assert_eq!(places(r"C:\Users\kim\p\lib\a.ts(12,5): error TS2304"), "lib/a.ts:12");
    assert_eq!(places("from /opt/a.rb:4:in `f'"), "a.rb:4");
    assert_eq!(places("warning: unused\n --> x.rs:1:1\n\nerror[E0308]: types\n --> x.rs:4:2"), "x.rs:4");
}

#[test]
fn an_excerpt_has_the_failure_among_thousands_of_passes() {
    let passes = "ok 1 should be equal, as expected\n".repeat(3000);
    let excerpt = output::excerpt(&format!("{passes}not ok 2 sums\n  expected: 4\n  actual: 5\n{passes}"));
    assert_eq!(excerpt, "not ok 2 sums\nexpected: 4\nactual: 5");
    let frames: String =
        (0..60).map(|n| format!("  File \"/w/app/m.py\", line {n}, in f{n}\n    f{}()\n", n + 1)).collect();
    let excerpt = output::excerpt(&format!("Traceback (most recent call last):\n{frames}KeyError: 'a'"));
    assert!(excerpt.ends_with("in f59\nf60()\nKeyError: 'a'"), "{excerpt}");
}

#[test]
fn tests_are_run_so_that_they_end_and_so_that_all_of_them_run() {
    let tests = |files: &[(&str, &str)], path: &str| test_command(&project(files), path, &[]).unwrap();
    assert_eq!(
        tests(&[("web/package.json", r#"{"scripts": {"test": "jest --watchAll"}}"#)], "web/a.js"),
        "cd web && npm test -- --watchAll=false"
    );
    assert_eq!(tests(&[("Cargo.toml", "")], "src/a.rs"), "cargo test --offline --no-fail-fast");
    assert!(tests(&[("build.gradle.kts", "")], "src/A.java").ends_with("gradle --offline --no-daemon test"));
    assert_eq!(tests(&[("Makefile", "all:\n\ncheck: all\n")], "lib/a.rb"), "make check");
    assert_eq!(
        tests(&[(".venv/bin/python", ""), ("test_a.py", "def test_a(): a")], "a.py"),
        ".venv/bin/python -m pytest -q test_a.py"
    );
}

#[test]
fn the_model_is_told_what_is_installed() {
    let text = installed();
    let (present, missing) = text.split_once("Not installed").unwrap();
    assert!(present.contains("python3") && present.contains("git") && !missing.contains("git"), "{text}");
}
