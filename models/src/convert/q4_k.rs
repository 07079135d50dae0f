//! Rounds weights to Q4_K. Candle has a quantizer as good, but it makes a first run wait minutes;
//! this one fits a block's eight groups side by side, one to a vector lane.

use half::f16;
use std::array::from_fn;

const GROUPS: usize = 8;
const GROUP: usize = 32;

type Lanes = [f32; GROUPS];

/// For each group, `weight = scale * code - min`.
#[derive(Clone, Copy)]
struct Fit {
    scale: Lanes,
    min: Lanes,
}

/// The best fit so far for each group.
struct Best {
    fit: Fit,
    error: Lanes,
}

impl Best {
    fn new(fit: Fit) -> Self {
        Self { fit, error: [f32::INFINITY; GROUPS] }
    }

    fn offer(&mut self, fit: Fit, error: Lanes) {
        for (g, error) in error.into_iter().enumerate() {
            if error < self.error[g] {
                (self.fit.scale[g], self.fit.min[g], self.error[g]) = (fit.scale[g], fit.min[g], error);
            }
        }
    }
}

/// A block's weights by place in the group, and how much an error in each counts.
struct Block {
    values: [Lanes; GROUP],
    importance: [Lanes; GROUP],
}

pub(super) fn encode(values: &[f32]) -> Vec<u8> {
    values.as_chunks::<{ GROUPS * GROUP }>().0.iter().flat_map(|values| Block::new(values).encode()).collect()
}

fn ratio(a: f32, b: f32) -> f32 {
    if b > 0.0 { a / b } else { 0.0 }
}

/// Rounds to a whole number from 0 to `most`. Adding 2^23 drops the fraction without a library call.
fn nearest(value: f32, most: f32) -> f32 {
    value.clamp(0.0, most) + 8_388_608.0 - 8_388_608.0
}

impl Block {
    fn new(weights: &[f32; GROUPS * GROUP]) -> Self {
        let values: [Lanes; GROUP] = from_fn(|i| from_fn(|g| weights[g * GROUP + i]));
        let rms: Lanes = from_fn(|g| (values.iter().map(|row| row[g] * row[g]).sum::<f32>() / GROUP as f32).sqrt());
        Self { values, importance: values.map(|row| from_fn(|g| rms[g] + row[g].abs())) }
    }

    fn codes(&self, fit: &Fit) -> [Lanes; GROUP] {
        let gain = fit.scale.map(|scale| ratio(1.0, scale));
        from_fn(|i| from_fn(|g| nearest((self.values[i][g] + fit.min[g]) * gain[g], 15.0)))
    }

    /// The weighted sum of `term(place, group)` over each group.
    fn sum(&self, term: impl Fn(usize, usize) -> f32) -> Lanes {
        (0..GROUP).fold([0.0; GROUPS], |sum, i| from_fn(|g| sum[g] + self.importance[i][g] * term(i, g)))
    }

    fn error(&self, fit: &Fit, codes: &[Lanes; GROUP]) -> Lanes {
        self.sum(|i, g| (fit.scale[g] * codes[i][g] - fit.min[g] - self.values[i][g]).powi(2))
    }

    /// Spreads each group's range over a little more or less than the 15 steps, and takes the
    /// least-squares line through whichever codes result.
    fn search(&self) -> Fit {
        let min: Lanes = from_fn(|g| -self.values.iter().map(|row| row[g]).fold(0.0, f32::min));
        let range: Lanes = from_fn(|g| min[g] + self.values.iter().map(|row| row[g]).fold(f32::MIN, f32::max));
        let (total, sum_x) = (self.sum(|_, _| 1.0), self.sum(|i, g| self.values[i][g]));
        let mut best = Best::new(Fit { scale: range.map(|range| range / 15.0), min });
        for tenths in 140..=160 {
            let mut fit = Fit { scale: range.map(|range| range * 10.0 / tenths as f32), min };
            let codes = self.codes(&fit);
            let (sum_c, sum_cc) = (self.sum(|i, g| codes[i][g]), self.sum(|i, g| codes[i][g] * codes[i][g]));
            let sum_cx = self.sum(|i, g| codes[i][g] * self.values[i][g]);
            for g in 0..GROUPS {
                // The format has no negative min.
                let determinant = total[g] * sum_cc[g] - sum_c[g] * sum_c[g];
                fit.min[g] = ratio(sum_c[g] * sum_cx[g] - sum_cc[g] * sum_x[g], determinant).max(0.0);
                fit.min[g] = if sum_cc[g] > 0.0 { fit.min[g] } else { min[g] };
                fit.scale[g] = ratio(sum_cx[g] + fit.min[g] * sum_c[g], sum_cc[g]);
            }
            best.offer(fit, self.error(&fit, &codes));
        }
        best.fit
    }

