//! Rust, with cargo and rustfmt.

use super::project::{beside, quoted, within};
use super::{Language, PROBED, Probe, Project, Signs, is_on_path};

pub struct Rust;

impl Language for Rust {
    fn name(&self) -> &'static str {
        "rust"
    }

    fn extensions(&self) -> &'static [&'static str] {
        &["rs"]
    }

    fn grammar(&self, _: &str) -> tree_sitter::Language {
        tree_sitter_rust::LANGUAGE.into()
    }

    fn signs(&self) -> Signs {
        Signs {
            // A doctest's name ends in its line, which any edit above it moves.
            failed_test: r"^test (.+?)(?: \(line \d+\).*)? \.\.\. FAILED",
            broken: r"^error\[E\d+\]|^error: (?:could not compile|aborting)",
            undefined: r"cannot find [\w ,]+ `(\w+)`|no [\w ,]+ named `(\w+)`|no `(\w+)` in ",
            foreign: r"/rustc/|/\.cargo/|/\.rustup/",
            ..Signs::default()
        }
    }

    fn programs(&self) -> &'static [&'static str] {
        &["cargo"]
    }

    fn build(&self, _: &Project, _: &str) -> Option<String> {
        // The tests build it, and `cargo check` would do the work a second time.
        None
    }

    fn tests(&self, project: &Project, path: &str, _: &[String]) -> Option<String> {
        Some(match project.folder_with(path, "Cargo.toml", "") {
            Some(folder) => within(folder, "cargo test --offline --no-fail-fast"),
            None => alone(path, ""),
        })
    }

    fn format(&self, project: &Project, path: &str) -> Option<String> {
        let manifest = (project.read)(&beside(project.folder_with(path, "Cargo.toml", "edition = \"")?, "Cargo.toml"))?;
        let edition = manifest.split_once("edition = \"")?.1.get(..4)?.parse::<u16>().ok()?;
        // On its input, since given a path it would format the file's modules too.
        let path = quoted(path);
        is_on_path("rustfmt")
            .then(|| format!("text=$(rustfmt --edition {edition} < {path}) && printf '%s\\n' \"$text\" > {path}"))
    }

    fn probe(&self, project: &Project, path: &str, expression: &str) -> Option<Probe> {
        let test = format!("#[test] fn value() {{ std::println!(\"\\n{PROBED}{{:?}}\", {expression}); }}");
        let module =
            format!("#[cfg(test)] #[allow(warnings)] mod sconce_probe {{ extern crate std; use super::*; {test} }}");
        let arguments = " sconce_probe --nocapture";
        let command = match project.folder_with(path, "Cargo.toml", "") {
            Some(folder) => {
                let is_library = project.has(&beside(folder, "src/lib.rs")) && !path.ends_with("main.rs");
                within(
                    folder,
                    &format!("cargo test --offline {} --{arguments}", if is_library { "--lib" } else { "--bins" }),
                )
            }
            None => alone(path, arguments),
        };
        Some(Probe { file: Some((path.into(), format!("{}\n{module}\n", (project.read)(path)?))), command })
    }
}

/// Builds and runs the tests of a file that is in no package.
fn alone(path: &str, arguments: &str) -> String {
    format!("rustc --edition 2021 --test {} -o \"$TMPDIR/tests\" && \"$TMPDIR/tests\"{arguments}", quoted(path))
}
