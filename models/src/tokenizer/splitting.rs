//! The pre-tokenizers, by the names that GGUF files give them. A wrong one still yields plausible
//! tokens, so an unknown one is refused.

use tokenizers::pre_tokenizers::{PreTokenizerWrapper, byte_level::ByteLevel, digits::Digits, sequence::Sequence};

pub(crate) const NAMES: [&str; 2] = ["smollm", "gpt-2"];

pub(super) fn by_name(name: &str) -> Option<PreTokenizerWrapper> {
    let words = ByteLevel::new(false, true, true).into();
    match name {
        "smollm" => Some(Sequence::new(vec![Digits::new(true).into(), words]).into()),
        "gpt-2" => Some(words),
        _ => None,
    }
}

/// The name of the `pre_tokenizer` of a `tokenizer.json`.
pub(crate) fn identify(description: &serde_json::Value) -> Option<&'static str> {
    let described: PreTokenizerWrapper = serde_json::from_value(description.clone()).ok()?;
    NAMES.into_iter().find(|name| by_name(name).as_ref() == Some(&described))
}
