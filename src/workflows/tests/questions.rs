//! The workflows that answer questions.

use super::*;
use std::process::Command;

const CODE: (&str, &str) = ("slug/core.py", "import re\n\nDEFAULT_SEPARATOR = '-'\nMAX_LENGTH = 64\n");
const SALES: (&str, &str) = ("sales.csv", "Sales\n\ncity;amount\nBern;1.200,50\nOslo;300,25\nBern;99,50\n");
const BERN: &str = "SELECT SUM(amount) FROM sales WHERE city = 'bern';";
const ALL: &str = "SELECT SUM(amount) FROM sales;";

#[test]
fn an_answer_shows_the_line_that_it_quotes_and_the_conversation_holds_only_the_answer() {
    let mut rig = Rig::asked("answer", &[CODE]).answering(ANSWER, &["Answer: The separator is a dash."]);
    let ending = rig.run("What is the default separator?");
    ending.assert_answered("The separator is a dash.\n\nSource: slug/core.py:3: DEFAULT_SEPARATOR = '-'");
    assert!(rig.has_seen("a dash.") && !rig.has_seen("MAX_LENGTH"));
    assert_eq!(ending.count(|event| matches!(event, Event::ToolCall { aside: false, .. })), 0);

    let mut resumed = Rig::new(&[], []);
    resumed.agent.restore(&rig.journal()).unwrap();
    assert_eq!(resumed.script.borrow().messages, rig.script.borrow().messages);
}

#[test]
fn a_file_that_is_not_there_gets_no_invented_answer_and_one_that_is_misspelt_is_read() {
    Rig::asked("answer", &[CODE]).run("When, by plan.md?").assert_handed_back("plan.md does not exist");
    let mut rig = Rig::asked("answer", &[("a.yaml", "region: north")]).answering(ANSWER, &["Answer: North."]);
    rig.run("Which region does a.yml set?").assert_answered("North.\n\nSource: a.yaml:1: region: north");
}

#[test]
fn a_secret_is_neither_searched_nor_read_unasked() {
    let files = [CODE, (".env", "TOKEN=kiwi"), ("start.md", "See .env")];
    for (task, reason) in
        [("What is the token?", "no passage"), ("Follow start.md.", "no passage"), ("Read .env", "not allowed")]
    {
        let mut rig = Rig::asked("answer", &files);
        rig.run(task).assert_handed_back(reason);
        assert!(!rig.was_shown("kiwi"), "{task}");
    }
}

#[test]
fn a_figure_is_computed_and_shows_its_query() {
    for (wording, shown) in [("It is 1,300.", "It is 1,300."), ("It is 1,299.", "SUM(amount)\n1300")] {
        let rig = Rig::asked("query", &[SALES]).answering("table_query", &[ALL, BERN, BERN, BERN]);
        let ending = rig.answering("results", &[wording]).run("How much was sold in Bern?");
        assert!(ending.answer.starts_with(&format!("{shown}\n\nQuery: {BERN}")), "{}", ending.answer);
    }
}

#[test]
fn queries_that_disagree_are_handed_back_and_those_that_fail_are_tried_again() {
    let split = [ALL, BERN, ALL, BERN].repeat(2);
    let ending = Rig::asked("query", &[SALES]).answering("table_query", &split).run("Add up sales.csv.");
    ending.assert_handed_back("different results");
    assert!(ending.answer.contains("1600.25") && ending.answer.contains("1300"));

    let queries = [["SELECT SUM(price) FROM sales;"; 4], [ALL; 4]].concat();
    let mut rig = Rig::asked("query", &[SALES]).answering("table_query", &queries);
    assert!(rig.run("Add up sales.csv.").answer.contains("1600.25") && rig.was_shown("fails (no such column"));
}

#[test]
fn what_a_named_file_holds_is_counted() {
    let query = "SELECT COUNT(*) FROM core WHERE text LIKE '% = %';";
    let mut rig = Rig::asked("count lines", &[CODE]).answering("log_query", &[query; 4]);
    rig.run("How many constants are in slug/core.py?").assert_says("COUNT(*)\n2");
}

