//! Writes a bundle.

use super::manifest::{self, Manifest};
use super::redact::redact;
use super::{ABOUT, CONFIG, SUMS, VERSION};
use crate::config::{Config, Home};
use crate::files;
use crate::hub::{ModelName, PARTS, Reporter};
use crate::policy::Rules;
use anyhow::{Context, Result};
use sconce_models::catalog::EmbedderEntry;
use sconce_models::gguf::{Gguf, part_names};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

const OF_THIS_MACHINE: [&str; 6] = ["system", "threads", "device", "gpu_memory", "sandbox_read", "sandbox_write"];

pub struct Contents {
    /// Each with its file.
    pub models: Vec<(ModelName, PathBuf)>,
    /// Each with its folder.
    pub embedders: Vec<(&'static EmbedderEntry, PathBuf)>,
    pub binary: bool,
}

enum Source {
    File(PathBuf),
    Text(String),
}

pub fn export(target: &Path, home: &Home, contents: &Contents, reporter: &dyn Reporter) -> Result<()> {
    let about = json!({"format": "sconce-bundle", "version": VERSION, "sconce": env!("CARGO_PKG_VERSION")});
    let (mut entries, mut credits) = (vec![(ABOUT.to_owned(), Source::Text(format!("{about}\n")))], String::new());
    for (name, path) in &contents.models {
        let file = Gguf::open(path)?;
        let licence = name.entry().map(|entry| entry.licence.as_str()).or(file.optional("general.license")?);
        let source = name.entry().map_or_else(
            || path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            |entry| entry.repo.clone(),
        );
        credits += &format!("{source}: {}\n", licence.unwrap_or("its file names no licence; see where it came from"));
        entries.extend(model_files(home, path)?);
    }
    for (entry, folder) in &contents.embedders {
        credits += &format!("{}: {}\n", entry.repo, entry.licence);
        entries.extend(
            sconce_models::embedding::FILES
                .map(|file| (format!("embedders/{}/{file}", entry.name), Source::File(folder.join(file)))),
        );
    }
    entries.extend(config_files(home, contents, reporter)?);
    let licences = [
        ("MODELS.txt", credits.as_str()),
        ("LICENSE-APACHE", include_str!("../../LICENSE-APACHE")),
        ("LICENSE-MIT", include_str!("../../LICENSE-MIT")),
    ];
    entries.extend(licences.map(|(name, text)| (format!("licences/{name}"), Source::Text(text.into()))));
    if contents.binary {
        entries.push(("bin/sconce".into(), Source::File(std::env::current_exe()?)));
    }
    entries.iter().try_for_each(|(name, _)| manifest::check_name(name))?;
    let real = target.canonicalize().or_else(|_| std::path::absolute(target))?;
    anyhow::ensure!(
        real.is_file() || !real.exists(),
        "{} is not an ordinary file; give a file's path",
        target.display()
    );
    let written = files::replace(&real, 0o666, |file| write(file, &entries, reporter));
    reporter.end();
    written.with_context(|| format!("can't write {}", target.display()))
}

/// A model keeps its place in the store. A user's own file gets one.
fn model_files(home: &Home, path: &Path) -> Result<Vec<(String, Source)>> {
    let real = if path.is_symlink() { path.canonicalize()? } else { path.into() };
    let parts = real.file_name().and_then(|name| part_names(name.to_str()?));
    let stem: String = path
        .file_stem()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase()
        .replace(|letter: char| !letter.is_ascii_alphanumeric(), "-");
    let origin = files::hex(&Sha256::digest(path.as_os_str().as_encoded_bytes())[..3]);
    let place = path.strip_prefix(home.models()).map_or_else(
        |_| format!("local/{}/FILE", format!("{stem}-{origin}").trim_matches('-')),
        |place| place.with_extension("").to_string_lossy().into(),
    );
    Ok(match parts {
        None => vec![(format!("models/{place}.gguf"), Source::File(real))],
        Some(names) => names
            .iter()
            .map(|name| (format!("models/{place}.{PARTS}/{name}"), Source::File(real.with_file_name(name))))
            .collect(),
    })
}

fn config_files(home: &Home, contents: &Contents, reporter: &dyn Reporter) -> Result<Vec<(String, Source)>> {
    let (root, mut entries, mut removed) = (home.config_folder(), Vec::new(), Vec::new());
    let rules = Rules { root: root.into(), ..Rules::default() };
    let found = CONFIG.iter().flat_map(|name| {
        ignore::WalkBuilder::new(root.join(name))
            .standard_filters(false)
            .sort_by_file_name(Ord::cmp)
            .filter_entry(|entry| entry.file_name() != ".git")
            .follow_links(true)
            .build()
            .flatten()
    });
    for path in found.map(ignore::DirEntry::into_path).filter(|path| path.is_file()) {
        let name = path.strip_prefix(root)?.to_string_lossy().into_owned();
        let source = match name.as_str() {
            "config.toml" => {
                let mut settings = serde_json::to_value(Config::table(&path)?)?;
                redact(&mut settings, &name, false, &mut removed);
                // What names a file or a model that stays behind would only fail there.
                let is_carried = |value: &Value| {
                    contents.models.iter().any(|(name, path)| {
                        path.starts_with(home.models())
                            && ModelName::parse(value.as_str().unwrap_or_default()).is_ok_and(|named| {
                                named.to_string().split(':').next() == name.to_string().split(':').next()
                            })
                    })
                };
                let is_remote = !settings["endpoint"].is_null();
                let stays_behind = |key: &str, value: &Value| {
                    let is_other_model = key.ends_with("model") && !is_carried(value) && !(is_remote && key == "model");
                    is_other_model || OF_THIS_MACHINE.contains(&key)
                };
                if let Some(settings) = settings.as_object_mut() {
                    settings.retain(|_, value| *value != "");
                    for (key, _) in settings.iter().filter(|(key, value)| stays_behind(key, value)) {
                        reporter.note(&format!("Left out, since it holds only for this machine: `{key}` in {name}"));
                    }
                    settings.retain(|key, value| !stays_behind(key, value));
                }
                Source::Text(toml::to_string(&settings)?)
            }
            "mcp.json" => {
                let mut servers = crate::json::from_settings(&files::read_text(&path)?)
                    .with_context(|| format!("can't use {}", path.display()))?;
                redact(&mut servers, &name, false, &mut removed);
                Source::Text(format!("{servers:#}\n"))
            }
            _ if rules.guards("", &path, crate::config::Touch::Read) => {
                removed.push(name);
                continue;
            }
            _ => {
                // A guess must not change what the user wrote, so this is only said.
                if files::read_text(&path).is_ok_and(|text| crate::secrets::holds_one(&text)) {
                    reporter.note(&format!("{name} goes in as it is, and seems to hold a password or a key"));
                }
                Source::File(path)
            }
        };
        entries.push((format!("config/{name}"), source));
    }
    removed.iter().for_each(|place| reporter.note(&format!("Left out as a secret: {place}")));
    Ok(entries)
}

fn write(file: &mut File, entries: &[(String, Source)], reporter: &dyn Reporter) -> io::Result<()> {
    let (mut archive, mut sums) = (tar::Builder::new(BufWriter::with_capacity(1 << 20, file)), Manifest::new());
    let mut append = |name: &str, source: &Source| {
        let (input, size, mode): (Box<dyn Read>, _, _) = match source {
            Source::Text(text) => (Box::new(io::Cursor::new(text.clone())), text.len() as u64, 0),
            Source::File(path) => (Box::new(File::open(path)?), path.metadata()?.len(), path.metadata()?.mode()),
        };
        let mut header = tar::Header::new_gnu();
        header.set_size(size);
        header.set_mode(if mode & 0o100 == 0 { 0o644 } else { 0o755 });
        header.set_mtime(jiff::Timestamp::now().as_second() as u64);
        reporter.begin(name, size, true);
        let mut input = Hashing::new(input.take(size), reporter);
        archive.append_data(&mut header, name, &mut input)?;
        reporter.end();
        if input.done == size {
            Ok(input.finish())
        } else {
            Err(io::Error::other(format!("{name} changed while it was read")))
        }
    };
    for (name, source) in entries {
        if !sums.contains_key(name) {
            sums.insert(name.clone(), append(name, source)?);
        }
    }
    append(SUMS, &Source::Text(manifest::write(&sums)))?;
    archive.into_inner()?.flush()
}

/// Hashes and reports what is read through it.
pub(super) struct Hashing<'a, R> {
    input: R,
    hash: Sha256,
    pub done: u64,
    reporter: &'a dyn Reporter,
}

impl<'a, R> Hashing<'a, R> {
    pub fn new(input: R, reporter: &'a dyn Reporter) -> Self {
        Self { input, hash: Sha256::new(), done: 0, reporter }
    }

    pub fn finish(self) -> String {
        files::hex(&self.hash.finalize())
    }
}

impl<R: Read> Read for Hashing<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.input.read(buffer)?;
        self.hash.update(&buffer[..read]);
        self.done += read as u64;
        self.reporter.advance(self.done);
        Ok(read)
    }
}
