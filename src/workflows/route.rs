//! Chooses a role, a skill or an external tool for a model that would not.

use super::request::Request;
use super::{answer, external, looped, path};
use crate::agent::declarations::{DELEGATE, LOAD_TOOLS, USE_SKILL};
use crate::agent::goal::{Goal, Reach};
use crate::agent::halt::HandBack;
use crate::agent::kit::{likeliest, stems};
use crate::agent::run::Run;
use crate::agent::{aside, prompt, step};
use crate::config::Aid;
use crate::protocol::{Call, Message, Status, ToolSpec};
use crate::tools::Guide;
use crate::units::brief;
use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

/// The least score at which a tool is worth asking the model about: a word of its name, or two of its description.
const LIKELY: usize = 2;

/// The answer, if the task is `/NAME` and more, for a skill or a role.
pub fn invoke(run: &mut Run, plans_first: bool) -> Result<Option<String>> {
    let Some(command) = run.task.strip_prefix('/') else { return Ok(None) };
    let (name, request) = command.split_once(char::is_whitespace).unwrap_or((command, ""));
    let kit = run.bench.kit.clone();
    if run.session.delegation.is_some() || !kit.has_guide(name) {
        return Ok(None);
    }
    ensure!(!plans_first, "a skill or role can't be planned first; drop --plan");
    match kit.guides.skills.iter().find(|skill| skill.name == name) {
        Some(skill) => follow(run, skill, request.trim()).map(Some),
        None => hand_over(run, name, request.trim()).map(Some),
    }
}

/// Works on one goal, by whatever suits it.
pub fn tackle(run: &mut Run, text: &str, is_resumed: bool) -> Result<String> {
    if !run.session.settings.scaffolding.leads() {
        return path::perform(run, text, is_resumed);
    }
    if let Some(role) = addressed_role(run, text)? {
        return hand_over(run, &role, text);
    }
    let kit = run.bench.kit.clone();
    match choose_tool(run, text)? {
        Some(name) => match kit.guides.skills.iter().find(|skill| skill.name == name) {
            Some(skill) => follow(run, skill, text),
            None => use_tool(run, text, name, false),
        },
        None if kit.has_files => path::perform(run, text, is_resumed),
        // With nothing else to try, the model gets a second look, at the tool's whole description.
        None => match likeliest(candidates(run).into_iter(), text).into_iter().find(|(score, _)| *score > 0) {
            Some((_, tool)) => use_tool(run, text, tool.name, true),
            None => reply_without_tools(run, text),
        },
    }
}

/// The role that `text` names, if the model takes it to be the one who is asked.
fn addressed_role(run: &mut Run, text: &str) -> Result<Option<String>> {
    let kit = run.bench.kit.clone();
    let words: Vec<_> = text.split(|letter: char| !letter.is_alphanumeric() && !"-_".contains(letter)).collect();
    let named = kit.guides.roles.iter().find(|role| words.iter().any(|word| word.eq_ignore_ascii_case(&role.name)));
    let Some(role) = named.filter(|_| run.may_use(DELEGATE)) else { return Ok(None) };
    let question = format!("Is the helper {} asked to do it, or only mentioned?", role.name);
    Ok(Request::plain(run, text).is(run, &question, ["asked", "only mentioned"])?.then(|| role.name.clone()))
}

/// The external tools, and the skills as if they were tools.
fn candidates(run: &Run) -> Vec<ToolSpec> {
    let kit = &run.bench.kit;
    let tools = kit.external.iter().map(|tool| tool.spec.clone()).filter(|tool| run.may_use(&tool.name));
    let skills = kit.guides.offered_skills().into_iter().map(|skill| ToolSpec {
        name: skill.name,
        description: skill.description,
        parameters: Value::Null,
    });
    tools.chain(skills).collect()
}

