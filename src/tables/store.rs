//! The temporary database that files are loaded into.

use super::cells::numbers::Mark;
use super::cells::plan::{Plan, Planner};
use super::cells::profile::Profile;
use super::cells::{Cell, Convention, Form};
use super::names::Names;
use super::schema::{CELLS, Column, Table, Type};
use super::{Kind, Value};
use anyhow::{Context, Result, ensure};
use rusqlite::Connection;
use rusqlite::types::Null;
use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use tempfile::TempDir;

/// SQLite allows 2,000 columns, and each of a file's columns may get a companion.
pub const MOST_COLUMNS: usize = 900;
const SETTINGS: &str =
    "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA temp_store = FILE; PRAGMA cache_size = -48000;";

/// Is called with each row's cells.
pub type Visit<'a> = &'a mut dyn FnMut(&[Cell]) -> Result<()>;
pub type Row = Vec<(String, Form)>;

/// Rows that can be read more than once, so that a large file need not be held in memory.
pub trait Records {
    fn each(&self, visit: Visit) -> Result<()>;
}

pub fn visit_row(row: &Row, visit: Visit) -> Result<()> {
    visit(&Vec::from_iter(row.iter().map(|(written, form)| Cell::new(written, *form))))
}

impl Records for Vec<Row> {
    fn each(&self, visit: Visit) -> Result<()> {
        self.iter().try_for_each(|row| visit_row(row, visit))
    }
}

/// All that is known about a table before its columns are typed.
#[derive(Default)]
pub struct Draft {
    /// What the table is named after.
    pub title: String,
    pub file: String,
    pub kind: Kind,
    pub separator: Option<u8>,
    pub header: Row,
    /// The columns that are text whatever they hold.
    pub text_columns: Vec<usize>,
    pub doubts: Vec<String>,
}

#[derive(Default)]
pub struct Pool {
    profiles: HashMap<Vec<String>, Vec<Profile>>,
    /// Whether it has the values of all tables.
    pub is_full: bool,
}

pub struct Store<'a> {
    pub connection: Connection,
    pub tables: Vec<Table>,
    pub names: Names,
    pub copies: Vec<TempDir>,
    /// Whether each column has a hidden one beside it, with its cells as they were written.
    pub keeps_cells: bool,
    /// If tables with the same header are to be read alike, the values that each header has had so far.
    pub pool: Option<Pool>,
    /// The offset from UTC in which times are given.
    zone: Option<i32>,
    pub stop: &'a AtomicBool,
}

impl<'a> Store<'a> {
    pub fn new(keeps_cells: bool, stop: &'a AtomicBool) -> Result<Self> {
        // An empty name gives a database that spills into a temporary file, which is gone even after a crash.
        let connection = Connection::open("")?;
        connection.execute_batch(SETTINGS)?;
        // All cells are equal, so that they have no say in which rows are distinct.
        connection.create_collation("cell", |_, _| std::cmp::Ordering::Equal)?;
        Ok(Self {
            connection,
            tables: Vec::new(),
            names: Names::default(),
            copies: Vec::new(),
            keeps_cells,
            pool: None,
            zone: None,
            stop,
        })
    }

    pub fn check_not_stopped(&self) -> Result<()> {
        ensure!(!self.stop.load(Ordering::Relaxed), "loading was stopped");
        Ok(())
    }

    /// Reads the records twice: once to type the columns, and once to fill them.
    pub fn add(&mut self, draft: Draft, records: &dyn Records) -> Result<()> {
        ensure!(
            draft.header.len() <= MOST_COLUMNS,
            "it has more than {MOST_COLUMNS} columns; keep those that you need"
        );
        let position = if draft.kind == Kind::Log { "line" } else { "row" };
        let plans = self.plan(&draft, position, records)?;
        let name = self.names.table(&draft.title);
        let mut definitions = vec![format!("{position} {}", Type::Position.sql())];
        definitions.extend(plans.iter().map(|plan| format!("{} {}", plan.column.name, plan.column.kind.sql())));
        if self.keeps_cells {
            let names = [position].into_iter().chain(plans.iter().map(|plan| plan.column.name.as_str()));
            definitions.extend(names.map(|name| format!("{name}{CELLS} TEXT COLLATE cell")));
        }
        self.connection.execute_batch(&format!("BEGIN; CREATE TABLE {name} ({})", definitions.join(", ")))?;
        let row_count = Some(self.fill(&name, &plans, records)?);
        self.connection.execute_batch("COMMIT")?;

        let has_decimal_commas = plans.iter().any(|plan| plan.column.kind == Type::Real && plan.mark == Mark::Comma);
        let mut columns = vec![Column::new(position.into(), Type::Position)];
        columns.extend(plans.into_iter().map(|plan| plan.column));
        let Draft { file, kind, doubts, separator, .. } = draft;
        self.tables.push(Table { name, file, kind, columns, row_count, doubts, separator, has_decimal_commas });
        Ok(())
    }

