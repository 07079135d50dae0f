//! The fields of a request's body, and those that all routes share.

use crate::protocol::Sampling;
use crate::units::brief;
use anyhow::{Context, Result, bail, ensure};
use serde::de::DeserializeOwned;
use serde_json::Value;

const MOST_STOPS: usize = 16;
const LONGEST_STOP: usize = 256;
const MOST_ALTERNATIVES: usize = 20;
/// Fields of OpenAI, llama.cpp and vLLM that would change the reply, and so are refused and not ignored.
const UNSUPPORTED: [&str; 21] = [
    "logit_bias",
    "best_of",
    "suffix",
    "grammar",
    "guided_regex",
    "guided_choice",
    "guided_grammar",
    "structured_outputs",
    "structural_tag",
    "regex",
    "ebnf",
    "min_tokens",
    "ignore_eos",
    "stop_token_ids",
    "allowed_token_ids",
    "bad_words",
    "use_beam_search",
    "mirostat",
    "typical_p",
    "dry_multiplier",
    "xtc_probability",
];
const IDLE_AT_ONE: [&str; 2] = ["best_of", "typical_p"];

/// Nothing, if it is absent or null.
pub fn optional<T: DeserializeOwned>(object: &Value, name: &str) -> Result<Option<T>> {
    serde::Deserialize::deserialize(&object[name]).with_context(|| format!("`{name}` is wrong"))
}

pub fn required<T: DeserializeOwned>(object: &Value, name: &str) -> Result<T> {
    optional(object, name)?.with_context(|| format!("`{name}` is missing"))
}

pub fn list<'a>(object: &'a Value, name: &str) -> Result<&'a [Value]> {
    match &object[name] {
        Value::Null => Ok(&[]),
        value => value.as_array().map(Vec::as_slice).with_context(|| format!("`{name}` must be a list")),
    }
}

/// A string, or a list of parts. One that is not text, such as an image, is replaced by a note for the model.
/// A client keeps it in its history, so to refuse it would end the conversation.
pub fn text(content: &Value) -> Result<String> {
    let part = |part: &Value| match (part_text(part), part["type"].as_str()) {
        (Some(text), _) => Ok(text.to_owned()),
        (None, Some(kind)) if !kind.ends_with("text") => {
            Ok(format!("[A part of type {} is left out here, since this model reads only text.]", brief(kind, 40)))
        }
        _ => bail!("a part of `content` needs a `type` and its `text`"),
    };
    match content {
        Value::Null => Ok(String::new()),
        Value::String(text) => Ok(text.clone()),
        Value::Array(parts) => Ok(parts.iter().map(part).collect::<Result<Vec<_>>>()?.join("\n")),
        _ => bail!("`content` must be a string, or a list of text parts"),
    }
}

fn part_text(part: &Value) -> Option<&str> {
    let document = part["source"]["data"].as_str().filter(|_| part["source"]["type"] == "text");
    part["text"].as_str().or(part["refusal"].as_str()).or(document)
}

/// A question on a picture would get a guess for an answer, so in the user's last message one is refused.
pub fn refuse_new_pictures(messages: &[Value]) -> Result<()> {
    let parts = messages.last().filter(|last| last["role"] == "user").and_then(|last| last["content"].as_array());
    let parts = parts.map_or(&[][..], Vec::as_slice);
    // In OpenAI's protocol a tool's picture can only come as the user's.
    let follows_tool = matches!(messages, [.., before, _] if before["role"] == "tool");
    if !follows_tool
        && parts.iter().all(|part| part["type"] != "tool_result")
        && let Some(part) = parts.iter().find(|part| part_text(part).is_none())
    {
        bail!("a part of type {} can't be read; this model takes only text", part["type"]);
    }
    Ok(())
}

