//! A workspace's own settings. Until the user trusts them as they stand, they can only narrow what the agent may do.

use super::{Allow, Config, Home, MAX_STEPS, MAX_TOKENS};
use crate::files;
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

const VERSION: u64 = 1;
const CONFIG: &str = ".sconce/config.toml";
const MCP: &str = ".mcp.json";
/// The limits that an untrusted folder may lower, with what they are unless the user sets them.
const LIMITS: [(&str, usize); 5] = [
    ("max_steps", MAX_STEPS),
    ("max_tokens", MAX_TOKENS),
    // No model has less.
    ("reasoning_tokens", 512),
    ("token_budget", usize::MAX),
    ("time_budget", usize::MAX),
];

#[derive(Default, Serialize, Deserialize)]
struct Trusted {
    version: u64,
    /// Each with the hash of its settings, so that a change needs trust again.
    folders: BTreeMap<PathBuf, String>,
}

impl Trusted {
    fn load(home: &Home) -> Result<Self> {
        if home.trust_file().exists() {
            files::read_versioned(&home.trust_file(), VERSION)
        } else {
            Ok(Self::default())
        }
    }
}

pub struct Project {
    root: PathBuf,
    /// The names and texts of its files, read once, so that what is trusted is what is used.
    pub files: Vec<(&'static str, String)>,
    pub is_trusted: bool,
}

impl Project {
    pub fn open(root: &Path, home: &Home) -> Result<Self> {
        let mut project = Self { root: root.into(), files: Vec::new(), is_trusted: false };
        for name in [CONFIG, MCP].into_iter().filter(|name| root.join(name) != home.config_file()) {
            project.files.extend(files::read_if_there(&root.join(name))?.map(|text| (name, text)));
        }
        project.is_trusted =
            !project.files.is_empty() && Trusted::load(home)?.folders.get(root) == Some(&project.hash());
        Ok(project)
    }

    fn hash(&self) -> String {
        let hash = self
            .files
            .iter()
            .fold(Sha256::new(), |hash, (name, text)| hash.chain_update(format!("{name} {}\n{text}", text.len())));
        files::hex(&hash.finalize())
    }

    fn text(&self, wanted: &str) -> Option<&str> {
        self.files.iter().find(|(name, _)| *name == wanted).map(|(_, text)| text.as_str())
    }

    /// The path and text of its MCP servers' file, if they may be started.
    pub fn servers(&self) -> Option<(PathBuf, String)> {
        self.text(MCP).filter(|_| self.is_trusted).map(|text| (self.root.join(MCP), text.into()))
    }

    pub fn set_trusted(&self, home: &Home, is_trusted: bool) -> Result<()> {
        let mut folders = Trusted::load(home)?.folders;
        folders.remove(&self.root);
        folders.extend(is_trusted.then(|| (self.root.clone(), self.hash())));
        let path = home.trust_file();
        files::write_privately(&path, &serde_json::to_vec_pretty(&Trusted { version: VERSION, folders })?)
            .with_context(|| format!("can't write {}", path.display()))
    }

    /// The user's settings with this workspace's over them, and what was left out for want of trust.
    pub fn config(&self, home: &Home) -> Result<(Config, Vec<String>)> {
        let (table, ignored) = self.table(home)?;
        Ok((table.try_into()?, ignored))
    }

    pub fn config_file(&self) -> PathBuf {
        self.root.join(CONFIG)
    }

    /// The same as `config`, by key.
    pub fn table(&self, home: &Home) -> Result<(toml::Table, Vec<String>)> {
        let (mut table, mut ignored) = (Config::table(&home.config_file())?, Vec::new());
        for (key, mut value) in Config::parse(self.text(CONFIG).unwrap_or_default(), &self.config_file())? {
            if let Some(rules) = value.as_array_mut().filter(|_| key == "rule" && !self.is_trusted) {
                let allowing = rules
                    .extract_if(.., |rule| {
                        !matches!(rule.get("action").and_then(toml::Value::as_str), Some("ask" | "deny"))
                    })
                    .count();
                ignored.extend((allowing > 0).then(|| "its allow rules".into()));
            } else if !self.is_trusted && !tightens(&key, &value, table.get(&key)) {
                ignored.push(format!("`{key}`"));
                continue;
            }
            match (table.get_mut(&key), value) {
                (Some(toml::Value::Array(ours)), toml::Value::Array(theirs)) if key == "rule" || key == "tool" => {
                    ours.extend(theirs)
                }
                (_, value) => _ = table.insert(key, value),
            }
        }
        ignored.extend((self.text(MCP).is_some() && !self.is_trusted).then(|| MCP.into()));
        Ok((table, ignored))
    }
}

/// Whether `value` lets the agent do no more than the user's `own` setting, or the default, does.
fn tightens(key: &str, value: &toml::Value, own: Option<&toml::Value>) -> bool {
    let level = |value: Option<&toml::Value>| {
        value.and_then(|value| value.clone().try_into::<Allow>().ok()).unwrap_or_default()
    };
    let number = |value: &toml::Value| usize::try_from(value.as_integer()?).ok();
    match (key, LIMITS.iter().find(|(name, _)| *name == key)) {
        (_, Some((_, usual))) => number(value).is_some_and(|limit| limit <= own.and_then(number).unwrap_or(*usual)),
        ("allow", _) => level(Some(value)) <= level(own),
        ("verify", _) => value.as_bool() == Some(true),
        _ => key == "version" || own == Some(value),
    }
}

#[test]
fn version_1_of_the_trust_file_opens_whole() {
    let scratch =
        crate::testing::Scratch::with(&[("trusted.json", include_str!("../../tests/fixtures/trusted-v1.json"))]);
    let project = Project {
        root: "/home/user/project".into(),
        files: vec![(CONFIG, "allow = \"edit\"\n".into())],
        is_trusted: false,
    };
    assert_eq!(Trusted::load(&Home::at(scratch.path(""))).unwrap().folders[&project.root], project.hash());
}

#[test]
fn an_untrusted_folder_can_only_tighten_a_setting() {
    let scratch =
        crate::testing::Scratch::with(&[("config.toml", "verify = true\ntime_budget = 60\nmax_tokens = 9000")]);
    let config = |text: &str| {
        let project = Project { root: "/nowhere".into(), files: vec![(CONFIG, text.into())], is_trusted: false };
        project.config(&Home::at(scratch.path(""))).unwrap()
    };
    let (loose, ignored) = config("max_steps = 1000\nverify = false\ntime_budget = 61\ntemperature = 9");
    assert!(loose == config("").0 && ignored.len() == 4, "{ignored:?}");
    let (tight, ignored) = config("max_steps = 3\ntime_budget = 59\nmax_tokens = 8000\ntoken_budget = 5");
    assert!(tight.max_steps.is_some() && tight.token_budget.is_some() && ignored.is_empty(), "{ignored:?}");
}
