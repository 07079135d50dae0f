//! Finds the definitions in source code, with tree-sitter.

use super::grammar::{is_anonymous_function, kind_of, name_of, scope_of, value_of};
use crate::documents::Line;
use crate::languages;
use std::ops::ControlFlow;
use std::path::Path;
use std::time::{Duration, Instant};
use tree_sitter::{Node, ParseOptions, ParseState, Parser, Tree};

const LARGEST_SOURCE: usize = 1_000_000;
const LONGEST_PARSE: Duration = Duration::from_secs(3);
const DEEPEST_NODE: usize = 60;
const LONGEST_NAME: usize = 200;
/// A function with more lines than this is searched for the functions inside it.
const LONG_FUNCTION: usize = 60;

/// Lines count from zero.
#[derive(Clone, Debug)]
pub struct Definition {
    pub name: String,
    pub kind: &'static str,
    /// The names of what encloses it, joined by dots.
    pub parent: String,
    /// Where its comments and decorators start.
    pub first: usize,
    /// Where it starts without them.
    pub start: usize,
    /// The line with its name.
    pub signature: usize,
    pub last: usize,
}

impl Definition {
    pub fn full_name(&self) -> String {
        if self.parent.is_empty() { self.name.clone() } else { format!("{}.{}", self.parent, self.name) }
    }

    pub fn is_value(&self) -> bool {
        matches!(self.kind, "constant" | "variable" | "field")
    }
}

/// Whether the file is code that can be parsed.
pub fn is_code(path: &Path) -> bool {
    languages::of(path).is_some()
}

/// Outer definitions come before those inside them. A file that is too large or too slow to parse has none.
pub fn definitions(path: &Path, lines: &[Line]) -> Vec<Definition> {
    let source: String = lines.iter().flat_map(|line| [&line.text, "\n"]).collect();
    definitions_in(path, &source)
}

pub fn definitions_in(path: &Path, source: &str) -> Vec<Definition> {
    let Some(tree) = parse(path, source) else { return Vec::new() };
    let mut walker = Walker { source, is_preamble: vec![false; source.lines().count()], found: Vec::new() };
    walker.visit_children(tree.root_node(), &Enclosing::default(), 0);
    walker.found
}

/// Nothing, for an unknown language and for a file that is too large or too slow to parse.
pub fn parse(path: &Path, source: &str) -> Option<Tree> {
    let mut parser = Parser::new();
    if source.len() > LARGEST_SOURCE || parser.set_language(&languages::grammar(path)?).is_err() {
        return None;
    }
    let started = Instant::now();
    let mut check_time = |_: &ParseState| {
        if started.elapsed() > LONGEST_PARSE { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let options = ParseOptions::new().progress_callback(&mut check_time);
    let mut read = |at: usize, _| source.as_bytes().get(at..).unwrap_or_default();
    parser.parse_with_options(&mut read, None, Some(options))
}

#[derive(Default)]
struct Enclosing {
    name: String,
    kind: &'static str,
}

struct Walker<'a> {
    source: &'a str,
    /// For each line, whether it belongs to a comment or decorator that stands alone.
    is_preamble: Vec<bool>,
    found: Vec<Definition>,
}

impl Walker<'_> {
    fn visit_children(&mut self, node: Node, enclosing: &Enclosing, depth: usize) {
        if depth < DEEPEST_NODE && node.named_child_count() > 0 {
            for child in node.named_children(&mut node.walk()) {
                self.visit(child, enclosing, depth + 1);
            }
        }
    }

    fn visit(&mut self, node: Node, enclosing: &Enclosing, depth: usize) {
        let (first, last) = self.lines_of(node);
        match node.kind() {
            "comment" | "line_comment" | "block_comment" | "decorator" | "attribute_item" => {
                if self.starts_line(node) {
                    self.is_preamble.iter_mut().take(last + 1).skip(first).for_each(|mark| *mark = true);
                }
            }
            "string" => {
                // Python documents an attribute with a string on the line below it.
                if self.starts_line(node)
                    && let Some(above) = self.found.last_mut()
                    && above.is_value()
                    && above.last + 1 == first
                {
                    above.last = last;
                }
            }
            _ if is_anonymous_function(node) && enclosing.kind != "function" => {
                self.visit_children(node, &Enclosing { name: enclosing.name.clone(), kind: "function" }, depth);
            }
            _ => {
                let Some(definition) = self.definition(node, enclosing) else {
                    return self.visit_children(node, enclosing, depth);
                };
                let is_function = matches!(definition.kind, "function" | "method");
                let is_opaque = definition.is_value() || is_function;
                let inner = Enclosing {
                    name: definition.full_name(),
                    kind: if is_opaque { "function" } else { definition.kind },
                };
                self.found.push(definition);
                if !is_opaque || last - first > LONG_FUNCTION || self.holds_object(node) {
                    self.visit_children(node, &inner, depth);
                }
            }
        }
    }

    fn definition(&self, node: Node, enclosing: &Enclosing) -> Option<Definition> {
        let mut kind = kind_of(node)?;
        if matches!(kind, "variable" | "field") && (enclosing.kind == "function" || self.is_import(node)) {
            return None;
        }
        let name_node = name_of(node)?;
        let name = self.text(name_node);
        if name.is_empty() || name.len() > LONGEST_NAME {
            return None;
        }
        let receiver = self.receiver(node);
        let is_member = receiver.is_some() || !matches!(enclosing.kind, "" | "module" | "function");
        if kind == "function" && is_member {
            kind = "method";
        } else if kind == "variable" && !name.contains(char::is_lowercase) {
            kind = "constant";
        } else if kind == "variable" && is_member {
            kind = "field";
        }
        let (start, last) = self.lines_of(node);
        let mut first = start;
        while first > 0 && self.is_preamble[first - 1] {
            first -= 1;
        }
        let parent = receiver.unwrap_or(&enclosing.name).into();
        Some(Definition { name: name.into(), kind, parent, first, start, signature: self.lines_of(name_node).0, last })
    }

    /// The type that a method is defined outside of, or the object that a member is assigned to.
    fn receiver(&self, node: Node) -> Option<&str> {
        let text = if let Some(receiver) = node.child_by_field_name("receiver") {
            self.text(name_of(receiver.named_child(0)?.child_by_field_name("type")?)?)
        } else if let Some(scope) = scope_of(node) {
            self.text(scope)
        } else {
            self.text(node.child_by_field_name("left")?.child_by_field_name("object")?).trim_end_matches(".prototype")
        };
        (text.len() <= LONGEST_NAME).then_some(text)
    }

    fn is_import(&self, node: Node) -> bool {
        value_of(node).is_some_and(|value| self.text(value).starts_with("require("))
    }

    fn holds_object(&self, node: Node) -> bool {
        value_of(node).is_some_and(|value| value.kind() == "object")
    }

    fn text(&self, node: Node) -> &str {
        self.source.get(node.byte_range()).unwrap_or_default()
    }

    fn starts_line(&self, node: Node) -> bool {
        let before = self.source.get(..node.start_byte()).unwrap_or_default().trim_end_matches([' ', '\t']);
        before.is_empty() || before.ends_with('\n')
    }

    /// The first and the last line, not counting a line that the node only reaches the start of.
    fn lines_of(&self, node: Node) -> (usize, usize) {
        let (end, limit) = (node.end_position(), self.is_preamble.len().saturating_sub(1));
        let first = node.start_position().row.min(limit);
        let last = if end.column == 0 { end.row.saturating_sub(1) } else { end.row };
        (first, last.clamp(first, limit))
    }
}
