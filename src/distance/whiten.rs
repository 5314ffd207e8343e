//! SciPy's `whiten`.

use super::places::filled_in_parts;
use super::spread::Spread;
use crate::job::Job;
use crate::matrix::{widen, with_slice};
use crate::simd::dispatch;
use crate::{Control, Matrix, Real, Result, memory};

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
    let (job, len) = (Job::new(control), table.values().len());
    let Divisors { deviations, repeated, step } = Divisors::of(table, job)?;
    let cells =
        filled_in_parts("the whitened table", len, step, job.sized(2 * len), |span, out| {
            with_slice!(table.values().slice(span), |given| dispatch!(job.level, |_| {
                for (out, given) in out.chunks_mut(repeated.len()).zip(given.chunks(repeated.len()))
                {
                    for ((out, &cell), divisor) in out.iter_mut().zip(given).zip(&repeated) {
                        *out = T::from_f64(widen(cell) / divisor);
                    }
                }
            }));
        })?;
    Ok(Whitened { cells, deviations })
}

/// The same in place, for `cells` that had to be copied anyway.
#[cfg(feature = "python")]
pub(crate) fn whiten_owned<T: Real>(
    mut cells: Vec<T>,
    (rows, columns): (usize, usize),
    job: Job,
) -> Result<Whitened<T>> {
    let Divisors { deviations, repeated, step } =
        Divisors::of(Matrix::new(&cells, rows, columns)?, job)?;
    job.sized(2 * cells.len()).for_each(cells.chunks_mut(step), |part| {
        dispatch!(job.level, |_| for cells in part.chunks_mut(repeated.len()) {
            for (cell, divisor) in cells.iter_mut().zip(&repeated) {
                *cell = T::from_f64(widen(*cell) / divisor);
            }
        });
        Ok(())
    })?;
    Ok(Whitened { cells, deviations })
}

struct Divisors {
    deviations: Vec<f64>,
    /// Those of several rows, so that even a narrow table fills the vectors.
    repeated: Vec<f64>,
    /// The cells in one task.
    step: usize,
}

impl Divisors {
    fn of(table: Matrix, job: Job) -> Result<Self> {
        table.ensure_not_empty()?;
        let rows = table.rows() as f64;
        let deviation = move |spread: Spread| (spread.squares / rows).sqrt() / spread.scale;
        let deviations = Spread::of_columns(&[table], job, deviation)?;
        let mut repeated = memory::with_capacity(table.columns() + 64)?;
        while repeated.len() < 64 {
            repeated.extend(deviations.iter().map(|&each| if each == 0.0 { 1.0 } else { each }));
        }
        Ok(Self { step: (1_usize << 15).next_multiple_of(repeated.len()), deviations, repeated })
    }
}