    fn profiles(&mut self, draft: &Draft, records: &dyn Records) -> Result<Vec<Profile>> {
        let titles = Vec::from_iter(draft.header.iter().map(|(title, _)| title.trim().to_lowercase()));
        let pooled = self.pool.as_ref().and_then(|pool| pool.profiles.get(&titles)).cloned();
        let mut profiles = pooled.unwrap_or_else(|| vec![Profile::default(); titles.len()]);
        if self.pool.as_ref().is_some_and(|pool| pool.is_full) {
            return Ok(profiles);
        }
        records.each(&mut |cells| {
            for (index, (profile, cell)) in profiles.iter_mut().zip(cells).enumerate() {
                if draft.text_columns.contains(&index) {
                    profile.words += usize::from(!cell.text.is_empty());
                } else {
                    profile.add(*cell);
                }
            }
            self.check_not_stopped()
        })?;
        self.pool.iter_mut().for_each(|pool| _ = pool.profiles.insert(titles.clone(), profiles.clone()));
        Ok(profiles)
    }

    fn plan(&mut self, draft: &Draft, position: &str, records: &dyn Records) -> Result<Vec<Plan>> {
        let profiles = self.profiles(draft, records)?;
        // The file's own columns are named first, so that a companion never takes the name of one.
        let mut names = Names::default();
        names.unique(position);
        let mut kept = Vec::new();
        for (index, ((title, _), profile)) in draft.header.iter().zip(&profiles).enumerate() {
            let is_empty = profile.values() + profile.missing == 0;
            if !is_empty || (!title.trim().is_empty() && draft.kind == Kind::Table) {
                kept.push((index, names.column(title.trim(), kept.len() + 1)));
            }
        }
        let planner = Planner::new(&profiles, Convention::of(draft.separator), &mut self.zone);
        let mut plans = Vec::new();
        for (index, name) in kept {
            let mut own = planner.plan(index, &name, &profiles[index], &mut names);
            own[0].column.title = Some(draft.header[index].clone());
            plans.extend(own);
        }
        Ok(plans)
    }

    fn fill(&self, table: &str, plans: &[Plan], records: &dyn Records) -> Result<usize> {
        let marks = ", ?".repeat(plans.len());
        let cell_marks = if self.keeps_cells { format!(", ''{marks}") } else { String::new() };
        let mut insert = self.connection.prepare(&format!("INSERT INTO {table} VALUES (NULL{marks}{cell_marks})"))?;
        let mut count = 0;
        records.each(&mut |cells| {
            for (index, plan) in plans.iter().enumerate() {
                let cell = cells.get(plan.source).copied().unwrap_or_default();
                if self.keeps_cells {
                    let is_copy = plan.column.title.is_some() || plan.column.kind.is_text();
                    insert.raw_bind_parameter(
                        plans.len() + index + 1,
                        if is_copy { cell.stored() } else { String::new() },
                    )?;
                }
                match plan.convert(cell) {
                    Value::Null => insert.raw_bind_parameter(index + 1, Null)?,
                    Value::Integer(number) => insert.raw_bind_parameter(index + 1, number)?,
                    Value::Real(number) => insert.raw_bind_parameter(index + 1, number)?,
                    Value::Text(text) => insert.raw_bind_parameter(index + 1, text.as_str())?,
                }
            }
            insert.raw_execute().context("it can't be copied to the temporary folder; free some space there")?;
            count += 1;
            self.check_not_stopped()
        })?;
        Ok(count)
    }
}
