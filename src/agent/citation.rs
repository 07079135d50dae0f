//! Checks an answer against the text that it is to rest on: its quotations, its figures and its names.

use crate::index::terms;
use crate::tools::Passage;
use crate::units::brief;
use regex::Regex;
use std::collections::HashSet;
use std::sync::LazyLock;

const QUOTED_CHARACTERS: usize = 160;

static FIGURE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"[0-9]+(,[0-9]{3}\b)*(\.[0-9]+)*").expect("the pattern is valid"));
static WORD: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"([A-Za-z0-9_-]+/)+[A-Za-z0-9_-]+\.[a-z]+|[A-Z]{2,}-[0-9]+|[A-Za-z_][A-Za-z0-9_]*")
        .expect("the pattern is valid")
});

/// A line of a passage.
#[derive(Clone, Copy)]
pub struct Citation<'a> {
    pub passage: &'a Passage,
    pub line: usize,
}

impl Citation<'_> {
    pub fn place(&self) -> String {
        self.passage.place(self.line)
    }

    pub fn text(&self) -> &str {
        self.passage.lines[self.line].1.trim()
    }

    /// The footnote for it. Of a long line, it shows the part that has the most words of `answer`.
    pub fn footnote(&self, answer: &str) -> String {
        let (text, words) = (self.text(), term_set(answer));
        let starts = text
            .match_indices(' ')
            .map(|(start, _)| start)
            .take_while(|start| start + QUOTED_CHARACTERS / 2 < text.len());
        let shared = |start: &usize| term_set(&brief(&text[*start..], QUOTED_CHARACTERS)).intersection(&words).count();
        let start = [0].into_iter().chain(starts).collect::<Vec<_>>().into_iter().rev().max_by_key(shared).unwrap_or(0);
        let shown = if start > 0 { format!("…{}", text[start..].trim_start()) } else { text.into() };
        format!("Source: {}: {}", self.place(), brief(&shown, QUOTED_CHARACTERS))
    }
}

fn all_lines(passages: &[Passage]) -> impl DoubleEndedIterator<Item = Citation<'_>> {
    passages.iter().flat_map(|passage| (0..passage.lines.len()).map(move |line| Citation { passage, line }))
}

/// Only letters and digits count, since a model retypes spacing and punctuation freely.
fn essence(text: &str) -> String {
    text.chars().filter(|letter| letter.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// The line that bears `answer` out. If none does, it fails with what the model is to be told.
pub fn support<'a>(passages: &'a [Passage], question: &str, answer: &str) -> Result<Citation<'a>, String> {
    let shown = format!("{}\n{question}", Passage::render_all(passages));
    if let Some(word) = invented(answer, &shown) {
        return Err(format!("The text does not have {word}, so don't use it."));
    } else if essence(answer) == essence(question) {
        return Err("Don't repeat the task.".into());
    }
    let (asked, asked_figures) = (term_set(question), Figures::of(question));
    let new_figures: Vec<String> = figures(answer).into_iter().filter(|figure| !asked_figures.shows(figure)).collect();
    let names: Vec<&str> =
        identifiers(answer).chain(quotations(answer)).filter(|name| !term_set(name).is_subset(&asked)).collect();
    let lines: Vec<(Citation, HashSet<String>)> =
        all_lines(passages).map(|line| (line, term_set(line.text()))).collect();
    let rarity = |term: &&String| {
        (lines.len() as f32 / lines.iter().filter(|(_, held)| held.contains(*term)).count() as f32).ln() + 1.0
    };
    let stated = term_set(answer);
    let score = |(line, held): &(Citation, HashSet<String>)| {
        let heading = format!("{} {}", line.passage.source, line.passage.context);
        let (own, around) = (Figures::of(line.text()), Figures::of(&heading));
        let facts = new_figures
            .iter()
            .map(|figure| if own.shows(figure) { 2 } else { usize::from(around.shows(figure)) })
            .sum::<usize>()
            + names.iter().filter(|name| essence(line.text()).contains(&essence(name))).count();
        let words = stated.union(&asked).filter(|term| held.contains(*term) && !crate::index::is_stop_word(term));
        (4.0 * facts as f32 + words.map(|term| rarity(&term)).sum::<f32>()).round() as usize
    };
    let best = lines.iter().rev().max_by_key(|line| score(line)).filter(|line| score(line) > 0);
    best.map(|(line, _)| *line).ok_or("Use the words of the line that has the answer.".into())
}

