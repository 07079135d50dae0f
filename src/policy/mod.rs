//! What may run, and where. `docs/security.md` describes it.

mod command;
mod rules;
mod sandbox;
mod secret_files;
mod tracked;
mod workspace;

pub use command::Script;
pub use rules::{Rules, UNSURVEYED};
pub use sandbox::{
    Access, Family, Launch, Layer, Sandbox, SandboxSettings, ShellState, ShellTurn, founder, stand_in_for,
};
pub use tracked::tracked_but_ignored;
pub use workspace::{Workspace, is_file, walk};

use crate::config::{Allow, Rule, Ruling, Touch};
use crate::protocol::tool_names::SHELL;
use rules::Ground;
use std::collections::HashSet;
use std::path::PathBuf;

const TRIAL_QUESTION: &str = "Run this, and the task's further trials, on a private copy of the workspace?";

/// A user's answer to whether something may be done.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Consent {
    Yes,
    /// To this, and to its like for the rest of the session.
    Always,
    /// With a note to the model, which may be empty.
    No(String),
}

/// The user, where there is one to ask.
pub trait Approver {
    /// Asks about the preview that has just been shown. `always` says what that answer would cover, if it can be given.
    fn approve(&mut self, question: &str, always: Option<&str>) -> Consent;
    /// Puts the model's question to the user, who may give no answer.
    fn answer(&mut self, question: &str) -> Option<String>;
}

pub struct Policy {
    pub allow: Allow,
    pub approver: Option<Box<dyn Approver>>,
    /// What the user has said `Always` to.
    granted: HashSet<String>,
    /// Whether the user has approved the current task's trials.
    pub allows_trials: bool,
}

/// All that a call would do, as far as it is known before it runs.
#[derive(Default)]
pub struct Proposal<'a> {
    /// Those whose rules apply. A staged change may do the work of several.
    pub tools: &'a [&'a str],
    pub needs: Allow,
    pub paths: &'a [(PathBuf, Touch)],
    pub command: Option<&'a str>,
    /// Whether the command runs on a private copy, and so changes nothing by itself.
    pub is_trial: bool,
    /// Reasons to ask whatever is allowed. Each completes "Note that …".
    pub risks: &'a [String],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Approved,
    Refused,
    /// It needs approval, and nobody is there to give it.
    Unattended,
}

#[derive(Default)]
pub struct Decision {
    /// Whether the user approved, if they were asked.
    pub approved: Option<bool>,
    /// Why it may not run.
    pub denial: Option<String>,
    /// Whether the user refused with a note that says what to do instead.
    pub has_note: bool,
}

/// A reason to ask.
struct Doubt {
    question: String,
    /// Completes "always allow …".
    grant: Option<String>,
    /// Completes "this was not done, because …".
    unattended: String,
}

impl Policy {
    pub fn new(allow: Allow, approver: Option<Box<dyn Approver>>) -> Self {
        Self { allow, approver, granted: HashSet::new(), allows_trials: false }
    }

    pub fn judge(&mut self, proposal: &Proposal, sandbox: &Sandbox) -> Decision {
        let mut doubts = match self.doubts(proposal, sandbox) {
            Ok(doubts) => doubts,
            Err(denial) => return Decision { denial: Some(denial), ..Decision::default() },
        };
        doubts.retain(|doubt| doubt.grant.as_ref().is_none_or(|grant| !self.granted.contains(grant)));
        let Some(first) = doubts.first() else { return Decision::default() };
        let Some(user) = &mut self.approver else {
            return Decision { denial: Some(first.unattended.clone()), ..Decision::default() };
        };
        let mut question = doubts.iter().map(|doubt| doubt.question.as_str()).collect::<Vec<_>>().join(" ");
        question += if question.ends_with('?') { "" } else { " Go ahead?" };
        let grants: Option<Vec<String>> = doubts.iter().map(|doubt| doubt.grant.clone()).collect();
        let consent = user.approve(&question, grants.as_ref().map(|grants| grants.join(" and ")).as_deref());
        let has_note = matches!(&consent, Consent::No(note) if !note.is_empty());
        let denial = match consent {
            Consent::No(note) if note.is_empty() => Some("the user said no".into()),
            Consent::No(note) => Some(format!("the user said no: {note}")),
            Consent::Yes => None,
            Consent::Always => {
                self.granted.extend(grants.into_iter().flatten());
                None
            }
        };
        self.allows_trials |= proposal.is_trial && denial.is_none();
        Decision { approved: Some(denial.is_none()), denial, has_note }
    }

    /// Whether `judge` would deny it without asking anyone.
    pub fn refuses(&self, proposal: &Proposal, sandbox: &Sandbox) -> bool {
        self.doubts(proposal, sandbox).map_or(true, |doubts| !doubts.is_empty() && self.approver.is_none())
    }

