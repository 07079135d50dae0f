//! Puts an agent together from flags, the environment and `config.toml`.

use super::args::{HarnessArgs, SandboxArgs};
use super::print;
use super::setup::{Setup, recommended_sampling};
use crate::agent::{Agent, Limits, Settings, declared_tools, prompt};
use crate::chat::{ChatOptions, Conversation, LocalModel};
use crate::config::{Adjustment, MemoryMode, Positive, Scaffolding, Switch};
use crate::hub::ModelName;
use crate::journal::Journal;
use crate::policy::{Policy, SandboxSettings, Workspace};
use crate::protocol::{Sampling, Setting};
use crate::tools::{self, Environment, Shelf, Toolbox};
use anyhow::{Context, Result};
use sconce_models::catalog;
use std::path::{Path, PathBuf};
use std::time::Duration;

const REASONING_TOKENS: usize = 512;

/// A model with the help that it gets. Any number of sessions can be made from it.
pub struct Loaded {
    pub name: String,
    pub model: LocalModel,
    pub sampling: Sampling,
    pub scaffolding: Scaffolding,
    memory: MemoryMode,
    system: Option<String>,
    final_model: Option<LocalModel>,
}

/// The catalog's aids for a model, before the user's adjustments.
pub fn usual_aids(name: &ModelName, parameters: usize) -> impl Iterator<Item = Adjustment> {
    catalog::scaffolding(name.entry(), parameters)
        .iter()
        .map(|aid| aid.parse().expect("the catalog names only known aids"))
}

pub fn read_system_prompt(path: &Path) -> Result<String> {
    crate::files::read_text(path).with_context(|| format!("can't read the system prompt in {}", path.display()))
}

impl Loaded {
    pub fn new(setup: &Setup, args: &HarnessArgs, name: &ModelName, memory: MemoryMode) -> Result<Self> {
        let config = &setup.config;
        let system =
            args.system.as_ref().or(config.system.as_ref()).map(|path| read_system_prompt(path)).transpose()?;
        let engine = setup.engine(name, &args.model)?;
        let adjustments = args.scaffolding.as_ref().or(config.scaffolding.as_ref()).into_iter().flatten().copied();
        let (scaffolding, own_sampling) =
            (usual_aids(name, engine.parameters).chain(adjustments).collect(), engine.sampling);
        let reasoning_tokens = match args.reasoning.or(config.reasoning) {
            Some(Switch::Off) => 0,
            _ => number(args.reasoning_tokens, config.reasoning_tokens).unwrap_or(REASONING_TOKENS),
        };
        let model =
            LocalModel::new(engine, ChatOptions { dialect: args.dialect.or(config.dialect), reasoning_tokens })?;
        let load_final = |name: &String| {
            LocalModel::new(setup.engine(&ModelName::parse(name)?, &args.model)?, ChatOptions::default())
        };
        Ok(Self {
            name: name.to_string(),
            scaffolding,
            sampling: setup.sampling(
                &args.model.sampling,
                recommended_sampling(name, model.reasoning_tokens > 0).unwrap_or(own_sampling),
            ),
            model,
            memory,
            system,
            final_model: args.final_model.as_ref().or(config.final_model.as_ref()).map(load_final).transpose()?,
        })
    }

    /// A conversation that holds the preamble, and how it was made. Its state is saved for `session`, if one is given.
    pub fn conversation(&self, session: Option<&str>) -> Result<(Box<dyn Conversation>, Setting)> {
        let setting = Setting {
            model: self.name.clone(),
            sampling: self.sampling,
            scaffolding: self.scaffolding.names(),
            instructions: prompt::instructions(self.system.as_deref(), &self.scaffolding),
            tools: declared_tools(
                tools::builtin().iter().map(|tool| tool.spec()).collect(),
                &self.scaffolding,
                self.memory,
            ),
            ..self.model.setting()
        };
        Ok((prompt::open(&self.model, &setting, session, |text| print::warning(&text))?, setting))
    }

    pub fn agent(
        &self,
        setup: &Setup,
        args: &HarnessArgs,
        workspace: Workspace,
        policy: Policy,
        journal: Journal,
        is_resumable: bool,
    ) -> Result<Agent> {
        let (config, default) = (&setup.config, Limits::default());
        let limits = Limits {
            steps: number(args.max_steps, config.max_steps).unwrap_or(default.steps),
            reply_tokens: number(args.max_tokens, config.max_tokens).unwrap_or(default.reply_tokens),
            tokens: number(args.token_budget, config.token_budget),
            time: number(args.time_budget, config.time_budget).map(seconds),
        };
        let verify = args.verify || config.verify == Some(true);
        let settings = Settings { scaffolding: self.scaffolding.clone(), limits, check: args.check.clone(), verify };
        let environment = Environment::new(workspace, sandbox_settings(setup, &args.sandbox), Shelf(journal.shelf()))?;
        if environment.sandbox.is_missing() {
            print::warning(
                "no sandbox works here, so every shell command needs your approval; on Linux, install bubblewrap",
            );
        }
        // An evaluation has the tools of memory, but none of the user's memories.
        let long_term = setup.long_term(self.memory, (!is_resumable).then(|| journal.shelf().with_extension("memory")));
        let conversation = self.conversation(Some(journal.header.id.as_str()).filter(|_| is_resumable))?;
        let mut agent =
            Agent::new(conversation, Toolbox::new(tools::builtin(), environment), policy, settings, journal)?;
        agent.long_term = long_term;
        if let Some(model) = &self.final_model {
            agent.final_model = Some(Box::new(model.converse(self.sampling, "", &[], drop)?));
        }
        Ok(agent)
    }
}

pub fn sandbox_settings(setup: &Setup, args: &SandboxArgs) -> SandboxSettings {
    let (config, default) = (&setup.config, SandboxSettings::default());
    let paths = |given: &Option<Vec<PathBuf>>, configured: &Option<Vec<PathBuf>>| {
        let expand = |path: &PathBuf| {
            path.strip_prefix("~").ok().zip(default.home.as_ref()).map_or(path.clone(), |(rest, home)| home.join(rest))
        };
        given.as_ref().or(configured.as_ref()).into_iter().flatten().map(expand).collect()
    };
    SandboxSettings {
        kind: args.sandbox.or(config.sandbox).unwrap_or(default.kind),
        network: args.sandbox_network.or(config.sandbox_network).unwrap_or(default.network),
        read: paths(&args.sandbox_read, &config.sandbox_read),
        write: paths(&args.sandbox_write, &config.sandbox_write),
        variables: args.sandbox_env.clone().or(config.sandbox_env.clone()).unwrap_or_default(),
        timeout: number(args.shell_timeout, config.shell_timeout).map_or(default.timeout, seconds),
        output_bytes: number(args.shell_output, config.shell_output)
            .map_or(default.output_bytes, |megabytes| megabytes * 1_000_000),
        processes: number(args.shell_processes, config.shell_processes).unwrap_or(default.processes),
        state: setup.home.places(),
        home: default.home.clone(),
        rules: config.rule.clone(),
        programs: Vec::new(),
    }
}

fn number(given: Option<Positive>, configured: Option<Positive>) -> Option<usize> {
    given.or(configured).map(|number| number.0)
}

fn seconds(count: usize) -> Duration {
    Duration::from_secs(count as u64)
}
