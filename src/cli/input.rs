//! Text from standard input.

use super::print;
use anyhow::{Context, Result, ensure};
use nix::poll::{PollFd, PollFlags, poll};
use std::io::{IsTerminal, Read, stdin};
use std::os::fd::AsFd;

/// Far more than any context holds. Tokenizing needs memory in proportion.
const PROMPT_BYTES: u64 = 8 << 20;
const PIPED_BYTES: u64 = 64 << 20;
/// A pipe that a parent process merely left open would otherwise be awaited forever.
const PATIENCE_MILLISECONDS: u16 = 2000;

pub fn prompt() -> Result<String> {
    crate::files::decode_text(&read(PROMPT_BYTES)?).context("can't use standard input")
}

/// What was piped in, if anything. With `wait`, however long it takes to begin.
pub fn piped(wait: bool) -> Result<Option<String>> {
    if !wait && stdin().is_terminal() {
        return Ok(None);
    }
    if !wait && poll(&mut [PollFd::new(stdin().as_fd(), PollFlags::POLLIN)], PATIENCE_MILLISECONDS) == Ok(0) {
        print::warning("nothing came on standard input, so it is ignored; --stdin waits for it");
        return Ok(None);
    }
    let bytes = read(PIPED_BYTES)?;
    let text = crate::files::decode_text(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into_owned());
    ensure!(!text.contains('\0'), "standard input is not text; pipe in text, or nothing");
    Ok(Some(text).filter(|text| !text.trim().is_empty()))
}

fn read(limit: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    stdin().take(limit + 1).read_to_end(&mut bytes).context("can't read standard input")?;
    ensure!(bytes.len() as u64 <= limit, "standard input is over {}; shorten it", crate::units::bytes(limit));
    Ok(bytes)
}
