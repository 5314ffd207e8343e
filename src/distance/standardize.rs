//! Puts the variables of a table on a common scale.

use std::ops::Range;
use std::str::FromStr;

use super::kernels::unit_scale;
use crate::job::Job;
use crate::matrix::blocks;
use crate::{Control, Error, Matrix, Result, memory};

/// How each variable is rescaled. The six are SPSS's, and so is their handling of a zero divisor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standardization {
    /// Mean 0 and standard deviation 1 (with `n - 1`). A constant variable becomes 0.
    Z,
    /// From 0 to 1. A constant variable becomes 0.5.
    MinMax,
    /// Range 1. A constant variable is unchanged.
    DivideRange,
    /// Standard deviation 1. A constant variable is unchanged.
    DivideSd,
    /// Mean 1. If the mean is 0, 1 is added.
    DivideMean,
    /// Maximum 1. If the maximum is 0, the variable is divided by its range and 1 is added.
    DivideMax,
}

impl FromStr for Standardization {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Ok(match name {
            "z" => Self::Z,
            "minmax" => Self::MinMax,
            "divide-range" => Self::DivideRange,
            "divide-sd" => Self::DivideSd,
            "divide-mean" => Self::DivideMean,
            "divide-max" => Self::DivideMax,
            _ => {
                let known = "z, minmax, divide-range, divide-sd, divide-mean and divide-max";
                return Err(Error::argument("standardize", format!("{name:?} is none of {known}")));
            }
        })
    }
}

/// One variable's map: `(x - center) / divisor + offset`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scale {
    /// Subtracted first.
    pub center: f64,
    /// Never zero.
    pub divisor: f64,
    /// Added last.
    pub offset: f64,
}

/// A standardisation fitted to one table, which can be applied to it and to new rows alike.
///
/// ```
/// use clustrs::Matrix;
/// use clustrs::distance::{Scaling, Standardization};
///
/// let table = Matrix::new(&[1.0, 2.0, 3.0], 3, 1)?;
/// let scaling = Scaling::fit(table, Standardization::Z, None)?;
/// assert_eq!(scaling.apply(table, None)?, [-1.0, 0.0, 1.0]);
/// # Ok::<(), clustrs::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Scaling {
    /// One for each column.
    pub columns: Vec<Scale>,
}

impl Scaling {
    /// Measures each column, leaving out missing (NaN) cells, in time linear in the table's size.
    ///
    /// # Errors
    /// If the table is empty or has an infinite cell.
    pub fn fit(table: Matrix, how: Standardization, control: Option<&Control>) -> Result<Self> {
        Ok(Self::of_summaries(&summarize_columns(table, None, Job::new(control))?, how))
    }

    pub(super) fn of_summaries(columns: &[ColumnSummary], how: Standardization) -> Self {
        Self { columns: columns.iter().map(|column| scale(column, how)).collect() }
    }

    /// The rescaled cells, row by row. Missing cells stay missing.
    ///
    /// # Errors
    /// If the table has another number of columns than the fitted one, or memory runs out.
    pub fn apply(&self, table: Matrix, control: Option<&Control>) -> Result<Vec<f64>> {
        table.ensure_not_empty()?;
        let (columns, fitted) = (table.columns(), self.columns.len());
        if columns != fitted {
            let reason = format!("it has {columns} columns, but the scaling has {fitted}");
            return Err(Error::argument("table", reason));
        }
        let mut cells = memory::zeroed::<f64>("the standardised table", table.rows(), columns)?;
        let step = (1usize << 16).div_ceil(columns) * columns;
        let (job, spans) = (Job::new(control).sized(4 * cells.len()), blocks(cells.len(), step));
        job.for_each(cells.chunks_mut(step).zip(spans), |(out, span)| {
            table.values().slice(span).copy_to(out);
            for row in out.chunks_exact_mut(columns) {
                for (cell, scale) in row.iter_mut().zip(&self.columns) {
                    *cell = (*cell - scale.center) / scale.divisor + scale.offset;
                }
            }
            Ok(())
        })?;
        Ok(cells)
    }
}

