//! Distances between rows that have missing cells, from the columns that both rows have.

mod angle;
mod ranks;
mod shared;
mod signs;
mod sums;

use std::sync::Arc;

use self::shared::Shared;
use super::Metric;
use super::condensed::Condensed;
use super::defined::{NO_VARIANCE, ensure_zeros_and_ones};
use super::kernels::inversions::Inversions;
use super::kernels::standardised::Standardised;
use super::kernels::{self, Extent, Kernel};
use super::pairwise::{condensed, condensed_of};
use super::points::{PANEL, Points};
use super::spread::count_rows;
use super::standardize::{ensure_no_infinity, summarize_columns};
use super::tile::TILE_ROWS;
use crate::job::Job;
use crate::simd::first_undefined;
use crate::{Control, Error, Matrix, Result, Values};

/// Like [`pdist`](super::pdist), but a NaN cell is a missing value, and every distance is finite.
///
/// Each pair is compared on the columns that both rows have, as R does. Sums over columns
/// (Euclidean, cityblock, Minkowski, Canberra, ...) are scaled up by all columns over shared
/// columns. Correlations centre and rank each pair on its shared columns. A table with no missing
/// cell gives just what `pdist` gives. Takes O(n² d) time, or O(n² d log² d) for Kendall's tau.
///
/// ```
/// use clustrs::distance::{Metric, pairwise_complete};
///
/// let table = clustrs::Matrix::new(&[1.0, 2.0, f64::NAN, 2.0, 5.0, 7.0], 2, 3)?;
/// assert_eq!(pairwise_complete(table, &Metric::Cityblock, None)?, [6.0]);
/// # Ok::<(), clustrs::Error>(())
/// ```
///
/// # Errors
/// If a cell is infinite or a distance undefined, naming the cell, row or pair and the cause.
/// Mahalanobis distance allows no missing cell.
pub fn pairwise_complete(
    table: Matrix,
    metric: &Metric,
    control: Option<&Control>,
) -> Result<Vec<f64>> {
    defined_distances(table, metric, Job::new(control))
}

pub(crate) fn defined_distances(table: Matrix, metric: &Metric, job: Job) -> Result<Vec<f64>> {
    let gaps = check(table, metric, job)?;
    // So few rows may need no prepared copy, unless it is to tell why a distance is undefined.
    // Given variances are checked below, as a negative one need not show in the distances.
    let has_divisors = matches!(metric, Metric::SEuclidean { variances: Some(_) });
    if !gaps && !has_divisors && (2..=TILE_ROWS).contains(&table.rows()) {
        let distances = condensed_of(table, metric, job)?;
        if first_undefined(&distances).is_none() {
            return Ok(distances);
        }
    }
    let [points] = prepare_checked([table], gaps, metric, job)?;
    let distances = condensed(&points, job)?;
    if let Err(error) = Condensed::new(&distances)?.ensure(f64::is_finite, "", job) {
        let Error::InvalidDistance { first, second, value, .. } = error else { return Err(error) };
        return Err(explain(metric, [first, second].map(|row| (row, table.row(row))), value));
    }
    Ok(distances)
}

/// For columns drawn from a table with gaps that was checked already. Some distances may be NaN.
pub(crate) fn unchecked_distances(sample: Matrix, metric: &Metric, job: Job) -> Result<Vec<f64>> {
    condensed(&Points::prepare(sample, fit(metric, &[sample], true, job)?, job)?, job)
}

pub(crate) fn has_gaps(table: Matrix, job: Job) -> Result<bool> {
    has_invalid(table, |cell| !cell.is_nan(), job)
}

fn has_invalid(table: Matrix, valid: impl Fn(f64) -> bool + Sync, job: Job) -> Result<bool> {
    match table.ensure_cells(valid, "", job) {
        Err(Error::InvalidCell { .. }) => Ok(true),
        outcome => outcome.map(|()| false),
    }
}

/// Checks tables of one width, which may have gaps, and prepares them for distances among them.
///
/// Variances are estimated from the first table alone. An error counts rows through all tables.
pub(crate) fn prepare<const N: usize>(
    tables: [Matrix; N],
    metric: &Metric,
    job: Job,
) -> Result<[Points; N]> {
    let mut gaps = false;
    for (index, &table) in tables.iter().enumerate() {
        gaps |= check(table, metric, job).map_err(|error| renumber(error, &tables[..index]))?;
    }
    prepare_checked(tables, gaps, metric, job)
}

fn prepare_checked<const N: usize>(
    tables: [Matrix; N],
    gaps: bool,
    metric: &Metric,
    job: Job,
) -> Result<[Points; N]> {
    let (kernel, mut prepared) = (fit(metric, &tables, gaps, job)?, Vec::new());
    for (index, &table) in tables.iter().enumerate() {
        let points = Points::prepare(table, kernel.clone(), job)?;
        points.ensure_rows_defined(metric).map_err(|error| renumber(error, &tables[..index]))?;
        prepared.push(points);
    }
    Ok(prepared.try_into().unwrap_or_else(|_| unreachable!("there is one for each table")))
}

