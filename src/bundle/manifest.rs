//! The names that a bundle may hold, and the list of their checksums.

use super::{ABOUT, CONFIG};
use anyhow::{Context, Result, ensure};
use std::collections::BTreeMap;

/// Each file's SHA-256, by name.
pub type Manifest = BTreeMap<String, String>;

/// Fails for a name that could lead out of its folder, or that is no part of a bundle.
pub fn check_name(name: &str) -> Result<()> {
    let parts: Vec<&str> = name.split('/').collect();
    let is_plain = parts.iter().all(|part| !["", ".", ".."].contains(part))
        && !name.contains(|letter: char| letter.is_control() || letter == '\\');
    ensure!(is_plain, "the path {name:?} leads out of its folder");
    let is_known = match parts[..] {
        [ABOUT] | ["bin", "sconce"] | ["licences", _] | ["embedders", _, _] => true,
        ["models", _, _, file] => file.ends_with(".gguf"),
        ["models", _, _, folder, file] => folder.ends_with(".parts") && file.ends_with(".gguf"),
        ["config", first, ..] => CONFIG.contains(&first) && first.contains('.') == (parts.len() == 2),
        _ => false,
    };
    ensure!(is_known, "{name} is no part of a bundle");
    Ok(())
}

pub fn write(manifest: &Manifest) -> String {
    manifest.iter().map(|(name, hash)| format!("{hash}  {name}\n")).collect()
}

pub fn parse(bytes: &[u8]) -> Result<Manifest> {
    let (text, mut manifest) = (
        str::from_utf8(bytes).ok().and_then(|text| text.strip_suffix('\n')).context("it is not a list of lines")?,
        Manifest::new(),
    );
    for (number, line) in (1..).zip(text.split('\n')) {
        let is_hash = |(hash, _): &(&str, &str)| {
            hash.len() == 64 && hash.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'))
        };
        let (hash, name) = line
            .split_once("  ")
            .filter(is_hash)
            .with_context(|| format!("line {number} is not a checksum and a name"))?;
        check_name(name)?;
        ensure!(manifest.insert(name.into(), hash.into()).is_none(), "it lists {name} twice");
    }
    Ok(manifest)
}
