//! What compilers, interpreters and git need from places that are otherwise hidden.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// Inside the home folder. None of it holds credentials.
const USUAL: &[&str] = &[
    ".local/bin",
    ".local/lib",
    ".local/share/mise",
    ".local/share/pipx",
    ".local/share/uv/python",
    ".local/share/uv/tools",
    ".asdf",
    ".m2/repository",
    ".nvm",
    ".rbenv",
    ".sdkman",
    "anaconda3",
    "miniconda3",
    "miniforge3",
];
/// Variables that locate a toolchain, each with where it is in the home folder by default.
const LOCATED: &[(&str, Option<&str>)] = &[
    ("RUSTUP_HOME", Some(".rustup")),
    ("PYENV_ROOT", Some(".pyenv")),
    ("GOMODCACHE", Some("go/pkg/mod")),
    ("GRADLE_RO_DEP_CACHE", Some(".gradle/caches")),
    ("VIRTUAL_ENV", None),
    ("CONDA_PREFIX", None),
    ("JAVA_HOME", None),
];
/// System files that may be links into a hidden folder.
const SYSTEM: &[&str] = &["/etc/resolv.conf", "/run/current-system"];

fn located(name: &str, usual: Option<&str>, home: Option<&Path>) -> Option<PathBuf> {
    let usual = home.zip(usual).map(|(home, usual)| home.join(usual));
    std::env::var_os(name).map(PathBuf::from).or(usual).filter(|path| path.exists())
}

fn cargo_home(home: Option<&Path>) -> Option<PathBuf> {
    located("CARGO_HOME", Some(".cargo"), home)
}

/// A command's home folder is replaced, so toolchains are told where they are.
pub fn variables(home: Option<&Path>) -> Vec<(OsString, OsString)> {
    let all = LOCATED.iter().chain(&[("CARGO_HOME", Some(".cargo")), ("PYTHONUSERBASE", Some(".local"))]);
    all.filter_map(|(name, usual)| Some((name.into(), located(name, *usual, home)?.into()))).collect()
}

pub fn readable(home: Option<&Path>, workspace: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> = SYSTEM.iter().map(Into::into).collect();
    paths.extend(home.iter().flat_map(|home| USUAL.iter().map(|path| home.join(path))));
    paths.extend(LOCATED.iter().filter_map(|(name, usual)| located(name, *usual, home)));
    for cargo in cargo_home(home).into_iter().chain(home.map(|home| home.join(".cargo"))) {
        paths.extend(["bin", "git", "registry"].map(|name| cargo.join(name)));
        paths.extend(
            ["config.toml", "config"].map(|name| cargo.join(name)).into_iter().filter(|path| holds_no_secret(path)),
        );
    }
    paths.extend(
        std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).filter(|path| path.ends_with("bin")),
    );
    // A command could turn a path in the workspace into a link to anywhere.
    paths.retain(|path| path.is_absolute() && (!path.starts_with(workspace) || !path.is_symlink()));
    paths.extend(repository(workspace));
    paths
}

/// Wherever they really are, since a link may lead out of the home folder.
pub fn credentials(home: Option<&Path>) -> Vec<PathBuf> {
    let usual =
        home.iter().flat_map(|home| [".ssh", ".gnupg", ".aws", ".config", ".netrc"].map(|name| home.join(name)));
    usual
        .chain(
            cargo_home(home).iter().flat_map(|cargo| ["credentials.toml", "credentials"].map(|name| cargo.join(name))),
        )
        .collect()
}

/// The checkout around the workspace and, for a worktree or a submodule, the folder that holds its history.
fn repository(workspace: &Path) -> Vec<PathBuf> {
    let Some(checkout) = workspace.ancestors().find(|folder| folder.join(".git").exists()) else { return Vec::new() };
    let history = || {
        let pointer = std::fs::read_to_string(checkout.join(".git")).ok()?;
        let own = checkout.join(pointer.strip_prefix("gitdir:")?.trim()).canonicalize().ok()?;
        // Git's own way back shows that the pointer was not made up.
        let points_back = |name: &str| {
            let text = std::fs::read_to_string(own.join(name)).unwrap_or_default();
            let mut targets = text.lines().map(|line| own.join(line.trim().trim_start_matches("worktree = ")));
            targets.any(|target| {
                target.canonicalize().is_ok_and(|target| target == checkout || target == checkout.join(".git"))
            })
        };
        let common = own.ancestors().find(|folder| folder.join("objects").is_dir())?;
        (points_back("gitdir") || points_back("config")).then(|| common.to_owned())
    };
    [checkout.to_owned()].into_iter().chain(history()).collect()
}

/// Cargo can't work without its config, which may hold a registry's token or a password in a URL.
fn holds_no_secret(path: &Path) -> bool {
    let is_secret = |line: &str| {
        line.replace(' ', "").contains("token=")
            || line.split_once("://").is_some_and(|(_, rest)| {
                rest.split('/').next().is_some_and(|host| host.contains('@') && host.contains(':'))
            })
    };
    std::fs::read_to_string(path).is_ok_and(|text| !text.lines().any(is_secret))
}
