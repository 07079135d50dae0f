//! Finds the header among the first rows of a grid.

use crate::tables::cells::{dates, is_missing, numbers};
use std::collections::BTreeMap;

/// How many rows may stand above the header.
const MOST_TITLES: usize = 30;
const LONGEST_UNIT: usize = 6;

pub struct Header {
    /// How many titles and comments stand above the table.
    pub skipped: usize,
    /// How many rows the header takes: none, one or two.
    pub height: usize,
    pub titles: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Default)]
enum Class {
    #[default]
    Missing,
    Text,
    Number,
    Date,
}

/// `rows` are the first rows that are not blank.
pub fn find(rows: &[Vec<String>]) -> Header {
    let mut skipped = first_table_row(rows);
    let Some(candidate) = rows.get(skipped) else { return Header { skipped, height: 0, titles: Vec::new() } };
    let body = &rows[skipped + 1..];
    if is_header(candidate, body) {
        if let [.., above] = &rows[..skipped]
            && filled(above) > 1
            && !is_label(above)
            && is_second_header(above, candidate, body)
            && candidate[0].is_empty()
            && !is_comment(above)
        {
            return Header { skipped: skipped - 1, height: 2, titles: joined(above, candidate) };
        }
        // Where all is text, a row that lacks one field is a likelier header than the first full row under it.
        let is_nearly_as_wide = |row: &Vec<String>| filled(row) > 1 && filled(row) + 1 == extent(candidate);
        let short =
            rows[..skipped].iter().rev().take_while(|row| is_nearly_as_wide(row) && !is_label(row) && !is_comment(row));
        let top = skipped - short.count();
        if top < skipped && typed_columns(candidate, body).is_empty() && !rows[top].iter().any(|cell| has_digit(cell)) {
            return Header { skipped: top, height: 1, titles: rows[top].clone() };
        }
        return match body.split_first() {
            Some((second, rest)) if is_second_header(candidate, second, rest) || is_units(second, rest) => {
                Header { skipped, height: 2, titles: joined(candidate, second) }
            }
            _ => Header { skipped, height: 1, titles: candidate.clone() },
        };
    }
    // The header and the first rows may be shorter than the rest. Only a lone title is no part of the table.
    while skipped > 0 && filled(&rows[skipped - 1]) > 1 && !is_comment(&rows[skipped - 1]) {
        skipped -= 1;
        let above = &rows[skipped];
        if filled(above) * 2 >= filled(candidate) && is_header(above, &rows[skipped + 1..]) {
            return Header { skipped, height: 1, titles: above.clone() };
        }
    }
    Header { skipped, height: 0, titles: Vec::new() }
}

/// The first row that is as wide as the table, and is not a comment or a `Label: value` pair.
fn first_table_row(rows: &[Vec<String>]) -> usize {
    let lower = &rows[rows.len().min(2 * MOST_TITLES) / 3..];
    let width = most_common(lower.iter().filter(|row| filled(row) > 1).map(|row| extent(row)));
    let fullness = most_common(lower.iter().filter(|row| filled(row) > 1).map(|row| filled(row)));
    for (index, row) in rows.iter().enumerate().take(MOST_TITLES) {
        let next_is_header = || rows.get(index + 1).is_some_and(|next| is_header(next, &rows[index + 2..]));

        let is_aside = (is_comment(row) || is_label(row)) && next_is_header();
        let is_full = filled(row) >= fullness.min(2) && filled(row) * 2 >= fullness;
        let is_wide = extent(row) >= width || (extent(row) + 1 == width && filled(row) > 2 && !next_is_header());
        if is_wide && is_full && !is_aside {
            return index;
        }
    }
    0
}

fn is_label(row: &[String]) -> bool {
    filled(row) == 2 && first_cell(row).ends_with(':') && !row[extent(row) - 1].ends_with(':')
}

fn is_header(row: &[String], body: &[Vec<String>]) -> bool {
    let typed = typed_columns(row, body);
    if typed.is_empty() {
        let recurs = |index: &usize| body.iter().any(|other| other != row && other.get(*index) == Some(&row[*index]));
        let recurring = (0..row.len()).filter(|index| !row[*index].is_empty()).filter(recurs).count();
        return recurring * 2 < filled(row);
    }
    let unlike = typed.iter().filter(|(index, kind)| class(&row[*index]) != *kind).count();
    if unlike * 2 >= typed.len() {
        return true;
    }
    // Years, or a count from left to right, are titles over columns that hold other numbers.
    let titles: Vec<(usize, i64)> =
        typed.iter().filter_map(|(index, _)| Some((*index, row[*index].parse().ok()?))).collect();
    let is_year = |number: i64| (1800..=2100).contains(&number);
    let holds_years = |index: usize| {
        body.iter().filter(|other| other.get(index).is_some_and(|cell| cell.parse().is_ok_and(is_year))).count() * 2
            > body.len()
    };
    let are_years = titles.iter().all(|(index, number)| is_year(*number) && !holds_years(*index));
    let are_counted = titles.len() >= 3 && titles.windows(2).all(|pair| pair[1].1.checked_sub(pair[0].1) == Some(1));
    !titles.is_empty() && titles.len() + unlike == typed.len() && (are_years || are_counted)
}

