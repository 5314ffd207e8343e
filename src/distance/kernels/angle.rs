//! One minus a cosine: of the rows as they are, centred, or ranked and centred.

use fearless_simd::{Level, prelude::*};

use super::{Columns, Kernel, largest_magnitude, term, unit_scale};
use crate::Real;
use crate::distance::tile::{Lanes, Term, Tile, deal};
use crate::matrix::widen;
use crate::simd::{dispatch, sort_key};

/// The point from which the angle is seen.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Origin {
    Zero,
    Mean,
    MeanRank,
}

pub(super) struct Angle {
    origin: Origin,
    columns: Columns,
}

term!(Product<1, 1>, |[sum], [u], [v]| [sum + u * v]);

impl Angle {
    pub fn new(origin: Origin, mut columns: Columns) -> Self {
        let total = columns.total_weight();
        columns.weights.iter_mut().flatten().for_each(|weight| *weight /= total);
        Self { origin, columns }
    }

    #[inline(always)]
    fn prepare_row(&self, cells: &mut [f64], features: &mut [f64]) -> f64 {
        if self.origin == Origin::MeanRank && !largest_magnitude(cells).is_nan() {
            rank(cells);
        }
        rescale(cells);
        match (&self.columns.weights, self.origin) {
            (None, Origin::Zero) => {}
            (None, _) => centre(cells),
            (Some(weights), origin) => weigh(cells, weights, origin),
        }
        if self.columns.weights.is_some() || self.origin != Origin::Zero {
            rescale(cells);
        }
        deal(cells, features);
        let (pairs, last) = cells.as_chunks::<2>();
        let [even, odd] =
            pairs.iter().fold([0.0; 2], |[even, odd], [a, b]| [even + a * a, odd + b * b]);
        let norm = last.iter().fold(even + odd, |sum, cell| sum + cell * cell).sqrt();
        if norm > 0.0 && norm.is_finite() { norm } else { f64::NAN }
    }
}

impl Kernel for Angle {
    fn features(&self) -> usize {
        self.columns.count
    }

    fn preparation_cost(&self) -> usize {
        self.columns.count * if self.origin == Origin::MeanRank { 100 } else { 4 }
    }

    fn prepare(&self, cells: &mut [f64], features: &mut [f64], level: Level) -> f64 {
        dispatch!(level, |_| self.prepare_row(cells, features))
    }

    fn fill(&self, tile: &mut Tile) {
        tile.sum_halves(Product, self.columns.count);
        tile.conclude(|[even, odd], u, v| 1.0 - ((even + odd) / (u * v)).clamp(-1.0, 1.0));
    }
}

/// Scales a row whose squares could leave the range of `f64`. The angle keeps every bit.
#[inline(always)]
fn rescale(cells: &mut [f64]) {
    let largest = largest_magnitude(cells);
    if !(1e-70..1e70).contains(&largest) {
        let scale = unit_scale(largest);
        cells.iter_mut().for_each(|cell| *cell *= scale);
    }
}

/// The mean, rounded as NumPy rounds it. That of a constant row is exact.
pub(crate) fn mean(cells: &[impl Real]) -> f64 {
    match cells {
        [first, rest @ ..] if rest.iter().all(|cell| cell == first) => widen(*first),
        _ => pairwise_sum(cells) / cells.len() as f64,
    }
}

#[inline(always)]
fn centre(cells: &mut [f64]) {
    let mean = mean(cells);
    cells.iter_mut().for_each(|cell| *cell -= mean);
}

/// Folds weights that sum to 1 into the row, so that a plain dot product is the weighted one.
fn weigh(cells: &mut [f64], weights: &[f64], origin: Origin) {
    let counted = || cells.iter().zip(weights).filter(|(_, weight)| **weight > 0.0);
    // Measuring from a counted cell leaves a constant row exactly zero.
    let anchor = counted().next().map_or(0.0, |(cell, _)| *cell);
    let mean = anchor + counted().map(|(cell, weight)| (cell - anchor) * weight).sum::<f64>();
    let origin = if origin == Origin::Zero { 0.0 } else { mean };
    cells
        .iter_mut()
        .zip(weights)
        .for_each(|(cell, weight)| *cell = (*cell - origin) * weight.sqrt());
}

/// Adds in NumPy's order: halves down to 128 values, and those in eight interleaved sums.
fn pairwise_sum<T: Real>(cells: &[T]) -> f64 {
    if cells.len() > 128 {
        let (low, high) = cells.split_at(cells.len() / 16 * 8);
        return pairwise_sum(low) + pairwise_sum(high);
    }
    let (octets, rest) = cells.as_chunks::<8>();
    let add = |sums: [f64; 8], octet: &[T; 8]| {
        std::array::from_fn(|lane| sums[lane] + widen(octet[lane]))
    };
    let [a, b, c, d, e, f, g, h] = octets.iter().fold([0.0; 8], add);
    rest.iter().fold(((a + b) + (c + d)) + ((e + f) + (g + h)), |sum, &cell| sum + widen(cell))
}

/// Replaces each cell, none of them NaN, by its rank from 1. Ties get their mean rank.
fn rank(cells: &mut [f64]) {
    let given = cells.to_vec();
    for_each_run(&given, |below, ties| {
        let mean_rank = below as f64 + (ties.len() + 1) as f64 / 2.0;
        ties.iter().for_each(|&(_, column)| cells[column as usize] = mean_rank);
    });
}

/// Visits each run of equal cells in ascending order, NaN aside, with the number of cells below it.
/// The second of each pair is a column.
pub(crate) fn for_each_run(cells: &[f64], mut visit: impl FnMut(usize, &[(i64, u32)])) {
    // Integers sort in half the time.
    let mut sorted = Vec::with_capacity(cells.len());
    let present = cells.iter().zip(0..).filter(|(cell, _)| !cell.is_nan());
    sorted.extend(present.map(|(&cell, column)| (sort_key(cell), column)));
    sorted.sort_unstable_by_key(|pair| pair.0);
    let mut below = 0;
    for ties in sorted.chunk_by(|a, b| a.0 == b.0) {
        visit(below, ties);
        below += ties.len();
    }
}
