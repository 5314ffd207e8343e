//! Standardised Euclidean distance.

use fearless_simd::{Level, prelude::*};

use super::norm::SAFE_SUMS;
use super::{Extent, Kernel, largest_magnitude, unit_scale};
use crate::distance::spread::{Spread, count_rows};
use crate::distance::term::{Lanes, Term, fuses, term};
use crate::distance::tile::{Tile, deal};
use crate::job::Job;
use crate::simd::dispatch;
use crate::{Matrix, Result};

/// The root of a quadratic `form` of the gaps between two rows, scaled so that it stays in range.
pub(super) fn careful_root(gaps: impl Iterator<Item = f64>, form: impl Fn(&[f64]) -> f64) -> f64 {
    let mut gaps: Vec<f64> = gaps.collect();
    let scale = unit_scale(largest_magnitude(&gaps));
    gaps.iter_mut().for_each(|gap| *gap *= scale);
    // Adding zero turns -0 into 0.
    (form(&gaps) + 0.0).sqrt() / scale
}

pub(crate) struct Standardised {
    scales: Vec<f64>,
    /// One over each column's standard deviation.
    factors: Vec<f64>,
    /// Of the scaled columns, in the order of the features.
    variances: Vec<f64>,
    /// The same with their reciprocals, unless a number is extreme.
    divisors: Option<Vec<[f64; 2]>>,
}

#[derive(Clone, Copy)]
pub(crate) struct SquaredGapOver<'a>(pub &'a [f64]);

term!(impl<1, 1> for SquaredGapOver<'_>, |self, column, [sum], [u], [v]| {
    [sum + (u - v) * (u - v) / column.of(u.token(), self.0)]
});

/// [`SquaredGapOver`] each divisor, given with its reciprocal, for numbers of ordinary size.
///
/// One fused correction makes the product the correctly rounded quotient (Brisebarre, Muller and
/// Raina, 2004), in under half the time of a division.
#[derive(Clone, Copy)]
struct SquaredGapOverKnown<'a>(&'a [[f64; 2]]);

term!(impl<1, 1> for SquaredGapOverKnown<'_>, |self, column, [sum], [u], [v]| {
    let (square, [divisor, reciprocal]) = ((u - v) * (u - v), column.entries(u.token(), self.0));
    let rough = square * reciprocal;
    let corrected = rough.mul_add(-divisor, square).mul_add(reciprocal, rough);
    [sum + if fuses::<S>() { corrected } else { square / divisor }]
});

/// Variances in this range, unlike the gaps, can be used without rescaling.
pub(crate) const ORDINARY_VARIANCES: std::ops::Range<f64> = 1e-40..1e40;

impl Standardised {
    /// For the rows of `tables`, with the variances that are `given` or else those of `sample`.
    pub fn new(
        given: Option<&[f64]>,
        sample: &[Matrix],
        tables: &[Matrix],
        job: Job,
    ) -> Result<Self> {
        let extent = Extent::of_tables(tables, job)?;
        let (scales, variances): (Vec<f64>, Vec<f64>) = match given {
            Some(variances) => {
                let scale = |&variance: &f64| {
                    if variance > 0.0 { unit_scale(variance.sqrt()) } else { 1.0 }
                };
                let mut scales: Vec<f64> = variances.iter().map(scale).collect();
                if scales.iter().any(|scale| (extent.largest * scale).is_infinite()) {
                    // No column may be scaled up so far that its own cells overflow.
                    let most = |spread: Spread| (spread.scale * 1e300).max(1.0);
                    for (scale, most) in
                        scales.iter_mut().zip(Spread::of_columns(tables, job, most)?)
                    {
                        *scale = if *scale > most { 1.0 } else { *scale };
                    }
                }
                let scaled = |(scale, variance): (f64, &f64)| (scale, variance * scale * scale);
                scales.into_iter().zip(variances).map(scaled).unzip()
            }
            None => {
                let freedom = count_rows(sample) as f64 - 1.0;
                let keep = move |spread: Spread| (spread.scale, spread.squares / freedom);
                Spread::of_columns(sample, job, keep)?.into_iter().unzip()
            }
        };
        let mut dealt = variances.clone();
        deal(&variances, &mut dealt);
        let ordinary = |(scale, variance): (&f64, &f64)| {
            extent.smallest * scale > 1e-80
                && extent.largest * scale < 1e80
                && ORDINARY_VARIANCES.contains(variance)
        };
        let divisors = scales
            .iter()
            .zip(&variances)
            .all(ordinary)
            .then(|| dealt.iter().map(|&variance| [variance, 1.0 / variance]).collect());
        let factor = |(scale, variance): (&f64, &f64)| scale / variance.sqrt();
        let factors = scales.iter().zip(&variances).map(factor).collect();
        Ok(Self { scales, factors, variances: dealt, divisors })
    }
}

impl Kernel for Standardised {
    fn features(&self) -> usize {
        self.scales.len()
    }

    fn factors(&self) -> Vec<f64> {
        self.factors.clone()
    }

    fn cost(&self) -> usize {
        4 * self.features()
    }

    fn prepare(&self, cells: &mut [f64], features: &mut [f64], level: Level) -> f64 {
        dispatch!(level, |_| {
            cells.iter_mut().zip(&self.scales).for_each(|(cell, scale)| *cell *= scale);
            deal(cells, features);
            largest_magnitude(cells)
        })
    }

    fn fill(&self, tile: &mut Tile) {
        let (first, second) = (tile.first, tile.second);
        if let Some(divisors) = &self.divisors {
            tile.sum_halves(SquaredGapOverKnown(divisors), self.features());
            return tile.conclude(|[even, odd], _, _| (even + odd).sqrt());
        }
        tile.sum_halves(SquaredGapOver(&self.variances), self.features());
        tile.finish(|[even, odd], _, _| (even + odd).sqrt());
        // Rows of ordinary size that are this close are equal.
        let suspect = |distance: f64, u: f64, v: f64| {
            distance == f64::INFINITY
                || (distance * distance < SAFE_SUMS.start && u + v < 1e-100 && u + v > 0.0)
        };
        tile.repair(suspect, |row, column| {
            let gaps = first.features_of(row).zip(second.features_of(column)).map(|(u, v)| u - v);
            careful_root(gaps, |gaps| {
                gaps.iter().zip(&self.variances).map(|(gap, variance)| gap * gap / variance).sum()
            })
        });
    }
}
