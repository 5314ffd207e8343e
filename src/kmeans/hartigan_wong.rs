//! Hartigan and Wong's algorithm (Applied Statistics 28, 1979), R's default.
//!
//! It moves one row at a time, whenever that lowers the cost once both means have followed. A full
//! sweep offers each row every cluster; quick sweeps in between offer only its last alternative.

use fearless_simd::prelude::*;

use super::lloyd::{Run, fill_empty_clusters, lloyd};
use super::prepared::Prepared;
use super::rows::Rows;
use super::sums::Sums;
use super::{Metric, Options, exact};
use crate::Result;
use crate::job::Job;
use crate::memory::zeroed;
use crate::simd::dispatch;

/// Quick sweeps that have not settled by then give way to the next full one.
const MOST_QUICK_SWEEPS: usize = 50;
/// A move must gain more than rounding could, or a tied row would go back and forth for ever.
const CLEAR_GAIN: f64 = 1.0 - 1e-12;

#[derive(Clone, Copy, Default)]
struct Cluster {
    rows: usize,
    weight: f64,
    /// The mean's, under cosine and Pearson distance.
    squared_length: f64,
    /// The last step of the full sweeps that must take this cluster as changed.
    live_until: usize,
    /// The last step of any sweep at which it changed.
    changed_at: usize,
}

struct State<'a> {
    rows: &'a Rows<'a>,
    labels: Vec<u32>,
    alternatives: Vec<u32>,
    means: Vec<f64>,
    clusters: Vec<Cluster>,
    /// The rows visited by full sweeps, and by all sweeps.
    full_steps: usize,
    steps: usize,
    /// The rows that full sweeps have visited since the last move.
    unmoved: usize,
}

pub(super) fn hartigan_wong(
    prepared: &Prepared,
    mut centres: Vec<f64>,
    options: &Options,
    job: Job,
) -> Result<Run> {
    let rows = &prepared.rows;
    let k = centres.len() / rows.columns;
    let mut state = State::new(rows, &centres, job)?;
    let mut sums = Sums::new(rows, k)?;
    sums.update(rows, &state.labels, job)?;
    fill_empty_clusters(rows, &centres, &mut sums, job)?;
    let (mut iterations, mut converged) = (0, false);
    while iterations < options.max_iterations && !converged {
        iterations += 1;
        job.advance(1)?;
        sums.means().move_centres(&mut centres, rows.given.metric);
        state.refresh(&sums, &centres);
        converged = dispatch!(job.level, |simd| state.iterate(simd, job))?;
        sums.update(rows, &state.labels, job)?;
    }
    sums.means().move_centres(&mut centres, rows.given.metric);
    // Where no single move gains, Lloyd's algorithm changes nothing either, short of a tie.
    let max_iterations = if converged { options.max_iterations } else { 0 };
    let finish = Options { max_iterations, tolerance: 0.0, ..*options };
    Ok(Run { iterations, converged, ..lloyd(prepared, centres, &finish, job.silent())? })
}

impl<'a> State<'a> {
    /// Gives each row its nearest centre, and the second nearest as its alternative.
    fn new(rows: &'a Rows<'a>, centres: &[f64], job: Job) -> Result<Self> {
        let (k, size, targets) = (centres.len() / rows.columns, 64, rows.targets(centres, job)?);
        let (mut labels, mut alternatives) =
            (zeroed("the labels", rows.len, 1)?, zeroed("the labels", rows.len, 1)?);
        let tasks = labels.chunks_mut(size).zip(alternatives.chunks_mut(size)).enumerate();
        job.sized(rows.work().saturating_mul(k)).for_each(
            tasks,
            |(task, (labels, alternatives))| {
                let mut buffer = rows.buffer();
                dispatch!(job.level, |simd| for (row, (label, alternative)) in
                    (task * size..).zip(labels.iter_mut().zip(alternatives))
                {
                    let mut best = [(f64::INFINITY, 0); 2];
                    for centre in 0..k {
                        let found = (
                            rows.squared(simd, row, (&targets, centre), &mut buffer),
                            centre as u32,
                        );
                        if found.0 < best[1].0 {
                            best = if found.0 < best[0].0 {
                                [found, best[0]]
                            } else {
                                [best[0], found]
                            };
                        }
                    }
                    (*label, *alternative) = (best[0].1, best[1].1);
                });
                Ok(())
            },
        )?;
        let clusters = vec![Cluster { live_until: rows.len, ..Cluster::default() }; k];
        Ok(Self {
            rows,
            labels,
            alternatives,
            means: centres.to_vec(),
            clusters,
            full_steps: 0,
            steps: 0,
            unmoved: 0,
        })
    }

