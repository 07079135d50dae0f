//! The user's rules and the built-in ones, applied to paths.

use super::Access;
use super::secret_files::{self, Contents, has_secret_name};
use crate::config::{Pattern, Rule, Ruling, Touch};
use crate::protocol::tool_names::SHELL;
use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// Where the search for guarded files gives up, having gone breadth first.
const SURVEYED_ENTRIES: usize = 100_000;
/// Large, and full of other people's sample keys.
pub const UNSURVEYED: [&str; 6] = [".git", "node_modules", "target", ".venv", "venv", "__pycache__"];

/// In `.git`, these decide what git runs.
const GIT_SETTINGS: [&str; 4] = ["hooks", "config", "config.worktree", "commondir"];

pub(super) fn pattern(names: &str) -> Pattern {
    format!("{{{names}}}").try_into().expect("the built-in patterns are valid")
}

/// What Sconce or git would later obey.
static PROTECTED: LazyLock<Pattern> =
    LazyLock::new(|| pattern("**/.sconce/config.toml,**/.mcp.json,**/.githooks,**/.husky"));

#[derive(Clone, Debug, PartialEq)]
pub enum Ground {
    Rule(Ruling),
    Secret,
    /// No rule and no earlier answer can waive this.
    Protected,
}

#[derive(Clone, Debug, Default)]
pub struct Rules {
    pub given: Vec<Rule>,
    pub root: PathBuf,
    /// Sconce's own state.
    pub state: Vec<PathBuf>,
    /// Programs that run outside the sandbox.
    pub programs: Vec<PathBuf>,
    /// Where links that have a secret's name lead.
    pub linked_secrets: Vec<PathBuf>,
    pub contents: Contents,
}

impl Rules {
    /// Looks for the files of the workspace that are guarded only because a link or a setting leads to them.
    pub fn new(given: &[Rule], root: &Path, state: &[PathBuf], programs: &[PathBuf]) -> Self {
        let real = |path: &PathBuf| path.canonicalize().unwrap_or(path.clone());
        let inside = |folder: &Path| crate::files::entries(folder).unwrap_or_default();
        let hook_folders = [root.join(".git/hooks")].into_iter().chain(configured_hooks(root));
        let hooks = hook_folders
            .filter(|folder| !root.starts_with(real(folder)))
            .flat_map(|folder| [inside(&folder), vec![folder]].concat());
        let settings = [".sconce/config.toml", ".mcp.json"].map(|name| root.join(name));
        let is_linked_secret =
            |path: &&PathBuf| path.is_symlink() && has_secret_name(path, path.strip_prefix(root).unwrap_or(path));
        Self {
            given: given.into(),
            contents: Contents::default(),
            root: root.into(),
            state: state.iter().map(real).collect(),
            programs: programs.iter().cloned().chain(hooks).chain(settings).map(|path| real(&path)).collect(),
            linked_secrets: inside(root)
                .iter()
                .filter(is_linked_secret)
                .map(real)
                .filter(|real| !root.starts_with(real))
                .collect(),
        }
    }

    /// The weightiest thing to be said about `tool` touching a resolved `path`.
    pub fn ground(&self, tool: &str, path: &Path, touch: Touch) -> Option<Ground> {
        // Hiding a program's source from commands for a key inside it would break its build.
        let holds_key = || if tool == SHELL { self.contents.is_key(path) } else { secret_files::holds_key(path) };
        self.ground_given(tool, path, touch, || self.has_secret_name(path) || holds_key())
    }

    /// The same as `guards` for reading, but the file is not opened. It is for one who leaves keys out anyway.
    pub fn guards_by_name(&self, tool: &str, path: &Path) -> bool {
        is_guarded(&self.ground_given(tool, path, Touch::Read, || self.has_secret_name(path)))
    }

    fn has_secret_name(&self, path: &Path) -> bool {
        has_secret_name(path, path.strip_prefix(&self.root).unwrap_or(path))
    }

    fn ground_given(&self, tool: &str, path: &Path, touch: Touch, is_secret: impl Fn() -> bool) -> Option<Ground> {
        let name = path.strip_prefix(&self.root).unwrap_or(path);
        let applies = |rule: &&Rule| {
            let covers = |pattern: &Pattern| {
                pattern.covers(name)
                    || pattern.text.starts_with('/')
                        && (pattern.covers(path) || pattern.covers(Path::new("/").join(name)))
            };
            rule.is_for(tool)
                && rule.access.is_none_or(|access| access == touch)
                && rule.path.as_ref().is_some_and(covers)
        };
        let ruling = self.given.iter().filter(applies).map(|rule| rule.action).max();
        // A workspace inside the state's folder is not itself state.
        let is_state = self.state.iter().any(|state| {
            let is_skill = touch == Touch::Read && path.starts_with(state.join("skills"));
            path.starts_with(state) && !is_skill && !(self.root.starts_with(state) && path.starts_with(&self.root))
        });
        let is_linked = self.linked_secrets.iter().any(|secret| path.starts_with(secret));
        match ruling {
            Some(Ruling::Deny) => ruling.map(Ground::Rule),
            _ if touch == Touch::Write && (is_state || self.is_protected(tool, path, name)) => Some(Ground::Protected),
            _ if (is_state || is_linked || is_secret())
                && !(ruling == Some(Ruling::Allow)
                    && self.given.iter().filter(applies).any(|rule| names(rule, path))) =>
            {
                Some(Ground::Secret)
            }
            _ => ruling.map(Ground::Rule),
        }
    }

