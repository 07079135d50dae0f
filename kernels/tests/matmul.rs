//! Every matmul kernel against the plain reference, on every instruction set of this CPU.

use half::{bf16, f16};
use rand::prelude::*;
use rand_chacha::ChaCha8Rng;
use sconce_kernels::{Activation, Arena, Cpu, DType, Expert, Isa, Matrix, Router, default_threads, reference};

struct Weights {
    dtype: DType,
    shape: [usize; 2],
    bytes: Vec<u8>,
}

impl Weights {
    /// Blocks of `byte()`, with sane floats in their scales.
    fn new(dtype: DType, shape: [usize; 2], rng: &mut ChaCha8Rng, byte: impl Fn(&mut ChaCha8Rng) -> u8) -> Self {
        use DType::*;
        let mut bytes: Vec<u8> = (0..shape[0] * dtype.row_bytes(shape[1])).map(|_| byte(rng)).collect();
        let scales: &[usize] = match dtype {
            Q4_1 | Q5_1 | Q4_K | Q5_K => &[0, 2],
            Q2_K => &[80, 82],
            Q3_K => &[108],
            Q6_K => &[208],
            _ => &[0],
        };
        for block in bytes.chunks_mut(dtype.block_bytes()) {
            for &at in scales {
                let scale = rng.random_range(-0.02..0.02f32);
                match dtype {
                    F32 => block.copy_from_slice(&scale.to_le_bytes()),
                    MXFP4 => block[0] = rng.random_range(118..123),
                    BF16 => block.copy_from_slice(&bf16::from_f32(scale).to_le_bytes()),
                    _ => block[at..at + 2].copy_from_slice(&f16::from_f32(scale).to_le_bytes()),
                }
            }
        }
        Self { dtype, shape, bytes }
    }

    fn random(dtype: DType, shape: [usize; 2], rng: &mut ChaCha8Rng) -> Self {
        Self::new(dtype, shape, rng, |rng| rng.random())
    }

    fn pack(&self, cpu: &mut Cpu) -> Matrix {
        let read = |at: usize, out: &mut [u8]| {
            out.copy_from_slice(&self.bytes[at..][..out.len()]);
            Ok(())
        };
        cpu.pack(&mut Arena::new(0).unwrap(), self.dtype, self.shape, read).unwrap()
    }

    fn floats(&self) -> Vec<f32> {
        let mut floats = vec![0.0; self.shape[0] * self.shape[1]];
        reference::dequantize(self.dtype, &self.bytes, &mut floats);
        floats
    }

    /// Each product, and the error that float sums may have in it.
    fn times(&self, input: &[f32]) -> Vec<(f64, f64)> {
        let (floats, columns) = (self.floats(), self.shape[1]);
        let dot = |x: &[f32], w: &[f32]| {
            let terms = || x.iter().zip(w).map(|(x, w)| f64::from(*x) * f64::from(*w));
            (terms().sum(), terms().map(f64::abs).sum::<f64>() * 4e-6 + 1e-7)
        };
        input.chunks(columns).flat_map(|x| floats.chunks(columns).map(|w| dot(x, w))).collect()
    }
}

/// Values that eight bits hold exactly, so that the kernels owe the exact product.
fn exact_input(len: usize, block: usize, rng: &mut ChaCha8Rng) -> Vec<f32> {
    let mut input = vec![0.0; len];
    for values in input.chunks_mut(block.max(32)) {
        let scale = [0.0, 1.0 / 1024.0, 0.25, 8.0].choose(rng).unwrap();
        values.fill_with(|| rng.random_range(-127..=127) as f32 * scale);
        *values.choose_mut(rng).unwrap() = -127.0 * scale;
    }
    input
}

fn linear(cpu: &mut Cpu, matrix: &Matrix, input: &[f32]) -> Vec<f32> {
    let mut out = vec![f32::NAN; input.len() / matrix.columns() * matrix.rows()];
    cpu.linear(input, [(matrix, &mut out)]);
    out
}

#[track_caller]
fn assert_close(actual: &[f32], expected: &[(f64, f64)], case: &str) {
    assert_eq!(actual.len(), expected.len());
    for (index, (actual, (expected, slack))) in actual.iter().zip(expected).enumerate() {
        assert!((f64::from(*actual) - expected).abs() <= *slack, "{case}: value {index} is {actual}, not {expected}");
    }
}

fn instruction_sets() -> impl Iterator<Item = Isa> {
    Isa::available().into_iter().chain([Isa::modelled_amx()])
}

fn for_each_kernel(mut check: impl FnMut(&mut Cpu, DType, &mut ChaCha8Rng, &str)) {
    for isa in instruction_sets() {
        let mut cpu = Cpu::new(isa, 2).unwrap();
        for dtype in DType::ALL {
            check(&mut cpu, dtype, &mut ChaCha8Rng::seed_from_u64(dtype as u64), &format!("{dtype} on {isa}"));
        }
    }
}

