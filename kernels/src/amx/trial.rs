//! A quick check of one instruction set against another, before a model is trusted to it.

use super::SIDE;
use crate::{Arena, Cpu, DType, Isa};
use std::io;

const ROWS: usize = 32;
const COLUMNS: usize = 512;

impl Isa {
    /// Whether both give the same bits for a small product, with one type of each block size.
    pub fn agrees_with(self, other: Self) -> bool {
        [DType::Q4_K, DType::Q8_0].into_iter().all(|dtype| match (product(self, dtype), product(other, dtype)) {
            (Ok(one), Ok(other)) => one == other,
            _ => false,
        })
    }
}

fn product(isa: Isa, dtype: DType) -> io::Result<Vec<f32>> {
    // Without this bit, any two bytes are a finite scale.
    let byte = |at: usize| (at * at % 251) as u8 & !0x40;
    let fill = |start: usize, out: &mut [u8]| {
        out.iter_mut().zip(start..).for_each(|(out, at)| *out = byte(at));
        Ok(())
    };
    let mut cpu = Cpu::new(isa, 1)?;
    let matrix = cpu.pack(&mut Arena::new(0)?, dtype, [ROWS, COLUMNS], fill)?;
    let input: Vec<f32> = (0..2 * SIDE * COLUMNS).map(|at| (at as f32).sin()).collect();
    let mut out = vec![0.0; 2 * SIDE * ROWS];
    cpu.linear(&input, [(&matrix, &mut out)]);
    Ok(out)
}
