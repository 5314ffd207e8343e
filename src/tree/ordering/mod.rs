//! Optimal leaf ordering: Bar-Joseph, Gifford and Jaakkola's dynamic programme.
//!
//! For each pair of leaves it finds the length of the shortest order of their lowest common cluster
//! that has them at its two ends. Each cluster's lengths form one block, which follows from the
//! distances between its children and from their blocks by two min-plus products.

mod product;
mod trace;

use std::cmp::Reverse;
use std::ops::Range;

use super::cophenetic::Summary;
use super::{Dendrogram, Merge};
use crate::distance::Condensed;
use crate::distance::condensed::{pair_count, pair_index};
use crate::job::Job;
use crate::matrix::{blocks, widen, with_slice};
use crate::{Control, Result, memory};
use product::Ends;
use trace::Trace;

const LEAVES_PER_TASK: usize = 32;

impl Dendrogram {
    /// The same tree with children swapped, so that the sum of the `distances` between neighbours
    /// in [`leaf_order`](Self::leaf_order) is the least possible. The root's children keep their
    /// sides.
    ///
    /// Needs up to one more copy of the distances. Takes O(n³) time at worst, but bounds that never
    /// change the result skip most of that. See Bar-Joseph, Gifford and Jaakkola (2001), *Fast
    /// optimal leaf ordering for hierarchical clustering*.
    ///
    /// ```
    /// use clustrs::{distance::Condensed, tree::Dendrogram};
    ///
    /// let tree = Dendrogram::from_linkage_matrix(&[[0.0, 2.0, 1.0, 2.0], [1.0, 3.0, 4.0, 3.0]])?;
    /// let ordered = tree.optimally_ordered(Condensed::new(&[5.0, 1.0, 4.0])?, None)?;
    /// assert_eq!(ordered.leaf_order(), [1, 2, 0]);
    /// # Ok::<(), clustrs::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the distances are those of another number of observations or are not all finite, or if
    /// memory runs out.
    pub fn optimally_ordered(
        &self,
        distances: Condensed,
        control: Option<&Control>,
    ) -> Result<Self> {
        self.ensure_leaves("distances", distances.rows())?;
        let job = Job::new(control).sized(pair_count(self.leaves()).saturating_mul(8));
        let summary = Summary::of_distances(distances, job)?;
        if !summary.mean.is_finite() {
            distances.ensure(f64::is_finite, "ordering the leaves needs finite distances", job)?;
        }
        let problem = Problem::new(self, distances, summary.scale());
        let mut lengths = memory::zeroed("ordering the leaves", problem.cells, 1)?;
        job.begin("leaf order", 2 * problem.cells);
        let nearest = problem.load_distances(&mut lengths, job)?;
        problem.find_lengths(&mut lengths, job)?;
        Trace { problem: &problem, lengths: &lengths, nearest, job }
            .merges()
            .map(Self::from_valid_merges)
    }
}

struct Problem<'a> {
    /// The caller's tree.
    given: &'a Dendrogram,
    /// The same with each smaller child on the left, so that the blocks have long rows.
    tree: Dendrogram,
    starts: Vec<usize>,
    order: Vec<usize>,
    /// The clusters below the root, in batches that need only the blocks of earlier batches.
    batches: Vec<Vec<usize>>,
    /// Where each cluster's block starts. The blocks lie in the order of the batches.
    offsets: Vec<usize>,
    cells: usize,
    distances: Condensed<'a>,
    scale: f64,
}

impl<'a> Problem<'a> {
    fn new(given: &'a Dendrogram, distances: Condensed<'a>, scale: f64) -> Self {
        let smaller_first = |&merge: &Merge| match merge.children() {
            [right, left] if given.size(left) < given.size(right) => Merge { left, right, ..merge },
            _ => merge,
        };
        let tree =
            Dendrogram::from_valid_merges(given.merges().iter().map(smaller_first).collect());
        let starts = tree.starts();
        let order = tree.order_from(&starts);

        let mut depths = vec![0; tree.leaves()];
        let mut batches: Vec<Vec<usize>> = Vec::new();
        for (node, merge) in (tree.leaves()..tree.root()).zip(tree.merges()) {
            let batch = depths[merge.left].max(depths[merge.right]);
            depths.push(batch + 1);
            batches.resize(batches.len().max(batch + 1), Vec::new());
            batches[batch].push(node);
        }
        let offsets = vec![0; tree.root()];
        let mut problem = Self {
            given,
            tree,
            starts,
            order,
            batches: Vec::new(),
            offsets,
            cells: 0,
            distances,
            scale,
        };
        for batch in &mut batches {
            batch.sort_by_key(|&node| Reverse(problem.block_len(node)));
            for &node in &*batch {
                problem.offsets[node] = problem.cells;
                problem.cells += problem.block_len(node);
            }
        }
        Self { batches, ..problem }
    }

