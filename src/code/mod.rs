//! What the harness knows of source text, so that a model has to write only the new code. All of it is pure: text in,
//! text out.

mod addition;
mod check;
mod exports;
pub mod failing;
pub mod imports;
pub mod indent;
mod merge;
mod mutants;
mod parts;
mod patch;
mod piece;
pub mod relevance;
pub mod rename;
pub mod replace;
mod retyping;
mod source;
#[cfg(test)]
mod tests;
pub mod values;

pub use check::{check, check_still_parses};
pub use exports::export_from;
pub use merge::{Reply, class_named_in, moved};
pub use mutants::mutants;
pub use parts::{Part, is_function, parts};
pub use patch::{Patch, pattern as patch_pattern};
pub use piece::{Piece, Unchanged};
pub use retyping::{changed_definitions, changed_lines, essence, is_mostly_gone};
pub use source::{Source, code_names, words};
