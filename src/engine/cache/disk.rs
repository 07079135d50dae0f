//! Saves and restores states, a page to a file.
//!
//! A file is named `END-KEY`, where the key hashes the model's fingerprint and all tokens before
//! position `END`. It holds the page and a checksum that covers the name too. So a stale file is
//! never looked for, and a torn or damaged one is never believed. It is all a cache: any failure
//! here only costs time, and none is reported.
//!
//! A recurrent model also needs `checkpoint-END-KEY`, which is saved for the preamble's end and the session's.

use super::Transcript;
use super::store::{StateStore, name_of, touch};
use crate::files;
use anyhow::{Result, ensure};
use sconce_models::{Model, PAGE_TOKENS, State};
use sha2::{Digest, Sha256};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;
use twox_hash::XxHash3_64;

/// How long an exit waits for pages that are still being written.
const EXIT_DELAY: Duration = if cfg!(test) { Duration::from_secs(60) } else { Duration::from_millis(400) };
const UNFINISHED: &str = "unfinished-";
const CHECKPOINT: &str = "checkpoint-";
/// An unfinished file of this age was left by a process that died.
const ABANDONED_AFTER: Duration = Duration::from_secs(60);

type Job = (State, Arc<Transcript>);

pub struct Disk {
    layout: Layout,
    jobs: Option<Sender<Job>>,
    /// Disconnects when the writer is done.
    finished: Receiver<()>,
}

impl Disk {
    pub fn new(store: StateStore, fingerprint: &str) -> Option<Self> {
        let layout = Layout {
            store,
            model: Sha256::new_with_prefix(concat!(env!("CARGO_PKG_VERSION"), " ")).chain_update(fingerprint),
        };
        let ((jobs, queue), (working, finished), writer) = (channel::<Job>(), channel(), layout.clone());
        let write_all = move || {
            let _working = working;
            for (state, transcript) in queue {
                let _ = writer.write(&state, &transcript);
            }
        };
        std::thread::Builder::new().name("sconce-state".into()).spawn(write_all).ok()?;
        Some(Self { layout, jobs: Some(jobs), finished })
    }

    /// Writes, in the background, those of the state's pages that are not there yet.
    pub fn save(&self, state: State, transcript: &Arc<Transcript>) {
        self.jobs.iter().for_each(|jobs| _ = jobs.send((state.clone(), Arc::clone(transcript))));
    }

    /// Extends `state` along `prompt`, as far as good files go.
    pub fn restore(&self, model: &mut Model, state: &mut State, prompt: &[u32], transcript: &Transcript) -> Result<()> {
        let folders = self.layout.folders(transcript);
        folders.iter().for_each(|folder| touch(folder));
        if !state.is_recurrent() {
            return self.restore_pages(model, state, prompt, &folders, &[]);
        }
        let mut saved: Vec<_> = folders.iter().flat_map(|folder| files_in(folder, CHECKPOINT)).collect();
        saved.sort();
        for (end, path) in saved.iter().rev() {
            if (state.tokens().len() + 1..prompt.len()).contains(end)
                && name_of(path).ends_with(&self.layout.name(&prompt[..*end]))
            {
                match read_checkpoint(path) {
                    Ok(checkpoint) => self.restore_pages(model, state, &prompt[..*end], &folders, &checkpoint)?,
                    Err(_) => _ = fs::remove_file(path),
                }
            }
        }
        Ok(())
    }

    fn restore_pages(
        &self,
        model: &mut Model,
        state: &mut State,
        prompt: &[u32],
        folders: &[PathBuf],
        checkpoint: &[f32],
    ) -> Result<()> {
        let first = state.tokens().len() / PAGE_TOKENS;
        let mut saved: Vec<_> = folders.iter().flat_map(|folder| files_in(folder, "")).collect();
        saved.retain(|(end, path)| {
            (first * PAGE_TOKENS + 1..=prompt.len()).contains(end) && name_of(path) == self.layout.name(&prompt[..*end])
        });
        let (mut paths, mut reached) = (Vec::new(), first * PAGE_TOKENS);
        while reached % PAGE_TOKENS == 0
            && let Some((end, path)) = saved.iter().filter(|(end, _)| page_of(*end) == reached / PAGE_TOKENS).max()
        {
            paths.push(path);
            reached = *end;
        }
        if reached > state.tokens().len() && (reached == prompt.len() || !state.is_recurrent()) {
            // A bad file is removed so that it will be written again.
            let fill = |page: usize, out: &mut [u8]| {
                read_page(paths[page - first], out).inspect_err(|_| _ = fs::remove_file(paths[page - first])).is_ok()
            };
            model.import(state, &prompt[..reached], checkpoint, fill)?;
        }
        Ok(())
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        self.jobs = None;
        let _ = self.finished.recv_timeout(EXIT_DELAY);
    }
}

