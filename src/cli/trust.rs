//! `sconce trust`, and the settings that hold in a workspace.

use super::args::TrustArgs;
use super::print;
use super::setup::Setup;
use crate::config::Project;
use crate::policy::Workspace;
use anyhow::{Result, ensure};

pub fn run(setup: &Setup, args: &TrustArgs) -> Result<()> {
    let workspace = Workspace::new(&args.directory)?;
    let (project, folder) = (Project::open(workspace.root(), &setup.home)?, workspace.root().display());
    if !args.revoke {
        ensure!(
            !project.files.is_empty(),
            "{folder} has no .sconce/config.toml or .mcp.json, so there is nothing to trust"
        );
        project.config(&setup.home)?;
        project
            .files
            .iter()
            .for_each(|(name, text)| print::aside_line(print::DIM, &format!("{name}:\n{}", text.trim_end())));
    }
    project.set_trusted(&setup.home, !args.revoke)?;
    print::line(&format!(
        "The settings in {folder} are {}.",
        if args.revoke { "not trusted" } else { "trusted, until they change" }
    ))
}

impl Setup {
    pub fn within(&self, workspace: &Workspace) -> Result<Self> {
        let project = Project::open(workspace.root(), &self.home)?;
        let (config, ignored) = project.config(&self.home)?;
        if !ignored.is_empty() {
            print::warning(&format!(
                "this folder's settings are not trusted, so {} had no effect; read them, and run `sconce trust`",
                ignored.join(", ")
            ));
        }
        Ok(Self { home: self.home.clone(), config, project_servers: project.servers() })
    }
}
