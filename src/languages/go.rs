//! Go, with its own tools.

use super::project::{beside, folder_of, quoted, within};
use super::{Language, PROBED, Probe, Project, Signs, is_on_path};

/// The standard packages that code most often uses. Each is known by the last part of its path.
const PACKAGES: &str = "bufio bytes cmp context crypto/sha256 encoding/base64 encoding/binary encoding/csv encoding/hex \
    encoding/json errors flag fmt io log maps math math/big math/bits math/rand net net/http net/url os os/exec path \
    path/filepath reflect regexp runtime slices sort strconv strings sync sync/atomic testing time unicode unicode/utf8";

pub struct Go;

impl Language for Go {
    fn name(&self) -> &'static str {
        "go"
    }

    fn extensions(&self) -> &'static [&'static str] {
        &["go"]
    }

    fn grammar(&self, _: &str) -> tree_sitter::Language {
        tree_sitter_go::LANGUAGE.into()
    }

    fn signs(&self) -> Signs {
        Signs {
            failed_test: r"--- FAIL: (\S+)",
            broken: r"\[(?:build|setup) failed\]|^\S+\.go:\d+:\d+: ",
            undefined: r"undefined: (?:\w+\.)?(\w+)|has no field or method (\w+)|unknown field (\w+)",
            foreign: r"/src/(?:testing|runtime|reflect)/|/pkg/mod/",
            ..Signs::default()
        }
    }

    fn programs(&self) -> &'static [&'static str] {
        &["go"]
    }

    fn build(&self, project: &Project, path: &str) -> Option<String> {
        // In a module the tests build it, and `go build` would compile the standard library a second time.
        let is_alone = project.folder_with(path, "go.mod", "").is_none();
        is_alone.then(|| within(folder_of(path), "GO111MODULE=off go test -run '^$' ."))
    }

    fn tests(&self, project: &Project, path: &str, _: &[String]) -> Option<String> {
        Some(match project.folder_with(path, "go.mod", "") {
            Some(module) => within(module, "go test ./..."),
            None => within(folder_of(path), "GO111MODULE=off go test ."),
        })
    }

    fn format(&self, _: &Project, path: &str) -> Option<String> {
        is_on_path("gofmt").then(|| format!("gofmt -w {}", quoted(path)))
    }

    fn probe(&self, project: &Project, path: &str, expression: &str) -> Option<Probe> {
        let source = (project.read)(path)?;
        let package = source.lines().find_map(|line| line.strip_prefix("package "))?.split_whitespace().next()?;
        let test =
            format!("func TestSconceProbe(t *testing.T) {{ fmt.Print(\"{PROBED}\", fmt.Sprintln({expression})) }}");
        let is_used = |name: &&str| {
            let is_qualifier =
                |(at, _): (usize, &str)| !test[..at].ends_with(|last: char| last.is_alphanumeric() || last == '.');
            test.match_indices(&format!("{name}.")).any(is_qualifier)
        };
        let names = PACKAGES.split(' ').filter_map(|package| package.rsplit('/').next()).filter(is_used);
        let imports: String = names.filter_map(|name| self.import_of(name)).map(|line| line + "\n").collect();
        let mode = if project.folder_with(path, "go.mod", "").is_some() { "" } else { "GO111MODULE=off " };
        Some(Probe {
            file: Some((
                beside(folder_of(path), "sconce_probe_test.go"),
                format!("package {package}\n{imports}{test}\n"),
            )),
            command: within(folder_of(path), &format!("{mode}go test -vet=off -v -run TestSconceProbe .")),
        })
    }

    fn run(&self, _: &Project, path: &str) -> Option<String> {
        Some(format!("go run {}", quoted(path)))
    }

    fn import_of(&self, name: &str) -> Option<String> {
        let package = PACKAGES.split(' ').find(|package| package.rsplit('/').next() == Some(name))?;
        Some(format!("import \"{package}\""))
    }
}