    fn encode(&self) -> [u8; 144] {
        let ideal = self.search();
        let units = [ideal.scale, ideal.min].map(|all| f16::from_f32(all.into_iter().fold(0.0, f32::max) / 63.0));
        let [scale_unit, min_unit] = units.map(f16::to_f32);
        // Scale and min are rounded to six bits, and their errors can cancel, so neighbours are tried too.
        let mut best = Best::new(ideal);
        for (up, over) in [0.0, -1.0, 1.0].into_iter().flat_map(|up| [(up, 0.0), (up, -1.0), (up, 1.0)]) {
            let scale = ideal.scale.map(|scale| scale_unit * nearest(ratio(scale, scale_unit) + up, 63.0));
            let fit = Fit { scale, min: ideal.min.map(|min| min_unit * nearest(ratio(min, min_unit) + over, 63.0)) };
            best.offer(fit, self.error(&fit, &self.codes(&fit)));
        }
        let six_bits = |all: Lanes, unit: f32| all.map(|value| nearest(ratio(value, unit), 63.0) as u8);
        let (scales, mins, codes) =
            (six_bits(best.fit.scale, scale_unit), six_bits(best.fit.min, min_unit), self.codes(&best.fit));

        let mut bytes = [0; 144];
        bytes[..4].copy_from_slice(units.map(f16::to_le_bytes).as_flattened());
        for g in 0..4 {
            bytes[4 + g] = scales[g] | scales[g + 4] >> 4 << 6;
            bytes[8 + g] = mins[g] | mins[g + 4] >> 4 << 6;
            bytes[12 + g] = scales[g + 4] & 15 | mins[g + 4] << 4;
            for (i, codes) in codes.iter().enumerate() {
                bytes[16 + g * GROUP + i] = codes[2 * g] as u8 | (codes[2 * g + 1] as u8) << 4;
            }
        }
        bytes
    }
}

#[cfg(test)]
mod tests {
    use candle_core::quantized::{GgmlDType, QTensor};
    use candle_core::{Device, Tensor};
    use rand::prelude::*;

    fn squared_error(weights: &[f32], bytes: &[u8]) -> f32 {
        let mut rounded = vec![0.0; weights.len()];
        sconce_kernels::reference::dequantize(crate::DType::Q4_K, bytes, &mut rounded);
        weights.iter().zip(rounded).map(|(weight, rounded)| (weight - rounded).powi(2)).sum()
    }

    #[test]
    fn rounding_is_as_close_as_candle_s_best() {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(0);
        let weights: Vec<f32> = (0..1 << 14).map(|_| (0..6).map(|_| rng.random_range(-0.1..0.1f32)).sum()).collect();
        let tensor = Tensor::from_slice(&weights, (64, 256), &Device::Cpu).unwrap();
        let theirs = QTensor::quantize_imatrix(&tensor, &[1.0; 256], GgmlDType::Q4K).unwrap();
        assert!(
            squared_error(&weights, &super::encode(&weights)) < 1.02 * squared_error(&weights, &theirs.data().unwrap())
        );
    }

    #[test]
    fn flat_blocks_survive() {
        for value in [0.0, 0.5, -0.5, 1e-30] {
            assert!(squared_error(&[value; 256], &super::encode(&[value; 256])) < 1e-3, "{value}");
        }
    }
}
