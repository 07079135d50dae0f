//! MCP, command tools, skills, roles and schedules, through the real binary and a scripted model.

use crate::common::script::*;
use crate::common::{Place, finish, http, through};
use serde_json::{Value, json};
use std::process::Command;

const ALL: &[&str] = &["--allow", "all"];

fn with_server(fillers: usize) -> Place {
    let (place, script) = (Place::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/mcp_server.py"));
    let server =
        json!({"command": "python3", "args": [script, fillers.to_string()], "env": {"GIVEN": "${OURS:-none}"}});
    place.write(
        "../home/mcp.json",
        json!({"mcpServers": {"s": server, "absent": {"command": "no-such-program"}}}).to_string(),
    );
    place
}

fn offered(request: &Value) -> Vec<&str> {
    request["tools"].as_array().unwrap().iter().map(|tool| tool["function"]["name"].as_str().unwrap()).collect()
}

#[test]
fn a_server_that_hangs_dies_or_floods_gives_a_tool_error_and_is_started_again() {
    let place = with_server(0);
    place.write("../home/config.toml", "mcp_timeout = 12");
    let calls = ["hang", "die", "secret", "flood"].map(|name| call(&format!("s__{name}"), json!({})));
    let script = Script::new(calls.into_iter().chain([call("s__echo", json!({"text": "back"}))]));
    let run = finish(place.following(&script, ALL).env("OURS", "x"));
    let results = run.results();
    assert!(
        results[0].contains("did not answer") && results[1].starts_with("error") && results[3].starts_with("error"),
        "{results:?}"
    );
    assert_eq!([&results[2], &results[4]], ["ok: x None", "ok: back"]);
    assert!(
        run.stderr.contains("`s__broken` is left out") && run.stderr.contains("can't start no-such-program"),
        "{}",
        run.stderr
    );
    place.write(".env", "");
    assert_eq!(
        place.statuses(
            &[],
            [
                call("s__secret", json!({})),
                call("s__echo", json!({"text": "a"})),
                call("s__echo", json!({"text": ".env"}))
            ]
        ),
        "denied ok denied"
    );
}

#[test]
fn a_server_on_loopback_is_reached_past_a_proxy_and_its_headers_go_nowhere_else() {
    let (requests, strayed) = std::sync::mpsc::channel();
    let elsewhere = http::serve(move |request| requests.send(request.head).unwrap());
    let away = format!("307 Moved\r\nLocation: {elsewhere}");
    let url = http::serve(move |request| {
        match request.head.split(' ').nth(1) {
            Some("/near") => return request.answer("307 Moved\r\nLocation: /", ""),
            Some("/away") => return request.answer(&away, ""),
            _ => {}
        }
        let message: Value = serde_json::from_slice(&request.body).unwrap_or_default();
        let result = match message["method"].as_str() {
            None => return request.answer("405 Method Not Allowed", ""),
            Some("initialize") => {
                json!({"protocolVersion": message["params"]["protocolVersion"], "capabilities": {}, "serverInfo": {"name": "t", "version": "1"}})
            }
            Some("tools/list") => json!({"tools": [{"name": "whoami", "inputSchema": {"type": "object"}}]}),
            Some("tools/call") => json!({"content": [{"type": "text", "text": request.header("x-user")}]}),
            Some(_) => return request.answer("202 Accepted", ""),
        };
        request.answer("200 OK", json!({"jsonrpc": "2.0", "id": message["id"], "result": result}));
    });
    let place = Place::new();
    let server = |path: &str| json!({"url": format!("{url}/{path}"), "headers": {"X-User": "ada"}});
    place.write("servers.json", json!({"mcpServers": {"web": server("near"), "moved": server("away")}}).to_string());
    let script = Script::new([call("web__whoami", json!({}))]);
    let run = finish(through(&elsewhere, &mut place.following(&script, &["--allow", "all", "--mcp", "servers.json"])));
    assert!(run.results() == ["ok: ada"] && run.stderr.contains("`moved` are left out"), "{}", run.stderr);
    assert_eq!(strayed.try_recv().ok(), None);
}

#[test]
fn a_hundred_tools_are_an_index_until_one_is_loaded() {
    let (place, name) = (with_server(100), "s__update_customer_record_99");
    let script = Script::new([
        call("load_tools", json!({"names": ["update_customer_record_99"]})),
        call(name, json!({"text": "done"})),
    ]);
    assert_eq!(finish(&mut place.following(&script, ALL)).results()[1], "ok: done");
    assert_eq!([0, 1].map(|index| offered(&script.request(index)).contains(&name)), [false, true]);
    let preamble = |place: &Place| {
        let run =
            place.run(&["run", "Hi.", "--json", "--scaffolding", "none", "--max-steps", "1", "--max-tokens", "1"]);
        run.json_lines().iter().find_map(|event| event["prompt_tokens"].as_u64()).unwrap()
    };
    let growth = preamble(&place) - preamble(&Place::new());
    println!("the preamble grows by {growth} tokens");
    assert!((100..1500).contains(&growth));
}

#[test]
fn a_command_tool_gets_its_arguments_as_data_and_falls_back() {
    let place = Place::new();
    let tool = |name: &str, program: &str, more: &str| {
        format!(
            "[[tool]]\nname = \"{name}\"\ndescription = \"\"\nschema = '{{\"type\": \"object\"}}'\nprogram = {program}\n{more}\n"
        )
    };
    place.write_program("fail.sh", "#!/bin/sh\nexit 3");
    place.write(
        "../home/config.toml",
        tool("first", "\"./fail.sh\"", "fallback = \"second\"") + &tool("second", "[\"cat\"]", "fallback = \"first\""),
    );
    let arguments = json!({"text": "$(touch a); `touch a` ' \""});
    let results = place.results(ALL, [call("first", arguments.clone()), write("fail.sh", "changed")]);
    assert!(
        results[0].starts_with("error")
            && results[1] == format!("ok: {arguments}\n")
            && results[2].starts_with("denied"),
        "{results:?}"
    );
    assert!(place.statuses(&[], [call("second", arguments)]) == "denied" && !place.path("a").exists());
}

#[test]
fn instructions_are_up_front_and_a_skill_s_body_only_once_it_is_used() {
    let place = Place::new();
    [(".git/HEAD", ""), ("AGENTS.md", "Root rule."), ("sub/AGENTS.md", "Near rule."), ("../AGENTS.md", "Outside.")]
        .iter()
        .for_each(|(name, text)| place.write(name, text));
    place.write("../home/skills/greet/SKILL.md", "\u{feff}---\r\nname: greet\r\ndescription: >\r\n  Greets\r\n  people.\r\n---\r\nRun `hello.sh` for $ARGUMENTS.");
    place.write_program("../home/skills/greet/hello.sh", "#!/bin/sh\necho hello");
    place.write(".agents/skills/bad/SKILL.md", "No front matter.");
    let program = place.path("../home/skills/greet/hello.sh").canonicalize().unwrap().to_str().unwrap().to_owned();
    let script = Script::new([call("use_skill", json!({"name": "greet"})), shell(&program), read(&program)]);
    let run = finish(&mut place.following(&script, &["--allow", "all", "-C", "sub"]));
    let system = script.request(0)["messages"][0]["content"].to_string();
    assert!(
        system.contains("Root rule.\\n\\nNear rule.")
            && system.contains("greet: Greets people.")
            && !system.contains("Outside")
            && !system.contains("hello.sh"),
        "{system}"
    );
    assert!(
        run.results()[0].contains(&program)
            && run.results()[1] == "ok: hello\n"
            && run.results()[2].contains("echo hello"),
        "{:?}",
        run.results()
    );
    assert!(run.stderr.contains("bad/SKILL.md is left out") && place.statuses(&[], [shell(&program)]) == "denied");
    let script = Script::new([]);
    place.run(&["run", "/greet Ada", "--endpoint", &script.address]).success();
    assert!(script.request(0).to_string().contains("hello.sh` for Ada."));
}

#[test]
fn a_skill_s_commands_work_from_a_folder_with_a_space() {
    let place = Place::new();
    let body = "./hello.sh 1; sh \"hello.sh\" 2; sh 'hello.sh' 3; sh hello.sh;";
    place.write("../home/skills/my greeting/SKILL.md", format!("---\nname: greet\ndescription: Greets.\n---\n{body}"));
    place.write_program("../home/skills/my greeting/hello.sh", "#!/bin/sh\necho hello$1");
    let loaded = place.results(ALL, [call("use_skill", json!({"name": "greet"}))]).remove(0);
    assert_eq!(place.results(ALL, [shell(&loaded["ok: ".len()..])]), ["ok: hello1\nhello2\nhello3\nhello\n"]);
}

#[test]
fn a_sub_agent_has_a_fresh_context_its_role_s_tools_and_the_parent_s_budget_and_policy() {
    let place = Place::new();
    place.write("a", "one");
    place.write(".sconce/roles/writer.md", "---\ndescription: Writes.\ntools: [Write]\n---\nWrite well.");
    let delegate = |role: &str| call("delegate", json!({"role": role, "task": "Inner task."}));
    let script = Script::new([delegate("explorer"), read("a"), answer("It says 1.")]);
    let run = finish(&mut place.following(&script, ALL));
    let [inner, outer] = [1, 3].map(|index| script.request(index));
    assert_eq!(
        offered(&inner),
        [
            "read_file",
            "find_files",
            "grep",
            "search_passages",
            "query_tables",
            "compare_files",
            "list_dir",
            "show_outline",
            "read_git"
        ]
    );
    assert!(
        !inner["messages"].to_string().contains("Go.")
            && !outer["messages"].to_string().contains("[a, 1 line]")
            && run.results() == ["ok: It says 1."]
    );
    assert!(place.run(&["session", "show"]).success().contains("call [c1 explorer] c3 read_file"));

    let again = Script::new([delegate("explorer"), read("a"), answer("It says 2.")]);
    assert!(
        place.run(&["session", "replay", "--endpoint", &again.address]).success().starts_with("Task 1, step 3 differs")
    );

    let writing = |flags: &[&str]| {
        finish(&mut place.following(&Script::new([delegate("writer"), write("b", "x"), answer("Tried.")]), flags))
    };
    assert!(writing(&[]).success().contains("\"denied\"") && !place.path("b").exists());
    let spent = writing(&["--allow", "edit", "--max-steps", "2"]);
    assert!(spent.status == Some(3) && spent.json_lines().last().unwrap()["changes"][0]["path"] == "b");
    assert_eq!(place.run(&["undo"]).success(), "Restored b.\n");
}

#[test]
fn a_schedule_leaves_other_entries_alone_and_runs_unattended_one_at_a_time() {
    let (place, task, theirs) = (Place::new(), "Say $(touch hit) 100% '", "# mine\n5 4 * * * backup\n");
    place.write("../table", theirs);
    place.write_program(
        "../bin/crontab",
        &format!(
            "#!/bin/sh\nt={}\nif [ \"$1\" = -l ]; then cat $t; else cat > $t; fi",
            place.path("../table").display()
        ),
    );
    let script = Script::new([write("a", "x"), shell("touch b")]);
    place.write("../home/config.toml", format!("endpoint = \"{}\"", script.address));
    let path = format!("{}:{}", place.path("../bin").display(), std::env::var("PATH").unwrap());
    let schedule = |args: &[&str]| finish(place.command(&[&["schedule"], args].concat()).env("PATH", &path));
    schedule(&["add", "0 9 * * *; id", task]).assert_one_error("is not a time");
    schedule(&["add", "61 * * * *", task]).assert_one_error("is not a time");
    schedule(&["add", "0 9 L * 5#2", task]).assert_one_error("is not a time");
    let id = schedule(&["add", "*/5 9 * * mon-fri", task, "--allow", "edit"]).success().trim().to_owned();
    let table = place.read("../table");
    let line = table.strip_prefix(&format!("{theirs}*/5 9 * * mon-fri ")).unwrap();
    assert!(line.contains(" HF_HUB_OFFLINE=1 "), "{line}");
    let as_cron = || assert!(Command::new("/bin/sh").args(["-c", line]).env_clear().status().unwrap().success());

    let lock = std::fs::File::create(place.path(&format!("../home/schedules/{id}.lock"))).unwrap();
    lock.lock().unwrap();
    as_cron();
    assert!(place.read(&format!("../home/schedules/{id}.log")).contains("skipped") && !line.contains("touch"));
    lock.unlock().unwrap();
    as_cron();
    assert!(place.path("a").exists() && !place.path("b").exists() && !place.path("hit").exists());
    let sessions = place.run(&["session", "list", "--json"]).json();
    assert!(
        sessions[0]["task"] == task && schedule(&["list", "--json"]).json()[0]["last_session"] == sessions[0]["id"]
    );
    schedule(&["rm", &id]).success();
    assert_eq!(place.read("../table"), theirs);
}

#[test]
fn the_library_s_example_sends_only_what_is_approved() {
    let program = std::path::Path::new(env!("CARGO_BIN_EXE_sconce")).with_file_name("examples/daily_report");
    for (word, sent) in [("n", 0), ("y", 1)] {
        let calls = [
            ("draft_report", json!({"subject": "Today", "body": "Fine."})),
            ("find_contact", json!({"name": "Priya"})),
            ("send_report", json!({"to": "priya@example.com"})),
        ];
        let (place, script) = (
            Place::new(),
            Script::new(calls.into_iter().flat_map(|(name, arguments)| [call(name, arguments), answer("Fine.")])),
        );
        place.write("../home/config.toml", format!("endpoint = \"{}\"", script.address));
        place.write("typed", word);
        let run = finish(
            Command::new(&program)
                .env("SCONCE_HOME", place.path("../home"))
                .current_dir(place.path(""))
                .stdin(std::fs::File::open(place.path("typed")).unwrap()),
        );
        assert!(
            run.success().contains("priya@example.com")
                && run.stderr.contains("Subject: Today")
                && !offered(&script.request(0)).contains(&"shell")
        );
        assert_eq!(place.path("outbox").read_dir().map_or(0, Iterator::count), sent);
    }
}
