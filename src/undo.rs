//! What each task's file tools changed, kept beside its session so that it can be put back.

use crate::files;
use crate::journal::{Sessions, UNDO};
use crate::policy::Workspace;
use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

const VERSION: u64 = 1;
pub const LARGEST_COPY: u64 = 256_000_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum State {
    Absent,
    Folder,
    Link(PathBuf),
    /// Its content is in the file that the hash names.
    File {
        sha256: String,
        mode: u32,
    },
    /// A file that is too large to copy.
    Large {
        bytes: u64,
        modified: i64,
    },
    /// A pipe, a socket or a device.
    Other,
}

impl State {
    fn of(path: &Path) -> Result<Self> {
        Ok(match path.symlink_metadata() {
            Err(_) => Self::Absent,
            Ok(status) if status.is_dir() => Self::Folder,
            Ok(status) if status.is_symlink() => Self::Link(path.read_link()?),
            Ok(status) if status.len() > LARGEST_COPY => Self::Large { bytes: status.len(), modified: status.mtime() },
            Ok(status) if status.is_file() => {
                Self::File { sha256: files::digest(Sha256::new(), File::open(path)?)?, mode: status.mode() & 0o7777 }
            }
            Ok(_) => Self::Other,
        })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Step {
    path: String,
    /// Where it was moved from, which then needs no copy.
    from: Option<String>,
    before: State,
    /// Nothing, until the tool has ended.
    after: Option<State>,
    /// The permissions of a folder that was there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    folder_mode: Option<u32>,
}

#[derive(Serialize, Deserialize)]
struct Record {
    version: u64,
    workspace: String,
    task: String,
    steps: Vec<Step>,
    /// What commands and other tools changed, and what was too large to copy.
    uncovered: BTreeSet<String>,
    /// The bytes of each name that is written with escapes, which can't be told once the file is gone.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    escaped: BTreeMap<String, Vec<u8>>,
}

/// One task's changes.
pub struct Turn {
    file: PathBuf,
    record: Record,
    workspace: Workspace,
}

#[derive(Default)]
pub struct Undone {
    pub session: String,
    pub task: String,
    pub restored: BTreeSet<String>,
    /// Changed since, and left as they are.
    pub refused: BTreeSet<String>,
    pub uncovered: BTreeSet<String>,
}

impl Turn {
    pub fn new(folder: PathBuf, workspace: &Workspace, task: &str) -> Self {
        let record = Record {
            version: VERSION,
            workspace: workspace.root().to_string_lossy().into(),
            task: task.into(),
            steps: Vec::new(),
            uncovered: BTreeSet::new(),
            escaped: BTreeMap::new(),
        };
        Self {
            file: folder.join(format!("{}.json", Timestamp::now().strftime("%Y%m%d-%H%M%S%.9f"))),
            record,
            workspace: workspace.clone(),
        }
    }

    /// The latest in this workspace, of one session or of any, that has not been undone.
    pub fn latest(sessions: &Sessions, session: Option<&str>, workspace: &Workspace) -> Result<Option<Self>> {
        let is_wanted = |folder: &PathBuf| {
            folder.extension().is_some_and(|kind| kind == UNDO)
                && session.is_none_or(|id| folder.file_stem().is_some_and(|stem| stem == id))
        };
        let folders = files::entries(&sessions.0)?.into_iter().filter(is_wanted);
        let mut records: Vec<_> = folders
            .flat_map(|folder| files::entries(&folder).unwrap_or_default())
            .filter(|file| file.extension().is_some_and(|kind| kind == "json"))
            .collect();
        records.sort_by(|one, other| other.file_name().cmp(&one.file_name()));
        for file in records {
            let record: Record = files::read_versioned(&file, VERSION)?;
            if record.workspace == workspace.root().to_string_lossy() {
                return Ok(Some(Self { file, record, workspace: workspace.clone() }));
            }
        }
        Ok(None)
    }

    fn place(&self, name: &str) -> PathBuf {
        let known = self.record.escaped.get(name).map(|bytes| OsStr::from_bytes(bytes).into());
        self.workspace.root().join(known.unwrap_or_else(|| self.workspace.unescape(name)))
    }

    /// Before a tool changes `names`, or with `is_move` moves the first to the second.
    pub fn prepare(&mut self, names: &[String], is_move: bool) -> Result<()> {
        for name in names {
            let real = self.workspace.unescape(name);
            self.record
                .escaped
                .extend((real != Path::new(name)).then(|| (name.clone(), real.as_os_str().as_bytes().into())));
        }
        for name in &names[usize::from(is_move).min(names.len())..] {
            let mut missing: Vec<_> = Path::new(name)
                .ancestors()
                .skip(1)
                .filter_map(Path::to_str)
                .take_while(|folder| !self.place(folder).exists())
                .collect();
            missing.reverse();
            self.record.steps.extend(missing.into_iter().map(|folder| Step {
                path: folder.into(),
                from: None,
                before: State::Absent,
                after: None,
                folder_mode: None,
            }));
            let before = State::of(&self.place(name))?;
            if matches!(before, State::Large { .. } | State::Other) {
                self.record.uncovered.insert(name.clone());
                continue;
            }
            if let State::File { sha256, .. } = &before {
                files::create_private_folder(self.file.parent().context("it has no folder")?)?;
                files::copy_atomically(&self.place(name), &self.file.with_file_name(sha256))?;
            }
            self.record.steps.push(Step {
                path: name.clone(),
                from: is_move.then(|| names[0].clone()),
                folder_mode: self
                    .place(name)
                    .metadata()
                    .ok()
                    .filter(|_| before == State::Folder)
                    .map(|status| status.mode() & 0o7777),
                before,
                after: None,
            });
        }
        self.save()
    }

    /// After the tool. `uncovered` is what it changed without having said so.
    pub fn confirm(&mut self, uncovered: &[String]) -> Result<()> {
        for index in 0..self.record.steps.len() {
            if self.record.steps[index].after.is_none() {
                self.record.steps[index].after = Some(State::of(&self.place(&self.record.steps[index].path))?);
            }
        }
        self.record.steps.retain(|step| step.after.as_ref() != Some(&step.before));
        self.record.uncovered.extend(uncovered.iter().cloned());
        self.save()
    }

    fn save(&self) -> Result<()> {
        if self.record.steps.is_empty() && self.record.uncovered.is_empty() {
            return if self.file.exists() { Ok(fs::remove_file(&self.file)?) } else { Ok(()) };
        }
        files::create_private_folder(self.file.parent().context("it has no folder")?)?;
        files::write_privately(&self.file, &serde_json::to_vec(&self.record)?)
            .with_context(|| format!("can't write {}", self.file.display()))
    }

    /// Puts back all that has not changed since. The rest stays on record, unless it is to be skipped.
    pub fn undo(mut self, skips: bool) -> Result<Undone> {
        let session = self.file.parent().and_then(Path::file_stem).unwrap_or_default().to_string_lossy().into();
        let mut undone = Undone {
            session,
            task: self.record.task.clone(),
            uncovered: std::mem::take(&mut self.record.uncovered),
            ..Undone::default()
        };
        for index in (0..self.record.steps.len()).rev() {
            let step = self.record.steps[index].clone();
            let names = || [&step.path].into_iter().chain(&step.from).cloned();
            let is_free = !names().any(|name| undone.refused.contains(&name));
            if is_free && self.revert(&step).with_context(|| format!("can't restore {}", step.path))? {
                undone.restored.extend(names().filter(|_| step.from.is_some() || step.after != Some(State::Folder)));
            } else {
                undone.refused.extend(names());
                if !skips {
                    continue;
                }
            }
            self.record.steps.remove(index);
            self.save()?;
        }
        undone.restored.retain(|name| !undone.refused.contains(name));
        self.save().map(|()| undone)
    }

    /// Whether it could.
    fn revert(&self, step: &Step) -> Result<bool> {
        let (path, origin) = (self.place(&step.path), step.from.as_deref().map(|from| self.place(from)));
        // A folder on the way may have become a link to elsewhere.
        let is_inside = |path: &PathBuf| {
            path.parent().is_some_and(|folder| self.workspace.resolve(&self.workspace.relative(folder)).is_ok())
        };
        if !is_inside(&path) || !origin.iter().all(is_inside) {
            return Ok(false);
        }
        let now = State::of(&path)?;
        if now == step.before && origin.as_ref().is_none_or(|origin| origin.symlink_metadata().is_ok()) {
            return Ok(true);
        }
        if Some(&now) != step.after.as_ref() || origin.as_ref().is_some_and(|origin| origin.symlink_metadata().is_ok())
        {
            return Ok(false);
        }
        origin.as_ref().unwrap_or(&path).parent().map_or(Ok(()), fs::create_dir_all)?;
        match (origin, &step.before) {
            (Some(origin), _) => fs::rename(path, origin)?,
            // It stays if something else has been put in it.
            (_, State::Absent) if now == State::Folder => _ = fs::remove_dir(path),
            (_, State::Absent) => fs::remove_file(path)?,
            (_, State::Folder) => {
                fs::create_dir(&path)?;
                step.folder_mode.map_or(Ok(()), |mode| fs::set_permissions(path, fs::Permissions::from_mode(mode)))?;
            }
            (_, State::Link(target)) => std::os::unix::fs::symlink(target, path)?,
            (_, State::Large { .. } | State::Other) => return Ok(false),
            (_, State::File { sha256, mode }) => {
                let copy = self.file.with_file_name(sha256);
                ensure!(
                    files::digest(Sha256::new(), File::open(&copy)?)? == *sha256,
                    "its copy in {} is damaged",
                    copy.display()
                );
                files::copy_atomically(&copy, &path)?;
                fs::set_permissions(path, fs::Permissions::from_mode(*mode))?;
            }
        }
        Ok(true)
    }
}

#[test]
fn version_1_opens_whole() {
    let scratch = crate::testing::Scratch::with(&[("new/b.txt", "x")]);
    let (sessions, workspace) = (Sessions(scratch.path("../sessions")), Workspace::new(&scratch.path("")).unwrap());
    let record = include_str!("../tests/fixtures/undo-v1.json")
        .replace("/home/user/project", workspace.root().to_str().unwrap());
    fs::set_permissions(scratch.path("new/b.txt"), fs::Permissions::from_mode(0o644)).unwrap();
    for (version, is_usable) in [("\"version\":2", false), ("\"version\":1", true)] {
        files::write_atomically(&sessions.0.join("s.undo/1.json"), record.replace("\"version\":1", version).as_bytes())
            .unwrap();
        assert_eq!(Turn::latest(&sessions, None, &workspace).is_ok(), is_usable);
    }
    let undone = Turn::latest(&sessions, None, &workspace).unwrap().unwrap().undo(false).unwrap();
    assert!(scratch.read("a.txt") == "x" && !scratch.path("new").exists() && undone.uncovered.contains("log"));
}
