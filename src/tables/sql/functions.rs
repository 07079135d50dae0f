//! The scalar functions that SQLite lacks. Each gives NULL for NULL.

use crate::tables::cells::dates;
use crate::tables::{Value, pattern};
use regex::{Regex, RegexBuilder};
use rusqlite::functions::{Context, FunctionFlags};
use rusqlite::types::{ToSql, ValueRef};
use rusqlite::{Connection, Error, Result};
use std::sync::{Arc, LazyLock};

pub const FLAGS: FunctionFlags = FunctionFlags::SQLITE_UTF8.union(FunctionFlags::SQLITE_DETERMINISTIC);
const TIME_PARTS: [&str; 6] = ["year", "month", "day", "hour", "minute", "second"];

/// A date, a time or both. A log's date may lack the year.
static TIME: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"^(?:(?:(?<year>[0-9]{4})-)?(?<month>[0-9]{2})(?:[-.](?<day>[0-9]{2}))?(?:[ T]|$)|[0-9/.-]{8} )?",
        r"(?:(?<hour>[0-9]{1,2}):(?<minute>[0-9]{2})(?::(?<second>[0-9]{2}))?)?",
    ))
});

pub fn add(connection: &Connection) -> Result<()> {
    add_patterns(connection)?;
    add_text(connection)?;
    add_math(connection)?;
    for part in TIME_PARTS {
        define(connection, part, 1, move |call| time_part(&text(call, 0), part).map(Some))?;
    }
    define(connection, "quarter", 1, |call| Ok(Some((time_part(&text(call, 0), "month")? + 2) / 3)))
}

fn define<T: ToSql>(
    connection: &Connection,
    name: &str,
    arguments: i32,
    function: impl Fn(&Context) -> Result<Option<T>> + Send + 'static,
) -> Result<()> {
    connection.create_scalar_function(name, arguments, FLAGS, move |call| {
        let has_null = (0..call.len()).any(|index| call.get_raw(index) == ValueRef::Null);
        if has_null { Ok(None) } else { function(call) }
    })
}

fn add_patterns(connection: &Connection) -> Result<()> {
    define(connection, "regexp", 2, |call| Ok(Some(regex(call, 0)?.is_match(&text(call, 1)))))?;
    define(connection, "regexp_extract", 2, extract)?;
    define(connection, "regexp_extract", 3, extract)
}

/// The group that the third argument names, or else the first group, or else the whole match.
/// A plain number is given as one, since SQLite would sort it and compare it as text.
fn extract(call: &Context) -> Result<Option<rusqlite::types::Value>> {
    let regex = regex(call, 1)?;
    let wanted = if call.len() > 2 { call.get::<u32>(2)? as usize } else { 1 };
    let (group, whole) = (wanted.min(regex.captures_len() - 1), text(call, 0));
    let Some(found) = regex.captures(&whole).and_then(|found| Some(found.get(group)?.as_str())) else {
        return Ok(None);
    };
    Ok(Some(match serde_json::from_str::<serde_json::Number>(found) {
        Ok(number) if found.len() < 16 && !found.contains(['e', 'E']) => {
            number.as_i64().map_or(number.as_f64().into(), Into::into)
        }
        _ => found.to_owned().into(),
    }))
}

fn add_text(connection: &Connection) -> Result<()> {
    define(connection, "word_count", 1, |call| Ok(Some(text(call, 0).split_whitespace().count() as i64)))?;
    define(connection, "split_part", 3, |call| {
        let (whole, separator, place) = (text(call, 0), text(call, 1), call.get::<i64>(2)?);
        let skipped = (place.unsigned_abs() as usize).saturating_sub(1);
        let part = if place < 0 { whole.rsplit(&separator).nth(skipped) } else { whole.split(&separator).nth(skipped) };
        Ok(Some(part.unwrap_or_default().to_string()))
    })
}

fn add_math(connection: &Connection) -> Result<()> {
    let unary =
        |name, function: fn(f64) -> f64| define(connection, name, 1, move |call| Ok(number(call, 0).map(function)));
    unary("sqrt", f64::sqrt)?;
    unary("exp", f64::exp)?;
    unary("ln", f64::ln)?;
    unary("log10", f64::log10)?;
    unary("log2", f64::log2)?;
    let rounding = |name, function: fn(f64) -> f64| {
        define(connection, name, 1, move |call| Ok(number(call, 0).map(|number| function(number) as i64)))
    };
    rounding("floor", f64::floor)?;
    rounding("ceil", f64::ceil)?;
    define(connection, "power", 2, |call| {
        Ok(number(call, 0).zip(number(call, 1)).map(|(base, power)| base.powf(power)))
    })
}

/// It is an error if the text has no such part, since a filter would take NULL for "no".
fn time_part(text: &str, part: &str) -> Result<i64> {
    let read = |text: &str| TIME.captures(text)?.name(part)?.as_str().parse().ok();
    let spelled_out = || dates::parse(text).filter(|date| date.evidence != dates::Evidence::Ambiguous);
    let year = || {
        text.split(|letter: char| !letter.is_ascii_digit()).find(|word| word.len() == 4 && part == "year")?.parse().ok()
    };
    let found = read(text).or_else(|| read(&spelled_out()?.iso(dates::Order::DayFirst, true, None))).or_else(year);
    found.ok_or_else(|| Error::UserFunctionError(format!("'{}' has no {part}", crate::units::brief(text, 40)).into()))
}

/// Patterns ignore case, as `=` and `LIKE` do here. Each is compiled once for the whole query.
fn regex(call: &Context, index: i32) -> Result<Arc<Regex>> {
    call.get_or_create_aux(index, |source| {
        RegexBuilder::new(&Value::from_sql(source).to_string()).case_insensitive(true).build()
    })
}

fn text(call: &Context, index: usize) -> String {
    match Value::from_sql(call.get_raw(index)) {
        Value::Text(text) => text,
        other => other.to_string(),
    }
}

/// Text counts if it is a number, as what `regexp_extract` gives often is.
pub fn number(call: &Context, index: usize) -> Option<f64> {
    match Value::from_sql(call.get_raw(index)) {
        Value::Text(text) => text.trim().parse().ok(),
        other => other.number(),
    }
}
