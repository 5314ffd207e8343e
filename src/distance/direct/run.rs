//! One row against a few others, which share the lanes of a vector.

use std::ops::Range;

use fearless_simd::prelude::*;

use crate::distance::Metric;
use crate::distance::kernels::angle::ORDINARY_SQUARES;
use crate::distance::kernels::binary::{Contingency, FuzzyDice, Unequal, dice, from_counts};
use crate::distance::kernels::norm::{Gap, SAFE_SUMS, SquaredGap, WeightedSquaredGap};
use crate::distance::kernels::ratio::{GapAndTotal, RelativeGap};
use crate::distance::kernels::whitened::SquaredGapOver;
use crate::distance::kernels::{Weighted, term, total_weight};
use crate::distance::pairwise::cdist_packed;
use crate::distance::tile::{Lanes, Term};
use crate::job::Job;
use crate::matrix::widen;
use crate::simd::{Abreast, dispatch, first_invalid};
use crate::{Matrix, Real, Result};

/// Distances computed before they are stored.
pub(super) const RUN: usize = 64;

// A probe is a second sum, which shows the NaN that the first would swallow.
term!(LargestGapAndProbe<1, 2>, |[largest, probe], [u], [v]| {
    [largest.max((u - v).abs()), probe + (u - v).abs()]
});
term!(UnequalAndProbe<1, 2>, |[differ, probe], [u], [v]| {
    [Unequal.add::<S>([differ], 0, [u], [v])[0], probe + v * u]
});
term!(RelativeGapAndTotal<1, 2>, |[sum, total], [u], [v]| {
    [RelativeGap.add::<S>([sum], 0, [u], [v])[0], total + (u.abs() + v.abs())]
});
term!(Products<1, 3>, |[uv, uu, vv], [u], [v]| [uv + u * v, uu + u * u, vv + v * v]);
term!(ContingencyOfTruths<1, 4>, |counts, [u], [v]| {
    Contingency.add::<S>(counts, 0, [truth::<S>(u)], [truth::<S>(v)])
});

/// 1 for a number that is not zero. NaN stays.
#[inline(always)]
fn truth<S: Simd>(cells: Lanes<S>) -> Lanes<S> {
    cells.abs().simd_gt(0.0).select(Lanes::<S>::splat(cells.token(), 1.0), cells.abs())
}

/// A metric apart from its weights.
#[derive(Clone, Copy)]
pub(super) struct Formula<'a> {
    metric: &'a Metric,
    weights: Option<&'a [f64]>,
    total_weight: f64,
}

impl<'a> Formula<'a> {
    pub fn new(metric: &'a Metric, columns: usize) -> Self {
        let (metric, weights) = metric.split_weights();
        // Adding up many weights takes as long as a pair does.
        let is_share = *metric == Metric::Hamming || metric.reads_truths();
        Self { metric, weights, total_weight: total_weight(weights.filter(|_| is_share), columns) }
    }
}

