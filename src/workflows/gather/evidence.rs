//! What the model is shown before every question about a task. It only grows, so each question is a fork of the last.

use crate::agent::prompt::paragraphs;
use crate::agent::run::Run;
use crate::code::{Part, Source};
use crate::documents::Place as Position;
use crate::protocol::{Aside, Form};
use crate::tables::Kind;
use crate::tools::Passage;
use crate::units::{list, tokens};
use crate::workflows::prove::{Failure, Proof};
use crate::workflows::request::{Request, standing_instructions};
use std::ops::Range;
use std::rc::Rc;

/// Lines that have been shown whole, and so can be written again.
#[derive(Clone)]
pub struct Place {
    pub source: Rc<Source>,
    pub lines: Range<usize>,
    /// The heading under which it was shown.
    pub title: String,
    /// Whether the evidence points to it so clearly that the model need not be asked.
    pub is_sure: bool,
}

#[derive(Clone)]
pub struct Tables {
    pub paths: Vec<String>,
    pub kind: Kind,
    pub description: String,
    /// Only the names of the tables and their columns.
    pub outline: String,
    /// Whether the task may as well be about the documents beside them.
    pub are_optional: bool,
    /// A regular expression for the queries that use only their columns.
    pub query_pattern: String,
}

#[derive(Clone, Default)]
pub struct Evidence {
    /// The files that the task names, and the handle of its input.
    pub sources: Vec<String>,
    /// A line with the workspace's files.
    pub listing: String,
    pub passages: Vec<Passage>,
    /// The likeliest first.
    pub places: Vec<Place>,
    pub tables: Option<Tables>,
    /// The run that the task complains of.
    pub failure: Option<Failure>,
    pub proof: Proof,
    /// The files that the change so far has created.
    pub new_files: Vec<String>,
    /// The words that have been searched for beside the task's.
    pub keywords: String,
}

impl Evidence {
    pub fn render(&self) -> String {
        let shown = |tables: &Tables| if tables.are_optional { &tables.outline } else { &tables.description }.clone();
        let tables = self.tables.as_ref().map(shown).unwrap_or_default();
        paragraphs([self.listing.clone(), tables, Passage::render_all(&self.passages).trim_end().into()])
    }

    pub fn tokens(&self) -> usize {
        tokens(&self.render())
    }

    /// A question about the task, with the evidence in view.
    pub fn question(&self, run: &Run, request: &Request, question: &str, form: Form, max_tokens: usize) -> Aside {
        let text = paragraphs([self.render(), format!("{}Task: {}", request.earlier, request.text), question.into()]);
        let max_tokens = max_tokens.min(run.session.settings.limits.reply_tokens);
        Aside { instructions: standing_instructions(run), ..Aside::new("task", text, form, max_tokens) }
    }

    /// What has been looked at, and the failure.
    pub fn summary(&self) -> String {
        let places: Vec<String> = self.passages.iter().map(|passage| passage.place(0)).collect();
        let seen = format!("Seen so far: {}.", list(places.iter().map(String::as_str), 12));
        paragraphs([seen, self.failure.as_ref().map(Failure::cause).unwrap_or_default()])
    }

    /// Whether the task is about tables or long logs, and nothing else.
    pub fn is_all_data(&self) -> bool {
        self.tables.as_ref().is_some_and(|tables| {
            !tables.are_optional && self.sources.iter().all(|source| tables.paths.contains(source))
        })
    }

    /// Whether most of a passage has been shown.
    pub fn has(&self, passage: &Passage) -> bool {
        let same_file = self.passages.iter().filter(|other| other.source == passage.source);
        let shown: Vec<_> = same_file.flat_map(|other| &other.lines).collect();
        passage.lines.iter().filter(|line| shown.contains(line)).count() * 5 >= passage.lines.len() * 4
    }

    /// Adds a passage, unless it has been shown or would take the evidence past `limit` tokens. Says whether it did.
    pub fn add(&mut self, passage: Passage, limit: usize) -> bool {
        let is_added = !self.has(&passage) && self.tokens().saturating_add(tokens(&passage.render())) <= limit;
        self.passages.extend(is_added.then_some(passage));
        is_added
    }

    /// As `add`, for a part of a file that can then be changed.
    pub fn add_part(&mut self, source: &Rc<Source>, part: &Part, limit: usize) -> bool {
        let lines = source.lines();
        let line = |row: &usize| (Some(Position::Line(row + 1)), lines[*row].trim_end().to_owned());
        let passage = Passage {
            source: source.path.clone(),
            context: part.name.clone(),
            lines: part.shown.iter().map(line).collect(),
        };
        let place =
            Place { source: Rc::clone(source), lines: part.lines.clone(), title: passage.heading(), is_sure: false };
        let is_added = self.add(passage, limit) || part.lines.is_empty();
        self.places.extend(is_added.then_some(place));
        is_added
    }
}
