//! Finds the timestamp near the start of a line of a log.

use crate::tables::cells::dates;
use crate::tables::pattern;
use regex::Regex;
use std::sync::LazyLock;

/// How far into a line its timestamp may end.
const REACH: usize = 120;
const MONTH: &str = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)";
const CLOCK: &str = "[0-9]{1,2}:[0-9]{2}:[0-9]{2}(?:[.,:][0-9]{1,9})?";
const LATE_YEAR: &str = r"(?:(?: [A-Z]{3,4})? (?:19|20)[0-9]{2}(?-u:\b))?";
const ZONE: &str = "(?:Z| ?[+-][0-9]{2}:?[0-9]{2}| UTC| GMT)?";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    /// `2024-03-09 14:00:00`, with any separators.
    YearFirst,
    /// `20240309-14:00:00`.
    Compact,
    /// `09/Mar/2024:14:00:00`, as in web access logs.
    DayAndName,
    /// `Sat Mar 09 14:00:00 2024`, and syslog's `Mar  9 14:00:00`.
    NameAndDay,
    /// `09/03/2024 14:00:00`. Only the whole log can tell the day from the month.
    YearLast,
    /// `240309 140000`.
    Digits,
    /// `E0309 14:00:00`, as glog writes it.
    Glog,
    /// A time with no year, or with a year of two digits whose place is unknown.
    AsWritten,
    /// Seconds since 1970.
    Epoch,
}

static FORMATS: LazyLock<Vec<(Format, Regex)>> = LazyLock::new(|| {
    let formats = [
        (
            Format::YearFirst,
            format!("[0-9]{{4}}[-/.][0-9]{{2}}[-/.][0-9]{{2}}(?:T| +|, )(?:{CLOCK}|[0-9]{{2}}:[0-9]{{2}}){ZONE}"),
        ),
        (Format::YearFirst, r"[0-9]{4}-[0-9]{2}-[0-9]{2}-[0-9]{2}\.[0-9]{2}\.[0-9]{2}(?:\.[0-9]+)?".into()),
        (Format::Compact, r"[12][0-9]{7}[-T ][0-9]{1,2}:[0-9]{1,2}:[0-9]{1,2}(?:[.,:][0-9]{1,9})?".into()),
        (Format::DayAndName, format!("[0-9]{{1,2}}[-/ ]{MONTH}[-/ ][0-9]{{4}}[: ]{CLOCK}{ZONE}")),
        (
            Format::NameAndDay,
            format!("(?:[A-Z][a-z]{{2}} )?{MONTH} +[0-9]{{1,2}}(?:,? [0-9]{{4}})? {CLOCK}(?: [AP]M)?{LATE_YEAR}"),
        ),
        (Format::YearLast, format!("[0-9]{{1,2}}[-/.][0-9]{{1,2}}[-/.][0-9]{{4}},? {CLOCK}(?: [AP]M)?")),
        (Format::Digits, "^[0-9]{2}[01][0-9][0-3][0-9] [0-2][0-9]{5}(?-u:\\b)".into()),
        (Format::Glog, format!("^[IWEF][0-9]{{4}} {CLOCK}")),
        (Format::AsWritten, format!("^\\[?(?:[0-9]{{2}}[-/.][0-9]{{2}}(?:[-/.][0-9]{{2}})? )?{CLOCK}")),
        (Format::Epoch, r"^\[?1[0-9]{9}(?:\.[0-9]+|(?-u:\b))".into()),
    ];
    formats.into_iter().map(|(format, source)| (format, pattern(&source))).collect()
});

pub struct Time {
    pub start: usize,
    pub end: usize,
    pub format: Format,
}

/// The first timestamp of the line.
pub fn find(line: &str) -> Option<Time> {
    let head = &line[..line.floor_char_boundary(REACH)];
    let mut first: Option<Time> = None;
    for (format, regex) in FORMATS.iter() {
        let Some(found) = regex.find(head) else { continue };
        if first.as_ref().is_none_or(|time| found.start() < time.start) {
            first = Some(Time { start: found.start(), end: found.end(), format: *format });
        }
        if found.start() <= 1 {
            break;
        }
    }
    first
}

