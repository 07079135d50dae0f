//! TypeScript, with the project's own compiler. Its tests run and report as JavaScript's do.

use super::project::quoted;
use super::{Language, Probe, Project, Signs, is_on_path, javascript};

pub struct TypeScript;

impl Language for TypeScript {
    fn name(&self) -> &'static str {
        "typescript"
    }

    fn extensions(&self) -> &'static [&'static str] {
        &["ts", "mts", "cts", "tsx"]
    }

    fn grammar(&self, extension: &str) -> tree_sitter::Language {
        if extension == "tsx" {
            tree_sitter_typescript::LANGUAGE_TSX
        } else {
            tree_sitter_typescript::LANGUAGE_TYPESCRIPT
        }
        .into()
    }

    fn signs(&self) -> Signs {
        Signs {
            broken: r"error TS\d+",
            undefined: r"Cannot find name '(\w+)'|Property '(\w+)' does not exist|has no exported member '(\w+)'",
            place: r"([^\s:()]+\.\w+)\((\d+)(?:,\d+)?\) ?:",
            ..Signs::default()
        }
    }

    fn programs(&self) -> &'static [&'static str] {
        &["tsc"]
    }

    fn build(&self, project: &Project, path: &str) -> Option<String> {
        let compiler = program(project, "tsc")?;
        Some(match project.folder_with(path, "tsconfig.json", "") {
            Some(folder) => format!("{compiler} --noEmit -p {}", quoted(if folder.is_empty() { "." } else { folder })),
            None => format!("{compiler} --noEmit --target esnext {}", quoted(path)),
        })
    }

    fn tests(&self, project: &Project, path: &str, _: &[String]) -> Option<String> {
        javascript::test_script(project, path)
    }

    fn format(&self, project: &Project, path: &str) -> Option<String> {
        javascript::prettier(project, path)
    }

    fn probe(&self, project: &Project, path: &str, expression: &str) -> Option<Probe> {
        javascript::probe(&runner(project), project, path, expression)
    }

    fn run(&self, project: &Project, path: &str) -> Option<String> {
        Some(format!("{} {}", runner(project), quoted(path)))
    }

    fn has_two_quotes(&self) -> bool {
        true
    }

    fn entry_files(&self) -> &'static [&'static str] {
        &["index.ts"]
    }
}

/// The project's own copy of a program, or else the system's.
fn program(project: &Project, name: &str) -> Option<String> {
    let own = format!("node_modules/.bin/{name}");
    if project.has(&own) { Some(own) } else { is_on_path(name).then(|| name.into()) }
}

/// Node runs TypeScript by itself from version 22.6 on.
fn runner(project: &Project) -> String {
    match program(project, "tsx") {
        // Its own command needs a named socket, which the sandbox refuses.
        Some(own) if own.contains('/') => "node --import tsx".into(),
        _ => program(project, "ts-node").map_or("node --experimental-strip-types".into(), |runner| runner + " -T"),
    }
}
