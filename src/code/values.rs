//! Compares the value that a program printed with one that a person wrote, whatever the language.

use crate::patterns::pattern;
use regex::Regex;
use std::sync::LazyLock;

static LITERAL: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|-?\b[0-9]+(?:\.[0-9]+)?"#));
/// What a language puts around a value, or beside it, to say that there is no error.
static WRAPPING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"^(?:(?:Ok|Some|String::from|Optional)[(\[])+(.*?)[)\]]+$|^\(?(.*?),? <?nil>?\)?$|^(".*")\.(?:to_string|to_owned|into)\(\)$"#,
    )
});
static CONSTANT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)\b(?:true|false|none|null|nil|undefined|ok|some|vec)\b"));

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
    let items =
        value.trim_start_matches("vec!").split(|letter: char| letter.is_whitespace() || ",:\"'()[]{}".contains(letter));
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
    printed.starts_with("Err(")
        || printed == "None"
        || printed.contains(' ') && !printed.ends_with("<nil>") && string_in(printed).is_none()
}

/// Whether it is made of strings, numbers and constants alone, and so is no description of a value.
pub fn is_literal(value: &str) -> bool {
    !CONSTANT.replace_all(&LITERAL.replace_all(unwrapped(value), ""), "").contains(char::is_alphanumeric)
}

/// Whether `text` has all the strings and numbers of `code`.
fn has_literals(code: &str, text: &str) -> bool {
    let given: Vec<&str> = LITERAL.find_iter(text).map(|found| found.as_str()).collect();
    LITERAL.find_iter(code).all(|found| match string_in(found.as_str()) {
        Some("") => given.iter().any(|other| string_in(other) == Some("")),
        Some(string) => text.contains(string),
        None => given.contains(&found.as_str()),
    })
}

/// Whether a call puts something in, and `text` has all of that.
pub fn has_input(call: &str, text: &str) -> bool {
    LITERAL.is_match(call) && has_literals(call, text)
}

pub fn has_value(value: &str, text: &str) -> bool {
    if LITERAL.is_match(value) {
        has_literals(value, text)
    } else {
        text.to_lowercase().contains(&value.to_lowercase())
    }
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
    assert!(
        !is_literal("the second item") && has_input("f('ab', 2)", "f(\"ab\", 2) is b") && has_value("True", "is true")
    );
    assert!(!has_input("f(1)", "f(12) gives 2") && !has_input("f()", "f() gives 2") && !has_value("1", "12"));
}
