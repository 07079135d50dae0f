//! What Sconce knows of each programming language: its grammar, how a project in it is built, tested and formatted,
//! and how its tools report a failure. Code in a language that is not here still has places and whole files.

mod c;
mod cpp;
mod go;
mod installed;
mod java;
mod javascript;
pub mod output;
mod project;
mod python;
mod rust;
#[cfg(test)]
mod tests;
mod typescript;

pub use installed::{installed, is_on_path};
pub use project::{Project, with_input};
pub use python::trace::suspects;

use std::path::Path;

const ALL: [&dyn Language; 8] = [
    &python::Python,
    &javascript::JavaScript,
    &typescript::TypeScript,
    &go::Go,
    &rust::Rust,
    &c::C,
    &cpp::Cpp,
    &java::Java,
];

/// The extensions of code that has no grammar here.
const OTHER_CODE: &str = "bash clj cs dart el erl ex exs fs groovy hs jl kt kts lua m ml mm nim php pl pm ps1 r rb scala \
    sh sql svelte swift tcl vb vue zig zsh";

/// What a probe prints before the value of its expression.
pub const PROBED: &str = "SCONCE_VALUE ";

/// The languages in which the model may write a script, as a code block names them.
pub const SCRIPT_LANGUAGES: [&str; 2] = ["sh", "python"];

/// A program that prints the value of one expression, among the names of a source file.
pub struct Probe {
    /// A file that it needs, with its text. It may be the source file itself.
    pub file: Option<(String, String)>,
    pub command: String,
}

/// Regular expressions for what a language's tools print. An empty one matches nothing.
#[derive(Default)]
pub struct Signs {
    /// A line that names a failed test, in its first group that matches.
    pub failed_test: &'static str,
    /// A line which says that code could not be compiled or loaded, so that its tests did not run.
    pub broken: &'static str,
    /// An error about a name that is not defined, in its first group that matches.
    pub undefined: &'static str,
    /// A path and a line number, where they are not written as `path:line`.
    pub place: &'static str,
    /// A part of the paths of its own libraries.
    pub foreign: &'static str,
}

pub trait Language: Sync {
    /// As a code block names it.
    fn name(&self) -> &'static str;

    fn extensions(&self) -> &'static [&'static str];

    fn grammar(&self, extension: &str) -> tree_sitter::Language;

    fn signs(&self) -> Signs;

    /// The programs that work on it, as far as they are worth telling the model about.
    fn programs(&self) -> &'static [&'static str];

    /// The command that shows that a file compiles or loads.
    fn build(&self, project: &Project, path: &str) -> Option<String>;

    /// The command that runs the tests which cover those `symbols` of a file, or the tests in it.
    fn tests(&self, project: &Project, path: &str, symbols: &[String]) -> Option<String>;

    /// The command that formats a file in place, if the formatter is installed and the project uses it.
    fn format(&self, project: &Project, path: &str) -> Option<String>;

    fn probe(&self, project: &Project, path: &str, expression: &str) -> Option<Probe>;

    /// The command that runs all of the project's tests. `path` is any of its files in this language.
    fn all_tests(&self, project: &Project, path: &str) -> Option<String> {
        self.tests(project, path, &[])
    }

    /// The command that runs a file as a program, if that needs no build.
    fn run(&self, _: &Project, _path: &str) -> Option<String> {
        None
    }

    /// Whether a changed file can make a run of the tests take much longer than it did before.
    fn is_compiled(&self) -> bool {
        true
    }

    /// What a comment of one line begins with.
    fn comment_mark(&self) -> &'static str {
        "//"
    }

    /// How a file of tests begins that needs no library, where a model would reach for one.
    fn test_opening(&self) -> &'static str {
        ""
    }

    /// Whether blocks are marked by indentation alone.
    fn is_indented(&self) -> bool {
        false
    }

    /// Whether `'a'` and `"a"` mean the same.
    fn has_two_quotes(&self) -> bool {
        false
    }

    /// The files of a folder that list what it exports.
    fn entry_files(&self) -> &'static [&'static str] {
        &[]
    }

    /// The names that need no import, if code that uses any other unknown name can be told to be wrong.
    fn builtins(&self) -> Option<&'static str> {
        None
    }

    /// The line that imports the standard module of that name.
    fn import_of(&self, _name: &str) -> Option<String> {
        None
    }

    /// Whether a type must be in a file of its own name.
    fn names_files_after_types(&self) -> bool {
        false
    }

    /// A failing `command` under a tracer whose output `suspects` reads. `output` is what it printed without one.
    fn traced(&self, _command: &str, _output: &str) -> Option<String> {
        None
    }
}

