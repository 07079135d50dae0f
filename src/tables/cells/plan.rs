//! Decides which SQL columns each column of a file becomes, and converts its cells.

use super::dates::{self, Order};
use super::numbers::{self, CLOCK, Mark};
use super::profile::{Profile, Variety, Votes};
use super::{Cell, Convention, narrowed, normalized, number, truth};
use crate::tables::Value;
use crate::tables::names::Names;
use crate::tables::schema::{Column, Type};
use crate::units;

/// A real number keeps this many digits, and an integer this many.
const REAL_DIGITS: usize = 15;
const INTEGER_DIGITS: usize = 18;

/// An SQL column, and how it is filled from one column of the file.
pub struct Plan {
    pub column: Column,
    /// The index of the file's column.
    pub source: usize,
    pub mark: Mark,
    order: Order,
    has_time: bool,
    /// The offset from UTC in which times are given.
    zone: Option<i32>,
    /// What a figure in each of several units is multiplied by.
    factors: Vec<(String, f64)>,
}

impl Plan {
    pub fn convert(&self, Cell { text, form, .. }: Cell) -> Value {
        let value = match self.column.kind {
            _ if text.is_empty() => None,
            Type::Position | Type::Integer | Type::Real => {
                let text = narrowed(text);
                number(&text, form).or_else(|| numbers::untidy(&text)).map(|number| {
                    let (value, factor) =
                        (number.value(self.mark), self.factors.iter().find(|own| own.0 == number.unit));
                    factor.zip(value.number()).map_or(value, |((_, factor), figure)| Value::Real(figure * factor))
                })
            }
            Type::Truth => truth(text).map(|truth| Value::Integer(truth.into())),
            Type::Date if !self.has_time && dates::iso_day(text).is_some() => Some(Value::Text(text.into())),
            Type::Date => {
                dates::parse(&narrowed(text)).map(|date| Value::Text(date.iso(self.order, self.has_time, self.zone)))
            }
            Type::Text | Type::Code => Some(Value::Text(normalized(text).into_owned())),
        };
        value.unwrap_or(Value::Null)
    }
}

enum Content {
    Text,
    Truths,
    Numbers,
    Dates,
    /// Numbers with a few words among them.
    MostlyNumbers,
    MostlyDates,
    /// Text that holds numbers, or codes that a number would not keep whole.
    NumberedText,
}

fn content(profile: &Profile) -> Content {
    let (values, numbers) = (profile.values(), profile.tidy_numbers + profile.untidy_numbers);
    let is_mostly =
        |count: usize, others: &Variety| count * 20 >= values * 19 || count * 2 > values && others.is_small();
    let has_one_unit = matches!(profile.units.0.as_slice(), [unit] if unit != "th" && unit != CLOCK);
    let is_in_one_unit = profile.untidy_numbers == values && (has_one_unit || !factors(profile).is_empty());
    if values == 0 || profile.most_digits > if profile.has_fraction { REAL_DIGITS } else { INTEGER_DIGITS } {
        Content::Text
    } else if profile.truths == values {
        Content::Truths
    } else if profile.has_leading_zero && numbers * 2 > values {
        Content::NumberedText
    } else if profile.tidy_numbers == values || is_in_one_unit && !profile.has_bound {
        Content::Numbers
    } else if profile.dates == values {
        Content::Dates
    } else if profile.untidy_numbers == 0 && is_mostly(profile.tidy_numbers, &profile.not_numbers) {
        Content::MostlyNumbers
    } else if is_mostly(profile.dates, &profile.not_dates) {
        Content::MostlyDates
    } else if numbers * 2 > values || numbers > 0 && profile.not_numbers.0.len() <= 2 {
        Content::NumberedText
    } else {
        Content::Text
    }
}

/// The factors that bring each of a column's units to its first. There are none unless all can be brought to it.
fn factors(profile: &Profile) -> Vec<(String, f64)> {
    let units = &profile.units.0;
    if units.len() < 2 || !profile.units.is_small() || profile.without_unit > 0 {
        return Vec::new();
    }
    let factors = units.iter().map(|unit| Some((unit.clone(), numbers::factor(unit, &units[0])?)));
    factors.collect::<Option<_>>().unwrap_or_default()
}

