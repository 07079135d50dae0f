//! The interactive terminal, driven through a pseudo-terminal.

use crate::common::script::*;
use crate::common::terminal::Terminal;
use crate::common::{Place, finish};
use std::process::Command;

fn talk(place: &Place, script: &Script, flags: &[&str]) -> Command {
    place.command(&[&["--endpoint", &script.address, "--memory", "off"], flags].concat())
}

fn git(place: &Place, arguments: &[&str]) -> String {
    finish(Command::new("git").current_dir(place.path("")).args(arguments)).success().into()
}

fn begin_history(place: &Place) {
    for line in ["init", "config user.name A", "config user.email a@example.invalid", "add .", "commit -m Begin"] {
        git(place, &line.split(' ').collect::<Vec<_>>());
    }
}

#[test]
fn tab_completes_commands_and_paths() {
    let (place, script) = (Place::new(), Script::new([]));
    for name in ["src/parser.py", "src/printer.py", "docs/My Guide.md", "build/parser.o"] {
        place.write(name, "text\n");
    }
    place.write(".ignore", "build/\n");
    let mut terminal = Terminal::start(&talk(&place, &script, &[]), 40, 100);
    terminal.prompt().press("/cont\t").expect("sconce> /context").press("\r").expect("of instructions and tools");
    terminal.prompt().press("See @s\t").expect("@src/").press("\t\t").expect("src/printer.py").press("a\t");
    terminal.expect("See @src/parser.py").press("and @guide\t").expect("and @docs/My Guide.md").press("\x15");
    terminal.prompt().press("!wc -l docs/M\t").expect("'docs/My Guide.md'").press("\r").expect("1 docs/My Guide.md");
    terminal.prompt().press("@parser\t").expect("sconce> @src/parser.py");
}

#[test]
fn the_users_own_command_runs_without_the_model_and_is_context_for_the_next_task() {
    let (place, script) = (Place::new(), Script::new([answer("It failed.")]));
    let mut terminal = Terminal::start(&talk(&place, &script, &[]), 40, 100);
    terminal.enter("!echo $((6 * 7)) >&2; touch made; sleep 5 & exit 4").expect("42\n[exit status 4]").prompt();
    assert!(place.path("made").exists() && script.requests.lock().unwrap().is_empty());
    terminal.enter("What happened?").expect("It failed.");
    assert!(script.request(0)["messages"].to_string().contains("42\\n[exit status 4]"));
}

#[test]
fn ctrl_c_that_ends_the_users_command_never_ends_the_session() {
    let (place, script) = (Place::new(), Script::new([]));
    let mut terminal = Terminal::start(&talk(&place, &script, &[]), 200, 100);
    for round in 1..=30 {
        terminal.enter(&format!("!echo be''gun {round}; exec sleep 600")).expect(&format!("begun {round}"));
        terminal.press("\x03").until(|screen| screen.matches("[stopped by a signal]").count() == round);
    }
    assert_eq!(terminal.prompt().press("\x04").status(), Some(0));
}

#[test]
fn a_paste_of_several_lines_is_one_task_and_waits_for_enter() {
    let (place, script) = (Place::new(), Script::new([answer("Seen.")]));
    let mut terminal = Terminal::start(&talk(&place, &script, &[]), 40, 100);
    terminal.prompt().press("\x1b[200~Explain:\r!touch made\r/clear\r\x1b[201~").expect("/clear");
    terminal.press("and\x1b\rthis").expect("this");
    assert!(script.requests.lock().unwrap().is_empty());
    terminal.press("\r").expect("Seen.");
    assert!(script.request(0)["messages"].to_string().contains("Explain:\\n!touch made\\n/clear\\nand\\nthis"));
    assert!(!place.path("made").exists());
}

#[test]
fn a_change_waits_for_approval_and_can_be_reviewed_committed_and_undone() {
    let place = Place::new();
    place.write("kept.txt", "old\n");
    begin_history(&place);
    place.write("mine.txt", "the user's own\n");
    let script = Script::new([write("new/a.txt", "one\n"), answer("Made."), write("b.txt", "two\n"), answer("Left.")]);
    let mut terminal = Terminal::start(&talk(&place, &script, &[]), 100, 140);
    terminal.enter("Make a.").expect("+one").expect("Apply this change?");
    assert!(!place.path("new/a.txt").exists());
    terminal.press("y\r").expect("Created new/a.txt.").enter("Make b.").expect("+two");
    terminal
        .until(|screen| screen.ends_with("say why not:"))
        .press("no, not today\r")
        .expect("the user said no: not today");
    terminal.enter("/diff").expect("1 file:\n  new/a.txt: +1 -0");
    assert!(!place.path("b.txt").exists());

    place.write("kept.txt", "new\n");
    terminal
        .enter("/commit Add a")
        .expect(" M kept.txt\n   A new/a.txt")
        .expect("Commit?")
        .press("\r")
        .expect("Nothing was committed.");
    assert_eq!(git(&place, &["status", "--short"]), " M kept.txt\n?? mine.txt\n?? new/\n");
    terminal
        .enter("/commit Add $(a)")
        .until(|screen| screen.ends_with("[N]o:"))
        .press("y\r")
        .expect("2 files changed")
        .prompt();
    assert_eq!(git(&place, &["show", "--format=%s", "--name-only"]), "Add $(a)\n\nkept.txt\nnew/a.txt\n");
    terminal.enter("/undo").expect("Undoing \"Make a.\"").enter("/diff").expect("This session has changed nothing.");
    assert!(!place.path("new/a.txt").exists());
}

