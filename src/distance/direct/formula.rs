//! Each metric as the sums of a [`Run`], with a guard that tells when the tiles would do more.

use std::ops::Range;

use fearless_simd::{Level, prelude::*};

use super::run::Run;
use super::run::order::{ANY, HALVES, IN_TURN, LARGEST};
use super::terms::{
    ContingencyOfTruths, DivergenceOfShares, LargestGapAndProbe, Power, ProbedDice, Products,
    RelativeGapAndTotal, UnequalOfAll, WeighedProducts,
};
use crate::distance::Metric;
use crate::distance::kernels::angle::{ORDINARY_SQUARES, mean, shares, weighted_mean};
use crate::distance::kernels::binary::{FuzzyDice, dice, from_counts};
use crate::distance::kernels::norm::{
    Gap, GapToTheHalves, SAFE_SUMS, SquaredGap, WeightedSquaredGap, needs_powers,
};
use crate::distance::kernels::ratio::{CLOSEST_BY_ENTROPIES, GapAndTotal};
use crate::distance::kernels::standardised::SquaredGapOver;
use crate::distance::kernels::{self, mahalanobis, total_weight};
use crate::distance::pairwise::rectangle;
use crate::distance::points::Points;
use crate::distance::term::{Lanes, Weighted};
use crate::job::Job;
use crate::matrix::widen;
use crate::simd::{dispatch, first_invalid};
use crate::view::Windows;
use crate::{Matrix, Real, Result, memory};

/// Distances computed before they are stored.
pub(super) const RUN: usize = 256;
const NOT_HUGE: Range<f64> = 0.0..1e280;

/// `value` where `size` lies in `range`, and else NaN.
#[inline(always)]
fn provided<S: Simd>(size: Lanes<S>, range: Range<f64>, value: Lanes<S>) -> Lanes<S> {
    let within = size.simd_ge(range.start) & size.simd_lt(range.end);
    within.select(value, Lanes::<S>::splat(size.token(), f64::NAN))
}

/// The sum of a row that is plainly a distribution, and else NaN.
#[inline(always)]
fn mass(cells: &[impl Real]) -> f64 {
    let total: f64 = cells.iter().map(|&cell| widen(cell)).sum();
    let is_plain = first_invalid(cells, |cell| cell >= 0.0).is_none();
    if is_plain && (1e-100..1e100).contains(&total) { total } else { f64::NAN }
}

/// Whether each row needs its [`norm`](Formula::norm).
pub(super) fn has_norms(metric: &Metric) -> bool {
    matches!(metric.split_weights().0, Metric::Correlation | Metric::JensenShannon)
}

/// A metric apart from its weights.
pub(super) struct Formula<'a> {
    whole: &'a Metric,
    metric: &'a Metric,
    weights: Option<&'a [f64]>,
    /// The weights over their sum, for an angle.
    shares: Option<Vec<f64>>,
    total_weight: f64,
}

impl<'a> Formula<'a> {
    pub fn new(whole: &'a Metric, columns: usize) -> Self {
        let (metric, weights) = whole.split_weights();
        let is_angle = matches!(metric, Metric::Cosine | Metric::Correlation);
        let shares = weights.filter(|_| is_angle).map(shares);
        // Adding up many weights takes as long as a pair does.
        let is_share = matches!(metric, Metric::RogersTanimoto | Metric::RussellRao);
        let total_weight = total_weight(weights.filter(|_| is_share), columns);
        Self { whole, metric, weights, shares, total_weight }
    }

    /// What the row is centred on, or divided by.
    #[inline(always)]
    pub fn norm(&self, cells: &[impl Real]) -> f64 {
        match (self.metric, &self.shares) {
            (Metric::JensenShannon, _) => mass(cells),
            (_, Some(shares)) => weighted_mean(cells, shares),
            (_, None) => mean(cells),
        }
    }

    /// Whether a term takes much longer than its addition.
    pub fn is_costly(&self) -> bool {
        self.metric.exponents().is_some_and(|(p, _)| needs_powers(p))
            || matches!(self.metric, Metric::JensenShannon)
            || self.shares.is_some()
    }

    /// Writes the distances of the `run`.
    pub fn measure<T: Real>(&self, run: Run<T>, out: &mut [f64; RUN], job: Job) -> Result<()> {
        if let Metric::Mahalanobis { inverse_covariance: Some(matrix) } = self.metric {
            for (index, out) in out[..run.count()].iter_mut().enumerate() {
                job.check()?;
                let other = run.others.row(index);
                let gaps = run.row.iter().zip(&*other).map(|(u, &v)| u - widen(v));
                *out = mahalanobis::of_gaps(gaps, matrix, job.level);
            }
            return Ok(());
        }
        // Filling lanes that no pair needs takes longer than a plain sum does.
        let level =
            if run.count() == 2 && !self.is_costly() { Level::baseline() } else { job.level };
        let has_nan = dispatch!(level, |simd| {
            self.estimate(simd, run, out);
            out[..run.count()].iter().fold(false, |any, distance| any | distance.is_nan())
        });
        // Counts lose nothing on the way, so their NaN is the answer.
        if !has_nan || *self.whole == Metric::Dice || self.metric.reads_truths() {
            return Ok(());
        }
        self.repair(run, &mut out[..run.count()], job)
    }

