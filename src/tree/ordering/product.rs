//! The min-plus products that carry paths through a cluster, from one of its ends to the other.
//!
//! A minimum of sums rounds the same in any order, so neither the vector width nor the skipping of
//! terms that cannot win changes a bit of the result.

use fearless_simd::{f64x8, prelude::*};

use crate::job::Job;
use crate::simd::{dispatch, lesser, set_bits};
use crate::{Result, memory};

/// With fewer rows than this, packing a block costs more than screening saves.
const ROWS_WORTH_SCREENING: usize = 12;
/// The exits that share one screening of the entries.
const GROUP: usize = 32;
const LANES: usize = 8;

/// The lengths of a cluster's shortest orders. One end lies in each child: the rows are the leaves
/// of the smaller child and the columns those of the larger, and they are numbered in that order.
#[derive(Clone, Copy)]
pub(super) struct Ends<'a> {
    pub small: usize,
    pub large: usize,
    pub lengths: &'a [f64],
}

/// Turns `block` from the distances between a cluster's two children into its own lengths. A child
/// that is a leaf has no `Ends`.
pub(super) fn extend(
    block: &mut [f64],
    small: Option<Ends>,
    large: Option<Ends>,
    job: Job,
) -> Result<()> {
    let Some(large) = large else { return Ok(()) };
    let mut halfway = memory::zeroed("ordering the leaves", block.len(), 1)?;
    if let Some(small) = small.filter(|small| small.leaves() >= ROWS_WORTH_SCREENING) {
        large.extend_and_transpose(block, &mut halfway, job)?;
        return small.extend_and_transpose(&halfway, block, job);
    }
    let rows = block.chunks(large.leaves()).zip(halfway.chunks_mut(large.leaves()));
    let work = rows.len() * large.lengths.len();
    job.sized(work).for_each(rows, |(costs, extended)| large.extend_row(costs, extended, job))?;
    match small {
        Some(small) => dispatch!(job.level, |simd| small.extend_columns(simd, &halfway, block)),
        None => block.copy_from_slice(&halfway),
    }
    Ok(())
}

impl Ends<'_> {
    fn leaves(self) -> usize {
        self.small + self.large
    }

    /// From the cost of entering the cluster at each leaf, the least cost of leaving it at each.
    pub fn extend_row(self, entries: &[f64], exits: &mut [f64], job: Job) -> Result<()> {
        let (small_entries, large_entries) = entries.split_at(self.small);
        let (small_exits, large_exits) = exits.split_at_mut(self.small);
        large_exits.fill(f64::INFINITY);
        let rows = self.lengths.chunks(self.large).zip(small_entries).zip(small_exits);
        dispatch!(job.level, |simd| {
            for ((lengths, &entry), exit) in rows {
                *exit = least_sum(simd, lengths, large_entries);
                lower(large_exits, lengths, entry);
                job.check()?;
            }
            Ok(())
        })
    }

    /// [`extend_row`](Self::extend_row) on each column of `entries`, which has a row for each leaf.
    #[inline(always)]
    fn extend_columns(self, _: impl Simd, entries: &[f64], exits: &mut [f64]) {
        let width = entries.len() / self.leaves();
        exits.fill(f64::INFINITY);
        for (cell, &length) in self.lengths.iter().enumerate() {
            let (a, b) = (cell / self.large * width, (self.small + cell % self.large) * width);
            lower(&mut exits[a..a + width], &entries[b..b + width], length);
            lower(&mut exits[b..b + width], &entries[a..a + width], length);
        }
    }

    /// [`extend_row`](Self::extend_row) on each row of `entries`, into the columns of `exits`.
    fn extend_and_transpose(self, entries: &[f64], exits: &mut [f64], job: Job) -> Result<()> {
        let rows = entries.len() / self.leaves();
        let (small_exits, large_exits) = exits.split_at_mut(self.small * rows);
        let groups = |first_leaf, exits| {
            (first_leaf..).step_by(GROUP).zip(<[f64]>::chunks_mut(exits, GROUP * rows))
        };
        let groups: Vec<_> =
            groups(0, small_exits).chain(groups(self.small, large_exits)).collect();
        let job = job.sized(rows * (self.lengths.len() / 4 + self.leaves() * LANES));
        let new_panel = || Ok(Panel::default());
        job.for_each_with(groups, new_panel, |panel, (first_exit, exits)| {
            dispatch!(job.level, |simd| {
                let first_entry = panel.pack(simd, self, first_exit, exits.len() / rows);
                panel.multiply(simd, entries, self.leaves(), first_entry, exits, job)
            })
        })?;
        Ok(())
    }
}

/// The lengths from every entry to one group of neighbouring exits.
///
/// The two ends of an order hardly affect each other, so a length is nearly the sum of a term for
/// its entry and one for its exit. Less the exit's term, an entry's lengths then lie in a narrow
/// range, and an entry whose best case is worse than another's worst serves no exit of the group.
#[derive(Default)]
struct Panel {
    lengths: Vec<[f64; GROUP]>,
    best_cases: Vec<f64>,
    worst_cases: Vec<f64>,
}

