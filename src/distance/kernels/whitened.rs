//! Metrics that divide out the spread of the columns: standardised Euclidean and Mahalanobis.

use fearless_simd::{Level, prelude::*};

use super::norm::SAFE_SUMS;
use super::{Extent, Kernel, largest_magnitude, term, unit_scale};
use crate::distance::spread::{Spread, count_rows};
use crate::distance::tile::{Lanes, Term, Tile, deal, fuses};
use crate::job::Job;
use crate::matrix::blocks;
use crate::simd::dispatch;
use crate::{Error, Matrix, Result, memory};

fn ensure_more_rows((rows, columns): (usize, usize)) -> Result<()> {
    if rows <= columns {
        let reason = format!(
            "the covariance of {columns} columns is singular with only {rows} rows; \
             pass VI, or at least {} rows",
            columns + 1
        );
        return Err(Error::argument("table", reason));
    }
    Ok(())
}

/// The sums of products of the columns, each times its scale and less its mean.
pub(crate) fn sums_of_products(
    tables: &[Matrix],
    (scales, means): (&[f64], &[f64]),
    job: Job,
) -> Result<Vec<f64>> {
    let (rows, columns) = (count_rows(tables), scales.len());
    let mut matrix = memory::zeroed::<f64>("the covariance matrix", columns, columns)?;
    let bands = blocks(columns, 32).zip(matrix.chunks_mut(32 * columns.max(1)));
    job.sized(rows.saturating_mul(columns * columns)).for_each(bands, |(band, sums)| {
        let mut cells = vec![0.0; columns];
        for row in tables.iter().flat_map(|table| (0..table.rows()).map(|row| table.row(row))) {
            job.check()?;
            row.copy_to(&mut cells);
            for ((cell, scale), mean) in cells.iter_mut().zip(scales).zip(means) {
                *cell = *cell * scale - mean;
            }
            dispatch!(job.level, |_| for (sums, &cell) in
                sums.chunks_mut(columns).zip(&cells[band.clone()])
            {
                add_multiple(sums, cell, &cells);
            });
        }
        Ok(())
    })?;
    Ok(matrix)
}

/// The inverse covariance of a table of this shape, from its [`sums_of_products`].
pub(crate) fn invert_covariance(
    mut products: Vec<f64>,
    (rows, columns): (usize, usize),
    job: Job,
) -> Result<Vec<f64>> {
    ensure_more_rows((rows, columns))?;
    products.iter_mut().for_each(|sum| *sum /= rows as f64 - 1.0);
    invert(&mut products, columns, job)?;
    Ok(products)
}

#[inline(always)]
fn add_multiple(sums: &mut [f64], factor: f64, values: &[f64]) {
    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += factor * value);
}

/// Gauss-Jordan elimination, which needs no pivoting on a covariance matrix.
fn invert(matrix: &mut [f64], columns: usize, job: Job) -> Result<()> {
    let variances: Vec<f64> = matrix.iter().step_by(columns + 1).copied().collect();
    for (column, variance) in variances.into_iter().enumerate() {
        let mut pivot_row = matrix[column * columns..][..columns].to_vec();
        let unexplained = std::mem::replace(&mut pivot_row[column], 1.0);
        if unexplained <= 1e-13 * variance {
            let reason = "is constant or a combination of earlier columns, so the covariance \
                          matrix is singular; drop it, or pass VI";
            return Err(Error::InvalidColumn { column, reason });
        }
        pivot_row.iter_mut().for_each(|cell| *cell /= unexplained);
        job.sized(matrix.len()).for_each(matrix.chunks_mut(64 * columns), |band| {
            for row in band.chunks_mut(columns) {
                let factor = std::mem::take(&mut row[column]);
                add_multiple(row, -factor, &pivot_row);
            }
            Ok(())
        })?;
        matrix[column * columns..][..columns].copy_from_slice(&pivot_row);
    }
    Ok(())
}

/// The root of a quadratic `form` of the gaps between two rows, scaled so that it stays in range.
fn careful_root(gaps: impl Iterator<Item = f64>, form: impl Fn(&[f64]) -> f64) -> f64 {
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
    [sum + (u - v) * (u - v) / self.0[column]]
});

