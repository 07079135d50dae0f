//! The new texts of the files that a change has touched so far.

use crate::agent::run::Run;
use crate::code::{self, Source, words};
use crate::languages;
use crate::protocol::tool_names::READ_FILE;
use crate::stage::Stage;
use crate::tools::Original;
use crate::workflows::reading::unchanged;
use anyhow::{Result, ensure};
use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::rc::Rc;

#[derive(Clone, Default)]
pub struct Draft {
    files: BTreeMap<String, Edited>,
}

#[derive(Clone)]
struct Edited {
    original: Rc<Original>,
    before: Rc<Source>,
    now: Rc<Source>,
    /// Each candidate is compared with all before it, and finding this takes a parse.
    essence: OnceCell<Rc<[String]>>,
}

impl Edited {
    fn essence(&self) -> &[String] {
        self.essence.get_or_init(|| code::essence(&self.now, &self.now.text).into())
    }
}

/// Two drafts are the same if they do the same, whatever their comments and layout.
impl PartialEq for Draft {
    fn eq(&self, other: &Self) -> bool {
        let is_same = |(one, other): (&Edited, &Edited)| one.essence() == other.essence();
        self.files.keys().eq(other.files.keys()) && self.files.values().zip(other.files.values()).all(is_same)
    }
}

impl Draft {
    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    /// The file as the draft has it, which is `shown` until the draft changes it.
    pub fn current(&self, shown: &Rc<Source>) -> Rc<Source> {
        Rc::clone(self.files.get(&shown.path).map_or(shown, |file| &file.now))
    }

    /// The draft with `text` in the file that was read as `shown`.
    pub fn with(&self, run: &Run, shown: &Rc<Source>, text: &str) -> Result<Self> {
        let (path, mut draft) = (&shown.path, self.clone());
        let now = Rc::new(Source::new(path, text));
        if let Some(file) = draft.files.get_mut(path) {
            (file.now, file.essence) = (now, OnceCell::new());
        } else {
            let original = Original::of(run.environment(), path)?;
            let is_as_shown = original.text.as_deref().unwrap_or_default() == shown.text;
            ensure!(is_as_shown, "{path} was changed by something else meanwhile");
            draft.files.insert(
                path.clone(),
                Edited { original: original.into(), before: Rc::clone(shown), now, essence: OnceCell::new() },
            );
        }
        Ok(draft)
    }

    pub fn stage(&self, run: &Run) -> Result<Stage> {
        let mut stage = unchanged(run);
        for Edited { original, before, now, .. } in self.files.values() {
            // A program that has the file open can carry on after an addition at its end.
            match now.text.strip_prefix(&before.text).filter(|_| before.text.ends_with('\n') && !now.is_code()) {
                Some(added) if !added.starts_with('\n') => original.append(&mut stage, added)?,
                _ => original.write(&mut stage, now.text.clone())?,
            }
        }
        Ok(stage)
    }

    /// The names of the definitions that it adds or changes.
    pub fn symbols(&self) -> Vec<String> {
        self.files.values().flat_map(|file| code::changed_definitions(&file.before, &file.now)).collect()
    }

    /// The lines that it writes, under the names of their files.
    pub fn changed_lines(&self) -> String {
        let written = |(path, file): (&String, &Edited)| {
            let rows = code::changed_lines(&file.before.text, &file.now.text);
            let lines: String = rows.iter().map(|row| file.now.slice(*row..row + 1)).collect();
            format!("{path}:\n{}\n", file.now.fenced(&lines))
        };
        self.files.iter().map(written).collect()
    }

    /// The files of which it leaves little.
    pub fn emptied(&self) -> impl Iterator<Item = &String> {
        self.files
            .iter()
            .filter(|(_, file)| code::is_mostly_gone(&file.before.text, &file.now.text))
            .map(|(path, _)| path)
    }

    /// The files of code, each as it was and as it is to be.
    pub fn code(&self) -> impl Iterator<Item = (&Rc<Source>, &Rc<Source>)> {
        self.files.values().filter(|file| file.now.is_code()).map(|file| (&file.before, &file.now))
    }

    /// Names each new definition that the task asks for in its package's entry file, if that names others from its file.
    pub fn with_exports(mut self, run: &Run, task: &str) -> Self {
        for Edited { before, now, .. } in self.files.clone().into_values() {
            let path = std::path::Path::new(&now.path);
            let module = path.file_stem().unwrap_or_default().to_string_lossy();
            let is_new = |name: &&String| {
                words(task).any(|(_, word)| word == *name) && before.definitions.iter().all(|old| old.name != **name)
            };
            let names: Vec<&String> = now
                .definitions
                .iter()
                .filter(|own| own.parent.is_empty())
                .map(|own| &own.name)
                .filter(is_new)
                .collect();
            for entry in languages::of(path).map_or(&[][..], |language| language.entry_files()) {
                let entry = path.with_file_name(entry).to_string_lossy().into_owned();
                let original = Original::of(run.environment(), &entry)
                    .ok()
                    .filter(|_| !run.environment().guards(READ_FILE, &entry));
                let Some(shown) = original.and_then(|own| own.text).map(|text| Rc::new(Source::new(&entry, &text)))
                else {
                    continue;
                };
                for name in names.iter().filter(|name| entry != now.path && !name.starts_with('_')) {
                    let text = code::export_from(&self.current(&shown), &module, name);
                    self = text.and_then(|text| self.with(run, &shown, &text).ok()).unwrap_or(self);
                }
            }
        }
        self
    }
}
