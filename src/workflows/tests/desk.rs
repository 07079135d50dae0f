//! The jobs on tables, documents, logs and folders.

use super::*;

const SALES: (&str, &str) = ("sales.csv", "city,amount\nBern,$10\nOslo,$30\nBern,$20\n");
const BY_CITY: &str =
    "Steps: Add up the amount for each city.\nSELECT city, SUM(amount) AS total FROM sales GROUP BY 1;";

#[test]
fn several_figures_are_queried_one_by_one_and_the_answer_says_what_was_computed() {
    let steps = "Steps: Divide Bern's sum by all.\na = SELECT SUM(amount) FROM sales WHERE city = 'Bern';\n\
                 b = SELECT SUM(amount) FROM sales;\nResult = 100 * a / b";
    let ending = Rig::asked("query", &[SALES])
        .answering("table_query", &[steps; 4])
        .answering("explain", &["Bern's share."])
        .run("Which share has Bern?");
    ending.assert_says("result\n50\n");
    ending.assert_says("In words: Bern's share (amount is in $).");
}

#[test]
fn a_filter_on_a_value_that_no_row_has_goes_back_with_the_value_that_one_has() {
    let count = |city: &str| format!("SELECT COUNT(*) FROM sales WHERE city = '{city}';");
    let (wrong, right) = (count("Berne"), count("Bern"));
    let mut rig = Rig::asked("query", &[SALES]).answering("table_query", &[[&*wrong; 4], [&*right; 4]].concat());
    rig.run("How many in Berne?").assert_says("COUNT(*)\n2");
    assert!(rig.was_shown("there is city = 'Bern'"));
}

#[test]
fn a_question_in_a_folder_of_data_is_computed_from_all_of_it() {
    let records = Vec::from_iter((0..300).map(|n| json!({"name": format!("n{n}"), "size": {"kb": n * 7 % 300}})));
    let nested = json!({"meta": {"v": 1}, "data": {"items": records}}).to_string();
    for files in [&[("d.json", nested.as_str())][..], &[("d.json", &nested), ("notes.txt", "Call Bo.")]] {
        let mut rig = Rig::asked("query", files).answering("table_query", &["SELECT MAX(size_kb) FROM d;"; 4]);
        rig.run("What is the largest size?").assert_says("\n299\n");
    }
    let mut rig = Rig::asked("chat", &[SALES]).answering("table_query", &[BY_CITY; 4]);
    rig.run("Which town brought in the largest takings overall?").assert_says("Query:");
}

#[test]
fn a_change_to_tables_reaches_all_of_their_rows_or_none() {
    let table = |price: &str| format!("\"id\",\"price\"\n{}", format!("\"7\",{price}\n").repeat(200));
    let [a, b] = ["a", "b"].map(|name| format!("SELECT *, price * 2 AS price FROM {name};"));
    let double = |task: &str, queries: &[&str]| {
        let rig = Rig::changing("edit", &[("a.csv", &table("1.25")), ("b.csv", &table("2"))]);
        let rig = rig.answering(TARGETS, &["*.csv"; 4]).answering("to the table", &["changes cells"]);
        let mut rig = rig.answering("table_query", queries).writing(CHANGE, "", &["\"7\",2.5"]);
        (rig.run(task).outcome, rig.scratch.read("a.csv"), rig.scratch.read("b.csv"))
    };
    for task in ["Double the price in a.csv and b.csv.", "Double the price."] {
        assert_eq!(double(task, &[[&*a; 4], [&*b; 4]].concat()), (Outcome::Answered, table("2.5"), table("4")));
        assert_eq!(double(task, &[&*a; 4]), (Outcome::Escalated, table("1.25"), table("2")));
    }
}

#[test]
fn a_comparison_lists_every_change_and_no_other_line_break() {
    let old = "1. Rent. The tenant pays 900 a month, on the first\nworking day of that month.\n\n2. Pets. No pets.\n\n3. Keys. Two keys.\n";
    let new = "1. Rent. The tenant pays 950 a month, on the first working\nday of that month.\n\n3. Keys. Two keys.\n\nSigned in Bern.\n";
    Rig::asked("compare versions", &[("a.txt", old), ("b.txt", new)]).run("Compare a.txt with b.txt.").assert_answered(
        "3 changes from a.txt to b.txt:\n\
         - Changed (line 1): The tenant pays [900 → 950] a month, on the first working day of that month.\n\
         - Removed (line 4): 2. Pets. No pets.\n- Added (line 6): Signed in Bern.",
    );
    let tables = [("a.csv", "id,price,note\n1,3.10,x\n2,5,y\n3,6,z\n"), ("b.csv", "Price;ID\n7;4\n5;2\n3.1;1\n")];
    Rig::asked("compare versions", &tables).run("Compare a.csv with b.csv.").assert_answered(
        "4 changes from a.csv to b.csv:\n- Removed the column note\n- Changed 1: price 3.10 → 3.1\n\
         - Removed the row 3 | 6 | z\n- Added the row 7 | 4",
    );
}

#[test]
fn a_comparison_shows_no_secret() {
    let tables = [("a.csv", "user,password\nann,papaya\n"), ("b.csv", "user,password\nann,quince\n")];
    let mut rig = Rig::asked("compare versions", &tables);
    rig.run("Compare a.csv with b.csv.").assert_says("Changed ann: password [secret:");
    assert!(!rig.has_seen("papaya") && !rig.has_seen("quince"));
}

