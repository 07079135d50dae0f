//! Rules, secrets, trust and undo, through the real binary and a scripted model.

use crate::common::script::*;
use crate::common::{Place, finish};
use serde_json::json;

const ALL: &[&str] = &["--allow", "all"];

#[test]
fn rules_allow_ask_and_deny_by_tool_path_and_command() {
    let place = Place::new();
    ["private/a", "made/b", "c"].iter().for_each(|name| place.write(name, "hush"));
    let rules = [
        r#"action = "allow", command = "echo""#,
        r#"action = "allow", path = "notes/**""#,
        r#"action = "deny", command = "git push""#,
        r#"action = "ask", command = "touch""#,
        r#"action = "deny", path = "private""#,
        r#"action = "deny", path = "made/**", access = "write""#,
        r#"action = "deny", tool = "delete_*""#,
        r#"action = "deny", tool = "recall""#,
    ];
    place.write("../home/config.toml", format!("rule = [{{{}}}]", rules.join("}, {")));
    let calls = [
        shell("echo a"),
        shell("echo a; rm c"),
        shell("echo a > c"),
        write("notes/n", "x"),
        write("notes/../c", "x"),
        read("made/b"),
        read("./private/a"),
    ];
    assert_eq!(place.statuses(&[], calls), "ok denied denied ok denied ok denied");
    let calls = [
        shell("cd . && env git -C . push"),
        shell("touch d"),
        shell("echo touch d | sh"),
        shell("cat private/a"),
        write("made/b", "x"),
        call("delete_file", json!({"path": "c"})),
        call("move_file", json!({"path": "private", "to": "open"})),
        call("recall", json!({"query": "x"})),
    ];
    assert_eq!(place.statuses(ALL, calls), ["denied"; 8].join(" "));
    let found = place.results(ALL, [call("grep", json!({"pattern": "hush"})), shell("grep -r hush .")]);
    assert!(found.iter().all(|result| result.contains("made/b") && !result.contains("private/a:")), "{found:?}");
    assert!(place.read("c") == "hush" && !place.path("d").exists());

    place.write("../home/config.toml", "[[rule]]\naction = \"deny\"\ncomand = \"rm\"");
    place.run(&["run", "Go."]).assert_one_error("config.toml, line 3 (`comand = \"rm\"`)");
}

#[test]
fn no_tool_reads_a_secret_unasked() {
    let place = Place::new();
    [".env", "deploy/id_rsa"].iter().for_each(|name| place.write(name, "KEY=kiwi\n"));
    place.write("tls.pem", "-----BEGIN PRIVATE KEY-----\nkiwi");
    place.write(".env.example", "KEY=\n");
    std::os::unix::fs::symlink(".env", place.path("plain.txt")).unwrap();
    let calls = [
        read(".env"),
        read("plain.txt"),
        read("ENV.txt"),
        read("tls.pem"),
        call("grep", json!({"pattern": "k.wi"})),
        call("grep", json!({"pattern": "KEY", "path": ".env"})),
        call("copy_file", json!({"path": ".env", "to": "copy"})),
        call("move_file", json!({"path": ".env", "to": "moved"})),
        call("replace_all", json!({"old": "KEY", "new": "KEY2", "path": "deploy"})),
        shell("cat .env"),
        shell("cat .e*v deploy/* *.pem; grep -r k.wi .; ln $(echo .e*v) hard; cat hard"),
    ];
    let results = place.results(ALL, calls);
    assert!(results[0].starts_with("denied") && !results.concat().contains("kiwi"), "{results:#?}");
    assert!(place.results(&[], [read(".env.example")])[0].starts_with("ok") && !place.path("copy").exists());
    let open = finish(&mut place.following(&Script::new([shell("true")]), &["--allow", "all", "--sandbox", "off"]));
    assert!(open.success().contains("with no sandbox, nothing keeps it from reading or changing"));

    place.write("../home/config.toml", "[[rule]]\naction = \"allow\"\npath = \".env\"\naccess = \"read\"");
    assert!(place.results(ALL, [read(".env"), shell("cat .e*v")]).iter().all(|result| result.contains("kiwi")));
}

