//! Keeps passwords and tokens from the model. Each is shown as a mask such as `[secret:3f2a]`, which is the same for the
//! same value throughout a session, and which turns back into that value in the file that it came from.

use crate::files::Stamp;
use crate::index::Role;
use crate::policy::{UNSURVEYED, Workspace};
use crate::secrets::{self, Header};
use crate::{documents, encoding, files, languages};
use aho_corasick::{AhoCorasick, MatchKind};
use anyhow::{Result, bail};
use regex::Regex;
use rusqlite::{Connection, OpenFlags};
use sha2::{Digest, Sha256};
use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, Once, PoisonError};

/// How much of a file is read for its secrets. The rest of a table is masked by its header.
const READ_BYTES: u64 = 1_000_000;
const TITLE_ROWS: usize = 6;
const MOST_NAMED_FILES: usize = 200;
const SURVEYED_ENTRIES: usize = 20_000;
const SURVEYED_BYTES: u64 = 20_000_000;
const SURVEYED_KINDS: &str = "csv tsv yml yaml json toml ini cfg conf properties xml tfvars env db sqlite sqlite3";

static MASK: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\[secret:[0-9a-f]{4}\]").expect("the pattern is valid"));
static PATH: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"[\w./-]*\.\w+").expect("the pattern is valid"));
/// The file that a line of a search, or a passage, is from.
static LABEL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)^(?:\[|This is |--- )?([\w./][\w./ -]*?\.\w+)(?:[:,\]]|$)").expect("the pattern is valid")
});

pub struct Masks {
    workspace: Workspace,
    /// Keeps a mask from telling whether a guess at its value is right.
    salt: String,
    survey: Once,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    files: HashMap<PathBuf, (Stamp, Arc<Held>)>,
    /// The values for which each mask stands.
    issued: HashMap<String, BTreeSet<String>>,
    /// What the user has typed, or let the model see.
    shown: HashSet<String>,
}

/// The secrets in a file of settings or of data.
#[derive(Default)]
struct Held {
    /// Each setting's name and value.
    settings: HashSet<(String, String)>,
    header: Option<Header>,
    cells: Vec<String>,
}

/// Masks the texts that come of one call.
pub struct Masker<'m> {
    masks: &'m Masks,
    /// Of the files that the call names or quotes.
    held: Vec<Arc<Held>>,
    /// Whether it names settings and no code, so that older versions of them count as settings too.
    is_about_settings: bool,
    known: Option<AhoCorasick>,
}

/// Whether a word after a secret's name is the secret in such a file, and not a variable or a label.
fn holds_settings(name: &str) -> bool {
    let is_prose = ["md", "rst", "html", "log", "lock", "snap"].iter().any(|kind| name.ends_with(&format!(".{kind}")));
    !languages::is_code(name) && !is_prose && Role::of(name.as_ref(), &[]) != Role::Translation
}

fn is_surveyed(name: &str) -> bool {
    name.rsplit_once('.').is_some_and(|(_, kind)| SURVEYED_KINDS.split(' ').any(|own| own.eq_ignore_ascii_case(kind)))
}

