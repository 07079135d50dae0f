//! Prompt text that knows which of its parts may hold control tokens.

/// A Unicode noncharacter. The character after it can't begin a control token.
pub(super) const ESCAPE: char = '\u{fdd0}';

/// A string in which control tokens are live, except in the parts that `Tokenizer::escape` made.
/// Escapes are ordinary characters, so they pass through a chat template and still hold.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Markup(String);

impl Markup {
    /// For a template's or our own text, and for what a template made of other markup.
    pub fn trusted(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    pub fn push(&mut self, other: &Self) -> &mut Self {
        self.push_trusted(&other.0)
    }

    pub fn push_trusted(&mut self, text: &str) -> &mut Self {
        self.0.push_str(text);
        self
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}
