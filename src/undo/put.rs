//! Puts one thing at one path, so that a kill leaves the old or the new.

use crate::files::{self, UNFINISHED};
use crate::stage::New;
use anyhow::Result;
use std::fs::{self, File, Permissions};
use std::io::{self, Seek, SeekFrom, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

/// Where a file is written before it takes its name. The workspace's lock keeps this to one writer.
pub fn unfinished(path: &Path) -> PathBuf {
    path.with_file_name(format!("{UNFINISHED}change"))
}

/// Where the file of that number waits while it is replaced, if it is too large to copy.
pub fn held(number: usize) -> PathBuf {
    format!("{UNFINISHED}held-{number}").into()
}

pub fn remove_held(root: &Path) {
    for path in files::entries(root).unwrap_or_default() {
        if path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(&format!("{UNFINISHED}held-"))) {
            let _ = fs::remove_file(path);
        }
    }
}

/// Keeps a read-only folder open to its owner until it is dropped. A command may have opened it, or closed it last.
pub struct Opening(Option<(PathBuf, Permissions)>);

impl Opening {
    pub fn around(path: &Path) -> Self {
        let folder = path.parent().and_then(|folder| Some((folder.to_owned(), folder.metadata().ok()?.permissions())));
        let opens = |(folder, old): &(PathBuf, Permissions)| {
            old.mode() & 0o300 != 0o300
                && fs::set_permissions(folder, Permissions::from_mode(old.mode() | 0o300)).is_ok()
        };
        Self(folder.filter(opens))
    }
}

impl Drop for Opening {
    fn drop(&mut self) {
        if let Some((folder, old)) = self.0.take() {
            let _ = fs::set_permissions(folder, old);
        }
    }
}

/// With `syncs`, a file's content reaches the disk before it takes its name. Paths in `new` are relative to `root`.
pub fn put(root: &Path, path: &Path, new: &New, syncs: bool) -> Result<()> {
    let old = path.symlink_metadata().ok();
    match &old {
        Some(old) if old.is_dir() && !matches!(new, New::Folder { .. }) => fs::remove_dir(path)?,
        Some(old) if !old.is_dir() && matches!(new, New::Folder { .. } | New::Absent) => fs::remove_file(path)?,
        _ => {}
    }
    let draft = unfinished(path);
    let _ = fs::remove_file(&draft);
    let write = |fill: &dyn Fn(&mut File) -> io::Result<()>, mode: u32| {
        let mut file = File::options().write(true).create_new(true).mode(mode).open(&draft)?;
        if old.as_ref().is_some_and(|old| old.is_file()) {
            files::inherit(&file, path)?;
        }
        fill(&mut file)?;
        if syncs { file.sync_all() } else { Ok(()) }
    };
    let written = match new {
        New::Absent => return Ok(()),
        New::MovedFrom(source) => return Ok(fs::rename(root.join(source), path)?),
        New::Folder { mode } => {
            fs::create_dir_all(path)?;
            // It has to take the files that follow.
            return Ok(fs::set_permissions(path, Permissions::from_mode(mode | 0o700))?);
        }
        New::Link(target) => std::os::unix::fs::symlink(target, &draft),
        New::Bytes(bytes) | New::Appended(bytes) => write(&|file| file.write_all(bytes), 0o666),
        New::CopyOf(source) => write(&|file| copy(source, file), 0o600),
    };
    Ok(written.and_then(|()| fs::rename(&draft, path)).inspect_err(|_| _ = fs::remove_file(&draft))?)
}

fn copy(source: &Path, file: &mut File) -> io::Result<()> {
    let source = File::open(source)?;
    files::copy_content(&source, file)?;
    file.set_permissions(source.metadata()?.permissions())?;
    file.set_modified(source.metadata()?.modified()?)
}

/// Adds to the file at `path` what `new` has beyond its first `length` bytes.
pub fn grow(path: &Path, new: &New, length: u64) -> Result<()> {
    let mut file = File::options().append(true).open(path)?;
    match new {
        New::Appended(bytes) => file.write_all(bytes)?,
        New::Bytes(bytes) => file.write_all(&bytes[length as usize..])?,
        New::CopyOf(source) => {
            let mut source = File::open(source)?;
            source.seek(SeekFrom::Start(length))?;
            io::copy(&mut source, &mut file)?;
        }
        _ => {}
    }
    Ok(file.sync_all()?)
}
