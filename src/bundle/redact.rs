//! Settings without their secrets.

use crate::memory::secrets;
use serde_json::Value;

/// All under these is taken for a secret, unless it only names a variable.
const SECRET_KEYS: [&str; 3] = ["env", "headers", "endpoint_key"];
const SECRET_FLAGS: [&str; 5] = ["key", "token", "secret", "password", "auth"];

/// Empties each secret, and adds where it stood to `removed`.
pub fn redact(value: &mut Value, place: &str, is_secret: bool, removed: &mut Vec<String>) {
    let names_one = |word: &str| SECRET_FLAGS.iter().any(|flag| word.to_lowercase().contains(flag));
    match value {
        Value::String(text) => {
            let is_reference = text
                .trim_start_matches("Bearer ")
                .strip_prefix("${")
                .is_some_and(|rest| rest.ends_with('}') && !rest.contains(":-"));
            let has_one = secrets::holds_one(text)
                || text
                    .split_once(['=', ':'])
                    .is_some_and(|(name, value)| names_one(name) && !name.contains(' ') && !value.contains("${"))
                || text.contains('?')
                    && names_one(text.rsplit('?').next().unwrap_or_default())
                    && text.starts_with("http")
                    && !text.contains("${");
            if (is_secret || has_one) && !is_reference && !text.is_empty() {
                text.clear();
                removed.push(place.into());
            }
        }
        Value::Array(items) => {
            let mut follows_flag = false;
            for item in items {
                let is_flag =
                    item.as_str().is_some_and(|word| word.starts_with('-') && !word.contains('=') && names_one(word));
                redact(item, place, is_secret || std::mem::replace(&mut follows_flag, is_flag), removed);
            }
        }
        Value::Object(members) => {
            for (key, member) in members.iter_mut().filter(|(key, _)| !["schema", "rule"].contains(&key.as_str())) {
                redact(member, &format!("{place} {key}"), is_secret || SECRET_KEYS.contains(&key.as_str()), removed);
            }
        }
        _ => {}
    }
}
