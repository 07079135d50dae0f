//! Which files a search leaves out, by git's rules.

use super::Scope;
use ignore::WalkBuilder;
use ignore::gitignore::Gitignore;
use std::path::Path;

/// A walk of the scope that follows no link. In a repository, ignore files count up to its root. Outside one, they
/// count up to the workspace's root.
pub fn walk(scope: &Scope) -> WalkBuilder {
    let is_in_repository = scope.under.ancestors().any(|folder| folder.join(".git").exists());
    let above = if is_in_repository { Vec::new() } else { rules_above(scope) };
    let mut builder = WalkBuilder::new(scope.under);
    builder.hidden(false).ignore(false).require_git(is_in_repository).parents(is_in_repository);
    builder.filter_entry(move |entry| {
        let is_folder = entry.file_type().is_some_and(|kind| kind.is_dir());
        entry.file_name() != ".git" && !is_ignored(&above, entry.path(), is_folder)
    });
    crate::policy::tracked_but_ignored(scope.under).into_iter().for_each(|file| _ = builder.add(file));
    builder
}

/// The rules of the workspace's folders that enclose the scope, nearest first.
fn rules_above(scope: &Scope) -> Vec<Gitignore> {
    let folders = scope.under.ancestors().skip(1).take_while(|folder| folder.starts_with(scope.root));
    let files = folders.map(|folder| folder.join(".gitignore")).filter(|file| file.is_file());
    files.map(|file| Gitignore::new(file).0).collect()
}

fn is_ignored(rules: &[Gitignore], path: &Path, is_folder: bool) -> bool {
    let nearest = rules.iter().map(|rules| rules.matched(path, is_folder)).find(|verdict| !verdict.is_none());
    nearest.is_some_and(|verdict| verdict.is_ignore())
}
