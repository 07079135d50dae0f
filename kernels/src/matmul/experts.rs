//! Routed experts. Tokens are grouped by expert, so each chosen expert's weights are read once, and the
//! panels of all of them make one job for the threads.

use super::matrix::PANEL_ROWS;
use super::{Matrix, Plan, SPARE_WORDS, quantize_tile, scatter, tile_tokens, token_words};
use crate::activation::{Activation, apply_gate};
use crate::memory::{Scratch, Shared};
use crate::simd::{Simd, dispatch};
use crate::{Cpu, Isa, Pool};
use std::ops::Range;

/// Keeps sigmoids that all vanish from being divided by zero.
const LEAST_TOTAL: f32 = 1.0 / 16384.0;

/// A gated feed-forward network.
pub struct Expert<M> {
    pub gate: M,
    pub up: M,
    pub down: M,
}

/// A token that goes to an expert, and the weight of what comes back.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Route {
    pub expert: usize,
    pub token: usize,
    pub weight: f32,
}

/// Chooses a token's experts by their scores.
#[derive(Clone)]
pub struct Router {
    pub used: usize,
    /// A factor for each expert's output.
    pub scales: Vec<f32>,
    /// Without these, the chosen experts are weighted by a softmax of their scores. With them, by their scores' sigmoids,
    /// to which these are added for the choice alone.
    pub preferences: Option<Vec<f32>>,
}

impl Router {
    /// The routes come sorted by expert.
    pub fn route(&self, scores: &[f32], routes: &mut Vec<Route>) {
        let sigmoid = |score: f32| 1.0 / (1.0 + (-score).exp());
        let best_first = |a: &Route, b: &Route| b.weight.total_cmp(&a.weight).then(a.expert.cmp(&b.expert));
        routes.clear();
        for (token, scores) in scores.chunks_exact(self.scales.len()).enumerate() {
            let first = routes.len();
            routes.extend(scores.iter().enumerate().map(|(expert, score)| Route { expert, token, weight: *score }));
            for (route, preference) in routes[first..].iter_mut().zip(self.preferences.iter().flatten()) {
                route.weight = sigmoid(route.weight) + preference;
            }
            routes[first..].select_nth_unstable_by(self.used - 1, best_first);
            routes.truncate(first + self.used);
            let chosen = &mut routes[first..];
            chosen.sort_unstable_by(best_first);
            let peak = chosen[0].weight;
            for route in chosen.iter_mut() {
                let score = scores[route.expert];
                route.weight = if self.preferences.is_some() { sigmoid(score) } else { (score - peak).exp() };
            }
            let total = chosen.iter().map(|route| route.weight).sum::<f32>().max(LEAST_TOTAL);
            chosen.iter_mut().for_each(|route| route.weight = route.weight / total * self.scales[route.expert]);
        }
        routes.sort_unstable_by_key(|route| (route.expert, route.token));
    }
}

/// What is kept between calls.
#[derive(Default)]
pub(crate) struct ExpertScratch {
    /// Each chosen expert, with its part of the routes.
    groups: Vec<(usize, Range<usize>)>,
    /// A row for each route: first the token's input, then the expert's output.
    rows: Scratch,
    hidden: Scratch,
}

