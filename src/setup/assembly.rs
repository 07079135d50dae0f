//! Puts an agent together from flags, the environment and `config.toml`.

use super::Setup;
use super::options::{EndpointArgs, HarnessArgs, ModelArgs, SandboxArgs};
use crate::agent::{Agent, Kit, Limits, Opened, Session, Settings, Workbench, preamble};
use crate::chat::{ChatModel, Endpoint, EndpointOptions, LocalModel};
use crate::config::{MemoryMode, Positive, Scaffolding};
use crate::engine::Engine;
use crate::hub::{ModelName, Reporter, Silent};
use crate::journal::Journal;
use crate::policy::{Policy, SandboxSettings, Workspace};
use crate::protocol::{Event, Sampling, Setting};
use crate::tools::{Environment, Shelf, Toolbox};
use crate::workflows::{self, Horizon, WarmUp};
use anyhow::{Context, Result, ensure};
use sconce_models::{Device, catalog};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

const ENDPOINT_SECONDS: usize = 300;
/// What one core with AVX2 does in a second of prefill.
const MULTIPLY_ADDS: usize = 80_000_000_000;

/// A model with the help that it gets. Any number of sessions can be made from it.
#[derive(Clone)]
pub struct Loaded {
    pub name: String,
    pub model: Arc<dyn ChatModel>,
    /// The same, unless it is behind an endpoint.
    pub local: Option<LocalModel>,
    pub sampling: Sampling,
    pub scaffolding: Scaffolding,
    /// About how many tokens it reads in a second. `None` on a GPU or behind an endpoint, where that is no limit.
    pub prefill_speed: Option<usize>,
    pub memory: MemoryMode,
    pub system: Option<String>,
    pub kit: Arc<Kit>,
    final_model: Option<Arc<dyn ChatModel>>,
    reporter: Arc<dyn Reporter>,
}

pub fn read_system_prompt(path: &Path) -> Result<String> {
    crate::files::read_text(path).with_context(|| format!("can't read the system prompt in {}", path.display()))
}

/// Nothing, unless the user has named one.
pub fn endpoint(
    setup: &Setup,
    args: &EndpointArgs,
    model: &ModelArgs,
    name: Option<&str>,
    reasoning_tokens: usize,
) -> Result<Option<Endpoint>> {
    let config = &setup.config;
    let Some(address) = args.endpoint.clone().or(config.endpoint.clone()).filter(|address| !address.is_empty()) else {
        return Ok(None);
    };
    setup.check_reach(&address, &model.runtime.network).context("can't use the endpoint")?;
    let options = EndpointOptions {
        address,
        key: std::env::var("SCONCE_ENDPOINT_KEY").ok().or(config.endpoint_key.clone()),
        timeout: seconds(number(args.endpoint_timeout, config.endpoint_timeout).unwrap_or(ENDPOINT_SECONDS)),
        tools: args.endpoint_tools.or(config.endpoint_tools).unwrap_or_default(),
        model: name.map(Into::into).or(config.model.clone().filter(|_| config.endpoint.is_some())),
        context: number(model.runtime.ctx, config.ctx),
        reasoning_tokens,
    };
    Endpoint::connect(options).map(Some)
}

impl Loaded {
    /// Without a `name`, the default model.
    pub fn new(setup: &Setup, args: &HarnessArgs, name: Option<&str>) -> Result<Self> {
        let system =
            args.system.as_ref().or(setup.config.system.as_ref()).map(|path| read_system_prompt(path)).transpose()?;
        let mut loaded = Self { system, ..Self::alone(setup, args, name)? };
        if let Some(name) = args.final_model.as_ref().or(setup.config.final_model.as_ref()) {
            loaded.final_model = Some(Self::alone(setup, args, Some(name))?.model);
        }
        Ok(loaded)
    }

