//! Numbers as people write them.

use super::{dates, without_footnotes};
use crate::tables::Value;

const CURRENCIES: [&str; 30] = [
    "US$", "R$", "A$", "C$", "HK$", "$", "€", "£", "¥", "￥", "₹", "₩", "₽", "₺", "USD", "EUR", "GBP", "CHF", "JPY",
    "CNY", "RMB", "INR", "CAD", "AUD", "SEK", "PLN", "zł", "kr", "元", "%",
];
const MINUS_SIGNS: [char; 3] = ['-', '−', '–'];
const LONGEST_UNIT: usize = 12;
/// The unit of a value such as `2:31.5`.
pub const CLOCK: &str = ":";

/// A decimal mark.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mark {
    Point,
    Comma,
}

impl Mark {
    fn of(letter: char) -> Self {
        if letter == ',' { Self::Comma } else { Self::Point }
    }

    fn other(self) -> Self {
        if self == Self::Point { Self::Comma } else { Self::Point }
    }
}

/// What a number's spelling tells about the decimal mark.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Evidence {
    None,
    Proves(Mark),
    /// One mark before three digits, which may part thousands or decimals.
    Ambiguous(Mark),
}

#[derive(Clone, Copy)]
pub struct Number<'a> {
    /// The digits, with their separators and any exponent.
    digits: &'a str,
    is_negative: bool,
    pub evidence: Evidence,
    /// A currency, a percent sign, or what follows an untidy number. It may be empty.
    pub unit: &'a str,
}

impl Number<'_> {
    /// How many digits it has, if it has nothing else.
    pub fn length(&self) -> Option<usize> {
        is_digits(self.digits).then_some(self.digits.len())
    }

    pub fn has_leading_zero(&self) -> bool {
        self.digits.starts_with('0') && self.length().is_some_and(|length| length > 1)
    }

    /// Whether it is a whole number, whichever the decimal mark is.
    pub fn is_whole(&self) -> bool {
        let has_fraction = match self.evidence {
            Evidence::Proves(Mark::Point) => self.digits.contains('.'),
            Evidence::Proves(Mark::Comma) => self.digits.contains(','),
            Evidence::None | Evidence::Ambiguous(_) => false,
        };
        !has_fraction && self.unit != CLOCK && !self.digits.bytes().any(|byte| byte == b'e' || byte == b'E')
    }

    /// `usual_mark` counts only where the spelling itself proves nothing.
    pub fn value(&self, usual_mark: Mark) -> Value {
        let mark = if let Evidence::Proves(mark) = self.evidence { mark } else { usual_mark };
        let sign = if self.is_negative { -1 } else { 1 };
        if let Ok(whole) = self.digits.parse::<i64>() {
            return Value::Integer(sign * whole);
        } else if let (Mark::Point, Ok(real)) = (mark, self.digits.parse::<f64>()) {
            return Value::Real(sign as f64 * real);
        }
        let mut plain = String::with_capacity(self.digits.len() + 1);
        if self.is_negative {
            plain.push('-');
        }
        for letter in self.digits.chars() {
            match letter {
                '0'..='9' | 'e' | 'E' | '+' | '-' | ':' => plain.push(letter),
                '.' | ',' if Mark::of(letter) == mark => plain.push('.'),
                _ => {}
            }
        }
        if self.unit == CLOCK {
            let parts = plain.split(':').filter_map(|part| part.parse::<f64>().ok());
            return Value::Real(parts.fold(0.0, |total, part| total * 60.0 + part));
        }
        match plain.parse() {
            Ok(whole) => Value::Integer(whole),
            Err(_) => plain.parse().map_or(Value::Null, Value::Real),
        }
    }
}

/// Reads a cell that is a number and nothing else, apart from a sign, a currency, a percent sign and footnote marks.
pub fn tidy(text: &str) -> Option<Number<'_>> {
    if dates::iso_day(text).is_some() {
        return None;
    } else if let Some(evidence) = evidence(text) {
        return Some(Number { digits: text, is_negative: false, evidence, unit: "" });
    }
    if !text.bytes().any(|byte| byte.is_ascii_digit()) || is_phone_number(text) {
        return None;
    }
    let (outer_sign, rest) = split_sign(without_footnotes(text));
    let (outer_unit, rest) = split_currency(rest);
    let (inner_sign, rest) = split_sign(rest);
    if outer_sign && inner_sign {
        return None;
    }
    let (inner_unit, digits) = if outer_unit.is_empty() { split_currency(rest) } else { (outer_unit, rest) };
    Some(Number { digits, is_negative: outer_sign || inner_sign, evidence: evidence(digits)?, unit: inner_unit })
}

/// Reads the number that a cell begins with, as in `12 km`, `3rd (q)`, `~40` and `2:31.5`. A score or a range has none.
pub fn untidy(text: &str) -> Option<Number<'_>> {
    let text =
        without_footnotes(text).trim_start_matches(['~', '≈', '<', '>', '≤', '≥', '=', '#', '$', '€', '£', '+', ' ']);
    let unsigned = text.strip_prefix(MINUS_SIGNS).unwrap_or(text);
    if !unsigned.starts_with(|letter: char| letter.is_ascii_digit()) {
        return None;
    }
    let is_negative = unsigned.len() < text.len();
    let end = unsigned.find(|letter: char| !letter.is_ascii_digit() && !is_separator(letter) && letter != ':');
    let digits = unsigned[..end.unwrap_or(unsigned.len())].trim_end_matches(is_separator);
    let after = &unsigned[digits.len()..];
    let unit = after.split(['(', ',', '\n']).next()?.trim_matches(['.', ' ']);
    let unit_letters = unit.strip_suffix(['2', '3']).filter(|rest| rest.ends_with('m')).unwrap_or(unit);
    let is_unit = unit_letters.chars().all(|letter| letter.is_alphabetic() || "°²³%/+".contains(letter));
    if !is_unit || unit.len() > LONGEST_UNIT || dates::month(unit).is_some() {
        return None;
    }
    if digits.contains(':') {
        let evidence = Evidence::Proves(if digits.contains(',') { Mark::Comma } else { Mark::Point });
        let is_duration = unit.is_empty() && !is_negative && is_clock(digits);
        return is_duration.then_some(Number { digits, is_negative, evidence, unit: CLOCK });
    }
    Some(Number { digits, is_negative, evidence: evidence(digits)?, unit })
}

