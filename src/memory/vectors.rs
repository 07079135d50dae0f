//! The entries' meanings: making them, and comparing a query's with all of them.

use super::{Kind, Memory};
use anyhow::Result;
use rusqlite::{OptionalExtension, params};
use sconce_models::embedding::Role;

/// A vector has unit length, so its values are small. This spreads them over a byte.
const GAIN: f32 = 600.0;
const BATCH: usize = 256;
/// Names how vectors are made, besides by which model. Stored ones of another name are made again.
const RECIPE: &str = "1";

pub(super) fn quantize(vector: &[f32]) -> Vec<u8> {
    vector.iter().map(|value| (value * GAIN).round().clamp(-127.0, 127.0) as i8 as u8).collect()
}

impl Memory {
    fn recipe(&self) -> Option<String> {
        self.embedder.as_ref().map(|embedder| format!("{} {RECIPE}", embedder.entry.name))
    }

    /// Whether the stored vectors can be compared with new ones.
    pub(super) fn vectors_match(&self) -> Result<bool> {
        let stored = self.database.query_row("SELECT value FROM settings WHERE name = 'vectors'", [], |row| row.get(0));
        Ok(self.recipe().is_some() && stored.optional()? == self.recipe())
    }

    pub(super) fn vectors_of(&self, texts: &[&str]) -> Result<Vec<Option<Vec<u8>>>> {
        Ok(match &self.embedder {
            Some(embedder) if self.vectors_match()? => {
                embedder.embed(texts, Role::Stored)?.iter().map(|vector| Some(quantize(vector))).collect()
            }
            _ => vec![None; texts.len()],
        })
    }

    /// Makes up to `most` of the vectors that are missing, newest first, calling `progress(done, total)`.
    pub fn catch_up(&self, most: usize, mut progress: impl FnMut(usize, usize)) -> Result<()> {
        let (Some(recipe), kinds) = (self.recipe(), [Kind::Memory, Kind::Passage]) else { return Ok(()) };
        if !self.vectors_match()? {
            self.write(|| {
                for kind in kinds {
                    self.database.execute(&format!("UPDATE {} SET vector = NULL", kind.vectors_table()), [])?;
                }
                Ok(self.database.execute("INSERT OR REPLACE INTO settings VALUES ('vectors', ?)", [recipe])?)
            })?;
        }
        let mut missing = Vec::new();
        for kind in kinds {
            let select = format!("SELECT id FROM {} WHERE vector IS NULL ORDER BY id DESC", kind.vectors_table());
            for id in
                self.database.prepare(&select)?.query_map([], |row| row.get::<_, i64>(0))?.take(most - missing.len())
            {
                missing.push((kind, id?));
            }
        }
        for (index, batch) in missing.chunks(BATCH).enumerate() {
            progress(index * BATCH, missing.len());
            let text = |(_, id): &(Kind, i64)| {
                Ok(self.select("id = ?", [id])?.pop().map(|entry| entry.text).unwrap_or_default())
            };
            let texts = batch.iter().map(text).collect::<Result<Vec<_>>>()?;
            let vectors = self.vectors_of(&texts.iter().map(String::as_str).collect::<Vec<_>>())?;
            self.write(|| {
                for ((kind, id), vector) in batch.iter().zip(vectors) {
                    let update = format!("UPDATE {} SET vector = ? WHERE id = ?", kind.vectors_table());
                    self.database.prepare_cached(&update)?.execute(params![vector, id])?;
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    /// Calls `visit` with each entry that holds in `workspace`, and its similarity to `query` where both have a vector.
    pub(super) fn compare(
        &self,
        kind: Kind,
        workspace: Option<&str>,
        query: Option<&[u8]>,
        mut visit: impl FnMut(i64, Option<f32>),
    ) -> Result<()> {
        let mut statement =
            self.database.prepare_cached(&format!("SELECT id, workspace, vector FROM {}", kind.vectors_table()))?;
        let floor = self.embedder.as_ref().map_or(0.0, |embedder| embedder.entry.floor);
        let query: Vec<i16> = query.unwrap_or_default().iter().map(|byte| (*byte as i8).into()).collect();
        let mut rows = statement.query([])?;
        while let Some(row) = rows.next()? {
            if row.get_ref(1)?.as_str_or_null()?.is_none_or(|scope| holds_in(scope, workspace)) {
                let vector = row.get_ref(2)?.as_blob_or_null()?.filter(|vector| vector.len() == query.len());
                visit(
                    row.get(0)?,
                    vector.map(|vector| (dot(&query, vector) as f32 / (GAIN * GAIN) - floor) / (1.0 - floor)),
                );
            }
        }
        Ok(())
    }
}

/// What holds in a folder holds in the folders inside it.
fn holds_in(scope: &str, workspace: Option<&str>) -> bool {
    workspace.is_some_and(|workspace| std::path::Path::new(workspace).starts_with(scope))
}

fn dot(query: &[i16], stored: &[u8]) -> i32 {
    query.iter().zip(stored).map(|(one, other)| i32::from(*one) * i32::from(*other as i8)).sum()
}