/// Fails if one of these fields asks for anything.
pub fn refuse(body: &Value, names: &[&str]) -> Result<()> {
    for name in names {
        let is_idle = match &body[name] {
            Value::Null | Value::Bool(false) => true,
            Value::Number(number) => number.as_f64() == Some(if IDLE_AT_ONE.contains(name) { 1.0 } else { 0.0 }),
            Value::String(text) => text.is_empty(),
            Value::Array(items) => items.is_empty(),
            Value::Object(members) => members.is_empty(),
            Value::Bool(true) => false,
        };
        ensure!(
            is_idle,
            "`{name}` is not supported here; leave it out. To constrain a chat's reply, use `response_format`"
        );
    }
    Ok(())
}

pub struct Limits {
    pub sampling: Sampling,
    pub max_tokens: Option<usize>,
    pub stops: Vec<String>,
    pub is_streamed: bool,
    /// Where log probabilities are asked for, how many of the likeliest tokens to list at each position.
    pub logprobs: Option<usize>,
}

impl Limits {
    /// `usual` is the sampling for what the request leaves unsaid.
    pub fn read(body: &Value, usual: Sampling) -> Result<Self> {
        let number = |name: &str, range: std::ops::RangeInclusive<f32>, usual: f32| {
            let value = optional(body, name)?.unwrap_or(usual);
            ensure!(range.contains(&value), "`{name}` must be from {} to {}", range.start(), range.end());
            Ok(value)
        };
        refuse(body, &UNSUPPORTED)?;
        let repetition = number("repetition_penalty", 0.1..=10.0, usual.repeat_penalty)?;
        let sampling = Sampling {
            temperature: number("temperature", 0.0..=100.0, usual.temperature)?,
            top_p: number("top_p", 0.0..=1.0, usual.top_p)?,
            min_p: number("min_p", 0.0..=1.0, usual.min_p)?,
            repeat_penalty: number("repeat_penalty", 0.1..=10.0, repetition)?,
            frequency_penalty: number("frequency_penalty", -2.0..=2.0, 0.0)?,
            presence_penalty: number("presence_penalty", -2.0..=2.0, usual.presence_penalty)?,
            top_k: optional::<i64>(body, "top_k")?.map_or(usual.top_k, |count| count.max(0) as usize),
            seed: body["seed"].as_u64().map_or_else(
                || optional::<i64>(body, "seed").map(|seed| seed.map_or_else(rand::random, |seed| seed as u64)),
                Ok,
            )?,
        };
        let stops: Vec<String> = match &body["stop"] {
            Value::String(one) => vec![one.clone()],
            _ => optional(body, "stop")?.or(optional(body, "stop_sequences")?).unwrap_or_default(),
        };
        ensure!(
            stops.len() <= MOST_STOPS && stops.iter().all(|stop| stop.len() <= LONGEST_STOP),
            "give at most {MOST_STOPS} stop strings, of up to {LONGEST_STOP} bytes"
        );
        ensure!(optional(body, "n")?.unwrap_or(1) == 1, "`n` must be 1; send several requests, which share a batch");
        Ok(Self {
            sampling,
            // llama.cpp's clients say "no limit" so.
            max_tokens: if body["max_tokens"] == -1 {
                None
            } else {
                optional(body, "max_completion_tokens")?
                    .or(optional(body, "max_output_tokens")?)
                    .or(optional(body, "max_tokens")?)
            },
            stops: stops.into_iter().filter(|stop| !stop.is_empty()).collect(),
            is_streamed: optional(body, "stream")?.unwrap_or(false),
            logprobs: logprobs(body)?,
        })
    }
}

/// A chat has a switch and `top_logprobs`, a plain completion has a number, and a response has `include`.
fn logprobs(body: &Value) -> Result<Option<usize>> {
    let top: Option<usize> = optional(body, "top_logprobs")?;
    let is_included = list(body, "include")?.iter().any(|name| name == "message.output_text.logprobs");
    let count = match &body["logprobs"] {
        Value::Null | Value::Bool(false) if !is_included => top.filter(|count| *count > 0),
        Value::Null | Value::Bool(_) => Some(top.unwrap_or(0)),
        _ => optional(body, "logprobs")?,
    };
    ensure!(count <= Some(MOST_ALTERNATIVES), "`logprobs` and `top_logprobs` can be at most {MOST_ALTERNATIVES}");
    Ok(count)
}