    /// Writes the distances, with NaN for those that are not sure.
    #[inline(always)]
    fn estimate<S: Simd, T: Real>(&self, simd: S, run: Run<T>, out: &mut [f64; RUN]) {
        let (lanes, &Self { metric, weights, total_weight, .. }) = (Lanes::<S>::LEN, self);
        let is_lengthwise = run.count() == 1 || (run.count() < lanes && self.is_costly());
        let others @ (_, windows) = (simd, &Windows::new(simd, run.others));
        macro_rules! for_each_vector {
            ($vectors:literal, |$first:ident| $all_sums:expr, |$sums:pat_param| $distance:expr) => {
                for $first in (0..run.count()).step_by($vectors * lanes) {
                    for (vector, $sums) in $all_sums.into_iter().enumerate() {
                        let distances: Lanes<S> = $distance;
                        let start = windows.start($first + vector * lanes);
                        distances.store_slice(&mut out[start..][..lanes]);
                    }
                }
            };
        }
        macro_rules! either_way {
            ($order:ident, $term:expr, |$first:ident| $abreast:expr, |$sums:pat_param| $distance:expr) => {
                for_each_vector!(
                    1,
                    |$first| [match is_lengthwise {
                        true => load(simd, run.lengthwise::<$order, _, _>($term, simd.level())),
                        false => $abreast,
                    }],
                    |$sums| $distance
                )
            };
        }
        macro_rules! halves {
            ($term:expr, |$sums:pat_param| $distance:expr) => {
                either_way!(HALVES, $term, |first| run.halves(others, $term, first), |$sums| {
                    $distance
                })
            };
        }
        macro_rules! by_one {
            ($order:ident, $term:expr, |$sums:pat_param| $distance:expr) => {
                either_way!(
                    $order,
                    $term,
                    |first| run.sums::<S, _, _, 1>(others, $term, first)[0],
                    |$sums| $distance
                )
            };
        }
        // Two vectors at once if there are so many pairs, or each addition would wait for the last.
        macro_rules! by_two {
            ($order:ident, $term:expr, |$sums:pat_param| $distance:expr) => {
                if run.count() > lanes {
                    for_each_vector!(
                        2,
                        |first| run.sums::<S, _, _, 2>(others, $term, first),
                        |$sums| { $distance }
                    )
                } else {
                    by_one!($order, $term, |$sums| $distance)
                }
            };
        }
        macro_rules! weighted {
            ($sum:ident, $order:ident, $term:expr, |$sums:pat_param| $distance:expr) => {
                match weights {
                    Some(weights) => $sum!(IN_TURN, Weighted($term, weights), |$sums| $distance),
                    None => $sum!($order, $term, |$sums| $distance),
                }
            };
        }
        if let Some((p, r)) = metric.exponents() {
            let safe = |sum| provided::<S>(sum, SAFE_SUMS, sum);
            match (p, r, weights) {
                (2.0, 1.0, Some(weights)) => {
                    by_two!(IN_TURN, WeightedSquaredGap(weights), |[sum]| safe(sum))
                }
                (2.0, ..) => weighted!(by_two, IN_TURN, SquaredGap, |[sum]| safe(sum)),
                (1.0, ..) => weighted!(by_two, IN_TURN, Gap, |[sum]| safe(sum)),
                (f64::INFINITY, ..) => {
                    by_two!(LARGEST, LargestGapAndProbe, |[largest, probe]| {
                        probe.is_nan().select(probe, largest)
                    });
                    return;
                }
                _ => {
                    let power = Power(p, GapToTheHalves::new(p));
                    weighted!(by_one, IN_TURN, power, |[sum]| safe(sum))
                }
            }
            match r {
                1.0 => {}
                2.0 => out[..run.count()].iter_mut().for_each(|sum| *sum = sum.sqrt()),
                _ => out[..run.count()].iter_mut().for_each(|sum| *sum = sum.powf(1.0 / r)),
            }
            return;
        }
        match (metric, weights) {
            (Metric::Hamming, _) => {
                weighted!(by_two, ANY, UnequalOfAll, |[differ, all]| differ / all)
            }
            (Metric::BrayCurtis, _) => weighted!(by_two, IN_TURN, GapAndTotal, |[gap, total]| {
                provided::<S>(gap + total, NOT_HUGE, gap / total)
            }),
            (Metric::Canberra, _) => {
                weighted!(by_one, IN_TURN, RelativeGapAndTotal, |[sum, total]| {
                    provided::<S>(total, NOT_HUGE, sum)
                })
            }
            (Metric::JensenShannon, _) => by_one!(IN_TURN, DivergenceOfShares, |[sum]| {
                let distance = (sum / 2.0).sqrt();
                provided::<S>(distance, CLOSEST_BY_ENTROPIES..f64::INFINITY, distance)
            }),
            (Metric::SEuclidean { variances }, _) => {
                let term = SquaredGapOver(variances.as_deref().unwrap_or_default());
                halves!(term, |[sum]| provided::<S>(sum, 1e-200..1e200, sum.sqrt()))
            }
            (Metric::Cosine | Metric::Correlation, _) => match &self.shares {
                Some(shares) => halves!(WeighedProducts(shares), |sums| angle::<S>(sums)),
                None => halves!(Products, |sums| angle::<S>(sums)),
            },
            (Metric::Dice, None) => {
                by_two!(IN_TURN, FuzzyDice, |[both, differ]| dice(both, differ))
            }
            (Metric::Dice, Some(weights)) => {
                by_one!(IN_TURN, Weighted(ProbedDice, weights), |[both, differ]| dice(both, differ))
            }
            _ => {
                assert!(metric.reads_truths(), "{} has no direct formula", metric.name());
                weighted!(by_one, ANY, ContingencyOfTruths, |[both, u, v, neither]| {
                    Lanes::<S>::from_fn(
                        simd,
                        #[inline(always)]
                        |lane| {
                            let counts = [both[lane], u[lane], v[lane], neither[lane]];
                            from_counts(metric, counts, total_weight)
                        },
                    )
                })
            }
        }
    }

