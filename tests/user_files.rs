//! Files of every kind and size, through the real binary and a scripted model.

use crate::common::script::*;
use crate::common::{Place, finish, kill_when, on_a_full_disk, resident_bytes};
use serde_json::{Value, json};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, PermissionsExt, symlink};
use std::sync::atomic::{AtomicU32, Ordering};

const EDIT: &[&str] = &["--allow", "edit"];

fn edit(path: &str, old: &str, new: &str) -> Value {
    call("edit_file", json!({"path": path, "old": old, "new": new}))
}

#[test]
fn an_edit_keeps_encoding_mark_line_ends_permissions_and_the_final_newline() {
    type Encode = fn(&str) -> Vec<u8>;
    let forms: [(&str, &str, Encode); 8] = [
        ("größe", "\n", |text| text.into()),
        ("größe", "\r\n", |text| format!("\u{feff}{text}").into()),
        ("größe", "\r", |text| text.into()),
        ("größe", "\n", |text| text.trim_end().into()),
        ("größe", "\r\n", |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("名称", "\n", |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect()),
        ("名称", "\r\n", |text| encoding_rs::GBK.encode(text).0.into()),
        ("größe", "\n", |text| text.chars().map(|letter| letter as u8).collect()),
    ];
    for (word, end, encode) in forms {
        let (place, form) = (Place::new(), |text: &str| encode(&text.replace("WORD", word).replace('\n', end)));
        place.write("f", form("WORD = 1\nb = 2\n"));
        std::fs::set_permissions(place.path("f"), PermissionsExt::from_mode(0o640)).unwrap();
        let seen = place.results(&[], [read("f"), call("grep", json!({"pattern": word}))]);
        assert!(seen.iter().all(|result| result.contains(&format!("{word} = 1"))), "{seen:?}");
        for (change, expected) in [
            (edit("f", &format!("{word} = 1\nb"), &format!("{word} = 7\nc")), "WORD = 7\nc = 2\n"),
            (call("append_file", json!({"path": "f", "text": "d"})), "WORD = 7\nc = 2\nd\n"),
            (write("f", &format!("e\n{word} !")), "e\nWORD !\n"),
        ] {
            assert_eq!(
                (place.statuses(EDIT, [change]).as_str(), std::fs::read(place.path("f")).unwrap()),
                ("ok", form(expected)),
                "{word} {end:?}"
            );
        }
        assert_eq!(place.path("f").metadata().unwrap().permissions().mode() & 0o777, 0o640);
    }
    let place = Place::new();
    place.write("f", b"caf\xe9\r\nb\nc\n");
    assert!(place.results(EDIT, [edit("f", "b", "中")])[0].contains("only a guess"));
    place.results(EDIT, [edit("f", "café\nb", "un café\nb")]);
    assert_eq!(std::fs::read(place.path("f")).unwrap(), b"un caf\xe9\r\nb\nc\n");
}

#[test]
fn awkward_files_get_bounded_useful_results_and_survive_an_edit() {
    let place = Place::new();
    place.write("image", b"\x89PNG\0\0\x01");
    place.write("big.log", "first line\n".repeat(9000));
    std::fs::File::options()
        .write(true)
        .open(place.path("big.log"))
        .unwrap()
        .write_all_at(b"\nlast line\n", 5_000_000_000)
        .unwrap();
    place.write("wide", ["x".repeat(70_000_000), " needle ".into(), "y".repeat(30_000_000)].concat());
    nix::unistd::mkfifo(&place.path("pipe"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    symlink("loop", place.path("loop")).unwrap();
    for (name, expected) in [
        ("image", "binary file of 7 B"),
        ("big.log", "last line\n[big.log has 5.0 GB"),
        ("wide", "has 100 MB"),
        ("pipe", "a pipe"),
        ("loop", "form a loop"),
    ] {
        let (before, results) = (
            place.path(name).symlink_metadata().unwrap().len(),
            place.results(EDIT, [read(name), edit(name, "x", "y"), write(name, "z")]),
        );
        assert!(
            results[0].contains(expected)
                && results[0].len() < 10_000
                && results[1..].iter().all(|result| result.starts_with("error")),
            "{results:?}"
        );
        assert_eq!(place.path(name).symlink_metadata().unwrap().len(), before);
    }
    assert!(place.results(&[], [call("grep", json!({"pattern": "needle"}))])[0].contains("xx needle yy"));

    for (name, shown) in
        [(&b"caf\xe9 \n.txt"[..], "caf%E9 %0A.txt"), ("-r $(x) '中' 5%41".as_bytes(), "-r $(x) '中' 5%41")]
    {
        let path = place.path("").join(std::ffi::OsStr::from_bytes(name));
        std::fs::write(&path, "a").unwrap();
        assert!(
            place
                .results(EDIT, [call("list_dir", json!({})), edit(shown, "a", "b")])
                .iter()
                .all(|result| result.contains(shown))
        );
        assert_eq!(std::fs::read(&path).unwrap(), b"b");
        assert_eq!(place.statuses(EDIT, [call("delete_file", json!({"path": shown}))]), "ok");
        for restored in [b"b", b"a"] {
            place.run(&["undo"]).success();
            assert_eq!(std::fs::read(&path).unwrap(), restored);
        }
    }
}

#[test]
fn a_file_that_changed_since_it_was_read_is_not_overwritten() {
    let place = Place::new();
    place.write("f", "old\n");
    let path = place.path("f");
    let meddle =
        move |(index, _): &(usize, Value)| _ = (*index == 1).then(|| std::fs::write(&path, "the user's\n").unwrap());
    let script = Script::new(
        [read("f"), write("f", "new"), read("f")].into_iter().enumerate().inspect(meddle).map(|(_, reply)| reply),
    );
    assert!(finish(&mut place.following(&script, EDIT)).results()[1].contains("has changed since it was read"));
    assert_eq!(place.read("f"), "the user's\n");
    std::thread::sleep(std::time::Duration::from_millis(50));
    place.write("f", "theirs again\n");
    let resumed = ["--allow", "edit", "--resume", "last"];
    let past_the_end = call("read_file", json!({"path": "f", "start": 50}));
    assert_eq!(
        place.statuses(&resumed, [write("f", "new"), past_the_end.clone(), write("f", "new")]),
        "error error error"
    );
    let script = Script::new([past_the_end, call("move_file", json!({"path": "f", "to": "g"})), write("g", "new")]);
    assert!(finish(&mut place.following(&script, &resumed)).results()[2].contains("has changed since it was read"));
}

#[test]
fn replacing_everywhere_keeps_longer_words_and_attributes_and_names_what_it_left() {
    let place = Place::new();
    ["a", "locked"].iter().for_each(|name| place.write(name, "für r\n"));
    std::fs::set_permissions(place.path("locked"), PermissionsExt::from_mode(0o444)).unwrap();
    // Not every file system has them.
    let attribute = || xattr::get(place.path("a"), "user.origin").ok().flatten();
    let before = xattr::set(place.path("a"), "user.origin", b"x").ok().and_then(|()| attribute());
    let results = place.results(EDIT, [call("replace_all", json!({"old": "r", "new": "X"}))]);
    assert!(
        results[0].contains("locked is read-only") && place.read("a") == "für X\n" && attribute() == before,
        "{results:?}"
    );
}

#[test]
fn a_full_disk_or_a_kill_during_an_edit_leaves_the_file_whole_and_the_retry_succeeds() {
    let (place, filler) = (Place::new(), "filler\n".repeat(2_000_000));
    place.write("f", format!("old\n{filler}"));
    let editing = || place.following(&Script::new([edit("f", "old", "new")]), EDIT);
    assert!(
        on_a_full_disk(&editing()).results()[0].starts_with("error") && place.read("f") == format!("old\n{filler}")
    );
    let is_writing = || place.path("").read_dir().unwrap().count() > 1;
    let has_landed = |_| {
        place.write("f", format!("old\n{filler}"));
        kill_when(&mut editing(), is_writing) && is_writing()
    };
    assert!((0..20).any(has_landed), "no kill landed while the file was being written");
    assert!(place.read("f") == format!("old\n{filler}"));
    finish(&mut editing()).success();
    assert!(place.read("f") == format!("new\n{filler}") && place.path("").read_dir().unwrap().count() == 1);
}

#[test]
fn five_hundred_steps_keep_memory_flat() {
    static PROCESS: AtomicU32 = AtomicU32::new(0);
    let (place, (sender, sizes)) = (Place::new(), std::sync::mpsc::channel());
    (0..500).for_each(|n| place.write(&format!("d/{n}"), format!("file {n}\n").repeat(40)));
    let measure = move |n: &usize| {
        _ = [100, 499].contains(n).then(|| sender.send(resident_bytes(PROCESS.load(Ordering::SeqCst))))
    };
    let script = Script::new((0..500).inspect(measure).map(|n| read(&format!("d/{n}"))));
    let mut child = place
        .following(&script, &["--max-steps", "600", "--ctx", "6000"])
        .stdout(std::process::Stdio::null())
        .spawn()
        .unwrap();
    PROCESS.store(child.id(), Ordering::SeqCst);
    assert!(child.wait().unwrap().success());
    let [early, late] = [(); 2].map(|()| sizes.try_recv().unwrap());
    println!("{early} bytes at step 100, and {late} at step 500");
    assert!(late < early + 4_000_000);
}
