//! Distances between clusters, reduced from the tiles of their members' distances.

use std::ops::Range;

use fearless_simd::dispatch;

use crate::distance::condensed::pair_index;
use crate::distance::pairwise::{allocate_condensed, walk_tiles};
use crate::distance::points::Points;
use crate::distance::tile::{Pairs, TILE_COLUMNS};
use crate::job::{Job, Scatter};
use crate::linkage::assemble::{Join, ensure_usable};
use crate::linkage::{Method, Options};
use crate::{Result, memory};

/// A block of clusters ends once it has this many points.
const BLOCK: usize = 128;

/// The clusters that some joins have made, smallest first, with their members side by side.
pub(in crate::linkage) struct Groups {
    pub method: Method,
    points: Points,
    /// Where each cluster's points start, and where the last ends.
    starts: Vec<u32>,
    /// For each point: its row, and its part in the mean over its cluster.
    rows: Vec<u32>,
    shares: Vec<f64>,
    pub sizes: Vec<f64>,
}

/// Takes two runs of clusters and their distances, row by row.
type RunConsumer<'a> = dyn Fn(Range<usize>, Range<usize>, &[f64]) -> Result<()> + Sync + 'a;

#[derive(Default)]
pub(in crate::linkage) struct Scratch {
    tile: Vec<f64>,
    by_column: Vec<f64>,
    reduced: Vec<f64>,
}

impl Groups {
    /// In each join, the first row must name the union and the second a cluster that then ends.
    pub fn new(points: &Points, options: Options, joins: &[Join], job: Job) -> Result<Self> {
        let count = points.len();
        let mut sizes = memory::collect((0..count).map(|row| options.weight(row)))?;
        let mut members = vec![1u32; count];
        let mut parts = memory::with_capacity(joins.len())?;
        for [kept, gone] in joins.iter().map(|join| join.rows.map(|row| row as usize)) {
            let share = |own: usize, other: usize| options.method.share(sizes[other], sizes[own]);
            parts.push([share(kept, gone), share(gone, kept)]);
            sizes[kept] += sizes[gone];
            members[kept] += members[gone];
        }
        let (mut roots, mut shares) = (memory::collect(0..count as u32)?, vec![1.0; count]);
        for (join, parts) in joins.iter().zip(parts).rev() {
            let [kept, gone] = join.rows.map(|row| row as usize);
            // A share this small counts for nothing, and subnormal numbers are slow.
            let whole = if shares[kept] < 1e-200 { 0.0 } else { shares[kept] };
            (roots[gone], shares[kept], shares[gone]) =
                (roots[kept], whole * parts[0], whole * parts[1]);
        }
        let root = |row: u32| roots[row as usize];
        let mut rows = memory::collect(0..count as u32)?;
        // Scrambled, so that any run of clusters is a fair sample of those of its size.
        let scrambled = |row: u32| root(row).wrapping_mul(0x9e37_79b9);
        let key = |row: u32| (members[root(row) as usize], scrambled(row), row != root(row), row);
        job.sort(&mut rows, |&a, &b| key(a).cmp(&key(b)));
        let mut starts: Vec<u32> =
            (0..).zip(&rows).filter(|&(_, &row)| row == root(row)).map(|(at, _)| at).collect();
        let sizes = starts.iter().map(|&start| sizes[rows[start as usize] as usize]).collect();
        starts.push(count as u32);
        let shares = rows.iter().map(|&row| shares[row as usize]).collect();
        Ok(Self {
            method: options.method,
            points: points.select(&rows, job)?,
            starts,
            rows,
            shares,
            sizes,
        })
    }

    pub fn len(&self) -> usize {
        self.sizes.len()
    }

    /// A join of these clusters as a join of the rows that name them.
    pub fn of_rows(&self, join: Join) -> Join {
        Join {
            rows: join.rows.map(|group| self.rows[self.starts[group as usize] as usize]),
            ..join
        }
    }

    fn points_of(&self, groups: &Range<usize>) -> Range<usize> {
        self.starts[groups.start] as usize..self.starts[groups.end] as usize
    }

    /// What `total` becomes with one more `distance`, of which `share` counts towards a mean.
    #[inline(always)]
    pub fn fold(&self, total: f64, distance: f64, share: f64) -> f64 {
        match self.method {
            // Written so that a NaN stays.
            Method::Complete if distance <= total || total.is_nan() => total,
            Method::Complete => distance,
            _ => total + share * distance,
        }
    }

