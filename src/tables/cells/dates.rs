//! Dates as people write them.

use super::without_footnotes;
use crate::tables::pattern;
use jiff::civil;
use regex::Regex;
use std::sync::LazyLock;

/// Each month's names in English, German, French and Spanish. Any three or more first letters stand for a name.
const MONTHS: [&str; 12] = [
    "january januar janvier enero",
    "february februar février febrero",
    "march märz mrz mars marzo",
    "april avril abril",
    "may mai mayo",
    "june juni juin junio",
    "july juli juillet julio",
    "august août agosto",
    "september septembre septiembre",
    "october oktober octobre octubre",
    "november novembre noviembre",
    "december dezember décembre diciembre",
];
const WEEKDAYS: &str = "monday tuesday wednesday thursday friday saturday sunday";
const LONGEST: usize = 60;
/// A year of two digits is taken to be at most this many years ahead.
const YEARS_AHEAD: i16 = 10;

pub static THIS_YEAR: LazyLock<i16> =
    LazyLock::new(|| jiff::Timestamp::now().strftime("%Y").to_string().parse().unwrap_or(2000));
static TIME_END: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"^(?i)(?:[.,][0-9]+)?\s*(?:[ap]\.?m\.?)?\s*",
        r"(?:z|utc|gmt|[a-z]{1,3}[sd]?t)?\s*(?:[+-][0-9]{2}(?::?[0-9]{2})?)?$"
    ))
});

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Order {
    DayFirst,
    MonthFirst,
}

/// What a date's spelling tells about the order of day and month.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Evidence {
    None,
    Proves(Order),
    Ambiguous,
}

pub struct Date<'a> {
    /// An ambiguous date is held as if its day came first.
    day: civil::Date,
    time: Time<'a>,
    pub evidence: Evidence,
}

#[derive(Default)]
struct Time<'a> {
    seconds: u32,
    fraction: &'a str,
    zone: &'a str,
}

impl Date<'_> {
    pub fn has_time(&self) -> bool {
        self.time.seconds > 0 || !self.time.fraction.is_empty()
    }

    pub fn zone(&self) -> &str {
        self.time.zone
    }

    /// Whether its year has two digits in `text`, and is so far off that another century is as likely.
    pub fn has_doubtful_century(&self, text: &str) -> bool {
        !(*THIS_YEAR - 40..=*THIS_YEAR).contains(&self.day.year()) && !text.contains(&self.day.year().to_string())
    }

    /// The date in ISO form, without a zone. `order` counts only if the date is ambiguous. A time that has an offset is
    /// given as a clock with the offset `zone` shows it.
    pub fn iso(&self, order: Order, with_time: bool, zone: Option<i32>) -> String {
        let mut day = self.day;
        if self.evidence == Evidence::Ambiguous && order == Order::MonthFirst {
            day = civil::Date::new(day.year(), day.day(), day.month()).unwrap_or(day);
        }
        let shift = zone.and_then(|zone| Some(zone - offset(self.time.zone)?)).unwrap_or(0);
        let seconds = self.time.seconds as i32 + shift;
        if !(0..86_400).contains(&seconds) {
            day = if seconds < 0 { day.yesterday() } else { day.tomorrow() }.unwrap_or(day);
        }
        let (year, month, day, seconds) = (day.year(), day.month(), day.day(), seconds.rem_euclid(86_400));
        if !with_time {
            return format!("{year:04}-{month:02}-{day:02}");
        }
        let (hour, minute, second, fraction) = (seconds / 3600, seconds / 60 % 60, seconds % 60, self.time.fraction);
        let point = if fraction.is_empty() { "" } else { "." };
        format!("{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}{point}{fraction}")
    }
}

/// The seconds by which a zone is ahead of UTC. `None` if it is only named, as one name may stand for several zones.
pub fn offset(zone: &str) -> Option<i32> {
    let Some((_, digits)) = zone.split_once(['+', '-']) else {
        return ["z", "utc", "gmt"].iter().any(|name| name.eq_ignore_ascii_case(zone)).then_some(0);
    };
    let (hours, minutes) = digits.split_at_checked(2)?;
    let minutes = hours.parse::<i32>().ok()? * 60 + minutes.trim_start_matches(':').parse().unwrap_or(0);
    Some(if zone.contains('-') { -60 * minutes } else { 60 * minutes })
}

/// Reads a date with a year, a month and a day, and perhaps a time and a note in parentheses.
pub fn parse(text: &str) -> Option<Date<'_>> {
    if let Some(day) = iso_day(text) {
        return Some(Date { day, time: Time::default(), evidence: Evidence::None });
    } else if !(6..=LONGEST).contains(&text.len()) || !text.bytes().any(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let text = without_footnotes(text).split('(').next()?.trim_end();
    let (day_text, time) = match text.find(':') {
        None => (text, Time::default()),
        Some(colon) => {
            let before = text[..colon].trim_end_matches(|letter: char| letter.is_ascii_digit());
            (before.trim_end_matches(['T', ' ', ',']).trim_end_matches(" at"), time(&text[before.len()..])?)
        }
    };
    let (day, evidence) = numeric_day(day_text).or_else(|| Some((named_day(day_text)?, Evidence::None)))?;
    Some(Date { day, time, evidence })
}

