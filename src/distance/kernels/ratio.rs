//! Metrics for abundances: Bray-Curtis, Canberra and Jensen-Shannon.

use fearless_simd::{Level, prelude::*};

use super::elementary::ln;
use super::{Columns, Kernel, Preparation, copy_row, largest_magnitude, unit_scale};
use crate::distance::term::{Lanes, Term, term};
use crate::distance::tile::Tile;
use crate::simd::dispatch;

#[derive(PartialEq)]
pub(super) enum Form {
    BrayCurtis,
    Canberra,
}

pub(super) struct Ratio {
    pub form: Form,
    pub columns: Columns,
}

/// Sums of larger cells could overflow.
const HUGE: f64 = 1e290;

term!(GapAndTotal<1, 2>, |[gap, total], [u], [v]| [gap + (u - v).abs(), total + (u + v).abs()]);
term!(RelativeGap<1, 1>, |[sum], [u], [v]| {
    let total = u.abs() + v.abs();
    [sum + (u - v).abs() / total.simd_eq(0.0).select(Lanes::<S>::splat(u.token(), 1.0), total)]
});

impl Ratio {
    /// The distance by way of cells scaled down, which leaves the ratios as they are.
    fn careful(&self, cells: impl Iterator<Item = (f64, f64)>) -> f64 {
        let (mut gaps, mut totals, small) = (0.0, 0.0, 0.5_f64.powi(64));
        for (column, (u, v)) in cells.enumerate() {
            let is_huge = self.form == Form::BrayCurtis || u.abs().max(v.abs()) > HUGE;
            let (u, v) = if is_huge { (u * small, v * small) } else { (u, v) };
            let (gap, weight) = ((u - v).abs(), self.columns.weight(column));
            match self.form {
                Form::BrayCurtis => {
                    (gaps, totals) = (gaps + gap * weight, totals + (u + v).abs() * weight)
                }
                Form::Canberra if gap != 0.0 => gaps += gap / (u.abs() + v.abs()) * weight,
                Form::Canberra => {}
            }
        }
        if self.form == Form::BrayCurtis { gaps / totals } else { gaps }
    }
}

impl Kernel for Ratio {
    fn features(&self) -> usize {
        self.columns.count
    }

    fn cost(&self) -> usize {
        4 * self.columns.count
    }

    fn prepare(&self, cells: &mut [f64], features: &mut [f64], level: Level) -> f64 {
        copy_row(cells, features, level)
    }

    fn preparation(&self) -> Preparation {
        Preparation::Copy
    }

    fn fill(&self, tile: &mut Tile) {
        let (first, second) = (tile.first, tile.second);
        let largest = [&first.norms[tile.rows.clone()], &second.norms[tile.columns.clone()]];
        let has_huge = largest.into_iter().flatten().fold(false, |any, &norm| any | (norm > HUGE));
        if self.form == Form::Canberra {
            self.columns.sum(tile, RelativeGap);
        } else {
            self.columns.sum(tile, GapAndTotal);
            let ratio = |[gap, total]: [f64; 2], _, _| gap / total;
            if has_huge { tile.finish(ratio) } else { tile.conclude(ratio) }
        }
        if has_huge {
            let cells = |row, column| first.features_of(row).zip(second.features_of(column));
            tile.repair(|_, u, v| u.max(v) > HUGE, |row, column| self.careful(cells(row, column)));
        }
    }
}

/// Features are each share `p` and `p ln p`, which leaves one logarithm for each pair and column.
/// The norm is infinite for a row that is no distribution, as then are SciPy's distances.
pub(super) struct JensenShannon {
    pub columns: usize,
}

/// The entropies of closer rows cancel.
pub(crate) const CLOSEST_BY_ENTROPIES: f64 = 2e-3;

#[inline(always)]
pub(crate) fn with_entropy<S: Simd>(shares: Lanes<S>) -> [Lanes<S>; 2] {
    [shares, shares * ln::<S>(shares)]
}

term!(Divergence<2, 1>, |[sum], [p, p_ln_p], [q, q_ln_q]| {
    [sum + ((p_ln_p + q_ln_q) - (p + q) * ln::<S>((p + q) * 0.5))]
});

impl Kernel for JensenShannon {
    fn features(&self) -> usize {
        2 * self.columns
    }

    fn cost(&self) -> usize {
        12 * self.columns
    }

    fn prepare(&self, cells: &mut [f64], features: &mut [f64], level: Level) -> f64 {
        features.fill(0.0);
        let largest = largest_magnitude(cells);
        if !largest.is_finite() {
            return f64::NAN;
        }
        if largest == 0.0 || cells.iter().any(|&cell| cell < 0.0) {
            return f64::INFINITY;
        }
        let scale = unit_scale(largest);
        let total: f64 = cells.iter().map(|cell| cell * scale).sum();
        cells.iter_mut().for_each(|cell| *cell = *cell * scale / total);
        dispatch!(level, |simd| with_entropies(simd, cells, features.as_chunks_mut().0));
        0.0
    }

    fn fill(&self, tile: &mut Tile) {
        let (first, second) = (tile.first, tile.second);
        tile.sum(Divergence, self.columns);
        tile.finish(|[sum], u, v| if u + v > 0.0 { u + v } else { (sum / 2.0).sqrt() });
        // This form of the same sum does not cancel.
        let careful = |row, column| {
            let shares = first.features_of(row).zip(second.features_of(column)).step_by(2);
            let terms = shares.filter(|(p, q)| p != q).map(|(p, q)| match (p - q) / (p + q) {
                tilt if tilt.abs() == 1.0 => (p + q) * std::f64::consts::LN_2,
                tilt if tilt.abs() > 0.5 => {
                    p * (2.0 * p / (p + q)).ln() + q * (2.0 * q / (p + q)).ln()
                }
                tilt => (p + q) * (tilt.abs() * tilt.abs().atanh() + 0.5 * (-tilt * tilt).ln_1p()),
            });
            (terms.fold(0.0, |sum, term| sum + term) / 2.0).sqrt()
        };
        tile.repair(|distance, _, _| distance < CLOSEST_BY_ENTROPIES || distance.is_nan(), careful);
    }
}

#[inline(always)]
fn with_entropies<S: Simd>(simd: S, shares: &[f64], features: &mut [[f64; 2]]) {
    let lanes = Lanes::<S>::LEN;
    for (shares, features) in shares.chunks(lanes).zip(features.chunks_mut(lanes)) {
        let shares = Lanes::<S>::from_fn(simd, |lane| shares[lane.min(shares.len() - 1)]);
        let [shares, entropies] = with_entropy::<S>(shares);
        for (lane, feature) in features.iter_mut().enumerate() {
            *feature = [shares[lane], entropies[lane]];
        }
    }
}
