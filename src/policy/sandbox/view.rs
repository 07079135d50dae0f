//! Which paths a command may read and write. Every kind of sandbox enforces this one description.

use super::{SandboxSettings, toolchains};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// Where other users and running programs keep their files and sockets.
const SHARED: &[&str] = &["/home", "/root", "/Users", "/tmp", "/var/tmp", "/var/folders", "/run"];
/// What git would later run outside the sandbox.
const GIT_PROGRAMS: &[&str] = &[".git/hooks", ".git/config", ".git/modules"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    Hidden,
    Read,
    Write,
}

#[derive(Clone, Default)]
pub struct View {
    /// All is readable but for these, of which the nearest above a path counts. A folder comes before what is in it.
    pub rules: BTreeMap<PathBuf, Access>,
    /// Names in hidden folders by which readable places are known, each with where it leads.
    pub links: BTreeMap<PathBuf, PathBuf>,
    pub workspace: PathBuf,
    /// What is shown in place of a hidden path, where that is not just nothing.
    pub stand_ins: BTreeMap<PathBuf, PathBuf>,
    /// The guarded paths whose folders may be renamed, since they would be guarded there too.
    pub loose: Vec<PathBuf>,
    /// Catches all that is written to the workspace.
    pub layer: Option<Layer>,
    /// The folder that serves as `/tmp`, where a sandbox can offer that.
    pub scratch: PathBuf,
    /// Whether Landlock gets mounts of its own.
    pub has_mounts: bool,
    /// The network that it shares with the session's other commands.
    #[cfg(target_os = "linux")]
    pub loopback: Option<std::sync::Arc<super::loopback::Loopback>>,
}

/// The two folders of an overlay. `upper` holds what differs from the workspace, and `work` must be empty.
#[derive(Clone)]
pub struct Layer {
    pub upper: PathBuf,
    pub work: PathBuf,
}

impl View {
    /// Links are followed now and never again, so that no command can widen the view of the next.
    pub fn new(settings: &SandboxSettings, workspace: &Path, temporary: &Path) -> Self {
        let mut view = Self { workspace: workspace.into(), ..Self::default() };
        let home = settings.home.as_ref().and_then(|home| home.canonicalize().ok()).filter(|home| home != "/");
        let holds_home = |path: &Path| {
            home.as_ref().is_some_and(|home| path.canonicalize().is_ok_and(|path| home.starts_with(path)))
        };
        view.set(SHARED, Access::Hidden);
        view.set(&home, Access::Hidden);
        view.set([workspace], Access::Write);
        if let Some(home) = home.as_ref().filter(|_| holds_home(workspace)) {
            view.set([home], Access::Write);
            view.set(private_entries(home), Access::Hidden);
        }
        view.set(&settings.write, Access::Write);
        view.open(toolchains::readable(home.as_deref(), workspace).into_iter().filter(|path| !holds_home(path)));
        for path in toolchains::credentials(home.as_deref()).iter().chain(&settings.state) {
            if let Ok(path) = path.canonicalize()
                && view.access(&path) != Access::Hidden
            {
                // A rule for this very path is the workspace's, or the user's own.
                view.rules.entry(path).or_insert(Access::Hidden);
            }
        }
        view.set([temporary], Access::Write);
        view.open(&settings.read);
        view
    }

    /// For one command, which may do `access` to the workspace. The one before may have made a repository.
    pub fn now(&self, access: Access) -> Self {
        let mut view = self.clone();
        if access < Access::Write
            && let Some(rule) = view.rules.get_mut(&self.workspace)
        {
            *rule = access;
        }
        let pointer = Some(self.workspace.join(".git")).filter(|path| path.is_file());
        for path in GIT_PROGRAMS.iter().map(|path| self.workspace.join(path)).chain(pointer) {
            if view.access(&path) == Access::Write {
                view.rules.entry(path).or_insert(Access::Read);
            }
        }
        view.rules.retain(|path, _| path.canonicalize().is_ok_and(|real| real == *path));
        view
    }

    pub fn access(&self, path: &Path) -> Access {
        path.ancestors().find_map(|folder| self.rules.get(folder)).copied().unwrap_or(Access::Read)
    }

    pub fn is_inside(&self, path: &Path) -> bool {
        path.starts_with(&self.workspace) && path != self.workspace
    }

    pub fn hidden_inside(&self) -> impl Iterator<Item = &PathBuf> {
        self.rules
            .iter()
            .filter(|(path, access)| **access == Access::Hidden && self.is_inside(path))
            .map(|(path, _)| path)
    }

    /// The rules, and one for each folder above a protected path. As mount points, those can't be renamed.
    #[cfg(target_os = "linux")]
    pub fn with_anchors(&self) -> BTreeMap<PathBuf, Access> {
        let mut rules = self.rules.clone();
        for (path, _) in
            self.rules.iter().filter(|(path, access)| **access < Access::Write && !self.loose.contains(path))
        {
            let above = path.ancestors().filter(|folder| self.access(folder) == Access::Write);
            rules.extend(above.map(|folder| (folder.into(), Access::Write)));
        }
        rules
    }

    /// Paths that don't exist are passed over.
    fn set(&mut self, paths: impl IntoIterator<Item = impl AsRef<Path>>, access: Access) {
        self.rules.extend(paths.into_iter().filter_map(|path| Some((path.as_ref().canonicalize().ok()?, access))));
    }

    /// Makes readable those of `paths` that are hidden.
    pub fn open(&mut self, paths: impl IntoIterator<Item = impl AsRef<Path>>) {
        for given in paths {
            let (given, Ok(real)) = (given.as_ref(), given.as_ref().canonicalize()) else { continue };
            if given.is_absolute() && given != real && self.access(given) == Access::Hidden {
                let first_link = given.ancestors().filter(|path| path.is_symlink()).last();
                self.links.extend(first_link.and_then(|link| Some((link.into(), link.canonicalize().ok()?))));
            }
            if self.access(&real) == Access::Hidden {
                self.rules.insert(real, Access::Read);
            }
        }
    }
}

/// Where programs keep settings and credentials in a home folder.
fn private_entries(home: &Path) -> Vec<PathBuf> {
    let mut entries = crate::files::entries(home).unwrap_or_default();
    entries.retain(|path| path.file_name().is_some_and(|name| name == "Library" || name.as_encoded_bytes()[0] == b'.'));
    entries
}
