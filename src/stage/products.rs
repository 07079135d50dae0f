//! Checks the files that a script has written, and tells whether two scripts made the same.

use super::{New, Stage, in_git};
use crate::protocol::How;
use crate::units::count;
use crate::{code, encoding, files, tables};
use anyhow::{Result, bail, ensure};
use sha2::{Digest, Sha256};
use std::collections::HashMap;
use std::path::{Path, PathBuf};

const COMPARED_FILES: usize = 50;
const COMPARED_BYTES: u64 = 64_000_000;
/// These hold the time at which they were made, so only their names and rough sizes are compared.
const ARCHIVES: [&str; 6] = ["zip", "gz", "tgz", "tar", "xlsx", "docx"];

impl Stage {
    /// Fails with what is wrong with a file: each must parse, and the `outputs` must have content. Otherwise it gives a
    /// fingerprint of them, and notes for the user. `inputs` are the files that the script may have copied.
    pub fn check_products(&self, outputs: &[String], inputs: &[String]) -> Result<(Vec<u8>, Vec<&'static str>)> {
        let mut by_size: HashMap<u64, Vec<PathBuf>> = HashMap::new();
        for name in self.files().iter().filter(|file| file.how == How::Deleted).map(|file| &file.path).chain(inputs) {
            let old = self.old(name.as_ref());
            by_size.entry(old.metadata().map_or(0, |status| status.len())).or_default().push(old);
        }
        let (mut fingerprint, mut notes) = (Sha256::new(), Vec::new());
        for (path, change) in self.changes.iter().filter(|(path, _)| self.cache_of(path).is_none() && !in_git(path)) {
            fingerprint.update(path.as_os_str().as_encoded_bytes());
            let New::CopyOf(file) = &change.new else { continue };
            let (name, size, is_new) =
                (self.workspace.relative(path), file.metadata()?.len(), self.old_status(path).is_none());
            ensure!(size > 0 || !outputs.contains(&name), "it leaves {name} empty");
            let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
            let has_formulas = extension == "xlsx" && is_new && super::formulas::has_formulas(file);
            ensure!(!has_formulas, "{name} has cells that are formulas, and not text");
            // A file that is only moved or copied is not the script's own writing.
            let mut namesakes = by_size.get(&size).into_iter().flatten().take(COMPARED_FILES);
            let is_copy = namesakes.any(|other| files::have_same_content(file, other).unwrap_or(false));
            if ARCHIVES.contains(&extension.as_str()) || size > COMPARED_BYTES {
                fingerprint.update(size.max(1).ilog2().to_le_bytes());
                continue;
            } else if !is_copy && is_new {
                notes.extend(super::formulas::defuse(path, file)?.filter(|note| !notes.contains(note)));
            }
            let text = encoding::decode(&std::fs::read(file)?);
            if !is_copy {
                check_text(&name, &text, is_new)?;
                ensure!(!outputs.contains(&name) || !["{}", "[]"].contains(&text.trim()), "it leaves {name} empty");
            }
            fingerprint.update(without_layout(&text));
        }
        Ok((fingerprint.finalize().to_vec(), notes))
    }
}

fn check_text(name: &str, text: &str, is_new: bool) -> Result<()> {
    code::check(name, text)?;
    if !tables::is_delimited(Path::new(name)) {
        return Ok(());
    }
    let lines = text.trim().lines().count();
    ensure!(lines > 1, "{name} has {}", count(lines, "line"));
    let separator = if name.to_lowercase().ends_with(".tsv") { b'\t' } else { b',' };
    let mut reader = csv::ReaderBuilder::new().delimiter(separator).flexible(true).from_reader(text.as_bytes());
    let mut empty: Vec<(usize, String)> = reader.headers()?.iter().map(Into::into).enumerate().collect();
    for row in reader.records().flatten() {
        empty.retain(|(column, _)| row.get(*column).is_none_or(|cell| cell.trim().is_empty()));
    }
    match empty.first().filter(|_| is_new) {
        Some((_, column)) => bail!("it leaves the column {column} of {name} empty"),
        None => Ok(()),
    }
}

/// Spacing and quoting may differ between two right results. The order of lines may not, since a task can ask for one.
fn without_layout(text: &str) -> String {
    text.replace("./", "").chars().filter(|letter| !letter.is_whitespace() && *letter != '"').collect()
}
