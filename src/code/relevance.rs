//! Ranks the parts of a project by how likely a change is to belong in them.

use super::parts::{Part, is_function, parts};
use super::source::{Source, code_names, is_distinctive, words};
use crate::index::{Definition, Tokenizer, is_stop_word, terms};
use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::rc::Rc;

/// How many calls away from a failing test a definition is still suspected, and how much less for each.
const HOPS: usize = 4;
const DECAY: f32 = 0.7;
/// A part of this many terms counts half, unless a fault is looked for.
const LONG_PART_TERMS: f32 = 500.0;
/// A shorter string may stand in a message by chance.
const MESSAGE_BYTES: usize = 16;
const BRANCHING: [&str; 9] = ["if", "else", "elif", "for", "while", "case", "match", "catch", "except"];

/// What is known of the change. Any of it may be empty.
#[derive(Default)]
pub struct Clues {
    pub task: String,
    /// Words that the code may have where the task has others.
    pub keywords: String,
    /// Whether code that exists does something wrong, as opposed to missing.
    pub is_fault: bool,
    /// What a failing check printed.
    pub complaint: String,
    /// The code of the failing tests.
    pub failing_code: String,
    pub test_files: Vec<Rc<Source>>,
    /// Lines that a failure passed through, each with how much that counts, up to one.
    pub frames: Vec<(String, usize, f32)>,
}

pub struct Ranked {
    pub source: Rc<Source>,
    pub part: Part,
    pub score: f32,
}

struct Entry<'s> {
    source: &'s Rc<Source>,
    part: Part,
    counts: HashMap<String, f32>,
    length: f32,
    /// The definitions that it is, is in, or holds.
    defines: Vec<&'s str>,
    uses: HashSet<&'s str>,
    /// How many of its lines decide something.
    branches: f32,
    lines: Vec<&'s str>,
    /// Whether it is only some lines of a function.
    is_fragment: bool,
}

/// All the parts of `sources`, the likeliest first. The tests that stand among the code are left out.
pub fn rank(sources: &[Rc<Source>], clues: &Clues) -> Vec<Ranked> {
    let entries = entries(sources);
    let by_task = similarity(&entries, &[(&clues.task, 1.0), (&clues.keywords, 0.5)]);
    let by_failure = similarity(&entries, &[(&clues.failing_code, 1.0), (&clues.complaint, 1.0)]);
    let uniqueness = uniqueness(&entries);
    let by_calls = reach(&entries, clues, &uniqueness);
    let (task_words, task_names) = (word_set(&clues.task), code_names(&clues.task));
    let task_terms: HashSet<String> = terms(&clues.task).into_iter().collect();
    let kinships: HashMap<&str, f32> =
        sources.iter().map(|source| (source.path.as_str(), kinship(source, clues, &task_terms))).collect();
    let naming = |name: &&str| {
        let own = terms(name);
        let shared = own.iter().filter(|term| task_terms.contains(*term)).count();
        let sureness = if task_names.contains(name) {
            1.0
        } else if task_words.contains(name) {
            0.6
        } else {
            0.5 * shared as f32 / own.len().max(1) as f32
        };
        sureness * uniqueness[name]
    };
    let is_new = |name: &&str| is_distinctive(name) && entries.iter().all(|entry| !entry.uses.contains(name));
    let adds_a_name = task_names.iter().any(is_new);
    let mut ranked = Vec::new();
    for (index, entry) in entries.iter().enumerate() {
        let Entry { source, part, defines, .. } = entry;
        let frames = clues.frames.iter().filter(|(path, line, _)| *path == source.path && part.lines.contains(line));
        // For new code, several short parts are better examples than one long one.
        let brevity =
            1.0 / (1.0 + entry.length / LONG_PART_TERMS) * if adds_a_name && entry.is_fragment { 0.4 } else { 1.0 };
        // A fault is where something is decided, and seldom in a declaration or in a function that only passes a call on.
        let logic = if clues.is_fault { 0.7 + 0.22 * entry.branches.min(8.0).ln_1p() } else { brevity };
        let relevance = by_task[index]
            + 0.8 * by_failure[index]
            + 0.8 * by_calls[index]
            + 1.2 * defines.iter().map(naming).fold(0.0, f32::max)
            + 0.7 * kinships[source.path.as_str()];
        // Code that holds the words of the failure's message has written them, so it is as good as a frame.
        let by_message = if clues.is_fault && prints(entry, &clues.complaint) { 0.6 } else { 0.0 };
        let score = logic * relevance
            + if clues.is_fault { 2.0 } else { 4.0 } * frames.map(|(.., weight)| *weight).fold(by_message, f32::max);
        ranked.push(Ranked { source: Rc::clone(source), part: part.clone(), score });
    }
    ranked.sort_by(|one, other| other.score.total_cmp(&one.score));
    ranked
}

