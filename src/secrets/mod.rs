//! Recognises passwords and keys. This file finds them in prose, where a doubt counts against keeping a sentence.

mod cells;
mod columns;
mod keys;
#[cfg(test)]
mod tests;
mod values;

pub use cells::{Header, in_tables, is_secret_cell, is_secret_column};
pub use columns::mask_columns;
pub use keys::{key_spans, without_keys};
pub use values::{by_form, by_name, is_odd, span_of};

use fancy_regex::Regex;
use std::sync::LazyLock;

pub const MASK: &str = "[secret]";
/// `\b` would see no boundary beside a Chinese character.
const START: &str = "(?<![A-Za-z0-9])";
const END: &str = "(?![A-Za-z0-9])";
const PASSWORD: &str = r"pass(?:word|phrase|wd|code)|_pass\b|_pwd\b|passwort|contraseña|mot de passe|пароль|密码|口令";
/// What may stand between a secret's name and its value.
const IS: &str = r#"(?: +(?:for|of|to|on|at)(?: +\S+){1,4}?)?["'*]*[ \t]*(?:\b(?:is|ist|es|est|(?:was |has been |has )?(?:changed|set|reset) to)\b|[=:：]|是|为|改成了?|改为)[:：*]*[ \t]*(?:now +)?"#;
/// A password that is a plain word can only be told by ending its sentence.
const LAST_WORD: &str = r"(?!(?:not|never|required|needed|stored|saved|expired|changed|reset|set|wrong|weak|strong|secret|unknown|optional|empty|blank|invalid|incorrect|case-sensitive)\b)[A-Za-z-]{3,}(?=[.,;]?[ \t]*(?:\n|\z)|[.,;] |[。，])";
/// Has a digit, a sign or a capital inside it.
const ODD_WORD: &str = r"(?=[!-~]*[0-9]|[!-~]*[#$%&*+@^_~=!][A-Za-z]|(?-i:[!-~]*[a-z][A-Z]))[!-~]{4,}";

static PATTERNS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let patterns = [
        format!(r#"(?i)(?:{PASSWORD}){IS}(?P<secret>{ODD_WORD}|{LAST_WORD}|["'`][^"'`\n]{{3,}}["'`])"#),
        format!(r"(?i)(?:{PASSWORD}) *(?P<secret>(?=[!-~]*[0-9])(?=[!-~]*[A-Za-z])[A-Za-z0-9][!-~]{{5,}})"),
        format!(
            r"(?i)(?:secret|token|(?:api|access|private|secret|licen[sc]e)[ _-]?key|密钥|令牌){IS}(?P<secret>(?=[!-~]*[0-9])[!-~]{{8,}})"
        ),
        format!(r"(?i){START}(?:pin(?: code| number|码)?|cvv){IS}(?P<secret>[0-9]{{3,8}}){END}"),
        format!(r"{START}(?:Bearer|Basic) +(?P<secret>(?=[\w.+/=-]*[0-9=])[A-Za-z0-9_.+/=-]{{16,}})"),
        format!(
            r"{START}(?P<secret>(?:sk|pk|rk|gh[pousr]|github_pat|glpat|hf|npm|xox[a-z])[-_][A-Za-z0-9_-]{{16,}}|A[KS]IA[A-Z0-9]{{16}}{END}|AIza[\w-]{{30,}}|eyJ[\w-]{{10,}}\.[\w.-]{{10,}})"
        ),
        r"(?s)(?P<secret>-----BEGIN [A-Z ]*PRIVATE KEY.*?(?:-----END [A-Z ]*-----|\z))".into(),
        r"://[^\s/:@]*:(?P<secret>[^\s/@]+)@".into(),
        // Random text changes between letters and digits, and between cases, far more often than a name does.
        format!(
            r"{START}(?=(?:[A-Za-z]{{0,12}}[0-9]+){{3}})(?=(?:[A-Z0-9]{{0,12}}[a-z]+){{4}})(?=(?:[a-z0-9]{{0,12}}[A-Z]+){{4}})(?P<secret>[A-Za-z0-9]{{24,}})"
        ),
    ];
    patterns.iter().map(|pattern| Regex::new(pattern).expect("the patterns are valid")).collect()
});

static CARD: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&format!("{START}(?P<secret>[3-6][0-9]{{3}}(?:[ -]?[0-9]){{11,12}}){END}"))
        .expect("the pattern is valid")
});

/// A part of each pattern above, in order, which needs no backtracking. Most text has none, and is spared the slow search.
static CLUES: LazyLock<regex::RegexSet> = LazyLock::new(|| {
    let clues = [
        &format!("(?i){PASSWORD}").replace(r"\b", ""),
        &format!("(?i){PASSWORD}").replace(r"\b", ""),
        r"(?i)secret|token|(?:api|access|private|licen[sc]e)[ _-]?key|密钥|令牌",
        r"(?i)(?:pin|cvv)[^\n]{0,200}[0-9]{3}",
        r"Bearer|Basic",
        r"(?:[spr]k|gh[pousr]|pat|hf|npm|xox[a-z])[-_][A-Za-z0-9_-]{16}|A[KS]IA|AIza|eyJ",
        r"PRIVATE KEY",
        r"://[^ /:@]*:",
        r"[A-Za-z0-9]{24}",
        r"[3-6][0-9]{3}(?:[ -]?[0-9]){11}",
    ];
    regex::RegexSet::new(clues).expect("the patterns are valid")
});

fn find(text: &str) -> Vec<std::ops::Range<usize>> {
    let spans = |pattern: &'static Regex| {
        pattern.captures_iter(text).map_while(Result::ok).filter_map(|found| Some(found.name("secret")?.range()))
    };
    let mut found = Vec::new();
    for index in CLUES.matches(text) {
        match PATTERNS.get(index) {
            Some(pattern) => found.extend(spans(pattern)),
            None => found.extend(spans(&CARD).filter(|span| passes_luhn(&text[span.clone()]))),
        }
    }
    found
}

fn passes_luhn(number: &str) -> bool {
    let digits = number.chars().rev().filter_map(|digit| digit.to_digit(10));
    digits.zip([1, 2].iter().cycle()).map(|(digit, times)| digit * times % 10 + digit * times / 10).sum::<u32>() % 10
        == 0
}

pub fn holds_one(text: &str) -> bool {
    !find(text).is_empty()
}

pub fn redact(text: &str) -> String {
    let (mut spans, mut kept, mut done) = (find(text), String::new(), 0);
    spans.sort_by_key(|span| span.start);
    for span in spans {
        if span.start >= done {
            kept.extend([&text[done..span.start], MASK]);
        }
        done = done.max(span.end);
    }
    kept + &text[done..]
}
