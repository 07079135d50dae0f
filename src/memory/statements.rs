//! Finds the parts of what a user wrote that might be worth keeping.

use super::secrets;
use fancy_regex::Regex;
use std::sync::LazyLock;

const MOST_CANDIDATES: usize = 6;
const LONGEST: usize = 300;

struct Patterns {
    /// Text that the user quotes or pastes, which is not their own word.
    quoted: Regex,
    sentence_end: Regex,
    /// Where a statement ends and a request begins.
    request: Regex,
    /// Asks for what follows to be kept.
    order: Regex,
    filler: Regex,
    /// Begins like a standing preference.
    preference: Regex,
    /// Might hold a preference or a lasting fact.
    cue: Regex,
    passing: Regex,
    local: Regex,
}

static PATTERNS: LazyLock<Patterns> = LazyLock::new(|| {
    let pattern = |text: &str| Regex::new(&format!("(?i){text}")).expect("the patterns are valid");
    Patterns {
        quoted: pattern(
            r#"(?s)```.*?(```|\z)|(?m:^>[^\n]*)|["“][^"”]{40,}["”]|\b(says?|saying|reads?|text|contains?|containing|contents?|following|this|line|with|translate\w*)\s*[:：].*"#,
        ),
        sentence_end: pattern(r"(?<=[.!?;])\s+|(?<=[。！？；])|\n+"),
        request: pattern(
            r",?\s+so\s+(?!that|much|many|far|on)|,\s+(and\s+)?(then|please|can you|could you)\b|，(所以|请|帮我)",
        ),
        order: pattern(
            r"^(please\s+)?((remember|keep in mind|bear in mind|don't forget)(\s+that\s+|\s*[:,]\s*|\s+(?!to\b|when\b|what\b|how\b))|note that\s+)|^请?记住[：，]?",
        ),
        filler: pattern(
            r"^(by the way|btw|fyi|also|oh|and|just so you know|for the record|对了|另外)[,:，]?\s+|^(对了|另外)，",
        ),
        preference: pattern(
            r"^((actually|no|well)[,，]?\s*)?(i( really| much| always| now)? (prefer|like|love|hate|dislike|no longer)|i (always|never|usually)|i('ve| have)? changed my mind|i (don't|do not) (like|\w+ .* any ?more)|my (favou?rite|preferred|name is)|call me|from now on|in (the )?future|going forward|(please )?(always|never)|no more)\b|^(我(更|比较|最|不再?|现在)?(喜欢|偏好|讨厌|习惯)|以后|今后|从现在起)",
        ),
        cue: pattern(
            r"\b(i|my|we|our|always|never|prefer\w*|no longer|any ?more|from now on|this (project|repo|repository)|ich|mein\w*|immer|je|mon|toujours|yo|mi|siempre|prefiero|я|мо[йяи]|всегда)\b|我|总是|永远|以后|私|いつも|항상|나는",
        ),
        passing: pattern(
            r"\b(i (want|need|would like|'d like) (you )?to|(can|could|should) (i|we|you)|today|right now|just now|for now|this time)\b|[?？]\s*$|[吗呢][。]?$",
        ),
        local: pattern(
            r"\b(this (project|repo|repository|folder|codebase|workspace)|here|we|our)\b|这个(项目|仓库)|本项目|我们",
        ),
    }
});

#[derive(Clone, Debug, PartialEq)]
pub struct Statement {
    pub text: String,
    /// Whether its wording alone says that it is to be kept.
    pub is_certain: bool,
}

fn has(pattern: &Regex, text: &str) -> bool {
    pattern.is_match(text).unwrap_or(false)
}

/// Whether it is about the workspace rather than the user.
pub fn is_local(text: &str) -> bool {
    has(&PATTERNS.local, text)
}

/// Each part of the user's own words, or `None` for one that is surely not to be kept.
fn parts(words: &str) -> Vec<Option<Statement>> {
    let Patterns { quoted, sentence_end, request, order, filler, preference, cue, passing, .. } = &*PATTERNS;
    let own = quoted.try_replacen(words, 0, "\n?\n").unwrap_or_default();
    let sentences = sentence_end.split(&own).map_while(Result::ok).filter(|sentence| !sentence.trim().is_empty());
    let judge = |part: &str| {
        let part = filler.replace(part.trim(), "");
        let text = order.replace(&part, "").trim().trim_end_matches([';', ',', '；']).to_owned();
        let is_ordered = has(order, &part);
        let is_fit = text.chars().count() <= LONGEST && !secrets::holds_one(&text) && !text.ends_with(['?', '？']);
        let is_lasting = is_ordered || !has(passing, &text) && (has(cue, &text) || has(preference, &text));
        (is_fit && is_lasting && text.len() > 7)
            .then(|| Statement { is_certain: is_ordered || has(preference, &text), text })
    };
    let split = |sentence: &str| match request.find(sentence).ok().flatten() {
        Some(found) => vec![judge(&sentence[..found.start()]), None],
        None => vec![judge(sentence)],
    };
    sentences.flat_map(split).collect()
}

pub fn candidates(words: &str) -> Vec<Statement> {
    parts(words).into_iter().flatten().take(MOST_CANDIDATES).collect()
}

/// Whether the words only say what to keep in mind, and ask for no work.
pub fn is_only_telling(words: &str) -> bool {
    let parts = parts(words);
    (1..=MOST_CANDIDATES).contains(&parts.len())
        && parts.iter().all(|part| part.as_ref().is_some_and(|part| part.is_certain))
}
