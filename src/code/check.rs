//! Whether a text parses, as what its file's name says that it is.

use super::indent::indent_of;
use super::source::nodes;
use crate::units::brief;
use anyhow::{Result, anyhow, bail};
use std::path::Path;
use tree_sitter::Node;

/// Fails with the parser's message. A text of an unknown kind passes.
pub fn check(path: &str, text: &str) -> Result<()> {
    let extension = Path::new(path).extension().unwrap_or_default().to_string_lossy().to_lowercase();
    match extension.as_str() {
        "json" | "ipynb" => drop(serde_json::from_str::<serde::de::IgnoredAny>(text)?),
        "jsonl" | "ndjson" => {
            for (number, line) in (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()) {
                serde_json::from_str::<serde::de::IgnoredAny>(line)
                    .map_err(|error| anyhow!("line {number}: {error}"))?;
            }
        }
        "toml" => drop(text.parse::<toml::Table>()?),
        "yaml" | "yml" => {
            // Only its events are read, since aliases can make a small file a huge document.
            let mut parser = yaml_rust2::parser::Parser::new_from_str(text);
            while parser.next_token()?.0 != yaml_rust2::Event::StreamEnd {}
        }
        _ => check_code(path, text)?,
    }
    Ok(())
}

/// A file that did not parse before may be changed freely, or it could never be mended step by step.
pub fn check_still_parses(path: &str, before: &str, after: &str) -> Result<()> {
    match check(path, after) {
        Err(error) if !before.trim().is_empty() && check(path, before).is_ok() => {
            bail!("{path} would no longer parse: {error}")
        }
        _ => Ok(()),
    }
}

fn check_code(path: &str, text: &str) -> Result<()> {
    let Some(tree) = crate::index::parse(Path::new(path), text) else { return Ok(()) };
    let lines: Vec<&str> = text.split('\n').collect();
    let fail = |node: Node, what: &str| {
        let row = node.start_position().row;
        anyhow!("{what} in line {}: {}", row + 1, brief(lines.get(row).unwrap_or(&"").trim(), 100))
    };
    let all = nodes(&tree);
    if let Some(node) = all.iter().rfind(|node| node.is_error() || node.is_missing()) {
        return Err(fail(
            *node,
            &if node.is_missing() { format!("`{}` is missing", node.kind()) } else { "bad syntax".into() },
        ));
    }
    if tree.root_node().has_error() {
        bail!("bad syntax");
    }
    let is_indented = crate::languages::of(path).is_some_and(|language| language.is_indented());
    match all.iter().filter(|_| is_indented).find_map(|node| misindented(*node, &lines)) {
        Some(node) => Err(fail(node, "wrong indentation")),
        None => Ok(()),
    }
}

/// The grammar forgives indentation that Python does not.
fn misindented<'t>(block: Node<'t>, lines: &[&str]) -> Option<Node<'t>> {
    let indent = |node: Node| indent_of(lines.get(node.start_position().row).unwrap_or(&""));
    if matches!(block.kind(), "elif_clause" | "else_clause" | "except_clause" | "finally_clause") {
        return block.parent().filter(|parent| indent(*parent) != indent(block)).map(|_| block);
    }
    if !matches!(block.kind(), "block" | "module") {
        return None;
    }
    let mut statements: Vec<_> = block.named_children(&mut block.walk()).filter(|child| !child.is_extra()).collect();
    if statements.is_empty() {
        return block.parent();
    }
    statements.retain(|statement| statement.start_position().column == indent(*statement).len());
    let wanted = match (block.parent(), statements.first()) {
        (Some(parent), Some(first)) => {
            if indent(*first).strip_prefix(indent(parent)).is_none_or(str::is_empty) {
                return Some(*first);
            }
            indent(*first)
        }
        _ => "",
    };
    statements.into_iter().find(|statement| indent(*statement) != wanted)
}
