//! Finds the columns in a query, and what it does with each.

use super::tokens::{self, Token};
use crate::tables::schema::{Column, Table};

const ARITHMETIC: &str = "+ - * / %";
const ORDERINGS: &str = "< > <= >=";
const EQUALITIES: &str = "= == != <>";
const SUMMING: &str = "sum total avg median percentile stddev variance corr abs round floor ceil sqrt power";

#[derive(PartialEq)]
pub enum Use {
    /// It is added up, or computed with.
    Summed,
    /// It is sorted by, cast to a number, or compared by size with something other than a literal.
    Ranked,
    /// It stands alone as a condition.
    Tested,
    AsDate,
    /// It is compared with the literals at these indexes.
    Compared {
        literals: Vec<usize>,
        by_size: bool,
    },
    /// It is matched against the pattern at this index.
    Like(usize),
    Other,
}

pub struct Reference<'a> {
    /// Of the column's name among the tokens.
    pub index: usize,
    pub table: &'a Table,
    pub column: &'a Column,
    pub usage: Use,
}

/// The names that can only mean one column, or columns of one type.
pub fn references<'a>(tokens: &[Token], tables: &'a [Table]) -> Vec<Reference<'a>> {
    let is_read = |table: &&Table| tokens.iter().any(|token| token.is_name(&table.name));
    let (tables, mut found) = (Vec::from_iter(tables.iter().filter(is_read)), Vec::new());
    for (index, token) in tokens.iter().enumerate().skip(1) {
        if tokens[index - 1].is_any("as from join )") || tokens.get(index + 1).is_some_and(|next| next.is_any("( .")) {
            continue;
        }
        let start = if tokens[index - 1].is(".") { index - 2 } else { index };
        let is_meant = |table: &Table| {
            let is_alias = |own: &[Token]| {
                own[0].is_name(&table.name) && own[if own[1].is("as") { 2 } else { 1 }].is(tokens[start].text)
            };
            start == index || tokens[start].is_name(&table.name) || tokens.windows(3).any(is_alias)
        };
        let meant = tables.iter().filter(|table| is_meant(table));
        let candidates = Vec::from_iter(meant.filter_map(|table| Some((*table, table.column(token.name())?))));
        let Some(&(table, column)) = candidates.first() else { continue };
        let is_alike =
            |other: &Column| other.kind == column.kind && other.numeric_companion == column.numeric_companion;
        // A name that the query has given to something else means that, except inside its own definition.
        let is_redefined = tokens[..index].windows(2).any(|pair| pair[0].is("as") && pair[1].is_name(&column.name));
        if candidates.iter().all(|(_, other)| is_alike(other)) && !is_redefined {
            found.push(Reference { index, table, column, usage: usage(tokens, start, index + 1) });
        }
    }
    found
}

/// What is done with the value of the tokens from `start` to before `end`.
pub fn usage(tokens: &[Token], start: usize, end: usize) -> Use {
    let before =
        |distance: usize, words: &str| start.checked_sub(distance).is_some_and(|index| tokens[index].is_any(words));
    let after = |distance: usize, words: &str| tokens.get(end + distance).is_some_and(|token| token.is_any(words));
    let is_literal =
        |index: &usize| tokens.get(*index).is_some_and(|token| token.is_number() || token.string().is_some());
    let is_argument = |functions: &str| before(1, "(") && before(2, functions) && after(0, ") ,");
    let compared = |literals: Vec<usize>, by_size: bool| match Vec::from_iter(literals.into_iter().filter(is_literal)) {
        literals if !literals.is_empty() => Use::Compared { literals, by_size },
        _ if by_size || after(1, "(") && after(3, "max min avg") => Use::Ranked,
        _ => Use::Other,
    };
    let not = usize::from(after(0, "not"));
    if before(1, "select") && before(2, "(") && after(0, "from") {
        // It is all that a subquery gives, so what is done with that counts.
        let close = (end..tokens.len()).find(|index| tokens[*index].depth < tokens[start].depth);
        close.map_or(Use::Other, |close| usage(tokens, start - 2, close + 1))
    } else if before(1, ARITHMETIC) && !before(2, "select ,")
        || after(0, ARITHMETIC)
        || is_argument(SUMMING)
        || is_argument("max min") && usage(tokens, start - 2, end + 1) == Use::Summed
    {
        Use::Summed
    } else if is_argument("date time datetime julianday") || before(1, ",") && before(4, "strftime") {
        Use::AsDate
    } else if after(0, ORDERINGS) || after(0, EQUALITIES) {
        compared(vec![end + 1 + usize::from(after(1, "-"))], after(0, ORDERINGS))
    } else if before(1, ORDERINGS) || before(1, EQUALITIES) {
        compared(Vec::from_iter(start.checked_sub(2).filter(|_| !before(3, ARITHMETIC))), before(1, ORDERINGS))
    } else if after(not, "between") {
        compared(vec![end + not + 1, end + not + 3], true)
    } else if after(not, "in") && !after(not + 2, "select") {
        compared(tokens::items(tokens, end + not + 2, ")").iter().map(|item| item.start).collect(), false)
    } else if after(0, "like") && is_literal(&(end + 1)) {
        Use::Like(end + 1)
    } else if is_argument("max min")
        || before(2, "cast") && after(1, "integer int real float numeric decimal")
        || before(1, "by ,") && !after(0, "||") && tokens::clause(tokens, start) == "order"
    {
        Use::Ranked
    } else if before(1, "where and or not when")
        && !before(3, "between")
        && (end == tokens.len() || after(0, "and or then ) ; group order limit"))
    {
        Use::Tested
    } else {
        Use::Other
    }
}
