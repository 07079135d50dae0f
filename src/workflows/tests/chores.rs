//! Chores, and the moving and deleting of files.

use super::*;

const RIDES: (&str, &str) = ("rides.csv", "Rides\n\nPaid By;Fare;Note\ncash;1,50;=1+1\ncard;2,00;-\ncash;007,25;-5\n");

#[test]
fn rows_are_copied_by_a_query_as_they_are_written_and_stay_text() {
    let cash = "SELECT * FROM rides WHERE paid_by = 'cash';";
    let rig = Rig::changing("create", &[RIDES])
        .answering(TARGETS, &["cash.csv", "cash.csv", "sums.json", "sums.json", "all.xlsx", "all.xlsx"]);
    let sums = "SELECT paid_by, SUM(fare) AS total FROM rides GROUP BY 1;";
    let queries =
        [vec!["SELECT * FROM rides;"], vec![cash; 3], vec![sums; 4], vec!["SELECT * FROM rides;"; 4]].concat();
    let mut rig = rig.answering("table_query", &queries);
    rig.run("Save the cash rides of rides.csv to cash.csv.").assert_says("cash.csv has 2 rows");
    assert_eq!(rig.scratch.read("cash.csv"), "Paid By;Fare;Note\ncash;1,50;'=1+1\ncash;007,25;-5\n");
    rig.run("Sum rides.csv into sums.json.").assert_says("Created sums.json.");
    let written: Value = serde_json::from_str(&rig.scratch.read("sums.json")).unwrap();
    assert_eq!(written[0], json!({"Paid By": "card", "total": 2}));
    rig.run("Convert rides.csv to all.xlsx.").assert_says("all.xlsx has 3 rows");
    let workbook = rig.scratch.path("all.xlsx");
    let lines = crate::documents::lines(&workbook, &std::fs::read(&workbook).unwrap()).unwrap();
    assert!(!crate::stage::formulas::has_formulas(&workbook) && lines.iter().any(|line| line.text.contains("=1+1")));
}

/// A table that is too long to be retyped.
fn long_table() -> String {
    format!("id,price\r\n{}", "007,1.50\r\n".repeat(80))
}

#[test]
fn a_table_is_edited_by_a_query_over_all_of_its_rows_and_keeps_its_spelling() {
    let query = "SELECT *, price * 2 AS twice FROM t;";
    let widen = |table: &str| {
        let rig = Rig::changing("edit", &[("t.csv", table)]).answering(TARGETS, &["t.csv"; 4]);
        let rig = rig.answering("to the table", &["adds a column"]);
        let mut rig = rig.writing(CHANGE, "", &["id,price,twice\n007,1.50,3.10"]).answering("table_query", &[query; 4]);
        (rig.run("Add a column twice to t.csv.").outcome, rig.scratch.read("t.csv"))
    };
    let widened = format!("id,price,twice\r\n{}", "007,1.50,3\r\n".repeat(80));
    assert_eq!(widen(&long_table()), (Outcome::Answered, widened));
    // A short table is retyped, unless that takes a figure from nowhere.
    assert_eq!(widen("id,price\n007,1.50\n"), (Outcome::Answered, "id,price,twice\n007,1.50,3\n".into()));
    for table in [format!("Prices\r\n\r\n{}", long_table()), long_table() + "=\"008\",1\r\n"] {
        assert_eq!(widen(&table), (Outcome::Escalated, table));
    }
}

#[test]
fn a_query_replaces_a_table_only_if_it_does_the_kind_of_job_that_was_asked_for() {
    let table = long_table() + "008,9\r\n009,0\r\n";
    let edit = |job: &str, queries: [&str; 4]| {
        let rig = Rig::changing("edit", &[("t.csv", &table)]).answering(TARGETS, &["t.csv"; 4]);
        let mut rig = rig.answering("to the table", &[job]).answering("table_query", &queries);
        rig.run("Work on t.csv.");
        rig.scratch.read("t.csv")
    };
    let dear = "SELECT * FROM t WHERE price > 2;";
    assert_eq!(edit("removes rows", [dear; 4]), "id,price\r\n008,9\r\n");
    for job in ["changes cells", "sorts the rows", "adds a column", "does something else"] {
        assert_eq!(edit(job, [dear; 4]), table, "{job}");
    }
    assert_eq!(edit("adds a column", ["SELECT *, price + 1 AS price FROM t;"; 4]), table);
    let (up, down) = ("SELECT * FROM t ORDER BY price;", "SELECT * FROM t ORDER BY price DESC;");
    assert!(edit("sorts the rows", [up, down, down, down]).starts_with("id,price\r\n008,9\r\n"));
    assert_eq!(edit("sorts the rows", [up, up, down, down]), table);
}

