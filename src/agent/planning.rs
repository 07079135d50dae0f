//! Work of several steps. A strong model keeps its own plan; for a small one the harness makes and walks it.

use super::goal::Kind;
use super::halt::{Halt, HandBack};
use super::prompt;
use super::run::{Run, paragraphs};
use crate::config::Aid;
use crate::policy::Verdict;
use crate::protocol::{Event, Plan, PlanStep, Progress};
use anyhow::Result;

impl Run<'_> {
    /// Gives the task's answer.
    pub fn follow_plan(&mut self, approve_first: bool) -> Result<String> {
        if !self.agent.has(Aid::Split) {
            if approve_first {
                self.note(prompt::EXPLORE)?;
                self.pursue(self.goal(self.task, Kind::Explore))?;
                self.await_approval()?;
                self.note(prompt::APPROVED)?;
            }
            return self.tackle(self.task);
        }
        let mut steps = self.split(self.task)?;
        if approve_first && steps.len() == 1 {
            self.attach(&mut self.goal(self.task, Kind::Explore))?;
            steps = self.draft_plan()?.unwrap_or(steps);
        } else if steps.len() == 1 {
            return self.tackle(self.task);
        }
        let plan = self.with_dependencies(steps);
        self.propose(plan, approve_first)
    }

    fn tackle(&mut self, text: &str) -> Result<String> {
        // A small model makes one external call for each goal, so a chain of them needs a goal for each link.
        if let Some((first, rest)) =
            text.split_once(" then ").filter(|_| self.agent.has(Aid::Narrowing) && !self.agent.kit.external.is_empty())
            && let Some(first) =
                first.strip_suffix(',').or(first.strip_suffix(" and")).map(|first| first.trim_end_matches(','))
        {
            let answers = [first, rest].into_iter().map(|link| {
                self.note(format!("{}\n{}", prompt::ONE_STEP, prompt::task(link))).and_then(|()| self.tackle(link))
            });
            return Ok(paragraphs(answers.collect::<Result<Vec<_>>>()?));
        }
        if let Some(answer) = self.route(text)? {
            return Ok(answer);
        }
        let kind = self.triage(text)?;
        self.pursue(self.goal(text, kind))
    }

    /// Goes on with what an earlier run left of its plan.
    pub fn take_up(&mut self, mut plan: Plan, approve_first: bool) -> Result<String> {
        plan.steps
            .iter_mut()
            .filter(|step| step.status != Progress::Done)
            .for_each(|step| step.status = Progress::Pending);
        self.propose(plan, approve_first)
    }

    fn propose(&mut self, plan: Plan, approve_first: bool) -> Result<String> {
        self.emit(Event::Plan(plan.clone()))?;
        if approve_first {
            self.await_approval()?;
        }
        self.walk(plan)
    }

    /// `text` in parts that can stand alone: each names a file.
    fn split(&mut self, text: &str) -> Result<Vec<String>> {
        let mut parts: Vec<String> = Vec::new();
        // With fewer than two mentions there could be only one such part, so the model need not be asked.
        let named = self.mentions(text);
        let can_split = named.all().map(|name| text.matches(name.as_str()).count().max(1)).sum::<usize>() > 1;
        for piece in if can_split { self.cut(text)? } else { Vec::new() } {
            match parts.last_mut() {
                Some(last) if self.mentions(last).is_empty() || self.mentions(&piece).is_empty() => {
                    *last += &format!(" {piece}")
                }
                _ => parts.push(piece),
            }
        }
        if parts.len() < 2 {
            return Ok(vec![text.into()]);
        }
        // In a long task the model overlooks cuts that it sees in a part.
        Ok(parts.iter().map(|part| self.split(part)).collect::<Result<Vec<_>>>()?.concat())
    }

    /// A step needs the latest one before it for each file that it names, or the one just before it if it names none.
    fn with_dependencies(&self, texts: Vec<String>) -> Plan {
        let names: Vec<Vec<String>> = texts.iter().map(|text| self.mentions(text).all().cloned().collect()).collect();
        let step = |(index, text): (usize, String)| {
            let latest = |name: &String| names[..index].iter().rposition(|earlier| earlier.contains(name));
            let mut after: Vec<usize> = names[index].iter().filter_map(latest).map(|earlier| earlier + 1).collect();
            after.extend((names[index].is_empty() && index > 0).then_some(index));
            after.sort_unstable();
            after.dedup();
            PlanStep { text, after, status: Progress::Pending }
        };
        Plan { steps: texts.into_iter().enumerate().map(step).collect() }
    }

    fn await_approval(&mut self) -> Result<()> {
        let verdict = self.agent.policy.ask("Carry out this plan?");
        if verdict != Verdict::Unattended {
            self.emit(Event::Approval { id: "plan".into(), approved: verdict == Verdict::Approved })?;
        }
        self.meter.check_running("")?;
        let hand_back = HandBack::new(
            "the plan has not been approved",
            "your approval",
            "go on without --plan, or say what to change",
        );
        let text = self.agent.state.plan.as_ref().map(Plan::to_string).unwrap_or_default();
        if verdict == Verdict::Approved { Ok(()) } else { Err(HandBack { text, ..hand_back }.into()) }
    }

    /// A step that fails takes those that need it with it. The others are still done.
    fn walk(&mut self, mut plan: Plan) -> Result<String> {
        let (mut answers, mut failure) = (Vec::new(), None);
        for index in 0..plan.steps.len() {
            let PlanStep { text, after, status: Progress::Pending } = plan.steps[index].clone() else { continue };
            plan.steps[index].status = if after
                .iter()
                .any(|number| plan.steps.get(number.wrapping_sub(1)).is_some_and(|step| step.status != Progress::Done))
            {
                Progress::Skipped
            } else {
                self.note(format!("{}\n{}", prompt::ONE_STEP, prompt::task(&text)))?;
                match self.tackle(&text).map_err(|error| error.downcast::<Halt>()) {
                    Ok(answer) => {
                        if !answer.is_empty() {
                            self.agent.state.last_answer = prompt::earlier(&answer);
                        }
                        answers.push(answer);
                        Progress::Done
                    }
                    Err(Ok(Halt::HandBack(hand_back))) if hand_back.is_local => {
                        failure.get_or_insert(hand_back);
                        Progress::Failed
                    }
                    Err(halt) => return Err(halt.map_or_else(|error| error, Into::into)),
                }
            };
            self.emit(Event::Plan(plan.clone()))?;
        }
        let text = paragraphs(answers);
        let Some(failure) = failure else { return Ok(text) };
        let undone =
            plan.steps.iter().filter(|step| step.status != Progress::Done).map(|step| format!("\"{}\"", step.text));
        Err(HandBack { text, missing: undone.collect::<Vec<_>>().join(", "), ..failure }.into())
    }
}