#[test]
fn an_answer_that_repeats_the_task_is_none_and_the_manifest_gets_a_last_look() {
    let echo = "Answer: The length is cut too early.";
    let mut rig = Rig::asked("answer", &[CODE]).answering(ANSWER, &[echo; 2]);
    rig.run("The length is cut too early.").assert_handed_back("no passage");

    let long = "# The oldest version is supported.\n".repeat(30);
    let names: Vec<String> = (0..30).map(|number| format!("oldest/supported{number}.py")).collect();
    let mut files: Vec<_> = names.iter().map(|name| (name.as_str(), long.as_str())).collect();
    files.push(("pyproject.toml", "[project]\nrequires-python = '>=3.9'\n"));
    let replies = ["Not found.", "Answer: 3.9"];
    let mut rig = Rig::asked("answer", &files).answering(ANSWER, &replies);
    rig.run("Which oldest version is supported?").assert_says("Source: pyproject.toml:2");
}

#[test]
fn files_are_counted_by_a_query_over_their_listing() {
    let query = "SELECT COUNT(*), SUM(lines) FROM files WHERE extension = 'py';";
    let mut rig = Rig::asked("list files", &[CODE, ("b.py", "pass"), SALES]).answering("table_query", &[query; 4]);
    assert!(rig.run("How many Python files are there?").answer.contains("\n2 | 5\n"));
}

#[test]
fn a_formula_may_only_use_figures_that_were_given() {
    let run = |formula: &str| {
        Rig::asked("calculate", &[("a.txt", "Rent is 620.\nFood costs 880 a month.\n")])
            .answering("its arithmetic", &[formula])
            .run("Add up a.txt.")
    };
    run("Formula: 620 + 880").assert_answered("620 + 880 = 1500\n\nSource: a.txt");
    assert_eq!(run("Formula: 620 + 990").outcome, Outcome::Escalated);
}

#[test]
fn of_a_long_input_the_model_sees_what_matches_and_the_end() {
    let lines = |from: usize| (from..from + 900).map(|n| format!("compiled unit {n}\n")).collect::<String>();
    let input = format!("{}error: disk is full\n{}make: stopped\n", lines(0), lines(900));
    let rig = Rig::asked("answer", &[]).answering("keywords", &["Search: error"]);
    let mut rig = rig.answering(ANSWER, &["Answer: The disk is full."]);
    let ending = rig.run(Task { input: Some(input), ..Task::from("Why did the build fail?") });
    ending.assert_answered("The disk is full.\n\nSource: input:901: error: disk is full");
    assert!(rig.was_shown("make: stopped"));
}

#[test]
fn the_output_of_the_users_command_serves_tasks_until_one_turns_to_something_else() {
    let rig =
        Rig::asked("answer", &[("a.ini", "port = 80")]).answering("follow_up", &["a follow-up", "new", "It is new"]);
    let mut rig = rig.answering("keywords", &["Search: error"]);
    rig = rig.answering(ANSWER, &["Answer: The disk is full.", "Answer: 80."]);
    let lines = "compiled a unit\n".repeat(900);
    rig.agent.note_command(&format!("$ make\n{lines}error: disk is full\n{lines}")).unwrap();
    rig.run("Why did it fail?").assert_answered("The disk is full.\n\nSource: input:902: error: disk is full");
    rig.run("Which port?").assert_answered("80.\n\nSource: a.ini:1: port = 80");
    assert_eq!(rig.agent.session.state.command, None);
}

#[test]
fn a_follow_up_is_spelt_out_before_it_is_worked_on() {
    let rig = Rig::asked("query", &[SALES, CODE]).answering("table_query", &[[ALL; 4], [BERN; 4]].concat());
    let mut rig = rig.answering("follow_up", &["It is a follow-up\nIn full: Add up Bern in sales.csv."]);
    rig.run("Add up sales.csv.");
    assert!(rig.run("and only Bern?").answer.contains("1300") && rig.was_shown("Question: Add up Bern in sales.csv."));
}

