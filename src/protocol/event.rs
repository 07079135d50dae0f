use super::{Aside, Attempt, Call, FileChange, FileDiff, Message, Plan, Reply, Setting, ToolResult};
use serde::{Deserialize, Serialize};

/// The model's work for one reply.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    pub prompt_tokens: usize,
    pub reused_tokens: usize,
    /// Without the token that ends the reply.
    pub generated_tokens: usize,
    pub forced_tokens: usize,
    pub drafted_tokens: usize,
    /// Written for side questions and dropped replies since the step before.
    pub side_tokens: usize,
    pub prefill_ms: f64,
    pub decode_ms: f64,
    /// The part of the two that went into the grammar.
    pub grammar_ms: f64,
}

impl Usage {
    /// This work as part of another reply's: it counts only in the side tokens and the time.
    pub fn as_aside(self) -> Self {
        let Self { generated_tokens: side_tokens, prefill_ms, decode_ms, grammar_ms, .. } = self;
        Self { side_tokens, prefill_ms, decode_ms, grammar_ms, ..Self::default() }
    }
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        // A journal is outside input, and may hold any count.
        let add = |ours: &mut usize, theirs: usize| *ours = ours.saturating_add(theirs).min(1 << 40);
        add(&mut self.prompt_tokens, other.prompt_tokens);
        add(&mut self.reused_tokens, other.reused_tokens);
        add(&mut self.generated_tokens, other.generated_tokens);
        add(&mut self.forced_tokens, other.forced_tokens);
        add(&mut self.drafted_tokens, other.drafted_tokens);
        add(&mut self.side_tokens, other.side_tokens);
        self.prefill_ms += other.prefill_ms;
        self.decode_ms += other.decode_ms;
        self.grammar_ms += other.grammar_ms;
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Answered,
    /// Handed back to the user unfinished.
    Escalated,
    Interrupted,
    Failed,
}

impl Outcome {
    /// As it is serialized. A task that has none is unfinished.
    pub fn name(outcome: Option<Self>) -> &'static str {
        match outcome {
            Some(Self::Answered) => "answered",
            Some(Self::Escalated) => "escalated",
            Some(Self::Interrupted) => "interrupted",
            Some(Self::Failed) => "failed",
            None => "unfinished",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Compaction {
    pub tokens_before: usize,
    pub tokens_after: usize,
    pub dropped_results: usize,
    pub summarised_steps: usize,
    /// All that now follows the preamble.
    pub messages: Vec<Message>,
}

/// A memory, as an event names it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Kept {
    pub id: i64,
    pub text: String,
}

/// A command that the user ran between two tasks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UserCommand {
    /// The command and its output, shortened if it is long.
    pub text: String,
    /// What tools call the whole text, if it was shortened.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub handle: Option<String>,
}

/// Everything that the loop does. The terminal, editors, `--json` and the journal all read this one stream.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    /// What the user asked, and the words in which the model got it.
    Task {
        text: String,
        prompt: String,
    },
    /// How far the model has read the new tokens of its prompt.
    Progress {
        done: usize,
        total: usize,
    },
    /// What a side question is for, and how many tokens of an answer that is not shown have been written.
    Working {
        activity: String,
        tokens: usize,
    },
    UserCommand(UserCommand),
    /// The next piece of a reply's text.
    Text {
        text: String,
    },
    /// The next piece of a reply's reasoning.
    Reasoning {
        text: String,
    },
    Reply(Reply),
    Step {
        n: usize,
        #[serde(flatten)]
        usage: Usage,
    },
    ToolCall {
        id: String,
        #[serde(flatten)]
        call: Call,
        /// Whether a workflow made the call for a fresh context, so that the conversation does not hold it.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        aside: bool,
    },
    /// What a call is about to do: a diff, or a command.
    Preview {
        id: String,
        text: String,
        /// The diff by file, for a live display.
        #[serde(skip)]
        files: Vec<FileDiff>,
    },
    /// The user's answer, where the policy asked.
    Approval {
        id: String,
        approved: bool,
    },
    ToolResult {
        id: String,
        #[serde(flatten)]
        result: ToolResult,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        aside: bool,
    },
    /// Words from the harness to the model.
    Note {
        text: String,
    },
    /// The model's answer to a question asked aside.
    Decision {
        question: String,
        answer: String,
    },
    /// A reply was dropped, with any text that it had shown.
    Rewind {
        reason: String,
    },
    /// The plan, whenever it is made or revised.
    Plan(Plan),
    Compaction(Compaction),
    /// The verdict of `--check` or `--verify`.
    Check {
        name: String,
        passed: bool,
        detail: String,
    },
    /// One of the places of a change in many has been worked on.
    Site {
        place: String,
        number: usize,
        total: usize,
        changed: bool,
    },
    /// The memories that the task's prompt holds.
    Recalled {
        memories: Vec<Kept>,
    },
    /// What was stored. Where it comes from the user's words, it follows `Done` in the journal.
    Remembered {
        memory: Kept,
        superseded: Vec<Kept>,
    },
    /// The user has erased this memory, which is then blanked in all that came before whenever the session is read.
    Forgot {
        text: String,
    },
    /// An event of a sub-agent, which the call `parent` started.
    Nested {
        parent: String,
        role: String,
        event: Box<Event>,
    },
    /// These three go only to the journal, for a replay.
    Setting(Box<Setting>),
    Attempt(Box<Attempt>),
    Aside(Box<Aside>),
    Done {
        session: String,
        outcome: Outcome,
        answer: String,
        #[serde(default)]
        changes: Vec<FileChange>,
    },
    /// An event that a later release added.
    #[serde(other)]
    Unknown,
}

impl Event {
    /// What this event adds to the conversation, whether it happens now or is read from a journal.
    pub fn message(&self) -> Option<Message> {
        match self {
            Self::Task { prompt: text, .. } | Self::Note { text } => Some(Message::User(text.clone())),
            Self::UserCommand(command) => Some(Message::User(format!("The user ran a command:\n{}", command.text))),
            Self::Reply(reply) => Some(Message::Assistant(reply.clone())),
            Self::ToolResult { result, aside: false, .. } => Some(Message::Result(result.clone())),
            _ => None,
        }
    }

    /// The event itself or the sub-agent's in it, and whether it is the latter.
    pub fn unnested(&self) -> (&Self, bool) {
        if let Self::Nested { event, .. } = self { (event, true) } else { (self, false) }
    }

    /// Whether it only serves a live display.
    pub fn is_fleeting(&self) -> bool {
        matches!(
            self.unnested().0,
            Self::Progress { .. } | Self::Working { .. } | Self::Text { .. } | Self::Reasoning { .. }
        )
    }
}
