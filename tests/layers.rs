//! The rules of `docs/architecture.md` that the compiler does not enforce.

use regex::Regex;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// Each source file under `src/FOLDER`, by its path from there.
fn sources(folder: &str) -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(folder);
    let paths = ignore::Walk::new(&root).map(|entry| entry.unwrap().into_path());
    let paths = paths.filter(|path| path.extension().is_some_and(|extension| extension == "rs"));
    paths.map(|path| (path.strip_prefix(&root).unwrap().into(), std::fs::read_to_string(&path).unwrap())).collect()
}

/// The modules of `src/LAYER` that each of them uses. What is defined in the layer's own file counts as `mod`.
fn imports(layer: &str) -> BTreeMap<String, BTreeSet<String>> {
    let module =
        |path: &Path| Path::new(path.iter().next().unwrap()).file_stem().unwrap().to_string_lossy().into_owned();
    let files: Vec<_> = sources(layer).into_iter().filter(|(path, _)| !path.starts_with("tests")).collect();
    let mut imports: BTreeMap<String, BTreeSet<String>> =
        files.iter().map(|(path, _)| (module(path), BTreeSet::new())).collect();
    for (path, text) in &files {
        let is_sibling = path.iter().count() == 1 || path.ends_with("mod.rs");
        let parents = format!("(?:{}|crate::{layer})", if is_sibling { "super" } else { "super::super" });
        for found in Regex::new(&format!(r"{parents}::(\w+|\{{[^}}]*\}})")).unwrap().captures_iter(text) {
            for name in found[1].split(['{', '}', ',']).map(|item| item.trim().split("::").next().unwrap()) {
                let used = if imports.contains_key(name) { name } else { "mod" };
                if !name.is_empty() && used != module(path) {
                    imports.get_mut(&module(path)).unwrap().insert(used.into());
                }
            }
        }
    }
    imports
}

#[test]
fn the_agent_and_the_workflows_have_no_import_cycle() {
    for (layer, user, used) in [("agent", "turn", "step"), ("workflows", "write", "prove")] {
        let mut imports = imports(layer);
        assert!(imports[user].contains(used) && imports.values().all(|used| !used.contains("mod")), "{imports:?}");
        while let Some(leaf) =
            imports.keys().find(|name| imports[*name].iter().all(|used| !imports.contains_key(used))).cloned()
        {
            imports.remove(&leaf);
        }
        assert_eq!(imports, BTreeMap::new());
    }
}

#[test]
fn the_workflows_name_no_language() {
    let language = Regex::new(
        r#"(?i:\b(python3?|pytest|javascript|typescript|npm|golang|rust|cargo|java)\b)|[."](py|js|ts|go|rs)""#,
    )
    .unwrap();
    let files = sources("workflows").into_iter().filter(|(path, _)| !path.starts_with("tests"));
    let naming: Vec<_> = files.filter(|(_, text)| language.is_match(text)).map(|(path, _)| path).collect();
    assert_eq!(naming, [] as [PathBuf; 0]);
}

#[test]
fn only_the_command_line_prints_or_acts_on_the_whole_process() {
    let printing = Regex::new(
        r#"(?m)^[^/"]*?(\be?print(ln)?!|\bstd(out|err)\(\)|crate::cli\b|process::exit|panic::set_hook|env::set_)"#,
    )
    .unwrap();
    let lower = sources("")
        .into_iter()
        .filter(|(path, _)| !path.starts_with("cli") && !path.to_string_lossy().contains("tests"));
    let printers: Vec<_> = lower.filter(|(_, text)| printing.is_match(text)).map(|(path, _)| path).collect();
    assert_eq!(printers, [] as [PathBuf; 0]);
}
