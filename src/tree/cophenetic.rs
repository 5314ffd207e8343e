//! Cophenetic distances: for each pair of leaves, the height at which they join.

use super::{Dendrogram, safe_scale};
use crate::distance::Condensed;
use crate::distance::condensed::pair_count;
use crate::job::Job;
use crate::matrix::{blocks, widen, with_slice};
use crate::simd::dispatch;
use crate::{Control, Real, Result, memory};

const ROWS_PER_TASK: usize = 64;
/// Sums keep this many partial totals at every vector width, so that they round alike.
const LANES: usize = 8;

impl Dendrogram {
    /// The height at which each pair of leaves joins, in condensed order. O(n²) time and memory.
    ///
    /// ```
    /// # let rows = [[0.0, 2.0, 1.0, 2.0], [1.0, 3.0, 4.0, 3.0]];
    /// # let tree = clustrs::tree::Dendrogram::from_linkage_matrix(&rows)?;
    /// assert_eq!(tree.cophenetic_distances(None)?, [4.0, 1.0, 4.0]);
    /// # Ok::<(), clustrs::Error>(())
    /// ```
    ///
    /// # Errors
    /// If they do not fit in memory.
    pub fn cophenetic_distances(&self, control: Option<&Control>) -> Result<Vec<f64>> {
        let leaves = self.leaves();
        let mut distances = memory::zeroed("the cophenetic distances", pair_count(leaves), 1)?;
        let mut rest = distances.as_mut_slice();
        let rows = (0..leaves).rev().map(|later| rest.split_off_mut(..later).unwrap_or_default());
        let job = Job::new(control).sized(pair_count(leaves));
        self.for_each_row(rows.collect(), job, |_, row: &mut &mut [f64], heights, later| {
            row.iter_mut().zip(later).for_each(|(cell, &position)| *cell = heights[position]);
        })?;
        Ok(distances)
    }

    /// Pearson's correlation between the cophenetic distances and `distances`.
    ///
    /// It is NaN if either set is constant or not finite. Takes O(n²) time and O(n) memory.
    ///
    /// ```
    /// # let rows = [[0.0, 2.0, 1.0, 2.0], [1.0, 3.0, 4.0, 3.0]];
    /// # let tree = clustrs::tree::Dendrogram::from_linkage_matrix(&rows)?;
    /// let distances = clustrs::distance::Condensed::new(&[4.0, 1.0, 5.0])?;
    /// assert!(tree.cophenetic_correlation(distances, None)? > 0.97);
    /// # Ok::<(), clustrs::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `distances` are those of another number of observations.
    pub fn cophenetic_correlation(
        &self,
        distances: Condensed,
        control: Option<&Control>,
    ) -> Result<f64> {
        self.ensure_leaves("distances", distances.rows())?;
        let pairs = pair_count(self.leaves());
        let job = Job::new(control).sized(pairs);
        let given = Summary::of_distances(distances, job)?;
        let weighted = self.merges().iter().map(|merge| {
            (merge.height, self.size(merge.left) as f64 * self.size(merge.right) as f64)
        });
        let joined = weighted.clone().fold(Summary::EMPTY, |summary, (height, weight)| {
            summary.with(Summary::of(height, weight / pairs as f64))
        });
        if !(given.low < given.high && joined.low < joined.high) {
            return Ok(f64::NAN);
        }
        let (x, y) = (given.centring(), joined.centring());
        let rows = vec![[0.0; 4]; self.leaves()];
        let rows = self.for_each_row(rows, job, |leaf, sums, heights, later| {
            *sums = with_slice!(distances.after(leaf), |row| dispatch!(job.level, |_| moments(
                row, x, heights, later, y
            )));
        })?;
        let [sx, sy, sxx, sxy] = [0, 1, 2, 3].map(|k| rows.iter().map(|row| row[k]).sum::<f64>());
        let syy: f64 = weighted.map(|(height, weight)| weight * y.apply(height).powi(2)).sum();
        // The terms in `sx` and `sy` undo the rounding of the means.
        let centred = |product: f64, a: f64, b: f64| product - a * b / pairs as f64;
        let spread = centred(sxx, sx, sx).sqrt() * centred(syy, sy, sy).sqrt();
        Ok((centred(sxy, sx, sy) / spread).clamp(-1.0, 1.0))
    }

