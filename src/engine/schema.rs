//! JSON Schemas: checking values against them.

use anyhow::{Result, anyhow, ensure};
use serde_json::Value;

const MOST_BYTES: usize = 256_000;
const DEEPEST: usize = 64;

/// A schema that is itself valid.
pub struct Schema {
    json: Value,
    validator: jsonschema::Validator,
}

impl Schema {
    /// Takes it as others write it, too.
    pub fn new(json: Value) -> Result<Self> {
        let (size, depth) = (json.to_string().len(), depth(&json));
        ensure!(size <= MOST_BYTES, "the schema has {size} bytes, and the limit is {MOST_BYTES}; simplify it");
        ensure!(depth <= DEEPEST, "the schema is nested {depth} deep, and the limit is {DEEPEST}; flatten it");
        let json = super::modernised(json);
        let validator =
            jsonschema::validator_for(&json).map_err(|error| anyhow!("the schema is invalid{}", describe(&error)))?;
        Ok(Self { json, validator })
    }

    pub fn json(&self) -> &Value {
        &self.json
    }

    pub fn check(&self, value: &Value) -> Result<()> {
        self.validator.validate(value).map_err(|error| anyhow!("the value does not fit the schema{}", describe(&error)))
    }

    pub fn check_text(&self, text: &str) -> Result<()> {
        self.check(&serde_json::from_str(text)?)
    }
}

/// Whether a schema has lists, and says of each how long it may be.
pub fn bounds_its_lists(schema: &Value) -> bool {
    let mut are_bounded = Vec::new();
    super::json_rules::for_each_schema(&mut super::modernised(schema.clone()), &mut |keywords| {
        if keywords.contains_key("items") || keywords.get("type").is_some_and(|kind| kind == "array") {
            are_bounded.push(keywords.contains_key("maxItems"));
        }
    });
    !are_bounded.is_empty() && !are_bounded.contains(&false)
}

fn depth(value: &Value) -> usize {
    let inner = value
        .as_array()
        .into_iter()
        .flatten()
        .chain(value.as_object().into_iter().flat_map(|members| members.values()));
    inner.map(|inner| depth(inner) + 1).max().unwrap_or(0)
}

fn describe(error: &jsonschema::ValidationError) -> String {
    let place = error.instance_path().to_string();
    let reason = crate::units::brief(&error.to_string(), 300);
    if place.is_empty() { format!(": {reason}") } else { format!(" at {place}: {reason}") }
}
