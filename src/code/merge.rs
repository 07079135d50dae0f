//! Works a model's code into its file, whether the model wrote just the part that it was asked for, less, or more.

use super::piece::{Piece, Unchanged, start_of};
use super::retyping::{LIKENESS, keep_the_rest};
use super::source::{Source, words};
use super::{addition, check, check_still_parses, exports, imports, indent};
use crate::index::Definition;
use crate::languages;
use anyhow::{Context, Result, ensure};
use similar::DiffTag;
use std::ops::Range;

/// How many lines at the end of a block a model may add, to close what the block leaves open.
const CLOSING_LINES: usize = 4;

/// What a model wrote for a part of a file.
pub struct Reply<'a> {
    pub code: &'a str,
    /// The lines that it was asked to write again. They are empty if it was asked for new lines, which then go there, or
    /// from line zero to where they belong.
    pub lines: Range<usize>,
    /// The lines of the file that it has seen. It may change the definitions there too.
    pub seen: &'a [Range<usize>],
    /// The task, and any names that must be defined. What these words do not name is never taken to be deleted.
    pub asked: &'a str,
    /// Whether comments may change, and code may not.
    pub with_comments: bool,
}

impl Reply<'_> {
    /// The file's text with the reply in it. Fails with `Unchanged`, or with why the reply does not fit.
    pub fn merged(&self, source: &Source) -> Result<String> {
        let piece = Piece::at(source, &self.lines, self.with_comments);
        let written = self.parsed(source);
        let is_whole = source.slice(self.lines.clone()) == source.text;
        let is_missing = |old: &&Definition| written.definitions.iter().all(|own| own.name != old.name);
        let is_part_of_whole =
            is_whole && source.definitions.iter().filter(is_missing).any(|old| !self.names(&old.name));
        let text = if source.text.trim().is_empty() {
            self.code.into()
        } else if piece.is_definition
            && self.code.trim().is_empty()
            && self.names(piece.name.rsplit('.').next().unwrap_or_default())
        {
            source.splice(
                self.lines.start
                    ..self.lines.end + usize::from(source.slice(self.lines.end..self.lines.end + 1) == "\n"),
                "",
            )
        } else if written.definitions.is_empty() && self.lines.is_empty() {
            let row = if self.lines.start == 0 { source.lines().len() } else { self.lines.start };
            // A model types old lines again before the new ones.
            let is_old = |line: &&str| line.trim().is_empty() || source.text.lines().any(|old| old == line.trim_end());
            let added = self.code.lines().skip_while(is_old).collect::<Vec<_>>().join("\n");
            // Where a text has paragraphs, new lines make one of their own.
            let is_paragraph = source.text.contains("\n\n")
                && !added.starts_with(['-', '*', '|'])
                && (source.is_code() || source.is_prose());
            source.splice(row..row, &format!("{}{}\n", if is_paragraph { "\n" } else { "" }, added.trim_end()))
        } else if !written.definitions.is_empty() && (piece.is_definition || self.lines.is_empty() || is_part_of_whole)
        {
            self.by_definitions(source, &written)?
        } else if is_whole || piece.is_definition {
            piece.rewritten(source, self.code, &[])?
        } else {
            match self.in_block(source) {
                Err(error) if !error.is::<Unchanged>() && written.definitions.iter().any(|own| !own.is_value()) => {
                    self.by_definitions(source, &written)?
                }
                text => text?,
            }
        };
        ensure!(text.trim_end() != source.text.trim_end(), Unchanged);
        let text = imports::complete(source, imports::hoist(&source.path, text, self.code))?;
        check_still_parses(&source.path, &source.text, &text)?;
        Ok(text)
    }

    fn names(&self, name: &str) -> bool {
        words(self.asked).any(|(_, word)| word == name)
    }

    /// The class that a member without one belongs to: the one that the lines are in, that is named, or that is largest.
    fn owner<'s>(&self, source: &'s Source) -> Option<&'s Definition> {
        let lines = source.lines();
        let holders = source.definitions.iter().filter(|own| holds_members(own) && !source.is_test(own));
        holders.max_by_key(|own| {
            let is_around = !self.lines.is_empty() && (own.first..=own.last).contains(&self.lines.start);
            let is_inherent = !lines[own.signature].contains(" for ");
            (is_around, is_inherent, self.names(&own.name), own.last - own.start)
        })
    }

    /// The reply with its definitions. A member that does not parse by itself is put in a class.
    fn parsed(&self, source: &Source) -> Source {
        let plain = Source::new(&source.path, &indent::dedent(self.code));
        let wrapped = self.owner(source).map(|owner| format!("class {} {{\n{}}}\n", owner.name, plain.text));
        match wrapped {
            Some(text) if check(&source.path, &plain.text).is_err() && check(&source.path, &text).is_ok() => {
                Source::new(&source.path, &text)
            }
            _ => plain,
        }
    }

    /// Replaces each definition that the model has seen by the reply's, and adds those that are new.
    fn by_definitions(&self, source: &Source, written: &Source) -> Result<String> {
        let (mut now, mut done) = (source.clone(), 0);
        let is_wanted = |own: &Definition| {
            let is_used = |other: &Definition| {
                self.names(&other.name)
                    && other.start != own.start
                    && words(&text_of(written, other)).any(|(_, word)| word == own.name)
            };
            self.names(&own.name)
                || written.definitions.iter().any(is_used)
                || !written.uses(&own.name).is_empty() && own.kind != "variable"
        };
        let has_wanted =
            written.definitions.iter().any(|own| is_wanted(own) || self.counterpart(source, written, own).is_some());
        for own in &written.definitions {
            if own.start < done {
                continue;
            }
            let old = self.counterpart(&now, written, own);
            if old.is_some_and(|old| holds_members(old) && !self.is_only_data(source, old)) {
                continue;
            }
            done = own.last + 1;
            let text = match old {
                Some(old) if !self.has_seen(source, &now, old) => continue,
                Some(old) => {
                    let start = if self.with_comments { own.first } else { start_of(written, own) };
                    let piece = Piece::of(&now, old, self.with_comments)
                        .with_context(|| format!("{} is too long", old.name))?;
                    match piece.rewritten(&now, &written.slice(start..done), &[]) {
                        Err(error) if error.is::<Unchanged>() => continue,
                        text => text?,
                    }
                }
                // A model adds examples of use and tests that nobody asked for.
                None if has_wanted
                    && !is_wanted(own)
                    && (own.is_value() || own.name == "main" || is_test(own) != is_test_file(source)) =>
                {
                    continue;
                }
                None => self.added(&now, written, own),
            };
            now = Source::new(&source.path, &text);
        }
        Ok(now.text)
    }

    /// Whether a class has no methods, so that it is rewritten as one.
    fn is_only_data(&self, source: &Source, class: &Definition) -> bool {
        !source.definitions.iter().any(|own| own.kind == "method" && own.parent == class.full_name())
    }

    /// Whether `old`, which is in `now`, stood in the lines of `source` that the model was shown.
    fn has_seen(&self, source: &Source, now: &Source, old: &Definition) -> bool {
        let is_in = |lines: &Range<usize>| {
            let lines = moved(&source.text, &now.text, lines);
            lines.contains(&old.signature) && lines.contains(&old.last)
        };
        is_in(&self.lines) || self.seen.iter().any(is_in)
    }

    /// The file's definition that one of the reply stands for. Of several with its name, it is the one with the likest
    /// signature, or else the one that was asked for.
    fn counterpart<'s>(&self, source: &'s Source, written: &Source, own: &Definition) -> Option<&'s Definition> {
        let (lines, signature) = (source.lines(), written.lines()[own.signature].trim());
        let is_same = |old: &&Definition| {
            let is_same_block = old.kind != "impl" || lines[old.signature].trim() == signature;
            let is_same_owner = own.parent.is_empty() || old.parent.rsplit('.').next() == own.parent.rsplit('.').next();
            let is_free = own.parent.is_empty()
                && !old.parent.is_empty()
                && !self.lines.contains(&old.signature)
                && !is_member(written, own);
            old.name == own.name
                && (old.kind == "impl") == (own.kind == "impl")
                && is_same_block
                && is_same_owner
                && !is_free
        };
        let fit = |old: &&Definition| {
            let likeness = strsim::normalized_levenshtein(lines[old.signature].trim(), signature);
            (likeness * 100.0) as usize + if self.lines.contains(&old.signature) { 20 } else { 0 }
        };
        source.definitions.iter().filter(is_same).max_by_key(fit)
    }

    /// The file's text with a new definition, which is exported if the others are.
    fn added(&self, source: &Source, written: &Source, own: &Definition) -> String {
        let around = written.definitions.iter().rfind(|outer| outer.start < own.start && own.last <= outer.last);
        let owner = match around {
            Some(around) => self.counterpart(source, written, around),
            None => self.owner(source).filter(|_| is_member(written, own)),
        };
        let text = addition::add(source, owner, own, &text_of(written, own));
        let is_public = owner.is_none() && self.names(&own.name) && !own.name.starts_with('_');
        is_public.then(|| exports::list(&Source::new(&source.path, &text), &own.name)).flatten().unwrap_or(text)
    }

    /// For lines that are no definition. What the reply leaves out at either end stays, and so does what it closes.
    fn in_block(&self, source: &Source) -> Result<String> {
        let (old, code) = (source.slice(self.lines.clone()), indent::restyle(self.code, &source.text));
        let written: Vec<&str> =
            code.lines().filter(|line| !source.is_code() || !imports::is_import(line) || old.contains(line)).collect();
        let mut refusal = None;
        for closers in 0..=CLOSING_LINES.min(written.len()) {
            let (kept, dropped) = written.split_at(written.len() - closers);
            if dropped.iter().any(|line| line.contains(char::is_alphanumeric)) {
                break;
            }
            let mut new = self.aligned(source, &old, kept)?;
            if source.is_code() && !self.with_comments {
                new = keep_the_rest(source, &old, &new, &[]);
            }
            let text = source.splice(self.lines.clone(), &new);
            match check_still_parses(&source.path, &source.text, &text) {
                Ok(()) => return Ok(text),
                Err(error) => _ = refusal.get_or_insert(error),
            }
        }
        Err(refusal.unwrap_or(Unchanged.into()))
    }

    /// The block `old` with the `written` lines in it, indented as it is.
    fn aligned(&self, source: &Source, old: &str, written: &[&str]) -> Result<String> {
        let old: Vec<&str> = old.lines().collect();
        let trimmed = |lines: &[&str]| lines.iter().map(|line| line.trim().to_owned()).collect::<Vec<_>>();
        let (old_text, new_text) = (trimmed(&old), trimmed(written));
        let is_like = |one: &str, other: &str| {
            one.contains(char::is_alphanumeric) && strsim::normalized_levenshtein(one, other) >= LIKENESS
        };
        let pairs = || (0..written.len()).flat_map(|new| (0..old.len()).map(move |row| (row, new)));
        let same = pairs()
            .find(|(row, new)| old_text[*row] == new_text[*new] && old_text[*row].contains(char::is_alphanumeric));
        let Some((row, new)) = same.or_else(|| pairs().find(|(row, new)| is_like(&old_text[*row], &new_text[*new])))
        else {
            ensure!(!source.is_code(), "it has none of the lines that it was to change");
            return Ok([&old[..], &[""], written].concat().join("\n") + "\n");
        };
        let depth = indent::indent_of(old[row]).strip_suffix(indent::indent_of(written[new])).unwrap_or_default();
        let operations = similar::capture_diff_slices(similar::Algorithm::Patience, &old_text, &new_text);
        let mut text = String::new();
        for (tag, gone, come) in operations.iter().map(|operation| operation.as_tag_tuple()) {
            let added =
                indent::indent(&(written[come.clone()].join("\n") + if come.is_empty() { "" } else { "\n" }), depth);
            let may_be_left_out = gone.start == 0 || gone.end == old.len() || gone.len() > written.len();
            if tag == DiffTag::Equal && !source.is_indented() {
                text.extend(old[gone].iter().flat_map(|line| [line, "\n"]));
            } else if tag == DiffTag::Equal || source.is_code() && !may_be_left_out {
                text += &added;
            } else {
                // A line that nothing like it replaces, and that the task does not speak of, was only left out.
                let likest = |line: &String| {
                    let rows = gone.clone().filter(|row| is_like(&old_text[*row], line));
                    rows.min_by_key(|row| strsim::levenshtein(&old_text[*row], line))
                };
                let replaced: Vec<usize> = new_text[come.clone()].iter().filter_map(likest).collect();
                let is_replaced = |row: &usize| replaced.contains(row);
                let is_meant = |row: &usize| {
                    come.is_empty() && self.speaks_of(old[*row]) || gone.len() == come.len() && source.is_code()
                };
                let split = gone.clone().find(is_replaced).unwrap_or(if gone.start == 0 || !source.is_code() {
                    gone.end
                } else {
                    gone.start
                });
                let kept = |rows: Range<usize>| -> String {
                    rows.filter(|row| !is_replaced(row) && !is_meant(row)).flat_map(|row| [old[row], "\n"]).collect()
                };
                text.extend([kept(gone.start..split), added, kept(split..gone.end)]);
            }
        }
        Ok(text)
    }

    /// Whether the task has at least half of the line's words.
    fn speaks_of(&self, line: &str) -> bool {
        let asked = self.asked.to_lowercase();
        let named = words(line).filter(|(_, word)| words(&asked).any(|(_, own)| own == word.to_lowercase())).count();
        named > 0 && named * 2 >= words(line).count()
    }
}

