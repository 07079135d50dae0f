//! The same change at many lines: finds them, has each written anew, and proves the whole.

use super::draft::Draft;
use super::finish::{Graded, propose};
use crate::agent::aside;
use crate::agent::halt::HandBack;
use crate::agent::prompt::paragraphs;
use crate::agent::run::Run;
use crate::code::{Piece, Source, imports};
use crate::index::Role;
use crate::protocol::tool_names::GREP;
use crate::protocol::{Aside, Event, Form};
use crate::units::{count, list};
use crate::workflows::attempt::{SAMPLES, block, block_pattern};
use crate::workflows::gather::Evidence;
use crate::workflows::outcome::{Action, Outcome};
use crate::workflows::reading::{self, project, unchanged};
use crate::workflows::request::Request;
use crate::workflows::targets::Targets;
use anyhow::Result;
use regex::Regex;
use serde_json::json;
use std::rc::Rc;

const MOST_SITES: usize = 300;
const MOST_FILES: usize = 2000;
const LISTED_SITES: usize = 40;
/// With more files than this, the ones that break the tests are not looked for.
const SIFTED_FILES: usize = 100;

/// The files that the task means and that match `pattern`, and the names of those that match but are left alone.
pub fn files_with(
    run: &mut Run,
    request: &Request,
    targets: &Targets,
    pattern: &Regex,
) -> Result<(Vec<Rc<Source>>, Vec<String>)> {
    reading::call(run, GREP, json!({"pattern": pattern.as_str()}))?;
    let (project, mut files, mut left) = (project(run, &unchanged(run)), Vec::new(), Vec::new());
    // A guess of the model's that fits no file, as a package's name may not, narrows nothing.
    let is_narrowed = project.files.iter().any(|name| targets.has(name));
    for path in &run.environment().workspace.all_files() {
        run.meter.check_running("")?;
        let Some(text) = (project.read)(path).filter(|text| text.lines().any(|line| pattern.is_match(line))) else {
            continue;
        };
        let is_history =
            matches!(Role::of(path.as_ref(), &[]), Role::Changelog | Role::Vendored | Role::Generated | Role::Licence);
        if request.named.files.contains(path) || !is_history && (!is_narrowed || targets.has(path)) {
            files.push(Rc::new(Source::new(path, &text)));
        } else {
            left.push(path.clone());
        }
        if files.len() > MOST_FILES {
            return Err(HandBack::new(format!("over {MOST_FILES} files would change"), "", "name a folder").into());
        }
    }
    Ok((files, left))
}

/// What a wide change has done and has left, for under its verdict.
pub fn summary(done: String, left: &[String]) -> Vec<String> {
    let left =
        (!left.is_empty()).then(|| format!("Left as it was: {}.", list(left.iter().map(String::as_str), LISTED_SITES)));
    [done].into_iter().chain(left).collect()
}

pub fn everywhere(run: &mut Run, request: &Request, evidence: &mut Evidence) -> Result<Outcome> {
    let is_shown_whole = |path: &String| {
        evidence
            .places
            .iter()
            .any(|place| place.source.path == *path && place.source.slice(place.lines.clone()) == place.source.text)
    };
    if !request.named.files.is_empty() && request.named.files.iter().all(is_shown_whole) || evidence.tables.is_some() {
        return Ok(Outcome::NeedsMore(Action::Edit));
    }
    let (targets, with_comments) = (Targets::of(run, request)?, request.is_about_comments(run)?);
    let question = "Give a short regular expression that finds each line to change, as it is now.";
    let question =
        Aside { samples: SAMPLES, ..evidence.question(run, request, question, Form::Line("Lines:".into()), 60) };
    for pattern in aside::ask_all(run, question)? {
        let pattern = pattern.trim_matches('`');
        let pattern = Regex::new(pattern).or_else(|_| Regex::new(&regex::escape(pattern)))?;
        let (mut files, mut left) = files_with(run, request, &targets, &pattern)?;
        // Tests are the judge, so they stay as they are unless the task is about them.
        let is_code = |file: &Rc<Source>| file.is_code() && file.role() != Role::Test;
        let has_code = files.iter().any(is_code);
        let is_spared = |file: &mut Rc<Source>| has_code && !is_code(file) && !request.named.files.contains(&file.path);
        left.extend(files.extract_if(.., is_spared).map(|file| file.path.clone()));
        let sites: Vec<Vec<usize>> = files.iter().map(|file| file.lines_matching(&pattern, with_comments)).collect();
        let total = sites.iter().map(Vec::len).sum();
        if total > MOST_SITES {
            return Err(HandBack::new(format!("over {MOST_SITES} places would change"), "", "name a folder").into());
        } else if total > 0 {
            let mut work = Work { request, with_comments, example: String::new(), done: 0, total, left };
            let changes = files.into_iter().zip(sites).map(|(file, sites)| work.change_file(run, file, &sites));
            let changes = changes.collect::<Result<Vec<_>>>()?;
            return work.finish(run, evidence, changes, pattern.as_str());
        }
    }
    Ok(Outcome::NeedsMore(Action::Rename))
}

