//! What a model was asked, in enough detail to ask it again.

use super::{Reply, ToolSpec};
use serde::{Deserialize, Serialize};

/// Applied in the order of the fields, after the grammar's mask.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Sampling {
    /// Taken from the logit of each token that the reply holds already.
    pub presence_penalty: f32,
    /// Taken again for each time that the reply holds it.
    #[serde(skip_serializing_if = "is_zero")]
    pub frequency_penalty: f32,
    pub repeat_penalty: f32,
    /// Zero always takes the likeliest token.
    pub temperature: f32,
    /// Zero keeps all.
    pub top_k: usize,
    pub top_p: f32,
    pub min_p: f32,
    pub seed: u64,
}

impl Default for Sampling {
    fn default() -> Self {
        Self {
            presence_penalty: 0.0,
            frequency_penalty: 0.0,
            repeat_penalty: 1.0,
            temperature: 0.0,
            top_k: 0,
            top_p: 1.0,
            min_p: 0.0,
            seed: 0,
        }
    }
}

impl Sampling {
    /// How many times more a value is sampled when it breaks a rule that no grammar enforces.
    pub const RETRIES: u64 = 5;

    /// For the `retry`th further try. Each is warmer and unfiltered, or it would give the same value again.
    pub fn for_retry(self, retry: u64) -> Self {
        let temperature = self.temperature.max(0.7 + 0.3 * retry as f32);
        Self { temperature, seed: self.seed.wrapping_add(retry), ..Self::default() }
    }
}

/// The sampling for replies with reasoning, and for those without.
#[derive(Clone, Copy, Debug, Default)]
pub struct Samplings {
    pub reasoning: Sampling,
    pub direct: Sampling,
}

impl Samplings {
    pub fn of_mode(self, reasons: bool) -> Sampling {
        if reasons { self.reasoning } else { self.direct }
    }
}

fn is_zero(value: &f32) -> bool {
    *value == 0.0
}

/// All that decides how a model replies, besides the messages. It is noted whenever a process or a model takes a session up.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Setting {
    pub sconce: String,
    pub model: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub endpoint: Option<String>,
    pub device: String,
    pub cache_type: String,
    pub context: usize,
    pub dialect: String,
    /// Zero, where reasoning is off.
    pub reasoning_tokens: usize,
    pub sampling: Sampling,
    /// For what is written without reasoning, where that differs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub direct_sampling: Option<Sampling>,
    pub scaffolding: Vec<String>,
    pub instructions: String,
    pub tools: Vec<ToolSpec>,
}

/// Whether a reply may be text instead of calls.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Any,
    Only(std::borrow::Cow<'static, str>),
    Never,
}

impl Answer {
    pub const fn only(text: &'static str) -> Self {
        Self::Only(std::borrow::Cow::Borrowed(text))
    }
}

/// Whether text comes before a reply's calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Thought {
    Optional,
    Required,
    Never,
}

/// A reply as the model wrote it, before the harness mended or dropped it, and what it was allowed to be.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub tools: Vec<Offered>,
    pub answer: Answer,
    pub thought: Thought,
    /// Whether a model that can reason was kept from it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_direct: bool,
    pub max_tokens: usize,
    pub reply: Reply,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Offered {
    /// By name: as it was last offered, or else as it was declared.
    Unchanged(String),
    Changed(ToolSpec),
}

/// The form of the answer to a question asked aside.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Form {
    /// One of these words, after a lead that is given.
    Choice(String, Vec<String>),
    /// The rest of a line whose lead is given.
    Line(String),
    Text,
    /// At most this many short lines, each after "- ".
    List(usize),
    /// These very pieces, as a list: the model only chooses before which of them a new item begins.
    Cuts(Vec<String>),
    /// Text between an opening that is given and the last closing.
    Between(String, String),
    /// Each of these lines in turn, each followed by one of these labels.
    Labels(Vec<String>, Vec<String>),
    /// Text that this regular expression matches whole.
    Pattern(String),
}

impl Form {
    /// Whether the answer is written freely. Any other is a decision or a short value, for which the likeliest is best.
    pub fn is_free(&self) -> bool {
        matches!(self, Self::Text | Self::List(_) | Self::Between(..))
    }
}

/// A question that is asked in a fresh context, and what the model answered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Aside {
    /// Names the brief that it comes after.
    pub question: String,
    /// The user's standing instructions, which follow the brief's own.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub instructions: String,
    pub text: String,
    pub form: Form,
    pub max_tokens: usize,
    /// How many answers are sampled beside the first.
    #[serde(default)]
    pub samples: usize,
    /// With another seed, the same question gets other samples.
    #[serde(default)]
    pub seed: u64,
    /// Whether a model that can reason does so first.
    #[serde(default)]
    pub reasons: bool,
    /// An answer counts only if the model gives it this probability, among all that the form allows. An endpoint can't tell.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub certainty: f32,
    /// The first answer that was finished.
    pub answer: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub other_answers: Vec<String>,
}

impl Aside {
    /// One answer, without reasoning.
    pub fn new(question: &str, text: impl Into<String>, form: Form, max_tokens: usize) -> Self {
        Self {
            question: question.into(),
            instructions: String::new(),
            text: text.into(),
            form,
            max_tokens,
            samples: 0,
            seed: 0,
            reasons: false,
            certainty: 0.0,
            answer: None,
            other_answers: Vec::new(),
        }
    }
}
