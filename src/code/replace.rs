//! Finds the text that an edit is to replace. A match never begins or ends inside a word.

use super::indent::{self, indent_of};
use super::source::is_word;
use anyhow::{Context, Result, bail};
use std::ops::Range;

fn is_whole(text: &str, place: &Range<usize>) -> bool {
    let splits = |at: usize| text[..at].ends_with(is_word) && text[at..].starts_with(is_word);
    !splits(place.start) && !splits(place.end)
}

/// Where `old` stands as whole words.
pub fn places<'a>(text: &'a str, old: &'a str) -> impl Iterator<Item = Range<usize>> + 'a {
    text.match_indices(old).map(|(start, _)| start..start + old.len()).filter(|place| is_whole(text, place))
}

/// `places` are in order.
pub fn replace_at(text: &str, places: impl IntoIterator<Item = Range<usize>>, new: &str) -> String {
    let (mut replaced, mut copied) = (String::new(), 0);
    for place in places {
        replaced.extend([&text[copied..place.start], new]);
        copied = place.end;
    }
    replaced + &text[copied..]
}

/// `text` with `new` in the one place of `old`. Failing an exact match, white space between whole tokens may differ, and
/// `new` is then indented as the file is.
pub fn edit(path: &str, text: &str, old: &str, new: &str) -> Result<String> {
    let exact: Vec<_> = places(text, old).take(2).collect();
    let overlaps = |place: &Range<usize>| {
        text.rfind(old).is_some_and(|last| last > place.start && is_whole(text, &(last..last + old.len())))
    };
    let found = if exact.is_empty() { respaced(text, old) } else { exact.clone() };
    let place = match &found[..] {
        [place] if exact.is_empty() || !overlaps(place) => place.clone(),
        [] if text.contains(old) => bail!("old is in {path} only as a part of a longer word; give whole words"),
        [] => bail!("old is not in {path}; read the file and copy the text exactly"),
        _ => bail!("old is in {path} more than once; include the text around it"),
    };
    let new = if exact.is_empty() {
        reindented(text, &place, old, new)
            .with_context(|| format!("new can't be indented as {path} is; copy the file's indentation exactly"))?
    } else if let Some((first, rest)) = new.split_once('\n').filter(|_| crate::languages::is_code(path)) {
        format!("{first}\n{}", indent::restyle(rest, text))
    } else {
        new.into()
    };
    Ok(replace_at(text, [place], &new))
}

fn respaced(text: &str, old: &str) -> Vec<Range<usize>> {
    let line_pattern = |line: &str| {
        let mut pattern = String::new();
        let mut after_word = false;
        for piece in line.split_whitespace() {
            let mut letters = piece.chars().peekable();
            if !pattern.is_empty() {
                pattern += if after_word && piece.starts_with(is_word) { "[\\t\\p{Zs}]+" } else { "[\\t\\p{Zs}]*" };
            }
            while let Some(letter) = letters.next() {
                pattern += &regex::escape(&letter.to_string());
                // Two signs together may be one operator.
                if letters.peek().is_some_and(|next| is_word(*next) != is_word(letter)) {
                    pattern += "[\\t\\p{Zs}]*";
                }
            }
            after_word = piece.ends_with(is_word);
        }
        pattern
    };
    let lines: Vec<_> = old.lines().map(line_pattern).filter(|line| !line.is_empty()).collect();
    let Some(pattern) = regex::Regex::new(&lines.join(r"[ \t\r]*\n\s*")).ok().filter(|_| !lines.is_empty()) else {
        return Vec::new();
    };
    pattern.find_iter(text).map(|found| found.range()).filter(|place| is_whole(text, place)).take(2).collect()
}

/// Each line of `old` shows what its indentation stands for in the file.
fn reindented(text: &str, place: &Range<usize>, old: &str, new: &str) -> Option<String> {
    let line_start = text[..place.start].rfind('\n').map_or(0, |end| end + 1);
    let indents = |text: &'_ str| -> Vec<String> {
        text.lines().filter(|line| !line.trim().is_empty()).map(|line| indent_of(line).into()).collect()
    };
    let pairs: Vec<_> = indents(old).into_iter().zip(indents(&text[line_start..place.end])).collect();
    let (own, file) = (indent::unit(&format!("{old}\n{new}")).unwrap_or("    ".into()), indent::unit(text));
    let mut lines = Vec::new();
    for line in new.trim_start_matches(['\r', '\n']).trim_end().split('\n') {
        let (given, real) =
            match pairs.iter().filter(|(given, _)| line.starts_with(given)).max_by_key(|(given, _)| given.len()) {
                _ if lines.is_empty() || line.trim().is_empty() => {
                    lines.push(line.trim_start_matches([' ', '\t']).to_owned());
                    continue;
                }
                found => found?,
            };
        let deeper = indent::convert(&indent_of(line)[given.len()..], &own, file.as_deref().unwrap_or(&own));
        lines.push(format!("{real}{deeper}{}", &line[indent_of(line).len()..]));
    }
    Some(lines.join("\n"))
}
