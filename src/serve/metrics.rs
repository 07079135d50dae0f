//! Counters, in Prometheus's text format.

use crate::protocol::Usage;
use std::collections::BTreeMap;

#[derive(Default)]
pub struct Metrics {
    pub responses: BTreeMap<u16, u64>,
    pub cancelled: u64,
    pub usage: Usage,
}

impl Metrics {
    pub fn text(&self, in_flight: usize) -> String {
        let family = |name: &str, kind: &str, help: &str, samples: Vec<(String, f64)>| {
            let lines: String =
                samples.iter().map(|(labels, value)| format!("sconce_{name}{labels} {value}\n")).collect();
            format!("# HELP sconce_{name} {help}\n# TYPE sconce_{name} {kind}\n{lines}")
        };
        let one =
            |name: &str, kind: &str, help: &str, value: f64| family(name, kind, help, vec![(String::new(), value)]);
        let by_status =
            self.responses.iter().map(|(status, count)| (format!("{{status=\"{status}\"}}"), *count as f64));
        let Usage { prompt_tokens, reused_tokens, generated_tokens, prefill_ms, decode_ms, .. } = self.usage;
        [
            family("requests_total", "counter", "Responses, by status.", by_status.collect()),
            one("requests_cancelled_total", "counter", "Requests whose client left.", self.cancelled as f64),
            one("requests_in_flight", "gauge", "Requests that are running or waiting.", in_flight as f64),
            one("prompt_tokens_total", "counter", "Tokens of prompts.", prompt_tokens as f64),
            one("cached_tokens_total", "counter", "Tokens of prompts that came from the cache.", reused_tokens as f64),
            one("generated_tokens_total", "counter", "Tokens written.", generated_tokens as f64),
            one("prefill_seconds_total", "counter", "Time until each request's first token.", prefill_ms / 1e3),
            one("decode_seconds_total", "counter", "Time after each request's first token.", decode_ms / 1e3),
        ]
        .concat()
    }
}
