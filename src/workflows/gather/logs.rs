//! What logs say of a failure: their last and most severe entries, and the files that those name.

use super::{BUDGET, Evidence, named};
use crate::agent::run::Run;
use crate::documents::Place;
use crate::protocol::tool_names::{GREP, QUERY_TABLES, READ_FILE};
use crate::tables::{Kind, Value};
use crate::tools::{Data, Passage};
use crate::units::{brief, first_lines, list};
use crate::workflows::reading;
use anyhow::Result;
use serde_json::json;
use std::collections::{BTreeMap, HashSet};
use std::path::Path;

const MOST_LOGS: usize = 4;
/// The most severe first.
const SEVERITIES: [&str; 3] = [
    "'EMERG', 'PANIC', 'FATAL', 'F', 'ALERT', 'CRITICAL', 'CRIT'",
    "'SEVERE', 'ERROR', 'ERR', 'E'",
    "'WARN', 'WARNING', 'WRN', 'W'",
];
/// How many different entries of the worst kind are shown, and how many lines under the last of them.
const ENTRIES: usize = 3;
const TRACE_LINES: usize = 60;
const SHOWN_TRACE_LINES: usize = 4;
const LAST_LINES: usize = 4;
const LINE_CHARACTERS: usize = 420;
const MOST_PATHS: usize = 3;

/// The logs that the task names or is given, or else the workspace's latest.
pub fn logs(run: &Run, evidence: &Evidence) -> Vec<String> {
    let is_log = |path: &String| {
        let is_in_log_folder =
            Path::new(path).parent().is_some_and(|folder| folder.ends_with("log") || folder.ends_with("logs"));
        reading::kind(run, path).map_or(is_in_log_folder && path.ends_with(".txt"), |kind| kind == Kind::Log)
            || evidence.tables.as_ref().is_some_and(|tables| tables.kind == Kind::Log && tables.paths.contains(path))
    };
    let mut paths =
        if evidence.sources.is_empty() { run.environment().workspace.files() } else { evidence.sources.clone() };
    paths.retain(|path| {
        !path.ends_with(".json")
            && is_log(path)
            && (evidence.sources.contains(path) || !run.environment().guards(READ_FILE, path))
    });
    paths.sort_by_cached_key(|path| {
        std::cmp::Reverse(reading::path_of(run, path).metadata().and_then(|own| own.modified()).ok())
    });
    paths.truncate(MOST_LOGS);
    paths
}

pub fn add(run: &mut Run, evidence: &mut Evidence) -> Result<()> {
    let (logs, mut shown) = (logs(run, evidence), String::new());
    // Counts and common lines would only draw the eye to what is harmless.
    let tables = evidence.tables.take();
    for path in &logs {
        let lines = telling_lines(run, path)?;
        let numbered =
            lines.into_iter().map(|(number, text)| (Some(Place::Line(number)), brief(&text, LINE_CHARACTERS)));
        let passage = Passage { source: reading::title(run, path), context: String::new(), lines: numbered.collect() };
        shown += &passage.render();
        evidence.add(passage, BUDGET);
    }
    add_named_files(run, evidence, &logs, &shown)?;
    evidence.tables = tables.map(|tables| super::Tables { description: String::new(), ..tables });
    Ok(())
}

