//! Git's status, diff, log and blame, as a tool that only reads.

use super::{Action, Builtin, Data, Environment, Output};
use crate::config::Touch;
use crate::git::{self, Request, View};
use crate::protocol::tool_names::READ_GIT;
use anyhow::Result;
use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::atomic::AtomicBool;

const BLAMED_LINES: usize = 20;

/// Read git's status, uncommitted diff, staged diff, log, one commit, or blame.
#[derive(serde::Deserialize, schemars::JsonSchema)]
pub struct ReadGit {
    view: View,
    path: Option<String>,
    revision: Option<String>,
    /// For blame, the first line
    start: Option<NonZeroUsize>,
}

impl Builtin for ReadGit {
    const NAME: &'static str = READ_GIT;

    fn prepare(self, environment: &Environment) -> Result<Action> {
        let workspace = &environment.workspace;
        // A path that is gone can still have a history.
        let path = self.path.as_deref().map(|given| workspace.resolve(given)).transpose()?;
        let touches = workspace.touched(self.path.as_deref().unwrap_or("."), Touch::Read);
        let lines = self.start.map(|start| (start.get(), start.get().saturating_add(BLAMED_LINES - 1)));
        let request = Request { view: self.view, path, revision: self.revision, lines };
        let environment = environment.clone();
        let run = move |stop: &AtomicBool| {
            let is_withheld = |path: &Path| environment.withholds(READ_GIT, path);
            let text = git::read(environment.workspace.root(), &request, &is_withheld, stop)?;
            if text.trim().is_empty() {
                return Ok(Output { text: "[Git shows nothing for that.]".into(), data: Data::Nothing });
            }
            Ok(Output { data: Data::Document(text.clone()), text })
        };
        Ok(Action { touches, ..Action::reading(run) })
    }
}
