use crate::units::brief;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A tool as the model sees it. The one schema describes, constrains and validates its arguments.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    pub parameters: Value,
}

impl ToolSpec {
    /// One line that names its parameters and says what it does.
    pub fn signature(&self) -> String {
        let parameters = self.parameters["properties"].as_object().into_iter().flatten().map(|(name, _)| name.as_str());
        format!(
            "Tool {}({}): {}\n",
            self.name,
            parameters.collect::<Vec<_>>().join(", "),
            brief(&self.description, 200)
        )
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub name: String,
    pub arguments: Value,
}

impl Call {
    /// The argument `name`, if it is a string.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.arguments.get(name)?.as_str()
    }

    /// One line of at most `limit` characters.
    pub fn describe(&self, limit: usize) -> String {
        let arguments = self.arguments.as_object().into_iter().flatten().filter(|(name, _)| *name != "trial");
        let arguments: String =
            arguments.map(|(name, value)| format!(" {name}={}", brief(&value.to_string(), limit / 2))).collect();
        brief(&format!("{}{arguments}", self.name), limit)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Ok,
    Error,
    Denied,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolResult {
    pub status: Status,
    pub content: String,
}

impl ToolResult {
    pub fn new(status: Status, content: impl Into<String>) -> Self {
        Self { status, content: content.into() }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Finish {
    #[default]
    Stop,
    /// The token budget or the context ran out.
    Length,
    Interrupted,
}

/// The very tokens that a model wrote, so that they never have to be derived from text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sampled {
    /// Whether they follow a prompt that rules out reasoning.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_direct: bool,
    /// Names the vocabulary and dialect in which `ids` mean this reply.
    pub encoding: String,
    pub ids: Vec<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    /// The answer, or the thought before the calls.
    pub text: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reasoning: String,
    /// Empty unless the reply was finished.
    pub calls: Vec<Call>,
    pub finish: Finish,
    /// Whether the reply had begun a call that can't be run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub broken_call: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sampled: Option<Sampled>,
}

/// What a conversation holds. Everything between two replies forms one turn of the user.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    User(String),
    Result(ToolResult),
    Assistant(Reply),
}
