//! The words in which the harness speaks to the model.
//!
//! A small model follows worked examples far better than rules, so the instructions are short.

use crate::protocol::{Call, Message, Reply, Status, ToolResult};
use serde_json::{Value, json};

pub const INSTRUCTIONS: &str = "You are an agent that works on the user's files. You cannot see inside a file until you \
    read it, so call tools to get the facts and to make changes. When the results are enough, answer briefly.";

pub const CUT_OFF: &str = "Your call was too long and was cut off, so nothing ran. Make a shorter call.";
pub const UNREADABLE: &str = "Your call could not be read, so nothing ran.";
pub const REPEATED: &str = "You already had these results. Answer now with what you know, and say what is not done.";
pub const UNKNOWN_RESULT: &str =
    "the run ended before this call's result was recorded, so it may or may not have taken effect";

/// How much of a task is repeated after each step's results.
const RESTATED_CHARACTERS: usize = 400;

/// `files` is given when the model has not seen this listing yet.
pub fn task(text: &str, files: Option<&str>) -> String {
    files.map_or_else(|| format!("Task: {text}"), |files| format!("Files: {files}\nTask: {text}"))
}

/// Follows the results, which would otherwise push the task out of a small model's mind.
pub fn reminder(text: &str) -> String {
    let kept: String = text.chars().take(RESTATED_CHARACTERS).collect();
    format!("The task was: {kept}{}", if kept.len() < text.len() { "…" } else { "" })
}

/// Worked examples, as earlier turns of the conversation.
pub fn examples() -> Vec<Message> {
    let mut messages = Vec::new();
    let mut example = |files: &str, text: &str, steps: &[(&str, Value, &str)], answer: &str| {
        messages.push(Message::User(task(text, Some(files))));
        for (name, arguments, content) in steps {
            let call = Call { name: (*name).into(), arguments: arguments.clone() };
            messages.push(Message::Assistant(Reply { calls: vec![call], ..Reply::default() }));
            messages.push(Message::Result(ToolResult::new(Status::Ok, *content)));
            messages.push(Message::User(reminder(text)));
        }
        messages.push(Message::Assistant(Reply { text: answer.into(), ..Reply::default() }));
    };
    example(
        "shop/cart.js, shop/mail.js, shop/tax.js",
        "Where is roundPrice defined?",
        &[("grep", json!({"pattern": "roundPrice"}), "shop/tax.js:12: function roundPrice(n) {")],
        "roundPrice is defined in shop/tax.js, on line 12.",
    );
    example(
        "theme.css",
        "Make the font size 18px in theme.css.",
        &[
            ("read_file", json!({"path": "theme.css"}), "body {\n  font-size: 14px;\n}"),
            (
                "edit_file",
                json!({"path": "theme.css", "old": "font-size: 14px;", "new": "font-size: 18px;"}),
                "Changed theme.css.",
            ),
        ],
        "I changed the font size in theme.css from 14px to 18px.",
    );
    example(
        "backup.sh, old.zip",
        "Delete old.zip.",
        &[("shell", json!({"command": "rm old.zip"}), "[The command succeeded and printed nothing.]")],
        "I deleted old.zip.",
    );
    example(
        "trip.txt",
        "Save the name of the hotel in trip.txt to hotel.txt.",
        &[
            ("read_file", json!({"path": "trip.txt"}), "Flight: LX318\nHotel: Seehof"),
            ("write_file", json!({"path": "hotel.txt", "content": "Seehof\n"}), "Created hotel.txt."),
        ],
        "I wrote Seehof to hotel.txt.",
    );
    example(
        "garden/plan.md, photo.jpg",
        "When do I sow the beans?",
        &[("read_file", json!({"path": "garden/plan.md"}), "Peas: sow in March.\nBeans: sow in May.")],
        "You sow the beans in May.",
    );
    messages
}
