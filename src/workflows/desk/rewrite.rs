//! Translates or rewrites a text of any length, one paragraph or item at a time. The harness keeps the layout, and checks
//! that figures, names and commands are still there.

use crate::agent::halt::HandBack;
use crate::agent::run::Run;
use crate::agent::{aside, citation};
use crate::documents;
use crate::patterns::pattern;
use crate::protocol::{Aside, Form};
use crate::units::{list, tokens};
use crate::workflows::attempt::SAMPLES;
use crate::workflows::gather::Evidence;
use crate::workflows::outcome::{Action, Outcome};
use crate::workflows::proposal::Proposal;
use crate::workflows::reading;
use crate::workflows::request::Request;
use anyhow::Result;
use regex::Regex;
use std::sync::LazyLock;

/// A shorter line was ended on purpose.
const WRAPPED_CHARACTERS: usize = 55;

/// The indentation, and the marks of a heading, a list or a quotation.
static LEAD: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^\s*(?:(?:#+|[-*+•>]|[0-9]+(?:\.[0-9]+)*[.)]|\[[ xX]\])\s+)*"));
/// What no wording may change: code, addresses, paths, flags, placeholders, and names with a figure or an underscore.
static FIXED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"`[^`]+`|\]\([^)]+\)|\{[^} ]*\}|[a-z]+://[^\s)>]*[\w/]|[\w.+-]+@[\w.-]+\w|(?:^|\s)(?:~?/|--)[\w./-]*\w|",
        r"\b[A-Za-z]+[_-]?[0-9][\w-]*|\b[A-Za-z]+_\w+"
    ))
});

pub fn rewrite(run: &mut Run, request: &Request, evidence: &Evidence, action: Action) -> Result<Outcome> {
    let [source] = &evidence.sources[..] else { return Ok(Outcome::NeedsMore(Action::Edit)) };
    let is_in_place =
        action == Action::Rewrite && !reading::is_input(run, source) && !documents::is_packaged(source.as_ref());
    let output = request.named.new_files().next().or(is_in_place.then_some(source));
    let order = request.detail(run, "What is to be done with each paragraph?", Form::Line("Do:".into()))?;
    let order = if order.is_empty() { &request.text } else { &order };
    let text = reading::read(run, source)?;
    let (mut written, mut left, mut count) = (String::new(), Vec::new(), 0);
    let (lines, mut index, mut is_code) = (Vec::from_iter(text.lines()), 0, false);
    while let Some(line) = lines.get(index) {
        let is_fence = line.trim_start().starts_with("```") || line.trim_start().starts_with("~~~");
        is_code ^= is_fence;
        let is_kept =
            is_code || is_fence || !FIXED.replace_all(line, "").contains(char::is_alphabetic) || is_command(line);
        let paragraph = &lines[index..][..if is_kept { 1 } else { length(&lines[index..]) }];
        let new = if is_kept { None } else { reword(run, order, paragraph)? };
        count += usize::from(!is_kept);
        left.extend((!is_kept && new.is_none()).then(|| (index + 1).to_string()));
        written += &(new.unwrap_or_else(|| paragraph.join("\n")) + "\n");
        index += paragraph.len();
    }
    let lines = list(left.iter().map(String::as_str), 20);
    if left.len() * 3 > count {
        let reason = format!("the model lost figures, names or commands in the paragraphs at lines {lines}");
        return Ok(Outcome::Failed(HandBack { text: written, ..request.stuck(reason) }));
    }
    let note = format!(
        "Left as they were, since the model lost a figure, a name or a command: the paragraphs at lines {lines}."
    );
    Proposal::deliver(run, output, written, Vec::from_iter((!left.is_empty()).then_some(note)))
}

/// Whether the line is a command after a prompt, or code that only its indentation sets apart.
fn is_command(line: &str) -> bool {
    line.trim_start().starts_with("$ ")
        || line.starts_with(['\t', ' ']) && lead(line).trim().is_empty() && line.contains(['=', ';', '/', '{'])
}

fn lead(line: &str) -> &str {
    LEAD.find(line).map_or("", |found| found.as_str())
}

/// How many of the first lines are one wrapped paragraph.
fn length(lines: &[&str]) -> usize {
    let goes_on = |pair: &&[&str]| {
        let is_plain =
            |line: &str| line.contains(char::is_alphanumeric) && !line.trim_start().starts_with(['|', '`', '$', '#']);
        (WRAPPED_CHARACTERS..=130).contains(&pair[0].chars().count())
            && pair.iter().all(|line| is_plain(line))
            && lead(pair[1]).trim().is_empty()
    };
    1 + lines.windows(2).take_while(goes_on).count()
}

/// The paragraph in its new words and its old shape. `None` if every try lost something.
fn reword(run: &mut Run, order: &str, lines: &[&str]) -> Result<Option<String>> {
    let first_lead = lead(lines[0]);
    let old = Vec::from_iter(lines.iter().map(|line| line[lead(line).len()..].trim_end())).join(" ");
    let mut lesson = String::new();
    for samples in [0, SAMPLES] {
        let question = Aside::new(
            "rewrite",
            format!("{order}\nText: {old}{lesson}"),
            Form::Line("New:".into()),
            3 * tokens(&old) + 60,
        );
        for new in aside::ask_all(run, Aside { samples, ..question })? {
            if let Some(fault) = fault(&old, &new) {
                lesson = format!("\n{fault}");
            } else if let [_, second, ..] = lines {
                let width = lines.iter().map(|line| line.chars().count()).max().unwrap_or(0);
                let shape = textwrap::Options::new(width).initial_indent(first_lead).subsequent_indent(lead(second));
                return Ok(Some(textwrap::fill(
                    &new,
                    shape.break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation),
                )));
            } else {
                return Ok(Some(format!("{first_lead}{new}")));
            }
        }
    }
    Ok(None)
}

/// What the model is told if `new` has lost something. Figures may be spelled with other separators.
fn fault(old: &str, new: &str) -> Option<String> {
    let digits = |text: &str| Vec::from_iter(citation::figures(&text.replace(['.', ',', '\u{a0}', '\u{202f}'], "")));
    let (old_digits, new_digits) = (digits(old), digits(new));
    let lost = FIXED.find_iter(old).map(|found| found.as_str().trim()).find(|fixed| !new.contains(fixed));
    if let Some(lost) = lost.or_else(|| old_digits.iter().find(|own| !new_digits.contains(own)).map(String::as_str)) {
        return Some(format!("Keep {lost} exactly as it is."));
    }
    (old.matches('|').count() != new.matches('|').count()).then(|| "Keep every | in its place.".into())
}