struct Work<'a> {
    request: &'a Request,
    with_comments: bool,
    /// The first site's change, so that the others are done alike.
    example: String,
    done: usize,
    total: usize,
    left: Vec<String>,
}

struct Change {
    file: Rc<Source>,
    text: String,
    sites: usize,
}

impl Work<'_> {
    /// It goes from the last site to the first, so that their lines stay where they are.
    fn change_file(&mut self, run: &mut Run, file: Rc<Source>, sites: &[usize]) -> Result<Change> {
        let (mut source, mut replies, mut changed, position) = ((*file).clone(), String::new(), 0, self.left.len());
        for site in sites.iter().rev() {
            let piece = Piece::at_site(&source, *site, sites, self.with_comments);
            let shown = format!(
                "This is a part of {}:\n{}\nWrite it again, with the change if it applies here.",
                source.path,
                source.fenced(&piece.code)
            );
            let form = Form::Pattern(block_pattern("[a-z+]*", &piece.code));
            let question = Evidence::default().question(
                run,
                self.request,
                &paragraphs([self.example.clone(), shown]),
                form,
                200 + piece.code.len(),
            );
            let mut outcome = None;
            for samples in [0, SAMPLES] {
                let written = if outcome.is_none() {
                    aside::ask_all(run, Aside { samples, ..question.clone() })?
                } else {
                    Vec::new()
                };
                let fit = |reply: &String| {
                    Some((
                        piece.rewritten(&source, &imports::without_new(block(reply).1, &piece.code), &[*site]).ok()?,
                        block(reply).1.to_owned(),
                    ))
                };
                outcome = outcome.or_else(|| written.iter().find_map(fit));
            }
            self.done += 1;
            let place = format!("{}:{}", source.path, site + 1);
            run.emit(Event::Site {
                place: place.clone(),
                number: self.done,
                total: self.total,
                changed: outcome.is_some(),
            })?;
            let Some((text, code)) = outcome else {
                self.left.insert(position, place);
                continue;
            };
            if self.example.is_empty() {
                self.example =
                    format!("Elsewhere, this:\n{}\nbecame:\n{}", source.fenced(&piece.code), source.fenced(&code));
            }
            (source, changed, replies) = (Source::new(&source.path, &text), changed + 1, replies + &code);
        }
        Ok(match imports::complete(&file, imports::hoist(&file.path, source.text, &replies)) {
            Ok(text) => Change { file, text, sites: changed },
            Err(error) => {
                self.left.push(format!("{} ({error})", file.path));
                Change { file, text: String::new(), sites: 0 }
            }
        })
    }

    /// If the whole fails its proof, it keeps the files that pass.
    fn finish(
        mut self,
        run: &mut Run,
        evidence: &mut Evidence,
        mut changes: Vec<Change>,
        pattern: &str,
    ) -> Result<Outcome> {
        changes.retain(|change| change.sites > 0);
        let mut prove = |run: &mut Run, changes: &[&Change]| {
            let draft = changes
                .iter()
                .try_fold(Draft::default(), |draft, change| draft.with(run, &change.file, &change.text))?;
            anyhow::Ok(Graded { grade: evidence.proof.grade(run, self.request, &draft.stage(run)?, &[])?, draft })
        };
        let mut kept: Vec<&Change> = changes.iter().collect();
        if kept.is_empty() {
            return Ok(Outcome::Failed(
                self.request.stuck(format!("the model finds nothing to change in {}", count(self.total, "place"))),
            ));
        }
        let mut graded = prove(run, &kept)?;
        if graded.grade.failure.is_some() && (2..=SIFTED_FILES).contains(&changes.len()) {
            let mut sound = Vec::new();
            for change in &changes {
                let tried = prove(run, &[&sound[..], &[change]].concat())?;
                if tried.grade.failure.is_none() {
                    sound.push(change);
                    (graded, kept) = (tried, sound.clone());
                } else {
                    self.left.push(format!("{} (the tests fail with its change)", change.file.path));
                }
            }
        }
        let done: usize = kept.iter().map(|change| change.sites).sum();
        let done = format!(
            "Changed {done} of the {} that match `{pattern}`, in {}.",
            count(self.total, "line"),
            count(kept.len(), "file")
        );
        let mut proposal = propose(run, self.request, &mut evidence.proof, graded)?;
        proposal.report.extend(summary(done, &self.left));
        proposal.apply(run)
    }
}
