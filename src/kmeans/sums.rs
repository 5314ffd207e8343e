//! Each cluster's sum and mean, kept up to date from the rows that change cluster.
//!
//! A sum is an unevaluated pair `high + low` that holds about 106 bits, so adding a row and taking
//! it out again leaves no trace in a 53-bit mean.

use std::borrow::Cow;

use fearless_simd::{prelude::*, u32x16};

use super::bits::bits;
use super::means::Means;
use super::rows::Rows;
use crate::Result;
use crate::job::Job;
use crate::matrix::blocks;
use crate::memory::zeroed;
use crate::simd::{dispatch, set_bits};

/// The label of a row that is in no sum yet.
const NONE: u32 = u32::MAX;
/// A sum is made afresh if a row this many times larger than it has left.
const TRUSTED_RATIO: f64 = (1_u64 << 30) as f64;

#[derive(Clone, Copy, Default)]
struct Tally {
    rows: usize,
    weight: [f64; 2],
    largest_departed: f64,
    changed: bool,
}

#[derive(Clone, Copy)]
struct Move {
    row: usize,
    from: u32,
    to: u32,
}

/// The rows are split in shards by the problem's shape alone. Within a shard each cluster takes its
/// rows in order, and shards are added in order, so the bits never depend on the threads.
pub(super) struct Sums {
    k: usize,
    shard_len: usize,
    /// By shard and cluster: the high parts, then the low ones.
    cells: Vec<f64>,
    tallies: Vec<Tally>,
    /// The labels that the sums stand for.
    pub labels: Vec<u32>,
    /// Each cluster's weight, which is 0 only if it is empty.
    pub weights: Vec<f64>,
    /// Each cluster's mean, unless it is empty.
    pub means: Vec<f64>,
}

impl Sums {
    pub fn new(rows: &Rows, k: usize) -> Result<Self> {
        let worth_merging = rows.work() / k.saturating_mul(rows.columns + 8).saturating_mul(256);
        let shard_len = rows.len.div_ceil(worth_merging.clamp(1, 64)).max(4096);
        let shards = rows.len.div_ceil(shard_len);
        let mut labels = zeroed("the labels", rows.len, 1)?;
        labels.fill(NONE);
        Ok(Self {
            k,
            shard_len,
            cells: zeroed("the clusters' sums", shards * k, 2 * rows.columns)?,
            tallies: vec![Tally::default(); shards * k],
            labels,
            weights: vec![0.0; k],
            means: zeroed("the centres", k, rows.columns)?,
        })
    }

    /// Follows `labels`, and returns how many have changed.
    pub fn update(&mut self, rows: &Rows, labels: &[u32], job: Job) -> Result<usize> {
        let changed = self.move_rows(rows, labels, job)?;
        if !self.average(rows.columns, job)? {
            *self = Self::new(rows, self.k)?;
            self.move_rows(rows, labels, job)?;
            self.average(rows.columns, job)?;
        }
        Ok(changed)
    }

    fn move_rows(&mut self, rows: &Rows, labels: &[u32], job: Job) -> Result<usize> {
        let (k, shard_len, width) = (self.k, self.shard_len, 2 * rows.columns);
        let job = job.sized(rows.work());
        // With few shards, threads share one by taking some clusters each.
        let share = k.div_ceil((4 * job.threads() - 3).div_ceil(self.tallies.len().max(k) / k));
        let shards = self.cells.chunks_mut(k * width).zip(self.tallies.chunks_mut(k));
        let shards = shards.zip(self.labels.chunks_mut(shard_len).zip(labels.chunks(shard_len)));
        let new_state = || Ok((Vec::new(), 0));
        let states =
            job.for_each_with(shards.enumerate(), new_state, |(moves, changed), shard| {
                let (index, ((cells, tallies), (old, new))) = shard;
                for window in blocks(new.len(), 1 << 15) {
                    let first_row = index * shard_len + window.start;
                    moves.clear();
                    let note = |at, from, to| moves.push(Move { row: first_row + at, from, to });
                    dispatch!(job.level, |simd| find_moves(
                        simd,
                        &mut old[window.clone()],
                        &new[window],
                        note
                    ));
                    *changed += moves.len();
                    let shares = cells.chunks_mut(share * width).zip(tallies.chunks_mut(share));
                    let job = job.sized(4 * moves.len() * rows.row_work());
                    job.for_each(shares.enumerate(), |(index, (cells, tallies))| {
                        dispatch!(job.level, |_| apply(
                            rows,
                            moves,
                            (index * share, share == k),
                            cells,
                            tallies,
                            job
                        ))
                    })?;
                }
                Ok(())
            })?;
        Ok(states.iter().map(|(_, changed)| changed).sum())
    }

