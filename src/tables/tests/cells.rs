use super::{answer, csv, doubts, failure, open};

/// A table with the one column `x`, parted by tabs so that the format suggests no decimal mark.
fn column(values: &[&str]) -> super::Database {
    let rows: Vec<String> = values.iter().map(|value| format!("a\t{value}\n")).collect();
    open("t.tsv", &format!("name\tx\n{}", rows.concat()))
}

#[test]
fn every_spelling_of_a_number_gives_the_same_figures() {
    for values in [
        ["1234.5", "-20", "NA"],
        ["1,234.50", "(20)", "-"],
        ["1.234,50 €", "−20,00 €", "n/a"],
        ["１２３４．５", "－２０", ""],
        ["1 234,5", "20-", ""],
        ["CHF 1'234.50", "CHF -20", "null"],
        ["$1,234.50", "-$20.00", "#N/A"],
        ["1234.5%", "-20 %", "?"],
        ["1.2345E+03", "-2e1", "NaN"],
        ["1,234.5[4]", "-20*", "—"],
    ] {
        let table = column(&values);
        assert_eq!(answer(&table, "SELECT sum(x), max(x), count(x) FROM t"), "1214.5 | 1234.5 | 2", "{values:?}");
        assert_eq!(doubts(&table, "SELECT x FROM t"), "");
    }
}

#[test]
fn every_spelling_of_a_date_gives_iso() {
    for values in [
        ["2024-03-02", "2024-12-25"],
        ["2024/3/2", "2024/12/25"],
        ["02/03/2024", "25/12/2024"],
        ["3/2/24", "12/25/24"],
        ["02.03.2024", "25.12.2024"],
        ["2 March 2024", "25th Dec 2024 (holiday)"],
        ["Saturday, March 2, 2024", "25-Dec-24"],
        ["2024年3月2日", "2024-12-25T00:00:00Z"],
    ] {
        assert_eq!(answer(&column(&values), "SELECT x FROM t"), "2024-03-02; 2024-12-25", "{values:?}");
    }
    let times = column(&["12/25/2024 1:05 PM", "12/26/2024 12:30 AM"]);
    assert_eq!(answer(&times, "SELECT x FROM t"), "2024-12-25 13:05:00; 2024-12-26 00:30:00");
}

#[test]
fn an_ambiguous_column_is_doubted_only_where_it_is_used() {
    let table = csv("day;amount;name\n01/02/2024;1.234;a\n03/04/2024;2.500;b\n");
    assert!(doubts(&table, "SELECT max(day) FROM t").contains("column day, 01/02/2024"));
    assert!(doubts(&table, "SELECT name FROM t ORDER BY amount").contains("column amount, the mark in 1.234"));
    assert_eq!(doubts(&table, "SELECT name FROM t"), "");
    assert!(doubts(&column(&["1,234", "5,678"]), "SELECT x FROM t").contains("1,234"));
}

#[test]
fn other_columns_and_late_rows_settle_a_spelling() {
    let table = csv("start;stop;amount;rate\n01/02/2024;25/02/2024;1.234;0,5\n");
    assert_eq!(answer(&table, "SELECT start, amount FROM t"), "2024-02-01 | 1234");
    assert_eq!(doubts(&table, "SELECT * FROM t"), "");

    let mut values = vec!["1,500"; 3000];
    values.push("0,5");
    assert_eq!(answer(&column(&values), "SELECT sum(x) FROM t"), "4500.5");
}

#[test]
fn codes_stay_text() {
    for values in [["00501", "10001"], ["1.2.10", "1.3.11"], ["192.168.100.200", "10.100.100.100"], ["21-7", "3-10"]] {
        assert_eq!(answer(&column(&values), "SELECT x FROM t"), values.join("; "));
    }
    let names = column(&["Oslo", "Ｏｓｌｏ", "Oslo."]);
    assert!(
        answer(&names, "SELECT count(DISTINCT x) FROM t") == "2"
            && doubts(&names, "SELECT x FROM t").contains("'Oslo.'")
    );
    let ids = column(&["1234567890123456789", "1234567890123456788", "1.23457E+18"]);
    assert_eq!(answer(&ids, "SELECT count(DISTINCT x) FROM t"), "3");
    assert_eq!(answer(&column(&["08", "09", "10", "17"]), "SELECT count(*) FROM t WHERE x >= 9"), "3");
}

