//! Asks for approval at the terminal.

use super::{interrupt, print};
use crate::policy::Approver;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::termios::{FlushArg, tcflush};
use std::io::{IsTerminal, stderr, stdin};
use std::os::fd::AsFd;

const POLL_MILLISECONDS: u8 = 50;

pub struct TerminalApprover;

impl TerminalApprover {
    /// Only where the user can both see the question and answer it.
    pub fn if_attended() -> Option<Box<dyn Approver>> {
        (stdin().is_terminal() && stderr().is_terminal()).then(|| Box::new(Self) as _)
    }
}

impl Approver for TerminalApprover {
    fn approve(&mut self, question: &str) -> bool {
        // What was typed before the question appeared is no answer to it.
        let _ = tcflush(stdin(), FlushArg::TCIFLUSH);
        print::aside(print::BOLD, &format!("  {question} [y/N] "));
        let answer = read_line();
        if !answer.ends_with('\n') {
            print::aside_line(print::BOLD, "");
        }
        ["y", "yes"].contains(&answer.trim().to_lowercase().as_str())
    }
}

/// A line, or nothing after Ctrl-C or the end of input.
fn read_line() -> String {
    let (input, mut line) = (stdin(), String::new());
    while !interrupt::requested() {
        match poll(&mut [PollFd::new(input.as_fd(), PollFlags::POLLIN)], POLL_MILLISECONDS) {
            Ok(0) | Err(Errno::EINTR) => {}
            _ => return input.read_line(&mut line).map_or_else(|_| String::new(), |_| line),
        }
    }
    line
}
