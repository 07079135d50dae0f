//! Ranked search over a workspace, definitions by name, and outlines.
//!
//! Files are cut into chunks along their structure. The index records which chunks hold which terms, and is brought up
//! to date before every search. It only proposes candidates: these are read from the files, scored, and trimmed.

mod chunks;
mod examples;
mod excerpt;
mod grammar;
mod ignoring;
mod listing;
mod lock;
mod outline;
mod query;
mod rank;
mod references;
mod refresh;
mod roles;
mod sections;
mod select;
mod store;
mod symbols;
mod syntax;
#[cfg(test)]
mod tests;
mod tokenizer;

pub use outline::outline;
pub use query::is_stop_word;
pub use roles::{Role, is_manifest};
pub use symbols::symbols;
pub use syntax::{Definition, definitions_in, parse};
pub use tokenizer::{Tokenizer, terms};

use crate::documents::Line;
use anyhow::Result;
use listing::Listing;
use query::Query;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

pub struct Scope<'a> {
    /// The workspace.
    pub root: &'a Path,
    /// The file or folder to search. It may be outside the workspace, and is then indexed in memory.
    pub under: &'a Path,
    /// A private folder for the index. Without one, the index is built in memory each time.
    pub cache: Option<&'a Path>,
    /// Whether a file must never be read, indexed or returned.
    pub is_withheld: &'a (dyn Fn(&Path) -> bool + Sync),
    pub stop: &'a AtomicBool,
}

impl Scope<'_> {
    fn is_stopped(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }
}

#[derive(Debug)]
pub struct Passage {
    pub path: PathBuf,
    /// The enclosing definition or the path of headings. It may be empty.
    pub context: String,
    /// In order, but not always contiguous. A line that was cut has `…` where text is missing.
    pub lines: Vec<Line>,
}

#[derive(Debug, Default)]
pub struct Found {
    /// Best first. No line is in two of them.
    pub passages: Vec<Passage>,
    /// Files that were not searched, each with the cause.
    pub skipped: Vec<(PathBuf, String)>,
    /// Whether the search was stopped, or the scope has more files than are searched.
    pub is_partial: bool,
}

/// `hints` are further keywords, which count for less than the question's. The passages total at most about `bytes`.
pub fn search(scope: &Scope, question: &str, hints: &str, bytes: usize) -> Result<Found> {
    let listing = Listing::of(scope)?;
    if let Some(found) = everything(scope, &listing, bytes) {
        return Ok(found);
    }
    refresh::with_index(scope, &listing, |index| {
        let mut query = Query::new(question, hints);
        let mut reader = listing::Reader::new(scope);
        let ranked = rank::rank(index, &mut query, &mut reader)?;
        let passages = select::select(index, &query, &mut reader, ranked, bytes)?;
        let mut skipped = listing.unreadable.clone();
        skipped.extend(index.problems());
        skipped.sort();
        Ok(Found { passages, skipped, is_partial: listing.is_partial || scope.is_stopped() })
    })
}

/// The whole scope, if its text fits in `bytes`.
fn everything(scope: &Scope, listing: &Listing, bytes: usize) -> Option<Found> {
    if listing.files.iter().map(|file| file.bytes).fold(0, u64::saturating_add) > bytes as u64 {
        return None;
    }
    let mut paths: Vec<&PathBuf> = listing.files.iter().map(|file| &file.path).collect();
    paths.sort();
    let mut found = Found { skipped: listing.unreadable.clone(), is_partial: listing.is_partial, ..Found::default() };
    for path in paths {
        match listing::read(scope, path) {
            Ok(lines) if lines.is_empty() => {}
            Ok(lines) => found.passages.push(Passage { path: path.clone(), context: String::new(), lines }),
            Err(error) => found.skipped.push((path.clone(), format!("{error:#}"))),
        }
    }
    // A compressed document can hold more text than its size.
    let text: usize = found.passages.iter().flat_map(|passage| &passage.lines).map(|line| line.text.len()).sum();
    (text <= bytes).then_some(found)
}
