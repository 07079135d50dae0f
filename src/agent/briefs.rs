//! The instructions and examples that each kind of side question comes after.

use crate::chat::Brief;
use anyhow::{Context, Result};
use std::collections::HashMap;
use std::sync::LazyLock;

const FILES: [&str; 5] = [
    include_str!("briefs/desk.toml"),
    include_str!("briefs/task.toml"),
    include_str!("briefs/answers.toml"),
    include_str!("briefs/details.toml"),
    include_str!("briefs/session.toml"),
];

static BRIEFS: LazyLock<HashMap<String, Brief>> =
    LazyLock::new(|| toml::from_str(&FILES.concat()).expect("the built-in briefs are valid"));

/// A journal can name one that this release does not have.
pub fn named(name: &str) -> Result<&'static Brief> {
    BRIEFS.get(name).with_context(|| format!("there is no side question `{name}`"))
}
