//! The packages and repositories that real cases start from. The user fetches them, into one folder.

use anyhow::{Context, Result, ensure};
use std::path::{Path, PathBuf};
use std::process::Command;

pub struct Material(pub Option<PathBuf>);

impl Material {
    /// The first of `names` that is in the folder. `how` says how to get it.
    fn find(&self, names: [String; 2], how: &str) -> Result<PathBuf> {
        let folder =
            self.0.as_ref().with_context(|| format!("it needs --material, with {} in that folder", names[0]))?;
        let found = names.iter().map(|name| folder.join(name)).find(|path| path.is_dir());
        found.with_context(|| format!("{} is missing; {how}", folder.join(&names[0]).display()))
    }

    /// What git prints in the clone of `owner/name`.
    pub fn git(&self, repository: &str, arguments: &[&str]) -> Result<Vec<u8>> {
        let clone =
            self.find([repository.replace('/', "+"), repository.into()], &format!("clone {repository} there"))?;
        let output = Command::new("git").arg("-C").arg(clone).args(arguments).output().context("can't run git")?;
        ensure!(output.status.success(), "{repository}: {}", String::from_utf8_lossy(&output.stderr).trim());
        Ok(output.stdout)
    }

    pub fn git_text(&self, repository: &str, arguments: &[&str]) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.git(repository, arguments)?).into())
    }

    /// The content of `owner/name:path` or `owner/name@commit:path`.
    pub fn file(&self, source: &str) -> Result<Vec<u8>> {
        let (tree, path) = source.split_once(':').with_context(|| format!("`{source}` is not owner/name:path"))?;
        let (repository, commit) = tree.split_once('@').unwrap_or((tree, "HEAD"));
        self.git(repository, &["show", "--end-of-options", &format!("{commit}:{path}")])
    }

    /// Unpacks the tree of `owner/name@commit`.
    pub fn check_out(&self, source: &str, folder: &Path) -> Result<()> {
        let (repository, commit) = source.split_once('@').unwrap_or((source, "HEAD"));
        Ok(tar::Archive::new(&self.git(repository, &["archive", "--end-of-options", commit])?[..]).unpack(folder)?)
    }

    /// Copies the unpacked source distribution of `name==version`.
    pub fn copy_package(&self, pin: &str, folder: &Path) -> Result<()> {
        let package = self.find([pin.into(), pin.replace("==", "-")], "unpack its source distribution there")?;
        for entry in ignore::WalkBuilder::new(&package).standard_filters(false).build() {
            let entry = entry?;
            let target = folder.join(entry.path().strip_prefix(&package)?);
            if entry.path().is_dir() {
                std::fs::create_dir_all(target)?;
            } else {
                std::fs::copy(entry.path(), target)?;
            }
        }
        Ok(())
    }
}

/// Makes a repository whose one commit holds all that is in the folder.
pub fn commit_all(folder: &Path) -> Result<()> {
    for arguments in [&["init", "-q"][..], &["add", "-A"], &["commit", "-qm", "Import", "--no-verify", "--no-gpg-sign"]]
    {
        let identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"];
        let output = Command::new("git").arg("-C").arg(folder).args(identity).args(arguments).output()?;
        ensure!(output.status.success(), "git {}: {}", arguments[0], String::from_utf8_lossy(&output.stderr).trim());
    }
    Ok(())
}
