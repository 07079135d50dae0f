//! Figures over finished tasks, and the signs that something has got worse.

use super::Episode;
use crate::protocol::{Outcome, Status};
use crate::units::rounded;
use serde::Serialize;
use std::collections::BTreeMap;

/// The latest tasks, which are compared with all before them. With fewer than the first, a drop may be chance.
const RECENT_TASKS: [usize; 2] = [5, 10];
const RECALL_DROP: f64 = 0.03;

#[derive(Default, Serialize)]
pub struct Stats {
    pub outcomes: BTreeMap<&'static str, usize>,
    pub calls_per_task: f64,
    /// The share of tasks with at least one call.
    pub tool_call_rate: f64,
    /// The share of prompt tokens that needed no computing.
    pub cache_reuse: f64,
    pub tools: BTreeMap<String, ToolStats>,
    pub warnings: Vec<String>,
    pub tasks: Vec<TaskStats>,
}

#[derive(Default, Serialize)]
pub struct ToolStats {
    pub calls: usize,
    pub errors: usize,
    pub denied: usize,
}

#[derive(Serialize)]
pub struct TaskStats {
    pub session: String,
    pub task: String,
    pub outcome: &'static str,
    pub steps: usize,
    pub calls: usize,
    /// All that the model wrote.
    pub tokens: usize,
    pub seconds: f64,
}

fn ratio(part: usize, whole: usize) -> f64 {
    rounded(part as f64 / whole.max(1) as f64)
}

fn calls_per_task(tasks: &[TaskStats]) -> f64 {
    ratio(tasks.iter().map(|task| task.calls).sum(), tasks.len())
}

impl Stats {
    /// `episodes` are in order of time. `recall` has each suite's name, latest Recall@5 and best one.
    pub fn of(episodes: Vec<Episode>, recall: &[(String, f64, f64)]) -> Self {
        let (mut stats, mut reused, mut prompted) = (Self::default(), 0, 0);
        for Episode { session, task, calls, outcome, steps, seconds, usage, .. } in episodes {
            *stats.outcomes.entry(Outcome::name(outcome)).or_default() += 1;
            if outcome.is_none() {
                continue;
            }
            for tried in &calls {
                let tool = stats.tools.entry(tried.call.name.clone()).or_default();
                tool.calls += 1;
                tool.errors += usize::from(tried.status == Some(Status::Error));
                tool.denied += usize::from(tried.status == Some(Status::Denied));
            }
            (reused, prompted) = (reused + usage.reused_tokens, prompted + usage.prompt_tokens);
            let tokens = usage.generated_tokens + usage.side_tokens;
            stats.tasks.push(TaskStats {
                session,
                task,
                outcome: Outcome::name(outcome),
                steps,
                calls: calls.len(),
                tokens,
                seconds,
            });
        }
        let tasks = &stats.tasks;
        (stats.calls_per_task, stats.cache_reuse) = (calls_per_task(tasks), ratio(reused, prompted));
        stats.tool_call_rate = ratio(tasks.iter().filter(|task| task.calls > 0).count(), tasks.len());
        let has_dropped = |recent: usize| {
            let (earlier, latest) =
                tasks.split_at(tasks.len().checked_sub(recent).filter(|earlier| *earlier >= recent)?);
            let (before, now) = (calls_per_task(earlier), calls_per_task(latest));
            // A shorter run of tasks has to show a steeper fall.
            (before >= 0.5 && now < before * recent as f64 / 20.0).then(|| {
                format!("the last {recent} tasks made {now} tool calls each, against {before} before; the model may have begun to guess")
            })
        };
        stats.warnings.extend(RECENT_TASKS.into_iter().rev().find_map(has_dropped));
        for (suite, latest, best) in recall.iter().filter(|(_, latest, best)| best - latest > RECALL_DROP) {
            stats.warnings.push(format!(
                "Recall@5 on {suite} has dropped to {latest:.2} from {best:.2}; see `sconce eval {suite}`"
            ));
        }
        stats
    }
}
