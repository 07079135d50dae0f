//! Weight files, tokenizers, architectures, model state and back ends.
//! This crate is internal to Sconce and has no stable API.

mod backend;
pub mod catalog;
pub mod convert;
mod error;
pub mod gguf;
mod llama;
mod model;
mod profile;
mod state;
pub mod tokenizer;

pub use backend::Device;
pub use error::{Error, Result};
pub use llama::Shape;
pub use model::{LoadOptions, Model};
pub use profile::Profile;
pub use sconce_kernels::{CacheType, DType, Isa, PAGE_TOKENS};
pub use state::{Logits, Sequence, State};
