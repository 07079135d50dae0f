//! The usual `mcpServers` file.

use anyhow::{Context, Result};
use fancy_regex::{Captures, Regex};
use serde::Deserialize;
use serde_json::Value;
use std::collections::BTreeMap;
use std::sync::LazyLock;

/// Other clients have keys of their own, so unknown ones are passed over.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct ServerSettings {
    pub command: Option<String>,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub cwd: Option<String>,
    pub url: Option<String>,
    pub headers: BTreeMap<String, String>,
    disabled: bool,
}

/// Each server by name, or what is wrong with it.
pub fn parse(text: &str) -> Result<Vec<(String, Result<ServerSettings>)>> {
    let file: Value = serde_json::from_str(text).context("it is not JSON")?;
    if file == serde_json::json!({}) {
        return Ok(Vec::new());
    }
    let servers = file["mcpServers"]
        .as_object()
        .or(file["servers"].as_object())
        .context("it has no object named `mcpServers`")?;
    let read = |(name, server): (&String, &Value)| {
        (name.clone(), serde_json::from_value::<ServerSettings>(expanded(server)).map_err(Into::into))
    };
    Ok(servers
        .iter()
        .map(read)
        .filter(|(_, server): &(_, Result<ServerSettings>)| !server.as_ref().is_ok_and(|server| server.disabled))
        .collect())
}

/// With `${NAME}` and `${NAME:-default}` taken from the environment.
fn expanded(value: &Value) -> Value {
    static VARIABLE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}").expect("the pattern is valid"));
    let lookup = |found: &Captures<str>| {
        std::env::var(&found[1]).unwrap_or_else(|_| found.get(2).map_or("", |default| default.as_str()).into())
    };
    match value {
        Value::String(text) => VARIABLE.try_replacen(text.as_str(), 0, lookup).unwrap_or(text.into()).into(),
        Value::Array(items) => items.iter().map(expanded).collect(),
        Value::Object(members) => members.iter().map(|(key, value)| (key.clone(), expanded(value))).collect(),
        // A port among the arguments or variables is often written bare.
        Value::Number(number) => number.to_string().into(),
        other => other.clone(),
    }
}