    /// Recomputes the means that have changed. Returns whether all can be trusted.
    fn average(&mut self, columns: usize, job: Job) -> Result<bool> {
        let (mut means, mut weights) =
            (std::mem::take(&mut self.means), std::mem::take(&mut self.weights));
        let size = (1_usize << 12).div_ceil(columns);
        let tasks = means.chunks_mut(size * columns).zip(weights.chunks_mut(size)).enumerate();
        let trusted = job.sized(2 * self.cells.len()).map(tasks, |(task, (means, weights))| {
            let (mut sum, mut trusted) = (vec![0.0; 2 * columns], true);
            let clusters = (task * size..).zip(means.chunks_mut(columns).zip(weights));
            dispatch!(job.level, |_| for (cluster, (mean, weight)) in clusters {
                if !self.tallies.iter().skip(cluster).step_by(self.k).any(|tally| tally.changed) {
                    continue;
                }
                let tally = self.total(cluster, &mut sum);
                let (mut high, mut low) = (tally.weight[0], 0.0);
                add(&mut high, &mut low, tally.weight[1]);
                *weight = high;
                let mut largest = 0.0_f64;
                for ((mean, sum_high), sum_low) in mean.iter_mut().zip(&sum).zip(&sum[columns..]) {
                    // One correction step makes the mean of equal rows exactly that row.
                    let rough = (sum_high + sum_low) / high;
                    let residue = (-rough).mul_add(high, *sum_high) + sum_low - rough * low;
                    *mean = rough + residue / high;
                    largest = largest.max((sum_high + sum_low).abs());
                }
                trusted &= tally.rows == 0
                    || high > 0.0 && tally.largest_departed <= TRUSTED_RATIO * largest;
            });
            Ok(trusted)
        });
        (self.means, self.weights) = (means, weights);
        self.tallies.iter_mut().for_each(|tally| tally.changed = false);
        Ok(trusted?.iter().all(|&trusted| trusted))
    }

    /// Adds up one cluster over the shards: the high parts, then the low ones.
    #[inline(always)]
    fn total(&self, cluster: usize, sum: &mut [f64]) -> Tally {
        sum.fill(0.0);
        let (highs, lows) = sum.split_at_mut(sum.len() / 2);
        let mut total = Tally::default();
        let shards = self.cells.chunks(2 * highs.len()).zip(&self.tallies);
        for (cells, tally) in shards.skip(cluster).step_by(self.k) {
            let parts = cells.iter().zip(&cells[highs.len()..]);
            for ((high, low), (&part_high, part_low)) in highs.iter_mut().zip(&mut *lows).zip(parts)
            {
                add(high, low, part_high);
                *low += part_low;
            }
            let [high, low] = &mut total.weight;
            add(high, low, tally.weight[0]);
            *low += tally.weight[1];
            total.rows += tally.rows;
            total.largest_departed = total.largest_departed.max(tally.largest_departed);
        }
        total
    }

    pub fn means(&self) -> Means<'_> {
        Means { weights: &self.weights, cells: &self.means }
    }

    /// Each cluster's weighted sum.
    pub fn sums(&self) -> Vec<f64> {
        let columns = self.means.len() / self.k;
        let (mut sum, mut sums) = (vec![0.0; 2 * columns], Vec::with_capacity(self.means.len()));
        for cluster in 0..self.k {
            self.total(cluster, &mut sum);
            sums.extend(sum.iter().zip(&sum[columns..]).map(|(high, low)| high + low));
        }
        sums
    }
}

