//! A file as it was when a change was worked out, and the change written back in that file's own form.

use super::{Action, Environment, locate};
use crate::code;
use crate::config::Touch;
use crate::encoding::{self, TextForm};
use crate::stage::{Basis, New, Stage};
use anyhow::{Context, Result, anyhow, bail, ensure};
use similar::DiffTag;
use std::io::Read;
use std::path::PathBuf;

/// A change holds the old text, the new text and their diff in memory.
const LARGEST_FILE: u64 = 16_000_000;

pub struct Original {
    environment: Environment,
    given: String,
    path: PathBuf,
    form: TextForm,
    basis: Basis,
    /// With the line ends that it has.
    raw: String,
    /// With plain line ends. Nothing, if there is no such file.
    pub text: Option<String>,
}

impl Original {
    pub fn of(environment: &Environment, given: &str) -> Result<Self> {
        let path = environment.workspace.resolve(given)?;
        let (environment, form, basis) = (environment.clone(), TextForm::UTF_8, Basis::of_bytes(None));
        let mut original = Self { environment, given: given.into(), path, form, basis, raw: String::new(), text: None };
        if original.path.exists() {
            let mut file = super::read::open(&original.path, given)?;
            let (status, mut bytes) = (file.metadata()?, Vec::new());
            ensure!(!status.permissions().readonly(), "{given} is read-only");
            ensure!(
                status.len() <= LARGEST_FILE,
                "{given} is too large to change with this tool ({}); the shell can",
                crate::units::bytes(status.len())
            );
            file.read_to_end(&mut bytes).with_context(|| format!("can't read {given}"))?;
            ensure!(!encoding::is_binary(&bytes), "{given} is a binary file, so it is left as it is");
            original.form = TextForm::of(&bytes);
            original.basis = Basis::of_bytes(Some(&bytes));
            original.raw = original.form.decode(&bytes);
            ensure!(
                original.form.encode(&original.raw) == Ok(bytes),
                "{given} has bytes that are not {}, so it is left as it is",
                original.form.name()
            );
            original.text = Some(original.raw.replace("\r\n", "\n").replace(original.line_end(), "\n"));
        }
        Ok(original)
    }

    /// Fails if the model would overwrite what it has not seen.
    pub(super) fn unless_changed(self) -> Result<Self> {
        ensure!(
            !self.environment.has_changed_unseen(&self.path),
            "{} has changed since it was read; read it again",
            self.name()
        );
        Ok(self)
    }

    pub(super) fn existing(&self) -> Result<&str> {
        self.text.as_deref().ok_or_else(|| locate::missing(&self.environment.workspace, &self.given))
    }

