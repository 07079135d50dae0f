//! What a repository or a request can't make the views do.

use super::{Fixture, assert_has, is_withheld};
use crate::git::process::find_program;
use crate::git::repository::Repository;
use crate::git::{View, read};
use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant, SystemTime};
use std::{env, thread};

const SECRET: &str = "SECRET_ONE=1\nSECRET_TWO=2\nSECRET_THREE=3\n";

/// A program that records that it was run.
struct Tripwire {
    program: String,
    record: PathBuf,
}

impl Tripwire {
    fn at(path: &Path, fixture: &Fixture) -> Self {
        let record = fixture.outside.join("tripped");
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, format!("#!/bin/sh\necho \"$0 $*\" >> '{}'\nexit 1\n", record.display())).unwrap();
        fs::set_permissions(path, Permissions::from_mode(0o755)).unwrap();
        Self { program: path.to_str().unwrap().into(), record }
    }

    fn new(fixture: &Fixture) -> Self {
        Self::at(&fixture.outside.join("tripwire"), fixture)
    }

    /// Checks that nothing has run the program, and that plain git with these arguments does.
    #[track_caller]
    fn assert_only_tripped_by(&self, fixture: &Fixture, arguments: &[&str]) {
        assert_eq!(fs::read_to_string(&self.record).ok(), None);
        fixture.try_git(arguments);
        fs::remove_file(&self.record).expect("plain git runs the program");
    }
}

/// Makes git compare the file's content, since its time no longer matches the index.
fn touch(path: &Path) {
    File::open(path).unwrap().set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(1000)).unwrap();
}

fn snapshot(folder: &Path) -> BTreeMap<PathBuf, SystemTime> {
    let mut times = BTreeMap::from([(folder.into(), folder.metadata().unwrap().modified().unwrap())]);
    for entry in fs::read_dir(folder).into_iter().flatten() {
        times.extend(snapshot(&entry.unwrap().path()));
    }
    times
}

#[test]
fn no_configured_program_is_run() {
    for (setting, control) in [
        ("core.fsmonitor", "status"),
        ("diff.external", "diff"),
        ("diff.odd.command", "diff"),
        ("diff.odd.textconv", "diff"),
        ("filter.a=b.c.clean", "diff"),
        ("filter.a=b.c.process", "diff"),
    ] {
        let fixture = Fixture::new();
        fixture.commit("Start", &[("a.txt", "one\n"), (".gitattributes", "*.txt diff=odd filter=a=b.c\n")]);
        fixture.write("a.txt", "two\n");
        let tripwire = Tripwire::new(&fixture);
        fixture.git(&["config", "include.path", "included"]);
        for setting in [setting, "core.pager", "pager.log", "filter.a=b.c.smudge"] {
            fixture.git(&["config", "--file", ".git/included", setting, &tripwire.program]);
        }
        if setting.starts_with("filter") {
            fixture.git(&["config", "filter.a=b.c.required", "true"]);
        }
        assert_has(&fixture.all_views("a.txt", ""), &["-one\n+two\n", "1: two"], &["git failed"]);
        tripwire.assert_only_tripped_by(&fixture, &[control]);
    }
}

#[test]
fn no_signature_is_checked() {
    let fixture = Fixture::new();
    fixture.commit("Start", &[("a.txt", "one\n")]);
    let signature = "\ngpgsig -----BEGIN PGP SIGNATURE-----\n x\n -----END PGP SIGNATURE-----\n\n";
    fixture.write("../signed", fixture.git(&["cat-file", "commit", "HEAD"]).replacen("\n\n", signature, 1));
    let signed = fixture.git(&["hash-object", "-w", "-t", "commit", "../signed"]);
    fixture.git(&["update-ref", "HEAD", &signed]);
    let tripwire = Tripwire::new(&fixture);
    fixture.git(&["config", "gpg.program", &tripwire.program]);
    fixture.git(&["config", "log.showSignature", "true"]);
    fixture.git(&["config", "format.pretty", "%G?"]);
    assert_has(&fixture.all_views("a.txt", ""), &["Ann: Start"], &["git failed"]);
    tripwire.assert_only_tripped_by(&fixture, &["log"]);
}

