use super::{Database, answer, load};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use std::sync::atomic::AtomicBool;

fn exported_bytes(database: &Database, sql: &str, name: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    database.export(sql, &folder.path().join(name), &AtomicBool::new(false)).unwrap();
    std::fs::read(folder.path().join(name)).unwrap()
}

fn exported(files: &[(&str, &str)], sql: &str, name: &str) -> String {
    let files = Vec::from_iter(files.iter().map(|(name, content)| (*name, content.as_bytes())));
    String::from_utf8(exported_bytes(&load(&files, true).unwrap(), sql, name)).unwrap()
}

#[test]
fn a_cell_is_copied_as_it_is_written_through_any_query() {
    let jan = ("jan.csv", "Id,Rate,Born,At\n12A,3.10,03/25/65,2024-01-05T10:00:00-08:00\n7,3.1,,NA\n");
    let files = [jan, ("feb.csv", "Id,Rate,Born,At\n\"9\",2.50,01/31/70,\n")];
    for (sql, expected) in [
        ("SELECT * FROM jan UNION ALL SELECT * FROM feb", format!("{}\"9\",2.50,01/31/70,\n", jan.1)),
        ("SELECT rate FROM jan WHERE id = '7'", "Rate\n3.1\n".into()),
        ("SELECT f.id x, j.rate AS r, j.rate * 2 FROM jan j, feb f LIMIT 1", "x,r,j.rate * 2\n\"9\",3.10,6.2\n".into()),
        ("WITH a AS (SELECT rate AS r FROM feb) SELECT r FROM a WHERE r IN (SELECT rate FROM feb)", "r\n2.50\n".into()),
        ("SELECT DISTINCT rate FROM jan", "Rate\n3.10\n".into()),
    ] {
        assert_eq!(exported(&files, sql, "out.csv"), expected, "{sql}");
    }
    let codes = [("t.csv", "id,city\naB3x,Oslo\nAb3X,oslo\naB3x,OSLO\n")];
    assert_eq!(exported(&codes, "SELECT DISTINCT id, city FROM t", "out.csv"), "id,city\naB3x,Oslo\nAb3X,oslo\n");
    let prices = [("t.csv", "id;price\n1;1,50\n2;2,25\n3;NA\n")];
    let doubled = "SELECT *, CASE WHEN id > 1 THEN price * 2 ELSE price END AS price FROM t";
    assert_eq!(exported(&prices, doubled, "t.csv"), "id;price\n1;1,50\n2;4,5\n3;NA\n");
}

#[test]
fn json_keeps_its_types_and_its_nesting() {
    let rows = "{\"ok\":true,\"zip\":\"12345\",\"user\":{\"id\":1.10,\"tags\":[\"a\"]},\"x\":null}\n{\"ok\":false,\"zip\":\"\"}\n";
    assert_eq!(exported(&[("t.jsonl", rows)], "SELECT * FROM t", "out.jsonl"), rows);
    assert_eq!(
        exported(&[("t.jsonl", rows)], "SELECT zip, user_id FROM t WHERE ok", "out.csv"),
        "zip,user.id\n12345,1.10\n"
    );
}

/// Each table is written in a random locale and format. A workbook and JSON are made by exporting it.
#[test]
fn generated_tables_come_back_as_written_and_add_up() {
    let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(25);
    for _ in 0..60 {
        let locales =
            [(",", "", "."), (",", ",", "."), (";", ".", ","), (";", " ", ","), ("\t", "'", "."), ("|", "", ",")];
        let (separator, thousands, point) = *locales.choose(&mut random).unwrap();
        let dates = *["%F", "%d.%m.%Y", "%m/%d/%Y", "%d/%m/%Y", "%-d %b %Y"].choose(&mut random).unwrap();
        let (missing, quotes_all) = (*["", "NA", ":", "-"].choose(&mut random).unwrap(), random.random_bool(0.3));
        let line = |cells: &[&str]| {
            let quoted = |cell: &&str| {
                if quotes_all || cell.contains([separator.as_bytes()[0] as char, '"']) {
                    format!("\"{}\"", cell.replace('"', "\"\""))
                } else {
                    cell.to_string()
                }
            };
            Vec::from_iter(cells.iter().map(quoted)).join(separator) + "\n"
        };
        let (mut text, mut amounts, mut days) = (line(&["Code", "Name", "Day", "Amount"]), Vec::new(), Vec::new());
        for row in 0..random.random_range(8..30) {
            let cents = (row == 0 || random.random_bool(0.7)).then(|| random.random_range(100_000..90_000_000_i64));
            let amount = cents.map_or(missing.into(), |cents| {
                format!("{}{thousands}{:03}{point}{:02}", cents / 100_000, cents / 100 % 1000, cents % 100)
            });
            let day = jiff::civil::Date::new(
                2000 + row,
                random.random_range(1..13),
                if row == 0 { 28 } else { random.random_range(1..29) },
            )
            .unwrap();
            let name = *["Zoë", "北京", "a, b", "say \"hi\"", "Total Recall"].choose(&mut random).unwrap();
            text += &line(&[&format!("{row:03}"), name, &day.strftime(dates).to_string(), &amount]);
            amounts.extend(cents.map(|cents| (cents, row)));
            days.push(day.to_string());
        }
        amounts.sort_unstable();
        let sum: i64 = amounts.iter().map(|(cents, _)| cents).sum();
        let name = if separator == "\t" { "t.tsv" } else { "t.csv" };
        let source = load(&[(name, text.as_bytes())], true).unwrap();
        for name in [name, "t.json", "t.jsonl", "t.xlsx"] {
            let bytes = exported_bytes(&source, "SELECT * FROM t", name);
            let copy = load(&[(name, &bytes)], true).unwrap();
            if name.ends_with("sv") {
                assert_eq!(String::from_utf8_lossy(&bytes), text);
            } else if name != "t.xlsx" || !thousands.is_empty() {
                assert_eq!(copy.texts().unwrap()[0].1, source.texts().unwrap()[0].1, "{name}\n{text}");
            }
            let figures = "SELECT round(sum(amount) * 100), count(amount), count(*), max(day) FROM t";
            assert_eq!(
                answer(&copy, figures),
                format!("{sum} | {} | {} | {}", amounts.len(), days.len(), days[days.len() - 1]),
                "{name}\n{text}"
            );
            assert_eq!(answer(&copy, "SELECT code FROM t ORDER BY amount LIMIT 1"), format!("{:03}", amounts[0].1));
        }
    }
}
