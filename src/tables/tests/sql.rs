use super::{Database, answer, csv, failure, open, rows};
use crate::tables::Value;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

const ENDLESS: &str = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)";

fn table() -> Database {
    csv("name,won,played,year,active\nAda,1,2,1994,True\nBo,3,4,1998,False\nCy,8,16,2003,True\n")
}

#[test]
fn nothing_but_one_select_runs() {
    let table = table();
    for sql in [
        "DELETE FROM t",
        "SELECT 1; DROP TABLE t",
        "WITH a AS (SELECT 1) UPDATE t SET won = 0",
        "ATTACH ':memory:' AS other",
        "PRAGMA query_only = OFF",
        "SELECT * FROM pragma_database_list",
        "",
    ] {
        assert!(failure(&table, sql).contains("only one SELECT"), "{sql}");
    }
    assert!(failure(&table, "SELECT load_extension('none')").contains("not authorized"));
    assert_eq!(answer(&table, "-- all wins\nSELECT sum(won) FROM t; "), "12");
    assert!(table.describe("").is_ok());
}

#[test]
fn a_wrong_name_is_an_error_that_lists_the_right_ones() {
    for sql in ["SELECT \"wins\" FROM t", "SELECT won FROM games"] {
        assert!(failure(&table(), sql).ends_with("Table t has the columns row, name, won, played, year, active."));
    }
}

#[test]
fn division_keeps_fractions_unless_it_makes_groups() {
    let table = table();
    assert_eq!(
        rows(&table, "SELECT won / played, 'a/b' FROM t LIMIT 1").to_string(),
        "won / played | 'a/b'\n0.5 | a/b"
    );
    assert_eq!(answer(&table, "SELECT sum(won) / 8 FROM t"), "1.5");
    assert_eq!(answer(&table, "SELECT (year / 10) * 10, count(*) FROM t GROUP BY 1"), "1990 | 2; 2000 | 1");
    assert_eq!(answer(&table, "SELECT won / 2 FROM t GROUP BY name"), "0.5; 1.5; 4");
    assert_eq!(answer(&table, "SELECT won / 2 FROM t ORDER BY won LIMIT 1 OFFSET (SELECT count(*) FROM t) / 2"), "1.5");
    assert_eq!(answer(&table, "SELECT (SELECT won FROM t LIMIT 1) / 2"), "0.5");
}

#[test]
fn a_result_that_is_not_to_be_believed_gets_an_objection() {
    let files = [("sales.csv", &b"city,n\nOslo (NO),1\n,5\n,6\n"[..]), ("returns.csv", b"day\n2024-01-01\n")];
    let database = super::try_open(&files).unwrap();
    for (sql, question, objection) in [
        ("SELECT city, sum(n) FROM sales GROUP BY 1 ORDER BY 2 DESC", "", "have no city"),
        ("SELECT 100 * sum(n) / count(*) FROM sales", "", "over 100%"),
        ("SELECT count(*) FROM sales WHERE city = 'Oslo'", "", "there is city = 'Oslo (NO)'"),
        ("SELECT n FROM sales WHERE city < 'Rome'", "", "by the alphabet"),
        ("SELECT 1 + (SELECT n FROM sales)", "", "several rows as one value"),
        ("SELECT 62 - 50 FROM sales", "", "typed in"),
        ("SELECT sum(n) FROM sales", "Sales less returns?", "ignores the table returns"),
    ] {
        let found = database.query(sql, question, 9, &AtomicBool::new(false)).unwrap().objections;
        assert!(found.concat().contains(objection), "{sql}: {found:?}");
    }
    let most = "SELECT city, count(*) FROM t GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 1";
    assert_eq!(rows(&csv("city,n\nOslo,1\nRome,5\n"), most).doubts, ["it is a tie with Rome"]);
    assert!(rows(&database, "SELECT sum(n) FROM sales WHERE city LIKE 'oslo%'").objections.is_empty());
}

#[test]
fn names_that_are_also_words_of_sql_keep_their_meaning() {
    let table = open("month.csv", "day,offset\n2020-01-05,7\n");
    assert_eq!(answer(&table, "SELECT offset / 2, year(day) year FROM month"), "3.5 | 2020");
}

#[test]
fn the_extra_functions_work() {
    let table = table();
    for (expression, expected) in [
        ("median(won), percentile(won, 0.25), percentile(won, 75)", "3 | 2 | 5.5"),
        ("variance(won), stddev(won), corr(won, -won)", "13 | 3.605551275 | -1"),
        ("sum(name REGEXP '^[ab]'), sum(name LIKE 'c%'), sum(name = 'ADA'), sum(active = TRUE)", "2 | 1 | 1 | 2"),
        (
            "regexp_extract('took 15 ms', '(\\d+) ms'), regexp_extract('a1', '\\d'), regexp_extract(NULL, 'a')",
            "15 | 1 | NULL",
        ),
        ("split_part('a-b-c', '-', 2)", "b"),
        ("year('2024-03-09'), month('9 March 2024'), hour('14:05')", "2024 | 3 | 14"),
        ("floor(-1.5), ceil(1.2), sqrt(9), power(2, 10)", "-2 | 2 | 3 | 1024"),
    ] {
        assert_eq!(answer(&table, &format!("SELECT {expression} FROM t LIMIT 1")), expected);
    }
}

#[test]
fn a_query_is_bounded() {
    let table = table();
    let result = rows(&table, &format!("{ENDLESS} SELECT i FROM n"));
    assert!(result.is_cut && result.rows.len() == 200);
    assert!(failure(&table, "SELECT zeroblob(900000000)").contains("too big"));

    let stop = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            std::thread::sleep(Duration::from_millis(50));
            stop.store(true, Ordering::Relaxed);
        });
        let error = table.query(&format!("{ENDLESS} SELECT count(*) FROM n"), "", 200, &stop).unwrap_err();
        assert_eq!(error.to_string(), "the query was stopped");
    });
    assert_eq!(answer(&table, "SELECT count(*) FROM t"), "3");
}

#[test]
fn reals_are_shown_without_noise() {
    for (number, text) in [
        (0.1 + 0.2, "0.3"),
        (2.0 / 3.0, "0.6666666667"),
        (1200.0, "1200"),
        (-0.0, "0"),
        (0.000_012_5, "0.0000125"),
        (12_345_678_901.25, "12345678901.25"),
        (6.02e23, "6.02e23"),
    ] {
        assert_eq!(Value::Real(number).to_string(), text);
    }
}

#[test]
fn one_date_less_another_is_in_days() {
    let database = csv("from_day,to_day\n2023-12-30,2024-01-02\n2024-01-01,2024-03-01\n");
    assert_eq!(answer(&database, "SELECT to_day - from_day FROM t"), "3; 60");
    assert_eq!(answer(&database, "SELECT MAX(t.to_day) - DATE(MIN(from_day)) FROM t"), "62");
}

#[test]
fn the_query_pattern_admits_only_real_columns() {
    let pattern = csv("city,amount\nBern,2\nOslo,3\n").query_pattern();
    let pattern = regex::Regex::new(&format!("^{pattern}$")).unwrap();
    assert!(pattern.is_match("SELECT city, SUM(amount) AS total FROM t WHERE city <> 'It''s' GROUP BY 1 LIMIT 1;"));
    assert!(!pattern.is_match("SELECT price FROM t;"));
}

#[test]
fn the_words_of_a_text_can_be_counted() {
    let database = open("essay.md", "One  two three.\n\nFour five.\n");
    assert_eq!(answer(&database, "SELECT SUM(word_count(text)) FROM essay"), "5");
}
