//! Plain data that the layers exchange. What is serialized here is a released format.

mod event;
mod message;

pub use event::{Event, Outcome, Usage};
pub use message::{Call, Finish, Message, Reply, Sampled, Status, ToolResult, ToolSpec};
