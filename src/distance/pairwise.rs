//! Shares the tiles of a job among threads, and stores them as `pdist` and `cdist` do.

use std::ops::Range;
use std::sync::Arc;

use super::Metric;
use super::condensed::pair_count;
use super::direct::Direct;
use super::kernels::{self, Kernel};
use super::places::{Places, few_and_many};
use super::points::{PANEL, Points};
use super::tile::{Pairs, STRIP, TILE_COLUMNS, TILE_ROWS, Tile};
use crate::job::Job;
use crate::matrix::blocks;
use crate::{Control, Error, Matrix, Real, Result, memory};

/// The distances between all rows of `table`, in [condensed](super::Condensed) order.
///
/// Takes O(n² d) time, and memory for the result and, under most metrics, one copy of the table.
/// Arithmetic is in `f64` whichever type `T` stores the result. An undefined distance is NaN.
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
    condensed_of(table, metric, Job::new(control))
}

/// Like [`pdist`], into the caller's buffer of `n (n - 1) / 2` values.
pub fn pdist_into<T: Real>(
    table: Matrix,
    metric: &Metric,
    out: &mut [T],
    control: Option<&Control>,
) -> Result<()> {
    overwrite(out, table, None, metric, Job::new(control))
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
    let (shape, job) = ((first.rows(), second.rows()), Job::new(control));
    // SAFETY: `store_tables` fills every place.
    unsafe { filled_rectangle(shape, |places| store_tables(first, second, metric, places, job)) }
}

/// Like [`cdist`], into the caller's buffer.
pub fn cdist_into<T: Real>(
    first: Matrix,
    second: Matrix,
    metric: &Metric,
    out: &mut [T],
    control: Option<&Control>,
) -> Result<()> {
    overwrite(out, first, Some(second), metric, Job::new(control))
}

/// `cdist` into `out`, or `pdist` if there is no `second` table.
pub(super) fn overwrite<T: Real>(
    out: &mut [T],
    first: Matrix,
    second: Option<Matrix>,
    metric: &Metric,
    job: Job,
) -> Result<()> {
    let (second, pairs) = second.map_or((first, Pairs::Upper), |second| (second, Pairs::All));
    let len = pairs.count(first.rows(), second.rows());
    if out.len() != len {
        return Err(Error::argument("out", format!("it holds {} values, not {len}", out.len())));
    }
    store_tables(first, second, metric, &Places::overwriting(out, pairs, second.rows()), job)
}

const DISTANCE_MATRIX: &str = "the distance matrix";

fn advise_on_condensed<T>(error: Error) -> Error {
    error.advising(|free| {
        let fits = |bytes: u64| {
            format!("about {} rows would fit; ", (2 * bytes / size_of::<T>() as u64).isqrt())
        };
        free.map(fits).unwrap_or_default()
            + "float32 distances need half as much as float64, and clustering the \
               observations themselves by one of SciPy's methods needs no matrix"
    })
}

/// Zeros for the distances among so many `rows`.
pub(crate) fn allocate_condensed<T: Real>(rows: usize) -> Result<Vec<T>> {
    memory::zeroed(DISTANCE_MATRIX, pair_count(rows), 1).map_err(advise_on_condensed::<T>)
}

fn reserve_condensed<T>(rows: usize) -> Result<Vec<T>> {
    memory::reserved(DISTANCE_MATRIX, pair_count(rows), 1).map_err(advise_on_condensed::<T>)
}

/// [`pdist`] within a job. A tiny table costs one allocation.
pub(crate) fn condensed_of<T: Real>(table: Matrix, metric: &Metric, job: Job) -> Result<Vec<T>> {
    let rows = table.rows();
    // SAFETY: `store_tables` fills every place.
    unsafe {
        filled(reserve_condensed(rows)?, Pairs::Upper, (rows, rows), |places| {
            store_tables(table, table, metric, places, job)
        })
    }
}

/// The condensed distances among `points`.
pub(crate) fn condensed(points: &Points, job: Job) -> Result<Vec<f64>> {
    let rows = points.len();
    // SAFETY: `store` fills every place.
    unsafe {
        filled(reserve_condensed(rows)?, Pairs::Upper, (rows, rows), |places| {
            store(points, points, places, job)
        })
    }
}