fn scale(column: &ColumnSummary, how: Standardization) -> Scale {
    let &ColumnSummary { min, max, .. } = column;
    let (count, mean, sd) = (column.groups[0].count, column.mean(0), column.deviation());
    let constant = min == max;
    // A centred variable's mean is rounding noise, which must not become the divisor.
    let centred = mean.abs() <= 64.0 * f64::EPSILON * min.abs().max(max.abs());
    let (center, divisor, offset) = match how {
        _ if count == 0.0 => (0.0, 1.0, 0.0),
        Standardization::Z if constant => (min, 1.0, 0.0),
        Standardization::Z => (mean, sd, 0.0),
        Standardization::MinMax if constant => (min, 1.0, 0.5),
        Standardization::MinMax => (min, max - min, 0.0),
        Standardization::DivideRange | Standardization::DivideSd if constant => (0.0, 1.0, 0.0),
        Standardization::DivideRange => (0.0, max - min, 0.0),
        Standardization::DivideSd => (0.0, sd, 0.0),
        Standardization::DivideMean if centred => (0.0, 1.0, 1.0),
        Standardization::DivideMean => (0.0, mean, 0.0),
        Standardization::DivideMax if max == 0.0 => (0.0, if constant { 1.0 } else { -min }, 1.0),
        Standardization::DivideMax => (0.0, max, 0.0),
    };
    Scale { center, divisor, offset }
}

/// The present cells of one column, group by group.
pub(crate) struct ColumnSummary {
    pub min: f64,
    pub max: f64,
    /// The moments are those of `(x - min) / unit`, which neither cancel nor leave the float range.
    pub unit: f64,
    pub groups: Vec<Moments>,
}

impl ColumnSummary {
    /// With no groups yet.
    pub fn between(min: f64, max: f64) -> Self {
        Self { min, max, unit: 1.0 / unit_scale(min.abs().max(max.abs())), groups: Vec::new() }
    }

    pub fn mean(&self, group: usize) -> f64 {
        (self.min / self.unit + self.groups[group].mean) * self.unit
    }

    /// The standard deviation of a column that was summarised as one group.
    pub fn deviation(&self) -> f64 {
        let Moments { count, squares, .. } = self.groups[0];
        (squares / (count - 1.0)).sqrt() * self.unit
    }
}

#[derive(Clone, Copy, Default, bytemuck::Zeroable)]
pub(crate) struct Moments {
    pub count: f64,
    pub mean: f64,
    /// The sum of squared deviations from the mean.
    pub squares: f64,
}

/// Summarises every column. `groups` is each row's label and their number; without it, there is
/// one.
pub(crate) fn summarize_columns(
    table: Matrix,
    groups: Option<(&[usize], usize)>,
    job: Job,
) -> Result<Vec<ColumnSummary>> {
    ensure_no_infinity(table, job)?;
    summarize_cells(table, groups, job)
}

/// The same, where an infinite cell leaves its column's moments NaN.
pub(super) fn summarize_cells(
    table: Matrix,
    groups: Option<(&[usize], usize)>,
    job: Job,
) -> Result<Vec<ColumnSummary>> {
    table.ensure_not_empty()?;
    let group_count = groups.map_or(1, |(_, count)| count);
    memory::ensure_room(table.columns(), 256 + group_count * size_of::<Moments>())?;
    let job = job.sized(8 * table.values().len());
    let parts = job.map(blocks(table.columns(), 16), |columns| {
        summarize(table, columns, groups.map(|(labels, _)| labels), group_count, job)
    })?;
    Ok(parts.into_iter().flatten().collect())
}

fn summarize(
    table: Matrix,
    columns: Range<usize>,
    labels: Option<&[usize]>,
    group_count: usize,
    job: Job,
) -> Result<Vec<ColumnSummary>> {
    let (mut cells, mut ranges) =
        (vec![0.0; columns.len()], vec![(f64::NAN, f64::NAN); columns.len()]);
    for row in 0..table.rows() {
        job.check()?;
        table.row(row).slice(columns.clone()).copy_to(&mut cells);
        for ((min, max), &cell) in ranges.iter_mut().zip(&cells) {
            (*min, *max) = (min.min(cell), max.max(cell));
        }
    }
    let mut summaries = Vec::new();
    for (min, max) in ranges {
        let groups = memory::zeroed("the groups' means", group_count, 1)?;
        summaries.push(ColumnSummary { groups, ..ColumnSummary::between(min, max) });
    }
    for row in 0..table.rows() {
        job.check()?;
        table.row(row).slice(columns.clone()).copy_to(&mut cells);
        let group = labels.map_or(0, |labels| labels[row]);
        for (summary, &cell) in summaries.iter_mut().zip(&cells).filter(|(_, x)| !x.is_nan()) {
            // Welford's update leaves a constant group with no spread at all.
            let scale = unit_scale(summary.unit);
            let value = cell * scale - summary.min * scale;
            let moments = &mut summary.groups[group];
            let step = value - moments.mean;
            moments.count += 1.0;
            moments.mean += step / moments.count;
            moments.squares += step * (value - moments.mean);
        }
    }
    Ok(summaries)
}

pub(crate) fn ensure_no_infinity(table: Matrix, job: Job) -> Result<()> {
    let reason = "values must be finite or missing; an infinity often comes from log(0)";
    table.ensure_cells(|cell| !cell.is_infinite(), reason, job)
}