    fn alone(setup: &Setup, args: &HarnessArgs, name: Option<&str>) -> Result<Self> {
        let reasoning_tokens = setup.chat_options(&args.chat, catalog::drive(None, usize::MAX)).reasoning_tokens;
        if let Some(mut endpoint) = endpoint(setup, &args.endpoint, &args.model, name, reasoning_tokens)? {
            let entry = catalog::find(&endpoint.model);
            let drive = catalog::drive(entry, endpoint.parameters.unwrap_or(usize::MAX));
            let samplings = setup.samplings(&args.model.sampling, entry, Sampling::default());
            let sampling = samplings.of_mode(reasoning_tokens > 0);
            endpoint.direct_sampling = Some(samplings.direct).filter(|direct| *direct != sampling);
            let scaffolding = setup.scaffolding(&args.chat, drive);
            return Ok(Self::of(setup, endpoint.model.clone(), Arc::new(endpoint), sampling, scaffolding));
        }
        let name = setup.model_name(name, &args.model.runtime.network, args.model.threads)?;
        let mut engine = setup.engine(&name, &args.model)?;
        engine.draft_from(setup.sessions().latest_replies());
        let drive = catalog::drive(name.entry(), engine.parameters);
        let samplings = setup.samplings(&args.model.sampling, name.entry(), engine.sampling);
        let prefill_speed = prefill_speed(&mut engine, setup.threads(args.model.threads));
        let mut model = LocalModel::new(engine, setup.chat_options(&args.chat, drive))?;
        let sampling = samplings.of_mode(model.reasoning_tokens > 0);
        model.direct_sampling = Some(samplings.direct).filter(|direct| *direct != sampling);
        let scaffolding = setup.scaffolding(&args.chat, drive);
        let loaded = Self::of(setup, name.to_string(), Arc::new(model.clone()), sampling, scaffolding);
        Ok(Self { local: Some(model), prefill_speed, ..loaded })
    }

    fn of(
        setup: &Setup,
        name: String,
        model: Arc<dyn ChatModel>,
        sampling: Sampling,
        scaffolding: Scaffolding,
    ) -> Self {
        Self {
            name,
            model,
            local: None,
            sampling,
            scaffolding,
            prefill_speed: None,
            memory: MemoryMode::default(),
            system: None,
            kit: Arc::default(),
            final_model: None,
            reporter: Arc::clone(&setup.reporter),
        }
    }

    /// Another model, with this one's kit, memory and system prompt.
    pub fn with_model(&self, setup: &Setup, args: &HarnessArgs, name: &str) -> Result<Self> {
        let Self { name, model, local, sampling, scaffolding, prefill_speed, .. } =
            Self::alone(setup, args, Some(name))?;
        Ok(Self { name, model, local, sampling, scaffolding, prefill_speed, ..self.clone() })
    }

    /// Its state is saved for `session`, if one is given.
    pub fn conversation(&self, session: Option<&str>) -> Result<Opened> {
        let setting = Setting {
            sconce: env!("CARGO_PKG_VERSION").into(),
            model: self.name.clone(),
            sampling: self.sampling,
            scaffolding: self.scaffolding.names(),
            instructions: preamble::instructions(self.system.as_deref(), &self.kit, &self.scaffolding),
            tools: self.kit.declared(
                self.kit.tools().iter().map(|tool| tool.spec()).collect(),
                &self.scaffolding,
                self.memory,
            ),
            ..self.model.setting()
        };
        let conversation = preamble::open(&*self.model, &setting, session, |text| self.reporter.warn(&text))?;
        Ok(Opened { conversation, setting })
    }

    /// Has the model read what its first tasks need, so that they find it in the cache on disk.
    pub fn warm_up(&self, stop: &AtomicBool) -> Result<()> {
        self.read_ahead(Horizon::UsualTasks, stop)
    }

    /// Has the model read what the next task is sure to need, in silence, until that is done or `stop` is set.
    pub fn prepare_next_task(&self, stop: &AtomicBool) {
        // The task will meet any error again, and report it.
        let _ = Self { reporter: Arc::new(Silent), ..self.clone() }.read_ahead(Horizon::NextTask, stop);
    }

