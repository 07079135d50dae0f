//! Python, with unittest, pytest, Ruff and Black.

pub mod trace;

use super::installed::find_program;
use super::project::{quoted, stem_of};
use super::{Language, PROBED, Probe, Project, Signs, is_on_path, with_input};
use std::path::{Path, PathBuf};

/// Of the test files that speak of a change, the most that are run.
const MOST_FILES: usize = 4;
const READ_TEST_FILES: usize = 2000;

const BUILTINS: &str = "abs aiter all anext any ascii bin bool breakpoint bytearray bytes callable chr classmethod \
    compile complex delattr dict dir divmod enumerate eval exec exit filter float format frozenset getattr globals hasattr hash \
    help hex id input int isinstance issubclass iter len list locals map max memoryview min next object oct open ord pow print \
    property quit range repr reversed round set setattr slice sorted staticmethod str sum super tuple type vars zip \
    StopIteration StopAsyncIteration KeyboardInterrupt SystemExit GeneratorExit __import__ __file__ __name__";
const MODULES: &str = "argparse ast asyncio base64 bisect calendar collections contextlib copy csv dataclasses datetime \
    decimal enum fnmatch fractions functools glob hashlib heapq hmac html inspect io itertools json logging math operator \
    os pathlib pickle random re secrets shlex shutil socket sqlite3 statistics string struct subprocess sys tempfile \
    textwrap threading time traceback typing unicodedata unittest uuid warnings";
/// Packages that scripts often import, by the names of their folders.
const PACKAGES: [&str; 8] = ["numpy", "pandas", "matplotlib", "openpyxl", "yaml", "PIL", "pypdf", "pytest"];

pub struct Python;

impl Language for Python {
    fn name(&self) -> &'static str {
        "python"
    }

    fn extensions(&self) -> &'static [&'static str] {
        &["py", "pyi", "pyw"]
    }

    fn grammar(&self, _: &str) -> tree_sitter::Language {
        tree_sitter_python::LANGUAGE.into()
    }

    fn signs(&self) -> Signs {
        Signs {
            failed_test: r"^(?:FAIL|ERROR): (\w+ \(.*)|^(?:FAILED|ERROR) (\S+::\S+)",
            broken: r"unittest\.loader\._FailedTest|ERROR collecting|^(?:Syntax|Indentation|Import|ModuleNotFound)Error",
            undefined: r"has no attribute '(\w+)'|name '(\w+)' is not defined|cannot import name '(\w+)'",
            place: r#"File "([^"\n]+)", line (\d+)"#,
            foreign: r"site-packages|dist-packages|/lib/python|<frozen ",
        }
    }

    fn programs(&self) -> &'static [&'static str] {
        &["python3"]
    }

    fn build(&self, project: &Project, path: &str) -> Option<String> {
        // Importing a script would run it, and a script may well need arguments.
        let is_in_package = project.has(&Path::new(path).with_file_name("__init__.py").to_string_lossy());
        Some(match module(path).filter(|name| is_in_package && !name.ends_with("__main__")) {
            Some(module) => format!("{} -c 'import {module}'", python(project)),
            None => format!("{} -m py_compile {}", python(project), quoted(path)),
        })
    }

    fn comment_mark(&self) -> &'static str {
        "#"
    }

    fn test_opening(&self) -> &'static str {
        "import unittest"
    }

    fn tests(&self, project: &Project, path: &str, symbols: &[String]) -> Option<String> {
        if is_test(path) {
            return runner(project, &[(path.into(), (project.read)(path)?)]);
        }
        let own_name = module(path).unwrap_or_default();
        let own_name = [own_name.rsplit('.').next().unwrap_or(stem_of(path)).to_owned()];
        let mut tests = test_files(project);
        let mentions =
            |text: &str, names: &[String]| words(text).filter(|word| names.iter().any(|name| name == word)).count();
        let names = if tests.iter().any(|(_, text)| mentions(text, symbols) > 0) { symbols } else { &own_name };
        tests.retain(|(_, text)| mentions(text, names) > 0);
        tests.sort_by_cached_key(|(_, text)| std::cmp::Reverse(mentions(text, names)));
        tests.truncate(MOST_FILES);
        runner(project, &tests).or_else(|| doctests(project, path))
    }

    fn all_tests(&self, project: &Project, _: &str) -> Option<String> {
        runner(project, &test_files(project))
    }

    fn format(&self, project: &Project, path: &str) -> Option<String> {
        let formatters = [("[tool.ruff", "ruff", "ruff format --no-cache"), ("[tool.black", "black", "black -q")];
        let (.., command) = formatters
            .into_iter()
            .find(|(sign, program, _)| project.says("pyproject.toml", sign) && is_on_path(program))?;
        Some(format!("{command} {}", quoted(path)))
    }

    fn probe(&self, project: &Project, path: &str, expression: &str) -> Option<Probe> {
        let module = module(path)?;
        let package = module.split('.').next()?;
        let code = format!(
            "import importlib, {package}\n\
             globals().update(vars(importlib.import_module('{module}')))\n\
             value = {expression}\n\
             import collections.abc as abstract\n\
             print('{PROBED}' + repr(list(value) if isinstance(value, abstract.Iterator) else value))"
        );
        Some(Probe { file: None, command: with_input(&format!("{} -", python(project)), &code) })
    }

    fn run(&self, project: &Project, path: &str) -> Option<String> {
        Some(format!("{} {}", interpreter(project), quoted(path)))
    }

    fn is_compiled(&self) -> bool {
        false
    }

    fn is_indented(&self) -> bool {
        true
    }

    fn has_two_quotes(&self) -> bool {
        true
    }

    fn entry_files(&self) -> &'static [&'static str] {
        &["__init__.py"]
    }

    fn builtins(&self) -> Option<&'static str> {
        Some(BUILTINS)
    }

    fn import_of(&self, name: &str) -> Option<String> {
        MODULES.split(' ').any(|module| module == name).then(|| format!("import {name}"))
    }

    fn traced(&self, command: &str, output: &str) -> Option<String> {
        trace::traced(command, output)
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '_')
}

