//! What the model's commands share in a session: `/tmp`, a loopback network, the working folder and the variables.
//!
//! Each command is still a shell of its own, with its own view of the workspace. It begins by reading what the one before
//! has saved, and saves the same when it ends. Only those shells read the variables.

use crate::files::ScratchFolder;
use anyhow::Result;
use std::io::Read;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

/// Defines how the shell saves its state, and takes up the last one. Its input comes from `ShellTurn::variables`.
const OPENING: &str = r#"
__sconce_from=$SCONCE_FROM __sconce_to=$SCONCE_TO __sconce_folder=$SCONCE_FOLDER
unset SCONCE_OPENING SCONCE_FROM SCONCE_TO SCONCE_FOLDER
__sconce_own=$(compgen -v 2>/dev/null)
__sconce_save() {
  set +aeux -- "$__sconce_to"
  unset IFS SHLVL PWD GIT_CONFIG_COUNT $(compgen -v GIT_CONFIG_KEY_; compgen -v GIT_CONFIG_VALUE_)
  export -p >"$1"
  pwd -P >"$1.folder"
  unset -f __sconce_save
  unset -v $__sconce_own $(compgen -v __sconce_)
  { declare -p; declare -f; } >>"$1"
}
trap '{ __sconce_save; } 2>/dev/null' EXIT
cd -- "$__sconce_folder" 2>/dev/null && __sconce_folder=
[ -f "$__sconce_from" ] && . "$__sconce_from" 2>/dev/null
[ -z "$__sconce_folder" ] || { echo "Nothing was run, since $__sconce_folder is gone. The shell is now in $PWD."; exit 1; }
"#;
const LONGEST_PATH: u64 = 4096;

pub struct Session {
    /// Serves as `/tmp`.
    pub(super) tmp: ScratchFolder,
    /// Where the shells save their state. Commands can write there.
    states: PathBuf,
    begun: AtomicUsize,
    #[cfg(target_os = "linux")]
    pub(super) loopback: std::sync::OnceLock<Option<std::sync::Arc<super::loopback::Loopback>>>,
}

/// How a command has left the shell.
#[derive(Clone)]
pub struct ShellState {
    /// As commands see it.
    pub folder: PathBuf,
    /// The file that holds the variables and the functions. It is empty at first.
    file: PathBuf,
}

/// One command's place in the session.
pub struct ShellTurn {
    pub before: ShellState,
    file: PathBuf,
}

impl ShellState {
    pub fn at(folder: &Path) -> Self {
        Self { folder: folder.into(), file: PathBuf::new() }
    }
}

impl Session {
    pub(super) fn new(states: &Path) -> Result<Self> {
        Ok(Self {
            tmp: ScratchFolder::new()?,
            states: states.into(),
            begun: AtomicUsize::new(0),
            #[cfg(target_os = "linux")]
            loopback: Default::default(),
        })
    }

    pub fn turn(&self, before: ShellState) -> ShellTurn {
        ShellTurn { before, file: self.states.join(format!(".shell-{}", self.begun.fetch_add(1, Ordering::Relaxed))) }
    }

    /// What `/tmp` holds but for folders, with the sizes and times. It differs once a command has written there.
    pub fn tmp_contents(&self) -> Vec<(PathBuf, u64, i64, i64)> {
        let entries =
            ignore::WalkBuilder::new(self.tmp.path()).standard_filters(false).sort_by_file_path(Ord::cmp).build();
        let stamp = |entry: ignore::DirEntry| {
            let status = entry.metadata().ok().filter(|status| !status.is_dir())?;
            Some((entry.into_path(), status.len(), status.mtime(), status.mtime_nsec()))
        };
        entries.flatten().filter_map(stamp).collect()
    }

    /// Removes the links on the way to each of `mounted` in `/tmp`. A command could have put them there to misplace a mount.
    pub(super) fn clear_ways_to<'p>(&self, mounted: impl Iterator<Item = &'p PathBuf>) -> Result<()> {
        for inside in mounted.filter_map(|path| path.strip_prefix("/tmp").ok()) {
            let mut place = self.tmp.path().to_owned();
            for name in inside {
                place.push(name);
                if place.is_symlink() {
                    std::fs::remove_file(&place)?;
                }
            }
        }
        Ok(())
    }
}

impl ShellTurn {
    /// `script` after the opening. That takes no line of its own, so that errors name the right ones.
    pub(super) fn script(&self, script: &str) -> String {
        format!("eval \"$SCONCE_OPENING\"; {script}")
    }

    pub(super) fn variables(&self) -> [(&'static str, &std::ffi::OsStr); 4] {
        [
            ("SCONCE_OPENING", OPENING.as_ref()),
            ("SCONCE_FROM", self.before.file.as_ref()),
            ("SCONCE_TO", self.file.as_ref()),
            ("SCONCE_FOLDER", self.before.folder.as_ref()),
        ]
    }

    /// How the command has left the shell. `None` if it could not save that, because it was killed or replaced the shell.
    pub fn finish(self) -> Option<ShellState> {
        let (note, mut folder) = (self.file.with_added_extension("folder"), Vec::new());
        // The command could have made it a link or a pipe.
        let file =
            std::fs::File::options().read(true).custom_flags(nix::libc::O_NOFOLLOW | nix::libc::O_NONBLOCK).open(&note);
        file.ok()?.take(LONGEST_PATH).read_to_end(&mut folder).ok()?;
        for used in [&note, &self.before.file] {
            let _ = std::fs::remove_file(used);
        }
        folder.pop();
        let folder = PathBuf::from(std::ffi::OsString::from_vec(folder));
        Some(ShellState { folder: if folder.is_absolute() { folder } else { self.before.folder }, file: self.file })
    }
}
