//! Which paths a command may read and write. Every kind of sandbox enforces this one description.

use super::SandboxSettings;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// Where other users and running programs keep their files and sockets.
const SHARED: &[&str] = &["/home", "/root", "/Users", "/tmp", "/var/tmp", "/var/folders", "/run"];
/// What compilers and interpreters need of the home folder. None of it holds credentials.
const TOOLCHAINS: &[&str] = &[
    ".cargo/bin",
    ".cargo/git",
    ".cargo/registry",
    ".rustup",
    ".local/bin",
    ".local/lib",
    ".local/share/mise",
    ".local/share/pipx",
    ".local/share/uv/python",
    ".local/share/uv/tools",
    ".asdf",
    ".nvm",
    ".pyenv",
    ".rbenv",
    ".sdkman",
    "anaconda3",
    "miniconda3",
    "miniforge3",
    "go/pkg/mod",
];
/// System files that may be links into a hidden folder.
const SYSTEM: &[&str] = &["/etc/resolv.conf", "/run/current-system"];
/// What git would later run outside the sandbox.
const GIT_PROGRAMS: &[&str] = &[".git/hooks", ".git/config"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    Hidden,
    Read,
    Write,
}

pub struct View {
    /// All is readable but for these, of which the nearest above a path counts. A folder comes before what is in it.
    pub rules: BTreeMap<PathBuf, Access>,
    pub workspace: PathBuf,
}

impl View {
    pub fn new(settings: &SandboxSettings, workspace: &Path, access: Access, temporary: &Path) -> Self {
        let mut view = Self { rules: BTreeMap::new(), workspace: workspace.into() };
        let home = settings.home.as_ref().and_then(|home| home.canonicalize().ok()).filter(|home| home != "/");
        view.set(SHARED, Access::Hidden);
        view.set(&home, Access::Hidden);
        view.set([workspace], access);
        if let Some(home) = &home {
            if home.starts_with(workspace) {
                view.set([home], access);
                view.set(private_entries(home), Access::Hidden);
            }
            view.open(TOOLCHAINS.iter().map(|path| home.join(path)));
            view.open([home.join(".cargo/config.toml")].into_iter().filter(|path| holds_no_token(path)));
        }
        let is_narrow =
            |path: &PathBuf| path.is_absolute() && !home.as_ref().is_some_and(|home| home.starts_with(path));
        let programs = std::env::var_os("PATH").unwrap_or_default();
        view.open(std::env::split_paths(&programs).filter(|path| path.ends_with("bin")).filter(is_narrow));
        view.open(SYSTEM);
        view.open(
            workspace.ancestors().find(|folder| folder.join(".git").exists()).map(Path::to_owned).filter(is_narrow),
        );
        // A link could lead anywhere, and following it would open that place.
        let is_own = |path: &PathBuf| path.canonicalize().is_ok_and(|real| real == *path);
        view.set(GIT_PROGRAMS.iter().map(|path| workspace.join(path)).filter(is_own), Access::Read);
        view.set(
            settings.state.iter().filter(|path| path.canonicalize().is_ok_and(|path| path != workspace)),
            Access::Hidden,
        );
        view.set([temporary], Access::Write);
        view.open(&settings.read);
        view.set(&settings.write, Access::Write);
        view
    }

    pub fn access(&self, path: &Path) -> Access {
        path.ancestors().find_map(|folder| self.rules.get(folder)).copied().unwrap_or(Access::Read)
    }

    /// Paths that don't exist are passed over.
    fn set(&mut self, paths: impl IntoIterator<Item = impl AsRef<Path>>, access: Access) {
        self.rules.extend(paths.into_iter().filter_map(|path| Some((path.as_ref().canonicalize().ok()?, access))));
    }

    /// Makes readable those of `paths` that are hidden.
    fn open(&mut self, paths: impl IntoIterator<Item = impl AsRef<Path>>) {
        let paths = paths.into_iter().filter_map(|path| path.as_ref().canonicalize().ok());
        let hidden: Vec<_> = paths.filter(|path| self.access(path) == Access::Hidden).collect();
        self.set(hidden, Access::Read);
    }
}

/// Where programs keep settings and credentials in a home folder.
fn private_entries(home: &Path) -> Vec<PathBuf> {
    let mut entries = crate::files::entries(home).unwrap_or_default();
    entries.retain(|path| path.file_name().is_some_and(|name| name == "Library" || name.as_encoded_bytes()[0] == b'.'));
    entries
}

/// Cargo's config names the mirror whose cache it needs, but may hold a registry's token too.
fn holds_no_token(path: &Path) -> bool {
    std::fs::read_to_string(path).is_ok_and(|text| !text.contains("token") && !text.contains('@'))
}
