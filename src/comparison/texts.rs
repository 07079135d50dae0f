//! Compares two texts sentence by sentence, so that other line breaks and page breaks change nothing.

use crate::documents::{Line, Place};
use similar::{Algorithm, DiffOp, DiffTag};
use std::time::{Duration, Instant};
use unicode_segmentation::UnicodeSegmentation;

/// A shorter line was ended on purpose.
const WRAPPED_BYTES: usize = 45;
/// The least share of their words that two sentences have in common if one is a change of the other.
const LIKENESS: f32 = 0.5;
/// After that long a diff is still whole, but may be longer than it need be.
const TIME_LIMIT: Duration = Duration::from_secs(10);
/// How far ahead a changed sentence is looked for.
const REACH: usize = 50;

struct Sentence {
    text: String,
    place: Place,
}

pub fn differences(old: &[Line], new: &[Line]) -> Vec<String> {
    let deadline = Instant::now() + TIME_LIMIT;
    let [old, new] = [old, new].map(sentences);
    let [old_texts, new_texts] =
        [&old, &new].map(|own| Vec::from_iter(own.iter().map(|sentence| sentence.text.as_str())));
    let mut found = Vec::new();
    for (_, gone, come) in
        diff(&old_texts, &new_texts, deadline).iter().map(DiffOp::as_tag_tuple).filter(|own| own.0 != DiffTag::Equal)
    {
        let (mut gone, mut come) = (&old[gone], &new[come]);
        if whole(gone) == whole(come) {
            continue;
        }
        let mut index = 0;
        while let Some(before) = gone.get(index) {
            let is_alike = |after: &Sentence| {
                let (before, after) = (words(&before.text), words(&after.text));
                similar::diff_ratio(&diff(&before, &after, deadline), before.len(), after.len()) >= LIKENESS
            };
            let Some(place) = come.iter().take(REACH).position(is_alike) else {
                index += 1;
                continue;
            };
            unpaired(&gone[..index], &come[..place], &mut found);
            found.push(format!(
                "Changed ({}): {}",
                at(&come[place]),
                marked(&before.text, &come[place].text, deadline)
            ));
            (gone, come, index) = (&gone[index + 1..], &come[place + 1..], 0);
        }
        unpaired(gone, come, &mut found);
    }
    found
}

fn unpaired(gone: &[Sentence], come: &[Sentence], found: &mut Vec<String>) {
    for (verb, sentences) in [("Removed", gone), ("Added", come)] {
        let passages = sentences.chunk_by(|one, other| one.place == other.place);
        found.extend(passages.map(|passage| format!("{verb} ({}): {}", at(&passage[0]), whole(passage))));
    }
}

fn diff(old: &[&str], new: &[&str], deadline: Instant) -> Vec<DiffOp> {
    similar::capture_diff_slices_deadline(Algorithm::Patience, old, new, Some(deadline))
}

/// The sentence with each change as `[old → new]`.
fn marked(before: &str, after: &str, deadline: Instant) -> String {
    let (before, after) = (words(before), words(after));
    let piece = |(tag, gone, come): (DiffTag, std::ops::Range<usize>, std::ops::Range<usize>)| {
        let (gone, come) = (before[gone].concat(), after[come].concat());
        let space = if gone.ends_with(' ') || come.ends_with(' ') { " " } else { "" };
        match tag {
            DiffTag::Equal => gone,
            DiffTag::Delete => format!("[removed: {}]{space}", gone.trim()),
            DiffTag::Insert => format!("[added: {}]{space}", come.trim()),
            DiffTag::Replace => format!("[{} → {}]{space}", gone.trim(), come.trim()),
        }
    };
    diff(&before, &after, deadline).iter().map(|own| piece(own.as_tag_tuple())).collect()
}

/// Each with the space after it. Chinese and Japanese have none, so there each character counts as one.
fn words(text: &str) -> Vec<&str> {
    text.split_inclusive(|letter| matches!(letter, ' ' | '\u{3000}'..='\u{9fff}' | '\u{ff00}'..='\u{ffef}')).collect()
}

fn whole(sentences: &[Sentence]) -> String {
    Vec::from_iter(sentences.iter().map(|sentence| sentence.text.as_str())).join(" ")
}

fn at(sentence: &Sentence) -> String {
    match &sentence.place {
        Place::Line(number) => format!("line {number}"),
        place => place.to_string(),
    }
}

fn sentences(lines: &[Line]) -> Vec<Sentence> {
    let wraps = |line: &Line, next: &Line| {
        let goes_on = line.text.len() >= WRAPPED_BYTES
            || next.text.trim_start().starts_with(char::is_lowercase) && line.text.matches(' ').count() > 3;
        goes_on
            && matches!(line.place, Place::Line(_) | Place::Page(_))
            && next.text.trim_start().starts_with(char::is_alphanumeric)
    };
    let mut sentences = Vec::new();
    for paragraph in lines.chunk_by(wraps) {
        let (mut text, mut starts) = (String::new(), Vec::new());
        for line in paragraph {
            starts.push(text.len());
            text.extend(line.text.split_whitespace().flat_map(|word| [word, " "]));
        }
        for (start, sentence) in text.split_sentence_bound_indices() {
            let place = paragraph[starts.partition_point(|own| *own <= start) - 1].place.clone();
            sentences.push(Sentence { text: sentence.trim().into(), place });
        }
    }
    sentences
}
