//! What tools work in, and what they remember between calls.

use super::excerpt::{self, Stress};
use super::{Jobs, Masks, Shelf, query, trial};
use crate::config::Touch;
use crate::encoding;
use crate::files::Stamp;
use crate::languages::Project;
use crate::policy::{Access, Sandbox, SandboxSettings, ShellState, Workspace};
use crate::protocol::How;
use crate::protocol::tool_names::READ_FILE;
use crate::stage::{New, Stage};
use crate::undo::Turn;
use anyhow::Result;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// The most bytes of one result that a workflow or a guided model is shown: about 1,500 tokens of prose.
pub const RESULT_BYTES: usize = 5000;
/// A larger file is data, and no part of a project that anyone reads or builds on.
const PROJECT_FILE_BYTES: u64 = 2_000_000;

/// Who gets a call's result.
#[derive(Clone, Copy, PartialEq)]
pub enum Audience {
    /// The harness. Its commands stand alone.
    Workflow,
    /// A small model in the loop. Of a long text it gets a short excerpt.
    GuidedModel,
    /// A model that works in the loop. It gets full pages with line numbers, and may leave jobs running.
    Model,
}

#[derive(Clone)]
pub struct Environment {
    pub workspace: Workspace,
    pub sandbox: Arc<Sandbox>,
    /// What commands may do to the workspace.
    pub shell_access: Access,
    pub shelf: Shelf,
    pub masks: Arc<Masks>,
    pub audience: Audience,
    /// The most that it is shown of one result.
    pub result_bytes: usize,
    /// The task, which decides what is shown of a long text.
    pub focus: String,
    /// Skills' folders, which may be read although they are outside the workspace.
    pub readable: Vec<PathBuf>,
    /// Where search indexes are kept. Without it, each search builds its own in memory.
    pub indexes: Option<PathBuf>,
    pub(super) tables: Arc<Mutex<Option<query::Loaded>>>,
    grounds: Arc<Mutex<trial::Grounds>>,
    shell: Arc<Mutex<ShellState>>,
    jobs: Arc<Mutex<Jobs>>,
    /// Each file as the model last read or wrote it.
    seen: Arc<Mutex<HashMap<PathBuf, Option<Stamp>>>>,
}

impl Environment {
    pub fn new(workspace: Workspace, sandbox: SandboxSettings, shelf: Shelf) -> Result<Self> {
        let sandbox = Arc::new(Sandbox::new(sandbox, workspace.root())?);
        Ok(Self {
            masks: Arc::new(Masks::new(&workspace, shelf.0.to_string_lossy().into())),
            shell: Arc::new(Mutex::new(ShellState::at(workspace.root()))),
            jobs: Arc::default(),
            audience: Audience::Workflow,
            workspace,
            sandbox,
            shell_access: Access::Write,
            shelf,
            result_bytes: RESULT_BYTES,
            focus: String::new(),
            readable: Vec::new(),
            indexes: None,
            tables: Arc::default(),
            grounds: Arc::default(),
            seen: Arc::default(),
        })
    }

    /// `text` as the model is shown it. If that is not all of it, the whole is put on the shelf.
    pub fn shape(&self, text: String, stress: Stress) -> Result<String> {
        // A full page of a file comes with a line about the next.
        if text.len() <= self.result_bytes + 400 {
            return Ok(text);
        }
        Ok(self.abridge(&text, &self.shelf.put(&text)?, stress))
    }

    /// Whether `tool` may not read `given` unasked.
    pub fn guards(&self, tool: &str, given: &str) -> bool {
        self.workspace
            .touched(given, Touch::Read)
            .iter()
            .any(|(path, touch)| self.sandbox.rules.guards(tool, path, *touch))
    }

