//! Cuts a file into the parts that are shown and rewritten whole: definitions, and blocks of lines between them.

use super::indent::indent_of;
use super::source::Source;
use std::ops::Range;

/// A longer definition is cut into blocks.
const DEFINITION_BYTES: usize = 2400;
/// A longer class is cut into its members.
const CLASS_BYTES: usize = 700;
const BLOCK_BYTES: usize = 900;
/// Of a comment or a docstring, only so many lines are shown.
const COMMENT_LINES: usize = 3;

#[derive(Clone, Debug)]
pub struct Part {
    pub lines: Range<usize>,
    /// Its lines without the ends of long comments.
    pub shown: Vec<usize>,
    /// The full name of the definition that it is, or is in. It may be empty.
    pub name: String,
}

impl Part {
    /// All of those lines.
    pub fn of(lines: Range<usize>, name: String) -> Self {
        Self { shown: lines.clone().collect(), lines, name }
    }

    /// If it is a definition, shows it without the comment above it.
    pub fn hide_leading_comment(&mut self, source: &Source) {
        let is_it = |own: &&crate::index::Definition| own.first == self.lines.start && own.last + 1 == self.lines.end;
        if let Some(own) = source.definitions.iter().find(is_it) {
            let start = super::piece::start_of(source, own);
            self.shown.retain(|row| *row >= start);
        }
    }
}

/// Whether the lines are a function, or lie in one.
pub fn is_function(source: &Source, lines: &Range<usize>) -> bool {
    let holds_them = |own: &&crate::index::Definition| own.first <= lines.start && lines.end <= own.last + 1;
    source.definitions.iter().filter(holds_them).any(|own| matches!(own.kind, "function" | "method"))
}

struct Cutter<'s> {
    source: &'s Source,
    lines: Vec<&'s str>,
    is_hidden: Vec<bool>,
    parts: Vec<Range<usize>>,
}

/// The file's parts, in order. Each line that is not blank is in one of them.
pub fn parts(source: &Source) -> Vec<Part> {
    let mut cutter =
        Cutter { source, lines: source.lines(), is_hidden: ends_of_long_comments(source), parts: Vec::new() };
    let mut done = 0;
    for (index, definition) in source.definitions.iter().enumerate() {
        let lines = definition.first.max(done)..definition.last + 1;
        let mut inner = source.definitions[index + 1..].iter().take_while(|inner| inner.start <= definition.last);
        let limit = if inner.any(|inner| inner.kind == "method") { CLASS_BYTES } else { DEFINITION_BYTES };
        if definition.start >= done && !definition.is_value() && cutter.bytes(&lines) <= limit {
            cutter.cut(done..lines.start);
            done = lines.end;
            cutter.parts.push(lines);
        }
    }
    cutter.cut(done..cutter.lines.len());
    let part = |lines: &Range<usize>| {
        let holds_it = |own: &&crate::index::Definition| own.first <= lines.start && lines.end <= own.last + 1;
        let name = source.definitions.iter().rfind(holds_it).map(|own| own.full_name()).unwrap_or_default();
        Part { lines: lines.clone(), shown: lines.clone().filter(|row| !cutter.is_hidden[*row]).collect(), name }
    };
    cutter.parts.iter().map(part).collect()
}

impl Cutter<'_> {
    fn bytes(&self, lines: &Range<usize>) -> usize {
        // Indentation costs hardly any tokens.
        lines.clone().filter(|row| !self.is_hidden[*row]).map(|row| self.lines[row].trim_start().len() + 2).sum()
    }

    /// How deep in the text's structure a block that begins at `row` is. `None` if none can begin there.
    fn depth(&self, row: usize) -> Option<usize> {
        let (line, above) = (self.lines[row], self.lines[row - 1].trim());
        if !line.contains(char::is_alphanumeric) || self.is_hidden[row] {
            None
        } else if self.source.is_code() {
            // A comment stays with the code under it.
            (!above.starts_with(['/', '#', '*'])).then_some(indent_of(line).len())
        } else if above.is_empty() {
            Some(if line.starts_with(['#', '[']) { 0 } else { 1 })
        } else {
            Some(2 + indent_of(line).len())
        }
    }

    /// Adds `lines` as blocks that are as large as they may be, and that end at the outermost level.
    fn cut(&mut self, mut lines: Range<usize>) {
        while !lines.is_empty() && self.lines[lines.start].trim().is_empty() {
            lines.start += 1;
        }
        while !lines.is_empty() && self.lines[lines.end - 1].trim().is_empty() {
            lines.end -= 1;
        }
        let rows = lines.start + 1..lines.end;
        let least = rows.clone().filter_map(|row| self.depth(row)).min();
        if least.is_none() || self.bytes(&lines) <= BLOCK_BYTES {
            self.parts.extend((!lines.is_empty()).then_some(lines));
            return;
        }
        let bounds: Vec<usize> = rows.filter(|row| self.depth(*row) == least).chain([lines.end]).collect();
        let (mut start, mut end) = (lines.start, bounds[0]);
        for next in &bounds[1..] {
            if self.bytes(&(start..*next)) > BLOCK_BYTES {
                self.cut(start..end);
                start = end;
            }
            end = *next;
        }
        self.cut(start..end);
    }
}

/// For each line, whether it is far into a comment or a docstring, and is not its last line.
fn ends_of_long_comments(source: &Source) -> Vec<bool> {
    let (prose, mut start) = (source.prose(), 0);
    let is_prose = |line: &str| {
        let first = start + indent_of(line).len();
        start += line.len();
        prose.get(prose.partition_point(|part| part.end <= first)).is_some_and(|part| part.contains(&first))
    };
    let marks: Vec<bool> = source.text.split_inclusive('\n').map(is_prose).collect();
    let hide = |run: &[bool]| {
        (0..run.len())
            .map(|row| run[0] && run.len() > COMMENT_LINES + 2 && (COMMENT_LINES..run.len() - 1).contains(&row))
            .collect::<Vec<_>>()
    };
    marks.chunk_by(bool::eq).flat_map(hide).collect()
}

/// The function that holds `line`, or else the largest indented block around it that has at most `bytes`. Unlike `parts`,
/// it finds a test that is only an argument of a call.
pub fn block_around(source: &Source, line: usize, bytes: usize) -> Range<usize> {
    let lines = source.lines();
    let fits = |rows: &Range<usize>| lines[rows.clone()].iter().map(|line| line.len()).sum::<usize>() <= bytes;
    let function = source.enclosing(line).filter(|own| matches!(own.kind, "function" | "method"));
    let bounds = function.map_or(0..lines.len(), |own| own.start..own.last + 1);
    if function.is_some() && fits(&bounds) || line >= lines.len() {
        return bounds;
    }
    let depth = |row: usize| if lines[row].trim().is_empty() { usize::MAX } else { indent_of(lines[row]).len() };
    let end_of = |head: usize| {
        let end = (head + 1..bounds.end).find(|row| depth(*row) <= depth(head)).unwrap_or(bounds.end);
        end + usize::from(end < bounds.end && !lines[end].contains(char::is_alphabetic))
    };
    let mut block = line..end_of(line);
    while let Some(head) = (bounds.start..block.start).rfind(|row| depth(*row) < depth(block.start)) {
        if !fits(&(head..end_of(head))) {
            // What leads up to the line says more than what follows it.
            let start = (head..block.start).find(|start| fits(&(*start..block.end))).unwrap_or(block.start);
            return start..block.end;
        }
        block = head..end_of(head);
    }
    block.end = (block.start + 1..=block.end).rfind(|end| fits(&(block.start..*end))).unwrap_or(block.start + 1);
    block
}
