//! What part a file plays in a project, by the conventions of file names.

use super::syntax::is_code;
use crate::documents::Line;
use std::path::Path;

const MANIFESTS: [&str; 12] = [
    "setup.py",
    "setup.cfg",
    "pyproject.toml",
    "requirements.txt",
    "cargo.toml",
    "package.json",
    "go.mod",
    "pom.xml",
    "build.gradle",
    "build.gradle.kts",
    "gemfile",
    "composer.json",
];

const TOOLING: [&str; 7] =
    ["tox.ini", "noxfile.py", ".travis.yml", ".gitlab-ci.yml", "appveyor.yml", ".pre-commit-config.yaml", ".gitignore"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Main,
    Changelog,
    Example,
    /// Continuous integration and the like, which build a project and are no part of it.
    Tooling,
    /// Type declarations that repeat a source file.
    Stub,
    Test,
    Licence,
    Translation,
    Vendored,
    Generated,
}

impl Role {
    pub const ALL: [Self; 10] = [
        Self::Main,
        Self::Changelog,
        Self::Example,
        Self::Tooling,
        Self::Stub,
        Self::Test,
        Self::Licence,
        Self::Translation,
        Self::Vendored,
        Self::Generated,
    ];

    /// `path` is relative to the workspace, and `lines` may be empty.
    pub fn of(path: &Path, lines: &[Line]) -> Self {
        let name = lower_name(path);
        let folders = path.parent().unwrap_or(path).to_string_lossy().to_lowercase();
        let is_in = |names: &[&str]| folders.split('/').any(|folder| names.contains(&folder));
        let has_part = |parts: &[&str]| name.split(['.', '_', '-']).any(|part| parts.contains(&part));
        let endings =
            [".lock", "-lock.json", "-lock.yaml", "go.sum", ".min.js", ".min.css", ".map", ".svg", ".orig", "pkg-info"];
        if endings.iter().any(|ending| name.ends_with(ending))
            || folders.ends_with(".egg-info")
            || is_in(&["dist", "_build", "generated"])
            || looks_generated(path, lines)
        {
            Self::Generated
        } else if is_in(&["vendor", "_vendor", "vendored", "third_party", "node_modules", "site-packages", ".venv"]) {
            Self::Vendored
        } else if is_in(&["test", "tests", "__tests__", "testdata", "fixtures", "benches"])
            || (has_part(&["test", "tests", "spec", "conftest"]) && crate::languages::is_code(path))
        {
            Self::Test
        } else if is_licence(path) {
            Self::Licence
        } else if [".po", ".pot", ".xlf"].iter().any(|ending| name.ends_with(ending))
            || is_in(&["locale", "locales", "translations", "l10n"])
        {
            Self::Translation
        } else if is_in(&["example", "examples", "samples"]) {
            Self::Example
        } else if is_in(&[".github", ".circleci", ".ci", "ci"]) || TOOLING.contains(&name.as_str()) {
            Self::Tooling
        } else if name.ends_with(".pyi") || name.ends_with(".d.ts") {
            Self::Stub
        } else if is_changelog(path) {
            Self::Changelog
        } else {
            Self::Main
        }
    }

    /// What a score is multiplied by, unless the question uses one of the role's `words`.
    pub fn weight(self) -> f32 {
        match self {
            Self::Main => 1.0,
            Self::Changelog => 0.75,
            Self::Example | Self::Tooling | Self::Stub => 0.65,
            Self::Test | Self::Licence | Self::Translation | Self::Vendored => 0.5,
            Self::Generated => 0.4,
        }
    }

    /// What people call such files.
    pub fn words(self) -> &'static str {
        match self {
            Self::Main => "",
            Self::Changelog => "changelog history release version",
            Self::Example => "example sample",
            Self::Tooling => "ci workflow lint tox gitignore",
            Self::Stub => "stub",
            Self::Test => "test fixture benchmark",
            Self::Licence => "license licence copyright",
            Self::Translation => "translated",
            Self::Vendored => "vendored",
            Self::Generated => "generated minified lockfile",
        }
    }
}

/// The words that a chunk is found by beside its own `lines`: the names of its file and folder, and what it is about.
pub fn label(path: &Path, lines: &[Line]) -> String {
    let folder = path.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy();
    let kind = if is_changelog(path) {
        Role::Changelog.words()
    } else if is_manifest(path) && lists_dependencies(path, lines) {
        "package library install dependencies requirements"
    } else if is_licence(path) {
        Role::Licence.words()
    } else {
        ""
    };
    format!("{folder} {} {kind}", path.file_stem().unwrap_or_default().to_string_lossy())
}

pub fn is_manifest(path: &Path) -> bool {
    MANIFESTS.contains(&lower_name(path).as_str())
}

fn lists_dependencies(path: &Path, lines: &[Line]) -> bool {
    let has_key = |line: &Line| line.text.contains("require") || line.text.to_lowercase().contains("dependenc");
    path.ends_with("requirements.txt") || path.ends_with("Gemfile") || lines.iter().any(has_key)
}

fn is_licence(path: &Path) -> bool {
    let name = lower_name(path);
    name.split(['.', '_', '-']).any(|part| ["license", "licence", "copying", "notice"].contains(&part))
        && !is_code(path)
}

pub fn is_changelog(path: &Path) -> bool {
    let name = lower_name(path);
    let is_prose =
        path.extension().is_none_or(|end| ["md", "rst", "txt", "adoc", "markdown"].iter().any(|prose| end == *prose));
    is_prose
        && ["change", "history", "news", "release", "whatsnew", "versions"].iter().any(|start| name.starts_with(start))
}

fn lower_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().to_lowercase()
}

fn looks_generated(path: &Path, lines: &[Line]) -> bool {
    if !is_code(path) {
        return false;
    }
    let is_minified = lines.iter().map(|line| line.text.len()).sum::<usize>() > 300 * lines.len();
    is_minified
        || lines.iter().take(5).any(|line| line.text.contains("@generated") || line.text.contains("DO NOT EDIT"))
}
