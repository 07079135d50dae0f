//! Side questions: the model answers each in a fresh context, and the conversation's KV cache stays as it is.

use super::briefs;
use super::halt::HandBack;
use super::run::Run;
use crate::protocol::{Aside, Event, Form};
use crate::units::brief;
use anyhow::Result;

/// How much of an earlier task or an answer is quoted in a question about it.
const QUOTED_CHARACTERS: usize = 600;

/// The first answer and then the further samples, as far as they were finished.
pub fn ask_all(run: &mut Run, question: Aside) -> Result<Vec<String>> {
    put(run, question, None)
}

/// Nothing, if the answer did not fit.
pub fn ask(run: &mut Run, question: Aside) -> Result<Option<String>> {
    Ok(put(run, question, None)?.into_iter().next())
}

/// The user sees the answer while it is written. If it does not fit, the task is handed back with its start.
pub fn ask_aloud(run: &mut Run, question: Aside) -> Result<String> {
    let mut shown = String::new();
    let Some(answer) = put(run, question, Some(&mut shown))?.into_iter().next() else {
        return Err(HandBack { text: shown.trim().into(), ..HandBack::cut_short() }.into());
    };
    // An endpoint's answer comes all at once.
    if shown.is_empty() && run.session.delegation.is_none() {
        (run.observer)(&Event::Text { text: answer.clone() })?;
    }
    Ok(answer)
}

/// The one of `options` with which the model completes `lead`.
pub fn choose<'o>(run: &mut Run, name: &str, text: &str, lead: &str, options: &[&'o str]) -> Result<Option<&'o str>> {
    let answer = ask(run, Aside::new(name, text, Form::choice(lead, options), 60))?;
    Ok(options.iter().copied().find(|option| answer.as_deref() == Some(option)))
}

/// With `shown`, the answer is streamed, and that collects it.
fn put(run: &mut Run, mut question: Aside, mut shown: Option<&mut String>) -> Result<Vec<String>> {
    // Workflows read files without a call, too.
    question.text = run.environment().masks.mask(&question.text, "");
    question.max_tokens = run.meter.allowance(question.max_tokens);
    let is_nested = run.session.delegation.is_some();
    let (own_brief, mut tokens) = (briefs::named(&question.question)?, 0);
    let working = |tokens: usize| Event::Working { activity: own_brief.activity.clone(), tokens };
    (run.observer)(&working(0))?;
    let mut show = |event: Event| match (&event, &mut shown) {
        (Event::Text { text } | Event::Reasoning { text }, _) if is_nested || text.is_empty() => Ok(()),
        (Event::Text { .. }, None) => {
            tokens += 1;
            (run.observer)(&working(tokens))
        }
        (Event::Text { text }, Some(shown)) => {
            shown.push_str(text);
            (run.observer)(&event)
        }
        _ => (run.observer)(&event),
    };
    let (answers, usage) = run.session.conversation.ask(own_brief, &question, run.stop, &mut show)?;
    run.meter.charge_aside(usage);
    run.meter.check_running(shown.map_or("", |shown| shown.trim()))?;

    let name = question.question.clone();
    question.answer = answers.first().cloned();
    question.other_answers = answers.iter().skip(1).cloned().collect();
    run.record(&Event::Aside(question.into()))?;
    match answers.first() {
        Some(answer) => run.emit(Event::Decision { question: name, answer: brief(&answer.replace('\n', " "), 300) })?,
        None => run.meter.check_tokens()?,
    }
    Ok(answers)
}

/// On one line, and without the middle if it is long.
pub fn quoted(text: &str) -> String {
    let characters: Vec<char> = text.split_whitespace().collect::<Vec<_>>().join(" ").chars().collect();
    if characters.len() <= QUOTED_CHARACTERS {
        return String::from_iter(characters);
    }
    let head = String::from_iter(&characters[..QUOTED_CHARACTERS / 2]);
    let tail = String::from_iter(&characters[characters.len() - QUOTED_CHARACTERS / 2..]);
    format!("{head} … {tail}")
}

/// A task, as the briefs' examples show one. The user's words are never cut.
pub fn request(text: &str) -> String {
    format!("Request: {}", text.trim())
}
