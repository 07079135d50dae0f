//! Turns options, the environment and `config.toml` into a ready model or agent, for the command line and the library
//! alike. It prints nothing: progress and warnings go to a reporter.

pub mod agents_file;
pub mod assembly;
mod default_model;
mod drive;
mod gpu;
pub mod kit;
mod memory;
pub mod options;
mod self_check;
pub mod session;

use crate::config::{CacheTypeName, Config, DeviceName, Home, Project, Technique, Threads};
use crate::engine::{Engine, EngineOptions, StateStore};
use crate::hub::{Embedders, ModelName, Reporter, Store};
use crate::journal::Sessions;
use crate::machine;
use crate::policy::Workspace;
use crate::protocol::Sampling;
use crate::tools::mcp::ServerSettings;
use anyhow::{Result, bail};
use options::{ModelArgs, NetworkArgs, RuntimeArgs, SamplingArgs};
use sconce_models::{CacheType, Device, Isa, LoadOptions};
use std::path::PathBuf;
use std::sync::Arc;

const DEFAULT_DISK_MEGABYTES: usize = 4000;

#[derive(Clone)]
pub struct Setup {
    pub home: Home,
    pub config: Config,
    /// The path and text of a trusted workspace's MCP file.
    pub project_servers: Option<(PathBuf, String)>,
    /// The MCP servers that an editor has named.
    pub editor_servers: Vec<(String, ServerSettings)>,
    pub reporter: Arc<dyn Reporter>,
}

impl Setup {
    pub fn load(reporter: Arc<dyn Reporter>) -> Result<Self> {
        let home = Home::locate()?;
        Ok(Self {
            config: Config::load(&home.config_file())?,
            home,
            project_servers: None,
            editor_servers: Vec::new(),
            reporter,
        })
    }

    /// With the workspace's own settings.
    pub fn within(&self, workspace: &Workspace) -> Result<Self> {
        let project = Project::open(workspace.root(), &self.home)?;
        let (config, ignored) = project.config(&self.home)?;
        if !ignored.is_empty() {
            self.reporter.warn(&format!(
                "this folder's settings are not trusted, so {} had no effect; read them, and run `sconce trust`",
                ignored.join(", ")
            ));
        }
        Ok(Self { config, project_servers: project.servers(), ..self.clone() })
    }

    pub fn sessions(&self) -> Sessions {
        Sessions(self.home.sessions())
    }

    pub fn store(&self) -> Store {
        Store { root: self.home.models() }
    }

    pub fn embedders(&self) -> Embedders {
        Embedders(self.home.embedders())
    }

    pub fn model_for(&self, args: &ModelArgs) -> Result<ModelName> {
        self.model_name(args.model.as_deref(), &args.runtime.network, args.threads)
    }

    pub fn threads(&self, given: Option<Threads>) -> usize {
        given.or(self.config.threads).map_or_else(sconce_kernels::default_threads, |threads| threads.0)
    }

    pub fn is_offline(&self, network: &NetworkArgs) -> bool {
        is_hub_offline() || network.offline.or(self.config.offline).unwrap_or(false)
    }

    /// Fails if the user has ruled out a connection to an endpoint or MCP server at `url`.
    pub fn check_reach(&self, url: &str, network: &NetworkArgs) -> Result<()> {
        match network.offline.or(self.config.offline) {
            Some(true) => bail!("it needs a network connection, and Sconce is offline; drop one of the two"),
            None if is_hub_offline() && !machine::is_own_address(url) => bail!(
                "it is not on this machine, and HF_HUB_OFFLINE is set; to close only the hub, set SCONCE_OFFLINE=0 too"
            ),
            _ => Ok(()),
        }
    }

    /// The model's file: ours, or another program's, or else one that is installed now.
    pub fn obtain(&self, name: &ModelName, network: &NetworkArgs, threads: Option<Threads>) -> Result<PathBuf> {
        self.store().find_anywhere(name)?.map_or_else(|| self.install(name, network, threads), Ok)
    }

    /// The model's file in our own store, put there first if need be.
    pub fn install(&self, name: &ModelName, network: &NetworkArgs, threads: Option<Threads>) -> Result<PathBuf> {
        self.store().obtain(name, self.is_offline(network), self.threads(threads), &*self.reporter)
    }

    pub fn device(&self, given: Option<DeviceName>) -> Result<Device> {
        let device = match given.or(self.config.device).unwrap_or_default() {
            DeviceName::Auto => Device::Auto,
            DeviceName::Cpu => Device::Cpu,
            DeviceName::Cuda => Device::Cuda,
            DeviceName::Metal => Device::Metal,
            DeviceName::CandleCpu => Device::CandleCpu,
        };
        device.check_built()?;
        Ok(device)
    }

