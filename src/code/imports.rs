//! Puts the imports that new code needs where its file has the others.

use super::source::{Source, nodes, words};
use crate::languages;
use anyhow::{Result, ensure};
use regex::Regex;
use std::collections::HashSet;
use std::sync::LazyLock;
use tree_sitter::Node;

static IMPORT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(import [^({]+|import \{[^}]*\}.*|from \S+ import [^(]+|use [^;]+;|#include .*|(const|let|var) .*= require\(.*)\s*$")
        .expect("the pattern is valid")
});

/// Whether the line is a whole import at the top level.
pub fn is_import(line: &str) -> bool {
    IMPORT.is_match(line)
}

/// `code` without the imports that `old` does not have.
pub fn without_new(code: &str, old: &str) -> String {
    let kept: String = code.split_inclusive('\n').filter(|line| !is_import(line) || old.contains(line)).collect();
    kept.trim_start_matches('\n').into()
}

/// Adds those imports of a model's `reply` that bring a name which `text` uses and does not import.
pub fn hoist(path: &str, mut text: String, reply: &str) -> String {
    for line in reply.lines().filter(|line| is_import(line)) {
        let source = Source::new(path, &text);
        let Some(tree) = source.tree() else { break };
        let imports = imports(&source, tree.root_node());
        let imported: HashSet<&str> =
            imports.iter().flat_map(|node| words(source.text_of(*node))).map(|(_, word)| word).collect();
        let identifiers = nodes(&tree).into_iter().filter(|node| node.kind().ends_with("identifier"));
        let used: HashSet<&str> = identifiers.map(|node| source.text_of(node)).collect();
        let brought = line.split_once(" import ").map_or(line, |(_, names)| names);
        let is_defined = |word: &str| source.definitions.iter().any(|definition| definition.name == word);
        let is_needed = |word: &str| {
            !imported.contains(word) && !is_defined(word) && (used.contains(word) || line.starts_with('#'))
        };
        if words(brought).any(|(_, word)| is_needed(word)) {
            text = add(&source, line);
        }
    }
    text
}

/// The text with that import line after its other imports.
pub fn add(source: &Source, line: &str) -> String {
    let Some(tree) = source.tree() else { return source.text.clone() };
    let root = tree.root_node();
    let first_definition =
        source.definitions.iter().find(|definition| !definition.is_value()).map_or(usize::MAX, |first| first.first);
    let is_header = |node: &Node| {
        node.kind().starts_with("package_")
            || node.kind() == "hash_bang_line"
            || node.kind() == "expression_statement"
                && node.named_child(0).is_some_and(|child| child.kind() == "string")
            || node.is_extra() && node.end_position().row < first_definition
    };
    let row_after = |node: Node| node.end_position().row + usize::from(node.end_position().column > 0);
    let last_import = imports(source, root).into_iter().rfind(|node| node.start_position().row < first_definition);
    if let Some(row) = last_import.map(row_after) {
        // Where imports stand in a list, the new one joins it.
        if source.slice(row - 1..row).trim() == ")"
            && let Some(item) = line.strip_prefix("import \"")
        {
            return source.splice(row - 1..row - 1, &format!("\t\"{item}\n"));
        }
        return source.splice(row..row, &format!("{}\n", line.trim_end()));
    }
    let row = root.named_children(&mut root.walk()).take_while(is_header).last().map_or(0, row_after);
    let (above, below) = (if row > 0 { "\n" } else { "" }, if source.slice(row..row + 1) == "\n" { "" } else { "\n" });
    source.splice(row..row, &format!("{above}{}\n{below}", line.trim_end()))
}

pub(super) fn imports<'t>(source: &Source, root: Node<'t>) -> Vec<Node<'t>> {
    let is_one = |node: &Node| {
        node.kind().contains("import")
            || matches!(node.kind(), "use_declaration" | "preproc_include")
            || node.kind().ends_with("_declaration") && source.text_of(*node).lines().next().is_some_and(is_import)
    };
    root.named_children(&mut root.walk()).filter(is_one).collect()
}

/// `text` with an import for each standard module that it newly uses, and without those that its compiler would refuse as
/// unused. Fails on a new name that comes from nowhere, in a language that would not notice until it is used.
pub fn complete(before: &Source, mut text: String) -> Result<String> {
    let Some(language) = languages::of(&before.path) else { return Ok(text) };
    let known = unknown_names(before);
    for name in unknown_names(&Source::new(&before.path, &text)).into_iter().filter(|name| !known.contains(name)) {
        match language.import_of(&name) {
            Some(line) => text = add(&Source::new(&before.path, &text), &line),
            None => ensure!(language.builtins().is_none(), "{name} is not defined"),
        }
    }
    let is_unused = |line: &str| {
        let package = line.trim().trim_start_matches("import ");
        let name = package.trim_matches('"').rsplit('/').next().unwrap_or_default();
        package.starts_with('"')
            && language.import_of(name).is_some_and(|import| import.ends_with(package))
            && !text.contains(&format!("{name}."))
    };
    Ok(text.split_inclusive('\n').filter(|line| !is_unused(line)).collect())
}

/// The names that code calls, or takes members of, and that come from nowhere in its file.
fn unknown_names(source: &Source) -> Vec<String> {
    let Some(tree) = source.tree() else { return Vec::new() };
    let builtins = languages::of(&source.path).and_then(|language| language.builtins());
    let is_field =
        |node: Node, field: &str| node.parent().and_then(|parent| parent.child_by_field_name(field)) == Some(node);
    let has_star = source.text.contains(" import *");
    let (mut needed, mut known) = (Vec::new(), builtins.unwrap_or_default().split_whitespace().collect::<HashSet<_>>());
    for node in nodes(&tree) {
        let name = source.text_of(node);
        let is_called = is_field(node, "function") || node.parent().is_some_and(|parent| parent.kind() == "decorator");
        if node.kind() == "import_spec" {
            known.extend(words(name).map(|(_, word)| word));
        } else if node.kind() == "package_identifier" && is_field(node, "package") {
            needed.push(name);
        } else if node.kind() != "identifier" || is_field(node, "attribute") {
            continue;
        } else if is_field(node, "object") || is_field(node, "operand") || is_called && builtins.is_some() && !has_star
        {
            needed.push(name);
        } else {
            known.insert(name);
        }
    }
    needed
        .retain(|name| !["Error", "Exception", "Warning"].iter().any(|end| name.ends_with(end)) && known.insert(name));
    needed.into_iter().map(Into::into).collect()
}