#[derive(Clone)]
struct Layout {
    store: StateStore,
    model: Sha256,
}

impl Layout {
    fn name(&self, tokens: &[u32]) -> String {
        let mut hash = self.model.clone();
        tokens.iter().for_each(|token| hash.update(token.to_le_bytes()));
        format!("{}-{}", tokens.len(), files::hex(&hash.finalize()[..16]))
    }

    /// The preamble's folder, then the session's.
    fn folders(&self, transcript: &Transcript) -> Vec<PathBuf> {
        let session = transcript.session.as_ref().map(|session| self.store.session_folder(session));
        [self.store.preamble_folder(&self.name(&transcript.preamble))].into_iter().chain(session).collect()
    }

    fn write(&self, state: &State, transcript: &Transcript) -> Result<()> {
        let (tokens, preamble) = (state.tokens(), transcript.preamble.len());
        let folders = self.folders(transcript);
        // The preamble's last page is saved cut at its end, so that it holds nothing of any session.
        let is_end = |end: &usize| {
            end.is_multiple_of(PAGE_TOKENS) || *end == preamble || *end == tokens.len() && *end > preamble
        };
        for end in (1..=tokens.len()).filter(is_end) {
            let Some(folder) = folders.get(usize::from(!transcript.preamble.starts_with(&tokens[..end]))) else {
                break;
            };
            let path = folder.join(self.name(&tokens[..end]));
            if !path.exists() {
                self.write_file(&path, &state.export_page(end)?, &folders)?;
                tidy(
                    folder,
                    &path,
                    files_in(folder, "").into_iter().filter(|(other, _)| page_of(*other) == page_of(end)),
                );
            }
            let path = folder.join(CHECKPOINT.to_owned() + name_of(&path));
            if [preamble, tokens.len()].contains(&end)
                && !path.exists()
                && let Some(checkpoint) = state.export_checkpoint(end)?
            {
                self.write_file(&path, bytemuck::cast_slice(&checkpoint), &folders)?;
                tidy(folder, &path, files_in(folder, CHECKPOINT).into_iter());
            }
        }
        Ok(())
    }

    fn write_file(&self, path: &Path, bytes: &[u8], in_use: &[PathBuf]) -> Result<()> {
        ensure!(self.store.make_room(bytes.len() as u64 + 8, in_use), "the store is full");
        let folder = path.parent().unwrap_or(path);
        files::create_private_folder(folder)?;
        let mut file = tempfile::Builder::new().prefix(UNFINISHED).tempfile_in(folder)?;
        file.write_all(bytes)?;
        file.write_all(&checksum(path, bytes))?;
        Ok(file.persist(path).map(drop)?)
    }
}

fn page_of(end: usize) -> usize {
    end.saturating_sub(1) / PAGE_TOKENS
}

/// The files in a folder whose names start with `kind`, each with the position at which it ends.
fn files_in(folder: &Path, kind: &str) -> Vec<(usize, PathBuf)> {
    let with_end = |path: PathBuf| Some((name_of(&path).strip_prefix(kind)?.split_once('-')?.0.parse().ok()?, path));
    files::entries(folder).unwrap_or_default().into_iter().filter_map(with_end).collect()
}

/// Removes the `rivals` that `written` replaces, and what dead processes left.
fn tidy(folder: &Path, written: &Path, rivals: impl Iterator<Item = (usize, PathBuf)>) {
    let replaced = rivals.map(|(_, path)| path).filter(|path| path != written);
    let age = |path: &Path| path.metadata().ok()?.modified().ok()?.elapsed().ok();
    let abandoned = |path: &PathBuf| name_of(path).starts_with(UNFINISHED) && age(path) > Some(ABANDONED_AFTER);
    for path in replaced.chain(files::entries(folder).unwrap_or_default().into_iter().filter(abandoned)) {
        let _ = fs::remove_file(path);
    }
}

fn checksum(path: &Path, page: &[u8]) -> [u8; 8] {
    XxHash3_64::oneshot_with_seed(XxHash3_64::oneshot(name_of(path).as_bytes()), page).to_le_bytes()
}

fn read_page(path: &Path, out: &mut [u8]) -> io::Result<()> {
    let (mut file, mut stored) = (File::open(path)?, [0; 8]);
    file.read_exact(out)?;
    file.read_exact(&mut stored)?;
    if stored == checksum(path, out) { Ok(()) } else { Err(io::ErrorKind::InvalidData.into()) }
}

fn read_checkpoint(path: &Path) -> io::Result<Vec<f32>> {
    let mut values = vec![0.0; path.metadata()?.len().saturating_sub(8) as usize / 4];
    read_page(path, bytemuck::cast_slice_mut(&mut values)).map(|()| values)
}
