use super::{Database, Kind, Source, answer, doubts, failure, open, try_open};
use rusqlite::Connection;
use std::io::{Cursor, Write};
use std::sync::atomic::AtomicBool;

#[test]
fn every_shape_of_json_gives_the_same_table() {
    for content in [
        r#"[{"user": {"name": "Ada"}, "size": 1.234}, {"size": 2, "user": {"name": "Bo"}, "tags": [1]}]"#,
        r#"{"ok": true, "data": {"items": [{"userName": "Ada", "size": 1.234}, {"userName": "Bo", "size": "2"}]}}"#,
        "{\"user_name\": \"Ada\", \"size\": 1.234}\n\n{\"user_name\": \"Bo\", \"size\": 2, \"x\": NaN}\n",
        r#"{"user_name": ["Ada", "Bo"], "size": [1.234, 2]}"#,
        r#"{"a": {"user_name": "Ada", "size": 1.234}, "b": {"user_name": "Bo", "size": 2}}"#,
        r#"[["user name", "size"], ["Ada", 1.234], ["Bo", 2]]"#,
    ] {
        for name in ["t.json", "t.txt"] {
            assert_eq!(
                answer(&open(name, content), "SELECT user_name, size FROM t"),
                "Ada | 1.234; Bo | 2",
                "{content}"
            );
        }
    }
}

#[test]
fn a_list_inside_a_record_is_a_table_that_joins_it() {
    let orders =
        r#"{"shop": {"orders": [{"id": "a", "items": [{"n": 2}, {"n": 9}]}, {"id": "b", "items": [{"n": 5}]}]}}"#;
    let database = open("t.json", orders);
    assert!(database.describe("").unwrap().ends_with("Joins: t_items.t_row = t.row"));
    assert_eq!(answer(&database, "SELECT id, sum(n) FROM t JOIN t_items ON t_row = t.row GROUP BY 1"), "a | 11; b | 5");
}

#[test]
fn a_merged_label_is_in_each_of_its_rows_and_what_a_workbook_hides_is_named() {
    let (mut book, plain) = (rust_xlsxwriter::Workbook::new(), Default::default());
    let sheet = book.add_worksheet();
    sheet.write_row(0, 0, ["Region", "Sales", "Bonus", "Twice"]).unwrap().write_column(1, 1, [10, 20, 30]).unwrap();
    sheet.merge_range(1, 0, 3, 0, "North", &plain).unwrap().merge_range(1, 2, 3, 2, "", &plain).unwrap();
    sheet.write(1, 2, 7).unwrap().write_formula(1, 3, "=B2*2").unwrap();
    book.add_worksheet().set_name("Old").unwrap().set_hidden(true).write_column(0, 0, ["name", "x"]).unwrap();
    let mut parts = zip::ZipArchive::new(Cursor::new(book.save_to_buffer().unwrap())).unwrap();
    let mut uncomputed = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for index in 0..parts.len() {
        let part = parts.by_index(index).unwrap();
        uncomputed
            .start_file_from_path(part.enclosed_name().unwrap(), zip::write::SimpleFileOptions::default())
            .unwrap();
        uncomputed
            .write_all(std::io::read_to_string(part).unwrap().replace("</f><v>0</v>", "</f><v/>").as_bytes())
            .unwrap();
    }
    let book = try_open(&[("t.xlsx", uncomputed.finish().unwrap().get_ref())]).unwrap();
    assert_eq!(answer(&book, "SELECT region, sum(sales), sum(bonus) FROM t GROUP BY 1"), "North | 60 | 7");
    assert!(doubts(&book, "SELECT twice FROM t").contains("1 formula with no stored value"));
    assert!(doubts(&book, "SELECT * FROM t_old").contains("hidden"));
}

#[test]
fn json_lines_report_what_they_skip() {
    let table = open("t.log", "{\"a\": [1, 2]}\nstarting\n{\"a\": [3]}\n");
    assert_eq!(table.kind(), Kind::Table);
    assert_eq!(answer(&table, "SELECT sum(value) FROM t, json_each(t.a)"), "6");
    assert!(doubts(&table, "SELECT count(*) FROM t").contains("line 2"));
}

#[test]
fn a_file_with_no_telling_name_is_judged_by_content() {
    for (content, kind) in [
        ("city,sales\nOslo,10\nRome,20\n", Kind::Table),
        ("1\n2\n3\n", Kind::Table),
        ("2024-01-02 10:00:00,123 INFO up\n2024-01-02 10:00:01,456 INFO down\n", Kind::Log),
        ("Dear Ada, thank you.\nAs ever, Bo.\n", Kind::Log),
        ("[1] started\n[2] stopped\n", Kind::Log),
    ] {
        assert_eq!(open("input", content).kind(), kind, "{content}");
    }
}

