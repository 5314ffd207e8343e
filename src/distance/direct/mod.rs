//! Most metrics straight from the tables, for jobs with too few pairs to repay packing.
//!
//! Each pair is still summed in the tiles' order, so the bits are theirs. Whatever is out of
//! the ordinary is left to them. Only Mahalanobis distance differs: it goes by its definition.

mod formula;
mod run;
mod terms;

use std::borrow::Cow;
use std::ops::Range;

use self::formula::{Formula, RUN, has_norms};
use self::run::Run;
use super::Metric;
use super::kernels::standardised::ORDINARY_VARIANCES;
use super::kernels::unit_scale;
use super::places::{Places, few_and_many};
use super::spread::{Spread, count_rows};
use super::tile::Pairs;
use crate::job::Job;
use crate::matrix::{blocks, widen};
use crate::simd::{dispatch, first_invalid};
use crate::view::{Strided, View, with_strided};
use crate::{Error, Matrix, Real, Result, memory};

/// Under a given `VI`, so few pairs cost less than transforming their rows does.
const MOST_MAHALANOBIS_PAIRS: usize = 6;

/// Every row of `few` against the rows of `many`.
pub(super) struct Direct<'a> {
    few: View<'a>,
    many: View<'a>,
    /// Whether `few` is the second table.
    swapped: bool,
    /// With its variances, if it takes any.
    metric: Cow<'a, Metric>,
}

impl<'a> Direct<'a> {
    /// For the `pairs` of two tables. `None` unless this way is open, and the quicker.
    pub fn new(
        first: Matrix<'a>,
        second: Matrix<'a>,
        pairs: Pairs,
        metric: &'a Metric,
        job: Job,
    ) -> Result<Option<Self>> {
        let views = [first.into(), second.into()];
        if !is_quicker(views, pairs, metric) {
            return Ok(None);
        }
        let tables = &[first, second][..if pairs == Pairs::All { 2 } else { 1 }];
        Self::checked(views, with_variances(metric, tables, job)?, job)
    }

