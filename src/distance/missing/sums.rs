//! Metrics that add one term for each column, over the columns that both rows have.

use fearless_simd::{Level, prelude::*};

use super::Shared;
use crate::distance::Metric;
use crate::distance::kernels::binary::{Unequal, from_counts};
use crate::distance::kernels::norm::{
    Gap, GapToThe, GapToTheHalves, LargestGap, SAFE_SUMS, SquaredGap,
};
use crate::distance::kernels::ratio::{GapAndTotal, RelativeGap};
use crate::distance::kernels::{Extent, Kernel};
use crate::distance::term::{Column, Lanes, Term, term};
use crate::distance::tile::Tile;

/// Features are the cells, NaN included, each over its column's divisor.
pub(super) struct Sums {
    shared: Shared,
    divisors: Vec<f64>,
    /// Whether a sum could leave the range in which it is accurate.
    extreme: bool,
}

/// A term of `N` sums that is zero for two zeros, kept to the columns that both rows have and
/// weighted. It has one more sum: the weight of those columns.
#[derive(Clone, Copy)]
struct WherePresent<'a, T, const N: usize>(T, &'a [f64]);

impl<T: Term<1, N>, const N: usize, const M: usize> Term<1, M> for WherePresent<'_, T, N> {
    #[inline(always)]
    fn add<S: Simd>(
        self,
        mut sums: [Lanes<S>; M],
        column: impl Column,
        [u]: [Lanes<S>; 1],
        [v]: [Lanes<S>; 1],
    ) -> [Lanes<S>; M] {
        let (absent, zero) = (u.is_nan() | v.is_nan(), Lanes::<S>::splat(u.token(), 0.0));
        let weight = column.of(u.token(), self.1);
        let terms = self.0.add::<S>([Lanes::<S>::splat(u.token(), -0.0); N], column, [u], [v]);
        for (sum, term) in sums.iter_mut().zip(terms) {
            *sum += absent.select(zero, term * weight);
        }
        sums[N] += absent.select(zero, weight);
        sums
    }
}

term!(
    /// The largest gap where there is one, and whether there is any.
    LargestPresentGap<1, 2>,
    |[largest, any], [u], [v]| {
        let (absent, zero) = (u.is_nan() | v.is_nan(), Lanes::<S>::splat(u.token(), 0.0));
        let [largest] = LargestGap.add::<S>([largest], 0, [absent.select(zero, u - v)], [zero]);
        [largest, absent.select(any, zero + 1.0)]
    }
);
term!(
    /// Of rows prepared as 0 and 1: both, the first, the second.
    Ones<1, 3>,
    |[both, first, second], [u], [v]| [both + u * v, first + u, second + v]
);

impl Sums {
    pub fn new(shared: Shared, divisors: Vec<f64>, extent: Extent) -> Self {
        let p = shared.metric.exponents().map_or(1.0, |(p, _)| p);
        let p = if p.is_finite() { p.max(1.0) } else { 1.0 };
        // The margins stand for the weights, the divisors and the number of columns.
        let (least, most) = (extent.smallest.min(1.0) * f64::EPSILON, 2.0 * extent.largest);
        let extreme =
            least.powf(p) < 1e30 * SAFE_SUMS.start || most.powf(p) > 1e-30 * SAFE_SUMS.end;
        Self { shared, divisors, extreme }
    }

    fn sum<const N: usize, const M: usize>(&self, tile: &mut Tile, term: impl Term<1, N>) {
        tile.sum::<1, M>(WherePresent(term, &self.shared.weights), self.features());
    }

    fn fill_norm(&self, tile: &mut Tile, p: f64, r: f64) {
        match p {
            2.0 => self.sum::<1, 2>(tile, SquaredGap),
            1.0 => self.sum::<1, 2>(tile, Gap),
            _ => match GapToTheHalves::new(p) {
                Some(term) => self.sum::<1, 2>(tile, term),
                None => self.sum::<1, 2>(tile, GapToThe(p)),
            },
        }
        let (all, extreme) = (self.shared.total_weight, self.extreme);
        tile.finish(move |[sum, shared], _, _| {
            if extreme && !SAFE_SUMS.contains(&sum) { f64::NAN } else { sum / (shared / all) }
        });
        match r {
            1.0 => {}
            2.0 => tile.finish(|[sum], _, _| sum.sqrt()),
            _ => tile.finish(|[sum], _, _| sum.powf(1.0 / r)),
        }
    }
}

impl Kernel for Sums {
    fn features(&self) -> usize {
        self.divisors.len()
    }

    fn cost(&self) -> usize {
        let plain = |(p, _): (f64, f64)| [1.0, 2.0, f64::INFINITY].contains(&p);
        let slow = self.shared.metric == Metric::JensenShannon
            || !self.shared.metric.exponents().is_none_or(plain);
        self.features() * if slow { 40 } else { 5 }
    }

    fn prepare(&self, cells: &mut [f64], features: &mut [f64], _: Level) -> f64 {
        let binary = self.shared.is_binary();
        for (column, (feature, &cell)) in features.iter_mut().zip(&*cells).enumerate() {
            *feature = match cell {
                _ if cell.is_nan() || self.shared.weights[column] == 0.0 => f64::NAN,
                _ if binary => f64::from(cell != 0.0),
                _ => cell / self.divisors[column],
            };
        }
        0.0
    }

    fn fill(&self, tile: &mut Tile) {
        let (metric, all) = (&self.shared.metric, self.shared.total_weight);
        match (metric, metric.exponents()) {
            (_, Some((f64::INFINITY, _))) => {
                tile.sum(LargestPresentGap, self.features());
                tile.finish(|[largest, any], _, _| if any > 0.0 { largest } else { f64::NAN });
            }
            (_, Some((p, r))) if p > 0.0 => self.fill_norm(tile, p, r),
            (Metric::Canberra, _) if !self.extreme => {
                self.sum::<1, 2>(tile, RelativeGap);
                tile.finish(move |[sum, shared], _, _| sum / (shared / all));
            }
            (Metric::BrayCurtis, _) if !self.extreme => {
                self.sum::<2, 3>(tile, GapAndTotal);
                tile.finish(|[gap, total], _, _| gap / total);
            }
            (Metric::Hamming, _) => {
                self.sum::<1, 2>(tile, Unequal);
                tile.finish(|[differ, shared], _, _| differ / shared);
            }
            _ if self.shared.is_binary() => {
                self.sum::<3, 4>(tile, Ones);
                tile.finish(|[both, u, v, shared], _, _| match shared {
                    0.0 => f64::NAN,
                    _ => from_counts(
                        metric,
                        [both, u - both, v - both, shared - u - v + both],
                        shared,
                    ),
                });
            }
            _ => tile.finish(|[_], _, _| f64::NAN),
        }
        self.shared.repair(tile, |points, row| points.features_of(row));
    }
}
