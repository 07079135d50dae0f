//! Unpacks a bundle beside the store, and installs it only once all of it is verified.

use super::export::Hashing;
use super::manifest::{self, Manifest};
use super::{ABOUT, SUMS, VERSION};
use crate::config::Home;
use crate::files;
use crate::hub::{PARTS, Reporter};
use anyhow::{Context, Result, bail, ensure};
use sha2::{Digest, Sha256};
use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read, Seek};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

const MOST_FILES: usize = 20_000;
const LARGEST_LIST: u64 = 8 << 20;
const BLOCK: u64 = 512;

/// A file that is there already with other content is kept, unless it is to be replaced.
pub fn import(bundle: &Path, home: &Home, replaces: bool, reporter: &dyn Reporter) -> Result<()> {
    let (data, failed) = (home.data_folder(), || format!("nothing was installed from {}", bundle.display()));
    ensure!(bundle.is_file(), "there is no file {}", bundle.display());
    let lock = fs::create_dir_all(data)
        .and_then(|()| File::open(data))
        .with_context(|| format!("can't write to {}", data.display()))?;
    let _ = lock.lock();
    // What a killed import left goes first.
    let staging = data.join("importing");
    let _ = fs::remove_dir_all(&staging);
    let unpacked = unpack(&File::open(bundle).with_context(failed)?, &staging, reporter).with_context(failed);
    reporter.end();
    let installed = unpacked.and_then(|manifest| install(&manifest, &staging, home, replaces, reporter));
    let _ = fs::remove_dir_all(staging);
    installed
}

fn unpack(file: &File, staging: &Path, reporter: &dyn Reporter) -> Result<Manifest> {
    let (mut archive, mut found, mut listed, mut end) =
        (tar::Archive::new(BufReader::with_capacity(1 << 20, file)), Manifest::new(), None, 0);
    let damaged = "it is damaged or no bundle; copy it again";
    for entry in archive.entries()? {
        let mut entry = entry.map_err(|_| anyhow::anyhow!(damaged))?;
        let name = String::from_utf8_lossy(&entry.path_bytes()).trim_start_matches("./").to_owned();
        let (size, kind) = (entry.size(), entry.header().entry_type());
        let (data_end, mut padding) = (entry.raw_file_position().saturating_add(size), [0; BLOCK as usize]);
        end = data_end.checked_next_multiple_of(BLOCK).context(damaged)?;
        ensure!(
            file.read_exact_at(&mut padding[..(end - data_end) as usize], data_end).is_ok()
                && padding == [0; BLOCK as usize],
            "{name}: {damaged}"
        );
        if kind.is_dir() {
            continue;
        }
        ensure!(kind.is_file(), "{name} is a link or a device, which a bundle never holds");
        if name == SUMS {
            let mut bytes = Vec::new();
            entry.take(LARGEST_LIST).read_to_end(&mut bytes)?;
            listed = Some(manifest::parse(&bytes).with_context(|| format!("{SUMS} is damaged"))?);
            continue;
        }
        manifest::check_name(&name)?;
        ensure!(found.len() < MOST_FILES, "it holds over {MOST_FILES} files");
        let (path, mode) = (staging.join(&name), if entry.header().mode()? & 0o100 == 0 { 0o644 } else { 0o755 });
        let cannot_write = || format!("can't unpack {name} into {}", staging.display());
        fs::create_dir_all(path.parent().unwrap_or(staging)).with_context(cannot_write)?;
        let mut output = BufWriter::with_capacity(
            1 << 20,
            File::options().write(true).create_new(true).mode(mode).open(&path).with_context(cannot_write)?,
        );
        reporter.begin(&name, size, true);
        let mut input = Hashing::new(&mut entry, reporter);
        io::copy(&mut input, &mut output).and_then(|_| output.into_inner()?.sync_all()).with_context(cannot_write)?;
        reporter.end();
        if name == ABOUT {
            files::read_versioned::<serde_json::Value>(&path, VERSION)
                .map_err(|error| anyhow::anyhow!("{ABOUT}: {}", error.root_cause()))?;
        }
        found.insert(name, input.finish());
    }
    let mut rest = archive.into_inner();
    rest.seek(io::SeekFrom::Start(end))?;
    ensure!(rest.bytes().all(|byte| matches!(byte, Ok(0))), "its end: {damaged}");
    let listed = listed.filter(|_| found.contains_key(ABOUT)).context("it is cut short or no bundle; copy it again")?;
    if let Some(name) = listed.keys().chain(found.keys()).find(|name| listed.get(*name) != found.get(*name)) {
        bail!("{name} does not match its checksum; copy the bundle again");
    }
    Ok(found)
}

fn install(manifest: &Manifest, staging: &Path, home: &Home, replaces: bool, reporter: &dyn Reporter) -> Result<()> {
    // Settings come last, since they may name a model.
    let (settings, data): (Vec<_>, Vec<_>) = manifest.iter().partition(|(name, _)| name.starts_with("config/"));
    let (mut links, mut moves) = (Vec::<(PathBuf, PathBuf)>::new(), Vec::new());
    for (name, hash) in data.into_iter().chain(settings).filter(|(name, _)| *name != ABOUT && !name.starts_with("bin/"))
    {
        let target = name
            .strip_prefix("config/")
            .map_or_else(|| home.data_folder().join(name), |name| home.config_folder().join(name));
        let folder = target.parent().context("it has no folder")?;
        if folder.extension().is_some_and(|kind| kind == PARTS) && name.contains("-00001-of-") {
            links.push((target.strip_prefix(folder.parent().unwrap_or(folder))?.into(), folder.with_extension("gguf")));
        }
        let in_the_way = || {
            format!("nothing was installed, since {} can't be written; mend that, and import again", target.display())
        };
        match File::open(&target).and_then(|file| files::digest(Sha256::new(), file)) {
            Ok(present) if present == *hash => {}
            Ok(_) if !replaces => {
                reporter.note(&format!("Kept your {}, which differs; --replace takes the bundle's", target.display()))
            }
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error).with_context(in_the_way),
            _ => {
                folder
                    .ancestors()
                    .find(|folder| folder.exists())
                    .map(tempfile::tempfile_in)
                    .transpose()
                    .with_context(in_the_way)?;
                moves.push((staging.join(name), target));
            }
        }
    }
    for (source, target) in moves {
        target.metadata().map_or(Ok(()), |old| fs::set_permissions(&source, old.permissions()))?;
        // The config folder may be on another file system.
        let moved = target
            .parent()
            .map_or(Ok(()), fs::create_dir_all)
            .and_then(|()| fs::rename(&source, &target))
            .or_else(|_| files::copy_atomically(&source, &target));
        moved.with_context(|| format!("can't write {}; mend that, and import again", target.display()))?;
        reporter.note(&format!("Installed {}", target.display()));
    }
    links
        .iter()
        .filter(|(_, link)| !link.exists())
        .try_for_each(|(first, link)| Ok(std::os::unix::fs::symlink(first, link)?))
}
