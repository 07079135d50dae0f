//! Samples, runs and chooses, for queries, edits and scripts alike. A candidate that fails has no vote.

use crate::agent::halt::{Halt, HandBack};
use crate::agent::prompt::paragraphs;
use crate::agent::run::Run;
use crate::units::first_lines;
use anyhow::Result;

/// Beside the greedy candidate.
pub const SAMPLES: usize = 3;
const SHOWN_RESULTS: usize = 3;
/// Of all the results in a hand-back together.
const SHOWN_LINES: usize = 15;

/// What came of running a candidate.
pub enum Verdict<T> {
    /// Something showed it to be right, so no other is needed.
    Proved(T),
    /// Nothing speaks against it.
    Sound(T),
    /// It is more often wrong than right, for this reason. It has no vote, but may be all that there is.
    Doubtful(T, Fault),
    Failed(Fault),
    /// It failed, but less than all before it.
    Closer(Fault),
    /// It failed, and there is nothing to learn from that.
    Dropped,
}

#[derive(Clone, PartialEq)]
pub struct Fault {
    /// The candidate, as the user and the model are shown it. It is empty if it came to nothing.
    pub attempt: String,
    /// A sentence without its capital, and maybe lines of output under it.
    pub cause: String,
}

impl Fault {
    /// What the model is told of it before the next try.
    pub fn lesson(&self) -> String {
        let attempt = if self.attempt.is_empty() { String::new() } else { format!("{}\n", self.attempt.trim_end()) };
        format!("{attempt}That was an earlier attempt, and {}\nDo it another way.", self.cause)
    }
}

pub trait Job {
    type Candidate: PartialEq;
    type Made;

    /// How many sound candidates must agree, at least. With none, many results are right, and any sound one will do.
    fn votes(&self) -> usize;

    /// The candidates of that round, counted from zero, with one for each vote. `None` when nothing is left to try.
    fn sample(&mut self, run: &mut Run, round: usize, faults: &[Fault]) -> Result<Option<Vec<Self::Candidate>>>;
    fn run(&mut self, run: &mut Run, candidate: &Self::Candidate) -> Result<Verdict<Self::Made>>;
    fn agree(&self, one: &Self::Made, other: &Self::Made) -> bool;
    fn show(&self, made: &Self::Made) -> String;

    /// Whether `one`, which agrees with `other`, is to stand for both.
    fn says_more(&self, _one: &Self::Made, _other: &Self::Made) -> bool {
        false
    }

    /// Whether a second round is so much surer that it is called for unless several of the first, and three quarters, agree.
    fn settles_dissent(&self, _: &Run) -> bool {
        false
    }
}

pub enum Choice<T> {
    Made(T),
    /// With the first doubtful result, if there was one and no sound one.
    None(HandBack, Option<T>),
}

/// What has been run so far.
struct Tally<J: Job> {
    /// Each candidate, with the index of its result if that is sound.
    known: Vec<(J::Candidate, Option<usize>)>,
    /// Each different sound result, with its votes.
    sound: Vec<(J::Made, usize)>,
    doubtful: Option<J::Made>,
    faults: Vec<Fault>,
}

pub fn attempt<J: Job>(run: &mut Run, job: &mut J) -> Result<Choice<J::Made>> {
    let mut tally = Tally { known: Vec::new(), sound: Vec::new(), doubtful: None, faults: Vec::new() };
    match tally.go_through_rounds(run, job).map_err(|error| error.downcast::<Halt>()) {
        Ok(Some(made)) => return Ok(Choice::Made(made)),
        Ok(None) => {}
        // A budget that runs out must not hide what has been found.
        Err(Ok(Halt::HandBack(spent))) => return Err(HandBack { text: tally.best_so_far(job), ..spent }.into()),
        Err(Ok(interrupted)) => return Err(interrupted.into()),
        Err(Err(error)) => return Err(error),
    }
    let text = tally.best_so_far(job);
    if !tally.sound.is_empty() {
        let question = format!("{text}\nWhich is right? Give its number, or nothing for none.");
        let reply = run.bench.policy.approver.as_mut().and_then(|user| user.answer(&question));
        let number = reply.and_then(|reply| reply.trim().parse::<usize>().ok());
        if let Some(number) = number.filter(|number| (1..=tally.sound.len().min(SHOWN_RESULTS)).contains(number)) {
            return Ok(Choice::Made(tally.sound.swap_remove(number - 1).0));
        }
    }
    let reason = match (tally.sound.len(), tally.best_fault()) {
        (0, Some(fault)) if fault.attempt.is_empty() => format!("no attempt worked, since {}", fault.cause),
        (0, Some(fault)) => {
            format!("no attempt worked; with the best, {}", fault.cause.lines().next().unwrap_or_default())
        }
        (0, None) => "the model wrote nothing that could be tried".into(),
        (1, _) => "only one attempt gave a result, and nothing confirms it".into(),
        _ => "the attempts gave different results".into(),
    };
    let hand_back = HandBack { text, ..HandBack::stuck(reason.trim_end_matches([':', '.']), "") };
    Ok(Choice::None(hand_back, tally.doubtful.filter(|_| tally.sound.is_empty())))
}