#[test]
fn nothing_is_written_and_no_hook_is_run() {
    let fixture = Fixture::new();
    fixture.commit("Start", &[("a.txt", "one\n"), (".env", SECRET)]);
    let tripwire = Tripwire::at(&fixture.root.join(".git/hooks/post-index-change"), &fixture);
    touch(&fixture.root.join("a.txt"));
    touch(&fixture.root.join(".env"));
    let before = snapshot(&fixture.root);
    fixture.all_views("a.txt", "");
    assert_eq!(fixture.view(View::Diff, "", ""), "");
    assert_eq!(snapshot(&fixture.root), before);
    tripwire.assert_only_tripped_by(&fixture, &["status"]);
}

#[test]
fn a_submodule_s_changes_are_shown_and_its_programs_are_not_run() {
    let fixture = Fixture::new();
    fixture.git(&["init", "inner"]);
    fixture.write("inner/a.txt", "inner one\n");
    fixture.write("inner/.gitattributes", "* filter=inner\n");
    fixture.git(&["-C", "inner", "add", "."]);
    fixture.git(&["-C", "inner", "commit", "--message", "Inner"]);
    fixture.commit("Start", &[(".gitmodules", "[submodule \"inner\"]\npath = inner\nurl = ./inner\nignore = none\n")]);
    fixture.git(&["-C", "inner", "commit", "--allow-empty", "--message", "Inner again"]);
    let tripwire = Tripwire::new(&fixture);
    fixture.git(&["-C", "inner", "config", "filter.inner.clean", &tripwire.program]);
    fixture.git(&["-C", "inner", "config", "core.fsmonitor", &tripwire.program]);
    fixture.git(&["config", "diff.submodule", "diff"]);
    fixture.git(&["config", "status.submoduleSummary", "true"]);
    fixture.write("inner/a.txt", "inner two\n");
    assert_has(
        &fixture.all_views("inner", ""),
        &["+Subproject commit", "[In the submodule inner]", " M a.txt", "+inner two"],
        &[],
    );
    tripwire.assert_only_tripped_by(&fixture, &["status"]);
}

#[test]
fn a_partial_clone_fetches_nothing() {
    let mut fixture = Fixture::new();
    fixture.commit("Start", &[("a.txt", "one\n")]);
    fixture.commit("Go on", &[("a.txt", "two\n")]);
    fixture.git(&["config", "uploadpack.allowFilter", "true"]);
    fixture.git(&["clone", "--filter=blob:none", &format!("file://{}", fixture.root.display()), "../clone"]);
    fixture.root = fixture.outside.join("clone");
    fixture.workspace = fixture.root.clone();
    let tripwire = Tripwire::new(&fixture);
    fixture.git(&["config", "remote.origin.uploadpack", &tripwire.program]);
    fixture.git(&["config", "protocol.file.allow", "always"]);
    assert_has(&fixture.all_views("a.txt", ""), &["Ann: Start", "reading never fetches"], &["-one"]);
    tripwire.assert_only_tripped_by(&fixture, &["show"]);
}

#[test]
fn a_git_that_the_repository_supplies_is_not_chosen() {
    let fixture = Fixture::new();
    Tripwire::at(&fixture.root.join("bin/git"), &fixture);
    let installed = Tripwire::at(&fixture.outside.join("bin/git"), &fixture);
    symlink(fixture.root.join("bin"), fixture.outside.join("link")).unwrap();
    let to_top: PathBuf = env::current_dir().unwrap().iter().map(|_| "..").collect();
    let relative = to_top.join(fixture.outside.strip_prefix("/").unwrap()).join("bin");
    let mut folders = vec!["".into(), "bin".into(), relative, fixture.root.join("bin"), fixture.outside.join("link")];
    let error = find_program(&env::join_paths(&folders).unwrap(), &fixture.root).unwrap_err();
    assert_has(&error.to_string(), &["git is not installed"], &[]);
    folders.push(fixture.outside.join("bin"));
    let found = find_program(&env::join_paths(&folders).unwrap(), &fixture.root).unwrap();
    assert_eq!(found, Path::new(&installed.program));
}