#[test]
fn an_extracted_value_is_in_its_document_or_its_cell_is_empty() {
    let files =
        [("in/a.txt", "From ACME  Ltd\nDue: 1,250.00\n"), ("in/b.txt", "From =Bolt\n"), ("in/c.pdf", "%PDF-1.4")];
    let rig = Rig::changing("extract fields", &files).answering("Which fields", &["Fields: firm, due"]);
    let replies = ["firm: Acme Ltd\ndue: 250", "due: 1,250.00", "firm: =Bolt\ndue: 90", "due: 91"];
    let mut rig = rig.answering("extract", &replies);
    rig.run("Put firm and due from in/ into out.csv.")
        .assert_says("Not found in in/b.txt: due.\nIts row is empty: can't read in/c.pdf");
    assert_eq!(
        rig.scratch.read("out.csv"),
        "firm,due,source\nACME Ltd,\"1,250.00\",in/a.txt\n'=Bolt,,in/b.txt\n,,in/c.pdf\n"
    );
}

#[test]
fn a_translation_keeps_the_layout_and_what_must_not_change() {
    let text = "# Steps\n\n  - Wait 30 s.\n  - Ask on db-2.\n\n```\nmake all\n```\n1. Stop at 5.\n";
    let replies = ["Schritte", "Warte kurz.", "Warte 30 s.", "x", "x", "x", "Frag auf db-2.", "Halt."];
    let mut rig = Rig::changing("rewrite a text", &[("a.md", text)]).answering("rewrite", &replies);
    rig.run("Put a.md into German as b.md.").assert_says("the paragraphs at lines 9.");
    assert_eq!(
        rig.scratch.read("b.md"),
        "# Schritte\n\n  - Warte 30 s.\n  - Frag auf db-2.\n\n```\nmake all\n```\n1. Stop at 5.\n"
    );
    assert!(rig.was_shown("Keep 30 exactly") && rig.scratch.read("a.md") == text);
}

#[test]
fn a_chart_is_drawn_from_a_query_and_its_labels_stay_text() {
    let sales = ("sales.csv", "city,amount\n<b>Bern,10\nOslo,30\n<b>Bern,20\n");
    let queries = ["SELECT city, amount FROM sales;", BY_CITY, BY_CITY, BY_CITY];
    let mut rig = Rig::changing("draw a chart", &[sales]).answering("table_query", &queries.repeat(2));
    rig.run("Plot sales.csv by city in c.svg.").assert_says("c.svg shows 2 rows as bars");
    assert!(rig.scratch.read("c.svg").contains("&lt;b&gt;Bern"));
    rig.run("Plot sales.csv by city in c.png.").assert_says("Created c.png.");
    assert!(std::fs::read(rig.scratch.path("c.png")).unwrap().starts_with(b"\x89PNG"));
}

#[test]
fn a_report_has_no_figure_that_no_query_gave() {
    let rig = Rig::changing("write a report", &[SALES]).answering("report_questions", &["- What did each city sell?"]);
    let mut rig = rig
        .answering("table_query", &[BY_CITY; 4])
        .answering("report", &["Bern sold 30. That is 45% more. So did Oslo."]);
    rig.run("Write up sales.csv in r.md.").assert_says("Created r.md.");
    assert!(
        rig.scratch.read("r.md").starts_with("Bern sold 30. So did Oslo.\n\n## Queries\n\nWhat did each city sell?")
    );
}

#[test]
fn a_diagnosis_sees_the_worst_and_last_entries_and_the_files_that_they_name() {
    let noise = "2024-01-01 09:00:00 ERROR slow client\n".repeat(200);
    let log = format!(
        "{noise}2024-01-01 10:00:00 FATAL can't open /srv/app/keys/old.pem\n    at start\n2024-01-01 10:00:01 INFO bye\n"
    );
    let files = [("logs/app.log", log.as_str()), ("app/main.ini", "key = keys/old.pem\n"), ("app/keys/new.pub", "")];
    let mut rig = Rig::asked("diagnose", &files).answering(ANSWER, &["Answer: It can't open old.pem."]);
    rig.run("Why is it down?").assert_says("Source: logs/app.log:201:");
    let question = rig.script.borrow().questions.last().unwrap().clone();
    assert!(
        ["at start", "bye", "only: new.pub", "app/main.ini:1"].iter().all(|part| question.contains(part)),
        "{question}"
    );
    assert!(!question.contains("slow client"));
}

#[test]
fn a_folder_is_tidied_in_one_change_that_can_be_undone() {
    let files =
        [("a.JPG", "1"), ("b.jpg", "2"), ("c d.pdf", "3"), ("e.zip", "4"), (".profile", "5"), ("old/f.pdf", "6")];
    let rig =
        Rig::changing("tidy a folder", &files).answering("By what", &["type"]).answering("have to stay", &["*.zip"]);
    let mut rig = rig.answering("folders", &["jpg -> Images\npdf -> Papers"]);
    rig.run("Tidy up, but leave the zip files.")
        .assert_says("Created Images/a.JPG, Images/b.jpg, Papers/c d.pdf. Deleted");
    rig.undo();
    assert!(files.iter().all(|(name, text)| rig.scratch.read(name) == *text));
}

#[test]
fn a_capable_model_can_save_and_compare() {
    let save = |to: &str| {
        call("save_query", json!({"paths": ["sales.csv"], "query": "SELECT * FROM sales LIMIT 2", "to": to}))
    };
    let compare = call("compare_files", json!({"old": "sales.csv", "new": "two.csv"}));
    let mut rig = Rig::new(&[SALES], [save("two.csv"), save("sales.csv"), compare, answer("Done.")]);
    assert_eq!(rig.run("Go.").statuses(), [Status::Ok, Status::Error, Status::Ok]);
    assert!(
        rig.scratch.read("two.csv") == "city,amount\nBern,$10\nOslo,$30\n"
            && rig.has_seen("Removed the row Bern | $20")
    );
}
