//! Hides a secret that git tracks without git seeing a change.
//!
//! In its place stands a file of as much white space as it has bytes, and a filter tells git that this holds what the
//! index does. A secret that only vanished would be committed as deleted.

use super::view::{Access, View};
use crate::policy::tracked::ls_files;
use anyhow::Result;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The rest of a larger stand-in is a hole.
const FILLED_BYTES: u64 = 1 << 20;

/// How the stand-in for the file `name` begins. Its first bytes spell a hash of that name, so that a copy tells what it is of.
pub fn stand_in_for(name: &Path, bytes: u64) -> Vec<u8> {
    let hash = twox_hash::XxHash3_64::oneshot(name.as_os_str().as_bytes());
    (0..bytes.min(FILLED_BYTES)).map(|at| if at < 64 && hash >> at & 1 == 1 { b' ' } else { b'\n' }).collect()
}

/// Makes the stand-ins in `folder`, which commands can only read. Gives the git settings that go with them.
/// `own_attributes` are the user's global ones, whose file this replaces.
pub fn add(view: &mut View, folder: &Path, own_attributes: &str) -> Result<Vec<(String, String)>> {
    let hidden: Vec<PathBuf> = view.hidden_inside().cloned().collect();
    let mut attributes = String::new();
    for name in tracked(&view.workspace, &hidden) {
        let path = view.workspace.join(&name);
        let (Some(top), Ok(status)) = (hidden.iter().find(|top| path.starts_with(top)), path.symlink_metadata()) else {
            continue;
        };
        let stand_in = folder.join("files").join(&name);
        fs::create_dir_all(stand_in.parent().unwrap_or(folder))?;
        if status.is_symlink() {
            std::os::unix::fs::symlink(path.read_link()?, &stand_in)?;
        } else {
            fs::write(&stand_in, stand_in_for(&name, status.len()))?;
            fs::File::options().write(true).open(&stand_in)?.set_len(status.len())?;
            fs::set_permissions(&stand_in, status.permissions())?;
        }
        view.stand_ins.insert(top.clone(), folder.join("files").join(top.strip_prefix(&view.workspace)?));
        let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"./-_".contains(byte);
        let pattern = name.as_os_str().as_bytes().iter().map(|byte| if is_plain(byte) { *byte as char } else { '?' });
        attributes += &format!("**/{} filter=sconce-hidden\n", String::from_iter(pattern));
    }
    if attributes.is_empty() {
        return Ok(Vec::new());
    }
    let file = folder.join("attributes");
    fs::write(&file, format!("{own_attributes}\n{attributes}"))?;
    view.rules.insert(file.clone(), Access::Read);
    Ok(vec![
        ("core.attributesFile".into(), file.to_string_lossy().into()),
        ("filter.sconce-hidden.clean".into(), "git cat-file blob :%f".into()),
    ])
}

/// The files at or under `paths` that are in git's index, relative to the workspace.
fn tracked(workspace: &Path, paths: &[PathBuf]) -> Vec<PathBuf> {
    if paths.is_empty() {
        return Vec::new();
    }
    ls_files(workspace, &[&["--".into()], paths].concat())
}
