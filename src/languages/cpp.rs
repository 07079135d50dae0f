//! C++, which is built as C is. Headers count as C++, since its grammar reads those of C too.

use super::project::quoted;
use super::{Language, PROBED, Probe, Project, Signs, c, extension};

pub struct Cpp;

impl Language for Cpp {
    fn name(&self) -> &'static str {
        "cpp"
    }

    fn extensions(&self) -> &'static [&'static str] {
        &["cpp", "cc", "cxx", "hpp", "hh", "hxx", "h"]
    }

    fn grammar(&self, _: &str) -> tree_sitter::Language {
        tree_sitter_cpp::LANGUAGE.into()
    }

    fn signs(&self) -> Signs {
        Signs {
            failed_test: r"^\[  FAILED  \] (\w+\.\w+)",
            undefined: r".(\w+). was not declared|has no member named .(\w+)|.(\w+). is not a member of",
            ..Signs::default()
        }
    }

    fn programs(&self) -> &'static [&'static str] {
        &["g++"]
    }

    fn build(&self, project: &Project, path: &str) -> Option<String> {
        let is_own = |file: &String| !file.ends_with(".h") && self.extensions().contains(&extension(file.as_ref()));
        let is_for_c = project.files.iter().any(|file| file.ends_with(".c")) && !project.files.iter().any(is_own);
        let compiler = if is_for_c { "cc -x c" } else { "c++ -x c++" };
        Some(format!("{compiler} -fsyntax-only{} {}", c::includes(project), quoted(path)))
    }

    fn tests(&self, project: &Project, path: &str, _: &[String]) -> Option<String> {
        c::tests(project, path)
    }

    fn format(&self, project: &Project, path: &str) -> Option<String> {
        c::format(project, path)
    }

    fn probe(&self, project: &Project, path: &str, expression: &str) -> Option<Probe> {
        let print = format!("std::cout << \"{PROBED}\" << std::boolalpha << ({expression}) << std::endl;");
        Some(c::probe("c++", "cpp", "iostream", &print, project, path))
    }
}
