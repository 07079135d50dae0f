//! Causal attention over the paged cache: how the work is shared among threads.

mod cache;
mod span;

pub use cache::{CacheType, KvCache, KvShape, PAGE_FORMAT, PAGE_TOKENS};

use crate::Cpu;
use crate::dense::TILE_ROWS;
use crate::memory::Shared;
use crate::simd::{Simd, dispatch};
use span::{Head, SPAN, Span, TRAILER};
use std::ops::Range;

/// Queries that share one walk over a head's keys and values.
const TASK_ROWS: usize = 16 * TILE_ROWS;

/// One sequence's new tokens, each a row of heads.
#[derive(Clone, Copy)]
pub struct Heads<'a> {
    pub queries: &'a [f32],
    pub keys: &'a [f32],
    pub values: &'a [f32],
}

impl Cpu {
    /// Stores the keys and values from position `start`, which must have been reserved, and writes
    /// what each query takes from its own and all earlier positions.
    pub fn attention(&mut self, cache: &mut KvCache, layer: usize, start: usize, new: Heads, out: &mut [f32]) {
        let shape = cache.shape;
        let tokens = new.keys.len() / (shape.heads * shape.head_dim);
        assert!(tokens > 0 && new.values.len() == new.keys.len());
        assert!(out.len() == new.queries.len() && out.len().is_multiple_of(new.keys.len()));
        self.store(cache, layer, start..start + tokens, new);
        let group = new.queries.len() / new.keys.len();
        let work = Work { cache, layer, start, queries: new.queries, group, rows: tokens * group };
        let tasks = shape.heads * work.rows.div_ceil(TASK_ROWS);
        if work.rows <= TASK_ROWS && work.spans() > 1 && tasks < 8 * self.pool.threads() {
            self.attend_by_span(&work, out);
        } else {
            self.attend_by_query(&work, out);
        }
    }

    fn store(&mut self, cache: &mut KvCache, layer: usize, positions: Range<usize>, new: Heads) {
        let (isa, shape) = (self.isa, cache.shape);
        let head_bytes = shape.head_layout()[2];
        for page in positions.start / PAGE_TOKENS..positions.end.div_ceil(PAGE_TOKENS) {
            let inside = positions.start.max(page * PAGE_TOKENS)..positions.end.min((page + 1) * PAGE_TOKENS);
            self.pool.for_chunks(cache.layer_mut(page, layer), head_bytes, |head, bytes, _| {
                dispatch!(isa, s => for position in inside.clone() {
                    let at = ((position - positions.start) * shape.heads + head) * shape.head_dim;
                    let (key, value) = (&new.keys[at..][..shape.head_dim], &new.values[at..][..shape.head_dim]);
                    cache::write(s, &shape, bytes, position % PAGE_TOKENS, key, value);
                });
            });
        }
    }

    /// Each task takes some queries of one KV head through all spans.
    fn attend_by_query(&mut self, work: &Work, out: &mut [f32]) {
        let (isa, shape, stride) = (self.isa, work.cache.shape, work.partial_len());
        let batches = work.rows.div_ceil(TASK_ROWS);
        let out = Shared::new(out);
        self.pool.run(shape.heads * batches, |piece, worker| {
            let mut scratch = self.private.of(worker);
            let (scratch, rest) =
                scratch.get(work.scratch_len() + 2 * TASK_ROWS * stride).split_at_mut(work.scratch_len());
            let (partials, merged) = rest.split_at_mut(TASK_ROWS * stride);
            for task in piece {
                // Late queries see more, so they go first and the cheap ones even out the end.
                let (head, batch) = (task / batches, batches - 1 - task % batches);
                let rows = batch * TASK_ROWS..work.rows.min((batch + 1) * TASK_ROWS);
                dispatch!(isa, s => {
                    work.gather_queries(head, rows.clone(), scratch);
                    for span in 0..=work.position(rows.end - 1) / SPAN {
                        work.attend(s, head, span, rows.clone(), scratch, partials);
                        for row in rows.clone().filter(|row| work.position(*row) >= span * SPAN) {
                            let at = (row - rows.start) * stride;
                            span::merge(&mut merged[at..][..stride], &partials[at..][..stride], span);
                        }
                    }
                    for (row, merged) in rows.clone().zip(merged.chunks_exact(stride)) {
                        // SAFETY: no other task has this row of this head.
                        span::finish(merged, unsafe { out.part(work.offset(head, row), shape.head_dim) });
                    }
                });
            }
        });
    }

