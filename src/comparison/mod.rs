//! Every difference between two documents or two tables, in words.

mod tables;
mod texts;

use crate::documents::Line;
use crate::tables::{Database, Kind, Source};
use crate::units::count;
use anyhow::Result;
use std::sync::atomic::AtomicBool;

/// `read` gives the lines of a file that is not compared as a table.
pub fn compare(files: &[Source; 2], read: impl Fn(&Source) -> Result<Vec<Line>>, stop: &AtomicBool) -> Result<String> {
    let [old, new] = files;
    let is_table = |file: &Source| crate::tables::kind_by_content(&file.path) == Some(Kind::Table);
    let differences = if files.iter().all(is_table) {
        let texts = |file: &Source| Database::open_to_export(std::slice::from_ref(file), stop)?.texts();
        let same_format = old.path.extension() == new.path.extension();
        match tables::differences(&texts(old)?, &texts(new)?, same_format) {
            // Titles, totals and notes are no part of a table.
            found if found.is_empty() && same_format => texts::differences(&read(old)?, &read(new)?),
            found => found,
        }
    } else {
        texts::differences(&read(old)?, &read(new)?)
    };
    let (old, new) = (&old.name, &new.name);
    if differences.is_empty() {
        return Ok(format!("{old} and {new} have the same content."));
    }
    let list: String = differences.iter().map(|difference| format!("\n- {difference}")).collect();
    Ok(format!("{} from {old} to {new}:{list}", count(differences.len(), "change")))
}
