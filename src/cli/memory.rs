//! `sconce memory`.

use super::args::{MemoryCommand, NetworkArgs, ScopeArgs};
use super::print::{self, DIM, row};
use super::progress::Bars;
use crate::files;
use crate::hub::Reporter;
use crate::journal::Sessions;
use crate::memory::{Entry, Ingested, Kind, Memory, Method};
use crate::policy::{Rules, Workspace};
use crate::setup::Setup;
use crate::units::{brief, count};
use anyhow::{Context, Result, ensure};
use std::path::{Path, PathBuf};

/// Of the passages that lack a vector.
const EMBEDDED_FOR_A_SEARCH: usize = 64;

/// Passages that lack a vector are left to `ingest`, which may be at work on them.
fn memory_with_embedder(setup: &Setup, network: &NetworkArgs) -> Result<Memory> {
    let memory = setup.memory_with_embedder(network)?;
    catch_up(&memory, &[Kind::Memory])?;
    Ok(memory)
}

pub fn catch_up(memory: &Memory, kinds: &[Kind]) -> Result<()> {
    let bars = Bars::default();
    let outcome = memory.catch_up(kinds, usize::MAX, |done, total| {
        if done == 0 {
            bars.begin(&format!("Embedding {}", count(total, "text")), total as u64, false);
        }
        bars.advance(done as u64);
    });
    bars.end();
    outcome
}

fn scope(folder: &Path) -> Result<String> {
    Ok(Workspace::new(folder)?.root().to_string_lossy().into())
}

impl ScopeArgs {
    fn scope(&self) -> Result<Option<String>> {
        self.workspace.as_deref().or(self.here.then_some(Path::new("."))).map(scope).transpose()
    }
}

pub fn run(setup: &Setup, command: MemoryCommand) -> Result<()> {
    let plain = || Memory::open(&setup.home.memory());
    match command {
        MemoryCommand::Add { text, replaces, scope, network } => {
            let entry = Entry::new(&text, scope.scope()?.as_deref(), "user");
            entry.check()?;
            add(&memory_with_embedder(setup, &network)?, entry, &replaces)
        }
        MemoryCommand::Restore { ids } => {
            for entry in plain()?.restore(&ids)? {
                print::aside_line(DIM, &format!("Restored {}: {}", entry.id, brief(&entry.text, 100)));
            }
            Ok(())
        }
        MemoryCommand::Search { query, limit, json, network } => {
            search(&memory_with_embedder(setup, &network)?, &query, limit.0, json)
        }
        MemoryCommand::List { documents: true, json: true } => print::json(&plain()?.documents()?),
        MemoryCommand::List { documents: false, json: true } => print::json(&plain()?.list()?),
        MemoryCommand::List { documents: true, .. } => {
            let rows = plain()?.documents()?.into_iter().map(|document| {
                row![document.passages, document.workspace.as_deref().unwrap_or("everywhere"), document.path]
            });
            print::listing(row!["PASSAGES", "SCOPE", "DOCUMENT"], rows, "No document has been ingested.")
        }
        MemoryCommand::List { .. } => {
            let row = |entry: Entry| {
                let state = entry.superseded.map_or(String::new(), |_| {
                    entry.superseded_by.map_or("[superseded] ".into(), |id| format!("[superseded by {id}] "))
                });
                row![
                    entry.id,
                    entry.created.strftime("%F"),
                    entry.source,
                    entry.workspace.as_deref().unwrap_or("everywhere"),
                    state + &entry.text.replace('\n', " ")
                ]
            };
            print::listing(
                row!["ID", "DATE", "SOURCE", "SCOPE", "MEMORY"],
                plain()?.list()?.into_iter().map(row),
                "Nothing is remembered yet.",
            )
        }
        MemoryCommand::Forget { what } => forget(&plain()?, &what, &setup.sessions()),
        MemoryCommand::Export { file } => match file.filter(|file| file != "-") {
            None => print::out(&plain()?.export()?),
            Some(file)
                if file
                    .canonicalize()
                    .is_ok_and(|real| setup.home.memory().canonicalize().is_ok_and(|own| own == real)) =>
            {
                anyhow::bail!("{} is the memory itself; export to another file", file.display())
            }
            Some(file) => files::write_privately(&std::path::absolute(&file)?, plain()?.export()?.as_bytes())
                .with_context(|| format!("can't write {}", file.display())),
        },
        MemoryCommand::Import { file, network } => {
            let failed = || format!("nothing was imported from {}", file.display());
            let text = if file == Path::new("-") {
                super::input::piped(true)?.unwrap_or_default()
            } else {
                files::read_text(&file).with_context(failed)?
            };
            let [new, all] = plain()?.import(&text).with_context(failed)?;
            let rest = if new < all { "; the rest were known" } else { "" };
            print::aside_line(DIM, &format!("Imported {new} of {all}{rest}."));
            memory_with_embedder(setup, &network).map(drop)
        }
        MemoryCommand::Ingest { paths, scope, network } => {
            let found = paths.iter().map(|path| documents_at(path)).collect::<Result<Vec<_>>>()?.concat();
            ingest(&memory_with_embedder(setup, &network)?, &paths, &found, scope.scope()?.as_deref())
        }
    }
}

