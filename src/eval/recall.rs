//! How well the memory finds what a query is about, and how well it keeps quiet.

use crate::memory::{Entry, Kind, Memory, Method};
use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::{BTreeMap, HashMap};
use std::time::Instant;

pub const BUILT_IN: &str = include_str!("../../evals/recall.jsonl");
const VERSION: u64 = 1;
const TOP: usize = 5;

#[derive(Deserialize)]
struct Query {
    query: String,
    /// Empty, for a query that should recall nothing.
    relevant: Vec<Value>,
    kind: Option<String>,
    set: Option<String>,
}

pub struct Suite {
    /// Each with its id. With none, the queries are about the user's own memories.
    memories: Vec<(String, String)>,
    queries: Vec<Query>,
}

#[derive(Debug, Default, Serialize)]
pub struct Scores {
    pub queries: usize,
    /// Recall@5 with keywords and meaning together, and with each alone.
    pub recall: f64,
    pub keywords: f64,
    pub meaning: f64,
    /// The share of queries for which a relevant memory passes the threshold, and would reach the agent.
    pub recalled: f64,
    pub unrelated_queries: usize,
    /// The share of those that recall anything.
    pub false_recall: f64,
    /// The mean time to recall, once the query is embedded.
    pub search_ms: f64,
}

fn id_text(id: &Value) -> String {
    id.as_str().map_or_else(|| id.to_string(), Into::into)
}

impl Suite {
    /// Whether the first line is one of such a suite.
    pub fn is_one(text: &str) -> bool {
        let first =
            text.lines().find(|line| !line.trim().is_empty()).and_then(|line| serde_json::from_str::<Value>(line).ok());
        first.is_some_and(|line| {
            line["format"] == "sconce-recall" || line["memory"].is_string() || line["query"].is_string()
        })
    }

    pub fn parse(text: &str) -> Result<Self> {
        let mut suite = Self { memories: Vec::new(), queries: Vec::new() };
        for (number, line) in (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()) {
            suite.add(line).with_context(|| format!("line {number}"))?;
        }
        ensure!(!suite.queries.is_empty(), "it holds no query");
        Ok(suite)
    }

    fn add(&mut self, line: &str) -> Result<()> {
        let line: Value = serde_json::from_str(line)?;
        match (line["version"].as_u64(), line["memory"].as_str()) {
            (Some(version), _) => crate::files::check_version(version, VERSION)?,
            (_, Some(_)) if line["id"].is_null() => bail!("a memory needs an `id`"),
            (_, Some(text)) => self.memories.push((id_text(&line["id"]), text.into())),
            _ => self.queries.push(serde_json::from_value(line)?),
        }
        Ok(())
    }

    pub fn has_memories(&self) -> bool {
        !self.memories.is_empty()
    }

    /// Adds the suite's memories, and gives the id that each has in `memory`.
    pub fn fill(&self, memory: &Memory) -> Result<HashMap<String, i64>> {
        if !self.has_memories() {
            return Ok(memory.list()?.into_iter().map(|entry| (entry.id.to_string(), entry.id)).collect());
        }
        let ids = memory
            .add_all(&self.memories.iter().map(|(_, text)| Entry::new(text, None, "suite")).collect::<Vec<_>>())?;
        Ok(self.memories.iter().map(|(name, _)| name.clone()).zip(ids).collect())
    }

    /// By set, and by `set/kind`.
    pub fn score(
        &self,
        memory: &Memory,
        ids: &HashMap<String, i64>,
        workspace: Option<&str>,
    ) -> Result<BTreeMap<String, Scores>> {
        let mut groups: BTreeMap<String, Scores> = BTreeMap::new();
        for case in &self.queries {
            let known = |id: &Value| {
                ids.get(&id_text(id))
                    .copied()
                    .with_context(|| format!("the query `{}` names {id}, which is no memory's id", case.query))
            };
            let (relevant, query) = (
                case.relevant.iter().map(known).collect::<Result<Vec<_>>>()?,
                memory.query(&case.query, Kind::Memory)?,
            );
            let found = |method: Method| {
                let hits = memory.search(&query, Kind::Memory, workspace, method, TOP)?;
                anyhow::Ok(
                    hits.iter().filter(|hit| relevant.contains(&hit.entry.id)).count() as f64
                        / relevant.len().clamp(1, TOP) as f64,
                )
            };
            let shares = [
                found(Method::Both)?,
                found(Method::Keywords)?,
                if memory.embedder.is_some() { found(Method::Meaning)? } else { 0.0 },
            ];
            let started = Instant::now();
            let recalled = memory.recall(&query, Kind::Memory, workspace, TOP)?;
            let (elapsed, set) = (started.elapsed(), case.set.as_deref().unwrap_or("all"));
            for name in [set.into()]
                .into_iter()
                .chain(case.kind.iter().filter(|_| !relevant.is_empty()).map(|kind| format!("{set}/{kind}")))
            {
                let sums = groups.entry(name).or_default();
                sums.search_ms += elapsed.as_secs_f64() * 1e3;
                if relevant.is_empty() {
                    sums.unrelated_queries += 1;
                    sums.false_recall += f64::from(!recalled.is_empty());
                } else {
                    sums.queries += 1;
                    (sums.recall, sums.keywords, sums.meaning) =
                        (sums.recall + shares[0], sums.keywords + shares[1], sums.meaning + shares[2]);
                    sums.recalled += f64::from(recalled.iter().any(|entry| relevant.contains(&entry.id)));
                }
            }
        }
        for scores in groups.values_mut() {
            let mean = |sum: &mut f64, count: usize| *sum = (*sum / count.max(1) as f64 * 1e3).round() / 1e3;
            [&mut scores.recall, &mut scores.keywords, &mut scores.meaning, &mut scores.recalled]
                .into_iter()
                .for_each(|sum| mean(sum, scores.queries));
            mean(&mut scores.false_recall, scores.unrelated_queries);
            mean(&mut scores.search_ms, scores.queries + scores.unrelated_queries);
        }
        Ok(groups)
    }
}