    /// `None` if the metric's arguments are out of the ordinary.
    fn checked(
        [first, second]: [View<'a>; 2],
        metric: Cow<'a, Metric>,
        job: Job,
    ) -> Result<Option<Self>> {
        metric.validate(first.columns(), job.level)?;
        let unusual = dispatch!(job.level, |_| match metric.split_weights() {
            // Under a maximum, a weight only says whether its column counts.
            (Metric::Chebyshev | Metric::Minkowski { p: f64::INFINITY }, Some(weights)) => {
                first_invalid(weights, |weight| weight != 0.0)
            }
            (Metric::SEuclidean { variances: Some(variances) }, _) => {
                first_invalid(variances, |variance| ORDINARY_VARIANCES.contains(&variance))
            }
            _ => None,
        });
        let (few, many, swapped) = few_and_many([first, second], View::rows);
        Ok(unusual.is_none().then_some(Self { few, many, swapped, metric }))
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
        let work = places.pairs.count(few, many).saturating_mul(cost);
        let norms = &self.norms(formula, places.pairs, job)?;
        let store = |widened: &mut Widened, (rows, others): (Range<usize>, Range<usize>)| {
            let few = widened.rows(self.few, rows.clone(), job)?;
            with_strided!(self.many, |many| {
                self.store_block((few, rows), (many, others), (formula, norms), places, job)
            })
        };
        job.sized(work).for_each_with(tasks, || Ok(Widened::default()), store).map(drop)
    }

    /// The norms of the rows of `few` and of `many`, if the formula has any.
    fn norms(&self, formula: &Formula, pairs: Pairs, job: Job) -> Result<Option<[Vec<f64>; 2]>> {
        let norms = |table: View| {
            let mut norms = memory::zeroed("a number for each row", table.rows(), 1)?;
            let size = 16_384 / table.columns() + 1;
            let tasks = blocks(table.rows(), size).zip(norms.chunks_mut(size));
            job.sized(table.rows().saturating_mul(table.columns())).for_each(
                tasks,
                |(rows, norms)| {
                    dispatch!(job.level, |_| for (row, norm) in rows.zip(norms) {
                        *norm = with_strided!(table, |table| formula.norm(&table.row(row)));
                    });
                    Ok(())
                },
            )?;
            Ok::<_, Error>(norms)
        };
        if !has_norms(&self.metric) {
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
        (many, others): (Strided<T>, Range<usize>),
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
                    others: many.part(left..left + count),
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

/// Whether tables of any layout are quicker measured by [`in_place`] than copied.
#[cfg(feature = "python")]
pub(crate) fn is_quicker_in_place(tables: [View; 2], metric: &Metric) -> bool {
    let has_whole_rows = |view| with_strided!(view, |table| table.has_whole_rows());
    // A row in pieces is copied for its norm, or for a lone pair, with no check for memory.
    let is_readable = tables.into_iter().all(has_whole_rows)
        || (tables[0].columns() <= 1 << 17 && !has_norms(metric));
    let estimates = matches!(metric, Metric::SEuclidean { variances: None });
    is_readable && !estimates && is_quicker(tables, Pairs::All, metric)
}

/// `cdist` of tables that pass [`is_quicker_in_place`], unless the metric needs the tiles.
#[cfg(feature = "python")]
pub(crate) fn in_place(tables: [View; 2], metric: &Metric, job: Job) -> Result<Option<Vec<f64>>> {
    let Some(direct) = Direct::checked(tables, Cow::Borrowed(metric), job)? else {
        return Ok(None);
    };
    let shape = tables.map(View::rows).into();
    // SAFETY: `store` fills every place.
    unsafe { super::pairwise::filled_rectangle(shape, |places| direct.store(places, job)) }
        .map(Some)
}

/// Whether there is a direct formula, and the pairs are too few to repay packing.
fn is_quicker([first, second]: [View; 2], pairs: Pairs, metric: &Metric) -> bool {
    use Metric::*;
    let (columns, count) = (first.columns(), pairs.count(first.rows(), second.rows()));
    if columns != second.columns() || columns == 0 || count == 0 {
        return false;
    }
    // What a pair and column costs here beyond the tiles, and what packing a cell and a row does.
    let (per_term, per_cell, per_row) = match metric.split_weights() {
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
        (Mahalanobis { inverse_covariance: Some(_) }, _) => {
            return pairs == Pairs::All && count <= MOST_MAHALANOBIS_PAIRS;
        }
        _ => return false,
    };
    let rows = first.rows() + if pairs == Pairs::All { second.rows() } else { 0 };
    // A copy that outgrows the cache costs more, and more again on pages fresh from the system.
    let per_cell = match rows.saturating_mul(columns) {
        4_000_000.. if columns >= 16 => 3 * per_cell,
        500_000.. if columns >= 16 => 2 * per_cell,
        _ => per_cell,
    };
    let packing = rows.saturating_mul(per_cell * columns + per_row).saturating_add(3000);
    count.saturating_mul(per_term * (columns + 8)) <= packing
}

/// One thread's latest rows of a table that is not already dense and of `f64`.
#[derive(Default)]
struct Widened {
    rows: Range<usize>,
    cells: Vec<f64>,
}

impl Widened {
    fn rows<'a>(&'a mut self, table: View<'a>, rows: Range<usize>, job: Job) -> Result<&'a [f64]> {
        if let View::F64(table) = table
            && let Some(cells) = table.part(rows.clone()).as_slice()
        {
            return Ok(cells);
        }
        if rows != self.rows {
            if self.cells.capacity() < rows.len() * table.columns() {
                self.cells = memory::with_capacity(rows.len() * table.columns())?;
            }
            self.cells.clear();
            with_strided!(table, |table| dispatch!(job.level, |_| for row in rows.clone() {
                self.cells.extend(table.row(row).iter().map(|&cell| widen(cell)));
            }));
            self.rows = rows;
        }
        Ok(&self.cells)
    }
}

/// The metric with any variances that it has to estimate.
fn with_variances<'a>(metric: &'a Metric, tables: &[Matrix], job: Job) -> Result<Cow<'a, Metric>> {
    let Metric::SEuclidean { variances: None } = metric else { return Ok(Cow::Borrowed(metric)) };
    let freedom = count_rows(tables) as f64 - 1.0;
    let variance = move |Spread { scale, squares, .. }| {
        squares / freedom * (unit_scale(scale) * unit_scale(scale))
    };
    let variances = Some(Spread::of_columns(tables, job, variance)?);
    Ok(Cow::Owned(Metric::SEuclidean { variances }))
}
