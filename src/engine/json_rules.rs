//! Writes a JSON Schema as rules of llguidance's Lark dialect.
//!
//! llguidance's own `%json` fixes the order of properties, so a model that writes `count` first
//! can no longer give `start`. Plain objects and arrays therefore get rules of our own, and
//! `%json` serves the rest. Spacing is fixed, so that a value can't trail off into white space.

use super::Syntax;
use serde_json::{Map, Value, json};
use std::fmt::Write;

/// One bit of a rule's parameter records each property.
const MAX_UNORDERED: usize = 63;
/// Integers stay within what every JSON reader holds exactly.
const LARGEST_INTEGER: i64 = (1 << 53) - 1;
const NUMBER: &str = r"/-?(0|[1-9][0-9]{0,17})(\.[0-9]{1,17})?([eE][+-]?[0-9]{1,2})?/";

const ANNOTATIONS: [&str; 10] = [
    "$comment",
    "$defs",
    "definitions",
    "title",
    "description",
    "default",
    "examples",
    "deprecated",
    "readOnly",
    "writeOnly",
];
/// Keywords that can be too costly or too exotic for a grammar, and whose removal only allows more.
const COSTLY: [&str; 9] = [
    "pattern",
    "format",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
    "multipleOf",
    "minProperties",
    "maxProperties",
];

/// How much of a schema the grammar enforces.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rigour {
    Exact,
    /// Without the keywords that llguidance doesn't implement.
    Supported,
    /// Also without lengths, counts and patterns.
    Structure,
}

/// Rules that define `name` as a value of `schema`. All other rule names begin with `name`.
pub fn write(name: &str, schema: &Value, rigour: Rigour, syntax: Syntax) -> String {
    let mut root = schema.clone();
    for_each_schema(&mut root, &mut |keywords| adjust(keywords, rigour));
    let mut writer = Writer { prefix: name, root: &root, rigour, rules: String::new(), count: 0 };
    // A reference to anywhere but the definitions would dangle once its part stood alone.
    let value = match (syntax, references_only_definitions(&root)) {
        (Syntax::Json, true) => writer.value(&root),
        (Syntax::Gemma { quote }, true) => writer.gemma_value(&root, quote),
        (Syntax::Xml, true) => writer.xml_arguments(&root),
        (Syntax::Xml, false) => super::syntax::whole_arguments(&writer.delegate(&root)),
        (Syntax::Params { open, close }, true) => writer.params(&root, open, close),
        (Syntax::Params { .. }, false) => super::params::whole_params(&writer.delegate(&root)),
        (Syntax::Python, true) => writer.keyword_arguments(&root),
        (Syntax::Python, false) => super::python::unpacked(&writer.delegate(&root)),
        (_, false) => writer.delegate(&root),
    };
    format!("{name}: {value}\n{}", writer.rules)
}

/// `schema` without those of its optional properties, at any depth, whose own schema `is_dropped`.
pub fn without_optional(schema: &Value, is_dropped: impl Fn(&Value) -> bool) -> Value {
    let alone = |property: &Value| {
        let mut alone = json!({"allOf": [property]});
        for shared in ["$defs", "definitions"].into_iter().filter(|shared| schema.get(shared).is_some()) {
            alone[shared] = schema[shared].clone();
        }
        alone
    };
    let mut rest = schema.clone();
    for_each_schema(&mut rest, &mut |keywords| {
        let required = keywords.get("required").and_then(Value::as_array).cloned().unwrap_or_default();
        if let Some(Value::Object(properties)) = keywords.get_mut("properties") {
            properties.retain(|name, own| required.iter().any(|needed| needed == name) || !is_dropped(&alone(own)));
        }
    });
    rest
}

