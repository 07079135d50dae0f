//! Reading a file, by lines.

use super::search::ListDir;
use super::{Action, Builtin, Environment, locate};
use crate::files::Stamp;
use anyhow::{Context, Result, bail, ensure};
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

/// A larger file is only ever read a page at a time.
const LARGEST_WHOLE: u64 = 32 << 20;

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
        let stamp = Stamp::of(&found.path);
        let read = move |stop: &AtomicBool| {
            let mut input = BufReader::with_capacity(1 << 16, open(&found.path, &found.name)?);
            ensure!(!input.fill_buf()?.contains(&0), "{} is not UTF-8 text", found.name);
            if input.buffer().starts_with("\u{feff}".as_bytes()) {
                input.consume(3);
            }
            let text = match (self.start, self.count, input.get_ref().metadata()?.len()) {
                (_, _, 0) => "[The file is empty.]".into(),
                (None, None, ..=LARGEST_WHOLE) => whole(input, &found.name, &environment)?,
                _ => self.page(input, environment.result_bytes, stop)?,
            };
            Ok(found.notice + &text)
        };
        Ok(Action { stamp, ..Action::reading(read) })
    }
}

/// A long file is its own handle, so it needs no copy on the shelf.
fn whole(input: impl Read, name: &str, environment: &Environment) -> Result<String> {
    let mut bytes = Vec::new();
    input.take(LARGEST_WHOLE).read_to_end(&mut bytes).with_context(|| format!("can't read {name}"))?;
    let text = String::from_utf8_lossy(&bytes);
    if text.len() > environment.result_bytes {
        return Ok(environment.abridge(&text, name));
    }
    // With its name, because a small model loses track of which result is which.
    Ok(format!("[{name}, {}]\n{text}", crate::units::count(text.lines().count(), "line")))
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
        let (end, len) = (buffer.iter().position(|byte| *byte == b'\n'), buffer.len());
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
        Ok(status) if !status.is_file() => bail!("{name} is not a regular file"),
        _ => File::open(path).with_context(|| format!("can't open {name}")),
    }
}
