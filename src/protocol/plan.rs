use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Progress {
    #[default]
    Pending,
    Done,
    Failed,
    /// A step that it needs was not done.
    Skipped,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlanStep {
    pub text: String,
    /// The steps that it needs, counted from 1.
    #[serde(default)]
    pub after: Vec<usize>,
    #[serde(default)]
    pub status: Progress,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub steps: Vec<PlanStep>,
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Plan:")?;
        for (number, step) in (1..).zip(&self.steps) {
            let status = match step.status {
                Progress::Pending => "",
                Progress::Done => "[done] ",
                Progress::Failed => "[failed] ",
                Progress::Skipped => "[skipped] ",
            };
            write!(f, "\n{number}. {status}{}", step.text)?;
            if !step.after.is_empty() {
                write!(f, " (after {})", step.after.iter().map(usize::to_string).collect::<Vec<_>>().join(", "))?;
            }
        }
        Ok(())
    }
}