impl Masks {
    pub fn new(workspace: &Workspace, salt: String) -> Self {
        Self { workspace: workspace.clone(), salt, survey: Once::new(), state: Mutex::default() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `text` with masks for its secrets. `about` is the call that gave it, or anything else that names its files.
    pub fn mask(&self, text: &str, about: &str) -> String {
        self.masker(text, about).mask(text)
    }

    pub fn masker(&self, text: &str, about: &str) -> Masker<'_> {
        let named: Vec<&str> = PATH.find_iter(about).map(|name| name.as_str()).collect();
        let labels = LABEL.captures_iter(text).filter_map(|found| Some(found.get(1)?.as_str()));
        let mut seen = HashSet::new();
        let names = named
            .iter()
            .copied()
            .chain(about.split('"'))
            .chain(labels)
            .filter(|name| seen.insert(*name) && holds_settings(name));
        let paths = names.take(MOST_NAMED_FILES).filter_map(|name| self.workspace.resolve(name).ok());
        let held: Vec<_> = paths.filter_map(|path| self.held_by(&path)).collect();
        let is_about_settings =
            (!held.is_empty() || named.iter().any(|name| is_surveyed(name))) && !named.iter().any(languages::is_code);
        // A value that could be a word is only looked for in what comes of its own file.
        let state = self.state();
        let everywhere = state
            .files
            .values()
            .flat_map(|(_, own)| own.cells.iter().chain(own.settings.iter().map(|(_, value)| value)));
        let everywhere = everywhere.filter(|value| value.len() >= 8 && secrets::is_odd(value));
        let known = everywhere.chain(held.iter().flat_map(|own| &own.cells).filter(|cell| cell.len() >= 4));
        let known = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(known).ok();
        Masker { masks: self, held, is_about_settings, known }
    }

    /// Reads the workspace's settings and tables, once. A program may print their secrets with nothing to tell them by.
    pub fn survey(&self) {
        self.survey.call_once(|| {
            let mut walk = ignore::WalkBuilder::new(self.workspace.root());
            walk.standard_filters(false)
                .filter_entry(|entry| !UNSURVEYED.iter().any(|name| entry.file_name() == *name));
            let mut room = SURVEYED_BYTES;
            for entry in walk.build().take(SURVEYED_ENTRIES).flatten() {
                if is_surveyed(&entry.file_name().to_string_lossy()) {
                    let bytes = entry.metadata().map_or(0, |status| status.len().min(READ_BYTES));
                    let Some(rest) = room.checked_sub(bytes) else { break };
                    room = rest;
                    self.held_by(entry.path());
                }
            }
        });
    }

    fn held_by(&self, path: &Path) -> Option<Arc<Held>> {
        let stamp = Stamp::from(&path.symlink_metadata().ok().filter(|status| status.is_file())?);
        if let Some((_, held)) = self.state().files.get(path).filter(|(known, _)| *known == stamp) {
            return Some(Arc::clone(held));
        }
        let held = Arc::new(Held::by(path).unwrap_or_default());
        self.state().files.insert(path.into(), (stamp, Arc::clone(&held)));
        Some(held)
    }

    /// Lets the model see the secrets in `text`, which is the user's own or is from the file `name`.
    pub fn show_those_in(&self, text: &str, name: &str) {
        let masker = Masker { is_about_settings: true, ..self.masker("", name) };
        let spans = masker.spans(text);
        self.state().shown.extend(spans.into_iter().map(|span| text[span].to_owned()));
    }

    /// Lets the model see what `mask` stands for, and gives that.
    pub fn lift(&self, mask: &str) -> Result<String> {
        let mut state = self.state();
        let Some(values) = state.issued.get(mask).cloned() else { bail!("{mask} is not known; read its file again") };
        state.shown.extend(values.iter().cloned());
        Ok(Vec::from_iter(values).join("\n"))
    }

    /// `text`, which is for the file `name`, with the values of `old`, that file's text, in the place of their masks.
    pub fn restore(&self, text: String, name: &str, old: &str) -> Result<String> {
        let masks: BTreeSet<&str> =
            MASK.find_iter(&text).map(|mask| mask.as_str()).filter(|mask| !old.contains(mask)).collect();
        if masks.is_empty() {
            return Ok(text);
        }
        self.mask(old, name);
        let (state, mut restored) = (self.state(), text.clone());
        for mask in masks {
            let values = state.issued.get(mask).into_iter().flatten().filter(|value| old.contains(*value));
            let [value] = values.collect::<Vec<_>>()[..] else {
                bail!(
                    "{mask} stands for a secret that {name} does not have, so it can't be written there; copy the file that has it, or leave the value out"
                );
            };
            restored = restored.replace(mask, value);
        }
        Ok(restored)
    }
}

/// The first mask in `text`.
pub fn mask_in(text: &str) -> Option<&str> {
    MASK.find(text).map(|mask| mask.as_str())
}

impl Masker<'_> {
    pub fn mask(&self, text: &str) -> String {
        let (mut masked, mut done) = (String::new(), 0);
        for span in self.spans(text) {
            masked.extend([&text[done..span.start], &self.mask_of(&text[span.clone()])]);
            done = span.end;
        }
        masked + &text[done..]
    }

    /// The value itself, if the model may see it.
    pub fn mask_of(&self, value: &str) -> String {
        let mut state = self.masks.state();
        if state.shown.contains(value) {
            return value.into();
        }
        let mask = format!("[secret:{}]", files::hex(&Sha256::digest([&self.masks.salt, value].concat())[..2]));
        state.issued.entry(mask.clone()).or_default().insert(value.into());
        mask
    }

