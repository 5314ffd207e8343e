//! Most metrics straight from the tables, for jobs with too few pairs to repay packing.
//!
//! Each pair is still summed in the tiles' order, so the bits are theirs. Whatever is out of
//! the ordinary is left to them.

mod formula;
mod run;
mod terms;

use std::borrow::Cow;
use std::ops::Range;

use self::formula::{Formula, RUN};
use self::run::Run;
use super::Metric;
use super::kernels::standardised::ORDINARY_VARIANCES;
use super::kernels::unit_scale;
use super::places::Places;
use super::spread::{Spread, count_rows};
use super::tile::Pairs;
use crate::job::Job;
use crate::matrix::{blocks, widen, with_slice};
use crate::simd::{dispatch, first_invalid};
use crate::{Error, Matrix, Real, Result, Values, memory};

/// Every row of `few` against the rows of `many`.
pub(super) struct Direct<'a> {
    few: Matrix<'a>,
    many: Matrix<'a>,
    /// Whether `few` is the second table.
    swapped: bool,
    /// With its variances, if it takes any.
    metric: Cow<'a, Metric>,
}

impl<'a> Direct<'a> {
    /// `None` unless this way is open, and the quicker.
    pub fn new(
        first: Matrix<'a>,
        second: Matrix<'a>,
        pairs: Pairs,
        metric: &'a Metric,
        job: Job,
    ) -> Result<Option<Self>> {
        use Metric::*;
        // What a pair and column costs here beyond the tiles, and what packing a cell and a row
        // does.
        let (per_term, per_cell, per_row) = match metric.split_weights() {
            // Under a maximum, a weight only says whether its column counts.
            (Chebyshev | Minkowski { p: f64::INFINITY }, Some(weights))
                if dispatch!(job.level, |_| first_invalid(weights, |w| w != 0.0)).is_some() =>
            {
                return Ok(None);
            }
            (&Power { p: 1.0 | 2.0, r }, _) if r != 1.0 => return Ok(None),
            (norm, _) if norm.exponents().is_some_and(|(p, _)| p > 0.0) => (1, 5, 70),
            (Hamming | BrayCurtis | Canberra, _) => (1, 4, 80),
            (Dice, None) => (1, 2, 150),
            (Dice, Some(_)) => (2, 4, 150),
            (counting, None) if counting.reads_truths() => (2, 1, 150),
            (counting, Some(_)) if counting.reads_truths() => (2, 6, 150),
            (Cosine, None) => (2, 6, 110),
            (Correlation, None) => (3, 7, 70),
            (Cosine | Correlation, Some(_)) => (4, 12, 200),
            (SEuclidean { .. }, _) => (2, 20, 300),
            (JensenShannon, _) => (4, 6, 70),
            _ => return Ok(None),
        };
        let columns = first.columns();
        let rows = first.rows() + if pairs == Pairs::All { second.rows() } else { 0 };
        // A copy that outgrows the cache costs more, and more again on pages fresh from the system.
        let per_cell = match rows.saturating_mul(columns) {
            4_000_000.. if columns >= 16 => 3 * per_cell,
            500_000.. if columns >= 16 => 2 * per_cell,
            _ => per_cell,
        };
        let packing = rows.saturating_mul(per_cell * columns + per_row).saturating_add(3000);
        let extra =
            pairs.count(first.rows(), second.rows()).saturating_mul(per_term * (columns + 8));
        if columns != second.columns() || columns == 0 || extra > packing {
            return Ok(None);
        }
        metric.validate(columns)?;
        let tables = &[first, second][..if pairs == Pairs::All { 2 } else { 1 }];
        let swapped = second.rows() < first.rows();
        let (few, many) = if swapped { (second, first) } else { (first, second) };
        Ok(with_variances(metric, tables, job)?.map(|metric| Self { few, many, swapped, metric }))
    }

    /// Fills every one of the `places`.
    pub fn store(&self, places: &Places, job: Job) -> Result<()> {
        let (few, many, columns) = (self.few.rows(), self.many.rows(), self.few.columns());
        let formula = &Formula::new(&self.metric, columns);
        let cost = (columns + 4) * if formula.is_costly() { 8 } else { 1 };
        let width = (16_384 / cost + 1).next_multiple_of(if formula.is_costly() { 8 } else { 16 });
        let height = 200_000 / (width * cost) + 1;
        let tasks = blocks(many, width)
            .flat_map(|others| blocks(few, height).map(move |rows| (rows, others.clone())));
        let work = places.pairs.count(few, many) * cost;
        let norms = &self.norms(formula, places.pairs, job)?;
        let store = |widened: &mut Widened, (rows, others): (Range<usize>, Range<usize>)| {
            let few = widened.rows(self.few, rows.clone(), job)?;
            with_slice!(self.many.values(), |many| {
                self.store_block((few, rows), (many, others), (formula, norms), places, job)
            })
        };
        job.sized(work).for_each_with(tasks, || Ok(Widened::default()), store).map(drop)
    }

