//! Ends a text at the first of some strings, holding back what might be the start of one.

pub struct Stops<'a> {
    strings: &'a [String],
    pub text: String,
    released: usize,
    pub found: Option<&'a String>,
}

impl<'a> Stops<'a> {
    pub fn new(strings: &'a [String]) -> Self {
        Self { strings, text: String::new(), released: 0, found: None }
    }

    /// Gives what can now be shown.
    pub fn push(&mut self, piece: &str) -> String {
        if self.found.is_some() {
            return String::new();
        }
        self.text += piece;
        let held = &self.text[self.released..];
        let first = self.strings.iter().filter_map(|string| Some((held.find(string.as_str())?, string))).min();
        let may_begin = |start: &usize| self.strings.iter().any(|string| string.starts_with(&held[*start..]));
        let end = first
            .map(|(start, _)| start)
            .or_else(|| held.char_indices().map(|(start, _)| start).find(may_begin))
            .unwrap_or(held.len());
        let shown = held[..end].to_owned();
        (self.released, self.found) = (self.released + end, first.map(|(_, string)| string));
        if self.found.is_some() {
            self.text.truncate(self.released);
        }
        shown
    }

    /// What is still held.
    pub fn rest(&self) -> &str {
        &self.text[self.released..]
    }
}

#[test]
fn a_stop_string_is_never_shown_however_it_is_split() {
    let strings = ["END".into(), "é!".into()];
    for (pieces, shown, rest) in
        [(["aE", "N", "Db"], "a", ""), (["aE", "Né", "?E"], "aENé?", "E"), (["é", "!", "x"], "", "")]
    {
        let mut stops = Stops::new(&strings);
        assert_eq!((pieces.map(|piece| stops.push(piece)).concat().as_str(), stops.rest()), (shown, rest));
    }
}
