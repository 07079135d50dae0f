//! Makes files from tables and logs with SQL, so that no row passes through the model.

use super::steps::Order;
use crate::agent::run::Run;
use crate::files::{self, ScratchFolder};
use crate::protocol::Form;
use crate::stage::{New, Stage};
use crate::tables::{self, Database, Exported};
use crate::tools::Original;
use crate::units::{count, first_lines};
use crate::workflows::attempt::{self, Choice, Fault, Job, Verdict};
use crate::workflows::gather::{Evidence, Tables};
use crate::workflows::outcome::{Action, Outcome};
use crate::workflows::proposal::Proposal;
use crate::workflows::reading::{self, unchanged};
use crate::workflows::request::Request;
use crate::workflows::targets::Targets;
use anyhow::Result;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const TABLE_JOBS: [&str; 5] =
    ["sorts the rows", "removes rows", "adds a column", "changes cells", "does something else"];

struct Export<'a> {
    request: &'a Request,
    tables: &'a Tables,
    database: Database,
    folder: Arc<ScratchFolder>,
    written: usize,
    /// The file that is being made.
    output: String,
}

struct Written {
    query: String,
    file: PathBuf,
    exported: Exported,
}

impl Job for Export<'_> {
    type Candidate = String;
    type Made = Written;

    fn votes(&self) -> usize {
        2
    }

    fn sample(&mut self, run: &mut Run, round: usize, faults: &[Fault]) -> Result<Option<Vec<String>>> {
        let purpose = Some(format!("Give the rows of {}.", self.output));
        let order = Order { request: self.request, tables: self.tables, purpose, may_reason: true };
        Ok(order.sample(run, round, faults)?.map(|all| all.iter().map(ToString::to_string).collect()))
    }

    fn run(&mut self, run: &mut Run, query: &String) -> Result<Verdict<Written>> {
        self.written += 1;
        let extension = Path::new(&self.output).extension().unwrap_or_default();
        let file = self.folder.path().join(self.written.to_string()).with_extension(extension);
        let cause = match self.database.export(query, &file, run.stop) {
            Ok(exported) if exported.rows > 0 => {
                return Ok(Verdict::Sound(Written { query: query.clone(), file, exported }));
            }
            Ok(_) => "the query finds nothing".into(),
            Err(error) => format!("the query fails ({error:#})"),
        };
        Ok(Verdict::Failed(Fault { attempt: query.clone(), cause }))
    }

    /// The order counts if the file is replaced, or if both queries set one.
    fn agree(&self, one: &Written, other: &Written) -> bool {
        let is_ordered =
            [one, other].iter().all(|own| own.query.contains("ORDER BY")) || self.tables.paths.contains(&self.output);
        one.exported.fingerprint == other.exported.fingerprint
            && (!is_ordered || one.exported.columns == other.exported.columns)
    }

    fn show(&self, written: &Written) -> String {
        first_lines(&written.report(&self.output).join("\n"), 2)
    }
}

impl Written {
    fn report(&self, output: &str) -> Vec<String> {
        let notes = self.exported.doubts.iter().map(|doubt| format!("Note: {doubt}."));
        [format!("{output} has {}, from: {}", count(self.exported.rows, "row"), self.query)]
            .into_iter()
            .chain(notes)
            .collect()
    }
}

/// `None` if the task changes no file.
pub fn to_files(run: &mut Run, request: &Request, evidence: &Evidence) -> Result<Option<Outcome>> {
    if !request.is_change && (!request.named.has_new_file() || evidence.tables.is_none()) {
        return Ok(None);
    }
    let targets = Targets::of(run, request)?;
    let (outputs, needs_script) = (targets.new_files(request), Ok(Some(Outcome::NeedsMore(Action::Script))));
    if outputs.is_empty() && !request.is_change {
        return Ok(None);
    }
    let is_data = |tables: &&Tables| tables.paths.iter().all(|path| tables::kind(path.as_ref()).is_some());
    let Some(tables) = evidence.tables.as_ref().filter(is_data) else { return needs_script };
    let database = Database::open_to_export(&reading::sources(run, &tables.paths), run.stop)?;
    let mut export = Export {
        request,
        tables,
        database,
        folder: Arc::new(ScratchFolder::new()?),
        written: 0,
        output: String::new(),
    };
    let changed = Vec::from_iter(tables.paths.iter().filter(|path| targets.has(path)));
    let proposal = match &changed[..] {
        [_, ..] if outputs.is_empty() && changed.iter().all(|path| tables::is_delimited(path.as_ref())) => {
            export.in_place(run, &changed)?
        }
        _ if outputs.is_empty() || !outputs.iter().all(|name| tables::can_export(name.as_ref())) => None,
        _ => export.new_files(run, &outputs)?,
    };
    proposal.map_or(needs_script, |proposal| proposal.apply(run).map(Some))
}

