//! Writes a model of one of the shapes in `shapes.toml`, with random weights, for other engines to read.
//!
//! Usage: `random_model NAME QUANT FILE`.

use sconce_models::random::RandomModel;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [name, quantization, path] = arguments.as_slice() else {
        return Err("usage: random_model NAME QUANT FILE".into());
    };
    Ok(RandomModel::named(name).ok_or("there is no such shape")?.write(path.as_ref(), quantization.parse()?)?)
}