#[test]
fn a_cell_of_a_short_table_is_retyped() {
    let rig = Rig::changing("edit", &[("t.csv", "id,price\n1,100\n")]);
    let mut rig = rig.writing(CHANGE, "", &["id,price\n1,250"]);
    rig.run("Set the price of id 1 to 250 in t.csv.").assert_says("Changed t.csv.");
    assert_eq!(rig.scratch.read("t.csv"), "id,price\n1,250\n");
}

#[test]
fn a_source_need_not_be_named_and_a_log_s_counts_can_be_one_json_object() {
    let rig = Rig::changing("create", &[("t.csv", &long_table())]).answering(TARGETS, &["sum.csv"; 2]);
    let mut rig = rig.answering("table_query", &["SELECT SUM(price) AS total FROM t;"; 4]);
    rig.run("Write the total to sum.csv.").assert_says("Created sum.csv.");
    assert_eq!(rig.scratch.read("sum.csv"), "total\n120\n");
    let rig = Rig::asked("count lines", &[LEVELS]).answering(TARGETS, &["n.json"; 4]);
    let rig = rig.answering("log_query", &["SELECT level, COUNT(*) FROM a GROUP BY 1;"; 4]);
    let mut rig = rig.answering("the JSON", &["one object"]);
    rig.run("Count a.log's levels in n.json.").assert_says("Created n.json.");
    assert_eq!(serde_json::from_str::<Value>(&rig.scratch.read("n.json")).unwrap(), json!({"ERROR": 1, "INFO": 2}));
}

const LEVELS: (&str, &str) =
    ("a.log", "2024-01-01 10:00:00 INFO no error\n2024-01-01 10:00:01 ERROR lost\n2024-01-01 10:00:02 INFO done\n");

#[test]
fn a_log_s_lines_are_picked_by_their_level() {
    let rig = Rig::asked("count lines", &[LEVELS]).answering(TARGETS, &["e.txt"]);
    let mut rig = rig.answering("log_query", &["SELECT text FROM a WHERE level = 'ERROR';"; 4]);
    rig.run("Copy the errors of a.log to e.txt.").assert_says("e.txt has 1 row");
    assert_eq!(rig.scratch.read("e.txt"), "2024-01-01 10:00:01 ERROR lost\n");
}

fn scripted(scripts: &[&str]) -> Rig {
    let rig = Rig::changing("script", &[("a.log", "bad 1\ngood 2\n")]).answering(TARGETS, &["bad.txt"; 4]);
    rig.writing("script", "sh", scripts)
}

#[test]
fn scripts_must_agree_and_make_what_was_asked_for_and_their_litter_is_dropped() {
    let scripts =
        ["false", "grep bad a.log > other.txt", "grep bad a.log > bad.txt; touch litter", "head -n 1 a.log > bad.txt"];
    for mut rig in [scripted(&scripts), scripted(&scripts).without_mounts()] {
        rig.run("Copy the bad lines of a.log to bad.txt.").assert_says("\n\nCreated bad.txt.");
        assert!(rig.scratch.read("bad.txt") == "bad 1\n" && rig.scratch.path("").read_dir().unwrap().count() == 2);
    }
    scripted(&["echo a > bad.txt", "echo b > bad.txt"])
        .run("Copy a.log's bad lines to bad.txt.")
        .assert_handed_back("different results");
    for script in [": > bad.txt", "echo {} > bad.txt"] {
        scripted(&[script; 2]).run("Copy a.log's bad lines to bad.txt.").assert_handed_back("leaves bad.txt empty");
    }
}

#[test]
fn what_the_task_does_not_ask_for_is_never_deleted_or_rewritten_unasked() {
    for harm in ["rm a.log", "echo x > a.log"] {
        let script = format!("grep bad a.log > bad.txt && {harm}");
        let mut rig = scripted(&[&script, &script]);
        rig.run("Copy the bad lines of a.log to bad.txt.")
            .assert_handed_back("does not ask to delete or rewrite a.log");
        assert!(rig.scratch.read("a.log").len() > 2 && !rig.scratch.path("bad.txt").exists());
    }
    let rig = Rig::changing("delete files", &[("a.log", ""), ("keep.log", ""), ("b.tmp", "")]);
    let mut rig = rig
        .answering("files go", &["Files: *", "Files: *.log, not keep.log", "Files: c.txt"])
        .answering(JOBS, &["one job"]);
    rig.run("Tidy up.").assert_handed_back("the task does not name a.log, b.tmp, keep.log");
    rig.run("Delete the logs but keep.log.").assert_answered("Deleted a.log.");
    rig.run("Delete c.txt.").assert_handed_back("c.txt does not exist");
}