    /// The project as it would be with the changes of `stage`. It gives no file that a rule guards.
    pub fn project(&self, stage: &Stage) -> Project<'static> {
        let (mut files, environment, stage) = (self.workspace.files(), self.clone(), stage.clone());
        files.extend(stage.files().into_iter().filter(|file| file.how == How::Created).map(|file| file.path));
        let read = move |name: &str| {
            let path = environment.workspace.resolve(name).ok().filter(|_| !environment.guards(READ_FILE, name))?;
            let is_fit = path.metadata().map_or(true, |status| status.is_file() && status.len() <= PROJECT_FILE_BYTES);
            let bytes = is_fit.then(|| stage.content(path.strip_prefix(environment.workspace.root()).ok()?).ok())??;
            (!encoding::is_binary(&bytes)).then(|| encoding::decode(&bytes))
        };
        Project { root: self.workspace.root().into(), files, read: Box::new(read) }
    }

    /// The name of the file that a tool would read for `given`.
    pub fn locate(&self, given: &str) -> Result<String> {
        Ok(super::locate::readable(self, given)?.name)
    }

    /// Whether a call of `tool` that goes through many files must leave this one out.
    pub(super) fn withholds(&self, tool: &str, path: &Path) -> bool {
        self.sandbox.rules.guards(tool, path, Touch::Read) || self.withholds_by_name(READ_FILE, path)
    }

    /// The same without opening the file, for a reader that masks private keys itself.
    pub(super) fn withholds_by_name(&self, tool: &str, path: &Path) -> bool {
        [tool, READ_FILE].iter().any(|tool| self.sandbox.rules.guards_by_name(tool, path))
    }

    pub(super) fn has_read(&self, given: &str) -> bool {
        self.workspace
            .resolve(given)
            .is_ok_and(|path| self.seen.lock().unwrap_or_else(PoisonError::into_inner).contains_key(&path))
    }

    /// For a file that the model last saw at `time`, before this process.
    pub fn note_read_before(&self, given: &str, time: jiff::Timestamp) {
        let Ok(path) = self.workspace.resolve(given) else { return };
        let stamp = Stamp::of(&path).filter(|stamp| time.try_into().is_ok_and(|time| stamp.is_older_than(time)));
        self.note_seen_as(&path, stamp);
    }

    /// With no stamp, it counts as changed since.
    pub(super) fn note_seen_as(&self, path: &Path, stamp: Option<Stamp>) {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner).insert(path.into(), stamp);
    }

    /// Applies a stage, and gives what the user should know of that. The model knows a file as a tool has left it, unless
    /// it had changed unseen. What a command has changed it has to read again.
    pub fn apply(&self, turn: &mut Turn, stage: &Stage) -> Result<Vec<String>> {
        // Each file by its name to be, and whether the model knows it.
        let mut files = Vec::new();
        for (path, change) in stage.changes.iter().filter(|_| !stage.is_from_command) {
            let path = self.workspace.root().join(path);
            if let New::MovedFrom(source) = &change.new {
                let source = self.workspace.root().join(source);
                for (old, stamp) in self.seen.lock().unwrap_or_else(PoisonError::into_inner).iter() {
                    let new = old.strip_prefix(&source).map(|inside| path.iter().chain(inside).collect());
                    files.extend(new.map(|new| (new, *stamp == Stamp::of(old))));
                }
            } else if matches!(change.new, New::Bytes(_) | New::Appended(_)) {
                files.push((path.clone(), !self.has_changed_unseen(&path)));
            }
        }
        let notes = turn.apply(stage)?;
        for (path, is_known) in files {
            self.note_seen_as(&path, Stamp::of(&path).filter(|_| is_known));
        }
        Ok(notes)
    }

    /// The files that a glob fits, or else just `given`.
    pub fn matching(&self, given: &str) -> Result<Vec<String>> {
        super::locate::matching(&self.workspace, given)
    }

    /// Drops what the trials of a task have built.
    pub fn end_trials(&self) {
        self.grounds().latest_test = None;
    }

    pub(super) fn grounds(&self) -> MutexGuard<'_, trial::Grounds> {
        self.grounds.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn shell(&self) -> MutexGuard<'_, ShellState> {
        self.shell.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn jobs(&self) -> MutexGuard<'_, Jobs> {
        self.jobs.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Makes the workspace's copy like it, so that what runs in place can be undone.
    pub fn sync_mirror(&self) -> Result<()> {
        self.grounds().mirror(self)?.sync()
    }

    /// What has happened to the workspace since `sync_mirror`.
    pub fn changes_in_place(&self) -> Result<Stage> {
        self.grounds().mirror(self)?.changes_made()
    }

    pub(super) fn has_changed_unseen(&self, path: &Path) -> bool {
        let seen = self.seen.lock().unwrap_or_else(PoisonError::into_inner).get(path).copied();
        seen.zip(Stamp::of(path)).is_some_and(|(seen, now)| seen != Some(now))
    }

    pub fn abridge(&self, text: &str, handle: &str, stress: Stress) -> String {
        match self.audience {
            Audience::Model => excerpt::abridge(text, handle, &self.focus, self.result_bytes, stress),
            _ => excerpt::abridge(text, handle, &self.focus, self.result_bytes / 6, Stress::Even),
        }
    }
}
