//! What the tile instructions do, in plain loops. It panics where the CPU would fault.

use super::{Config, Registers, SIDE, Sums};

type Tile = [[u8; 4 * SIDE]; SIDE];

const ZEROS: Tile = [[0; 4 * SIDE]; SIDE];

pub(crate) struct Model {
    config: Config,
    tiles: [Tile; 8],
}

impl Model {
    pub fn new(config: Config) -> Self {
        Self { config, tiles: [ZEROS; 8] }
    }

    fn load_rows(&mut self, tile: usize, bytes: &[u8], stride: usize) {
        let [rows, row_bytes] = self.config.shape(tile);
        for row in 0..rows {
            self.tiles[tile][row][..row_bytes].copy_from_slice(&bytes[row * stride..][..row_bytes]);
        }
    }

    fn add_product(&mut self, [sums, left, right]: [usize; 3], is_signed: bool) {
        self.config.check_product([sums, left, right]);
        let ([rows, depth], [_, width]) = (self.config.shape(left), self.config.shape(right));
        let (left, right) = (self.tiles[left], self.tiles[right]);
        let widen = |byte: u8| if is_signed { i32::from(byte as i8) } else { i32::from(byte) };
        for row in 0..rows {
            for (column, sum) in self.tiles[sums][row][..width].as_chunks_mut::<4>().0.iter_mut().enumerate() {
                let term = |k: usize| i32::from(left[row][k] as i8) * widen(right[k / 4][4 * column + k % 4]);
                *sum = i32::from_le_bytes(*sum).wrapping_add((0..depth).map(term).sum()).to_le_bytes();
            }
        }
    }
}

impl Registers for Model {
    fn zero<const TILE: usize>(&mut self) {
        self.tiles[TILE] = ZEROS;
    }

    fn load<const TILE: usize>(&mut self, bytes: &[u8], stride: usize) {
        self.load_rows(TILE, bytes, stride);
    }

    fn store<const TILE: usize>(&mut self, out: &mut Sums) {
        out.0 = bytemuck::cast(self.tiles[TILE]);
    }

    fn dot<const SUMS: usize, const LEFT: usize, const RIGHT: usize>(&mut self, is_signed: bool) {
        self.add_product([SUMS, LEFT, RIGHT], is_signed);
    }
}
