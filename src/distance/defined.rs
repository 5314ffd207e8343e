//! Names the row or column that leaves distances undefined, for callers that cannot use a NaN.

use super::Metric;
use super::kernels::Kernel;
use super::points::Points;
use crate::job::Job;
use crate::matrix::blocks;
use crate::{Error, Matrix, Result};

pub(crate) const ALL_ZEROS: &str = "is all zeros, so it has no direction and its cosine distances \
                                    are undefined; drop it or use another metric";
pub(crate) const CONSTANT: &str =
    "is constant, so its correlations are undefined; drop it or use another metric";
pub(super) const NO_VARIANCE: &str =
    "is constant: seuclidean needs a positive variance to divide by; drop it";

impl Points {
    /// Names the first row, of a finite table, from which no distance can be taken.
    pub fn ensure_rows_defined(&self, metric: &Metric) -> Result<()> {
        let Some(reason) = undefined_row(metric) else { return Ok(()) };
        let row = self.norms.iter().position(|norm| !norm.is_finite());
        row.map_or(Ok(()), |row| Err(Error::InvalidRow { row, reason }))
    }
}

/// Like [`Points::ensure_rows_defined`], without keeping the prepared rows.
pub(crate) fn ensure_rows_defined(
    table: Matrix,
    metric: &Metric,
    kernel: &dyn Kernel,
    job: Job,
) -> Result<()> {
    let Some(reason) = undefined_row(metric) else { return Ok(()) };
    job.sized(table.rows() * kernel.preparation_cost()).for_each(blocks(table.rows(), 64), |rows| {
        let (mut cells, mut features) = (vec![0.0; table.columns()], vec![0.0; kernel.features()]);
        let row = rows.into_iter().find(|&row| {
            table.row(row).copy_to(&mut cells);
            !kernel.prepare(&mut cells, &mut features, job.level).is_finite()
        });
        row.map_or(Ok(()), |row| Err(Error::InvalidRow { row, reason }))
    })
}

/// Every check, for a caller that computes the distances some other way.
#[cfg(feature = "python")]
pub(crate) fn ensure_all_defined(table: Matrix, metric: &Metric, job: Job) -> Result<()> {
    ensure_defined(table, metric, job)?;
    if !may_have_undefined_rows(metric) {
        return Ok(());
    }
    ensure_rows_defined(table, metric, &*super::kernels::fit(metric, &[table], job)?, job)
}

/// Whether `metric` needs [`ensure_rows_defined`] besides [`ensure_defined`].
pub(crate) fn may_have_undefined_rows(metric: &Metric) -> bool {
    undefined_row(metric).is_some()
}

/// What it means under `metric`, if anything, that a finite row's norm is not finite.
fn undefined_row(metric: &Metric) -> Option<&'static str> {
    match metric.split_weights().0 {
        Metric::Cosine => Some(ALL_ZEROS),
        Metric::Correlation | Metric::Spearman | Metric::Kendall => Some(CONSTANT),
        Metric::JensenShannon => Some(
            "is all zeros or has a negative value, so it is not a distribution; \
             drop it or use another metric",
        ),
        _ => None,
    }
}

/// Dice's check of the cells that are not missing.
pub(super) fn ensure_zeros_and_ones(table: Matrix, job: Job) -> Result<()> {
    let reason = "dice distance is for 0 and 1 only; convert the table, as with `table != 0`";
    table.ensure_cells(|cell| (cell == 0.0) | (cell == 1.0) | cell.is_nan(), reason, job)
}

/// The checks that need no prepared rows.
pub(crate) fn ensure_defined(table: Matrix, metric: &Metric, job: Job) -> Result<()> {
    table.ensure_not_empty()?;
    metric.validate(table.columns(), job.level)?;
    table.ensure_finite(job)?;
    let metric = metric.split_weights().0;
    if *metric == Metric::Dice {
        ensure_zeros_and_ones(table, job)?;
    }
    match metric {
        Metric::Dice | Metric::SokalSneath | Metric::BrayCurtis => {
            let is_zero =
                |&row: &usize| (0..table.columns()).all(|column| table.get(row, column) == 0.0);
            let mut zero_rows = (0..table.rows()).filter(is_zero);
            let Some((first, second)) = zero_rows.next().zip(zero_rows.next()) else {
                return Ok(());
            };
            let reason = "both are all zeros, which gives 0/0 under this metric; drop such rows";
            Err(Error::InvalidDistance { first, second, value: f64::NAN, reason })
        }
        Metric::SEuclidean { variances } if table.rows() > 1 => {
            let is_flat = |&column: &usize| match variances {
                Some(variances) => variances[column] <= 0.0 || variances[column].is_nan(),
                None => (1..table.rows()).all(|row| table.get(row, column) == table.get(0, column)),
            };
            let column = (0..table.columns()).find(is_flat);
            column
                .map_or(Ok(()), |column| Err(Error::InvalidColumn { column, reason: NO_VARIANCE }))
        }
        _ => Ok(()),
    }
}
