//! Regular expressions that are written in the source.

use regex::Regex;

/// Panics if `source` is not valid, so it must never be outside input.
pub fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("a built-in pattern is valid")
}
