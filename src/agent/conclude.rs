//! What stands between the model's answer and the user: the check, the verification, and the final model.

use super::action::Action;
use super::goal::Kind;
use super::halt::HandBack;
use super::prompt;
use super::questions::question;
use super::run::Run;
use crate::chat::Form;
use crate::config::Aid;
use crate::policy::{Access, Verdict};
use crate::protocol::{Event, FileChange};
use crate::tools::run_command;
use crate::units::brief;
use anyhow::Result;

/// How often a failed check goes back to the model.
const REPAIRS: usize = 3;

impl Run<'_> {
    pub fn conclude(&mut self, mut answer: String) -> Result<String> {
        let (mut repairs, mut doubted) = (0, false);
        loop {
            if let Some((command, output)) = self.failed_check()? {
                if repairs == REPAIRS {
                    let missing = format!(
                        "a pass of `{command}`, which ends: {}",
                        brief(output.lines().last().unwrap_or_default(), 200)
                    );
                    return Err(HandBack::stuck("the check still fails", missing).into());
                }
                repairs += 1;
                let text =
                    format!("{}\nThe check `{command}` fails, so correct the files. It says: {output}", self.task);
                let kind = if self.agent.has(Aid::Triage) { Kind::Known(Action::Edit) } else { Kind::Unknown };
                answer = self.try_again(&text, kind)?;
            } else if !self.passes_verification(&answer)? {
                // A change is never made again on a mere doubt.
                if doubted || !self.tracker.changes().is_empty() {
                    let missing = format!("evidence for the answer \"{}\"", brief(&answer, 200));
                    return Err(HandBack::stuck("the answer could not be verified", missing).into());
                }
                doubted = true;
                self.note(prompt::UNSUPPORTED)?;
                let kind = self.triage(self.task)?;
                answer = self.try_again(self.task, kind)?;
            } else {
                return self.polish(answer);
            }
        }
    }

    fn try_again(&mut self, text: &str, kind: Kind) -> Result<String> {
        self.note(prompt::task(text))?;
        self.pursue(self.goal(text, kind))
    }

    /// The command and its output. The user chose the command, but it runs what the model wrote.
    fn failed_check(&mut self) -> Result<Option<(String, String)>> {
        let (Some(command), sandbox) = (self.agent.settings.check.clone(), self.environment().sandbox.clone()) else {
            return Ok(None);
        };
        if sandbox.is_missing()
            && self.agent.policy.ask(&format!("Run `{command}`, with no sandbox around it?")) != Verdict::Approved
        {
            return Err(HandBack::new(
                "the check could not be run",
                "a sandbox for it",
                "install bubblewrap, or pass --sandbox off",
            )
            .into());
        }
        let outcome = run_command(&command, &sandbox, Access::Write, self.stop);
        self.meter.check_running("")?;
        let output =
            outcome.err().map(|error| self.environment().shape(format!("{error:#}").trim_end().into())).transpose()?;
        self.emit(Event::Check {
            name: command.clone(),
            passed: output.is_none(),
            detail: output.clone().unwrap_or_default(),
        })?;
        Ok(output.map(|output| (command, output)))
    }

    fn passes_verification(&mut self, answer: &str) -> Result<bool> {
        let evidence = self.evidence(0);
        if !self.agent.settings.verify || evidence.is_empty() {
            return Ok(true);
        }
        let claim = if answer.is_empty() { FileChange::summary(&self.tracker.changes()) } else { answer.into() };
        let passed = self.is_supported(&evidence, &claim)?;
        self.emit(Event::Check { name: "verification".into(), passed, detail: String::new() })?;
        Ok(passed)
    }

    /// A change has no answer to write. If the final model's does not fit, the first stands.
    fn polish(&mut self, answer: String) -> Result<String> {
        let text = format!("Evidence:\n{}\n\n{}", self.evidence(0), prompt::task(self.task));
        let question =
            question("answer", &text, Form::Text, self.meter.allowance(self.agent.settings.limits.reply_tokens));
        let Some(model) = self.agent.final_model.as_mut().filter(|_| !answer.is_empty()) else { return Ok(answer) };
        let (written, usage) = model.ask(&question, self.stop)?;
        self.meter.charge_aside(usage);
        self.meter.check_running(&answer)?;
        match written {
            Some(written) if !self.is_false_claim(&written)? => Ok(written),
            _ => Ok(answer),
        }
    }

    /// The input, and the calls from `start` on with their results: the latest, as far as a fresh context holds them.
    pub fn evidence(&self, start: usize) -> String {
        let calls = self.ledger.entries[start..].iter().map(|entry| {
            format!(
                "> {}\n{}{}",
                entry.call.describe(200),
                entry.preview.as_deref().filter(|_| !entry.changed.is_empty()).unwrap_or_default(),
                entry.result.content.trim_end()
            )
        });
        let mut room = self.environment().result_bytes + 400;
        let fitting = |text: String| {
            let kept = text[..text.floor_char_boundary(room)].to_owned();
            room -= kept.len();
            Some(kept).filter(|kept| !kept.is_empty())
        };
        let mut parts: Vec<_> =
            self.input.as_deref().map(prompt::input).into_iter().chain(calls).rev().map_while(fitting).collect();
        parts.reverse();
        parts.join("\n")
    }
}