/// What a figure in the unit `from` is multiplied by to be in the unit `to`. `None` if they don't measure the same.
pub fn factor(from: &str, to: &str) -> Option<f64> {
    let convert = |figure: u8| {
        let result = fend_core::evaluate(&format!("{figure} {from} to {to} to 12 sf"), &mut fend_core::Context::new());
        result.ok()?.get_main_result().trim_start_matches("approx. ").split(' ').next()?.parse::<f64>().ok()
    };
    // Degrees have no common zero.
    let are_names = [from, to].iter().all(|unit| unit.chars().all(char::is_alphabetic));
    if are_names && convert(0)? == 0.0 { convert(1) } else { None }
}

/// `None` if the text is not digits with well-placed separators.
fn evidence(text: &str) -> Option<Evidence> {
    if is_digits(text) {
        return Some(Evidence::None);
    }
    if !matches!(text.as_bytes().first()?, b'0'..=b'9' | b'.' | b',') {
        return None;
    }
    if let Some(place) = text.bytes().position(|byte| byte == b'e' || byte == b'E') {
        let (mantissa, exponent) = (&text[..place], &text[place + 1..]);
        let exponent = exponent.strip_prefix(['+', '-']).unwrap_or(exponent);
        if !is_digits(exponent) || exponent.len() > 3 || mantissa.contains(['e', 'E']) {
            return None;
        }
        return match evidence(mantissa)? {
            Evidence::Ambiguous(mark) => Some(Evidence::Proves(mark)),
            other => Some(other),
        };
    }
    let Some(place) = text.bytes().rposition(|byte| byte == b'.' || byte == b',') else {
        return is_grouped(text).then_some(Evidence::None);
    };
    let letter = char::from(text.as_bytes()[place]);
    let (whole, fraction) = (&text[..place], &text[place + 1..]);
    let mark = Mark::of(letter);
    if !is_digits(fraction) {
        None
    } else if whole.is_empty() || is_digits(whole) {
        let may_be_thousands = fraction.len() == 3 && whole.len() <= 3 && whole.bytes().any(|byte| byte != b'0');
        Some(if may_be_thousands { Evidence::Ambiguous(mark) } else { Evidence::Proves(mark) })
    } else if whole.contains(letter) {
        let is_address = text.parse::<std::net::Ipv4Addr>().is_ok();
        (is_grouped(text) && !is_address).then_some(Evidence::Proves(mark.other()))
    } else {
        is_grouped(whole).then_some(Evidence::Proves(mark))
    }
}

/// Whether one separator parts the digits into threes, or commas part them in the Indian way, as in `12,34,567`.
fn is_grouped(text: &str) -> bool {
    let Some(separator) = text.chars().find(|letter| is_separator(*letter)) else { return false };
    let groups: Vec<&str> = text.split(separator).collect();
    let [first, middle @ .., last] = groups.as_slice() else { return false };
    let middle_has = |length| middle.iter().all(|group| group.len() == length);
    groups.iter().all(|group| is_digits(group))
        && first.len() <= 3
        && !first.starts_with('0')
        && last.len() == 3
        && (middle_has(3) || (separator == ',' && middle_has(2)))
}

fn is_clock(text: &str) -> bool {
    let (whole, fraction) = text.split_once(['.', ',']).unwrap_or((text, "0"));
    let parts: Vec<&str> = whole.split(':').collect();
    (2..=3).contains(&parts.len())
        && is_digits(fraction)
        && is_digits(parts[0])
        && parts[1..].iter().all(|part| is_digits(part) && part.len() == 2 && *part < "60")
}

fn is_phone_number(text: &str) -> bool {
    text.strip_prefix('+').is_some_and(|rest| rest.len() >= 10 && is_digits(&rest.replace(' ', "")))
}

fn is_separator(letter: char) -> bool {
    matches!(letter, ',' | '.' | ' ' | '\'' | '’' | '\u{a0}' | '\u{202f}' | '\u{2009}')
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether the text is marked as negative, and the text without its sign.
fn split_sign(text: &str) -> (bool, &str) {
    let in_parentheses = text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
    match in_parentheses.or(text.strip_prefix(MINUS_SIGNS)).or(text.strip_suffix('-')) {
        Some(rest) => (true, rest.trim()),
        None => (false, text.strip_prefix('+').unwrap_or(text)),
    }
}

/// The currency or percent sign at either end, and the text without it.
fn split_currency(text: &str) -> (&str, &str) {
    if text.starts_with(|letter: char| letter.is_ascii_digit())
        && text.ends_with(|letter: char| letter.is_ascii_digit())
    {
        return ("", text);
    }
    for currency in CURRENCIES {
        if let Some(rest) = text.strip_prefix(currency).or(text.strip_suffix(currency)) {
            return (currency, rest.trim());
        }
    }
    ("", text)
}
