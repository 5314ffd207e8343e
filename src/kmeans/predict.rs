//! Measures rows against centres that are given.

use super::observations::{Metric, Observations, Table};
use super::once::assign_once;
use super::prepared::Prepared;
use super::rows::{Rows, ensure_usable};
use super::sparse::Products;
use crate::distance::pairwise::rectangle;
use crate::distance::points::Points;
use crate::distance::{self, cdist, gram};
use crate::job::Job;
use crate::matrix::blocks;
use crate::memory::zeroed;
use crate::simd::dispatch;
use crate::{Control, Matrix, Result};

/// Each row's nearest centre, and how far away it is.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Nearest {
    /// The centres' indices.
    pub labels: Vec<u32>,
    /// Euclidean distances, not squared; or 1 - cosine; or 1 - r.
    pub distances: Vec<f64>,
}

/// Each row's nearest centre; the first, if several are equally near. Weights play no part.
///
/// It takes O(rows · columns · k) time, mostly in 16-bit integers, and no memory but the result's.
///
/// ```
/// use clustrs::{Matrix, kmeans::predict};
///
/// let centres = Matrix::new(&[0.5, 10.5], 2, 1)?;
/// assert_eq!(predict(Matrix::new(&[9.0, 2.0], 2, 1)?, centres, None)?, [1, 0]);
/// # Ok::<(), clustrs::Error>(())
/// ```
///
/// # Errors
/// If a cell is not finite, the columns differ, or the metric is undefined for a row or a centre.
pub fn predict<'a>(
    observations: impl Into<Observations<'a>>,
    centres: Matrix,
    control: Option<&Control>,
) -> Result<Vec<u32>> {
    let job = Job::new(control);
    let mut prepared = Prepared::new(observations.into().unweighted(), job)?;
    prepared.for_one_pass(centres.rows(), job)?;
    assign_once(&prepared, &prepared.rows.adopt(centres, job)?, &mut [], job)
}

/// [`predict`], with the distances too.
///
/// ```
/// use clustrs::{Matrix, kmeans::nearest};
///
/// let found = nearest(Matrix::new(&[9.0, 2.0], 2, 1)?, Matrix::new(&[0.5, 10.5], 2, 1)?, None)?;
/// assert_eq!((found.labels, found.distances), (vec![1, 0], vec![1.5, 1.5]));
/// # Ok::<(), clustrs::Error>(())
/// ```
///
/// # Errors
/// As for [`predict`].
pub fn nearest<'a>(
    observations: impl Into<Observations<'a>>,
    centres: Matrix,
    control: Option<&Control>,
) -> Result<Nearest> {
    let job = Job::new(control);
    let mut prepared = Prepared::new(observations.into().unweighted(), job)?;
    prepared.for_one_pass(centres.rows(), job)?;
    let rows = &prepared.rows;
    let (centres, mut distances) =
        (rows.adopt(centres, job)?, zeroed("the distances", rows.len, 1)?);
    let labels = assign_once(&prepared, &centres, &mut distances, job)?;
    Ok(Nearest { labels, distances })
}

/// The weighted sum of the rows' costs about their nearest centres.
///
/// ```
/// use clustrs::{Matrix, kmeans::inertia};
///
/// let centres = Matrix::new(&[0.0, 10.0], 2, 1)?;
/// assert_eq!(inertia(Matrix::new(&[9.0, 2.0], 2, 1)?, centres, None)?, 5.0);
/// # Ok::<(), clustrs::Error>(())
/// ```
///
/// # Errors
/// As for [`predict`], and if a weight is negative. Rows of weight 0 are not read.
pub fn inertia<'a>(
    observations: impl Into<Observations<'a>>,
    centres: Matrix,
    control: Option<&Control>,
) -> Result<f64> {
    let job = Job::new(control);
    let mut prepared = Prepared::new(observations.into(), job)?;
    prepared.for_one_pass(centres.rows(), job)?;
    let (rows, centres) = (&prepared.rows, prepared.rows.adopt(centres, job)?);
    let labels = assign_once(&prepared, &centres, &mut [], job)?;
    rows.inertia(rows.cost(&centres, &labels, job)?, &centres, &labels, job)
}

/// The distance from each row to every centre, row by row, in O(cells · k) time.
///
/// Unlike [`cdist`], it takes sparse tables, and its last digits need not be SciPy's.
///
/// ```
/// use clustrs::{Matrix, kmeans::{Sparse, transform}};
///
/// let row = Sparse::new(&[3.0], &[0], &[0, 1], 2)?;
/// assert_eq!(transform(row, Matrix::new(&[0.0, 4.0, 3.0, 0.0], 2, 2)?, None)?, [5.0, 0.0]);
/// # Ok::<(), clustrs::Error>(())
/// ```
///
/// # Errors
/// As for [`predict`], and if the result does not fit in memory.
pub fn transform<'a>(
    observations: impl Into<Observations<'a>>,
    centres: Matrix,
    control: Option<&Control>,
) -> Result<Vec<f64>> {
    let (job, k) = (Job::new(control), centres.rows());
    let mut rows = Rows::new(observations.into().unweighted(), job)?;
    rows.inspect(job)?;
    let dense = match (rows.given.table, rows.given.metric) {
        (Table::Dense(table), Metric::Euclidean) => Some(table),
        _ => None,
    };
    // Dot products gain nothing on a job that is small in any direction.
    if let Some(table) = dense.filter(|_| rows.len.min(k).min(rows.columns) < 64) {
        ensure_usable(centres, rows.columns, job)?;
        return cdist(table, centres, &distance::Metric::Euclidean, control);
    }
    let adopted = rows.adopt(centres, job)?;
    let mut distances = match dense {
        Some(table) => by_dot_products(table, centres, job)?,
        None => zeroed("the distances", rows.len, k)?,
    };
    let (targets, size) = (rows.targets(&adopted, job)?, rows.block_len().div_ceil(k));
    let products = rows.has_products().then(|| Products::new(&rows, &targets, job)).transpose()?;
    let tasks = blocks(rows.len, size).zip(distances.chunks_mut(size * k));
    job.sized(rows.work().saturating_mul(k)).for_each(tasks, |(block, distances)| {
        let mut buffer = rows.buffer();
        let mut products = products.as_ref().map(|products| (products, products.scratch()));
        dispatch!(job.level, |simd| for (row, distances) in block.zip(distances.chunks_mut(k)) {
            if let Some((products, taken)) = &mut products {
                products.take(simd, row, taken);
                for (distance, squared) in distances.iter_mut().zip(products.squares(taken)) {
                    *distance = rows.root(squared);
                }
            } else if dense.is_none() {
                distances.fill(f64::NAN);
            }
            for (centre, distance) in distances.iter_mut().enumerate() {
                if distance.is_nan() {
                    *distance = rows.distance(simd, row, (&targets, centre), &mut buffer);
                }
            }
        });
        Ok(())
    })?;
    Ok(distances)
}

/// Euclidean distances, with NaN for those in doubt.
fn by_dot_products(table: Matrix, centres: Matrix, job: Job) -> Result<Vec<f64>> {
    let kernel = gram::kernel(centres, true, job)?;
    let rows = Points::prepare(table, kernel.clone(), job)?;
    rectangle(&rows, &Points::prepare(centres, kernel, job)?, job)
}