fn ragged_shape(dtype: DType, rng: &mut ChaCha8Rng) -> [usize; 2] {
    [rng.random_range(1..80), dtype.block_len() * rng.random_range(1..=768 / dtype.block_len())]
}

#[test]
fn ragged_shapes_match_the_reference() {
    for_each_kernel(|cpu, dtype, rng, case| {
        for tokens in (1..=13).chain([16, 41]) {
            let weights = Weights::random(dtype, ragged_shape(dtype, rng), rng);
            let input = exact_input(tokens * weights.shape[1], dtype.block_len(), rng);
            let matrix = weights.pack(cpu);
            assert_close(&linear(cpu, &matrix, &input), &weights.times(&input), case);
        }
    });
}

#[test]
fn extreme_weights_and_inputs_do_not_saturate() {
    for_each_kernel(|cpu, dtype, rng, case| {
        for byte in [0x00, 0xff, 0x7f, 0x80] {
            let weights = Weights::new(dtype, [33, 512], rng, |_| byte);
            let input: Vec<f32> = [[127.0; 4], [-127.0; 4], [127.0, 127.0, -127.0, -127.0]]
                .iter()
                .flat_map(|four| four.repeat(128))
                .collect();
            let matrix = weights.pack(cpu);
            for input in [input.repeat(6), input] {
                assert_close(&linear(cpu, &matrix, &input), &weights.times(&input), case);
            }
        }
    });
}

#[test]
fn inputs_are_rounded_to_the_nearest_code() {
    for_each_kernel(|cpu, dtype, rng, case| {
        let weights = Weights::random(dtype, [8, 256], rng);
        let exact: Vec<f32> =
            (0..256).map(|i| if i % 32 == 0 { 127.0 } else { rng.random_range(-126..=126) as f32 }).collect();
        let noisy: Vec<f32> =
            exact.iter().map(|&x| if x == 127.0 { x } else { x + rng.random_range(-0.49..0.49) }).collect();
        let matrix = weights.pack(cpu);
        let expected = weights.times(if dtype.block_len() == 1 { &noisy } else { &exact });
        assert_close(&linear(cpu, &matrix, &noisy), &expected, case);
    });
}

#[test]
fn a_token_s_result_is_the_same_in_any_batch_and_on_any_thread_count() {
    for isa in instruction_sets() {
        let (mut one, mut three) = (Cpu::new(isa, 1).unwrap(), Cpu::new(isa, 3).unwrap());
        let rng = &mut ChaCha8Rng::seed_from_u64(1);
        for dtype in DType::ALL {
            let matrix = Weights::random(dtype, [40, 4096], rng).pack(&mut one);
            let input: Vec<f32> = (0..77 * 4096).map(|_| rng.random_range(-3.0..3.0)).collect();
            let alone: Vec<f32> = input.chunks(4096).flat_map(|token| linear(&mut one, &matrix, token)).collect();
            assert_eq!(linear(&mut three, &matrix, &input), alone, "{dtype} on {isa}");
        }
    }
}

/// Far more threads than cores, so that the system sets threads aside while sums are in their tiles.
fn check_amx_under_contention(isa: Isa, rounds: usize) {
    let (mut one, mut many) = (Cpu::new(isa, 1).unwrap(), Cpu::new(isa, 8 * default_threads()).unwrap());
    let rng = &mut ChaCha8Rng::seed_from_u64(2);
    for dtype in DType::ALL {
        let matrix = Weights::random(dtype, [256, 512], rng).pack(&mut one);
        let input: Vec<f32> = (0..150 * 512).map(|_| rng.random_range(-3.0..3.0)).collect();
        let on_vectors: Vec<f32> = input.chunks(512).flat_map(|token| linear(&mut one, &matrix, token)).collect();
        for round in 0..rounds {
            assert!(linear(&mut many, &matrix, &input) == on_vectors, "{dtype} in round {round}");
        }
    }
}

#[test]
fn modelled_amx_gives_the_bits_of_the_vector_kernels() {
    check_amx_under_contention(Isa::modelled_amx(), 1);
    assert!(Isa::modelled_amx().agrees_with(*Isa::available().last().unwrap()));
}

#[test]
#[ignore = "needs a CPU with AMX"]
fn real_amx_gives_the_bits_of_the_vector_kernels_while_cores_are_contended() {
    check_amx_under_contention(Isa::amx().unwrap(), 2000);
}

/// The portable kernels round a product before they add it, and the others don't.
#[test]
fn the_trial_notices_a_difference_in_the_last_bit() {
    let all = Isa::available();
    assert_eq!(all[0].agrees_with(all[all.len() - 1]), all.len() == 1);
}