/// One row, and those that it is measured against, one after another.
#[derive(Clone, Copy)]
pub(super) struct Run<'a, T> {
    pub row: &'a [f64],
    pub others: &'a [T],
    pub count: usize,
    /// The row's mean and the others', if they are to be centred.
    pub origins: Option<(f64, &'a [f64])>,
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
    pub fn measure<S: Simd>(self, simd: S, formula: Formula, out: &mut [f64; RUN]) -> bool {
        let (lanes, Formula { metric, weights, total_weight }) = (Lanes::<S>::LEN, formula);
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
        macro_rules! weighted {
            ($term:expr, |$sums:pat_param| $distance:expr) => {
                match weights {
                    Some(weights) => in_order!(Weighted($term, weights), |$sums| $distance),
                    None => in_order!($term, |$sums| $distance),
                }
            };
        }
        const NOT_HUGE: Range<f64> = 0.0..1e280;
        if let Some((p, r)) = metric.exponents() {
            match (p, r, weights) {
                (2.0, 1.0, Some(weights)) => in_order!(WeightedSquaredGap(weights), |[sum]| {
                    provided::<S>(sum, SAFE_SUMS, sum)
                }),
                (2.0, ..) => weighted!(SquaredGap, |[sum]| {
                    provided::<S>(sum, SAFE_SUMS, if r == 2.0 { sum.sqrt() } else { sum })
                }),
                (1.0, ..) => weighted!(Gap, |[sum]| provided::<S>(sum, SAFE_SUMS, sum)),
                (f64::INFINITY, ..) => in_order!(LargestGapAndProbe, |[largest, probe]| {
                    probe.is_nan().select(probe, largest)
                }),
                _ => unreachable!("this norm has no direct formula"),
            }
            return sure;
        }
        match metric {
            Metric::Hamming => weighted!(UnequalAndProbe, |[differ, probe]| {
                probe.is_nan().select(probe, differ / total_weight)
            }),
            Metric::BrayCurtis => weighted!(GapAndTotal, |[gap, total]| {
                provided::<S>(gap + total, NOT_HUGE, gap / total)
            }),
            Metric::Canberra => {
                weighted!(RelativeGapAndTotal, |[sum, total]| provided::<S>(total, NOT_HUGE, sum))
            }
            Metric::SEuclidean { variances } => {
                let term = SquaredGapOver(variances.as_deref().unwrap_or_default());
                for_each_vector!(1, |first| [self.halves(simd, term, first)], |[sum]| {
                    provided::<S>(sum, 1e-200..1e200, sum.sqrt())
                })
            }
            Metric::Cosine | Metric::Correlation => {
                for_each_vector!(1, |first| [self.halves(simd, Products, first)], |[uv, uu, vv]| {
                    let cosine = (uv / (uu.sqrt() * vv.sqrt())).max(-1.0).min(1.0);
                    provided::<S>(
                        uu,
                        ORDINARY_SQUARES,
                        provided::<S>(vv, ORDINARY_SQUARES, -cosine + 1.0),
                    )
                })
            }
            Metric::Dice => {
                in_order!(FuzzyDice, |[both, differ]| {
                    Lanes::<S>::from_fn(simd, |lane| dice(both[lane], differ[lane]))
                });
            }
            _ => {
                assert!(metric.reads_truths(), "{} has no direct formula", metric.name());
                weighted!(ContingencyOfTruths, |[both, u, v, neither]| {
                    Lanes::<S>::from_fn(
                        simd,
                        #[inline(always)]
                        |lane| {
                            let counts = [both[lane], u[lane], v[lane], neither[lane]];
                            from_counts(metric, counts, total_weight)
                        },
                    )
                });
            }
        }
        // Counts lose nothing on the way, so their NaN is the answer.
        sure || *metric == Metric::Dice || metric.reads_truths()
    }

    #[inline(always)]
    fn other(&self, index: usize) -> &[T] {
        &self.others[index * self.row.len()..][..self.row.len()]
    }

    #[inline(always)]
    fn abreast<S: Simd>(&self, simd: S, first: usize) -> Abreast<'_, S, T> {
        Abreast::new(simd, self.others, self.row.len(), first)
    }

    #[inline(always)]
    fn sums<S: Simd, const N: usize, const VECTORS: usize>(
        &self,
        simd: S,
        term: impl Term<1, N>,
        first: usize,
    ) -> [[Lanes<S>; N]; VECTORS] {
        let rows = [self.abreast(simd, first), self.abreast(simd, first + Lanes::<S>::LEN)];
        let mut sums = [[Lanes::<S>::splat(simd, 0.0); N]; VECTORS];
        let lanes = Lanes::<S>::LEN;
        let whole = self.row.len() / lanes * lanes;
        for left in (0..whole).step_by(lanes) {
            let own = &self.row[left..][..lanes];
            // Not a loop: the processor foresees each row's loads only if they are its own.
            macro_rules! add_square {
                ($vector:expr) => {
                    let columns = rows[$vector].square(left);
                    for at in 0..lanes {
                        let own = Lanes::<S>::splat(simd, own[at]);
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
        for (column, &own) in (whole..).zip(&self.row[whole..]) {
            let own = Lanes::<S>::splat(simd, own);
            for (sums, rows) in sums.iter_mut().zip(&rows) {
                *sums = term.add::<S>(*sums, column, [own], [rows.column(column)]);
            }
        }
        sums
    }

    /// The sums of `term`, even and odd columns apart as in `Tile::sum_halves`.
    #[inline(always)]
    fn halves<S: Simd, const N: usize>(
        &self,
        simd: S,
        term: impl Term<1, N>,
        first: usize,
    ) -> [Lanes<S>; N] {
        let (rows, zero) = (self.abreast(simd, first), Lanes::<S>::splat(simd, 0.0));
        let (own_mean, means) = match self.origins {
            Some((own, others)) => {
                (own, Lanes::<S>::from_fn(simd, |lane| others[(first + lane).min(self.count - 1)]))
            }
            None => (0.0, zero),
        };
        macro_rules! add {
            ($sums:expr, $column:expr, $others:expr) => {{
                let own = Lanes::<S>::splat(simd, self.row[$column] - own_mean);
                $sums = term.add::<S>($sums, $column, [own], [$others - means]);
            }};
        }
        let (mut even, mut odd, columns) = ([zero; N], [zero; N], self.row.len());
        let lanes = Lanes::<S>::LEN;
        let whole = columns / lanes * lanes;
        for left in (0..whole).step_by(lanes) {
            let square = rows.square(left);
            for pair in 0..lanes / 2 {
                add!(even, left + 2 * pair, square[2 * pair]);
                add!(odd, left + 2 * pair + 1, square[2 * pair + 1]);
            }
        }
        for pair in whole / 2..columns / 2 {
            add!(even, 2 * pair, rows.column(2 * pair));
            add!(odd, 2 * pair + 1, rows.column(2 * pair + 1));
        }
        for (even, odd) in even.iter_mut().zip(odd) {
            *even += odd;
        }
        if columns % 2 == 1 {
            add!(even, columns - 1, rows.column(columns - 1));
        }
        even
    }

    #[inline(never)]
    pub fn repair(self, metric: &Metric, distances: &mut [f64], job: Job) -> Result<()> {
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
fn obvious<T: Real>(metric: &Metric, u: &[f64], v: &[T]) -> Option<f64> {
    let pairs = || u.iter().zip(v).map(|(&u, &v)| (u, widen(v)));
    let is_either_all = |own: f64, other: f64| {
        first_invalid(u, |cell| cell == own).is_none()
            || first_invalid(v, |cell| cell == other).is_none()
    };
    let is_undefined = match metric.split_weights().0 {
        Metric::Cosine => is_either_all(0.0, 0.0),
        Metric::Correlation => is_either_all(u[0], widen(v[0])),
        Metric::BrayCurtis => pairs().fold(true, |all, (u, v)| all & (u == 0.0) & (v == 0.0)),
        Metric::Hamming => false,
        // The sum of zero between equal rows looks like an underflow.
        _ if pairs().fold(true, |all, (u, v)| all & (u - v == 0.0)) => return Some(0.0),
        _ => false,
    };
    let has_gap = || pairs().fold(false, |any, (u, v)| any | u.is_nan() | v.is_nan());
    (is_undefined || has_gap()).then_some(f64::NAN)
}
