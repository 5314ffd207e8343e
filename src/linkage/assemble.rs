//! Turns the joins that an engine found into a tree with SciPy's numbering.

use crate::job::Job;
use crate::tree::{Dendrogram, Merge};
use crate::{Error, Result};

/// The union of the clusters that hold two rows.
#[derive(Clone, Copy, Debug)]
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

/// Sorts by height. Equal heights keep their order.
pub(super) fn sort_by_height(joins: &mut Vec<Join>, job: Job) {
    // Adding zero turns -0 into 0, which `total_cmp` would tell apart.
    let mut keys: Vec<(f64, usize)> = joins.iter().map(|join| join.height + 0.0).zip(0..).collect();
    job.sort(&mut keys, |a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
    *joins = keys.iter().map(|&(_, index)| joins[index]).collect();
}

/// The tree in which the joins happen in the given order.
pub(super) fn dendrogram(joins: &[Join], job: Job) -> Result<Dendrogram> {
    let leaves = joins.len() + 1;
    let mut sets = DisjointSets::new(leaves);
    let mut clusters: Vec<(u32, u32)> = (0..leaves as u32).map(|leaf| (leaf, 1)).collect();
    let mut merges = Vec::with_capacity(joins.len());
    for (step, join) in joins.iter().enumerate() {
        job.check()?;
        let [mut small, mut large] = join.ensure_finite()?.rows.map(|row| sets.find(row));
        if clusters[small as usize].1 > clusters[large as usize].1 {
            std::mem::swap(&mut small, &mut large);
        }
        let ((a, a_size), (b, b_size)) = (clusters[small as usize], clusters[large as usize]);
        sets.attach(small, large);
        clusters[large as usize] = ((leaves + step) as u32, a_size + b_size);
        let (left, right, size) =
            (a.min(b) as usize, a.max(b) as usize, (a_size + b_size) as usize);
        merges.push(Merge { left, right, height: join.height, size });
    }
    Ok(Dendrogram::from_valid_merges(merges))
}

/// Union-find with path halving.
pub(super) struct DisjointSets {
    parents: Vec<u32>,
}

impl DisjointSets {
    pub fn new(items: usize) -> Self {
        Self { parents: (0..items as u32).collect() }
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

    /// Puts the set whose root is `root` under `parent`.
    #[inline]
    pub fn attach(&mut self, root: u32, parent: u32) {
        self.parents[root as usize] = parent;
    }
}
