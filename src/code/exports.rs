//! Adds a new name to the lists in which its file and its package offer the others.

use super::indent::indent_of;
use super::source::{Source, nodes, words};
use tree_sitter::Node;

/// A JavaScript definition with `export` before it.
pub(super) fn marked(block: &str) -> String {
    let is_comment = |line: &&str| line.trim_start().starts_with(['/', '*']) || line.trim().is_empty();
    let (comments, code) = block.split_at(block.split_inclusive('\n').take_while(is_comment).map(str::len).sum());
    if code.starts_with("export ") { block.into() } else { format!("{comments}export {code}") }
}

/// The text with `name` in its `__all__`, `module.exports` or `export { … }`. Nothing, if it has none.
pub(super) fn list(source: &Source, name: &str) -> Option<String> {
    let tree = source.tree()?;
    let is_list = |node: &Node| {
        let target =
            node.parent().and_then(|parent| parent.child_by_field_name("left")).map(|left| source.text_of(left));
        match node.kind() {
            "list" | "tuple" => target == Some("__all__"),
            "object" => target == Some("module.exports"),
            "export_clause" => node.parent().is_some_and(|parent| parent.child_by_field_name("source").is_none()),
            _ => false,
        }
    };
    append(source, nodes(&tree).into_iter().find(is_list)?, name)
}

/// The text of a package's entry file with `name` among what it takes from `module`. Nothing, if it lists no names from there.
pub fn export_from(entry: &Source, module: &str, name: &str) -> Option<String> {
    let tree = entry.tree()?;
    let list = nodes(&tree).into_iter().find_map(|node| {
        let origin = node.child_by_field_name("module_name").or(node.child_by_field_name("source"))?;
        let clause = node.named_children(&mut node.walk()).last()?;
        let list = match node.kind() {
            "import_from_statement" if clause.kind() != "wildcard_import" => node,
            "export_statement" => node.named_child(0).filter(|clause| clause.kind() == "export_clause")?,
            _ => return None,
        };
        words(entry.text_of(origin)).any(|(_, word)| word == module).then_some(list)
    })?;
    let text = append(entry, list, name)?;
    Some(self::list(&Source::new(&entry.path, &text), name).filter(|_| entry.is_indented()).unwrap_or(text))
}

/// After the last item of `list`, in its manner.
fn append(source: &Source, list: Node, name: &str) -> Option<String> {
    let last = list.named_children(&mut list.walk()).filter(|item| !item.is_extra()).last()?;
    if words(source.text_of(list)).any(|(_, word)| word == name) {
        return None;
    }
    let quote =
        source.text_of(last).chars().next().filter(|_| last.kind() == "string").map(String::from).unwrap_or_default();
    let line = source.lines()[last.start_position().row];
    let starts_line = indent_of(line).len() == last.start_position().column;
    let gap = if starts_line { format!("\n{}", indent_of(line)) } else { " ".into() };
    let (head, tail) = source.text.split_at(last.end_byte());
    Some(format!("{head},{gap}{quote}{name}{quote}{tail}"))
}
