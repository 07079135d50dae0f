//! Has a small model write a call's hard argument, or a plain answer, in a fresh context that holds only what that needs.
//! It picks an edit's `old` and `new` badly, for one, but retypes a short text with the change made well, and drafts make retyping fast.

use super::action::Action;
use super::goal::Goal;
use super::ledger::Entry;
use super::prompt;
use super::recalling::RECALL;
use super::retyping::{part_to_retype, restore_omissions, smallest_edit};
use super::run::{Run, paragraphs};
use crate::chat::Form;
use crate::config::Aid;
use crate::protocol::Call;
use crate::tools::{Original, excerpt};
use anyhow::Result;
use serde_json::json;

/// More evidence than this would cost too much to read a second time.
const READING_BYTES: usize = 1500;
/// Longer instructions are only in the preamble, where fresh contexts don't see them.
const QUOTED_INSTRUCTIONS: usize = 500;

impl Run<'_> {
    /// The call to make in place of `call`, if a fresh context finds better arguments for it.
    pub fn rewrite(&mut self, goal: &mut Goal, call: &Call) -> Result<Option<Call>> {
        let original = call
            .text("path")
            .filter(|path| {
                !self.environment().guards("read_file", path)
                    || self.entries(goal).iter().any(|entry| entry.is_ok() && entry.call.text("path") == Some(path))
            })
            .and_then(|path| Some((path, Original::of(self.environment(), path).ok()?.text)));
        let is_first = self.entries(goal).iter().all(|entry| entry.call.name != call.name);
        match (call.name.as_str(), original) {
            _ if !self.agent.has(Aid::Rewrite) => Ok(None),
            ("edit_file" | "write_file", Some((path, Some(text)))) => {
                match self.retype(goal, path, &text, call.text("old"))? {
                    None if call.name == "write_file" && text.len() > self.environment().result_bytes => Err(self
                        .stuck(goal, &format!("{path} is too long to be written anew from the part that was read"))
                        .into()),
                    edit => Ok(edit),
                }
            }
            ("edit_file" | "write_file", Some((path, None))) if !self.facts(goal, path).is_empty() => {
                self.compose(goal, path)
            }
            ("calculate", _) if is_first => self.formulate(goal),
            ("shell", _) if goal.kind.action() == Some(Action::Count) && is_first => {
                let command =
                    self.ask("tally", &format!("Request: {}", goal.text), Form::Line("Command:".into()), 80)?;
                Ok(command.map(|command| Call { name: call.name.clone(), arguments: json!({"command": command}) }))
            }
            _ => Ok(None),
        }
    }

    /// What a fresh context needs to answer a plain question, if that is little. Amid examples and calls, a small
    /// model often answers from the last result alone.
    pub fn reading(&self, goal: &Goal) -> Option<String> {
        let is_plain = matches!(goal.kind.action(), Some(Action::Find | Action::List | Action::Recall | Action::Use))
            && self.input.is_none();
        let labelled = |entry: &Entry| {
            let subject = entry
                .call
                .text("pattern")
                .or(entry.call.text("command"))
                .or(entry.call.text("path"))
                .unwrap_or_default();
            let label = if ["read_file", RECALL].contains(&entry.call.name.as_str()) {
                String::new()
            } else {
                format!("[{} {subject}]\n", entry.call.name)
            };
            format!("{label}{}\n\n", entry.result.content.trim_end())
        };
        let found: Vec<_> = self.entries(goal).iter().filter(|entry| entry.is_ok() || goal.tool.is_some()).collect();
        let is_whole = !found.iter().any(|entry| excerpt::is_abridged(&entry.result.content));
        // A question that led to no file may be about the date.
        let is_loose = goal.named.is_empty()
            && goal.named.folders.is_empty()
            && self.recalled.is_empty()
            && found.iter().all(|entry| !["grep", RECALL].contains(&entry.call.name.as_str()));
        let today = if is_loose { prompt::today() + "\n\n" } else { String::new() };
        let has_evidence = !found.is_empty() || !self.recalled.is_empty();
        let evidence: String = self.recollection().into_iter().chain(found.into_iter().map(labelled)).collect();
        let applies = self.agent.has(Aid::Rewrite) && is_plain && is_whole && !goal.doubts.contains("reading");
        (applies && (evidence.len() <= READING_BYTES && (has_evidence || goal.kind.action() == Some(Action::Recall))))
            .then(|| format!("{today}{evidence}Question: {}", goal.text))
    }

    fn compose(&mut self, goal: &Goal, path: &str) -> Result<Option<Call>> {
        let request = format!("{}Request: {}\nContent of {path}?", self.facts(goal, path), goal.text);
        let fence = fence_for(&request);
        let content = self.ask(
            "compose",
            &request,
            Form::Between(format!("{fence}\n"), fence),
            self.agent.settings.limits.reply_tokens,
        )?;
        Ok(content
            .map(|content| Call { name: "write_file".into(), arguments: json!({"path": path, "content": content}) }))
    }

    fn formulate(&mut self, goal: &Goal) -> Result<Option<Call>> {
        let request = format!("{}Request: {}", self.facts(goal, ""), goal.text);
        let expression = self.ask("formula", &request, Form::Line("Formula:".into()), request.len() + 20)?;
        let call = expression
            .map(|expression| Call { name: "calculate".into(), arguments: json!({"expression": expression}) });
        Ok(call.filter(|call| self.agent.toolbox.prepare(call).is_ok()))
    }

    fn retype(&mut self, goal: &mut Goal, path: &str, text: &str, old: Option<&str>) -> Result<Option<Call>> {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let lines: Vec<&str> = text.split_inclusive('\n').collect();
        let Some(part) = part_to_retype(&lines, &goal.text, old) else { return Ok(None) };
        let before = lines[part.clone()].concat();
        let fence = fence_for(&before);
        let request = format!(
            "{}{}{path}:\n{fence}\n{}\n{fence}\nRequest: {}",
            self.agent.state.last_answer,
            self.facts(goal, path),
            before.trim_end_matches('\n'),
            goal.text
        );
        let form = Form::Between(format!("{fence}\n"), fence);
        let Some(written) = self.ask("rewrite", &request, form, before.len() + goal.text.len() + 400)? else {
            return Ok(None);
        };
        let Some(written) = restore_omissions(&before, &written, part.len() == lines.len()) else { return Ok(None) };
        let ending = &before[before.trim_end_matches('\n').len()..];
        let after =
            [&lines[..part.start].concat(), written.trim_end_matches('\n'), ending, &lines[part.end..].concat()]
                .concat();
        if after == text && !self.has_changed(goal) {
            return Err(self.stuck(goal, &format!("the model finds nothing to change in {path}")).into());
        }
        let Some((old, new)) = smallest_edit(&text, &after) else { return Ok(None) };
        goal.rewritten.insert(path.into());
        Ok(Some(Call { name: "edit_file".into(), arguments: json!({"path": path, "old": old, "new": new}) }))
    }

    /// What the goal has learnt from elsewhere than `path`.
    fn facts(&self, goal: &Goal, path: &str) -> String {
        let others = self
            .entries(goal)
            .iter()
            .filter(|entry| entry.is_ok() && entry.changed.is_empty() && entry.call.text("path") != Some(path));
        let results = others.map(|entry| entry.result.content.clone());
        let facts = self
            .input
            .as_deref()
            .map(prompt::input)
            .into_iter()
            .chain(results)
            .map(|fact| fact.trim_end().to_owned() + "\n\n");
        let (mut room, facts) = (self.environment().result_bytes, self.recollection().into_iter().chain(facts));
        facts.filter(|fact| room.checked_sub(fact.len()).map(|rest| room = rest).is_some()).collect()
    }

    /// What the user has said that bears on every step.
    fn recollection(&self) -> Option<String> {
        let instructions = Some(self.agent.kit.guides.instructions.clone())
            .filter(|text| text.len() <= QUOTED_INSTRUCTIONS)
            .unwrap_or_default();
        Some(paragraphs([instructions, self.recalled.clone()]))
            .filter(|text| !text.is_empty())
            .map(|text| text + "\n\n")
    }
}

fn fence_for(text: &str) -> String {
    (3..).map(|length| "`".repeat(length)).find(|fence| !text.contains(fence)).unwrap_or_default()
}
