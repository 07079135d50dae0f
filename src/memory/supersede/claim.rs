//! A statement as what it affirms and denies, one claim for each clause.

use super::lexicon::{self, has_stem, is_in};
use crate::memory::terms::{fold, is_identifier, is_unspaced, runs, stem};
use std::sync::LazyLock;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Plain,
    Name,
    Number,
    Date,
    Identifier,
}

#[derive(Clone, Debug)]
pub struct Word {
    pub stem: String,
    pub shape: Shape,
}

impl PartialEq for Word {
    fn eq(&self, other: &Self) -> bool {
        self.stem == other.stem
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Claim {
    pub subject: Vec<Word>,
    /// One of the few that are known. Without one, the object holds the subject and the verb too.
    pub verb: Option<&'static str>,
    pub object: Vec<Word>,
    /// The first preposition after the verb, and the words from there on.
    pub preposition: Option<String>,
    pub circumstance: Vec<Word>,
    pub is_denied: bool,
    /// Whether its subject is the user.
    pub is_personal: bool,
    /// Whether its subject is something of the user's.
    pub is_mine: bool,
    /// Whether it names several things, which one denial would not all overturn.
    pub is_list: bool,
    pub is_order: bool,
    pub is_past: bool,
}

/// How plainly a statement says that something has changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    #[default]
    None,
    /// As by "now", which may also add something.
    Hinted,
    Stated,
}

#[derive(Debug, Default)]
pub struct Reading {
    pub claims: Vec<Claim>,
    pub change: Change,
    /// Whether it says that this holds besides something else.
    pub is_addition: bool,
}

/// The words of a phrase, and those that stand for it. Longer phrases come first.
static PHRASES: LazyLock<Vec<(Vec<&str>, Vec<&str>)>> = LazyLock::new(|| {
    let replaced = lexicon::PHRASES.iter().flat_map(|(phrases, with)| phrases.split('|').map(|phrase| (phrase, *with)));
    let whole = [lexicon::COMPOUNDS, lexicon::OFFICES].into_iter().flat_map(str::split_whitespace);
    let all = replaced.chain(whole.filter(|word| word.starts_with(is_unspaced)).map(|word| (word, word)));
    let mut phrases: Vec<_> = all.map(|(phrase, with)| (split(phrase), with.split_whitespace().collect())).collect();
    phrases.sort_by_key(|(phrase, _)| std::cmp::Reverse(phrase.len()));
    phrases
});

/// Words, and each character of unspaced text.
fn split(text: &str) -> Vec<&str> {
    let letters = |run| {
        if str::starts_with(run, is_unspaced) { str::split_inclusive(run, |_| true).collect() } else { vec![run] }
    };
    runs(text).into_iter().flat_map(letters).collect()
}

fn with_phrases_replaced(text: &str) -> Vec<&str> {
    let (words, mut out) = (split(text), Vec::new());
    let mut rest = &words[..];
    while let [first, ..] = rest {
        let begins = |phrase: &[&str]| {
            phrase.len() <= rest.len() && phrase.iter().zip(rest).all(|(one, other)| one.eq_ignore_ascii_case(other))
        };
        let found = PHRASES.iter().find(|(phrase, _)| begins(phrase));
        out.extend(found.map_or(std::slice::from_ref(first), |(_, with)| with));
        rest = &rest[found.map_or(1, |(phrase, _)| phrase.len())..];
    }
    out
}

impl Word {
    fn of(spelt: &str, lower: &str) -> Self {
        let shape = match () {
            () if is_in(lexicon::CALENDAR, lower) || is_in(lexicon::CALENDAR, lower.trim_end_matches('s')) => {
                Shape::Date
            }
            () if spelt.starts_with(|first: char| first.is_ascii_digit())
                || is_in(lexicon::NUMBERS, lower)
                || is_in(lexicon::ORDINALS, lower) =>
            {
                Shape::Number
            }
            () if is_identifier(spelt) => Shape::Identifier,
            () if spelt.starts_with(char::is_uppercase) => Shape::Name,
            () => Shape::Plain,
        };
        Self { stem: stem(lower).into(), shape }
    }
}

impl Reading {
    pub fn of(text: &str) -> Self {
        let mut reading = Self::default();
        let text = fold(text).replace('@', ".").replace('=', " is ").replace(". ", ";").replace(", ", ";");
        // In Chinese no space follows a comma.
        let text = if text.contains(is_unspaced) { text.replace(',', ";") } else { text };
        for sentence in text.split([';', '。', '!']) {
            for clause in with_phrases_replaced(sentence).split(|word| *word == ",") {
                reading.read_clause(clause);
            }
        }
        reading
    }

