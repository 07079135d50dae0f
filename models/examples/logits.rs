//! Writes the logits of chosen positions as raw 32-bit floats, for `benches/llama_cpp_parity.py`.
//!
//! Usage: `logits MODEL.gguf EVERY`, with token ids on standard input. Each EVERY-th token gets a row.

use sconce_models::{LoadOptions, Logits, Model, Sequence, gguf::Gguf};
use std::io::{Write, read_to_string, stdin, stdout};
use std::sync::atomic::AtomicBool;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [path, every] = arguments.as_slice() else { return Err("usage: logits MODEL.gguf EVERY < token ids".into()) };
    let tokens = read_to_string(stdin())?.split_whitespace().map(str::parse).collect::<Result<Vec<u32>, _>>()?;
    let mut model = Model::load(&Gguf::open(path.as_ref())?, &LoadOptions::default())?;
    let state = &mut model.new_state();
    for tokens in tokens.chunks(every.parse::<std::num::NonZeroUsize>()?.get()) {
        let logits = model.forward(&mut [Sequence { state, tokens, logits: Logits::Last }], &AtomicBool::new(false))?;
        stdout().write_all(bytemuck::cast_slice(logits))?;
    }
    Ok(())
}
