//! File operations that several layers need.

mod scratch;
mod writers;

pub use scratch::{ScratchFolder, remove_all};
pub use writers::{Writers, program_name};

use std::fs::{DirBuilder, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

const LARGEST_TEXT: u64 = 256_000_000;
/// Begins the name of a file that is being written.
pub const UNFINISHED: &str = ".sconce-unfinished-";

/// What the file system says of a file. It differs once the file has been written or replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stamp {
    pub bytes: u64,
    pub mode: u32,
    inode: u64,
    changed: (i64, i64),
}

impl Stamp {
    /// By whole seconds, where the file system keeps no finer time.
    pub fn is_older_than(&self, time: std::time::SystemTime) -> bool {
        let time = time.duration_since(std::time::UNIX_EPOCH).unwrap_or_default();
        let seconds = self.changed.0 + if self.changed.1 == 0 { 2 } else { 0 };
        (seconds, self.changed.1) < (time.as_secs() as i64, time.subsec_nanos().into())
    }

    pub fn is_newer_than(&self, time: std::time::SystemTime) -> bool {
        let time = time.duration_since(std::time::UNIX_EPOCH).unwrap_or_default();
        self.changed > (time.as_secs() as i64, time.subsec_nanos().into())
    }

    pub fn of(path: &Path) -> Option<Self> {
        path.symlink_metadata().ok().as_ref().map(Self::from)
    }

    pub fn is_folder(&self) -> bool {
        self.mode & 0o170000 == 0o040000
    }
}

impl std::fmt::Display for Stamp {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{} {} {}.{}", self.bytes, self.inode, self.changed.0, self.changed.1)
    }
}

impl From<&std::fs::Metadata> for Stamp {
    fn from(status: &std::fs::Metadata) -> Self {
        let changed = (status.ctime(), status.ctime_nsec());
        Self { bytes: status.len(), mode: status.mode(), inode: status.ino(), changed }
    }
}

/// Creates a folder, and any above it, that only this user can enter.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

pub fn private_temporary_folder() -> io::Result<tempfile::TempDir> {
    tempfile::Builder::new().prefix("sconce-").permissions(Permissions::from_mode(0o700)).tempdir()
}

/// Replaces or creates `path` in one step, so that a failure leaves what was there. Permissions are kept.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> io::Result<()> {
    replace(path, 0o666, |file| file.write_all(bytes))
}

/// As `write_atomically`, but a new file is for this user alone.
pub fn write_privately(path: &Path, bytes: &[u8]) -> io::Result<()> {
    replace(path, 0o600, |file| file.write_all(bytes))
}

/// With the source's permissions.
pub fn copy_atomically(source: &Path, target: &Path) -> io::Result<()> {
    let mut input = std::fs::File::open(source)?;
    replace(target, 0o600, |file| {
        io::copy(&mut input, file).and_then(|_| file.set_permissions(input.metadata()?.permissions()))
    })
}

/// Copies the content of `source` to the empty file `target`. The holes of a sparse file stay holes.
pub fn copy_content(mut source: &std::fs::File, mut target: &std::fs::File) -> io::Result<()> {
    use nix::unistd::{Whence, lseek};
    use std::io::{Read, Seek, SeekFrom};
    let (status, mut end) = (source.metadata()?, 0);
    if status.blocks() * 512 >= status.len() {
        return io::copy(&mut source, &mut target).map(drop);
    }
    loop {
        let start = match lseek(source, end, Whence::SeekData) {
            Err(nix::Error::ENXIO) => return target.set_len(status.len()),
            start => start?,
        };
        end = lseek(source, start, Whence::SeekHole)?;
        source.seek(SeekFrom::Start(start as u64))?;
        target.seek(SeekFrom::Start(start as u64))?;
        io::copy(&mut source.take((end - start) as u64), &mut target)?;
    }
}

/// `mode` is for a new file.
pub fn replace(path: &Path, mode: u32, fill: impl FnOnce(&mut std::fs::File) -> io::Result<()>) -> io::Result<()> {
    let folder = path.parent().ok_or(io::ErrorKind::IsADirectory)?;
    std::fs::create_dir_all(folder)?;
    remove_abandoned(folder);
    let mut file =
        tempfile::Builder::new().prefix(UNFINISHED).permissions(Permissions::from_mode(mode)).tempfile_in(folder)?;
    let _ = file.as_file().try_lock();
    inherit(file.as_file(), path)?;
    fill(file.as_file_mut())?;
    file.as_file().sync_all()?;
    file.persist(path).map(drop).map_err(|failure| failure.error)
}

