//! Puts a new definition where it belongs.

use super::source::Source;
use super::{exports, indent};
use crate::index::Definition;

/// The file's text with `code`, which is the definition `new`, after the last of its kind in `owner`, or else in the file.
pub fn add(source: &Source, owner: Option<&Definition>, new: &Definition, code: &str) -> String {
    let encloses = |outer: &Definition, inner: &Definition| outer.start < inner.start && inner.last <= outer.last;
    let is_sibling = |old: &&Definition| {
        let around = source.definitions.iter().rfind(|outer| encloses(outer, old));
        around.map(|around| around.start) == owner.map(|owner| owner.start)
            && source.is_test(old) == owner.is_some_and(|owner| source.is_test(owner))
    };
    let siblings: Vec<&Definition> = source.definitions.iter().filter(is_sibling).collect();
    let last = siblings.iter().rfind(|old| old.is_value() == new.is_value()).or(siblings.last());
    let lines = source.lines();
    let (row, depth) = match (last, owner) {
        // A definition under a condition, or in a block of its own, is no place to add to.
        (Some(last), None) if !indent::indent_of(lines[last.start]).is_empty() => (lines.len(), String::new()),
        (Some(last), _) => (last.last + 1, indent::indent_of(lines[last.start]).to_owned()),
        (None, Some(owner)) => {
            let unit = indent::unit(&source.text).unwrap_or("    ".into());
            (owner.last + usize::from(source.is_indented()), indent::indent_of(lines[owner.start]).to_owned() + &unit)
        }
        (None, None) => (lines.len(), String::new()),
    };
    let gap = if row == 0 || new.is_value() {
        ""
    } else if source.is_indented() && owner.is_none() {
        "\n\n"
    } else {
        "\n"
    };
    let is_exported = last.is_some_and(|last| lines[last.start].starts_with("export "));
    let code = indent::restyle(&if is_exported { exports::marked(code) } else { code.into() }, &source.text);
    source.splice(row..row, &(gap.to_owned() + &indent::indent(code.trim_matches('\n'), &depth)))
}