fn adjust(keywords: &mut Map<String, Value>, rigour: Rigour) {
    if rigour == Rigour::Structure {
        keywords.retain(|keyword, _| !COSTLY.contains(&keyword.as_str()));
    }
    // Only where the schema stands alone can a narrower one not contradict its neighbours.
    if keywords.get("type").is_some_and(|kind| kind == "integer")
        && only(keywords, &["type", "format", "minimum", "maximum"])
    {
        let modest = |bound: &str| {
            keywords.get(bound).and_then(Value::as_f64).is_none_or(|bound| bound.abs() < LARGEST_INTEGER as f64)
        };
        if modest("minimum") && modest("maximum") {
            keywords.entry("minimum").or_insert(json!(-LARGEST_INTEGER));
            keywords.entry("maximum").or_insert(json!(LARGEST_INTEGER));
        }
    }
}

pub(super) fn for_each_schema(schema: &mut Value, visit: &mut impl FnMut(&mut Map<String, Value>)) {
    let Value::Object(keywords) = schema else { return };
    visit(keywords);
    for (keyword, value) in keywords {
        match (keyword.as_str(), value) {
            ("properties" | "patternProperties" | "$defs" | "definitions", Value::Object(named)) => {
                named.values_mut().for_each(|schema| for_each_schema(schema, visit));
            }
            ("anyOf" | "oneOf" | "allOf" | "prefixItems" | "items", Value::Array(listed)) => {
                listed.iter_mut().for_each(|schema| for_each_schema(schema, visit));
            }
            (
                "items" | "additionalProperties" | "additionalItems" | "not" | "if" | "then" | "else" | "contains",
                schema,
            ) => for_each_schema(schema, visit),
            _ => {}
        }
    }
}

fn references_only_definitions(value: &Value) -> bool {
    match value {
        Value::Object(members) => members.iter().all(|(key, value)| match (key.as_str(), value) {
            ("$ref", Value::String(target)) => target.starts_with("#/$defs/") || target.starts_with("#/definitions/"),
            _ => references_only_definitions(value),
        }),
        Value::Array(items) => items.iter().all(references_only_definitions),
        _ => true,
    }
}

/// Whether the schema has no constraint but those in `known`.
pub(super) fn only(keywords: &Map<String, Value>, known: &[&str]) -> bool {
    keywords.keys().all(|keyword| known.contains(&keyword.as_str()) || ANNOTATIONS.contains(&keyword.as_str()))
}

/// A Lark literal for exactly this text.
pub fn literal(text: &str) -> String {
    Value::from(text).to_string()
}

#[derive(Clone, Copy, Default)]
pub(super) struct Punctuation {
    pub open: &'static str,
    pub between: &'static str,
    pub close: &'static str,
}

const JSON_OBJECT: Punctuation = Punctuation { open: "{", between: ", ", close: "}" };

pub(super) struct Writer<'a> {
    prefix: &'a str,
    root: &'a Value,
    rigour: Rigour,
    rules: String,
    count: usize,
}

