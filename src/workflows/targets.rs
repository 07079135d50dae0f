//! The files that the model takes a task to change.

use super::request::Request;
use crate::agent::run::Run;
use crate::index::terms;
use crate::protocol::Form;
use anyhow::Result;
use globset::{GlobBuilder, GlobSet};

pub struct Targets {
    /// Names and globs.
    pub wanted: Vec<String>,
    wanted_set: GlobSet,
    spared_set: GlobSet,
}

impl Targets {
    pub fn of(run: &mut Run, request: &Request) -> Result<Self> {
        Ok(Self::parse(&request.detail(run, "Which files does it change?", Form::Line("Changes:".into()))?))
    }

    /// From a list between commas, where "not" marks an exception.
    pub fn parse(list: &str) -> Self {
        let items =
            list.split([',', '，']).map(|item| item.trim().trim_end_matches('.')).filter(|item| !item.is_empty());
        let (spared, wanted): (Vec<_>, Vec<_>) = items.partition(|item| item.starts_with("not "));
        Self {
            wanted_set: glob_set(wanted.iter().copied()),
            spared_set: glob_set(spared.iter().map(|item| &item[4..])),
            wanted: wanted.into_iter().map(Into::into).collect(),
        }
    }

    pub fn has(&self, name: &str) -> bool {
        self.wanted_set.is_match(name) && !self.spared_set.is_match(name)
    }

    /// The files that the task names, that are not there yet, and that it is to make.
    pub fn new_files(&self, request: &Request) -> Vec<String> {
        request.named.new_files().filter(|name| self.has(name)).cloned().collect()
    }

    /// Whether whole words of the user's own lead to the file. The model's guess or restatement is no ground for deleting it.
    pub fn are_spelt_out(&self, run: &Run, name: &str) -> bool {
        let words = |text: &str| terms(&text.replace('.', " "));
        let own = words(run.task);
        let is_in_task = |item: &&String| !words(item).is_empty() && words(item).iter().all(|word| own.contains(word));
        self.has(name) && glob_set(self.wanted.iter().filter(is_in_task).map(String::as_str)).is_match(name)
    }
}

fn glob_set<'a>(items: impl Iterator<Item = &'a str>) -> GlobSet {
    let glob = |item: &str| {
        let pattern = format!("**/{}{{,/**}}", item.trim_end_matches('/'));
        GlobBuilder::new(&pattern).case_insensitive(true).empty_alternates(true).build().ok()
    };
    GlobSet::new(items.filter_map(glob)).unwrap_or_default()
}
