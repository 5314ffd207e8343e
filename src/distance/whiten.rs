//! SciPy's `whiten`.

use super::places::filled_in_parts;
use super::spread::Spread;
use crate::job::Job;
use crate::matrix::{blocks, widen, with_slice};
use crate::simd::dispatch;
use crate::{Control, Matrix, Real, Result, Values, memory};

const WHITENED: &str = "the whitened table";
/// The cells in one task.
const STEP: usize = 1 << 15;

/// The result of [`whiten`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Whitened<T> {
    /// Row by row.
    pub cells: Vec<T>,
    /// Each column's standard deviation, with `n` as the divisor. NaN unless its cells are finite.
    pub deviations: Vec<f64>,
}

/// Divides each column by its standard deviation, as SciPy's `whiten` does, in linear time.
///
/// A constant column is left alone, and one with a cell that is not finite becomes NaN.
///
/// ```
/// let table = clustrs::Matrix::new(&[1.0, 7.0, 5.0, 7.0], 2, 2)?;
/// let whitened = clustrs::distance::whiten::<f64>(table, None)?;
/// assert_eq!((whitened.cells, whitened.deviations), (vec![0.5, 7.0, 2.5, 7.0], vec![2.0, 0.0]));
/// # Ok::<(), clustrs::Error>(())
/// ```
///
/// # Errors
/// If the table is empty, memory is short, or the job is cancelled.
pub fn whiten<T: Real>(table: Matrix, control: Option<&Control>) -> Result<Whitened<T>> {
    table.ensure_not_empty()?;
    let (job, len) = (Job::new(control), table.values().len());
    let deviations = Spread::of_columns(&[table], job, deviation(table.rows()))?;
    // Those of several rows, so that even a narrow table fills the vectors.
    let mut divisors = memory::with_capacity(table.columns() + 64)?;
    while divisors.len() < 64 {
        divisors.extend(deviations.iter().map(|&each| divisor(each)));
    }
    let step = STEP.next_multiple_of(divisors.len());
    let cells = filled_in_parts(WHITENED, len, step, job.sized(2 * len), |span, out| {
        let parts = blocks(span.len(), divisors.len()).zip(out.chunks_mut(divisors.len()));
        dispatch!(job.level, |_| for (part, out) in parts {
            divide(table.values().slice(span.clone()).slice(part), divisors.iter().copied(), out);
        });
    })?;
    Ok(Whitened { cells, deviations })
}

/// The same for the rows of a table that has some cells, with the bits that its transpose gets.
#[cfg(feature = "python")]
pub(crate) fn whiten_rows<T: Real>(table: Matrix, job: Job) -> Result<Whitened<T>> {
    let (len, columns) = (table.values().len(), table.columns());
    let deviations = Spread::of_rows(table, job, deviation(columns))?;
    let cells = filled_in_parts(WHITENED, len, STEP, job.sized(2 * len), |span, out| {
        let rows = span.start / columns..span.end.div_ceil(columns);
        dispatch!(job.level, |_| for (row, &deviation) in rows.clone().zip(&deviations[rows]) {
            let part = span.start.max(row * columns)..span.end.min((row + 1) * columns);
            let out = &mut out[part.start - span.start..];
            divide(table.values().slice(part), std::iter::repeat(divisor(deviation)), out);
        });
    })?;
    Ok(Whitened { cells, deviations })
}

fn deviation(count: usize) -> impl Fn(Spread) -> f64 + Copy {
    move |spread| (spread.squares / count as f64).sqrt() / spread.scale
}

#[inline(always)]
fn divisor(deviation: f64) -> f64 {
    if deviation == 0.0 { 1.0 } else { deviation }
}

#[inline(always)]
fn divide<T: Real>(cells: Values, divisors: impl Iterator<Item = f64>, out: &mut [T]) {
    with_slice!(cells, |cells| for ((out, &cell), divisor) in
        out.iter_mut().zip(cells).zip(divisors)
    {
        *out = T::from_f64(widen(cell) / divisor);
    });
}
