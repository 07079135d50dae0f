//! The part of a file that a model is shown and writes anew, and how its reply goes back in.

use super::source::{Source, nodes};
use super::{check_still_parses, indent, retyping};
use crate::index::Definition;
use anyhow::{Context, Result, bail, ensure};
use std::ops::Range;

/// A longer definition is not retyped whole, but only the lines around a place in it.
const DEFINITION_BYTES: usize = 3000;
const STATEMENT_LINES: usize = 10;

#[derive(Debug, thiserror::Error)]
#[error("it changes nothing")]
pub struct Unchanged;

#[derive(Clone, Debug, PartialEq)]
pub struct Piece {
    pub lines: Range<usize>,
    /// The full name of the definition that it is, or is in. It may be empty.
    pub name: String,
    /// Without its indentation, and without its docstring unless that is to change.
    pub code: String,
    pub is_definition: bool,
    /// Whether the change may be to comments alone.
    pub with_comments: bool,
    /// As it stands in the file.
    pub docstring: String,
}

impl Piece {
    fn of_lines(source: &Source, lines: Range<usize>, name: &str) -> Self {
        let (code, name) = (indent::dedent(&source.slice(lines.clone())), name.into());
        Self { lines, name, code, is_definition: false, with_comments: !source.is_code(), docstring: String::new() }
    }

    /// Nothing, if it is too long.
    pub fn of(source: &Source, definition: &Definition, with_comments: bool) -> Option<Self> {
        let start = if with_comments { definition.first } else { start_of(source, definition) };
        let mut piece = Self::of_lines(source, start..definition.last + 1, &definition.full_name());
        (piece.is_definition, piece.with_comments) = (true, with_comments);
        if let Some(rows) = docstring(source, definition.signature).filter(|rows| !rows.is_empty() && !with_comments) {
            piece.docstring = source.slice(rows.clone());
            piece.code = indent::dedent(&(source.slice(start..rows.start) + &source.slice(rows.end..piece.lines.end)));
        }
        (piece.code.len() <= DEFINITION_BYTES).then_some(piece)
    }

    /// The definition that has just those lines, or else the lines themselves.
    pub fn at(source: &Source, lines: &Range<usize>, with_comments: bool) -> Self {
        let fits = |own: &&Definition| (own.first..=own.start).contains(&lines.start) && own.last + 1 == lines.end;
        let definition = source.definitions.iter().find(fits).filter(|_| source.slice(lines.clone()) != source.text);
        definition.and_then(|definition| Self::of(source, definition, with_comments)).unwrap_or_else(|| {
            let piece = Self::of_lines(source, lines.clone(), "");
            Self { with_comments: with_comments || piece.with_comments, ..piece }
        })
    }

    /// What is written anew for a change at `line`: its definition, if that is short and has no other of the `sites`, or
    /// else its statement.
    pub fn at_site(source: &Source, line: usize, sites: &[usize], with_comments: bool) -> Self {
        let whole = source.enclosing(line).and_then(|definition| Self::of(source, definition, with_comments));
        let is_short = |piece: &Self| with_comments || piece.code.lines().count() <= STATEMENT_LINES;
        let is_alone = |piece: &Self| sites.iter().all(|other| *other >= line || *other < piece.lines.start);
        whole.filter(is_short).filter(is_alone).unwrap_or_else(|| Self::statement(source, line, with_comments))
    }

    /// The lines of the simple statement that begins in `line` or runs through it.
    fn statement(source: &Source, line: usize, with_comments: bool) -> Self {
        let point = tree_sitter::Point { row: line, column: indent::indent_of(&source.slice(line..line + 1)).len() };
        let rows = source.tree().and_then(|tree| {
            let node = tree.root_node().descendant_for_point_range(point, point);
            let is_statement =
                |node: &tree_sitter::Node| ["_statement", "_declaration"].iter().any(|end| node.kind().ends_with(end));
            let statement = std::iter::successors(node, tree_sitter::Node::parent).find(is_statement)?;
            Some(statement.start_position().row..statement.end_position().row + 1)
                .filter(|rows| rows.len() <= STATEMENT_LINES)
        });
        let name = source.enclosing(line).map(Definition::full_name).unwrap_or_default();
        let piece = Self::of_lines(source, rows.unwrap_or(line..line + 1), &name);
        Self { with_comments: with_comments || piece.with_comments, ..piece }
    }

