//! Has a query select the hidden cells beside each column, so that they follow it through joins, unions and subqueries.

use crate::tables::schema::CELLS;
use crate::tables::sql::Query;
use crate::tables::sql::tokens::{self, Token};

const LIST_ENDS: &str = "from where group order limit union except intersect";

/// What the query's lists of columns have.
#[derive(Default)]
pub struct Listed {
    /// In lower case.
    pub names: Vec<String>,
    pub has_star: bool,
    /// The highest position by which it sorts or groups.
    pub highest_position: usize,
}

/// A star takes the cells by itself. For each other item they go at the end of the list, and are empty if it is computed.
pub fn widen(Query { tokens, tables, .. }: &mut Query) -> Listed {
    let mut listed = Listed::default();
    for index in 0..tokens.len() {
        if tokens[index].is("by") && tokens[index].depth == 0 {
            let terms = tokens::items(tokens, index + 1, "having order limit union");
            let positions =
                terms.iter().filter(|term| term.len() < 3).filter_map(|term| tokens[term.start].text.parse().ok());
            listed.highest_position = positions.fold(listed.highest_position, usize::max);
        }
        if !tokens[index].is("select") || !gives_rows(tokens, index) {
            continue;
        }
        let start = index + 1 + usize::from(tokens.get(index + 1).is_some_and(|next| next.is_any("distinct all")));
        let (items, mut added) = (tokens::items(tokens, start, LIST_ENDS), String::new());
        for item in &items {
            let (expression, alias) = match &tokens[item.clone()] {
                [.., star] if star.is("*") => {
                    listed.has_star = true;
                    continue;
                }
                [expression @ .., word, alias] if word.is("as") => (expression, Some(alias)),
                [expression @ .., last, alias]
                    if is_word(alias) && !alias.is_any("end null") && (is_word(last) || last.is(")")) =>
                {
                    (&tokens[item.start..=item.start + expression.len()], Some(alias))
                }
                expression => (expression, None),
            };
            let (qualifier, column) = match expression {
                [table, dot, column] if dot.is(".") => (format!("{}.", table.text), Some(column)),
                [column] if is_word(column) => (String::new(), Some(column)),
                _ => (String::new(), None),
            };
            let is_known = |column: &&Token| {
                let is_alias = tokens.windows(2).any(|pair| pair[0].is("as") && pair[1].is_name(column.name()));
                is_alias || tables.iter().any(|table| table.column(column.name()).is_some())
            };
            let cell = column.filter(is_known).map(|column| format!("{qualifier}\"{}{CELLS}\"", column.name()));
            let name = alias.or(column).map_or("", |name| name.name().trim_matches('\''));
            added += &format!(", {} AS \"{name}{CELLS}\"", cell.as_deref().unwrap_or("'' COLLATE cell"));
            listed.names.push(name.to_lowercase());
        }
        if let Some(last) = items.last() {
            tokens[last.end - 1].rewritten += &added;
        }
    }
    listed
}

fn is_word(token: &Token) -> bool {
    token.name().starts_with(|first: char| first.is_alphabetic() || first == '_')
}

/// Whether the rows of the `SELECT` at `index` can reach the result, as those of a subquery in a condition can't.
fn gives_rows(tokens: &[Token], index: usize) -> bool {
    let Some(open) = tokens[..index].iter().rposition(|token| token.depth < tokens[index].depth) else { return true };
    let is_source = match &tokens[..open] {
        // A common table with a list of columns has no room for more.
        [.., name, word] if word.is("as") => !name.is(")"),
        [.., word] => word.is_any("from join") || word.is(",") && tokens::clause(tokens, open) == "from",
        [] => false,
    };
    is_source && gives_rows(tokens, open)
}