    /// Fails with the reason if a rule denies the call.
    fn doubts(&self, proposal: &Proposal, sandbox: &Sandbox) -> Result<Vec<Doubt>, String> {
        let outside = proposal.command.and_then(|command| sandbox.retouched_outside(command));
        let outside = outside.map(|path| format!("it changes {}, outside the workspace", path.display()));
        let mut doubts: Vec<Doubt> = Vec::new();
        for risk in proposal.risks.iter().chain(&outside) {
            let unattended = format!("{risk}, so it needs the user's approval");
            doubts.push(Doubt { question: format!("Note that {risk}."), grant: None, unattended });
        }
        for tool in proposal.tools {
            for doubt in self.doubts_for(tool, proposal, sandbox)? {
                if !doubts.iter().any(|other| other.question == doubt.question && other.grant == doubt.grant) {
                    doubts.push(doubt);
                }
            }
        }
        Ok(doubts)
    }

    fn doubts_for(&self, tool: &str, proposal: &Proposal, sandbox: &Sandbox) -> Result<Vec<Doubt>, String> {
        let Proposal { needs, paths, command, is_trial, .. } = proposal;
        let (rules, script, mut doubts) = (&sandbox.rules, command.map(Script::parse), Vec::new());
        let grounds: Vec<_> = paths.iter().map(|(path, touch)| rules.ground(tool, path, *touch)).collect();
        for ((path, touch), ground) in paths.iter().zip(&grounds) {
            let name = path.strip_prefix(&rules.root).unwrap_or(path).display();
            let what = match ground {
                None | Some(Ground::Rule(Ruling::Allow)) => continue,
                Some(Ground::Rule(Ruling::Deny)) => return Err(format!("a rule denies {name} to {tool}")),
                Some(Ground::Rule(Ruling::Ask)) => format!("a rule asks about {name}"),
                Some(Ground::Secret) => format!("{name} may hold secrets"),
                Some(Ground::Protected) => format!("{name} decides what git or Sconce runs"),
            };
            let grant = (*ground != Some(Ground::Protected))
                .then(|| format!("{} {name}", if *touch == Touch::Read { "reading" } else { "changing" }));
            doubts.push(Doubt {
                question: format!("Note that {what}."),
                grant,
                unattended: format!("{what}, so it needs the user's approval"),
            });
        }
        let general: Vec<&Rule> = rules.given.iter().filter(|rule| rule.is_for(tool) && rule.path.is_none()).collect();
        let ruling = |rule: &&Rule| match (&rule.command, &script) {
            (None, _) => Some(rule.action),
            (Some(words), Some(script)) if rule.action != Ruling::Allow => {
                script.runs(&words.0).map_or(Some(Ruling::Ask), |runs| runs.then_some(rule.action))
            }
            _ => None,
        };
        let allowed: Vec<&[String]> = general
            .iter()
            .filter(|rule| rule.action == Ruling::Allow)
            .filter_map(|rule| Some(&rule.command.as_ref()?.0[..]))
            .collect();
        let is_waived = match &script {
            Some(script) => script.only_runs(&allowed),
            None => {
                *needs == Allow::Edit
                    && !grounds.is_empty()
                    && paths.iter().zip(&grounds).all(|((_, touch), ground)| {
                        *touch == Touch::Read || *ground == Some(Ground::Rule(Ruling::Allow))
                    })
            }
        };
        let is_waived = is_waived || *is_trial && self.allows_trials;
        let (question, grant, flag) = match needs {
            _ if *is_trial => (TRIAL_QUESTION.into(), "commands on a private copy".into(), "all"),
            _ if command.is_some() => ("Run this command?".into(), format!("`{}`", command.unwrap_or_default()), "all"),
            Allow::Edit => ("Apply this change?".into(), "changes to files".into(), "edit"),
            _ => (format!("Let {tool} do this?"), format!("calls of {tool}"), "all"),
        };
        let doubt = |unattended: &str| Doubt {
            question: question.clone(),
            grant: Some(grant.clone()),
            unattended: unattended.into(),
        };
        match general.iter().filter_map(ruling).max() {
            Some(Ruling::Deny) => {
                return Err(format!("a rule denies this {}", if command.is_some() { "command" } else { "tool" }));
            }
            _ if command.is_some() && sandbox.is_missing() => doubts.push(Doubt {
                question: "Run this command, with no sandbox around it?".into(),
                ..doubt("with no sandbox, it needs the user's approval")
            }),
            Some(Ruling::Ask) => {
                let grant = Some(if command.is_some() { grant.clone() } else { format!("calls of {tool}") });
                doubts.push(Doubt { grant, ..doubt("a rule says that it needs the user's approval") })
            }
            None if *needs > self.allow && !is_waived => {
                doubts.push(doubt(&format!("it needs the user's approval or --allow {flag}")))
            }
            _ => {}
        }
        Ok(doubts)
    }

    /// Whether any call of `tool` could run unasked.
    pub fn may_allow(&self, tool: &str, needs: Option<Allow>, rules: &Rules) -> bool {
        needs <= Some(self.allow)
            || rules.given.iter().any(|rule| {
                rule.action == Ruling::Allow
                    && rule.is_for(tool)
                    && (rule.command.is_some() == (tool == SHELL) || rule.tool.is_some())
            })
    }

    pub fn ask(&mut self, question: &str) -> Verdict {
        match self.approver.as_mut().map(|user| user.approve(question, None)) {
            None => Verdict::Unattended,
            Some(Consent::No(_)) => Verdict::Refused,
            Some(_) => Verdict::Approved,
        }
    }
}
