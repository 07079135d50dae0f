//! Has the model write code or text, and works each reply into a draft.

use super::draft::Draft;
use super::plan;
use crate::agent::aside;
use crate::agent::citation::Figures;
use crate::agent::prompt::{self, paragraphs};
use crate::agent::run::Run;
use crate::code::{self, Patch, Piece, Reply, Source, Unchanged};
use crate::protocol::{Aside, Form};
use crate::workflows::attempt::{Fault, bare_block_pattern, block, block_pattern};
use crate::workflows::gather::{self, Evidence, Place};
use crate::workflows::request::Request;
use crate::{languages, tables};
use anyhow::Result;
use std::ops::Range;

const CHANGE: &str = "Write it again with the change that the task asks for.";
const MEND: &str =
    "Say in one sentence what is wrong in that code, and what it has to be. Then write the corrected code.";
const PATCH: &str = "Mend that code with a short diff.";
const PATCH_TOKENS: usize = 160;
/// Of the comment above a new definition.
const DOC_LINES: usize = 3;
const GUESS: &str = "nothing gives the figure";

/// A draft, or why the model's reply makes none.
pub type Candidate = Result<Draft, Fault>;

/// Which replies are drawn for one question.
#[derive(Clone, Copy, Default)]
pub struct Draw {
    /// Beside the greedy one.
    pub samples: usize,
    pub seed: u64,
}

pub struct Writer<'a> {
    pub request: &'a Request,
    pub evidence: Evidence,
    /// Whether the task is to mend something.
    pub is_fault: bool,
    /// An earlier candidate that was a step forward. It may be empty.
    pub base: Draft,
}

impl<'a> Writer<'a> {
    pub fn new(request: &'a Request, evidence: Evidence, is_fault: bool) -> Self {
        Self { request, evidence, is_fault, base: Draft::default() }
    }

    /// Has each of the `places` written anew. Each sees what was written at those before it.
    pub fn write(&self, run: &mut Run, places: &[Place], lesson: &str, draw: Draw) -> Result<Vec<Candidate>> {
        let Some((last, earlier)) = places.split_last() else { return Ok(Vec::new()) };
        let (mut draft, is_alone) = (self.base.clone(), earlier.is_empty());
        for place in earlier {
            let mut written = self.write_one(run, &draft, place, lesson, draw, is_alone)?;
            // Rounds take turns among the replies, since nothing can judge a part of a change.
            let turn = draw.seed as usize % written.len();
            written.rotate_left(turn);
            match written.iter().flatten().next() {
                Some(further) => draft = further.clone(),
                None => return Ok(written),
            }
        }
        self.write_one(run, &draft, last, lesson, draw, is_alone)
    }

    /// Has the model change a few lines at `place`. The same lines may stand at the other `places` too.
    pub fn patch(&self, run: &mut Run, place: &Place, places: &[&Place], draw: Draw) -> Result<Vec<Candidate>> {
        let source = self.base.current(&place.source);
        let lines = code::moved(&place.source.text, &source.text, &place.lines);
        let Some(pattern) = code::patch_pattern(&source, &lines) else { return Ok(Vec::new()) };
        let text = self.showing(place, &source, &Piece::at(&source, &lines, false).code, PATCH);
        let question = self.evidence.question(run, self.request, &text, Form::Pattern(pattern), PATCH_TOKENS);
        let replies = aside::ask_all(run, Aside { samples: draw.samples, seed: draw.seed, ..question })?;
        let seen = seen(&[places, &[place]].concat(), &source);
        let texts = replies.iter().flat_map(|reply| Patch::parse(block(reply).1).applied(&source, &seen));
        Ok(texts.flat_map(|text| self.base.with(run, &place.source, &text)).map(Ok).collect())
    }

    /// Gives `draft` with each reply in it, and at least one candidate.
    fn write_one(
        &self,
        run: &mut Run,
        draft: &Draft,
        place: &Place,
        lesson: &str,
        draw: Draw,
        is_alone: bool,
    ) -> Result<Vec<Candidate>> {
        let source = draft.current(&place.source);
        let lines = code::moved(&place.source.text, &source.text, &place.lines);
        let (old, undefined) = (Piece::at(&source, &lines, false).code, plan::undefined(&self.evidence).join(", "));
        let so_far =
            if *draft == self.base { String::new() } else { format!("Written so far, in {}", draft.changed_lines()) };
        let text = paragraphs([so_far, lesson.into(), self.wording(run, place, &source, &old, &undefined)]);
        let form = self.form(&source, &lines, &old);
        let limit = if source.text.trim().is_empty() { usize::MAX } else { 500 + old.len() / 2 };
        let question = self.evidence.question(run, self.request, &text, form, limit);
        let given =
            Figures::of(&format!("{0} {1} {2}", question.text, question.text.replace(',', " "), prompt::today()));
        let cut_off =
            format!("the model's reply for {} did not end within {} tokens", source.path, question.max_tokens);
        let (asked, seen) =
            (format!("{} {undefined}", self.request.text), seen(&Vec::from_iter(&self.evidence.places), &source));
        let mut drafts = Vec::new();
        for reply in aside::ask_all(run, Aside { samples: draw.samples, seed: draw.seed, ..question })? {
            let code = block(&reply).1;
            let reply = Reply { code, lines: lines.clone(), seen: &seen, asked: &asked, with_comments: false };
            let made = match guessed_figure(&given, &source, code) {
                Some(figure) => Err(anyhow::anyhow!("{GUESS} {figure}")),
                None => self.merged(run, reply, &source, is_alone)?,
            };
            let made = made.and_then(|text| Ok(draft.with(run, &place.source, &text)?.with_exports(run, &asked)));
            drafts.push(made.map_err(|error| {
                let attempt = if error.is::<Unchanged>() { "" } else { code };
                Fault { attempt: attempt.into(), cause: format!("{error:#}") }
            }));
        }
        drafts.extend(drafts.is_empty().then(|| Err(Fault { attempt: String::new(), cause: cut_off })));
        Ok(drafts)
    }

