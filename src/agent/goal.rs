//! The steps towards one goal: a task, or one step of its plan.

use super::action::Action;
use super::halt::HandBack;
use super::ledger::Entry;
use super::mentions::Mentions;
use super::menu::{Menu, Next};
use super::run::Run;
use super::scope::Targets;
use super::{prompt, steering};
use crate::chat::{Answer, Constraints, Thought};
use crate::config::{Aid, Allow};
use crate::policy::Access;
use crate::protocol::{Attempt, Call, Event, Finish, Reply, Status, Usage};
use anyhow::Result;
use std::collections::BTreeSet;

/// Replies in a row that may be objected to.
const OBJECTIONS: usize = 4;
/// Steps in a row that bring nothing, after which the model must answer or plan anew.
const IDLE_STEPS_TO_TURN: usize = 3;
const IDLE_STEPS_TO_GIVE_UP: usize = 6;
const BROKEN_CALLS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Nothing is known of it, so the model is free.
    Unknown,
    Known(Action),
    /// Only looking, until there is a plan.
    Explore,
}

impl Kind {
    pub fn action(self) -> Option<Action> {
        if let Self::Known(action) = self { Some(action) } else { None }
    }

    pub fn is_change(self) -> bool {
        self.action().is_some_and(Action::is_change)
    }

    pub fn is_command(self) -> bool {
        self == Self::Known(Action::Run)
    }

    pub fn is_question(self) -> bool {
        self.action().is_some() && !self.is_change() && !self.is_command()
    }
}

pub struct Goal {
    pub text: String,
    pub kind: Kind,
    pub named: Mentions,
    /// Its first entry in the ledger.
    pub start: usize,
    /// Tools that are no longer offered.
    pub withheld: BTreeSet<String>,
    /// What the next reply has to be.
    pub next: Next,
    /// Doubts about an answer that have been raised, and won't be again.
    pub doubts: BTreeSet<&'static str>,
    /// Files to which the whole goal has been applied.
    pub rewritten: BTreeSet<String>,
    /// What the model takes it to change, once it has been asked.
    pub targets: Option<Targets>,
    /// The external tool that the harness has chosen for it.
    pub tool: Option<String>,
    objections: usize,
    idle_steps: usize,
}

