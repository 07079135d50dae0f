//! Measures how fast the pool's threads read main memory, which bounds decoding.

use crate::Cpu;
use crate::memory::Region;
use crate::simd::{Simd, dispatch, prefetch};
use std::time::Instant;

const CHUNK: usize = 1 << 20;

impl Cpu {
    /// Bytes a second: the median of five passes over a buffer of about `bytes`, read in the best way.
    pub fn read_bandwidth(&mut self, bytes: usize) -> std::io::Result<f64> {
        let chunks = (bytes / CHUNK).max(1);
        let mut buffer = Region::new(chunks * CHUNK)?;
        self.pool.for_chunks(&mut buffer, CHUNK, |_, chunk, _| chunk.fill(1));
        let isa = self.isa;
        let mut pass = |streams: usize| {
            let start = Instant::now();
            self.pool.run(chunks, |piece, _| {
                dispatch!(isa, s => read(s, &buffer[piece.start * CHUNK..piece.end * CHUNK], streams));
            });
            buffer.len() as f64 / start.elapsed().as_secs_f64()
        };
        let median = |streams: usize| {
            let mut rates = [streams; 5].map(&mut pass);
            rates.sort_by(f64::total_cmp);
            rates[2]
        };
        Ok([1, 2, 4].map(median).into_iter().fold(0.0, f64::max))
    }
}

#[inline(always)]
fn read<S: Simd>(s: S, bytes: &[u8], streams: usize) {
    let span = bytes.len() / streams;
    let mut seen = s.splat(0);
    for at in (0..span).step_by(64) {
        for stream in 0..streams {
            let line = &bytes[stream * span + at..];
            prefetch(line.as_ptr().wrapping_add(2048));
            seen = s.or(seen, s.load(line));
        }
    }
    std::hint::black_box(seen);
}
