//! What lasts from one of the model's commands to the next, and the jobs that they leave running.

use crate::common::Place;
use crate::common::script::*;
use serde_json::{Value, json};

const FETCH: &str =
    "python3 -c 'import urllib.request as u; print(u.urlopen(\"http://127.0.0.1:8731/page.txt\").read())'";

fn job(arguments: Value) -> Value {
    call("shell_job", arguments)
}

fn is_running(words: &str) -> bool {
    let lines =
        std::fs::read_dir("/proc").unwrap().filter_map(|entry| std::fs::read(entry.ok()?.path().join("cmdline")).ok());
    lines.into_iter().any(|line| String::from_utf8_lossy(&line).replace('\0', " ").contains(words))
}

#[test]
fn the_folder_variables_and_functions_last_under_each_sandbox() {
    for kind in ["bubblewrap", "landlock", "off"] {
        let commands = [
            "mkdir 'a b' && cd 'a b' && export SHARED='one two'; own=$'3\\n4'; list=(5 6); greet() { echo hi; }; set -eu; false",
            "greet; sh -c 'echo $SHARED$own'; echo $own ${list[1]} >made; cat made",
            "cd ..; rm -r 'a b'",
            "ls; no_such_program",
        ];
        let results = Place::new().play(&["--sandbox", kind], commands.map(shell).into()).results();
        assert_eq!(results[1], "ok: hi\none two\n3 4 6\n[The shell is in a b.]", "{kind}: {results:?}");
        assert!(results[3].ends_with("bash: line 1: no_such_program: command not found"), "{kind}: {results:?}");
    }
}

#[test]
fn tmp_lasts_for_one_session() {
    let place = Place::new();
    let results = place.play(&[], vec![shell("echo kept >/tmp/note"), shell("cat /tmp/note")]).results();
    assert_eq!(results[1], "ok: kept\n");
    assert!(place.play(&[], vec![shell("cat /tmp/note")]).results()[0].contains("No such file"));
}

#[test]
fn no_command_runs_in_another_folder_than_the_model_thinks() {
    let place = Place::new();
    place.write("keep.txt", "x");
    let delete = call("delete_file", json!({"path": "build"}));
    let replies = vec![shell("mkdir build; cd build"), delete, shell("rm -f *"), shell("cd /; exec true"), shell("ls")];
    let results = place.play(&[], replies).results();
    assert!(results[2].contains("Nothing was run, since") && results[3].contains("is forgotten"), "{results:?}");
    assert_eq!(results[4], "ok: keep.txt\n");
}

#[test]
fn a_secret_file_is_asked_about_from_inside_its_folder() {
    let place = Place::new();
    place.write("app/.env", "TOKEN=hunter2\n");
    assert!(place.play(&[], vec![shell("cd app"), shell("cat .env")]).results()[1].starts_with("denied"));
}

#[test]
fn a_server_is_started_used_read_and_stopped() {
    for kind in ["bubblewrap", "landlock"] {
        let place = Place::new();
        place.write("page.txt", "first");
        let patient = format!("for try in $(seq 300); do {FETCH} 2>/dev/null && break; sleep 0.1; done");
        let replies = vec![
            shell("python3 -m http.server -b 127.0.0.1 8731 &"),
            shell(&patient),
            write("page.txt", "second"),
            shell(FETCH),
            job(json!({"job": 1, "stop": true})),
            shell(FETCH),
        ];
        let results = place.play(&["--sandbox", kind], replies).results();
        assert!(
            results[0].contains("Job 1 (`python3 -m http.server") && results[1].contains("first"),
            "{kind}: {results:?}"
        );
        assert!(results[3].contains("second") && results[3].contains("GET /page.txt"), "{kind}: {results:?}");
        assert!(results[4].contains("was stopped") && results[5].contains("refused"), "{kind}: {results:?}");
    }
}

#[test]
fn a_job_ends_with_the_session_and_its_later_changes_can_be_undone() {
    let place = Place::new();
    place.write("old.txt", "x");
    let replies = vec![
        shell("(until [ -e go ]; do sleep 0.1; done; rm old.txt; echo late >new.txt; echo finished) &"),
        shell("sleep 987654 &"),
        write("go", ""),
        job(json!({"job": 1, "wait": 60})),
    ];
    let output = place.play(&[], replies);
    assert!(output.results()[3].ends_with("has ended. Its new output:\nfinished"), "{:?}", output.results());
    assert!(
        output.answer().ends_with("Created go, new.txt. Deleted old.txt.") && !is_running("sleep 987654"),
        "{}",
        output.answer()
    );
    place.run(&["undo"]).success();
    assert!(place.read("old.txt") == "x" && !place.path("new.txt").exists());
}

#[test]
fn a_job_is_held_to_the_rules_and_the_limits() {
    let place = Place::new();
    place.write("../home/config.toml", "[[rule]]\npath = \"locked/**\"\naction = \"deny\"\n");
    let late = |work: &str| shell(&format!("(until [ -e /tmp/go ]; do sleep 0.1; done; {work}) &"));
    let rest = [shell("touch /tmp/go"), job(json!({"job": 1, "wait": 60}))];
    let output = place.play(&[], [&[late("d=locked; mkdir $d; echo x >$d/a")], &rest[..]].concat());
    assert!(!place.path("locked/a").exists() && output.answer().contains("taken back"), "{}", output.answer());
    let forking = late("for n in $(seq 40); do sleep 600 & done; sleep 600");
    let output = place.play(&["--shell-processes", "20"], [&[forking], &rest[..]].concat());
    assert!(output.results().concat().contains("killed for running over 20 processes"), "{:?}", output.results());
}

#[test]
fn the_model_sets_a_time_limit_within_the_user_s() {
    let sleep = |seconds: u32| call("shell", json!({"command": "sleep 600", "timeout": seconds}));
    let own = &Place::new().results(&["--allow", "all"], [sleep(1)])[0];
    assert!(own.contains("killed after 1s") && own.contains("Give a longer timeout"), "{own}");
    let bounded = &Place::new().results(&["--allow", "all", "--shell-timeout", "1"], [sleep(900)])[0];
    assert!(bounded.contains("killed after 1s") && !bounded.contains("longer timeout"), "{bounded}");
}

#[test]
fn a_command_that_needs_the_network_is_told_the_cause() {
    let command = "echo $PIP_RETRIES; python3 -c 'import socket; socket.create_connection((\"192.0.2.1\", 80))'";
    let result = &Place::new().results(&["--allow", "all"], [shell(command)])[0];
    assert!(result.contains("\n0\n") && result.contains("Commands have no network"), "{result}");
}
