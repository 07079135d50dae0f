//! Takes a forgotten memory out of a session as it is read, along with the sentences that tell of it in other words.

use regex::Regex;
use serde_json::Value;
use std::collections::HashSet;
use std::sync::LazyLock;

const BLANK: &str = "[forgotten]";
/// The fields that hold names of ours, and nothing that anybody wrote.
const OWN_FIELDS: [&str; 9] = ["type", "id", "parent", "name", "status", "outcome", "time", "session", "finish"];

static WORD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\p{Han}|[\w&&[^\p{Han}]]+").expect("the pattern is valid"));
static SENTENCE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"[^\s][^\n]*?(?:[.!?](?: |$)|[。！？]|(?m:$))").expect("the pattern is valid"));

pub struct Forgotten {
    text: String,
    words: HashSet<String>,
    /// Its figures and names, any of which gives it away.
    particulars: HashSet<String>,
}

impl Forgotten {
    pub fn new(text: &str) -> Self {
        let words = || WORD.find_iter(text).map(|word| word.as_str());
        let is_figure = |word: &&str| word.contains(char::is_numeric);
        let is_name = |word: &&str| word.len() > 1 && word.starts_with(char::is_uppercase);
        let particulars =
            words().filter(is_figure).chain(words().skip(1).filter(is_name)).map(str::to_lowercase).collect();
        let words = words()
            .filter(|word| word.len() > 3 || !word.is_ascii() || is_figure(word))
            .map(str::to_lowercase)
            .collect();
        Self { text: text.into(), words, particulars }
    }

    fn is_told_by(&self, sentence: &str) -> bool {
        let own: HashSet<String> = WORD.find_iter(sentence).map(|word| word.as_str().to_lowercase()).collect();
        let shared = own.intersection(&self.words).count();
        // A short answer may be all that was asked for.
        !own.is_disjoint(&self.particulars) || shared > 0 && (shared * 2 >= self.words.len() || shared * 3 >= own.len())
    }

    /// Blanks it in each text of an event. Says whether there was anything to blank.
    pub fn blank(&self, event: &mut Value) -> bool {
        self.blank_but_for(event, &OWN_FIELDS)
    }

    fn blank_but_for(&self, value: &mut Value, own_fields: &[&str]) -> bool {
        match value {
            Value::String(text) => {
                let blank = |sentence: &regex::Captures| match self.is_told_by(&sentence[0]) {
                    true => format!("{BLANK}{}", &sentence[0][sentence[0].trim_end().len()..]),
                    false => sentence[0].to_owned(),
                };
                let blanked = SENTENCE.replace_all(&text.replace(&self.text, BLANK), blank).into_owned();
                std::mem::replace(text, blanked) != *text
            }
            Value::Array(items) => {
                items.iter_mut().map(|item| usize::from(self.blank_but_for(item, own_fields))).sum::<usize>() > 0
            }
            Value::Object(fields) => {
                let mut any = false;
                for (name, field) in fields.iter_mut().filter(|(name, _)| !own_fields.contains(&name.as_str())) {
                    any |= self.blank_but_for(field, if name == "arguments" { &[] } else { own_fields });
                }
                if any {
                    // The tokens of a reply spell its old text.
                    fields.remove("sampled");
                }
                any
            }
            _ => false,
        }
    }
}