/// Whether the `complaint` has the first words of one of the entry's strings.
fn prints(entry: &Entry, complaint: &str) -> bool {
    let strings = entry.lines.iter().flat_map(|line| line.split(['"', '\'', '`']).skip(1).step_by(2));
    let mut starts = strings.filter_map(|text| text.split(['%', '{', '$', '\\']).next());
    starts.any(|start| start.len() >= MESSAGE_BYTES && start.contains(' ') && complaint.contains(start))
}

fn stem_of(path: &str) -> &str {
    Path::new(path).file_stem().and_then(|stem| stem.to_str()).unwrap_or_default()
}

fn word_set(text: &str) -> HashSet<&str> {
    words(text).map(|(_, word)| word).collect()
}

fn entries<'s>(sources: &'s [Rc<Source>]) -> Vec<Entry<'s>> {
    let (mut entries, mut tokenizer) = (Vec::new(), Tokenizer::default());
    for source in sources {
        let lines = source.lines();
        for part in parts(source) {
            let around = source.enclosing(part.lines.start).or(source.enclosing(part.lines.end - 1));
            if around.is_some_and(|own| source.is_test(own)) {
                continue;
            }
            let (mut spaced, mut counts) = (String::new(), HashMap::new());
            part.shown.iter().for_each(|row| tokenizer.append(lines[*row], &mut spaced));
            spaced.split_whitespace().for_each(|term| *counts.entry(term.to_owned()).or_default() += 1.0);
            let inside = source.definitions.iter().filter(|own| part.lines.contains(&own.signature));
            let function = around.filter(|own| matches!(own.kind, "function" | "method"));
            // What a file exports as a whole is known to others by the file's name.
            let known_as = |own: &'s Definition| if own.name == "exports" { stem_of(&source.path) } else { &own.name };
            let defines = inside.chain(function).filter(|own| own.kind != "impl").map(known_as).collect();
            let code =
                part.shown.iter().map(|row| lines[*row].trim_start()).filter(|line| !line.starts_with(['/', '*', '#']));
            let branches = code.filter(|line| words(line).any(|(_, word)| BRANCHING.contains(&word))).count() as f32;
            let uses = part.shown.iter().flat_map(|row| words(lines[*row])).map(|(_, word)| word).collect();
            let is_fragment = function.is_some_and(|own| own.start < part.lines.start || part.lines.end <= own.last)
                || is_function(source, &(part.lines.start.saturating_sub(1)..part.lines.end + 1));
            let (length, lines) = (counts.values().sum(), lines[part.lines.clone()].to_vec());
            entries.push(Entry { source, part, length, counts, defines, uses, branches, lines, is_fragment });
        }
    }
    entries
}

