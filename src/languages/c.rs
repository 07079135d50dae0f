//! C, with the system's compiler, Make or CMake, and clang-format.

use super::project::{beside, folder_of, quoted, within};
use super::{Language, PROBED, Probe, Project, Signs, is_on_path};
use std::collections::BTreeSet;

const INCLUDE_FOLDERS: usize = 12;

pub struct C;

impl Language for C {
    fn name(&self) -> &'static str {
        "c"
    }

    fn extensions(&self) -> &'static [&'static str] {
        &["c"]
    }

    fn grammar(&self, _: &str) -> tree_sitter::Language {
        tree_sitter_c::LANGUAGE.into()
    }

    fn signs(&self) -> Signs {
        Signs {
            failed_test: r"^\S+:\d+:(\w+):FAIL|^\s+\d+ - (\S+) \((?:Failed|SEGFAULT|Subprocess aborted)\)",
            broken: r":\d+:\d+: (?:fatal )?error|undefined reference to|ld returned",
            undefined: r"undefined reference to .(\w+)|implicit declaration of function .(\w+)|.(\w+). undeclared",
            foreign: r"^/usr/(?:include|lib)/",
            ..Signs::default()
        }
    }

    fn programs(&self) -> &'static [&'static str] {
        &["gcc", "cmake"]
    }

    fn build(&self, project: &Project, path: &str) -> Option<String> {
        Some(format!("cc -fsyntax-only -Werror=implicit-function-declaration{} {}", includes(project), quoted(path)))
    }

    fn tests(&self, project: &Project, path: &str, _: &[String]) -> Option<String> {
        tests(project, path)
    }

    fn format(&self, project: &Project, path: &str) -> Option<String> {
        format(project, path)
    }

    fn probe(&self, project: &Project, path: &str, expression: &str) -> Option<Probe> {
        let formats = "char *: \"%s\", const char *: \"%s\", char: \"%c\", float: \"%g\", double: \"%g\", long: \"%ld\", \
            long long: \"%lld\", unsigned: \"%u\", unsigned long: \"%lu\", unsigned long long: \"%llu\", default: \"%d\"";
        let print =
            format!("printf(\"{PROBED}\"); printf(_Generic(({expression}), {formats}), {expression}); puts(\"\");");
        Some(probe("cc", "c", "stdio.h", &print, project, path))
    }
}

/// The flags for the folders that hold headers, and for those that they may be included from.
pub(super) fn includes(project: &Project) -> String {
    let headers = project.files.iter().filter(|path| path.ends_with(".h") || path.ends_with(".hpp"));
    let folders = headers.map(|path| path.find("include/").map_or(folder_of(path), |start| &path[..start + 7]));
    let mut folders = Vec::from_iter(folders.collect::<BTreeSet<_>>());
    folders.sort_by_key(|folder| folder.matches('/').count());
    let flag = |folder: &str| format!(" -I{}", quoted(if folder.is_empty() { "." } else { folder }));
    folders.into_iter().take(INCLUDE_FOLDERS).map(flag).collect()
}

pub(super) fn tests(project: &Project, path: &str) -> Option<String> {
    project.make_tests(path).or_else(|| {
        let folder = project.folder_with(path, "CMakeLists.txt", "project(").filter(|_| is_on_path("cmake"))?;
        Some(within(folder, "cmake -B .build && cmake --build .build && ctest --test-dir .build --output-on-failure"))
    })
}

pub(super) fn format(project: &Project, path: &str) -> Option<String> {
    (project.has(".clang-format") && is_on_path("clang-format")).then(|| format!("clang-format -i {}", quoted(path)))
}

/// A program that includes the file, and runs `print`. What it does not call need not be linked.
pub(super) fn probe(
    compiler: &str,
    extension: &str,
    header: &str,
    print: &str,
    project: &Project,
    path: &str,
) -> Probe {
    let name = path.rsplit('/').next().unwrap_or(path);
    let file = beside(folder_of(path), &format!("sconce_probe.{extension}"));
    let text = format!(
        "#define main own_main\n#include \"{name}\"\n#undef main\n#include <{header}>\nint main() {{ {print} return 0; }}\n"
    );
    let dropping = if cfg!(target_os = "macos") { "-dead_strip" } else { "--gc-sections" };
    let flags = format!("-w -ffunction-sections -fdata-sections -Wl,{dropping}{}", includes(project));
    let command = format!("{compiler} {flags} {} -lm -o \"$TMPDIR/probe\" && \"$TMPDIR/probe\"", quoted(&file));
    Probe { file: Some((file, text)), command }
}
