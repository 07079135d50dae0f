//! A file's text with its definitions.

use crate::index::{self, Definition, Role};
use crate::languages;
use crate::memory::terms::is_unspaced;
use std::ops::Range;
use std::path::Path;
use tree_sitter::{Node, Tree};

#[derive(Clone)]
pub struct Source {
    pub path: String,
    /// With plain line ends.
    pub text: String,
    pub definitions: Vec<Definition>,
}

impl Source {
    pub fn new(path: &str, text: &str) -> Self {
        let text = if text.contains('\n') { text.replace("\r\n", "\n") } else { text.replace('\r', "\n") };
        Self { path: path.into(), definitions: index::definitions_in(Path::new(path), &text), text }
    }

    pub fn lines(&self) -> Vec<&str> {
        self.text.split_inclusive('\n').collect()
    }

    pub fn slice(&self, lines: Range<usize>) -> String {
        self.text.split_inclusive('\n').take(lines.end).skip(lines.start).collect()
    }

    /// The text with `new`, which ends with a line end, in the place of `lines`.
    pub fn splice(&self, lines: Range<usize>, new: &str) -> String {
        let mut head = self.slice(0..lines.start);
        if !head.is_empty() && !head.ends_with('\n') {
            head.push('\n');
        }
        [head, new.into(), self.slice(lines.end..usize::MAX)].concat()
    }

    pub fn extension(&self) -> &str {
        Path::new(&self.path).extension().and_then(|extension| extension.to_str()).unwrap_or_default()
    }

    pub fn is_code(&self) -> bool {
        languages::is_code(&self.path)
    }

    pub fn is_prose(&self) -> bool {
        ["md", "markdown", "rst", "adoc", "txt"].contains(&self.extension().to_lowercase().as_str())
    }

    pub fn is_indented(&self) -> bool {
        languages::of(&self.path).is_some_and(|language| language.is_indented())
    }

    /// `code` as a block in the file's language.
    pub fn fenced(&self, code: &str) -> String {
        crate::markdown::fenced(languages::block_name(&self.path), code)
    }

    pub fn role(&self) -> Role {
        Role::of(Path::new(&self.path), &[])
    }

    pub fn tree(&self) -> Option<Tree> {
        index::parse(Path::new(&self.path), &self.text)
    }

    pub(super) fn text_of(&self, node: Node) -> &str {
        self.text.get(node.byte_range()).unwrap_or_default()
    }

    /// The innermost definition that holds the line.
    pub fn enclosing(&self, line: usize) -> Option<&Definition> {
        self.definitions.iter().rfind(|definition| (definition.first..=definition.last).contains(&line))
    }

    /// The bytes of its comments, and of its strings of several lines, in order.
    pub fn prose(&self) -> Vec<Range<usize>> {
        let Some(tree) = self.tree() else { return Vec::new() };
        let is_prose = |node: &Node| {
            node.kind().ends_with("comment") && node.is_extra()
                || node.kind() == "string" && node.start_position().row < node.end_position().row
        };
        nodes(&tree).into_iter().filter(is_prose).map(|node| node.byte_range()).collect()
    }

    /// The lines that match, but for those in tests, and unless `with_comments` those in comments and docstrings.
    pub fn lines_matching(&self, pattern: &regex::Regex, with_comments: bool) -> Vec<usize> {
        let prose = if with_comments { Vec::new() } else { self.prose() };
        let is_site = |(row, line): &(usize, &str)| {
            let Some(found) = pattern.find(line) else { return false };
            let start = found.as_str().as_ptr().addr() - self.text.as_ptr().addr();
            let is_prose =
                prose.get(prose.partition_point(|part| part.end <= start)).is_some_and(|part| part.contains(&start));
            !is_prose && !self.enclosing(*row).is_some_and(|definition| self.is_test(definition))
        };
        self.text.lines().enumerate().filter(is_site).map(|(row, _)| row).collect()
    }

    /// The lines at which code uses `name`, without those that only define it.
    pub fn uses(&self, name: &str) -> Vec<usize> {
        let prose = self.prose();
        let is_use = |start: &usize| !prose.iter().any(|part| part.contains(start));
        let starts = words(&self.text).filter(|(_, word)| *word == name).map(|(start, _)| start).filter(is_use);
        let mut rows: Vec<usize> = starts.map(|start| self.text[..start].matches('\n').count()).collect();
        for own in self.definitions.iter().filter(|own| own.name == name) {
            if let Some(index) = rows.iter().position(|row| *row == own.signature) {
                rows.remove(index);
            }
        }
        rows.dedup();
        rows
    }

    /// Its tokens, without comments and docstrings.
    pub(super) fn without_comments(&self) -> Vec<String> {
        let Some(tree) = self.tree() else { return Vec::new() };
        let is_docstring = |node: &Node| {
            node.kind() == "string"
                && node
                    .parent()
                    .is_some_and(|parent| matches!(parent.kind(), "expression_statement" | "block" | "module"))
        };
        let is_code = |node: &Node| {
            !std::iter::successors(Some(*node), Node::parent).any(|node| node.is_extra() || is_docstring(&node))
        };
        nodes(&tree)
            .into_iter()
            .filter(|node| node.child_count() == 0 && is_code(node))
            .map(|node| self.text_of(node).into())
            .collect()
    }

    /// Rust keeps tests beside the code, so the file's name does not tell.
    pub fn is_test(&self, definition: &Definition) -> bool {
        let preamble = if definition.first < definition.start {
            self.slice(definition.first..definition.start)
        } else {
            String::new()
        };
        definition.full_name().split('.').any(|name| name == "tests")
            || preamble.contains("test]")
            || preamble.contains("(test)]")
    }
}

/// Every node, each before those inside it.
pub(super) fn nodes(tree: &Tree) -> Vec<Node<'_>> {
    let (mut nodes, mut waiting) = (Vec::new(), vec![tree.root_node()]);
    while let Some(node) = waiting.pop() {
        nodes.push(node);
        let children: Vec<_> = node.children(&mut node.walk()).collect();
        waiting.extend(children.into_iter().rev());
    }
    nodes
}

pub(super) fn is_word(letter: char) -> bool {
    letter.is_alphanumeric() && !is_unspaced(letter) || letter == '_'
}

/// Each word, with where it starts.
pub fn words(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let words = text.split(|letter| !is_word(letter)).filter(|word| !word.is_empty());
    words.map(move |word| (word.as_ptr().addr() - text.as_ptr().addr(), word))
}

/// Whether a name could hardly be a word of a sentence.
pub fn is_distinctive(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && (name.contains(|letter: char| letter == '_' || letter.is_ascii_digit())
            || name.chars().skip(1).any(char::is_uppercase))
}

/// The words of a sentence that are written as code is, each once.
pub fn code_names(text: &str) -> Vec<&str> {
    let is_code = |(start, word): &(usize, &str)| {
        let (before, after) = (&text[..*start], &text[start + word.len()..]);
        let is_capitalised =
            word.starts_with(char::is_uppercase) && before.trim_end().ends_with(|last: char| !".!?:".contains(last));
        is_distinctive(word)
            || is_capitalised
            || after.starts_with(['(', '`'])
            || before.ends_with(['.', '`']) && !before.ends_with(" .")
    };
    let mut names: Vec<&str> = Vec::new();
    for (_, word) in words(text).filter(is_code).filter(|(_, word)| !word.starts_with(char::is_numeric)) {
        if !names.contains(&word) {
            names.push(word);
        }
    }
    names
}