/// The candidates that share enough words with `text`.
pub fn likely_tools(run: &Run, text: &str) -> Vec<ToolSpec> {
    let kit = &run.bench.kit;
    let mut all = candidates(run);
    if !all.is_empty() && kit.has_files && !run.mentions(text).files.is_empty() {
        // The built-in tools serve better for the workspace's own files, unless the task names a server.
        let words = stems(text);
        all.retain(|tool| tool.name.split_once("__").is_none_or(|(server, _)| stems(server).is_subset(&words)));
    }
    likeliest(all.into_iter(), text).into_iter().filter(|(score, _)| *score >= LIKELY).map(|(_, tool)| tool).collect()
}

/// The candidate that `text` names, or else the one that the model finds to fit.
fn choose_tool(run: &mut Run, text: &str) -> Result<Option<String>> {
    let kit = run.bench.kit.clone();
    let is_named = |tool: &ToolSpec| {
        let own = tool.name.rsplit("__").next().unwrap_or_default();
        text.contains(&tool.name) && tool.name.contains(['_', '-'])
            || own.contains(['_', '-']) && text.contains(own) && !kit.is_taken(own)
    };
    if let Some(tool) = candidates(run).into_iter().filter(is_named).max_by_key(|tool| tool.name.len()) {
        return Ok(Some(tool.name));
    }
    let likely = match kit.has_files {
        true => likely_tools(run, text),
        false => likeliest(candidates(run).into_iter(), text).into_iter().map(|(_, tool)| tool).collect(),
    };
    if likely.is_empty() {
        return Ok(None);
    }
    let request = likely.iter().map(ToolSpec::signature).collect::<String>() + &aside::request(text);
    let options: Vec<_> = likely.iter().map(|tool| tool.name.as_str()).chain(["none"]).collect();
    Ok(aside::choose(run, "fit", &request, "Tool:", &options)?.filter(|name| *name != "none").map(Into::into))
}

fn use_tool(run: &mut Run, text: &str, name: String, is_doubtful: bool) -> Result<String> {
    if run.bench.kit.defers(&run.session.settings.scaffolding) {
        call_for_model(run, text, LOAD_TOOLS, json!({"names": [name]}))?;
    }
    if !run.session.has(Aid::Narrowing) {
        return looped::work(run, text, Reach::Everything);
    }
    match external::call_once(run, text, &name, is_doubtful)? {
        Some(answer) => Ok(answer),
        None => reply_without_tools(run, text),
    }
}

/// In a fresh context, since a small model that has refused in the conversation goes on about its tools.
fn reply_without_tools(run: &mut Run, text: &str) -> Result<String> {
    if matches!(run.session.history.last(), Some(Message::Assistant(_))) {
        run.note(prompt::ANSWER_ANYWAY)?;
    }
    let request = Request::new(run, text)?;
    answer::reply(run, &request)
}

/// Gives the result's text, or hands the task back with it.
fn call_for_model(run: &mut Run, text: &str, tool: &str, arguments: Value) -> Result<String> {
    let goal = Goal::new(run, text, Reach::Everything);
    step::act_for_model(run, &goal, vec![Call { name: tool.into(), arguments }])?;
    let result = run.ledger.entries.last().context("the call has no result")?.result.clone();
    if result.status != Status::Ok {
        return Err(HandBack::stuck(format!("{tool} failed"), brief(&result.content, 300)).into());
    }
    Ok(result.content)
}

fn hand_over(run: &mut Run, role: &str, request: &str) -> Result<String> {
    call_for_model(run, request, DELEGATE, json!({"role": role, "task": request}))
}

/// For a small model the skill's words become the task, since that is all that it heeds.
fn follow(run: &mut Run, skill: &Guide, request: &str) -> Result<String> {
    let body = call_for_model(run, request, USE_SKILL, json!({"name": skill.name}))?;
    let takes_arguments = body.contains("$ARGUMENTS");
    let text = if takes_arguments { body.replace("$ARGUMENTS", request) } else { format!("{body}\n{request}") };
    if takes_arguments || run.session.settings.scaffolding.leads() {
        run.note(prompt::task(text.trim()))?;
    } else {
        run.note(prompt::task(&format!("Follow that skill. {request}")))?;
    }
    path::perform(run, text.trim(), false)
}
