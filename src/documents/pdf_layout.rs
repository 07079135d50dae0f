//! Makes lines of the glyphs on a page. Columns of prose follow one another, and a table's cells keep their places.

use hayro_interpret::kurbo::{Point, Vec2};
use std::collections::{BTreeMap, HashMap};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

/// Gaps, as shares of the font's size: the least between two words, and between two cells.
const WORD_GAP: f64 = 0.14;
const CELL_GAP: f64 = 0.9;
/// The fewest characters in a line of prose, and the fewest such lines in a column.
const PROSE_CHARACTERS: usize = 28;
const PROSE_LINES: usize = 5;
/// The height of the strips in which a glyph is looked for again, in points.
const BAND: f64 = 2.0;
const WIDEST_LINE: f64 = 250.0;

pub struct Glyph {
    pub text: String,
    /// On its baseline, from the page's top left corner.
    pub origin: Point,
    /// The direction of writing.
    pub along: Vec2,
    pub width: f64,
    pub size: f64,
}

/// Text on one baseline with no wide gap in it, turned so that it runs from left to right.
struct Span {
    text: String,
    left: f64,
    right: f64,
    baseline: f64,
    size: f64,
}

pub fn lines(glyphs: Vec<Glyph>) -> Vec<String> {
    let mut by_direction: BTreeMap<i32, Vec<Span>> = BTreeMap::new();
    let mut drawn: HashMap<(String, i64), Vec<Point>> = HashMap::new();
    for Glyph { text, origin, along, width, size } in glyphs {
        // Bold is often faked by drawing a glyph again, a little to the side.
        let band = (origin.y / BAND) as i64;
        let mut near = (-1..=1).filter_map(|step| drawn.get(&(text.clone(), band.saturating_add(step)))).flatten();
        if near.any(|other| other.distance(origin) < (0.1 * size).min(0.5 * width)) {
            continue;
        }
        drawn.entry((text.clone(), band)).or_default().push(origin);
        let degrees = (along.atan2().to_degrees() / 15.0).round() as i32 * 15;
        let (sine, cosine) = f64::from(degrees).to_radians().sin_cos();
        let (left, baseline) = (origin.x * cosine + origin.y * sine, origin.y * cosine - origin.x * sine);
        let text = text.replace(|letter: char| letter.is_control() || letter.is_whitespace(), " ");
        let spans = by_direction.entry(degrees.rem_euclid(360)).or_default();
        add(spans, Span { text, left, right: left + width, baseline, size });
    }
    let mut lines = Vec::new();
    for mut spans in by_direction.into_values() {
        spans.retain(|span| !span.text.trim().is_empty());
        write_columns(rows(spans), &mut lines);
    }
    lines
}

/// Adds `next` to the last of `spans`, if it continues that.
fn add(spans: &mut Vec<Span>, next: Span) {
    let Some(last) = spans.last_mut() else { return spans.push(next) };
    let size = last.size.max(next.size);
    let (gap, rise) = ((next.left - last.right) / size, (last.baseline - next.baseline) / size);
    if rise.abs() > 0.55 || !(-0.8..CELL_GAP).contains(&gap) {
        return spans.push(next);
    }
    if next.text == " " {
        // Its width is left out, so that cells which only spaces keep apart stay apart.
        last.text.extend((!last.text.ends_with(' ') && gap > -WORD_GAP).then_some(' '));
        return;
    }
    let is_exponent = rise > 0.2 && next.size < 0.9 * last.size && next.text.starts_with(super::starts_exponent);
    if gap > WORD_GAP && !last.text.ends_with(' ') {
        last.text.push(' ');
    } else if is_exponent && !last.text.ends_with([' ', '^']) && !last.ends_in_exponent() {
        last.text.push('^');
    }
    // TeX draws an accent, and then the letter under it.
    let accent = last.text.chars().last().filter(|_| gap < -0.2).and_then(|mark| mark.nfkd().nth(1));
    if let Some(accent) =
        accent.filter(|accent| is_combining_mark(*accent) && !last.text.ends_with(char::is_alphabetic))
    {
        last.text.pop();
        last.text.extend(next.text.chars().chain([accent]).nfc());
    } else {
        last.text.push_str(&next.text);
    }
    last.right = last.right.max(next.right);
    if next.size > last.size {
        (last.size, last.baseline) = (next.size, next.baseline);
    }
}

impl Span {
    fn ends_in_exponent(&self) -> bool {
        self.text.trim_end_matches(|letter| super::starts_exponent(letter) || letter == ',').ends_with('^')
    }

    fn is_prose(&self) -> bool {
        self.text.len() >= PROSE_CHARACTERS
    }
}

/// The spans of each baseline, from the top and from the left.
fn rows(mut spans: Vec<Span>) -> Vec<Vec<Span>> {
    spans.sort_by(|one, other| one.baseline.total_cmp(&other.baseline));
    let mut rows: Vec<Vec<Span>> = Vec::new();
    for span in spans {
        match rows.last_mut() {
            Some(row) if span.baseline - row[0].baseline < 0.5 * span.size.min(row[0].size) => row.push(span),
            _ => rows.push(vec![span]),
        }
    }
    for row in &mut rows {
        let mut pieces = std::mem::take(row);
        pieces.sort_by(|one, other| one.left.total_cmp(&other.left));
        pieces.into_iter().for_each(|piece| add(row, piece));
    }
    rows
}

