//! Takes back what a model changes by the way when it retypes a text.

use super::indent::indent_of;
use super::source::{Source, nodes};
use crate::{index, languages};
use regex::Regex;
use similar::{DiffTag, TextDiff};
use std::collections::HashSet;
use std::sync::LazyLock;

/// A line that is this like another is taken for a new form of it.
pub(super) const LIKENESS: f64 = 0.6;

/// A string, a word, or any other sign.
static TOKEN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\w+|\S"#).expect("the pattern is valid"));

/// What each line of `text` does: it is without its comment, its inner spacing and its kind of quotes. A line that a raw
/// or long string runs through stays as it is, and so does any text that can't be parsed.
fn line_essences(source: &Source, text: &str) -> Vec<String> {
    let (Some(language), Some(tree)) = (languages::of(&source.path), index::parse(source.path.as_ref(), text)) else {
        return text.lines().map(|line| line.trim_end().into()).collect();
    };
    let (mut code, mut verbatim) = (text.to_owned(), HashSet::new());
    for node in nodes(&tree) {
        let (rows, kind) = (node.start_position().row..=node.end_position().row, node.kind());
        if kind.ends_with("comment") && node.is_extra() {
            let blanks = text[node.byte_range()].bytes().map(|byte| if byte == b'\n' { '\n' } else { ' ' });
            code.replace_range(node.byte_range(), &String::from_iter(blanks));
        } else if kind.starts_with("raw_string")
            || kind == "template_string"
            || kind.contains("string") && rows.start() < rows.end()
        {
            verbatim.extend(rows);
        }
    }
    let unquoted = |token: &str| match token.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\'')) {
        Some(inside) if language.has_two_quotes() => format!("\"{inside}\""),
        _ => token.into(),
    };
    let essence = |(row, line): (usize, &str)| {
        let tokens = TOKEN.find_iter(line).map(|token| unquoted(token.as_str())).collect::<Vec<_>>().join(" ");
        if verbatim.contains(&row) {
            format!("{}|", line.trim_end())
        } else if language.is_indented() && !tokens.is_empty() {
            format!("{}{tokens}", indent_of(line))
        } else {
            tokens
        }
    };
    code.lines().enumerate().map(essence).collect()
}

/// Two versions of a file with the same essence do the same, but for the wording of their messages.
pub fn essence(source: &Source, text: &str) -> Vec<String> {
    let unworded =
        |token: &regex::Captures| if token[0].matches(' ').count() > 2 { "…".into() } else { token[0].to_owned() };
    let lines = line_essences(source, text).into_iter().filter(|line| !line.is_empty());
    lines.map(|line| if source.is_code() { TOKEN.replace_all(&line, unworded).into() } else { line }).collect()
}

/// `new`, but with the comments, blank lines and spelling of `old` wherever the code is the same. With `near`, a change
/// that touches none of those lines of `old` is dropped.
pub fn keep_the_rest(source: &Source, old: &str, new: &str, near: &[usize]) -> String {
    let code = |text: &str| -> (Vec<usize>, Vec<String>) {
        line_essences(source, text).into_iter().enumerate().filter(|(_, line)| !line.is_empty()).unzip()
    };
    let ((old_rows, old_code), (new_rows, new_code)) = (code(old), code(new));
    let (old_lines, new_lines): (Vec<_>, Vec<_>) = (old.lines().collect(), new.lines().collect());
    let (mut lines, mut copied) = (Vec::new(), 0);
    let operations = similar::capture_diff_slices(similar::Algorithm::Myers, &old_code, &new_code);
    for (_, gone, come) in
        operations.iter().map(|operation| operation.as_tag_tuple()).filter(|(tag, ..)| *tag != DiffTag::Equal)
    {
        let after_previous = gone.start.checked_sub(1).map_or(0, |previous| old_rows[previous] + 1);
        let rows = if gone.is_empty() {
            after_previous..after_previous
        } else {
            old_rows[gone.start]..old_rows[gone.end - 1] + 1
        };
        if rows.start < copied
            || !near.is_empty() && !near.iter().any(|row| (rows.start.saturating_sub(1)..=rows.end).contains(row))
        {
            continue;
        }
        lines.extend(&old_lines[copied..rows.start]);
        copied = rows.end;
        if !come.is_empty() {
            // What is only added brings the blank lines above it.
            let above = come.start.checked_sub(1).filter(|_| gone.is_empty()).map(|previous| new_rows[previous] + 1);
            lines.extend(&new_lines[above.unwrap_or(new_rows[come.start])..=new_rows[come.end - 1]]);
        }
    }
    lines.extend(&old_lines[copied..]);
    lines.into_iter().flat_map(|line: &str| [line, "\n"]).collect()
}

/// The lines of `after` that are not in `before`, or that follow lines which are gone.
pub fn changed_lines(before: &str, after: &str) -> Vec<usize> {
    let diff = TextDiff::from_lines(before, after);
    let changes =
        diff.ops().iter().map(|operation| operation.as_tag_tuple()).filter(|(tag, ..)| *tag != DiffTag::Equal);
    changes.flat_map(|(_, _, come)| come.start..come.end.max(come.start + 1)).collect()
}

/// The names of the definitions that hold a change, each once.
pub fn changed_definitions(before: &Source, after: &Source) -> Vec<String> {
    let rows = changed_lines(&before.text, &after.text);
    let mut names: Vec<String> = rows.into_iter().filter_map(|row| Some(after.enclosing(row)?.name.clone())).collect();
    names.dedup();
    names
}

/// Whether under a quarter of the words of `before` are still there.
pub fn is_mostly_gone(before: &str, after: &str) -> bool {
    let kept: HashSet<&str> = super::words(after).map(|(_, word)| word).collect();
    super::words(before).filter(|(_, word)| kept.contains(word)).count() * 4 < super::words(before).count()
}

/// A model may type only the lines that it changes. If most lines are gone, those that look like old ones take their
/// places, and the rest stay. Other heavy losses are believed only of a whole file, which can be meant to be replaced.
pub fn restore_omissions(before: &str, written: &str, is_whole: bool) -> Option<String> {
    let (mut old, new): (Vec<_>, Vec<_>) = (before.lines().collect(), written.lines().collect());
    if new.len() * 2 > old.len() {
        return Some(written.into());
    }
    let place = |line: &&str| {
        let likeness = old.iter().map(|other| strsim::normalized_levenshtein(other, line)).enumerate();
        likeness
            .max_by(|one, other| one.1.total_cmp(&other.1))
            .filter(|(_, likeness)| *likeness >= LIKENESS)
            .map(|(index, _)| index)
    };
    let places: Option<Vec<usize>> = new.iter().map(place).collect();
    match places
        .filter(|places| places.is_sorted_by(|one, other| one < other) && new.iter().any(|line| !old.contains(line)))
    {
        Some(places) => {
            places.into_iter().zip(new).for_each(|(index, line)| old[index] = line);
            Some(old.join("\n"))
        }
        None => is_whole.then(|| written.into()),
    }
}

#[test]
fn lines_that_were_only_left_out_are_not_lost() {
    let restored =
        |written: &str, is_whole: bool| restore_omissions("host = a\nport = 1\nuser = b\n", written, is_whole);
    assert_eq!(restored("port = 22\n", true).unwrap(), "host = a\nport = 22\nuser = b");
    for meant in ["host = a\nuser = b\n", "user = b\n", "closed\n"] {
        assert_eq!(restored(meant, true).unwrap(), meant);
    }
    assert_eq!(restored("closed\n", false), None);
}
