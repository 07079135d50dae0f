//! Quantities as people read them.

pub fn bytes(count: u64) -> String {
    match count {
        ..1_000 => format!("{count} B"),
        1_000..999_500 => format!("{:.0} kB", count as f64 / 1e3),
        999_500..999_500_000 => format!("{:.0} MB", count as f64 / 1e6),
        _ => format!("{:.1} GB", count as f64 / 1e9),
    }
}

/// "1 step", "2 steps".
pub fn count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The first line of `text`, cut to `limit` characters, with a mark where anything is left out.
pub fn brief(text: &str, limit: usize) -> String {
    let text = text.trim();
    let kept: String = text.lines().next().unwrap_or_default().chars().take(limit).collect();
    if kept.len() < text.len() { kept + "…" } else { kept }
}

/// Rounded to hundredths, as figures are printed in JSON.
pub fn rounded(figure: f64) -> f64 {
    (figure * 100.0).round() / 100.0
}

pub fn milliseconds(time: std::time::Duration) -> f64 {
    rounded(time.as_secs_f64() * 1e3)
}

/// "a, b and 3 more"
pub fn list<'a>(names: impl IntoIterator<Item = &'a str>, most: usize) -> String {
    let names: Vec<&str> = names.into_iter().collect();
    let (listed, rest) = names.split_at(names.len().min(most));
    if rest.is_empty() { listed.join(", ") } else { format!("{} and {} more", listed.join(", "), rest.len()) }
}

/// "8 s", "3 min" or "1.5 h".
pub fn duration(seconds: f64) -> String {
    match seconds {
        ..100.0 => format!("{:.0} s", seconds.max(1.0)),
        ..6000.0 => format!("{:.0} min", seconds / 60.0),
        _ => format!("{:.1} h", seconds / 3600.0),
    }
}

/// The first `most` lines of `text`, each cut to a screen's width, with a mark where lines are left out.
pub fn first_lines(text: &str, most: usize) -> String {
    let cut = |line: &str| {
        if line.chars().count() > 160 { line.chars().take(159).chain(['…']).collect() } else { line.to_owned() }
    };
    let mut lines: Vec<String> = text.lines().take(most).map(cut).collect();
    lines.extend((text.lines().count() > most).then(|| "…".into()));
    lines.join("\n")
}

/// About how many tokens a model makes of `text`: one for a short word, for a few signs, and for an indentation.
pub fn tokens(text: &str) -> usize {
    let class = |letter: &char| {
        (letter.is_ascii_alphabetic(), letter.is_ascii_digit(), letter.is_whitespace(), letter.is_ascii())
    };
    let letters: Vec<char> = text.chars().collect();
    let weights = letters
        .chunk_by(|one, next| class(one) == class(next) && !(one.is_lowercase() && next.is_uppercase()))
        .map(|run| match class(&run[0]) {
            (true, ..) => 3 + run.len() / 4,
            (_, true, ..) => 3 + run.len(),
            (_, _, true, _) => {
                if run == [' '] {
                    0
                } else {
                    3
                }
            }
            (.., true) => 1 + run.len(),
            _ => 3 * run.len(),
        });
    (weights.sum::<usize>() * 3).div_ceil(10)
}

/// With the 15 digits that a spreadsheet shows, so that 0.1 + 0.2 is 0.3.
pub fn without_noise(number: f64) -> f64 {
    format!("{number:.14e}").parse().unwrap_or(number)
}

/// Pieces of about equal size and at most `most` bytes, cut at line ends where there are any.
pub fn parts(text: &str, most: usize) -> Vec<&str> {
    let mut parts = Vec::new();
    let mut rest = text;
    while rest.len() > most {
        let share = rest.len().div_ceil(rest.len().div_ceil(most * 9 / 10));
        let head = &rest[..rest.floor_char_boundary(share)];
        let end = head.rfind('\n').filter(|end| *end > share / 2).map_or(head.len(), |end| end + 1);
        parts.push(&rest[..end]);
        rest = &rest[end..];
    }
    parts.push(rest);
    parts
}

#[test]
fn parts_lose_nothing_and_keep_to_their_size() {
    for text in ["a line of text\n".repeat(300), "字".repeat(2000)] {
        let parts = parts(&text, 1000);
        assert!(parts.concat() == text && parts.iter().all(|part| (400..=1000).contains(&part.len())));
    }
}
