//! Writes a query's rows to a table or a chart, as a tool.

use super::{Action, Builtin, Environment, locate};
use crate::charts::{self, Chart, Mark};
use crate::config::{Allow, Touch};
use crate::files::ScratchFolder;
use crate::protocol::tool_names::{QUERY_TABLES, SAVE_QUERY, WRITE_FILE};
use crate::stage::{New, Stage};
use crate::tables::{self, Database, Source};
use crate::units::count;
use anyhow::{Result, ensure};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

/// Write all rows of a query_tables query to a new file, with cells as their source has them. An .svg or .png is a chart
/// of the other columns over the first.
#[derive(serde::Deserialize, schemars::JsonSchema)]
pub struct SaveQuery {
    #[schemars(length(min = 1, max = 8))]
    paths: Vec<String>,
    query: String,
    to: String,
    chart: Option<Mark>,
    title: Option<String>,
}

impl Builtin for SaveQuery {
    const NAME: &'static str = SAVE_QUERY;
    const NEEDS: Allow = Allow::Edit;

    fn prepare(self, environment: &Environment) -> Result<Action> {
        let (target, mut sources) = (environment.workspace.resolve(&self.to)?, Vec::new());
        ensure!(target.symlink_metadata().is_err(), "{} exists already", self.to);
        let is_chart = charts::is_picture(&target);
        ensure!(
            is_chart || tables::can_export(&target),
            "it writes only .csv, .tsv, .json, .jsonl, .xlsx, .md, .txt, .svg and .png"
        );
        for name in self
            .paths
            .iter()
            .map(|given| locate::matching(&environment.workspace, given))
            .collect::<Result<Vec<_>>>()?
            .concat()
        {
            let found = locate::readable(environment, &name)?;
            // The rows are read before anything is approved.
            ensure!(!environment.guards(QUERY_TABLES, &found.name), "{name} is guarded, so its rows can't be copied");
            sources.push(Source { name: found.name, path: found.path });
        }
        let (stop, folder) = (AtomicBool::new(false), Arc::new(ScratchFolder::new()?));
        let file = folder.path().join("rows").with_extension(target.extension().unwrap_or_default());
        let (rows, doubts) = if is_chart {
            let rows = Database::open(&sources, &stop)?.query(&self.query, "", charts::MOST_POINTS, &stop)?;
            let chart = Chart::new(self.chart.unwrap_or(Mark::Bars), &self.title.unwrap_or_default(), &rows)?;
            std::fs::write(&file, chart.picture(&target)?)?;
            (rows.rows.len(), rows.doubts)
        } else {
            let exported = Database::open_to_export(&sources, &stop)?.export(&self.query, &file, &stop)?;
            (exported.rows, exported.doubts)
        };
        let mut stage = Stage { folder: Some(folder), ..Stage::new(&environment.workspace) };
        stage.replace(&target, New::CopyOf(file));
        let mut touches = stage.touches()?;
        touches.extend(sources.iter().flat_map(|source| environment.workspace.touched(&source.name, Touch::Read)));
        let notes: String = doubts.iter().map(|doubt| format!("\n[Note: {doubt}.]")).collect();
        let result = format!("Wrote {} to {}.{notes}", count(rows, "row"), self.to);
        Ok(Action { acts_as: vec![SAVE_QUERY, WRITE_FILE], ..Action::staged(environment, stage, touches, result) })
    }
}