fn text_of(source: &Source, definition: &Definition) -> String {
    indent::dedent(&source.slice(definition.first..definition.last + 1))
}

fn holds_members(definition: &Definition) -> bool {
    matches!(definition.kind, "class" | "trait" | "impl" | "module")
}

/// The kind and the name of the class, or the like, that `text` names.
pub fn class_named_in(source: &Source, text: &str) -> Option<String> {
    let is_named =
        |own: &&Definition| holds_members(own) && own.kind != "module" && words(text).any(|(_, word)| word == own.name);
    let class = source.definitions.iter().find(is_named)?;
    Some(format!("{} {}", class.kind, class.name))
}

fn is_test(definition: &Definition) -> bool {
    definition.name.to_lowercase().starts_with("test")
}

fn is_test_file(source: &Source) -> bool {
    source.role() == crate::index::Role::Test
}

/// Whether a function that stands by itself in a reply can only be a method.
fn is_member(written: &Source, own: &Definition) -> bool {
    let takes_self = words(written.lines()[own.signature]).any(|(_, word)| ["self", "cls"].contains(&word));
    let has_only_classes = languages::of(&written.path).is_some_and(|language| language.names_files_after_types());
    (own.kind == "function" || own.is_value()) && (takes_self || has_only_classes)
}

/// Where `lines` of the text `before` are in the text `after`.
pub fn moved(before: &str, after: &str, lines: &Range<usize>) -> Range<usize> {
    let [old, new] = [before, after].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let mut moved = lines.clone();
    for operation in similar::capture_diff_slices(similar::Algorithm::Myers, &old, &new) {
        let (tag, gone, come) = operation.as_tag_tuple();
        let is_equal = tag == DiffTag::Equal;
        if gone.contains(&lines.start) {
            moved.start = come.start + if is_equal { lines.start - gone.start } else { 0 };
        }
        if lines.end > 0 && gone.contains(&(lines.end - 1)) {
            moved.end = if is_equal { come.start + lines.end - gone.start } else { come.end };
        }
    }
    if lines.is_empty() {
        lines.clone()
    } else if *lines == (0..old.len()) {
        0..new.len()
    } else {
        moved
    }
}
