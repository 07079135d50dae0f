//! Git rewrites its index when it only looks at the files, so an index counts as changed only if what is staged has.

use super::{Basis, New, Stage};
use crate::files::{ScratchFolder, Stamp};
use anyhow::Result;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub const INDEX: &str = ".git/index";

impl Stage {
    /// Drops each change that only refreshes an index, and lets a real one stand although somebody has refreshed that
    /// index meanwhile. `first` is the workspace's index, as it was opened before the command.
    pub(super) fn settle_indexes(&mut self, mut first: Option<&File>) -> Result<()> {
        let indexes: Vec<PathBuf> = self.changes.keys().filter(|path| path.ends_with(INDEX)).cloned().collect();
        for path in indexes {
            let (Some(New::CopyOf(new)), old) = (self.changes.get(&path).map(|change| &change.new), self.old(&path))
            else {
                continue;
            };
            let (folder, scratch) = (self.workspace.root().join(&path).with_file_name(""), ScratchFolder::new()?);
            let (stamp, now) = (Stamp::of(&old), entries(&folder, &old));
            let mut at_first = now.clone();
            let is_replaced =
                |file: &mut &File| path == Path::new(INDEX) && file.metadata().ok().as_ref().map(Stamp::from) != stamp;
            let earlier = first.take_if(is_replaced);
            if let Some(mut file) = earlier {
                let copy = scratch.path().join("index");
                std::io::copy(&mut file, &mut File::create(&copy)?)?;
                at_first = entries(&folder, &copy);
            }
            if at_first.is_some() && stamp.is_some() && entries(&folder, new) == at_first {
                self.changes.remove(&path);
            } else if earlier.is_some() && now.is_some() && now == at_first {
                self.changes.entry(path).and_modify(|change| change.basis = Basis::Anything);
            }
        }
        Ok(())
    }
}

/// What an index stages. Listing it runs no hook and no filter.
fn entries(git_folder: &Path, index: &Path) -> Option<Vec<u8>> {
    let mut git = Command::new("git");
    git.args(["-c", "core.fsmonitor=false", "--git-dir"]).arg(git_folder).args(["ls-files", "--stage", "-v"]);
    let output =
        git.env("GIT_INDEX_FILE", index).current_dir(git_folder.parent()?).stdin(Stdio::null()).output().ok()?;
    output.status.success().then_some(output.stdout)
}
