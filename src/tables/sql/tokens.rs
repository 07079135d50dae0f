//! Splits a query into tokens, so that it can be examined and rewritten without touching its strings.

use crate::tables::pattern;
use regex::Regex;
use std::sync::LazyLock;

static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?s)--[^\n]*|/\*.*?\*/|'(?:[^']|'')*'|"(?:[^"]|"")*"|`[^`]*`|\[[^\]]*\]|[0-9]+\.[0-9]*|\w+|[<>!=]=|<>|->>?|\S"#,
    )
});

pub struct Token<'a> {
    pub text: &'a str,
    /// What SQLite gets in its place.
    pub rewritten: String,
    /// Whether spaces or a comment stand before it.
    follows_space: bool,
    /// How many brackets are around it. A bracket is not inside itself.
    pub depth: usize,
}

impl<'a> Token<'a> {
    pub fn is(&self, text: &str) -> bool {
        self.text.eq_ignore_ascii_case(text)
    }

    /// `words` are parted by spaces.
    pub fn is_any(&self, words: &str) -> bool {
        words.split(' ').any(|word| self.is(word))
    }

    /// As a name, without its quotes.
    pub fn name(&self) -> &'a str {
        self.text.trim_matches(['"', '`', '[', ']'])
    }

    pub fn is_name(&self, name: &str) -> bool {
        self.name().eq_ignore_ascii_case(name)
    }

    pub fn is_number(&self) -> bool {
        self.text.starts_with(|first: char| first.is_ascii_digit())
    }

    /// The text that it spells, if it is a string.
    pub fn string(&self) -> Option<String> {
        Some(self.text.strip_prefix('\'')?.strip_suffix('\'')?.replace("''", "'"))
    }
}

/// Comments are left out.
pub fn split(sql: &str) -> Vec<Token<'_>> {
    let (mut tokens, mut end, mut depth) = (Vec::new(), 0, 0_usize);
    for found in
        TOKEN.find_iter(sql).filter(|found| !found.as_str().starts_with("--") && !found.as_str().starts_with("/*"))
    {
        let text = found.as_str();
        depth = depth.saturating_sub(usize::from(text == ")"));
        tokens.push(Token { text, rewritten: text.into(), follows_space: found.start() > end, depth });
        (end, depth) = (found.end(), depth + usize::from(text == "("));
    }
    tokens
}

pub fn join(tokens: &[Token]) -> String {
    tokens.iter().flat_map(|token| [if token.follows_space { " " } else { "" }, &token.rewritten]).collect()
}

/// The keyword of the clause that the token at `index` is in, such as `where` or `order`. Inner brackets don't count.
pub fn clause(tokens: &[Token], index: usize) -> String {
    let mut depth = tokens[index].depth;
    for token in tokens[..index].iter().rev() {
        depth = depth.min(token.depth);
        if token.depth == depth && token.is_any("select from where group having order limit") {
            return token.text.to_lowercase();
        }
    }
    String::new()
}

/// The items of the list that begins at `start`. It ends with its brackets, or at one of the words `ends`.
pub fn items(tokens: &[Token], start: usize, ends: &str) -> Vec<std::ops::Range<usize>> {
    let Some(depth) = tokens.get(start).map(|first| first.depth) else { return Vec::new() };
    let is_past = |token: &Token| token.depth < depth || token.depth == depth && (token.is(";") || token.is_any(ends));
    let end = (start..tokens.len()).find(|index| is_past(&tokens[*index])).unwrap_or(tokens.len());
    let commas = (start..end).filter(|index| tokens[*index].depth == depth && tokens[*index].is(","));
    let mut first = start;
    commas.chain([end]).map(|end| std::mem::replace(&mut first, end + 1)..end).filter(|item| !item.is_empty()).collect()
}