    /// Whether a call that may read the file has the user's word for its secrets: they were asked, or a rule names it.
    pub fn is_opened(&self, tool: &str, path: &Path) -> bool {
        let name = path.strip_prefix(&self.root).unwrap_or(path);
        let names_it = |rule: &Rule| {
            rule.access != Some(Touch::Write)
                && names(rule, path)
                && rule.path.as_ref().is_some_and(|own| own.covers(name))
        };
        path.is_file()
            && match self.ground(tool, path, Touch::Read) {
                Some(Ground::Rule(Ruling::Allow)) => self.given.iter().any(names_it),
                ground => ground == Some(Ground::Secret),
            }
    }

    /// Whether `path` is guarded only as a secret, and would be one in any other folder too.
    pub fn is_secret_anywhere(&self, path: &Path) -> bool {
        let name = Path::new(path.file_name().unwrap_or_default());
        self.ground_given(SHELL, path, Touch::Write, || false).is_none()
            && self.ground_given(SHELL, path, Touch::Read, || false).is_none()
            && (has_secret_name(path, name) || self.contents.is_key(path))
    }

    /// Commands have to write most of `.git`, and file tools none of it.
    pub fn is_protected(&self, tool: &str, path: &Path, name: &Path) -> bool {
        let mut in_git = name.iter().skip_while(|part| !part.eq_ignore_ascii_case(".git"));
        let is_git = in_git.next().is_some()
            && (tool != SHELL || in_git.next().is_some_and(|part| GIT_SETTINGS.iter().any(|name| part == *name)));
        is_git || PROTECTED.covers(name) || self.programs.iter().any(|program| path.starts_with(program))
    }

    /// Whether `tool` may not touch `path` without a word from the user.
    pub fn guards(&self, tool: &str, path: &Path, touch: Touch) -> bool {
        is_guarded(&self.ground(tool, path, touch))
    }

    /// Whether a rule, or what Sconce and git obey, speaks against writing `path`. A secret's name alone does not.
    pub fn protects(&self, tool: &str, path: &Path) -> bool {
        matches!(
            self.ground(tool, path, Touch::Write),
            Some(Ground::Protected | Ground::Rule(Ruling::Ask | Ruling::Deny))
        )
    }

    /// What a sandbox has to keep from commands, and whether the whole workspace was searched for it.
    pub fn guarded(&self) -> (Vec<(PathBuf, Access)>, bool) {
        let (mut folders, mut found, mut seen) = (VecDeque::from([self.root.clone()]), Vec::new(), 0);
        while let Some(folder) = folders.pop_front().filter(|_| seen < SURVEYED_ENTRIES) {
            for entry in folder.read_dir().into_iter().flatten().flatten().inspect(|_| seen += 1) {
                let (path, Ok(kind)) = (entry.path(), entry.file_type()) else { continue };
                let name = path.strip_prefix(&self.root).unwrap_or(&path);
                let is_built = secret_files::may_be_built(&path, name);
                let is_secret = || !is_built && (has_secret_name(&path, name) || self.contents.is_key(&path));
                let ground = self.ground_given(SHELL, &path, Touch::Read, is_secret);
                if ground == Some(Ground::Rule(Ruling::Ask))
                    && folder != self.root
                    && self.ground(SHELL, &folder, Touch::Read) == ground
                {
                    folders.extend(kind.is_dir().then_some(path));
                    continue;
                }
                if is_guarded(&ground) {
                    // A link by a secret's name makes a secret of what it leads to.
                    found.extend(
                        path.canonicalize()
                            .ok()
                            .filter(|real| real.starts_with(&self.root) && *real != self.root)
                            .map(|real| (real, Access::Hidden)),
                    );
                    // The user may let a command into a folder, but not thereby into all that is guarded inside it.
                    folders.extend((kind.is_dir() && ground == Some(Ground::Rule(Ruling::Ask))).then_some(path));
                    continue;
                }
                if is_guarded(&self.ground_given(SHELL, &path, Touch::Write, || false))
                    && (folder == self.root || !self.guards(SHELL, &folder, Touch::Write))
                {
                    found.push((path.clone(), Access::Read));
                }
                if entry.file_name() == ".git" {
                    found.extend(
                        GIT_SETTINGS
                            .map(|name| (path.join(name), Access::Read))
                            .into_iter()
                            .filter(|(path, _)| path.exists()),
                    );
                } else if kind.is_dir()
                    && !UNSURVEYED.iter().any(|name| {
                        entry.file_name() == *name
                            && !self.given.iter().flat_map(|rule| &rule.path).any(|pattern| pattern.text.contains(name))
                    })
                {
                    folders.push_back(path);
                }
            }
        }
        (found, seen < SURVEYED_ENTRIES)
    }
}

/// A rule for a whole folder is not a decision about the secrets in it.
fn names(rule: &Rule, path: &Path) -> bool {
    let is_specific = |text: &str| {
        has_secret_name(text.as_ref(), text.as_ref())
            || text.ends_with(".pem")
            || path.ends_with(text.trim_start_matches('/'))
    };
    rule.path.as_ref().is_some_and(|pattern| is_specific(&pattern.text))
}

fn is_guarded(ground: &Option<Ground>) -> bool {
    ground.as_ref().is_some_and(|ground| *ground != Ground::Rule(Ruling::Allow))
}

/// The folder that `core.hooksPath` names.
fn configured_hooks(root: &Path) -> Option<PathBuf> {
    let top = root.ancestors().find(|folder| folder.join(".git").exists())?;
    let mut git = std::process::Command::new("git");
    let output = git.args(["config", "--type=path", "core.hooksPath"]).current_dir(top).output().ok()?;
    output.status.success().then(|| top.join(String::from_utf8_lossy(&output.stdout).trim_end()))
}
