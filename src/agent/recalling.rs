//! What the agent gets from long-term memory: memories at a task's start, and more by tool.

use super::action::Action;
use super::goal::{Goal, Kind as GoalKind};
use super::run::Run;
use crate::config::MemoryMode;
use crate::journal::Sessions;
use crate::memory::terms::Terms;
use crate::memory::{Entry, Kind, Memory, Method, search_runs};
use crate::protocol::{Call, Kept, ToolSpec};
use crate::tools::spec_of;
use anyhow::{Context, Result};
use fancy_regex::Regex;
use schemars::JsonSchema;
use sconce_models::embedding::Embedder;
use serde::Deserialize;
use serde_json::json;
use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::LazyLock;

pub const RECALL: &str = "recall";
const MEMORIES: usize = 4;
const PASSAGES: usize = 2;
const RUNS: usize = 2;
const SEARCHED_SESSIONS: usize = 1000;
/// Vectors that are made before a task, of those that are missing. The `memory` commands make all.
const CATCH_UP: usize = 64;

static ABOUT_THE_PAST: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)\b(last time|(earlier|previous|past|last) (run|session|task)s?|(did|have) (you|we) (do|done|try|tried|change|changed))\b|上次|上一次")
        .expect("the pattern is valid")
});

/// Search the user's memories, their ingested documents and past runs. These are not among the files.
#[derive(Deserialize, JsonSchema)]
pub struct Recall {
    #[schemars(length(min = 1, max = 300))]
    query: String,
    only: Option<Store>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Store {
    Memories,
    Documents,
    Runs,
}

pub fn spec() -> ToolSpec {
    let mut spec = spec_of::<Recall>(RECALL);
    spec.parameters["properties"]["only"] = json!({"type": "string", "enum": ["memories", "documents", "runs"]});
    spec
}

type LoadEmbedder = Box<dyn Fn(&Memory) -> Option<Rc<Embedder>>>;

/// The memory and the past sessions. Nothing is opened or loaded until it is needed.
pub struct LongTerm {
    pub mode: MemoryMode,
    path: PathBuf,
    sessions: Sessions,
    load_embedder: LoadEmbedder,
    /// A memory that fails is no reason to fail a task.
    pub(super) warn: Box<dyn Fn(anyhow::Error)>,
    opened: OnceCell<Memory>,
}

impl LongTerm {
    pub fn new(
        mode: MemoryMode,
        path: PathBuf,
        sessions: Sessions,
        load_embedder: LoadEmbedder,
        warn: Box<dyn Fn(anyhow::Error)>,
    ) -> Self {
        Self { mode, path, sessions, load_embedder, warn, opened: OnceCell::new() }
    }

    pub(super) fn memory(&self) -> Result<&Memory> {
        if let Some(memory) = self.opened.get() {
            return Ok(memory);
        }
        let mut memory = Memory::open(&self.path)?;
        memory.embedder = (self.load_embedder)(&memory);
        memory.catch_up(CATCH_UP, |_, _| {})?;
        Ok(self.opened.get_or_init(|| memory))
    }

    /// Nothing, if it holds nothing of this kind.
    fn holding(&self, kind: Kind) -> Result<Option<&Memory>> {
        let has_any = self.path.exists() && Memory::open(&self.path)?.has_any(kind)?;
        has_any.then(|| self.memory()).transpose()
    }
}

impl Run<'_> {
    pub fn scope(&self) -> String {
        self.environment().workspace.root().to_string_lossy().into()
    }

    fn relevant(&self, kind: Kind, text: &str, most: usize) -> Vec<Entry> {
        let Some(long_term) = &self.agent.long_term else { return Vec::new() };
        let recall = |memory: &Memory| memory.recall(&memory.query(text, kind)?, kind, Some(&self.scope()), most);
        long_term
            .holding(kind)
            .and_then(|memory| memory.map_or(Ok(Vec::new()), recall))
            .map_err(&long_term.warn)
            .unwrap_or_default()
    }

