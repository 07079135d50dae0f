//! One reply to a request that comes with tools of its own, which the caller runs.

use super::questions::question;
use crate::chat::{Answer, Constraints, Conversation, Form, Thought};
use crate::config::{Aid, Scaffolding};
use crate::protocol::{Message, Reply, Usage};
use crate::units::brief;
use anyhow::Result;

pub const INSTRUCTIONS: &str = "Call the tools that carry out the user's request: one call for each thing that is asked. \
    Take the arguments from the request. If no tool fits, say so.";
const NO_TOOL_FITS: &str = "None of the tools can do that.";

/// `conversation` declares the tools that `constraints` offers.
pub fn reply(
    conversation: &mut impl Conversation,
    scaffolding: &Scaffolding,
    request: &str,
    constraints: Constraints,
) -> Result<(Reply, Usage)> {
    conversation.append(Message::User(request.into()))?;
    if !scaffolding.has(Aid::Triage) {
        return conversation.reply(&constraints, &mut |_| Ok(()));
    }
    let tools: String = constraints
        .tools
        .iter()
        .map(|tool| format!("Tool {}: {}\n", tool.name, brief(&tool.description, 200)))
        .collect();
    let text = format!("{tools}Request: {request}");
    let (fits, aside) =
        conversation.ask(&question("fit", &text, Form::Choice("Fits:", &["yes", "no"]), 8), constraints.stop)?;
    let constraints = match fits.as_deref() {
        Some("no") => Constraints { tools: &[], answer: Answer::Only(NO_TOOL_FITS), ..constraints },
        _ => Constraints { answer: Answer::Never, thought: Thought::Never, ..constraints },
    };
    let (reply, mut usage) = conversation.reply(&constraints, &mut |_| Ok(()))?;
    usage += aside.as_aside();
    Ok((reply, usage))
}
