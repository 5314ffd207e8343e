//! One minus a cosine: of the rows as they are, centred, or ranked and centred.

use std::mem::MaybeUninit;
use std::ops::{Add, Mul};

use fearless_simd::{Level, f64x8, prelude::*};

use super::{Columns, Kernel, Preparation, largest_magnitude, unit_scale};
use crate::Real;
use crate::distance::points::{Line, PANEL};
use crate::distance::term::{Lanes, Term, term};
use crate::distance::tile::{Tile, deal};
use crate::matrix::widen;
use crate::simd::{dispatch, sort_key, sum_of};

/// Squared lengths of rows that an angle needs no rescaling for.
pub(crate) const ORDINARY_SQUARES: std::ops::Range<f64> = 1e-120..1e100;

/// The most numbers that NumPy adds without splitting them in halves.
const INTERLEAVED: usize = 128;

/// One row's cell, or that of each row of a panel.
trait Number: Copy + Add<Output = Self> + Mul<Output = Self> {}
impl Number for f64 {}
impl<S: Simd> Number for f64x8<S> {}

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
        columns.weights = columns.weights.as_deref().map(shares);
        Self { origin, columns }
    }

    #[inline(always)]
    fn prepare_row(&self, cells: &mut [f64], features: &mut [f64]) -> f64 {
        if self.origin == Origin::MeanRank && !largest_magnitude(cells).is_nan() {
            rank(cells);
        }
        // A column without weight must not set the scale. One that is not finite still gives NaN.
        for (cell, &weight) in cells.iter_mut().zip(self.columns.weights.as_deref().unwrap_or(&[]))
        {
            *cell *= f64::from(weight > 0.0);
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
        let norm = sum_of_squares(cells, 0.0, widen).sqrt();
        if norm > 0.0 && norm.is_finite() { norm } else { f64::NAN }
    }

    /// The same steps for rows that need no rescaling and are not constant.
    #[inline(always)]
    fn prepare_abreast<S: Simd>(&self, simd: S, lines: &mut [Line]) -> Option<[f64; PANEL]> {
        let (zero, load) = (
            f64x8::splat(simd, 0.0),
            #[inline(always)]
            |line: Line| line.0.simd_into(simd),
        );
        let mut means = zero;
        if self.origin == Origin::Mean {
            let (first, mut is_constant): (f64x8<S>, _) = (load(lines[0]), zero.simd_eq(zero));
            for &line in &*lines {
                is_constant &= first.simd_eq(load(line));
            }
            is_constant.all_false().then_some(())?;
            means = interleaved_sum(lines, zero, load) / lines.len() as f64;
        }
        let mut cells = [MaybeUninit::uninit(); INTERLEAVED];
        for (cell, &line) in cells.iter_mut().zip(&*lines) {
            cell.write(Line((load(line) - means).to_array()));
        }
        // SAFETY: the loop has written as many as there are lines.
        let cells = unsafe { cells[..lines.len()].assume_init_ref() };
        deal(cells, lines);
        let squares = sum_of_squares(cells, zero, load);
        let is_ordinary =
            squares.simd_ge(ORDINARY_SQUARES.start) & squares.simd_lt(ORDINARY_SQUARES.end);
        is_ordinary.all_true().then_some(squares.sqrt().to_array())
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

    fn preparation(&self) -> Preparation {
        let is_plain = self.origin != Origin::MeanRank && self.columns.weights.is_none();
        let is_short = self.columns.count <= INTERLEAVED;
        if is_plain && is_short { Preparation::ByPanel } else { Preparation::ByRow }
    }

    fn prepare_panel(&self, lines: &mut [Line], level: Level) -> Option<[f64; PANEL]> {
        dispatch!(level, |simd| self.prepare_abreast(simd, lines))
    }

    fn fill(&self, tile: &mut Tile) {
        tile.sum_halves(Product, self.columns.count);
        tile.conclude(|[even, odd], u, v| 1.0 - ((even + odd) / (u * v)).clamp(-1.0, 1.0));
    }
}

/// In the order of [`Tile::sum_halves`].
#[inline(always)]
fn sum_of_squares<Cell: Copy, T: Number>(cells: &[Cell], zero: T, value: impl Fn(Cell) -> T) -> T {
    let ((pairs, last), mut even, mut odd) = (cells.as_chunks(), zero, zero);
    for &[a, b] in pairs {
        (even, odd) = (even + value(a) * value(a), odd + value(b) * value(b));
    }
    let last = if let &[cell] = last { value(cell) } else { zero };
    (even + odd) + last * last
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

/// The `weights` over their sum.
pub(crate) fn shares(weights: &[f64]) -> Vec<f64> {
    let total = sum_of(weights, weights, |weight, _| weight);
    weights.iter().map(|weight| weight / total).collect()
}

/// The mean under [`shares`] of the weight. That of a constant row is exact.
#[inline(always)]
pub(crate) fn weighted_mean(cells: &[impl Real], shares: &[f64]) -> f64 {
    let anchor = shares.iter().position(|&share| share > 0.0).map_or(0.0, |at| widen(cells[at]));
    anchor
        + sum_of(
            cells,
            shares,
            |cell, share| if share > 0.0 { (cell - anchor) * share } else { 0.0 },
        )
}

/// Folds weights that sum to 1 into the row, so that a plain dot product is the weighted one.
#[inline(always)]
fn weigh(cells: &mut [f64], weights: &[f64], origin: Origin) {
    let origin = if origin == Origin::Zero { 0.0 } else { weighted_mean(cells, weights) };
    cells
        .iter_mut()
        .zip(weights)
        .for_each(|(cell, weight)| *cell = (*cell - origin) * weight.sqrt());
}

/// Adds in NumPy's order: halves down to [`INTERLEAVED`] values, and those in eight interleaved sums.
fn pairwise_sum<T: Real>(cells: &[T]) -> f64 {
    if cells.len() <= INTERLEAVED {
        return interleaved_sum(cells, 0.0, widen);
    }
    let (low, high) = cells.split_at(cells.len() / 16 * 8);
    pairwise_sum(low) + pairwise_sum(high)
}

#[inline(always)]
fn interleaved_sum<Cell: Copy, T: Number>(cells: &[Cell], zero: T, value: impl Fn(Cell) -> T) -> T {
    let ((octets, rest), mut sums) = (cells.as_chunks::<8>(), [zero; 8]);
    for octet in octets {
        for lane in 0..8 {
            sums[lane] = sums[lane] + value(octet[lane]);
        }
    }
    let mut sum = add_octet(sums);
    for &cell in rest {
        sum = sum + value(cell);
    }
    sum
}

/// In NumPy's order.
#[inline(always)]
pub(crate) fn add_octet<T: Add<Output = T>>([a, b, c, d, e, f, g, h]: [T; 8]) -> T {
    ((a + b) + (c + d)) + ((e + f) + (g + h))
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
