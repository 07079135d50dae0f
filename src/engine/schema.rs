//! JSON Schemas: checking values against them.

use anyhow::{Result, anyhow};
use serde_json::Value;

/// A schema that is itself valid.
pub struct Schema {
    json: Value,
    validator: jsonschema::Validator,
}

impl Schema {
    pub fn new(json: Value) -> Result<Self> {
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

fn describe(error: &jsonschema::ValidationError) -> String {
    let place = error.instance_path().to_string();
    let reason = crate::units::brief(&error.to_string(), 300);
    if place.is_empty() { format!(": {reason}") } else { format!(" at {place}: {reason}") }
}