    pub fn memories_on(&self, text: &str) -> Vec<Kept> {
        let mut memories = self.relevant(Kind::Memory, text, MEMORIES);
        // Where two disagree and both stayed, a model goes by the last that it reads.
        memories.sort_by_key(|memory| memory.created);
        memories.iter().map(Entry::kept).collect()
    }

    /// The call that a small model would not think of: for a question that past runs or documents answer.
    pub fn recall_for(&self, goal: &mut Goal) -> Option<Call> {
        let is_open = !goal.kind.is_change() && goal.named.files.is_empty() && self.input.is_none();
        let store = match ABOUT_THE_PAST.is_match(&goal.text) {
            _ if self.agent.long_term.is_none() || !self.agent.may_use(RECALL) || goal.kind == GoalKind::Explore => {
                return None;
            }
            Ok(true) if !goal.kind.is_change() && self.agent.state.tasks == 1 => "runs",
            _ if is_open && !goal.kind.is_command() && !self.relevant(Kind::Passage, &goal.text, 1).is_empty() => {
                "documents"
            }
            _ => return None,
        };
        if goal.kind.action().is_some_and(|action| action != Action::Explain) || store == "runs" {
            goal.kind = GoalKind::Known(Action::Find);
        }
        let query: String = goal.text.chars().take(300).collect();
        Some(Call { name: RECALL.into(), arguments: json!({"query": query, "only": store}) })
    }

    pub fn recall(&mut self, Recall { query, only }: Recall) -> Result<String> {
        let (long_term, scope) = (self.agent.long_term.as_ref().context("the memory is turned off")?, self.scope());
        let (wants, mut parts) = (|store: Store| only.is_none_or(|only| only == store), Vec::new());
        if wants(Store::Memories) {
            parts.extend(self.memories_on(&query).iter().map(|memory| format!("[memory]\n{}", memory.text)));
        }
        if let Some(memory) = long_term.holding(Kind::Passage)?.filter(|_| wants(Store::Documents)) {
            let hits = memory.search(
                &memory.query(&query, Kind::Passage)?,
                Kind::Passage,
                Some(&scope),
                Method::Both,
                PASSAGES,
            )?;
            let passages = hits.into_iter().map(|hit| hit.entry).collect::<Vec<_>>();
            parts.extend(
                passages.iter().map(|passage| format!("[{}]\n{}", passage.origin().unwrap_or_default(), passage.text)),
            );
            self.passages.extend(passages);
        }
        if wants(Store::Runs) {
            let mut episodes = long_term.sessions.episodes(SEARCHED_SESSIONS, drop)?;
            let is_own_question = |task: &str| ABOUT_THE_PAST.is_match(task).unwrap_or(false);
            episodes.retain(|episode| {
                Path::new(&episode.workspace) == Path::new(&scope)
                    && episode.session != self.agent.session()
                    && !is_own_question(&episode.task)
            });
            let latest = episodes.last().cloned().filter(|_| only.is_some());
            let mut found = search_runs(episodes, &ABOUT_THE_PAST.replace_all(&query, ""));
            found.extend(latest.filter(|_| found.is_empty()));
            parts.extend(
                found
                    .iter()
                    .take(RUNS)
                    .map(|run| format!("[run of {}]\n{}", run.started.strftime("%F"), run.describe())),
            );
        }
        Ok(if parts.is_empty() { "[Nothing is stored on that.]".into() } else { parts.join("\n\n") })
    }

    /// The passage on which `answer` seems to rest.
    pub fn source_of(&self, answer: &str) -> Option<String> {
        let asked = Terms::of(self.task).all;
        let stated = Terms::of(answer).all;
        let shared = |passage: &Entry| {
            let held = Terms::of(&passage.text).all;
            let (repeated, new): (Vec<_>, Vec<_>) =
                stated.iter().filter(|term| held.contains(term)).partition(|term| asked.contains(term));
            (new.len(), repeated.len())
        };
        let best =
            self.passages.iter().rev().max_by_key(|passage| shared(passage)).filter(|passage| shared(passage).0 > 0)?;
        best.origin().filter(|origin| !answer.contains(origin)).map(|origin| format!("Source: {origin}"))
    }
}
