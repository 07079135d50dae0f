//! `config.toml`: the settings that apply where neither a flag nor the environment gives one.

mod command_tool;
mod home;
mod project;
mod rule;
mod scaffolding;
mod values;

pub use command_tool::CommandTool;
pub use home::Home;
pub use project::Project;
pub use rule::{Pattern, Rule, Ruling, Touch};
pub use scaffolding::{Adjustment, Aid, Scaffolding};
pub use values::*;

use anyhow::{Result, anyhow, bail};
use serde::Deserialize;
use std::path::{Path, PathBuf};

const VERSION: i64 = 1;
/// The defaults of the settings with these names.
pub const MAX_STEPS: usize = 100;
pub const MAX_TOKENS: usize = 16_384;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    version: Option<i64>,
    pub model: Option<String>,
    pub threads: Option<Threads>,
    pub device: Option<DeviceName>,
    pub gpu_memory: Option<Count>,
    pub ctx: Option<Positive>,
    pub cache_type: Option<CacheTypeName>,
    pub cache_memory: Option<Count>,
    pub cache_disk: Option<Count>,
    pub draft_model: Option<String>,
    pub without: Option<Vec<Technique>>,
    pub offline: Option<bool>,
    pub temperature: Option<Temperature>,
    pub top_k: Option<Count>,
    pub top_p: Option<Probability>,
    pub min_p: Option<Probability>,
    pub repeat_penalty: Option<Penalty>,
    pub presence_penalty: Option<LogitPenalty>,
    pub seed: Option<u64>,
    pub allow: Option<Allow>,
    pub max_steps: Option<Positive>,
    pub max_tokens: Option<Positive>,
    pub shell_timeout: Option<Positive>,
    pub dialect: Option<DialectName>,
    pub reasoning: Option<Switch>,
    pub reasoning_tokens: Option<Positive>,
    pub memory: Option<MemoryMode>,
    pub system: Option<PathBuf>,
    pub scaffolding: Option<Vec<Adjustment>>,
    pub token_budget: Option<Positive>,
    pub time_budget: Option<Positive>,
    pub verify: Option<bool>,
    pub final_model: Option<String>,
    pub sandbox: Option<SandboxName>,
    pub sandbox_network: Option<bool>,
    pub sandbox_read: Option<Vec<PathBuf>>,
    pub sandbox_write: Option<Vec<PathBuf>>,
    pub sandbox_env: Option<Vec<String>>,
    pub shell_output: Option<Positive>,
    pub shell_processes: Option<Positive>,
    pub shell_memory: Option<Positive>,
    pub shell_disk: Option<Positive>,
    #[serde(default)]
    pub rule: Vec<Rule>,
    #[serde(default)]
    pub tool: Vec<CommandTool>,
    pub mcp_timeout: Option<Positive>,
    pub endpoint: Option<String>,
    pub endpoint_key: Option<String>,
    pub endpoint_timeout: Option<Positive>,
    pub endpoint_tools: Option<EndpointTools>,
}

impl Config {
    /// A missing file means the defaults.
    pub fn load(path: &Path) -> Result<Self> {
        Ok(Self::table(path)?.try_into()?)
    }

    /// The file's keys, which have been checked.
    pub fn table(path: &Path) -> Result<toml::Table> {
        Self::parse(&crate::files::read_if_there(path)?.unwrap_or_default(), path)
    }

    fn parse(text: &str, path: &Path) -> Result<toml::Table> {
        let locate = |error: toml::de::Error| {
            let before = text.as_bytes()[..error.span().map_or(0, |span| span.start)]
                .iter()
                .filter(|byte| **byte == b'\n')
                .count();
            let line = crate::units::brief(text.lines().nth(before).unwrap_or_default(), 60);
            anyhow!("{}, line {} (`{line}`): {}", path.display(), before + 1, error.message())
        };
        // The version is judged first, because a later one may have keys that we don't know.
        let table: toml::Table = toml::from_str(text).map_err(locate)?;
        if let Some(version) =
            table.get("version").and_then(toml::Value::as_integer).filter(|version| *version > VERSION)
        {
            bail!("{} has version {version}, and this Sconce reads up to {VERSION}; update Sconce", path.display());
        }
        let config: Self = toml::from_str(text).map_err(locate)?;
        #[derive(Deserialize)]
        struct Places {
            rule: Vec<toml::Spanned<toml::Table>>,
        }
        if let Some((index, fault)) =
            config.rule.iter().enumerate().find_map(|(index, rule)| Some((index, rule.fault()?)))
        {
            let start = toml::from_str::<Places>(text).map_err(locate)?.rule[index].span().start;
            bail!("{}, line {}, rule {}: {fault}", path.display(), text[..start].matches('\n').count() + 1, index + 1);
        }
        Ok(table)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load(bytes: impl AsRef<[u8]>) -> Result<Config> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(file.path(), bytes).unwrap();
        Config::load(file.path())
    }

    #[test]
    fn version_1_opens_as_editors_save_it() {
        let text = include_str!("../../tests/fixtures/config-v1.toml");
        let config = load(text).unwrap();
        assert_eq!(config.model.as_deref(), Some("smollm2-360m"));
        assert_eq!(
            (config.threads, config.top_p, config.allow),
            (Some(Threads(3)), Some(Probability(0.9)), Some(Allow::Edit))
        );
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        assert_eq!(load(&windows).unwrap(), config);
        assert_eq!(load(windows.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()).unwrap(), config);
    }

    #[test]
    fn a_mistake_names_its_line_and_key() {
        for (text, expected) in [
            ("\ntempratur = 1", "line 2 (`tempratur = 1`): unknown field"),
            ("threads = 0", "(`threads = 0`): give a whole number from 1 to 1024"),
            ("threads = 1.5", "give a whole number"),
            ("temperature = nan", "give a number from 0 to 100"),
            ("model = ", "line 1"),
            ("version = 2\nnovel = true", "has version 2"),
        ] {
            let message = load(text).unwrap_err().to_string();
            assert!(message.contains(expected), "{message}");
        }
    }
}