    /// Replaces the running means by exact ones.
    fn refresh(&mut self, sums: &Sums, centres: &[f64]) {
        self.labels.copy_from_slice(&sums.labels);
        for (index, cluster) in self.clusters.iter_mut().enumerate() {
            let cells = index * self.rows.columns..(index + 1) * self.rows.columns;
            let mean =
                &if sums.weights[index] > 0.0 { &sums.means } else { centres }[cells.clone()];
            self.means[cells].copy_from_slice(mean);
            (cluster.rows, cluster.weight) = (0, sums.weights[index]);
            cluster.squared_length = mean.iter().map(|x| x * x).sum();
        }
        self.labels.iter().for_each(|&label| self.clusters[label as usize].rows += 1);
    }

    /// One full sweep, then quick ones. Returns whether no single move gains any more.
    #[inline(always)]
    fn iterate<S: Simd>(&mut self, simd: S, job: Job) -> Result<bool> {
        let (rows, len, k) = (self.rows, self.rows.len, self.clusters.len());
        let mut dense = vec![0.0; rows.columns];
        let mut quick_unmoved = 0;
        for (visit, row) in (0..len).cycle().enumerate().take((1 + MOST_QUICK_SWEEPS) * len) {
            job.check()?;
            let is_full = visit < len;
            self.steps += 1;
            self.full_steps += usize::from(is_full);
            self.unmoved += usize::from(is_full);
            quick_unmoved += usize::from(!is_full);
            let (from, alternative) = (self.labels[row] as usize, self.alternatives[row] as usize);
            let is_recent = |cluster: usize| self.steps < self.clusters[cluster].changed_at + len;
            if self.clusters[from].rows > 1
                && (is_full || is_recent(from) || is_recent(alternative))
            {
                let point = rows.dense(row, &mut dense);
                let weight = rows.weight(row);
                let mut best = (f64::INFINITY, alternative);
                if alternative != from {
                    best.0 = self.change(simd, point, alternative, weight);
                }
                let is_live = |cluster: usize| self.full_steps <= self.clusters[cluster].live_until;
                for other in 0..if is_full { k } else { 0 } {
                    if other != from && other != alternative && (is_live(from) || is_live(other)) {
                        let cost = self.change(simd, point, other, weight);
                        best = if cost < best.0 { (cost, other) } else { best };
                    }
                }
                self.alternatives[row] = best.1 as u32;
                if best.0 < CLEAR_GAIN * -self.change(simd, point, from, -weight) {
                    (self.labels[row], self.alternatives[row]) = (best.1 as u32, from as u32);
                    let live_until = self.full_steps + len - usize::from(is_full);
                    self.shift(point, from, -weight, live_until);
                    self.shift(point, best.1, weight, live_until);
                    (self.unmoved, quick_unmoved) = (0, 0);
                }
            }
            if self.unmoved == len {
                return Ok(true);
            }
            if quick_unmoved == len {
                // With two clusters, a quick sweep has offered every row all there is.
                return Ok(k == 2);
            }
        }
        Ok(false)
    }

    /// The change in cost if `point` joins a cluster, or leaves it if `weight` is negative.
    #[inline(always)]
    fn change<S: Simd>(&self, simd: S, point: &[f64], index: usize, weight: f64) -> f64 {
        let mean = &self.means[index * point.len()..][..point.len()];
        let (squared, cluster) =
            (exact::zoomed_squared(simd, point, mean, self.rows.zoom), &self.clusters[index]);
        if self.rows.given.metric == Metric::Euclidean {
            return squared * weight * (cluster.weight / (cluster.weight + weight));
        }
        // A cluster costs its weight less the length of its sum.
        let before = cluster.weight * cluster.squared_length.sqrt();
        let growth = weight * (cluster.weight * (1.0 + cluster.squared_length - squared) + weight);
        let change = weight - growth / (before + (before * before + growth).max(0.0).sqrt());
        // The lengths' rounding is charged to the move, in either direction.
        change + 1e-13 * weight.abs()
    }

    #[inline(always)]
    fn shift(&mut self, point: &[f64], index: usize, weight: f64, live_until: usize) {
        let (cluster, mean) =
            (&mut self.clusters[index], &mut self.means[index * point.len()..][..point.len()]);
        cluster.rows = if weight > 0.0 { cluster.rows + 1 } else { cluster.rows - 1 };
        cluster.weight += weight;
        (cluster.changed_at, cluster.live_until) = (self.steps, live_until);
        let share = weight / cluster.weight;
        mean.iter_mut().zip(point).for_each(|(mean, cell)| *mean += share * (cell - *mean));
        if self.rows.given.metric != Metric::Euclidean {
            cluster.squared_length = mean.iter().map(|x| x * x).sum();
        }
    }
}
