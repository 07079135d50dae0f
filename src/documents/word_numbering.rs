//! The numbers that Word puts before the paragraphs of a list, or before headings. The file stores only their rules.

use super::xml::{Node, attribute, walk};
use anyhow::Result;
use std::collections::HashMap;

const LEVELS: usize = 9;
/// A higher number is written in digits, whatever its format.
const HIGHEST_SPELLED: usize = 3999;

/// Where a paragraph or a style stands in a list. What it leaves out, it has from its style.
#[derive(Clone, Default)]
pub struct Membership {
    pub style: String,
    pub list: Option<String>,
    pub level: Option<usize>,
}

impl Membership {
    /// Takes note of an element among a paragraph's or a style's properties.
    pub fn note(&mut self, name: &str, value: String) {
        match name {
            "pStyle" | "basedOn" => self.style = value,
            "numId" => self.list = Some(value),
            "ilvl" => self.level = value.parse().ok(),
            _ => {}
        }
    }
}

#[derive(Clone, Default)]
struct Level {
    start: usize,
    format: String,
    /// Such as `%1.%2`, where each figure stands for the count of that level.
    template: String,
    /// Whether all the counts in it are in digits.
    is_legal: bool,
}

#[derive(Clone, Default)]
struct List {
    /// Lists with the same definition count on from one another.
    definition: String,
    levels: [Level; LEVELS],
    /// The levels that begin anew with its first paragraph.
    restarts: Vec<usize>,
}

#[derive(Default)]
pub struct Numbering {
    lists: HashMap<String, List>,
    styles: HashMap<String, Membership>,
    /// For each definition, the latest number at each level.
    counts: HashMap<String, [Option<usize>; LEVELS]>,
}

impl Numbering {
    pub fn new(numbering: &str, styles: &str) -> Result<Self> {
        let (mut own, mut definitions) = (Self::default(), HashMap::new());
        let (mut id, mut list, mut level) = (String::new(), List::default(), 0);
        walk(numbering, |node| {
            match node {
                Node::Open("abstractNum", element) => {
                    list = List { definition: attribute(element, "abstractNumId"), ..List::default() };
                }
                Node::Close("abstractNum") => _ = definitions.insert(list.definition.clone(), list.clone()),
                Node::Open("num", element) => id = attribute(element, "numId"),
                Node::Close("num") => _ = own.lists.insert(id.clone(), std::mem::take(&mut list)),
                Node::Open("lvl" | "lvlOverride", element) => {
                    level = attribute(element, "ilvl").parse().unwrap_or(0).min(LEVELS - 1);
                }
                Node::Open(name, element) => {
                    let value = attribute(element, "val");
                    match name {
                        "abstractNumId" => list = definitions.get(&value).cloned().unwrap_or_default(),
                        "start" | "startOverride" => list.levels[level].start = value.parse().unwrap_or(1),
                        "numFmt" => list.levels[level].format = value,
                        "lvlText" => list.levels[level].template = value,
                        "isLgl" => list.levels[level].is_legal = true,
                        _ => {}
                    }
                    list.restarts.extend((name == "startOverride").then_some(level));
                }
                _ => {}
            }
            Ok(())
        })?;
        walk(styles, |node| {
            match node {
                Node::Open("style", element) => id = attribute(element, "styleId"),
                Node::Open(name, element) => {
                    own.styles.entry(id.clone()).or_default().note(name, attribute(element, "val"))
                }
                _ => {}
            }
            Ok(())
        })?;
        Ok(own)
    }

    /// Counts a paragraph, and gives what stands before it. `None` if it is in no list.
    pub fn label(&mut self, paragraph: &Membership) -> Option<String> {
        let ancestry = || std::iter::successors(Some(paragraph), |own| self.styles.get(&own.style)).take(LEVELS);
        let level = ancestry().find_map(|own| own.level).unwrap_or(0).min(LEVELS - 1);
        let id = ancestry().find_map(|own| own.list.clone())?;
        let list = self.lists.get_mut(&id)?;
        let counts = self.counts.entry(list.definition.clone()).or_default();
        list.restarts.drain(..).for_each(|level| counts[level] = None);
        counts[level] = Some(counts[level].map_or(list.levels[level].start, |count| count.saturating_add(1)));
        counts[level + 1..].fill(None);
        let own = &list.levels[level];
        if own.format == "bullet" {
            return Some("-".into());
        }
        let mut label = own.template.clone();
        for (index, rule) in list.levels.iter().enumerate().take(level + 1) {
            let number =
                spelled(*counts[index].get_or_insert(rule.start), if own.is_legal { "" } else { &rule.format });
            label = label.replace(&format!("%{}", index + 1), &number);
        }
        Some(label)
    }
}

fn spelled(number: usize, format: &str) -> String {
    let letters = || char::from(b'a' + ((number - 1) % 26) as u8).to_string().repeat(number.div_ceil(26));
    match format {
        "none" => String::new(),
        "decimalZero" => format!("{number:02}"),
        _ if !(1..=HIGHEST_SPELLED).contains(&number) => number.to_string(),
        "lowerLetter" => letters(),
        "upperLetter" => letters().to_uppercase(),
        "lowerRoman" => roman(number),
        "upperRoman" => roman(number).to_uppercase(),
        _ => number.to_string(),
    }
}

fn roman(mut number: usize) -> String {
    let signs = ["m", "cm", "d", "cd", "c", "xc", "l", "xl", "x", "ix", "v", "iv", "i"];
    let mut text = String::new();
    for (sign, value) in signs.into_iter().zip([1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1]) {
        text += &sign.repeat(number / value);
        number %= value;
    }
    text
}
