//! Measures how fast the pool's threads read main memory, which bounds decoding.

use crate::Cpu;
use crate::memory::Region;
use crate::simd::{Simd, dispatch, prefetch};
use std::time::Instant;

const CHUNK: usize = 1 << 20;

impl Cpu {
    /// Bytes a second: the best over several ways of streaming through a buffer of about `bytes`.
    pub fn read_bandwidth(&mut self, bytes: usize) -> std::io::Result<f64> {
        let chunks = (bytes / CHUNK).max(1);
        let mut buffer = Region::new(chunks * CHUNK)?;
        self.pool.for_chunks(&mut buffer, CHUNK, |_, chunk, _| chunk.fill(1));
        let (isa, mut best) = (self.isa, 0f64);
        for streams in [1, 2, 4, 8].repeat(3) {
            let start = Instant::now();
            self.pool.run(chunks, |piece, _| {
                dispatch!(isa, s => read(s, &buffer[piece.start * CHUNK..piece.end * CHUNK], streams));
            });
            best = best.max(buffer.len() as f64 / start.elapsed().as_secs_f64());
        }
        Ok(best)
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