/// Copies `new` to `old`, and reports each index at which they differed, with both labels.
#[inline(always)]
pub(super) fn find_moves<S: Simd>(
    simd: S,
    old: &mut [u32],
    new: &[u32],
    mut report: impl FnMut(usize, u32, u32),
) {
    for (index, (old, new)) in old.chunks_mut(64).zip(new.chunks(64)).enumerate() {
        let mut differing = 0;
        if let (Ok(old), Ok(new)) = (<&[u32; 64]>::try_from(&*old), <&[u32; 64]>::try_from(new)) {
            for start in [0, 16, 32, 48] {
                let old = u32x16::from_slice(simd, &old[start..start + 16]);
                let new = u32x16::from_slice(simd, &new[start..start + 16]);
                differing |= u64::from(bits(old.simd_ne(new))) << start;
            }
        } else {
            (0..new.len()).for_each(|at| differing |= u64::from(old[at] != new[at]) << at);
        }
        for at in set_bits(differing) {
            report(64 * index + at, old[at], new[at]);
            old[at] = new[at];
        }
    }
}

/// Applies `moves` to the clusters from `first` on, which `cells` and `tallies` hold.
#[inline(always)]
fn apply(
    rows: &Rows,
    moves: &[Move],
    (first, has_all): (usize, bool),
    cells: &mut [f64],
    tallies: &mut [Tally],
    job: Job,
) -> Result<()> {
    let (columns, mut buffer) = (rows.columns, rows.buffer());
    let is_ours = |label: u32| (label as usize).wrapping_sub(first) < tallies.len();
    let mut moves = Cow::Borrowed(moves);
    if !has_all {
        moves.to_mut().retain(|next| is_ours(next.from) | is_ours(next.to));
    }
    let ahead = rows.prefetch_distance();
    for (index, &Move { row, from, to }) in moves.iter().enumerate() {
        job.check()?;
        if let Some(later) = moves.get(index + ahead) {
            rows.prefetch(later.row);
        }
        for (label, leaves) in [(from, true), (to, false)] {
            let cluster = (label as usize).wrapping_sub(first);
            let Some(tally) = tallies.get_mut(cluster) else { continue };
            let sum = &mut cells[cluster * 2 * columns..][..2 * columns];
            let (point, mut weight) = (rows.stored(row, &mut buffer), rows.weight(row));
            if leaves && tally.rows == 1 {
                sum.fill(0.0);
                *tally = Tally { changed: true, ..Tally::default() };
                continue;
            }
            if leaves {
                // The bits of a magnitude rank as it does, and the top ones are close enough.
                let top_bits = point
                    .iter()
                    .fold(0, |most, cell| most.max((cell.abs().to_bits() >> 32) as u32));
                let departed = weight * f64::from_bits(u64::from(top_bits) << 32);
                if departed > tally.largest_departed {
                    tally.largest_departed = departed;
                }
                weight = -weight;
            }
            (tally.rows, tally.changed) =
                (if leaves { tally.rows - 1 } else { tally.rows + 1 }, true);
            let [high, low] = &mut tally.weight;
            if rows.weights.is_some() {
                add(high, low, weight);
            } else {
                *high += weight;
            }
            let (highs, lows) = sum.split_at_mut(columns);
            if let Some(indices) = rows.indices(row) {
                for (&column, &cell) in indices.iter().zip(point) {
                    add_product(
                        &mut highs[column as usize],
                        &mut lows[column as usize],
                        weight,
                        cell,
                    );
                }
            } else if rows.weights.is_none() {
                for ((high, low), &cell) in highs.iter_mut().zip(lows).zip(point) {
                    add(high, low, weight * cell);
                }
            } else {
                for ((high, low), &cell) in highs.iter_mut().zip(lows).zip(point) {
                    add_product(high, low, weight, cell);
                }
            }
        }
    }
    Ok(())
}

/// Knuth's two-sum: `low` takes exactly what `high` loses to rounding.
#[inline(always)]
fn add(high: &mut f64, low: &mut f64, value: f64) {
    let sum = *high + value;
    let taken = sum - *high;
    *low += (*high - (sum - taken)) + (value - taken);
    *high = sum;
}

#[inline(always)]
fn add_product(high: &mut f64, low: &mut f64, weight: f64, value: f64) {
    add(high, low, weight * value);
    *low += weight.mul_add(value, -(weight * value));
}
