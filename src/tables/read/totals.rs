//! Recognizes the rows that sum up other rows. A label only lowers the bar: the figures have to add up.

use super::header::first_cell;
use crate::tables::cells::numbers::{self, Evidence, Mark};
use crate::tables::cells::{Cell, number};
use crate::tables::pattern;
use crate::units::brief;
use regex::Regex;
use std::sync::LazyLock;

static LABEL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)(?:^|[ (-])(?:(?:sub|sous)?tota+l\w*|sum|overall)(?:$|[ :*)])|summe|gesamt|итого|всего|[合总小][计計]",
    )
});
const STATISTICS: [&str; 8] = ["average", "avg", "mean", "median", "min", "max", "count", "平均"];
const MOST_SUSPECTS: usize = 20;
/// After this many rows, a column that has had no figure is passed over, and so is a label beside figures that don't add up.
const EARLY_ROWS: usize = 2000;

/// A cell's number with a decimal point and with a decimal comma, since it is not yet known which the file has.
type Figure = [f64; 2];

#[derive(Default)]
struct Sums {
    columns: Vec<Figure>,
    rows: usize,
}

impl Sums {
    fn add(&mut self, figures: &[Figure]) {
        self.columns.resize(self.columns.len().max(figures.len()), [0.0; 2]);
        self.columns.iter_mut().zip(figures).for_each(|(sum, own)| *sum = [sum[0] + own[0], sum[1] + own[1]]);
        self.rows += 1;
    }