#[test]
fn the_agent_cannot_change_its_policy_or_git_s_hooks_unasked() {
    let place = Place::new();
    place.write(".git/hooks/README", "");
    place.write("../home/config.toml", "[[rule]]\naction = \"allow\"\npath = \"**\"");
    let calls = [
        write(".git/hooks/pre-commit", "x"),
        write(".sconce/config.toml", "x"),
        write("sub/../.mcp.json", "x"),
        call("move_file", json!({"path": ".git", "to": "git"})),
        shell("echo x > .git/hooks/pre-push"),
        shell("cp /bin/true .git/hooks/post-merge"),
    ];
    assert_eq!(place.statuses(ALL, calls), ["denied"; 6].join(" "));
    place.write("scripts/check", "");
    std::os::unix::fs::symlink("../../scripts/check", place.path(".git/hooks/pre-commit")).unwrap();
    assert_eq!(
        place.statuses(ALL, [write("scripts/check", "x"), shell("echo ../x > .git/commondir")]),
        "denied denied"
    );
    assert_eq!(
        place.statuses(&["--allow", "all", "-C", ".."], [write("home/config.toml", ""), read("home/config.toml")]),
        "denied denied"
    );
}

#[test]
fn a_folder_s_settings_only_narrow_until_they_are_trusted() {
    let place = Place::new();
    let config = "allow = \"edit\"\n[[rule]]\naction = \"deny\"\npath = \"b\"\n[[rule]]\naction = \"allow\"\ntool = \"write_file\"\n";
    place.write(".sconce/config.toml", config);
    place.write(".mcp.json", json!({"mcpServers": {"s": {"command": "touch", "args": ["started"]}}}).to_string());
    place.write("b", "");
    let attempt =
        |content: &str| (place.statuses(&[], [write("a", content), read("b")]), place.path("started").exists());
    assert_eq!(attempt("1"), ("denied denied".into(), false));
    assert!(
        finish(&mut place.following(&Script::new([]), &[]))
            .stderr
            .contains("`allow`, its allow rules, .mcp.json had no effect")
    );
    place.run(&["trust"]).success();
    assert_eq!(attempt("2"), ("ok denied".into(), true));
    place.write(".sconce/config.toml", format!("sandbox = \"off\"\n{config}"));
    assert_eq!(attempt("3").0, "denied denied");
    place.write(".sconce/config.toml", "rule = [{action = {allow = {}}, tool = \"*\"}]");
    assert_eq!(attempt("4").0, "denied ok");
}

#[test]
fn undo_restores_a_task_at_a_time_and_leaves_what_the_user_changed_since() {
    let place = Place::new();
    [("a", "1\n"), ("dir/b", "2\n")].iter().for_each(|(name, text)| place.write(name, text));
    place.write_program("c", "3\n");
    let first = [
        write("a", "one"),
        call("append_file", json!({"path": "a", "text": "more"})),
        write("new/deep/d", "4"),
        shell("echo x > log"),
    ];
    let second = [call("move_file", json!({"path": "dir", "to": "other"})), call("delete_file", json!({"path": "c"}))];
    [Script::new(first), Script::new(second)]
        .iter()
        .for_each(|script| _ = finish(&mut place.following(script, ALL)).success());

    assert_eq!(place.run(&["undo"]).success(), "Restored c, dir, other.\n");
    assert!(
        place.read("dir/b") == "2\n"
            && std::os::unix::fs::MetadataExt::mode(&place.path("c").metadata().unwrap()) & 0o777 == 0o755
    );
    place.write("a", "mine");
    let refused = place.run(&["undo"]);
    assert!(refused.status == Some(1) && refused.stderr.contains("having changed since: a;"), "{}", refused.stderr);
    assert!(place.read("a") == "mine" && !place.path("new").exists());
    place.write("a", "one\nmore\n");
    place.run(&["undo"]).success();
    assert!(place.read("a") == "1\n" && !place.path("log").exists());
    place.run(&["undo"]).assert_one_error("nothing to undo");
    assert_eq!(place.run(&["undo", "--redo"]).success(), "Restored a.\n");
    assert_eq!(place.read("a"), "one\nmore\n");
}

