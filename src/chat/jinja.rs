//! Jinja as `transformers` sets it up in Python.

use crate::python_json::{self, Style};
use fancy_regex::Regex;
use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Kwargs, Value, ValueKind};
use minijinja::{Environment, Error, ErrorKind};

/// Steps that one rendering may take. Real templates need thousands.
const FUEL: u64 = 5_000_000;
const LONGEST_SOURCE: usize = 256_000;
const WIDEST_INDENT: usize = 64;

fn failure(message: impl ToString) -> Error {
    Error::new(ErrorKind::InvalidOperation, message.to_string())
}

/// An environment whose one template is named `chat`.
pub fn environment(source: &str) -> Result<Environment<'static>, Error> {
    if source.len() > LONGEST_SOURCE {
        return Err(failure(format!("it is longer than {LONGEST_SOURCE} bytes")));
    }
    let mut environment = Environment::new();
    environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
    environment.set_fuel(Some(FUEL));
    environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    environment.set_formatter(|out, _, value| Ok(out.write_str(&as_text(value))?));
    environment.add_filter("string", |value: &Value| as_text(value));
    environment.add_filter("tojson", to_json);
    environment.add_test("iterable", is_sequence);
    environment.add_test("sequence", is_sequence);
    environment.add_function("raise_exception", |message: String| Err::<(), _>(failure(message)));
    environment.add_function("strftime_now", |format: String| {
        jiff::fmt::strtime::format(format, &jiff::ZonedDateTime::now()).map_err(failure)
    });
    // This block only marks the assistant's text for training.
    let generation = Regex::new(r"(\{%[-+]?\s*(?:end)?)generation(\s*[-+]?%\})").expect("the pattern is valid");
    environment.add_template_owned(
        "chat",
        generation.try_replacen(source, 0, "${1}with${2}").map_err(failure)?.into_owned(),
    )?;
    Ok(environment)
}

/// In Python a string and a dictionary count, and so does what is undefined.
fn is_sequence(value: &Value) -> bool {
    matches!(
        value.kind(),
        ValueKind::String | ValueKind::Seq | ValueKind::Map | ValueKind::Iterable | ValueKind::Undefined
    )
}

fn to_json(value: &Value, options: Kwargs) -> Result<String, Error> {
    let indent = options.get::<Option<usize>>("indent")?.map(|width| " ".repeat(width.min(WIDEST_INDENT)));
    let separators: Option<Vec<String>> = options.get("separators")?;
    let style = Style {
        indent: indent.as_deref(),
        separators: match separators.as_deref() {
            Some([item, key]) => [item, key],
            _ => [if indent.is_some() { "," } else { ", " }, ": "],
        },
        sorts_keys: options.get::<Option<bool>>("sort_keys")? == Some(true),
        is_ascii: options.get::<Option<bool>>("ensure_ascii")? == Some(true),
    };
    options.assert_all_used()?;
    Ok(style.write(&serde_json::to_value(value).map_err(failure)?, 0))
}

/// Python's `str`.
fn as_text(value: &Value) -> String {
    match value.kind() {
        ValueKind::String | ValueKind::Undefined => value.as_str().unwrap_or_default().into(),
        _ => serde_json::to_value(value).map_or_else(|_| value.to_string(), |value| spelled(&value)),
    }
}

/// Python's `repr`.
fn spelled(value: &serde_json::Value) -> String {
    use serde_json::Value::*;
    match value {
        Null => "None".into(),
        Bool(flag) => if *flag { "True" } else { "False" }.into(),
        Number(_) => python_json::spaced(value),
        String(text) => {
            let quote = if text.contains('\'') && !text.contains('"') { '"' } else { '\'' };
            let escaped = text.replace('\\', "\\\\").replace('\n', "\\n").replace('\r', "\\r").replace('\t', "\\t");
            format!("{quote}{}{quote}", escaped.replace(quote, &format!("\\{quote}")))
        }
        Array(items) => format!("[{}]", items.iter().map(spelled).collect::<Vec<_>>().join(", ")),
        Object(members) => {
            let members =
                members.iter().map(|(key, value)| format!("{}: {}", spelled(&key.as_str().into()), spelled(value)));
            format!("{{{}}}", members.collect::<Vec<_>>().join(", "))
        }
    }
}
