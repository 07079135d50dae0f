//! The recurrent layer and the gates against plain loops, on every instruction set of this CPU.

use rand::prelude::*;
use rand_chacha::ChaCha8Rng;
use sconce_kernels::{Activation, Cpu, DeltaShape, DeltaStep, DeltaWeights, Isa};

const SHAPE: DeltaShape = DeltaShape { key_heads: 2, value_heads: 6, head_dim: 64, taps: 4, epsilon: 1e-6 };
const WIDTH: usize = SHAPE.value_heads * SHAPE.head_dim;
const TOKENS: usize = 30;

fn case() -> (DeltaWeights<Vec<f32>>, Vec<f32>) {
    let rng = &mut ChaCha8Rng::seed_from_u64(0);
    let mut random =
        |len: usize, low: f32, high: f32| (0..len).map(|_| rng.random_range(low..high)).collect::<Vec<_>>();
    let weights = DeltaWeights {
        shape: SHAPE,
        convolution: random(SHAPE.taps * SHAPE.channels(), -1.0, 1.0),
        decay_bias: random(SHAPE.value_heads, -1.0, 1.0),
        decay_rate: random(SHAPE.value_heads, -0.5, 0.0),
    };
    (weights, random((TOKENS + SHAPE.taps - 1) * SHAPE.input_width(), -2.0, 2.0))
}

fn logistic(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

fn expected(weights: &DeltaWeights<Vec<f32>>, inputs: &[f32]) -> Vec<f64> {
    let (dim, channels) = (SHAPE.head_dim, SHAPE.channels());
    let (mut matrices, mut out) = (vec![vec![vec![0.0; dim]; dim]; SHAPE.value_heads], Vec::new());
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    for token in 0..TOKENS {
        let input = |tap: usize, at: usize| f64::from(inputs[(token + tap) * SHAPE.input_width() + at]);
        let convolved = |at: usize| {
            (0..SHAPE.taps).map(|tap| input(tap, at) * f64::from(weights.convolution[tap * channels + at])).sum()
        };
        let head = |index: usize| {
            (index * dim..(index + 1) * dim).map(convolved).map(|x: f64| x * logistic(x)).collect::<Vec<_>>()
        };
        let unit =
            |values: Vec<f64>| values.iter().map(|x| x / (dot(&values, &values) + 1e-6).sqrt()).collect::<Vec<_>>();
        for (index, columns) in matrices.iter_mut().enumerate() {
            let [query, key] = [0, SHAPE.key_heads].map(|first| unit(head(first + index % SHAPE.key_heads)));
            let rate = (input(3, channels + index) + f64::from(weights.decay_bias[index])).exp().ln_1p();
            let (decay, strength) = (
                (rate * f64::from(weights.decay_rate[index])).exp(),
                logistic(input(3, channels + SHAPE.value_heads + index)),
            );
            for (column, value) in columns.iter_mut().zip(head(2 * SHAPE.key_heads + index)) {
                let correction = strength * (value - decay * dot(column, &key));
                column.iter_mut().zip(&key).for_each(|(entry, key)| *entry = *entry * decay + key * correction);
                out.push(dot(column, &query) / (dim as f64).sqrt());
            }
        }
    }
    out
}

#[test]
fn the_recurrence_matches_the_reference_and_no_split_changes_a_bit() {
    let ((weights, inputs), zeros) = (case(), vec![0.0; SHAPE.matrix_values()]);
    for isa in Isa::available() {
        let (mut cpu, mut whole, mut after) =
            (Cpu::new(isa, 3).unwrap(), vec![f32::NAN; TOKENS * WIDTH], zeros.clone());
        cpu.delta(
            &weights,
            DeltaStep { inputs: &inputs, before: &zeros, after: &mut after, settle: TOKENS, out: &mut whole },
        );
        assert!(
            whole.iter().zip(expected(&weights, &inputs)).all(|(ours, exact)| (f64::from(*ours) - exact).abs() < 1e-5),
            "{isa}"
        );

        // Each pass starts from where the matrices were left, and outputs only what is new.
        let (mut before, mut position, mut done, mut pieces) = (zeros.clone(), 0, 0, Vec::new());
        for (settled, end) in [(0, 3), (4, 4), (5, 5), (9, 17), (17, 18), (TOKENS, TOKENS)] {
            let inputs = &inputs[position * SHAPE.input_width()..(end + SHAPE.taps - 1) * SHAPE.input_width()];
            let (mut next, mut out) = (vec![f32::NAN; zeros.len()], vec![f32::NAN; (end - done) * WIDTH]);
            cpu.delta(
                &weights,
                DeltaStep { inputs, before: &before, after: &mut next, settle: settled - position, out: &mut out },
            );
            pieces.extend(out);
            (before, position, done) = (next, settled, end);
        }
        assert!(pieces == whole && before == after, "{isa}");
    }
}

#[test]
fn gates_and_the_cap_match_their_formulas() {
    let gates: Vec<f32> = (-300..=300).map(|step| step as f32 / 10.0).chain([-1e6, 1e6]).collect();
    let gelu = |x: f64| x / 2.0 * (1.0 + ((2.0 / std::f64::consts::PI).sqrt() * (x + 0.044715 * x.powi(3))).tanh());
    let formulas: [(Activation, &dyn Fn(f64) -> f64); 3] =
        [(Activation::Silu, &|x| x * logistic(x)), (Activation::Gelu, &gelu), (Activation::Sigmoid, &logistic)];
    let is_close = |actual: &[f32], formula: &dyn Fn(f64) -> f64| {
        actual
            .iter()
            .zip(&gates)
            .all(|(y, x)| (f64::from(*y) - formula((*x).into())).abs() < 1e-4 * f64::from(y.abs().max(1.0)))
    };
    for isa in Isa::available() {
        let (mut cpu, mut capped) = (Cpu::new(isa, 2).unwrap(), gates.clone());
        for (activation, formula) in formulas {
            let mut values = vec![1.0; gates.len()];
            cpu.gate(activation, &gates, &mut values);
            assert!(is_close(&values, formula), "{isa} {activation:?}");
        }
        cpu.soft_cap(&mut capped, 30.0);
        assert!(is_close(&capped, &|x| 30.0 * (x / 30.0).tanh()), "{isa}");
    }
}
