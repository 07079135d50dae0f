//! JSON as Python's `json.dumps` writes it, which is how models have seen it.

use serde::Serialize;
use serde_json::Value;

pub struct Style<'a> {
    pub indent: Option<&'a str>,
    /// Between items, and after a key.
    pub separators: [&'a str; 2],
    pub sorts_keys: bool,
    pub is_ascii: bool,
}

pub const SPACED: Style = Style { indent: None, separators: [", ", ": "], sorts_keys: false, is_ascii: false };

/// With a space after each comma and colon, as in our grammars.
pub fn spaced(value: &impl Serialize) -> String {
    SPACED.write(&serde_json::to_value(value).expect("plain data serializes"), 0)
}

impl Style<'_> {
    pub fn write(&self, value: &Value, depth: usize) -> String {
        match value {
            Value::Array(items) => {
                self.enclose(['[', ']'], items.iter().map(|item| self.write(item, depth + 1)).collect(), depth)
            }
            Value::Object(members) => {
                let mut members: Vec<_> = members.iter().collect();
                if self.sorts_keys {
                    members.sort_by_key(|(key, _)| *key);
                }
                let member = |(key, value): (&String, _)| {
                    [&self.write(&key.as_str().into(), 0), self.separators[1], &self.write(value, depth + 1)].concat()
                };
                self.enclose(['{', '}'], members.into_iter().map(member).collect(), depth)
            }
            Value::String(_) if self.is_ascii => {
                let unit =
                    |unit: u16| if unit < 0x7f { char::from(unit as u8).into() } else { format!("\\u{unit:04x}") };
                value.to_string().encode_utf16().map(unit).collect()
            }
            Value::Number(number) if number.is_f64() => float(number.as_f64().unwrap_or_default()),
            _ => value.to_string(),
        }
    }

    fn enclose(&self, [open, close]: [char; 2], items: Vec<String>, depth: usize) -> String {
        let line = |depth: usize| {
            self.indent
                .filter(|_| !items.is_empty())
                .map_or(String::new(), |indent| format!("\n{}", indent.repeat(depth)))
        };
        format!(
            "{open}{}{}{}{close}",
            line(depth + 1),
            items.join(&format!("{}{}", self.separators[0], line(depth + 1))),
            line(depth)
        )
    }
}

/// Python gives an exponent a sign and two digits.
pub fn float(number: f64) -> String {
    let text = format!("{number:?}");
    match text.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?))) {
        Some((digits, exponent)) => format!("{digits}e{exponent:+03}"),
        None => text,
    }
}
