//! The form of a reply: free text, or a short thought and then calls.

use super::dialect::{Dialect, OPEN};
use super::{Answer, Constraints, Thought};
use crate::engine::{Grammars, Schema, literal};
use crate::protocol::{Finish, Reply, ToolSpec};
use anyhow::{Context, Result};
use sconce_models::tokenizer::{Tokenizer, Utf8Stream};

/// Characters before a call. Past this, the reply can only be an answer.
const THOUGHT_LIMIT: usize = 600;

/// The grammar of one tool's calls.
#[derive(Clone)]
pub struct CallRules {
    pub tool: ToolSpec,
    rule: String,
    text: String,
    pub relaxed: Option<String>,
}

impl CallRules {
    /// `index` keeps the rule names of different tools apart.
    pub fn new(grammars: &Grammars, tool: &ToolSpec, index: usize) -> Result<Self> {
        let (rule, arguments) = (format!("tool{index}"), format!("arguments{index}"));
        let rules = Schema::new(tool.parameters.clone()).and_then(|schema| grammars.json_rules(&arguments, &schema));
        let rules = rules.with_context(|| format!("the tool `{}` can't be offered", tool.name))?;
        let head = literal(&format!("{{\"name\": {}, \"arguments\": ", literal(&tool.name)));
        let text = format!("{rule}: {head} {arguments} \"}}\"\n{}", rules.text);
        Ok(Self { tool: tool.clone(), rule, text, relaxed: rules.relaxed })
    }
}

/// The Lark grammar of a reply that may call `tools`.
pub fn grammar(dialect: &dyn Dialect, tokenizer: &Tokenizer, tools: &[CallRules], constraints: &Constraints) -> String {
    // An answer is never blank, and can't imitate a call or a result.
    let no_call = "~/(?s:.*)<tool_(call|response)(?s:.*)/";
    // With no tools, a model that wants to call would start the tag, be stopped, and go on with nonsense.
    let first = if tools.is_empty() { r"[^\s<]" } else { r"\S" };
    let answer = match constraints.answer {
        Answer::Only(text) => format!("ANSWER: {}\n", literal(text)),
        _ => format!("ANSWER: /\\s{{0,8}}{first}(?s:.*)/ & {no_call}\n"),
    };
    if tools.is_empty() {
        return format!("start: ANSWER\n{answer}");
    }
    let thought = match constraints.thought {
        Thought::Optional => format!("/(?s:.{{0,{THOUGHT_LIMIT}}})/"),
        Thought::Required => format!(r"/[^\s<][^\n<]{{7,{}}}\n/", THOUGHT_LIMIT / 3),
        Thought::Never => "\"\"".into(),
    };
    let opening = match tokenizer.control(OPEN) {
        Some(id) if constraints.thought == Thought::Never => format!("opening: <[{id}]>"),
        Some(id) => format!("opening: THOUGHT <[{id}]>\nTHOUGHT: {thought} & {no_call}"),
        None => format!("opening[lazy]: {thought} {}", literal(OPEN)),
    };
    let alternative = if constraints.answer == Answer::Never { "" } else { "ANSWER | " };
    let start = format!("start: {alternative}opening {}", dialect.grammar(tokenizer));
    let call = tools.iter().map(|tool| tool.rule.as_str()).collect::<Vec<_>>().join(" | ");
    format!(
        "{start}\n{opening}\n{answer}call: {call}\n{}",
        tools.iter().map(|tool| tool.text.as_str()).collect::<String>()
    )
}

/// Only a finished reply yields calls, even if those before the cut were whole.
pub fn read(dialect: &dyn Dialect, text: &str, finish: Finish) -> Reply {
    let (text, calls) = text.split_once(OPEN).map_or((text, None), |(thought, calls)| (thought, Some(calls)));
    let parsed = calls.filter(|_| finish == Finish::Stop).and_then(|calls| dialect.read(calls));
    let broken_call = calls.is_some() && parsed.is_none();
    Reply { text: text.trim().into(), calls: parsed.unwrap_or_default(), finish, broken_call, sampled: None }
}

/// Picks out the text that a user should see while a reply is written: all before the first call.
#[derive(Default)]
pub struct VisibleText {
    characters: Utf8Stream,
    held: String,
    in_calls: bool,
}

impl VisibleText {
    pub fn push(&mut self, bytes: &[u8]) -> String {
        if self.in_calls {
            return String::new();
        }
        self.held += &self.characters.push(bytes);
        if let Some(start) = self.held.find(OPEN) {
            self.in_calls = true;
            return self.held[..start].into();
        }
        let undecided = self.held.rfind('<').filter(|start| OPEN.starts_with(&self.held[*start..]));
        self.held.drain(..undecided.unwrap_or(self.held.len())).collect()
    }

    pub fn finish(self) -> String {
        if self.in_calls { String::new() } else { self.held + &self.characters.finish() }
    }
}