/// What `answer` puts between backticks or quotation marks.
fn quotations(answer: &str) -> impl Iterator<Item = &str> {
    let prose = answer.split("```").step_by(2);
    prose.flat_map(|prose| ['`', '"'].into_iter().flat_map(move |mark| prose.split(mark).skip(1).step_by(2)))
}

/// A figure, an identifier or a quotation of `answer` that is not in what the model was `shown`.
pub fn invented(answer: &str, shown: &str) -> Option<String> {
    // A phrase in quotation marks is a quotation. Between backticks it may be an example of use.
    let is_misquoted = |quoted: &&str| {
        quoted.trim().contains(' ')
            && answer.contains(&format!("\"{quoted}\""))
            && !essence(shown).contains(&essence(quoted))
    };
    let figure = Figures::of(shown).missing_from(answer).or_else(|| wrong_sign(answer, shown));
    figure.or_else(|| unknown_name(answer, shown)).or_else(|| quotations(answer).find(is_misquoted).map(Into::into))
}

/// A figure of `answer` that `shown` has only with the other sign.
fn wrong_sign(answer: &str, shown: &str) -> Option<String> {
    let signed = |text: &str, is_negative: bool| -> String {
        let has_minus = |start: usize| {
            text[..start]
                .strip_suffix(['-', '−'])
                .is_some_and(|before| !before.ends_with(|last: char| last.is_alphanumeric() || last == '-'))
        };
        FIGURE
            .find_iter(text)
            .filter(|found| has_minus(found.start()) == is_negative)
            .map(|found| format!("{} ", found.as_str()))
            .collect()
    };
    [true, false].into_iter().find_map(|is_negative| {
        let (same, other) = (Figures::of(&signed(shown, is_negative)), Figures::of(&signed(shown, !is_negative)));
        let figure = figures(&signed(answer, is_negative))
            .into_iter()
            .find(|figure| other.shows(figure) && !same.shows(figure))?;
        Some(format!("{}{figure}", if is_negative { "-" } else { "" }))
    })
}

/// The line on which `answer` seems to rest: the one with the most words that the answer adds to the question.
pub fn best_support<'a>(passages: &'a [Passage], question: &str, answer: &str) -> Option<Citation<'a>> {
    let (asked, stated) = (term_set(question), term_set(answer));
    let shared = |citation: &Citation| {
        let held = term_set(citation.text());
        let (repeated, new): (Vec<_>, Vec<_>) = stated.intersection(&held).partition(|term| asked.contains(*term));
        (new.len(), repeated.len())
    };
    all_lines(passages).rev().max_by_key(shared).filter(|best| shared(best).0 > 0)
}

fn term_set(text: &str) -> HashSet<String> {
    terms(text).into_iter().collect()
}

/// The figures that a text shows.
#[derive(Default)]
pub struct Figures {
    spelled: HashSet<String>,
    fractions: Vec<f64>,
}

impl Figures {
    pub fn of(text: &str) -> Self {
        let mut figures = Self::default();
        figures.add(text);
        figures
    }