/// The last few different entries of the log's worst level, with the last one's stack trace, and what follows them at the end.
fn telling_lines(run: &mut Run, path: &str) -> Result<BTreeMap<usize, String>> {
    let Data::Schema { outline, .. } = reading::call(run, QUERY_TABLES, json!({"paths": [path]}))?.data.clone() else {
        return Ok(BTreeMap::new());
    };
    let table = outline.split(' ').nth(1).unwrap_or_default();
    let mut select = |rest: String| -> Result<Vec<(usize, String)>> {
        let query = format!("SELECT line, text FROM {table} WHERE text NOT NULL AND {rest}");
        let Data::Rows(rows) = &reading::call(run, QUERY_TABLES, json!({"paths": [path], "query": query}))?.data else {
            return Ok(Vec::new());
        };
        Ok(rows.rows.iter().filter_map(|row| Some((Value::number(&row[0])? as usize, row[1].to_string()))).collect())
    };
    let mut worst = Vec::new();
    for levels in SEVERITIES.iter().filter(|_| outline.contains(", level,")) {
        if worst.is_empty() {
            worst = select(format!("level IN ({levels}) ORDER BY line DESC LIMIT 100"))?;
        }
    }
    let mut shapes = HashSet::new();
    worst.retain(|(_, text)| shapes.insert(text.replace(|letter: char| letter.is_ascii_digit(), "")));
    worst.truncate(ENTRIES);
    let last = worst.first().map_or(0, |(number, _)| *number);
    let mut lines = BTreeMap::from_iter(worst);
    if last > 0 {
        let next_entry =
            format!("coalesce((SELECT min(line) FROM {table} WHERE line > {last} AND level NOT NULL), 1e18)");
        let trace = select(format!("line > {last} AND line < {next_entry} ORDER BY line LIMIT {TRACE_LINES}"))?;
        let ends = trace.iter().take(SHOWN_TRACE_LINES).chain(trace.iter().rev().take(SHOWN_TRACE_LINES));
        lines.extend(ends.cloned());
    }
    let most = if last > 0 { LAST_LINES } else { 3 * LAST_LINES };
    lines.extend(select(format!("line > {last} ORDER BY line DESC LIMIT {most}"))?);
    Ok(lines)
}

/// For each path in `text`: the file if it is here, what its folder holds if it is not, and the lines of other files that name it.
fn add_named_files(run: &mut Run, evidence: &mut Evidence, logs: &[String], text: &str) -> Result<()> {
    let files = run.environment().workspace.files();
    let words = text
        .lines()
        .filter(|line| !line.starts_with('[') || !line.ends_with(']'))
        .flat_map(|line| line.split(|letter: char| !letter.is_alphanumeric() && !"/._-".contains(letter)));
    let mut seen = HashSet::new();
    let paths = words.map(|word| Path::new(word.trim_matches(['.', '/']))).filter(|path| {
        let has_extension =
            path.extension().is_some_and(|own| own.as_encoded_bytes().iter().all(u8::is_ascii_alphabetic));
        has_extension
            && (path.iter().count() > 1 || files.iter().any(|file| Path::new(file).ends_with(path)))
            && seen.insert(*path)
    });
    for path in Vec::from_iter(paths.take(MOST_PATHS)) {
        let is_same = |one: &Path, other: &Path| one.ends_with(other) || other.ends_with(one);
        if let Some(file) =
            files.iter().find(|file| is_same(path, file.as_ref()) && !run.environment().guards(READ_FILE, file))
        {
            named::add_if_short(run, evidence, file)?;
            continue;
        }
        let folder = path.parent().unwrap_or(path);
        let beside =
            files.iter().filter(|file| Path::new(file).parent().is_some_and(|own| own != "" && folder.ends_with(own)));
        let names = list(beside.filter_map(|file| Path::new(file).file_name()?.to_str()), 8);
        if !names.is_empty() {
            evidence.add(Passage::of_text(folder.to_string_lossy(), &format!("This folder has only: {names}")), BUDGET);
        }
        let pattern = regex::escape(&path.file_name().unwrap_or_default().to_string_lossy());
        let entry = reading::call(run, GREP, json!({"pattern": pattern}))?;
        let Data::Matches(holders) = &entry.data else { continue };
        let is_elsewhere =
            |line: &&str| holders.iter().any(|holder| !logs.contains(holder) && line.starts_with(holder));
        let lines = Vec::from_iter(entry.result.content.lines().filter(is_elsewhere)).join("\n");
        if !lines.is_empty() {
            evidence.add(Passage::of_text("where it is named", &first_lines(&lines, MOST_PATHS)), BUDGET);
        }
    }
    Ok(())
}
