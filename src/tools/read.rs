//! Reading a file, by lines.

use super::search::ListDir;
use super::{Action, Builtin, Environment, excerpt, locate};
use crate::encoding::TextForm;
use crate::files::Stamp;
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
pub(super) const SNIFFED_BYTES: u64 = 1 << 16;

/// Read a text file. For a part of a long one, give start.
#[derive(serde::Deserialize, schemars::JsonSchema)]
pub struct ReadFile {
    path: String,
    /// First line
    start: Option<NonZeroUsize>,
    /// Number of lines
    count: Option<NonZeroUsize>,
}

impl Builtin for ReadFile {
    const NAME: &'static str = "read_file";

    fn prepare(self, environment: &Environment) -> Result<Action> {
        let (found, environment) = (locate::readable(environment, &self.path)?, environment.clone());
        if found.path.is_dir() {
            return ListDir { path: Some(self.path) }.prepare(&environment);
        }
        let (stamp, touches) = (Stamp::of(&found.path), found.touches.clone());
        let read = move |stop: &AtomicBool| {
            let (file, name) = (open(&found.path, &found.name)?, &found.name);
            let (size, seen) = (file.metadata()?.len(), Stamp::of(&found.path));
            let is_whole = self.start.is_none() && self.count.is_none();
            let head = part(&file, 0, if size <= LARGEST_WHOLE { size } else { SNIFFED_BYTES })?;
            let form = TextForm::sniff(&head)
                .with_context(|| format!("{name} is a binary file of {}, not text", units::bytes(size)))?;
            let text = match size {
                0 => "[The file is empty.]".into(),
                ..=LARGEST_WHOLE if is_whole => whole(&form.decode(&head), name, &environment),
                _ if is_whole => ends(&file, form, name, environment.result_bytes)?,
                _ => {
                    self.page(BufReader::with_capacity(1 << 16, form.reader(&file)), environment.result_bytes, stop)?
                }
            };
            environment.note_seen_as(&found.path, seen);
            Ok(found.notice + &text)
        };
        Ok(Action { stamp, touches, ..Action::reading(read) })
    }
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

/// A long file is its own handle, so it needs no copy on the shelf.
fn whole(text: &str, name: &str, environment: &Environment) -> String {
    let text = if text.contains('\n') { text.into() } else { std::borrow::Cow::Owned(text.replace('\r', "\n")) };
    if text.len() > environment.result_bytes {
        return environment.abridge(&text, name);
    }
    // With its name, because a small model loses track of which result is which.
    format!("[{name}, {}]\n{text}", units::count(text.lines().count(), "line"))
}

impl ReadFile {
    fn page(&self, mut input: impl BufRead, limit: usize, stop: &AtomicBool) -> Result<String> {
        let (path, start) = (&self.path, self.start.map_or(1, usize::from));
        let mut skipped = 0;
        while skipped < start - 1 && skip_line(&mut input, stop)? {
            skipped += 1;
        }
        ensure!(!input.fill_buf()?.is_empty(), "{path} has only {}", crate::units::count(skipped, "line"));

        let (mut text, mut line) = (String::new(), Vec::new());
        for number in (start..).take(self.count.map_or(usize::MAX, usize::from)) {
            line.clear();
            if input.by_ref().take(limit as u64 + 1).read_until(b'\n', &mut line)? == 0 {
                break;
            }
            let line = String::from_utf8_lossy(&line);
            if text.len() + line.len() <= limit {
                text += &line;
            } else if number == start {
                let part = &line[..line.floor_char_boundary(limit)];
                return Ok(format!(
                    "{part}\n[Line {number} is longer than this. The next line is start {}.]",
                    number + 1
                ));
            } else {
                return Ok(format!(
                    "{text}[These are lines {start} to {}. The rest begins at start {number}.]",
                    number - 1
                ));
            }
        }
        Ok(text)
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
