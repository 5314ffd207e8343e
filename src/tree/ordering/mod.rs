//! Optimal leaf ordering: Bar-Joseph, Gifford and Jaakkola's dynamic programme.
//!
//! For each pair of leaves it finds the length of the shortest order of their lowest common cluster
//! that has them at its two ends. Each cluster's lengths form one block, which follows from the
//! distances between its children and from their blocks by two min-plus products.

mod product;

use std::cmp::Reverse;
use std::ops::Range;

use super::cophenetic::Summary;
use super::{Dendrogram, Merge};
use crate::distance::Condensed;
use crate::distance::condensed::{pair_count, pair_index};
use crate::job::Job;
use crate::matrix::{blocks, widen, with_slice};
use crate::{Control, Error, Result, memory};
use product::Ends;

/// A distance read at random costs about this many arithmetic operations.
const READ_COST: usize = 8;
const READS_PER_TASK: usize = 1 << 14;

impl Dendrogram {
    /// The same tree with children swapped, so that the sum of the `distances` between neighbours in
    /// [`leaf_order`](Self::leaf_order) is the least possible. The root's children keep their sides.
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
        let job = Job::new(control).sized(pair_count(self.leaves()).saturating_mul(READ_COST));
        let summary = Summary::of_distances(distances, job)?;
        if !summary.mean.is_finite() {
            ensure_finite(distances, job)?;
        }
        let problem = Problem::new(self, distances, summary.scale());
        let lengths = problem.shortest_lengths(job)?;
        problem.trace_back(&lengths, job).map(Self::from_valid_merges)
    }
}

fn ensure_finite(distances: Condensed, job: Job) -> Result<()> {
    job.for_each(0..distances.rows(), |first| {
        let row = distances.after(first);
        (0..row.len()).find(|&later| !row.get(later).is_finite()).map_or(Ok(()), |later| {
            let (second, value) = (first + 1 + later, row.get(later));
            let reason = "ordering the leaves needs finite distances";
            Err(Error::InvalidDistance { first, second, value, reason })
        })
    })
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

    /// Reads the distances from the leaf at `position` to those at `others`.
    fn read(&self, position: usize, others: Range<usize>, row: &mut [f64]) {
        let (leaves, leaf) = (self.tree.leaves(), self.order[position]);
        with_slice!(self.distances.values(), distances => {
            for (cell, &other) in row.iter_mut().zip(&self.order[others]) {
                let pair = pair_index(leaves, leaf.min(other), leaf.max(other));
                *cell = widen(distances[pair]) * self.scale;
            }
        });
    }

    /// Every block but the root's, of which only the best cell matters.
    fn shortest_lengths(&self, job: Job) -> Result<Vec<f64>> {
        let mut lengths = memory::zeroed("ordering the leaves", self.cells, 1)?;
        job.begin("leaf order", 2 * self.cells);
        // Each block starts as the distances between the two children.
        let all = self.split(self.batches.iter().flatten(), &mut lengths);
        let pieces = all.into_iter().flat_map(|(node, block)| {
            let [small, large] = self.children(node).map(|child| self.span(child));
            let rows = READS_PER_TASK.div_ceil(large.len());
            let pieces = block.chunks_mut(rows * large.len()).zip(small.step_by(rows));
            pieces.map(move |(piece, first)| (piece, first, large.clone()))
        });
        job.for_each(pieces, |(piece, first, large)| {
            for (row, position) in piece.chunks_mut(large.len()).zip(first..) {
                self.read(position, large.clone(), row);
            }
            job.advance(piece.len())
        })?;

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
        Ok(lengths)
    }

    /// Finds the best order from the root down, and swaps children to match.
    fn trace_back(&self, lengths: &[f64], job: Job) -> Result<Vec<Merge>> {
        let (leaves, root) = (self.tree.leaves(), self.tree.root());
        let mut merges = self.given.merges().to_vec();
        let Some(top) = merges.last() else { return Ok(merges) };
        let inner_ends = |node, outer| self.inner_ends(node, outer, lengths);

        // The root's outer ends are free, so each inner end takes the one that suits it best.
        let free = |node| {
            let mut costs = vec![0.0; self.tree.size(node)];
            if let Some(ends) = self.ends(node, lengths) {
                ends.extend_row(&costs.clone(), &mut costs, job)?;
            }
            Ok::<_, Error>(Candidates { first: self.starts[node], costs })
        };
        let (last, first) = self.best_junction(&free(top.left)?, &free(top.right)?, job)?;
        // The first and the last leaf of each node, as positions in `order`.
        let mut bounds = vec![(0, 0); root + 1];
        bounds[top.left] = (inner_ends(top.left, last).cheapest(), last);
        bounds[top.right] = (first, inner_ends(top.right, first).cheapest());

        for (node, merge) in (leaves..root).zip(&mut merges).rev() {
            let (start, end) = bounds[node];
            if !self.span(merge.left).contains(&start) {
                std::mem::swap(&mut merge.left, &mut merge.right);
            }
            let (left, right) = (inner_ends(merge.left, start), inner_ends(merge.right, end));
            let (last, first) = self.best_junction(&left, &right, job)?;
            (bounds[merge.left], bounds[merge.right]) = ((start, last), (first, end));
        }
        Ok(merges)
    }

    /// Where an order of `node` that has one end at `outer` may have its other.
    fn inner_ends(&self, node: usize, outer: usize, lengths: &[f64]) -> Candidates {
        let Some(Ends { small, large, lengths }) = self.ends(node, lengths) else {
            return Candidates { first: outer, costs: vec![0.0] };
        };
        let (start, index) = (self.starts[node], outer - self.starts[node]);
        if index < small {
            Candidates { first: start + small, costs: lengths[index * large..][..large].to_vec() }
        } else {
            let column = lengths[index - small..].iter().step_by(large);
            Candidates { first: start, costs: column.copied().collect() }
        }
    }

    /// The two leaves at which it is cheapest to pass from one child to the other.
    fn best_junction(
        &self,
        left: &Candidates,
        right: &Candidates,
        job: Job,
    ) -> Result<(usize, usize)> {
        if left.costs.len() > right.costs.len() {
            return self.best_junction(right, left, job).map(|(first, last)| (last, first));
        }
        let (rows, columns) = (left.costs.len(), right.costs.len());
        let tasks = blocks(rows, READS_PER_TASK.div_ceil(columns));
        let bests = job.sized(rows * columns * READ_COST).map(tasks, |rows| {
            let (mut distances, mut best) = (vec![0.0; columns], (f64::INFINITY, (0, 0)));
            for row in rows {
                self.read(left.first + row, right.first..right.first + columns, &mut distances);
                for (column, (distance, cost)) in distances.iter().zip(&right.costs).enumerate() {
                    let length = left.costs[row] + distance + cost;
                    if length < best.0 {
                        best = (length, (left.first + row, right.first + column));
                    }
                }
            }
            Ok(best)
        })?;
        Ok(bests.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).expect("a child has a leaf").1)
    }
}

/// Consecutive leaves that could end a child's order, and the length of that order with each.
struct Candidates {
    first: usize,
    costs: Vec<f64>,
}

impl Candidates {
    fn cheapest(&self) -> usize {
        let cheapest = self.costs.iter().enumerate().min_by(|a, b| a.1.total_cmp(b.1));
        self.first + cheapest.expect("a child has a leaf").0
    }
}