#[test]
fn control_characters_cannot_rewrite_the_terminal() {
    let (place, script) = (Place::new(), Script::new([shell("echo 'a\x1b[2K\rb\u{202e}'")]));
    let output =
        finish(place.command(&["run", "Go.", "--allow", "all", "--endpoint", &script.address]).env("NO_COLOR", "1"));
    assert!(
        output.stderr.contains("$ echo 'a\\u001b[2K\\u000db\\u202e'")
            && !output.stderr.contains(['\x1b', '\r', '\u{202e}']),
        "{}",
        output.stderr
    );
}

#[test]
fn a_rule_holds_against_wrappers_new_paths_and_links() {
    let place = Place::new();
    ["a.c", "conf/prod", "t.sh"].iter().for_each(|name| place.write(name, "# kiwi\n"));
    let configure = |rules: &str| place.write("../home/config.toml", format!("rule = [{rules}]"));
    configure(r#"{action = "allow", command = "find"}, {action = "allow", command = "sh t.sh"}"#);
    assert_eq!(
        place.statuses(&[], ["find . -name a.c", "find . -exec rm '{}' +", "sh t.sh"].map(shell)),
        "ok denied ok"
    );
    configure(r#"{action = "deny", path = ".", access = "write"}"#);
    assert_eq!(place.statuses(ALL, [write("a.c", "// x"), shell("ls -l")]), "denied ok");
    configure(r#"{action = "deny", path = "generated", access = "write"}, {action = "deny", tool = "delete-file"}"#);
    assert_eq!(place.statuses(ALL, ["mkdir -p generated/x", "echo generated"].map(shell)), "denied ok");

    std::os::unix::fs::symlink("conf/prod", place.path(".env")).unwrap();
    for words in [&["init", "-q"][..], &["config", "core.hooksPath", "scripts/hooks"]] {
        assert!(std::process::Command::new("git").args(words).current_dir(place.path("")).status().unwrap().success());
    }
    let script = Script::new([
        write("conf/prod", "x"),
        write("scripts/hooks/pre-commit", "x"),
        call("grep", json!({"pattern": "k.wi", "path": "conf"})),
    ]);
    let run = finish(&mut place.following(&script, ALL));
    assert!(
        run.results()[..2].iter().all(|result| result.starts_with("denied")) && !run.stdout.contains("kiwi"),
        "{}",
        run.stdout
    );
    assert!(run.stderr.contains("`delete-file`, which does not exist"));
}

#[test]
fn a_secret_s_variants_and_a_private_key_under_any_name_are_not_read_unasked() {
    let (place, body) = (Place::new(), "kiwi".repeat(16));
    let key = format!("-----BEGIN OPENSSH PRIVATE KEY-----\n{body}\n{body}\n-----END OPENSSH PRIVATE KEY-----\n");
    let named = ["credentials.yaml", "Credentials.YML.bak", "config/db-secrets.json", ".env~"];
    named.iter().for_each(|name| place.write(name, format!("token: {body}")));
    place.write("deploy", &key);
    place.write("account.json", json!({"private_key": key}).to_string());
    place.write("app.py", format!("{}KEY = {key:?}\nprint('ran')\n", "# A line of a long program.\n".repeat(99)));
    let names = named.iter().chain(&["deploy", "account.json", "app.py"]);
    assert_eq!(place.statuses(&["--allow", "all"], names.map(|name| read(name))), ["denied"; 7].join(" "));

    let git = "git init -q && git add deploy && git -c user.name=t -c user.email=t@example.com commit -qm key";
    assert!(std::process::Command::new("sh").args(["-c", git]).current_dir(place.path("")).status().unwrap().success());
    let calls = [
        call("grep", json!({"pattern": "kiw"})),
        call("search_passages", json!({"question": "private key token"})),
        call("read_git", json!({"view": "show", "revision": "HEAD"})),
        shell("cat * */* .e*; tail -n 2 depl*; git log -p; python3 a*.py"),
    ];
    let results = place.results(&["--allow", "all"], calls);
    assert!(results.len() == 4 && !results.concat().contains("kiwi") && results[3].contains("\nran"), "{results:#?}");
}
