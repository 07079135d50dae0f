//! What the plain loop's commands change is listed and can be undone, with an overlay and without.

use super::*;
use crate::config::SandboxName;
use std::process::Command;

pub fn outside(rig: &Rig, script: &str) -> String {
    let output = Command::new("bash").args(["-c", script]).current_dir(rig.scratch.path("")).output().unwrap();
    assert!(output.status.success(), "{script}");
    String::from_utf8_lossy(&output.stdout).into()
}

pub const GIT: &str = "git -c user.name=t -c user.email=t@example.com";
pub const LISTING: &str = "find . -name .git -prune -o -printf '%p %y %m %l\\n' -type f -exec cat {} ';' | sort";

pub fn repositories(commands: &[&str]) -> [Rig; 3] {
    let files = [(".gitignore", "data/\n"), ("data/db.sqlite", "rows"), ("a", "1\n"), ("d/e/f", "2\n"), ("g/h", "3\n")];
    let rig = || {
        let rig =
            Rig::with_context(100_000, &files, commands.iter().map(|command| shell(command)).chain([answer("Done.")]));
        outside(&rig, &format!("ln -s a link && git init -q && git add . && {GIT} commit -qm first"));
        rig
    };
    let kind = if cfg!(target_os = "linux") { SandboxName::Landlock } else { SandboxName::Auto };
    [rig(), rig().without_mounts(), rig().sandboxed(SandboxSettings { kind, ..Default::default() })]
}

#[test]
fn all_kinds_of_change_are_made_listed_and_undone() {
    let script =
        "git clean -fdxq; mv d moved; rm -r g; echo x > g; rm a link; mkdir a; echo y > a/z; ln -s g link; chmod 700 a";
    for mut rig in repositories(&[script, "echo more >> a/z"]) {
        let before = outside(&rig, LISTING);
        rig.run("Do it.").assert_says("Deleted d/e/f, data/db.sqlite, g/h.");
        assert_eq!(
            outside(&rig, "cat moved/e/f link a/z; stat -c %a a; ls"),
            "2\nx\ny\nmore\n700\na\ng\nlink\nmoved\n"
        );
        assert!(rig.undo().refused.is_empty());
        assert_eq!(outside(&rig, LISTING), before);
    }
}

#[test]
fn git_s_history_and_settings_are_not_lost_or_changed_unasked() {
    for mut rig in
        repositories(&["rm -rf .git a", "git config core.editor x", "cd . && python3 -c \"open('.mcp'+'.json', 'w')\""])
    {
        let ending = rig.run("Do it.");
        assert!(
            !ending.statuses().contains(&Status::Ok) && rig.has_seen("destroys a part of git's history"),
            "{ending:#?}"
        );
        assert_eq!(
            outside(&rig, "git fsck && git log --format=%s && git status -s; git config --local core.editor; cat a"),
            "first\n1\n"
        );
    }
}

#[test]
fn a_commit_is_undone_whole_or_once_the_user_has_built_on_it_not_at_all() {
    let commit = format!("echo 2 > a && {GIT} commit -qam second");
    for mut rig in repositories(&[&commit]) {
        rig.run("Do it.").assert_answered("Done.\n\nChanged a.");
        outside(&rig, "git status");
        rig.undo();
        assert_eq!(outside(&rig, "git log --format=%s && git status -s"), "first\n");
    }
    for mut rig in repositories(&[&commit]) {
        rig.run("Do it.");
        outside(&rig, &format!("{GIT} commit -q --allow-empty -m third"));
        assert_eq!(Vec::from_iter(rig.undo().refused), [".git"]);
        assert_eq!(outside(&rig, "git fsck && git log --format=%s; cat a"), "third\nsecond\nfirst\n2\n");
    }
}

#[test]
fn what_the_user_has_committed_since_survives_an_undo() {
    for mut rig in repositories(&["echo 2 > a && git add a"]) {
        rig.run("Do it.");
        outside(&rig, &format!("{GIT} commit -qm mine"));
        assert_eq!(Vec::from_iter(rig.undo().refused), [".git"]);
        assert_eq!(outside(&rig, "git diff --staged --name-only"), "");
    }
}

#[test]
fn read_only_folders_are_changed_and_restored() {
    for mut rig in repositories(&["chmod -R u+w d && rm -r d && echo 4 > g/i && chmod -R a-w g"]) {
        outside(&rig, "chmod -R a-w d");
        let before = outside(&rig, LISTING);
        rig.run("Do it.").assert_says("Deleted d/e/f.");
        assert!(rig.undo().refused.is_empty());
        assert_eq!(outside(&rig, LISTING), before);
        outside(&rig, "chmod -R u+w .");
    }
}

#[test]
fn past_what_undo_can_keep_the_user_is_asked_first_and_caches_do_not_count() {
    for mut rig in repositories(&["rm big"]) {
        outside(&rig, "truncate -s 300M big");
        assert!(
            rig.run("Do it.").statuses() == [Status::Denied]
                && rig.has_seen("256 MB")
                && rig.scratch.path("big").exists()
        );
    }
    for mut rig in repositories(&["rm target/big; echo 1 > target/new"]) {
        outside(&rig, "mkdir target && touch target/CACHEDIR.TAG && truncate -s 300M target/big");
        rig.run("Do it.").assert_answered("Done.");
        assert_eq!(outside(&rig, "ls target"), "CACHEDIR.TAG\nnew\n");
    }
}

#[test]
fn a_refusal_by_the_sandbox_names_it() {
    let mut rig = Rig::new(&[], [shell("python3 -c 'import socket; socket.socket(socket.AF_UNIX)'"), answer("No.")]);
    rig.run("Do it.");
    assert!(rig.has_seen("the sandbox may be the cause"));
}

#[test]
fn a_tracked_file_is_found_although_it_is_ignored_and_what_was_not_searched_is_named() {
    let calls = [
        call("grep", json!({"pattern": "rows"})),
        call("find_files", json!({"pattern": "kept"})),
        call("search_passages", json!({"question": "rows"})),
        call("grep", json!({"pattern": "zebra"})),
    ];
    let files = [(".gitignore", "data/\n*.log\n"), ("data/kept.txt", "rows\n"), ("a.log", "zebra\n")];
    let mut rig = Rig::new(&files, calls.into_iter().chain([answer("Done."), answer("Done.")]));
    outside(&rig, "git init -q && git add -f data");
    let results: Vec<String> = rig.run("Look.").results().map(|result| result.content.clone()).collect();
    assert!(results[..3].iter().all(|result| result.matches("data/kept.txt").count() == 1), "{results:?}");
    assert!(results[3].contains("only searched when path names it: a.log"), "{results:?}");
}