#[test]
fn a_revision_is_only_ever_a_commit() {
    let fixture = Fixture::new();
    fixture.commit("Start", &[("a.txt", "one\n"), (".env", SECRET), ("sub/b.txt", "two\n")]);
    let blob = fixture.git(&["rev-parse", "HEAD:.env"]);
    fixture.git(&["tag", "blob", &blob]);
    let option = format!("--output={}", fixture.outside.join("written").display());
    let in_range = format!("HEAD..{option}");
    let blobs = format!("{blob}..{blob}");
    for revision in [&option, &in_range, &blob, &blobs, "blob", "HEAD:.env", ":.env", "HEAD^{tree}", "^HEAD", "a\0"] {
        for view in [View::Diff, View::Staged, View::Log, View::Show, View::Blame] {
            assert_has(&fixture.error(view, "a.txt", revision), &[], &["SECRET", "git failed"]);
        }
    }
    assert!(!fixture.outside.join("written").exists());
}

#[test]
fn a_path_is_taken_literally() {
    let fixture = Fixture::new();
    let names = ["*.txt", ":(glob)*", ":!a.txt", "--stat"];
    fixture.commit("Plain", &[("a.txt", "plain\n")]);
    fixture.commit("Odd", &names.map(|name| (name, name)));
    fixture.write("a.txt", "changed\n");
    for name in names {
        assert_eq!(fixture.view(View::Status, name, ""), "");
        assert_eq!(fixture.view(View::Diff, name, ""), "");
        assert_has(&fixture.view(View::Log, name, ""), &["Odd"], &["Plain"]);
        assert_eq!(fixture.view(View::Show, name, "").matches("diff --git").count(), 1);
        assert_has(&fixture.view(View::Blame, name, ""), &[&format!("1: {name}")], &[]);
    }
}

#[test]
fn a_withheld_file_is_named_and_left_out() {
    let fixture = Fixture::new();
    fixture.commit("Start", &[("a.txt", "one\n"), (".env", SECRET), ("conf", "a file\n")]);
    fs::remove_file(fixture.root.join("conf")).unwrap();
    fixture.write("conf/odd\n\"name.env", "SECRET_FOUR=4\n");
    fixture.write(".env", "SECRET_FIVE=5\n");
    fixture.write("a.txt", "two\n");
    fixture.git(&["add", "--all", "--force"]);
    let note = "[Left out, because their content is withheld: .env, \"conf/odd\\n\\\"name.env\"]";
    assert_has(&fixture.all_views(".env", ""), &["+two", "-a file", note], &["SECRET", "git failed"]);
}

#[test]
fn a_rename_does_not_uncover_a_withheld_file() {
    for (old, new) in [(".env", "plain.txt"), ("plain.txt", ".env"), ("a\"\t\u{1}.env", "plain.txt")] {
        let fixture = Fixture::new();
        let first = fixture.commit("Start", &[(old, SECRET)]);
        fixture.git(&["mv", old, new]);
        fixture.write(new, SECRET.replace("=3", "=4"));
        let hidden = ["SECRET_ONE", "SECRET_THREE=3"];
        assert_has(&fixture.all_views("plain.txt", ""), &["Left out"], &hidden);
        fixture.commit("Rename", &[]);
        for revision in ["", &first, "HEAD~1..HEAD"] {
            assert_has(&fixture.all_views("plain.txt", revision), &["Left out"], &hidden);
        }
    }
}