#[test]
fn a_long_diff_is_summed_up_and_can_be_read_whole_even_in_a_quiet_run() {
    let place = Place::new();
    let lines: String = (1..=200).map(|number| format!("line {number}\n")).collect();
    let script = Script::new([write("long.txt", &lines)]);
    let mut command = talk(&place, &script, &["--quiet", "Write it."]);
    let mut terminal = Terminal::start(command.env("PAGER", "cat >../paged"), 24, 120);
    terminal.expect("+line 1\n").expect("more lines\n  long.txt: +200 -0").expect("[d]iff in full").press("d\r");
    terminal.until(|screen| screen.matches("Apply this change?").count() == 2).press("y\r");
    assert_eq!((terminal.status(), place.read("long.txt")), (Some(0), lines));
    assert!(place.read("../paged").contains("+line 200") && !terminal.text().contains("write_file"));
}

#[test]
fn ctrl_c_stops_a_task_or_refuses_a_question_and_the_session_goes_on() {
    let (place, script) = (Place::new(), Script::new([shell("sleep 600"), write("a.txt", "a"), answer("Still here.")]));
    let mut terminal = Terminal::start(&talk(&place, &script, &[]), 60, 140);
    terminal.enter("Wait.").expect("Run this command").expect("why not:").press("y\r");
    let clock = regex::Regex::new(r"\n. 0:0\d \w+[^\n]*$").unwrap();
    terminal.until(|screen| clock.is_match(screen)).press("\x03").expect("Interrupted.").prompt();
    assert!(!terminal.text().contains(" 0:0"), "{}", terminal.text());
    terminal
        .enter("Write.")
        .expect("Apply this change?")
        .press("\x03")
        .until(|screen| screen.matches("Interrupted.").count() == 2);
    terminal.prompt().press("half a line").expect("half a line").press("\x03").enter("Hello?").expect("Still here.");
    assert!(!place.path("a.txt").exists());
}

#[test]
fn a_narrow_window_gets_markdown_wrapped_between_words_and_a_pipe_gets_it_plain() {
    let text = "The **loader** reads `settings.toml` before anything else happens.\n\n```python\ndef load(): pass\n```";
    let (place, script) = (Place::new(), Script::new([answer(text), answer(text)]));
    let mut terminal = Terminal::start(&talk(&place, &script, &["How?"]), 30, 24);
    assert_eq!(terminal.status(), Some(0));
    assert!(
        terminal
            .text()
            .starts_with("The loader reads\nsettings.toml before\nanything else happens.\n\ndef load(): pass\n"),
        "{}",
        terminal.text()
    );
    assert!((0..30).all(|row| !terminal.screen().row_wrapped(row)), "{}", terminal.text());
    assert!(terminal.cell("loader").bold() && !terminal.cell("reads").bold());
    assert_ne!(terminal.cell("def").fgcolor(), vt100::Color::Default);
    assert_eq!(finish(&mut talk(&place, &script, &["How?"])).success(), format!("{text}\n"));
}

#[test]
fn a_real_models_work_is_named_on_a_live_line_that_leaves_no_trace() {
    let place = Place::new();
    let mut terminal = Terminal::start(&place.command(&["--memory", "off", "--max-tokens", "40", "Hello!"]), 40, 100);
    terminal.expect("Working on the task").expect("%");
    assert!(matches!(terminal.status(), Some(0 | 3)));
    assert!(!terminal.text().contains("Working on") && !terminal.text().is_empty(), "{}", terminal.text());
}

#[test]
fn a_commit_has_a_moved_folder_and_a_new_link_and_none_of_the_users_untracked_files() {
    let place = Place::new();
    place.write("old/a.py", "a = 1\n");
    begin_history(&place);
    place.write("mine.txt", "private\n");
    let moving = call("move_file", serde_json::json!({"path": "old", "to": "new"}));
    let script = Script::new([
        moving,
        shell("ln -s new link"),
        call("append_file", serde_json::json!({"path": "mine.txt", "text": "more"})),
    ]);
    let mut terminal = Terminal::start(&talk(&place, &script, &["--allow", "all"]), 60, 140);
    terminal
        .enter("Tidy up.")
        .expect("Changed mine.txt.")
        .enter("/commit Move")
        .expect("Commit?")
        .press("y\r")
        .expect("rename");
    assert_eq!(git(&place, &["status", "--short"]), "?? mine.txt\n");
}

#[test]
fn a_run_that_prints_json_still_shows_what_it_asks_about_even_with_a_broken_pager() {
    let (place, script) = (Place::new(), Script::new([write("a.txt", &("word\n".repeat(99) + "last\n"))]));
    let command = talk(&place, &script, &["--json", "Write."]);
    let mut command = crate::common::wrapped(&["/bin/sh", "-c", "exec \"$@\" >../events", "sh"], &command);
    let mut terminal = Terminal::start(command.env("PAGER", "false"), 24, 120);
    terminal.expect("+word").expect("[d]iff in full").press("d\r").expect("+last");
}

#[test]
fn the_model_reads_the_project_s_instructions_while_the_user_types() {
    let place = Place::new();
    place.write("AGENTS.md", "Keep every answer short.\n");
    let (model, state) = (place.tiny_model(), place.path("../home/state"));
    let flags = ["-m", &model, "--memory", "off", "--scaffolding", "none"];
    let mut terminal = Terminal::start(&place.command(&flags), 24, 80);
    terminal.prompt().press("Not yet sent").expect("Not yet sent");
    terminal.until(|_| state.read_dir().is_ok_and(|mut folders| folders.next().is_some()));
    assert_eq!(terminal.press("\x15\x04").status(), Some(0));
}
