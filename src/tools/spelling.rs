//! The names that models have learned elsewhere for the arguments of the built-in tools.

use serde_json::{Map, Value};

/// Each argument with its other names, in lower case and without underscores.
const NAMES: [(&str, &[&str]); 10] = [
    ("path", &["filepath", "absolutepath", "filename", "file", "dirpath", "directory"]),
    ("start", &["offset", "startline", "linestart"]),
    ("count", &["limit"]),
    ("content", &["contents", "filetext", "text"]),
    ("old", &["oldstring", "oldstr", "oldtext"]),
    ("new", &["newstring", "newstr", "newtext"]),
    ("command", &["cmd"]),
    ("pattern", &["query", "regex"]),
    ("question", &["query"]),
    ("query", &["sql"]),
];
const LAST_LINE: [&str; 3] = ["endline", "lineend", "end"];
/// They say why a call is made, and change nothing about it.
const REMARKS: [&str; 3] = ["description", "explanation", "justification"];

/// `arguments` under the names that `properties` has. One that fits none stays, unless it asks for nothing.
pub fn respell(arguments: Map<String, Value>, properties: &Map<String, Value>) -> Map<String, Value> {
    let (mut own, mut last_line) = (Map::new(), None);
    for (given, value) in &arguments {
        let plain = given.to_lowercase().replace('_', "");
        let is_meant = |name: &&String| {
            let others = NAMES.iter().find(|(own, _)| own == name).map_or(&[][..], |(_, others)| others);
            *name == given || !arguments.contains_key(*name) && others.contains(&plain.as_str())
        };
        match properties.keys().find(is_meant) {
            _ if value.is_null() => {}
            Some(name) => _ = own.insert(name.clone(), value.clone()),
            None if LAST_LINE.contains(&plain.as_str()) && properties.contains_key("count") => {
                last_line = value.as_u64()
            }
            None if REMARKS.contains(&plain.as_str()) || *value == false => {}
            None => _ = own.insert(given.clone(), value.clone()),
        }
    }
    if own.get("start").is_some_and(|start| *start == 0) {
        own.insert("start".into(), 1.into());
    }
    if let Some(last) = last_line {
        let first = own.get("start").and_then(Value::as_u64).unwrap_or(1);
        own.insert("count".into(), last.saturating_add(1).saturating_sub(first).into());
    }
    let words = own
        .get("command")
        .and_then(Value::as_array)
        .and_then(|words| words.iter().map(Value::as_str).collect::<Option<Vec<_>>>());
    let command = words.and_then(|words| match words[..] {
        ["bash" | "sh", "-c" | "-lc", script] => Some(script.into()),
        _ => shlex::try_join(words).ok(),
    });
    own.extend(command.map(|command| ("command".into(), command.into())));
    own
}
