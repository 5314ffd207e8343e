//! Agglomerative clustering.

mod assemble;
mod closest;
mod duplicates;
mod forests;
mod heap;
mod members;
pub(crate) mod method;
mod observations;
mod planner;
mod replay;
mod rounds;
mod searches;
mod space;
mod spanning;
mod stored;
mod summaries;
mod ties;

pub use method::{Method, Options};
#[doc(hidden)]
pub use planner::{Engine, Forced};

use crate::distance::{Condensed, Metric};
use crate::job::Job;
use crate::tree::Dendrogram;
use crate::{Control, Matrix, Result};

/// The tree of the rows of `table`: SciPy's, for SciPy's methods. Any method goes with any metric.
///
/// Takes O(n² d) time at most, and far less in few dimensions. One row gives a tree of no merges.
///
/// # Errors
/// If the table is empty or has a value that is not finite, a distance is undefined (the error
/// names the row or column), an option does not fit, memory is short, or the job is cancelled.
///
/// ```
/// use clustrs::{Matrix, distance::Metric, linkage::{Method, linkage}};
///
/// let patients = [11.0, 10.0, 1.0, 13.0, 13.0, 3.0, 2.0, 4.0, 10.0, 1.0, 3.0, 9.0];
/// let tree = linkage(Matrix::new(&patients, 4, 3)?, &Metric::Cityblock, Method::Complete, None)?;
/// let heights: Vec<f64> = tree.merges().iter().map(|merge| merge.height).collect();
/// assert_eq!(heights, [3.0, 7.0, 28.0]);
/// # Ok::<(), clustrs::Error>(())
/// ```
pub fn linkage<'a>(
    table: Matrix,
    metric: &Metric,
    options: impl Into<Options<'a>>,
    control: Option<&Control>,
) -> Result<Dendrogram> {
    of_table(table, metric, options.into(), Job::new(control))
}

/// The tree of condensed distances: SciPy's bit for bit, for SciPy's methods.
///
/// Takes O(n²) time. The distances are read in place. Working memory is typically a third of their
/// size as `f64`, and never more than all of it.
///
/// # Errors
/// If a distance is not finite, or is negative under Ward, centroid or median; if an option does
/// not fit, memory is short, or the job is cancelled.
///
/// ```
/// use clustrs::{distance::Condensed, linkage::{Method, linkage_condensed}};
///
/// let tree = linkage_condensed(Condensed::new(&[1.0, 4.0, 3.0])?, Method::Average, None)?;
/// assert_eq!(tree.to_linkage_matrix(), [[0.0, 1.0, 1.0, 2.0], [2.0, 3.0, 3.5, 3.0]]);
/// # Ok::<(), clustrs::Error>(())
/// ```
pub fn linkage_condensed<'a>(
    distances: Condensed,
    options: impl Into<Options<'a>>,
    control: Option<&Control>,
) -> Result<Dendrogram> {
    of_condensed(distances, options.into(), Job::new(control))
}

pub(crate) fn of_table(
    table: Matrix,
    metric: &Metric,
    options: Options,
    job: Job,
) -> Result<Dendrogram> {
    options.validate(table.rows())?;
    assemble::dendrogram(&observations::joins(table, metric, options, job)?, job)
}

/// Single linkage with, on the left of each merge, the half that Prim's algorithm reaches first
/// from row 0. That holds for as many rows as keep SciPy's ties.
#[cfg(feature = "python")]
pub(crate) fn in_order_of_growth(table: Matrix, metric: &Metric, job: Job) -> Result<Dendrogram> {
    let joins = observations::joins(table, metric, Method::Single.into(), job)?;
    assemble::arranged(&joins, |earlier, later| [earlier, later], job)
}

pub(crate) fn of_condensed(distances: Condensed, options: Options, job: Job) -> Result<Dendrogram> {
    options.validate(distances.rows())?;
    assemble::dendrogram(&stored::joins(distances, options, job)?, job)
}

/// The tree of rows whose distances are given, where a weight stands for that many equal rows.
pub(crate) fn of_row_distances(
    distances: Vec<f64>,
    options: Options,
    job: Job,
) -> Result<Dendrogram> {
    options.validate(Condensed::new(&distances)?.rows())?;
    assemble::dendrogram(&stored::joins_of_rows(distances, options, job)?, job)
}
