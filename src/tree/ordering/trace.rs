//! From the shortest lengths back to the order that has them.
//!
//! Leaves are named here by their position in [`Problem::order`].

use std::borrow::Cow;

use super::{Ends, Problem};
use crate::Result;
use crate::job::Job;
use crate::matrix::blocks;
use crate::tree::Merge;

const PAIRS_PER_TASK: usize = 1 << 15;

pub(super) struct Trace<'a> {
    pub problem: &'a Problem<'a>,
    pub lengths: &'a [f64],
    /// The distance from each leaf to its nearest.
    pub nearest: Vec<f64>,
    pub job: Job<'a>,
}

/// Consecutive leaves that could end a child's order, and the length of that order with each.
struct Candidates<'a> {
    first: usize,
    costs: Cow<'a, [f64]>,
}

impl Candidates<'_> {
    fn cheapest(&self) -> usize {
        let cheapest = self.costs.iter().enumerate().min_by(|a, b| a.1.total_cmp(b.1));
        self.first + cheapest.expect("a child has a leaf").0
    }

    fn cost(&self, leaf: usize) -> f64 {
        self.costs[leaf - self.first]
    }
}

impl<'a> Trace<'a> {
    /// The caller's merges, with children swapped into the best order.
    pub fn merges(&self) -> Result<Vec<Merge>> {
        let problem = self.problem;
        let mut merges = problem.given.merges().to_vec();
        if merges.is_empty() {
            return Ok(merges);
        }
        let root = problem.tree.root();
        // The first and the last leaf of each node.
        let mut bounds = vec![[0, 0]; root + 1];
        for (node, merge) in (problem.tree.leaves()..root + 1).zip(&mut merges).rev() {
            let [small, large] = problem.children(node);
            let (small_first, outer, inner);
            if node == root {
                small_first = merge.left == small;
                inner = self.best_free_junction(small, large)?;
                let far_end = |child, end| self.other_ends(child, end).cheapest();
                outer = [far_end(small, inner[0]), far_end(large, inner[1])];
            } else {
                let [start, end] = bounds[node];
                small_first = start < end;
                outer = [start.min(end), start.max(end)];
                let length = self.other_ends(node, outer[0]).cost(outer[1]);
                let sides = [self.other_ends(small, outer[0]), self.other_ends(large, outer[1])];
                inner = self.best_junction(&sides, length)?;
            }
            let (first, second) = if small_first { (0, 1) } else { (1, 0) };
            (merge.left, merge.right) = ([small, large][first], [small, large][second]);
            bounds[merge.left] = [outer[first], inner[first]];
            bounds[merge.right] = [inner[second], outer[second]];
        }
        Ok(merges)
    }

    /// Where an order of `node` that has one end at `leaf` may have its other.
    fn other_ends(&self, node: usize, leaf: usize) -> Candidates<'a> {
        let Some(Ends { small, large, lengths }) = self.problem.ends(node, self.lengths) else {
            return Candidates { first: leaf, costs: Cow::Borrowed(&[0.0]) };
        };
        let start = self.problem.starts[node];
        let index = leaf - start;
        if index < small {
            Candidates { first: start + small, costs: lengths[index * large..][..large].into() }
        } else {
            let column = lengths[index - small..].iter().step_by(large);
            Candidates { first: start, costs: column.copied().collect() }
        }
    }

    /// The best junction of the root, where each inner end takes the outer one that suits it.
    fn best_free_junction(&self, small: usize, large: usize) -> Result<[usize; 2]> {
        let free = |node| -> Result<Candidates> {
            let mut costs = vec![0.0; self.problem.tree.size(node)];
            if let Some(ends) = self.problem.ends(node, self.lengths) {
                ends.extend_row(&costs.clone(), &mut costs, self.job)?;
            }
            Ok(Candidates { first: self.problem.starts[node], costs: costs.into() })
        };
        let sides = [free(small)?, free(large)?];
        self.best_junction(&sides, self.length(&sides, sides.each_ref().map(Candidates::cheapest)))
    }

    /// The leaf of the smaller child and that of the larger between which it is cheapest to pass,
    /// given that some order is no longer than `bound`.
    fn best_junction(&self, sides: &[Candidates; 2], bound: f64) -> Result<[usize; 2]> {
        let [small, large] = sides;
        let (rows, columns) = (small.costs.len(), large.costs.len());
        let nearest = &self.nearest[large.first..][..columns];
        let tasks = blocks(rows, PAIRS_PER_TASK.div_ceil(columns));
        let bests = self.job.sized(rows * columns * 4).map(tasks, |rows| {
            let (mut hopeful, mut best) = (vec![0; columns], (f64::INFINITY, [0, 0]));
            for row in rows.map(|row| small.first + row) {
                // Each distance read is a cache miss, and most pairs lose even at their nearest.
                let (row_cost, row_nearest, mut count) = (small.cost(row), self.nearest[row], 0);
                for (column, (&cost, &nearest)) in large.costs.iter().zip(nearest).enumerate() {
                    hopeful[count] = large.first + column;
                    let distance = if nearest > row_nearest { nearest } else { row_nearest };
                    count += usize::from(distance + cost + row_cost <= bound);
                }
                for &column in &hopeful[..count] {
                    let length = self.length(sides, [row, column]);
                    if length < best.0 {
                        best = (length, [row, column]);
                    }
                }
            }
            Ok(best)
        })?;
        Ok(bests.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).expect("a child has a leaf").1)
    }

    /// Adds in the order that the products do, so that the best junction meets its bound exactly.
    #[inline(always)]
    fn length(&self, [small, large]: &[Candidates; 2], [row, column]: [usize; 2]) -> f64 {
        let Problem { distances, order, scale, .. } = self.problem;
        distances.get(order[row], order[column]) * scale + large.cost(column) + small.cost(row)
    }
}
