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
    pub fn new(json: Value) -> Result<Self> {
        let (size, depth) = (json.to_string().len(), depth(&json));
        ensure!(size <= MOST_BYTES, "the schema has {size} bytes, and the limit is {MOST_BYTES}; simplify it");
        ensure!(depth <= DEEPEST, "the schema is nested {depth} deep, and the limit is {DEEPEST}; flatten it");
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
}

/// A schema as others write it, in today's dialect. A pattern that only JavaScript can read is dropped.
pub fn modernised(mut schema: Value) -> Value {
    let is_old = schema["$schema"].as_str().is_some_and(|dialect| dialect.contains("draft-0"));
    super::json_rules::for_each_schema(&mut schema, &mut |keywords| {
        keywords.retain(|keyword, value| match keyword.as_str() {
            "const" | "default" => true,
            "pattern" => jsonschema::validator_for(&serde_json::json!({"pattern": value})).is_ok(),
            _ => !value.is_null(),
        });
        if is_old {
            return;
        }
        if keywords.get("items").is_some_and(Value::is_array) {
            for (old, new) in [("items", "prefixItems"), ("additionalItems", "items")] {
                keywords.shift_remove(old).map(|value| keywords.insert(new.into(), value));
            }
        }
        for (exclusive, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
            if keywords.get(exclusive).is_some_and(Value::is_boolean)
                && keywords.shift_remove(exclusive) == Some(true.into())
            {
                keywords.shift_remove(bound).map(|value| keywords.insert(exclusive.into(), value));
            }
        }
    });
    schema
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

#[test]
fn a_loosely_written_schema_keeps_its_meaning() {
    let schema = Schema::new(modernised(serde_json::json!({"required": null, "properties": {
        "pair": {"type": "array", "items": [{"type": "string"}, {"type": "integer"}], "description": null},
        "size": {"minimum": 0, "exclusiveMinimum": true},
        "code": {"pattern": "^[\\w-.]{2}$"},
    }})))
    .unwrap();
    let fits = |text: &str| schema.check(&serde_json::from_str(text).unwrap()).is_ok();
    assert!(
        fits(r#"{"pair": ["a", 1], "size": 1, "code": "ab"}"#) && !fits(r#"{"pair": [1]}"#) && !fits(r#"{"size": 0}"#)
    );
}
