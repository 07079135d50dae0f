//! Which programs and packages a script can use.

use super::{ALL, python};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

/// Programs that scripts often reach for, and that a system may lack.
const UTILITIES: [&str; 13] =
    ["git", "make", "jq", "awk", "perl", "ruby", "sqlite3", "zip", "unzip", "pdftotext", "pandoc", "ffmpeg", "gnuplot"];

pub(super) fn find_program(name: &str) -> Option<PathBuf> {
    let is_program = |path: &PathBuf| {
        path.metadata().is_ok_and(|status| status.is_file() && status.permissions().mode() & 0o111 != 0)
    };
    std::env::split_paths(&std::env::var_os("PATH")?).map(|folder| folder.join(name)).find(is_program)
}

pub fn is_on_path(name: &str) -> bool {
    find_program(name).is_some()
}

/// A sentence that tells the model what is installed, and what is not.
pub fn installed() -> String {
    let programs = ALL.iter().flat_map(|language| language.programs()).chain(&UTILITIES).copied();
    let (mut present, mut missing): (Vec<&str>, Vec<&str>) = programs.partition(|name| is_on_path(name));
    let (packages, absent) = python::packages();
    present.extend(packages);
    missing.retain(|name| UTILITIES.contains(name));
    missing.extend(absent);
    format!("Installed: {}. Not installed: {}.", present.join(", "), missing.join(", "))
}
