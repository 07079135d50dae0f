//! The kernels alone, on every instruction set of this CPU. Arguments keep the rows that contain all of them:
//!
//!     cargo bench --bench kernels -- avx2 Q4_K

use sconce_kernels::{Arena, Attend, CacheType, Cpu, DType, Isa, KvCache, KvShape, default_threads};
use std::io::Result;
use std::time::Instant;

/// Each pass streams this much from memory, as a model's does.
const STREAMED_BYTES: usize = 256 << 20;
const SHAPE: [usize; 2] = [4096, 2048];
const TOKENS: [usize; 5] = [1, 2, 4, 8, 512];
const DEPTH: usize = 4096;

fn main() -> Result<()> {
    let filters: Vec<String> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let wanted = |label: &str| filters.iter().all(|filter| label.contains(filter));
    println!("G multiply-adds a second for {TOKENS:?} tokens a pass, then GB/s for one token");
    for isa in Isa::available().into_iter().chain(Isa::amx()) {
        let cpu = &mut Cpu::new(isa, default_threads())?;
        for dtype in DType::ALL {
            let label = format!("{isa:12} matmul {dtype}", isa = isa.name());
            if wanted(&label) {
                report(&label, matmul(cpu, dtype)?);
            }
        }
        for (cache_type, heads, group) in [(CacheType::F16, 5, 3), (CacheType::F16, 32, 1), (CacheType::Q8, 5, 3)] {
            let label = format!("{isa:12} attention {cache_type:?} {heads}x{group}", isa = isa.name());
            if wanted(&label) {
                report(&label, attention(cpu, cache_type, heads, group)?);
            }
        }
    }
    Ok(())
}

/// Multiply-adds a second for each token count, and the bytes read for each multiply-add of one token.
type Rates = ([f64; TOKENS.len()], f64);

fn report(label: &str, (rates, bytes): Rates) {
    let columns: String = rates.iter().map(|rate| format!("{:7.0}", rate / 1e9)).collect();
    println!("{label:32}{columns}{:8.1}", rates[0] * bytes / 1e9);
}

/// The best of several runs, since noise only ever slows one down. Long passes get through fewer of the `parts`.
fn rate(tokens: usize, parts: usize, products: usize, mut run: impl FnMut(usize)) -> f64 {
    let parts = if tokens > 8 { parts.min(4) } else { parts };
    let mut once = || {
        let start = Instant::now();
        (0..parts).for_each(&mut run);
        (tokens * parts * products) as f64 / start.elapsed().as_secs_f64()
    };
    (0..7).map(|_| once()).fold(0.0, f64::max)
}

fn values(len: usize) -> Vec<f32> {
    (0..len).map(|index| (index as f32 * 0.37).sin()).collect()
}

fn matmul(cpu: &mut Cpu, dtype: DType) -> Result<Rates> {
    let (bytes, arena) = (SHAPE[0] * dtype.row_bytes(SHAPE[1]), &mut Arena::new(STREAMED_BYTES)?);
    // As part of a float of any width, this byte gives an ordinary number.
    let fill = |_: usize, out: &mut [u8]| {
        out.fill(0x2c);
        Ok(())
    };
    let matrices =
        (0..STREAMED_BYTES / bytes).map(|_| cpu.pack(arena, dtype, SHAPE, fill)).collect::<Result<Vec<_>>>()?;
    let rates = TOKENS.map(|tokens| {
        let (input, mut out) = (values(tokens * SHAPE[1]), vec![0.0; tokens * SHAPE[0]]);
        rate(tokens, matrices.len(), SHAPE[0] * SHAPE[1], |index| cpu.linear(&input, [(&matrices[index], &mut out)]))
    });
    Ok((rates, bytes as f64 / (SHAPE[0] * SHAPE[1]) as f64))
}

fn attention(cpu: &mut Cpu, cache_type: CacheType, heads: usize, group: usize) -> Result<Rates> {
    let one_layer = KvShape { heads, head_dim: 64, cache_type };
    let bytes = one_layer.page_bytes() * DEPTH / sconce_kernels::PAGE_TOKENS;
    let (layers, width) = (STREAMED_BYTES / bytes, heads * one_layer.head_dim);
    let mut cache = KvCache::new(&vec![one_layer; layers]);
    cache.reserve(0..DEPTH + 256)?;
    let (input, mut out) = (values((DEPTH + 256) * width * group), vec![0.0; (DEPTH + 256) * width * group]);
    let mut attend = |layer: usize, start: usize, tokens: usize| {
        let (new, len) = (&input[..tokens * width], tokens * width * group);
        cpu.store(&mut cache, layer, start, new, new);
        let attend = Attend { layer, start, heads: heads * group, scale: 0.125, window: usize::MAX, sinks: &[] };
        cpu.attention(&cache, attend, &input[..len], &mut out[..len]);
    };
    (0..layers).for_each(|layer| attend(layer, 0, DEPTH + 256));
    let products = 2 * DEPTH * width * group;
    // The new tokens straddle the depth, so that on average they see that many positions.
    let rates = TOKENS.map(|tokens| rate(tokens, layers, products, |layer| attend(layer, DEPTH - tokens / 2, tokens)));
    Ok((rates, bytes as f64 / products as f64))
}
