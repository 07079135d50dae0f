//! Reading a file, by lines.

use super::excerpt::{self, Stress};
use super::listing::ListDir;
use super::{Action, Audience, Builtin, Data, Environment, Output, locate};
use crate::documents::{self, Line, Place};
use crate::encoding::{self, TextForm};
use crate::files::Stamp;
use crate::protocol::tool_names;
use crate::units;
use anyhow::{Context, Result, bail, ensure};
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::num::NonZeroUsize;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

/// A larger file is only ever read a page at a time.
const LARGEST_WHOLE: u64 = 16 << 20;
pub(super) const HEAD_BYTES: u64 = 1 << 13;

/// Read a text, PDF, Word, Excel or notebook file. A long one comes a page at a time; give start for the next.
#[derive(serde::Deserialize, schemars::JsonSchema)]
pub struct ReadFile {
    path: String,
    /// First line
    start: Option<NonZeroUsize>,
    /// Number of lines
    count: Option<NonZeroUsize>,
}

impl Builtin for ReadFile {
    const NAME: &'static str = tool_names::READ_FILE;
    const SHOWS_FILE: bool = true;

    fn prepare(self, environment: &Environment) -> Result<Action> {
        let mask = format!("[{}]", self.path.trim_matches(['[', ']']));
        if super::mask_in(&mask) == Some(&mask) {
            let (masks, risk) = (environment.masks.clone(), format!("it shows the model the secret behind {mask}"));
            return Ok(Action { risks: vec![risk], ..Action::reading(move |_| masks.lift(&mask)) });
        }
        let (found, environment) = (locate::readable(environment, &self.path)?, environment.clone());
        if found.path.is_dir() {
            return ListDir { path: Some(self.path) }.prepare(&environment);
        }
        let (stamp, touches) = (Stamp::of(&found.path), found.touches.clone());
        let read = move |stop: &AtomicBool| {
            let seen = Stamp::of(&found.path);
            let Output { text, data } = self.read(&found, &environment, stop)?;
            environment.note_seen_as(&found.path, seen);
            Ok(Output { text: found.notice + &text, data })
        };
        Ok(Action { stamp, touches, ..Action::reading(read) })
    }
}

/// The lines of a file whose text has to be extracted.
pub(super) fn extract(path: &Path, name: &str) -> Result<Vec<Line>> {
    let bytes = part(&open(path, name)?, 0, documents::LARGEST + 1)?;
    documents::lines(path, &bytes).with_context(|| format!("can't read {name}"))
}

/// The text, with a line wherever a page, a sheet or a cell begins.
fn with_places(lines: &[Line]) -> String {
    let mut text = String::new();
    let mut current = String::new();
    for line in lines {
        let part = match &line.place {
            Place::Page(_) | Place::Cell(_) => line.place.to_string(),
            Place::Row { sheet, .. } => format!("sheet {sheet}"),
            Place::Line(_) | Place::Paragraph(_) => String::new(),
        };
        if part != current {
            text += &format!("[{part}]\n");
            current = part;
        }
        text.extend([&line.text, "\n"]);
    }
    text
}

pub(super) fn part(file: &File, start: u64, len: u64) -> std::io::Result<Vec<u8>> {
    let mut bytes = vec![0; len.min(file.metadata()?.len().saturating_sub(start)) as usize];
    file.read_exact_at(&mut bytes, start).map(|()| bytes)
}

/// Of a file that is too large to go through: its start, and its end, where a log has its news.
fn ends(file: &File, form: TextForm, name: &str, room: usize) -> Result<String> {
    let (size, each) = (file.metadata()?.len(), room as u64 / 12 * 2);
    let [head, tail] = [0, (size - each) / 2 * 2]
        .map(|start| part(file, start, each + 1).map(|bytes| form.decode(&bytes).replace('\0', "")));
    let (head, tail) = (head?, tail?);
    let head = head.rsplit_once('\n').map_or(&*head, |(lines, _)| lines);
    let tail = tail.trim_end().split_once('\n').map_or(&*tail, |(_, lines)| lines);
    Ok(format!("{head}\n[the middle is left out]\n{tail}\n{}", excerpt::pointer(name, &units::bytes(size))))
}