impl Panel {
    /// Loads `count` exits from leaf `first` on, and returns the first leaf of the other child.
    #[inline(always)]
    fn pack<S: Simd>(&mut self, simd: S, ends: Ends, first: usize, count: usize) -> usize {
        let (first_entry, entries, corner, entry_stride, exit_stride) = if first < ends.small {
            (ends.small, ends.large, first * ends.large, 1, ends.large)
        } else {
            (0, ends.small, first - ends.small, ends.large, 1)
        };
        // A short group repeats its last exit, which leaves the ranges as they are.
        let exits: [usize; GROUP] =
            std::array::from_fn(|k| corner + k.min(count - 1) * exit_stride);
        let mut exit_terms = [0.0; GROUP];
        self.lengths.resize(entries, [0.0; GROUP]);
        for (entry, lengths) in self.lengths.iter_mut().enumerate() {
            for k in 0..GROUP {
                lengths[k] = ends.lengths[exits[k] + entry * entry_stride];
            }
            for k in 0..GROUP {
                exit_terms[k] += lengths[k];
            }
        }
        let exit_terms = exit_terms.map(|sum| sum / entries as f64);
        self.best_cases.clear();
        self.worst_cases.clear();
        for lengths in &self.lengths {
            let mut low = f64x8::splat(simd, f64::INFINITY);
            let mut high = -low;
            for (lengths, terms) in lengths.as_chunks().0.iter().zip(exit_terms.as_chunks().0) {
                let rest =
                    f64x8::load_array_ref(simd, lengths) - f64x8::load_array_ref(simd, terms);
                (low, high) = (low.min(rest), high.max(rest));
            }
            // One step outwards covers the rounding of the subtraction.
            self.best_cases.push(low.reduce_min().next_down());
            self.worst_cases.push(high.reduce_max().next_up());
        }
        first_entry
    }

    /// Fills column `j` of `exits` from row `j` of `entries`, read from column `first_entry` on.
    #[inline(always)]
    fn multiply<S: Simd>(
        &self,
        simd: S,
        entries: &[f64],
        width: usize,
        first_entry: usize,
        exits: &mut [f64],
        job: Job,
    ) -> Result<()> {
        let rows = entries.len() / width;
        // Several columns at a time, so that each write fills a cache line.
        let mut tile = [[0.0; GROUP]; LANES];
        for (first_row, entries) in (0..).step_by(LANES).zip(entries.chunks(LANES * width)) {
            for (entries, least) in entries.chunks(width).zip(&mut tile) {
                self.multiply_row(simd, &entries[first_entry..][..self.lengths.len()], least);
            }
            let count = LANES.min(rows - first_row);
            for (k, exits) in exits.chunks_mut(rows).enumerate().take(GROUP) {
                for (exit, least) in exits[first_row..][..count].iter_mut().zip(&tile) {
                    *exit = least[k];
                }
            }
            job.check()?;
        }
        Ok(())
    }

    #[inline(always)]
    fn multiply_row<S: Simd>(&self, simd: S, entries: &[f64], exits: &mut [f64; GROUP]) {
        let bound = least_sum(simd, &self.worst_cases, entries);
        let mut least = [f64x8::splat(simd, f64::INFINITY); GROUP / LANES];
        for (word, (entries, best_cases)) in
            entries.chunks(64).zip(self.best_cases.chunks(64)).enumerate()
        {
            for entry in set_bits(sums_within(simd, entries, best_cases, bound)) {
                let lengths = self.lengths[word * 64 + entry].as_chunks().0;
                for (least, lengths) in least.iter_mut().zip(lengths) {
                    *least = least.min(f64x8::load_array_ref(simd, lengths) + entries[entry]);
                }
            }
        }
        for (least, exits) in least.into_iter().zip(exits.as_chunks_mut().0) {
            least.store_array(exits);
        }
    }
}

/// A bit for each of up to 64 sums `a[i] + b[i]` that is at most `bound`.
#[inline(always)]
fn sums_within<S: Simd>(simd: S, a: &[f64], b: &[f64], bound: f64) -> u64 {
    let ((a_vectors, a_rest), (b_vectors, b_rest)) = (a.as_chunks(), b.as_chunks());
    let mut bits = 0;
    for (index, (a, b)) in a_vectors.iter().zip(b_vectors).enumerate() {
        let sums = f64x8::load_array_ref(simd, a) + f64x8::load_array_ref(simd, b);
        bits |= sums.simd_le(bound).to_bitmask() << (index * LANES);
    }
    for (index, (a, b)) in (a_vectors.len() * LANES..).zip(a_rest.iter().zip(b_rest)) {
        bits |= u64::from(a + b <= bound) << index;
    }
    bits
}

/// The least of `values`.
pub(super) fn least(values: &[f64], job: Job) -> f64 {
    let (vectors, rest) = values.as_chunks();
    dispatch!(job.level, |simd| {
        let mut least = f64x8::splat(simd, f64::INFINITY);
        for vector in vectors {
            least = least.min(f64x8::load_array_ref(simd, vector));
        }
        rest.iter().copied().fold(least.reduce_min(), lesser)
    })
}

/// The least `a[i] + b[i]`.
#[inline(always)]
fn least_sum<S: Simd>(simd: S, a: &[f64], b: &[f64]) -> f64 {
    let ((a_vectors, a_rest), (b_vectors, b_rest)) = (a.as_chunks(), b.as_chunks());
    let mut least = f64x8::splat(simd, f64::INFINITY);
    for (a, b) in a_vectors.iter().zip(b_vectors) {
        least = least.min(f64x8::load_array_ref(simd, a) + f64x8::load_array_ref(simd, b));
    }
    a_rest.iter().zip(b_rest).fold(least.reduce_min(), |least, (a, b)| lesser(least, a + b))
}

/// Lowers each `least[i]` to `values[i] + shift`.
#[inline(always)]
fn lower(least: &mut [f64], values: &[f64], shift: f64) {
    for (least, value) in least.iter_mut().zip(values) {
        *least = lesser(*least, value + shift);
    }
}
