//! Shares the tiles of a job among threads, and stores them as `pdist` and `cdist` do.

use std::ops::Range;

use super::Metric;
use super::condensed::{pair_count, pair_index};
use super::points::Points;
use super::tile::{Pairs, TILE_COLUMNS, TILE_ROWS, Tile};
use crate::job::{Job, Scatter};
use crate::matrix::blocks;
use crate::{Control, Error, Matrix, Real, Result, memory};

/// The distances between all rows of `table`, in [condensed](super::Condensed) order.
///
/// Takes O(n² d) time, and memory for the result and one copy of the table. Arithmetic is in `f64`
/// whichever type `T` stores the result. An undefined distance is NaN.
///
/// # Errors
/// If the metric's arguments do not fit the table, memory is short, or the job is cancelled.
///
/// ```
/// use clustrs::distance::{Metric, pdist};
///
/// let table = clustrs::Matrix::new(&[0.0, 0.0, 3.0, 4.0, 9.0, 12.0], 3, 2)?;
/// assert_eq!(pdist::<f64>(table, &Metric::Euclidean, None)?, [5.0, 15.0, 10.0]);
/// # Ok::<(), clustrs::Error>(())
/// ```
pub fn pdist<T: Real>(table: Matrix, metric: &Metric, control: Option<&Control>) -> Result<Vec<T>> {
    let mut distances = allocate_condensed(table.rows())?;
    pdist_into(table, metric, &mut distances, control)?;
    Ok(distances)
}

/// Like [`pdist`], into the caller's buffer of `n (n - 1) / 2` values.
pub fn pdist_into<T: Real>(
    table: Matrix,
    metric: &Metric,
    out: &mut [T],
    control: Option<&Control>,
) -> Result<()> {
    ensure_len(out, pair_count(table.rows()))?;
    let job = Job::new(control);
    let points = Points::new(table, metric, job)?;
    store(&points, &points, Pairs::Upper, out, job)
}

/// The distance from each row of `first` to each row of `second`, row by row.
///
/// Cost and errors are as for [`pdist`]. A metric that estimates variances uses both tables.
///
/// ```
/// use clustrs::{Matrix, distance::{Metric, cdist}};
///
/// let (first, second) = (Matrix::new(&[0.0, 10.0], 2, 1)?, Matrix::new(&[1.0, 3.0], 2, 1)?);
/// assert_eq!(cdist::<f64>(first, second, &Metric::Cityblock, None)?, [1.0, 3.0, 9.0, 7.0]);
/// # Ok::<(), clustrs::Error>(())
/// ```
pub fn cdist<T: Real>(
    first: Matrix,
    second: Matrix,
    metric: &Metric,
    control: Option<&Control>,
) -> Result<Vec<T>> {
    let mut distances = memory::zeroed("the distance matrix", first.rows(), second.rows())
        .map_err(|error| error.advising(|_| "work in blocks of rows, or store float32".into()))?;
    cdist_into(first, second, metric, &mut distances, control)?;
    Ok(distances)
}

/// Like [`cdist`], into the caller's buffer.
pub fn cdist_into<T: Real>(
    first: Matrix,
    second: Matrix,
    metric: &Metric,
    out: &mut [T],
    control: Option<&Control>,
) -> Result<()> {
    ensure_len(out, first.rows().saturating_mul(second.rows()))?;
    let job = Job::new(control);
    let (first, second) = Points::pair(first, second, metric, job)?;
    store(&first, &second, Pairs::All, out, job)
}

fn ensure_len<T>(out: &[T], len: usize) -> Result<()> {
    if out.len() != len {
        return Err(Error::argument("out", format!("it holds {} values, not {len}", out.len())));
    }
    Ok(())
}

pub(crate) fn allocate_condensed<T: Real>(rows: usize) -> Result<Vec<T>> {
    memory::zeroed("the distance matrix", pair_count(rows), 1).map_err(|error| {
        error.advising(|free| {
            let fits = |bytes: u64| {
                format!("about {} rows would fit; ", (2 * bytes / size_of::<T>() as u64).isqrt())
            };
            free.map(fits).unwrap_or_default()
                + "float32 distances need half as much as float64, and clustering the \
                   observations themselves by one of SciPy's methods needs no matrix"
        })
    })
}