/// Plans the columns of one table. Where a column's own values leave its spelling open, the other columns decide.
pub struct Planner {
    convention: Convention,
    marks: Votes<Mark>,
    orders: Votes<Order>,
    has_ambiguous_comma: bool,
    zone: Option<i32>,
}

impl Planner {
    /// `zone` is the first offset from UTC that any table has had.
    pub fn new(profiles: &[Profile], convention: Convention, zone: &mut Option<i32>) -> Self {
        *zone =
            zone.or_else(|| profiles.iter().flat_map(|profile| &profile.zones.0).find_map(|own| dates::offset(own)));
        let has_ambiguous_comma =
            profiles.iter().flat_map(|profile| &profile.marks.ambiguous).any(|example| example.contains(','));
        let mut planner =
            Self { convention, marks: Votes::default(), orders: Votes::default(), has_ambiguous_comma, zone: *zone };
        for profile in profiles {
            match content(profile) {
                Content::Numbers | Content::MostlyNumbers => {
                    profile.marks.proven.iter().for_each(|mark| planner.marks.prove(*mark));
                }
                Content::Dates | Content::MostlyDates => {
                    profile.orders.proven.iter().for_each(|order| planner.orders.prove(*order));
                }
                Content::Text | Content::Truths | Content::NumberedText => {}
            }
        }
        planner
    }

    /// The column itself, and after it the companion that it may need.
    pub fn plan(&self, source: usize, name: &str, profile: &Profile, names: &mut Names) -> Vec<Plan> {
        let mut text = Column::new(name.into(), Type::Text);
        if profile.is_case_sensitive {
            text.kind = Type::Code;
            text.doubts
                .push(format!("column {name} has codes that differ only in letter case, and they are kept apart"));
        }
        text.doubts.extend(
            profile.near_twins.iter().map(|[one, other]| {
                format!("column {name} has both '{one}' and '{other}', and they count as two values")
            }),
        );
        let columns = match content(profile) {
            Content::Text => vec![text],
            Content::Truths => vec![Column::new(name.into(), Type::Truth)],
            Content::Numbers => vec![self.numbers(name, profile)],
            Content::Dates => vec![self.dates(name, profile)],
            Content::MostlyNumbers => {
                let others = profile.values() - profile.tidy_numbers;
                with_text(self.numbers(name, profile), "number", others, &profile.not_numbers.0, names)
            }
            Content::MostlyDates => {
                let others = profile.values() - profile.dates;
                with_text(self.dates(name, profile), "date", others, &profile.not_dates.0, names)
            }
            Content::NumberedText => {
                let mut number = self.numbers(&names.unique(&format!("{name}_num")), profile);
                let is_clock = profile.units.0.iter().any(|unit| unit == CLOCK);
                number.remark = Some(format!("{name} as a number{}", if is_clock { ", 1:30 is 90" } else { "" }));
                if profile.words + profile.dates > 0 {
                    let others = units::count(profile.words + profile.dates, "value");
                    number.doubts.push(format!("column {name} has {others} with no number, which count as NULL"));
                }
                text.numeric_companion = Some(number.name.clone());
                vec![text, number]
            }
        };
        let (mark, order, has_time) =
            (self.mark(profile), self.order(profile), profile.has_time || self.shifts(profile));
        let plan = |column| Plan { column, source, mark, order, has_time, zone: self.zone, factors: factors(profile) };
        columns.into_iter().map(plan).collect()
    }

    /// Whether some of the column's times are in another zone than that in which they are given.
    fn shifts(&self, profile: &Profile) -> bool {
        profile.zones.0.iter().filter_map(|zone| dates::offset(zone)).any(|offset| Some(offset) != self.zone)
    }

