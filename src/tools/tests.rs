use super::*;
use crate::policy::SandboxSettings;
use crate::testing::Scratch;
use serde_json::json;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::sync::atomic::Ordering;
use std::time::Duration;

fn prepare(scratch: &Scratch, name: &str, arguments: Value) -> Result<Action> {
    scratch.toolbox().prepare(&Call { name: name.into(), arguments })
}

/// Runs an action and applies what it stages, as an allowed call does.
fn complete(scratch: &Scratch, action: Action, stop: &AtomicBool) -> Result<String> {
    let Output { text, data } = (action.run)(stop)?;
    let (stage, passed) = match data {
        Data::Staged(stage) => (Some(*stage), true),
        Data::Ran(ran) => (ran.changes, ran.passed),
        _ => (None, true),
    };
    if let Some(stage) = stage {
        crate::undo::Turn::new(scratch.path("../sessions/s.undo"), &stage.workspace, "").apply(&stage)?;
    }
    anyhow::ensure!(passed, text);
    Ok(text)
}

fn run(scratch: &Scratch, name: &str, arguments: Value) -> Result<String> {
    complete(scratch, prepare(scratch, name, arguments)?, &AtomicBool::new(false))
}

#[track_caller]
fn assert_fails(result: Result<String>, expected: &str) {
    let message = format!("{:#}", result.unwrap_err());
    assert!(message.contains(expected), "{message}");
}

#[test]
fn arguments_are_validated() {
    let scratch = Scratch::with(&[]);
    assert_fails(run(&scratch, "read_file", json!({"path": "a", "start": 0})), "/start");
    assert_fails(run(&scratch, "read_file", json!({})), "\"path\" is a required property");
    assert_fails(run(&scratch, "fly", json!({})), "no tool named fly");
}

