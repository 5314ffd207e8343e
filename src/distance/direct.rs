//! The commonest metrics straight from the tables, for jobs with too few pairs to repay packing.
//!
//! Each lane still sums one pair in the order of the columns, so the bits are those of the tiles.

use std::ops::Range;

use fearless_simd::{dispatch, prelude::*};

use super::Metric;
use super::kernels::norm::{Gap, Norm, SAFE_SUMS, SquaredGap};
use super::kernels::term;
use super::places::Places;
use super::tile::{Lanes, Pairs, Term};
use crate::job::Job;
use crate::matrix::{blocks, widen};
use crate::{Matrix, Real, Result, Values};

/// Distances computed before they are finished and stored.
const RUN: usize = 64;

term!(
    /// Magnitudes order as their bits do, with NaN on top.
    LargestGapOrNan<1, 1>,
    |[largest], [u], [v]| {
        [largest.bitcast::<S::i64s>().max((u - v).abs().bitcast::<S::i64s>()).bitcast()]
    }
);

/// Every row of `few` against the rows of `many`, which share the lanes of a vector.
pub(super) struct Direct<'a> {
    few: Matrix<'a>,
    many: Matrix<'a>,
    /// Whether `few` is the second table.
    swapped: bool,
    p: f64,
    r: f64,
}

impl<'a> Direct<'a> {
    /// `None` unless this way is open, and the quicker.
    pub fn new(
        first: Matrix<'a>,
        second: Matrix<'a>,
        pairs: Pairs,
        metric: &Metric,
    ) -> Option<Self> {
        let (p, r) = metric.exponents()?;
        let plain =
            matches!((p, r), (1.0, 1.0) | (2.0, 1.0 | 2.0) | (f64::INFINITY, f64::INFINITY));
        let columns = first.columns();
        let alike = columns == second.columns()
            && std::mem::discriminant(&first.values()) == std::mem::discriminant(&second.values());
        let packed =
            first.values().len() + if pairs == Pairs::All { second.values().len() } else { 0 };
        let work = pairs.count(first.rows(), second.rows()).saturating_mul(columns + 2);
        let swapped = second.rows() < first.rows();
        let (few, many) = if swapped { (second, first) } else { (first, second) };
        let quicker = columns > 0 && (work <= 3000 + 5 * packed || few.rows() <= 4);
        (plain && alike && quicker).then_some(Self { few, many, swapped, p, r })
    }

    /// Fills every one of the `places`.
    pub fn store(&self, places: &Places, job: Job) -> Result<()> {
        let (few, many, columns) = (self.few.rows(), self.many.rows(), self.few.columns());
        let width = (16_384 / columns + 1).next_multiple_of(8);
        let height = 100_000 / (width * columns) + 1;
        let tasks = blocks(many, width)
            .flat_map(|others| blocks(few, height).map(move |rows| (rows, others.clone())));
        job.sized(places.pairs.count(few, many) * (columns + 2)).for_each(
            tasks,
            |(rows, others)| {
                match (self.few.values(), self.many.values()) {
                    (Values::F32(few), Values::F32(many)) => {
                        self.store_block((few, rows), (many, others), places, job)
                    }
                    (Values::F64(few), Values::F64(many)) => {
                        self.store_block((few, rows), (many, others), places, job)
                    }
                    _ => unreachable!("the tables are of one type"),
                }
                Ok(())
            },
        )
    }

    fn store_block<T: Real>(
        &self,
        (few, rows): (&[T], Range<usize>),
        (many, others): (&[T], Range<usize>),
        places: &Places,
        job: Job,
    ) {
        let (columns, mut run) = (self.few.columns(), [0.0; RUN]);
        dispatch!(job.level, simd => for row in rows {
            let start = if places.pairs == Pairs::Upper { others.start.max(row + 1) } else { others.start };
            for left in (start..others.end).step_by(RUN) {
                let count = RUN.min(others.end - left);
                let (u, vs) = (&few[row * columns..][..columns], &many[left * columns..][..count * columns]);
                let safe = match self.p {
                    1.0 => self.sum(simd, Gap, u, vs, count, &mut run),
                    2.0 => self.sum(simd, SquaredGap, u, vs, count, &mut run),
                    _ => self.sum(simd, LargestGapOrNan, u, vs, count, &mut run),
                };
                if !safe {
                    self.repair(u, vs, &mut run);
                }
                // SAFETY: each pair is in one task.
                unsafe {
                    if self.swapped {
                        (0..count).for_each(|k| places.store(left + k, row, &run[k..=k]));
                    } else {
                        places.store(row, left, &run[..count]);
                    }
                }
            }
        });
    }

    /// Leaves the distances from `u` to the `count` rows of `vs`, and says whether all are sure.
    /// One that is not is NaN.
    #[inline(always)]
    fn sum<S: Simd, T: Real>(
        &self,
        simd: S,
        term: impl Term<1, 1>,
        u: &[T],
        vs: &[T],
        count: usize,
        out: &mut [f64; RUN],
    ) -> bool {
        // Four pairs at least, or each addition would wait for the last.
        let (lanes, columns) = (Lanes::<S>::LEN, u.len());
        let (group, mut all_safe) = (lanes.max(4), true);
        for first in (0..count).step_by(group) {
            let mut rows = [u; 8];
            for (offset, row) in rows.iter_mut().enumerate().take(group) {
                *row = &vs[(first + offset).min(count - 1) * columns..][..columns];
            }
            let mut sums = [[Lanes::<S>::splat(simd, 0.0)]; 2];
            for column in 0..columns {
                let own = Lanes::<S>::splat(simd, widen(u[column]));
                for (vector, sum) in sums.iter_mut().enumerate().take(group / lanes) {
                    let others = Lanes::<S>::from_fn(
                        simd,
                        #[inline(always)]
                        |lane| widen(rows[vector * lanes + lane][column]),
                    );
                    *sum = term.add::<S>(*sum, column, [own], [others]);
                }
            }
            for (vector, [sum]) in sums.into_iter().enumerate().take(group / lanes) {
                let safe = sum.simd_ge(SAFE_SUMS.start) & sum.simd_lt(SAFE_SUMS.end);
                all_safe &= safe.all_true();
                let distance = if self.r == 2.0 { sum.sqrt() } else { sum };
                safe.select(distance, Lanes::<S>::splat(simd, f64::NAN))
                    .store_slice(&mut out[first + vector * lanes..][..lanes]);
            }
        }
        all_safe
    }

    #[inline(never)]
    fn repair<T: Real>(&self, u: &[T], vs: &[T], distances: &mut [f64]) {
        let norm = Norm::unweighted(self.p, self.r, u.len());
        for (distance, v) in distances.iter_mut().zip(vs.chunks_exact(u.len())) {
            if distance.is_nan() {
                let equal =
                    u.iter().zip(v).fold(true, |all, (&u, &v)| all & (widen(u) - widen(v) == 0.0));
                let [u, v] = [u, v].map(|row| row.iter().map(|&cell| widen(cell)));
                *distance = if equal { 0.0 } else { norm.careful(u, v) };
            }
        }
    }
}
