//! What may run, and where.

mod workspace;

pub use workspace::Workspace;

use crate::config::Allow;

/// The user, where there is one to ask.
pub trait Approver {
    /// Asks a yes-or-no question about the preview that has just been shown.
    fn approve(&mut self, question: &str) -> bool;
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
    pub fn judge(&mut self, needs: Allow) -> Verdict {
        let question = if needs == Allow::All { "Run this command?" } else { "Apply this change?" };
        match &mut self.approver {
            _ if needs <= self.allow => Verdict::Allowed,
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
