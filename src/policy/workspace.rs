//! The folder that file tools may not leave.

use crate::config::Touch;
use anyhow::{Context, Result, bail, ensure};
use ignore::{DirEntry, WalkBuilder};
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, Path, PathBuf};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// Where a listing of the whole workspace gives up, so that a huge folder costs no more than a moment.
const LISTED_ENTRIES: usize = 20_000;

#[derive(Clone, Debug, PartialEq)]
pub struct Workspace {
    root: PathBuf,
}

impl Workspace {
    pub fn new(folder: &Path) -> Result<Self> {
        let root = folder.canonicalize().with_context(|| format!("can't work in {}", folder.display()))?;
        ensure!(root.is_dir(), "can't work in {}: it is not a folder", folder.display());
        Ok(Self { root })
    }

    pub(super) fn at(root: PathBuf) -> Self {
        Self { root }
    }

    /// What a call that touches `given` is judged by: where it leads, and the name by which links lead there.
    pub fn touched(&self, given: &str, touch: Touch) -> Vec<(PathBuf, Touch)> {
        self.resolve(given).map_or(Vec::new(), |real| self.with_its_name(given, real, touch))
    }

    /// As `touched`, for a tool that can leave the workspace.
    pub fn touched_anywhere(&self, given: &str, touch: Touch) -> Vec<(PathBuf, Touch)> {
        let home = given.strip_prefix("~/").zip(std::env::home_dir()).map(|(rest, home)| home.join(rest));
        let given = home.as_deref().and_then(Path::to_str).unwrap_or(given.trim_start_matches("file://"));
        let mut real = self.root.clone();
        follow(&mut real, &self.unescape(given), &mut 0).map_or(Vec::new(), |()| self.with_its_name(given, real, touch))
    }

    fn with_its_name(&self, given: &str, real: PathBuf, touch: Touch) -> Vec<(PathBuf, Touch)> {
        let mut named = PathBuf::new();
        for part in self.root.join(self.unescape(given)).components() {
            if part == Component::ParentDir { _ = named.pop() } else { named.push(part) }
        }
        Some(named).filter(|named| *named != real).into_iter().chain([real]).map(|path| (path, touch)).collect()
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Where `path` really leads, with every link followed, whether or not anything is there yet.
    pub fn resolve(&self, path: &str) -> Result<PathBuf> {
        let (mut resolved, mut links) = (self.root.clone(), 0);
        follow(&mut resolved, &self.unescape(path), &mut links).with_context(|| format!("can't follow {path}"))?;
        ensure!(resolved.starts_with(&self.root), "{path} is outside the workspace; use a path inside it");
        Ok(resolved)
    }

    /// A resolved path as the model and the user see it. A control character or a byte that is no text is written `%XX`.
    pub fn relative(&self, path: &Path) -> String {
        let (mut name, escape) =
            (String::new(), |bytes: &[u8]| bytes.iter().map(|byte| format!("%{byte:02X}")).collect::<String>());
        for chunk in path.strip_prefix(&self.root).unwrap_or(path).as_os_str().as_bytes().utf8_chunks() {
            name.extend(
                chunk.valid().chars().map(|letter| {
                    if letter.is_control() { escape(letter.to_string().as_bytes()) } else { letter.into() }
                }),
            );
            name += &escape(chunk.invalid());
        }
        if name.is_empty() { ".".into() } else { name }
    }

    /// The path that `relative` gave this name, as far as it exists, and the rest as it is.
    pub fn unescape(&self, name: &str) -> PathBuf {
        if !name.contains('%') {
            return name.into();
        }
        let exists = |path: &Path| self.root.join(path).symlink_metadata().is_ok();
        Path::new(name).iter().fold(PathBuf::new(), |folder, part| {
            let (plain, odd) = (folder.join(part), folder.join(unescaped(part.as_bytes())));
            if !exists(&plain) && exists(&odd) { odd } else { plain }
        })
    }

    /// The relative paths of all its files, however long that takes.
    pub fn all_files(&self) -> Vec<String> {
        walk(&self.root).build().flatten().filter(is_file).map(|entry| self.relative(entry.path())).collect()
    }

    /// The relative paths of its files, or of the first ones in a huge folder.
    pub fn files(&self) -> Vec<String> {
        let entries = walk(&self.root).build().take(LISTED_ENTRIES).flatten();
        entries.filter(is_file).map(|entry| self.relative(entry.path())).collect()
    }
}

fn unescaped(mut rest: &[u8]) -> OsString {
    let mut bytes = Vec::new();
    while let [first, after @ ..] = rest {
        let escaped = after.get(..2).and_then(|digits| u8::from_str_radix(str::from_utf8(digits).ok()?, 16).ok());
        let escaped = escaped.filter(|byte| *first == b'%' && !(b' '..=b'~').contains(byte));
        bytes.push(escaped.unwrap_or(*first));
        rest = &after[if escaped.is_some() { 2 } else { 0 }..];
    }
    OsString::from_vec(bytes)
}

/// Honours ignore files, and follows no link. As in git, those above a repository's root don't count, and a
/// tracked file is never ignored.
pub fn walk(start: &Path) -> WalkBuilder {
    let is_in_repository = start.ancestors().any(|folder| folder.join(".git").exists());
    let mut builder = WalkBuilder::new(start);
    builder
        .hidden(false)
        .require_git(is_in_repository)
        .sort_by_file_name(Ord::cmp)
        .filter_entry(|entry| entry.file_name() != ".git");
    super::tracked_but_ignored(start).into_iter().for_each(|file| _ = builder.add(file));
    builder
}

pub fn is_file(entry: &DirEntry) -> bool {
    entry.file_type().is_some_and(|kind| kind.is_file())
}

fn follow(resolved: &mut PathBuf, path: &Path, links: &mut usize) -> Result<()> {
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => _ = resolved.pop(),
            other => {
                resolved.push(other);
                if let Ok(target) = resolved.read_link() {
                    *links += 1;
                    if *links > MAX_LINKS {
                        bail!("its links form a loop");
                    }
                    resolved.pop();
                    follow(resolved, &target, links)?;
                }
            }
        }
    }
    Ok(())
}
