//! What the text of a cell means, and what type a whole column has.

pub mod dates;
pub mod numbers;
pub mod plan;
pub mod profile;

use numbers::{Evidence, Mark, Number};
use std::borrow::Cow;
use std::sync::LazyLock;
use unicode_normalization::UnicodeNormalization;

const MISSING: &str = "na n/a n.a. n.a #n/a <na> nan nat null (null) none nil \\n missing unknown undefined n/d k.a. \
    #div/0! #value! #ref! #num! #name? 无";

/// How a cell stands in its file. A stored cell begins with its form's letter.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(u8)]
pub enum Form {
    /// A field of a delimited file, without quotes.
    Bare = b'b',
    Quoted = b'q',
    /// What a file with types calls a text.
    Text = b't',
    /// A number, a truth value or a list of such a file. An empty one is null.
    Literal = b'l',
    /// The row has no such field.
    #[default]
    Absent = b'a',
}

/// A cell has two faces: SQL gets a reading of its `text`, and an export copies what was `written`.
#[derive(Clone, Copy, Default)]
pub struct Cell<'a> {
    pub text: &'a str,
    pub written: &'a str,
    pub form: Form,
}

impl<'a> Cell<'a> {
    pub fn new(written: &'a str, form: Form) -> Self {
        Self { text: trimmed(written), written, form }
    }

    pub fn stored(&self) -> String {
        format!("{}{}", char::from(self.form as u8), self.written)
    }

    pub fn from_stored(stored: &'a str) -> Option<Self> {
        let forms = [Form::Bare, Form::Quoted, Form::Text, Form::Literal, Form::Absent];
        forms.into_iter().find_map(|form| Some(Self::new(stored.strip_prefix(char::from(form as u8))?, form)))
    }
}

impl AsRef<str> for Cell<'_> {
    fn as_ref(&self) -> &str {
        self.text
    }
}

/// The number that is all of `text`. In a literal, a point never parts thousands.
pub fn number(text: &str, form: Form) -> Option<Number<'_>> {
    let mut number = numbers::tidy(text)?;
    if form == Form::Literal && matches!(number.evidence, Evidence::Ambiguous(_)) {
        number.evidence = Evidence::Proves(Mark::Point);
    }
    Some(number)
}

pub fn truth(text: &str) -> Option<bool> {
    [false, true].into_iter().find(|truth| text.eq_ignore_ascii_case(if *truth { "true" } else { "false" }))
}

/// What a file's format suggests about its numbers and dates. It counts only where the values don't decide.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Convention {
    /// Commas part the fields, so the decimal mark is a point.
    CommaSeparated,
    /// Semicolons are usual where the decimal mark is a comma, but not only there.
    SemicolonSeparated,
    Unknown,
}

impl Convention {
    pub fn of(separator: Option<u8>) -> Self {
        match separator {
            Some(b',') => Self::CommaSeparated,
            Some(b';') => Self::SemicolonSeparated,
            _ => Self::Unknown,
        }
    }
}

/// Whether the text stands for no value, in a column of numbers or dates.
pub fn is_missing(text: &str) -> bool {
    static WORDS: LazyLock<Vec<&str>> = LazyLock::new(|| MISSING.split_whitespace().collect());
    let is_word = || WORDS.iter().any(|word| word.eq_ignore_ascii_case(text));
    !text.starts_with(char::is_numeric) && (!text.contains(char::is_alphanumeric) || is_word())
}

/// Makes text that looks the same compare as equal.
pub fn normalized(text: &str) -> Cow<'_, str> {
    if text.is_ascii() && !text.contains('\r') {
        return Cow::Borrowed(text);
    }
    let narrow = |letter: char| match letter {
        '\u{a0}' => ' ',
        '０'..='９' | 'Ａ'..='Ｚ' | 'ａ'..='ｚ' => letter.nfkc().next().unwrap_or(letter),
        _ => letter,
    };
    Cow::Owned(text.replace("\r\n", "\n").replace('\r', "\n").chars().map(narrow).nfc().collect())
}

/// Spells a number that was typed with a Chinese or Japanese keyboard in ASCII.
fn narrowed(text: &str) -> Cow<'_, str> {
    let has_wide_digit = !text.is_ascii() && text.contains(|letter| ('０'..='９').contains(&letter));
    if has_wide_digit { Cow::Owned(text.nfkc().collect()) } else { Cow::Borrowed(text) }
}

/// Removes the spaces and the invisible characters around a cell.
pub fn trimmed(text: &str) -> &str {
    let bytes = text.as_bytes();
    if bytes.first().is_none_or(u8::is_ascii_graphic) && bytes.last().is_none_or(u8::is_ascii_graphic) {
        return text;
    }
    text.trim_matches(|letter: char| {
        letter.is_whitespace() || letter.is_control() || matches!(letter, '\u{feff}' | '\u{200b}'..='\u{200f}')
    })
}

/// Removes footnote marks, as in `1,200[4]` and `4000*`.
fn without_footnotes(mut text: &str) -> &str {
    loop {
        text = text.trim_end_matches(['*', '†', '‡', ' ']);
        match text.strip_suffix(']').and_then(|rest| rest.rsplit_once('[')) {
            Some((before, _)) => text = before,
            None => return text,
        }
    }
}
