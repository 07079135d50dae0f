//! A tally of the kinds of value in a column.

use super::dates::{self, Date, Order};
use super::numbers::{self, Mark, Number};
use super::{Cell, is_missing, narrowed, number, truth};
use std::collections::HashMap;
use twox_hash::XxHash3_64;

/// How many different values a `Variety` holds.
const MOST_KEPT: usize = 6;
/// After this many values that are nearly all words, the rest of the column is not examined.
const ENOUGH_WORDS: usize = 50_000;

/// How many codes of a column are compared for their letter case.
const MOST_CODES: usize = 20_000;
const MOST_NAMES: usize = 200;

/// The first few different values.
#[derive(Clone, Default)]
pub struct Variety(pub Vec<String>);

impl Variety {
    fn add(&mut self, text: &str) {
        if self.is_small() && !self.0.iter().any(|kept| kept == text) {
            self.0.push(text.into());
        }
    }

    pub fn is_small(&self) -> bool {
        self.0.len() < MOST_KEPT
    }
}

/// The evidence for one of two readings, such as the two decimal marks.
#[derive(Clone)]
pub struct Votes<T> {
    pub proven: Vec<T>,
    /// The first value that can be read both ways.
    pub ambiguous: Option<String>,
}

impl<T> Default for Votes<T> {
    fn default() -> Self {
        Self { proven: Vec::new(), ambiguous: None }
    }
}

impl<T: Copy + PartialEq> Votes<T> {
    pub fn prove(&mut self, reading: T) {
        if !self.proven.contains(&reading) {
            self.proven.push(reading);
        }
    }

    fn doubt(&mut self, text: &str) {
        self.ambiguous.get_or_insert_with(|| text.into());
    }

    pub fn winner(&self) -> Option<T> {
        if let [reading] = self.proven[..] { Some(reading) } else { None }
    }
}

#[derive(Clone, Default)]
pub struct Profile {
    /// Markers such as `NA`.
    pub missing: usize,
    pub tidy_numbers: usize,
    pub untidy_numbers: usize,
    pub dates: usize,
    pub words: usize,
    pub not_numbers: Variety,
    pub not_dates: Variety,
    pub units: Variety,
    pub without_unit: usize,
    pub zones: Variety,
    pub marks: Votes<Mark>,
    pub orders: Votes<Order>,
    pub truths: usize,
    /// The first date whose century is a guess.
    pub doubtful_century: Option<String>,
    /// The hash of each code, by the hash of its lower case.
    codes: HashMap<u64, u64>,
    /// Whether its values are codes that differ by their letter case.
    pub is_case_sensitive: bool,
    /// The first few different words, by their lower case without a final stop, and the first two that have the same.
    names: HashMap<String, String>,
    pub near_twins: Option<[String; 2]>,
    /// Of the longest whole number.
    pub most_digits: usize,
    pub has_leading_zero: bool,
    /// Whether a number is only a bound, as in `<5`.
    pub has_bound: bool,
    pub has_fraction: bool,
    pub has_time: bool,
}

impl Profile {
    pub fn add(&mut self, Cell { text, form, .. }: Cell) {
        if text.is_empty() || (self.words >= ENOUGH_WORDS && self.words > self.values() / 10 * 9) {
            return;
        }
        let text = &*narrowed(text);
        if let Some(number) = number(text, form) {
            self.tidy_numbers += 1;
            self.has_leading_zero |= number.has_leading_zero();
            self.most_digits = self.most_digits.max(number.length().unwrap_or(0));
            self.add_number(&number, text);
            self.not_dates.add(text);
            return;
        }
        if is_missing(text) {
            self.missing += 1;
            return;
        }
        self.not_numbers.add(text);
        if let Some(date) = dates::parse(text) {
            self.add_date(&date, text);
            return;
        }
        self.not_dates.add(text);
        if let Some(number) = numbers::untidy(text) {
            self.untidy_numbers += 1;
            self.has_bound |= text.starts_with(['<', '>', '≤', '≥']);
            self.add_number(&number, text);
        } else {
            self.words += 1;
            self.truths += usize::from(truth(text).is_some());
            self.add_code(text);
            if self.names.len() < MOST_NAMES && self.near_twins.is_none() {
                let known =
                    self.names.entry(text.trim_end_matches(['.', ',', ';']).to_lowercase()).or_insert(text.into());
                self.near_twins = (!known.eq_ignore_ascii_case(text)).then(|| [known.clone(), text.into()]);
            }
        }
    }

    /// A code is one word with a digit, or with a capital after a small letter.
    fn add_code(&mut self, text: &str) {
        let is_scrambled =
            || text.as_bytes().windows(2).any(|pair| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase());
        if self.codes.len() == MOST_CODES {
            // Among so many, two such codes are likely to differ in nothing else.
            self.is_case_sensitive |= is_scrambled() && self.codes.len() * 2 > self.words;
        } else if !text.contains(' ') && (text.contains(|letter: char| letter.is_ascii_digit()) || is_scrambled()) {
            let [folded, exact] = [&text.to_ascii_lowercase(), text].map(|text| XxHash3_64::oneshot(text.as_bytes()));
            self.is_case_sensitive |= *self.codes.entry(folded).or_insert(exact) != exact;
        }
    }

    /// How many cells are neither empty nor marked as missing.
    pub fn values(&self) -> usize {
        self.tidy_numbers + self.untidy_numbers + self.dates + self.words
    }

    fn add_number(&mut self, number: &Number, text: &str) {
        self.has_fraction = self.has_fraction || !number.is_whole();
        match number.unit {
            "" => self.without_unit += 1,
            "st" | "nd" | "rd" | "th" => self.units.add("th"),
            unit => self.units.add(unit),
        }
        match number.evidence {
            numbers::Evidence::None => {}
            numbers::Evidence::Proves(mark) => self.marks.prove(mark),
            numbers::Evidence::Ambiguous(_) => self.marks.doubt(text),
        }
    }

    fn add_date(&mut self, date: &Date, text: &str) {
        self.dates += 1;
        self.has_time |= date.has_time();
        if self.doubtful_century.is_none() && date.has_doubtful_century(text) {
            self.doubtful_century = Some(text.into());
        }
        if !date.zone().is_empty() {
            self.zones.add(date.zone());
        }
        match date.evidence {
            dates::Evidence::None => {}
            dates::Evidence::Proves(order) => self.orders.prove(order),
            dates::Evidence::Ambiguous => self.orders.doubt(text),
        }
    }
}