#[test]
fn a_subfolder_sees_nothing_outside_itself() {
    let mut fixture = Fixture::new();
    fixture.commit("Start", &[("app/a.txt", "one\n"), ("app-other/b.txt", "other\n"), ("other.txt", "moved\n")]);
    let other = fixture.commit("Change the other", &[("app-other/b.txt", "other again\n")]);
    fixture.git(&["mv", "other.txt", "app/moved.txt"]);
    fixture.write("app/a.txt", "two\n");
    fixture.write("app-other/b.txt", "other once more\n");
    fixture.write("other-untracked.txt", "other\n");
    fixture.workspace = fixture.root.join("app");

    assert_eq!(fixture.view(View::Status, "", ""), "## main\n M a.txt\nA  moved.txt\n");
    for revision in ["", &other, "HEAD~1"] {
        assert_has(&fixture.all_views("moved.txt", revision), &["--- a/a.txt", "+moved"], &["other", "a/app"]);
    }
    assert_has(&fixture.error(View::Diff, "../app-other", ""), &["outside the workspace"], &[]);
    assert_has(&fixture.error(View::Diff, fixture.root.to_str().unwrap(), ""), &["outside the workspace"], &[]);
}

#[test]
fn the_configuration_does_not_lead_to_other_files() {
    let fixture = Fixture::new();
    fixture.commit("Start", &[("a.txt", "one\n")]);
    fixture.write("../a.txt", SECRET);
    fixture.git(&["config", "blame.ignoreRevsFile", "../a.txt"]);
    assert_has(&fixture.all_views("a.txt", ""), &["1: one"], &["SECRET"]);
    fixture.git(&["config", "core.worktree", fixture.outside.to_str().unwrap()]);
    assert_has(&fixture.all_views("a.txt", ""), &["working tree is another folder"], &["SECRET"]);
}

#[test]
fn history_kept_elsewhere_is_read_only_for_its_own_worktree_or_submodule() {
    let mut fixture = Fixture::new();
    fixture.commit("Start", &[("a.txt", "one\n")]);
    fixture.git(&["worktree", "add", "../linked"]);
    fixture.git(&["-c", "protocol.file.allow=always", "submodule", "add", fixture.root.to_str().unwrap(), "inner"]);
    for workspace in ["linked", "repository/inner"] {
        fixture.workspace = fixture.outside.join(workspace);
        assert_has(&fixture.view(View::Show, "", ""), &["+one"], &[]);
    }

    fixture.write("../pointer/.git", "gitdir: ../repository/.git\n");
    fixture.write("../borrower/.git", "gitdir: ../repository/.git/worktrees/linked\n");
    fixture.write("../common/.git/HEAD", "ref: refs/heads/main\n");
    fixture.write("../common/.git/commondir", "../../repository/.git\n");
    fixture.write("../links/.git/HEAD", "ref: refs/heads/main\n");
    for store in ["objects", "refs"] {
        symlink(fixture.root.join(".git").join(store), fixture.outside.join("links/.git").join(store)).unwrap();
    }
    for workspace in ["pointer", "borrower", "common", "links"] {
        fixture.workspace = fixture.outside.join(workspace);
        assert_has(&fixture.error(View::Show, "", ""), &["kept elsewhere"], &[]);
    }
}

#[test]
fn a_git_that_hangs_ends_on_a_stop_or_at_the_time_limit() {
    let fixture = Fixture::new();
    nix::unistd::mkfifo(&fixture.root.join(".git/pipe"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    fixture.git(&["config", "include.path", "pipe"]);
    let stop = AtomicBool::new(false);
    let started = Instant::now();

    let opened = Repository::open(&fixture.root, None, &is_withheld, &stop, Duration::from_millis(200));
    assert_eq!(opened.err().unwrap().to_string(), "git took more than 0.2 s");
    thread::scope(|scope| {
        let reading = scope.spawn(|| read(&fixture.root, &fixture.request(View::Status, "", ""), &is_withheld, &stop));
        thread::sleep(Duration::from_millis(200));
        stop.store(true, Ordering::Relaxed);
        assert_eq!(reading.join().unwrap().unwrap_err().to_string(), "git was interrupted");
    });
    assert!(started.elapsed() < Duration::from_secs(20));
}
