//! What a call gives: text for the model, and the same in a form that the harness can check.

use super::masks::Masker;
use crate::documents::Place;
use crate::secrets::is_secret_cell;
use crate::stage::Stage;
use crate::tables::{Kind, Rows, Value};
use std::fmt::Write;
use std::time::Duration;

pub struct Output {
    pub text: String,
    pub data: Data,
}

#[derive(Clone, Debug, Default)]
pub enum Data {
    /// There is no more to it than its text.
    #[default]
    Plain,
    /// A search that found nothing.
    Nothing,
    /// The files that hold a match.
    Matches(Vec<String>),
    /// A whole text, of which the model may be shown only a part.
    Document(String),
    Passages(Vec<Passage>),
    /// The columns of tables or of logs, with a regular expression for the queries that use no others.
    Schema {
        kind: Kind,
        /// Whether a log's lines have times, as mere text has not.
        has_times: bool,
        /// Only the names.
        outline: String,
        query_pattern: String,
    },
    Rows(Rows),
    /// The file and the first line, counted from zero, of each definition of a name.
    Definitions(Vec<(String, usize)>),
    /// Changes that are yet to be applied.
    Staged(Box<Stage>),
    Ran(Box<Ran>),
}

impl Data {
    /// Masks the secrets in it. A document stays as it is, since changes are made to it, and is masked where it is shown.
    pub fn mask(&mut self, masker: &Masker) {
        match self {
            Self::Passages(passages) => {
                for passage in passages {
                    let masked = masker.mask(
                        &passage.lines.iter().map(|(_, line)| line.replace('\n', " ") + "\n").collect::<String>(),
                    );
                    passage
                        .lines
                        .iter_mut()
                        .zip(masked.split('\n'))
                        .for_each(|((_, line), masked)| *line = masked.into());
                }
            }
            Self::Rows(Rows { columns, rows, .. }) => {
                for (column, cell) in rows.iter_mut().flat_map(|row| columns.iter().zip(row)) {
                    let text = cell.to_string();
                    let masked = if is_secret_cell(column, &text) { masker.mask_of(&text) } else { masker.mask(&text) };
                    if masked != text {
                        *cell = Value::Text(masked);
                    }
                }
            }
            Self::Ran(ran) => ran.output = masker.mask(&ran.output),
            _ => {}
        }
    }
}

/// What came of a command.
#[derive(Clone, Debug)]
pub struct Ran {
    pub passed: bool,
    /// Whether it ended by itself, and was not killed at a limit.
    pub ended: bool,
    /// The end of what it printed.
    pub output: String,
    pub time: Duration,
    /// What it changed. Nothing, if that is not known.
    pub changes: Option<Stage>,
    /// Whether those changes are half done, and must not be kept.
    pub is_void: bool,
    /// Sentences on how it differed from a run in the user's own shell.
    pub remarks: Vec<String>,
}

impl From<String> for Output {
    fn from(text: String) -> Self {
        Self { text, data: Data::Plain }
    }
}

/// Lines that an answer can cite.
#[derive(Clone, Debug)]
pub struct Passage {
    /// A path, or else where the text came from.
    pub source: String,
    /// The enclosing definition or headings. It may be empty.
    pub context: String,
    /// Not always contiguous.
    pub lines: Vec<(Option<Place>, String)>,
}

impl Passage {
    /// A text whose lines have no places of their own.
    pub fn of_text(source: impl Into<String>, text: &str) -> Self {
        let lines = text.lines().map(|line| (None, line.to_owned())).collect();
        Self { source: source.into(), context: String::new(), lines }
    }

    /// Where one of its lines stands, as `path:line`.
    pub fn place(&self, line: usize) -> String {
        match self.lines.get(line) {
            Some((Some(place), _)) => format!("{}:{place}", self.source),
            _ => self.source.clone(),
        }
    }

    pub fn bytes(&self) -> usize {
        self.lines.iter().map(|(_, text)| text.len() + 1).sum()
    }

    pub fn heading(&self) -> String {
        if self.context.is_empty() { self.place(0) } else { format!("{}, in {}", self.place(0), self.context) }
    }

    /// Under its heading. Numbering each line would cost a third more tokens.
    pub fn render(&self) -> String {
        let mut text = format!("[{}]\n", self.heading());
        let mut previous = None;
        for (place, line) in &self.lines {
            match (previous, place) {
                (Some(&Place::Line(before)), Some(Place::Line(number))) if *number > before + 1 => text += "…\n",
                (Some(before), Some(place @ (Place::Page(_) | Place::Cell(_)))) if before != place => {
                    let _ = writeln!(text, "[{place}]");
                }
                _ => {}
            }
            let _ = writeln!(text, "{line}");
            previous = place.as_ref();
        }
        text
    }

    pub fn render_all(passages: &[Self]) -> String {
        passages.iter().map(Self::render).collect::<Vec<_>>().join("\n")
    }
}
