use super::*;
use serde_json::json;

/// Three parts of a hundred functions, with five lines to each.
fn module() -> String {
    let function = |number: usize| {
        let verb = ["parse", "check", "write"][number / 100];
        let call =
            if number.is_multiple_of(100) { "record".into() } else { format!("{verb}_field_{}(record)", number - 1) };
        format!(
            "def {verb}_field_{number}(record):\n    \"\"\"Will {verb} field {number} of a shipping record, after the one before.\"\"\"\n    earlier = {call}\n    return dict(earlier, step={number})\n\n"
        )
    };
    (0..300).map(function).collect()
}

#[test]
fn a_tour_of_a_file_of_1500_lines() {
    let page = |start: usize| call("read_file", json!({"path": "records.py", "offset": start, "limit": 500}));
    let steps = vec![
        works(read("records.py"), "\n500\t\n501\tdef check_field_100"),
        works(page(501), "999\t    return dict(earlier, step=199)"),
        works(page(1001), "1499\t    return dict(earlier, step=299)"),
        works(call("grep", json!({"pattern": "earlier = record$"})), "records.py:1003"),
        works(shell("grep -o '^def [a-z]*' records.py | uniq -c"), "100 def write"),
        works(
            call("read_file", json!({"path": "records.py", "start": 1, "count": 10})),
            "8\t    earlier = parse_field_0",
        ),
    ];
    let conclusion =
        "It has three chains of 100 functions: parsing from line 1, checking from 501, and writing from 1001.";
    let (_, added) = play(&[("records.py", &module())], "Walk me through records.py.", steps, conclusion);
    assert!(!added.contains("Changed"), "{added}");
}
