//! What can be done about a task, and how doing it can end.

use crate::agent::halt::HandBack;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Reply, from what is found there.
    Answer(Look),
    /// Compute from tables or logs, for a reply or for a file.
    Query,
    /// Compute from the figures in the task or in a text.
    Calculate,
    /// Compute from the lines of a text.
    CountLines,
    /// Compute from the list of files.
    ListFiles,
    /// Draw what a query gives.
    Chart,
    /// Write prose whose figures come from queries.
    Report,
    Compare,
    /// Copy the same fields out of many documents.
    Extract,
    /// Put a document into other words, for a reply or for a new file.
    Translate,
    /// The same, in its own file unless a new one is named.
    Rewrite,
    /// Sort a folder's files into folders.
    Tidy,
    /// Change code that is said to be wrong.
    Fix,
    Edit,
    Create,
    /// Make the same change at every line of some kind.
    Everywhere,
    Rename,
    Move,
    Copy,
    Delete,
    /// Run a command, whose output is the answer.
    Run,
    /// Have a script make or change files.
    Script,
}

impl Action {
    pub fn changes_files(self) -> bool {
        !matches!(
            self,
            Self::Answer(_)
                | Self::Query
                | Self::Calculate
                | Self::CountLines
                | Self::ListFiles
                | Self::Run
                | Self::Compare
                | Self::Translate
        )
    }
}

/// Where to look for an answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Look {
    Search,
    /// A search with other words, after the first had no answer.
    Further,
    /// All of the named files or the input.
    Whole,
    Outline,
    Callers,
    /// The last and worst entries of logs, and the files that they name.
    Logs,
    Diff,
    /// Each hunk of the diff.
    Hunks,
    History,
    PastRuns,
    /// The model's own knowledge, unless the files have something on it.
    Knowledge,
    Nowhere,
    /// The user asks for nothing, and states something to be kept.
    Statement,
}

pub enum Outcome {
    /// With the answer. The harness adds what has changed.
    Done(String),
    /// What was found calls for this action instead.
    NeedsMore(Action),
    Failed(HandBack),
}
