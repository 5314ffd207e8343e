//! `(Σ |u - v|^p)^(1/r)`: Euclidean, cityblock, Chebyshev, Minkowski and their kin.

use fearless_simd::{Level, prelude::*};

use super::elementary::{pow, unit_scale};
use super::{Columns, Extent, Kernel, Preparation, copy_row};
use crate::distance::term::{Lanes, Term, term};
use crate::distance::tile::Tile;

/// A sum outside this range may have lost terms to overflow or underflow.
pub(crate) const SAFE_SUMS: std::ops::Range<f64> = 1e-280..1e300;

/// Whether the exponent `p` takes more than a product or a maximum.
pub(crate) fn needs_powers(p: f64) -> bool {
    ![1.0, 2.0, f64::INFINITY].contains(&p)
}

pub(super) struct Norm {
    p: f64,
    r: f64,
    columns: Columns,
    /// Whether the tables hold numbers that could take a sum out of [`SAFE_SUMS`].
    extreme: bool,
}

term!(SquaredGap<1, 1>, IS_BOUND_BY_GAPS, |[sum], [u], [v]| [sum + (u - v) * (u - v)]);
term!(Gap<1, 1>, IS_BOUND_BY_GAPS, |[sum], [u], [v]| [sum + (u - v).abs()]);
term!(LargestGap<1, 1>, IS_BOUND_BY_GAPS, |[largest], [u], [v]| [largest.max((u - v).abs())]);

/// SciPy's order of operations for weighted sqeuclidean, which is not that for weighted Euclidean.
#[derive(Clone, Copy)]
pub(crate) struct WeightedSquaredGap<'a>(pub &'a [f64]);

term!(impl<1, 1> for WeightedSquaredGap<'_>, |self, column, [sum], [u], [v]| {
    [sum + (u - v) * column.of(u.token(), self.0) * (u - v)]
});

#[derive(Clone, Copy)]
pub(crate) struct GapToThe(pub f64);

term!(impl<1, 1> for GapToThe, |self, _, [sum], [u], [v]| [sum + pow::<S>((u - v).abs(), self.0)]);

/// A power of 0.5, 1.5, 2.5 and so on, or a whole one from 3, by multiplication: quicker, and exact
/// on small integers, whose ties then survive.
#[derive(Clone, Copy)]
pub(crate) struct GapToTheHalves(u32);

impl GapToTheHalves {
    pub fn new(p: f64) -> Option<Self> {
        let halves = (2.0 * p) as u32;
        (f64::from(halves) == 2.0 * p && matches!(halves, 1 | 3 | 5..=24)).then_some(Self(halves))
    }
}

term!(impl<1, 1> for GapToTheHalves, |self, _, [sum], [u], [v]| {
    let gap = (u - v).abs();
    let (mut power, done) = if self.0 % 2 == 1 { (gap.sqrt(), 0) } else { (gap * gap * gap, 3) };
    for _ in done..self.0 / 2 {
        power *= gap;
    }
    [sum + power]
});

impl Norm {
    pub fn new(p: f64, r: f64, columns: Columns, extent: Extent) -> Self {
        let weights =
            || (0..columns.count).map(|column| columns.weight(column)).filter(|&w| w > 0.0);
        let least_gap = extent.smallest.min(1.0) * f64::EPSILON;
        let least = least_gap.powf(p.max(1.0)) * weights().fold(1.0, f64::min);
        let most = (2.0 * extent.largest).powf(p.max(1.0)) * columns.total_weight();
        let extreme = !(SAFE_SUMS.start < least && most < SAFE_SUMS.end);
        Self { p, r, columns, extreme }
    }

    /// The distance by way of gaps scaled to at most 1, which can neither overflow nor all vanish.
    fn careful(
        &self,
        u: impl Iterator<Item = f64> + Clone,
        v: impl Iterator<Item = f64> + Clone,
    ) -> f64 {
        let terms = u.zip(v).enumerate().map(|(k, (u, v))| (self.columns.weight(k), (u - v).abs()));
        if self.p <= 0.0 {
            return terms.map(|(w, gap)| w * gap.powf(self.p)).sum::<f64>().powf(1.0 / self.r);
        }
        let terms = terms.filter(|&(weight, _)| weight > 0.0);
        let largest =
            f64::from_bits(terms.clone().map(|(_, gap)| gap.to_bits()).max().unwrap_or(0));
        if largest == 0.0 || !largest.is_finite() || self.p == f64::INFINITY {
            return largest;
        }
        let unit = if self.p <= 100.0 { 1.0 / unit_scale(largest) } else { largest };
        let sum: f64 = terms.map(|(weight, gap)| weight * (gap / unit).powf(self.p)).sum();
        sum.powf(1.0 / self.r) * unit.powf(self.p / self.r)
    }
}

impl Kernel for Norm {
    fn features(&self) -> usize {
        self.columns.count
    }

    fn cost(&self) -> usize {
        self.columns.count * if needs_powers(self.p) { 20 } else { 1 }
    }

    fn prepare(&self, cells: &mut [f64], features: &mut [f64], level: Level) -> f64 {
        if let (f64::INFINITY, Some(weights)) = (self.p, &self.columns.weights) {
            // Under a maximum, a weight only says whether its column counts.
            cells
                .iter_mut()
                .zip(weights)
                .filter(|(_, w)| **w == 0.0)
                .for_each(|(cell, _)| *cell = 0.0);
        }
        copy_row(cells, features, level)
    }

    fn preparation(&self) -> Preparation {
        let drops_columns = self.p == f64::INFINITY && self.columns.weights.is_some();
        if drops_columns { Preparation::ByRow } else { Preparation::Copy }
    }

    fn fill(&self, tile: &mut Tile) {
        let (first, second, &Self { p, r, .. }) = (tile.first, tile.second, self);
        let careful =
            |row, column| self.careful(first.features_of(row), second.features_of(column));
        match (p, r, &self.columns.weights) {
            (..=0.0, ..) => return tile.repair(|_, _, _| true, careful),
            (f64::INFINITY, ..) => {
                tile.sum(LargestGap, self.columns.count);
                // A maximum swallows the NaN of infinity minus infinity.
                if self.extreme && first.norms[tile.rows.clone()].contains(&f64::INFINITY) {
                    tile.repair(|_, u, _| u == f64::INFINITY, careful);
                }
                return;
            }
            (2.0, 1.0, Some(weights)) => tile.sum(WeightedSquaredGap(weights), weights.len()),
            (2.0, ..) => self.columns.sum(tile, SquaredGap),
            (1.0, ..) => self.columns.sum(tile, Gap),
            _ => match GapToTheHalves::new(p) {
                Some(term) => self.columns.sum(tile, term),
                None => self.columns.sum(tile, GapToThe(p)),
            },
        }
        if self.extreme {
            // `pow` gives a finite value for an infinite gap, so the norms are asked as well.
            let hides_infinity = needs_powers(p);
            let safe = |sum, u: f64, v: f64| {
                SAFE_SUMS.contains(&sum) && (!hides_infinity || (u + v).is_finite())
            };
            tile.finish(|[sum], u, v| if safe(sum, u, v) { sum } else { f64::NAN });
        }
        match r {
            1.0 => {}
            2.0 if self.extreme => tile.finish(|[sum], _, _| sum.sqrt()),
            2.0 => tile.conclude(|[sum], _, _| sum.sqrt()),
            _ => tile.finish(|[sum], _, _| sum.powf(1.0 / r)),
        }
        if self.extreme {
            tile.repair(|distance, _, _| distance.is_nan(), careful);
        }
    }
}
