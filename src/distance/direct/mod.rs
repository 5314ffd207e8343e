//! The commonest metrics straight from the tables, for jobs with too few pairs to repay packing.
//!
//! Each lane still sums one pair in the tiles' order, so the bits are theirs. Whatever is out of
//! the ordinary is left to them.

mod run;

use std::borrow::Cow;
use std::ops::Range;

use fearless_simd::Level;

use self::run::{Formula, RUN, Run};
use super::Metric;
use super::kernels::angle::mean;
use super::kernels::unit_scale;
use super::kernels::whitened::ORDINARY_VARIANCES;
use super::places::Places;
use super::spread::{Spread, count_rows};
use super::tile::Pairs;
use crate::job::Job;
use crate::matrix::{blocks, widen, with_slice};
use crate::simd::dispatch;
use crate::{Error, Matrix, Real, Result, Values, memory};

/// Every row of `few` against the rows of `many`, which share the lanes of a vector.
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
            (norm, _) if matches!(norm.exponents(), Some((2.0, 2.0 | 1.0) | (1.0, 1.0))) => {
                (1, 5, 70)
            }
            // Under a maximum, a weight only says whether its column counts.
            (Chebyshev | Minkowski { p: f64::INFINITY }, weights)
                if !weights.is_some_and(|weights| weights.contains(&0.0)) =>
            {
                (1, 5, 70)
            }
            (Hamming | BrayCurtis | Canberra, _) => (1, 4, 80),
            (Dice, None) => (2, 1, 150),
            (counting, _) if counting.reads_truths() => (2, 1, 150),
            (Cosine, None) => (2, 6, 110),
            (Correlation, None) => (3, 7, 70),
            (SEuclidean { .. }, _) => (2, 20, 300),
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
        let width = (16_384 / (columns + 4) + 1).next_multiple_of(16);
        let height = 200_000 / (width * columns) + 1;
        let tasks = blocks(many, width)
            .flat_map(|others| blocks(few, height).map(move |rows| (rows, others.clone())));
        let work = places.pairs.count(few, many) * (columns + 4);
        let formula = Formula::new(&self.metric, columns);
        let origins = &self.origins(places.pairs, job)?;
        let store = |widened: &mut Widened, (rows, others): (Range<usize>, Range<usize>)| {
            let few = widened.rows(self.few, rows.clone(), job)?;
            with_slice!(self.many.values(), |many| {
                self.store_block((few, rows), (many, others), (formula, origins), places, job)
            })
        };
        job.sized(work).for_each_with(tasks, || Ok(Widened::default()), store).map(drop)
    }

    /// The means of the rows of `few` and of `many`, if the metric centres them.
    fn origins(&self, pairs: Pairs, job: Job) -> Result<Option<[Vec<f64>; 2]>> {
        let means = |table: Matrix| {
            let mut means = memory::zeroed("the rows' means", table.rows(), 1)?;
            let size = 16_384 / table.columns() + 1;
            let tasks = blocks(table.rows(), size).zip(means.chunks_mut(size));
            job.sized(table.values().len()).for_each(tasks, |(rows, means)| {
                for (row, found) in rows.zip(means) {
                    *found = with_slice!(table.row(row), |cells| mean(cells));
                }
                Ok(())
            })?;
            Ok::<_, Error>(means)
        };
        if *self.metric != Metric::Correlation {
            return Ok(None);
        }
        let few = means(self.few)?;
        let many = if pairs == Pairs::Upper { few.clone() } else { means(self.many)? };
        Ok(Some([few, many]))
    }

    /// `few` has the cells of just these `rows`.
    fn store_block<T: Real>(
        &self,
        (few, rows): (&[f64], Range<usize>),
        (many, others): (&[T], Range<usize>),
        (formula, origins): (Formula, &Option<[Vec<f64>; 2]>),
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
                    origins: origins.as_ref().map(|[few, many]| (few[row], &many[left..])),
                };
                // Filling lanes that no pair needs takes longer than the sum itself.
                let level = if count <= 2 { Level::baseline() } else { job.level };
                if !dispatch!(level, |simd| run.measure(simd, formula, &mut distances)) {
                    run.repair(&self.metric, &mut distances[..count], job)?;
                }
                // SAFETY: each pair is in one task.
                unsafe {
                    match self.swapped {
                        true => places.store_down(left, row, &distances[..count]),
                        false => places.store(row, left, &distances[..count]),
                    }
                }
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