#[test]
fn a_table_that_is_piped_in_is_queried() {
    let mut rig =
        Rig::asked("query", &[]).answering("table_query", &["SELECT city FROM result_1 ORDER BY amount LIMIT 1;"; 4]);
    let ending = rig.run(Task { input: Some("city,amount\nBern,7\nOslo,3\n".into()), ..Task::from("Which is least?") });
    assert!(ending.answer.starts_with("city\nOslo\n"), "{}", ending.answer);
}

#[test]
fn a_name_that_the_code_itself_uses_is_no_missing_file() {
    let rig = Rig::asked("answer", &[("a.py", "save(rows, 'out.csv', sep=TAB)")]);
    let mut rig = rig.answering(ANSWER, &["Answer: A tab."]);
    assert!(rig.run("What parts the fields of out.csv?").answer.starts_with("A tab.\n\nSource: a.py:1"));
}

#[test]
fn a_model_that_can_reason_settles_a_split_vote() {
    let mut rig = Rig::asked("query", &[SALES]).answering("table_query", &[ALL, ALL, "SELECT 1;", BERN, BERN]);
    rig.agent.session.can_reason = true;
    assert!(rig.run("How much was sold in Bern?").answer.contains(BERN));
}

#[test]
fn an_invented_figure_name_or_quotation_is_handed_back_with_what_was_found() {
    for reply in [
        "Answer: It is 128.",
        "Answer: It is -64.",
        "Answer: See LENGTH_LIMIT.",
        "Answer: It says \"max width is 64\".",
        "Not found.",
    ] {
        Rig::asked("answer", &[CODE])
            .answering(ANSWER, &[reply; 4])
            .run("How long?")
            .assert_handed_back("- slug/core.py:1");
    }
}

#[test]
fn what_the_loop_reads_is_evidence_for_one_more_try() {
    let files = [("a.md", "The limit is set elsewhere."), ("b.txt", "17 per day")];
    let rig = Rig::asked("answer", &files).answering(ANSWER, &["Not found.", "Not found.", "Answer: It is 17."]);
    let mut rig = rig.answering("keywords", &["Search: limit"]);
    rig.script.borrow_mut().replies = [read("b.txt"), answer("It is 99.")].into();
    std::fs::write(rig.scratch.path("a.md"), files[0].1.repeat(200)).unwrap();
    rig.run("What is the limit?").assert_answered("It is 17.\n\nSource: b.txt: 17 per day");
}

#[test]
fn one_right_query_beside_three_that_fail_or_find_nothing_is_the_answer() {
    let (bad, empty) = ("SELECT x FROM sales;", "SELECT amount FROM sales WHERE city = 'Rome';");
    let zero = "SELECT COUNT(*) FROM sales WHERE city = 'Rome';";
    Rig::asked("query", &[SALES])
        .answering("table_query", &[bad, empty, zero, BERN])
        .run("How much was sold in Bern?")
        .assert_says(BERN);
    Rig::asked("query", &[SALES])
        .answering("table_query", &[zero; 4])
        .run("How many sales has Rome?")
        .assert_says("COUNT(*)\n0");
}

#[test]
fn a_long_document_is_summarised_from_all_of_its_parts() {
    let text: String = (0..1000).map(|n| format!("Sentence number {n} is here.\n")).collect();
    let replies = ["- The first part"; 6].into_iter().chain(["- The last part", "It counts."]).collect::<Vec<_>>();
    let mut rig = Rig::asked("summarise", &[("a.md", &text)]).answering("write", &replies);
    rig.run("Summarise a.md.").assert_answered("It counts.\n\nSource: a.md");
    assert!((0..1000).all(|n| rig.was_shown(&format!("number {n} is"))));
    assert!(rig.script.borrow().questions.last().unwrap().contains("- The last part"));
}