    /// How sure it is that the row has these sums, up to rounding. `is_included` says that the sums have the row too.
    fn fit(&self, row: &Candidate, is_included: bool) -> Fit {
        let times = if is_included { 2.0 } else { 1.0 };
        let slack = if row.is_labelled { 1e-4 } else { 1e-9 };
        let adds_up = |own: f64, sum: f64| own != 0.0 && (times * own - sum).abs() <= slack * own.abs();
        // A figure that begins a row of words is its key.
        let pairs = row.figures.iter().zip(&self.columns).skip(row.words.min(1));
        let matching = pairs.filter(|(own, sum)| adds_up(own[0], sum[0]) || adds_up(own[1], sum[1]));
        let matching = Vec::from_iter(matching.map(|(own, _)| own[0].abs()));
        match matching[..] {
            [] => Fit::None,
            _ if !row.is_labelled && matching.len() * 2 < row.count() => Fit::Partial,
            [figure] if figure.fract() == 0.0 && (figure <= 100.0 || figure % 10.0 == 0.0) || self.rows < 2 => {
                if row.count() == 1 { Fit::Plain } else { Fit::Partial }
            }
            _ => Fit::Telling,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    None,
    /// One of its figures adds up, as a small or round one may by chance.
    Partial,
    /// The same, and it has no other.
    Plain,
    Telling,
}

#[derive(Clone, Default)]
struct Candidate {
    index: usize,
    label: String,
    /// Zero where a cell has no number.
    figures: Vec<Figure>,
    words: usize,
    has_gap: bool,
    is_labelled: bool,
}

impl Candidate {
    fn count(&self) -> usize {
        self.figures.iter().filter(|figure| figure[0] != 0.0).count()
    }

    /// Whether it looks like a total, as the row of a film called Total Recall does not.
    fn stands_out(&self) -> bool {
        self.is_labelled
            && (self.words == 1 && self.label.trim_end_matches(':').chars().all(char::is_alphabetic) || self.has_gap)
    }

    fn is_total(&self, fit: Fit) -> bool {
        fit >= if self.stands_out() { Fit::Partial } else { Fit::Plain }
    }
}

#[derive(Default)]
pub struct Totals {
    /// Of the rows since the last total, and of all rows that are no totals.
    section: Sums,
    whole: Sums,
    latest: Candidate,
    /// Rows with a label that don't sum up the rows above them.
    suspects: Vec<Candidate>,
    found: Vec<(usize, String)>,
}

impl Totals {
    /// Says whether the row sums up rows above it.
    pub fn add(&mut self, index: usize, cells: &[Cell]) -> bool {
        let (row, is_early) = (&mut self.latest, self.whole.rows < EARLY_ROWS);
        let repeats_label = self.section.rows == 1 && !row.label.is_empty() && first_cell(cells).contains(&row.label);
        (row.index, row.has_gap) = (index, cells.iter().any(|cell| cell.text.is_empty()));
        first_cell(cells).clone_into(&mut row.label);
        row.figures.clear();
        for (column, cell) in cells.iter().enumerate() {
            let has_figures = is_early || self.whole.columns.get(column).is_some_and(|sum| sum[0] != 0.0);
            row.figures.push(if has_figures { figure(cell).unwrap_or_default() } else { [0.0; 2] });
        }
        let words = || {
            cells
                .iter()
                .zip(&row.figures)
                .filter(|(cell, figure)| figure[0] == 0.0 && cell.text.contains(char::is_alphabetic))
        };
        row.words = words().count();
        // Looking for a label takes longer than all the rest.
        row.is_labelled = true;
        let may_fit = is_early || [&self.section, &self.whole].iter().any(|sums| sums.fit(row, false) > Fit::None);
        row.is_labelled = may_fit && words().take(2).any(|(cell, _)| LABEL.is_match(cell.text));
        let row = &self.latest;
        let sums_up = |sums: &Sums| {
            let has_enough_rows = sums.rows > 1 || row.is_labelled && (repeats_label || !row.label.contains(' '));
            has_enough_rows && row.is_total(sums.fit(row, false))
        };
        let may_be_total = row.is_labelled || row.words == 0 && cells[0].text.is_empty();
        if may_be_total && (sums_up(&self.section) || sums_up(&self.whole)) {
            self.found.push((index, brief(&row.label, 40)));
            self.section = Sums::default();
            return true;
        }
        if row.is_labelled && row.count() > 0 && self.suspects.len() < MOST_SUSPECTS {
            self.suspects.push(row.clone());
        }
        self.section.add(&row.figures);
        self.whole.add(&row.figures);
        false
    }

    /// Whether the latest row was a total.
    pub fn is_closed(&self) -> bool {
        self.section.rows == 0 && !self.found.is_empty()
    }

    /// The index and the label of each total. One may also stand above its rows, or at the end under any label.
    pub fn finish(mut self, doubts: &mut Vec<String>) -> Vec<(usize, String)> {
        let mut kept = None;
        for row in &self.suspects {
            if self.whole.rows > 2 && row.is_total(self.whole.fit(row, true)) {
                self.found.push((row.index, brief(&row.label, 40)));
            } else if row.stands_out() {
                kept.get_or_insert(brief(&row.label, 40));
            }
        }
        doubts.extend(
            kept.map(|label| format!("the row '{label}' counts as data, since it is not the sum of other rows")),
        );
        let (last, label) = (&self.latest, brief(&self.latest.label, 40));
        if !last.is_labelled && !self.is_closed() && last.words <= 1 && self.whole.rows > 3 {
            match self.whole.fit(last, true) {
                Fit::Telling => self.found.push((last.index, label)),
                Fit::Plain => {
                    doubts.push(format!("the last row, '{label}', counts as data, though it has the sum of the others"))
                }
                Fit::Partial | Fit::None => {}
            }
        }
        self.found
    }
}

fn figure(cell: &Cell) -> Option<Figure> {
    let number = number(cell.text, cell.form).or_else(|| numbers::untidy(cell.text))?;
    let with_point = number.value(Mark::Point).number()?;
    let is_ambiguous = matches!(number.evidence, Evidence::Ambiguous(_));
    Some([with_point, if is_ambiguous { number.value(Mark::Comma).number()? } else { with_point }])
}

pub fn is_statistic(row: &[Cell]) -> bool {
    STATISTICS.iter().any(|word| word.eq_ignore_ascii_case(first_cell(row).trim_end_matches([':', '：'])))
}
