//! The commonest metrics straight from the tables, for jobs with too few pairs to repay packing.
//!
//! Each lane still sums one pair in the tiles' order, so the bits are theirs. Whatever is out of
//! the ordinary is left to them.

use std::borrow::Cow;
use std::mem::discriminant;
use std::ops::Range;

use fearless_simd::{Level, prelude::*};

use super::Metric;
use super::kernels::angle::mean;
use super::kernels::binary::Unequal;
use super::kernels::norm::{Gap, SAFE_SUMS, SquaredGap, WeightedSquaredGap};
use super::kernels::ratio::{GapAndTotal, RelativeGap};
use super::kernels::whitened::{ORDINARY_VARIANCES, SquaredGapOver};
use super::kernels::{Weighted, term, unit_scale};
use super::pairwise::cdist_packed;
use super::places::Places;
use super::spread::{Spread, count_rows};
use super::tile::{Lanes, Pairs, Term};
use crate::job::Job;
use crate::matrix::{blocks, widen};
use crate::simd::{dispatch, gather, square_at};
use crate::{Matrix, Real, Result, Values};

/// Distances computed before they are stored.
const RUN: usize = 64;
/// Squared lengths of rows that an angle needs no rescaling for.
const ORDINARY_SQUARES: Range<f64> = 1e-120..1e100;

term!(
    /// Magnitudes order as their bits do, with NaN on top.
    LargestGapOrNan<1, 1>,
    |[largest], [u], [v]| {
        [largest.bitcast::<S::i64s>().max((u - v).abs().bitcast::<S::i64s>()).bitcast()]
    }
);
term!(UnequalAndProbe<1, 2>, |[differ, probe], [u], [v]| {
    [Unequal.add::<S>([differ], 0, [u], [v])[0], probe + v * u]
});
term!(RelativeGapAndTotal<1, 2>, |[sum, total], [u], [v]| {
    [RelativeGap.add::<S>([sum], 0, [u], [v])[0], total + (u.abs() + v.abs())]
});
term!(Products<1, 3>, |[uv, uu, vv], [u], [v]| [uv + u * v, uu + u * u, vv + v * v]);

/// Every row of `few` against the rows of `many`, which share the lanes of a vector.
pub(super) struct Direct<'a> {
    few: Matrix<'a>,
    many: Matrix<'a>,
    /// Whether `few` is the second table.
    swapped: bool,
    /// With its variances, if it takes any.
    metric: Cow<'a, Metric>,
}

/// One row, and those that it is measured against, one after another.
#[derive(Clone, Copy)]
struct Run<'a, T> {
    row: &'a [T],
    others: &'a [T],
    count: usize,
}

impl<'a> Direct<'a> {
    /// `None` unless this way is open, and the quicker.
    pub fn new(
        first: Matrix<'a>,
        second: Matrix<'a>,
        pairs: Pairs,
        metric: &'a Metric,
        job: Job,
    ) -> Result<Option<Self>> {
        use Metric::*;
        // What a pair and column costs here beyond the tiles, and what packing a cell and a row
        // does.
        let (metric, per_term, per_cell, per_row) = match metric {
            Minkowski { p: 2.0 } => (&Euclidean, 1, 5, 10),
            Euclidean | SqEuclidean | Cityblock | Chebyshev => (metric, 1, 5, 10),
            Hamming | BrayCurtis | Canberra => (metric, 1, 4, 10),
            Cosine => (metric, 2, 12, 300),
            Correlation => (metric, 3, 16, 400),
            SEuclidean { .. } => (metric, 2, 20, 300),
            Weighted { metric: norm, .. }
                if matches!(norm.exponents(), Some((2.0, 2.0 | 1.0) | (1.0, 1.0))) =>
            {
                (metric, 1, 5, 10)
            }
            _ => return Ok(None),
        };
        let columns = first.columns();
        let alike = columns == second.columns()
            && discriminant(&first.values()) == discriminant(&second.values());
        let rows = first.rows() + if pairs == Pairs::All { second.rows() } else { 0 };
        let packing = rows.saturating_mul(per_cell * columns + per_row).saturating_add(3000);
        let extra =
            pairs.count(first.rows(), second.rows()).saturating_mul(per_term * (columns + 4));
        if !alike || columns == 0 || extra > packing {
            return Ok(None);
        }
        metric.validate(columns)?;
        let tables = &[first, second][..if pairs == Pairs::All { 2 } else { 1 }];
        let swapped = second.rows() < first.rows();
        let (few, many) = if swapped { (second, first) } else { (first, second) };
        Ok(with_variances(metric, tables, job)?.map(|metric| Self { few, many, swapped, metric }))
    }