    /// What the model is asked to write at `place`, which holds `old`.
    fn wording(&self, run: &Run, place: &Place, source: &Source, old: &str, undefined: &str) -> String {
        let path = &source.path;
        let is_known = self.evidence.places.iter().any(|other| other.source.path == *path);
        let opening = if is_known { String::new() } else { gather::opening_of_a_sibling(run, path) };
        if source.text.trim().is_empty() {
            format!("{opening}Write all that the new file {path} holds.")
        } else if !place.lines.is_empty() {
            self.showing(place, source, old, if self.is_fault { MEND } else { CHANGE })
        } else if !undefined.is_empty() {
            let lines = self.evidence.passages.iter().rev().skip(1).flat_map(|passage| &passage.lines);
            let is_use =
                |line: &&str| code::words(line).any(|(_, word)| undefined.split(", ").any(|name| name == word));
            let uses: String =
                lines.map(|(_, line)| line.trim()).filter(is_use).take(2).flat_map(|line| [line, "\n"]).collect();
            let uses = if uses.is_empty() { uses } else { format!("{}\n", source.fenced(&uses)) };
            format!("{uses}{undefined} is not defined yet. Write only the new definitions that {path} needs for that.")
        } else if let Some(class) = code::class_named_in(source, &self.request.text) {
            format!("Write only the new member that the task adds inside `{class}` in {path}, like its other members.")
        } else {
            format!("{opening}Write only the new lines that the task adds to {path}.")
        }
    }

    /// A small model heeds what it has read last, so the code and the failure stand once more before the `request`.
    fn showing(&self, place: &Place, source: &Source, code: &str, request: &str) -> String {
        let failure = self.evidence.failure.as_ref().map(|failure| failure.cause() + "\n").unwrap_or_default();
        format!("This is {}:\n{}\n{failure}{request}", place.title, source.fenced(code))
    }

    fn form(&self, source: &Source, lines: &Range<usize>, old: &str) -> Form {
        let language = regex::escape(languages::block_name(&source.path));
        let mark = languages::of(&source.path).map(|own| own.comment_mark());
        let is_plain = !source.text.trim().is_empty() && !old.contains("\n`");
        let block = match mark.filter(|_| is_plain) {
            Some(mark) if lines.is_empty() => bare_block_pattern(&language, mark, DOC_LINES),
            Some(mark) if self.is_fault && !old.lines().any(|line| line.trim_start().starts_with(mark)) => {
                bare_block_pattern(&language, mark, 0)
            }
            _ => block_pattern(&language, old),
        };
        Form::Pattern(if self.is_fault && !lines.is_empty() {
            format!(r"Cause: [^\n]{{1,300}}\n{block}")
        } else {
            block
        })
    }

    /// The file's text with the reply in it, or why there is none.
    fn merged(&self, run: &mut Run, reply: Reply, source: &Source, is_alone: bool) -> Result<Result<String>> {
        if source.text.is_empty() && reply.code.trim().is_empty() {
            let is_meant = !is_alone || self.request.is(run, "Is the new file empty?", ["empty", "not empty"])?;
            return Ok(if is_meant { Ok(String::new()) } else { Err(Unchanged.into()) });
        }
        let text = reply.merged(source);
        let is_unchanged = text.as_ref().is_err_and(|error| error.is::<Unchanged>());
        if is_unchanged && !self.is_fault && self.request.is_about_comments(run)? {
            return Ok(Reply { with_comments: true, ..reply }.merged(source));
        }
        Ok(text)
    }
}

/// Whether the model made up a figure that would have to be computed.
pub fn is_guess(candidate: &Candidate) -> bool {
    candidate.as_ref().is_err_and(|fault| fault.cause.starts_with(GUESS))
}

/// In a table, or by itself, a figure from nowhere is a guess.
fn guessed_figure(given: &Figures, source: &Source, code: &str) -> Option<String> {
    let is_data = tables::is_delimited(source.path.as_ref()) || !code.contains(char::is_alphabetic);
    if is_data && !source.is_code() { given.missing_from(&code.replace(',', " ")) } else { None }
}

/// The lines of `source`, as it is now, that the `places` have shown.
fn seen(places: &[&Place], source: &Source) -> Vec<Range<usize>> {
    let own = places.iter().filter(|place| place.source.path == source.path);
    own.map(|place| code::moved(&place.source.text, &source.text, &place.lines)).collect()
}
