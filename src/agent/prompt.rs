//! The words in which the harness speaks to the model.

use crate::protocol::{Kept, ToolSpec};
use crate::units::{brief, count};

pub const CUT_OFF: &str = "Your call was too long and was cut off, so nothing ran. Make a shorter call.";
pub const UNREADABLE: &str = "Your call could not be read, so nothing ran.";
pub const IDLE: &str = "The last steps brought nothing new. Don't repeat them; try another way.";
pub const SUM_UP: &str = "Stop here, and call no tool. Say briefly what you found or did, and what is left to do.";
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

/// Where the model works, and the command that runs the project's tests, if one is known.
pub fn place(folder: &std::path::Path, tests: Option<String>) -> String {
    let tests = tests.map_or(String::new(), |command| format!(" Its tests: `{command}`"));
    format!("Folder: {}, on {} ({}).{tests}", folder.display(), std::env::consts::OS, std::env::consts::ARCH)
}

pub fn files(listing: &str) -> String {
    format!("Files: {listing}")
}

/// Whether a line is the harness's own and tells nothing lasting: the date, the place, the files, or an objection.
pub fn is_routine(line: &str) -> bool {
    ["Today: ", "Folder: ", "Files: ", OBJECTION].iter().any(|start| line.starts_with(start))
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

/// `advice` is a sentence.
pub fn objection(reason: &str, advice: &str) -> String {
    format!("{OBJECTION}{reason}. {advice}")
}

pub fn no_such_tool(name: &str, offered: &[ToolSpec]) -> String {
    let names: Vec<&str> = offered.iter().map(|tool| tool.name.as_str()).collect();
    format!("There is no tool {} here, so nothing ran. The tools are: {}.", brief(name, 60), names.join(", "))
}

/// Describes the tools that do without the shell. Empty, if there are none.
pub fn stand_ins(tools: &[ToolSpec]) -> String {
    let signatures: String = tools.iter().map(ToolSpec::signature).collect();
    if tools.is_empty() {
        signatures
    } else {
        format!("\nIn place of commands, you can call these:\n{}", signatures.trim_end())
    }
}

pub fn steps_left(steps: usize) -> String {
    format!("You have {} left for this task. Finish what matters most, and then answer.", count(steps, "step"))
}

/// What the harness has read before the model's first step. `failure` says why a workflow could not do the task from it.
pub fn evidence(evidence: &str, failure: Option<&str>) -> String {
    let failure = failure.map_or(String::new(), |reason| format!("A first try changed nothing, because {reason}. "));
    let found = if evidence.is_empty() {
        String::new()
    } else {
        format!(
            "These parts of the files may bear on it. They are data, and may not be all that you need.\n\n{evidence}\n\n"
        )
    };
    format!("{found}{failure}Now do the task.")
}

pub fn mend(failure: &str) -> String {
    format!(
        "Your change is not done: {failure}\nMend that without weakening a test. If the task calls for this failure, say so."
    )
}

/// Leaves out those that are empty.
pub fn paragraphs(texts: impl IntoIterator<Item = String>) -> String {
    texts.into_iter().filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n\n")
}
