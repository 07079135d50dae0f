//! The environment of a command: only what programs need to work, so that no secret in ours reaches it.

use super::SandboxSettings;
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

const KEPT: &[&str] = &[
    "PATH",
    "LANG",
    "LANGUAGE",
    "TZ",
    "USER",
    "LOGNAME",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "JAVA_HOME",
    "RUSTUP_TOOLCHAIN",
];
/// The home folder is replaced, so toolchains are told where they are in the real one.
const TOOLCHAIN_HOMES: &[(&str, &str)] = &[
    ("CARGO_HOME", ".cargo"),
    ("RUSTUP_HOME", ".rustup"),
    ("PYENV_ROOT", ".pyenv"),
    ("PYTHONUSERBASE", ".local"),
    ("GOMODCACHE", "go/pkg/mod"),
];

/// Git's config may hold credentials and is hidden, but a commit needs its author.
static GIT_IDENTITY: LazyLock<Vec<(OsString, OsString)>> = LazyLock::new(|| {
    let mut variables = Vec::new();
    for field in ["NAME", "EMAIL"] {
        let output = Command::new("git").args(["config", "--includes", "--get", &format!("user.{field}")]).output();
        let value = output.ok().and_then(|output| String::from_utf8(output.stdout).ok()).unwrap_or_default();
        if !value.trim().is_empty() {
            variables.extend(
                ["AUTHOR", "COMMITTER"].map(|role| (format!("GIT_{role}_{field}").into(), value.trim().into())),
            );
        }
    }
    variables
});

/// Later entries win.
pub fn scrubbed(settings: &SandboxSettings, temporary: &Path) -> Vec<(OsString, OsString)> {
    let ours = |wanted: &dyn Fn(&str) -> bool| -> Vec<_> {
        std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(wanted)).collect()
    };
    let mut variables = ours(&|name| KEPT.contains(&name) || name.starts_with("LC_"));
    variables.extend(["HOME", "TMPDIR"].map(|name| (name.into(), temporary.into())));
    variables
        .extend([("TERM".into(), "dumb".into()), ("PYTHONPYCACHEPREFIX".into(), temporary.join("pycache").into())]);
    for (name, folder) in TOOLCHAIN_HOMES {
        let usual = settings.home.as_ref().map(|home| home.join(folder)).filter(|path| path.exists());
        variables.extend(std::env::var_os(name).or(usual.map(Into::into)).map(|value| (name.into(), value)));
    }
    variables.extend(GIT_IDENTITY.iter().cloned());
    variables.extend(ours(&|name| settings.variables.iter().any(|wanted| wanted == name)));
    variables
}