#[test]
fn reading_gives_lines_in_bounded_parts() {
    let long: String = (1..=3000).map(|n| format!("line {n}\n")).collect();
    let scratch = Scratch::with(&[
        ("a", "\u{feff}one\ntwo\nthree"),
        ("long", &long),
        ("wide", &"é".repeat(99_999)),
        ("bin", "a\0"),
        ("d/empty", ""),
    ]);
    let read = |arguments| run(&scratch, "read_file", arguments);
    assert_eq!(read(json!({"path": "a"})).unwrap(), "[a, 3 lines]\none\ntwo\nthree");
    assert_eq!(read(json!({"path": "a", "start": 2, "count": 1})).unwrap(), "two\n");
    assert_eq!(read(json!({"path": "d/empty"})).unwrap(), "[The file is empty.]");
    assert!(
        read(json!({"path": "long", "start": 1}))
            .unwrap()
            .ends_with("line 567\n[These are lines 1 to 567. The rest begins at start 568.]")
    );
    assert!(
        read(json!({"path": "wide", "start": 1}))
            .unwrap()
            .ends_with("é\n[Line 1 is longer than this. The next line is start 2.]")
    );
    for (path, end) in [("long", "line 3000\n[long has 3000 lines"), ("wide", "é…\n[wide has 1 line")] {
        let abridged = read(json!({"path": path})).unwrap();
        assert!(abridged.contains(end) && abridged.len() < 1000, "{abridged}");
    }
    assert_fails(read(json!({"path": "a", "start": 9})), "a has only 3 lines");
    assert_fails(read(json!({"path": "bin"})), "binary file");
    assert_eq!(read(json!({"path": "d"})).unwrap(), "d/empty\n");
    assert_fails(read(json!({"path": "b"})), "b does not exist");
    nix::unistd::mkfifo(&scratch.path("pipe"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    assert_fails(read(json!({"path": "pipe"})), "not a regular file");
    assert_eq!(run(&scratch, "grep", json!({"pattern": "x", "path": "pipe"})).unwrap(), "[No line matches.]");
}

#[test]
fn searching_honours_gitignore() {
    let code = "def main():\r\n    Total = 1\r\n";
    let scratch = Scratch::with(&[
        (".gitignore", "build/\n"),
        ("src/app.py", code),
        ("build/app.py", code),
        (".git/app.py", code),
        ("top.py", ""),
    ]);
    let ok = |name, arguments| run(&scratch, name, arguments).unwrap();
    assert_eq!(ok("grep", json!({"pattern": "total = \\d$"})), "src/app.py:2: Total = 1\n");
    assert_eq!(ok("grep", json!({"pattern": "main(", "path": "src/app.py"})), "src/app.py:1: def main():\n");
    assert_eq!(ok("grep", json!({"pattern": "MAIN()"})), "src/app.py:1: def main():\n");
    assert_eq!(ok("find_files", json!({"pattern": "*.py"})), "src/app.py\ntop.py\n");
    assert_eq!(ok("find_files", json!({"pattern": "APP"})), "src/app.py\n");
    assert_eq!(ok("list_dir", json!({"path": "src"})), "src/app.py\n");
    assert_eq!(overview(&scratch.toolbox().environment.workspace), "src/app.py, top.py");
    fs::write(scratch.path("top.py"), "match\n".repeat(99_999)).unwrap();
    assert!(ok("grep", json!({"pattern": "match"})).ends_with("Ask for something narrower.]"));
}

#[test]
fn no_file_tool_leaves_the_workspace() {
    let scratch = Scratch::with(&[("inside", "fine"), ("../outside/secret", "secret")]);
    for (link, target) in [
        ("file", "../outside/secret"),
        ("folder", "../outside"),
        ("dangling", "../outside/new"),
        ("near", "inside"),
        ("loop", "loop"),
    ] {
        symlink(target, scratch.path(link)).unwrap();
    }
    let absolute = scratch.path("../outside/secret").canonicalize().unwrap();
    for path in [
        "../outside/secret",
        "file",
        "folder",
        "folder/secret",
        "dangling",
        "new/../../x",
        "new/../folder/x",
        absolute.to_str().unwrap(),
    ] {
        let arguments = json!({"path": path, "pattern": "secret", "content": "x", "text": "x", "old": "secret", "new": "x", "to": "y"});
        for tool in
            ["read_file", "list_dir", "grep", "write_file", "edit_file", "append_file", "replace_all", "copy_file"]
        {
            let (mut own, toolbox) = (arguments.clone(), scratch.toolbox());
            own.as_object_mut().unwrap().retain(|name, _| toolbox.arguments_of(tool).unwrap().contains_key(name));
            assert_fails(run(&scratch, tool, own), "outside the workspace");
        }
        for tool in ["move_file", "copy_file"] {
            assert_fails(run(&scratch, tool, json!({"path": "inside", "to": path})), "outside the workspace");
        }
    }
    assert_fails(run(&scratch, "move_file", json!({"path": "folder/secret", "to": "y"})), "outside the workspace");
    assert_fails(run(&scratch, "delete_file", json!({"path": "folder/secret"})), "outside the workspace");
    assert_fails(run(&scratch, "replace_all", json!({"old": "secret", "new": "x"})), "no file has secret");
    run(&scratch, "delete_file", json!({"path": "file"})).unwrap();
    assert_eq!(scratch.read("../outside/secret"), "secret");
    assert_eq!(run(&scratch, "grep", json!({"pattern": "secret"})).unwrap(), "[No line matches.]");
    assert_eq!(run(&scratch, "find_files", json!({"pattern": "secret"})).unwrap(), "[No file has such a name.]");
    assert_eq!(run(&scratch, "read_file", json!({"path": "near"})).unwrap(), "[inside, 1 line]\nfine");
    assert_fails(run(&scratch, "read_file", json!({"path": "loop"})), "loop");
}

#[test]
fn a_change_is_shown_first_and_keeps_the_file_s_form() {
    let scratch = Scratch::with(&[("run.sh", "a\r\nb\r\nc")]);
    fs::set_permissions(scratch.path("run.sh"), fs::Permissions::from_mode(0o750)).unwrap();
    let action = prepare(&scratch, "edit_file", json!({"path": "run.sh", "old": "a\nb", "new": "a\nB"})).unwrap();
    assert!(action.needs == Allow::Edit && action.preview.as_ref().unwrap().contains("-b\r\n+B\r\n"));
    assert_eq!(scratch.read("run.sh"), "a\r\nb\r\nc");
    complete(&scratch, action, &AtomicBool::new(false)).unwrap();
    assert_eq!(scratch.read("run.sh"), "a\r\nB\r\nc");
    assert_eq!(fs::metadata(scratch.path("run.sh")).unwrap().permissions().mode() & 0o777, 0o750);
    assert_eq!(run(&scratch, "write_file", json!({"path": "new/file", "content": "x"})).unwrap(), "Created new/file.");
    assert_eq!(run(&scratch, "list_dir", json!({})).unwrap(), "new/\nrun.sh\n");
}

#[test]
fn an_unclear_or_outdated_change_is_refused() {
    let scratch = Scratch::with(&[("a", "a a a bb")]);
    let edit = |old: &str| run(&scratch, "edit_file", json!({"path": "a", "old": old, "new": "b"}));
    for (old, expected) in [
        ("a a", "more than once"),
        ("a b", "part of a longer word"),
        ("z", "old is not in a"),
        ("", "old is empty"),
        ("b", "the same"),
    ] {
        assert_fails(edit(old), expected);
    }
    let action = prepare(&scratch, "write_file", json!({"path": "a", "content": "ours"})).unwrap();
    fs::write(scratch.path("a"), b"theirs \xe9").unwrap();
    assert!(complete(&scratch, action, &AtomicBool::new(false)).is_err());
    assert_eq!(fs::read(scratch.path("a")).unwrap(), b"theirs \xe9");
}

#[test]
fn a_command_gives_its_output_and_status() {
    let scratch = Scratch::with(&[("a", "")]);
    let shell = |command: &str| run(&scratch, "shell", json!({"command": command}));
    assert_eq!(shell("ls; echo oops >&2; cat; echo end").unwrap(), "a\noops\nend\n");
    assert_fails(shell("echo why; exit 3"), "(exit status: 3)\nwhy");
}

fn limited(scratch: &Scratch, limits: SandboxSettings, command: &str) -> Result<String> {
    let call = Call { name: "shell".into(), arguments: json!({"command": command}) };
    complete(scratch, scratch.toolbox_with(limits).prepare(&call)?, &AtomicBool::new(false))
}

#[test]
fn a_command_is_killed_at_each_limit() {
    let (scratch, usual) = (Scratch::with(&[]), SandboxSettings::default);
    assert_fails(limited(&scratch, SandboxSettings { output_bytes: 9000, ..usual() }, "yes"), "printing over 9 kB");
    let many = "for n in $(seq 30); do sleep 600 & done; wait";
    assert_fails(limited(&scratch, SandboxSettings { processes: 20, ..usual() }, many), "over 20 processes");
    let greedy = "python3 -c 'import time; held = b\"x\" * 90_000_000; time.sleep(600)'";
    assert_fails(
        limited(&scratch, SandboxSettings { memory_bytes: 50_000_000, ..usual() }, greedy),
        "over 50 MB of memory",
    );
    let filling = "while :; do head -c 2000000 /dev/zero >> $TMPDIR/f; sleep 0.01; done";
    assert_fails(
        limited(&scratch, SandboxSettings { disk_bytes: 20_000_000, ..usual() }, filling),
        "writing over 20 MB",
    );
}

#[test]
fn a_wrong_path_is_corrected_or_gets_near_matches() {
    let scratch =
        Scratch::with(&[("docs/READ-ME.md", "text"), ("report_2023.csv", ""), ("a/x.py", ""), ("b/x.py", "")]);
    let read = |path: &str| run(&scratch, "read_file", json!({"path": path}));
    assert_eq!(
        read("readme.txt").unwrap(),
        "[There is no readme.txt. This is docs/READ-ME.md.]\n[docs/READ-ME.md, 1 line]\ntext"
    );
    assert_fails(read("report_2024.csv"), "does not exist; similar names: report_2023.csv");
    assert_fails(read("x.py"), "similar names: a/x.py, b/x.py");
    assert_fails(run(&scratch, "delete_file", json!({"path": "readme.md"})), "similar names: docs/READ-ME.md");
}

#[test]
fn appending_replacing_and_respaced_edits_touch_only_what_they_should() {
    let scratch = Scratch::with(&[("a", "max = 1\r\nmax_n = max\r\n"), ("b", "climax max"), ("c", "none")]);
    let ok = |name, arguments| run(&scratch, name, arguments).unwrap();
    assert_eq!(ok("replace_all", json!({"old": "max", "new": "top"})), "Changed a. Changed b.");
    ok("edit_file", json!({"path": "a", "old": " top  =  1", "new": " top = 2"}));
    ok("append_file", json!({"path": "a", "text": "end"}));
    ok("append_file", json!({"path": "b", "text": "\nend\n"}));
    assert_eq!(["a", "b"].map(|name| scratch.read(name)), ["top = 2\r\nmax_n = top\r\nend\r\n", "climax top\nend"]);
}

#[test]
fn moving_and_copying_never_overwrite() {
    let scratch = Scratch::with(&[("a", "1"), ("b", "2"), ("d/c", "3")]);
    let transfer = |name, path: &str, to: &str| run(&scratch, name, json!({"path": path, "to": to}));
    for name in ["move_file", "copy_file"] {
        assert_fails(transfer(name, "a", "b"), "b exists already");
    }
    assert_eq!(transfer("copy_file", "a", "new/").unwrap(), "Copied a to new/a.");
    assert_eq!(transfer("move_file", "a", "d").unwrap(), "Moved a to d/a.");
    assert_fails(run(&scratch, "delete_file", json!({"path": "d"})), "can't delete d");
    assert_eq!(["new/a", "d/a", "b"].map(|name| scratch.read(name)), ["1", "1", "2"]);
}

#[test]
fn arithmetic_is_exact_and_bounded() {
    let scratch = Scratch::with(&[]);
    let calculate = |expression: &str| run(&scratch, "calculate", json!({"expression": expression}));
    assert_eq!(calculate("0.1 + 0.2 + 2^64").unwrap(), "0.1 + 0.2 + 2^64 = 18446744073709551616.3");
    assert!(calculate("10 / 3").unwrap().ends_with("3.3333333333"));
    for expression in ["1 / 0", "1 +", "9^9^9^9", &"(".repeat(1500)] {
        assert_fails(calculate(expression), "can't be worked out");
    }
}

#[test]
fn a_time_out_or_an_interrupt_kills_the_whole_process_group() {
    let scratch = Scratch::with(&[]);
    // The beat is outside the workspace, where it shows at once.
    fs::create_dir(scratch.path("../heart")).unwrap();
    let (beat, write) = (scratch.path("../heart/beat"), vec![scratch.path("../heart")]);
    let command = "(while :; do echo >> ../heart/beat; sleep 0.02; done) & echo started; sleep 600";
    let assert_no_beat = || {
        fs::remove_file(&beat).unwrap();
        std::thread::sleep(Duration::from_millis(200));
        assert!(!beat.exists());
    };
    let limits = SandboxSettings { write, ..SandboxSettings::default() };
    let brief = SandboxSettings { timeout: Duration::from_secs(8), ..limits.clone() };
    assert_fails(limited(&scratch, brief, command), "killed after 8s\nstarted");
    assert_no_beat();

    let call = Call { name: "shell".into(), arguments: json!({"command": command}) };
    let (action, stop) = (scratch.toolbox_with(limits).prepare(&call).unwrap(), AtomicBool::new(false));
    std::thread::scope(|scope| {
        let running = scope.spawn(|| complete(&scratch, action, &stop));
        while !beat.exists() && !running.is_finished() {
            std::thread::yield_now();
        }
        stop.store(true, Ordering::Relaxed);
        assert_fails(running.join().unwrap(), "was stopped");
    });
    assert_no_beat();
}

#[test]
fn a_glob_works_wherever_a_path_does() {
    let scratch = Scratch::with(&[
        ("p/a.py", "old = 1"),
        ("p/q/b.py", "old = 2"),
        ("c.py", "old = 3"),
        ("p/d.md", "old"),
        ("t1.csv", "n\n1\n"),
        ("t2.csv", "n\n2\n"),
    ]);
    let ok = |name, arguments| run(&scratch, name, arguments).unwrap();
    assert_eq!(ok("grep", json!({"pattern": "old", "path": "p/*.py"})), "p/a.py:1: old = 1\n");
    assert!(!ok("grep", json!({"pattern": "old", "path": "*.py"})).contains("d.md"));
    assert!(!ok("search_passages", json!({"question": "old", "path": "*.py"})).contains("d.md"));
    assert_eq!(ok("read_file", json!({"path": "t?.csv"})), "t1.csv\nt2.csv\n");
    assert!(ok("query_tables", json!({"paths": ["*.csv"], "query": "SELECT t1.n + t2.n FROM t1, t2"})).ends_with('3'));
    assert_eq!(
        ok("replace_all", json!({"old": "old", "new": "new", "path": "p/*"})),
        "Changed p/a.py. Changed p/d.md. Changed p/q/b.py."
    );
    assert_eq!(
        ok("move_file", json!({"path": "*.csv", "to": "p/"})),
        "Moved t1.csv to p/t1.csv. Moved t2.csv to p/t2.csv."
    );
    assert_fails(run(&scratch, "copy_file", json!({"path": "*.csv", "to": "one"})), "several files would become one");
    assert_eq!(ok("delete_file", json!({"path": "p/*.csv"})), "Deleted p/t1.csv. Deleted p/t2.csv.");
    assert_fails(run(&scratch, "grep", json!({"pattern": "a", "path": "*.rs"})), "no file fits *.rs");
}

#[test]
fn new_text_is_never_written_in_an_encoding_that_is_only_a_guess() {
    let scratch = Scratch::with(&[]);
    let russian = encoding_rs::WINDOWS_1251.encode("Привет\n").0.into_owned();
    let chinese = encoding_rs::BIG5.encode("你好\n").0.into_owned();
    for (bytes, text) in [(russian, "Пока"), (chinese, "再見"), (b"caf\x82\n".into(), "thé")] {
        fs::write(scratch.path("a"), &bytes).unwrap();
        let refusal = run(&scratch, "append_file", json!({"path": "a", "text": text})).unwrap_err().to_string();
        assert!(refusal.contains("only a guess") && fs::read(scratch.path("a")).unwrap() == bytes, "{refusal}");
        run(&scratch, "append_file", json!({"path": "a", "text": "plain"})).unwrap();
        assert_eq!(fs::read(scratch.path("a")).unwrap(), [&bytes[..], b"plain\n"].concat());
    }
}