/// The distance from each of `first` to each of `second`, row by row.
pub(crate) fn rectangle(first: &Points, second: &Points, job: Job) -> Result<Vec<f64>> {
    // SAFETY: `store` fills every place.
    unsafe {
        filled_rectangle((first.len(), second.len()), |places| store(first, second, places, job))
    }
}

/// Has `fill` write the distances from so many rows to so many others.
///
/// # Safety
/// As for [`filled`].
pub(super) unsafe fn filled_rectangle<T: Real>(
    shape: (usize, usize),
    fill: impl FnOnce(&Places) -> Result<()>,
) -> Result<Vec<T>> {
    let room = memory::reserved(DISTANCE_MATRIX, shape.0, shape.1)
        .map_err(|error| error.advising(|_| "work in blocks of rows, or store float32".into()))?;
    // SAFETY: the caller vouches for `fill`.
    unsafe { filled(room, Pairs::All, shape, fill) }
}

/// Has `fill` write the distances into the spare capacity of `room`.
///
/// # Safety
/// Unless it fails, `fill` must store every pair.
unsafe fn filled<T: Real>(
    mut room: Vec<T>,
    pairs: Pairs,
    (rows, columns): (usize, usize),
    fill: impl FnOnce(&Places) -> Result<()>,
) -> Result<Vec<T>> {
    let len = pairs.count(rows, columns);
    fill(&Places::new(&mut room.spare_capacity_mut()[..len], pairs, columns))?;
    // SAFETY: the first `len` cells are those of the pairs, which have all been stored.
    unsafe { room.set_len(len) };
    Ok(room)
}

fn store_tables(
    first: Matrix,
    second: Matrix,
    metric: &Metric,
    places: &Places,
    job: Job,
) -> Result<()> {
    if let Some(direct) = Direct::new(first, second, places.pairs, metric, job)? {
        return direct.store(places, job);
    }
    if places.pairs == Pairs::Upper {
        let points = Points::new(first, metric, job)?;
        return store(&points, &points, places, job);
    }
    let kernel = kernels::fit(metric, &[first, second], job)?;
    let order @ (few, many, _) = few_and_many([first, second], Matrix::rows);
    if few.rows() <= TILE_ROWS && many.rows() > TILE_COLUMNS {
        return store_in_passing(order, kernel, places, job);
    }
    let first = Points::prepare(first, kernel.clone(), job)?;
    store(&first, &Points::prepare(second, kernel, job)?, places, job)
}

/// For a few rows against many, which are prepared a block at a time and so never leave the cache.
fn store_in_passing(
    (few, many, swapped): (Matrix, Matrix, bool),
    kernel: Arc<dyn Kernel>,
    places: &Places,
    job: Job,
) -> Result<()> {
    let few = Points::prepare(few, kernel.clone(), job)?;
    let cost = kernel.preparation_cost() + few.len() * (kernel.cost() + 8);
    let size = (8192 / (kernel.features() + 4))
        .min(10_000_000 / (cost + 1))
        .max(1)
        .next_multiple_of(PANEL);
    job.begin("distances", many.rows());
    let store = |scratch: &mut Vec<f64>, block: Range<usize>| {
        let others = Points::prepare(many.part(block.clone()), kernel.clone(), job.serial())?;
        walk_tiles(
            (&few, 0..few.len()),
            (&others, 0..block.len()),
            Pairs::All,
            job,
            scratch,
            |tile| {
                let left = block.start + tile.columns.start;
                for row in tile.rows.clone() {
                    // SAFETY: each pair is in one tile of one block.
                    unsafe { places.store_either_way(swapped, row, left, tile.distances(row)) };
                }
                Ok(())
            },
        )?;
        job.advance(block.len())
    };
    let job = job.sized(many.rows().saturating_mul(cost));
    job.for_each_with(blocks(many.rows(), size), || Ok(Vec::new()), store).map(drop)
}