impl Writer<'_> {
    /// Adds a rule, whose definition may use its name, and returns the name.
    pub fn rule(&mut self, definition: impl FnOnce(&str) -> String) -> String {
        self.count += 1;
        let name = format!("{}_{}", self.prefix, self.count);
        let _ = writeln!(self.rules, "{name}{}", definition(&name));
        name
    }

    /// Adds a lexeme, and returns its name.
    pub fn terminal(&mut self, definition: &str) -> String {
        self.count += 1;
        let name = format!("{}_{}", self.prefix.to_uppercase(), self.count);
        let _ = writeln!(self.rules, "{name}: {definition}");
        name
    }

    pub fn value(&mut self, schema: &Value) -> String {
        let own = schema.as_object().and_then(|keywords| match keywords.get("type")?.as_str()? {
            "object" => self.object(keywords, JSON_OBJECT, |writer, name, schema| {
                format!("{} {}", literal(&format!("{}: ", literal(name))), writer.value(schema))
            }),
            "array" => self.array(keywords, ", ", Self::value),
            "number" if only(keywords, &["type", "format"]) => Some(NUMBER.into()),
            _ => None,
        });
        own.unwrap_or_else(|| self.delegate(schema))
    }

    fn delegate(&mut self, schema: &Value) -> String {
        let mut keywords = match schema {
            Value::Object(keywords) => keywords.clone(),
            other => Map::from_iter([("allOf".to_owned(), json!([other]))]),
        };
        for shared in ["$defs", "definitions"] {
            keywords.extend(self.root.get(shared).map(|value| (shared.to_owned(), value.clone())));
        }
        let lenient = self.rigour != Rigour::Exact;
        let options =
            json!({"whitespace_flexible": false, "item_separator": ", ", "key_separator": ": ", "lenient": lenient});
        keywords.insert("x-guidance".into(), options);
        self.rule(|_| format!(": %json {}", Value::Object(keywords)))
    }

    /// The declared properties, in any order, each at most once. Others need `additionalProperties`.
    pub fn object(
        &mut self,
        keywords: &Map<String, Value>,
        marks: Punctuation,
        mut member: impl FnMut(&mut Self, &str, &Value) -> String,
    ) -> Option<String> {
        let properties = keywords.get("properties")?.as_object()?;
        let required = keywords.get("required").map_or(Some(&[][..]), |names| names.as_array().map(Vec::as_slice))?;
        let plain = only(keywords, &["type", "properties", "required", "additionalProperties"])
            && keywords.get("additionalProperties").is_none_or(|others| others == false)
            && required.iter().all(|name| name.as_str().is_some_and(|name| properties.contains_key(name)))
            && properties.len() <= MAX_UNORDERED
            && properties.values().all(|schema| schema != false);
        if !plain {
            return None;
        }
        // The required ones take the low bits, so that one range says whether all of them are there.
        let (mut ordered, optional): (Vec<_>, Vec<_>) =
            properties.iter().partition(|(name, _)| required.iter().any(|other| other == *name));
        let needed = ordered.len();
        ordered.extend(optional);
        let members: Vec<String> = ordered.into_iter().map(|(name, schema)| member(self, name, schema)).collect();
        let [open, between] =
            [marks.open, marks.between].map(|mark| if mark.is_empty() { String::new() } else { literal(mark) });
        let close = literal(marks.close);
        let close = if needed == 0 { close } else { format!("{close} %if is_ones([0:{needed}])") };
        let rest = self.rule(|rest| {
            let more = members.iter().enumerate().map(|(bit, member)| {
                format!("\n  | {between} {member} {rest}::set_bit({bit}) %if and(bit_clear({bit}), ne(_, 0x0))\n  | {member} {rest}::set_bit({bit}) %if eq(_, 0x0)")
            });
            if members.is_empty() { format!(": {close}") } else { format!("::_ : {close}{}", more.collect::<String>()) }
        });
        Some(self.rule(|_| format!(": {open} {rest}{}", if members.is_empty() { "" } else { "::0x0" })))
    }

    pub fn array(
        &mut self,
        keywords: &Map<String, Value>,
        between: &str,
        item: impl FnOnce(&mut Self, &Value) -> String,
    ) -> Option<String> {
        let items = keywords
            .get("items")
            .filter(|items| items.is_object() && only(keywords, &["type", "items", "minItems", "maxItems"]))?;
        let bound = |keyword: &str| keywords.get(keyword).map_or(Some(None), |bound| bound.as_u64().map(Some));
        let (least, most) = (bound("minItems")?.unwrap_or(0), bound("maxItems")?);
        if most.is_some_and(|most| most < least.max(2)) {
            return None;
        }
        let item = item(self, items);
        let repeats =
            format!("{{{},{}}}", least.saturating_sub(1), most.map_or_else(String::new, |most| (most - 1).to_string()));
        Some(self.rule(|_| {
            format!(": \"[\" ({item} (\"{between}\" {item}){repeats}){} \"]\"", if least == 0 { "?" } else { "" })
        }))
    }
}