    #[inline(never)]
    fn repair<T: Real>(&self, run: Run<T>, distances: &mut [f64], job: Job) -> Result<()> {
        let (columns, mut left) = (run.row.len(), Vec::new());
        for (index, distance) in distances.iter_mut().enumerate().filter(|(_, d)| d.is_nan()) {
            match dispatch!(job.level, |_| obvious(self.metric, run.row, &run.others.row(index))) {
                Some(found) => *distance = found,
                None => left.push(index),
            }
        }
        if left.is_empty() {
            return Ok(());
        }
        let (row, job) = (Matrix::new(run.row, 1, columns)?, job.serial().silent());
        let mut cells = memory::with_capacity(left.len() * columns)?;
        left.iter().for_each(|&index| cells.extend_from_slice(&run.others.row(index)));
        let others = Matrix::new(&cells, left.len(), columns)?;
        let kernel = kernels::fit(self.whole, &[row, others], job)?;
        let others = Points::prepare(others, kernel.clone(), job)?;
        let found = rectangle(&Points::prepare(row, kernel, job)?, &others, job)?;
        left.into_iter().zip(found).for_each(|(index, found)| distances[index] = found);
        Ok(())
    }
}

#[inline(always)]
fn load<S: Simd, const N: usize>(simd: S, lines: [[f64; 8]; N]) -> [Lanes<S>; N] {
    let mut vectors = [Lanes::<S>::splat(simd, 0.0); N];
    for (vector, line) in vectors.iter_mut().zip(lines) {
        *vector = Lanes::<S>::from_slice(simd, &line[..Lanes::<S>::LEN]);
    }
    vectors
}

#[inline(always)]
fn angle<S: Simd>([uv, uu, vv]: [Lanes<S>; 3]) -> Lanes<S> {
    let cosine = (uv / (uu.sqrt() * vv.sqrt())).max(-1.0).min(1.0);
    provided::<S>(uu, ORDINARY_SQUARES, provided::<S>(vv, ORDINARY_SQUARES, -cosine + 1.0))
}

/// The distance of a pair that the sums left open, if it is one of the common kinds.
#[inline(always)]
fn obvious<T: Real>(metric: &Metric, u: &[f64], v: &[T]) -> Option<f64> {
    let pairs = || u.iter().zip(v).map(|(&u, &v)| (u, widen(v)));
    let is_either_all = |own: f64, other: f64| {
        first_invalid(u, |cell| cell == own).is_none()
            || first_invalid(v, |cell| cell == other).is_none()
    };
    let is_undefined = match metric {
        Metric::Cosine => is_either_all(0.0, 0.0),
        Metric::Correlation => is_either_all(u[0], widen(v[0])),
        Metric::BrayCurtis | Metric::Dice => {
            pairs().fold(true, |all, (u, v)| all & (u == 0.0) & (v == 0.0))
        }
        Metric::Hamming => false,
        Metric::JensenShannon if mass(u).is_nan() => false,
        // The sum of zero between equal rows looks like an underflow.
        _ if pairs().fold(true, |all, (u, v)| all & (u - v == 0.0)) => return Some(0.0),
        _ => false,
    };
    let has_gap = || pairs().fold(false, |any, (u, v)| any | u.is_nan() | v.is_nan());
    (is_undefined || has_gap()).then_some(f64::NAN)
}