    fn read_clause(&mut self, words: &[&str]) {
        let (mut claim, mut is_leaving) = (Claim::default(), false);
        let (mut has_begun, mut is_inverted) = (false, false);
        for (index, spelt) in words.iter().enumerate() {
            let word = &*spelt.to_lowercase();
            if !has_begun && !self.claims.is_empty() && is_in(lexicon::ASIDES, word) {
                return;
            }
            claim.is_personal |= !has_begun && ["i", "we"].contains(&word);
            claim.is_order |= !has_begun && !claim.is_personal && !claim.is_mine && is_in(lexicon::ORDERS, word);
            claim.is_mine |= !has_begun && ["my", "our"].contains(&word);
            claim.is_past |= ["was", "were"].contains(&word)
                || claim.is_personal
                    && claim.object.is_empty()
                    && claim.verb.is_none()
                    && word.ends_with("ed")
                    && !["moved", "changed", "need"].contains(&word);
            is_inverted |= ["my", "our"].contains(&word)
                && claim.verb == Some("is")
                && claim.predicate().is_empty()
                && claim.preposition.is_none()
                && !claim.subject.is_empty();
            let verb = lexicon::VERBS.split(' ').find(|verb| *verb == word);
            match word {
                "now" => self.change = self.change.max(Change::Hinted),
                "changed" => {
                    self.change = Change::Stated;
                    // It stands for the verb.
                    if claim.verb.is_none()
                        && words.get(index + 1).is_none_or(|next| *next != "not" && !is_in(lexicon::VERBS, next))
                    {
                        claim.subject = std::mem::take(&mut claim.object);
                        (claim.verb, claim.is_personal) = (Some("changed"), claim.is_personal || !has_begun);
                    }
                }
                "and" | "or" => claim.is_list = true,
                "too" => self.is_addition = true,
                "not" => claim.is_denied = true,
                "leaving" if claim.is_denied && self.change == Change::Stated => is_leaving = true,
                "to" if is_leaving => {
                    let verb = claim.verb.unwrap_or("use");
                    self.add(claim);
                    return self.read_clause(&[&["i", verb], &words[index + 1..]].concat());
                }
                "over" if claim.verb == Some("prefer") => {
                    self.add(claim);
                    return self.read_clause(&[&["not"], &words[index + 1..]].concat());
                }
                _ if is_in(lexicon::EMPTY, word) => {}
                // After "I", English has its verb at once, so a later one belongs to another clause.
                _ if verb.is_some() && claim.verb.is_none() && !(claim.is_personal && claim.preposition.is_some()) => {
                    claim.subject =
                        [std::mem::take(&mut claim.object), std::mem::take(&mut claim.circumstance)].concat();
                    (claim.verb, claim.preposition, has_begun) = (verb, None, true);
                }
                _ if is_in(lexicon::PREPOSITIONS, word) => _ = claim.preposition.get_or_insert(word.into()),
                _ => {
                    let part = if claim.preposition.is_some() { &mut claim.circumstance } else { &mut claim.object };
                    let is_unit = has_stem(lexicon::UNITS, stem(word))
                        && part.last().is_some_and(|before| before.shape == Shape::Number);
                    let word = Word::of(spelt, word);
                    part.push(if is_unit { Word { shape: Shape::Number, ..word } } else { word });
                    has_begun = true;
                }
            }
        }
        // "Mei is my manager" gives a value to "my manager".
        if is_inverted {
            std::mem::swap(&mut claim.subject, &mut claim.object);
            claim.is_mine = true;
        }
        self.add(claim);
    }

    fn add(&mut self, mut claim: Claim) {
        if claim.object.is_empty() && claim.circumstance.is_empty() {
            return;
        }
        // "Tabs for Go, not spaces" denies spaces only for Go, and only of the same subject.
        if let Some(before) =
            self.claims.last().filter(|_| claim.is_denied && claim.verb.is_none() && !claim.is_personal)
        {
            if claim.circumstance.is_empty() {
                claim.circumstance.clone_from(&before.circumstance);
            }
            claim.subject.clone_from(&before.subject);
        }
        self.claims.push(claim);
    }
}

impl Claim {
    /// Subject and object, which can't be told apart where the verb is not known.
    pub fn core(&self) -> Vec<&Word> {
        self.subject.iter().chain(&self.object).collect()
    }

    /// All that follows the verb.
    pub fn predicate(&self) -> Vec<&Word> {
        self.object.iter().chain(&self.circumstance).collect()
    }

    pub fn is_own(&self) -> bool {
        self.is_personal || self.is_order
    }

    pub fn is_liking(&self) -> bool {
        matches!(self.verb, Some("like" | "prefer"))
    }
}
