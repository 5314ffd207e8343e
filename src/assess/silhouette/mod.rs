//! Silhouette widths (Rousseeuw 1987), with each distance computed once and none stored.
//!
//! Rows are sorted by group and cut into blocks. Blocks `i` and `j` meet in round `i + j`, so no
//! block is in two tasks of one round, and each meets the others in ascending order. A row then
//! needs only one running sum, for the group that it is passing, however many groups there are.

mod stored;

use std::ops::Range;

use super::groups::Groups;
use crate::distance::condensed::pair_count;
use crate::distance::missing::{self, explain};
use crate::distance::pairwise::walk_tiles;
use crate::distance::points::Points;
use crate::distance::tile::{Pairs, TILE_COLUMNS, TILE_ROWS, Tile};
use crate::distance::{Condensed, Metric, gram};
use crate::job::Job;
use crate::matrix::blocks;
use crate::simd::{dispatch, first_undefined, sum_of};
use crate::{Control, Error, Matrix, Result};

/// The distances among so few rows are quicker stored than taken block by block.
const MOST_ROWS_STORED: usize = 256;
/// The same for a wide table, which the blocks would need several copies of.
const MOST_WIDE_ROWS_STORED: usize = 768;

/// How well each observation fits its group.
#[derive(Clone, Debug, PartialEq)]
pub struct Silhouette {
    /// `(b - a) / max(a, b)`, where `a` is the mean distance to the rest of its own group and `b`
    /// that to the nearest other group. It is 0 for an observation alone in its group.
    pub widths: Vec<f64>,
    /// The label of that nearest other group; the lowest, on a tie.
    pub neighbors: Vec<usize>,
}

impl Silhouette {
    /// The mean width.
    pub fn mean(&self) -> f64 {
        self.widths.iter().sum::<f64>() / self.widths.len() as f64
    }
}

/// The silhouette of the rows of `table`, in O(n² d) time and O(n d) memory.
///
/// Missing cells are treated as by [`pairwise_complete`](crate::distance::pairwise_complete).
///
/// ```
/// use clustrs::{Matrix, assess::silhouette, distance::Metric};
///
/// let table = Matrix::new(&[0.0, 1.0, 10.0, 11.0], 4, 1)?;
/// let fit = silhouette(table, &Metric::Euclidean, &[0, 0, 1, 1], None)?;
/// assert!((fit.mean() - 359.0 / 399.0).abs() < 1e-15);
/// # Ok::<(), clustrs::Error>(())
/// ```
///
/// # Errors
/// If a distance is undefined, or the labels are not one for each row and of two kinds at least.
pub fn silhouette(
    table: Matrix,
    metric: &Metric,
    labels: &[usize],
    control: Option<&Control>,
) -> Result<Silhouette> {
    let (groups, job) = (Groups::new(labels, table.rows())?, Job::new(control));
    groups.ensure_several()?;
    if table.rows() <= table.columns().clamp(MOST_ROWS_STORED, MOST_WIDE_ROWS_STORED) {
        let distances = missing::defined_distances(table, metric, job)?;
        return silhouette_condensed(Condensed::new(&distances)?, labels, control);
    }
    let order = groups.narrow_order();
    let points = missing::prepare([table], metric, job)?[0].select(&order, job)?;
    let undefined =
        |pair: [usize; 2], value| explain(metric, pair.map(|row| (row, table.row(row))), value);
    let quick = gram::kernel(table, metric, job)?;
    let quick = quick.map(|kernel| Points::prepare_rows(table, &order, kernel, job)).transpose()?;
    let source: &Source = &|rows, columns, [scratch, spare], visit| {
        // A block that meets itself has zeros, for which the quick form never vouches.
        let quick = quick.as_ref().filter(|_| rows != columns);
        let first = quick.unwrap_or(&points);
        walk_tiles((first, rows), (first, columns), Pairs::All, job, scratch, |tile| {
            let (rows, columns) = (tile.rows.clone(), tile.columns.clone());
            let doubtful = quick.is_some() && dispatch!(job.level, |_| has_undefined(tile));
            let redone = doubtful.then(|| {
                Tile::compute(
                    (&points, rows.clone()),
                    (&points, columns.clone()),
                    Pairs::All,
                    job.level,
                    spare,
                )
            });
            let tile = redone.as_ref().unwrap_or(tile);
            rows.into_iter().try_for_each(|row| visit(row, columns.start, tile.distances(row)))
        })
    };
    sweep(
        &groups,
        source,
        &undefined,
        job.sized(pair_count(table.rows()).saturating_mul(points.kernel.cost() + 8)),
    )
}

