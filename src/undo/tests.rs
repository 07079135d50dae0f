use super::*;
use crate::journal::Sessions;
use crate::stage::{Basis, New, Stage};
use crate::testing::Scratch;
use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;

fn begin(scratch: &Scratch) -> (Sessions, Turn, Stage) {
    let (sessions, workspace) = (Sessions(scratch.path("../sessions")), Workspace::new(&scratch.path("")).unwrap());
    let turn = Turn::new(sessions.0.join("s.undo"), &workspace, "Task.");
    (sessions, turn, Stage::new(&workspace))
}

#[test]
fn version_1_opens_whole() {
    let scratch = Scratch::with(&[("new/b.txt", "x")]);
    let (sessions, _, Stage { workspace, .. }) = begin(&scratch);
    let record = include_str!("../../tests/fixtures/undo-v1.json")
        .replace("/home/user/project", workspace.root().to_str().unwrap());
    fs::set_permissions(scratch.path("new/b.txt"), fs::Permissions::from_mode(0o644)).unwrap();
    let undo_as = |version: &str| {
        files::write_atomically(&sessions.0.join("s.undo/1.json"), record.replace("\"version\":1", version).as_bytes())
            .unwrap();
        undo(&sessions, None, &workspace, Way::default())
    };
    assert!(undo_as("\"version\":2").is_err());
    let undone = undo_as("\"version\":1").unwrap().unwrap();
    assert!(scratch.read("a.txt") == "x" && !scratch.path("new").exists() && undone.uncovered.contains("log"));
}

#[test]
fn a_mark_of_version_1_is_carried_out() {
    let scratch = Scratch::with(&[("new/b.txt", "x")]);
    let (sessions, _, Stage { workspace, .. }) = begin(&scratch);
    let record = include_str!("../../tests/fixtures/undo-v1.json")
        .replace("/home/user/project", workspace.root().to_str().unwrap());
    files::write_atomically(&sessions.0.join("s.undo/1.json"), record.as_bytes()).unwrap();
    fs::set_permissions(scratch.path("new/b.txt"), fs::Permissions::from_mode(0o644)).unwrap();
    fs::write(mark::path(&sessions.0, &workspace), include_str!("../../tests/fixtures/unfinished-v1.txt")).unwrap();
    assert!(recover(&sessions.0, &workspace).unwrap().is_some() && scratch.read("a.txt") == "x");
    assert!(recover(&sessions.0, &workspace).unwrap().is_none());
}

#[test]
fn nothing_is_applied_if_one_file_has_changed_or_one_step_fails() {
    let scratch = Scratch::with(&[("a", "1"), ("b", "2")]);
    let (_, mut turn, mut stage) = begin(&scratch);
    stage.set(Path::new("a"), New::Bytes(b"one".into()), Basis::of_bytes(Some(b"1")));
    let mut outdated = stage.clone();
    outdated.set(Path::new("b"), New::Bytes(b"two".into()), Basis::of_bytes(Some(b"the user's old text")));
    assert!(turn.apply(&outdated).unwrap_err().to_string().contains("b was changed by something else"));
    stage.set(Path::new("b/c"), New::Bytes(b"under a file".into()), Basis::of_bytes(None));
    assert!(turn.apply(&stage).unwrap_err().to_string().contains("nothing was changed"));
    assert!([scratch.read("a"), scratch.read("b")] == ["1", "2"] && turn.changes_since(0).is_empty());
}

#[test]
fn a_log_that_is_held_open_goes_on_and_parted_links_are_named() {
    let scratch = Scratch::with(&[("log", "1\n"), ("a", "old")]);
    fs::hard_link(scratch.path("a"), scratch.path("b")).unwrap();
    let mut writer = fs::File::options().append(true).open(scratch.path("log")).unwrap();
    let (_, mut turn, mut stage) = begin(&scratch);
    stage.set(Path::new("log"), New::Appended(b"ours\n".into()), Basis::Anything);
    stage.replace(Path::new("a"), New::Bytes(b"new".into()));
    writer.write_all(b"2\n").unwrap();
    assert_eq!(turn.apply(&stage).unwrap(), ["a had other hard links, which keep the old content."]);
    writer.write_all(b"3\n").unwrap();
    assert_eq!(scratch.read("log"), "1\n2\nours\n3\n");
}

#[test]
fn a_file_that_is_too_large_to_copy_is_not_lost_when_a_change_fails() {
    let scratch = Scratch::with(&[("big", ""), ("b", "")]);
    fs::File::options().write(true).open(scratch.path("big")).unwrap().set_len(300_000_000).unwrap();
    let (_, mut turn, mut stage) = begin(&scratch);
    stage.replace(Path::new("big"), New::Absent);
    let mut failing = stage.clone();
    failing.set(Path::new("b/c"), New::Bytes(b"under a file".into()), Basis::of_bytes(None));
    assert!(turn.apply(&failing).is_err() && scratch.path("big").metadata().unwrap().len() == 300_000_000);
    stage.replace(Path::new("big"), New::Absent);
    turn.apply(&stage).unwrap();
    assert!(scratch.path("").read_dir().unwrap().count() == 1 && turn.record.steps.is_empty());
}

#[test]
fn a_moved_folder_that_is_gone_since_does_not_block_later_changes() {
    let scratch = Scratch::with(&[("a/x", "")]);
    let (sessions, mut turn, mut stage) = begin(&scratch);
    stage.replace(Path::new("b"), New::MovedFrom("a".into()));
    turn.apply(&stage).unwrap();
    fs::remove_dir_all(scratch.path("b")).unwrap();
    assert!(undo(&sessions, None, &stage.workspace, Way::default()).unwrap().unwrap().refused.contains("b"));
    assert!(recover(&sessions.0, &stage.workspace).unwrap().is_none());
}
