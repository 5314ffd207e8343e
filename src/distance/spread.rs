//! The means and variances of the columns of complete tables, rounded as NumPy rounds them
//! unless that is visibly wrong.

use std::ops::Range;

use fearless_simd::dispatch;

use super::kernels::unit_scale;
use super::places::filled_in_parts;
use crate::job::Job;
use crate::matrix::{blocks, widen, with_slice};
use crate::{Control, Matrix, Real, Result, memory};

/// The columns of all tables together, each scaled by a power of two so that its square is safe.
pub(crate) struct Spread {
    pub rows: usize,
    pub scales: Vec<f64>,
    /// Of the scaled columns. That of a constant column is exact.
    pub means: Vec<f64>,
    /// The sums of squared deviations from those: 0 if constant, and NaN unless finite.
    pub squares: Vec<f64>,
}

impl Spread {
    pub fn new(tables: &[Matrix], job: Job) -> Result<Self> {
        let (rows, columns) = (tables.iter().map(|table| table.rows()).sum(), tables[0].columns());
        let per_column = || memory::zeroed::<f64>("the columns' variances", columns, 1);
        let mut spread =
            Self { rows, scales: per_column()?, means: per_column()?, squares: per_column()? };
        let job = job.sized(rows.saturating_mul(3 * columns));
        // Each column is summed from top to bottom, so threads share out the columns.
        let width = columns.div_ceil(job.threads()).clamp(8, 512).next_multiple_of(8);
        let results = spread.means.chunks_mut(width).zip(spread.squares.chunks_mut(width));
        let bands = blocks(columns, width).zip(spread.scales.chunks_mut(width)).zip(results);
        job.for_each(bands, |((band, scales), (means, squares))| {
            // Apart from the results, which may share a cache line with another thread's.
            let (mut lows, mut highs) =
                (vec![f64::INFINITY; band.len()], vec![f64::NEG_INFINITY; band.len()]);
            fold(tables, &band, (&mut lows, &mut highs), job, |low, high, cell| {
                (*low, *high) = (low.min(cell), high.max(cell));
            })?;
            for ((scale, low), high) in scales.iter_mut().zip(&lows).zip(&highs) {
                *scale = unit_scale(low.abs().max(high.abs()));
            }
            let mut sums = vec![0.0; band.len()];
            fold(tables, &band, (&mut sums, scales), job, |sum, scale, cell| {
                *sum += cell * *scale
            })?;
            for (k, mean) in means.iter_mut().enumerate() {
                *mean =
                    if lows[k] == highs[k] { lows[k] * scales[k] } else { sums[k] / rows as f64 };
            }
            let mut origins: Vec<[f64; 3]> =
                scales.iter().zip(&*means).map(|(&scale, &mean)| [scale, mean, 0.0]).collect();
            sums.fill(0.0);
            fold(
                tables,
                &band,
                (&mut sums, &mut origins),
                job,
                |sum, [scale, mean, drift], cell| {
                    let deviation = cell * *scale - *mean;
                    (*sum, *drift) = (*sum + deviation * deviation, *drift + deviation);
                },
            )?;
            squares.copy_from_slice(&sums);
            // Far from the origin a long sum drifts, and the mean's error would pass for spread.
            for ((mean, squares), [.., drift]) in means.iter_mut().zip(squares).zip(origins) {
                let error = drift / rows as f64;
                if error * drift > 1e-12 * *squares {
                    (*mean, *squares) = (*mean + error, *squares - error * drift);
                }
            }
            Ok(())
        })?;
        Ok(spread)
    }

    /// The means of the columns as given.
    pub fn unscaled_means(&self) -> impl Iterator<Item = f64> {
        self.means.iter().zip(&self.scales).map(|(mean, scale)| mean / scale)
    }
}

/// Visits the cells of a `band` of columns from top to bottom, each with its column's two states.
fn fold<State>(
    tables: &[Matrix],
    band: &Range<usize>,
    (firsts, seconds): (&mut [f64], &mut [State]),
    job: Job,
    visit: impl Fn(&mut f64, &mut State, f64),
) -> Result<()> {
    for table in tables {
        for rows in blocks(table.rows(), 4096) {
            job.check()?;
            with_slice!(table.values(), cells => dispatch!(job.level, _ => for row in rows {
                let cells = &cells[row * table.columns()..][band.clone()];
                for ((first, second), &cell) in firsts.iter_mut().zip(&mut *seconds).zip(cells) {
                    visit(first, second, widen(cell));
                }
            }));
        }
    }
    Ok(())
}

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
    let (job, columns) = (Job::new(control), table.columns());
    let Spread { rows, scales, squares: mut deviations, .. } = Spread::new(&[table], job)?;
    for (deviation, scale) in deviations.iter_mut().zip(&scales) {
        *deviation = (*deviation / rows as f64).sqrt() / scale;
    }
    // Repeated for several rows, so that even a narrow table fills the vectors.
    let repeated = deviations.iter().cycle().take(columns * 64_usize.div_ceil(columns));
    let mut divisors = memory::with_capacity(columns + 64)?;
    divisors.extend(repeated.map(|&deviation| if deviation == 0.0 { 1.0 } else { deviation }));
    let (step, job) =
        ((1_usize << 15).next_multiple_of(divisors.len()), job.sized(2 * rows * columns));
    let cells = filled_in_parts("the whitened table", rows * columns, step, job, |span, out| {
        with_slice!(table.values().slice(span), given => dispatch!(job.level, _ => {
            for (out, given) in out.chunks_mut(divisors.len()).zip(given.chunks(divisors.len())) {
                for ((out, &cell), divisor) in out.iter_mut().zip(given).zip(&divisors) {
                    *out = T::from_f64(widen(cell) / divisor);
                }
            }
        }));
    })?;
    Ok(Whitened { cells, deviations })
}