fn extension(path: &Path) -> &str {
    path.extension().and_then(|extension| extension.to_str()).unwrap_or_default()
}

pub fn of(path: impl AsRef<Path>) -> Option<&'static dyn Language> {
    ALL.into_iter().find(|language| language.extensions().contains(&extension(path.as_ref())))
}

pub fn grammar(path: &Path) -> Option<tree_sitter::Language> {
    Some(of(path)?.grammar(extension(path)))
}

/// Whether a file is code, in any language.
pub fn is_code(path: impl AsRef<Path>) -> bool {
    of(&path).is_some() || OTHER_CODE.split(' ').any(|other| other == extension(path.as_ref()))
}

/// How a code block names a file's language. It is empty for plain text.
pub fn block_name(path: &str) -> &str {
    match of(path) {
        Some(language) => language.name(),
        None if is_code(path) => extension(path.as_ref()),
        None => match extension(path.as_ref()) {
            "md" => "markdown",
            format @ ("json" | "toml" | "yaml" | "yml" | "xml" | "html" | "css") => format,
            _ => "",
        },
    }
}

/// The command that shows that a file compiles, loads or parses.
pub fn build_command(project: &Project, path: &str) -> Option<String> {
    let checker = match extension(path.as_ref()) {
        "sh" | "bash" => "bash -n",
        "rb" => "ruby -c",
        "php" => "php -l",
        "pl" | "pm" => "perl -c",
        "lua" => "luac -p",
        _ => return of(path)?.build(project, path),
    };
    checker.split(' ').next().filter(|program| is_on_path(program))?;
    Some(format!("{checker} {}", project::quoted(path)))
}

/// The command that runs the tests which cover those `symbols` of a file.
pub fn test_command(project: &Project, path: &str, symbols: &[String]) -> Option<String> {
    of(path).and_then(|language| language.tests(project, path, symbols)).or_else(|| project.make_tests(path))
}

/// The command that runs all the tests of the project's commonest language that has any.
pub fn all_tests(project: &Project) -> Option<String> {
    let files_in = |language: &dyn Language| -> Vec<&String> {
        project.files.iter().filter(|path| language.extensions().contains(&extension(path.as_ref()))).collect()
    };
    let mut used = ALL.map(|language| (language, files_in(language)));
    used.sort_by_key(|(_, files)| std::cmp::Reverse(files.len()));
    let command = used.iter().find_map(|(language, files)| {
        language.all_tests(project, files.iter().min_by_key(|path| path.matches('/').count())?)
    });
    command.or_else(|| project.make_tests(""))
}

/// The command that runs a file as a program.
pub fn run_command(project: &Project, path: &str) -> String {
    match of(path).and_then(|language| language.run(project, path)) {
        Some(command) => command,
        None if extension(path.as_ref()) == "sh" => format!("bash {}", project::quoted(path)),
        None => format!("./{}", project::quoted(path)),
    }
}

/// The command that runs a script, which is in one of the `SCRIPT_LANGUAGES`. It stops at the first error.
pub fn script_command(language: &str, code: &str) -> String {
    if language == python::Python.name() {
        with_input("python3 -", code)
    } else if code.trim().contains('\n') {
        format!("set -e\n{}", code.trim())
    } else {
        code.trim().into()
    }
}

/// A failing command under a tracer, if its language has one.
pub fn traced(command: &str, output: &str) -> Option<String> {
    ALL.into_iter().find_map(|language| language.traced(command, output))
}