impl<J: Job> Tally<J> {
    fn go_through_rounds(&mut self, run: &mut Run, job: &mut J) -> Result<Option<J::Made>> {
        for round in 0.. {
            let Some(candidates) = job.sample(run, round, &self.faults)? else { break };
            for candidate in candidates {
                let result = match self.known.iter().find(|(known, _)| *known == candidate) {
                    Some((_, result)) => *result,
                    None => match job.run(run, &candidate)? {
                        Verdict::Proved(made) => return Ok(Some(made)),
                        verdict => self.note(job, verdict),
                    },
                };
                result.into_iter().for_each(|index| self.sound[index].1 += 1);
                self.known.push((candidate, result));
            }
            let total: usize = self.sound.iter().map(|(_, votes)| votes).sum();
            let most = self.sound.iter().map(|(_, votes)| *votes).max().unwrap_or(0);
            let leaders: Vec<usize> = (0..self.sound.len()).filter(|index| self.sound[*index].1 == most).collect();
            if job.votes() == 0
                && let Some(first) = leaders.first()
            {
                return Ok(Some(self.sound.swap_remove(*first).0));
            }
            // After a second round, half of the votes are enough.
            if let [leader] = leaders[..]
                && most >= job.votes()
                && (most > 1 && most * 4 >= total * 3 || round > 0 || !job.settles_dissent(run))
                && most * 2 + usize::from(round > 0) > total
            {
                return Ok(Some(self.sound.swap_remove(leader).0));
            }
        }
        Ok(None)
    }

    /// Keeps a verdict, and gives the index of its result if that is sound.
    fn note(&mut self, job: &J, verdict: Verdict<J::Made>) -> Option<usize> {
        match verdict {
            Verdict::Proved(made) | Verdict::Sound(made) => {
                let known = self.sound.iter().position(|(other, _)| job.agree(&made, other));
                match known {
                    Some(index) if job.says_more(&made, &self.sound[index].0) => self.sound[index].0 = made,
                    Some(_) => {}
                    None => self.sound.push((made, 0)),
                }
                return Some(known.unwrap_or(self.sound.len() - 1));
            }
            Verdict::Doubtful(made, fault) => {
                self.doubtful.get_or_insert(made);
                self.faults.push(fault);
            }
            Verdict::Failed(fault) => self.faults.push(fault),
            Verdict::Closer(fault) => {
                self.faults.insert(0, fault.clone());
                self.faults.push(fault);
            }
            Verdict::Dropped => {}
        }
        None
    }

    /// The first candidates are the likeliest, but one that came to nothing says little.
    fn best_fault(&self) -> Option<&Fault> {
        self.faults.iter().find(|fault| !fault.attempt.is_empty()).or(self.faults.first())
    }

    fn best_so_far(&self, job: &J) -> String {
        let lines = SHOWN_LINES / self.sound.len().clamp(1, SHOWN_RESULTS);
        let results = (1..=SHOWN_RESULTS).zip(&self.sound);
        let results: Vec<_> =
            results.map(|(number, (made, _))| format!("{number}. {}", first_lines(&job.show(made), lines))).collect();
        match self.best_fault().filter(|fault| results.is_empty() && !fault.attempt.is_empty()) {
            Some(Fault { attempt, cause }) => paragraphs([
                format!("The best attempt, which was not kept:\n{}", first_lines(attempt, lines * 2 / 3)),
                first_lines(cause.split_once('\n').unwrap_or_default().1, lines / 3),
            ]),
            None => results.join("\n"),
        }
    }
}

/// The pattern of one block in `language`. It may hold runs of backticks that are shorter than the longest in `material`.
pub fn block_pattern(language: &str, material: &str) -> String {
    let longest = material.lines().map(|line| line.len() - line.trim_start_matches('`').len()).max().unwrap_or(0);
    let (fence, inner) = (longest.max(3), if longest > 3 { longest - 1 } else { 0 });
    // The line ends after the last fence are often a part of its token.
    format!(r"`{{{fence}}}{language}\n(?:`{{0,{inner}}}(?:[^`\n][^\n]*)?\n)*`{{{fence}}}\n{{0,2}}")
}

/// The same for code in which only the first lines, up to `comments`, may begin with the comment sign `mark`. A model that
/// may write comments writes its doubts into them, and runs out of room.
pub fn bare_block_pattern(language: &str, mark: &str, comments: usize) -> String {
    let (first, rest) = mark.split_at(1);
    let other = if rest.is_empty() { String::new() } else { format!(r"|{first}[^{rest}\n][^\n]*") };
    let line = format!(r"(?:[ \t]*(?:[^`{first} \t\n][^\n]*{other})?|[ \t]+`[^\n]*)\n");
    format!(r"```{language}\n(?:[ \t]*{mark}[^\n]*\n){{0,{comments}}}(?:{line})*```\n{{0,2}}")
}

/// The language and the code of the block in a reply.
pub fn block(reply: &str) -> (&str, &str) {
    let start = if reply.starts_with("```") { 0 } else { reply.find("\n```").map_or(0, |end| end + 1) };
    let (opening, rest) = reply[start..].split_once('\n').unwrap_or_default();
    (opening.trim_start_matches('`'), rest.trim_end_matches('`'))
}