fn interpreter(project: &Project) -> &'static str {
    [".venv/bin/python", "venv/bin/python"].into_iter().find(|path| project.has(path)).unwrap_or("python3")
}

fn python(project: &Project) -> String {
    format!("{}{}", if project.has("src") { "PYTHONPATH=src " } else { "" }, interpreter(project))
}

fn module(path: &str) -> Option<String> {
    let module = path.strip_suffix(".py")?.trim_start_matches("src/").trim_end_matches("/__init__").replace('/', ".");
    let is_name = |part: &str| !part.is_empty() && words(part).next() == Some(part) && part.is_ascii();
    module.split('.').all(is_name).then_some(module)
}

fn is_test(path: &str) -> bool {
    let stem = stem_of(path);
    path.ends_with(".py") && (stem.starts_with("test") || stem.ends_with("_test") || stem.ends_with("_tests"))
}

/// The files that hold tests, each with its text.
fn test_files(project: &Project) -> Vec<(String, String)> {
    let names = project.files.iter().filter(|name| is_test(name)).take(READ_TEST_FILES);
    names.filter_map(|name| Some((name.clone(), (project.read)(name)?))).collect()
}

fn runner(project: &Project, tests: &[(String, String)]) -> Option<String> {
    let has_functions =
        |text: &str| text.starts_with("def test") || text.contains("\ndef test") || text.contains("pytest");
    let names = tests.iter().map(|(name, _)| quoted(name)).collect::<Vec<_>>().join(" ");
    let python = python(project);
    Some(match tests {
        [] => return None,
        [(_, text)] if !has_functions(text) && !text.contains("def test") => format!("{python} {names}"),
        _ if tests.iter().all(|(_, text)| !has_functions(text)) => format!("{python} -m unittest {names}"),
        _ => format!("{python} -m pytest -q {names}"),
    })
}

/// The command that runs the examples in a file's docstrings, and names each that fails as unittest does.
fn doctests(project: &Project, path: &str) -> Option<String> {
    let suite = format!("unittest.TextTestRunner().run(doctest.DocTestSuite(\"{}\"))", module(path)?);
    let command = format!("{} -c 'import doctest, unittest; exit(not {suite}.wasSuccessful())'", python(project));
    project.says(path, ">>> ").then_some(command)
}

/// The usual packages that `python3` has, and those that it lacks. They are looked for where installers put them.
pub(super) fn packages() -> (Vec<&'static str>, Vec<&'static str>) {
    let subfolders = |folder: PathBuf| crate::files::entries(&folder).unwrap_or_default();
    let prefix = find_program("python3").and_then(|program| Some(program.parent()?.parent()?.to_owned()));
    let mut prefixes: Vec<PathBuf> = std::env::home_dir().map(|home| home.join(".local")).into_iter().collect();
    if let Some(prefix) = prefix {
        // The first is for Debian, and the second for pyenv, whose program only passes the call on.
        prefixes.push(prefix.join("local"));
        prefixes.extend(subfolders(prefix.join("versions")));
        prefixes.push(prefix);
    }
    let mut versions: Vec<PathBuf> = prefixes.into_iter().flat_map(|prefix| subfolders(prefix.join("lib"))).collect();
    versions.retain(|folder| folder.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"python3")));
    PACKAGES.into_iter().partition(|package| {
        let is_in = |version: &PathBuf| {
            ["site-packages", "dist-packages"].iter().any(|site| version.join(site).join(package).is_dir())
        };
        versions.iter().any(is_in)
    })
}
