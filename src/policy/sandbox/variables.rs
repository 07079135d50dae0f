//! The environment of a command: only what programs need to work, so that no secret in ours reaches it.

use super::{SandboxSettings, toolchains};
use std::ffi::OsString;
use std::path::Path;

const KEPT: &[&str] = &["PATH", "LANG", "LANGUAGE", "TZ", "USER", "LOGNAME", "RUSTUP_TOOLCHAIN"];
/// Package managers would otherwise wait and try again, for up to minutes, where there is no network.
const OFFLINE: &[(&str, &str)] = &[
    ("PIP_RETRIES", "0"),
    ("UV_HTTP_RETRIES", "0"),
    ("npm_config_fetch_retries", "0"),
    ("CARGO_NET_RETRY", "0"),
    ("CONDA_REMOTE_MAX_RETRIES", "0"),
    ("BUNDLE_RETRY", "0"),
];
/// Where Python keeps its bytecode, in the temporary folder.
pub const BYTECODE: &str = "pycache";

/// Later entries win.
pub fn scrubbed(settings: &SandboxSettings, temporary: &Path) -> Vec<(OsString, OsString)> {
    let ours = |wanted: &dyn Fn(&str) -> bool| -> Vec<_> {
        std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(wanted)).collect()
    };
    let mut variables = ours(&|name| KEPT.contains(&name) || name.starts_with("LC_"));
    variables.extend(["HOME", "TMPDIR"].map(|name| (name.into(), temporary.into())));
    variables.extend([("TERM".into(), "dumb".into()), ("PYTHONPYCACHEPREFIX".into(), temporary.join(BYTECODE).into())]);
    // Its daemon would be a job that the command leaves running.
    variables.push(("GRADLE_OPTS".into(), "-Dorg.gradle.daemon=false".into()));
    if cfg!(target_os = "macos") {
        // Apple's `git` and `make` cache where their tools are. The shared cache must stay read-only, or it could redirect them.
        variables.push(("xcrun_db".into(), temporary.join("xcrun_db").into()));
    }
    if !settings.network {
        variables.extend(OFFLINE.iter().map(|(name, value)| (name.into(), value.into())));
    }
    variables.extend(toolchains::variables(settings.home.as_deref()));
    variables.extend(ours(&|name| settings.variables.iter().any(|wanted| wanted == name)));
    variables
}

pub fn of_git_settings(settings: &[(String, String)]) -> Vec<(String, String)> {
    let mut variables = vec![("GIT_CONFIG_COUNT".into(), settings.len().to_string())];
    for (index, (key, value)) in settings.iter().enumerate() {
        variables.push((format!("GIT_CONFIG_KEY_{index}"), key.clone()));
        variables.push((format!("GIT_CONFIG_VALUE_{index}"), value.clone()));
    }
    variables
}