#[test]
fn a_file_that_cannot_be_read_is_named_with_the_cause() {
    for (name, content, cause) in [
        ("a.csv", &b" \n"[..], "empty"),
        ("a.json", b"[{\"a\": 1},, 2]", "not valid JSON"),
        ("a.xlsx", b"PK\x03\x04 and no more", "can't be read"),
        ("a.db", b"SQLite format 3\0 and no more", "SQLite"),
        ("a.csv", b"\x89PNG\0\0", "binary"),
    ] {
        let message = try_open(&[(name, content)]).err().unwrap().to_string();
        assert!(message.starts_with(name) && message.contains(cause), "{message}");
    }
}

#[test]
fn each_sheet_is_a_table() {
    let text = |text: &str| {
        format!(r#"<table:table-cell office:value-type="string"><text:p>{text}</text:p></table:table-cell>"#)
    };
    let sheet = |name: &str, amount: f64| {
        format!(
            r#"<table:table table:name="{name}"><table:table-row>{}</table:table-row><table:table-row
            >{}{}</table:table-row><table:table-row><table:table-cell
            office:value-type="date" office:date-value="2024-02-01"/><table:table-cell
            office:value-type="float" office:value="{amount}"/></table:table-row></table:table>"#,
            text("Ledger"),
            text("Day"),
            text("Amount")
        )
    };
    let content =
        format!("<office:document-content>{}{}</office:document-content>", sheet("Q1", 1.234), sheet("Q2", 5.0));
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, part) in [
        ("mimetype", "application/vnd.oasis.opendocument.spreadsheet"),
        ("META-INF/manifest.xml", "<manifest:manifest/>"),
        ("content.xml", &content),
    ] {
        archive.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(part.as_bytes()).unwrap();
    }
    let book = try_open(&[("book.ods", archive.finish().unwrap().get_ref())]).unwrap();
    assert_eq!(answer(&book, "SELECT day, amount FROM book_q1"), "2024-02-01 | 1.234");
    assert_eq!(answer(&book, "SELECT amount FROM book_q2"), "5");
}

#[test]
fn an_sqlite_file_is_read_and_left_as_it_was() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("shop #1?.db");
    let writer = Connection::open(&path).unwrap();
    let setup = r#"PRAGMA journal_mode = WAL; CREATE TABLE city (id INTEGER PRIMARY KEY);
        CREATE TABLE "Order" ("Item Name" TEXT, cityId INTEGER REFERENCES city);
        INSERT INTO "Order" VALUES ('Lamp', NULL)"#;
    writer.execute_batch(setup).unwrap();
    let files = || {
        let paths = std::fs::read_dir(folder.path()).unwrap().map(|entry| entry.unwrap().path());
        std::collections::BTreeSet::from_iter(paths.map(|path| (std::fs::read(&path).unwrap(), path)))
    };
    let check = || {
        let before = files();
        let source = Source { name: "shop.db".into(), path: path.clone() };
        let shop = Database::open(&[source], &AtomicBool::new(false)).unwrap();
        assert_eq!(answer(&shop, "SELECT count(*) FROM order_data WHERE item_name = 'lamp'"), "1");
        assert!(shop.describe("").unwrap().contains("Joins: order_data.city_id = city.id"));
        assert!(failure(&shop, "WITH a AS (SELECT 1) DELETE FROM file_0.city").contains("only one SELECT"));
        assert!(files() == before);
    };
    check();
    drop(writer);
    check();
}

#[test]
fn damaged_text_never_causes_a_panic() {
    let samples = [
        "Title\ncity;day;sales\n\"Zürich\";1.2.2024 9:05 PM;(1.234,5 €)\n北京;3 März 24;2:31,5[1]\nTotal;;7\n",
        "Mar  9 14:00:05 é sshd[1]: error: a=é ::1\n\
         20240309-14:0:5:7|é\nE0309 14:00:05 é\n[09/Mar/2024:14:00:05 -0700] \"-\" 400 0\n",
    ];
    for (sample, name) in samples.into_iter().zip(["t.csv", "t.log"]) {
        for (place, letter) in sample.char_indices() {
            let (before, after) = (&sample[..place], &sample[place + letter.len_utf8()..]);
            for text in [before.to_string(), format!("{before}{after}"), format!("{before}é{after}")] {
                if let Ok(database) = try_open(&[(name, text.as_bytes())]) {
                    database.describe("Zürich 北京").unwrap();
                }
            }
        }
    }
}
