//! Distances from rows to centres, and their sums.

use fearless_simd::prelude::*;

use super::exact;
use super::rows::Rows;
use super::sparse::Outline;
use crate::Result;
use crate::job::Job;
use crate::matrix::with_slice;
use crate::memory::zeroed;
use crate::search::screen::length;
use crate::simd::{dispatch, first_undefined};

/// Centres, with what a sparse row needs to measure itself against them.
pub(super) struct Targets<'c> {
    points: &'c [f64],
    columns: usize,
    /// Empty if the table is dense.
    pub outlines: Vec<Outline>,
}

impl<'c> Targets<'c> {
    #[inline(always)]
    pub fn point(&self, centre: usize) -> &'c [f64] {
        &self.points[centre * self.columns..][..self.columns]
    }
}

impl Rows<'_> {
    /// Prepares centres for [`squared`](Self::squared).
    pub fn targets<'c>(&self, points: &'c [f64], job: Job) -> Result<Targets<'c>> {
        let outlined = if self.is_sparse() { points } else { &[] };
        let outline = |point| Ok(dispatch!(job.level, |_| Outline::new(point)));
        let outlines = job.sized(outlined.len()).map(outlined.chunks(self.columns), outline)?;
        Ok(Targets { points, columns: self.columns, outlines })
    }

    /// The zoomed, squared distance from a row to a centre.
    #[inline(always)]
    pub fn squared<S: Simd>(
        &self,
        simd: S,
        row: usize,
        (targets, centre): (&Targets, usize),
        buffer: &mut [f64],
    ) -> f64 {
        let (cells, point) = (self.stored(row, buffer), targets.point(centre));
        match self.indices(row) {
            None => exact::zoomed_squared(simd, cells, point, self.zoom),
            Some(indices) => targets.outlines[centre].squared(indices, cells, point, self.zoom),
        }
    }

    /// A [`squared`](Self::squared) distance in the caller's terms, or NaN if it is out of range.
    #[inline(always)]
    pub fn root(&self, squared: f64) -> f64 {
        match self.normalisers.is_empty() {
            false => 0.5 * squared,
            true if exact::SAFE_SQUARES.contains(&squared) => squared.sqrt() * self.zoom.recip(),
            true => f64::NAN,
        }
    }

    /// The distance from a row to a centre in the caller's terms: Euclidean, or 1 - cosine.
    #[inline(always)]
    pub fn distance<S: Simd>(
        &self,
        simd: S,
        row: usize,
        (targets, centre): (&Targets, usize),
        buffer: &mut [f64],
    ) -> f64 {
        let distance = self.root(self.squared(simd, row, (targets, centre), buffer));
        if !distance.is_nan() {
            return distance;
        }
        let (cells, point) = (self.stored(row, buffer), targets.point(centre));
        match self.indices(row) {
            None => exact::careful_distance(cells, point),
            Some(indices) => length(targets.outlines[centre].offsets(indices, cells, point)),
        }
    }

    /// Calls `visit(item, squared)` for each `(item, row, centre)`, with the row's
    /// [`squared`](Self::squared) distance to that centre.
    #[inline(always)]
    pub fn for_each_squared<S: Simd, Item>(
        &self,
        simd: S,
        pairs: impl Iterator<Item = (Item, usize, usize)>,
        targets: &Targets,
        mut visit: impl FnMut(Item, f64),
    ) {
        if let Some(cells) = self.as_given(0..self.len).filter(|_| self.zoom == 1.0) {
            // Asking all of that for each row would take longer than measuring a short one.
            macro_rules! with_columns {
                ($columns:expr) => {
                    with_slice!(cells, |cells| for (item, row, centre) in pairs {
                        let point = &cells[row * $columns..][..$columns];
                        let centre = &targets.points[centre * $columns..][..$columns];
                        visit(item, exact::squared(simd, point, centre));
                    })
                };
            }
            return match self.columns {
                1 => with_columns!(1),
                2 => with_columns!(2),
                3 => with_columns!(3),
                4 => with_columns!(4),
                columns => with_columns!(columns),
            };
        }
        let mut buffer = self.buffer();
        for (item, row, centre) in pairs {
            visit(item, self.squared(simd, row, (targets, centre), &mut buffer));
        }
    }

    /// The [`distance`](Self::distance) to its own centre of each row from `first` on.
    pub fn measure(
        &self,
        first: usize,
        targets: &Targets,
        labels: &[u32],
        distances: &mut [f64],
        job: Job,
    ) {
        let pairs = distances.iter_mut().zip(first..).zip(labels);
        let pairs = pairs.map(|((distance, row), &label)| (distance, row, label as usize));
        dispatch!(job.level, |simd| {
            self.for_each_squared(simd, pairs, targets, |distance, squared| *distance = squared);
        });
        dispatch!(job.level, |simd| {
            distances.iter_mut().for_each(|distance| *distance = self.root(*distance));
            if first_undefined(distances).is_some() {
                let (mut buffer, rows) = (self.buffer(), (first..).zip(labels).zip(distances));
                for ((row, &label), distance) in rows.filter(|(_, distance)| distance.is_nan()) {
                    *distance = self.distance(simd, row, (targets, label as usize), &mut buffer);
                }
            }
        });
    }

    /// Each row's [`distance`](Self::distance) to its own centre.
    pub fn distances(&self, centres: &[f64], labels: &[u32], job: Job) -> Result<Vec<f64>> {
        let mut distances = zeroed("the distances", self.len, 1)?;
        self.measure_all(centres, labels, &mut distances, job)?;
        Ok(distances)
    }

    /// The same into `distances`, which may be empty.
    pub fn measure_all(
        &self,
        centres: &[f64],
        labels: &[u32],
        distances: &mut [f64],
        job: Job,
    ) -> Result<()> {
        let targets = self.targets(centres, job)?;
        let tasks = self.blocks().zip(distances.chunks_mut(self.block_len()));
        job.sized(self.work()).for_each(tasks, |(block, distances)| {
            self.measure(block.start, &targets, &labels[block], distances, job);
            Ok(())
        })
    }

    /// The weighted sum of the rows' zoomed, squared distances to their own centres.
    pub fn cost(&self, centres: &[f64], labels: &[u32], job: Job) -> Result<f64> {
        let targets = self.targets(centres, job)?;
        let costs = job.sized(self.work()).map(self.blocks(), |block| {
            let (pairs, mut cost) = (block.map(|row| (row, row, labels[row] as usize)), 0.0);
            dispatch!(job.level, |simd| {
                self.for_each_squared(simd, pairs, &targets, |row, squared| {
                    cost += self.weight(row) * squared
                });
            });
            Ok(cost)
        })?;
        Ok(costs.iter().sum())
    }

    /// How far the [`cost`](Self::cost) falls when `before` gives way to `after`.
    pub fn saving(&self, centres: &[f64], before: &[u32], after: &[u32], job: Job) -> Result<f64> {
        let targets = self.targets(centres, job)?;
        let savings = job.sized(self.work() / 8).map(self.blocks(), |block| {
            let (mut buffer, mut saving) = (self.buffer(), 0.0);
            dispatch!(
                job.level,
                |simd| for row in block.filter(|&row| before[row] != after[row]) {
                    let old =
                        self.squared(simd, row, (&targets, before[row] as usize), &mut buffer);
                    let new = self.squared(simd, row, (&targets, after[row] as usize), &mut buffer);
                    saving += self.weight(row) * (old - new);
                }
            );
            Ok(saving)
        })?;
        Ok(savings.iter().sum())
    }

    /// The [`cost`](Self::cost) of these centres and labels in the caller's terms.
    pub fn inertia(&self, cost: f64, centres: &[f64], labels: &[u32], job: Job) -> Result<f64> {
        if cost == f64::INFINITY && self.zoom > 1.0 {
            // The zoom suits tiny rows, and these centres are far from them.
            let distances = self.distances(centres, labels, job)?.into_iter().enumerate();
            return Ok(distances
                .map(|(row, distance)| self.weight(row) * distance * distance)
                .sum());
        }
        Ok(self.unzoomed(cost))
    }

    /// A sum of [`squared`](Self::squared) distances in the caller's terms.
    pub fn unzoomed(&self, cost: f64) -> f64 {
        if self.normalisers.is_empty() { cost / self.zoom / self.zoom } else { 0.5 * cost }
    }
}
