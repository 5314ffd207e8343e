//! Mahalanobis distance.

use fearless_simd::{Level, f64x8, prelude::*};

use super::norm::SAFE_SUMS;
use super::standardised::careful_root;
use super::{Kernel, Preparation, largest_magnitude};
use crate::distance::covariance::{
    add_multiple, combinations, ensure_more_rows, invert_covariance, sums_of_products,
};
use crate::distance::places::copied;
use crate::distance::points::{Line, PANEL};
use crate::distance::spread::{Spread, count_rows};
use crate::distance::term::{Lanes, Term, term};
use crate::distance::tile::Tile;
use crate::job::Job;
use crate::simd::dispatch;
use crate::{Matrix, Result};

/// Features are each centred cell `x` beside that of `VI x`, which makes a pair O(d) and not
/// O(d²). The cells as given follow, for the pairs that cancel.
pub(super) struct Mahalanobis {
    scales: Vec<f64>,
    means: Vec<f64>,
    inverse_covariance: Vec<f64>,
}

term!(GapProduct<2, 1>, |[sum], [u, image_u], [v, image_v]| [sum + (u - v) * (image_u - image_v)]);

/// Writes the `matrix` times the `cells`.
fn transform(matrix: &[f64], cells: &[f64], image: &mut [f64], level: Level) {
    let (columns, (quads, rest)) = (cells.len(), cells.as_chunks::<4>());
    let row = |index: usize| &matrix[index * columns..][..columns];
    let image = &mut image[..columns];
    image.fill(0.0);
    dispatch!(level, |_| {
        // Four rows at a time, so that the image is stored less often.
        for (top, &[a, b, c, d]) in (0..).step_by(4).zip(quads) {
            let rows = [row(top), row(top + 1), row(top + 2), row(top + 3)];
            for (k, sum) in image.iter_mut().enumerate() {
                *sum = *sum + a * rows[0][k] + b * rows[1][k] + c * rows[2][k] + d * rows[3][k];
            }
        }
        for (index, &cell) in (4 * quads.len()..).zip(rest) {
            add_multiple(image, cell, row(index));
        }
    });
}

/// One pair's distance from the `gaps` between its rows, in O(d²) time.
pub(crate) fn of_gaps(gaps: impl Iterator<Item = f64>, matrix: &[f64], level: Level) -> f64 {
    careful_root(gaps, |gaps| {
        if gaps.iter().all(|&gap| gap == 0.0) {
            return 0.0;
        }
        let mut image = vec![0.0; gaps.len()];
        transform(matrix, gaps, &mut image, level);
        image.iter().zip(gaps).map(|(image, gap)| image * gap).sum()
    })
}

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
        let inverse_covariance = copied("a copy of VI", given, job)?;
        Ok(Self { scales: vec![1.0; means.len()], means, inverse_covariance })
    }

    /// The steps of [`Kernel::prepare`], for rows that give no NaN.
    #[inline(always)]
    fn prepare_abreast<S: Simd>(&self, simd: S, lines: &mut [Line]) -> Option<[f64; PANEL]> {
        let columns = self.means.len();
        let (pairs, given) = lines.split_at_mut(2 * columns);
        let pairs = pairs.as_chunks_mut::<2>().0;
        for (k, ([centred, _], given)) in pairs.iter_mut().zip(given).enumerate() {
            let cells = f64x8::load_array_ref(simd, &given.0) * self.scales[k];
            cells.store_array(&mut given.0);
            (cells - self.means[k]).store_array(&mut centred.0);
        }
        let mut sizes = f64x8::splat(simd, 0.0);
        macro_rules! set_images {
            ($left:expr, $count:literal) => {{
                let rows = self.inverse_covariance.chunks_exact(columns).map(|row| &row[$left..]);
                let images =
                    combinations::<S, $count>(simd, rows.zip(pairs.iter().map(|pair| &pair[0])));
                for ([centred, kept], image) in pairs[$left..].iter_mut().zip(images) {
                    image.store_array(&mut kept.0);
                    sizes += (f64x8::load_array_ref(simd, &centred.0) * image).abs();
                }
            }};
        }
        for left in (0..columns / 4 * 4).step_by(4) {
            set_images!(left, 4);
        }
        for left in columns / 4 * 4..columns {
            set_images!(left, 1);
        }
        sizes.is_nan().all_false().then_some(sizes.to_array())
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
        transform(&self.inverse_covariance, &pairs[..given.len()], cells, level);
        let mut size = 0.0;
        for (k, pair) in pairs.as_chunks_mut().0.iter_mut().enumerate() {
            *pair = [centred(given[k], k), cells[k]];
            size += (pair[0] * pair[1]).abs();
        }
        size.min(f64::INFINITY)
    }

    fn preparation(&self) -> Preparation {
        Preparation::ByPanel
    }

    fn prepare_panel(&self, lines: &mut [Line], level: Level) -> Option<[f64; PANEL]> {
        dispatch!(level, |simd| self.prepare_abreast(simd, lines))
    }

    fn fill(&self, tile: &mut Tile) {
        let (first, second, columns) = (tile.first, tile.second, self.means.len());
        let level = tile.job.level;
        tile.sum(GapProduct, columns);
        let trusted = |sum: f64, u: f64, v: f64| sum > 1e-6 * (u + v) && SAFE_SUMS.contains(&sum);
        tile.finish(|[sum], u, v| if trusted(sum, u, v) { sum.sqrt() } else { f64::NAN });
        tile.repair(
            |distance, _, _| distance.is_nan(),
            |row, column| {
                let cells =
                    first.features_of(row).zip(second.features_of(column)).skip(2 * columns);
                of_gaps(cells.map(|(u, v)| u - v), &self.inverse_covariance, level)
            },
        );
    }
}
