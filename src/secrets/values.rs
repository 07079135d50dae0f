//! Passwords and tokens as programs and their settings hold them. Code that only speaks of one is left alone.

use super::key_spans;
use crate::patterns::pattern;
use regex::Regex;
use std::ops::Range;
use std::sync::LazyLock;

const PASSWORD: &str = "pass(?:word|phrase|wd|wort)|kennwort|contraseña|mot.de.passe|пароль|密码";
const KEY: &str =
    "secret|(?:api|access|private|secret|licen[sc]e|auth|encryption|signing|account|master|app)[_-]?key(?:_base)?";
/// These name other things more often than secrets.
const LOOSE: &str = "token|pass|pwd|auth|credentials?";

/// A secret's name, and what may stand between it and its value: a sign, a type, the end of a tag, or the key of a pair
/// such as Kubernetes and Terraform have.
static NAME: LazyLock<Regex> = LazyLock::new(|| {
    let pair = r#"["']?[ \t]*[,{]?\s{1,40}(?:[^\n{}]{0,80}\n\s{0,40}){0,2}?["']?(?:value|default)["']?[ \t]*[:=]"#;
    let sign =
        r#"["'\]*]{0,2}[ \t]*(?::[ \t]*[&A-Za-z' ]{1,16} =|:=|=>|={1,3}|[:：])|["'] +value=|>| is |["'],|(?: +by)? +"#;
    pattern(&format!(r"(?i)(?:({PASSWORD}|identified)|({KEY})|{LOOSE})(?:_?hash|[0-9])?(?:({pair})|({sign}))[ \t]*"))
});

/// What is a secret by its form alone, in the first group that matches.
static FORM: LazyLock<Regex> = LazyLock::new(|| {
    let token = r"(?:[sr]k|gh[pousr]|github_pat|glpat|hf|npm|pypi|xox[a-z])[-_][A-Za-z0-9_-]{20,}|A[KS]IA[A-Z0-9]{16}|AIza[A-Za-z0-9_-]{35}|eyJ[A-Za-z0-9_-]{10,}\.eyJ[A-Za-z0-9_.-]{20,}";
    let hook = r"hooks\.slack\.com/services/([A-Za-z0-9/]{30,})";
    let header = r"(?:Bearer|Basic|[Aa]uthorization: [Tt]oken) +([A-Za-z0-9_.+/=~-]{16,})";
    pattern(&format!(r"(?-u:\b)({token})|{header}|://([A-Za-z0-9_-]{{20,}}):?@|{hook}"))
});

static URL: LazyLock<Regex> = LazyLock::new(|| pattern(r#"://[^\s/:@"'`]*:([^\s/"'`]+)@[A-Za-z0-9\[]"#));

/// Stands for a value, or says that there is none.
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    let words = "true|false|yes|none|null|nil|undefined|string|bytes|text|number|boolean|required|optional|test|example|\
        dummy|redacted|hidden|include|omit|same-origin|(?:my|your|the)?[ _-]?(?:pass(?:word|wd)?|pwd?|secret|token)(?:[ _-]here)?";
    pattern(&format!(
        r"(?i)^(?:{words}|{PASSWORD}|[x*._-]*|\$[A-Z_]+|%(?:\(\w+\))?[sv]|[~.]*/.*|[<\[(].*[>\])])$|\$[{{(]|[{{<]%|\{{[{{\w.]*\}}|\{{\{{|^your[ _-]|^\w+://"
    ))
});

static NAMES_ONE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)pass|pwd|secret|token|key|auth|cred"));

/// A value that follows a secret's name.
pub struct Named<'t> {
    pub name: &'t str,
    pub value: Range<usize>,
    /// Whether it is a secret in any text. If not, it is one in a file of settings, but in code it could be a variable.
    pub is_sure: bool,
}

/// Whether it has letters, and digits or signs among them, as no word has.
pub fn is_odd(value: &str) -> bool {
    value.len() >= 6
        && value.contains(char::is_alphabetic)
        && value.contains(|letter: char| letter.is_ascii_digit() || "!@#$%^&*+~".contains(letter))
        && !value.contains(' ')
}

/// What is a secret by its form: private keys line by line, known kinds of token, and the passwords in URLs.
pub fn by_form(text: &str) -> Vec<Range<usize>> {
    let group = |found: regex::Captures| found.iter().skip(1).flatten().next().map(|group| group.range());
    let has_digit =
        |span: &Range<usize>| text[span.clone()].contains(|own: char| own.is_ascii_digit() || own.is_ascii_uppercase());
    let mut spans: Vec<_> = FORM.captures_iter(text).filter_map(group).filter(has_digit).collect();
    spans.extend(URL.captures_iter(text).filter_map(group));
    spans.retain(|span| !PLACEHOLDER.is_match(&text[span.clone()]));
    for key in key_spans(text) {
        let lines =
            text[key].lines().map(|line| line.trim()).filter(|line| line.len() > 40 || !line.ends_with("-----"));
        spans.extend(lines.filter(|line| !line.is_empty()).map(|line| span_of(text, line)));
    }
    spans
}

/// Where `part`, which is a slice of `text`, is in it.
pub fn span_of(text: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - text.as_ptr().addr();
    start..start + part.len()
}

