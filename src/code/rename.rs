//! Renames by identifiers. Without types it can't tell every namesake apart, so what it doubts is left, and named.

use super::imports::imports;
use super::replace::{places, replace_at};
use super::source::{Source, is_distinctive, words};
use std::collections::HashSet;
use std::ops::Range;
use std::path::Path;
use std::rc::Rc;
use tree_sitter::Node;

pub struct Renaming<'a> {
    pub old: &'a str,
    pub new: &'a str,
    /// Whether the project defines the name in a class, and whether outside one. With neither, it is a mere word.
    pub is_member: bool,
    pub is_free: bool,
    /// The names of the project's files and folders, without extensions.
    pub modules: HashSet<String>,
}

pub struct Renamed {
    pub text: String,
    pub count: usize,
    /// The lines, counted from one, where the name was left.
    pub left: Vec<usize>,
}

impl<'a> Renaming<'a> {
    /// `files` are those that have the old name, and `paths` are all of the project's.
    pub fn new(old: &'a str, new: &'a str, files: &[Rc<Source>], paths: &[String]) -> Self {
        let defined = || files.iter().flat_map(|file| &file.definitions).filter(|definition| definition.name == old);
        let is_member = |kind: &str| matches!(kind, "method" | "field");
        let modules =
            paths.iter().flat_map(|path| path.rsplit_once('.').map_or(path.as_str(), |(stem, _)| stem).split('/'));
        let (is_free, is_member) =
            (defined().any(|own| !is_member(own.kind)), defined().any(|own| is_member(own.kind)));
        Self { old, new, is_member, is_free, modules: modules.map(Into::into).collect() }
    }

    /// Whether the file defines the new name beside the old.
    pub fn clashes_in(&self, source: &Source) -> bool {
        let scopes =
            |name: &'a str| source.definitions.iter().filter(move |own| own.name == name).map(|own| &own.parent);
        scopes(self.old).any(|scope| scopes(self.new).any(|other| other == scope))
    }

    /// The path that a file has to get, if it is named after the renamed type and its language needs that.
    pub fn new_path(&self, source: &Source) -> Option<String> {
        let path = Path::new(&source.path);
        let is_named_after_it =
            path.file_stem()? == self.old && source.definitions.iter().any(|own| own.name == self.old);
        let new = path.with_file_name(self.new).with_extension(source.extension());
        (is_named_after_it && crate::languages::of(path)?.names_files_after_types())
            .then(|| new.to_string_lossy().into())
    }

    pub fn apply(&self, source: &Source) -> Renamed {
        let tree = source.tree();
        let is_symbol = self.is_member || self.is_free;
        let is_meant = |place: &Range<usize>| {
            let node =
                tree.as_ref().and_then(|tree| tree.root_node().descendant_for_byte_range(place.start, place.end));
            match node {
                _ if !is_symbol => true,
                Some(node) if node.kind().contains("identifier") => self.is_ours(source, node),
                _ => self.is_spoken_of(source, place),
            }
        };
        let (meant, left): (Vec<_>, Vec<_>) = places(&source.text, self.old).partition(is_meant);
        let mut left: Vec<_> = left.iter().map(|place| source.text[..place.start].matches('\n').count() + 1).collect();
        left.dedup();
        Renamed { count: meant.len(), text: replace_at(&source.text, meant, self.new), left }
    }

    fn is_ours(&self, source: &Source, node: Node) -> bool {
        let Some(parent) = node.parent() else { return true };
        let object =
            ["object", "operand", "value", "argument"].iter().find_map(|field| parent.child_by_field_name(field));
        let is_access = matches!(
            parent.kind(),
            "attribute"
                | "member_expression"
                | "field_expression"
                | "selector_expression"
                | "field_access"
                | "method_invocation"
        );
        match object.filter(|object| is_access && *object != node) {
            Some(object) => match self.is_own_module(source, object) {
                Some(is_own) => is_own,
                None => self.is_member || is_distinctive(self.old),
            },
            None => {
                let row = node.start_position().row;
                let is_defined_here = source.definitions.iter().any(|own| own.name == self.old && own.signature == row);
                // Java calls a method of the same class by its bare name.
                self.is_free || is_defined_here || is_distinctive(self.old) || parent.kind() == "method_invocation"
            }
        }
    }

    /// Nothing, if the object is no module.
    fn is_own_module(&self, source: &Source, object: Node) -> Option<bool> {
        let (_, first) = words(source.text_of(object)).next().filter(|(start, _)| *start == 0)?;
        if ["module", "exports"].contains(&first) {
            return Some(true);
        }
        let root = std::iter::successors(Some(object), Node::parent).last()?;
        let statements = imports(source, root).into_iter().flat_map(|node| source.text_of(node).lines());
        let mut bringing = statements.filter(|line| words(line).any(|(_, word)| word == first)).peekable();
        bringing.peek()?;
        let is_relative = |line: &str| ["from .", "'.", "\"."].iter().any(|start| line.contains(start));
        // A line such as `import os, util` brings several modules, each by its own name.
        let is_ours = |line: &str| match line
            .strip_prefix("import ")
            .filter(|names| names.contains(',') && !names.contains(" from "))
        {
            Some(_) => self.modules.contains(first),
            None => is_relative(line) || words(line).any(|(_, word)| self.modules.contains(word)),
        };
        Some(bringing.any(is_ours))
    }

    /// Whether a comment, a string or a document means the symbol, and not the word.
    fn is_spoken_of(&self, source: &Source, place: &Range<usize>) -> bool {
        let (before, after) = (&source.text[..place.start], &source.text[place.end..]);
        let is_exported = before.ends_with(['\'', '"'])
            && before.rfind("__all__").is_some_and(|start| !before[start..].contains([']', ')']));
        is_distinctive(self.old)
            || is_exported
            || after.starts_with('(')
            || before.ends_with('`') && after.starts_with('`')
    }
}