/// Each entry's BM25 score for the words of the weighted texts, as a share of the best.
fn similarity(entries: &[Entry], texts: &[(&str, f32)]) -> Vec<f32> {
    // In order, so that the sums are the same in every run.
    let mut query = std::collections::BTreeMap::new();
    for (text, weight) in texts {
        let telling = words(text).map(|(_, word)| word).filter(|word| !is_stop_word(&word.to_lowercase()));
        telling.flat_map(terms).for_each(|term| _ = query.entry(term).or_insert(*weight));
    }
    let usual_length = entries.iter().map(|entry| entry.length).sum::<f32>() / entries.len().max(1) as f32;
    let mut scores = vec![0.0; entries.len()];
    for (term, weight) in query {
        let holders = entries.iter().filter(|entry| entry.counts.contains_key(&term)).count() as f32;
        let rarity = (1.0 + (entries.len() as f32 - holders + 0.5) / (holders + 0.5)).ln();
        for (score, entry) in scores.iter_mut().zip(entries) {
            let count = entry.counts.get(&term).copied().unwrap_or(0.0);
            *score += weight * rarity * count / (count + 0.6 + 0.6 * entry.length / usual_length.max(1.0));
        }
    }
    let best = scores.iter().copied().fold(f32::EPSILON, f32::max);
    scores.iter().map(|score| score / best).collect()
}

/// For each defined name: one if a single definition has it, and less the more share it.
fn uniqueness<'s>(entries: &[Entry<'s>]) -> HashMap<&'s str, f32> {
    let mut namesakes: HashMap<&str, HashSet<(&str, usize)>> = HashMap::new();
    for Entry { source, part, defines, .. } in entries {
        let start = source.enclosing(part.lines.end - 1).map_or(part.lines.start, |own| own.start);
        defines.iter().for_each(|name| _ = namesakes.entry(name).or_default().insert((&source.path, start)));
    }
    namesakes.into_iter().map(|(name, places)| (name, (places.len() as f32).powf(-0.3))).collect()
}

/// How directly the failing tests, or else the names in the task, lead to each entry. A name that the other tests use too,
/// or that many definitions share, leads there less surely.
fn reach(entries: &[Entry], clues: &Clues, uniqueness: &HashMap<&str, f32>) -> Vec<f32> {
    let occurrences = |text: &str, name: &str| text.matches(name).count() as f32;
    let mut weights: HashMap<&str, f32> = code_names(&clues.task).into_iter().map(|name| (name, 1.0)).collect();
    for name in word_set(&clues.failing_code).into_iter().filter(|name| uniqueness.contains_key(name)) {
        let everywhere: f32 = clues.test_files.iter().map(|file| occurrences(&file.text, name)).sum();
        let share = occurrences(&clues.failing_code, name) / everywhere.max(1.0);
        weights.entry(name).or_insert(0.5 + 0.5 * share.min(1.0).sqrt());
    }
    let mut reach = vec![0.0; entries.len()];
    for _ in 0..=HOPS {
        let mut further: HashMap<&str, f32> = HashMap::new();
        for (known, entry) in reach.iter_mut().zip(entries) {
            let weight = |name: &&str| weights.get(name).map_or(0.0, |weight| weight * uniqueness[name]);
            let now = entry.defines.iter().map(weight).fold(0.0, f32::max);
            if now > *known {
                *known = now;
                for name in &entry.uses {
                    let weight = further.entry(name).or_default();
                    *weight = weight.max(now * DECAY);
                }
            }
        }
        weights = further;
    }
    reach
}

/// How surely a file is the one that the failing tests are named after, or that the task speaks of.
fn kinship(source: &Source, clues: &Clues, task_terms: &HashSet<String>) -> f32 {
    let stem = |path: &str| {
        let name = stem_of(path).to_lowercase();
        name.replace("tests", "").replace("test", "").replace(|letter: char| !letter.is_alphanumeric(), "")
    };
    let own = terms(stem_of(&source.path));
    if clues.test_files.iter().any(|test| stem(&test.path) == stem(&source.path)) {
        1.0
    } else if own.last().is_some_and(|whole| task_terms.contains(whole))
        || word_set(&clues.failing_code).contains(stem_of(&source.path))
    {
        0.5
    } else {
        0.0
    }
}