impl Time {
    pub fn written<'a>(&self, line: &'a str) -> &'a str {
        line[self.start..self.end].trim_start_matches('[')
    }

    /// The time in ISO form, which lacks the year if the log does, with its zone.
    pub fn sortable(&self, line: &str) -> String {
        let written = self.written(line);
        let is_zone = |(place, _): &(usize, &str)| *place > 14 && written[..*place].contains(':');
        let has_zone = matches!(self.format, Format::YearFirst | Format::DayAndName);
        let zone_start = written.match_indices(['+', '-', 'Z', 'U', 'G']).find(is_zone).filter(|_| has_zone);
        let (local, zone) = written.split_at(zone_start.map_or(written.len(), |(place, _)| place));
        self.rewritten(local).map_or_else(|| written.into(), |time| time + zone)
    }

    fn rewritten(&self, local: &str) -> Option<String> {
        let numbers: Vec<&str> =
            local.split(|letter: char| !letter.is_ascii_digit()).filter(|part| !part.is_empty()).collect();
        let month = || {
            let name = local.split(|letter: char| !letter.is_ascii_alphabetic()).find_map(dates::month)?;
            Some(format!("{name:02}"))
        };
        match (self.format, numbers.as_slice()) {
            (Format::YearFirst, [year, month, day, clock @ ..]) => Some(iso(&[year, month, day], clock)),
            (Format::Compact, [day, hour, minute, second, milliseconds]) if local.matches(':').count() == 3 => {
                Some(iso(&[&day[..4], &day[4..6], &day[6..]], &[hour, minute, second, &format!("{milliseconds:0>3}")]))
            }
            (Format::Compact, [day, clock @ ..]) => Some(iso(&[&day[..4], &day[4..6], &day[6..]], clock)),
            (Format::DayAndName, [day, year, clock @ ..]) => Some(iso(&[year, &month()?, day], clock)),
            (Format::NameAndDay, [day, year, clock @ ..]) if year.len() == 4 => {
                let text = iso(&[year, &month()?, day], clock);
                let half = if local.ends_with('M') { &local[local.len() - 3..] } else { "" };
                Some(dates::parse(&format!("{text}{half}"))?.iso(dates::Order::DayFirst, true, None))
            }
            (Format::NameAndDay, [day, clock @ .., year]) if local.ends_with(&format!(" {year}")) => {
                Some(iso(&[year, &month()?, day], clock))
            }
            (Format::NameAndDay, [day, clock @ ..]) => Some(iso(&[&month()?, day], clock)),
            (Format::Digits, [day, clock]) => Some(iso(
                &[&format!("20{}", &day[..2]), &day[2..4], &day[4..]],
                &[&clock[..2], &clock[2..4], &clock[4..]],
            )),
            (Format::Glog, [day, clock @ ..]) => Some(iso(&[&day[..2], &day[2..]], clock)),
            (Format::Epoch, [seconds, ..]) => Some(
                jiff::Timestamp::from_second(seconds.parse().ok()?).ok()?.strftime("%Y-%m-%d %H:%M:%SZ").to_string(),
            ),
            _ => None,
        }
    }
}

/// `clock` holds the hour and the minute, and may hold the second and its fraction.
fn iso(day: &[&str], clock: &[&str]) -> String {
    let day: Vec<String> = day.iter().map(|part| format!("{part:0>2}")).collect();
    let part = |index: usize| clock.get(index).unwrap_or(&"0");
    let text = format!("{} {:0>2}:{:0>2}:{:0>2}", day.join("-"), part(0), part(1), part(2));
    match clock.get(3) {
        Some(fraction) => format!("{text}.{fraction}"),
        None => text,
    }
}
