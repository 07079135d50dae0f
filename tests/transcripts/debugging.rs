use super::*;

const FILES: [(&str, &str); 3] = [
    (
        "rates.py",
        r#"def parse(text):
    rates = {}
    for line in text.split("\n"):
        code, rate = line.split("=")
        rates[code] = float(rate)
    return rates


def convert(amount, code, path="rates.txt"):
    with open(path, encoding="utf-8", newline="") as file:
        return round(amount * parse(file.read())[code], 2)
"#,
    ),
    ("rates.txt", "\u{feff}USD = 1,10\r\nGBP = 0,85\r\n"),
    (
        "test_rates.py",
        r#"import unittest

from rates import convert


class Rates(unittest.TestCase):
    def test_dollars(self):
        self.assertEqual(convert(10, "USD"), 11.0)
"#,
    ),
];

#[test]
fn a_debugging_session_with_ten_failing_commands() {
    let tests = || shell("python3 -m unittest");
    let steps = vec![
        fails(shell("./run_tests.sh"), "No such file"),
        fails(shell("make test"), "No rule to make target"),
        fails(tests(), "could not convert string to float"),
        fails(shell("python3 -c 'import rates; rates.convert(1, \"GBP\")'"), "ValueError"),
        fails(shell("grep -c '[0-9]\\.[0-9]' rates.txt"), "0"),
        works(edit("rates.py", "float(rate)", "float(rate.replace(\",\", \".\"))"), "Changed"),
        fails(tests(), "not enough values to unpack"),
        works(edit("rates.py", "split(\"\\n\")", "splitlines()"), "Changed"),
        fails(tests(), "KeyError: 'USD'"),
        works(edit("rates.py", "rates[code] =", "rates[code.strip()] ="), "Changed"),
        fails(tests(), "KeyError: 'USD'"),
        fails(shell("grep '^USD' rates.txt"), "exit status: 1"),
        fails(
            shell(
                "python3 -c 'import rates; assert 0, list(rates.parse(open(\"rates.txt\", encoding=\"utf-8\").read()))'",
            ),
            "\\ufeffUSD",
        ),
        works(shell("head -c 3 rates.txt | od -An -tx1"), "ef bb bf"),
        works(edit("rates.py", "\"utf-8\"", "\"utf-8-sig\""), "Changed"),
        works(tests(), "OK"),
    ];
    assert_eq!(steps.iter().filter(|(_, status, _)| *status == "error").count(), 10);
    let conclusion = "The file has decimal commas, spaces and a byte-order mark. The parser now takes all three.";
    let (_, added) = play(&FILES, "Conversion broke when finance sent new rates. Fix it.", steps, conclusion);
    assert!(added.starts_with("Tested: ") && added.contains("failed before, and passes now"), "{added}");
}
