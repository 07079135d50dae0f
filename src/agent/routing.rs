//! Skills, roles and external tools: loading them, and choosing them for a model that would not.

use super::action::Action;
use super::delegating::DELEGATE;
use super::goal::Kind;
use super::halt::HandBack;
use super::kit::{LOAD_TOOLS, LoadTools, USE_SKILL, UseSkill};
use super::prompt;
use super::run::{Run, paragraphs};
use crate::chat::Form;
use crate::config::Aid;
use crate::memory::terms::{Terms, stem};
use crate::protocol::{Call, Event, Reply, Status, ToolSpec};
use crate::python_json::spaced;
use crate::tools::Guide;
use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use std::collections::HashSet;

const CANDIDATES: usize = 4;
const ASKING: [&str; 7] = ["ask", "have", "let", "use", "get", "tell", "send"];

fn stems(text: &str) -> HashSet<String> {
    Terms::of(&text.replace('_', " ")).all.iter().map(|term| stem(term).into()).collect()
}

/// The few that share the most words with `text`, each with its score. A word of the name counts double.
fn likeliest(tools: impl Iterator<Item = ToolSpec>, text: &str) -> Vec<(usize, ToolSpec)> {
    let wanted = stems(text);
    let shared = |text: &str| stems(text).intersection(&wanted).count();
    let mut scored: Vec<_> = tools
        .map(|tool| (2 * shared(&tool.name) + shared(&crate::units::brief(&tool.description, 200)), tool))
        .collect();
    scored.sort_by_key(|(score, tool)| (std::cmp::Reverse(*score), tool.name.len()));
    scored.truncate(CANDIDATES);
    scored
}

/// What a text asks of the role that it begins by naming.
fn addressed<'a>(text: &'a str, role: &str) -> Option<&'a str> {
    let (verb, rest) = text.trim_start_matches("Please ").split_once(' ')?;
    let rest = rest
        .trim_start_matches("the ")
        .strip_prefix(role)
        .filter(|rest| rest.starts_with([' ', ':', ',']) && ASKING.contains(&&*verb.to_lowercase()))?;
    Some(rest.trim_start_matches([' ', ':', ',']).trim_start_matches("agent ").trim_start_matches("to "))
}