    /// The file's text with `reply` in the piece's place. With `near`, only what changes at those lines of the file counts.
    pub fn rewritten(&self, source: &Source, reply: &str, near: &[usize]) -> Result<String> {
        let old = source.slice(self.lines.clone());
        let reply = Source::new(&source.path, &indent::dedent(reply));
        let is_whole = old.len() == source.text.len();
        let code = if self.is_definition {
            reply.text.clone()
        } else {
            retyping::restore_omissions(&self.code, &reply.text, is_whole).context("most of the lines are missing")?
        };
        let code = if source.is_code() { indent::restyle(&code, &source.text) } else { code };
        let mut new =
            if is_whole && !source.is_code() { code + "\n" } else { indent::indent(&code, indent::common(&old)) };
        new.truncate(new.trim_end_matches('\n').len());
        new += if old.ends_with('\n') { &old[old.trim_end_matches('\n').len()..] } else { "\n" };
        let mut text = source.splice(self.lines.clone(), &new);
        if !self.with_comments {
            let new = self.with_its_docstring(&Source::new(&source.path, &text), new.lines().count());
            let near: Vec<usize> = near.iter().filter_map(|line| line.checked_sub(self.lines.start)).collect();
            text = source.splice(self.lines.clone(), &retyping::keep_the_rest(source, &old, &new, &near));
        }
        ensure!(text.trim_end() != source.text.trim_end(), Unchanged);

        if self.with_comments && source.is_code() {
            ensure!(
                Source::new(&source.path, &text).without_comments() == source.without_comments(),
                "it changes code"
            );
        }

        check_still_parses(&source.path, &source.text, &text)?;
        let changed = Source::new(&source.path, &text);
        let is_defined = |name: &String| changed.definitions.iter().any(|definition| definition.full_name() == *name);
        let methods = self.methods(source).into_iter().map(Definition::full_name);
        if self.is_definition
            && let Some(lost) = methods.chain([self.name.clone()]).find(|name| !is_defined(name))
        {
            bail!("it no longer defines {lost}");
        }
        Ok(text)
    }

    fn methods<'s>(&self, source: &'s Source) -> Vec<&'s Definition> {
        source.definitions.iter().filter(|own| own.parent == self.name && own.kind == "method").collect()
    }

    /// Its `length` lines in `changed`, with the docstring that it had and not the model's.
    fn with_its_docstring(&self, changed: &Source, length: usize) -> String {
        let lines = self.lines.start..self.lines.start + length;
        let own = changed
            .definitions
            .iter()
            .find(|definition| definition.full_name() == self.name && lines.contains(&definition.signature));
        match own.filter(|_| self.is_definition).and_then(|definition| docstring(changed, definition.signature)) {
            Some(rows) => {
                [changed.slice(lines.start..rows.start), self.docstring.clone(), changed.slice(rows.end..lines.end)]
                    .concat()
            }
            None => changed.slice(lines),
        }
    }
}

/// Where a definition starts with its decorators, but without its comments.
pub(super) fn start_of(source: &Source, definition: &Definition) -> usize {
    let lines = source.lines();
    let is_decorator = |row: &usize| ["@", "#["].iter().any(|mark| lines[*row].trim_start().starts_with(mark));
    (definition.first..definition.start).find(is_decorator).unwrap_or(definition.start)
}

/// The lines of the docstring of the definition at line `signature`. They are empty where it has only room for one.
fn docstring(source: &Source, signature: usize) -> Option<Range<usize>> {
    let tree = source.tree().filter(|_| source.is_indented())?;
    let is_it =
        |node: &tree_sitter::Node| node.kind().ends_with("_definition") && node.start_position().row == signature;
    let definition = nodes(&tree).into_iter().find(|node| is_it(node) && node.child_by_field_name("body").is_some())?;
    let colon = definition.children(&mut definition.walk()).find(|child| child.kind() == ":")?.start_position().row;
    let first =
        definition.child_by_field_name("body")?.named_child(0).filter(|first| first.start_position().row > colon)?;
    let is_docstring = first.kind() == "string"
        || first.kind() == "expression_statement" && first.named_child(0).is_some_and(|child| child.kind() == "string");
    Some(if is_docstring { first.start_position().row..first.end_position().row + 1 } else { colon + 1..colon + 1 })
}