impl Export<'_> {
    /// `None` if the queries don't agree on one of the `outputs`.
    fn new_files(&mut self, run: &mut Run, outputs: &[String]) -> Result<Option<Proposal>> {
        let mut proposal = Proposal::new(Stage { folder: Some(Arc::clone(&self.folder)), ..unchanged(run) });
        let mut fingerprints = Vec::new();
        for output in outputs {
            self.output.clone_from(output);
            let Choice::Made(winner) = attempt::attempt(run, self)? else { return Ok(None) };
            // Two outputs with the same rows show that the model has not told them apart.
            if fingerprints.contains(&winner.exported.fingerprint) {
                return Ok(None);
            }
            fingerprints.push(winner.exported.fingerprint);
            if let Some(object) = tables::as_one_object(&winner.file)
                && self.request.is(
                    run,
                    "Is the JSON one object that maps keys to values, or a list?",
                    ["one object", "a list"],
                )?
            {
                std::fs::write(&winner.file, object + "\n")?;
            }
            proposal.report.extend(winner.report(output));
            proposal.stage.replace(&run.environment().workspace.resolve(output)?, New::CopyOf(winner.file));
        }
        Ok(Some(proposal))
    }

    /// Changes all rows of all these tables in their own files. `None` if that can't be done for one of them.
    fn in_place(&mut self, run: &mut Run, paths: &[&String]) -> Result<Option<Proposal>> {
        let job = self.request.detail(run, "What does it do to the table?", Form::choice("It", &TABLE_JOBS))?;
        let mut proposal = Proposal::new(unchanged(run));
        for path in paths {
            let Ok(original) = Original::of(run.environment(), path) else { return Ok(None) };
            let Some(written) = self.replacement(run, path, &original, &job)? else { return Ok(None) };
            if original.write(&mut proposal.stage, files::read_text(&written.file)?.replace("\r\n", "\n")).is_err() {
                return Ok(None);
            }
            proposal.report.extend(written.report(path));
        }
        Ok(Some(proposal))
    }

    /// `None` if no query does that kind of `job`, or if writing the rows out again would lose a title or a row of totals.
    fn replacement(&mut self, run: &mut Run, path: &str, original: &Original, job: &str) -> Result<Option<Written>> {
        let [sorts, removes, widens, changes, _] = TABLE_JOBS;
        self.output = path.into();
        let all_rows = format!("SELECT * FROM {}", self.database.table_of(path).unwrap_or_default());
        let Verdict::Sound(whole) = self.run(run, &all_rows)? else { return Ok(None) };
        let (copy, text) = (files::read_text(&whole.file)?, original.text.as_deref().unwrap_or_default());
        let is_whole = copy.trim_end().lines().eq(text.trim_end().lines());
        if !is_whole || ![sorts, removes, widens, changes].contains(&job) {
            return Ok(None);
        }
        let Choice::Made(winner) = attempt::attempt(run, self)? else { return Ok(None) };
        let (new, old) = (&winner.exported, &whole.exported);
        let kept_columns = new.columns.iter().zip(&old.columns).filter(|(new, old)| new == old).count();
        let does_the_job = if job == widens {
            new.header.len() > old.header.len() && kept_columns == old.header.len()
        } else if new.header != old.header || new.columns == old.columns {
            false
        } else if job == sorts {
            new.fingerprint == old.fingerprint
        } else if job == removes {
            new.rows < old.rows && new.computed == 0
        } else {
            new.rows == old.rows && new.computed > 0 && (kept_columns > 0 || old.header.len() == 1)
        };
        Ok(does_the_job.then_some(winner))
    }
}
