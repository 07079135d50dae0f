//! Recognises passwords and keys, which are never stored.

use fancy_regex::Regex;
use std::sync::LazyLock;

static PATTERNS: LazyLock<[Regex; 7]> = LazyLock::new(|| {
    let named = |names: &str, value: &str| {
        format!(
            r#"(?i)(?:{names})(?:\s+(?:for|of|to|on|at)(?:\s+\S+){{1,4}}?)?["']?\s*(?:\bis\b:?|=|:|是|为|：)\s*(?:now\s+)?(?P<secret>{value})"#
        )
    };
    let elsewhere =
        r"(?:in|on|at|the|an?|not|never|always|stored|kept|saved|set|required|needed|printed|written|\w+ed)\b";
    [
        named(r"pass(?:word|phrase|wd|code)|passwort|contraseña|mot de passe|пароль|密码|口令", &format!(r"(?!{elsewhere})[!-~]{{3,}}")),
        named(r"secret|token|(?:api|access|private|secret|licen[sc]e)[ _-]?key|密钥|令牌", r"(?=[!-~]*[0-9])[!-~]{8,}"),
        named(r"\bpin(?: code)?|\bcvv", r"[0-9]{3,8}\b"),
        r"(?P<secret>\b(?:sk|pk|rk|gh[pousr]|github_pat|glpat|hf|npm|xox[a-z])[-_][A-Za-z0-9_-]{16,}|\bA[KS]IA[A-Z0-9]{16}\b|\bAIza[\w-]{30,}|\beyJ[\w-]{10,}\.[\w.-]{10,})".into(),
        r"(?s)(?P<secret>-----BEGIN [A-Z ]*PRIVATE KEY.*?(?:-----END [A-Z ]*-----|\z))".into(),
        r"://[^\s/:@]+:(?P<secret>[^\s/@]+)@".into(),
        // Random text changes between letters and digits, and between cases, far more often than a name does.
        r"\b(?=(?:[A-Za-z]{0,12}[0-9]+){3})(?=(?:[A-Z0-9]{0,12}[a-z]+){4})(?=(?:[a-z0-9]{0,12}[A-Z]+){4})(?P<secret>[A-Za-z0-9]{24,})".into(),
    ]
    .map(|pattern| Regex::new(&pattern).expect("the patterns are valid"))
});

static CARD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\b(?P<secret>[3-6][0-9]{3}(?:[ -]?[0-9]){11,12})\b").expect("the pattern is valid"));

fn find(text: &str) -> Vec<std::ops::Range<usize>> {
    let spans = |pattern: &'static Regex| {
        pattern.captures_iter(text).map_while(Result::ok).filter_map(|found| Some(found.name("secret")?.range()))
    };
    PATTERNS.iter().flat_map(spans).chain(spans(&CARD).filter(|span| passes_luhn(&text[span.clone()]))).collect()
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
            kept.extend([&text[done..span.start], "[secret]"]);
        }
        done = done.max(span.end);
    }
    kept + &text[done..]
}