#[test]
fn files_are_moved_under_the_rules_of_the_tool_that_moves() {
    let rig = Rig::changing("move files", &[("d/a.htm", "1"), ("d/b.htm", "2")]);
    let mut rig = rig.answering("and where to", &["Files: *.htm\nTo: *.html", "Files: a.html\nTo: c.html"]);
    rig.run("Rename the .htm files to .html.").assert_answered("Created d/a.html, d/b.html. Deleted d/a.htm, d/b.htm.");
    let rules = vec![toml::from_str("action = 'deny'\ntool = 'move_file'").unwrap()];
    rig.agent.bench.toolbox = rig.scratch.toolbox_with(crate::policy::SandboxSettings { rules, ..Default::default() });
    rig.run("Rename a.html to c.html.").assert_handed_back("a rule denies");
}

#[test]
fn a_command_is_answered_from_its_output_and_does_no_more_than_was_asked() {
    let rig = Rig::asked("run", &[("go.sh", "echo hi; rm old"), ("old", ""), ("kept", "")]);
    let mut rig = rig.writing("script", "sh", &["sh go.sh", "rm kept"]);
    rig.run("Run go.sh.").assert_answered("hi\n\nRan: sh go.sh\n\nDeleted old.");
    rig.run("Free some space.").assert_handed_back("does not ask to delete or rewrite kept");
}

#[test]
fn a_command_may_change_the_file_that_it_is_about() {
    let mut rig = Rig::asked("run", &[("go.sh", "echo hi\n")])
        .writing("script", "sh", &["chmod +x go.sh"])
        .answering(TARGETS, &["go.sh"]);
    rig.run("Make go.sh executable.").assert_says("Ran: chmod +x go.sh");
    assert!(rig.scratch.read("go.sh") == "echo hi\n" && rig.was_shown("Installed: "));
}

#[test]
fn a_script_of_which_a_part_failed_is_not_done() {
    for (script, cause) in [
        ("echo name,total > t.csv; echo \"a,$(no_such_program)\" >> t.csv", "the script fails"),
        ("printf 'name,total\\na,\\n' > t.csv", "leaves the column total of t.csv empty"),
    ] {
        let mut rig = Rig::changing("script", &[]).answering(TARGETS, &["t.csv"]).writing("script", "sh", &[script; 4]);
        rig.run("Put the totals into t.csv.").assert_handed_back(cause);
        assert!(!rig.scratch.path("t.csv").exists());
    }
}

#[test]
fn results_in_another_order_differ_and_a_user_picks_among_them() {
    let sort = || {
        let rig = Rig::changing("script", &[("names.txt", "b\nc\na\n")]).answering(TARGETS, &["names.txt"]);
        rig.writing("script", "sh", &["sort -r -o names.txt names.txt", "sort -o names.txt names.txt"])
    };
    sort().run("sort names.txt").assert_handed_back("2. sort -o");
    let mut rig = sort().attended(&["2"]);
    rig.run("sort names.txt").assert_says("Changed names.txt.");
    assert_eq!(rig.scratch.read("names.txt"), "a\nb\nc\n");
}

#[test]
fn only_whole_words_of_the_user_s_own_are_a_ground_for_deleting() {
    let rig = || Rig::changing("delete files", &[("a.c", "")]).answering("files go", &["Files: *.c"]);
    rig().run("Clear the cache.").assert_handed_back("the task does not name a.c");
    rig().run("Delete the .c files.").assert_answered("Deleted a.c.");
    let mut restated = rig().answering("follow_up", &["It is a follow-up\nIn full: Delete the .c files."]);
    restated.agent.session.state.add_exchange("Which files are old?", "Some.");
    restated.run("Delete them.").assert_handed_back("the task does not name a.c");
}

#[test]
fn the_middle_of_a_long_task_reaches_the_model() {
    let padding = "They take up room that is needed for other things. ".repeat(9);
    let rig = Rig::changing("delete files", &[("a.log", ""), ("keep.log", "")]).answering(JOBS, &["one job"]);
    let mut rig = rig.answering("files go", &["Files: *.log, not keep.log"]);
    rig.run(format!("Delete the logs. {padding}Spare keep.log. {padding}").as_str()).assert_answered("Deleted a.log.");
    let questions = &rig.script.borrow().questions;
    assert!(questions.iter().all(|question| question.contains("Spare keep.log")), "{questions:?}");
}
