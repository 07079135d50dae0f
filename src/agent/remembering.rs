//! What the agent stores in long-term memory. It is only ever the user's own words, or what they approve.

use super::goal::Kind;
use super::halt::Halt;
use super::prompt;
use super::run::Run;
use crate::chat::Form;
use crate::config::{Aid, MemoryMode};
use crate::memory::Entry;
use crate::memory::statements::{self, Statement};
use crate::memory::terms::{Terms, stem};
use crate::policy::Verdict;
use crate::protocol::{Call, Event, Reply, ToolSpec};
use crate::tools::spec_of;
use anyhow::{Context, Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

pub const REMEMBER: &str = "remember";
/// As the brief in `questions.toml` spells them. The first two are kept.
const LABELS: [&str; 4] = ["preference", "fact", "request", "status"];
/// Words that a model adds when it retells what the user said.
const RETELLING: [&str; 5] = ["user", "their", "they", "them", "s"];

/// Keep a preference or a lasting fact that the user stated, in their words, for later sessions.
#[derive(Deserialize, JsonSchema)]
pub struct Remember {
    #[schemars(length(min = 1, max = 300))]
    text: String,
}

pub fn spec() -> ToolSpec {
    spec_of::<Remember>(REMEMBER)
}

impl Run<'_> {
    /// A small model takes "I prefer tabs" for an order to change some file.
    pub fn is_only_telling(&self) -> bool {
        self.agent.has(Aid::Triage)
            && self.agent.memory_mode() == MemoryMode::On
            && self.input.is_none()
            && statements::is_only_telling(self.task)
            && self.mentions(self.task).is_empty()
    }

    pub fn take_note(&mut self) -> Result<String> {
        let call = |statement: Statement| Call { name: REMEMBER.into(), arguments: json!({"text": statement.text}) };
        self.step_for(
            &self.goal(self.task, Kind::Unknown),
            statements::candidates(self.task).into_iter().map(call).collect(),
        )?;
        if let Some(failed) = self.ledger.entries.iter().find(|entry| !entry.is_ok()) {
            anyhow::bail!("{}", failed.result.content);
        }
        self.emit(Event::Text { text: prompt::NOTED.into() })?;
        self.emit(Event::Reply(Reply { text: prompt::NOTED.into(), ..Reply::default() }))?;
        Ok(prompt::NOTED.into())
    }

    /// A file that the model has read could have put anything in its mouth.
    pub fn remember(&mut self, Remember { text }: Remember) -> Result<String> {
        ensure!(self.agent.memory_mode() == MemoryMode::On, "the memory keeps nothing new");
        let said = Terms::of(self.task).all;
        let is_said =
            |term: &String| RETELLING.contains(&term.as_str()) || said.iter().any(|other| stem(other) == stem(term));
        let is_approved = Terms::of(&text).all.iter().all(is_said)
            || self.agent.policy.ask(&format!("Remember \"{text}\"?")) == Verdict::Approved;
        ensure!(is_approved, "only the user's own words can be kept");
        self.store(&text)?.map_or(Ok(()), |event| self.emit(event))?;
        Ok("Kept.".into())
    }

    /// Runs after the answer has been shown, and asks the model only where the user's words might hold something.
    pub fn keep_what_lasts(&mut self) -> Result<()> {
        let has_kept = self.ledger.entries.iter().any(|entry| entry.call.name == REMEMBER && entry.is_ok());
        let mut candidates = statements::candidates(self.task);
        // What is said of a file is about this task.
        candidates.retain(|statement| statement.is_certain || self.mentions(&statement.text).is_empty());
        if self.agent.memory_mode() != MemoryMode::On || has_kept {
            return Ok(());
        }
        let doubtful: Vec<_> = candidates
            .iter()
            .filter(|statement| !statement.is_certain)
            .map(|statement| statement.text.as_str())
            .collect();
        let lasting = match self.lasting(&doubtful) {
            Err(error) if error.is::<Halt>() => Vec::new(),
            labelled => labelled?,
        };
        for Statement { text, .. } in
            candidates.iter().filter(|statement| statement.is_certain || lasting.contains(&&*statement.text))
        {
            match self.store(text) {
                Ok(event) => event.map_or(Ok(()), |event| self.emit(event))?,
                Err(error) => (self.agent.long_term.as_ref().context("the memory is turned off")?.warn)(error),
            }
        }
        Ok(())
    }

    /// Those that the model labels as a preference or a lasting fact, all in one pass.
    fn lasting<'s>(&mut self, statements: &[&'s str]) -> Result<Vec<&'s str>> {
        if statements.is_empty() {
            return Ok(Vec::new());
        }
        let form =
            Form::Labels(statements.iter().map(|text| format!("{text} ->")).collect(), LABELS.map(Into::into).into());
        let text = statements.join("\n");
        let labelled = self.ask("lasting", &text, form, text.len() + 20 * statements.len())?.unwrap_or_default();
        let kept = statements
            .iter()
            .zip(labelled.lines())
            .filter(|(_, line)| LABELS[..2].iter().any(|label| line.ends_with(label)));
        Ok(kept.map(|(text, _)| *text).collect())
    }

    /// Nothing, if it was known.
    fn store(&self, text: &str) -> Result<Option<Event>> {
        let memory = self.agent.long_term.as_ref().context("the memory is turned off")?.memory()?;
        let scope = statements::is_local(text).then(|| self.scope());
        let added =
            memory.add(Entry::new(text, scope.as_deref(), &format!("session:{}", self.agent.session())), &[])?;
        let superseded = added.superseded.iter().map(Entry::kept).collect();
        Ok((!added.was_known).then(|| Event::Remembered { memory: added.entry.kept(), superseded }))
    }
}