/// The silhouette from stored distances, in O(n²) time and O(n) memory.
///
/// ```
/// use clustrs::{assess::silhouette_condensed, distance::Condensed};
///
/// let fit = silhouette_condensed(Condensed::new(&[1.0, 4.0, 2.0])?, &[0, 0, 1], None)?;
/// assert_eq!(fit.widths, [0.75, 0.5, 0.0]);
/// # Ok::<(), clustrs::Error>(())
/// ```
///
/// # Errors
/// As for [`silhouette`].
pub fn silhouette_condensed(
    distances: Condensed,
    labels: &[usize],
    control: Option<&Control>,
) -> Result<Silhouette> {
    let groups = Groups::new(labels, distances.rows())?;
    groups.ensure_several()?;
    let job = Job::new(control).sized(4 * pair_count(distances.rows()));
    distances.ensure(f64::is_finite, "distances must be finite", job)?;
    widths(distances.rows(), stored::means(distances, &groups, job)?.into_iter().enumerate())
}

#[inline(always)]
fn has_undefined(tile: &Tile) -> bool {
    let mut any = false;
    for row in tile.rows.clone() {
        any |= first_undefined(tile.distances(row)).is_some();
    }
    any
}

/// Gets a row, a first column, and the distances from there on. Both count in sorted order.
type Visit<'a> = dyn FnMut(usize, usize, &[f64]) -> Result<()> + 'a;
/// Visits a block's distances so that each row meets its columns, and each column its rows, in
/// order.
type Source<'a> =
    dyn Fn(Range<usize>, Range<usize>, &mut Scratch, &mut Visit) -> Result<()> + Sync + 'a;
type Scratch = [Vec<f64>; 2];
type Undefined<'a> = dyn Fn([usize; 2], f64) -> Error + Sync + 'a;

/// What the rows of one block have seen so far.
struct Block {
    places: Range<usize>,
    /// The sum of distances to the group being passed.
    running: Vec<f64>,
    means: Vec<Means>,
}

#[derive(Clone, Copy)]
struct Means {
    own: f64,
    nearest: f64,
    neighbor: usize,
}

impl Means {
    const UNSEEN: Self = Self { own: 0.0, nearest: f64::INFINITY, neighbor: 0 };

    /// Takes the `sum` of a row's distances to the `size` rows with one `label`.
    #[inline(always)]
    fn note(&mut self, sum: f64, (label, size): (usize, usize), is_own: bool) {
        if is_own {
            self.own = sum / (size - 1) as f64;
        } else if sum / (size as f64) < self.nearest {
            (self.nearest, self.neighbor) = (sum / size as f64, label);
        }
    }
}

impl Block {
    fn new(places: Range<usize>) -> Self {
        let means = vec![Means::UNSEEN; places.len()];
        Self { running: vec![0.0; places.len()], means, places }
    }

    /// Ends the sum of the row at `place` over a group.
    #[inline(always)]
    fn close(&mut self, place: usize, (label, span): &(usize, Range<usize>)) {
        let sum = std::mem::take(&mut self.running[place - self.places.start]);
        let means = &mut self.means[place - self.places.start];
        means.note(sum, (*label, span.len()), span.contains(&place));
    }