/// Reads the spelling that large files have, and faster than `parse` would.
pub fn iso_day(text: &str) -> Option<civil::Date> {
    let [_, _, _, _, b'-', _, _, b'-', _, _] = text.as_bytes() else { return None };
    civil::Date::new(text[..4].parse().ok()?, text[5..7].parse().ok()?, text[8..].parse().ok()?).ok()
}

/// The number of the month that `word` names.
pub fn month(word: &str) -> Option<i8> {
    let word = word.to_lowercase();
    MONTHS.iter().position(|names| is_among(&word, names)).map(|index| index as i8 + 1)
}

fn is_among(word: &str, names: &str) -> bool {
    word.len() >= 3 && names.split(' ').any(|name| name.starts_with(word))
}

fn numeric_day(text: &str) -> Option<(civil::Date, Evidence)> {
    let mut parts = text.trim_end_matches(['日', '.']).split(['-', '/', '.', '年', '月']).map(str::trim);
    let (first, second, third) = (parts.next()?, parts.next()?, parts.next()?);
    if parts.next().is_some() || second.len() > 2 {
        return None;
    }
    if first.len() == 4 {
        let day = civil::Date::new(first.parse().ok()?, second.parse().ok()?, third.parse().ok()?).ok()?;
        return Some((day, Evidence::None));
    }
    // A version such as 1.2.10 and a team's record such as 9-2-11 are not dates.
    if third.len() == 2 && !text.contains('/') && first.len() + second.len() < 4 {
        return None;
    }
    let (year, first, second) = (year(third)?, first.parse().ok()?, second.parse().ok()?);
    match (civil::Date::new(year, second, first), civil::Date::new(year, first, second)) {
        // Only those who put the day first write dates with points.
        (Ok(day), Ok(_)) if first == second || text.contains('.') => Some((day, Evidence::None)),
        (Ok(day), Ok(_)) => Some((day, Evidence::Ambiguous)),
        (Ok(day), Err(_)) => Some((day, Evidence::Proves(Order::DayFirst))),
        (Err(_), Ok(day)) => Some((day, Evidence::Proves(Order::MonthFirst))),
        (Err(_), Err(_)) => None,
    }
}

fn named_day(text: &str) -> Option<civil::Date> {
    let mut numbers = Vec::new();
    let mut named_month = None;
    for word in text.split([' ', '\u{a0}', ',', '-', '/', '.']).filter(|word| !["", "of", "de"].contains(word)) {
        if word.starts_with(|letter: char| letter.is_ascii_digit()) {
            let ordinal = ["st", "nd", "rd", "th"].iter().find_map(|ending| word.strip_suffix(ending));
            numbers.push(ordinal.unwrap_or(word));
        } else if named_month.is_some() {
            return None;
        } else if !is_among(&word.to_lowercase(), WEEKDAYS) {
            named_month = Some(month(word)?);
        }
    }
    let [first, second] = numbers[..] else { return None };
    let (day, year_text) = if first.len() == 4 { (second, first) } else { (first, second) };
    // "May 12-14" is a span of days.
    if year_text.len() == 2 && !text.starts_with(|letter: char| letter.is_ascii_digit()) && !text.contains(',') {
        return None;
    }
    civil::Date::new(year(year_text)?, named_month?, day.parse().ok()?).ok()
}

fn year(text: &str) -> Option<i16> {
    let year: i16 = text.parse().ok()?;
    match text.len() {
        4 => Some(year),
        2 if 2000 + year <= *THIS_YEAR + YEARS_AHEAD => Some(2000 + year),
        2 => Some(1900 + year),
        _ => None,
    }
}

fn time(text: &str) -> Option<Time<'_>> {
    let (clock, end) =
        text.split_at(text.find(|letter: char| !letter.is_ascii_digit() && letter != ':').unwrap_or(text.len()));
    let mut parts = clock.split(':').map(str::parse::<u32>);
    let (mut hour, minute, second) = (parts.next()?.ok()?, parts.next()?.ok()?, parts.next().unwrap_or(Ok(0)).ok()?);
    if hour > 23 || minute > 59 || second > 60 || !(end.is_empty() || TIME_END.is_match(end)) {
        return None;
    }
    let end = end.trim_start_matches(['.', ',']);
    let after_fraction = end.trim_start_matches(|letter: char| letter.is_ascii_digit());
    let fraction = &end[..end.len() - after_fraction.len()];
    let mut zone = after_fraction.trim();
    if let [half @ (b'a' | b'A' | b'p' | b'P'), b'm' | b'M' | b'.', ..] = zone.as_bytes() {
        hour = hour % 12 + if half.eq_ignore_ascii_case(&b'p') { 12 } else { 0 };
        zone = zone[1..].trim_start_matches(['.', 'm', 'M']).trim();
    }
    let fraction = if fraction.bytes().all(|byte| byte == b'0') { "" } else { fraction };
    Some(Time { seconds: hour * 3600 + minute * 60 + second.min(59), fraction, zone })
}
