//! A change of a few lines, written as a diff whose old lines a grammar holds to the code. A model writes ten of these in
//! the time that it takes to retype one function.

use super::indent::{self, indent_of};
use super::source::Source;
use super::{check_still_parses, imports};
use crate::secrets;
use std::collections::BTreeSet;
use std::ops::Range;

const OLD_LINES: usize = 4;
const NEW_LINES: usize = 8;
const LINE_BYTES: usize = 200;

/// The regular expression of a diff with one hunk in `rows`. `None` if they have no line of code.
pub fn pattern(source: &Source, rows: &Range<usize>) -> Option<String> {
    let prose = source.prose();
    let is_code = |line: &&str| {
        let start = line.as_ptr().addr() - source.text.as_ptr().addr();
        // The model has seen a mask in the place of a secret, and the pattern must not give it away.
        let holds_secret = !secrets::by_form(line).is_empty() || secrets::by_name(line).any(|named| named.is_sure);
        (1..=LINE_BYTES).contains(&line.len()) && !holds_secret && !prose.iter().any(|part| part.contains(&start))
    };
    let lines: BTreeSet<&str> =
        source.text.lines().take(rows.end).skip(rows.start).map(str::trim).filter(is_code).collect();
    let any_of = |lines: Vec<&str>| lines.into_iter().map(regex::escape).collect::<Vec<_>>().join("|");
    // A lone bracket does not say where it is.
    let first = any_of(lines.iter().copied().filter(|line| line.contains(char::is_alphanumeric)).collect());
    let (further, most) = (any_of(lines.into_iter().collect()), OLD_LINES - 1);
    let old = format!(r"-[ \t]{{0,32}}(?:{first})\n(?:-[ \t]{{0,32}}(?:{further})\n){{0,{most}}}");
    (!first.is_empty()).then(|| format!(r"```diff\n{old}(?:\+[^\n]*\n){{0,{NEW_LINES}}}```\n{{0,2}}"))
}

pub struct Patch<'a> {
    old: Vec<&'a str>,
    new: Vec<&'a str>,
}

impl<'a> Patch<'a> {
    pub fn parse(diff: &'a str) -> Self {
        let marked = |mark: char| diff.lines().filter_map(|line| line.strip_prefix(mark)).collect();
        Self { old: marked('-'), new: marked('+') }
    }

    /// The file's text with the patch at each place in `seen` that has its old lines. If several have them, there is also
    /// a text with all of those patched. What changes nothing, or does not parse, is left out.
    pub fn applied(&self, source: &Source, seen: &[Range<usize>]) -> Vec<String> {
        let lines = source.lines();
        let is_start = |row: &usize| {
            let found = lines.iter().skip(*row).take(self.old.len()).map(|line| line.trim());
            !self.old.is_empty() && found.eq(self.old.iter().map(|line| line.trim()))
        };
        let mut starts: Vec<usize> = seen.iter().cloned().flatten().filter(is_start).collect();
        starts.sort_unstable();
        starts.dedup_by(|later, earlier| *later < *earlier + self.old.len());
        let choices = starts.chunks(1).chain((starts.len() > 1).then_some(&starts[..]));
        let patched = choices.map(|starts| starts.iter().rfold(source.clone(), |now, start| self.at(&now, *start)));
        let complete = patched.filter_map(|now| imports::complete(source, now.text).ok());
        complete
            .filter(|text| *text != source.text && check_still_parses(&source.path, &source.text, text).is_ok())
            .collect()
    }

    fn at(&self, source: &Source, start: usize) -> Source {
        let rows = start..start + self.old.len();
        let old = source.slice(rows.clone());
        let new = indent::restyle(&self.new.iter().flat_map(|line| [line, "\n"]).collect::<String>(), &source.text);
        // The first new line stands where the first old one did, and the others keep their distance from it.
        let (written, wanted) = (indent_of(&new), indent_of(&old));
        let moved = |line: &str| match line.strip_prefix(written) {
            _ if line.trim().is_empty() => "\n".into(),
            Some(rest) => format!("{wanted}{rest}\n"),
            None => {
                let less = written.len().saturating_sub(indent_of(line).len());
                format!("{}{}\n", &wanted[..wanted.len().saturating_sub(less)], line.trim_start())
            }
        };
        Source::new(&source.path, &source.splice(rows, &new.lines().map(moved).collect::<String>()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CODE: &str = "def f(a):\n    # a note\n    if a:\n        return a + 1\n    return a + 1\n";

    #[test]
    fn only_lines_of_code_that_were_shown_can_be_taken_out() {
        let pattern = pattern(&Source::new("m.py", CODE), &(0..3)).unwrap();
        let fits = |old: &str| regex::Regex::new(&pattern).unwrap().is_match(&format!("```diff\n-{old}\n+x\n```"));
        assert_eq!(["  if a:", "# a note", "return a + 1", "if b:"].map(fits), [true, false, false, false]);
    }

    #[test]
    fn lines_that_stand_twice_are_patched_at_each_place_and_at_both_in_the_file_s_indentation() {
        let texts = Patch::parse("-return a + 1\n+ if a:\n+     a -= 1\n+ return a")
            .applied(&Source::new("m.py", CODE), &[0..2, 2..5]);
        let inner = "        if a:\n            a -= 1\n        return a\n";
        let outer = "    if a:\n        a -= 1\n    return a\n";
        let with = |first: &str, second: &str| format!("def f(a):\n    # a note\n    if a:\n{first}{second}");
        assert_eq!(
            texts,
            [with(inner, "    return a + 1\n"), with("        return a + 1\n", outer), with(inner, outer)]
        );
    }

    #[test]
    fn a_patch_that_changes_nothing_or_breaks_the_syntax_gives_no_text() {
        for diff in ["-if a:\n+if a:", "-if a:\n+if a", "-def f(a):\n-if a:\n+pass", "+pass"] {
            assert!(Patch::parse(diff).applied(&Source::new("m.py", CODE), &[0..2, 2..5]).is_empty(), "{diff}");
        }
    }
}
