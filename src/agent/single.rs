//! One reply to a request that comes with tools of its own, which the caller runs.

use super::questions::question;
use crate::chat::{Answer, Constraints, Conversation, Form, Thought};
use crate::config::{Aid, Scaffolding};
use crate::protocol::{Call, Reply, ToolSpec, Usage};
use crate::tools::excerpt::terms;
use anyhow::Result;
use serde_json::Value;

pub const INSTRUCTIONS: &str = "You are good at choosing functions. You get a question and some functions. Make one or more \
    calls that answer the question. If none of the functions can answer it, say so and refuse. If the question lacks a \
    required parameter, say so too.\n\n{{ tools }}\nWhen no tool fits, reply: The query cannot be answered with the provided tools.";
/// The words in which SmolLM2 was trained to refuse.
pub const NO_TOOL_FITS: &str = "The query cannot be answered with the provided tools.";
/// Log-odds against calling. A small model calls a tool that doesn't fit far more often than it refuses one that does.
const CAUTION: f32 = 1.35;
/// Words that begin alike for this long count as forms of one word.
const STEM_CHARACTERS: usize = 4;

/// Which way a doubt is settled.
#[derive(Clone, Copy, PartialEq)]
pub enum Leaning<'a> {
    Refuse,
    /// In a conversation, whose tools were chosen for it, a missed call is the worse mistake.
    /// Values may also come from its instructions.
    Call {
        instructions: &'a str,
    },
}

/// `conversation` declares the tools that `constraints` offers, and ends with the `request`.
pub fn reply(
    conversation: &mut dyn Conversation,
    scaffolding: &Scaffolding,
    request: &str,
    mut constraints: Constraints,
    leaning: Leaning,
) -> Result<(Reply, Usage)> {
    if scaffolding.has(Aid::Narrowing) {
        (constraints.answer, constraints.thought) = (Answer::only(NO_TOOL_FITS), Thought::Never);
        constraints.answer_bias = if leaning == Leaning::Refuse { CAUTION } else { 0.0 };
    }
    let (mut reply, mut usage) = conversation.reply(&constraints, &mut |_| Ok(()))?;
    if !scaffolding.has(Aid::Grounding) {
        return Ok((reply, usage));
    }
    let (written, mut is_grounded) = (reply.calls.clone(), true);
    let known = match leaning {
        Leaning::Refuse => request.to_lowercase(),
        Leaning::Call { instructions } => format!("{instructions}\n{request}").to_lowercase(),
    };
    for (call, whole) in reply.calls.iter_mut().zip(&written) {
        if let Some(tool) = constraints.tools.iter().find(|tool| tool.name == call.name) {
            is_grounded &= ground(call, tool, &known) || leaning != Leaning::Refuse && shows_arguments(&known, call);
            // A schema can also require an argument from afar, as through a reference.
            if crate::tools::validate(tool, call).is_err() {
                *call = whole.clone();
            }
        }
    }
    if !is_grounded {
        let text = constraints.tools.iter().map(ToolSpec::signature).collect::<String>() + "Request: " + request;
        let names: Vec<&str> = constraints.tools.iter().map(|tool| tool.name.as_str()).chain(["none"]).collect();
        let (fitting, aside) =
            conversation.ask(&question("fit", &text, Form::choice("Tool:", &names), 60), constraints.stop)?;
        usage += aside.as_aside();
        if fitting.as_deref() == Some("none") {
            reply = Reply { text: NO_TOOL_FITS.into(), ..Reply::default() };
        }
    }
    reply.sampled = reply.sampled.filter(|_| reply.calls == written);
    Ok((reply, usage))
}

/// Drops the optional arguments that the model made up. Says whether the request shows the tool's name and all the others.
fn ground(call: &mut Call, tool: &ToolSpec, request: &str) -> bool {
    let Value::Object(arguments) = &mut call.arguments else { return true };
    let is_required = |name: &str| {
        tool.parameters["required"].as_array().is_some_and(|names| names.iter().any(|other| other == name))
    };
    // A value may be derived, as a number is from a word, so an argument stays if the request speaks of its subject.
    // In another script, nothing can be told from words.
    let is_foreign = request.chars().filter(|character| character.is_alphabetic() && !character.is_ascii()).count() > 3;
    arguments.retain(|name, value| {
        is_foreign || is_required(name) || shows_value(request, value) || shows_word(request, name)
    });
    shows_word(request, &tool.name) && arguments.values().all(|value| shows_value(request, value))
}

/// As `shows_arguments`, but a call that has none counts if the request names its tool.
pub fn shows_call(request: &str, call: &Call) -> bool {
    let is_bare = call.arguments.as_object().is_some_and(serde_json::Map::is_empty);
    shows_arguments(request, call) || is_bare && shows_word(&request.to_lowercase(), &call.name)
}

/// Whether none of the call's values seems made up.
pub fn shows_arguments(request: &str, call: &Call) -> bool {
    call.arguments.as_object().is_some_and(|arguments| {
        !arguments.is_empty() && arguments.values().all(|value| shows_value(&request.to_lowercase(), value))
    })
}

fn shows_value(request: &str, value: &Value) -> bool {
    match value {
        Value::String(text) => {
            text.len() < STEM_CHARACTERS || request.contains(&text.to_lowercase()) || shows_word(request, text)
        }
        Value::Number(number) => {
            request.replace(',', "").contains(number.to_string().trim_end_matches(".0").trim_matches(['0', '.', '-']))
        }
        Value::Array(items) => items.iter().any(|item| shows_value(request, item)),
        Value::Bool(_) | Value::Null | Value::Object(_) => true,
    }
}

fn shows_word(request: &str, text: &str) -> bool {
    let parted =
        text.chars().flat_map(|character| character.is_uppercase().then_some(' ').into_iter().chain([character]));
    let words = terms(&format!("{text} {}", parted.collect::<String>()).replace(['_', '-'], " "));
    words.iter().any(|word| request.contains(&word.chars().take(STEM_CHARACTERS).collect::<String>()))
}

#[test]
fn made_up_optional_arguments_are_dropped_and_made_up_required_ones_are_doubted() {
    let tool = ToolSpec {
        name: "db.findMovies".into(),
        description: String::new(),
        parameters: serde_json::json!({"required": ["actor"]}),
    };
    let grounded = |request: &str| {
        let arguments = serde_json::json!({"actor": "Ada Lane", "year": 2010, "genre": "Drama", "limit": 5});
        let mut call = Call { name: tool.name.clone(), arguments };
        (
            ground(&mut call, &tool, request),
            call.arguments.as_object().unwrap().keys().cloned().collect::<Vec<_>>().join(" "),
        )
    };
    assert_eq!(grounded("movies with ada lane from 2010"), (true, "actor year".into()));
    assert_eq!(grounded("a movie, with a limit of five"), (false, "actor limit".into()));
    assert_eq!(grounded("how old is ada lane?"), (false, "actor".into()));
}
