//! Exact distances between clusters, reduced from the tiles of their members' distances.

use std::ops::Range;

use super::groups::Groups;
use super::pass::{Gauge, Scratch, for_each_block};
use crate::Result;
use crate::distance::condensed::pair_index;
use crate::distance::pairwise::{allocate_condensed, walk_tiles};
use crate::distance::points::Points;
use crate::distance::tile::{Pairs, TILE_COLUMNS};
use crate::job::{Job, Scatter};
use crate::linkage::Method;
use crate::linkage::assemble::ensure_usable;
use crate::simd::{dispatch, first_undefined, greater};

/// The most points in a block of several clusters.
const BLOCK: usize = 192;

pub(super) struct Tiles<'a> {
    groups: &'a Groups,
    /// In the order of the groups.
    points: Points,
    blocks: Vec<Range<usize>>,
}

impl<'a> Tiles<'a> {
    pub fn new(groups: &'a Groups, points: &Points, job: Job) -> Result<Self> {
        let (points, blocks) = (points.select(&groups.rows, job)?, groups.blocks(0, 1, BLOCK));
        Ok(Self { groups, points, blocks })
    }

    /// All distances between the clusters, condensed.
    pub fn condensed(&self, job: Job) -> Result<Vec<f64>> {
        let count = self.groups.len();
        let mut condensed = allocate_condensed(count)?;
        let out = Scatter::new(&mut condensed);
        for_each_block(self, job, &|rows, columns, distances| {
            for (row, distances) in rows.zip(distances.chunks(columns.len())) {
                let first = columns.start.max(row + 1);
                let (start, later) =
                    (pair_index(count, row, first), &distances[first - columns.start..]);
                // SAFETY: each pair of clusters is met once, and has its own place in the output.
                unsafe { out.slice_mut(start..start + later.len()) }.copy_from_slice(later);
            }
            Ok(())
        })?;
        Ok(condensed)
    }

    /// Folds the distances from the points of each of `rows` into its row of `totals`.
    fn fold_rows(
        &self,
        rows: &Range<usize>,
        span: Range<usize>,
        (totals, stride): (&mut [f64], usize),
        tile: &mut Vec<f64>,
        job: Job,
    ) -> Result<()> {
        let (groups, left) = (self.groups, span.start);
        let (first, second) = ((&self.points, groups.points_of(rows)), (&self.points, span));
        walk_tiles(first, second, Pairs::All, job, tile, |tile| {
            let ends = &groups.starts[rows.start + 1..=rows.end];
            let mut row = ends.partition_point(|&end| end as usize <= tile.rows.start);
            dispatch!(job.level, |_| for point in tile.rows.clone() {
                row += usize::from(ends[row] as usize == point);
                let totals = &mut totals[row * stride + tile.columns.start - left..];
                let (pairs, share) =
                    (totals.iter_mut().zip(tile.distances(point)), groups.shares[point]);
                match groups.method {
                    Method::Complete => {
                        pairs.for_each(|(total, &next)| *total = larger(*total, next))
                    }
                    _ => pairs.for_each(|(total, distance)| *total += share * distance),
                }
            });
            Ok(())
        })
    }

    /// Folds rows of `totals`, one for each point of `span`, into rows of `costs` for `columns`.
    fn fold_columns(
        &self,
        columns: &Range<usize>,
        span: Range<usize>,
        totals: &[f64],
        costs: &mut [f64],
        fold: impl Fn(f64, f64, f64) -> f64,
    ) {
        // Several rows at once share the loops' branches, and hide the latency of each fold.
        const ROWS: usize = 8;
        let (groups, width) = (self.groups, columns.len());
        for (totals, costs) in totals.chunks(ROWS * span.len()).zip(costs.chunks_mut(ROWS * width))
        {
            let last = costs.len() / width - 1;
            let lines: [_; ROWS] =
                std::array::from_fn(|row| &totals[row.min(last) * span.len()..][..span.len()]);
            for (offset, column) in columns.clone().enumerate() {
                let own = groups.members(column);
                let inside = own.start.max(span.start)..own.end.min(span.end);
                if inside.is_empty() {
                    continue;
                }
                let mut folded = [0.0; ROWS];
                for point in inside {
                    for (folded, line) in folded.iter_mut().zip(lines) {
                        *folded = fold(*folded, line[point - span.start], groups.shares[point]);
                    }
                }
                for (row, folded) in folded.into_iter().enumerate().take(last + 1) {
                    let cost = &mut costs[row * width + offset];
                    *cost = fold(*cost, folded, 1.0);
                }
            }
        }
    }
}

/// The larger of a total and a distance, or NaN once any distance is not finite.
#[inline(always)]
fn larger(total: f64, distance: f64) -> f64 {
    greater(distance, total) + distance * 0.0
}

impl Gauge for Tiles<'_> {
    fn groups(&self) -> &Groups {
        self.groups
    }

    fn is_exact(&self) -> bool {
        true
    }

    fn blocks(&self) -> &[Range<usize>] {
        &self.blocks
    }

    fn measure<'s>(
        &self,
        rows: Range<usize>,
        columns: Range<usize>,
        Scratch { tile, by_column, costs }: &'s mut Scratch,
        job: Job,
    ) -> Result<&'s [f64]> {
        let (groups, width) = (self.groups, columns.len());
        let points = groups.points_of(&columns);
        costs.clear();
        costs.resize(rows.len() * width, 0.0);
        for left in points.clone().step_by(TILE_COLUMNS) {
            let span = left..points.end.min(left + TILE_COLUMNS);
            if points.len() == width {
                self.fold_rows(&rows, span, (&mut costs[left - points.start..], width), tile, job)?;
                continue;
            }
            by_column.clear();
            by_column.resize(rows.len() * span.len(), 0.0);
            self.fold_rows(&rows, span.clone(), (by_column, span.len()), tile, job)?;
            match groups.method {
                Method::Complete => {
                    self.fold_columns(&columns, span, by_column, costs, |a, b, _| larger(a, b))
                }
                _ => self.fold_columns(&columns, span, by_column, costs, |a, b, by| a + by * b),
            }
        }
        if dispatch!(job.level, |_| first_undefined(costs)).is_some() {
            for (row, costs) in rows.zip(costs.chunks(width)) {
                for (column, &cost) in columns.clone().zip(costs).filter(|pair| pair.0 != row) {
                    ensure_usable(groups.name(row) as usize, groups.name(column) as usize, cost)?;
                }
            }
        }
        Ok(costs)
    }

    fn cost(&self, a: usize, b: usize, scratch: &mut Scratch, job: Job) -> Result<f64> {
        Ok(self.measure(a..a + 1, b..b + 1, scratch, job)?[0])
    }

    fn distance(&self, cost: f64) -> f64 {
        cost
    }
}