    /// The norms of the rows of `few` and of `many`, if the formula has any.
    fn norms(&self, formula: &Formula, pairs: Pairs, job: Job) -> Result<Option<[Vec<f64>; 2]>> {
        let norms = |table: Matrix| {
            let mut norms = memory::zeroed("a number for each row", table.rows(), 1)?;
            let size = 16_384 / table.columns() + 1;
            let tasks = blocks(table.rows(), size).zip(norms.chunks_mut(size));
            job.sized(table.values().len()).for_each(tasks, |(rows, norms)| {
                dispatch!(job.level, |_| for (row, norm) in rows.zip(norms) {
                    *norm = with_slice!(table.row(row), |cells| formula.norm(cells));
                });
                Ok(())
            })?;
            Ok::<_, Error>(norms)
        };
        if !formula.has_norms() {
            return Ok(None);
        }
        let few = norms(self.few)?;
        let many = if pairs == Pairs::Upper { few.clone() } else { norms(self.many)? };
        Ok(Some([few, many]))
    }

    /// `few` has the cells of just these `rows`.
    fn store_block<T: Real>(
        &self,
        (few, rows): (&[f64], Range<usize>),
        (many, others): (&[T], Range<usize>),
        (formula, norms): (&Formula, &Option<[Vec<f64>; 2]>),
        places: &Places,
        job: Job,
    ) -> Result<()> {
        let (columns, mut distances) = (self.few.columns(), [0.0; RUN]);
        for (row, cells) in rows.zip(few.chunks_exact(columns)) {
            for left in places.pairs.columns_of(row, &others).step_by(RUN) {
                let count = RUN.min(others.end - left);
                let run = Run {
                    row: cells,
                    others: &many[left * columns..][..count * columns],
                    count,
                    norms: norms.as_ref().map(|[few, many]| (few[row], &many[left..])),
                };
                formula.measure(run, &mut distances, job)?;
                // SAFETY: each pair is in one task.
                unsafe { places.store_either_way(self.swapped, row, left, &distances[..count]) };
            }
        }
        Ok(())
    }
}

/// One thread's latest rows of a single-precision table.
#[derive(Default)]
struct Widened {
    rows: Range<usize>,
    cells: Vec<f64>,
}

impl Widened {
    fn rows<'a>(
        &'a mut self,
        table: Matrix<'a>,
        rows: Range<usize>,
        job: Job,
    ) -> Result<&'a [f64]> {
        let span = rows.start * table.columns()..rows.end * table.columns();
        match table.values().slice(span) {
            Values::F64(cells) => return Ok(cells),
            Values::F32(_) if rows == self.rows => {}
            Values::F32(cells) => {
                if self.cells.capacity() < cells.len() {
                    self.cells = memory::with_capacity(cells.len())?;
                }
                self.cells.clear();
                dispatch!(job.level, |_| self.cells.extend(cells.iter().map(|&cell| widen(cell))));
                self.rows = rows;
            }
        }
        Ok(&self.cells)
    }
}

/// The metric with any variances that it has to estimate, unless one is out of the ordinary.
fn with_variances<'a>(
    metric: &'a Metric,
    tables: &[Matrix],
    job: Job,
) -> Result<Option<Cow<'a, Metric>>> {
    let metric = match metric {
        Metric::SEuclidean { variances: None } => {
            let freedom = count_rows(tables) as f64 - 1.0;
            let variance = move |Spread { scale, squares, .. }| {
                squares / freedom * (unit_scale(scale) * unit_scale(scale))
            };
            let variances = Some(Spread::of_columns(tables, job, variance)?);
            Cow::Owned(Metric::SEuclidean { variances })
        }
        _ => Cow::Borrowed(metric),
    };
    let Metric::SEuclidean { variances: Some(variances) } = &*metric else {
        return Ok(Some(metric));
    };
    let ordinary = |all, variance| all & ORDINARY_VARIANCES.contains(variance);
    Ok(dispatch!(job.level, |_| variances.iter().fold(true, ordinary)).then_some(metric))
}