/// Gives `file` the owner, permissions and attributes of the file at `path`, if there is one.
pub fn inherit(file: &std::fs::File, path: &Path) -> io::Result<()> {
    let Some(old) = path.metadata().ok().filter(|old| old.is_file()) else { return Ok(()) };
    // Only root can give a file away, and then must.
    let _ = std::os::unix::fs::fchown(file, Some(old.uid()), Some(old.gid()));
    // An access control list is one of these. Without it, its mask would become the group's rights.
    for name in xattr::list_deref(path).into_iter().flatten().filter(|name| name != "security.capability") {
        if let Ok(Some(value)) = xattr::get_deref(path, &name) {
            let _ = xattr::FileExt::set_xattr(file, &name, &value);
        }
    }
    file.set_permissions(old.permissions())
}

/// What a killed process left of a file that it was writing. One that is being written is locked.
fn remove_abandoned(folder: &Path) {
    let is_ours = |entry: &std::fs::DirEntry| {
        entry.file_name().as_encoded_bytes().starts_with(UNFINISHED.as_bytes())
            && entry.metadata().is_ok_and(|status| status.is_file() && status.len() > 0)
    };
    for path in folder.read_dir().into_iter().flatten().flatten().take(10_000).filter(is_ours).map(|entry| entry.path())
    {
        if std::fs::File::open(&path).is_ok_and(|file| file.try_lock().is_ok()) {
            let _ = std::fs::remove_file(path);
        }
    }
}

pub fn have_same_content(one: &Path, other: &Path) -> io::Result<bool> {
    Ok(one.metadata()?.len() == other.metadata()?.len() && starts_with(one, other)?)
}

/// Whether the file at `path` begins with all that the file at `start` holds.
pub fn starts_with(path: &Path, start: &Path) -> io::Result<bool> {
    use std::io::Read;
    let (mut file, mut start) = (std::fs::File::open(path)?, std::fs::File::open(start)?);
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    loop {
        ours.clear();
        theirs.clear();
        let length = (&mut start).take(1 << 16).read_to_end(&mut theirs)?;
        (&mut file).take(length as u64).read_to_end(&mut ours)?;
        if length == 0 || ours != theirs {
            return Ok(length == 0);
        }
    }
}

/// The paths in a folder, sorted. A folder that isn't there has none.
pub fn entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = match folder.read_dir() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        listing => listing?.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>()?,
    };
    paths.sort();
    Ok(paths)
}

pub fn read_text(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    io::Read::read_to_end(&mut io::Read::take(std::fs::File::open(path)?, LARGEST_TEXT + 1), &mut bytes)?;
    if bytes.len() as u64 > LARGEST_TEXT {
        return Err(io::Error::other(format!("it is larger than {}", crate::units::bytes(LARGEST_TEXT))));
    }
    if crate::encoding::is_binary(&bytes) {
        return Err(io::Error::new(io::ErrorKind::InvalidData, "it is not text; save it as UTF-8"));
    }
    Ok(crate::encoding::decode(&bytes))
}

/// For a file that we look for unbidden, which could be a pipe that never ends.
pub fn read_if_there(path: &Path) -> anyhow::Result<Option<String>> {
    anyhow::ensure!(path.is_file() || !path.exists(), "can't read {}: it is not a regular file", path.display());
    anyhow::Context::with_context(path.exists().then(|| read_text(path)).transpose(), || {
        format!("can't read {}", path.display())
    })
}

/// A JSON file of ours, whose `version` may be up to `newest`.
pub fn read_versioned<T: serde::de::DeserializeOwned>(path: &Path, newest: u64) -> anyhow::Result<T> {
    let read = || -> anyhow::Result<T> {
        let value: serde_json::Value = serde_json::from_str(&read_text(path)?)?;
        check_version(value["version"].as_u64().unwrap_or_default(), newest)?;
        Ok(serde_json::from_value(value)?)
    };
    anyhow::Context::with_context(read(), || format!("can't use {}", path.display()))
}

pub fn check_version(version: u64, newest: u64) -> anyhow::Result<()> {
    anyhow::ensure!(version <= newest, "it has version {version}, and this Sconce reads up to {newest}; update Sconce");
    Ok(())
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// In hexadecimal, of all that `hash` has had and all of `input`.
pub fn digest(mut hash: impl sha2::Digest, mut input: impl io::Read) -> io::Result<String> {
    let mut buffer = vec![0; 1 << 16];
    loop {
        match input.read(&mut buffer)? {
            0 => return Ok(hex(&hash.finalize())),
            read => hash.update(&buffer[..read]),
        }
    }
}
