//! `sconce config`: each setting, and where its value comes from.

use super::args::ConfigArgs;
use super::print::{self, row};
use crate::config::{Config, Project};
use crate::hub::ModelName;
use crate::policy::Workspace;
use crate::setup::Setup;
use crate::setup::kit::MCP_TIMEOUT_SECONDS;
use crate::setup::options::HarnessArgs;
use anyhow::Result;
use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Args};
use sconce_models::catalog::{self, Drive};
use sconce_models::gguf::Gguf;
use serde::Serialize;
use std::path::{Path, PathBuf};

/// The keys that have neither a flag nor a default.
const FILE_ONLY: [&str; 3] = ["endpoint_key", "rule", "tool"];
const KEY_VARIABLE: &str = "SCONCE_ENDPOINT_KEY";

#[derive(Serialize)]
struct Setting {
    key: String,
    /// Empty where there is none.
    value: String,
    /// `default`, a flag, a variable, or the files.
    source: String,
}

struct Files {
    user: toml::Table,
    user_path: PathBuf,
    /// With as much of the workspace's settings as is trusted.
    merged: toml::Table,
    workspace_path: PathBuf,
}

pub fn run(setup: &Setup, args: &ConfigArgs, matches: &ArgMatches) -> Result<()> {
    let workspace = Workspace::new(args.agent.directory.as_deref().unwrap_or(Path::new(".")))?;
    // That warns of what is not trusted.
    let within = setup.within(&workspace)?;
    let (project, user_path) = (Project::open(workspace.root(), &setup.home)?, setup.home.config_file());
    let (merged, user) = (project.table(&setup.home)?.0, Config::table(&user_path)?);
    let files = Files { user, user_path, merged, workspace_path: project.config_file() };
    let command = ConfigArgs::augment_args(clap::Command::new("config"));
    let flags = command.get_arguments().filter(|flag| flag.get_env().is_some());
    let mut settings: Vec<_> = flags
        .map(|flag| given(flag, matches).unwrap_or_else(|| files.setting(flag.get_id().as_str(), &default_of(flag))))
        .collect();
    settings.extend(FILE_ONLY.map(|key| files.setting(key, "")));
    settings.push(files.setting("mcp_timeout", &MCP_TIMEOUT_SECONDS.to_string()));
    if let Some((model, drive)) = chosen_drive(&within, &args.agent.harness)?
        && let Some(setting) =
            settings.iter_mut().find(|setting| setting.key == "scaffolding" && setting.source == "default")
    {
        setting.value = drive.aids.join(",");
        setting.source = format!("default for {model}: {}", drive.name);
    }
    settings.iter_mut().for_each(Setting::hide_secrets);
    settings.sort_by(|one, other| one.key.cmp(&other.key));
    if args.json {
        return settings.iter().try_for_each(print::json);
    }
    let rows =
        settings.iter().map(|setting| row![setting.key, crate::units::brief(&setting.value, 40), setting.source]);
    print::listing(row!["setting", "value", "source"], rows, "")?;
    print::aside_line(print::DIM, &format!("Your settings file is {}.", files.user_path.display()));
    Ok(())
}

/// The model that a run would take, and how it is driven. `None` where only a download or an endpoint could tell.
fn chosen_drive(setup: &Setup, args: &HarnessArgs) -> Result<Option<(String, &'static Drive)>> {
    let given = args.model.model.as_deref().or(setup.config.model.as_deref());
    if let Some(entry) = given.and_then(catalog::find) {
        return Ok(Some((entry.name.clone(), catalog::drive(Some(entry), 0))));
    } else if args.endpoint.endpoint.is_some() || setup.config.endpoint.is_some() {
        return Ok(None);
    }
    let name = match given {
        Some(given) => ModelName::parse(given).ok(),
        None => setup.installed_model()?.map(|installed| setup.store().shortest(installed.name)),
    };
    Ok(name.and_then(|name| {
        let parameters = match name.entry() {
            Some(_) => 0,
            None => Gguf::open(&setup.store().find_anywhere(&name).ok()??).ok()?.parameters(),
        };
        Some((name.to_string(), catalog::drive(name.entry(), parameters)))
    }))
}

/// From the command line or the environment.
fn given(flag: &Arg, matches: &ArgMatches) -> Option<Setting> {
    let key = flag.get_id().as_str();
    let source = match matches.value_source(key)? {
        ValueSource::CommandLine => format!("--{}", flag.get_long()?),
        ValueSource::EnvVariable => flag.get_env()?.to_string_lossy().into(),
        _ => return None,
    };
    let values: Vec<_> = matches.get_raw(key)?.map(|value| value.to_string_lossy()).collect();
    Some(Setting { key: key.into(), value: values.join(","), source })
}

/// As its help gives it.
fn default_of(flag: &Arg) -> String {
    let help = flag.get_help().map(ToString::to_string).unwrap_or_default();
    help.split_once("[default: ").map_or("", |(_, rest)| rest.trim_end_matches(']')).into()
}

impl Files {
    fn setting(&self, key: &str, default: &str) -> Setting {
        let (user, workspace) = (self.user_path.display(), self.workspace_path.display());
        let (value, source) = match self.merged.get(key) {
            None => (default.into(), "default".into()),
            Some(value) if self.user.get(key) == Some(value) => (spelled(key, value), user.to_string()),
            // Rules and tools add up.
            Some(value) if self.user.contains_key(key) && holds_tables(value) => {
                (spelled(key, value), format!("{user}, {workspace}"))
            }
            Some(value) => (spelled(key, value), workspace.to_string()),
        };
        Setting { key: key.into(), value, source }
    }
}

fn holds_tables(value: &toml::Value) -> bool {
    value.as_array().is_some_and(|items| items.iter().any(toml::Value::is_table))
}

fn spelled(key: &str, value: &toml::Value) -> String {
    match value {
        toml::Value::String(text) => text.clone(),
        toml::Value::Array(items) if holds_tables(value) => crate::units::count(items.len(), key),
        toml::Value::Array(items) => items.iter().map(|item| spelled(key, item)).collect::<Vec<_>>().join(","),
        other => other.to_string(),
    }
}

impl Setting {
    /// People paste this listing into bug reports.
    fn hide_secrets(&mut self) {
        if self.key == "endpoint_key" {
            if std::env::var_os(KEY_VARIABLE).is_some() {
                self.source = KEY_VARIABLE.into();
            }
            if self.source != "default" {
                self.value = "(hidden)".into();
            }
        } else if self.key == "endpoint" {
            let address = self.value.split('?').next().unwrap_or_default();
            let (scheme, rest) = address.split_at(address.find("://").map_or(0, |at| at + 3));
            self.value = format!("{scheme}{}", rest.rsplit('@').next().unwrap_or_default());
        }
    }
}