    /// In order, and without overlaps.
    fn spans(&self, text: &str) -> Vec<Range<usize>> {
        let mut spans = [secrets::by_form(text), secrets::in_tables(text)].concat();
        let diffs: Vec<_> = text.match_indices("diff --git ").map(|(start, _)| start).collect();
        let is_in_settings = |at: usize| match diffs[..diffs.partition_point(|start| *start < at)].last() {
            Some(start) => {
                text[*start..].lines().next().and_then(|line| line.rsplit(' ').next()).is_some_and(holds_settings)
            }
            None => self.is_about_settings,
        };
        for named in secrets::by_name(text) {
            let setting = (named.name.to_owned(), text[named.value.clone()].to_owned());
            let is_held = || self.masks.state().files.values().any(|(_, held)| held.settings.contains(&setting));
            spans.extend((named.is_sure || is_in_settings(named.value.start) || is_held()).then_some(named.value));
        }
        for header in self.held.iter().flat_map(|held| &held.header) {
            let cells = text
                .lines()
                .filter_map(|line| header.secrets_in(line).filter(|_| !line.starts_with('[') && header.is_row(line)));
            spans.extend(cells.flatten().map(|cell| secrets::span_of(text, cell)));
        }
        let is_whole = |span: &Range<usize>| {
            !text[..span.start].ends_with(char::is_alphanumeric) && !text[span.end..].starts_with(char::is_alphanumeric)
        };
        spans.extend(
            self.known.iter().flat_map(|known| known.find_iter(text)).map(|found| found.range()).filter(is_whole),
        );
        let masks: Vec<_> = MASK.find_iter(text).map(|mask| mask.range()).collect();
        spans.retain(|span| {
            masks.get(masks.partition_point(|mask| mask.end <= span.start)).is_none_or(|mask| mask.start >= span.end)
        });
        spans.sort_by_key(|span| span.start);
        spans.dedup_by(|later, earlier| {
            let overlaps = later.start < earlier.end;
            earlier.end = if overlaps { earlier.end.max(later.end) } else { earlier.end };
            overlaps
        });
        spans
    }
}

impl Held {
    fn by(path: &Path) -> Result<Self> {
        let is_packaged = documents::is_packaged(path);
        let bytes =
            super::read::part(&std::fs::File::open(path)?, 0, if is_packaged { 10 * READ_BYTES } else { READ_BYTES })?;
        if bytes.starts_with(b"SQLite format 3") {
            return Ok(Self { cells: cells_of_database(path)?, ..Self::default() });
        }
        let is_table = crate::tables::kind(path) == Some(crate::tables::Kind::Table);
        let text = match (is_packaged, is_table) {
            (true, true) => documents::lines(path, &bytes)?.into_iter().map(|line| line.text + "\n").collect(),
            (false, _) if !encoding::is_binary(&bytes) => encoding::decode(&bytes),
            _ => String::new(),
        };
        let header = text.lines().take(if is_table { TITLE_ROWS } else { 0 }).find_map(Header::of);
        // A quoted cell may hold line ends.
        let mut is_quoted = false;
        let rows = text.split(|letter: char| {
            is_quoted ^= letter == '"';
            letter == '\n' && !is_quoted
        });
        let rows: Vec<&str> = rows.chain(text.lines()).take_while(|_| header.is_some()).collect();
        let cells = header.iter().flat_map(|header| rows.iter().filter_map(|line| header.secrets_in(line))).flatten();
        let named = secrets::by_name(&text).map(|named| (named.name, named.value));
        let settings = named.chain(secrets::by_form(&text).into_iter().map(|span| ("", span)));
        Ok(Self {
            settings: settings.map(|(name, value)| (name.into(), text[value].into())).collect(),
            cells: cells.map(Into::into).collect(),
            header,
        })
    }
}

/// It takes no lock and makes no file, so a program that has the database open is not disturbed.
fn cells_of_database(path: &Path) -> Result<Vec<String>> {
    let name = path.to_string_lossy().replace('%', "%25").replace('?', "%3f").replace('#', "%23");
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    let database = Connection::open_with_flags(format!("file:{name}?immutable=1"), flags)?;
    let mut columns = database
        .prepare("SELECT t.name, c.name FROM sqlite_schema t, pragma_table_info(t.name) c WHERE t.type = 'table'")?;
    let mut cells = Vec::new();
    for names in columns.query_map([], |row| <(String, String)>::try_from(row))? {
        let (table, column) = names?;
        if secrets::is_secret_column(&column) {
            let [table, quoted] = [&table, &column].map(|name| name.replace('"', "\"\""));
            let mut values =
                database.prepare(&format!(r#"SELECT CAST("{quoted}" AS TEXT) FROM "{table}" LIMIT 20000"#))?;
            let values = values.query_map([], |row| row.get::<_, String>(0))?.flatten();
            cells.extend(values.filter(|value| secrets::is_secret_cell(&column, value)));
        }
    }
    Ok(cells)
}