/// Whether `second` holds the titles under the merged cells of `first`, or the units under its titles.
fn is_second_header(first: &[String], second: &[String], body: &[Vec<String>]) -> bool {
    let typed = typed_columns(second, body);
    let is_all_text =
        typed.iter().all(|(index, _)| class(&second[*index]) == Class::Text && !has_digit(&second[*index]));
    let has_merged_cells =
        first[..extent(second).min(first.len())].iter().skip_while(|cell| cell.is_empty()).any(String::is_empty);
    let has_units = typed.iter().all(|(index, _)| second[*index].starts_with(['(', '[']));
    let are_distinct = typed.windows(2).any(|pair| second[pair[0].0] != second[pair[1].0]);
    let has_no_key = second.first().is_some_and(|key| key.is_empty() || Some(key) == first.first()) && are_distinct;
    !typed.is_empty()
        && is_all_text
        && second != first
        && (has_units || has_no_key || (has_merged_cells && are_distinct))
}

/// Whether the row has nothing but a unit, or a dash for none, over columns of numbers and dates.
fn is_units(row: &[String], body: &[Vec<String>]) -> bool {
    let is_unit = |cell: &str| cell.chars().count() <= LONGEST_UNIT && !has_digit(cell);
    let mut cells = row.iter().enumerate().filter(|(_, cell)| !cell.is_empty());
    let has_figures = |index: usize| usual_class(body, index) > Class::Text;
    // A row of data has its name, and a value that is missing is no unit.
    let has_unit = row.iter().any(|cell| cell.contains(['$', '€', '£', '%']) || !is_missing(cell));
    has_unit
        && class(&row[0]) != Class::Number
        && cells.all(|(index, cell)| is_unit(cell) && (has_figures(index) || is_missing(cell)))
}

fn joined(first: &[String], second: &[String]) -> Vec<String> {
    let mut group = "";
    let mut titles = Vec::new();
    for index in 0..first.len().max(second.len()) {
        let upper = first.get(index).map_or("", String::as_str);
        let lower = second.get(index).map_or("", String::as_str);
        if !upper.is_empty() || lower.is_empty() {
            group = upper;
        }
        titles.push(if group == lower { lower.into() } else { format!("{group} {lower}").trim().to_string() });
    }
    titles
}

/// The columns that hold mostly numbers or dates in `body`, and in which `row` has a value.
fn typed_columns(row: &[String], body: &[Vec<String>]) -> Vec<(usize, Class)> {
    let mut typed = Vec::new();
    for (index, cell) in row.iter().enumerate() {
        let usual = usual_class(body, index);
        if usual > Class::Text && class(cell) != Class::Missing {
            typed.push((index, usual));
        }
    }
    typed
}

fn usual_class(body: &[Vec<String>], column: usize) -> Class {
    let classes = body.iter().filter_map(|row| row.get(column)).map(|cell| class(cell));
    most_common(classes.filter(|class| *class != Class::Missing))
}

fn class(cell: &str) -> Class {
    if numbers::tidy(cell).is_some() {
        Class::Number
    } else if is_missing(cell) {
        Class::Missing
    } else if dates::parse(cell).is_some() {
        Class::Date
    } else {
        Class::Text
    }
}

fn has_digit(text: &str) -> bool {
    text.bytes().any(|byte| byte.is_ascii_digit())
}

/// Of values that are equally common, the greatest wins.
pub fn most_common<T: Ord + Default>(values: impl Iterator<Item = T>) -> T {
    let mut counts = BTreeMap::new();
    for value in values {
        *counts.entry(value).or_insert(0) += 1;
    }
    counts.into_iter().max_by_key(|(_, count)| *count).map(|(value, _)| value).unwrap_or_default()
}

/// Whether the row is empty, a rule such as `---|---`, or the fence of a block of Markdown.
pub fn is_blank(row: &[impl AsRef<str>]) -> bool {
    let is_rule = |cell: &str| cell.len() >= 3 && cell.bytes().all(|byte| b"-=:+".contains(&byte));
    let is_fence = matches!(row, [only] if only.as_ref().starts_with("```"));
    is_fence || row.iter().all(|cell| cell.as_ref().is_empty() || is_rule(cell.as_ref()))
}

pub fn is_comment(row: &[impl AsRef<str>]) -> bool {
    let first = first_cell(row);
    first.starts_with("# ")
        || first.starts_with("//")
        || (first.starts_with('#') && filled(row) == 1 && first.contains(' '))
}

pub fn first_cell(row: &[impl AsRef<str>]) -> &str {
    row.iter().map(AsRef::as_ref).find(|cell| !cell.is_empty()).unwrap_or_default()
}

pub fn filled(row: &[impl AsRef<str>]) -> usize {
    row.iter().filter(|cell| !cell.as_ref().is_empty()).count()
}

/// The row's length without the empty cells at its end.
pub fn extent(row: &[impl AsRef<str>]) -> usize {
    row.iter().rposition(|cell| !cell.as_ref().is_empty()).map_or(0, |last| last + 1)
}
