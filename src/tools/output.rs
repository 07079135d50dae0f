//! Keeps results small enough for a small context.

use std::collections::VecDeque;

/// The most bytes in one result: about 1,500 tokens.
pub const RESULT_BYTES: usize = 5000;

/// Whole lines, until the result is full.
#[derive(Default)]
pub struct Lines {
    text: String,
    full: bool,
}

impl Lines {
    /// Whether there was room for it.
    pub fn push(&mut self, line: &str) -> bool {
        self.full |= self.text.len() + line.len() >= RESULT_BYTES;
        if !self.full {
            self.text.extend([line, "\n"]);
        }
        !self.full
    }

    pub fn finish(self, if_empty: &str) -> String {
        match self {
            Self { text, full: true } => text + "[There are more. Ask for something narrower.]",
            Self { text, .. } if text.is_empty() => if_empty.into(),
            Self { text, .. } => text,
        }
    }
}

/// The start and the end of a stream of any length.
#[derive(Default)]
pub struct HeadAndTail {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    dropped: usize,
}

impl HeadAndTail {
    pub fn push(&mut self, bytes: &[u8]) {
        let (head, tail) = bytes.split_at(bytes.len().min(RESULT_BYTES / 2 - self.head.len()));
        self.head.extend(head);
        self.tail.extend(tail);
        let excess = self.tail.len().saturating_sub(RESULT_BYTES / 2);
        self.tail.drain(..excess);
        self.dropped += excess;
    }

    pub fn finish(mut self) -> String {
        if self.dropped > 0 {
            self.head.extend(format!("\n[{} bytes left out]\n", self.dropped).bytes());
        }
        self.head.extend(self.tail);
        String::from_utf8_lossy(&self.head).into_owned()
    }
}