fn store(first: &Points, second: &Points, places: &Places, job: Job) -> Result<()> {
    let (height, width) = tile_shape(first);
    // Cheap sums are bound by the cache, and a flat tile stays in its first level.
    let shape =
        (if first.kernel.cost() <= 16 && second.len() > 64 { PANEL } else { height }, width);
    for_each_part(first, second, places.pairs, job, &|rows, columns, scratch| {
        tiles(rows, columns, places.pairs, shape).try_for_each(|(rows, columns)| {
            // SAFETY: each pair is in one tile of one part.
            unsafe { Tile::store((first, rows), (second, columns), places, job, scratch) }
        })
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
    for_each_part(first, second, pairs, job, &|rows, columns, scratch| {
        walk_tiles((first, rows), (second, columns), pairs, job, scratch, consume)
    })
}

/// So many prepared features fit a share of the last-level cache.
const CACHED_FEATURES: usize = 1 << 19;

/// Gets some rows, some columns, and its thread's scratch.
type Part<'a> = dyn Fn(Range<usize>, Range<usize>, &mut Vec<f64>) -> Result<()> + Sync + 'a;

/// Shares out rectangles that cover the `pairs`, and reports the progress.
fn for_each_part(
    first: &Points,
    second: &Points,
    pairs: Pairs,
    job: Job,
    part: &Part,
) -> Result<()> {
    let (rows, columns, cost) = (first.len(), second.len(), first.kernel.cost() + 8);
    let total = pairs.count(rows, columns);
    job.begin("distances", total);
    let job = job.sized(total.saturating_mul(cost / 4));
    // Whole rows of output where they are cheap, so that two threads seldom fault in one page; but
    // several parts for each thread.
    let size = (250_000_000 / cost).min((total / (16 * job.threads())).max(500_000 / cost)).max(1);
    let height = (size.isqrt() + 1).next_power_of_two().clamp(PANEL, TILE_ROWS);
    let span = (size / height.min(rows.max(1)) + 1).next_multiple_of(STRIP);
    // All rows pass over one band of a wide table at a time, which then stays in the cache.
    let band = match first.kernel.features() {
        features @ 256.. => (CACHED_FEATURES / features).max(2 * STRIP).next_multiple_of(STRIP),
        _ => columns.max(1),
    };
    let parts = blocks(columns, band).flat_map(|band| {
        let rows = if pairs == Pairs::Upper { band.end } else { rows };
        blocks(rows, height).flat_map(move |block| {
            let start =
                if pairs == Pairs::Upper { band.start.max(block.start) } else { band.start };
            blocks(band.end - start, span)
                .map(move |span| (block.clone(), start + span.start..start + span.end))
        })
    });
    job.for_each_with(
        parts,
        || Ok(Vec::new()),
        |scratch, (block, span)| {
            part(block.clone(), span.clone(), scratch)?;
            job.advance(block.map(|row| pairs.columns_of(row, &span).len()).sum())
        },
    )
    .map(drop)
}

/// The height and width of a tile. Smaller ones keep a very costly metric interruptible, but one
/// below what the kernel computes at once would take no less time.
fn tile_shape(points: &Points) -> (usize, usize) {
    let affordable = 100_000_000 / (points.kernel.cost() + 1);
    let width = (affordable / TILE_ROWS).max(affordable.isqrt());
    let width = width.clamp(PANEL, TILE_COLUMNS).next_power_of_two();
    ((affordable / width).clamp(points.kernel.rows_at_once(), TILE_ROWS).next_power_of_two(), width)
}

/// The rows and columns of the tiles that cover the `pairs` of two ranges, row by row.
fn tiles(
    rows: Range<usize>,
    columns: Range<usize>,
    pairs: Pairs,
    (height, width): (usize, usize),
) -> impl Iterator<Item = (Range<usize>, Range<usize>)> {
    let split = |whole: Range<usize>, size| {
        whole.clone().step_by(size).map(move |start| start..whole.end.min(start + size))
    };
    split(rows, height)
        .flat_map(move |block| split(columns.clone(), width).map(move |span| (block.clone(), span)))
        .filter(move |(block, span)| !pairs.columns_of(block.start, span).is_empty())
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
    for (block, span) in tiles(rows, columns, pairs, tile_shape(first)) {
        consume(&Tile::compute((first, block), (second, span), pairs, job, scratch)?)?;
    }
    Ok(())
}
