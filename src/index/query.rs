//! Turns a question into weighted keywords, and finds them in text.

use super::roles::Role;
use super::tokenizer::{is_unspaced, parts, terms, terms_of_word, words};
use crate::words::stem;
use std::cell::RefCell;
use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

const MOST_KEYWORDS: usize = 60;
const MOST_HINTS: usize = 30;
const HINT_WEIGHT: f32 = 0.6;
/// How much an abbreviation or a part of a longer word counts, beside the keyword itself.
const LOOSE_MATCH: f32 = 0.55;

const STOP_WORDS: &str = "a about after again all also am an and any anything are as at be because been before being \
    both but by can could d did didn do does doesn doing don done each either else for from get gets give given had has \
    have having he her here him his how i if in into is isn it its just ll m many may me might mine more most much must \
    my no nor not of off on once one only or other our out over own please re s same shall she should so some \
    something such t tell than that the their them then there these they this those through to too under until up us \
    ve very was we were what when where whether which while who whom whose why will with within without won would you \
    your";

pub struct Keyword {
    /// The keyword's own term comes first.
    pub spellings: Vec<Spelling>,
    /// Less than one for a hint, and for a part of an identifier.
    pub emphasis: f32,
}

pub struct Spelling {
    pub term: String,
    /// How surely it means the keyword.
    pub strength: f32,
    /// What a match is worth, which `rank` sets from how rare the term is.
    pub weight: f32,
}

/// A keyword's number, and the weight with which it was found.
pub type Match = (usize, f32);

#[derive(Default)]
pub struct Query {
    pub keywords: Vec<Keyword>,
    /// Words that may name a definition, each with how surely it does.
    pub names: Vec<(String, f32)>,
    /// The question's words that may name a file, with their dots and slashes.
    paths: Vec<String>,
    /// The roles of files that the question points to.
    roles: Vec<Role>,
    known_words: RefCell<HashMap<String, Vec<Match>>>,
}

impl Query {
    pub fn new(question: &str, hints: &str) -> Self {
        let mut query = Self::default();
        query.add_text(question, 1.0, MOST_KEYWORDS);
        query.add_text(hints, HINT_WEIGHT, query.keywords.len() + MOST_HINTS);
        if query.keywords.is_empty() {
            for term in terms(question).into_iter().take(MOST_KEYWORDS) {
                query.add_keyword(term, 1.0);
            }
        }
        let is_in_path = |letter: char| (letter.is_alphanumeric() && !is_unspaced(letter)) || "._-/".contains(letter);
        let pieces = question.split(|letter| !is_in_path(letter)).map(|piece| piece.trim_end_matches('.'));
        let is_file_name = |piece: &&str| piece.contains('.') || piece.chars().skip(3).any(char::is_uppercase);
        query.paths =
            pieces.filter(is_file_name).take(MOST_HINTS).map(|piece| piece.trim_start_matches("./").into()).collect();
        let is_named = |role: &Role| terms(role.words()).iter().any(|term| query.position(term).is_some());
        query.roles = Role::ALL.into_iter().filter(is_named).collect();
        query
    }

    fn add_text(&mut self, text: &str, emphasis: f32, limit: usize) {
        let mut previous: Option<(String, Option<usize>)> = None;
        for (position, word) in words(text).take(10 * MOST_KEYWORDS).enumerate() {
            if self.keywords.len() >= limit {
                break;
            }
            let (lower, terms) = (word.to_lowercase(), terms_of_word(word));
            if word.starts_with(is_unspaced) {
                for pair in terms.into_iter().take(limit - self.keywords.len()) {
                    self.add_keyword(pair, emphasis);
                }
                previous = None;
                continue;
            }
            let Some((whole, pieces)) = terms.split_last() else { continue };
            let is_compound = parts(word).len() > 1 || word.contains('_');
            let is_code = is_compound
                || [format!("`{word}`"), format!("{word}("), format!(".{word}")].iter().any(|form| text.contains(form));
            let mut keyword = None;
            if is_code || !is_stop_word(&lower) {
                let number = self.add_keyword(whole.clone(), emphasis);
                keyword = Some(number);
                for piece in pieces {
                    self.add_keyword(piece.clone(), emphasis * 0.4);
                }
                if !is_compound {
                    for abbreviation in abbreviations(&lower) {
                        self.add_spelling(number, stem(abbreviation), LOOSE_MATCH);
                    }
                }
                let is_capitalized = position > 0 && word.starts_with(char::is_uppercase);
                let certainty = if is_code {
                    1.0
                } else if is_capitalized {
                    0.6
                } else {
                    0.25
                };
                self.names.push((word.into(), emphasis * certainty));
            }
            if let Some((before, before_keyword)) = &previous {
                // Code writes "time zone" as `timezone`, and "maximum size" as `maxsize`.
                let shortened = abbreviations(before).take(2).filter(|_| keyword.is_some());
                for start in shortened.chain([before.as_str()]) {
                    for number in before_keyword.iter().chain(&keyword) {
                        self.add_spelling(*number, stem(&format!("{start}{lower}")), 1.0);
                    }
                }
            }
            previous = Some((lower, keyword));
        }
    }

