//! The words in which the harness speaks to the model.

use crate::protocol::Kept;

pub const CUT_OFF: &str = "Your call was too long and was cut off, so nothing ran. Make a shorter call.";
pub const UNREADABLE: &str = "Your call could not be read, so nothing ran.";
pub const IDLE: &str = "The last steps brought nothing new. Don't repeat them.";
pub const EXPLORE: &str = "Change nothing yet. Look at what you need, then call plan.";
pub const APPROVED: &str = "The user approved the plan. Carry it out.";
pub const ONE_STEP: &str = "Do only this step now.";
pub const UNSUPPORTED: &str = "The results don't support that answer. Look again.";
pub const DONE: &str = "Done.";
pub const NO_TOOL: &str = "I need no tool for this.";
const OBJECTION: &str = "That reply can't stand: ";
pub const ANSWER_ANYWAY: &str = "Then answer without one.";
pub const NOTED: &str = "Noted.";
pub const MASKED: &str = "[Secrets are masked. In an edit, a mask keeps its value. To ask the user for one, give its mask to read_file as the path.]";
pub const STOPPED: &str = "the run was stopped before this call";
pub const UNANSWERED: &str = "the user has not answered yet";
pub const UNKNOWN_RESULT: &str =
    "the run ended before this call's result was recorded, so it may or may not have taken effect";

/// How much of a task is repeated after each step's results.
const RESTATED_CHARACTERS: usize = 400;

pub fn today() -> String {
    let now = jiff::ZonedDateTime::now();
    let zone = now
        .time_zone()
        .iana_name()
        .filter(|name| !name.ends_with("UTC"))
        .map_or_else(String::new, |name| format!("{name}, "));
    format!("Today: {} ({zone}UTC{})", now.strftime("%A %Y-%m-%d"), now.strftime("%:z"))
}

pub fn files(listing: &str) -> String {
    format!("Files: {listing}")
}

/// Whether a line is the harness's own and tells nothing lasting: the date, the files, or an objection.
pub fn is_routine(line: &str) -> bool {
    ["Today: ", "Files: ", OBJECTION].iter().any(|start| line.starts_with(start))
}

/// Empty, if there are none.
pub fn memories(memories: &[Kept]) -> String {
    let lines: String = memories.iter().map(|memory| format!("\n- {}", memory.text.replace('\n', " "))).collect();
    if lines.is_empty() { lines } else { format!("The user told you earlier:{lines}") }
}

pub fn role(body: &str) -> String {
    format!("Your role: {body}")
}

pub fn input(text: &str) -> String {
    format!("Input:\n{}", text.trim_end())
}

pub fn task(text: &str) -> String {
    format!("Task: {text}")
}

/// Follows the results, which would otherwise push the task out of a small model's mind.
pub fn reminder(text: &str) -> String {
    let kept: String = text.chars().take(RESTATED_CHARACTERS).collect();
    task(&if kept.len() < text.len() { kept + "…" } else { kept })
}

/// Sends the model to look for what a workflow's evidence lacked.
pub fn look_further(seen: &str, reason: &str, text: &str) -> String {
    let request = "Change nothing. Use the tools to find what was missing, and then say what you found.";
    format!("{seen}\nA first try failed: {reason}. {request}\n{}", task(text))
}

pub fn objection(reason: &str) -> String {
    format!("{OBJECTION}{reason}. Do something else.")
}

/// Leaves out those that are empty.
pub fn paragraphs(texts: impl IntoIterator<Item = String>) -> String {
    texts.into_iter().filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n\n")
}
