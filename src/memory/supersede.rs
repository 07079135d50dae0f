//! Whether a new memory replaces an old one, judged by how their words differ.
//!
//! Likeness can't tell: the ports of two services are more alike than a preference and its reversal.
//! In doubt both stay, since the user can name the one that is replaced.

use super::terms::{is_identifier, is_stop_word, is_unspaced, runs, stem};
use similar::{Algorithm, DiffOp};

/// Phrases, each with the one word that stands for it. Longer ones come first.
const PHRASES: [(&str, &str); 12] = [
    ("no longer|no more|not anymore|stopped|stop|quit|gave up|不再|别再|不要再|nicht mehr|ya no", " ceased "),
    ("instead of|rather than|而不是", " not "),
    ("don't|doesn't|do not|does not|can't|cannot|won't|isn't|aren't|never|hate|dislike|avoid|不要|不|讨厌|别", " not "),
    (
        "from now on|changed my mind|going forward|in future|any more|anymore|instead|actually|these days|以后|现在|今后",
        " now ",
    ),
    ("has moved to|have moved to|moved to|搬到了|搬到", " now lives "),
    ("has changed to|changed to|switched to|改成了|改成|改为|改用|换成了|换成", " now is "),
    ("prefers|更喜欢|偏好|最喜欢", " prefer "),
    ("likes|loves|love|enjoy|wants|want|喜欢|想要", " like "),
    ("live in|lives in|living in|住在", " lives "),
    ("work at|works at|work for|works for", " employer is "),
    ("call me|我叫", " name is "),
    ("是|为|=", " is "),
];
/// Words that say nothing of what a memory is about.
const EMPTY: &str = "always usually really much very please any now no not ceased prefer like use uses using 我 的 了 用 要 请 都 总 们 在";
/// Words after which a value follows.
const LINKS: &str = "is are am lives prefer use uses using 用";
/// Things of which one has just one.
const SINGLE: &str = "favourite favorite preferred default current name address email colour color editor shell language \
    timezone zone employer manager owner lead version branch host server port city";
const CALENDAR: &str = "monday tuesday wednesday thursday friday saturday sunday january february march april may june july \
    august september october november december one two three four five six seven eight nine ten twelve 一 二 三 四 五 六 七 八 九 十 两";

fn listed(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|other| stem(other) == stem(word))
}

#[derive(Debug)]
struct Word {
    stem: String,
    /// A number, an identifier or a date.
    is_figure: bool,
    /// The link that stands just before it.
    link: Option<String>,
    /// Whether any link has come before it.
    is_predicate: bool,
    is_negated: bool,
}

#[derive(Debug, Default)]
struct Reading {
    words: Vec<Word>,
    /// Whether it says that something has changed.
    is_update: bool,
    /// Whether it is about the user, or an order, so that it does not begin with its subject.
    is_personal: bool,
}

impl Reading {
    fn of(text: &str) -> Self {
        let mut text = format!(" {} ", text.to_lowercase().replace('’', "'"));
        for (phrase, word) in
            PHRASES.iter().flat_map(|(phrases, word)| phrases.split('|').map(move |phrase| (phrase, word)))
        {
            text = replace_words(&text, phrase, word);
        }
        let (mut reading, mut is_predicate) = (Self::default(), false);
        let clauses = text.replace(". ", ";").replace(", ", ";").replace(" but ", ";");
        for clause in clauses.split([';', '，', '。', '；']) {
            let (mut link, mut is_negated) = (None, false);
            for word in runs(clause).into_iter().flat_map(letters) {
                let is_first = reading.words.is_empty();
                reading.is_update |= ["now", "ceased"].contains(&word);
                reading.is_personal |= is_first
                    && ["i", "we", "我", "always", "now", "not", "ceased", "use", "prefer", "please"].contains(&word);
                is_negated |= ["no", "not", "ceased"].contains(&word);
                if LINKS.split(' ').any(|other| other == word) {
                    (link, is_predicate) = (Some(word.to_owned()), true);
                } else if !EMPTY.split(' ').any(|other| other == word) && (!is_stop_word(word) || word == "may") {
                    let is_figure = word.contains(|letter: char| letter.is_ascii_digit())
                        || is_identifier(word)
                        || listed(CALENDAR, word);
                    reading.words.push(Word {
                        stem: stem(word).into(),
                        is_figure,
                        link: link.take(),
                        is_predicate,
                        is_negated,
                    });
                }
            }
        }
        reading
    }

    fn stems(&self, is_wanted: impl Fn(&Word) -> bool) -> Vec<&str> {
        self.words.iter().filter(|word| is_wanted(word)).map(|word| word.stem.as_str()).collect()
    }
}

/// A word, or each character of unspaced text.
fn letters(run: &str) -> Vec<&str> {
    if run.starts_with(is_unspaced) { run.split_inclusive(|_| true).collect() } else { vec![run] }
}