fn fit(metric: &Metric, tables: &[Matrix], gaps: bool, job: Job) -> Result<Arc<dyn Kernel>> {
    let columns = tables[0].columns();
    let (plain, weights) = metric.split_weights();
    let mut divisors = vec![1.0; columns];
    if let Metric::SEuclidean { variances } = plain {
        divisors = deviations(variances.as_deref(), tables[0], job)?;
    }
    if !gaps {
        return match plain {
            Metric::SEuclidean { variances } => {
                Ok(Arc::new(Standardised::new(variances.as_deref(), &tables[..1], tables, job)?))
            }
            Metric::Mahalanobis { .. } => kernels::fit(metric, &tables[..1], job),
            _ => kernels::fit(metric, tables, job),
        };
    }
    let shared = Shared::new(plain, weights, columns);
    Ok(match plain {
        Metric::Cosine | Metric::Correlation => Arc::new(angle::Angle::new(shared)),
        Metric::Spearman => Arc::new(ranks::Ranks { columns }),
        Metric::Kendall if columns <= signs::MOST_COLUMNS => Arc::new(signs::Signs::new(columns)),
        Metric::Kendall => Arc::new(Inversions { columns, allows_gaps: true }),
        _ => Arc::new(sums::Sums::new(
            shared,
            divisors,
            Extent::of(tables.iter().map(|table| table.values()), job)?,
        )),
    })
}

/// Refuses cells that `metric` cannot use, and says whether any is missing.
fn check(table: Matrix, metric: &Metric, job: Job) -> Result<bool> {
    table.ensure_not_empty()?;
    metric.validate(table.columns(), job.level)?;
    let gaps = has_invalid(table, f64::is_finite, job)?;
    if gaps {
        ensure_no_infinity(table, job)?;
    }
    match metric.split_weights().0 {
        Metric::Dice => ensure_zeros_and_ones(table, job)?,
        Metric::Mahalanobis { .. } => {
            let reason = "mahalanobis allows no missing values; drop or fill them in first";
            table.ensure_cells(|cell| !cell.is_nan(), reason, job)?;
        }
        _ => {}
    }
    let empty = |&row: &usize| cells(table.row(row)).all(f64::is_nan);
    match (0..if gaps { table.rows() } else { 0 }).find(empty) {
        Some(row) => Err(Error::InvalidRow { row, reason: "has no values at all; drop it" }),
        None => Ok(gaps),
    }
}

fn renumber(mut error: Error, earlier: &[Matrix]) -> Error {
    if let Error::InvalidCell { row, .. } | Error::InvalidRow { row, .. } = &mut error {
        *row += count_rows(earlier);
    }
    error
}

/// Each column's standard deviation, for standardised Euclidean distance.
fn deviations(variances: Option<&[f64]>, table: Matrix, job: Job) -> Result<Vec<f64>> {
    let deviations: Vec<f64> = match variances {
        Some(variances) => variances.iter().map(|variance| variance.sqrt()).collect(),
        None => {
            summarize_columns(table, None, job)?.iter().map(|column| column.deviation()).collect()
        }
    };
    match deviations.iter().position(|&deviation| deviation == 0.0 || deviation.is_nan()) {
        Some(column) if table.rows() > 1 => {
            Err(Error::InvalidColumn { column, reason: NO_VARIANCE })
        }
        _ => Ok(deviations),
    }
}

/// Whether a row is constant or, if it is not to be `centred`, all zeros.
///
/// A row of one value passes as not constant: the error about its pairs says more.
fn is_flat(cells: &[f64], centred: bool) -> bool {
    let mut present = cells.iter().filter(|cell| !cell.is_nan());
    let level = if centred { present.next() } else { Some(&0.0) };
    present.clone().next().is_some() && present.all(|cell| Some(cell) == level)
}

fn cells(row: Values) -> impl Iterator<Item = f64> + Clone {
    (0..row.len()).map(move |column| row.get(column))
}

/// Why two rows, each given with its number, have the distance `value`, which is not finite.
pub(crate) fn explain(metric: &Metric, pair: [(usize, Values); 2], value: f64) -> Error {
    let metric = metric.split_weights().0;
    let correlates = matches!(metric, Metric::Correlation | Metric::Spearman | Metric::Kendall);
    let [(first, u), (second, v)] = pair;
    let shared = cells(u).zip(cells(v)).filter(|(u, v)| !u.is_nan() && !v.is_nan());
    let (u, v): (Vec<f64>, Vec<f64>) = shared.unzip();
    let reason = match u.len() {
        0 => "they have no values in common; drop one of them, or fill in the missing values",
        1 if correlates => {
            "they have only one value in common, and a correlation needs two; \
             drop one of them, or fill in the missing values"
        }
        _ if value.is_infinite() && *metric != Metric::JensenShannon => {
            "it is beyond the range of float64; scale the table down"
        }
        _ if !is_flat(&u, correlates) && !is_flat(&v, correlates) => {
            "this metric is undefined for their values; use another metric"
        }
        _ if correlates => {
            "one of them is constant over the values that they have in common; \
             drop it, or use another metric"
        }
        _ => {
            "one of them is all zeros over the values that they have in common; \
             drop it, or use another metric"
        }
    };
    Error::InvalidDistance { first, second, value, reason }
}

/// One value for each point of a panel.
type Line = [f64; PANEL];

#[inline(always)]
fn lanes(value: impl Fn(usize) -> f64) -> Line {
    [value(0), value(1), value(2), value(3), value(4), value(5), value(6), value(7)]
}
