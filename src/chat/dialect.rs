//! The syntaxes in which models call tools. Each holds its grammar and the reading of it together.

use crate::config::DialectName;
use crate::engine::literal;
use crate::protocol::{Call, Status, ToolResult, ToolSpec};
use sconce_models::tokenizer::{Markup, Tokenizer};
use serde::Serialize;
use serde_json::{Deserializer, json};
use std::io;

pub const OPEN: &str = "<tool_call>";
const CLOSE: &str = "</tool_call>";
/// Calls in one reply. Without a bound, a model that repeats itself never finishes.
const MAX_CALLS: usize = 8;

pub trait Dialect: Sync {
    fn name(&self) -> &'static str;
    /// The part of the system prompt that declares the tools.
    fn declare(&self, tools: &[ToolSpec], tokenizer: &Tokenizer) -> Markup;
    /// A Lark expression for what follows the first `<tool_call>`, given a rule named `call`.
    fn grammar(&self, tokenizer: &Tokenizer) -> String;
    /// Writes calls as the grammar would have the model write them.
    fn write(&self, calls: &[Call], tokenizer: &Tokenizer) -> Markup;
    /// Reads what follows the first `<tool_call>`.
    fn read(&self, text: &str) -> Option<Vec<Call>>;

    fn write_result(&self, result: &ToolResult, tokenizer: &Tokenizer) -> Markup {
        let mut markup = Markup::trusted(match result.status {
            Status::Ok => "<tool_response>\n",
            Status::Error => "<tool_response>\nError: ",
            Status::Denied => "<tool_response>\nDenied: ",
        });
        markup.push(&tokenizer.escape(result.content.trim_end_matches('\n'))).push_trusted("\n</tool_response>");
        markup
    }
}

/// The chosen dialect, or else the one that the model was trained in.
pub fn select(chosen: Option<DialectName>, tokenizer: &Tokenizer) -> &'static dyn Dialect {
    let own_format =
        tokenizer.family() == "smollm" && !tokenizer.chat_template().is_some_and(|template| template.contains(OPEN));
    match chosen.unwrap_or(if own_format { DialectName::Smollm2 } else { DialectName::Hermes }) {
        DialectName::Smollm2 => &SmolLm2,
        DialectName::Hermes => &Hermes,
    }
}

/// One `<tool_call>` around a JSON array of calls.
struct SmolLm2;

impl Dialect for SmolLm2 {
    fn name(&self) -> &'static str {
        "smollm2"
    }

    fn declare(&self, tools: &[ToolSpec], tokenizer: &Tokenizer) -> Markup {
        let mut markup = Markup::trusted("You have access to the following tools:\n<tools>");
        markup.push(&tool_list(tools, tokenizer));
        markup.push_trusted("</tools>\n\nCall tools in this format:\n");
        markup.push(&self.write(&[placeholder()], tokenizer));
        markup
    }

    fn grammar(&self, tokenizer: &Tokenizer) -> String {
        format!(r#""[" call (", " call){{0,{}}} "]" {}"#, MAX_CALLS - 1, tag(CLOSE, tokenizer))
    }

    fn write(&self, calls: &[Call], tokenizer: &Tokenizer) -> Markup {
        let mut markup = Markup::trusted(OPEN);
        markup.push(&tokenizer.escape(&spaced_json(&calls))).push_trusted(CLOSE);
        markup
    }

    fn read(&self, text: &str) -> Option<Vec<Call>> {
        serde_json::from_str(text.strip_suffix(CLOSE)?).ok()
    }
}

/// A `<tool_call>` around each call, as in the Hermes and Qwen models.
struct Hermes;

impl Dialect for Hermes {
    fn name(&self) -> &'static str {
        "hermes"
    }

    fn declare(&self, tools: &[ToolSpec], tokenizer: &Tokenizer) -> Markup {
        let mut markup = Markup::trusted("# Tools\n\nThese functions are available:\n<tools>\n");
        for tool in tools {
            markup.push(&tokenizer.escape(&spaced_json(&as_function(tool)))).push_trusted("\n");
        }
        markup
            .push_trusted("</tools>\n\nWrite each call in this format:\n")
            .push(&self.write(&[placeholder()], tokenizer));
        markup
    }

    fn grammar(&self, tokenizer: &Tokenizer) -> String {
        let body = format!(r#""\n" call "\n" {}"#, tag(CLOSE, tokenizer));
        format!(r#"{body} ("\n" {} {body}){{0,{}}}"#, tag(OPEN, tokenizer), MAX_CALLS - 1)
    }

    fn write(&self, calls: &[Call], tokenizer: &Tokenizer) -> Markup {
        let one = |call: &Call| format!("{OPEN}\n{}\n{CLOSE}", tokenizer.escape(&spaced_json(call)).as_str());
        Markup::trusted(calls.iter().map(one).collect::<Vec<_>>().join("\n"))
    }

    fn read(&self, mut text: &str) -> Option<Vec<Call>> {
        let mut calls = Vec::new();
        loop {
            // Parsing finds the call's end, since a string in it may contain the closing tag.
            let mut values = Deserializer::from_str(text).into_iter();
            calls.push(values.next()?.ok()?);
            text = text[values.byte_offset()..].trim_start().strip_prefix(CLOSE)?.trim_start();
            if text.is_empty() {
                return Some(calls);
            }
            text = text.strip_prefix(OPEN)?;
        }
    }
}

/// A tag in Lark: its control token if the vocabulary has one, else its letters.
fn tag(text: &str, tokenizer: &Tokenizer) -> String {
    tokenizer.control(text).map_or_else(|| literal(text), |id| format!("<[{id}]>"))
}

pub fn tool_list(tools: &[ToolSpec], tokenizer: &Tokenizer) -> Markup {
    tokenizer.escape(&spaced_json(&tools.iter().map(as_function).collect::<Vec<_>>()))
}

fn as_function(tool: &ToolSpec) -> serde_json::Value {
    json!({"type": "function", "function": tool})
}

fn placeholder() -> Call {
    Call { name: "tool_name".into(), arguments: json!({"argument": "value"}) }
}

/// JSON with a space after each comma and colon, as in the models' training data and our grammars.
fn spaced_json(value: &impl Serialize) -> String {
    struct Spaced;

    impl serde_json::ser::Formatter for Spaced {
        fn begin_array_value<W: io::Write + ?Sized>(&mut self, out: &mut W, first: bool) -> io::Result<()> {
            out.write_all(if first { b"" } else { b", " })
        }

        fn begin_object_key<W: io::Write + ?Sized>(&mut self, out: &mut W, first: bool) -> io::Result<()> {
            self.begin_array_value(out, first)
        }

        fn begin_object_value<W: io::Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
            out.write_all(b": ")
        }
    }

    let mut bytes = Vec::new();
    value.serialize(&mut serde_json::Serializer::with_formatter(&mut bytes, Spaced)).expect("plain data serializes");
    String::from_utf8_lossy(&bytes).into_owned()
}
