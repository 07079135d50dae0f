//! Compares the value that a program printed with one that a person wrote, whatever the language.

use regex::Regex;
use std::sync::LazyLock;

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the pattern is valid")
}

static LITERAL: LazyLock<Regex> = LazyLock::new(|| pattern(r#""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|-?\b[0-9]+(?:\.[0-9]+)?"#));
/// What a language puts around a value, or beside it, to say that there is no error.
static WRAPPING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"^(?:(?:Ok|Some|String::from|Optional)[(\[])+(.*?)[)\]]+$|^\(?(.*?),? <?nil>?\)?$|^(".*")\.(?:to_string|to_owned|into)\(\)$"#)
});
static CONSTANT: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)\b(?:true|false|none|null|nil|undefined|ok|some|vec)\b"));

fn unwrapped(value: &str) -> &str {
    let inner = WRAPPING.captures(value.trim()).and_then(|found| found.iter().skip(1).flatten().next());
    inner.map_or(value, |inner| inner.as_str())
}

fn string_in(value: &str) -> Option<&str> {
    let whole = LITERAL.find(value).filter(|found| found.len() == value.len())?.as_str();
    whole.strip_prefix(['"', '\''])?.strip_suffix(['"', '\''])
}

/// Its items, without the signs between them, and with each number and constant in one spelling.
fn items(value: &str) -> Vec<String> {
    let plain = |item: &str| match (item.parse::<f64>(), item.to_lowercase().as_str()) {
        (Ok(number), _) => format!("{number:.6e}"),
        (_, "true") => format!("{:.6e}", 1.0),
        (_, "false") => format!("{:.6e}", 0.0),
        (_, "none" | "null" | "nil" | "<nil>" | "undefined") => "none".into(),
        _ => item.replace('\\', ""),
    };
    let items = value.trim_start_matches("vec!").split(|letter: char| letter.is_whitespace() || ",:\"'()[]{}".contains(letter));
    items.filter(|item| !item.is_empty()).map(plain).collect()
}

pub fn are_equal(printed: &str, expected: &str) -> bool {
    let (printed, expected) = (unwrapped(printed), unwrapped(expected));
    match string_in(expected).filter(|text| !text.contains('\\') && !printed.contains('\\')) {
        Some(text) => string_in(printed).unwrap_or(printed) == text,
        None => items(printed) == items(expected),
    }
}

/// Whether a printed value is one that stands for an error.
pub fn is_error(printed: &str) -> bool {
    printed.starts_with("Err(") || printed == "None" || printed.contains(' ') && !printed.ends_with("<nil>") && string_in(printed).is_none()
}

/// Whether it is made of strings, numbers and constants alone, and so is no description of a value.
pub fn is_literal(value: &str) -> bool {
    !CONSTANT.replace_all(&LITERAL.replace_all(unwrapped(value), ""), "").contains(char::is_alphanumeric)
}

/// Whether `text` has all that a call puts in, and the value that it is expected to give.
pub fn are_given(call: &str, expected: &str, text: &str) -> bool {
    let (text, given) = (text.to_lowercase(), LITERAL.find_iter(text).map(|found| found.as_str()).collect::<Vec<_>>());
    let is_given = |literal: &str| match string_in(literal) {
        Some("") => given.iter().any(|other| string_in(other) == Some("")),
        Some(string) => text.contains(&string.to_lowercase()),
        None => given.contains(&literal),
    };
    let all_in = |code: &str| LITERAL.find_iter(code).all(|found| is_given(found.as_str()));
    let is_value_given = if LITERAL.is_match(expected) { all_in(expected) } else { text.contains(&expected.to_lowercase()) };
    LITERAL.is_match(call) && all_in(call) && is_value_given
}

#[test]
fn values_are_compared_across_spellings() {
    for (printed, expected) in [
        ("ab c", "\"ab c\""),
        ("Ok(\"a\")", "'a'"),
        ("3 <nil>", "(3, nil)"),
        ("[1 2]", "vec![1, 2]"),
        ("1", "true"),
        ("2.0", "2"),
        ("Some(4)", "Some(4)"),
    ] {
        assert!(are_equal(printed, expected) && is_literal(expected), "{printed}");
    }
    for (printed, expected) in [("\"a \"", "\"a\""), ("-2", "2"), ("[2, 1]", "[1, 2]"), ("A", "\"a\""), ("None", "0")] {
        assert!(!are_equal(printed, expected), "{printed}");
    }
    assert!(!is_literal("the second item") && are_given("f('ab', 2)", "\"b\"", "f(\"ab\", 2) gives b"));
    assert!(!are_given("f(1)", "2", "f(12) gives 2") && !are_given("f()", "2", "f() gives 2"));
}
