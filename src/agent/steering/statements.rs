//! Asks the model which sentences of a task are the user's own and last, and whether one overturns a memory.
//! A wrong memory does more harm than a missing one, so the model has to be sure. The thresholds were chosen on
//! `evals/keeping-tuning.jsonl`.

use crate::agent::run::Run;
use crate::agent::{aside, prompt};
use crate::config::MemoryMode;
use crate::memory::sentences;
use crate::protocol::{Aside, Form};
use crate::secrets;
use anyhow::Result;

/// A longer task is mostly pasted text, and nothing is kept from it.
const LONGEST_TASK: usize = 600;
const MOST_SENTENCES: usize = 8;

/// A small model seldom sees that a text was pasted, but it does see what is to be done with it.
const WORK_ON_A_TEXT: [&str; 6] = [
    "translate the text",
    "correct the text",
    "summarise the text",
    "rewrite the text",
    "analyse the text",
    "reply to the text",
];
const OTHER_WORK: [&str; 2] = ["give advice", "do a job"];
const NO_WORK: &str = "take note";

const OF_THE_USER: &str = "user";
const OF_THE_PROJECT: &str = "project";
const REQUEST: &str = "request";
const LABELS: [&str; 4] = [OF_THE_USER, OF_THE_PROJECT, REQUEST, "passing"];

const EVEN_ODDS: f32 = 0.5;
const SURE_OF_VOICE: f32 = 0.7;
const SURE_OF_LABELS: f32 = 0.4;
const SURE_OF_LONE_LABEL: f32 = 0.5;
const SURE_OF_CONTRADICTION: f32 = 0.65;

pub struct Statement {
    pub text: String,
    /// Whether it is about this workspace, and not about the user.
    pub is_local: bool,
}

pub fn statements(run: &mut Run) -> Result<Vec<Statement>> {
    let statements = in_the_wording(run)?;
    Ok(if statements.is_empty() || corrects_a_task(run)? { Vec::new() } else { statements })
}

/// Whether the words only make sense as a change to the task before, as "no, I meant 2023" does.
fn corrects_a_task(run: &mut Run) -> Result<bool> {
    let earlier = run.session.state.exchanges.iter().rfind(|exchange| exchange.task != run.task);
    let Some(earlier) = earlier.filter(|earlier| earlier.answer != prompt::NOTED) else { return Ok(false) };
    let text = format!(
        "Earlier: {}\nAnswer: {}\nNow: {}",
        aside::quoted(&earlier.task),
        aside::quoted(&earlier.answer),
        run.task
    );
    Ok(aside::choose(run, "follow_up", &text, "It is", &["new", "a follow-up"])? == Some("a follow-up"))
}

fn in_the_wording(run: &mut Run) -> Result<Vec<Statement>> {
    // A sub-agent's task is a model's words.
    let is_users = run.session.delegation.is_none() && run.task.chars().count() <= LONGEST_TASK;
    if run.bench.memory_mode() != MemoryMode::On || !is_users {
        return Ok(Vec::new());
    }
    let mut sentences = sentences(run.task);
    let opens_quote = run.task.split_whitespace().any(|word| word.starts_with('\''));
    let may_quote =
        sentences.len() > 1 || opens_quote || run.task.contains(['"', '“', '‘', '„', '«', '「', '『', ':', '：']);
    sentences.retain(|sentence| !secrets::holds_one(sentence));
    if !(1..=MOST_SENTENCES).contains(&sentences.len()) {
        return Ok(Vec::new());
    }
    let message = format!("Message: {}", secrets::redact(run.task.trim()));
    let purposes = [&WORK_ON_A_TEXT[..], &[NO_WORK], &OTHER_WORK].concat();
    match aside::choose(run, "purpose", &message, "It asks to", &purposes)? {
        Some(NO_WORK) => {
            let is_own = !may_quote || is_own_voice(run, &message, EVEN_ODDS)?;
            Ok(if is_own { label(run, sentences, 0.0)?.statements } else { Vec::new() })
        }
        Some(work) if OTHER_WORK.contains(&work) && sentences.len() > 1 => beside_a_request(run, &message, sentences),
        // One bare sentence seldom holds both a text and the work on it. The model has taken it for the text.
        Some(work) if WORK_ON_A_TEXT.contains(&work) && !may_quote && run.mentions(run.task).is_empty() => {
            let statements = label(run, sentences, SURE_OF_LONE_LABEL)?.statements;
            let is_own = !statements.is_empty() && is_own_voice(run, &message, EVEN_ODDS)?;
            Ok(if is_own { statements } else { Vec::new() })
        }
        _ => Ok(Vec::new()),
    }
}

/// Here a sentence is as likely to describe the job, or to be its material.
fn beside_a_request(run: &mut Run, message: &str, sentences: Vec<String>) -> Result<Vec<Statement>> {
    let Labelled { mut statements, has_request } = label(run, sentences, SURE_OF_LABELS)?;
    statements.retain(|statement| has_request && run.mentions(&statement.text).is_empty());
    let is_own = !statements.is_empty() && is_own_voice(run, message, SURE_OF_VOICE)?;
    Ok(if is_own { statements } else { Vec::new() })
}

fn is_own_voice(run: &mut Run, message: &str, certainty: f32) -> Result<bool> {
    is_surely(run, "voice", message, "It has", ["only the user's voice", "pasted text"], certainty)
}

#[derive(Default)]
struct Labelled {
    statements: Vec<Statement>,
    has_request: bool,
}

fn label(run: &mut Run, sentences: Vec<String>, certainty: f32) -> Result<Labelled> {
    let lines = sentences.iter().map(|sentence| format!("{sentence} ->")).collect();
    let (form, text) = (Form::Labels(lines, LABELS.map(Into::into).into()), sentences.join("\n"));
    let max_tokens = text.len() + 20 * sentences.len();
    let answer = aside::ask(run, Aside { certainty, ..Aside::new("lasting", text, form, max_tokens) })?;
    let mut labelled = Labelled::default();
    for (text, line) in sentences.into_iter().zip(answer.unwrap_or_default().lines()) {
        match line.rsplit(' ').next() {
            Some(OF_THE_USER) => labelled.statements.push(Statement { text, is_local: false }),
            Some(OF_THE_PROJECT) => labelled.statements.push(Statement { text, is_local: true }),
            Some(REQUEST) => labelled.has_request = true,
            _ => {}
        }
    }
    Ok(labelled)
}

/// A real contradiction is one in either order, and most false ones are not.
pub fn contradicts(run: &mut Run, new: &str, old: &str) -> Result<bool> {
    let mut in_order = |first: &str, second: &str| {
        let (pair, verdicts) = (format!("1. {first}\n2. {second}"), ["contradict", "are compatible"]);
        is_surely(run, "contradiction", &pair, "They", verdicts, SURE_OF_CONTRADICTION)
    };
    Ok(in_order(old, new)? && in_order(new, old)?)
}

/// Whether the model chooses the first of the `options`, with that probability.
fn is_surely(run: &mut Run, name: &str, text: &str, lead: &str, options: [&str; 2], certainty: f32) -> Result<bool> {
    let question = Aside { certainty, ..Aside::new(name, text, Form::choice(lead, &options), 20) };
    Ok(aside::ask(run, question)?.as_deref() == Some(options[0]))
}
