//! Finding text in files, whatever their size and encoding.

use super::lines::Lines;
use super::listing::{files_under, unseen};
use super::read::{HEAD_BYTES, extract, part};
use super::{Action, Builtin, Data, Environment, Output, excerpt, locate};
use crate::documents;
use crate::encoding::{self, TextForm};
use crate::protocol::tool_names;
use anyhow::{Result, ensure};
use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, SearcherBuilder, sinks::Bytes};
use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// Shown of a matching line.
const MATCH_BYTES: usize = 240;
/// A longer line is searched in overlapping pieces of this size.
const LINE_BYTES: usize = 4 << 20;
const TIME_LIMIT: Duration = Duration::from_secs(20);
const NO_MATCH: &str = "[No line matches.]";
const NEAREST_LINES: usize = 6;

/// Search for text inside files. Gives the file, line number and line of each match.
#[derive(serde::Deserialize, schemars::JsonSchema)]
pub struct Grep {
    /// Text or a regular expression
    pattern: String,
    /// A file or folder; all files by default
    path: Option<String>,
}

impl Builtin for Grep {
    const NAME: &'static str = tool_names::GREP;

    fn prepare(self, environment: &Environment) -> Result<Action> {
        let start = locate::readable(environment, self.path.as_deref().unwrap_or("."))?;
        let mut builder = RegexMatcherBuilder::new();
        builder.case_smart(true).multi_line(true).crlf(true);
        // What isn't a regular expression, such as `main(`, or finds nothing as one, was meant as text in any case.
        let strict = builder.build(&self.pattern).ok();
        let loose = builder.fixed_strings(true).case_insensitive(true).build(&self.pattern)?;
        let (touches, environment) = (start.touches.clone(), environment.clone());
        let action = Action::reading(move |stop| {
            let search = Search {
                environment: &environment,
                start: &start,
                stop,
                deadline: Instant::now() + TIME_LIMIT,
                withheld: Cell::new(false),
                holders: RefCell::default(),
            };
            let lines = |matcher: &RegexMatcher| search.run(matcher).finish("matching line", "");
            let found = strict.iter().chain([&loose]).map(lines).find(|found| !found.is_empty());
            let mut found = found.or_else(|| nearest(&self.pattern, &lines)).unwrap_or(NO_MATCH.into());
            ensure!(!stop.load(Ordering::Relaxed), "it was stopped");
            let data = if found == NO_MATCH {
                Data::Nothing
            } else {
                Data::Matches(search.holders.take().into_iter().collect())
            };
            if search.is_over() {
                found = format!(
                    "{}\n[The search was cut short after {TIME_LIMIT:?}. Give a narrower path.]",
                    found.trim_end()
                );
            } else if found.starts_with("[No line matches") {
                found +=
                    if search.withheld.get() { " [Secret files are only searched when path names them.]" } else { "" };
                found += &unseen(&environment.workspace, &start.path);
            }
            Ok(Output { text: start.notice.clone() + &found, data })
        });
        Ok(Action { touches, ..action })
    }
}

/// For a phrase that is nowhere: the lines that have the most of its rarer words.
fn nearest(phrase: &str, search: &dyn Fn(&RegexMatcher) -> String) -> Option<String> {
    let words = excerpt::terms(&phrase.replace('_', " "));
    let any_word =
        RegexMatcherBuilder::new().case_insensitive(true).fixed_strings(true).crlf(true).build_many(&words).ok()?;
    let found = Some(search(&any_word)).filter(|found| words.len() > 1 && !found.is_empty())?;
    let mut lines: Vec<_> = found.lines().filter(|line| !line.starts_with('[')).collect();
    if lines.len() > NEAREST_LINES {
        lines =
            excerpt::related(&lines, &words.join(" "), NEAREST_LINES).into_iter().map(|index| lines[index]).collect();
    }
    (!lines.is_empty()).then(|| format!("[No line matches. These have some of its words.]\n{}", lines.join("\n")))
}

struct Search<'a> {
    environment: &'a Environment,
    start: &'a locate::Found,
    stop: &'a AtomicBool,
    deadline: Instant,
    withheld: Cell<bool>,
    /// The files that had a match.
    holders: RefCell<BTreeSet<String>>,
}