    fn read_ahead(&self, horizon: Horizon, stop: &AtomicBool) -> Result<()> {
        if !self.local.as_ref().is_some_and(|model| model.keeps_prompts) {
            return Ok(());
        }
        let instructions = workflows::join_instructions(self.system.as_deref(), None, &self.kit);
        let warm_up = WarmUp::new(horizon, &self.scaffolding, self.memory, instructions);
        let mut conversation = self.conversation(None)?.conversation;
        let expected = conversation.room()?.preamble + warm_up.brief_tokens();
        self.reporter.begin("Filling the prompt cache", expected as u64, false);
        // The tokens of the prompts before the current one, and with it.
        let (mut start, mut end) = (0, 0);
        let mut show = |event: Event| {
            if let Event::Progress { done, total } = event {
                if done == 0 {
                    (start, end) = (end, end + total);
                }
                self.reporter.advance((start + done).min(expected) as u64);
            }
            Ok(())
        };
        let outcome = warm_up.run(&mut *conversation, stop, &mut show);
        self.reporter.end();
        outcome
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
        let settings = Settings {
            scaffolding: self.scaffolding.clone(),
            limits,
            system: self.system.clone(),
            check: args.check.clone(),
            verify,
            prefill_speed: self.prefill_speed,
        };
        let skills: Vec<_> = self.kit.guides.skills.iter().map(|skill| skill.folder.clone()).collect();
        let mut sandbox =
            SandboxSettings { programs: self.kit.programs.clone(), ..sandbox_settings(setup, &args.sandbox) };
        sandbox.read.extend(skills.iter().cloned());
        let mut environment = Environment::new(workspace, sandbox, Shelf(journal.shelf()))?;
        environment.readable = skills;
        environment.indexes = is_resumable.then(|| setup.home.indexes());
        if environment.sandbox.is_missing() && self.kit.has_files {
            self.reporter.warn(
                "no sandbox works here, so every shell command needs your approval; on Linux, install bubblewrap",
            );
        }
        // An evaluation has the tools of memory, but none of the user's memories.
        let long_term = setup.long_term(self.memory, (!is_resumable).then(|| journal.shelf().with_extension("memory")));
        let opened = self.conversation(is_resumable.then_some(journal.header.id.as_str()))?;
        let mut session = Session::new(opened, settings);
        session.final_model =
            self.final_model.as_ref().map(|model| model.open(self.sampling, "", &[], &mut drop)).transpose()?;
        let mut bench =
            Workbench::new(Toolbox::new(self.kit.tools(), environment), policy, journal, Arc::clone(&self.kit));
        bench.long_term = long_term;
        let (own, setup, args) = (self.clone(), setup.clone(), args.clone());
        bench.open_model = Some(Box::new(move |name| {
            // A role comes from a file in the workspace, which may not make us download anything.
            ensure!(
                own.local.is_none() || setup.store().find_anywhere(&ModelName::parse(name)?)?.is_some(),
                "the role's model is not installed; the user can run `sconce model pull {name}`"
            );
            let loaded = if name == own.name { own.clone() } else { own.with_model(&setup, &args, name)? };
            Ok((loaded.conversation(None)?, loaded.scaffolding))
        }));
        Ok(Agent::new(bench, session, workflows::solve))
    }
}

/// An estimate and not a measurement, so that a task shows the model the same results each time.
fn prefill_speed(engine: &mut Engine, threads: usize) -> Option<usize> {
    let is_on_cpu = engine.model().device() == Device::Cpu || engine.model().split().is_some();
    is_on_cpu.then(|| threads * MULTIPLY_ADDS / engine.active_parameters.max(1))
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
        longest_timeout: number(args.shell_timeout, config.shell_timeout).map_or(default.longest_timeout, seconds),
        output_bytes: number(args.shell_output, config.shell_output)
            .map_or(default.output_bytes, |megabytes| megabytes * 1_000_000),
        processes: number(args.shell_processes, config.shell_processes).unwrap_or(default.processes),
        memory_bytes: number(args.shell_memory, config.shell_memory).map_or(default.memory_bytes, megabytes),
        disk_bytes: number(args.shell_disk, config.shell_disk).map_or(default.disk_bytes, megabytes),
        mounts: default.mounts,
        state: setup.home.places(),
        home: default.home.clone(),
        rules: config.rule.clone(),
        programs: Vec::new(),
    }
}

fn number(given: Option<Positive>, configured: Option<Positive>) -> Option<usize> {
    given.or(configured).map(|number| number.0)
}

fn megabytes(count: usize) -> u64 {
    (count as u64).saturating_mul(1_000_000)
}

fn seconds(count: usize) -> Duration {
    Duration::from_secs(count as u64)
}