/// No model is loaded here, so nothing is superseded unasked.
fn add(memory: &Memory, entry: Entry, replaces: &[i64]) -> Result<()> {
    let likest = memory.rivals(&entry.text, entry.workspace.as_deref())?.into_iter().find(|hit| hit.score > 0.0);
    let added = memory.add(entry, replaces)?;
    if added.was_known {
        print::aside_line(DIM, "That was known already.");
    }
    for old in &added.superseded {
        print::aside_line(DIM, &format!("It supersedes {}: {}", old.id, old.text));
    }
    if let Some(Entry { id, text, .. }) = likest.map(|hit| hit.entry).filter(|_| replaces.is_empty()) {
        print::aside_line(
            DIM,
            &format!("{id} stays: {text}\nIf that is outdated, add this again with --replaces {id}."),
        );
    }
    print::line(&added.entry.id.to_string())
}

fn search(memory: &Memory, query: &str, most: usize, as_json: bool) -> Result<()> {
    memory.catch_up(&[Kind::Passage], EMBEDDED_FOR_A_SEARCH, |_, _| {})?;
    let (query, here) = (memory.query(query, Kind::Memory)?, scope(Path::new("."))?);
    let of_kind = |kind: Kind| memory.search(&query, kind, Some(&here), Method::Both, most);
    let mut hits = [of_kind(Kind::Memory)?, of_kind(Kind::Passage)?].concat();
    hits.sort_by(|one, other| other.score.total_cmp(&one.score));
    hits.truncate(most);
    if as_json {
        return print::json(&hits);
    }
    let rows = hits.iter().map(|hit| {
        let origin = hit.entry.origin().map_or(String::new(), |origin| format!("[{origin}] "));
        row![
            hit.entry.id,
            format!("{:.2}", hit.score),
            if hit.relevant { "yes" } else { "no" },
            origin + &brief(&hit.entry.text.replace('\n', " "), 300)
        ]
    });
    print::listing(row!["ID", "SCORE", "RELEVANT", "TEXT"], rows, "Nothing matches.")
}

fn forget(memory: &Memory, what: &[String], sessions: &Sessions) -> Result<()> {
    let (ids, paths): (Vec<_>, Vec<_>) = what.iter().partition(|word| word.parse::<i64>().is_ok());
    let forgotten = memory.forget(&ids.iter().filter_map(|id| id.parse().ok()).collect::<Vec<_>>())?;
    for entry in &forgotten {
        print::aside_line(DIM, &format!("Forgot {}: {}", entry.id, brief(&entry.text, 100)));
    }
    let mut mentioning = std::collections::BTreeSet::new();
    for entry in &forgotten {
        for id in sessions.mentioning(&entry.text)? {
            // No model reads a session that can't be opened.
            sessions.forget(&id, &entry.text).unwrap_or_else(|error| print::warning(&format!("{error:#}")));
            mentioning.insert(id);
        }
    }
    if !mentioning.is_empty() {
        let ids = Vec::from_iter(mentioning).join(" ");
        print::warning(&format!(
            "past sessions now show a blank for it, but their files still hold those words; to erase them, run `sconce session rm {ids}`"
        ));
    }
    for given in paths {
        let root = Path::new(given).canonicalize().or_else(|_| std::path::absolute(given))?;
        let erased = memory.forget_documents(|path| path.starts_with(&root))?;
        ensure!(
            erased > 0,
            "`{given}` is neither a memory's id nor an ingested path; see `sconce memory list --documents`"
        );
        print::aside_line(DIM, &format!("Forgot {}", count(erased, "document")));
    }
    Ok(())
}

/// A secret file is ingested only if it is named itself, since `recall` would give it to a model unasked.
fn documents_at(given: &Path) -> Result<Vec<PathBuf>> {
    let mut found = Memory::documents_at(given)?;
    if given.is_dir() {
        let rules = Rules { root: given.canonicalize()?, ..Rules::default() };
        for secret in found.extract_if(.., |path| rules.guards_by_name("", path)) {
            print::warning(&format!("{} is left out as a secret; name it to ingest it", secret.display()));
        }
    }
    Ok(found)
}

fn ingest(memory: &Memory, roots: &[PathBuf], documents: &[PathBuf], scope: Option<&str>) -> Result<()> {
    let (mut unchanged, mut failed) = (0, 0);
    for (number, path) in (1..).zip(documents) {
        match memory.ingest(path, scope) {
            Ok(Ingested::Unchanged) => unchanged += 1,
            Ok(Ingested::Indexed { passages, new }) => print::aside_line(
                DIM,
                &format!(
                    "[{number}/{}] {}: {}, {new} new",
                    documents.len(),
                    path.display(),
                    count(passages, "passage")
                ),
            ),
            Err(error) => {
                failed += 1;
                print::warning(&format!("{} is left out: {error:#}", path.display()));
            }
        }
    }
    let roots: Vec<_> = roots.iter().filter_map(|root| root.canonicalize().ok()).collect();
    let gone = memory.forget_documents(|path| roots.iter().any(|root| path.starts_with(root)) && !path.exists())?;
    catch_up(memory, &[Kind::Passage])?;
    ensure!(documents.len() + gone > 0, "there is no text, HTML, PDF, Word, spreadsheet or notebook file there");
    print::aside_line(
        DIM,
        &format!(
            "{} indexed, {unchanged} unchanged, {gone} gone",
            count(documents.len() - unchanged - failed, "document")
        ),
    );
    ensure!(failed == 0, "{} could not be read", count(failed, "file"));
    Ok(())
}
