//! The ways in which a task ends unfinished. They travel as errors, so that any depth can end it.

use super::ledger::Ledger;
use super::prompt::paragraphs;
use crate::protocol::Call;
use crate::units::brief;

const LISTED_CALLS: usize = 4;

#[derive(Debug, thiserror::Error)]
pub enum Halt {
    /// With what had been written of an answer.
    #[error("interrupted")]
    Interrupted(String),
    #[error("{}", .0.reason)]
    HandBack(HandBack),
}

#[derive(Debug)]
pub struct HandBack {
    pub reason: String,
    /// What it would take to finish. It is empty where the reason says that.
    pub missing: String,
    /// What the user can do about it.
    pub next: String,
    /// What the model had written, which is worth showing.
    pub text: String,
    /// Whether other steps of a plan can still be tried.
    pub is_local: bool,
    /// The `sentences` in the user's language, if that is not English.
    pub translation: Option<Box<[String; 2]>>,
}

impl HandBack {
    pub fn new(reason: impl Into<String>, missing: impl Into<String>, next: impl Into<String>) -> Self {
        let (reason, missing, next) = (reason.into(), missing.into(), next.into());
        Self { reason, missing, next, text: String::new(), is_local: false, translation: None }
    }

    pub fn spent(amount: &str, flag: &str) -> Self {
        let reason = format!("the budget of {amount} is spent");
        Self::new(reason, "", format!("raise {flag}, or go on from here"))
    }

    pub fn cut_short() -> Self {
        let reason = "the answer reached the limit of one reply or of the context, or kept repeating itself";
        Self::new(reason, "the end of the answer", "raise --max-tokens, or go on from here")
    }

    pub fn denied(call: &Call) -> Self {
        let next = "approve it at a terminal, raise --allow, or change the rule that stops it";
        Self::new("a call was not allowed", call.describe(80), next)
    }

    /// The model can't find a way.
    pub fn stuck(reason: impl Into<String>, missing: impl Into<String>) -> Self {
        let next = "say more exactly what to do, and to which file, or try a stronger model";
        Self { is_local: true, ..Self::new(reason, missing, next) }
    }

    pub fn no_such_file(path: &str) -> Self {
        Self { next: "check the name".into(), ..Self::stuck(format!("{path} does not exist"), "") }
    }

    /// The cause, and the next step.
    pub fn sentences(&self) -> [String; 2] {
        [format!("I did not finish: {}.", self.reason.trim_end_matches('.')), format!("Next: {}.", self.next)]
    }

    /// The best result so far, then the cause, the model's own latest calls, and the next step.
    pub fn write(self, ledger: &Ledger, session: &str) -> String {
        let [cause, next] = self.translation.as_deref().cloned().unwrap_or_else(|| self.sentences());
        let mut lines = vec![cause];
        let own: Vec<_> = ledger.entries.iter().filter(|entry| !entry.is_aside).collect();
        if !own.is_empty() && self.text.is_empty() {
            lines.push("Tried:".into());
            let latest = &own[own.len().saturating_sub(LISTED_CALLS)..];
            lines.extend(
                latest
                    .iter()
                    .map(|entry| format!("- {}: {}", entry.call.describe(60), brief(&entry.result.content, 60))),
            );
        }
        lines.extend((!self.missing.is_empty()).then(|| format!("Missing: {}", self.missing)));
        lines.push(format!("{next} (`sconce run --resume {session}`)"));
        paragraphs([self.text, lines.join("\n")])
    }
}

impl From<HandBack> for anyhow::Error {
    fn from(hand_back: HandBack) -> Self {
        Halt::HandBack(hand_back).into()
    }
}