    fn children(&self, cluster: usize) -> [usize; 2] {
        self.tree.merges()[cluster - self.tree.leaves()].children()
    }

    /// The positions in `order` of the leaves under `node`.
    fn span(&self, node: usize) -> Range<usize> {
        self.starts[node]..self.starts[node] + self.tree.size(node)
    }

    fn block_len(&self, cluster: usize) -> usize {
        self.children(cluster).map(|child| self.tree.size(child)).iter().product()
    }

    /// The block of `node`, unless it is a leaf.
    fn ends<'b>(&self, node: usize, lengths: &'b [f64]) -> Option<Ends<'b>> {
        let [small, large] =
            self.tree.merge_of(node)?.children().map(|child| self.tree.size(child));
        Some(Ends { small, large, lengths: &lengths[self.offsets[node]..][..small * large] })
    }

    /// Cuts the blocks of `clusters` off the front of `cells`.
    fn split<'b>(
        &self,
        clusters: impl IntoIterator<Item = &'b usize>,
        mut cells: &'b mut [f64],
    ) -> Vec<(usize, &'b mut [f64])> {
        let block =
            |&node| (node, cells.split_off_mut(..self.block_len(node)).expect("it has room"));
        clusters.into_iter().map(block).collect()
    }

    /// Fills each block with the distances between its cluster's two children, and returns the
    /// distance from the leaf at each position to its nearest.
    ///
    /// Reading them in leaf order would miss the cache at every step. So each task unpacks the
    /// whole rows of a few consecutive leaves, which share cache lines, and deals those out.
    fn load_distances(&self, lengths: &mut [f64], job: Job) -> Result<Vec<f64>> {
        let leaves = self.tree.leaves();
        let mut rows_of: Vec<Vec<_>> = (0..leaves).map(|_| Vec::new()).collect();
        for (node, block) in self.split(self.batches.iter().flatten(), lengths) {
            let [small, large] = self.children(node).map(|child| &self.order[self.span(child)]);
            for (&leaf, row) in small.iter().zip(block.chunks_mut(large.len())) {
                rows_of[leaf].push((row, large));
            }
        }
        let mut nearest = vec![0.0; leaves];
        let tasks = blocks(leaves, LEAVES_PER_TASK).zip(rows_of.chunks_mut(LEAVES_PER_TASK));
        let tasks = tasks.zip(nearest.chunks_mut(LEAVES_PER_TASK));
        let new_square = || memory::zeroed::<f64>("ordering the leaves", LEAVES_PER_TASK, leaves);
        job.for_each_with(tasks, new_square, |square, ((group, rows_of), nearest)| {
            with_slice!(self.distances.values(), |distances| {
                for earlier in 0..group.end - 1 {
                    let first = group.start.max(earlier + 1);
                    let run = &distances[pair_index(leaves, earlier, first)..][..group.end - first];
                    for (member, &distance) in (first - group.start..).zip(run) {
                        square[member * leaves + earlier] = widen(distance);
                    }
                }
            });
            let mut loaded = 0;
            let members = group.zip(square.chunks_mut(leaves)).zip(rows_of).zip(nearest);
            for (((leaf, distances), rows), nearest) in members {
                self.distances.after(leaf).copy_to(&mut distances[leaf + 1..]);
                distances[leaf] = f64::INFINITY;
                *nearest = product::least(distances, job) * self.scale;
                for (row, others) in rows {
                    for (cell, &other) in row.iter_mut().zip(*others) {
                        *cell = distances[other] * self.scale;
                    }
                    loaded += row.len();
                }
            }
            job.advance(loaded)
        })?;
        Ok(self.order.iter().map(|&leaf| nearest[leaf]).collect())
    }

    /// Turns the distances in every block into lengths. The root needs only its best, so has none.
    fn find_lengths(&self, lengths: &mut [f64], job: Job) -> Result<()> {
        for batch in &self.batches {
            let (done, rest) = lengths.split_at_mut(self.offsets[batch[0]]);
            let work = batch.iter().map(|&node| self.tree.size(node).pow(2)).sum();
            let batch = self.split(batch, rest);
            job.sized(work).for_each(batch, |(node, block)| {
                let [small, large] = self.children(node).map(|child| self.ends(child, done));
                product::extend(block, small, large, job)?;
                job.advance(block.len())
            })?;
        }
        Ok(())
    }
}
