//! Euclidean distances from dot products: a third less work, where SciPy's last bit is not owed.

use std::sync::Arc;

use fearless_simd::Level;

use super::Metric;
use super::condensed::row_span;
use super::kernels::Kernel;
use super::kernels::angle::Product;
use super::kernels::norm::SAFE_SUMS;
use super::missing::has_gaps;
use super::pairwise::{condensed, overwrite};
use super::points::Points;
use super::spread::Spread;
use super::tile::Tile;
use crate::job::Job;
use crate::simd::sum_of;
use crate::{Matrix, Result};

/// With fewer columns, the saving is less than the cost of the guard.
const FEWEST_COLUMNS: usize = 16;
/// With fewer rows, it is less than the cost of centring them.
const FEWEST_ROWS: usize = 100;
/// So many rows tell whether the groups are too tight for the shortcut.
const SAMPLE: usize = 24;
/// A doubtful pair is measured by itself, which costs as much as the shortcut saves on so many.
const PAIRS_PER_DOUBT: usize = 128;
/// A squared distance below this share of the squared norms has lost over eight bits.
const LEAST_SHARE_OF_NORMS: f64 = 1.0 / 256.0;

/// Features are the cells less their columns' means, and the norm is their sum of squares.
struct Gram {
    means: Vec<f64>,
    takes_root: bool,
}

/// The [`kernel`] for the rows of `table`, if the shortcut applies.
pub(crate) fn shortcut(
    table: Matrix,
    metric: &Metric,
    job: Job,
) -> Result<Option<Arc<dyn Kernel>>> {
    let euclidean = matches!(metric, Metric::Euclidean | Metric::SqEuclidean);
    if !euclidean || table.columns() < FEWEST_COLUMNS || has_gaps(table, job)? {
        return Ok(None);
    }
    kernel(table, *metric == Metric::Euclidean, job).map(Some)
}

/// The condensed distances, unless the shortcut gains nothing or they are not all defined.
pub(crate) fn distances(table: Matrix, metric: &Metric, job: Job) -> Result<Option<Vec<f64>>> {
    let rows = table.rows();
    let kernel = if rows < FEWEST_ROWS { None } else { shortcut(table, metric, job)? };
    let Some(kernel) = kernel else { return Ok(None) };
    let sample: Vec<u32> = (0..SAMPLE).map(|index| (index * rows / SAMPLE) as u32).collect();
    let sampled =
        condensed(&Points::prepare_rows(table, &sample, kernel.clone(), job)?, job.silent())?;
    if sampled.iter().filter(|distance| distance.is_nan()).count() > sampled.len() / PAIRS_PER_DOUBT
    {
        return Ok(None);
    }
    let mut distances = condensed(&Points::prepare(table, kernel, job)?, job)?;
    let mut allowance = 4 * distances.len() / PAIRS_PER_DOUBT;
    for row in 0..rows {
        job.check()?;
        let later = (row + 1..).zip(&mut distances[row_span(rows, row..row + 1)]);
        for (other, distance) in later.filter(|(_, distance)| distance.is_nan()) {
            let [u, v] = [row, other].map(|row| table.part(row..row + 1));
            overwrite(std::slice::from_mut(distance), u, Some(v), metric, job.serial().silent())?;
            if allowance == 0 || !distance.is_finite() {
                return Ok(None);
            }
            allowance -= 1;
        }
    }
    Ok(Some(distances))
}

/// For rows near those of a complete `table`. A distance that it cannot vouch for is NaN.
pub(crate) fn kernel(table: Matrix, takes_root: bool, job: Job) -> Result<Arc<dyn Kernel>> {
    let means = Spread::of_columns(&[table], job, Spread::unscaled_mean)?;
    Ok(Arc::new(Gram { means, takes_root }))
}

/// The squared distance from a dot `product` and two squared lengths, or NaN.
#[inline(always)]
pub(crate) fn guarded_square(product: f64, u: f64, v: f64) -> f64 {
    let square = (u + v) - (product + product);
    let trusted =
        (square > LEAST_SHARE_OF_NORMS * (u + v) + SAFE_SUMS.start) & (u + v < SAFE_SUMS.end);
    if trusted { square } else { f64::NAN }
}

impl Kernel for Gram {
    fn features(&self) -> usize {
        self.means.len()
    }

    fn prepare(&self, cells: &mut [f64], features: &mut [f64], _: Level) -> f64 {
        for ((feature, cell), mean) in features.iter_mut().zip(&*cells).zip(&self.means) {
            *feature = cell - mean;
        }
        sum_of(features, features, |a, b| a * b)
    }

    fn fill(&self, tile: &mut Tile) {
        tile.sum(Product, self.features());
        if self.takes_root {
            tile.conclude(|[product], u, v| guarded_square(product, u, v).sqrt());
        } else {
            tile.finish(|[product], u, v| guarded_square(product, u, v));
        }
    }
}
