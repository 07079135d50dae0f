//! Plain data that the layers exchange. What is serialized here is a released format.

mod change;
mod event;
mod message;
mod plan;
mod request;
pub mod tool_names;

pub use change::{FileChange, FileDiff, How};
pub use event::{Compaction, Event, Kept, Outcome, Usage, UserCommand};
pub use message::{Call, Finish, Message, Reply, Sampled, Status, ToolResult, ToolSpec};
pub use plan::{Plan, PlanStep, Progress};
pub use request::{Answer, Aside, Attempt, Form, Offered, Sampling, Samplings, Setting, Thought};