fn replace_words(text: &str, phrase: &str, with: &str) -> String {
    let is_letter = |letter: char| letter.is_alphanumeric() && !is_unspaced(letter);
    let (mut out, mut done) = (String::new(), 0);
    for (start, _) in text.match_indices(phrase) {
        let is_joined = text[..start].ends_with(is_letter) || text[start + phrase.len()..].starts_with(is_letter);
        if !is_joined || !phrase.starts_with(is_letter) {
            out.extend([&text[done..start], with]);
            done = start + phrase.len();
        }
    }
    out + &text[done..]
}

pub fn replaces(new: &str, old: &str) -> bool {
    supersedes(&Reading::of(new), &Reading::of(old))
}

fn supersedes(new: &Reading, old: &Reading) -> bool {
    let (new_stems, old_stems) = (new.stems(|_| true), old.stems(|_| true));
    let within = |part: &[&str], whole: &[&str]| !part.is_empty() && part.iter().all(|stem| whole.contains(stem));
    if within(&new_stems, &old_stems) && within(&old_stems, &new_stems) {
        return true;
    }
    // What the one affirms, the other denies, and of the same subject.
    let subject = |reading: &Reading| {
        if reading.is_personal { None } else { reading.words.first().map(|word| word.stem.clone()) }
    };
    let denies = |one: &Reading, other: &Reading| {
        let (denied, affirmed) = (one.stems(|word| word.is_negated), other.stems(|word| !word.is_negated));
        let named = one.stems(|word| !word.is_negated);
        let of_the_same =
            one.is_personal || within(&named[..named.iter().len().min(1)], &affirmed) && subject(one) == subject(other);
        of_the_same && (within(&denied, &affirmed) || one.is_update && within(&affirmed, &denied))
    };
    if denies(new, old) || denies(old, new) && (new.is_update || within(&new_stems, &old_stems)) {
        return true;
    }
    let is_negative = |reading: &Reading| reading.words.iter().all(|word| word.is_negated);
    !is_negative(new) && !is_negative(old) && changes_only_a_value(new, old)
}

/// Whether the two differ in one place, which holds the value of something that has just one.
fn changes_only_a_value(new: &Reading, old: &Reading) -> bool {
    let [old_words, new_words] =
        [old, new].map(|reading| reading.words.iter().filter(|word| !word.is_negated).collect::<Vec<_>>());
    let [old_stems, new_stems] = [old, new].map(|reading| reading.stems(|word| !word.is_negated));
    let changes = similar::capture_diff_slices(Algorithm::Myers, &old_stems, &new_stems);
    let replaced: Vec<_> = changes.iter().filter(|change| matches!(change, DiffOp::Replace { .. })).collect();
    let [first, ..] = replaced[..] else { return false };
    let (before, after) = (&old_words[first.old_range()], &new_words[first.new_range()]);
    let (lead, shared) =
        (&old_stems[..first.old_range().start], old_stems.iter().filter(|stem| new_stems.contains(stem)).count());
    let others: Vec<_> =
        changes.iter().filter(|change| matches!(change, DiffOp::Insert { .. } | DiffOp::Delete { .. })).collect();
    // A word more or less in the subject makes it another subject.
    if others.iter().any(|change| change.old_range().start < first.old_range().start)
        && !(new.is_update && new.is_personal)
    {
        return false;
    }
    let has_link = old_words.iter().any(|word| word.is_predicate);
    let is_value =
        before[0].is_predicate || !has_link && lead.len() >= 2 || old.is_personal && new.is_personal && !has_link;
    let are_figures = |change: &&DiffOp| {
        old_words[change.old_range()].iter().chain(&new_words[change.new_range()]).all(|word| word.is_figure)
    };
    let is_last = before[0].is_predicate || old_words.len() - first.old_range().end <= 1 && replaced.len() == 1;
    if is_value
        && is_last
        && shared > 0
        && replaced.iter().all(are_figures)
        && (before[0].link.is_some() || replaced.len() == 1)
    {
        return true;
    }
    let link = before[0].link.as_deref().filter(|_| after[0].link.is_some());
    let is_single = match link {
        Some("lives") => after[0].link == before[0].link,
        Some("is" | "are" | "am") => lead.iter().any(|stem| listed(SINGLE, stem)),
        Some("prefer") => shared > 0,
        Some(_) => first.old_range().end < old_words.len() && others.is_empty(),
        None => false,
    };
    replaced.len() == 1 && is_value && (is_single || new.is_update && shared > 0)
}

#[test]
fn hardly_any_of_a_thousand_different_facts_supersedes_another() {
    let lines =
        crate::eval::recall::BUILT_IN.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    let facts: Vec<_> =
        lines.filter_map(|line| line["memory"].as_str().map(|text| (text.to_owned(), Reading::of(text)))).collect();
    let pairs = facts.iter().enumerate().flat_map(|(index, new)| facts[..index].iter().map(move |old| (new, old)));
    let wrong: Vec<_> =
        pairs.filter(|(new, old)| supersedes(&new.1, &old.1)).map(|(new, old)| (&new.0, &old.0)).collect();
    assert!(facts.len() == 1000 && wrong.len() <= 2, "{} {:#?}", wrong.len(), &wrong[..wrong.len().min(40)]);
}
