//! The clusters that some joins have made, with their members side by side.

use std::cmp::Reverse;
use std::ops::Range;

use crate::job::Job;
use crate::linkage::assemble::{DisjointSets, Join};
use crate::linkage::{Method, Options};
use crate::{Result, memory};

/// A smaller share counts for nothing, and subnormal numbers are slow.
pub(super) const LEAST_SHARE: f64 = 1e-200;

/// Largest first. Each goes by the row of its first point.
pub(super) struct Groups {
    pub method: Method,
    /// Where each cluster's points start, and where the last ends.
    pub starts: Vec<u32>,
    /// For each point: its row, and its part in the mean over its cluster.
    pub rows: Vec<u32>,
    pub shares: Vec<f64>,
    pub sizes: Vec<f64>,
}

impl Groups {
    /// Those clusters of `count` rows whose name is `wanted`. A union is named as its first half.
    pub fn new(
        count: usize,
        options: Options,
        joins: &[Join],
        wanted: &dyn Fn(u32) -> bool,
        job: Job,
    ) -> Result<Self> {
        let mut sizes = memory::collect((0..count).map(|row| options.weight(row)))?;
        let mut members = memory::collect((0..count).map(|_| 1u32))?;
        let (mut sets, mut steps) =
            (DisjointSets::new(count)?, memory::with_capacity(joins.len())?);
        for join in joins {
            let [kept, gone] = join.rows.map(|row| sets.find(row) as usize);
            let share = |own: usize, other: usize| options.method.share(sizes[other], sizes[own]);
            steps.push(([kept, gone], [share(kept, gone), share(gone, kept)]));
            sets.attach(gone as u32, kept as u32);
            sizes[kept] += sizes[gone];
            members[kept] += members[gone];
        }
        let mut roots = memory::collect(0..count as u32)?;
        let mut shares = memory::collect((0..count).map(|_| 1.0))?;
        for ([kept, gone], parts) in steps.into_iter().rev() {
            let whole = if shares[kept] < LEAST_SHARE { 0.0 } else { shares[kept] };
            (roots[gone], shares[kept], shares[gone]) =
                (roots[kept], whole * parts[0], whole * parts[1]);
        }
        // Scrambled, so that any run of clusters is a fair sample of those of its size.
        let key = |(row, &root): (usize, &u32)| {
            let scrambled = root.wrapping_mul(0x9e37_79b9);
            (Reverse(members[root as usize]), scrambled, row as u32 != root, row as u32)
        };
        let mut keys = memory::collect(roots.iter().enumerate().map(key))?;
        keys.retain(|key| wanted(roots[key.3 as usize]));
        job.sort(&mut keys, Ord::cmp);
        let rows = memory::collect(keys.iter().map(|key| key.3))?;
        let mut starts = memory::with_capacity(count - joins.len() + 1)?;
        starts.extend((0..).zip(&keys).filter(|(_, key)| !key.2).map(|(at, _)| at));
        let size = |&start: &u32| sizes[rows[start as usize] as usize];
        let sizes = memory::collect(starts.iter().map(size))?;
        starts.push(rows.len() as u32);
        let shares = memory::collect(rows.iter().map(|&row| shares[row as usize]))?;
        Ok(Self { method: options.method, starts, rows, shares, sizes })
    }

    pub fn len(&self) -> usize {
        self.sizes.len()
    }

    pub fn name(&self, group: usize) -> u32 {
        self.rows[self.starts[group] as usize]
    }

    /// A join of these clusters as a join of the rows that name them.
    pub fn of_rows(&self, join: Join) -> Join {
        Join { rows: join.rows.map(|group| self.name(group as usize)), ..join }
    }

    #[inline(always)]
    pub fn points_of(&self, groups: &Range<usize>) -> Range<usize> {
        self.starts[groups.start] as usize..self.starts[groups.end] as usize
    }

    #[inline(always)]
    pub fn members(&self, group: usize) -> Range<usize> {
        self.points_of(&(group..group + 1))
    }

    /// What `total` becomes with one more `distance`, of which `share` counts towards a mean.
    #[inline(always)]
    pub fn fold(&self, total: f64, distance: f64, share: f64) -> f64 {
        if self.method == Method::Complete { total.max(distance) } else { total + share * distance }
    }

    /// Runs of clusters from `first` on, in steps of `step`, each a convenient task.
    pub fn blocks(&self, first: usize, step: usize, points: usize) -> Vec<Range<usize>> {
        let mut blocks: Vec<Range<usize>> = Vec::new();
        for start in (first..self.len()).step_by(step) {
            let end = self.len().min(start + step);
            match blocks.last_mut() {
                Some(block) if self.points_of(&(block.start..end)).len() <= points => {
                    block.end = end
                }
                _ => blocks.push(start..end),
            }
        }
        blocks
    }
}
