//! Reading a file, by lines.

use super::output::RESULT_BYTES;
use super::search::ListDir;
use super::{Action, Builtin, Environment};
use crate::policy::Workspace;
use anyhow::{Context, Result, bail, ensure};
use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind, Read};
use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

/// Read a text file. A long file comes in parts; give start to get a later part.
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
        let workspace = environment.workspace.clone();
        let path = workspace.resolve(&self.path)?;
        if path.is_dir() {
            return ListDir { path: Some(self.path) }.prepare(environment);
        }
        Ok(Action::reading(move |stop| self.read(BufReader::with_capacity(1 << 16, open(&workspace, &path)?), stop)))
    }
}

impl ReadFile {
    fn read(&self, mut input: impl BufRead, stop: &AtomicBool) -> Result<String> {
        let (path, start) = (&self.path, self.start.map_or(1, usize::from));
        let beginning = input.fill_buf()?;
        ensure!(!beginning.contains(&0), "{path} is not UTF-8 text");
        if beginning.is_empty() {
            return Ok("[The file is empty.]".into());
        }
        if beginning.starts_with("\u{feff}".as_bytes()) {
            input.consume(3);
        }
        let mut skipped = 0;
        while skipped < start - 1 && skip_line(&mut input, stop)? {
            skipped += 1;
        }
        ensure!(!input.fill_buf()?.is_empty(), "{path} has only {}", crate::units::count(skipped, "line"));

        let (mut text, mut line) = (String::new(), Vec::new());
        for number in (start..).take(self.count.map_or(usize::MAX, usize::from)) {
            line.clear();
            if input.by_ref().take(RESULT_BYTES as u64 + 1).read_until(b'\n', &mut line)? == 0 {
                break;
            }
            let line = String::from_utf8_lossy(&line);
            if text.len() + line.len() <= RESULT_BYTES {
                text += &line;
            } else if number == start {
                let part = &line[..line.floor_char_boundary(RESULT_BYTES)];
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
        ensure!(!stop.load(Ordering::Relaxed), "stopped by the user");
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
pub(super) fn open(workspace: &Workspace, path: &Path) -> Result<File> {
    let name = workspace.relative(path);
    match path.metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => bail!("{name} does not exist"),
        Ok(status) if status.is_dir() => bail!("{name} is a folder; list_dir shows what is in it"),
        Ok(status) if !status.is_file() => bail!("{name} is not a regular file"),
        _ => File::open(path).with_context(|| format!("can't open {name}")),
    }
}