    /// Calls `visit(leaf, its item, heights, later)` for every leaf, and returns the items in leaf
    /// order. The leaf joins those numbered after it at `heights[later[0]]`, `heights[later[1]]`,
    /// ...
    ///
    /// Leaves are visited from left to right, so that few heights change from one to the next.
    fn for_each_row<Item: Default + Send>(
        &self,
        mut items: Vec<Item>,
        job: Job,
        visit: impl Fn(usize, &mut Item, &[f64], &[usize]) + Sync,
    ) -> Result<Vec<Item>> {
        let (leaves, starts) = (self.leaves(), self.starts());
        let order = self.order_from(&starts);
        let span = |node: usize| starts[node]..starts[node] + self.size(node);
        // The lowest cluster that holds both the leaf at each position and the one before it.
        let mut bridges = vec![self.root(); leaves];
        self.top_down().for_each(|(node, merge)| bridges[starts[merge.right]] = node);
        let mut items: Vec<_> =
            order.iter().map(|&leaf| std::mem::take(&mut items[leaf])).collect();

        job.begin("cophenetic distances", leaves);
        let tasks = blocks(leaves, ROWS_PER_TASK).zip(items.chunks_mut(ROWS_PER_TASK));
        let new_heights = || Ok(vec![0.0; leaves]);
        job.for_each_with(tasks, new_heights, |heights, (positions, items)| {
            for (position, item) in positions.clone().zip(items) {
                let mut node =
                    if position == positions.start { self.root() } else { bridges[position] };
                while let Some(merge) = self.merge_of(node) {
                    let [left, right] = merge.children();
                    let other;
                    (node, other) =
                        if position < starts[right] { (left, right) } else { (right, left) };
                    heights[span(other)].fill(merge.height);
                }
                visit(node, item, heights, &starts[node + 1..leaves]);
            }
            job.advance(positions.len())
        })?;
        Ok(items)
    }
}

/// The range and mean of some numbers. The mean is finite only if they all are.
#[derive(Clone, Copy)]
pub(super) struct Summary {
    low: f64,
    high: f64,
    pub mean: f64,
}

impl Summary {
    const EMPTY: Self = Self { low: f64::INFINITY, high: f64::NEG_INFINITY, mean: 0.0 };

    pub fn of_distances(distances: Condensed, job: Job) -> Result<Self> {
        let values = distances.values();
        let share = 1.0 / values.len() as f64;
        let parts = job.map(blocks(values.len(), 1 << 16), |block| {
            Ok(with_slice!(values.slice(block), |values| dispatch!(job.level, |_| Self::of_slice(
                values, share
            ))))
        })?;
        Ok(parts.into_iter().fold(Self::EMPTY, Self::with))
    }

    #[inline(always)]
    fn of_slice(values: &[impl Real], share: f64) -> Self {
        let Self { low, high, mean } = Self::EMPTY;
        let (mut low, mut high, mut mean) = ([low; LANES], [high; LANES], [mean; LANES]);
        let (chunks, rest) = values.as_chunks::<LANES>();
        for chunk in chunks {
            for lane in 0..LANES {
                let value = widen(chunk[lane]);
                low[lane] = if low[lane] < value { low[lane] } else { value };
                high[lane] = if high[lane] > value { high[lane] } else { value };
                mean[lane] += value * share;
            }
        }
        let lanes = (0..LANES).map(|k| Self { low: low[k], high: high[k], mean: mean[k] });
        let rest = rest.iter().map(|&value| Self::of(widen(value), share));
        lanes.chain(rest).fold(Self::EMPTY, Self::with)
    }

    /// One value that makes up `share` of the whole.
    fn of(value: f64, share: f64) -> Self {
        Self { low: value, high: value, mean: value * share }
    }

    fn with(self, other: Self) -> Self {
        let (low, high) = (self.low.min(other.low), self.high.max(other.high));
        Self { low, high, mean: self.mean + other.mean }
    }

    pub fn scale(self) -> f64 {
        safe_scale(self.high.max(-self.low))
    }

    fn centring(self) -> Centring {
        Centring { scale: self.scale(), mean: self.mean * self.scale() }
    }
}

#[derive(Clone, Copy)]
struct Centring {
    scale: f64,
    mean: f64,
}

impl Centring {
    #[inline(always)]
    fn apply(self, value: f64) -> f64 {
        value * self.scale - self.mean
    }
}

/// The sums of x, y, x² and xy over one row, for centred distances x and centred heights y.
#[inline(always)]
fn moments(
    distances: &[impl Real],
    x: Centring,
    heights: &[f64],
    positions: &[usize],
    y: Centring,
) -> [f64; 4] {
    let mut sums = [[0.0; LANES]; 4];
    let mut add = |lane: usize, distance: f64, height: f64| {
        let (x, y) = (x.apply(distance), y.apply(height));
        sums[0][lane] += x;
        sums[1][lane] += y;
        sums[2][lane] += x * x;
        sums[3][lane] += x * y;
    };
    let (distances, last_distances) = distances.as_chunks::<LANES>();
    let (positions, last_positions) = positions.as_chunks::<LANES>();
    for (distances, positions) in distances.iter().zip(positions) {
        let heights: [f64; LANES] = std::array::from_fn(|lane| heights[positions[lane]]);
        (0..LANES).for_each(|lane| add(lane, widen(distances[lane]), heights[lane]));
    }
    for (&distance, &position) in last_distances.iter().zip(last_positions) {
        add(0, widen(distance), heights[position]);
    }
    sums.map(|lanes| lanes.iter().sum())
}