impl Search<'_> {
    fn is_over(&self) -> bool {
        self.stop.load(Ordering::Relaxed) || Instant::now() > self.deadline
    }

    fn run(&self, matcher: &RegexMatcher) -> Lines {
        let mut lines = Lines::default();
        for path in files_under(&self.start.path, self.stop)
            .take_while(|_| !self.is_over())
            .filter(|path| self.start.covers(path))
        {
            if !self.start.is_cleared(&path) && self.environment.withholds(Grep::NAME, &path) {
                self.withheld.set(true);
                continue;
            }
            let name = self.start.name_of(&self.environment.workspace, &path);
            let mut found = |place: String, text: String| {
                self.holders.borrow_mut().insert(name.clone());
                lines.push(&format!("{name}:{place}: {text}"))
            };
            let searched = if documents::is_packaged(&path) {
                search_extracted(matcher, &path, &name, &mut found)
            } else {
                self.file(matcher, &path, &mut found).map_err(Into::into)
            };
            if !searched.unwrap_or_else(|error| lines.push(&format!("[{name} could not be searched: {error:#}]"))) {
                break;
            }
        }
        lines
    }

    /// `found` gets each match's place and text. Both say whether there is room for more.
    fn file(
        &self,
        matcher: &RegexMatcher,
        path: &Path,
        found: &mut dyn FnMut(String, String) -> bool,
    ) -> io::Result<bool> {
        let mut file = File::open(path)?;
        // A log can hold NULs where a crash left a gap, so a file that is named is searched whatever it holds.
        if path != self.start.path && encoding::is_binary(&part(&file, 0, HEAD_BYTES)?) {
            return Ok(true);
        }
        let form = TextForm::of_file(&mut file)?;
        let open = || File::open(path).map(|file| form.reader(Bounded(file, self)));
        let (mut builder, mut room, mut any) = (SearcherBuilder::new(), true, false);
        builder
            .line_terminator(grep_matcher::LineTerminator::crlf())
            .binary_detection(if path == self.start.path { BinaryDetection::none() } else { BinaryDetection::quit(0) })
            .heap_limit(Some(LINE_BYTES));
        let sink = Bytes(|number: u64, line: &[u8]| {
            (room, any) = (found(number.to_string(), around_match(matcher, line).unwrap_or_default()), true);
            Ok(room)
        });
        match builder.build().search_reader(matcher, open()?, sink) {
            Err(_) if !any => {}
            searched => return searched.map(|()| room),
        }
        let (mut input, mut piece, mut start) = (open()?, Vec::new(), 0);
        while room && input.by_ref().take(LINE_BYTES as u64).read_to_end(&mut piece)? > 0 {
            room = around_match(matcher, &piece).is_none_or(|text| found(format!("after byte {start}"), text));
            start += piece.drain(..piece.len().saturating_sub(MATCH_BYTES)).count();
        }
        Ok(room)
    }
}

fn search_extracted(
    matcher: &RegexMatcher,
    path: &Path,
    name: &str,
    found: &mut dyn FnMut(String, String) -> bool,
) -> Result<bool> {
    let lines = extract(path, name)?;
    let mut matches = lines.iter().filter_map(|line| Some((&line.place, around_match(matcher, line.text.as_bytes())?)));
    Ok(matches.all(|(place, text)| found(place.to_string(), text)))
}

/// The line of the first match, or if it is long the part around that.
fn around_match(matcher: &RegexMatcher, bytes: &[u8]) -> Option<String> {
    let at = matcher.find(bytes).ok()??.start();
    let line = memchr::memrchr2(b'\n', 0, &bytes[..at]).map_or(0, |end| end + 1);
    let start = if at - line < MATCH_BYTES * 3 / 4 { line } else { at - MATCH_BYTES / 3 };
    let text = String::from_utf8_lossy(&bytes[start..bytes.len().min(start + 4 * MATCH_BYTES)]);
    Some(format!(
        "{}{}",
        if start > line { "…" } else { "" },
        crate::units::brief(text.trim_start_matches('\u{fffd}').split(['\n', '\0']).next()?, MATCH_BYTES)
    ))
}

/// Ends early when the user interrupts or the time is up.
struct Bounded<'a>(File, &'a Search<'a>);

impl Read for Bounded<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.1.is_over() { Ok(0) } else { self.0.read(buffer) }
    }
}
