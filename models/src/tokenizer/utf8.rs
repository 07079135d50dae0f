//! Turns tokens' bytes into text without splitting a character.

#[derive(Default)]
pub struct Utf8Stream {
    pending: Vec<u8>,
}

impl Utf8Stream {
    /// The text that `bytes` complete. Bytes that can never be valid become U+FFFD.
    pub fn push(&mut self, bytes: &[u8]) -> String {
        self.pending.extend(bytes);
        let tail = self.pending.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        let unfinished = str::from_utf8(tail).is_err_and(|error| error.error_len().is_none());
        let ready = self.pending.len() - if unfinished { tail.len() } else { 0 };
        let text = String::from_utf8_lossy(&self.pending[..ready]).into_owned();
        self.pending.drain(..ready);
        text
    }

    /// What is left when the text ends inside a character.
    pub fn finish(self) -> String {
        String::from_utf8_lossy(&self.pending).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn characters_come_out_whole() {
        let mut stream = Utf8Stream::default();
        let pieces: Vec<String> = "a中🦀".bytes().map(|byte| stream.push(&[byte])).collect();
        assert_eq!(pieces, ["a", "", "", "中", "", "", "", "🦀"]);
    }

    #[test]
    fn invalid_bytes_are_replaced_as_in_the_whole_text() {
        let bytes = b"a\xff\xe4\xb8b\x80\xf0\x9f";
        for size in 1..bytes.len() {
            let mut stream = Utf8Stream::default();
            let text: String = bytes.chunks(size).map(|chunk| stream.push(chunk)).collect();
            assert_eq!(text + &stream.finish(), String::from_utf8_lossy(bytes));
        }
    }
}