    pub fn load_options(&self, args: &RuntimeArgs, threads: Option<Threads>) -> Result<LoadOptions> {
        let device = self.device(args.device)?;
        let cache_type = match args.cache_type.or(self.config.cache_type).unwrap_or_default() {
            CacheTypeName::F16 => CacheType::F16,
            CacheTypeName::Q8 => CacheType::Q8,
        };
        Ok(LoadOptions {
            device,
            threads: self.threads(threads),
            isa: args.isa.unwrap_or_else(Isa::best),
            cache_type,
            gpu_bytes: args
                .gpu_memory
                .or(self.config.gpu_memory)
                .map(|megabytes| megabytes.0.saturating_mul(1_000_000)),
            ..LoadOptions::default()
        })
    }

    pub fn state_store(&self, args: Option<&RuntimeArgs>) -> StateStore {
        let megabytes = args
            .and_then(|args| args.cache_disk)
            .or(self.config.cache_disk)
            .map_or(DEFAULT_DISK_MEGABYTES, |cap| cap.0);
        StateStore { root: self.home.state(), cap: megabytes as u64 * 1_000_000 }
    }

    pub fn engine_options(&self, args: &RuntimeArgs, threads: Option<Threads>) -> Result<EngineOptions> {
        let load = self.load_options(args, threads)?;
        let with = |technique: Technique| {
            !args.without.as_ref().or(self.config.without.as_ref()).is_some_and(|off| off.contains(&technique))
        };
        let draft_model =
            args.draft_model.as_ref().or(self.config.draft_model.as_ref()).filter(|_| with(Technique::Drafts));
        Ok(EngineOptions {
            context: args.ctx.or(self.config.ctx).map(|context| context.0),
            reuse: with(Technique::PrefixCache),
            cache_bytes: args.cache_memory.or(self.config.cache_memory).map(|megabytes| megabytes.0 * 1_000_000),
            store: with(Technique::DiskCache).then(|| self.state_store(Some(args))),
            forced_tokens: with(Technique::ForcedTokens),
            drafts: with(Technique::Drafts),
            draft_model: draft_model
                .map(|name| self.obtain(&ModelName::parse(name)?, &args.network, threads))
                .transpose()?,
            ..EngineOptions::new(load)
        })
    }

    pub fn engine(&self, name: &ModelName, args: &ModelArgs) -> Result<Engine> {
        self.engine_with(name, args, self.engine_options(&args.runtime, args.threads)?)
    }

    pub fn engine_with(&self, name: &ModelName, args: &ModelArgs, options: EngineOptions) -> Result<Engine> {
        let (path, context) = (self.obtain(name, &args.runtime.network, args.threads)?, options.context);
        self.reporter.wait(&format!("Loading {name}"));
        let mut engine = self.load_engine(&path, options).inspect_err(|_| self.reporter.end())?;
        self.reporter.end();
        let trained = engine.model().shape().context;
        if context.is_some_and(|context| context > trained) {
            self.reporter
                .warn(&format!("the model was trained for {trained} tokens of context, and writes poorly beyond them"));
        }
        Ok(engine)
    }

    pub fn sampling(&self, args: &SamplingArgs, default: Sampling) -> Sampling {
        let config = &self.config;
        Sampling {
            frequency_penalty: default.frequency_penalty,
            repeat_penalty: args
                .repeat_penalty
                .or(config.repeat_penalty)
                .map_or(default.repeat_penalty, |value| value.0),
            presence_penalty: args
                .presence_penalty
                .or(config.presence_penalty)
                .map_or(default.presence_penalty, |value| value.0),
            temperature: args.temperature.or(config.temperature).map_or(default.temperature, |value| value.0),
            top_k: args.top_k.or(config.top_k).map_or(default.top_k, |value| value.0),
            top_p: args.top_p.or(config.top_p).map_or(default.top_p, |value| value.0),
            min_p: args.min_p.or(config.min_p).map_or(default.min_p, |value| value.0),
            // 32 bits, so that every reader of the journal holds it exactly.
            seed: args.seed.or(config.seed).unwrap_or_else(|| rand::random::<u32>().into()),
        }
    }
}

fn is_hub_offline() -> bool {
    std::env::var("HF_HUB_OFFLINE")
        .is_ok_and(|value| !["", "0", "off", "no", "false"].contains(&&*value.to_lowercase()))
}
