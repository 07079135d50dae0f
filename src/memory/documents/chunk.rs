//! Cuts a document into passages that the embedding model can read whole.

use super::read::{Line, Place};
use crate::units::brief;
use unicode_segmentation::UnicodeSegmentation;

/// Bytes, since a Chinese character is three of them and says about as much as three letters.
const MOST_BYTES: usize = 500;
/// A shorter paragraph is joined to the next.
const LEAST_BYTES: usize = 120;
const HEADING_CHARACTERS: usize = 100;

pub struct Passage {
    /// Led by its section's heading, without which it might not say what it is about.
    pub text: String,
    pub place: String,
}

#[derive(Default)]
struct Cutter {
    passages: Vec<Passage>,
    heading: String,
    text: String,
    places: Option<[Place; 2]>,
}

impl Cutter {
    fn add(&mut self, piece: &str, place: Place) {
        let turns_page = self.places.is_some_and(|[first, _]| matches!(place, Place::Page(_)) && first != place);
        if self.text.len() + piece.len() > MOST_BYTES || turns_page {
            self.close();
        }
        self.text += piece;
        self.places = Some([self.places.map_or(place, |[first, _]| first), place]);
    }

    fn close(&mut self) {
        let (text, Some(places)) = (std::mem::take(&mut self.text), self.places.take()) else { return };
        if !text.contains(char::is_alphanumeric) {
            return;
        }
        let position = match places {
            [Place::Line(first), Place::Line(last)] if first < last => format!("lines {first}-{last}"),
            [Place::Line(line), _] => format!("line {line}"),
            [Place::Page(page), _] => format!("page {page}"),
            _ if self.heading.is_empty() => format!("part {}", self.passages.len() + 1),
            _ => String::new(),
        };
        let section = Some(format!("section \"{}\"", self.heading)).filter(|_| !self.heading.is_empty());
        let place =
            section.into_iter().chain(Some(position).filter(|position| !position.is_empty())).collect::<Vec<_>>();
        self.passages.push(Passage {
            text: format!("{}\n{}", self.heading, text.trim()).trim().into(),
            place: place.join(", "),
        });
    }
}

pub fn cut(lines: &[Line]) -> Vec<Passage> {
    let mut cutter = Cutter::default();
    for (index, line) in lines.iter().enumerate() {
        if line.is_heading {
            cutter.close();
            let next = lines[index + 1..].iter().find(|next| !next.text.trim().is_empty());
            // A heading that leads no passage, or not whole, would be lost.
            if next.is_none_or(|next| next.is_heading) || line.text.chars().count() > HEADING_CHARACTERS {
                cutter.heading.clear();
                pieces(&line.text).into_iter().for_each(|piece| cutter.add(piece, line.place));
                cutter.close();
            }
            cutter.heading = brief(&line.text, HEADING_CHARACTERS);
        } else if line.text.trim().is_empty() {
            if cutter.text.len() >= LEAST_BYTES {
                cutter.close();
            }
        } else {
            let text = format!("{}\n", line.text);
            pieces(&text).into_iter().for_each(|piece| cutter.add(piece, line.place));
        }
    }
    cutter.close();
    cutter.passages
}

/// A line whole, or if it is too long its sentences, or their parts.
fn pieces(line: &str) -> Vec<&str> {
    if line.len() <= MOST_BYTES {
        return vec![line];
    }
    let mut pieces = Vec::new();
    for mut sentence in line.split_sentence_bounds() {
        while sentence.len() > MOST_BYTES {
            let end = sentence.floor_char_boundary(MOST_BYTES);
            let (piece, rest) = sentence.split_at(sentence[..end].rfind(' ').map_or(end, |space| space + 1));
            pieces.push(piece);
            sentence = rest;
        }
        pieces.push(sentence);
    }
    pieces
}