impl Run<'_> {
    pub fn goal(&self, text: &str, kind: Kind) -> Goal {
        let (withheld, next, doubts, rewritten, targets, tool, objections, idle_steps) = Default::default();
        let (named, start) = (self.mentions(text), self.ledger.entries.len());
        Goal {
            text: text.into(),
            kind,
            named,
            start,
            withheld,
            next,
            doubts,
            rewritten,
            targets,
            tool,
            objections,
            idle_steps,
        }
    }

    pub fn mentions(&self, text: &str) -> Mentions {
        let workspace = &self.environment().workspace;
        Mentions::find(text, workspace.root(), &workspace.files())
    }

    pub fn entries(&self, goal: &Goal) -> &[Entry] {
        &self.ledger.entries[goal.start..]
    }

    pub fn has_changed(&self, goal: &Goal) -> bool {
        self.entries(goal).iter().any(|entry| !entry.changed.is_empty())
    }

    /// Gives the model's answer. A change has none, because the harness reports it.
    pub fn pursue(&mut self, mut goal: Goal) -> Result<String> {
        self.agent.toolbox.environment.focus.clone_from(&goal.text);
        self.attach(&mut goal)?;
        if self.entries(&goal).iter().any(|entry| entry.result.status == Status::Denied) {
            let first = goal.start;
            self.take_stock(&mut goal, first)?;
        }
        goal.next = self.opening(&goal);
        let mut broken_calls = 0;
        loop {
            let Some(reply) = self.step(&mut goal)? else { continue };
            broken_calls = if reply.broken_call { broken_calls + 1 } else { 0 };
            match reply.finish {
                _ if broken_calls == BROKEN_CALLS => {
                    return Err(self.stuck(&goal, "the model's calls kept being cut off or unreadable").into());
                }
                Finish::Interrupted | Finish::Length if reply.broken_call => self.note(prompt::CUT_OFF)?,
                Finish::Interrupted | Finish::Length => {
                    let reason =
                        "the answer reached the limit of one reply or of the context, or kept repeating itself";
                    let cut_short =
                        HandBack::new(reason, "the end of the answer", "raise --max-tokens, or go on from here");
                    return Err(HandBack { text: reply.text, ..cut_short }.into());
                }
                Finish::Stop if reply.broken_call => self.note(prompt::UNREADABLE)?,
                Finish::Stop if reply.calls.is_empty() => return Ok(self.qualify(&goal, reply.text)),
                Finish::Stop => {
                    let first = self.ledger.entries.len();
                    self.act(&goal, &reply.calls)?;
                    if goal.kind == Kind::Explore && self.agent.state.plan.is_some() {
                        return Ok(String::new());
                    }
                    self.take_stock(&mut goal, first)?;
                }
            }
        }
    }

    pub fn act(&mut self, goal: &Goal, calls: &[Call]) -> Result<()> {
        self.agent.toolbox.environment.shell_access =
            if goal.kind.is_question() { Access::Read } else { Access::Write };
        let first = self.ledger.entries.len();
        self.call_all(calls)?;
        self.meter.check_running("")?;
        let fallbacks = self.fallbacks(first);
        if !fallbacks.is_empty() {
            return self.step_for(goal, fallbacks);
        }
        if self.agent.has(Aid::Reminders) { self.note(prompt::reminder(&goal.text)) } else { Ok(()) }
    }

    /// The next reply that stands. One that is objected to is dropped, or else answered with the objection.
    fn step(&mut self, goal: &mut Goal) -> Result<Option<Reply>> {
        self.meter.check()?;
        self.make_room()?;
        let menu = self.menu(goal);
        if menu.tools.is_empty() && menu.answer == Answer::Never {
            return Err(self.stuck(goal, "no tool is left to try").into());
        }
        let (mut reply, usage) = self.reply(&menu)?;
        goal.next = Next::Free;
        let objection =
            if reply.finish == Finish::Stop && !reply.broken_call { self.review(goal, &mut reply)? } else { None };
        let Some(objection) = objection else {
            goal.objections = 0;
            self.commit(&reply, usage)?;
            self.meter.check_running(&reply.text)?;
            if reply.finish == Finish::Length {
                self.meter.check_tokens()?;
            }
            return Ok(Some(reply));
        };
        if self.agent.has(Aid::Rewind) {
            self.meter.charge_dropped(usage);
            self.emit(Event::Rewind { reason: objection.clone() })?;
        } else {
            self.commit(&reply, usage)?;
            self.refuse_all(&reply.calls, &objection)?;
            self.note(prompt::objection(&objection))?;
        }
        goal.objections += 1;
        if goal.objections >= OBJECTIONS {
            return Err(self.stuck(goal, &format!("the model's replies kept failing ({objection})")).into());
        }
        Ok(None)
    }

    fn reply(&mut self, menu: &Menu) -> Result<(Reply, Usage)> {
        let max_tokens = self.meter.allowance(self.agent.settings.limits.reply_tokens);
        let constraints = Constraints {
            answer: menu.answer.clone(),
            thought: menu.thought,
            ..Constraints::free(&menu.tools, max_tokens, self.stop)
        };
        let is_nested = self.agent.delegation.is_some();
        let (reply, usage) = self.agent.conversation.reply(&constraints, &mut |event| match event {
            // Dictated words only tell the harness that the model is ready.
            Event::Text { .. } if matches!(menu.answer, Answer::Only(_)) && menu.thought == Thought::Never => Ok(()),
            Event::Text { .. } | Event::Reasoning { .. } if is_nested => Ok(()),
            _ => (self.observer)(&event),
        })?;
        let (tools, Constraints { answer, thought, .. }) =
            (menu.tools.iter().map(|tool| self.agent.offer(tool)).collect(), constraints);
        let attempt = Attempt { tools, answer, thought, max_tokens, reply: Reply { sampled: None, ..reply.clone() } };
        self.agent.record(&Event::Attempt(attempt.into()))?;
        Ok((reply, usage))
    }

    fn commit(&mut self, reply: &Reply, usage: Usage) -> Result<()> {
        self.emit(Event::Reply(reply.clone()))?;
        let (n, usage) = self.meter.charge_step(usage);
        self.emit(Event::Step { n, usage })
    }

    /// Looks at what the entries from `first` on brought, and turns the model round if it is getting nowhere.
    fn take_stock(&mut self, goal: &mut Goal, first: usize) -> Result<()> {
        for entry in &self.ledger.entries[first..] {
            if entry.result.status == Status::Denied {
                let is_essential = goal.kind.is_change() && entry.needs == Allow::Edit
                    || goal.kind.is_command()
                    || goal.tool.is_some();
                // A note from the user says what to do instead. Without a file that it was asked about, a small model makes one up.
                let is_needed = goal.kind != Kind::Unknown
                    && entry.call.text("path").is_some_and(|path| goal.named.files.iter().any(|name| name == path));
                if entry.result.content.contains("the user said no: ") {
                    continue;
                } else if is_essential && entry.needs > Allow::Read || is_needed {
                    let next = "approve it at a terminal, raise --allow, or change the rule that stops it";
                    return Err(HandBack::new("a call was not allowed", entry.call.describe(80), next).into());
                }
                goal.withheld.extend((goal.kind != Kind::Unknown).then(|| entry.call.name.clone()));
            }
            let needs_it =
                entry.needs == Allow::Edit || goal.kind.action() == Some(Action::Edit) && goal.named.files.is_empty();
            if goal.kind.is_change()
                && needs_it
                && let Some(path) = self.absent_target(goal, entry)
            {
                return Err(HandBack {
                    next: "check the name".into(),
                    ..HandBack::stuck(format!("{path} does not exist"), path)
                }
                .into());
            }
        }
        // Where triage was undecided, what the model has done settles it.
        if goal.kind == Kind::Unknown && self.agent.has(Aid::Triage) && self.has_changed(goal) {
            goal.kind = Kind::Known(Action::Create);
        }
        let advanced = (first..self.ledger.entries.len()).any(|index| {
            self.ledger.entries[index].call.name != steering::PLAN && self.ledger.advanced(index, goal.start)
        });
        goal.idle_steps = if advanced { 0 } else { goal.idle_steps + 1 };
        if goal.idle_steps >= IDLE_STEPS_TO_GIVE_UP {
            return Err(self.stuck(goal, "the last steps brought nothing new").into());
        }
        if goal.idle_steps == IDLE_STEPS_TO_TURN {
            goal.next = self.way_out(goal);
            self.note(prompt::IDLE)?;
        }
        Ok(())
    }

    /// What the model must do when it goes round in circles.
    pub fn way_out(&self, goal: &mut Goal) -> Next {
        match goal.kind {
            Kind::Explore => Next::Plan,
            kind if kind.is_change() && !self.has_changed(goal) => Next::Change,
            kind if kind.is_command() && self.entries(goal).iter().all(|entry| entry.needs < Allow::All) => {
                Next::OneOf(&["shell"])
            }
            _ if !self.agent.has(Aid::Split) && goal.doubts.insert("circles") => Next::Plan,
            _ => Next::Answer,
        }
    }

    /// The file that a failed call needed, if the goal names it and it is not there.
    pub fn absent_target<'e>(&self, goal: &Goal, entry: &'e Entry) -> Option<&'e str> {
        let path = entry.call.text("path").filter(|path| goal.named.absent.iter().any(|name| name == path))?;
        (entry.result.status == Status::Error && !self.environment().workspace.root().join(path).exists())
            .then_some(path)
    }

    pub fn stuck(&self, goal: &Goal, reason: &str) -> HandBack {
        let wanted = if goal.kind.is_change() { "a change that does" } else { "an answer to" };
        HandBack::stuck(reason, format!("{wanted} \"{}\"", crate::units::brief(&goal.text, 120)))
    }
}