    /// With few heads and queries, each task takes one span, and the caller merges them.
    fn attend_by_span(&mut self, work: &Work, out: &mut [f32]) {
        let (isa, shape, stride, spans) = (self.isa, work.cache.shape, work.partial_len(), work.spans());
        let span_len = work.rows * stride;
        let partials = self.shared.get::<f32>(shape.heads * spans * span_len);
        self.pool.for_chunks(partials, span_len, |task, partials, worker| {
            let mut scratch = self.private.of(worker);
            let scratch = scratch.get(work.scratch_len());
            dispatch!(isa, s => {
                work.gather_queries(task / spans, 0..work.rows, scratch);
                work.attend(s, task / spans, task % spans, 0..work.rows, scratch, partials);
            });
        });
        dispatch!(isa, _s => for (head, partials) in partials.chunks_exact_mut(spans * span_len).enumerate() {
            let (first, later) = partials.split_at_mut(span_len);
            for (row, merged) in first.chunks_exact_mut(stride).enumerate() {
                for span in 1..=work.position(row) / SPAN {
                    span::merge(merged, &later[(span - 1) * span_len + row * stride..][..stride], span);
                }
                span::finish(merged, &mut out[work.offset(head, row)..][..shape.head_dim]);
            }
        });
    }
}

/// The queries of one call. For each KV head, a row is one of the `group` query heads of one token.
struct Work<'a> {
    cache: &'a KvCache,
    layer: usize,
    start: usize,
    queries: &'a [f32],
    group: usize,
    rows: usize,
}

impl Work<'_> {
    fn position(&self, row: usize) -> usize {
        self.start + row / self.group
    }

    fn spans(&self) -> usize {
        self.position(self.rows - 1) / SPAN + 1
    }

    /// Where a row lies in the queries and in the output.
    fn offset(&self, head: usize, row: usize) -> usize {
        let shape = &self.cache.shape;
        ((row / self.group * shape.heads + head) * self.group + row % self.group) * shape.head_dim
    }

    fn partial_len(&self) -> usize {
        self.cache.shape.value_dim() + TRAILER
    }

    /// Room for one tile's scores, then a task's queries.
    fn scratch_len(&self) -> usize {
        TILE_ROWS * SPAN + TASK_ROWS * self.cache.shape.head_dim
    }

    #[inline(always)]
    fn gather_queries(&self, head: usize, rows: Range<usize>, scratch: &mut [f32]) {
        let dim = self.cache.shape.head_dim;
        let scale = std::f32::consts::LOG2_E / (dim as f32).sqrt();
        for (row, out) in rows.zip(scratch[TILE_ROWS * SPAN..].chunks_exact_mut(dim)) {
            for (out, query) in out.iter_mut().zip(&self.queries[self.offset(head, row)..]) {
                *out = query * scale;
            }
        }
    }

    /// Writes the partial result of each of the gathered `rows` that sees any of `span`.
    #[inline(always)]
    fn attend<S: Simd>(
        &self,
        s: S,
        head: usize,
        span: usize,
        rows: Range<usize>,
        scratch: &mut [f32],
        partials: &mut [f32],
    ) {
        let (cache, dim) = (self.cache, self.cache.shape.head_dim);
        let (scores, queries) = scratch.split_at_mut(TILE_ROWS * SPAN);
        let next = if span + 1 < self.spans() {
            cache.head((span + 1) * SPAN / PAGE_TOKENS, self.layer, head)
        } else {
            cache.head(0, self.layer, (head + 1) % cache.shape.heads)
        };
        for first in rows.clone().step_by(TILE_ROWS) {
            let (at, len) = (first - rows.start, TILE_ROWS.min(rows.end - first));
            let visible =
                std::array::from_fn(|row| (self.position(first + row) + 1).saturating_sub(span * SPAN).min(SPAN));
            let tile = Span {
                head: Head { cache, layer: self.layer, index: head },
                index: span,
                queries: &queries[at * dim..][..len * dim],
                visible,
                next: next.keys.as_ptr(),
            };
            if visible[len - 1] > 0 {
                tile.attend(s, scores, &mut partials[at * self.partial_len()..]);
            }
        }
    }
}
