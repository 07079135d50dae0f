//! Shows a little of a long text: its head, its tail, and the lines that bear most on the task.

use crate::units::count;
use std::collections::BTreeSet;

const RELATED_LINES: usize = 4;
const RELATED_LINE_BYTES: usize = 300;
const TERMS: usize = 64;

/// Words of three letters or more, and pairs of characters in scripts that have no spaces.
pub fn terms(text: &str) -> Vec<String> {
    let (text, mut terms) = (text.to_lowercase(), BTreeSet::new());
    let unspaced = |character: char| character >= '\u{2e80}' && character.is_alphanumeric();
    let words =
        text.split(|character: char| unspaced(character) || !(character.is_alphanumeric() || "_-".contains(character)));
    terms.extend(words.filter(|word| word.len() >= 3).map(str::to_owned));
    let characters: Vec<char> = text.chars().collect();
    terms.extend(characters.windows(2).filter(|pair| pair.iter().copied().all(unspaced)).map(String::from_iter));
    terms.into_iter().take(TERMS).collect()
}

/// The indexes of up to `most` lines that share rare words with `focus`, the best first.
pub fn related(lines: &[&str], focus: &str, most: usize) -> Vec<usize> {
    related_in(&lines.join("\n"), focus, most)
}

/// Keeps nothing for each line, since a command can print millions.
fn related_in(text: &str, focus: &str, most: usize) -> Vec<usize> {
    let lowered = text.to_lowercase();
    let count = lowered.lines().count();
    let weigh = |term: String| {
        let hits = lowered.contains(&term).then(|| lowered.lines().filter(|line| line.contains(&term)).count())?;
        (hits <= (count / 4).max(1)).then(|| (term, (count as f64 / hits as f64).ln()))
    };
    let weights: Vec<(String, f64)> = terms(focus).into_iter().filter_map(weigh).collect();
    let mut best: Vec<(usize, f64)> = Vec::new();
    for (index, line) in lowered.lines().enumerate() {
        let score: f64 = weights.iter().filter(|(term, _)| line.contains(term)).map(|(_, weight)| weight).sum();
        if score > 0.0 {
            best.insert(best.partition_point(|(_, other)| *other >= score), (index, score));
            best.truncate(most);
        }
    }
    best.iter().filter(|(_, score)| *score > best[0].1 * 0.3).map(|(index, _)| *index).collect()
}

/// Which part of a long text matters most.
#[derive(Clone, Copy)]
pub enum Stress {
    Start,
    /// As with a command's output, where the errors and the verdict come last.
    End,
    Even,
}

/// About `bytes` of `text`, and how to get the rest through `handle`.
pub fn abridge(text: &str, handle: &str, focus: &str, bytes: usize, stress: Stress) -> String {
    let (head_bytes, tail_bytes) = match stress {
        Stress::Start => (bytes * 3 / 4, bytes / 10),
        Stress::End => (bytes / 10, bytes * 3 / 4),
        Stress::Even => (bytes / 4, bytes / 4),
    };
    // The first of them is always shown, if need be in part.
    let fitting = |lines: &mut dyn Iterator<Item = &str>, share: usize| {
        let ends = lines.scan(0, |used, line| {
            *used += line.len() + 1;
            Some(*used)
        });
        ends.take_while(|used| *used <= share).count().max(1)
    };
    let (head, tail) = (fitting(&mut text.lines(), head_bytes), fitting(&mut text.lines().rev(), tail_bytes));
    let (total, related_bytes) = (text.lines().count(), (bytes - head_bytes - tail_bytes) / 2);
    let related = related_in(text, focus, RELATED_LINES);
    let (mut abridged, mut next) = (String::new(), 0);
    let is_shown = |(index, _): &(usize, &str)| *index < head || index + tail >= total || related.contains(index);
    for (index, line) in text.lines().enumerate().filter(is_shown) {
        if index > next {
            abridged += &format!("[lines {} to {index} left out]\n", next + 1);
        }
        let share = if index + tail >= total {
            tail_bytes
        } else if index < head {
            head_bytes
        } else {
            related_bytes.min(RELATED_LINE_BYTES)
        };
        let kept = &line[..line.floor_char_boundary(share)];
        abridged.extend([kept, if kept.len() < line.len() { "…\n" } else { "\n" }]);
        next = index + 1;
    }
    abridged + &pointer(handle, &count(total, "line"))
}

/// What ends an abridged text.
pub fn pointer(handle: &str, size: &str) -> String {
    format!("[{handle} has {size}. To see more, give the path {handle} to grep, or to read_file with start.]")
}