impl Cpu {
    /// Writes each token's weighted sum of its experts' outputs. All experts have the same types and sizes.
    /// `biases` has, for each matrix, those of all the experts in turn.
    pub fn experts(
        &mut self,
        activation: Activation,
        experts: &[Expert<Matrix>],
        biases: Option<&Expert<Vec<f32>>>,
        routes: &[Route],
        input: &[f32],
        out: &mut [f32],
    ) {
        let (isa, first) = (self.isa, &experts[0]);
        let (width, inner) = (first.up.columns(), first.up.rows());
        let ExpertScratch { groups, rows, hidden } = &mut self.experts;
        groups.clear();
        for routes in routes.chunk_by(|a, b| a.expert == b.expert) {
            let start = groups.last().map_or(0, |(_, range)| range.end);
            groups.push((routes[0].expert, start..start + routes.len()));
        }
        let (rows, hidden) = (rows.get::<f32>(routes.len() * width), hidden.get::<f32>(routes.len() * inner));
        for (route, row) in routes.iter().zip(rows.chunks_exact_mut(width)) {
            row.copy_from_slice(&input[route.token * width..][..width]);
        }

        let grouped = Grouped::new(isa, &mut self.pool, &mut self.shared, groups, rows, [&first.gate, &first.up]);
        let (panels, target) = (first.up.panels(), Shared::new(hidden));
        self.pool.run(groups.len() * panels, |piece, worker| {
            let mut scratch = self.private.of(worker);
            for task in piece {
                let ((expert, range), panel) = (&groups[task / panels], task % panels);
                let plan = grouped.plan(range, [&experts[*expert].gate, &experts[*expert].up]);
                let len = range.len() * PANEL_ROWS;
                let (spare, results) = scratch.get(SPARE_WORDS + 2 * len).split_at_mut(SPARE_WORDS);
                let (gates, ups) = results.split_at_mut(len);
                plan.multiply(0, panel, &(0..range.len()), spare, gates);
                plan.multiply(1, panel, &(0..range.len()), spare, ups);
                dispatch!(isa, s => {
                    if let Some(biases) = biases {
                        add_bias(&biases.gate[expert * inner..][..inner], panel, gates);
                        add_bias(&biases.up[expert * inner..][..inner], panel, ups);
                    }
                    apply_gate(s, activation, gates, ups);
                });
                // SAFETY: no other task has this panel and these routes.
                unsafe { scatter(isa, ups, &target, inner, panel, range, false) };
            }
        });

        let grouped = Grouped::new(isa, &mut self.pool, &mut self.shared, groups, hidden, [&first.down]);
        let (panels, target) = (first.down.panels(), Shared::new(rows));
        self.pool.run(groups.len() * panels, |piece, worker| {
            let mut scratch = self.private.of(worker);
            for task in piece {
                let ((expert, range), panel) = (&groups[task / panels], task % panels);
                let plan = grouped.plan(range, [&experts[*expert].down]);
                let (spare, results) = scratch.get(SPARE_WORDS + range.len() * PANEL_ROWS).split_at_mut(SPARE_WORDS);
                plan.multiply(0, panel, &(0..range.len()), spare, results);
                if let Some(biases) = biases {
                    add_bias(&biases.down[expert * width..][..width], panel, results);
                }
                // SAFETY: no other task has this panel and these routes.
                unsafe { scatter(isa, results, &target, width, panel, range, false) };
            }
        });

        out.fill(0.0);
        dispatch!(isa, _s => for (route, row) in routes.iter().zip(rows.chunks_exact(width)) {
            out[route.token * width..].iter_mut().zip(row).for_each(|(out, value)| *out += route.weight * value);
        });
    }
}

#[inline(always)]
fn add_bias(bias: &[f32], panel: usize, results: &mut [f32]) {
    for results in results.chunks_exact_mut(PANEL_ROWS) {
        results.iter_mut().zip(&bias[panel * PANEL_ROWS..]).for_each(|(result, bias)| *result += bias);
    }
}

/// A row for each route, quantized so that each group starts a new tile.
struct Grouped<'a, const N: usize> {
    isa: Isa,
    rows: &'a [f32],
    quantized: [&'a [u32]; N],
}

impl<'a, const N: usize> Grouped<'a, N> {
    fn new(
        isa: Isa,
        pool: &mut Pool,
        scratch: &'a mut Scratch,
        groups: &[(usize, Range<usize>)],
        rows: &'a [f32],
        like: [&Matrix; N],
    ) -> Self {
        let columns = like[0].columns();
        let quantized = super::quantize_once_each(scratch, like, rows.len() / columns, |dtype, records| {
            let (tile, words, records) = (tile_tokens(isa, dtype), token_words(dtype, columns), Shared::new(records));
            pool.run(groups.len(), |piece, _| {
                for (_, range) in &groups[piece] {
                    // SAFETY: groups don't overlap, and no other task has this one.
                    let records = unsafe { records.part(range.start * words, range.len() * words) };
                    let tiles = rows[range.start * columns..range.end * columns].chunks(tile * columns);
                    for (rows, out) in tiles.zip(records.chunks_mut(tile * words)) {
                        quantize_tile(isa, dtype, rows, columns, out);
                    }
                }
            });
        });
        Self { isa, rows, quantized }
    }

    fn plan<'b>(&'b self, range: &Range<usize>, matrices: [&'b Matrix; N]) -> Plan<'b, N> {
        let columns = matrices[0].columns();
        let words = matrices.map(|matrix| token_words(matrix.dtype(), columns));
        Plan {
            isa: self.isa,
            matrices,
            input: &self.rows[range.start * columns..],
            quantized: std::array::from_fn(|index| &self.quantized[index][range.start * words[index]..]),
            tokens: range.len(),
            chunk_tokens: range.len(),
        }
    }
}