    /// Fills every one of the `places`.
    pub fn store(&self, places: &Places, job: Job) -> Result<()> {
        let (few, many, columns) = (self.few.rows(), self.many.rows(), self.few.columns());
        let width = (16_384 / (columns + 4) + 1).next_multiple_of(16);
        let height = 200_000 / (width * columns) + 1;
        let tasks = blocks(many, width)
            .flat_map(|others| blocks(few, height).map(move |rows| (rows, others.clone())));
        let work = places.pairs.count(few, many) * (columns + 4);
        job.sized(work).for_each(tasks, |(rows, others)| {
            match (self.few.values(), self.many.values()) {
                (Values::F32(few), Values::F32(many)) => {
                    self.store_block((few, rows), (many, others), places, job)
                }
                (Values::F64(few), Values::F64(many)) => {
                    self.store_block((few, rows), (many, others), places, job)
                }
                _ => unreachable!("the tables are of one type"),
            }
        })
    }

    fn store_block<T: Real>(
        &self,
        (few, rows): (&[T], Range<usize>),
        (many, others): (&[T], Range<usize>),
        places: &Places,
        job: Job,
    ) -> Result<()> {
        let (columns, mut distances) = (self.few.columns(), [0.0; RUN]);
        for row in rows {
            for left in places.pairs.columns_of(row, &others).step_by(RUN) {
                let count = RUN.min(others.end - left);
                let run = Run {
                    row: &few[row * columns..][..columns],
                    others: &many[left * columns..][..count * columns],
                    count,
                };
                // Filling lanes that no pair needs takes longer than the sum itself.
                let level = if count <= 2 { Level::baseline() } else { job.level };
                if !dispatch!(level, |simd| run.measure(simd, &self.metric, &mut distances)) {
                    run.repair(&self.metric, &mut distances[..count], job)?;
                }
                // SAFETY: each pair is in one task.
                unsafe {
                    match self.swapped {
                        true => places.store_down(left, row, &distances[..count]),
                        false => places.store(row, left, &distances[..count]),
                    }
                }
            }
        }
        Ok(())
    }
}

/// The metric with any variances that it has to estimate, unless one is out of the ordinary.
fn with_variances<'a>(
    metric: &'a Metric,
    tables: &[Matrix],
    job: Job,
) -> Result<Option<Cow<'a, Metric>>> {
    let metric = match metric {
        Metric::SEuclidean { variances: None } => {
            let freedom = count_rows(tables) as f64 - 1.0;
            let variance = move |Spread { scale, squares, .. }| {
                squares / freedom * (unit_scale(scale) * unit_scale(scale))
            };
            let variances = Some(Spread::of_columns(tables, job, variance)?);
            Cow::Owned(Metric::SEuclidean { variances })
        }
        _ => Cow::Borrowed(metric),
    };
    let Metric::SEuclidean { variances: Some(variances) } = &*metric else {
        return Ok(Some(metric));
    };
    let ordinary = |all, variance| all & ORDINARY_VARIANCES.contains(variance);
    Ok(dispatch!(job.level, |_| variances.iter().fold(true, ordinary)).then_some(metric))
}

/// `value` where `size` lies in `range`, and else NaN.
#[inline(always)]
fn provided<S: Simd>(size: Lanes<S>, range: Range<f64>, value: Lanes<S>) -> Lanes<S> {
    let within = size.simd_ge(range.start) & size.simd_lt(range.end);
    within.select(value, Lanes::<S>::splat(size.token(), f64::NAN))
}

