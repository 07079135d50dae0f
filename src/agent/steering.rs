//! The tools that steer the loop instead of touching the workspace.

use super::calls::{failure, result_of};
use super::delegating::{self, DELEGATE};
use super::halt::HandBack;
use super::kit::{LOAD_TOOLS, LoadTools, USE_SKILL};
use super::prompt;
use super::recalling::{self, RECALL};
use super::remembering::{self, REMEMBER};
use super::run::Run;
use crate::protocol::{Call, Event, Plan, PlanStep, Progress, Status, ToolResult, ToolSpec};
use crate::tools::{spec_of, validate};
use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;

pub const ASK: &str = "ask_user";
pub const PLAN: &str = "plan";

/// Ask the user for a fact that the task needs and no file has. Never invent one.
#[derive(Deserialize, JsonSchema)]
struct AskUser {
    #[schemars(length(min = 1, max = 300))]
    question: String,
}

/// For work of several steps, set out a short plan first. Call again to mark steps done or to revise it.
#[derive(Deserialize, JsonSchema)]
struct SetPlan {
    #[schemars(length(min = 1, max = 10))]
    steps: Vec<Step>,
}

#[derive(Deserialize, JsonSchema)]
struct Step {
    #[schemars(length(min = 1, max = 200))]
    text: String,
    /// The numbers of earlier steps that it needs
    #[serde(default)]
    after: Vec<usize>,
    #[serde(default)]
    done: bool,
}

pub fn ask_spec() -> ToolSpec {
    spec_of::<AskUser>(ASK)
}

pub fn plan_spec() -> ToolSpec {
    spec_of::<SetPlan>(PLAN)
}

impl Run<'_> {
    /// The result of a steering call, and the hand-back if it leaves a question open. Nothing for any other call.
    pub fn steer(&mut self, call: &Call) -> Result<Option<(ToolResult, Option<HandBack>)>> {
        Ok(Some(match call.name.as_str() {
            RECALL => (result_of(arguments(&recalling::spec(), call).and_then(|query| self.recall(query))), None),
            REMEMBER => (result_of(arguments(&remembering::spec(), call).and_then(|text| self.remember(text))), None),
            LOAD_TOOLS => (
                result_of(arguments(&spec_of::<LoadTools>(LOAD_TOOLS), call).and_then(|names| self.load_tools(names))),
                None,
            ),
            USE_SKILL => {
                (result_of(arguments(&self.agent.kit.skill_spec(), call).and_then(|name| self.use_skill(name))), None)
            }
            DELEGATE => (
                result_of(
                    arguments(&delegating::spec(&self.agent.kit.guides.roles), call)
                        .and_then(|task| self.delegate(task)),
                ),
                None,
            ),
            ASK => match arguments(&ask_spec(), call) {
                Ok(AskUser { question }) => self.ask_user(question),
                Err(error) => (failure(error), None),
            },
            PLAN => match read_plan(call) {
                Ok(plan) => {
                    let next = plan.steps.iter().find(|step| step.status == Progress::Pending);
                    let text =
                        next.map_or_else(|| "Every step is done.".into(), |step| format!("Noted. Next: {}", step.text));
                    self.emit(Event::Plan(plan))?;
                    (ToolResult::new(Status::Ok, text), None)
                }
                Err(error) => (failure(error), None),
            },
            _ => return Ok(None),
        }))
    }

    fn ask_user(&mut self, question: String) -> (ToolResult, Option<HandBack>) {
        match self.agent.policy.approver.as_mut().and_then(|user| user.answer(&question)) {
            Some(answer) => (ToolResult::new(Status::Ok, answer), None),
            None => {
                let hand_back =
                    HandBack::new("only you can supply a fact", question, "give the answer as the next task");
                (ToolResult::new(Status::Error, prompt::UNANSWERED), Some(hand_back))
            }
        }
    }
}

fn arguments<T: DeserializeOwned>(spec: &ToolSpec, call: &Call) -> Result<T> {
    validate(spec, call)?;
    Ok(T::deserialize(&call.arguments)?)
}

fn read_plan(call: &Call) -> Result<Plan> {
    let mut plan = Plan::default();
    for (number, Step { text, after, done }) in (1..).zip(arguments::<SetPlan>(&plan_spec(), call)?.steps) {
        ensure!(
            after.iter().all(|needed| (1..number).contains(needed)),
            "step {number} can only come after earlier steps, counted from 1"
        );
        plan.steps.push(PlanStep { text, after, status: if done { Progress::Done } else { Progress::Pending } });
    }
    Ok(plan)
}
