//! Turns the joins that an engine found into a tree with SciPy's numbering.

use crate::job::Job;
use crate::simd::sort_key;
use crate::tree::{Dendrogram, Merge};
use crate::{Error, Result, memory};

/// The union of the clusters that hold two rows.
#[derive(Clone, Copy, Debug, bytemuck::Zeroable)]
pub(super) struct Join {
    pub rows: [u32; 2],
    pub height: f64,
}

impl Join {
    pub fn new(first: usize, second: usize, height: f64) -> Self {
        Self { rows: [first as u32, second as u32], height }
    }

    pub fn ensure_finite(self) -> Result<Self> {
        if self.height.is_finite() {
            return Ok(self);
        }
        let [first, second] = self.rows.map(|row| row as usize);
        let reason =
            "the merge of their clusters is beyond the range of float64; scale the data down";
        Err(Error::InvalidDistance { first, second, value: self.height, reason })
    }
}

pub(super) const ONLY_FINITE: &str = "the distances must contain only finite values";

/// Refuses a distance that is NaN or infinite.
#[inline(always)]
pub(super) fn ensure_usable(first: usize, second: usize, value: f64) -> Result<()> {
    if value.is_finite() {
        Ok(())
    } else {
        Err(Error::InvalidDistance { first, second, value, reason: ONLY_FINITE })
    }
}

/// Raises each join that rounding has left below one of its halves, so that sorting keeps the
/// nesting. The joins are of rows below `count`, in the order in which they were made.
pub(super) fn lift_above_halves(joins: &mut [Join], count: usize, job: Job) -> Result<()> {
    let mut sets = DisjointSets::new(count)?;
    let mut heights = job.tabulate(count, |_| f64::NEG_INFINITY)?;
    for join in joins {
        job.check()?;
        let [kept, gone] = join.ensure_finite()?.rows.map(|row| sets.find(row));
        join.height = join.height.max(heights[kept as usize]).max(heights[gone as usize]);
        heights[kept as usize] = join.height;
        sets.attach(gone, kept);
    }
    Ok(())
}

/// Sorts by height. Equal heights keep their order.
pub(super) fn sort_by_height(joins: &mut Vec<Join>, job: Job) -> Result<()> {
    let mut keys = job.tabulate(joins.len(), |index| (sort_key(joins[index].height), index))?;
    job.sort_in_steps(&mut keys, &Ord::cmp)?;
    *joins = job.tabulate(keys.len(), |at| joins[keys[at].1])?;
    Ok(())
}

/// The tree in which the joins happen in the given order.
pub(super) fn dendrogram(joins: &[Join], job: Job) -> Result<Dendrogram> {
    arranged(joins, |a, b| [a.min(b), a.max(b)], job)
}

/// The same, with each merge's left and right as `arrange` makes them of its rows' clusters.
pub(super) fn arranged(
    joins: &[Join],
    arrange: impl Fn(u32, u32) -> [u32; 2],
    job: Job,
) -> Result<Dendrogram> {
    let leaves = joins.len() + 1;
    let mut sets = DisjointSets::new(leaves)?;
    let mut clusters = job.tabulate(leaves, |leaf| (leaf as u32, 1u32))?;
    let mut merges = memory::with_capacity(joins.len())?;
    for (step, join) in joins.iter().enumerate() {
        job.check()?;
        // Joins come in order of height, so in a large tree each one's rows miss the cache.
        if let Some(later) = joins.get(step + 24) {
            for end in 0..2 {
                memory::prefetch(&sets.parents[later.rows[end] as usize]);
                let parent = sets.parents[joins[step + 12].rows[end] as usize] as usize;
                memory::prefetch(&sets.parents[parent]);
                memory::prefetch(&clusters[parent]);
            }
        }
        let roots = join.ensure_finite()?.rows.map(|row| sets.find(row));
        let [(a, a_size), (b, b_size)] = roots.map(|root| clusters[root as usize]);
        let [small, large] = if a_size > b_size { [roots[1], roots[0]] } else { roots };
        sets.attach(small, large);
        clusters[large as usize] = ((leaves + step) as u32, a_size + b_size);
        let [left, right] = arrange(a, b).map(|cluster| cluster as usize);
        let size = (a_size + b_size) as usize;
        // Which of two zeros is the least varies with the vectors, so neither keeps a sign.
        merges.push(Merge { left, right, height: join.height + 0.0, size });
    }
    Ok(Dendrogram::from_valid_merges(merges))
}

/// Union-find with path halving.
pub(super) struct DisjointSets {
    parents: Vec<u32>,
}

impl DisjointSets {
    pub fn new(items: usize) -> Result<Self> {
        Ok(Self { parents: memory::collect(0..items as u32)? })
    }

    #[inline]
    pub fn find(&mut self, mut item: u32) -> u32 {
        loop {
            let parent = self.parents[item as usize];
            let grandparent = self.parents[parent as usize];
            if parent == grandparent {
                return parent;
            }
            self.parents[item as usize] = grandparent;
            item = grandparent;
        }
    }

    /// Each item's set, counting from 0, and the number of sets. Parents must precede children.
    pub fn into_numbers(mut self) -> (Vec<u32>, usize) {
        let mut sets = 0;
        for item in 0..self.parents.len() {
            let parent = self.parents[item] as usize;
            self.parents[item] = if parent == item { sets } else { self.parents[parent] };
            sets += u32::from(parent == item);
        }
        (self.parents, sets as usize)
    }

    /// Puts the set whose root is `root` under `parent`.
    #[inline]
    pub fn attach(&mut self, root: u32, parent: u32) {
        self.parents[root as usize] = parent;
    }
}