/// The condensed distances among `points`.
pub(crate) fn condensed(points: &Points, job: Job) -> Result<Vec<f64>> {
    let mut distances = allocate_condensed(points.len())?;
    store(points, points, Pairs::Upper, &mut distances, job)?;
    Ok(distances)
}

fn store<T: Real>(
    first: &Points,
    second: &Points,
    pairs: Pairs,
    out: &mut [T],
    job: Job,
) -> Result<()> {
    let out = Scatter::new(out);
    for_each_tile(first, second, pairs, job, &|tile| {
        for row in tile.rows.clone() {
            let (columns, distances) = (tile.columns_of(row), tile.distances(row));
            let start = match pairs {
                _ if columns.is_empty() => continue,
                Pairs::All => row * second.len() + columns.start,
                Pairs::Upper => pair_index(first.len(), row, columns.start),
            };
            // SAFETY: each pair is in one tile, and has its own place in the output.
            let out = unsafe { out.slice_mut(start..start + columns.len()) };
            out.iter_mut().zip(distances).for_each(|(to, &from)| *to = T::from_f64(from));
        }
        Ok(())
    })
}

/// Hands every tile to `consume`, in any order and from any thread.
pub(crate) fn for_each_tile(
    first: &Points,
    second: &Points,
    pairs: Pairs,
    job: Job,
    consume: &(dyn Fn(&Tile) -> Result<()> + Sync),
) -> Result<()> {
    let (rows, columns) = (first.len(), second.len());
    let total = if pairs == Pairs::Upper { pair_count(rows) } else { rows * columns };
    let cost = first.kernel.cost() + 8;
    job.begin("distances", total);
    // Whole rows of output where they are cheap, so that two threads seldom fault in one page.
    let span = (16_000_000 / (TILE_ROWS * cost)).next_multiple_of(TILE_ROWS).max(TILE_ROWS);
    let tasks = blocks(rows, TILE_ROWS).flat_map(|block| {
        let start = if pairs == Pairs::Upper { block.start } else { 0 };
        blocks(columns - start, span)
            .map(move |span| (block.clone(), start + span.start..start + span.end))
    });
    job.sized(total.saturating_mul(cost / 4))
        .for_each_with(
            tasks,
            || Ok(Vec::new()),
            |scratch, (block, span)| {
                let mut done = 0;
                walk_tiles((first, block), (second, span), pairs, job, scratch, |tile| {
                    done += tile.rows.clone().map(|row| tile.columns_of(row).len()).sum::<usize>();
                    consume(tile)
                })?;
                job.advance(done)
            },
        )
        .map(drop)
}

/// Hands the tiles of two ranges to `consume` on this thread. Each row meets its columns in order.
pub(crate) fn walk_tiles(
    (first, rows): (&Points, Range<usize>),
    (second, columns): (&Points, Range<usize>),
    pairs: Pairs,
    job: Job,
    scratch: &mut Vec<f64>,
    mut consume: impl FnMut(&Tile) -> Result<()>,
) -> Result<()> {
    // Smaller tiles keep a very costly metric interruptible.
    let affordable = 50_000_000 / (first.kernel.cost() + 1);
    let width = (affordable / TILE_ROWS).clamp(1, TILE_COLUMNS).next_power_of_two();
    let height = (affordable / width).clamp(1, TILE_ROWS).next_power_of_two();
    for top in rows.clone().step_by(height) {
        for left in columns.clone().step_by(width) {
            let (block, span) =
                (top..rows.end.min(top + height), left..columns.end.min(left + width));
            if pairs == Pairs::All || span.end > top + 1 {
                job.check()?;
                consume(&Tile::compute((first, block), (second, span), pairs, job.level, scratch))?;
            }
        }
    }
    Ok(())
}