impl Run<'_> {
    pub fn load_tools(&mut self, LoadTools { names }: LoadTools) -> Result<String> {
        let all = || {
            self.agent.kit.external.iter().map(|tool| tool.spec.clone()).filter(|tool| self.agent.may_use(&tool.name))
        };
        let find = |name: &String| match all()
            .find(|tool| tool.name == *name || tool.name.ends_with(&format!("__{name}")))
        {
            Some(tool) => vec![tool],
            None => likeliest(all(), name).into_iter().filter(|(score, _)| *score > 0).map(|(_, tool)| tool).collect(),
        };
        let found: Vec<_> = names.iter().flat_map(find).collect();
        ensure!(!found.is_empty(), "no tool has such a name or words");
        self.agent.loaded.extend(found.iter().map(|tool| tool.name.clone()));
        Ok(found.iter().map(spaced).collect::<Vec<_>>().join("\n"))
    }

    pub fn use_skill(&self, UseSkill { name }: UseSkill) -> Result<String> {
        let skill =
            self.agent.kit.guides.skills.iter().find(|skill| skill.name == name).context("there is no such skill")?;
        Ok(skill.located(self.environment().workspace.root()))
    }

    /// The answer, if the task is `/NAME` and more, for a skill or a role.
    pub fn invoke(&mut self, plans_first: bool) -> Option<Result<String>> {
        let command = self.task.strip_prefix('/').filter(|_| self.agent.delegation.is_none())?;
        let (name, request) = command.split_once(char::is_whitespace).unwrap_or((command, ""));
        let guides = &self.agent.kit.guides;
        match guides.skills.iter().find(|skill| skill.name == name).cloned() {
            _ if plans_first && self.agent.kit.has_guide(name) => {
                Some(Err(anyhow::anyhow!("a skill or role can't be planned first; drop --plan")))
            }
            Some(skill) => Some(self.follow(&skill, request.trim())),
            None => guides.roles.iter().any(|role| role.name == name).then(|| self.hand_over(name, request.trim())),
        }
    }

    /// The answer, if a role, a skill or an external tool is what `text` needs.
    pub fn route(&mut self, text: &str) -> Result<Option<String>> {
        if !self.agent.has(Aid::Narrowing) {
            return Ok(None);
        }
        let kit = self.agent.kit.clone();
        let asked = kit.guides.roles.iter().find_map(|role| Some((role, addressed(text, &role.name)?)));
        if let Some((role, request)) = asked.filter(|_| self.agent.delegation.is_none()) {
            return self.hand_over(&role.name, request).map(Some);
        }
        let skills = kit.guides.skills.iter().map(|skill| ToolSpec {
            name: skill.name.clone(),
            description: skill.description.clone(),
            parameters: Value::Null,
        });
        let all = kit
            .external
            .iter()
            .map(|tool| tool.spec.clone())
            .filter(|tool| self.agent.may_use(&tool.name))
            .chain(skills);
        let is_named = |tool: &ToolSpec| {
            let own = tool.name.rsplit("__").next().unwrap_or_default();
            text.contains(&tool.name) && tool.name.contains(['_', '-'])
                || own.contains(['_', '-']) && text.contains(own) && !kit.is_taken(own)
        };
        let mut chosen = all.clone().filter(is_named).max_by_key(|tool| tool.name.len()).map(|tool| tool.name);
        let mut is_doubtful = false;
        if chosen.is_none() {
            // The built-in tools serve better for the workspace's own files, unless the task names a server.
            let (on_files, words) = (kit.has_files && !self.mentions(text).files.is_empty(), stems(text));
            let may_fit = |tool: &ToolSpec| {
                !on_files
                    || !kit.external(&tool.name).is_some_and(|_| {
                        tool.name.split_once("__").is_some_and(|(server, _)| !stems(server).is_subset(&words))
                    })
            };
            let scored = likeliest(all.filter(may_fit), text);
            let likely: Vec<_> = scored
                .iter()
                .filter(|(score, _)| *score >= 2 || !kit.has_files)
                .map(|(_, tool)| tool.clone())
                .collect();
            if !likely.is_empty() {
                let question = likely.iter().map(ToolSpec::signature).collect::<String>()
                    + "Request: "
                    + &crate::units::brief(text, 600);
                let options: Vec<_> = likely.iter().map(|tool| tool.name.as_str()).chain(["none"]).collect();
                chosen = self.ask("fit", &question, Form::choice("Tool:", &options), 60)?.filter(|name| name != "none");
            }
            // With nothing else to try, the model gets a second look, at the tool's whole description.
            is_doubtful = chosen.is_none() && !kit.has_files;
            chosen =
                chosen.or(scored.into_iter().find(|(score, _)| is_doubtful && *score > 0).map(|(_, tool)| tool.name));
        }
        if let Some(skill) = kit.guides.skills.iter().find(|skill| Some(&skill.name) == chosen.as_ref()) {
            return self.follow(skill, text).map(Some);
        }
        let Some(tool) = chosen else {
            return (!kit.has_files).then(|| self.pursue(self.goal(text, Kind::Known(Action::Chat)))).transpose();
        };
        if kit.defers(&self.agent.settings.scaffolding) {
            self.call_for_model(text, LOAD_TOOLS, json!({"names": [tool]}))?;
        }
        let mut goal = self.goal(text, Kind::Known(Action::Use));
        goal.tool = Some(tool);
        goal.doubts.extend(is_doubtful.then_some("fit"));
        match self.pursue(goal)? {
            answer if answer == prompt::NO_TOOL => self.answer_without_tools(text).map(Some),
            answer => Ok(Some(answer)),
        }
    }

    /// In a fresh context, since a small model that has refused in this one goes on about its tools.
    fn answer_without_tools(&mut self, text: &str) -> Result<String> {
        let question = paragraphs([self.recalled.clone(), format!("Question: {text}")]);
        let answer = self.ask("read", &question, Form::Text, self.agent.settings.limits.reply_tokens)?;
        let text = answer.ok_or_else(|| HandBack::stuck("no tool fits the task", "a tool for it"))?;
        self.note(prompt::ANSWER_ANYWAY)?;
        self.emit(Event::Text { text: text.clone() })?;
        self.emit(Event::Reply(Reply { text: text.clone(), ..Reply::default() }))?;
        Ok(text)
    }

    /// Gives the result's text, or hands the task back with it.
    fn call_for_model(&mut self, text: &str, tool: &str, arguments: Value) -> Result<String> {
        self.step_for(&self.goal(text, Kind::Unknown), vec![Call { name: tool.into(), arguments }])?;
        let result = self.ledger.entries.last().context("the call has no result")?.result.clone();
        if result.status == Status::Ok {
            Ok(result.content)
        } else {
            Err(HandBack::stuck(format!("{tool} failed"), crate::units::brief(&result.content, 300)).into())
        }
    }

    fn hand_over(&mut self, role: &str, request: &str) -> Result<String> {
        self.call_for_model(request, DELEGATE, json!({"role": role, "task": request}))
    }

    /// For a small model the skill's words become the task, since that is all that it heeds.
    fn follow(&mut self, skill: &Guide, request: &str) -> Result<String> {
        let body = self.call_for_model(request, USE_SKILL, json!({"name": skill.name}))?;
        let text = if body.contains("$ARGUMENTS") {
            body.replace("$ARGUMENTS", request)
        } else {
            format!("{body}\n{request}")
        };
        let kind = self.triage(text.trim())?;
        let is_enough = !self.agent.has(Aid::Narrowing) && !body.contains("$ARGUMENTS");
        self.note(prompt::task(&if is_enough { format!("Follow that skill. {request}") } else { text.trim().into() }))?;
        self.pursue(self.goal(text.trim(), kind))
    }

    /// Gives the arguments of each failed call from `first` on to its tool's fallback, once.
    pub fn fallbacks(&self, first: usize) -> Vec<Call> {
        let failed = self.ledger.entries[first..].iter().filter(|entry| entry.result.status == Status::Error);
        let calls = failed.filter_map(|entry| {
            Some(Call {
                name: self.agent.kit.external(&entry.call.name)?.fallback.clone()?,
                arguments: entry.call.arguments.clone(),
            })
        });
        calls.filter(|call| self.ledger.entries.iter().all(|entry| entry.call != *call)).collect()
    }
}
