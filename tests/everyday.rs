//! The short forms of the command line, `config` and `init`.

use crate::common::script::*;
use crate::common::{Place, finish};

#[test]
fn the_short_help_of_every_command_fits_a_screen() {
    let place = Place::new();
    let help = |words: &[&str]| finish(place.command(words).env("COLUMNS", "80")).success().to_owned();
    let whole = help(&["--help"]);
    let listed = whole.split("Commands:\n").nth(1).unwrap().lines().take_while(|line| !line.is_empty());
    let names: Vec<_> =
        listed.filter(|line| !line.starts_with("   ")).filter_map(|line| line.split_whitespace().next()).collect();
    assert!(names.len() > 15 && whole.contains("--sandbox-network"));
    for words in names.iter().filter(|name| **name != "help").map(|name| vec![*name, "-h"]).chain([vec!["-h"]]) {
        let short = help(&words);
        assert!(short.lines().count() <= 24 && short.lines().all(|line| line.chars().count() <= 80), "{short}");
    }
}

#[test]
fn a_bare_task_runs_and_continue_stays_in_its_folder() {
    let (place, script) = (Place::new(), Script::new([answer("Blue."), answer("Red.")]));
    let run = |words: &[&str]| place.run(&[&["--endpoint", &script.address], words].concat());
    run(&["--continue", "Again."]).assert_one_error("no session to continue");
    let first = run(&["Name a colour."]);
    assert!(first.success() == "Blue.\n" && first.stderr.contains("1 step"));
    place.write("other/a", "");
    run(&["-C", "other", "-c", "Again."]).assert_one_error("no session to continue");
    let second = run(&["-q", "--continue", "run", "Another."]);
    assert_eq!((second.success(), &*second.stderr), ("Red.\n", ""));
    assert!(script.request(1)["messages"].to_string().contains("Blue."));
    let slip = place.run(&["serv"]);
    assert!(slip.status == Some(2) && slip.stderr.contains("did you mean `serve`"));
}

#[test]
fn config_names_each_values_source_and_shows_no_secret() {
    let place = Place::new();
    let user = "top_k = 5\nctx = 99\nmax_steps = 3\nendpoint = \"http://me:hunter2@gpu:8000/v1?key=hunter2\"\nendpoint_key = \"hunter2\"";
    place.write("../home/config.toml", user);
    place.write(".sconce/config.toml", "max_steps = 2\nallow = \"all\"");
    let output = finish(place.command(&["--seed", "4", "config", "--json"]).env("SCONCE_CTX", "512"));
    let settings = output.json_lines();
    for (key, value, source) in [
        ("seed", "4", "--seed"),
        ("ctx", "512", "SCONCE_CTX"),
        ("max_steps", "2", "work/.sconce/config.toml"),
        ("top_k", "5", "home/config.toml"),
        ("allow", "read", "default"),
        ("endpoint", "http://gpu:8000/v1", "home/config.toml"),
    ] {
        let setting = settings.iter().find(|setting| setting["key"] == key).unwrap();
        assert!(setting["value"] == value && setting["source"].as_str().unwrap().ends_with(source), "{setting}");
    }
    assert!(
        output.stderr.contains("not trusted")
            && !(output.stdout + place.run(&["config"]).success()).contains("hunter2")
    );

    // The parser names every key when it meets an unknown one.
    place.write("../home/config.toml", "unknown = 1");
    let error = place.run(&["config"]).stderr;
    let keys: Vec<_> = error.split("expected one of").nth(1).unwrap().split('`').skip(3).step_by(2).collect();
    assert!(
        keys.len() > 40 && keys.iter().all(|key| settings.iter().any(|setting| setting["key"] == *key)),
        "{keys:?}"
    );
}

#[test]
fn init_drafts_from_the_projects_files_and_overwrites_nothing() {
    let place = Place::new();
    place.write("README.md", "\u{feff}# Kiln\r\n\r\n[![ci](a.svg)](b)\r\n\r\nKiln fires pots\r\non a schedule.\r\n");
    place.write("package.json", r#"{"scripts": {"test": "node --test", "deploy": "x"}}"#);
    for name in ["yarn.lock", ".editorconfig", "lib/a.js", "lib/b.js"] {
        place.write(name, "");
    }
    let expected = "# work\n\nKiln fires pots on a schedule.\n\n## Commands\n\n- `yarn run test`\n\n\
                    ## Layout\n\n- `lib/`: 2 files, mostly `.js`\n\n## Style\n\n- Follow `.editorconfig`.\n";
    assert_eq!((place.run(&["init"]).success(), &*place.read("AGENTS.md")), (expected, expected));
    place.write("AGENTS.md", "Mine.");
    place.run(&["init"]).assert_one_error("left as it is");
    assert_eq!((place.run(&["init", "--print"]).success(), &*place.read("AGENTS.md")), (expected, "Mine."));
}
