//! Settings, MCP servers, skills and schemas as people and other programs write them.

use crate::common::script::*;
use crate::common::{Place, finish};
use serde_json::{Value, json};

const ALL: &[&str] = &["--allow", "all"];
const SERVER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/mcp_server.py");

fn with_given(given: &str) -> Value {
    json!({"command": "python3", "args": [SERVER, 0], "env": {"GIVEN": given}})
}

/// What the server `s` was given.
fn given(place: &Place) -> String {
    place.results(ALL, [call("s__secret", json!({}))]).concat()
}

#[test]
fn a_file_of_servers_loads_as_other_clients_accept_it() {
    let (place, server) = (Place::new(), with_given("x"));
    place.write("vars", "# Ours\nexport GIVEN='x'\n");
    let line = json!({"command": format!("python3 '{SERVER}' 0"), "envFile": "vars", "cwd": null, "timeout": 5});
    for text in [
        format!("\u{feff}// Ours\r\n{{\"mcpServers\": {{/* the \"one\" */ \"s\": {server},}},}}"),
        json!({"mcp": {"servers": {"s": server, "off": {"enabled": false}}}}).to_string(),
        json!({"s": line}).to_string(),
    ] {
        place.write("../home/mcp.json", &text);
        assert_eq!(given(&place), "ok: x None", "{text}");
    }
    place.write("../home/mcp.json", "// None yet\n");
    finish(&mut place.following(&Script::new([]), &[])).success();
}

#[test]
fn shorthands_are_expanded_and_an_unknown_variable_is_named() {
    let place = Place::new();
    let configure =
        |text: &str| place.write("../home/mcp.json", json!({"servers": {"s": with_given(text)}}).to_string());
    configure("~/a ${workspaceFolder}${/}data ${workspaceFolderBasename} ${env:SCONCE_THREADS}");
    let (home, root) = (std::env::home_dir().unwrap(), place.path("").canonicalize().unwrap());
    assert_eq!(given(&place), format!("ok: {}/a {}/data work 1 None", home.display(), root.display()));
    for unknown in ["${NOT_SET_ANYWHERE}", "${input:api-key}"] {
        configure(unknown);
        let run = finish(&mut place.following(&Script::new([]), &[]));
        assert!(run.stderr.contains(&format!("`s` are left out: `{unknown}` has no value")), "{}", run.stderr);
    }
}

#[test]
fn tools_whose_names_differ_only_in_what_endpoints_refuse_stay_apart() {
    let (place, names) = (Place::new(), ["查询库存", "查询订单", "a.b", "a_b"]);
    let server = json!({"command": "python3", "args": [SERVER, 0], "env": {"NAMES": names.join(" ")}});
    place.write("../home/mcp.json", json!({"mcpServers": {"s": server}}).to_string());
    let script = Script::new([]);
    finish(&mut place.following(&script, &[])).success();
    let tools = script.request(0)["tools"].as_array().unwrap().clone();
    let offered =
        tools.iter().filter_map(|tool| tool["function"]["name"].as_str()).filter(|name| name.starts_with("s__"));
    let results = place.results(ALL, offered.map(|name| call(name, json!({}))));
    assert_eq!(results, names.map(|name| format!("ok: {name}")));
}

#[test]
fn a_server_is_reached_with_or_without_a_handshake() {
    let place = Place::new();
    for era in ["modern", "fragile"] {
        let mut server = with_given(era);
        server["env"]["ERA"] = era.into();
        place.write("../home/mcp.json", json!({"mcpServers": {"s": server}}).to_string());
        assert_eq!(given(&place), format!("ok: {era} None"));
    }
}

#[test]
fn other_agents_skills_load_and_a_manual_one_is_only_the_user_s_to_start() {
    let place = Place::new();
    let skill =
        |path: &str, matter: &str| place.write(&format!("{path}/SKILL.md"), format!("---\n{matter}\n---\nDo {path}."));
    skill(".claude/skills/notes", "description: >\n  Writes notes.\nargument-hint: [version] [audience]");
    skill("../user/.agents/skills/tidy", "name: Tidy Up\ndescription: Use when: untidy\nallowed-tools: *");
    skill(".agents/skills/launch", "description: Launches.\rdisable-model-invocation:\u{a0}true");
    let run = |task: &str, script: &Script| {
        let mut command = place.command(&["run", task, "--json", "--endpoint", &script.address]);
        finish(command.env("HOME", place.path("../user")))
    };
    let script = Script::new(["tidy", "notes", "launch"].map(|name| call("use_skill", json!({"name": name}))));
    let results = run("Go.", &script).results();
    assert!(
        results[0].contains("tidy.") && results[1].contains("notes.") && results[2].starts_with("error"),
        "{results:?}"
    );
    assert!(!script.request(0).to_string().to_lowercase().contains("launch"));
    let script = Script::new([]);
    run("/launch", &script);
    assert!(script.request(0).to_string().contains("skills/launch."));
}

#[test]
fn a_broken_pattern_is_named_wherever_a_schema_comes_in() {
    let (place, schema) = (Place::new(), json!({"type": "object", "properties": {"zip": {"pattern": "("}}}));
    place.write("schema.json", format!("// Ours\n{schema}"));
    place.run(&["generate", "Hi.", "--schema", "schema.json"]).assert_one_error("/properties/zip/pattern");
    place.write(
        "../home/config.toml",
        format!("[[tool]]\nname = 'post'\ndescription = 'Posts.'\nprogram = 'cat'\nschema = '{schema}'"),
    );
    place.write("../home/mcp.json", json!({"mcpServers": {"s": with_given("")}}).to_string());
    let said = finish(&mut place.following(&Script::new([]), &[])).stderr;
    for tool in ["post", "s__unclosed"] {
        assert!(
            said.contains(&format!("`{tool}` is left out: the schema is invalid at /properties/zip/pattern")),
            "{said}"
        );
    }
}

#[test]
fn generate_samples_again_when_a_value_fits_two_branches() {
    let place = Place::new();
    place.write("schema.json", json!({"oneOf": [{"enum": [1, 2, 3, 4, 5]}, {"enum": [4]}]}).to_string());
    let flags = ["--schema", "schema.json", "--temperature", "0", "--seed", "1"];
    let generate = || place.run(&[&["generate", "Count on: 1, 2, 3,"], &flags[..]].concat());
    let value = generate().json();
    assert!([1, 2, 3, 5].contains(&value.as_i64().unwrap()));
    place.write("schema.json", json!({"oneOf": [{"enum": [1, 2, 3, 4, 5]}, {"enum": [value]}]}).to_string());
    assert_ne!(generate().json(), value);
}
