//! The silhouette of a table, with each distance computed once and none stored.
//!
//! Rows are sorted by group and cut into blocks. Blocks `i` and `j` meet in round `i + j`, so no
//! block is in two tasks of one round, and each meets the others in ascending order. A row then
//! needs only one running sum, for the group that it is passing, however many groups there are.

use std::ops::Range;

use super::{Means, Silhouette, widths};
use crate::assess::groups::Groups;
use crate::distance::condensed::pair_count;
use crate::distance::missing::{self, explain};
use crate::distance::pairwise::walk_tiles;
use crate::distance::points::Points;
use crate::distance::tile::{Pairs, TILE_COLUMNS, TILE_ROWS, Tile};
use crate::distance::{Metric, gram};
use crate::job::Job;
use crate::matrix::blocks;
use crate::simd::{dispatch, first_undefined, sum_of};
use crate::{Matrix, Result};

pub(super) fn silhouette(
    table: Matrix,
    metric: &Metric,
    groups: &Groups,
    job: Job,
) -> Result<Silhouette> {
    let (rows, order) = (table.rows(), groups.narrow_order());
    let points = missing::prepare([table], metric, job)?[0].select(&order, job)?;
    let quick = gram::shortcut(table, metric, job)?;
    let quick = quick.map(|kernel| Points::prepare_rows(table, &order, kernel, job)).transpose()?;
    let job = job.sized(pair_count(rows).saturating_mul(points.kernel.cost() + 8));
    let sweep = Sweep { table, metric, groups, points, quick, job };
    let size = (rows / 128).next_multiple_of(TILE_ROWS).clamp(TILE_ROWS, TILE_COLUMNS);
    let mut all: Vec<Block> = blocks(rows, size).map(Block::new).collect();
    job.begin("silhouette", pair_count(all.len() + 1));
    for round in 0..2 * all.len() - 1 {
        let (first, last) = ((round + 1).saturating_sub(all.len()), round.min(all.len() - 1));
        let (low, high) = all[first..=last].split_at_mut((last + 1 - first) / 2);
        // From the outside in. An odd block in the middle meets itself.
        let meetings = low.iter_mut().map(Some).chain([None]).zip(high.iter_mut().rev());
        let meet = |scratch: &mut _, (low, high)| sweep.meet(low, high, scratch);
        job.for_each_with(meetings, || Ok(Default::default()), meet)?;
    }
    let means = all.into_iter().flat_map(|block| block.means);
    widths(rows, groups.order.iter().copied().zip(means))
}

struct Sweep<'a> {
    table: Matrix<'a>,
    metric: &'a Metric,
    groups: &'a Groups,
    /// The rows, sorted by group.
    points: Points,
    /// The same for distances by way of dot products, if the metric has that form.
    quick: Option<Points>,
    job: Job<'a>,
}

impl Sweep<'_> {
    /// Adds the distances between two blocks to both, or those within `high` if there is no `low`.
    fn meet(
        &self,
        mut low: Option<&mut Block>,
        high: &mut Block,
        [scratch, spare]: &mut [Vec<f64>; 2],
    ) -> Result<()> {
        let (points, job) = (&self.points, self.job);
        let rows = low.as_ref().map_or(&high.places, |low| &low.places).clone();
        // A block that meets itself has zeros, for which the quick form never vouches.
        let quick = self.quick.as_ref().filter(|_| low.is_some());
        let first = quick.unwrap_or(points);
        walk_tiles(
            (first, rows),
            (first, high.places.clone()),
            Pairs::All,
            job,
            scratch,
            |tile| {
                if quick.is_some() && dispatch!(job.level, |_| has_undefined(tile)) {
                    let (rows, columns) =
                        ((points, tile.rows.clone()), (points, tile.columns.clone()));
                    return self.add(
                        &Tile::compute(rows, columns, Pairs::All, job, spare)?,
                        &mut low,
                        high,
                    );
                }
                self.add(tile, &mut low, high)
            },
        )?;
        job.advance(1)
    }

    fn add(&self, tile: &Tile, low: &mut Option<&mut Block>, high: &mut Block) -> Result<()> {
        let (groups, left) = (self.groups, tile.columns.start);
        dispatch!(self.job.level, |_| {
            for row in tile.rows.clone() {
                let distances = tile.distances(row);
                if first_undefined(distances).is_some() {
                    self.ensure_defined(row, left, distances)?;
                }
                if let Some(low) = low {
                    low.add_row(groups, row, left, distances);
                }
                high.add_column(groups, row, left, distances);
            }
            Ok(())
        })
    }

    /// A row's distance from itself may be anything.
    fn ensure_defined(&self, row: usize, left: usize, distances: &[f64]) -> Result<()> {
        let mut others = (left..).zip(distances).filter(|&(column, _)| column != row);
        others.find(|(_, value)| !value.is_finite()).map_or(Ok(()), |(column, &value)| {
            let pair = [row, column].map(|place| self.groups.order[place]);
            Err(explain(self.metric, pair.map(|row| (row, self.table.row(row))), value))
        })
    }
}

#[inline(always)]
fn has_undefined(tile: &Tile) -> bool {
    let mut any = false;
    for row in tile.rows.clone() {
        any |= first_undefined(tile.distances(row)).is_some();
    }
    any
}

/// What the rows of one block have seen so far.
struct Block {
    places: Range<usize>,
    /// The sum of distances to the group being passed.
    running: Vec<f64>,
    means: Vec<Means>,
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