impl ReadFile {
    fn read(&self, found: &locate::Found, environment: &Environment, stop: &AtomicBool) -> Result<Output> {
        let name = &found.name;
        let is_whole = self.start.is_none() && self.count.is_none();
        let mut file = open(&found.path, name)?;
        let size = file.metadata()?.len();
        let is_binary = encoding::is_binary(&part(&file, 0, HEAD_BYTES)?);
        if documents::is_packaged(&found.path) {
            let text = with_places(&extract(&found.path, name)?);
            if is_whole {
                return self.whole(text, name, environment, stop);
            }
            return Ok(self.page(text.as_bytes(), name, environment, stop)?.into());
        }
        ensure!(!is_binary, "{name} is a binary file of {}, not text", units::bytes(size));
        if is_whole && size <= LARGEST_WHOLE {
            return self.whole(encoding::decode(&part(&file, 0, size)?), name, environment, stop);
        }
        let form = TextForm::of_file(&mut file)?;
        if is_whole {
            return Ok(ends(&file, form, name, environment.result_bytes)?.into());
        }
        Ok(self.page(BufReader::with_capacity(1 << 16, form.reader(&file)), name, environment, stop)?.into())
    }

    /// A long file is its own handle, so it needs no copy on the shelf.
    fn whole(&self, text: String, name: &str, environment: &Environment, stop: &AtomicBool) -> Result<Output> {
        let text = if text.contains('\n') { text } else { text.replace('\r', "\n") };
        // With its name, because a model can lose track of which result is which.
        let heading = format!("[{name}, {}]", units::count(text.lines().count(), "line"));
        let shown = if text.is_empty() {
            "[The file is empty.]".into()
        } else if environment.audience == Audience::Model {
            format!("{heading}\n{}", self.page(text.as_bytes(), name, environment, stop)?)
        } else if text.len() > environment.result_bytes {
            environment.abridge(&text, name, Stress::Even)
        } else {
            format!("{heading}\n{text}")
        };
        Ok(Output { text: shown, data: Data::Document(text) })
    }

    fn page(
        &self,
        mut input: impl BufRead,
        name: &str,
        environment: &Environment,
        stop: &AtomicBool,
    ) -> Result<String> {
        let (path, start) = (&self.path, self.start.map_or(1, usize::from));
        let mut skipped = 0;
        while skipped < start - 1 && skip_line(&mut input, stop)? {
            skipped += 1;
        }
        ensure!(!input.fill_buf()?.is_empty(), "{path} has only {}", crate::units::count(skipped, "line"));

        let (limit, is_numbered) = (environment.result_bytes, environment.audience == Audience::Model);
        let (mut text, mut line, mut room, mut rest) = (String::new(), Vec::new(), limit, String::new());
        for number in (start..).take(self.count.map_or(usize::MAX, usize::from)) {
            line.clear();
            if input.by_ref().take(limit as u64 + 1).read_until(b'\n', &mut line)? == 0 {
                break;
            }
            let (line, number_bytes) = (String::from_utf8_lossy(&line), number.ilog10() as usize + 2);
            if let Some(left) = room.checked_sub(line.len() + if is_numbered { number_bytes } else { 0 }) {
                text += &line;
                room = left;
            } else if number == start {
                text = format!("{}\n", line[..line.floor_char_boundary(limit)].trim_end());
                rest = format!("[Line {number} is longer than this. The next line is start {}.]", number + 1);
                break;
            } else {
                rest = format!("[These are lines {start} to {}. The rest begins at start {number}.]", number - 1);
                break;
            }
        }
        if is_numbered {
            // Secrets are told by their place in a line, which the numbers would shift.
            let masked = environment.masks.mask(&text, name);
            text =
                (start..).zip(masked.split_inclusive('\n')).map(|(number, line)| format!("{number}\t{line}")).collect();
        }
        Ok(text + &rest)
    }
}

/// Whether there was a line to skip. It may be of any length.
fn skip_line(input: &mut impl BufRead, stop: &AtomicBool) -> Result<bool> {
    let mut any = false;
    loop {
        ensure!(!stop.load(Ordering::Relaxed), "it was stopped");
        let buffer = input.fill_buf()?;
        let (end, len) = (memchr::memchr(b'\n', buffer), buffer.len());
        any |= len > 0;
        input.consume(end.map_or(len, |end| end + 1));
        if end.is_some() || len == 0 {
            return Ok(any);
        }
    }
}

/// Opens a regular file. Anything else, such as a pipe, could make us wait forever.
pub(super) fn open(path: &Path, name: &str) -> Result<File> {
    match path.metadata() {
        Ok(status) if status.is_dir() => bail!("{name} is a folder; list_dir shows what is in it"),
        Ok(status) if !status.is_file() => bail!("{name} is not a regular file, but a pipe, a socket or a device"),
        _ => File::open(path).with_context(|| format!("can't open {name}")),
    }
}
