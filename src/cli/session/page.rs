//! A session as one web page. It has no script, loads nothing, and the template escapes all that it is given.

use super::timeline;
use crate::journal::Session;
use crate::protocol::{Event, Usage};
use anyhow::Result;
use minijinja::value::Serde;
use serde_json::{Value, json};

/// Each part with its share of the whole.
fn shares(parts: &[(&str, f64)]) -> Vec<Value> {
    let whole: f64 = parts.iter().map(|(_, amount)| amount).sum();
    parts
        .iter()
        .map(|(name, amount)| json!({"name": name, "amount": amount, "percent": 100.0 * amount / whole.max(1e-9)}))
        .collect()
}

pub fn write(session: &Session) -> Result<String> {
    let (mut usage, mut in_tools, mut waiting) = (Usage::default(), 0.0, 0.0);
    for (index, event) in session.events.iter().enumerate() {
        let since_last = session.times[index].duration_since(session.times[index.saturating_sub(1)]).as_secs_f64();
        match event.unnested().0 {
            Event::Step { usage: step, .. } => usage += *step,
            Event::ToolResult { .. } | Event::Check { .. } => in_tools += since_last,
            Event::Approval { .. } => waiting += since_last,
            _ => {}
        }
    }
    let time = [
        ("reading prompts", usage.prefill_ms / 1e3),
        ("writing", usage.decode_ms / 1e3),
        ("tools", in_tools),
        ("waiting for you", waiting),
    ];
    let tokens = [
        ("reused", usage.reused_tokens),
        ("read", usage.prompt_tokens.saturating_sub(usage.reused_tokens)),
        ("written", usage.generated_tokens),
        ("written aside", usage.side_tokens),
    ];
    let facts = json!({
        "header": session.header, "items": timeline::items(session),
        "time": shares(&time), "tokens": shares(&tokens.map(|(name, count)| (name, count as f64))),
    });
    Ok(minijinja::Environment::new().render_named_str("page.html", include_str!("page.html"), Serde(facts))?)
}