    /// Adds distances from one of this block's rows to later ones.
    #[inline(always)]
    fn add_row(&mut self, groups: &Groups, row: usize, left: usize, distances: &[f64]) {
        for (group, places) in groups.within(left..left + distances.len()) {
            let part = &distances[places.start - left..places.end - left];
            self.running[row - self.places.start] += sum_of(part, part, |distance, _| distance);
            if places.end == groups.spans[group].1.end {
                self.close(row, &groups.spans[group]);
            }
        }
    }

    /// Adds the distances from any one row to several of this block's.
    #[inline(always)]
    fn add_column(&mut self, groups: &Groups, row: usize, left: usize, distances: &[f64]) {
        let running = &mut self.running[left - self.places.start..][..distances.len()];
        // Under some metrics a row is not at distance 0 from itself.
        let itself = row.checked_sub(left).and_then(|own| Some((own, *running.get(own)?)));
        running.iter_mut().zip(distances).for_each(|(sum, distance)| *sum += distance);
        if let Some((own, sum)) = itself {
            running[own] = sum;
        }
        let group = &groups.spans[groups.of_row[groups.order[row]]];
        if row + 1 == group.1.end {
            (left..left + distances.len()).for_each(|place| self.close(place, group));
        }
    }
}

fn sweep(groups: &Groups, source: &Source, undefined: &Undefined, job: Job) -> Result<Silhouette> {
    let rows = groups.order.len();
    let size = (rows / 128).next_multiple_of(TILE_ROWS).clamp(TILE_ROWS, TILE_COLUMNS);
    let mut all: Vec<Block> = blocks(rows, size).map(Block::new).collect();
    let meet = |scratch: &mut Scratch, (mut low, high): (Option<&mut Block>, &mut Block)| {
        let rows = low.as_ref().map_or(&high.places, |low| &low.places).clone();
        source(rows, high.places.clone(), scratch, &mut |row, left, distances| {
            dispatch!(job.level, |_| {
                if first_undefined(distances).is_some() {
                    let mut others = (left..).zip(distances).filter(|&(column, _)| column != row);
                    if let Some((column, &value)) = others.find(|(_, value)| !value.is_finite()) {
                        return Err(undefined([groups.order[row], groups.order[column]], value));
                    }
                }
                if let Some(low) = &mut low {
                    low.add_row(groups, row, left, distances);
                }
                high.add_column(groups, row, left, distances);
                Ok(())
            })
        })?;
        job.advance(1)
    };
    job.begin("silhouette", pair_count(all.len() + 1));
    for round in 0..2 * all.len() - 1 {
        let (first, last) = ((round + 1).saturating_sub(all.len()), round.min(all.len() - 1));
        let (low, high) = all[first..=last].split_at_mut((last + 1 - first) / 2);
        // From the outside in. An odd block in the middle meets itself.
        let low = low.iter_mut().map(Some).chain([None]);
        job.for_each_with(low.zip(high.iter_mut().rev()), || Ok(Scratch::default()), meet)?;
    }
    let means = all.into_iter().flat_map(|block| block.means);
    widths(rows, groups.order.iter().copied().zip(means))
}

fn widths(rows: usize, by_row: impl Iterator<Item = (usize, Means)>) -> Result<Silhouette> {
    let mut silhouette = Silhouette { widths: vec![0.0; rows], neighbors: vec![0; rows] };
    for (row, Means { own, nearest, neighbor }) in by_row {
        if own.is_infinite() || nearest.is_infinite() {
            let reason =
                "has distances whose sum is beyond the range of float64; rescale the table";
            return Err(Error::InvalidRow { row, reason });
        }
        // `own` is 0 / 0 for a row that is alone.
        if !own.is_nan() && own != nearest {
            silhouette.widths[row] = (nearest - own) / own.max(nearest);
        }
        silhouette.neighbors[row] = neighbor;
    }
    Ok(silhouette)
}
