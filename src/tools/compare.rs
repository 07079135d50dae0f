//! The comparison of two files, as a tool.

use super::{Action, Builtin, Data, Environment, Output, Passage, locate, read};
use crate::comparison::compare;
use crate::documents;
use crate::protocol::tool_names::COMPARE_FILES;
use crate::tables::Source;
use anyhow::Result;

/// List every change between two documents (also PDF and Word) or two tables. For code, use diff.
#[derive(serde::Deserialize, schemars::JsonSchema)]
pub struct CompareFiles {
    old: String,
    new: String,
}

impl Builtin for CompareFiles {
    const NAME: &'static str = COMPARE_FILES;

    fn prepare(self, environment: &Environment) -> Result<Action> {
        let found = [locate::readable(environment, &self.old)?, locate::readable(environment, &self.new)?];
        let touches = found.iter().flat_map(|found| found.touches.clone()).collect();
        let (files, masks) =
            (found.map(|found| Source { name: found.name, path: found.path }), environment.masks.clone());
        // A secret is known by the words around it, which a difference may not show.
        let lines = move |file: &Source| {
            let mut lines = read::extract(&file.path, &file.name)?;
            documents::mask_keys(&mut lines);
            lines.iter_mut().for_each(|line| line.text = masks.mask(&line.text, &file.name));
            Ok(lines)
        };
        let run = move |stop: &_| {
            compare(&files, lines, stop)
                .map(|text| Output { data: Data::Passages(vec![Passage::of_text("", &text)]), text })
        };
        Ok(Action { touches, ..Action::reading(run) })
    }
}