    /// The commonest one.
    fn line_end(&self) -> &'static str {
        let count = |end: &str| self.raw.matches(end).count();
        match (count("\n"), count("\r\n")) {
            (0, _) if count("\r") > 0 => "\r",
            (all, pairs) if pairs * 2 > all => "\r\n",
            _ => "\n",
        }
    }

    /// Models write plain line ends, whatever they were shown. A line that stays or is replaced keeps the one that it has.
    fn with_its_line_ends(&self, after: String) -> String {
        let (Some(before), true) = (&self.text, self.raw.contains('\r')) else { return after };
        let (end, after) = (self.line_end(), after.replace("\r\n", "\n"));
        let raw: Vec<_> = self.raw.split_inclusive(if end == "\r" { '\r' } else { '\n' }).collect();
        let [old, new] = [before, &after].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
        let deadline = Some(std::time::Instant::now() + std::time::Duration::from_secs(2));
        let mut text = String::new();
        for operation in similar::capture_diff_slices_deadline(similar::Algorithm::Myers, &old, &new, deadline) {
            match operation.as_tag_tuple() {
                (DiffTag::Equal, kept, _) => text += &raw[kept].concat(),
                (_, gone, written) => {
                    let own =
                        raw[gone].first().and_then(|line| ["\r\n", "\n"].into_iter().find(|end| line.ends_with(end)));
                    text += &new[written].concat().replace('\n', own.unwrap_or(end));
                }
            }
        }
        text
    }

    /// A final line end stays or stays away, unless it is all that changes.
    fn with_its_ending(&self, after: String) -> String {
        let bare = |text: &'_ str| text.strip_suffix("\r\n").or(text.strip_suffix(['\n', '\r'])).unwrap_or(text).len();
        match self.text.as_deref().filter(|before| !before.is_empty() && !after.is_empty()) {
            Some(before)
                if before[..bare(before)] != after[..bare(&after)]
                    && (bare(before) == before.len()) != (bare(&after) == after.len()) =>
            {
                [&after[..bare(&after)], &before[bare(before)..]].concat()
            }
            _ => after,
        }
    }

    fn name(&self) -> String {
        self.environment.workspace.relative(&self.path)
    }

    pub(super) fn sentence(&self) -> String {
        format!("{} {}.", if self.text.is_some() { "Changed" } else { "Created" }, self.name())
    }

    /// The name by which the call reached it may be a link, which the policy has to know of.
    pub(super) fn touches(&self) -> Vec<(PathBuf, Touch)> {
        self.environment.workspace.touched(&self.given, Touch::Write)
    }

    /// `text` is the whole new text, with the file's line ends.
    fn encode(&self, text: &str) -> Result<Vec<u8>> {
        let (name, form) = (self.name(), self.form.name());
        if self.form.is_guessed() {
            // A word that the file has already gets the same bytes again, even if the guess is wrong.
            let words = |text: &'_ str| -> Vec<String> {
                let words = text.split(|letter: char| letter.is_ascii() && !letter.is_ascii_alphabetic());
                words.filter(|word| !word.is_ascii()).map(Into::into).collect()
            };
            let known: std::collections::HashSet<String> = words(&self.raw).into_iter().collect();
            if let Some(word) = words(text).into_iter().find(|word| !known.contains(word)) {
                bail!(
                    "the encoding of {name} is only a guess ({form}), so {word} could end up in another; save the file as UTF-8 first"
                );
            }
        }
        self.form.encode(text).map_err(|letter| anyhow!("{name} is in {form}, which has no {letter}"))
    }

    /// `text` with the file's secrets in the place of their masks.
    pub(super) fn unmasked(&self, text: String) -> Result<String> {
        self.environment.masks.restore(text, &self.name(), self.text.as_deref().unwrap_or_default())
    }

    /// Stages `after` as the file's text, in the file's own form.
    pub fn write(&self, stage: &mut Stage, after: String) -> Result<()> {
        let (name, after) = (self.name(), self.with_its_ending(self.unmasked(after)?));
        code::check_still_parses(&name, self.text.as_deref().unwrap_or_default(), &after)?;
        let after = self.with_its_line_ends(after);
        ensure!(self.text.is_none() || self.raw != after, "{name} holds that already, so nothing would change");
        stage.set(&self.path, New::Bytes(self.encode(&after)?), self.basis.clone());
        Ok(())
    }

    /// Stages `lines` to follow whatever the file holds by then.
    pub fn append(&self, stage: &mut Stage, lines: &str) -> Result<()> {
        let (text, lines) = (self.text.as_deref().unwrap_or_default(), self.unmasked(lines.replace("\r\n", "\n"))?);
        ensure!(!lines.trim().is_empty(), "text is empty");
        // One line end before the text is the model making sure of a new line, not a blank one.
        let lines = lines.strip_prefix('\n').unwrap_or(&lines).trim_end_matches('\n');
        let added = if text.is_empty() || text.ends_with('\n') { format!("{lines}\n") } else { format!("\n{lines}") };
        code::check_still_parses(&self.name(), text, &format!("{text}{added}"))?;
        let whole = self.encode(&(self.raw.clone() + &added.replace('\n', self.line_end())))?;
        stage.set(&self.path, New::Appended(whole[self.encode(&self.raw)?.len()..].into()), Basis::Anything);
        Ok(())
    }
}

/// `remark` follows both the preview and the result.
pub(super) fn action(environment: &Environment, changes: Vec<(Original, String)>, remark: &str) -> Result<Action> {
    let (mut stage, mut touches, mut sentences) = (Stage::new(&environment.workspace), Vec::new(), Vec::new());
    for (original, after) in changes {
        original.write(&mut stage, after)?;
        touches.extend(original.touches());
        sentences.push(original.sentence());
    }
    touches.extend(stage.touches()?);
    let action = Action::staged(environment, stage, touches, sentences.join(" ") + remark);
    Ok(Action { preview: action.preview.map(|diff| diff + remark.trim_start()), ..action })
}
