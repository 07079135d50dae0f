//! Drafts an AGENTS.md. Everything in it is read from the project's files, so no model can invent a command.

use crate::policy::Workspace;
use crate::{files, units};
use pulldown_cmark::{Event, Parser, Tag};
use std::path::Path;

const DESCRIPTION_CHARACTERS: usize = 500;
/// The usual names of a Makefile's targets and a package's scripts.
const JOBS: [&str; 8] = ["build", "test", "check", "lint", "typecheck", "format", "fmt", "docs"];
/// A file, what must stand in it, and the command that this implies.
const TOOLS: [(&str, &str, &str); 19] = [
    ("Cargo.toml", "", "cargo test"),
    ("Cargo.toml", "", "cargo clippy"),
    ("Cargo.toml", "", "cargo fmt"),
    ("go.mod", "", "go test ./..."),
    ("go.mod", "", "go vet ./..."),
    ("pyproject.toml", "pytest", "python3 -m pytest"),
    ("setup.cfg", "pytest", "python3 -m pytest"),
    ("pytest.ini", "", "python3 -m pytest"),
    ("tox.ini", "pytest", "python3 -m pytest"),
    ("tox.ini", "[tox]", "tox"),
    ("pyproject.toml", "[tool.ruff", "ruff check"),
    ("ruff.toml", "", "ruff check"),
    ("pyproject.toml", "[tool.mypy", "mypy ."),
    ("mypy.ini", "", "mypy ."),
    ("pom.xml", "", "mvn test"),
    ("gradlew", "", "./gradlew test"),
    ("CMakeLists.txt", "", "cmake -B build && cmake --build build"),
    (".pre-commit-config.yaml", "", "pre-commit run --all-files"),
    (".ci/run", "", ".ci/run"),
];
const STYLE_FILES: [&str; 8] = [
    "contributing",
    ".editorconfig",
    "rustfmt",
    ".rustfmt",
    ".prettierrc",
    ".eslintrc",
    "eslint.config",
    ".clang-format",
];

struct Project<'a> {
    root: &'a Path,
    files: Vec<String>,
}

pub fn draft(workspace: &Workspace) -> String {
    let project = Project { root: workspace.root(), files: workspace.files() };
    let mut text = format!("# {}\n", project.root.file_name().unwrap_or_default().to_string_lossy());
    if let Some(description) = project.description() {
        text += &format!("\n{description}\n");
    }
    for (heading, items) in
        [("Commands", project.commands()), ("Layout", crate::tools::layout(&project.files)), ("Style", project.style())]
    {
        if !items.is_empty() {
            text +=
                &format!("\n## {heading}\n\n{}", items.iter().map(|item| format!("- {item}\n")).collect::<String>());
        }
    }
    text
}

impl Project<'_> {
    /// A link is not followed, since it may lead out of the project.
    fn read(&self, name: &str) -> Option<String> {
        let path = self.root.join(name);
        if path.is_symlink() { None } else { files::read_text(&path).ok() }
    }

    /// The README's first paragraph of prose.
    fn description(&self) -> Option<String> {
        let readme = self.files.iter().find(|name| !name.contains('/') && name.to_lowercase().starts_with("readme"))?;
        let text = self.read(readme)?;
        let paragraphs =
            Parser::new(&text).into_offset_iter().filter(|(event, _)| *event == Event::Start(Tag::Paragraph));
        let first = paragraphs.map(|(_, place)| text[place].trim()).find(|paragraph| {
            !paragraph.starts_with(['[', '!', '<', '.', ':', '|', '=']) && paragraph.chars().count() > 20
        })?;
        Some(units::brief(&first.split_whitespace().collect::<Vec<_>>().join(" "), DESCRIPTION_CHARACTERS))
    }

    fn commands(&self) -> Vec<String> {
        let mut commands = Vec::new();
        let makefile = self.read("Makefile").unwrap_or_default();
        let targets = JOBS.iter().filter(|job| makefile.lines().any(|line| line.starts_with(&format!("{job}:"))));
        commands.extend(targets.map(|job| format!("`make {job}`")));
        let package =
            self.read("package.json").and_then(|text| crate::json::from_settings(&text).ok()).unwrap_or_default();
        let locks = [("pnpm-lock.yaml", "pnpm"), ("yarn.lock", "yarn"), ("bun.lock", "bun")];
        let runner = locks.iter().find(|(lock, _)| self.root.join(lock).exists()).map_or("npm", |(_, runner)| runner);
        commands.extend(
            JOBS.iter().filter(|job| package["scripts"][job].is_string()).map(|job| format!("`{runner} run {job}`")),
        );
        for (file, sign, command) in TOOLS {
            let command = format!("`{command}`");
            if self.read(file).is_some_and(|text| text.contains(sign)) && !commands.contains(&command) {
                commands.push(command);
            }
        }
        let is_unittest = |name: &&String| {
            name.rsplit('/').next().is_some_and(|base| base.starts_with("test") && base.ends_with(".py"))
                && self.read(name).is_some_and(|text| text.contains("TestCase"))
        };
        if !commands.iter().any(|command| command.contains("pytest"))
            && let Some(test) = self.files.iter().find(is_unittest)
        {
            let folder = test.split_once('/').map_or(".", |(folder, _)| folder);
            commands.push(format!("`python3 -m unittest discover {}`", shlex::try_quote(folder).unwrap_or_default()));
        }
        commands
    }

    fn style(&self) -> Vec<String> {
        let is_guide = |name: &&String| {
            !name.contains('/') && STYLE_FILES.iter().any(|start| name.to_lowercase().starts_with(start))
        };
        self.files.iter().filter(is_guide).map(|name| format!("Follow `{name}`.")).collect()
    }
}