impl<T: Real> Run<'_, T> {
    /// Writes the distances, with NaN for those that are not sure, and says whether all are.
    #[inline(always)]
    fn measure<S: Simd>(self, simd: S, metric: &Metric, out: &mut [f64; RUN]) -> bool {
        let (lanes, columns) = (Lanes::<S>::LEN, self.row.len() as f64);
        let mut sure = true;
        macro_rules! for_each_vector {
            ($vectors:literal, |$first:ident| $all_sums:expr, |$sums:pat_param| $distance:expr) => {
                for $first in (0..self.count).step_by($vectors * lanes) {
                    for (vector, $sums) in $all_sums.into_iter().enumerate() {
                        let distances: Lanes<S> = $distance;
                        sure &= distances.is_nan().all_false();
                        distances.store_slice(&mut out[$first + vector * lanes..][..lanes]);
                    }
                }
            };
        }
        // Two vectors at once if there are so many pairs, or each addition would wait for the last.
        macro_rules! in_order {
            ($term:expr, |$sums:pat_param| $distance:expr) => {
                if self.count > lanes {
                    for_each_vector!(2, |first| self.sums::<S, _, 2>(simd, $term, first), |$sums| {
                        $distance
                    })
                } else {
                    for_each_vector!(1, |first| self.sums::<S, _, 1>(simd, $term, first), |$sums| {
                        $distance
                    })
                }
            };
        }
        const NOT_HUGE: Range<f64> = 0.0..1e280;
        match metric {
            Metric::Euclidean | Metric::SqEuclidean => in_order!(SquaredGap, |[sum]| {
                provided::<S>(
                    sum,
                    SAFE_SUMS,
                    if matches!(metric, Metric::Euclidean) { sum.sqrt() } else { sum },
                )
            }),
            Metric::Cityblock => in_order!(Gap, |[sum]| provided::<S>(sum, SAFE_SUMS, sum)),
            Metric::Weighted { metric, weights } => match metric.exponents() {
                Some((2.0, 2.0)) => in_order!(
                    Weighted(SquaredGap, weights),
                    |[sum]| provided::<S>(sum, SAFE_SUMS, sum.sqrt())
                ),
                Some((2.0, _)) => in_order!(WeightedSquaredGap(weights), |[sum]| provided::<S>(
                    sum, SAFE_SUMS, sum
                )),
                _ => in_order!(Weighted(Gap, weights), |[sum]| provided::<S>(sum, SAFE_SUMS, sum)),
            },
            Metric::Chebyshev => in_order!(LargestGapOrNan, |[largest]| largest),
            Metric::Hamming => {
                in_order!(UnequalAndProbe, |[differ, probe]| probe
                    .is_nan()
                    .select(probe, differ / columns))
            }
            Metric::BrayCurtis => in_order!(GapAndTotal, |[gap, total]| {
                provided::<S>(gap + total, NOT_HUGE, gap / total)
            }),
            Metric::Canberra => {
                in_order!(RelativeGapAndTotal, |[sum, total]| provided::<S>(total, NOT_HUGE, sum))
            }
            Metric::SEuclidean { variances } => {
                let term = SquaredGapOver(variances.as_deref().unwrap_or_default());
                for_each_vector!(1, |first| [self.halves(simd, term, None, first)], |[sum]| {
                    provided::<S>(sum, 1e-200..1e200, sum.sqrt())
                })
            }
            _ => {
                let origin = matches!(metric, Metric::Correlation).then(|| mean(self.row));
                for_each_vector!(
                    1,
                    |first| [self.halves(simd, Products, origin, first)],
                    |[uv, uu, vv]| {
                        let cosine = (uv / (uu.sqrt() * vv.sqrt())).max(-1.0).min(1.0);
                        provided::<S>(
                            uu,
                            ORDINARY_SQUARES,
                            provided::<S>(vv, ORDINARY_SQUARES, -cosine + 1.0),
                        )
                    }
                )
            }
        }
        sure
    }

    /// The other row of that index, or the last.
    #[inline(always)]
    fn other(&self, index: usize) -> &[T] {
        &self.others[index.min(self.count - 1) * self.row.len()..][..self.row.len()]
    }

    /// The rows in the lanes of a vector. Lanes that the vector lacks go unused.
    #[inline(always)]
    fn lanes<S: Simd>(&self, first: usize) -> [&[T]; 8] {
        let mut rows = [self.row; 8];
        for (lane, row) in rows.iter_mut().enumerate().take(Lanes::<S>::LEN) {
            *row = self.other(first + lane);
        }
        rows
    }

    #[inline(always)]
    fn sums<S: Simd, const N: usize, const VECTORS: usize>(
        &self,
        simd: S,
        term: impl Term<1, N>,
        first: usize,
    ) -> [[Lanes<S>; N]; VECTORS] {
        let rows = [self.lanes::<S>(first), self.lanes::<S>(first + Lanes::<S>::LEN)];
        let mut sums = [[Lanes::<S>::splat(simd, 0.0); N]; VECTORS];
        let lanes = Lanes::<S>::LEN;
        let whole = self.row.len() / lanes * lanes;
        for left in (0..whole).step_by(lanes) {
            let own = &self.row[left..][..lanes];
            // Not a loop: the processor foresees each row's loads only if they are its own.
            macro_rules! add_square {
                ($vector:expr) => {
                    let columns = square_at(simd, &rows[$vector], left);
                    for at in 0..lanes {
                        let own = Lanes::<S>::splat(simd, widen(own[at]));
                        let sums = &mut sums[$vector];
                        *sums = term.add::<S>(*sums, left + at, [own], [columns[at]]);
                    }
                };
            }
            add_square!(0);
            if VECTORS == 2 {
                add_square!(VECTORS - 1);
            }
        }
        for column in whole..self.row.len() {
            let own = Lanes::<S>::splat(simd, widen(self.row[column]));
            for (sums, rows) in sums.iter_mut().zip(&rows) {
                *sums = term.add::<S>(*sums, column, [own], [gather(simd, rows, column)]);
            }
        }
        sums
    }

    /// The sums of `term`, even and odd columns apart as in `Tile::sum_halves`. Given this
    /// row's mean, all rows are centred.
    #[inline(always)]
    fn halves<S: Simd, const N: usize>(
        &self,
        simd: S,
        term: impl Term<1, N>,
        own_mean: Option<f64>,
        first: usize,
    ) -> [Lanes<S>; N] {
        let (rows, zero) = (self.lanes::<S>(first), Lanes::<S>::splat(simd, 0.0));
        let mut means = zero;
        for lane in 0..if own_mean.is_some() { Lanes::<S>::LEN.min(self.count - first) } else { 0 }
        {
            means[lane] = mean(self.other(first + lane));
        }
        macro_rules! add {
            ($sums:expr, $column:expr, $others:expr) => {{
                let own =
                    Lanes::<S>::splat(simd, widen(self.row[$column]) - own_mean.unwrap_or(0.0));
                $sums = term.add::<S>($sums, $column, [own], [$others - means]);
            }};
        }
        let (mut even, mut odd, columns) = ([zero; N], [zero; N], self.row.len());
        let lanes = Lanes::<S>::LEN;
        let whole = columns / lanes * lanes;
        for left in (0..whole).step_by(lanes) {
            let square = square_at(simd, &rows, left);
            for pair in 0..lanes / 2 {
                add!(even, left + 2 * pair, square[2 * pair]);
                add!(odd, left + 2 * pair + 1, square[2 * pair + 1]);
            }
        }
        for pair in whole / 2..columns / 2 {
            add!(even, 2 * pair, gather(simd, &rows, 2 * pair));
            add!(odd, 2 * pair + 1, gather(simd, &rows, 2 * pair + 1));
        }
        for (even, odd) in even.iter_mut().zip(odd) {
            *even += odd;
        }
        if columns % 2 == 1 {
            add!(even, columns - 1, gather(simd, &rows, columns - 1));
        }
        even
    }

    #[inline(never)]
    fn repair(self, metric: &Metric, distances: &mut [f64], job: Job) -> Result<()> {
        let mut is_left = false;
        for (index, distance) in distances.iter_mut().enumerate().filter(|(_, d)| d.is_nan()) {
            match dispatch!(job.level, |_| obvious(metric, self.row, self.other(index))) {
                Some(found) => *distance = found,
                None => is_left = true,
            }
        }
        if is_left {
            let row = Matrix::new(self.row, 1, self.row.len())?;
            let others = Matrix::new(self.others, self.count, self.row.len())?;
            cdist_packed(row, others, metric, distances, job.serial().silent())?;
        }
        Ok(())
    }
}

/// The distance of a pair that the sums left open, if it is one of the common kinds.
#[inline(always)]
fn obvious<T: Real>(metric: &Metric, u: &[T], v: &[T]) -> Option<f64> {
    let pairs = || u.iter().zip(v).map(|(&u, &v)| (widen(u), widen(v)));
    let is_all =
        |row: &[T], value: f64| row.iter().fold(true, |all, &cell| all & (widen(cell) == value));
    let is_undefined = match metric {
        Metric::Cosine => is_all(u, 0.0) || is_all(v, 0.0),
        Metric::Correlation => is_all(u, widen(u[0])) || is_all(v, widen(v[0])),
        Metric::BrayCurtis => is_all(u, 0.0) && is_all(v, 0.0),
        // The sum of zero between equal rows looks like an underflow.
        _ if pairs().fold(true, |all, (u, v)| all & (u - v == 0.0)) => return Some(0.0),
        _ => false,
    };
    let has_gap = || pairs().fold(false, |any, (u, v)| any | u.is_nan() | v.is_nan());
    (is_undefined || has_gap()).then_some(f64::NAN)
}
