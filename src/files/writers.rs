//! Which files running programs are writing to. If such a file is replaced, all that the program writes later is lost.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// The name of a program, by the device and the inode of a file that it holds. Without `/proc`, none is known.
pub struct Writers(HashMap<(u64, u64), String>);

impl Writers {
    pub fn now() -> Self {
        let mut writers = HashMap::new();
        for process in std::fs::read_dir("/proc").into_iter().flatten().flatten() {
            let Some(id) = process.file_name().to_str().and_then(|name| name.parse().ok()) else { continue };
            for descriptor in process.path().join("fd").read_dir().into_iter().flatten().flatten() {
                // The link's permissions say how the file was opened.
                if descriptor.metadata().is_ok_and(|link| link.mode() & 0o200 != 0)
                    && let Some(file) = descriptor.path().metadata().ok().filter(|file| file.is_file())
                {
                    writers.insert((file.dev(), file.ino()), program_name(id));
                }
            }
        }
        // Another user's descriptors can't be seen, but the locks of their databases can.
        #[cfg(target_os = "linux")]
        writers.extend(std::fs::read_to_string("/proc/locks").unwrap_or_default().lines().filter_map(lock));
        Self(writers)
    }

    /// The program that holds the file at `path`.
    pub fn of(&self, path: &Path) -> Option<&str> {
        let file = path.symlink_metadata().ok().filter(|file| file.is_file())?;
        self.0.get(&(file.dev(), file.ino())).map(String::as_str)
    }

    /// Whether a program holds the file even now. A file made since the list was taken can have the inode of one that
    /// was held and then deleted, so a match is confirmed with a new list.
    pub fn still_hold(&self, path: &Path) -> bool {
        self.of(path).is_some() && Self::now().of(path).is_some()
    }
}

pub fn program_name(process: i32) -> String {
    std::fs::read_to_string(format!("/proc/{process}/comm")).map_or("a program".into(), |name| name.trim_end().into())
}

/// From a line such as `1: POSIX ADVISORY READ 402 fe:01:7731 128 128`.
#[cfg(target_os = "linux")]
fn lock(line: &str) -> Option<((u64, u64), String)> {
    let [_, _, _, _, process, file, ..] = line.split_whitespace().collect::<Vec<_>>()[..] else { return None };
    let [major, minor, inode] = file.split(':').collect::<Vec<_>>()[..] else { return None };
    let device = nix::sys::stat::makedev(u64::from_str_radix(major, 16).ok()?, u64::from_str_radix(minor, 16).ok()?);
    let process = process.parse().ok().filter(|id| *id != std::process::id() as i32)?;
    Some(((device, inode.parse().ok()?), program_name(process)))
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_only_has_the_inode_of_a_held_one_is_free() {
        let held = tempfile::NamedTempFile::new().unwrap();
        let (free, mut writers) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("Cargo.toml"), Writers::now());
        let status = free.metadata().unwrap();
        writers.0.insert((status.dev(), status.ino()), "gone".into());
        assert!(writers.still_hold(held.path()) && !writers.still_hold(&free));
    }
}
