//! What the docs promise in every query, beyond SQLite's manual. SQLite would take text for zero, compare it with numbers,
//! and subtract the years of two dates, all in silence.

use super::tokens::{self, Token};
use super::uses::{self, Reference, Use};
use crate::tables::cells::truth;
use crate::tables::schema::Type;
use anyhow::{Result, bail, ensure};

/// Stands for `/`, so that 7 / 2 is 3.5. The comment tells it from the same product in the query as written.
const REAL_DIVISION: &str = "*1.0/**//";

pub fn translate(tokens: &mut [Token], references: &[Reference]) -> Result<()> {
    let is_date = |index: usize| references.iter().any(|own| own.index == index && own.column.kind == Type::Date);
    let mut subtracted = Vec::new();
    for index in 0..tokens.len() {
        if tokens[index].is("/") && !is_rounding(&tokens[index + 1..]) && tokens::clause(tokens, index) != "limit" {
            tokens[index].rewritten = REAL_DIVISION.into();
        } else if tokens[index].is("order") {
            for term in tokens::items(tokens, index + 2, "limit rows range groups") {
                if !tokens[term.clone()].iter().any(|token| token.is("nulls")) {
                    tokens[term.end - 1].rewritten += " NULLS LAST";
                }
            }
        } else if tokens[index].is_any("strftime substr split_part") {
            cast_if_compared_with_a_number(tokens, index);
        } else if let Some(minus) = date_end(tokens, index, &is_date).filter(|_| !subtracted.contains(&index))
            && tokens.get(minus).is_some_and(|token| token.is("-"))
            && let Some(end) = date_end(tokens, minus + 1, &is_date)
        {
            tokens[index].rewritten.insert_str(0, "(julianday(");
            tokens[minus].rewritten = ") - julianday(".into();
            tokens[end - 1].rewritten.insert_str(tokens[end - 1].text.len(), "))");
            subtracted.extend(index..end);
        }
        let is_cast = |kinds| tokens[index].is_any(kinds) && tokens[index - 1].is("as") && tokens[index].depth > 0;
        ensure!(
            !is_cast("date datetime timestamp") || !tokens.get(index + 1).is_some_and(|next| next.is(")")),
            "a cast to a date would give its year; use date()"
        );
    }
    references
        .iter()
        .filter(|own| !subtracted.contains(&own.index) && own.table.row_count != Some(0))
        .try_for_each(|own| keep_to_type(tokens, own))
}

/// The name of a result's column, without the traces of translation.
pub fn as_written(name: &str) -> String {
    name.replace(REAL_DIVISION, "/")
}

/// Has a text's number stand for it where a number is needed, and refuses any other use that goes against a column's type.
fn keep_to_type(tokens: &mut [Token], Reference { index, column, usage, .. }: &Reference) -> Result<()> {
    let name = &column.name;
    let (literals, by_size) = match usage {
        Use::Compared { literals, by_size } => (&literals[..], *by_size),
        _ => (&[][..], false),
    };
    let has_number = literals.iter().any(|index| tokens[*index].is_number());
    let mut strings = literals.iter().filter_map(|index| Some((*index, tokens[*index].string()?)));
    match column.kind {
        Type::Text | Type::Code => match &column.numeric_companion {
            Some(companion) if has_number || matches!(usage, Use::Summed | Use::Ranked | Use::Tested) => {
                let token = &mut tokens[*index];
                let start = token.rewritten.find(token.text).unwrap_or(0);
                token.rewritten.replace_range(start..start + token.text.len(), companion);
            }
            None if has_number && by_size || matches!(usage, Use::Summed | Use::Tested) => bail!(
                "column {name} is text, and no number or truth value; compare it with a text, or take a number out of it \
                 with CAST(regexp_extract({name}, '[0-9.]+') AS REAL)"
            ),
            _ => {}
        },
        Type::Date => {
            let is_iso =
                |text: &str| text == "now" || text.len() >= 4 && text.bytes().take(4).all(|byte| byte.is_ascii_digit());
            ensure!(
                !has_number && *usage != Use::Summed && strings.all(|(_, text)| is_iso(&text)),
                "column {name} holds dates such as '2024-01-31'; compare it with one, or use year({name}) or julianday({name})"
            );
        }
        Type::Position | Type::Integer | Type::Real | Type::Truth => {
            let has_unit = tokens.iter().any(|token| token.is_any("'unixepoch' 'auto' 'julianday'"));
            let hint = format!("if they are Excel's serial dates, date({name} + 2415018.5) gives the date");
            ensure!(*usage != Use::AsDate || has_unit, "column {name} holds numbers, and no dates; {hint}");
            for (literal, text) in Vec::from_iter(strings) {
                match truth(&text).filter(|_| column.kind == Type::Truth) {
                    Some(truth) => tokens[literal].rewritten = u8::from(truth).to_string(),
                    None if text.trim().parse::<f64>().is_ok_and(f64::is_finite) => {}
                    None if text.contains(['-', '/']) && text.len() > 6 => {
                        bail!("column {name} holds numbers, and '{text}' is none; {hint}")
                    }
                    None => bail!("column {name} holds numbers, and '{text}' is none; a missing value IS NULL"),
                }
            }
        }
    }
    Ok(())
}

/// For the call at `start`, of a function that gives text.
fn cast_if_compared_with_a_number(tokens: &mut [Token], start: usize) {
    let close = (start + 2..tokens.len()).find(|index| tokens[*index].depth == tokens[start].depth);
    if let Some(close) = close.filter(|_| tokens[start + 1].is("("))
        && let Use::Compared { literals, .. } = uses::usage(tokens, start, close + 1)
        && literals.iter().all(|index| tokens[*index].is_number())
    {
        tokens[start].rewritten.insert_str(0, "CAST(");
        tokens[close].rewritten.insert_str(1, " AS NUMERIC)");
    }
}

/// Where the date that begins at `start` ends: a column of dates, or a function that gives one of its values.
fn date_end(tokens: &[Token], start: usize, is_date: &impl Fn(usize) -> bool) -> Option<usize> {
    match tokens.get(start..)? {
        [function, open, ..] if open.is("(") && function.is_any("date datetime min max") => {
            date_end(tokens, start + 2, is_date)
                .filter(|end| tokens.get(*end).is_some_and(|close| close.is(")")))
                .map(|end| end + 1)
        }
        [_, dot, ..] if dot.is(".") && is_date(start + 2) => Some(start + 3),
        _ => is_date(start).then_some(start + 1),
    }
}

/// Whether a division that goes on with these tokens is meant to round down, as in `year / 10 * 10`.
fn is_rounding(rest: &[Token]) -> bool {
    let mut tokens = rest.iter().filter(|token| !token.is(")"));
    let (Some(divisor), Some(times), Some(factor)) = (tokens.next(), tokens.next(), tokens.next()) else {
        return false;
    };
    divisor.text.parse::<u64>().is_ok() && times.is("*") && factor.is(divisor.text)
}
