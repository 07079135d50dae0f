use super::*;
use serde_json::json;

/// A year of deliveries from three depots. Those from the west slow down in the second half.
fn deliveries() -> String {
    let row = |number: usize| {
        let (depot, month) = (["north", "south", "west"][number % 3], number / 90 + 1);
        let days = 2 + number / 3 % 3 + if depot == "west" && month > 6 { 4 } else { 0 };
        format!("{number},{depot},2030-{month:02}-{:02},{days}\n", number % 28 + 1)
    };
    "id,depot,sent,days\n".to_owned() + &(0..1080).map(row).collect::<String>()
}

const BY_MONTH: &str = r#"cat >/tmp/months.py <<'END'
import collections, csv, statistics
days = collections.defaultdict(list)
for row in csv.DictReader(open("deliveries.csv")):
    days[row["sent"][:7], row["depot"]].append(int(row["days"]))
for (month, depot), values in sorted(days.items()):
    print(f"| {month} | {depot} | {statistics.mean(values):.1f} |")
END
python3 /tmp/months.py | tee /tmp/table.md"#;

const REPORT: &str = "# Delivery times in 2030\n\nA delivery took 3.0 days from each depot until June. From July the west \
    depot took 7.0 days, and the others stayed at 3.0. All 180 deliveries of over four days came from there.\n\n\
    | month | depot | mean days |\n| --- | --- | --- |\n";

#[test]
fn an_analysis_with_a_report() {
    let query = |sql: &str| call("query_tables", json!({"paths": ["deliveries.csv"], "sql": sql}));
    let steps = vec![
        works(shell("head -n 3 deliveries.csv; wc -l deliveries.csv"), "1081"),
        works(query("SELECT depot, avg(days) FROM deliveries GROUP BY depot"), "west"),
        fails(query("SELECT carrier, avg(days) FROM deliveries GROUP BY carrier"), "carrier"),
        works(shell(BY_MONTH), "| 2030-07 | west | 7.0 |"),
        works(query("SELECT depot, count(*) FROM deliveries WHERE days > 4 GROUP BY depot"), "180"),
        works(write("report.md", REPORT), "Created"),
        works(shell("cat /tmp/table.md >>report.md"), "printed nothing"),
        works(read("report.md"), "| 2030-12 | west | 7.0 |"),
    ];
    let task = "Customers say that we got slower. Look into it, and write report.md.";
    let conclusion = "Only the west depot got slower: from 3.0 to 7.0 days, since July.";
    let (place, added) = play(&[("deliveries.csv", &deliveries())], task, steps, conclusion);
    assert_eq!((&*added, place.read("report.md").lines().count()), ("Created report.md.", 42));
}