    fn numbers(&self, name: &str, profile: &Profile) -> Column {
        let mut column = Column::new(name.into(), if profile.has_fraction { Type::Real } else { Type::Integer });
        if let Some(example) = &profile.marks.ambiguous {
            let reading =
                numbers::tidy(example).or(numbers::untidy(example)).map(|number| number.value(self.mark(profile)));
            if example.contains(if self.mark(profile) == Mark::Comma { ',' } else { '.' }) {
                column.kind = Type::Real;
            }
            if !self.is_mark_settled(profile, example) {
                column.doubts.push(format!(
                    "in column {name}, the mark in {example} may part thousands or decimals, and it was read as {}; \
                     to be sure, save the numbers without thousands separators and with two or four decimals",
                    reading.unwrap_or(Value::Null)
                ));
            }
        }
        match profile.units.0.as_slice() {
            [] => {}
            [unit] if unit == "th" || unit == CLOCK => {}
            [unit] if unit == "%" && profile.without_unit > 1 => column.doubts.push(format!(
                "column {name} has numbers with and without a percent sign, and 5% was read as 5; spell them one way"
            )),
            [_] if profile.without_unit * 2 > profile.values() => {}
            [unit] => column.unit = Some(unit.clone()),
            [unit, ..] if !factors(profile).is_empty() => {
                (column.kind, column.unit) = (Type::Real, Some(unit.clone()));
                column.doubts.push(format!("column {name} mixes units, and all were converted to {unit}"));
            }
            [first, second, ..] => column.doubts.push(format!(
                "column {name} mixes units, such as '{first}' and '{second}', and they were not converted; \
                 give the column one unit"
            )),
        }
        column
    }

    fn dates(&self, name: &str, profile: &Profile) -> Column {
        let mut column = Column::new(name.into(), Type::Date);
        if let Some(example) = &profile.orders.ambiguous
            && profile.orders.winner().or(self.orders.winner()).is_none()
        {
            let first = if self.order(profile) == Order::DayFirst { "day" } else { "month" };
            column.doubts.push(format!(
                "in column {name}, {example} may have the day or the month first, and it was read with the {first} \
                 first; to be sure, save the dates as YYYY-MM-DD"
            ));
        }
        if let Some(example) = &profile.doubtful_century {
            let read = dates::parse(example).map(|date| date.iso(self.order(profile), false, None)).unwrap_or_default();
            column.doubts.push(format!(
                "in column {name}, {example} was read as {read}; to be sure, save years with four digits"
            ));
        }
        let has_unknown_zone = profile.zones.0.iter().any(|zone| dates::offset(zone).is_none());
        if let ([first, second, ..], true) = (profile.zones.0.as_slice(), has_unknown_zone) {
            column.doubts.push(format!(
                "column {name} mixes time zones, such as {first} and {second}; save them with offsets to compare them"
            ));
        } else if let Some(zone) = self.zone.filter(|_| self.shifts(profile)) {
            let hours = f64::from(zone) / 3600.0;
            column
                .doubts
                .push(format!("the times have different offsets, so column {name} gives them in UTC{hours:+}"));
        }
        column
    }

    fn mark(&self, profile: &Profile) -> Mark {
        let is_comma_likely = self.convention == Convention::SemicolonSeparated && self.has_ambiguous_comma;
        let likely = if is_comma_likely { Mark::Comma } else { Mark::Point };
        profile.marks.winner().or(self.marks.winner()).unwrap_or(likely)
    }

    fn is_mark_settled(&self, profile: &Profile, example: &str) -> bool {
        if !profile.marks.proven.is_empty() {
            return profile.marks.winner().is_some();
        }
        if !self.marks.proven.is_empty() {
            return self.marks.winner().is_some();
        }
        match self.convention {
            Convention::CommaSeparated => true,
            Convention::SemicolonSeparated => false,
            Convention::Unknown => !example.contains(','),
        }
    }

    fn order(&self, profile: &Profile) -> Order {
        let is_day_likely = self.convention == Convention::SemicolonSeparated;
        let likely = if is_day_likely { Order::DayFirst } else { Order::MonthFirst };
        profile.orders.winner().or(self.orders.winner()).unwrap_or(likely)
    }
}

/// Adds a companion that keeps every value as written, for a column in which `others` values are not a plain `noun`.
fn with_text(mut column: Column, noun: &str, others: usize, examples: &[String], names: &mut Names) -> Vec<Column> {
    let mut text = Column::new(names.unique(&format!("{}_text", column.name)), Type::Text);
    let example = units::brief(examples.first().map_or("", String::as_str), 30);
    text.remark = Some(format!("{} as written, such as '{example}'", column.name));
    column.doubts.push(format!(
        "column {} has {} other than a plain {noun}, such as '{example}'; one that holds no {noun} counts as NULL, \
         and {} has them as written",
        column.name,
        units::count(others, "value"),
        text.name
    ));
    vec![column, text]
}
