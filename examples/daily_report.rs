//! Meeting notes to a daily report, which is sent only once you approve: `cargo run --release --example daily_report [NOTES] [NAME]`
//!
//! To send is to write a file into `outbox`.

use sconce::{Agent, Event, Model, Tool};
use std::io::stdin;
use std::sync::{Arc, Mutex};

const NOTES: &str =
    "The export bug is fixed. The release moves to Friday. Tomas will ask the supplier for a new quote.";
const CONTACTS: [(&str, &str); 2] = [("Priya", "priya@example.com"), ("Tomas", "tomas@example.com")];

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Person {
    name: String,
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Draft {
    subject: String,
    /// The report's text
    body: String,
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Recipient {
    /// An email address
    to: String,
}

fn find_contact(Person { name }: Person) -> Result<String, String> {
    let found = CONTACTS.iter().find(|(known, _)| name.to_lowercase().contains(&known.to_lowercase()));
    found
        .map(|(name, address)| format!("The address of {name} is {address}."))
        .ok_or(format!("there is no contact named {name}"))
}

fn send(to: &str, draft: &str) -> Result<String, String> {
    if draft.is_empty() || CONTACTS.iter().all(|(_, address)| *address != to) {
        return Err("there must be a draft, and the address must be a contact's".into());
    }
    let path = format!("outbox/{}-{to}.eml", std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs());
    std::fs::create_dir_all("outbox")
        .and_then(|()| std::fs::write(&path, format!("To: {to}\n{draft}\n")))
        .map_err(|error| error.to_string())?;
    Ok(format!("The report was sent to {to}."))
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let notes = std::env::args().nth(1).map_or(Ok(NOTES.into()), std::fs::read_to_string)?;
    let reader = std::env::args().nth(2).unwrap_or("Priya".into());
    let draft = Arc::new(Mutex::new(String::new()));
    let [written, shown, sent] = [(); 3].map(|()| Arc::clone(&draft));
    let keep = move |Draft { subject, body }| {
        *written.lock().map_err(|error| error.to_string())? = format!("Subject: {subject}\n\n{body}");
        Ok("The draft is saved.".into())
    };
    let deliver = move |Recipient { to }| send(&to, &sent.lock().map_err(|error| error.to_string())?);

    let model = Model::load_default()?;
    let mut agent = Agent::builder(&model)
        .tool(Tool::new("find_contact", "Look up a colleague's email address.", find_contact))
        .tool(Tool::new("draft_report", "Save a draft of the daily report.", keep))
        .tool(Tool::new("send_report", "Send the saved draft by email.", deliver).needs_approval())
        .approver(move |request| {
            eprint!("{}\n\n{request} [y/N] ", shown.lock().map(|draft| draft.clone()).unwrap_or_default());
            stdin().lines().next().is_some_and(|line| line.is_ok_and(|line| line.trim() == "y"))
        })
        .build()?;
    // A small model does best with one step at a time.
    let steps = [
        format!("Draft the daily report from these meeting notes: {notes}"),
        format!("Look up the email address of {reader}."),
        format!("Send the report to the address of {reader}."),
    ];
    for step in steps {
        let answer = agent.run(&step, |event| match event {
            Event::ToolCall { name, arguments, .. } => eprintln!("> {name} {arguments}"),
            Event::ToolResult { content, .. } => println!("{content}"),
            _ => {}
        })?;
        if !answer.is_finished {
            return Err("the report was not sent".into());
        }
    }
    Ok(())
}