#[test]
fn text_is_never_zero_and_never_compared_with_a_number() {
    for mark in [":", "n.d."] {
        assert_eq!(answer(&column(&[&[mark; 6][..], &["40.5", "9.5"]].concat()), "SELECT avg(x) FROM t"), "25");
    }
    assert_eq!(answer(&column(&["true", "False"]), "SELECT sum(x), sum(x = 'true') FROM t WHERE x"), "1 | 1");
    for sql in [
        "SELECT sum(x) FROM t",
        "SELECT 1 FROM t a WHERE a.x > 3",
        "SELECT 1 FROM t WHERE NOT x",
        "SELECT (SELECT x FROM t) - 1",
    ] {
        assert!(failure(&column(&["yes", "no"]), sql).contains("column x is text"), "{sql}");
    }
    for sql in ["SELECT 1 FROM t WHERE x > '2024-01-15'", "SELECT strftime('%Y', x) FROM t"] {
        assert!(failure(&column(&["45306", "45310"]), sql).contains("serial dates"), "{sql}");
    }
    assert!(failure(&column(&["a", "b"]), "SELECT max(x) - min(x) FROM t").contains("column x is text"));
    assert_eq!(
        answer(&column(&["2024-01-15"]), "SELECT strftime('%Y', x) = 2024, 2 > substr(x, 6, 2) FROM t"),
        "1 | 1"
    );
    assert!(failure(&column(&["2024-01-15"]), "SELECT 1 FROM t WHERE x > 2020").contains("holds dates"));
}

#[test]
fn a_year_of_two_digits_is_not_far_ahead_and_times_are_ordered_by_the_moment() {
    let born = column(&["03/25/65"]);
    assert!(
        answer(&born, "SELECT x FROM t") == "1965-03-25" && doubts(&born, "SELECT x FROM t").contains("four digits")
    );
    let times = column(&["2024-03-09T23:00:00-08:00", "2024-03-10T06:30:00Z"]);
    assert_eq!(answer(&times, "SELECT row, x FROM t ORDER BY x LIMIT 1"), "2 | 2024-03-09 22:30:00");
}

#[test]
fn a_stray_word_neither_wins_nor_counts_as_zero() {
    let table = column(&["10", "9", "pending", "20"]);
    assert_eq!(answer(&table, "SELECT max(x), avg(x) FROM t"), "20 | 13");
    assert_eq!(answer(&table, "SELECT row FROM t WHERE x_text = 'pending'"), "3");
    assert!(doubts(&table, "SELECT avg(x) FROM t").contains("'pending'"));
}

#[test]
fn untidy_numbers_can_be_computed_with() {
    assert_eq!(answer(&column(&["12 km", "9 km", "1,200.5 km"]), "SELECT max(x) FROM t"), "1200.5");
    assert_eq!(answer(&column(&["2:31.5", "59.5", "1:00:00"]), "SELECT x_num FROM t"), "151.5; 59.5; 3600");
    assert_eq!(answer(&column(&["12 km", "900 m"]), "SELECT sum(x) FROM t"), "12.9");
    assert!(doubts(&column(&["12 km", "9 kg"]), "SELECT sum(x) FROM t").contains("not converted"));

    let places = column(&["3rd", "11th (q)", "1st", "DNF"]);
    assert_eq!(answer(&places, "SELECT x FROM t ORDER BY x_num DESC LIMIT 1"), "11th (q)");
    assert_eq!(answer(&places, "SELECT max(x) FROM t"), "11");
    assert_eq!(doubts(&places, "SELECT row FROM t WHERE x = '1st'"), "");
}