pub fn by_name(text: &str) -> impl Iterator<Item = Named<'_>> {
    NAME.captures_iter(text).filter_map(|found| {
        let (whole, sign) = (found.get(0)?, found.get(3).or(found.get(4))?);
        let before =
            text[..whole.start()].trim_end_matches(|own: char| own.is_ascii_alphanumeric() || "_-".contains(own));
        let (name, is_password) = (&text[before.len()..sign.start()], found.get(1).is_some());
        let sign = if found.get(3).is_some() { ":" } else { sign.as_str() };
        let rest = &text[whole.end()..];
        let (value, is_quoted) = value(rest[..rest.floor_char_boundary(4000)].lines().next()?, name, sign)?;
        let is_cursor =
            ["page", "next", "continu", "cursor", "sync"].iter().any(|word| name.to_lowercase().contains(word));
        let is_enough = is_odd(value) && (is_password || value.len() >= 8)
            || is_password && value.len() >= 3 && sign != " is "
            || found.get(2).is_some() && value.len() >= 6 && sign != " is "
            || value.len() >= 24 && value.chars().all(|own| own.is_ascii_alphanumeric());
        let is_label = value.contains(' ') && (value.starts_with(char::is_uppercase) && !is_quoted || NAMES_ONE.is_match(value));
        let is_expression = !is_quoted && (value.ends_with([';', ',', '(', ')', '{', '[', '|', '>']) || value.starts_with([':', '=']))
            // After a comma comes a value only in a call, as in `define("PASSWORD", …)`.
            || sign.ends_with(',') && !before.trim_end_matches(['"', '\'']).ends_with('(');
        // A test runner says `PASS` of each test.
        if !is_enough || is_expression || is_label || is_cursor || name == "PASS" || PLACEHOLDER.is_match(value) {
            return None;
        }
        let is_sure =
            if is_quoted { is_literal(value, is_password) } else { is_no_variable(name, sign, value, is_password) };
        Some(Named { name, value: span_of(text, value), is_sure })
    })
}

/// The value with which `rest` begins, and whether it is set apart by quotes or tags.
fn value<'t>(rest: &'t str, name: &str, sign: &str) -> Option<(&'t str, bool)> {
    let quoted = rest.strip_prefix('b').unwrap_or(rest);
    let is_spaced = sign.trim().is_empty();
    if sign.ends_with(',') && name.contains(char::is_lowercase)
        || name.eq_ignore_ascii_case("identified") && (is_spaced || rest.starts_with('`'))
    {
        None
    } else if sign == ">" {
        Some((rest.split_once("</")?.0.trim(), true)).filter(|(value, _)| !value.contains('<'))
    } else if let Some(quote) = quoted.chars().next().filter(|first| "\"'`".contains(*first)) {
        let is_end = |(at, _): &(usize, &str)| *at > 0 && !quoted[..*at].ends_with('\\');
        let value = &quoted[1..quoted.match_indices(quote).find(is_end)?.0];
        // The quote may just as well end a string that has the name in it.
        let is_opening = !value.starts_with([' ', ',', ')', ';', '+', '.']) && !value.ends_with([' ', '(', '+']);
        (is_opening && (!is_spaced || name.starts_with("--") || name == "PASSWORD")).then_some((value, true))
    } else if sign.ends_with(',') || sign.to_lowercase().ends_with("by ") || is_spaced && !name.starts_with("--") {
        None
    } else if sign == "=" || sign == " is " || is_spaced {
        let end =
            |own: char| own.is_whitespace() || "\"'`;".contains(own) || own == '&' && name.contains(char::is_lowercase);
        Some((rest.split(end).next()?.trim_end_matches(['.', ',']), false))
    } else {
        Some((rest.split(" #").next()?.trim_end(), false))
    }
}

/// Whether a string in code is the secret itself, and not the name of a field or a variable that has it.
fn is_literal(value: &str, is_password: bool) -> bool {
    let has_words = value.contains(['_', '-', '.', ' ', ':']) || value.contains(char::is_uppercase);
    let is_sentence = value.contains(' ') && value.starts_with(char::is_uppercase);
    let is_name = has_words && NAMES_ONE.is_match(value);
    if is_password { is_odd(value) || !is_name && !is_sentence } else { is_odd(value) && !is_name }
}

fn is_no_variable(name: &str, sign: &str, value: &str, is_password: bool) -> bool {
    let is_name =
        |part: &str| !part.starts_with(char::is_numeric) && part.chars().all(|own| own.is_alphanumeric() || own == '_');
    let is_code = value.contains([' ', '(', ')', '[', ']', '{', '}', '<', '>', ';', '\\'])
        || value.ends_with([',', ':'])
        || value.starts_with(['*', '&', '!', '$', '@', '%'])
        || value.contains("::")
        || value.contains('.') && value.split('.').all(is_name);
    let is_setting = sign == "=" && (name.starts_with("--") || !name.contains(char::is_lowercase));
    let is_word = value.len() >= 4 && !value.contains(|own: char| own.is_uppercase() || own == '_');
    !is_code
        && (is_setting && (is_password || is_odd(value))
            || !(is_name(value) && NAMES_ONE.is_match(value))
                && (is_odd(value) || is_password && sign == ":" && is_word))
}
