//! Agglomerative clustering of a table that may have missing cells.

use crate::distance::Metric;
use crate::distance::missing::{defined_distances, has_gaps};
use crate::job::Job;
use crate::linkage::{self, Options};
use crate::tree::Dendrogram;
use crate::{Control, Matrix, Result};

/// Like [`linkage`](linkage::linkage), but a NaN cell is a missing value.
///
/// A table that has one is measured by [`pairwise_complete`](crate::distance::pairwise_complete),
/// which stores all distances.
///
/// ```
/// use clustrs::{Matrix, assess::hclust, distance::Metric, linkage::Method};
///
/// let table = Matrix::new(&[0.0, 0.0, 1.0, f64::NAN, 9.0, 9.0], 3, 2)?;
/// assert_eq!(hclust(table, &Metric::Cityblock, Method::Single, None)?.merges()[0].height, 2.0);
/// # Ok::<(), clustrs::Error>(())
/// ```
///
/// # Errors
/// Those of the two functions above.
pub fn hclust<'a>(
    table: Matrix,
    metric: &Metric,
    options: impl Into<Options<'a>>,
    control: Option<&Control>,
) -> Result<Dendrogram> {
    cluster(table, metric, options.into(), Job::new(control))
}

pub(super) fn cluster(
    table: Matrix,
    metric: &Metric,
    options: Options,
    job: Job,
) -> Result<Dendrogram> {
    if !has_gaps(table, job)? {
        return linkage::of_table(table, metric, options, job);
    }
    options.validate(table.rows())?;
    let advice = "missing cells make it necessary: drop them or fill them in, or use fewer rows";
    let distances =
        defined_distances(table, metric, job).map_err(|error| error.advising(|_| advice.into()))?;
    linkage::of_row_distances(distances, options, job)
}
