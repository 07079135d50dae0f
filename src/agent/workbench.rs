//! What a session and its sub-agents share: tools, policy, journal and memory. So a sub-agent can't have more of any.

use super::kit::Kit;
use super::long_term::LongTerm;
use super::session::Opened;
use crate::config::{Allow, MemoryMode, Scaffolding};
use crate::journal::Journal;
use crate::policy::Policy;
use crate::protocol::{Call, ToolResult};
use crate::tools::Toolbox;
use anyhow::Result;
use std::sync::Arc;

/// Opens a conversation with the model that a role names.
pub type OpenModel = Box<dyn Fn(&str) -> Result<(Opened, Scaffolding)>>;

/// A call of a task that another process left unfinished.
pub struct Earlier {
    pub id: String,
    pub call: Call,
    /// Nothing, if it is not known whether the call ran.
    pub result: Option<ToolResult>,
}

pub struct Workbench {
    pub toolbox: Toolbox,
    pub policy: Policy,
    pub journal: Journal,
    pub kit: Arc<Kit>,
    pub long_term: Option<LongTerm>,
    pub open_model: Option<OpenModel>,
    pub earlier: Vec<Earlier>,
    /// How many calls have been made, which numbers them.
    pub calls: usize,
}

impl Workbench {
    pub fn new(toolbox: Toolbox, policy: Policy, journal: Journal, kit: Arc<Kit>) -> Self {
        Self { toolbox, policy, journal, kit, long_term: None, open_model: None, earlier: Vec::new(), calls: 0 }
    }

    pub fn next_call_id(&mut self) -> String {
        self.calls += 1;
        self.latest_call_id()
    }

    pub fn latest_call_id(&self) -> String {
        format!("c{}", self.calls)
    }

    /// Whether the unfinished task made a call that may have changed something. A workflow's trials have not.
    pub fn may_have_changed(&self) -> bool {
        let is_harmless =
            |call: &Call| self.toolbox.needs(&call.name) == Some(Allow::Read) || call.arguments["trial"] == true;
        self.earlier.iter().any(|earlier| !is_harmless(&earlier.call))
    }

    pub fn memory_mode(&self) -> MemoryMode {
        self.long_term.as_ref().map_or(MemoryMode::Off, |long_term| long_term.mode)
    }

    /// What the memory calls this workspace.
    pub fn scope(&self) -> String {
        self.toolbox.environment.workspace.root().to_string_lossy().into()
    }
}