    fn position(&self, term: &str) -> Option<usize> {
        self.keywords.iter().position(|keyword| keyword.spellings[0].term == term)
    }

    fn add_keyword(&mut self, term: String, emphasis: f32) -> usize {
        if let Some(number) = self.position(&term) {
            self.keywords[number].emphasis = self.keywords[number].emphasis.max(emphasis);
            return number;
        }
        self.keywords.push(Keyword { spellings: vec![Spelling { term, strength: 1.0, weight: 0.0 }], emphasis });
        self.keywords.len() - 1
    }

    fn add_spelling(&mut self, keyword: usize, term: String, strength: f32) {
        let spellings = &mut self.keywords[keyword].spellings;
        if spellings.iter().all(|known| known.term != term) {
            spellings.push(Spelling { term, strength, weight: 0.0 });
        }
    }

    /// What the scores in a file are multiplied by.
    pub fn file_weight(&self, path: &Path, role: Role) -> f32 {
        let path = path.as_os_str().as_bytes();
        let is_named = self.paths.iter().any(|name| {
            let Some((folder, end)) = path.len().checked_sub(name.len()).map(|at| path.split_at(at)) else {
                return false;
            };
            end.eq_ignore_ascii_case(name.as_bytes()) && (folder.is_empty() || folder.ends_with(b"/"))
        });
        if is_named {
            1.8 * role.weight().sqrt()
        } else if self.roles.contains(&role) {
            1.1
        } else {
            role.weight()
        }
    }

    /// Every occurrence of a keyword in `text`.
    pub fn matches(&self, text: &str) -> Vec<Match> {
        let mut known = self.known_words.borrow_mut();
        let mut matches = Vec::new();
        for word in words(text) {
            if let Some(found) = known.get(word) {
                matches.extend(found);
            } else {
                let found = self.matches_in_word(word);
                matches.extend(&found);
                known.insert(word.into(), found);
            }
        }
        matches
    }

    fn matches_in_word(&self, word: &str) -> Vec<Match> {
        let terms = terms_of_word(word);
        let mut matches = Vec::new();
        for (number, keyword) in self.keywords.iter().enumerate() {
            let spelled = keyword.spellings.iter().filter(|spelling| terms.contains(&spelling.term));
            let mut weight = spelled.map(|spelling| spelling.weight).fold(0.0, f32::max);
            let own = &keyword.spellings[0];
            if own.term.len() >= 4 && terms.iter().any(|term| term.starts_with(&own.term) || term.ends_with(&own.term))
            {
                weight = weight.max(own.weight * LOOSE_MATCH);
            }
            if weight > 0.0 {
                matches.push((number, weight));
            }
        }
        matches
    }

    /// The best weight of each keyword among `matches`.
    pub fn best<'a>(&self, matches: impl IntoIterator<Item = &'a Match>) -> Vec<f32> {
        let mut best = vec![0.0_f32; self.keywords.len()];
        for (keyword, weight) in matches {
            best[*keyword] = best[*keyword].max(*weight);
        }
        best
    }
}

/// The starts of a long word that code may use for it, such as `env` and `environ`.
fn abbreviations(word: &str) -> impl Iterator<Item = &str> {
    let is_long = word.len() >= 6 && word.bytes().all(|byte| byte.is_ascii_alphabetic());
    let longest = if is_long { (word.len() - 3).min(7) } else { 0 };
    (3..=longest).map(|length| &word[..length])
}

/// Whether a word, in lower case, is too common in questions to search for.
pub fn is_stop_word(word: &str) -> bool {
    STOP_WORDS.split(' ').any(|stop| stop == word)
}