    pub fn add(&mut self, text: &str) {
        // A comma parts thousands or two figures, and in code an underscore parts thousands.
        for reading in [text.replace('_', ""), text.replace(',', " "), text.replace([',', '.'], " ")] {
            for figure in figures(&reading) {
                self.fractions.extend(figure.parse::<f64>().ok().filter(|value| value.fract() != 0.0));
                self.spelled.insert(figure);
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.spelled.is_empty()
    }

    /// Whether it has `figure`, or one that rounds to it, or that as a fraction of which `figure` is the percentage.
    pub fn shows(&self, figure: &str) -> bool {
        if self.spelled.contains(figure) {
            return true;
        }
        let Ok(value) = figure.parse::<f64>() else { return false };
        let decimals = figure.split_once('.').map_or(0, |(_, fraction)| fraction.len());
        let is_near = |shown: f64| (shown - value).abs() <= 0.500_001 / 10f64.powi(decimals as i32);
        self.fractions.iter().any(|shown| is_near(*shown) || *shown < 1.0 && is_near(shown * 100.0))
    }

    /// The first figure of `answer` that is not shown.
    pub fn missing_from(&self, answer: &str) -> Option<String> {
        // A list's own numbers are no claims.
        let stated = answer.lines().map(|line| match line.split_once(". ") {
            Some((number, item)) if number.trim().parse::<u8>().is_ok() => item,
            _ => line,
        });
        stated.flat_map(figures).find(|figure| figure != "0" && !self.shows(figure))
    }
}

/// Each number or dotted version, without thousands separators and without zeros that say nothing.
pub fn figures(text: &str) -> Vec<String> {
    let plain = |found: regex::Match| {
        let mut figure = found.as_str().replace(',', "");
        if figure.matches('.').count() == 1 {
            figure = figure.trim_end_matches('0').trim_end_matches('.').into();
        }
        let trimmed = figure.trim_start_matches('0');
        if trimmed.is_empty() || trimmed.starts_with('.') { format!("0{trimmed}") } else { trimmed.into() }
    };
    FIGURE.find_iter(text).map(plain).collect()
}

/// The first path or identifier of `answer`, such as `MAX_SIZE`, `ValueError` or `sha256`, that `evidence` does not have.
fn unknown_name(answer: &str, evidence: &str) -> Option<String> {
    let evidence = essence(evidence);
    identifiers(answer).find(|word| !evidence.contains(&essence(word))).map(Into::into)
}

fn identifiers(text: &str) -> impl Iterator<Item = &str> {
    let is_identifier = |word: &&str| {
        let has_inner_capital =
            word.as_bytes().windows(2).any(|pair| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase());
        let has_digit = word.contains(|letter: char| letter.is_ascii_digit());
        word.len() > 3 && (word.contains(['_', '/']) || has_digit || has_inner_capital)
    };
    WORD.find_iter(text).map(|found| found.as_str()).filter(is_identifier)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::documents::Place;

    #[test]
    fn an_answer_gets_the_line_that_bears_it_out_and_an_invention_gets_none() {
        let lines = [
            "#: The limit of a body,",
            "#: in bytes.",
            "MAX_BODY = 102400",
            "OFFSET = -7",
            "warn('the body is too large')",
        ];
        let lines = (7..).zip(lines).map(|(number, text)| (Some(Place::Line(number)), text.into())).collect();
        let passages = [Passage { source: "a.py".into(), context: String::new(), lines }];
        let place =
            |answer: &str| support(&passages, "What is the limit?", answer).map(|citation| citation.place()).ok();
        assert_eq!(place("The limit of a body is 102,400 bytes.").unwrap(), "a.py:9");
        assert_eq!(place("It warns: \"the body is too large\".").unwrap(), "a.py:11");
        assert_eq!(place("It is -7.").unwrap(), "a.py:10");
        for wrong in [
            "It is 4096.",
            "It is -102400.",
            "See MAX_FILES.",
            "It warns: \"the body is too long\".",
            "What is the limit?",
        ] {
            assert_eq!(place(wrong), None, "{wrong}");
        }
        assert_eq!(invented("It fell by 12.5.", "change\n-12.5").unwrap(), "12.5");
    }

    #[test]
    fn a_figure_is_shown_by_itself_or_by_what_rounds_to_it() {
        let shown = Figures::of("mean 5076.016, share 0.256, 1,200,34, size 64_000, v1.2.0 on 2024-03-07");
        for answer in
            ["5,076.02 g", "about 5076", "25.6%", "1200 and 34", "64,000", "1.2.0", "7 March 2024", "1. It is 34"]
        {
            assert_eq!(shown.missing_from(answer), None, "{answer}");
        }
        for (answer, figure) in
            [("5077", "5077"), ("5076.5", "5076.5"), ("version 1.2.1", "1.2.1"), ("215.25", "215.25")]
        {
            assert_eq!(shown.missing_from(answer).unwrap(), figure);
        }
    }

    #[test]
    fn an_identifier_must_stand_in_the_evidence() {
        let evidence = "sig = hmac.new(key, digestmod=hashlib.md5); raise Bad_Cookie";
        assert_eq!(unknown_name("It uses MD5, and raises BadCookie.", evidence), None);
        assert_eq!(unknown_name("It uses sha256.", evidence).unwrap(), "sha256");
        assert_eq!(unknown_name("It uses SHA-1.", evidence).unwrap(), "SHA-1");
        assert_eq!(unknown_name("See lib/hmac.py.", evidence).unwrap(), "lib/hmac.py");
    }
}