/// Where a second column of prose begins, if the rows have one.
fn gutter(rows: &[Vec<Span>]) -> Option<f64> {
    let prose: Vec<&Span> = rows.iter().flatten().filter(|span| span.is_prose()).collect();
    let mut starts: BTreeMap<i64, usize> = BTreeMap::new();
    prose.iter().for_each(|span| *starts.entry(span.left.round() as i64).or_default() += 1);
    let has_column_before = |edge: &f64| prose.iter().filter(|span| span.right < *edge).count() >= PROSE_LINES;
    starts
        .into_iter()
        .filter(|(_, count)| *count >= PROSE_LINES)
        .map(|(left, _)| left as f64 - 2.0)
        .find(has_column_before)
}

fn write_columns(rows: Vec<Vec<Span>>, lines: &mut Vec<String>) {
    let Some(edge) = gutter(&rows) else { return write_rows(&rows, lines) };
    let crosses = |row: &Vec<Span>| row.iter().any(|span| span.left < edge && span.right > edge);
    let mut stretches: Vec<Vec<Vec<Span>>> = Vec::new();
    for row in rows {
        match stretches.last_mut() {
            Some(stretch) if crosses(&stretch[0]) == crosses(&row) => stretch.push(row),
            _ => stretches.push(vec![row]),
        }
    }
    let mut plain = Vec::new();
    for stretch in stretches {
        let is_column = |is_left: bool| {
            let side = || stretch.iter().flatten().filter(|span| (span.left < edge) == is_left);
            let prose = side().filter(|span| span.is_prose()).count();
            prose >= PROSE_LINES && prose * 3 >= side().count() * 2
        };
        if crosses(&stretch[0]) || !is_column(true) || !is_column(false) {
            plain.extend(stretch);
            continue;
        }
        write_rows(&std::mem::take(&mut plain), lines);
        let (left, right) = stretch.into_iter().flatten().partition(|span| span.left < edge);
        write_columns(self::rows(left), lines);
        write_columns(self::rows(right), lines);
    }
    write_rows(&plain, lines);
}

/// Each span begins at the character that stands for its distance from the margin.
fn write_rows(rows: &[Vec<Span>], lines: &mut Vec<String>) {
    let spans = || rows.iter().flatten();
    let margin = spans().map(|span| span.left).fold(f64::INFINITY, f64::min);
    let characters: usize = spans().map(|span| span.text.chars().count()).sum();
    let character = 0.9 * spans().map(|span| span.right - span.left).sum::<f64>() / characters as f64;
    let mut above = f64::NEG_INFINITY;
    for row in rows {
        if row[0].baseline - above > 1.8 * row[0].size && !lines.is_empty() {
            lines.push(String::new());
        }
        above = row[0].baseline;
        let mut line = String::new();
        for span in row {
            let start = ((span.left - margin) / character).min(WIDEST_LINE) as usize;
            if !line.is_empty() {
                line += &" ".repeat(start.saturating_sub(line.chars().count()).max(2));
            } else if row.len() > 1 || !span.is_prose() {
                line += &" ".repeat(start);
            }
            line += &in_reading_order(span.text.trim());
        }
        match (lines.last_mut(), &row[..]) {
            (Some(previous), [span]) if span.text.starts_with(char::is_lowercase) && is_hyphenated(previous) => {
                let (ending, rest) = line.trim_start().split_once(' ').unwrap_or((line.trim_start(), ""));
                previous.pop();
                *previous += ending;
                lines.extend((!rest.is_empty()).then(|| rest.into()));
            }
            _ => lines.push(line),
        }
    }
}

/// Whether it is a line of prose that ends in the middle of a word.
fn is_hyphenated(line: &str) -> bool {
    let before = line.strip_suffix(['-', '\u{ad}', '\u{2010}']).filter(|_| line.len() >= PROSE_CHARACTERS);
    before.is_some_and(|text| text.ends_with(char::is_lowercase))
}

/// Hebrew and Arabic are drawn from the left like any other script, so their text comes backwards, but not their figures.
fn in_reading_order(text: &str) -> String {
    let runs_leftwards = |letter: &char| {
        matches!(letter, '\u{590}'..='\u{8ff}' | '\u{fb1d}'..='\u{fdff}' | '\u{fe70}'..='\u{fefc}')
            && !letter.is_numeric()
    };
    let words: Vec<&str> = text.split(' ').collect();
    let is_leftward = |word: &str| word.chars().any(|letter| runs_leftwards(&letter));
    let mut phrases: Vec<String> = Vec::new();
    for phrase in words.chunk_by(|one, other| is_leftward(one) == is_leftward(other)).map(|words| words.join(" ")) {
        phrases.push(if is_leftward(&phrase) { phrase.chars().rev().collect() } else { phrase });
    }
    if text.chars().filter(runs_leftwards).count() * 2 > text.chars().filter(|letter| letter.is_alphabetic()).count() {
        phrases.reverse();
    }
    phrases.join(" ")
}
