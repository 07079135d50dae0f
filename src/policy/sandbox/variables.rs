//! The environment of a command: only what programs need to work, so that no secret in ours reaches it.

use super::{SandboxSettings, toolchains};
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

const KEPT: &[&str] = &["PATH", "LANG", "LANGUAGE", "TZ", "USER", "LOGNAME", "RUSTUP_TOOLCHAIN"];

/// Later entries win.
pub fn scrubbed(settings: &SandboxSettings, workspace: &Path, temporary: &Path) -> Vec<(OsString, OsString)> {
    let ours = |wanted: &dyn Fn(&str) -> bool| -> Vec<_> {
        std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(wanted)).collect()
    };
    let mut variables = ours(&|name| KEPT.contains(&name) || name.starts_with("LC_"));
    variables.extend(["HOME", "TMPDIR"].map(|name| (name.into(), temporary.into())));
    variables
        .extend([("TERM".into(), "dumb".into()), ("PYTHONPYCACHEPREFIX".into(), temporary.join("pycache").into())]);
    variables.extend(toolchains::variables(settings.home.as_deref()));
    variables.extend(git_identity(workspace));
    variables.extend(ours(&|name| settings.variables.iter().any(|wanted| wanted == name)));
    variables
}

/// Git's global config may hold credentials and is hidden, but a commit needs its author.
fn git_identity(workspace: &Path) -> Vec<(OsString, OsString)> {
    let output =
        Command::new("git").args(["config", "--get-regexp", r"^user\.(name|email)$"]).current_dir(workspace).output();
    let text = output.ok().and_then(|output| String::from_utf8(output.stdout).ok()).unwrap_or_default();
    let settings: Vec<_> = text.lines().filter_map(|line| line.split_once(' ')).collect();
    let pair = |(index, (key, value)): (usize, &(&str, &str))| {
        [
            (format!("GIT_CONFIG_KEY_{index}").into(), key.into()),
            (format!("GIT_CONFIG_VALUE_{index}").into(), value.into()),
        ]
    };
    settings
        .iter()
        .enumerate()
        .flat_map(pair)
        .chain([("GIT_CONFIG_COUNT".into(), settings.len().to_string().into())])
        .collect()
}
