//! Rotary positions, and the ways in which they are stretched over a longer context.

use super::Family;
use super::keys::Keys;
use crate::Result;
use std::f64::consts::TAU;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Rope {
    pub pairs: usize,
    base: f64,
    /// What positions are divided by.
    stretch: f64,
    /// YaRN's pairs: those before the first are not stretched, and those after the second are in full.
    ramp: Option<[f64; 2]>,
    /// The length of a turned unit vector.
    pub magnitude: f64,
    /// Whether `rope_freqs.weight`, where the file has it, slows each pair.
    pub takes_divisors: bool,
}

impl Rope {
    pub(super) fn read(keys: Keys, family: Family, head_dim: usize, slides: bool) -> Result<Self> {
        let suffix = if slides { "_swa" } else { "" };
        let dim = keys.size_or(&format!("rope.dimension_count{suffix}"), head_dim)?;
        let base = f64::from(keys.optional(&format!("rope.freq_base{suffix}"))?.unwrap_or(10_000f32));
        let kind = keys.optional("rope.scaling.type")?.unwrap_or("linear");
        if !["none", "linear", "yarn"].contains(&kind) {
            return Err(keys.header.unsupported(format!("`{kind}` rope scaling"), "linear, yarn, llama3"));
        }
        let factor = keys.nonzero("rope.scaling.factor")?.or(keys.nonzero("rope.scale_linear")?);
        let stretch = factor.filter(|_| kind != "none" && !slides).map_or(1.0, f64::from);
        if !(dim.is_multiple_of(2) && dim <= head_dim && base > 1.0 && stretch > 0.0) {
            return Err(keys.contradiction());
        }
        let mut rope = Self {
            pairs: dim / 2,
            base,
            stretch,
            ramp: None,
            magnitude: keys.optional::<f32>("rope.scaling.attn_factor")?.map_or(1.0, f64::from),
            takes_divisors: matches!(family, Family::Llama | Family::Granite | Family::Gemma4) && !slides,
        };
        if kind == "yarn" {
            let original = keys.optional::<u32>("rope.scaling.original_context_length")?.filter(|context| *context > 0);
            let original = f64::from(original.unwrap_or(keys.required("context_length")?));
            let pair_that_turns = |times: f64| rope.pairs as f64 * (original / (times * TAU)).ln() / base.ln();
            rope.ramp =
                Some([pair_that_turns(32.0).floor().max(0.0), pair_that_turns(1.0).ceil().min(dim as f64 - 1.0)]);
            rope.magnitude *= 1.0 + 0.1 * stretch.max(1.0).ln();
        }
        Ok(rope)
    }

    /// The angle by which each pair turns from one position to the next.
    pub fn frequencies(&self, divisors: Option<&[f32]>) -> Vec<f64> {
        let frequency = |pair: usize| {
            let divisor =
                divisors.filter(|_| self.takes_divisors).and_then(|all| all.get(pair)).map_or(1.0, |d| f64::from(*d));
            let stretched =
                self.ramp.map_or(1.0, |[low, high]| ((pair as f64 - low) / (high - low).max(0.001)).clamp(0.0, 1.0));
            self.base.powf(-(pair as f64) / self.pairs as f64) / divisor * (1.0 - stretched + stretched / self.stretch)
        };
        (0..self.pairs).map(frequency).collect()
    }
}