fn git(rig: &Rig, commands: &[&[&str]]) {
    for arguments in commands {
        let mut git = Command::new("git");
        git.args(["-c", "user.name=Test", "-c", "user.email=test@example.com"]).args(*arguments);
        assert!(git.current_dir(rig.scratch.path("")).status().unwrap().success());
    }
}

#[test]
fn a_commit_message_is_written_from_the_staged_diff_and_changes_no_file() {
    let rig =
        Rig::asked("read the diff", &[CODE, ("later.txt", "unstaged")]).answering("next commit", &["the next commit"]);
    let mut rig = rig.answering("write", &["Add the separator"]);
    git(&rig, &[&["init", "-q"], &["add", "slug"]]);
    rig.run("Write a commit message.").assert_answered("Add the separator");
    assert!(rig.was_shown("+DEFAULT_SEPARATOR") && !rig.was_shown("unstaged"));
}

#[test]
fn a_diff_is_reviewed_hunk_by_hunk() {
    let mut rig = Rig::asked("review the diff", &[CODE, ("b.c", "int a = 1;\n")])
        .answering("review", &["None.", "It is too long."]);
    git(&rig, &[&["init", "-q"], &["add", "."], &["commit", "-qm", "Start"]]);
    std::fs::write(rig.scratch.path("b.c"), "int a = 2;\n").unwrap();
    std::fs::write(rig.scratch.path(CODE.0), CODE.1.replace("64", "640")).unwrap();
    let remarks =
        "b.c:1: `1;` became `2;`\nProblem: None.\n\nslug/core.py:4: `64` became `640`\nProblem: It is too long.";
    rig.run("review my diff").assert_says(remarks);
}

#[test]
fn every_caller_is_listed_in_any_language_and_no_comment_is() {
    let files = [
        ("a.go", "package a\n\n// trim cuts.\nfunc trim() {}\n\nfunc Load() {\n\ttrim()\n}\n"),
        ("b.rb", "trim()\ntrimmed\n"),
    ];
    let ending = Rig::asked("find callers", &files).run("who calls trim?");
    ending.assert_says("trim is used on 2 lines:\n- a.go:7, in Load: trim()\n- b.rb:1: trim()\n\n");
}

#[test]
fn a_project_is_described_from_its_readme_and_outline_with_its_real_folders() {
    let rig = Rig::asked("describe the project", &[CODE, ("README.md", "It makes slugs.")]);
    let mut rig = rig.answering("few sentences", &["It makes slugs in slug/main.py."]);
    let ending = rig.run("what is this?");
    ending.assert_says("Folders:\n- `slug/`: 1 file, mostly `.py`\n\nslug/main.py is the model's own");
    assert!(rig.was_shown("[README.md]\nIt makes slugs.") && rig.was_shown("slug/core.py: "));
}

#[test]
fn a_greeting_reads_no_file_and_general_knowledge_says_that_it_is_that() {
    let ending = Rig::asked("chat", &[CODE]).answering("chat", &["Hello."]).run("hi");
    ending.assert_answered("Hello.");
    assert_eq!(ending.statuses(), []);
    let mut rig = Rig::asked("general knowledge", &[CODE]).answering("chat", &["Mercury."; 2]);
    rig.run("Which planet is first?")
        .assert_answered("Mercury.\n\nThis is from the model's own knowledge, not from a file.");
    rig.run("Which default separator is usual?").assert_handed_back("no passage");
}

#[test]
fn a_hand_back_is_in_the_user_s_language() {
    let mut rig =
        Rig::asked("answer", &[CODE]).answering("translate", &["Language: German\nplan.md fehlt.\nPrüfe den Namen."]);
    let ending = rig.run("Wann, laut plan.md?");
    assert!(
        ending.outcome == Outcome::Escalated && ending.answer.starts_with("plan.md fehlt.\nPrüfe den Namen. (`sconce")
    );
}