    /// The distance from each of `rows` to each of `columns`, row by row.
    pub fn reduce<'s>(
        &self,
        rows: Range<usize>,
        columns: Range<usize>,
        scratch: &'s mut Scratch,
        job: Job,
    ) -> Result<&'s [f64]> {
        let Scratch { tile, by_column, reduced } = scratch;
        let (row_points, column_points) = (self.points_of(&rows), self.points_of(&columns));
        reduced.clear();
        reduced.resize(rows.len() * columns.len(), 0.0);
        let all_single = column_points.len() == columns.len();
        let mut first_group = columns.start;
        for left in column_points.clone().step_by(TILE_COLUMNS) {
            let span = left..column_points.end.min(left + TILE_COLUMNS);
            let (sums, stride, origin) = if all_single {
                (&mut *reduced, columns.len(), column_points.start)
            } else {
                by_column.clear();
                by_column.resize(rows.len() * span.len(), 0.0);
                (&mut *by_column, span.len(), left)
            };
            walk_tiles(
                (&self.points, row_points.clone()),
                (&self.points, span.clone()),
                Pairs::All,
                job,
                tile,
                |tile| {
                    let mut group = rows.start
                        + self.starts[rows.start + 1..rows.end]
                            .partition_point(|&start| start as usize <= tile.rows.start);
                    dispatch!(job.level, _ => for point in tile.rows.clone() {
                        group += usize::from(self.starts[group + 1] as usize == point);
                        let sums = &mut sums[(group - rows.start) * stride + tile.columns.start - origin..];
                        self.fold_row(sums, tile.distances(point), self.shares[point]);
                    });
                    Ok(())
                },
            )?;
            while !all_single
                && first_group < columns.end
                && (self.starts[first_group] as usize) < span.end
            {
                let own = self.points_of(&(first_group..first_group + 1));
                let inside = own.start.max(span.start)..own.end.min(span.end);
                let totals =
                    reduced[first_group - columns.start..].iter_mut().step_by(columns.len());
                for (total, sums) in totals.zip(by_column.chunks(span.len())) {
                    let terms =
                        sums[inside.start - left..].iter().zip(&self.shares[inside.clone()]);
                    *total =
                        terms.fold(*total, |total, (&sum, &share)| self.fold(total, sum, share));
                }
                if own.end > span.end {
                    break;
                }
                first_group += 1;
            }
        }
        Ok(reduced)
    }

    #[inline(always)]
    fn fold_row(&self, totals: &mut [f64], distances: &[f64], share: f64) {
        let pairs = totals.iter_mut().zip(distances);
        match self.method {
            Method::Complete => pairs.for_each(|(total, &distance)| {
                *total = if (distance > *total) | distance.is_nan() { distance } else { *total }
            }),
            _ => pairs.for_each(|(total, distance)| *total += share * distance),
        }
    }

    /// Runs of clusters that make a convenient task.
    pub fn blocks(&self) -> Vec<Range<usize>> {
        let mut blocks: Vec<Range<usize>> = Vec::new();
        for group in 0..self.len() {
            match blocks.last_mut() {
                Some(block) if self.points_of(&(block.start..group + 1)).len() <= BLOCK => {
                    block.end += 1
                }
                _ => blocks.push(group..group + 1),
            }
        }
        blocks
    }

    /// Hands `consume` the distances from each block to itself and each later one, from any thread.
    pub fn for_each_run(&self, job: Job, consume: &RunConsumer) -> Result<()> {
        let (blocks, count) = (&self.blocks(), self.points.len());
        let later = |first: usize| blocks[first..].chunks(16).map(move |run| (&blocks[first], run));
        let tasks = (0..blocks.len()).flat_map(later);
        job.begin("distances", count * count / 2);
        let reduce = |scratch: &mut Scratch, rows: &Range<usize>, columns: &Range<usize>| {
            if rows != columns || rows.len() > 1 {
                let distances = self.reduce(rows.clone(), columns.clone(), scratch, job)?;
                if !dispatch!(job.level, _ => distances.iter().fold(true, |all, distance| all & distance.is_finite()))
                {
                    self.ensure_all_usable(rows, columns, distances)?;
                }
                consume(rows.clone(), columns.clone(), distances)?;
            }
            job.advance(self.points_of(rows).len() * self.points_of(columns).len())
        };
        job.sized(count * count)
            .for_each_with(
                tasks,
                || Ok(Scratch::default()),
                |scratch, (rows, run)| {
                    run.iter().try_for_each(|columns| reduce(scratch, rows, columns))
                },
            )
            .map(drop)
    }

    fn ensure_all_usable(
        &self,
        rows: &Range<usize>,
        columns: &Range<usize>,
        distances: &[f64],
    ) -> Result<()> {
        let pairs = rows
            .clone()
            .flat_map(|row| columns.clone().map(move |column| Join::new(row, column, 0.0)));
        pairs.zip(distances).filter(|(pair, _)| pair.rows[0] < pair.rows[1]).try_for_each(
            |(pair, &distance)| {
                let [first, second] = self.of_rows(pair).rows;
                ensure_usable(first as usize, second as usize, distance)
            },
        )
    }

    /// All distances between the clusters, condensed.
    pub fn condensed(&self, job: Job) -> Result<Vec<f64>> {
        let mut condensed = allocate_condensed(self.len())?;
        let out = Scatter::new(&mut condensed);
        self.for_each_run(job, &|rows, columns, distances| {
            for (row, distances) in rows.zip(distances.chunks(columns.len())) {
                let first = columns.start.max(row + 1);
                let (start, later) =
                    (pair_index(self.len(), row, first), &distances[first - columns.start..]);
                // SAFETY: each pair of clusters is in one run, and has its own place in the output.
                unsafe { out.slice_mut(start..start + later.len()) }.copy_from_slice(later);
            }
            Ok(())
        })?;
        Ok(condensed)
    }
}
