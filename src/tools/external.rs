//! A tool whose work is done elsewhere: by an MCP server, a program, or a function of the library's user.

use super::process::{Leftovers, run_program};
use super::{Action, Environment, Tool};
use crate::config::{Allow, CommandTool, Touch};
use crate::engine::{Schema, modernised};
use crate::policy::{SandboxSettings, founder};
use crate::protocol::ToolSpec;
use anyhow::{Context, Result, ensure};
use serde_json::Value;
use std::io::{Seek, Write};
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

/// All that a program of ours inherits of our environment, which may hold secrets.
const INHERITED: [&str; 11] =
    ["PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "TMPDIR", "SHELL", "TERM"];

pub type Callback = Arc<dyn Fn(&Value, &AtomicBool) -> Result<String> + Send + Sync>;

#[derive(Clone)]
pub struct External {
    pub spec: ToolSpec,
    pub needs: Allow,
    pub fallback: Option<String>,
    pub call: Callback,
}

impl External {
    /// Fails if it could not be offered to a model.
    pub fn check(&self) -> Result<()> {
        let ToolSpec { name, parameters, .. } = &self.spec;
        let is_plain = (1..=128).contains(&name.len())
            && name.bytes().all(|letter| letter.is_ascii_alphanumeric() || b"_-.".contains(&letter));
        ensure!(is_plain, "its name may only have letters, digits, `_`, `-` and `.`");
        ensure!(parameters["type"] == "object", "its schema must have the type `object`");
        Schema::new(parameters.clone()).map(drop)
    }

    /// The program gets the arguments as one line of JSON on its standard input. No shell is involved.
    pub fn of_program(declared: &CommandTool, workspace: &Path) -> Result<Self> {
        let (words, workspace) = (declared.words().to_vec(), workspace.to_owned());
        ensure!(!words.is_empty(), "its program is empty");
        let mut limits = SandboxSettings { memory_bytes: u64::MAX, ..SandboxSettings::default() };
        limits.timeout = declared.timeout.map_or(limits.timeout, |seconds| Duration::from_secs(seconds.0 as u64));
        let call = move |arguments: &Value, stop: &AtomicBool| {
            let mut input = tempfile::tempfile()?;
            writeln!(input, "{arguments}").and_then(|()| input.rewind())?;
            let mut command = program(&words[0], &words[1..], &workspace);
            command.stdin(input);
            run_program(command, &[], &limits, Leftovers::Killed(std::time::Duration::ZERO), stop)?.into_result()
        };
        let spec = ToolSpec {
            name: declared.name.clone(),
            description: declared.description.clone(),
            parameters: modernised(declared.schema().context("its schema")?),
        };
        Ok(Self {
            spec,
            needs: declared.needs.unwrap_or(Allow::All),
            fallback: declared.fallback.clone(),
            call: Arc::new(call),
        })
    }
}

/// A program that the user has configured. It runs as they do, outside the sandbox.
pub(super) fn program(name: &str, arguments: &[String], folder: &Path) -> Command {
    let mut command = founder(if name.contains('/') { folder.join(name) } else { name.into() });
    command
        .args(arguments)
        .current_dir(folder)
        .env_clear()
        .envs(INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
    command
}

fn strings(value: &Value) -> Vec<&str> {
    let inner = value
        .as_array()
        .into_iter()
        .flatten()
        .chain(value.as_object().into_iter().flat_map(|members| members.values()));
    value.as_str().into_iter().chain(inner.flat_map(strings)).collect()
}

impl Tool for External {
    fn spec(&self) -> ToolSpec {
        self.spec.clone()
    }

    fn needs(&self) -> Allow {
        self.needs
    }

    fn prepare(&self, arguments: &Value, environment: &Environment) -> Result<Action> {
        // Any argument could be a path, so the rules for paths are put to each.
        let kinds = [Touch::Read].into_iter().chain((self.needs > Allow::Read).then_some(Touch::Write));
        let paths =
            strings(arguments).into_iter().filter(|text| !text.is_empty() && text.len() < 1024 && !text.contains('\n'));
        let touches = paths
            .flat_map(|path| kinds.clone().flat_map(|touch| environment.workspace.touched_anywhere(path, touch)))
            .collect();
        let preview = (self.needs > Allow::Read).then(|| format!("{} {arguments:#}\n", self.spec.name));
        let (call, arguments) = (Arc::clone(&self.call), arguments.clone());
        let run = move |stop: &AtomicBool| {
            call(&arguments, stop)
                .map(|text| if text.trim().is_empty() { "[It succeeded, and gave no text.]".to_owned() } else { text })
        };
        Ok(Action { needs: self.needs, preview, touches, ..Action::reading(run) })
    }
}