/// [`SquaredGapOver`] each divisor, given with its reciprocal, for numbers of ordinary size.
///
/// One fused correction makes the product the correctly rounded quotient (Brisebarre, Muller and
/// Raina, 2004), in under half the time of a division.
#[derive(Clone, Copy)]
struct SquaredGapOverKnown<'a>(&'a [[f64; 2]]);

term!(impl<1, 1> for SquaredGapOverKnown<'_>, |self, column, [sum], [u], [v]| {
    let (square, [divisor, reciprocal]) = ((u - v) * (u - v), self.0[column]);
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

/// Features are each centred cell `x` beside that of `VI x`, which makes a pair O(d) and not
/// O(d²). The cells as given follow, for the pairs that cancel.
pub(super) struct Mahalanobis {
    scales: Vec<f64>,
    means: Vec<f64>,
    inverse_covariance: Vec<f64>,
}

term!(GapProduct<2, 1>, |[sum], [u, image_u], [v, image_v]| [sum + (u - v) * (image_u - image_v)]);

impl Mahalanobis {
    pub fn new(given: Option<&[f64]>, tables: &[Matrix], job: Job) -> Result<Self> {
        let Some(given) = given else {
            let spreads = Spread::of_columns(tables, job, |spread| (spread.scale, spread.mean))?;
            let (scales, means): (Vec<f64>, Vec<f64>) = spreads.into_iter().unzip();
            let shape = (count_rows(tables), scales.len());
            ensure_more_rows(shape)?;
            let products = sums_of_products(tables, (&scales, &means), job)?;
            let inverse_covariance = invert_covariance(products, shape, job)?;
            return Ok(Self { scales, means, inverse_covariance });
        };
        let finite = |mean: f64| if mean.is_finite() { mean } else { 0.0 };
        let means = Spread::of_columns(tables, job, |spread| finite(spread.unscaled_mean()))?;
        Ok(Self { scales: vec![1.0; means.len()], means, inverse_covariance: given.to_vec() })
    }

    /// Writes `VI` times the `cells`.
    #[inline(always)]
    fn transform(&self, cells: &[f64], image: &mut [f64]) {
        image.fill(0.0);
        for (&cell, row) in cells.iter().zip(self.inverse_covariance.chunks(cells.len().max(1))) {
            add_multiple(image, cell, row);
        }
    }
}

impl Kernel for Mahalanobis {
    fn features(&self) -> usize {
        3 * self.means.len()
    }

    fn preparation_cost(&self) -> usize {
        self.inverse_covariance.len() + self.features()
    }

    fn prepare(&self, cells: &mut [f64], features: &mut [f64], level: Level) -> f64 {
        if largest_magnitude(cells).is_nan() {
            return f64::NAN;
        }
        let (pairs, given) = features.split_at_mut(2 * cells.len());
        let centred = |given: f64, k: usize| given - self.means[k];
        // The image passes through `cells`, while the pairs' room holds the centred cells.
        for (k, &cell) in cells.iter().enumerate() {
            given[k] = cell * self.scales[k];
            pairs[k] = centred(given[k], k);
        }
        dispatch!(level, |_| self.transform(&pairs[..given.len()], cells));
        let mut size = 0.0;
        for (k, pair) in pairs.as_chunks_mut().0.iter_mut().enumerate() {
            *pair = [centred(given[k], k), cells[k]];
            size += (pair[0] * pair[1]).abs();
        }
        size.min(f64::INFINITY)
    }

    fn fill(&self, tile: &mut Tile) {
        let (first, second, columns) = (tile.first, tile.second, self.means.len());
        tile.sum(GapProduct, columns);
        let trusted = |sum: f64, u: f64, v: f64| sum > 1e-6 * (u + v) && SAFE_SUMS.contains(&sum);
        tile.finish(|[sum], u, v| if trusted(sum, u, v) { sum.sqrt() } else { f64::NAN });
        tile.repair(
            |distance, _, _| distance.is_nan(),
            |row, column| {
                let cells =
                    first.features_of(row).zip(second.features_of(column)).skip(2 * columns);
                if cells.clone().all(|(u, v)| u - v == 0.0) {
                    return 0.0;
                }
                careful_root(cells.map(|(u, v)| u - v), |gaps| {
                    let mut image = vec![0.0; columns];
                    self.transform(gaps, &mut image);
                    image.iter().zip(gaps).map(|(image, gap)| image * gap).sum()
                })
            },
        );
    }
}