#[test]
fn fused_forms_equal_their_parts() {
    for_each_kernel(|cpu, dtype, rng, case| {
        let [first, second] = [dtype, DType::Q6_K].map(|dtype| Weights::random(dtype, [70, 256], rng).pack(cpu));
        let input: Vec<f32> = (0..7 * 256).map(|_| rng.random_range(-3.0..3.0)).collect();
        let (gates, ups) = (linear(cpu, &first, &input), linear(cpu, &second, &input));

        let [mut a, mut b, mut c] = [(); 3].map(|()| vec![0.0; gates.len()]);
        cpu.linear(&input, [(&first, &mut a), (&second, &mut b), (&first, &mut c)]);
        assert_eq!([&a, &b, &c], [&gates, &ups, &gates], "{case}");

        cpu.linear_add(&input, &second, &mut a);
        assert_eq!(a, gates.iter().zip(&ups).map(|(gate, up)| gate + up).collect::<Vec<_>>(), "{case}");

        cpu.gated_linear(Activation::Silu, &input, &first, &second, &mut b);
        let gated =
            gates.iter().zip(&ups).map(|(&gate, &up)| f64::from(gate) * f64::from(up) / (1.0 + f64::from(-gate).exp()));
        assert_close(&b, &gated.map(|value| (value, value.abs() * 2e-5 + 1e-12)).collect::<Vec<_>>(), case);
    });
}

#[test]
fn routed_experts_give_what_each_would_alone() {
    for_each_kernel(|cpu, dtype, rng, case| {
        let (width, tokens, scales) = (dtype.block_len().max(32), rng.random_range(1..40), [1.0, 0.5, 2.0, 1.0, 1.0]);
        let mut matrix = |dtype| Weights::random(dtype, [width, width], rng).pack(cpu);
        let experts = scales.map(|_| Expert { gate: matrix(dtype), up: matrix(DType::Q8_0), down: matrix(dtype) });
        let scores: Vec<f32> = (0..tokens * 5).map(|_| rng.random_range(-2.0..2.0)).collect();
        let (input, mut routes, mut out) =
            (exact_input(tokens * width, width, rng), Vec::new(), vec![f32::NAN; tokens * width]);
        Router { used: 2, scales: scales.into(), preferences: None }.route(&scores, &mut routes);
        cpu.experts(Activation::Gelu, &experts, None, &routes, &input, &mut out);
        for (token, scores) in scores.chunks(5).enumerate() {
            let chosen = (0..5).filter(|expert| scores.iter().filter(|other| **other > scores[*expert]).count() < 2);
            let total: f32 = chosen.clone().map(|expert| scores[expert].exp()).sum();
            let (mut hidden, mut alone, mut expected) = (vec![0.0; width], vec![0.0; width], vec![(0.0, 1e-9); width]);
            for index in chosen {
                let Expert { gate, up, down } = &experts[index];
                cpu.gated_linear(Activation::Gelu, &input[token * width..][..width], gate, up, &mut hidden);
                cpu.linear(&hidden, [(down, &mut alone)]);
                for ((sum, slack), value) in expected.iter_mut().zip(&alone) {
                    let term = f64::from(value * scales[index] * scores[index].exp() / total);
                    (*sum, *slack) = (*sum + term, *slack + term.abs() * 1e-5);
                }
            }
            assert_close(&out[token * width..][..width], &expected, case);
        }
    });
}

#[test]
fn rows_read_back_as_they_were_in_the_file() {
    for_each_kernel(|cpu, dtype, rng, case| {
        let weights = Weights::random(dtype, ragged_shape(dtype, rng), rng);
        let (matrix, mut row) = (weights.pack(cpu), vec![0.0; weights.shape[1]]);
        for (index, expected) in weights.floats().chunks(row.len()).enumerate() {
            matrix.read_row(index, &mut row);
            assert_eq!(row, expected, "{case}");
        }
    });
}

#[test]
fn a_failed_read_is_reported() {
    let mut cpu = Cpu::new(Isa::best(), 2).unwrap();
    let result =
        cpu.pack(&mut Arena::new(0).unwrap(), DType::Q8_0, [64, 32], |_, _| Err(std::io::Error::other("gone")));
    assert_eq!(result.err().unwrap().to_string(), "gone");
}

/// Otherwise the tests above would pass on the portable path alone.
#[test]
fn the_cpu_s_vector_instructions_are_found() {
    #[cfg(target_arch = "x86_64")]
    let (present, name) = (is_x86_feature_detected!("avx2"), "avx2");
    #[cfg(target_arch = "aarch64")]
    let (present, name) = (std::arch::is_aarch64_feature_detected!("dotprod"), "neon-dotprod");
    assert_eq!(Isa::available().iter().any(|isa| isa.name() == name), present);
}
