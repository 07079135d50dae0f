//! What may run, and where.

mod sandbox;
mod workspace;

pub use sandbox::{Access, Family, Sandbox, SandboxSettings};
pub use workspace::{Workspace, is_file, walk};

use crate::config::Allow;

/// The user, where there is one to ask.
pub trait Approver {
    /// Asks a yes-or-no question about the preview that has just been shown.
    fn approve(&mut self, question: &str) -> bool;
    /// Puts the model's question to the user, who may give no answer.
    fn answer(&mut self, question: &str) -> Option<String>;
}

pub struct Policy {
    pub allow: Allow,
    pub approver: Option<Box<dyn Approver>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Allowed,
    Approved,
    Refused,
    /// It needs approval, and nobody is there to give it.
    Unattended,
}

impl Policy {
    /// A command that no sandbox would confine is always asked about.
    pub fn judge(&mut self, needs: Allow, sandbox: &Sandbox) -> Verdict {
        match needs {
            Allow::All if sandbox.is_missing() => self.ask("Run this command, with no sandbox around it?"),
            _ if needs <= self.allow => Verdict::Allowed,
            Allow::All => self.ask("Run this command?"),
            _ => self.ask("Apply this change?"),
        }
    }

    pub fn ask(&mut self, question: &str) -> Verdict {
        match &mut self.approver {
            None => Verdict::Unattended,
            Some(approver) => {
                if approver.approve(question) {
                    Verdict::Approved
                } else {
                    Verdict::Refused
                }
            }
        }
    }
}
