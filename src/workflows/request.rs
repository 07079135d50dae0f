//! A task, or one step of it, with what earlier tasks and steps add to its meaning.

use crate::agent::halt::HandBack;
use crate::agent::mentions::Mentions;
use crate::agent::prompt::paragraphs;
use crate::agent::run::{Input, Run};
use crate::agent::{Kit, aside};
use crate::config::Aid;
use crate::files;
use crate::protocol::{Aside, Form, UserCommand};
use anyhow::Result;

/// Longer standing instructions would cost more than the question, and are cut.
const INSTRUCTION_BYTES: usize = 2000;
/// A longer task stands by itself, and the model would lose some of it in restating it.
const FOLLOW_UP_BYTES: usize = 300;

pub struct Request {
    /// In words that need nothing before them.
    pub text: String,
    pub named: Mentions,
    /// The earlier steps or tasks that it leans on, with their answers. It may be empty.
    pub earlier: String,
    /// Whether it was taken for a request to change files.
    pub is_change: bool,
    /// Whether it was taken for a request to delete or move files.
    pub may_remove: bool,
}

impl Request {
    /// Has the model spell out what "it" and "why?" refer to, if the session has anything to refer to.
    pub fn new(run: &mut Run, text: &str) -> Result<Self> {
        let exchanges = &run.session.state.exchanges;
        let told =
            |task: &str, answer: &str| format!("Earlier: {}\nAnswer: {}\n", aside::quoted(task), aside::quoted(answer));
        let all: String = exchanges.iter().map(|exchange| told(&exchange.task, &exchange.answer)).collect();
        let steps = exchanges.iter().filter(|exchange| text != run.task && run.task.contains(&exchange.task));
        let mut request = Self::plain(run, text);
        request.earlier = steps.map(|step| told(&step.task, &step.answer)).collect();
        if !all.is_empty() && request.earlier.is_empty() && text.len() <= FOLLOW_UP_BYTES {
            let form = Form::Pattern(r"It is new|It is a follow-up\nIn full: [^\n]+".into());
            let reply = aside::ask(run, Aside::new("follow_up", format!("{all}Now: {text}"), form, text.len() + 120))?;
            if let Some((_, restated)) = reply.as_deref().and_then(|reply| reply.split_once("In full: ")) {
                request = Self { earlier: all, ..Self::plain(run, restated) };
            }
        }
        run.bench.toolbox.environment.focus.clone_from(&request.text);
        Ok(request)
    }

    pub fn plain(run: &Run, text: &str) -> Self {
        Self {
            text: text.into(),
            named: run.mentions(text),
            earlier: String::new(),
            is_change: false,
            may_remove: false,
        }
    }

    /// A side question whose answer goes to the user: it follows their standing instructions, and knows what came before.
    pub fn aside(&self, run: &Run, brief: &str, material: &str, form: Form, max_tokens: usize) -> Aside {
        let question = format!("{}Question: {}", self.earlier, self.text);
        let text = paragraphs([material.trim_end().into(), question]);
        Aside { instructions: standing_instructions(run), ..Aside::new(brief, text, form, max_tokens) }
    }

    /// Asks about a detail of the wording. The answer is empty if the model has none.
    pub fn detail(&self, run: &mut Run, question: &str, form: Form) -> Result<String> {
        let text = format!("{}\n{question}", aside::request(&self.text));
        Ok(aside::ask(run, Aside::new("details", text, form, 120))?.unwrap_or_default())
    }

    /// Whether the model answers a question about the wording with the first of the `options`.
    pub fn is(&self, run: &mut Run, question: &str, options: [&str; 2]) -> Result<bool> {
        Ok(self.detail(run, question, Form::choice("Answer:", &options))? == options[0])
    }

    /// Whether the model takes it for one job, however many files it names.
    pub fn is_one_job(&self, run: &mut Run) -> Result<bool> {
        self.is(run, "Is it one job, or several separate jobs?", ["one job", "several jobs"])
    }

    pub fn is_about_comments(&self, run: &mut Run) -> Result<bool> {
        self.is(run, "Does it change code, or only comments?", ["comments", "code"])
    }

    /// Whether it names a picture that is yet to be made.
    pub fn wants_picture(&self) -> bool {
        self.named.new_files().any(|name| crate::charts::is_picture(name.as_ref()))
    }

    pub fn stuck(&self, reason: impl Into<String>) -> HandBack {
        HandBack::stuck(reason, "")
    }
}

/// The user's system prompt, the project's instructions, and a sub-agent's role.
pub fn standing_instructions(run: &Run) -> String {
    let role = run.session.delegation.as_ref().map(|delegation| delegation.role.body.as_str());
    join_instructions(run.session.settings.system.as_deref(), role, &run.bench.kit)
}

pub fn join_instructions(system: Option<&str>, role: Option<&str>, kit: &Kit) -> String {
    let texts = [system.unwrap_or_default(), role.unwrap_or_default(), &kit.guides.instructions];
    paragraphs(texts.map(|text| text[..text.floor_char_boundary(INSTRUCTION_BYTES)].trim().to_owned()))
}

/// A task that concerns the output of the user's latest command gets it as if it had been piped in.
pub fn attach_user_command(run: &mut Run) -> Result<()> {
    let Some(UserCommand { text, handle }) = run.session.state.command.clone() else { return Ok(()) };
    if run.input.is_some() || !run.session.has(Aid::Triage) {
        return Ok(());
    }
    let (command, output) = text.split_once('\n').unwrap_or((&text, ""));
    let question = format!("Earlier: {}\nAnswer: {}\nNow: {}", aside::quoted(command), aside::quoted(output), run.task);
    if aside::choose(run, "follow_up", &question, "It is", &["new", "a follow-up"])? != Some("a follow-up") {
        run.session.state.command = None;
        return Ok(());
    }
    let whole = match handle.as_ref().and_then(|handle| run.environment().shelf.file(handle)) {
        Some(file) => files::read_text(&file)?,
        None => text.clone(),
    };
    run.input = Some(Input { whole, shown: text, handle });
    Ok(())
}
